#include "lock.h"

#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    FAVOUR_AFTER = 256, /* turns in a row: enough to pay for being deposed, which takes microseconds */
    SPINS = 256,        /* a few microseconds, about as long as the lock is held for a large copy */
    NAP_NS = 20000,
    DRAINED_NS = 10000000,
};

/* Not nanosleep(), which is a cancellation point. */
static void nap(long ns)
{
    syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = ns}, NULL);
}

void lock_init(struct lock *lock)
{
    *lock = (struct lock){.can_favour = !syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0)};
    pthread_mutex_init(&lock->mutex, NULL);
}

void lock_fini(struct lock *lock)
{
    pthread_mutex_destroy(&lock->mutex);
}

static void depose(struct lock *lock, struct lock_seat *seat)
{
    atomic_store(&lock->favourite, NULL);
    if (seat->thread != __builtin_thread_pointer() && syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0)) {
        /* The program has since forbidden the call. No store stays in a processor's buffer for this long. */
        lock->can_favour = false;
        nap(DRAINED_NS);
    }
    for (int spins = 0; atomic_load_explicit(&seat->inside, memory_order_acquire); spins++) {
        if (spins < SPINS)
            cpu_relax();
        else
            nap(NAP_NS);
    }
}

static void take_mutex(struct lock *lock)
{
    if (pthread_mutex_trylock(&lock->mutex)) {
        atomic_fetch_add_explicit(&lock->waiters, 1, memory_order_relaxed);
        for (int spins = 0; pthread_mutex_trylock(&lock->mutex); spins++) {
            cpu_relax();
            /* A holder that has just woken us often loses its core to us, and then cannot finish while we spin. */
            if (spins == SPINS || atomic_load_explicit(&lock->core, memory_order_relaxed) == sched_getcpu()) {
                pthread_mutex_lock(&lock->mutex);
                break;
            }
        }
        atomic_fetch_sub_explicit(&lock->waiters, 1, memory_order_relaxed);
    }

    atomic_store_explicit(&lock->core, sched_getcpu(), memory_order_relaxed);

    struct lock_seat *favourite = atomic_load_explicit(&lock->favourite, memory_order_relaxed);
    if (favourite)
        depose(lock, favourite);
    lock->holder = NULL;
}

void lock_acquire_briefly(struct lock *lock)
{
    take_mutex(lock);
    lock->streak = 0;
}

void lock_acquire_slowly(struct lock *lock)
{
    void *self = __builtin_thread_pointer();

    take_mutex(lock);
    lock->streak = lock->last_thread == self ? lock->streak + 1 : 0;
    lock->last_thread = self;
    if (lock->streak != FAVOUR_AFTER || !lock->can_favour)
        return;
    lock->streak = 0;
    if (atomic_load_explicit(&lock->waiters, memory_order_relaxed))
        return;
    for (struct lock_seat *seat = lock->seats; seat < lock->seats + LOCK_SEATS; seat++) {
        if (!seat->thread)
            seat->thread = self;
        if (seat->thread == self) {
            atomic_store_explicit(&lock->favourite, seat, memory_order_release);
            return;
        }
    }
}

void lock_give_way(struct lock *lock)
{
    if (!atomic_load_explicit(&lock->waiters, memory_order_relaxed))
        return;
    lock_release(lock);
    for (int spins = 0; atomic_load_explicit(&lock->waiters, memory_order_relaxed); spins++) {
        cpu_relax();
        if (spins == SPINS) {
            nap(NAP_NS); /* the waiter may need this core */
            break;
        }
    }
    lock_acquire_briefly(lock);
}

void lock_let_finish(struct lock *lock)
{
    struct timespec deadline;

    /* Bounded, because the holder may be the very thread that a signal handler is now ending the process from. */
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    atomic_fetch_add_explicit(&lock->waiters, 1, memory_order_relaxed);
    if (!pthread_mutex_timedlock(&lock->mutex, &deadline))
        pthread_mutex_unlock(&lock->mutex);
    atomic_fetch_sub_explicit(&lock->waiters, 1, memory_order_relaxed);
}
