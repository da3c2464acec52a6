/* Sleeping without the lock. Whoever looks at a native queue finishes descriptors for every thread, so nobody may sleep
 * inside one. Instead one sleeper leads, and watches the NIC's notifier; when it wakes, so do all the others. */
#include <limits.h>
#include <semaphore.h>

#include "front.h"

/* Programs also write -1. */
uint64_t deadline_after(VIP_ULONG timeout_ms)
{
    return timeout_ms >= VIP_INFINITE ? WAIT_NEVER : wait_deadline_ns((int64_t)timeout_ms);
}

int timeout_until(uint64_t deadline_ns)
{
    if (deadline_ns == WAIT_NEVER)
        return VIA_FOREVER;
    return (int)least((excess(deadline_ns, read_clock_ns(CLOCK_MONOTONIC)) + NS_PER_MS - 1) / NS_PER_MS, INT_MAX);
}

struct blocking_call {
    struct nic *nic;
    void (*back)(void *);
    void *argument;
};

static void resume(const struct blocking_call *call)
{
    lock_acquire(&call->nic->lock);
    call->nic->blocked--;
    call->back(call->argument);
}

static void resume_cancelled(void *call)
{
    resume(call);
    lock_release(&((struct blocking_call *)call)->nic->lock);
}

void nic_block(struct nic *nic, void (*block)(void *), void (*back)(void *), void *argument)
{
    struct blocking_call call = {nic, back, argument};

    nic->blocked++;
    lock_release(&nic->lock);
    pthread_cleanup_push(resume_cancelled, &call);
    block(argument);
    pthread_cleanup_pop(0);
    resume(&call);
}

struct sleeper {
    struct nic *nic;
    uint64_t deadline_ns;
    bool leads, is_woken;
    sem_t wake;
    LIST_ENTRY(sleeper) entry;
};

void nic_wake_sleepers(struct nic *nic)
{
    struct sleeper *sleeper;

    LIST_FOREACH(sleeper, &nic->sleepers, entry) {
        if (!sleeper->is_woken && sleeper->leads)
            eventfd_raise(nic->wake_fd);
        else if (!sleeper->is_woken)
            sem_post(&sleeper->wake);
        sleeper->is_woken = true;
    }
}

void nic_take_notifications(struct nic *nic)
{
    for (struct via_cq *cq; !via_notifier_wait(nic->notifier, 0, &cq);)
        cq_wake(via_cq_context(cq));
}

static void sleep_unlocked(void *argument)
{
    struct sleeper *sleeper = argument;
    struct pollfd fds[] = {{sleeper->nic->notifier_fd, POLLIN, 0}, {sleeper->nic->wake_fd, POLLIN, 0}};
    struct timespec deadline = timespec_of(sleeper->deadline_ns);

    if (sleeper->leads)
        wait_on_fds(fds, 2, sleeper->deadline_ns);
    else
        sem_clockwait(&sleeper->wake, CLOCK_MONOTONIC, &deadline);
}

static void wake(void *argument)
{
    struct sleeper *sleeper = argument;
    struct nic *nic = sleeper->nic;

    LIST_REMOVE(sleeper, entry);
    sem_destroy(&sleeper->wake);
    if (!sleeper->leads)
        return;
    if (sleeper->is_woken)
        eventfd_lower(nic->wake_fd);
    nic->has_leader = false;
    nic_take_notifications(nic);
    nic_wake_sleepers(nic);
}

void nic_sleep(struct nic *nic, uint64_t deadline_ns)
{
    struct sleeper sleeper = {.nic = nic, .deadline_ns = deadline_ns, .leads = !nic->has_leader};

    sem_init(&sleeper.wake, 0, 0);
    nic->has_leader = true;
    LIST_INSERT_HEAD(&nic->sleepers, &sleeper, entry);
    nic_block(nic, sleep_unlocked, wake, &sleeper);
}
