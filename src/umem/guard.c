#include "guard.h"

#include <pthread.h>
#include <ucontext.h>
#include <unistd.h>

#include "accessor.h"
#include "base/process.h"
#include "base/sanitizers.h"
#include "base/syscall.h"

/* libc's own name for it, which neither our hooks nor a sanitizer's come before. */
int __sigaction(int number, const struct sigaction *action, struct sigaction *before);
/* Where guard_call() goes on after a fault, with the stack as it had saved it. */
void guard_call_failed(void);
void guard_leaf_return(void);
void guard_leaf_failed(void);

/* What GUARDED_MOVES() lists. Each member is a distance from itself. */
struct fixup {
    int32_t start, end, target;
};
extern const struct fixup __start_viaduct_fixups[] __attribute__((weak, visibility("hidden")));
extern const struct fixup __stop_viaduct_fixups[] __attribute__((weak, visibility("hidden")));

/* A thread's state: a bit for each of `signals` that the program believes to be blocked, and this. */
enum { SIGNALS = 2, ARMED = 1 << SIGNALS };

static const int signals[SIGNALS] = {SIGSEGV, SIGBUS};
static struct sigaction programs_actions[SIGNALS];
static atomic_bool is_installed;
/* Not a thread-local variable, whose first use in a signal handler could allocate. */
static pthread_key_t state_key;

static uintptr_t thread_state(void)
{
    return (uintptr_t)pthread_getspecific(state_key);
}

static int index_of(int number)
{
    return number == signals[1];
}

#if defined(__x86_64__)
#define PROGRAM_COUNTER(context) ((context)->uc_mcontext.gregs[REG_RIP])
#define STACK_POINTER(context) ((context)->uc_mcontext.gregs[REG_RSP])
#else
#define PROGRAM_COUNTER(context) ((context)->uc_mcontext.pc)
#define STACK_POINTER(context) ((context)->uc_mcontext.sp)
#endif
#define SET_REGISTER(place, value) ((place) = (__typeof__(place))(uintptr_t)(value))

static uintptr_t resolve(const int32_t *distance)
{
    return (uintptr_t)distance + (uintptr_t)(intptr_t)*distance;
}

/* Returning from the handler, unlike jumping out of it, restores the signal mask and the floating-point state. */
static bool recover(ucontext_t *context)
{
    uintptr_t at = (uintptr_t)PROGRAM_COUNTER(context);

    for (const struct fixup *fixup = __start_viaduct_fixups; fixup != __stop_viaduct_fixups; fixup++) {
        if (at >= resolve(&fixup->start) && at < resolve(&fixup->end)) {
            SET_REGISTER(PROGRAM_COUNTER(context), resolve(&fixup->target));
            return true;
        }
    }

    void *stack;
    if (!accessors_find_access(&stack))
        return false;
    if (stack) {
        SET_REGISTER(STACK_POINTER(context), stack);
        SET_REGISTER(PROGRAM_COUNTER(context), guard_call_failed);
        return true;
    }
#if HAS_GUARDED_MOVES
    if (*(const uintptr_t *)STACK_POINTER(context) == (uintptr_t)guard_leaf_return) {
        SET_REGISTER(PROGRAM_COUNTER(context), guard_leaf_failed);
        return true;
    }
#endif
    return false;
}

static void disarm(sigset_t *to_block)
{
    for (int i = 0; i < SIGNALS; i++)
        if (thread_state() >> i & 1)
            sigaddset(to_block, signals[i]);
    pthread_setspecific(state_key, NULL);
    accessors_forget_thread();
}

static void send_again(siginfo_t *info, bool to_this_thread)
{
    if (to_this_thread)
        RAW_SYSCALL(rt_tgsigqueueinfo, getpid(), gettid(), info->si_signo, info);
    else if (RAW_SYSCALL(rt_sigqueueinfo, getpid(), info->si_signo, info))
        RAW_SYSCALL(kill, getpid(), info->si_signo); /* only the main thread may pass on the sender's details */
}

static void handle(int number, siginfo_t *info, void *context)
{
    struct sigaction *action = &programs_actions[index_of(number)];
    void (*handler)(int, siginfo_t *, void *) = action->sa_sigaction;
    bool is_fault = info->si_code > 0; /* and not sent by anybody */

    if (is_fault && recover(context))
        return;
    if (thread_state() >> index_of(number) & 1) {
        /* The program believes the signal to be blocked, so block it, and have it come again. A fault does so by
         * itself. */
        disarm(&((ucontext_t *)context)->uc_sigmask);
        if (!is_fault)
            send_again(info, info->si_code == SI_TKILL);
    } else if (action->sa_handler == SIG_DFL || (action->sa_handler == SIG_IGN && is_fault)) {
        __sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
        /* Not every fault comes again by itself. But valgrind would take a copy for a crash of its own. */
        if (!is_fault || !is_under_valgrind())
            send_again(info, true);
    } else if (action->sa_handler != SIG_IGN) {
        if ((unsigned)action->sa_flags & SA_RESETHAND)
            action->sa_handler = SIG_DFL;
        handler(number, info, context); /* as the kernel does, even for one that takes only the number */
    }
}

/* Installs our handler with the program's mask and flags, so that its own handler runs as it expects when we call
 * it. */
static void take_over(int number)
{
    struct sigaction action;

    __sigaction(number, NULL, &action);
    if (action.sa_sigaction == handle)
        return;
    programs_actions[index_of(number)] = action;
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN)
        action.sa_flags = SA_ONSTACK | SA_RESTART;
    action.sa_flags = (int)((unsigned)action.sa_flags & ~SA_RESETHAND) | SA_SIGINFO;
    action.sa_sigaction = handle;
    __sigaction(number, &action, NULL);
}

static void forget_ended_thread(void *state)
{
    (void)state;
    accessors_forget_thread(); /* a new one may get its address */
}

void guard_install(void)
{
    if (is_installed || pthread_key_create(&state_key, forget_ended_thread))
        return;
    for (int i = 0; i < SIGNALS; i++)
        take_over(signals[i]);
    is_installed = true;
}

WITHOUT_TSAN bool guard_step_aside(int number)
{
    struct sigaction action;

    if ((number != SIGSEGV && number != SIGBUS) || !is_installed)
        return false;

    /* A child of vfork() has actions of its own, but our memory. It has no use for the guard. */
    bool is_own = process_is_own();
    if (is_own && !umem_lock())
        return false;
    if (is_own)
        accessors_freeze();
    if (!__sigaction(number, NULL, &action) && action.sa_sigaction == handle)
        __sigaction(number, &programs_actions[index_of(number)], NULL);
    return is_own;
}

void guard_step_in(int number)
{
    take_over(number);
    accessors_thaw();
    umem_unlock();
}

static void change_mask(int how, const sigset_t *set, sigset_t *before)
{
    RAW_SYSCALL(rt_sigprocmask, how, set, before, _NSIG / 8);
}

void guard_arm_thread(void)
{
    if (!is_installed || thread_state())
        return;

    sigset_t faults, before;
    uintptr_t state = ARMED;
    sigemptyset(&faults);
    sigemptyset(&before);
    for (int i = 0; i < SIGNALS; i++)
        sigaddset(&faults, signals[i]);
    change_mask(SIG_UNBLOCK, &faults, &before);
    for (int i = 0; i < SIGNALS; i++)
        state |= (uintptr_t)sigismember(&before, signals[i]) << i;
    pthread_setspecific(state_key, (void *)state);
}

void guard_disarm_thread(const sigset_t *set)
{
    uintptr_t state = is_installed ? thread_state() : 0;
    sigset_t to_block;

    if (!state || (state == ARMED && !(set && (sigismember(set, SIGSEGV) || sigismember(set, SIGBUS)))))
        return;
    sigemptyset(&to_block);
    disarm(&to_block);
    if (state != ARMED)
        change_mask(SIG_BLOCK, &to_block, NULL);
}
