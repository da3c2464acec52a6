/* Telling the user what the checker has found. */
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/hash.h"
#include "check.h"
#include "tools/tally.h"

enum { SHOWN_MAX = 10, COUNTS = 1024 }; /* of each rule; those whose names' hashes collide share a count */

static const char *const names[] = {
    [MISTAKE_CHANGED] = "buffer-changed",        [MISTAKE_GONE] = "memory-gone",
    [MISTAKE_DEREGISTERED] = "region-in-use",    [MISTAKE_UNSIGNALLED] = "never-signalled",
    [MISTAKE_LATE_RECEIVE] = "late-receive",     [MISTAKE_READ_DEPTH] = "read-depth",
    [MISTAKE_UNFENCED] = "missing-fence",        [MISTAKE_OVERWRITTEN] = "buffer-shared",
    [MISTAKE_NOT_DESTROYED] = "not-destroyed",   [MISTAKE_OUT_OF_RECEIVES] = "out-of-receives",
    [MISTAKE_SENT_POISON] = "poison-sent",       [MISTAKE_LEAKED] = "leak",
    [MISTAKE_RNR_TIMER] = "rnr-timer",           [MISTAKE_WORD_OVERWRITTEN] = "buffer-shared",
    [MISTAKE_PEER_NOT_READY] = "peer-not-ready", [MISTAKE_STRANDED] = "stranded-completion",
};

static atomic_bool is_enabled;
static _Atomic(void (*)(const char *, int)) listener;
static atomic_uint counts[COUNTS];

void via_check_enable(void (*callback)(const char *report, int is_warning))
{
    listener = callback;
    is_enabled = true;
}

bool variable_is(const char *name, const char *value)
{
    const char *actual = secure_getenv(name);

    return actual && !strcmp(actual, value);
}

bool is_checking(void)
{
    return is_enabled || variable_is("VIADUCT_CHECK", "1") || variable_is("VIADUCT_STRICT", "1");
}

/* $VIADUCT_IGNORE has texts that are joined with ';'. */
static bool is_ignored(const struct record *record)
{
    const char *texts = secure_getenv("VIADUCT_IGNORE");
    char *report = texts ? record_as_text(record) : NULL;
    bool has_any = false;

    for (size_t length; report && !has_any && *(texts += strspn(texts, "; ")); texts += length) {
        length = strcspn(texts, ";");
        has_any = memmem(report, strlen(report), texts, length);
    }
    free(report);
    return has_any;
}

/* In one write, so that the reports of several processes do not mingle. */
static void show(const struct record *record)
{
    void (*callback)(const char *, int) = listener;
    unsigned count = ++counts[hash_bytes(record->rule, strlen(record->rule)) % COUNTS];
    char *report = count <= SHOWN_MAX ? record_as_text(record) : NULL;

    if (report && callback)
        callback(report, record->kind == RECORD_WARNING);
    else if (report)
        (void)!write(STDERR_FILENO, report, strlen(report));
    else if (count == SHOWN_MAX + 1)
        via_explain("process %d will show no more reports of %s", getpid(), record->rule);
    free(report);
}

static void report_record(const struct record *record)
{
    bool is_warning = record->kind == RECORD_WARNING;

    if (is_ignored(record))
        return;
    tally_count_finding(is_warning); /* first, since composing takes long enough to be killed in */
    if (!is_warning || listener || !variable_is("VIADUCT_EXPLAIN", "0") || variable_is("VIADUCT_STRICT", "1"))
        show(record);
    record_save(record);
}

static __attribute__((format(printf, 2, 0))) void report_once(struct record record, const char *format,
                                                              va_list arguments)
{
    struct stack *origin = record.evidence.origin ? record.evidence.origin : record.evidence.stacks->stack;
    int cancellable, saved_errno = errno;
    char text[EXPLANATION_BYTES];

    if (origin && !stack_note_report(origin, hash_mix(hash_bytes(record.rule, strlen(record.rule)), record.kind)))
        return;
    vsnprintf(text, sizeof text, format, arguments);
    make_printable(text);
    record.text = text;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
    report_record(&record);
    pthread_setcancelstate(cancellable, NULL);
    errno = saved_errno;
}

void finding(enum mistake mistake, struct evidence evidence, const char *format, ...)
{
    enum record_kind kind = mistake < FIRST_WARNING ? RECORD_ERROR : RECORD_WARNING;
    va_list arguments;

    va_start(arguments, format);
    report_once((struct record){kind, names[mistake], .evidence = evidence}, format, arguments);
    va_end(arguments);
}

void via_check_report(enum via_check_severity severity, const char *rule, const char *format, ...)
{
    char name[64];
    va_list arguments;

    if (!via_check_is_on())
        return;
    snprintf(name, sizeof name, "%s", rule);
    make_printable(name);
    va_start(arguments, format);
    report_once((struct record){severity == VIA_CHECK_WARNING ? RECORD_WARNING : RECORD_ERROR, name,
                                .evidence.stacks = {{"called", stack_take()}}},
                format, arguments);
    va_end(arguments);
}

off_t finding_add_pending(enum mistake mistake, struct evidence evidence, const char *text)
{
    struct record record = {RECORD_ERROR, names[mistake], text, evidence};

    if (is_ignored(&record))
        return 0;

    char *report = record_as_text(&record), *json = record_as_json(&record);
    off_t place = report && json ? tally_add_pending_error(report, json) : 0;
    free(report);
    free(json);
    return place;
}
