#include "progress.h"

enum {
    WARM_PASSES = 4, /* a program that looks once or twice and then sleeps is not polling */
    IDLE_PASSES_PER_YIELD = 4 * IDLE_PASSES_PER_CHORES,
    WATCH_NS = 2000000, /* after the last activity */
};

bool nic_send_backlog(struct via_nic *nic)
{
    bool worked = false;

    for (struct peer *peer = TAILQ_FIRST(&nic->backlog), *next; peer; peer = next) {
        next = TAILQ_NEXT(peer, backlog_entry);
        worked |= peer_transmit(peer);
    }
    return worked;
}

uint64_t nic_do_chores(struct via_nic *nic, uint64_t now_ns)
{
    if (nic->cq_overran)
        qps_fail_overrun(nic);
    if (now_ns >= nic->next_retry_ns)
        qps_retry_due(nic, now_ns);

    uint64_t due_ns = nic->link->ops->tend(nic->link, now_ns);
    uint64_t network_ns = nic->network ? nic->network->ops->tend(nic->network, now_ns) : LINK_NEVER;
    due_ns = network_ns < due_ns ? network_ns : due_ns;
    due_ns = nic->next_retry_ns < due_ns ? nic->next_retry_ns : due_ns;
    if (nic->active)
        nic->active_ns = now_ns;
    else if (now_ns - nic->active_ns >= WATCH_NS)
        atomic_store_explicit(&nic->watching, false, memory_order_relaxed);
    nic->active = false;
    return due_ns;
}

void nic_attend(struct via_nic *nic, enum link_attention attention)
{
    nic->warm_passes = 0;
    atomic_store_explicit(&nic->program_seen, attention == LINK_POLLED, memory_order_relaxed);
    if (nic->attention == attention)
        return;
    nic->attention = attention;
    nic->link->ops->attend(nic->link, attention);
}

/* The rest of nic_poll(): the program has just begun to poll, or the thread has ticked, or nothing is coming. */
bool nic_look_around(struct via_nic *nic)
{
    if (nic->attention != LINK_POLLED && ++nic->warm_passes < WARM_PASSES)
        return false;
    nic_attend(nic, LINK_POLLED);
    nic_do_chores(nic, nic_now_ns(nic));
    return nic->idle_passes % IDLE_PASSES_PER_YIELD == IDLE_PASSES_PER_YIELD - 1;
}

void nic_hand_over(struct via_nic *nic)
{
    nic->warm_passes = 0;
    if (nic->attention != LINK_POLLED)
        return;
    nic_attend(nic, LINK_UNATTENDED);
    /* Peers did not ring for what is here already, and it may be more than one pass can take. */
    int passes = 0;
    while (passes < 2 && nic_pass(nic))
        passes++;
    if (passes == 2 || nic->ignoring_network)
        thread_summon(nic);
}

void nic_start_watching(struct via_nic *nic)
{
    atomic_store(&nic->watching, true);
    thread_kick(nic);
}
