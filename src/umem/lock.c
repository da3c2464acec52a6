#include "lock.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/backoff.h"

/* Not a mutex: a signal handler must be able to tell exactly whether its own thread has it. */
static void *_Atomic lock_holder;
static atomic_uint lock_sharers;
/* Set in a thread that shares the lock. A thread-local variable might allocate, inside a hook; and an initial-exec one,
 * which never does, would keep dlopen() from loading us. A key that is made this early does neither. */
static pthread_key_t sharer_key;
static bool has_sharer_key;

static void mark_sharer(bool is_sharer)
{
    if (has_sharer_key)
        pthread_setspecific(sharer_key, is_sharer ? &sharer_key : NULL);
}

static bool is_ours(void)
{
    return (has_sharer_key && pthread_getspecific(sharer_key)) ||
           atomic_load_explicit(&lock_holder, memory_order_relaxed) == __builtin_thread_pointer();
}

/* It gives way to sharers, so that one which is stopped keeps no other out. */
bool umem_lock(void)
{
    if (is_ours())
        return false;
    for (unsigned looks = 0;; backoff_pause(looks++)) {
        if (lock_sharers || !atomic_compare_exchange_strong(&lock_holder, &(void *){NULL}, __builtin_thread_pointer()))
            continue;
        if (!lock_sharers)
            return true;
        umem_unlock();
    }
}

bool umem_lock_shared(void)
{
    if (is_ours())
        return false;
    for (unsigned looks = 0;; backoff_pause(looks++)) {
        mark_sharer(true);
        lock_sharers++;
        if (!lock_holder)
            return true;
        umem_unlock_shared();
    }
}

void umem_unlock_shared(void)
{
    lock_sharers--;
    mark_sharer(false);
}

void umem_unlock(void)
{
    atomic_store_explicit(&lock_holder, NULL, memory_order_release);
}

/* A child lacks the thread that may have held the lock. */
static void reset_in_child(void)
{
    lock_holder = NULL;
    lock_sharers = 0;
}

static __attribute__((constructor)) void start(void)
{
    has_sharer_key = !pthread_key_create(&sharer_key, NULL);
    pthread_atfork(NULL, NULL, reset_in_child);
}
