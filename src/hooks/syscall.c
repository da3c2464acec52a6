/* syscall(), through which a program can make any of the calls that the other hooks intercept. */
#include "hooks.h"

#include <unistd.h>

#include "base/fd.h"
#include "base/process.h"
#include "descriptors.h"
#include "umem/change.h"

typedef long syscall_function(long call, ...);

static __attribute__((noinline)) long make_hooked_call(syscall_function *next, struct change change)
{
    uintptr_t *arguments = change.arguments;
    long result;

    if (change.call == SYS_exit_group || change.call == SYS_execve || change.call == SYS_execveat)
        process_prepare_to_end(change.call == SYS_exit_group ? PROCESS_ENDS : PROCESS_MAY_END);

    bool held = descriptors_exclude(change.call);
    if (!descriptors_intercept(change.call, arguments, &result)) {
        change_begin(&change);
        result = next(change.call, arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], arguments[5]);
        change_end(&change, result);
    }
    fd_release(held);
    return result;
}

/* The arguments are named, since reading a variable list would keep the last call from being a jump. clone() and the
 * like need it to be one. Both architectures pass them in the same way. */
HOOK long hook_syscall(long call, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e,
                       uintptr_t f) __asm__("syscall");

long hook_syscall(long call, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f)
{
    syscall_function *next = NEXT(syscall);

    switch (call) {
#ifdef SYS_dup2
    case SYS_dup2:
#endif
    case SYS_dup3:
    case SYS_close:
    case SYS_close_range:
    case SYS_exit_group:
    case SYS_execve:
    case SYS_execveat:
    case SYS_mmap:
    case SYS_munmap:
    case SYS_mremap:
    case SYS_madvise:
    case SYS_shmat:
    case SYS_shmdt:
    case SYS_brk:
    case SYS_ioctl:
        return make_hooked_call(next, (struct change){.call = call, .arguments = {a, b, c, d, e, f}});
    default:
        return next(call, a, b, c, d, e, f);
    }
}
