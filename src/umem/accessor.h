/* Accessors track which threads are copying to or from registered memory at this moment.
 *
 * Before registered pages are unmapped, every access to them must have ended. We learn of that in a hook, where an
 * allocator's lock may be held, so taking an engine's lock could deadlock. Instead each access is bracketed by
 * accessor_enter() and accessor_leave(), which cost two plain stores and a load. Whoever changes a umem first *freezes*
 * all accessors: it waits for the accesses under way, and makes new ones wait. Nothing within the brackets may allocate
 * or wait for a lock. */
#pragma once

#include <stdatomic.h>

#include "base/common.h"
#include "lock.h"

struct umem;

/* One for each engine, and used under its lock. */
struct accessor {
    atomic_bool is_busy;
    void *_Atomic fast_thread; /* may use the fast path, which assumes no holes; anyone can clear this */
    void *_Atomic thread;      /* that entered last */
    void *stack;               /* within guard_call(): where a fault returns to */
    /* Both are called under umem_lock(), on any thread, and without the engine's lock. The first stops or resumes
     * peers' direct accesses. The second ends them for one umem, for good. */
    void (*pause)(struct accessor *accessor, bool paused);
    void (*withdraw)(struct umem *umem);
    struct accessor *_Atomic next;
};

/* If this returns false, go on with accessor_enter_slowly(). */
ALWAYS_INLINE bool accessor_enter_quickly(struct accessor *accessor)
{
    atomic_store_explicit(&accessor->is_busy, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst); /* accessors_freeze() makes it a real one */
    return atomic_load_explicit(&accessor->fast_thread, memory_order_relaxed) == __builtin_thread_pointer();
}

/* Waits while accessors are frozen. Afterwards a umem may have holes, but they stay as they are. */
void accessor_enter_slowly(struct accessor *accessor);

static inline void accessor_enter(struct accessor *accessor)
{
    if (UNLIKELY(!accessor_enter_quickly(accessor)))
        accessor_enter_slowly(accessor);
}

ALWAYS_INLINE void accessor_leave(struct accessor *accessor)
{
    atomic_store_explicit(&accessor->is_busy, false, memory_order_release);
}

/* ---- For the rest of src/umem ---- */

/* All of these under umem_lock(). */
void accessor_add(struct accessor *accessor);
void accessor_remove(struct accessor *accessor);
void accessors_freeze(void);
void accessors_thaw(void);
/* Adds to the count of reasons for all accesses to take the slow path. It may rise only while accessors are frozen. */
void accessors_slow_down(int change);

/* These two need no lock, and are safe in a signal handler. */
/* Whether this thread is within an access. If so, gives its accessor's stack. */
bool accessors_find_access(void **stack);
/* Makes this thread's next access a slow one. */
void accessors_forget_thread(void);
