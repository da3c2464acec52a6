#include "registry.h"

#include <stdlib.h>

#include "base/process.h"
#include "engine/linger.h"
#include "engine/thread.h"
#include "tools/status/write.h"

static pthread_mutex_t registry_mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, via_nic) registry;

static void before_fork(void)
{
    struct via_nic *nic;

    pthread_mutex_lock(&registry_mutex);
    LIST_FOREACH(nic, &registry, entry) {
        lock_acquire_briefly(&nic->engine->lock);
        nic_lock_others(nic);
    }
}

static void after_fork_in_parent(void)
{
    struct via_nic *nic;

    LIST_FOREACH(nic, &registry, entry) {
        nic_unlock_others(nic);
        lock_release(&nic->engine->lock);
    }
    pthread_mutex_unlock(&registry_mutex);
}

static void forget_threads(struct via_nic *nic)
{
    for (struct engine *engine = nic->engine; engine; engine = engine->next)
        thread_forget(progress_of(engine));
}

/* The copies stay listed, as the child may still call on them, but hold nothing that a peer could notice. */
static void after_fork_in_child(void)
{
    struct via_nic *nic;

    LIST_FOREACH(nic, &registry, entry) {
        if (nic->forked)
            continue;
        nic->forked = true;
        nic_make_defunct(nic);
        if (nic->network)
            nic->network->ops->abandon(nic->network);
        TAP(nic, TAP_FORK);
        nic->taps = NULL;
        status_close(nic);
        ports_close(nic);
        forget_threads(nic);
    }
    after_fork_in_parent();
}

/* Even with nothing of its own to send, the program may have seen the last byte of a write that the NIC's thread has
 * yet to acknowledge. */
static void settle_all(enum exit_step step, bool is_exiting)
{
    enum { NAPS_MAX = 1000 };
    struct via_nic *nic;

    /* Not for ever: a signal handler may have interrupted its holder. */
    for (int naps = 0; pthread_mutex_trylock(&registry_mutex); naps++) {
        if (naps == NAPS_MAX)
            return;
        nap_ns(NS_PER_MS);
    }
    LIST_FOREACH(nic, &registry, entry) {
        nic_linger(nic, step);
        if (is_exiting)
            TAP(nic, TAP_EXIT);
    }
    pthread_mutex_unlock(&registry_mutex);
}

__attribute__((destructor)) void registry_settle_at_exit(void)
{
    settle_all(EXIT_LEAVE, true);
}

static void before_abrupt_end(enum process_end end)
{
    settle_all(end == PROCESS_ENDS ? EXIT_LEAVE : EXIT_SETTLE, false);
}

static void before_quick_exit(void)
{
    before_abrupt_end(PROCESS_ENDS);
}

static void install_handlers(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    process_on_end(before_abrupt_end);
    (void)at_quick_exit(before_quick_exit);
}

void registry_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, install_handlers);
}

void registry_lock(void)
{
    pthread_mutex_lock(&registry_mutex);
}

void registry_unlock(void)
{
    pthread_mutex_unlock(&registry_mutex);
}

void registry_add(struct via_nic *nic)
{
    LIST_INSERT_HEAD(&registry, nic, entry);
}

void registry_remove(struct via_nic *nic)
{
    LIST_REMOVE(nic, entry);
    forget_threads(nic);
}
