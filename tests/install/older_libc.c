/* Calls what Viaduct stands in for on an old glibc. `check` runs it on that one and on the machine's. */
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <viaduct.h>

#define DEVICE "/sys/class/infiniband/viaduct0"
#define CHECK(claim) ((claim) ? (void)0 : err(1, "it is not true that %s", #claim))

enum { WAIT_MS = 50 };

static long now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int main(void)
{
    /* As a program does that wants a function only if it is there. */
    __typeof__(stat) *found_stat = dlsym(RTLD_DEFAULT, "stat");
    void (*found_closefrom)(int) = dlsym(RTLD_DEFAULT, "closefrom");
    int (*found_execveat)(int, const char *, char **, char **, int) = dlsym(RTLD_DEFAULT, "execveat");
    struct stat status;

    CHECK(!stat(DEVICE, &status) && S_ISDIR(status.st_mode));
    CHECK(!lstat(DEVICE, &status) && !fstatat(AT_FDCWD, DEVICE, &status, 0) && !found_stat(DEVICE, &status));

    struct via_nic *nic;
    struct via_cq *cq;
    CHECK(!via_nic_open(NULL, &nic) && !via_cq_create(nic, &(struct via_cq_options){.depth = 1}, &cq));

    int fd = dup(STDERR_FILENO);
    found_closefrom(fd);
    CHECK(fd >= 0 && fcntl(fd, F_GETFD) < 0);

    long start_ms = now_ms();
    CHECK(via_cq_wait(cq, &(struct via_completion){0}, 1, WAIT_MS) <= 0 && now_ms() - start_ms >= WAIT_MS);
    CHECK(!via_cq_destroy(cq) && !via_nic_close(nic));

    printf("glibc %s\n", gnu_get_libc_version());
    fflush(stdout);
    CHECK(!found_execveat(AT_FDCWD, "/bin/true", (char *[]){"true", NULL}, (char *[]){NULL}, 0));
}
