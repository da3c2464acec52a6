/* POSIX ends a process when its last thread does, but ours would keep it alive for ever. That can matter only once the
 * main thread has called pthread_exit(). So from then on a *monitor* thread compares the kernel's count of threads with
 * ours, and exits when only ours are left. */
#include "thread.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "clock.h"
#include "fd.h"
#include "process.h"

enum { PAUSE_MIN_NS = 10 * NS_PER_MS, PAUSE_MAX_NS = 250 * NS_PER_MS };

/* Each thread counts itself in and out, so the difference is never more than the kernel's count. */
static _Atomic uint64_t started, ended;
static pthread_key_t main_key; /* set in the main thread, or in whichever loaded the library */
static atomic_bool main_has_ended, has_monitor;
static sigset_t main_mask; /* written before main_has_ended */
static _Thread_local bool is_ours;
static _Thread_local pid_t own_id;
/* /proc/self/stat, which has the kernel's count. It is opened before our first thread starts, since the program may yet
 * call chroot(), and stays open until our last has ended. */
static atomic_int stat_fd = -1;
static unsigned stat_users;
static pthread_mutex_t stat_mutex = PTHREAD_MUTEX_INITIALIZER;

struct start {
    void *(*function)(void *);
    void *argument;
};

pid_t thread_id(void)
{
    return own_id ? own_id : (own_id = gettid());
}

static void stat_acquire(void)
{
    int cancellable;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
    pthread_mutex_lock(&stat_mutex);
    stat_users++;
    if (fd_if_ours(stat_fd) < 0)
        stat_fd = fd_keep(open("/proc/self/stat", O_RDONLY | O_CLOEXEC));
    pthread_mutex_unlock(&stat_mutex);
    pthread_setcancelstate(cancellable, NULL);
}

static void stat_release(void)
{
    pthread_mutex_lock(&stat_mutex);
    if (!--stat_users)
        fd_close(atomic_exchange(&stat_fd, -1));
    pthread_mutex_unlock(&stat_mutex);
}

static int spawn(pthread_t *id, void *(*function)(void *), void *argument)
{
    sigset_t before;

    thread_block_signals(&before);
    int error = pthread_create(id, NULL, function, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return -error;
}

/* The kernel counts the main thread until the end, as a zombie. */
static bool are_only_ours_left(void)
{
    uint64_t started_before = started, ended_before = ended;
    char text[512], state;
    long length = RAW_SYSCALL(pread64, fd_if_ours(stat_fd), text, sizeof text - 1), count;

    text[length > 0 ? length : 0] = '\0';
    const char *name_end = strrchr(text, ')');
    // NOLINTNEXTLINE(cert-err34-c): the kernel writes these
    if (!name_end || sscanf(name_end, ") %c %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %ld",
                            &state, &count) != 2)
        return false;
    return state == 'Z' && started == started_before && ended == ended_before &&
           (uint64_t)count == 2 + started_before - ended_before; /* with the main thread and this one */
}

/* Once none of our threads is left, clears `has_monitor` and returns false. */
static bool monitor_is_needed(void)
{
    if (started != ended)
        return true;
    has_monitor = false;
    return started != ended && !atomic_exchange(&has_monitor, true);
}

static void *monitor(void *unused)
{
    stat_acquire();
    for (uint64_t pause_ns = PAUSE_MIN_NS; monitor_is_needed();
         pause_ns += pause_ns < PAUSE_MAX_NS ? pause_ns / 4 : 0) {
        if (are_only_ours_left()) {
            pthread_sigmask(SIG_SETMASK, &main_mask, NULL);
            exit(0); /* as libc would have in the program's last thread, but for us */
        }
        nap_ns(pause_ns);
    }
    stat_release();
    return unused;
}

static void start_monitor(void)
{
    pthread_t id;

    if (!main_has_ended || started == ended || atomic_exchange(&has_monitor, true))
        return;
    if (spawn(&id, monitor, NULL))
        has_monitor = false;
    else
        pthread_detach(id);
}

static void note_end_of_main(void *unused)
{
    (void)unused;
    pthread_sigmask(SIG_BLOCK, NULL, &main_mask);
    main_has_ended = true;
    start_monitor();
}

/* In a child, the thread that forked is the main one, and the only one. */
static void reset_in_child(void)
{
    started = ended = stat_users = 0;
    own_id = 0;
    stat_fd = -1;
    pthread_mutex_init(&stat_mutex, NULL);
    main_has_ended = has_monitor = false;
    pthread_setspecific(main_key, &main_key);
}

static __attribute__((constructor)) void watch_main(void)
{
    if (pthread_key_create(&main_key, note_end_of_main))
        return;
    reset_in_child();
    pthread_atfork(NULL, NULL, reset_in_child);
}

static void count_out(void *unused)
{
    (void)unused;
    /* A callback may have forked, and returned in the child. */
    if (pthread_getspecific(main_key))
        return;
    stat_release();
    ended++;
}

static void *run(void *argument)
{
    struct start start = *(struct start *)argument;
    void *result;

    free(argument);
    is_ours = true;
    started++;
    start_monitor();
    pthread_cleanup_push(count_out, NULL);
    result = start.function(start.argument);
    pthread_cleanup_pop(1);
    return result;
}

int thread_spawn(pthread_t *id, void *(*function)(void *), void *argument)
{
    struct start *start = malloc(sizeof *start);

    if (!start)
        return -ENOMEM;
    *start = (struct start){function, argument};
    stat_acquire();

    int error = spawn(id, run, start);
    if (error) {
        stat_release();
        free(start);
    }
    return error;
}

bool thread_is_ours(void)
{
    return is_ours;
}

void thread_unpin(pthread_t id)
{
    cpu_set_t cores;

    memset(&cores, 0xff, sizeof cores);
    pthread_setaffinity_np(id, sizeof cores, &cores);
}
