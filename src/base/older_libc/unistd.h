/* Each header in this folder stands in front of the system's, and adds what glibc has gained since 2.28. A build for an
 * old glibc may run on a new one, and then finds the real function through a weak reference. */
#pragma once

#include_next <unistd.h>

#if !__GLIBC_PREREQ(2, 30)
#include <sys/syscall.h>
#define gettid() ((pid_t)syscall(SYS_gettid))
#endif

#if !__GLIBC_PREREQ(2, 34)
/* src/hooks defines these. */
void closefrom(int first);
int close_range(unsigned first, unsigned last, int flags);
int execveat(int directory, const char *path, char *const words[], char *const environment[], int flags);

#define CLOSE_RANGE_UNSHARE (1U << 1)
#define CLOSE_RANGE_CLOEXEC (1U << 2)
#endif
