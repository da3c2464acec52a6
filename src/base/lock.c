#include "lock.h"

#include <sched.h>
#include <stdlib.h>

#include "backoff.h"
#include "barrier.h"
#include "invariant.h"
#include "wakeup.h"

enum { BIAS_AFTER = 256 }; /* acquisitions in a row: enough to pay for a revocation, which takes microseconds */

void lock_init(struct lock *lock)
{
    /* Asked now, since the first time is slow once the process has a second thread. */
    *lock = (struct lock){.may_bias = barrier_is_cheap()};
    pthread_mutex_init(&lock->mutex, NULL);
}

void lock_fini(struct lock *lock)
{
    for (struct lock_bias *bias = lock->first_bias.next, *next; bias; bias = next) {
        next = bias->next;
        free(bias);
    }
    pthread_mutex_destroy(&lock->mutex);
}

static void revoke_bias(struct lock *lock, struct lock_bias *bias)
{
    atomic_store(&lock->bias, NULL);
    if (bias->thread != __builtin_thread_pointer())
        barrier_all_threads();
    for (unsigned looks = 0; atomic_load_explicit(&bias->is_inside, memory_order_acquire); looks++)
        backoff_pause(looks);
}

static void note_owner(struct lock *lock)
{
    atomic_store_explicit(&lock->owner, __builtin_thread_pointer(), memory_order_relaxed);
    atomic_store_explicit(&lock->core, sched_getcpu(), memory_order_relaxed);
}

static void take_mutex(struct lock *lock)
{
    if (pthread_mutex_trylock(&lock->mutex)) {
        atomic_fetch_add_explicit(&lock->waiters, 1, memory_order_relaxed);
        for (int spins = 0; pthread_mutex_trylock(&lock->mutex); spins++) {
            cpu_relax();
            /* A holder that has just woken us often loses its core to us, and then cannot finish while we spin. */
            if (spins == BACKOFF_SPINS || atomic_load_explicit(&lock->core, memory_order_relaxed) == sched_getcpu()) {
                pthread_mutex_lock(&lock->mutex);
                break;
            }
        }
        atomic_fetch_sub_explicit(&lock->waiters, 1, memory_order_relaxed);
    }
    note_owner(lock);

    struct lock_bias *bias = atomic_load_explicit(&lock->bias, memory_order_relaxed);
    if (bias)
        revoke_bias(lock, bias);
    lock->holder = NULL;
}

void lock_acquire_briefly(struct lock *lock)
{
    take_mutex(lock);
    lock->streak = 0;
}

bool lock_try_briefly(struct lock *lock)
{
    if (pthread_mutex_trylock(&lock->mutex))
        return false;

    struct lock_bias *bias = atomic_exchange(&lock->bias, NULL);
    if (bias)
        barrier_all_threads();
    if (bias && atomic_load_explicit(&bias->is_inside, memory_order_acquire)) {
        atomic_store(&lock->bias, bias);
        pthread_mutex_unlock(&lock->mutex);
        return false;
    }
    note_owner(lock);
    lock->holder = NULL;
    lock->streak = 0;
    return true;
}

/* NULL for want of memory. */
static struct lock_bias *bias_for(struct lock *lock, void *thread)
{
    struct lock_bias *first = &lock->first_bias, *bias = first;

    if (!first->thread)
        first->thread = thread;
    while (bias && bias->thread != thread)
        bias = bias->next;
    if (!bias && (bias = malloc(sizeof *bias))) {
        *bias = (struct lock_bias){.thread = thread, .next = first->next};
        first->next = bias;
    }
    return bias;
}

void lock_acquire_slowly(struct lock *lock)
{
    void *self = __builtin_thread_pointer();

    take_mutex(lock);
    lock->streak = lock_was_ours(lock) ? lock->streak + 1 : 0;
    atomic_store_explicit(&lock->last_thread, self, memory_order_relaxed);
    if (lock->streak != BIAS_AFTER || !lock->may_bias)
        return;
    lock->streak = 0;
    if (!atomic_load_explicit(&lock->waiters, memory_order_relaxed) && barrier_is_cheap())
        atomic_store_explicit(&lock->bias, bias_for(lock, self), memory_order_release);
}

void lock_release_slowly(struct lock *lock)
{
    atomic_store_explicit(&lock->owner, NULL, memory_order_relaxed);
    pthread_mutex_unlock(&lock->mutex);
    wakeups_run();
}

void lock_give_way(struct lock *lock)
{
    DEBUG_ASSERT(lock->owner == __builtin_thread_pointer() && !lock->holder);
    if (!atomic_load_explicit(&lock->waiters, memory_order_relaxed) && !wakeups_are_due())
        return;
    lock_release(lock);
    for (int spins = 0; atomic_load_explicit(&lock->waiters, memory_order_relaxed); spins++) {
        cpu_relax();
        if (spins == BACKOFF_SPINS) {
            nap_ns(BACKOFF_NAP_NS); /* the waiter may need this core */
            break;
        }
    }
    lock_acquire_briefly(lock);
}

/* A bias that is just being revoked goes unnoticed. */
bool lock_is_ours(struct lock *lock)
{
    const struct lock_bias *bias = lock->bias;
    void *self = __builtin_thread_pointer();

    return lock->owner == self || (bias && bias->thread == self && bias->is_inside);
}
