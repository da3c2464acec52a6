/* Functions that run on the NIC's threads, and values that peers signal.
 *
 * A handler is a function of yours that runs when there is work for it, while the program does something else. A runner
 * is a thread that runs handlers. A sync event is a 64-bit value that the program, its handlers and its peers can
 * change and wait for. docs/handlers.md is the guide, and the conventions of viaduct.h apply. */
#ifndef VIADUCT_HANDLER_H
#define VIADUCT_HANDLER_H

#include <viaduct.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

struct via_sync;
struct via_runner;

/* ---- Sync events ----
 *
 * A thread that sees a sync event's value also sees what was written before that value was set. A threshold is reached
 * when (value & mask) >= threshold. A threshold above its mask could never be reached, and gives -EINVAL. */

/* Makes a sync event whose value is 0. Peers reach it through the queue pairs of its domain. */
int via_sync_create(struct via_domain *domain, struct via_sync **sync);

/* Destroys a sync event, which makes its blobs void. Fails with -EBUSY while a thread or a handler waits for it. */
int via_sync_destroy(struct via_sync *sync);

/* Reads a sync event's value. If that has not changed, it also does the NIC's work, as polling does. */
int via_sync_get(struct via_sync *sync, uint64_t *value);

/* Sets a sync event's value, and wakes those whose threshold it reaches. */
int via_sync_set(struct via_sync *sync, uint64_t value);

/* Adds to a sync event's value, and wakes those whose threshold it reaches. The sum wraps around. `before`, unless it
 * is NULL, gets the old value. */
int via_sync_add(struct via_sync *sync, uint64_t amount, uint64_t *before);

/* The mask for the whole value. */
#define VIA_ALL_BITS UINT64_MAX

/* Waits until a sync event reaches a threshold. A value that lasts only until the next change counts too. */
int via_sync_wait(struct via_sync *sync, uint64_t threshold, uint64_t mask, int timeout_ms);

/* Returns a file descriptor that is readable while a sync event is at or above a threshold. A sync event has one
 * descriptor, and each call gives it a new threshold. */
int via_sync_fd(struct via_sync *sync, uint64_t threshold, uint64_t mask);

/* A peer's sync event, as via_sync_import() unpacks it. */
struct via_remote_sync {
    uint32_t key;    /* Under this key, the value is the 8 bytes at address 0. */
    unsigned access; /* The rights that the blob gave. */
};

/* Describes a sync event in a blob for a peer. In `access`, VIA_ACCESS_REMOTE_READ allows the peer to get,
 * VIA_ACCESS_REMOTE_WRITE to set, and VIA_ACCESS_REMOTE_ATOMIC to add. It needs at least one of them, and the owner's
 * queue pair must allow the same. Each set of rights has a key of its own, so you can export twice to let one peer only
 * add, and another only get. */
int via_sync_export(struct via_sync *sync, unsigned access, struct via_blob *blob);

/* Unpacks a blob that a peer made with via_sync_export(). Fails with -EBADMSG if the blob is damaged, or is not a sync
 * event's. */
int via_sync_import(const struct via_blob *blob, struct via_remote_sync *remote);

/* What to do with a peer's sync event. The three complete as VIA_OP_READ, VIA_OP_WRITE and VIA_OP_FETCH_ADD. */
enum via_sync_op { VIA_SYNC_GET, VIA_SYNC_SET, VIA_SYNC_ADD };

/* One operation on a peer's sync event. */
struct via_sync_request {
    uint64_t id; /* Any value of yours. It comes back in the completion. */
    enum via_sync_op op;
    unsigned flags; /* Only VIA_UNSIGNALLED and VIA_FENCE are allowed. */
    struct via_remote_sync remote;
    uint64_t value; /* The value to set, or to add. */
    /* 8 registered bytes. A get needs them for the value, an add may have them for the old value, and a set has
     * none. */
    const struct via_piece *result;
};

/* Posts a request that gets, sets or adds to a peer's sync event. It takes effect after all earlier requests of the
 * queue pair, and uses no receive. A set or an add wakes the owner's waits, descriptor and handlers, so it is never a
 * direct access. The queue pair must be reliable, except that VIA_QP_UNRELIABLE can set.
 *
 * Returns 1, or refuses as via_qp_post() does, or with -EACCES if the blob did not give the right. This posts an
 * ordinary read, write or atomic, which you may also post yourself. The owner checks it as it would for a region, so a
 * wrong key, right or domain fails both queue pairs. */
int via_sync_post(struct via_qp *qp, const struct via_sync_request *request);

/* ---- Runners ---- */

/* The options of via_runner_create(). */
struct via_runner_options {
    int pinned; /* If this is not 0, the runner runs only on `core`. */
    uint32_t core;
    /* A function that has run for this long is overdue, and raises VIA_EVENT_HANDLER_OVERDUE once. It is not
     * interrupted. Time for which the process is stopped counts too, and a function that ends the thread with
     * pthread_exit() never returns. The default is 1000. With VIA_FOREVER no function is ever overdue. */
    int limit_ms;
    uint64_t reserved[4];
};

/* Starts a thread that runs handlers, one at a time. Handlers of one runner can therefore share data without locks. A
 * handler that is slow holds up only the others of its runner, since another thread serves the NIC's peers. All runners
 * of a NIC share one lock while they are inside a call of this API.
 *
 * While work keeps coming, a runner polls the NIC itself. Without work it soon sleeps, and uses no processor time. It
 * blocks all signals except those of faults, and threads and programs that a handler starts inherit that mask. After
 * fork() the child has no runners. If a handler forked, the child's thread ends when that handler returns. */
int via_runner_create(struct via_nic *nic, const struct via_runner_options *options, struct via_runner **runner);

/* Destroys a runner, after waiting for a function that is running on it.
 *
 *   -EBUSY    It still has handlers, a via_runner_call() is waiting for it, or the function is overdue.
 *   -EDEADLK  The caller is on that runner. */
int via_runner_destroy(struct via_runner *runner);

/* Runs a function on a runner, between two runs of handlers, and waits for it. That is the way to touch the handlers'
 * data without a lock. `result`, unless it is NULL, gets what the function returns. From the runner itself, this is a
 * plain call. Neither a signal nor pthread_cancel() ends the wait.
 *
 *   -ETIMEDOUT    The wait timed out before the function began, and it never will.
 *   -EINPROGRESS  The wait timed out while the function ran. It goes on, so its argument must stay valid, and its
 *                 result is dropped.
 *   -EDEADLK      The caller is on another runner of the same NIC, for which this runner is waiting. The function never
 *                 runs. */
int via_runner_call(struct via_runner *runner, uint64_t (*function)(void *argument), void *argument, int timeout_ms,
                    uint64_t *result);

/* ---- Handlers ---- */

/* What a handler's function returns, to say when it is to run next. */
enum via_next {
    VIA_NEXT_WAIT,   /* It runs when an attached queue has a completion, its threshold is reached, or it is woken. */
    VIA_NEXT_AGAIN,  /* It runs again, after the runner's other handlers have had a turn. */
    VIA_NEXT_FINISH, /* It never runs again. It keeps its queues until it is destroyed. */
};

/* Makes a handler on a runner. It waits until via_handler_attach(), via_handler_await() or via_handler_wake() gives it
 * cause to run. Its function may call the whole API. It never runs twice at once, and each run sees what the last one
 * wrote. No wake-up is lost: one that comes during a run brings another run. */
int via_handler_create(struct via_runner *runner, enum via_next (*function)(struct via_handler *self, void *argument),
                       void *argument, struct via_handler **handler);

/* Destroys a handler. Any thread or handler may call this at any moment, and the handler never starts again. If it is
 * running on another thread, the call waits for it to return, so on success its argument can be freed. A handler that
 * has destroyed itself must not use `self` again, and what it returns is ignored.
 *
 *   -EBUSY     The present run is overdue. The handler is finished but still exists, so destroy it again later.
 *   -EDEADLK   The present run is waiting for the caller, as when two handlers destroy each other at once. Destroy it
 *              again later. The other handler's call succeeds once the caller returns.
 *   -EALREADY  Another thread is destroying the handler. Leave it to that thread. */
int via_handler_destroy(struct via_handler *handler);

/* Has a handler run whenever a completion queue holds a completion. There is nothing to arm. A run may take one
 * completion, or all. As with level-triggered epoll, a handler that takes none runs again at once, so detach the queue
 * to leave completions lying. A run can find nothing if another thread polls the same queue. A queue that has overrun
 * brings a run once it is empty, in which the poll fails with -EOVERFLOW.
 *
 * A handler can have many queues, but a queue has only one handler, and a second gives -EBUSY. A queue that is attached
 * cannot be destroyed. */
int via_handler_attach(struct via_handler *handler, struct via_cq *cq);

/* Undoes via_handler_attach(). Fails with -EINVAL if the queue is not attached to this handler. */
int via_handler_detach(struct via_handler *handler, struct via_cq *cq);

/* Has a handler run once, when a sync event reaches a threshold. The threshold is as for via_sync_wait(), and may have
 * been reached already. Each call replaces the last, and a `sync` of NULL only cancels. */
int via_handler_await(struct via_handler *handler, struct via_sync *sync, uint64_t threshold, uint64_t mask);

/* Has a handler run once. The run begins after this call, unless the handler finishes first. Several wake-ups that come
 * before the run are merged. Any thread or handler may call this. */
int via_handler_wake(struct via_handler *handler);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
