#include "process.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "range.h"

static _Atomic pid_t own_pid;
static atomic_bool has_seen_hook;
static void (*_Atomic settle_process)(enum process_end end);

static void note_pid(void)
{
    own_pid = getpid();
}

static __attribute__((constructor)) void start(void)
{
    note_pid();
    pthread_atfork(NULL, NULL, note_pid);
}

bool process_is_own(void)
{
    return own_pid == getpid();
}

void process_note_hook(void)
{
    if (!has_seen_hook)
        has_seen_hook = true;
}

/* The loader binds our call of sigprocmask() just as it binds the program's, so it shows whether the hooks are in
 * force. */
bool process_is_hooked(void)
{
    if (!has_seen_hook)
        sigprocmask(SIG_BLOCK, NULL, NULL);
    return has_seen_hook;
}

void process_on_end(void (*settle)(enum process_end end))
{
    settle_process = settle;
}

void process_prepare_to_end(enum process_end end)
{
    void (*settle)(enum process_end) = settle_process;
    int saved_errno = errno;

    if (settle && process_is_own())
        settle(end);
    errno = saved_errno;
}

enum { LIBRARIES_MAX = 8 };

/* The loader runs one constructor at a time, and none of these libraries is ever unloaded. */
static struct range our_code[LIBRARIES_MAX];
static atomic_uint library_count;

void process_add_our_code(const void *start, const void *end)
{
    if (library_count == LIBRARIES_MAX)
        return;
    our_code[library_count] = (struct range){(uintptr_t)start, (uintptr_t)end};
    library_count++;
}

bool process_is_our_code(const void *address)
{
    for (unsigned i = 0; i < library_count; i++)
        if (our_code[i].start <= (uintptr_t)address && (uintptr_t)address < our_code[i].end)
            return true;
    return false;
}
