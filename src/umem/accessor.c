#include "accessor.h"

#include <pthread.h>

#include "base/backoff.h"
#include "base/barrier.h"
#include "base/sanitizers.h"
#include "guard.h"

static struct accessor *_Atomic accessors;
static atomic_uint list_readers; /* without the lock */
static atomic_int slow_reasons;  /* while there are any, every access takes the slow path */
static atomic_bool is_frozen;
static atomic_bool must_fence; /* membarrier() cannot be used; this never ends, and counts as a slow reason */

static void start_fencing(void)
{
    slow_reasons += !must_fence;
    must_fence = true;
}

void accessor_add(struct accessor *accessor)
{
    /* After a fault, valgrind's registers are good enough only for guard_call(), which the slow way always uses. */
    if (!accessors && (!barrier_is_cheap() || is_under_valgrind()))
        start_fencing();
    accessor->next = accessors;
    accessors = accessor;
}

void accessor_remove(struct accessor *accessor)
{
    struct accessor *_Atomic *place = &accessors;

    while (*place != accessor)
        place = &(*place)->next;
    *place = accessor->next;
    for (unsigned looks = 0; list_readers;)
        backoff_pause(looks++);
}

void accessor_enter_slowly(struct accessor *accessor)
{
    void *self = __builtin_thread_pointer();

    atomic_store_explicit(&accessor->is_busy, false, memory_order_relaxed);
    atomic_store_explicit(&accessor->thread, self, memory_order_relaxed);
    guard_arm_thread();
    for (;;) {
        atomic_store_explicit(&accessor->is_busy, true, memory_order_relaxed);
        atomic_signal_fence(memory_order_seq_cst);
        if (must_fence)
            atomic_exchange(&accessor->is_busy, true);
        if (!is_frozen)
            break;
        accessor_leave(accessor);
        if (!umem_lock())
            break;
        umem_unlock();
    }
    /* Either we see a new reason, or whoever added it clears `fast_thread` after our store. */
    if (!slow_reasons)
        accessor->fast_thread = self;
    if (slow_reasons)
        atomic_store_explicit(&accessor->fast_thread, NULL, memory_order_relaxed);
}

void accessors_slow_down(int change)
{
    slow_reasons += change;
}

void accessors_freeze(void)
{
    bool were_fencing = must_fence;

    is_frozen = true;
    slow_reasons++;
    for (struct accessor *each = accessors; each; each = each->next)
        each->fast_thread = NULL;
    if (!barrier_is_cheap())
        start_fencing();
    if (!were_fencing)
        barrier_all_threads();
    for (struct accessor *each = accessors; each; each = each->next) {
        /* A signal handler cannot wait for the access that it has interrupted. */
        for (unsigned looks = 0; each->is_busy && each->thread != __builtin_thread_pointer();)
            backoff_pause(looks++);
        each->pause(each, true);
    }
}

void accessors_thaw(void)
{
    for (struct accessor *each = accessors; each; each = each->next)
        each->pause(each, false);
    slow_reasons--;
    is_frozen = false;
}

bool accessors_find_access(void **stack)
{
    list_readers++;
    const struct accessor *each = accessors;
    while (each && !(each->is_busy && each->thread == __builtin_thread_pointer()))
        each = each->next;
    if (each)
        *stack = *(void *const volatile *)&each->stack;
    list_readers--;
    return each;
}

void accessors_forget_thread(void)
{
    list_readers++;
    for (struct accessor *each = accessors; each; each = each->next)
        atomic_compare_exchange_strong(&each->fast_thread, &(void *){__builtin_thread_pointer()}, NULL);
    list_readers--;
}

/* A child has none of its parent's NICs. */
static void reset_in_child(void)
{
    accessors = NULL;
    list_readers = 0;
    slow_reasons = 0;
    is_frozen = must_fence = false;
}

static __attribute__((constructor)) void watch_forks(void)
{
    pthread_atfork(NULL, NULL, reset_in_child);
}
