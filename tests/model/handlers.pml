/* One handler on a runner, and another thread that gives it completions, wakes it and destroys it: src/handler/,
 * engine/waiting.c, and base/lock.[ch], whose bias the runner can have. A threshold wakes a handler just as
 * via_handler_wake() does. The inlines are named after the functions that they stand for.
 *
 * The claims: one thread at a time is inside the lock; the handler is not running once it has been destroyed; and
 * unless it has been, when nothing can move any more it has taken every completion and seen every wake-up.
 *
 * It leaves out via_runner_call(), timeouts, overruns and the network. All variants are flaws. */

#define THREADS 2
#define RUNNER 0
#define OTHER 1
#define DEEDS 3

#define BIAS 1
#define INSIDE 2
#define COMPLETIONS 3
#define QUEUED 4
#define RUNNING 5
#define FINISHED 6
#define READY 7
#define SLEEPERS 8
#define ASKED 9 /* what the program writes before a wake-up, for the handler to read */
#define PLACES 9

#include "memory.pml"

hidden byte no_membarrier, no_unlock_release, no_look_after_run, unqueues_late, unlocks_early, destroy_does_not_wait;

bool mutex, is_destroyed;
byte semaphore, holders, seen;

inline take_mutex()
{
    d_step { fence() && !mutex; mutex = true };
    if
    :: load(BIAS) ->
        fenced(memory[BIAS] = false);
        no_membarrier || is_drained(RUNNER);
        !load(INSIDE)
    :: else
    fi
}

inline lock_acquire()
{
    if
    :: me == RUNNER && load(BIAS) ->
        store(INSIDE, true);
        if
        :: load(BIAS) -> has_bias = true
        :: else -> store_release(INSIDE, false)
        fi
    :: else
    fi;
    if
    :: !has_bias ->
        take_mutex();
        if
        :: me == RUNNER -> store_release(BIAS, true)
        :: true
        fi
    :: else
    fi;
    d_step { holders++; assert(holders == 1) }
}

inline lock_release()
{
    if
    :: atomic { has_bias && !at(DEPTH - 1).place;
                holders--; has_bias = false; buffer_store(INSIDE, false, !no_unlock_release) }
    :: d_step { !has_bias && fence(); holders--; mutex = false }
    fi
}

/* With waitable_set(). */
inline handler_wake()
{
    if
    :: !load(QUEUED) && !load(FINISHED) ->
        store(QUEUED, true);
        store(READY, true);
        if
        :: load(SLEEPERS) -> fenced(semaphore++); store(SLEEPERS, 0)
        :: else
        fi
    :: else
    fi
}

inline count_completions(change)
{
    atomic { count = load(COMPLETIONS) + change; store(COMPLETIONS, count); count = 0 }
}

/* It takes one completion, if there is one. */
inline function()
{
    d_step { assert(!is_destroyed); seen = load(ASKED) };
    lock_acquire();
    if
    :: load(COMPLETIONS) -> count_completions(-1)
    :: else
    fi;
    lock_release();
    assert(!is_destroyed)
}

inline handler_run_next()
{
    store(RUNNING, true);
    store(QUEUED, unqueues_late);
    lock_release();
    function();
    lock_acquire();
    store(RUNNING, false);
    if
    :: unqueues_late -> store(QUEUED, false)
    :: else
    fi;
    if
    :: !no_look_after_run && load(COMPLETIONS) -> handler_wake()
    :: else
    fi
}

inline waitable_wait()
{
    do
    :: !load(READY) -> lock_release(); lock_acquire() /* spin() */
    :: true -> break
    od;
    do
    :: !load(READY) -> /* doze() */
        if
        :: unlocks_early -> lock_release(); lock_acquire()
        :: else
        fi;
        store(SLEEPERS, 1);
        lock_release();
end:    d_step { fence() && semaphore; semaphore-- };
        lock_acquire()
    :: else -> break
    od
}

proctype runner(byte me)
{
    bool has_bias;
    byte count;

    lock_acquire();
    do
    :: load(QUEUED) -> handler_run_next()
    :: else -> store(READY, false); waitable_wait()
    od
}

inline via_handler_destroy()
{
    lock_acquire();
    store(FINISHED, true);
    store(QUEUED, false);
    do
    :: !destroy_does_not_wait && load(RUNNING) -> lock_release(); !memory[RUNNING]; lock_acquire() /* nic_nap() */
    :: else -> break
    od;
    lock_release();
    is_destroyed = true
}

proctype other(byte me)
{
    bool has_bias;
    byte count, deeds;

    do
    :: d_step { deeds < DEEDS; deeds++ };
        if
        :: true -> /* cq_push() and handler_note_completion() */
            lock_acquire();
            count_completions(1);
            if
            :: !load(RUNNING) -> handler_wake()
            :: else
            fi
        :: store(ASKED, deeds); lock_acquire(); handler_wake()
        fi;
        lock_release()
    :: true -> via_handler_destroy(); break
    :: true -> break
    od
}

init
{
    atomic {
        choose(no_membarrier); choose(no_unlock_release); choose(no_look_after_run); choose(unqueues_late);
        choose(unlocks_early); choose(destroy_does_not_wait);
        run drain(RUNNER); run drain(OTHER);
        run runner(RUNNER); run other(OTHER)
    }
    timeout;
    assert(is_destroyed || (!memory[COMPLETIONS] && seen == memory[ASKED]))
}
