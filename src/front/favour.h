/* A lock that costs no atomic instruction while only one thread has ever taken it. Such an instruction would wait for
 * the last message's stores to reach the peer's core, which takes longer than posting the next. */
#ifndef VIADUCT_FRONT_FAVOUR_H
#define VIADUCT_FRONT_FAVOUR_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

/* All zeroes is unlocked. */
struct favour {
    void *_Atomic favourite; /* a thread, or NULL */
    _Atomic bool inside;     /* written by the favourite alone */
    bool used, by_mutex;     /* the latter says how the holder came in */
    pthread_mutex_t mutex;
};

void favour_lock_slowly(struct favour *lock);

static inline void favour_lock(struct favour *lock)
{
    void *self = __builtin_thread_pointer();
    if (atomic_load_explicit(&lock->favourite, memory_order_relaxed) == self) {
        atomic_store_explicit(&lock->inside, true, memory_order_relaxed);
        /* The thread that ends the favour makes this a full barrier, with membarrier(). */
        atomic_signal_fence(memory_order_seq_cst);
        if (atomic_load_explicit(&lock->favourite, memory_order_relaxed) == self)
            return;
        atomic_store_explicit(&lock->inside, false, memory_order_release);
    }
    favour_lock_slowly(lock);
}

static inline void favour_unlock(struct favour *lock)
{
    if (lock->by_mutex) {
        lock->by_mutex = false;
        pthread_mutex_unlock(&lock->mutex);
    } else {
        atomic_store_explicit(&lock->inside, false, memory_order_release);
    }
}

#endif
