/* The guard: our handler of SIGSEGV and SIGBUS. It turns a fault in one of our own accesses to registered memory into a
 * failed access, and passes every other on as if it were not there. */
#pragma once

#include <signal.h>

#include "base/sanitizers.h"

/* Anything that touches registered memory. It may be abandoned at any instruction, so it holds no resource. */
typedef void guarded_function(void *to, const void *from, size_t length, size_t detail);

/* Calls `function` with the first four arguments, and returns false if that faulted. `stack` is an accessor's. */
bool guard_call(void *to, const void *from, size_t length, size_t detail, guarded_function *function, void **stack);

#if defined(__x86_64__) && !IS_INSTRUMENTED
#define HAS_GUARDED_MOVES 1
/* A quicker one, for glibc's own memcpy(): each of its forms for this processor uses no stack. */
bool guard_leaf_call(void *to, const void *from, size_t length, void *(*leaf)(void *, const void *, size_t));
/* For copies that a call would slow: instructions that go to `label` if they fault. As in Linux, a table lists them, so
 * they cost nothing more. They have %[to], %[from], %[length] and the register %xmm15. */
#define GUARDED_MOVES(instructions, to_, from_, length_, label)                                                        \
    __asm__ goto("1:" instructions "\n2:\n"                                                                            \
                 ".pushsection viaduct_fixups, \"a\"\n.balign 4\n.long 1b - ., 2b - ., %l[" #label "] - .\n"           \
                 ".popsection"                                                                                         \
                 :                                                                                                     \
                 : [to] "r"(to_), [from] "r"(from_), [length] "r"((size_t)(length_))                                   \
                 : "xmm15", "memory"                                                                                   \
                 : label) /* NOLINT(bugprone-macro-parentheses) */
/* Their instructions: a move at an offset from the start, or from the end. */
// clang-format off
#define MOVE(instruction, offset) \
    #instruction " " #offset "(%[from]), %%xmm15;" #instruction " %%xmm15, " #offset "(%[to]);"
#define MOVE_LAST(instruction, offset) \
    #instruction " -" #offset "(%[from], %[length]), %%xmm15;" #instruction " %%xmm15, -" #offset "(%[to], %[length]);"
// clang-format on
#else
#define HAS_GUARDED_MOVES 0
#endif

/* Under umem_lock(). It stays for the life of the process. */
void guard_install(void);
/* The kernel kills a thread that faults with the signal blocked. So this unblocks both, and remembers that. */
void guard_arm_thread(void);

/* For the hooks. While the program reads or changes a signal's action, its own action is put back in place of the
 * guard. If the first returns true, call the second afterwards. */
bool guard_step_aside(int number) SHARED(guard_step_aside);
void guard_step_in(int number) SHARED(guard_step_in);
/* Restores this thread's mask, before the program reads or changes it. `set` may be NULL. */
void guard_disarm_thread(const sigset_t *set) SHARED(guard_disarm_thread);
