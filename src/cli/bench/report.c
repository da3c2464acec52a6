/* Results on stdout, as a table that grows or as one JSON object at the end; progress on a terminal's stderr. */
#include "bench.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "json/print.h"

static bool progress_shows;

static void flush_output(void)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        fail("cannot write the results: %s", strerror(errno));
}

static void print_heading(const struct report *report, const char *link)
{
    printf("Link %s, %s memory.", link, memory_names[report->options->memory]);
    if (measures(report, LATENCY))
        printf(" Latency is one way for send and write, a round trip for the rest.");
    printf("\n\n%-12s %9s", "operation", "size");
    if (measures(report, LATENCY))
        printf(" %10s %10s %10s %10s", "mean us", "p50 us", "p99 us", "p99.9 us");
    if (measures(report, THROUGHPUT))
        printf(" %12s %8s", "messages/s", "GB/s");
    putchar('\n');
}

static void print_row(const struct report *report, const struct point *point)
{
    char size[SIZE_TEXT_MAX];
    const struct latency *latency = &point->latency;
    printf("%-12s %9s", op_names[point->op], size_format(point->size, size));
    if (measures(report, LATENCY))
        printf(" %10.3f %10.3f %10.3f %10.3f", latency->mean_us, latency->p50_us, latency->p99_us, latency->p999_us);
    if (measures(report, THROUGHPUT))
        printf(" %12.0f %8.3f", messages_per_second(point), messages_per_second(point) * point->size / 1e9);
    putchar('\n');
}

void report_begin(struct report *report, const struct options *options, const struct session *session, uint32_t points)
{
    struct via_peer_info peer = session_peer(session);
    *report = (struct report){.options = options, .total = points};
    if (options->json)
        report_begin_json(report, session, &peer);
    else
        print_heading(report, peer.link);
}

void report_progress(const struct report *report, const struct point *point)
{
    char size[SIZE_TEXT_MAX];
    flush_output();
    progress_shows = isatty(STDERR_FILENO);
    if (progress_shows)
        fprintf(stderr, "[%u/%u] %s, %s", report->done + 1, report->total, op_names[point->op],
                size_format(point->size, size));
}

void report_erase_progress(void)
{
    if (progress_shows)
        fputs("\r\033[K", stderr);
    progress_shows = false;
}

void report_point(struct report *report, const struct point *point)
{
    report_erase_progress();
    report->done++;
    if (report->options->json)
        report_point_json(report, point);
    else
        print_row(report, point);
}

void report_end(struct report *report)
{
    if (report->options->json)
        report_end_json(report);
    flush_output();
}
