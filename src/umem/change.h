/* What the system calls that change mappings do to registered memory. The hooks bracket each such call with these. */
#pragma once

#include "base/range.h"
#include "base/syscall.h"

struct change {
    long call;                              /* SYS_munmap and so on */
    uintptr_t arguments[SYSCALL_ARGUMENTS]; /* change_begin() may alter them, to the same effect */
    struct departure *departures[2];
    struct range unwatched; /* which has to be watched again, if it stays */
};

/* Neither holds a lock in between, since the call may pass through another library's hook. Both leave errno alone. */
void change_begin(struct change *change) SHARED(change_begin);
/* `result` is the call's, and -1 if it failed. */
void change_end(struct change *change, long result) SHARED(change_end);

/* Whether any of the range is registered, and still in place. */
bool change_touches_umem(struct range range);
/* The same, or watched by userfaultfd. */
bool change_is_of_interest(struct range range);
/* Runs a function under umem_lock(), for a hook: unless there is no NIC, or this thread has the lock already. */
void change_under_lock(void (*function)(struct range range, void *context), struct range range, void *context);
