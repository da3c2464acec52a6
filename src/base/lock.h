/* The one lock: a mutex that is biased towards a thread which keeps taking it alone.
 *
 * An atomic instruction waits for all earlier stores, and ours have just missed the cache on lines that a peer is
 * polling; that wait would cost more than the rest of a small send. So the thread that has the bias enters with plain
 * loads and stores. Any other first revokes the bias with membarrier(), which supplies the fence that was left out. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "common.h"

/* Belongs to one thread for the life of the lock, because that thread may still write to it once after its bias is
 * revoked. */
struct lock_bias {
    void *thread;
    atomic_bool is_inside;
    struct lock_bias *next;
};

struct lock {
    _Atomic(struct lock_bias *) bias; /* or NULL */
    struct lock_bias *holder;         /* NULL when held through the mutex */
    _Atomic uint32_t waiters;
    _Atomic int32_t core;      /* where the mutex was last taken */
    void *_Atomic owner;       /* of the mutex */
    void *_Atomic last_thread; /* of the program's threads, the last to take the mutex */
    /* The rest is under the mutex. */
    uint32_t streak; /* how often in a row that thread has taken it */
    bool may_bias;
    pthread_mutex_t mutex;
    struct lock_bias first_bias; /* and through it the others, which are allocated */
};

void lock_init(struct lock *lock) SHARED(lock_init);
void lock_fini(struct lock *lock) SHARED(lock_fini);
/* For a thread of ours, which should never get the bias. */
void lock_acquire_briefly(struct lock *lock) SHARED(lock_acquire_briefly);
void lock_acquire_slowly(struct lock *lock) SHARED(lock_acquire_slowly);
/* Also carries out the wake-ups that this thread has deferred. */
void lock_release_slowly(struct lock *lock) SHARED(lock_release_slowly);
/* As lock_acquire_briefly(), but returns false instead of waiting. The holder then sees this thread's earlier
 * sequentially consistent stores as soon as it has released the lock. */
bool lock_try_briefly(struct lock *lock);
/* For a holder through lock_acquire_briefly(): lets any waiters go first, and carries out deferred wake-ups. */
void lock_give_way(struct lock *lock);
/* For a signal handler: whether this thread holds it, or is just entering through its bias. */
bool lock_is_ours(struct lock *lock);

/* Only a hint: whether no other thread of the program has taken it since this one did. */
static inline bool lock_was_ours(const struct lock *lock)
{
    return atomic_load_explicit(&lock->last_thread, memory_order_relaxed) == __builtin_thread_pointer();
}

/* For assertions: whether anybody holds it. */
static inline bool lock_is_held(const struct lock *lock)
{
    return lock->owner || (lock->holder && lock->holder->is_inside);
}

static inline void lock_leave_biased(struct lock_bias *bias)
{
    atomic_store_explicit(&bias->is_inside, false, memory_order_release);
}

/* Takes the lock only if this thread has the bias, and otherwise returns NULL. */
static inline struct lock_bias *lock_enter_biased(struct lock *lock)
{
    struct lock_bias *bias = atomic_load_explicit(&lock->bias, memory_order_acquire);

    if (UNLIKELY(!bias || bias->thread != __builtin_thread_pointer()))
        return NULL;
    atomic_store_explicit(&bias->is_inside, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    if (!UNLIKELY(atomic_load_explicit(&lock->bias, memory_order_acquire) != bias))
        return bias;
    lock_leave_biased(bias);
    return NULL;
}

static inline bool lock_acquire_if_biased(struct lock *lock)
{
    struct lock_bias *bias = lock_enter_biased(lock);

    if (bias)
        lock->holder = bias;
    return bias;
}

static inline void lock_acquire(struct lock *lock)
{
    if (UNLIKELY(!lock_acquire_if_biased(lock)))
        lock_acquire_slowly(lock);
}

static inline void lock_release(struct lock *lock)
{
    if (UNLIKELY(!lock->holder))
        lock_release_slowly(lock);
    else
        lock_leave_biased(lock->holder);
}
