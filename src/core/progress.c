/* The NIC's work, in passes that any thread can make. A pass reads no clock; what needs one is a chore. */
#include "qp.h"

enum {
    /* A program that looks once or twice and then sleeps is not polling. */
    WARM_PASSES = 4,
    /* An empty pass takes some nanoseconds. Chores start once a prompt answer is overdue, so as not to delay it. */
    IDLE_PASSES_BEFORE_CHORES = 256,
    IDLE_PASSES_PER_CHORES = 128,
    IDLE_PASSES_PER_YIELD = 1024,
    WATCH_NS = 2000000, /* after the last activity */
};

bool nic_pass(struct via_nic *nic)
{
    bool worked = nic->link->ops->poll(nic->link);

    if (nic->network)
        worked |= nic->network->ops->poll(nic->network);
    for (struct peer *peer = TAILQ_FIRST(&nic->backlog), *next; peer; peer = next) {
        next = TAILQ_NEXT(peer, backlog_entry);
        worked |= peer_transmit(peer);
    }
    if (worked)
        nic_note_activity(nic);
    return worked;
}

uint64_t nic_do_chores(struct via_nic *nic, uint64_t now_ns)
{
    atomic_store_explicit(&nic->chores_due, false, memory_order_relaxed);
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
    if (nic->attention == attention)
        return;
    nic->attention = attention;
    nic->link->ops->attend(nic->link, attention);
}

bool nic_poll(struct via_nic *nic)
{
    uint32_t passes = atomic_load_explicit(&nic->program_passes, memory_order_relaxed);

    atomic_store_explicit(&nic->program_passes, passes + 1, memory_order_relaxed);
    if (UNLIKELY(nic->attention != LINK_POLLED) && ++nic->warm_passes == WARM_PASSES)
        nic_attend(nic, LINK_POLLED);

    uint32_t idle = nic->idle_passes = nic_pass(nic) ? 0 : nic->idle_passes + 1;
    bool overdue = idle >= IDLE_PASSES_BEFORE_CHORES && idle % IDLE_PASSES_PER_CHORES == 0;
    if (UNLIKELY(overdue || atomic_load_explicit(&nic->chores_due, memory_order_relaxed)))
        nic_do_chores(nic, nic_now_ns(nic));
    return overdue && idle % IDLE_PASSES_PER_YIELD == 0;
}

void nic_hand_over(struct via_nic *nic)
{
    nic->warm_passes = 0;
    if (nic->attention != LINK_POLLED)
        return;
    nic_attend(nic, LINK_UNATTENDED);
    /* Peers did not ring for what is here already, and may be more than one pass can take. */
    if ((nic_pass(nic) && nic_pass(nic)) || nic->ignoring_network)
        thread_summon(nic);
}

void nic_start_watching(struct via_nic *nic)
{
    atomic_store(&nic->watching, true);
    thread_kick(nic);
}
