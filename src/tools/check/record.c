#include "record.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/thread.h"
#include "tools/tally.h"

enum { EVIDENCE_STACKS = sizeof(struct evidence){0}.stacks / sizeof(struct titled_stack), PROGRAM_BYTES = 32 };

static const char *const kind_names[] = {"error", "warning", "explanation"};
static char *report_path;

static const char *program_name(char name[PROGRAM_BYTES])
{
    snprintf(name, PROGRAM_BYTES, "%s", program_invocation_short_name);
    make_printable(name);
    return name;
}

static void print_text(FILE *out, const struct record *record)
{
    char program[PROGRAM_BYTES];

    fprintf(out, "viaduct: %s: %s in %s[%d]: %s\n", kind_names[record->kind], record->rule, program_name(program),
            getpid(), record->text);
    for (const struct titled_stack *each = record->evidence.stacks; each < record->evidence.stacks + EVIDENCE_STACKS;
         each++) {
        if (!each->stack)
            continue;

        const char *frame = stack_text(each->stack);
        fprintf(out, "  %s:\n%s", each->title, *frame ? "" : "    (not recorded)\n");
        for (int number = 0; *frame; frame += strcspn(frame, "\n") + 1)
            fprintf(out, "    #%d %.*s\n", number++, (int)strcspn(frame, "\n"), frame);
    }
}

/* Up to the end of its line. All our text is printable ASCII, so only two characters need more than a copy. */
static void print_string(FILE *out, const char *before, const char *text)
{
    fprintf(out, "%s\"", before);
    for (; *text && *text != '\n'; text++)
        fprintf(out, *text == '"' || *text == '\\' ? "\\%c" : "%c", *text);
    fputc('"', out);
}

static void print_json(FILE *out, const struct record *record)
{
    unsigned long long now_ms = read_clock_ns(CLOCK_REALTIME) / NS_PER_MS;
    const char *separator = "";
    char program[PROGRAM_BYTES];

    fprintf(out, "{\"time\": %llu.%03llu, \"pid\": %d", now_ms / 1000, now_ms % 1000, getpid());
    print_string(out, ", \"program\": ", program_name(program));
    print_string(out, ", \"kind\": ", kind_names[record->kind]);
    if (record->rule)
        print_string(out, ", \"rule\": ", record->rule);
    print_string(out, ", \"text\": ", record->text);
    fputs(", \"stacks\": [", out);
    for (const struct titled_stack *each = record->evidence.stacks; each < record->evidence.stacks + EVIDENCE_STACKS;
         each++) {
        if (!each->stack)
            continue;

        const char *frames = stack_text(each->stack);
        fputs(separator, out);
        print_string(out, "{\"title\": ", each->title);
        fputs(", \"frames\": [", out);
        for (const char *frame = frames; *frame; frame += strcspn(frame, "\n") + 1)
            print_string(out, frame == frames ? "" : ", ", frame);
        fputs("]}", out);
        separator = ", ";
    }
    fputs("]}\n", out);
}

static char *compose(void (*print)(FILE *, const struct record *), const struct record *record)
{
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    if (!out)
        return NULL;
    print(out, record);
    fclose(out);
    return text;
}

char *record_as_text(const struct record *record)
{
    return compose(print_text, record);
}

char *record_as_json(const struct record *record)
{
    return compose(print_json, record);
}

/* Opened each time, since daemons close what they did not open; in one write, so that lines do not mingle. */
void record_save(const struct record *record)
{
    char *line = report_path ? record_as_json(record) : NULL;
    int fd = line ? open(report_path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666) : -1;

    if (fd >= 0) {
        (void)!write(fd, line, strlen(line));
        close(fd);
    }
    free(line);
}

static void save_explanation(const char *line)
{
    struct stack *stack = !report_path || thread_is_ours() || stacks_init() ? NULL : stack_take();

    tally_count_explanation();
    record_save(&(struct record){RECORD_EXPLANATION, .text = line, .evidence.stacks = {{"called", stack}}});
}

/* Early, since a daemon may write its title over its environment. */
static __attribute__((constructor)) void find_report_file(void)
{
    const char *path = secure_getenv("VIADUCT_REPORT");

    if ((path && *path && (report_path = strdup(path))) || secure_getenv("VIADUCT_TALLY"))
        explain_also_to(save_explanation);
}
