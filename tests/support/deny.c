/* deny SYSCALL[,SYSCALL...] PROGRAM [ARGUMENT...]
 * Runs a program with those system calls failing with EPERM, as they do in many containers. */
#include <err.h>
#include <errno.h>
#include <seccomp.h>
#include <string.h>
#include <unistd.h>

enum { EXIT_OWN_FAILURE = 125, EXIT_CANNOT_RUN = 127 }; /* as env(1) has them */

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(EXIT_OWN_FAILURE, "usage: deny SYSCALL[,SYSCALL...] PROGRAM [ARGUMENT...]");
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    if (!filter)
        errx(EXIT_OWN_FAILURE, "cannot make a seccomp filter");
    for (char *names = argv[1], *name; (name = strsep(&names, ","));) {
        int number = seccomp_syscall_resolve_name(name);
        if (number == __NR_SCMP_ERROR)
            errx(EXIT_OWN_FAILURE, "no system call is named '%s'", name);
        int error = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), number, 0);
        if (error)
            errx(EXIT_OWN_FAILURE, "cannot deny %s: %s", name, strerror(-error));
    }
    int error = seccomp_load(filter);
    if (error)
        errx(EXIT_OWN_FAILURE, "cannot load the seccomp filter: %s", strerror(-error));
    seccomp_release(filter);
    execvp(argv[2], &argv[2]);
    err(EXIT_CANNOT_RUN, "%s", argv[2]);
}
