/* Memory with a store buffer for each thread. A store waits there for any length of time, and may pass the stores
 * before it, unless it is a release or goes to the same place. Loads are not reordered among themselves.
 *
 * A model defines THREADS and PLACES first, and numbers its places from 1. Each thread knows itself as `me`. */

#define DEPTH 3

typedef Store { byte place, value; bool is_release }
typedef Buffer { Store stores[DEPTH] }

byte memory[PLACES + 1];
Buffer buffers[THREADS];

#define at(i) buffers[me].stores[i]
#define is_drained(thread) (!buffers[thread].stores[0].place)
#define load(from) (at(2).place == (from) -> at(2).value : (at(1).place == (from) -> at(1).value : \
                   (at(0).place == (from) -> at(0).value : memory[from])))

/* A variant is a `hidden byte`, which the environment variable of the same name turns on. So one verifier serves a
 * model and all its mutants. */
c_decl { \#include <stdlib.h> }
#define choose(variant) c_code { variant = getenv(#variant) != NULL; }

hidden byte scratch;

inline buffer_store(to, what, releasing)
{
    d_step {
        !at(DEPTH - 1).place;
        scratch = (!at(0).place -> 0 : (!at(1).place -> 1 : 2));
        at(scratch).value = what;
        at(scratch).place = to;
        at(scratch).is_release = releasing
    }
}

#define store(to, what) buffer_store(to, what, false)
#define store_release(to, what) buffer_store(to, what, true)
#define fence() is_drained(me)
/* An atomic instruction, or a system call. */
#define fenced(statements) d_step { fence(); statements }

/* An exchange whose result is not used, or in a mutant a plain store. */
inline exchange(to, what, is_weakened)
{
    if
    :: d_step { !is_weakened && fence(); memory[to] = what }
    :: atomic { is_weakened; store(to, what) }
    fi
}

inline retire(i)
{
    memory[at(i).place] = at(i).value;
    for (scratch : i .. DEPTH - 2) {
        at(scratch).place = at(scratch + 1).place;
        at(scratch).value = at(scratch + 1).value;
        at(scratch).is_release = at(scratch + 1).is_release
    }
    at(DEPTH - 1).place = 0;
    at(DEPTH - 1).value = 0;
    at(DEPTH - 1).is_release = false
}

#define may_pass(i) (at(i).place && !at(i).is_release && at(i).place != at(0).place && at(i).place != at(i - 1).place)

proctype drain(byte me)
{
end:
    do
    :: d_step { at(0).place; retire(0) }
    :: d_step { may_pass(1); retire(1) }
    :: d_step { may_pass(2); retire(2) }
    od
}
