/* The checker: a sanitizer for RDMA. docs/debugging.md is its page. */
#ifndef VIADUCT_CHECK_H
#define VIADUCT_CHECK_H

#include <viaduct.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Checks the NICs that are opened from now on, as $VIADUCT_CHECK=1 does. Each report, of several lines, goes to the
 * callback, or with NULL to stderr. That runs on any thread, perhaps under a NIC's lock, so must not call this API. */
void via_check_enable(void (*callback)(const char *report, int is_warning));

enum via_memory_change {
    VIA_MEMORY_FREED,     /* not to be used until it is allocated again */
    VIA_MEMORY_ALLOCATED, /* its regions are good again */
    VIA_MEMORY_UNMAPPED,  /* its regions never will be, since a card would keep the old pages */
};

/* Tells the checker of memory that is about to be freed or unmapped, or has just been allocated. `viaduct run --check`
 * calls it for libc. It allocates nothing, so an allocator may call it. */
void via_check_memory(enum via_memory_change change, const void *address, size_t length);

/* What a card may do, and the checker does on purpose. */
enum via_liberty {
    VIA_LIBERTY_POISON,
    VIA_LIBERTY_LATE_COMPLETION,
    VIA_LIBERTY_COMPLETION_ORDER,
    VIA_LIBERTY_LATE_START,
    VIA_LIBERTY_READ_ORDER,
    VIA_LIBERTY_BYTE_ORDER,
    VIA_LIBERTY_UNDEFINED_FIELDS,
    VIA_LIBERTY_SRD_ORDER,
};

struct via_liberty_info {
    const char *name;   /* as --liberty takes it */
    const char *effect; /* a clause, in the past tense */
};

/* NULL if there is no such liberty. */
const struct via_liberty_info *via_liberty_describe(enum via_liberty liberty);
/* Turns a list of names, or "all", into a bit for each. Returns -EINVAL if one is unknown. */
int via_liberties_parse(const char *names);

/* ---- For layers with rules of their own. Unless the checker is on, these do nothing. ---- */

enum via_check_severity { VIA_CHECK_ERROR, VIA_CHECK_WARNING };

int via_check_is_on(void);
/* Reports a mistake of this call's, once for each rule and stack. */
__attribute__((cold, format(printf, 3, 4))) void via_check_report(enum via_check_severity severity, const char *rule,
                                                                  const char *format, ...);
/* Notes something that is no mistake, but may be why the program goes on to fail; only then is it shown. A later clue
 * of the same `topic` replaces it, and a NULL `format` withdraws it. */
__attribute__((cold, format(printf, 2, 3))) void via_check_clue(const char *topic, const char *format, ...);
/* Whether the liberty is to be taken. If so, it counts as taken. */
int via_check_take_liberty(enum via_liberty liberty);
/* A call was refused for that reason, and is an error unless via_check_destroyed() follows for the same object. */
void via_check_not_destroyed(const void *object, const char *call, const char *reason);
void via_check_destroyed(const void *object);

/* ---- For launchers ---- */

enum { VIA_TALLY_RULES = 64, VIA_TALLY_CLUES = 12 };

struct via_clue {
    uint64_t key;   /* of its process and topic */
    uint64_t order; /* higher for a later one; 0 in an empty place */
    char text[368];
};

/* The start of the file that $VIADUCT_TALLY names, if it is set. Each process adds to it as things happen, so one
 * that is killed has been counted. `viaduct run` makes such a file, and reads it when its program has ended. */
struct via_tally {
    uint64_t findings;               /* errors */
    uint64_t awaits_traffic;         /* its maker may set this; the first request to succeed clears it */
    uint64_t has_poisoned;           /* the checker has poisoned a receive buffer */
    uint64_t fired[VIA_TALLY_RULES]; /* by each rule of $VIADUCT_FAULTS, in order */
    uint64_t warnings;
    uint64_t last_liberty; /* 1 more than the enum via_liberty, or 0 */
    uint64_t liberties;    /* a bit for each that was taken */
    uint64_t unfinished;   /* checked processes that have not called exit(0) */
    uint64_t explanations; /* since the program last went on to meet a liberty */
    uint64_t reserved[3];
    struct via_clue clues[VIA_TALLY_CLUES]; /* the latest */
};

/* Any number of these follow it: errors that a process would report at its exit. Each is followed by its text, and then
 * by its line for $VIADUCT_REPORT. One that `stands` at the end is of a process that never got there. */
struct via_pending_error {
    uint32_t stands, text_bytes, json_bytes;
};

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
