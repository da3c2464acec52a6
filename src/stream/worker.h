/* What a sender and a receiver are both made of: a NIC, a thread that drives it, and a lock.
 *
 * The lock guards only what the program's threads share with ours. It is never held during a callback or a call to the
 * NIC, which is why submitting and releasing do not block. */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "affinity.h"
#include "base/wait.h"
#include "wire.h"

enum {
    COMPLETIONS_PER_POLL = 32,
    LINGER_MS = 1000, /* for the last words of an end that leaves to reach its peer */
};

struct worker {
    /* Set by the owner, whose first member this is. */
    void (*run)(struct worker *worker); /* returns once it is closing */
    void (*complete)(struct worker *worker, const struct via_completion *completion);
    void (*dispose)(struct worker *worker); /* frees the owner, after the NIC has closed */
    void (*on_state)(const struct via_stream_change *change, void *context);
    void *context;
    struct via_sender *sender; /* the owner is one of these two */
    struct via_receiver *receiver;

    struct via_nic *nic;
    struct via_domain *domain;
    struct via_notifier *notifier;
    struct via_cq *cq;
    uint32_t cq_depth;
    int notifier_fd, kick_fd, timer_fd;
    pid_t pid;
    pthread_t thread;
    atomic_bool kicked;
    _Atomic uint64_t nic_cpu_ns; /* as last seen */
    struct affinity affinity;    /* the thread's */

    pthread_mutex_t lock; /* for the rest */
    bool closing, closes_itself;
    uint64_t due_ns;   /* from when the program's wait has something to return; the timer follows it, */
    uint32_t watchers; /* while there are any */
};

/* ---- For the program's threads ---- */

/* After this, whatever it returns, only worker_destroy() or a successful worker_start() frees the owner. */
int worker_open(struct worker *worker, const struct via_nic_options *options, uint32_t cq_depth);
int worker_start(struct worker *worker);
void worker_destroy(struct worker *worker);
int worker_close(struct worker *worker);
/* Takes the lock, unless this is a forked child. */
int worker_enter(struct worker *worker);
/* The same, unless it is closing: its NIC, with the memory of the frames, goes before the last callback. */
int worker_enter_open(struct worker *worker);
/* Releases it, and returns `result`. */
int worker_leave(struct worker *worker, int result);
/* The processor time of our thread and the NIC's. Not under the lock. */
int worker_cpu_ns(struct worker *worker, uint64_t *cpu_ns);

/* ---- Under the lock ---- */

void worker_kick(struct worker *worker);
void worker_set_due(struct worker *worker, uint64_t due_ns);
void worker_watch(struct worker *worker);
/* Waits for due_ns, and meanwhile releases the lock. */
int worker_await(struct worker *worker, int timeout_ms);
/* The same for something else, which `ops` look at. Their sleep must release the lock. */
int worker_await_with(struct worker *worker, struct wait *wait, const struct wait_ops *ops, int timeout_ms);

/* ---- For the thread ---- */

/* Whether the program has left something to do since the last call. */
bool worker_was_kicked(struct worker *worker);
/* Handles some completions, and returns whether there were any. */
bool worker_poll(struct worker *worker);
/* The same, but if there are none it waits: until there may be, a kick, or `until_ns`. After `spin_ns` it sleeps, and
 * then also until one of `fds` is readable. */
void worker_wait(struct worker *worker, const int *fds, size_t fd_count, uint64_t spin_ns, uint64_t until_ns);
/* Makes the completion queue at least that deep. */
int worker_deepen(struct worker *worker, uint32_t cq_depth);
/* `peer` is the index of a destination, or of a source. */
void worker_tell(struct worker *worker, enum via_stream_state state, uint32_t peer, int error, const char *reason);
