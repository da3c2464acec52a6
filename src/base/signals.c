#include "signals.h"

#include <pthread.h>
#include <stdatomic.h>

#include "sanitizers.h"

/* Bit 0 is for signal 1. */
static _Atomic uint64_t ignored_signals, unknown_signals = UINT64_MAX;

WITHOUT_TSAN void signal_note_new_action(int number)
{
    unknown_signals |= UINT64_C(1) << (unsigned)(number - 1) % 64;
}

static bool is_ignored(int number)
{
    struct sigaction action;
    bool is_harmless = number == SIGCHLD || number == SIGCONT || number == SIGURG || number == SIGWINCH;

    return !sigaction(number, NULL, &action) &&
           (action.sa_handler == SIG_IGN || (action.sa_handler == SIG_DFL && is_harmless));
}

/* Asks the kernel only about those that have changed. */
static uint64_t find_ignored_signals(void)
{
    for (uint64_t bits = unknown_signals ? atomic_exchange(&unknown_signals, 0) : 0; bits; bits &= bits - 1) {
        if (is_ignored(__builtin_ctzll(bits) + 1))
            ignored_signals |= bits & -bits;
        else
            ignored_signals &= ~(bits & -bits);
    }
    return ignored_signals;
}

static void block_all_but(uint64_t spared, int how, sigset_t *before)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS};
    sigset_t blocked;

    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&blocked, faults[i]);
    for (; spared; spared &= spared - 1)
        sigdelset(&blocked, __builtin_ctzll(spared) + 1);
    pthread_sigmask(how, &blocked, before);
}

void thread_block_signals(sigset_t *before)
{
    block_all_but(0, SIG_SETMASK, before);
}

/* The kernel drops an ignored signal only if it is not blocked. Otherwise it would interrupt another thread's call. */
void thread_block_handlers(sigset_t *before)
{
    block_all_but(find_ignored_signals(), SIG_BLOCK, before);
}
