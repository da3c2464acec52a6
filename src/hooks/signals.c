/* The calls by which the program would see the guard or displace it, and change what a signal does. */
#include "hooks.h"

#include <setjmp.h>
#include <signal.h>

#include "base/process.h"
#include "base/signals.h"
#include "umem/guard.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations" /* sigset() */

#define WITHOUT_GUARD(number, sets, call)                                                                              \
    ({                                                                                                                 \
        bool has_stepped_aside = guard_step_aside(number);                                                             \
        __auto_type result = call;                                                                                     \
        if (has_stepped_aside)                                                                                         \
            guard_step_in(number);                                                                                     \
        if (sets)                                                                                                      \
            signal_note_new_action(number);                                                                            \
        result;                                                                                                        \
    })

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved ones */

HOOK int sigaction(int number, const struct sigaction *restrict action, struct sigaction *restrict before)
{
    return WITHOUT_GUARD(number, action, NEXT(sigaction)(number, action, before));
}

HOOK sighandler_t signal(int number, sighandler_t handler)
{
    return WITHOUT_GUARD(number, true, NEXT(signal)(number, handler));
}
ALIAS(bsd_signal, signal);

/* What signal() means in a program that is compiled as strict ISO C. */
HOOK sighandler_t __sysv_signal(int number, sighandler_t handler)
{
    return WITHOUT_GUARD(number, true, NEXT(__sysv_signal)(number, handler));
}
ALIAS(sysv_signal, __sysv_signal);

HOOK sighandler_t sigset(int number, sighandler_t handler)
{
    return WITHOUT_GUARD(number, true, NEXT(sigset)(number, handler));
}

HOOK int sigprocmask(int how, const sigset_t *restrict set, sigset_t *restrict before)
{
    process_note_hook();
    guard_disarm_thread(set);
    return NEXT(sigprocmask)(how, set, before);
}

HOOK int pthread_sigmask(int how, const sigset_t *restrict set, sigset_t *restrict before)
{
    guard_disarm_thread(set);
    return NEXT(pthread_sigmask)(how, set, before);
}

/* A jump may bring back a mask that blocks the guard's signals. */
#define JUMP_HOOK(name)                                                                                                \
    HOOK void name(sigjmp_buf place, int value)                                                                        \
    {                                                                                                                  \
        if (place->__mask_was_saved)                                                                                   \
            guard_disarm_thread(&place->__saved_mask);                                                                 \
        NEXT(name)(place, value);                                                                                      \
        __builtin_unreachable();                                                                                       \
    }

_Noreturn void __longjmp_chk(sigjmp_buf place, int value); /* the other's name under _FORTIFY_SOURCE */
JUMP_HOOK(siglongjmp)
JUMP_HOOK(__longjmp_chk)

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
