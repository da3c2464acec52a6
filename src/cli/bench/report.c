/* Results on stdout, as a table that grows or as one JSON object at the end; progress on a terminal's stderr. */
#include "bench.h"

#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static bool progress_shows;

static bool measures(const struct report *report, enum measure measure)
{
    return report->options->measures & 1U << measure;
}

static double messages_per_second(const struct point *point)
{
    return (double)point->throughput.messages / point->throughput.seconds;
}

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

static json_t *latency_json(const struct point *point)
{
    const struct latency *latency = &point->latency;
    return json_pack("{sb sI sf sf sf sf sf}", "one_way", is_push(point->op), "samples", (json_int_t)latency->samples,
                     "mean_us", latency->mean_us, "p50_us", latency->p50_us, "p99_us", latency->p99_us, "p999_us",
                     latency->p999_us, "max_us", latency->max_us);
}

static json_t *throughput_json(const struct point *point)
{
    const struct throughput *throughput = &point->throughput;
    return json_pack("{si si sI sf sf sf sI sI}", "batch", (int)throughput->batch, "depth", (int)throughput->depth,
                     "messages", (json_int_t)throughput->messages, "seconds", throughput->seconds,
                     "messages_per_second", messages_per_second(point), "bytes_per_second",
                     messages_per_second(point) * point->size, "datagrams", (json_int_t)throughput->datagrams,
                     "resends", (json_int_t)throughput->resends);
}

static void append_json(const struct report *report, const struct point *point)
{
    json_t *result = json_pack("{ss sI}", "op", op_names[point->op], "size", (json_int_t)point->size);
    if ((measures(report, LATENCY) && json_object_set_new(result, "latency", latency_json(point))) ||
        (measures(report, THROUGHPUT) && json_object_set_new(result, "throughput", throughput_json(point))) ||
        json_array_append_new(json_object_get(report->json, "results"), result))
        fail("out of memory");
}

static json_t *network_json(const struct session *session, const struct via_path_info *path)
{
    struct via_nic_info info;
    must(via_nic_query(session->nic, &info), "query the NIC");
    if (!path->datagrams_sent)
        return NULL;
    return json_pack("{sb ss sI}", "unprotected", path->unprotected, "cipher", info.network.cipher, "buffer_bytes",
                     (json_int_t)info.network.buffer_bytes);
}

void report_begin(struct report *report, const struct options *options, const struct session *session, uint32_t points)
{
    struct via_peer_info peer = session_peer(session);
    *report = (struct report){.options = options, .total = points};
    if (options->json)
        report->json = json_pack("{ss ss so* ss s[]}", "version", VIA_VERSION, "link", peer.link, "network",
                                 network_json(session, &peer.path), "memory", memory_names[options->memory], "results");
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
        append_json(report, point);
    else
        print_row(report, point);
}

void report_end(struct report *report)
{
    if (report->options->json) {
        json_dumpf(report->json, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
        json_decref(report->json);
        putchar('\n');
    }
    flush_output();
}
