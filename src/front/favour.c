#include "favour.h"

#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool membarrier(int command)
{
    return !syscall(SYS_membarrier, command, 0, 0);
}

void favour_lock_slowly(struct favour *lock)
{
    pthread_mutex_lock(&lock->mutex);
    if (!lock->used) {
        lock->used = true;
        if (membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED))
            lock->favourite = __builtin_thread_pointer();
    } else if (lock->favourite) {
        lock->favourite = NULL;
        membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
        while (lock->inside)
            sched_yield();
    }
    lock->by_mutex = true;
}
