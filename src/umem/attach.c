/* Starting and stopping what src/umem needs for the whole process, with its first and last accessor. */
#include <pthread.h>

#include "copy.h"
#include "heap.h"
#include "umem.h"
#include "userfault.h"

static pthread_mutex_t attaching = PTHREAD_MUTEX_INITIALIZER;
atomic_uint umem_users;

static void learn_libc(void)
{
    copy_prepare();
    heap_learn_allocator();
}

int umem_attach(struct accessor *accessor)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, learn_libc);
    pthread_mutex_lock(&attaching);
    int error = mappings_open();
    if (!error) {
        umem_users++;
        umem_lock();
        guard_install();
        accessor_add(accessor);
        umem_unlock();
        userfault_start();
    }
    pthread_mutex_unlock(&attaching);
    return error;
}

void umem_detach(struct accessor *accessor)
{
    pthread_mutex_lock(&attaching);
    umem_lock();
    accessor_remove(accessor);
    umem_unlock();
    if (!--umem_users) {
        userfault_stop();
        mappings_close();
        heap_forget();
    }
    pthread_mutex_unlock(&attaching);
}

static void reset_in_child(void)
{
    pthread_mutex_init(&attaching, NULL);
    umem_users = 0;
    heap_forget();
}

static __attribute__((constructor)) void watch_forks(void)
{
    pthread_atfork(NULL, NULL, reset_in_child);
}
