/* Makes things fail. The program has its own malloc(), and a thread of its own rules on each system call of the others
 * through seccomp, so that calls inside libc count too. */
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "shortage.h"

#ifdef SANITIZED
#define REAL(name) __interceptor_##name
#define IS_SANITIZED true
#else
#define REAL(name) __libc_##name
#define IS_SANITIZED false
#endif
#define INTERPOSED __attribute__((visibility("default")))
#define CALLER __builtin_return_address(0)

void *REAL(malloc)(size_t), *REAL(calloc)(size_t, size_t), *REAL(realloc)(void *, size_t);
void *REAL(memalign)(size_t, size_t);
void REAL(free)(void *);

enum { PLACES = 1 << 16, LISTED_MAX = 20 };

static struct shortage *current;
static atomic_bool is_injecting;
static atomic_int spared_thread, verdicts = -1;
static struct rlimit usual_descriptors;

/* Live allocations, by open addressing. A place that was once used never ends a search again. */
static struct {
    _Atomic(void *) memory;
    void *caller;
} places[PLACES];
static atomic_uint live;

static bool is_due(enum lack lack, int thread)
{
    return is_injecting && current->lack == lack && thread != spared_thread &&
           current->counted++ - current->allowance < current->length;
}

static bool lacks_memory(void *caller)
{
    struct dl_find_object file;

    if (!is_injecting || current->lack != LACK_MEMORY)
        return false;
    /* A sanitizer does not survive the failure of what it asks of libc. */
    if (IS_SANITIZED && (_dl_find_object(caller, &file) || !strstr(file.dlfo_link_map->l_name, "/libvi")))
        return false;
    if (!is_due(LACK_MEMORY, gettid()))
        return false;
    errno = ENOMEM;
    return true;
}

static size_t first_place(const void *memory)
{
    return (uintptr_t)memory * UINT64_C(0x9e3779b97f4a7c15) >> 48;
}

static void *count_in(void *memory, void *caller)
{
    size_t i = first_place(memory);

    if (!current || !memory)
        return memory;
    for (void *none = NULL; !atomic_compare_exchange_strong(&places[i].memory, &none, memory); none = NULL)
        i = (i + 1) % PLACES;
    places[i].caller = caller;
    live++;
    return memory;
}

static void count_out(const void *memory)
{
    for (size_t i = first_place(memory); current && memory && places[i].caller; i = (i + 1) % PLACES) {
        if (places[i].memory == memory) {
            places[i].memory = NULL;
            live--;
            return;
        }
    }
}

static void *resize(void *memory, size_t size, void *caller)
{
    if (lacks_memory(caller))
        return NULL;
    count_out(memory);
    return count_in(REAL(realloc)(memory, size), caller);
}

INTERPOSED void *malloc(size_t size)
{
    return lacks_memory(CALLER) ? NULL : count_in(REAL(malloc)(size), CALLER);
}

INTERPOSED void *calloc(size_t nmemb, size_t size)
{
    return lacks_memory(CALLER) ? NULL : count_in(REAL(calloc)(nmemb, size), CALLER);
}

INTERPOSED void *aligned_alloc(size_t alignment, size_t size)
{
    return lacks_memory(CALLER) ? NULL : count_in(REAL(memalign)(alignment, size), CALLER);
}

INTERPOSED void *realloc(void *ptr, size_t size)
{
    return resize(ptr, size, CALLER);
}

INTERPOSED void *reallocarray(void *ptr, size_t nmemb, size_t size)
{
    return resize(ptr, nmemb * size, CALLER);
}

INTERPOSED void free(void *ptr)
{
    count_out(ptr);
    REAL(free)(ptr);
}

int live_allocations(bool of_libcrypto, FILE *list)
{
    struct dl_find_object file;
    int count = 0;

    for (size_t i = 0; live && i < PLACES; i++) {
        if (!places[i].memory || _dl_find_object(places[i].caller, &file) ||
            (strstr(file.dlfo_link_map->l_name, "libcrypto") != NULL) != of_libcrypto)
            continue;
        if (count++ < LISTED_MAX && list)
            fprintf(list, "  allocated at %s+%#tx\n", file.dlfo_link_map->l_name,
                    (char *)places[i].caller - (char *)file.dlfo_map_start);
    }
    return count;
}

/* With valid arguments, these never fail. All others may. */
static const int infallible[] = {
    SYS_exit,         SYS_exit_group,      SYS_futex,           SYS_close,     SYS_munmap,          SYS_brk,
    SYS_rt_sigaction, SYS_rt_sigprocmask,  SYS_rt_sigreturn,    SYS_nanosleep, SYS_clock_nanosleep, SYS_clock_gettime,
    SYS_sched_yield,  SYS_getpid,          SYS_gettid,          SYS_geteuid,   SYS_getuid,          SYS_rseq,
    SYS_tgkill,       SYS_set_robust_list, SYS_timerfd_settime, SYS_shutdown,  SYS_getegid,         SYS_umask,
};

static bool can_fail(const struct seccomp_data *call)
{
    char path[32], target[32] = "";

    if (call->nr == SYS_fcntl)
        return call->args[1] != F_GETFL;
    if (call->nr == SYS_epoll_ctl)
        return call->args[3];
    if (call->nr != SYS_read && call->nr != SYS_write)
        return call->nr < SYSTEM_CALLS;
    snprintf(path, sizeof path, "/proc/self/fd/%d", (int)call->args[0]);
    return call->args[0] != STDERR_FILENO && readlink(path, target, sizeof target - 1) > 0 &&
           !strstr(target, "eventfd");
}

static void *rule(void *unused)
{
    while (verdicts < 0)
        usleep(50);
    for (;;) {
        struct seccomp_notif call = {0};
        if (ioctl(verdicts, SECCOMP_IOCTL_NOTIF_RECV, &call))
            continue;

        struct seccomp_notif_resp verdict = {.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        if (is_injecting && can_fail(&call.data)) {
            current->made[call.data.nr] = true;
            if (call.data.nr == current->system_call && is_due(LACK_SYSTEM_CALL, (int)call.pid))
                verdict = (struct seccomp_notif_resp){.id = call.id, .error = -ENOMEM};
        }
        ioctl(verdicts, SECCOMP_IOCTL_NOTIF_SEND, &verdict);
    }
    return unused;
}

/* Only the call that is to fail is held up, unless we are finding out which there are. */
static void filter_system_calls(int only)
{
    struct sock_filter rules[2 * COUNT(infallible) + 4] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    unsigned short count = 1;
    pthread_t judge;

    for (size_t i = 0; only < 0 && i < COUNT(infallible); i++) {
        rules[count++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)infallible[i], 0, 1);
        rules[count++] = allow;
    }
    if (only >= 0) {
        rules[count++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)only, 1, 0);
        rules[count++] = allow;
    }
    rules[count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF);
    assert_ok(pthread_create(&judge, NULL, rule, NULL));
    assert_ok(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    verdicts = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                            &(struct sock_fprog){count, rules});
    assert_return_code(verdicts, errno);
}

void inject_prepare(struct shortage *shortage)
{
    if (shortage->lack == LACK_SYSTEM_CALL)
        filter_system_calls(shortage->system_call);
    assert_ok(getrlimit(RLIMIT_NOFILE, &usual_descriptors));
    current = shortage;
}

void inject_spare_thread(void)
{
    spared_thread = gettid();
}

void inject_begin(void)
{
    if (current->lack == LACK_DESCRIPTORS) {
        int lowest = dup(STDERR_FILENO);
        close(lowest);
        assert_ok(setrlimit(RLIMIT_NOFILE,
                            &(struct rlimit){(rlim_t)lowest + current->allowance, usual_descriptors.rlim_max}));
    }
    is_injecting = true;
}

void inject_end(void)
{
    is_injecting = false;
    assert_ok(setrlimit(RLIMIT_NOFILE, &usual_descriptors));
}
