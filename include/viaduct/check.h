/* The checker, which finds a program's mistakes with RDMA as a sanitizer would.
 *
 * `viaduct run --check` turns it on for any program, native ones included. This header is for a program that turns it
 * on by itself or has its own allocator, for layers with rules of their own, and for launchers. docs/debugging.md is
 * the guide, and the conventions of viaduct.h apply. */
#ifndef VIADUCT_CHECK_H
#define VIADUCT_CHECK_H

#include <viaduct.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Turns the checker on for the NICs that are opened from now on. That is what $VIADUCT_CHECK=1 does. Each report has
 * several lines, and goes to the callback, or to stderr if that is NULL. The callback may run on any thread, and under
 * a NIC's lock, so it must not call this API. */
void via_check_enable(void (*callback)(const char *report, int is_warning));

/* What an allocator does with some memory. */
enum via_memory_change {
    VIA_MEMORY_FREED,     /* It is about to be freed, and must not be used until it is allocated again. */
    VIA_MEMORY_ALLOCATED, /* It has just been allocated, so the regions that cover it may be used again. */
    VIA_MEMORY_UNMAPPED,  /* It is about to be unmapped. Its regions stay bad, since a card would keep the old pages. */
};

/* Tells the checker what an allocator does with some memory. `viaduct run --check` calls it for libc's allocator. It
 * allocates nothing, so an allocator of your own may call it. If nothing ever calls it, the checker sees no free(), and
 * asks the kernel before each access whether the memory is mapped, which is slower. */
void via_check_memory(enum via_memory_change change, const void *address, size_t length);

/* ---- Liberties ----
 *
 * A liberty is something that the specification lets a card do, but that cards rarely do. The checker does it often, so
 * that a short test exposes a program that relies on its absence. */

/* The liberties that the checker can take. */
enum via_liberty {
    VIA_LIBERTY_POISON,           /* Posting a receive fills its buffer with 0xdb. */
    VIA_LIBERTY_LATE_COMPLETION,  /* A request's completion comes late. */
    VIA_LIBERTY_COMPLETION_ORDER, /* A completion overtakes one of another work queue. */
    VIA_LIBERTY_LATE_START,       /* A request starts late, so those of other queue pairs can overtake it. */
    VIA_LIBERTY_READ_ORDER,       /* A send or a write without a fence overtakes a read. */
    VIA_LIBERTY_BYTE_ORDER,       /* The last bytes of a write land before the others. */
    VIA_LIBERTY_UNDEFINED_FIELDS, /* A failed completion has rubbish in the fields that verbs leaves undefined. */
    VIA_LIBERTY_SRD_ORDER,        /* An EFA's request overtakes one that was posted before it. */
};

/* A liberty in words. */
struct via_liberty_info {
    const char *name;   /* The name that `--liberty` takes. */
    const char *effect; /* What it did, as a clause in the past tense. */
};

/* Describes a liberty, or returns NULL if there is no such liberty. */
const struct via_liberty_info *via_liberty_describe(enum via_liberty liberty);

/* Turns a list of liberties' names into a set of bits. Bit n of the result stands for the liberty whose value is n.
 * Commas, semicolons or spaces part the names, and "all" stands for every one. Fails with -EINVAL if a name is
 * unknown. */
int via_liberties_parse(const char *names);

/* ---- For layers ----
 *
 * A layer can add rules of its own, as verbs does. These functions do nothing unless the checker is on. */

/* How serious a finding is. */
enum via_check_severity { VIA_CHECK_ERROR, VIA_CHECK_WARNING };

/* Says whether the checker is on. It is once this process has opened a NIC that is checked. */
int via_check_is_on(void);

/* Reports a mistake in the call that the program is making. Each `rule` is reported once for each call stack. */
__attribute__((cold, format(printf, 3, 4))) void via_check_report(enum via_check_severity severity, const char *rule,
                                                                  const char *format, ...);

/* Notes something that is no mistake, but may be why the program goes on to fail. Such a clue is shown only if the
 * program does fail. A later clue of the same `topic` replaces it, and a NULL `format` withdraws it. */
__attribute__((cold, format(printf, 2, 3))) void via_check_clue(const char *topic, const char *format, ...);

/* Says whether the layer is to take a liberty now. If it returns 1, the liberty counts as taken. */
int via_check_take_liberty(enum via_liberty liberty);

/* Notes that a call refused to destroy an object, and why. That counts as an error, unless via_check_destroyed()
 * follows for the same object. */
void via_check_not_destroyed(const void *object, const char *call, const char *reason);

/* Notes that an object has been destroyed, which withdraws an earlier via_check_not_destroyed(). */
void via_check_destroyed(const void *object);

/* ---- For launchers ----
 *
 * A launcher learns what the checker found from a tally file, which it names in $VIADUCT_TALLY. Each process adds to
 * the file as things happen, so even one that is killed has been counted. `viaduct run` makes such a file, and reads it
 * when its program has ended. */

/* How many fault rules, and how many clues, a tally has room for. */
enum { VIA_TALLY_RULES = 64, VIA_TALLY_CLUES = 12 };

/* A clue that via_check_clue() has left in the tally. */
struct via_clue {
    uint64_t key;   /* It stands for the clue's process and topic. */
    uint64_t order; /* It is higher for a later clue, and 0 in an empty place. */
    char text[368];
};

/* The start of a tally file. */
struct via_tally {
    uint64_t findings;               /* How many errors were reported. */
    uint64_t awaits_traffic;         /* The launcher may set this. The first request that succeeds clears it. */
    uint64_t has_poisoned;           /* Whether the checker has poisoned a receive buffer. */
    uint64_t fired[VIA_TALLY_RULES]; /* How often each rule of $VIADUCT_FAULTS has fired, in their order. */
    uint64_t warnings;               /* How many warnings were reported. */
    uint64_t last_liberty;           /* The enum via_liberty that was taken last, plus 1; or 0 if none was. */
    uint64_t liberties;              /* It has a bit for each liberty that was taken. */
    uint64_t unfinished;             /* How many checked processes have not called exit(0). */
    uint64_t explanations;           /* How many explanations there have been since a liberty was last taken. */
    uint64_t reserved[3];
    struct via_clue clues[VIA_TALLY_CLUES]; /* The latest clues. */
};

/* An error that a process would report at its exit. Any number of these follow the struct via_tally in the file. Each
 * is followed by its text, and then by its line of JSON for $VIADUCT_REPORT. If `stands` is still set at the end, the
 * process never got to its exit, and the launcher is to report the error. */
struct via_pending_error {
    uint32_t stands, text_bytes, json_bytes;
};

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
