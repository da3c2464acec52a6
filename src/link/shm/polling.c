/* Which channels we poll, and when we wake a peer.
 *
 * A sender publishes a packet and then, with no fence, checks whether the peer has deactivated the channel or
 * stopped polling. That check can be stale, and a program stops polling without notice anyway. So the sender also
 * watches the channel until the packet is consumed, and rings the doorbell if it stays unread for too long. The
 * first check is for speed; the watch is what makes delivery certain. */
#include <errno.h>
#include <linux/futex.h>
#include <sched.h>

#include "shm.h"

enum {
    SWEEP_NS = 20000,
    /* A peer that has kept up for this many packets is more likely delayed than gone, and ringing would slow it. */
    STEADY_PACKETS = 64,
    STALLS_BEFORE_COPIES = 8,
    COPIES_LOG_MAX = 14,
    PATIENCE_NS = 3000,
    STEADY_PATIENCE_NS = 50000,
    RESPONSE_PATIENCE_NS = 400000, /* a program that is not polling is in no hurry for its responses */
    YIELDED_PATIENCE_NS = 1000000, /* the peer's thread would only join the queue for a core */
    DEATH_WATCH_NS = 20000000,
    NARROWING_NS = 200000000,
};

void shm_activate(struct shm_channel *channel)
{
    channel->used = true;
    if (channel->active)
        return;
    channel->active = true;
    TAILQ_INSERT_TAIL(&shm_link_of(channel->base.link)->active, channel, active_entry);
    if (channel->status)
        atomic_store_explicit(&channel->ours->is_inactive, false, memory_order_relaxed);
}

static void deactivate(struct shm_channel *channel)
{
    TAILQ_REMOVE(&shm_link_of(channel->base.link)->active, channel, active_entry);
    channel->active = false;
}

static void watch(struct shm_channel *channel)
{
    channel->announced = false;
    if (channel->watched)
        return;
    channel->watched = true;
    channel->watched_since_ns = 0;
    LIST_INSERT_HEAD(&shm_link_of(channel->base.link)->watched, channel, watch_entry);
}

static void unwatch(struct shm_channel *channel)
{
    LIST_REMOVE(channel, watch_entry);
    channel->watched = false;
}

void shm_forget(struct shm_channel *channel)
{
    struct shm_link *link = shm_link_of(channel->base.link);

    if (link->core_sharer == channel)
        link->core_sharer = NULL;
    if (channel->active)
        deactivate(channel);
    if (channel->watched)
        unwatch(channel);
}

static void write_doorbell(struct shm_channel *channel)
{
    channel->base.doorbells++;
    eventfd_raise(channel->doorbell_fd);
}

void shm_ring_doorbell(struct shm_channel *channel)
{
    /* Pairs with shm_answer_doorbell(): either we see the bell at rest, or the poll after that sees our packet. */
    if (!atomic_exchange(&channel->status->rung, true))
        write_doorbell(channel);
}

static void mark_in_summary(struct shm_channel *channel)
{
    unsigned slot = channel->base.link->slot;

    atomic_fetch_or(&channel->status->summary[slot / 64], UINT64_C(1) << slot % 64);
    atomic_fetch_or(&channel->status->summary_words, UINT64_C(1) << slot / 64);
}

static bool is_polled(const struct shm_channel *channel)
{
    return atomic_load_explicit(&channel->status->poll_mode, memory_order_relaxed) >= LINK_PROGRAM_POLLS;
}

void shm_flush(struct link_channel *base)
{
    struct shm_channel *channel = shm_channel_of(base);

    if (UNLIKELY(atomic_load_explicit(&channel->theirs->is_inactive, memory_order_relaxed)))
        mark_in_summary(channel);
    if (UNLIKELY(!is_polled(channel)) && !(base->link->polls_next && base->address.slot == base->link->slot))
        shm_ring_doorbell(channel);
    watch(channel);
    channel->used = true; /* an answer is on its way */
}

bool shm_write_mailbox(struct link_channel *base, uint64_t word, bool sending_soon)
{
    struct shm_channel *channel = shm_channel_of(base);

    if (sending_soon)
        shm_prefetch_cell(&channel->senders[LANE_REQUEST]);
    atomic_store_explicit(&channel->ours->mailbox, word, memory_order_release);
    return is_polled(channel);
}

void shm_read_mailbox(struct shm_channel *channel)
{
    uint64_t word = atomic_load_explicit(&channel->theirs->mailbox, memory_order_acquire);

    if (word == channel->last_mailbox || channel->error)
        return;
    channel->last_mailbox = word;
    channel->base.link->host->mailbox_read(&channel->base, word);
}

static __attribute__((noinline)) void activate_summarised(struct shm_link *link)
{
    uint64_t words = atomic_exchange(&link->status->summary_words, 0) & ((UINT64_C(1) << LINK_ALL_SLOTS / 64) - 1);

    for (; words; words &= words - 1) {
        int word = __builtin_ctzll(words);

        for (uint64_t bits = atomic_exchange(&link->status->summary[word], 0); bits; bits &= bits - 1) {
            struct shm_channel *channel = link->by_slot[word * 64 + __builtin_ctzll(bits)];
            if (channel && channel->status)
                shm_activate(channel);
        }
    }
}

void shm_answer_doorbell(struct link *base)
{
    struct shm_link *link = shm_link_of(base);
    struct shm_channel *channel;

    eventfd_lower(link->doorbell_fd);
    atomic_exchange(&link->status->rung, false);
    activate_summarised(link);
    TAILQ_FOREACH(channel, &link->active, active_entry) {
        const struct shm_receiver *requests = &channel->receivers[LANE_REQUEST];

        if (channel->status && shm_has_packet(requests))
            atomic_store_explicit(&channel->ours->left_to_thread, requests->consumed + 1, memory_order_relaxed);
    }
}

ALWAYS_INLINE bool has_packets(const struct shm_channel *channel)
{
    return shm_has_packet(&channel->receivers[LANE_RESPONSE]) || shm_has_packet(&channel->receivers[LANE_REQUEST]);
}

/* Deactivates the channels that were silent since the last sweep, except for the last one left: that one costs no more
 * than the summary does. */
static void sweep(struct shm_link *link)
{
    for (struct shm_channel *channel = TAILQ_FIRST(&link->active), *next; channel; channel = next) {
        bool used = channel->used;

        next = TAILQ_NEXT(channel, active_entry);
        channel->used = false;
        if (used || channel->error || (!next && channel == TAILQ_FIRST(&link->active)))
            continue;
        atomic_exchange(&channel->ours->is_inactive, true); /* a full barrier before the last look */
        deactivate(channel);
        if (has_packets(channel))
            shm_activate(channel);
    }
}

static bool visit(struct shm_channel *channel)
{
    if (!shm_drain(channel))
        return false;
    channel->used = true;
    if (UNLIKELY(atomic_load_explicit(&channel->theirs->starved, memory_order_relaxed)) && !is_polled(channel)) {
        atomic_store_explicit(&channel->theirs->starved, false, memory_order_relaxed);
        shm_ring_doorbell(channel);
    }
    watch(channel);
    return true;
}

static __attribute__((noinline)) bool visit_all(struct shm_link *link)
{
    bool consumed = false;

    if (UNLIKELY(atomic_load_explicit(&link->status->summary_words, memory_order_relaxed)))
        activate_summarised(link);
    for (struct shm_channel *channel = TAILQ_FIRST(&link->active), *next; channel; channel = next) {
        if (!channel->error)
            consumed |= visit(channel);
        if (UNLIKELY(channel->hung_up) && !channel->error && !has_packets(channel))
            shm_channel_reset(channel);
        next = TAILQ_NEXT(channel, active_entry);
        if (UNLIKELY(channel->error)) {
            shm_channel_close(channel);
            consumed = true;
        }
    }
    return consumed;
}

bool shm_poll(struct link *base)
{
    struct shm_link *link = shm_link_of(base);
    const struct shm_channel *channel;

    TAILQ_FOREACH(channel, &link->active, active_entry) {
        const struct shm_receiver *requests = &channel->receivers[LANE_REQUEST];

        /* So the bytes cross at the same time as their cell, and not after it. */
        shm_prefetch(requests->expected, requests->expected_bytes);
        if (UNLIKELY(channel->error) || has_packets(channel))
            return visit_all(link);
    }
    return atomic_load_explicit(&link->status->summary_words, memory_order_relaxed) && visit_all(link);
}

void shm_set_poll_mode(struct link *base, enum link_poll_mode poll_mode)
{
    /* An exchange, for a full barrier before the engine's last poll. */
    atomic_exchange(&shm_link_of(base)->status->poll_mode, poll_mode);
}

static bool polls_on(const struct shm_channel *channel, int core)
{
    if (!channel || !channel->status || channel->base.address.slot == channel->base.link->slot)
        return false;

    uint32_t poll_mode = atomic_load_explicit(&channel->status->poll_mode, memory_order_relaxed);
    return poll_mode >= LINK_PROGRAM_POLLS && poll_mode != LINK_THREAD_POLLS &&
           atomic_load_explicit(&channel->status->core, memory_order_relaxed) == core;
}

/* Only peers count. Yielding early to a stranger that never yields back would cost a whole time slice a message. */
bool shm_shares_core(struct link *base)
{
    struct shm_link *link = shm_link_of(base);
    int core = sched_getcpu();

    if (core < 0)
        return false;
    if (atomic_load_explicit(&link->status->core, memory_order_relaxed) != core)
        atomic_store_explicit(&link->status->core, core, memory_order_relaxed);
    if (polls_on(link->core_sharer, core))
        return true;
    TAILQ_FOREACH(link->core_sharer, &link->active, active_entry)
        if (polls_on(link->core_sharer, core))
            return true;
    return false;
}

static bool is_steady(const struct shm_channel *channel, uint64_t position)
{
    return position >= channel->produced_at_stall + STEADY_PACKETS;
}

/* Finds out who took the request that we last rang for. If it was the peer's thread, then its program does not poll
 * as it claims to, and is no longer steady. If it was the program, that was only slow. */
static void review_stall(struct shm_channel *channel)
{
    if (!channel->stalled ||
        atomic_load_explicit(&channel->theirs->left_to_thread, memory_order_relaxed) != channel->stalled)
        return;
    /* If it leaves them all, it spins on its memory, and only a copy reaches that quickly. */
    channel->stalls = channel->stalled <= channel->produced_at_stall + 2 ? channel->stalls + 1 : 0;
    if (channel->stalls >= STALLS_BEFORE_COPIES)
        channel->copies_left = UINT32_C(1) << least(channel->stalls, COPIES_LOG_MAX);
    channel->produced_at_stall = channel->senders[LANE_REQUEST].produced;
    channel->stalled = 0;
}

/* It reads the mutex and does not lock it, since the peer could have corrupted it. */
static bool is_dying(const struct shm_channel *channel)
{
    return __atomic_load_n(&channel->status->alive.__data.__lock, __ATOMIC_ACQUIRE) & FUTEX_OWNER_DIED;
}

/* Returns when to look again. */
static uint64_t check_watched(struct shm_channel *channel, uint64_t now_ns)
{
    bool has_unread_requests = !shm_lane_is_consumed(channel, LANE_REQUEST);
    bool has_unread_responses = !shm_lane_is_consumed(channel, LANE_RESPONSE);

    if (channel->error)
        return now_ns;
    review_stall(channel);
    if (!has_unread_requests && !has_unread_responses &&
        !atomic_load_explicit(&channel->theirs->starved, memory_order_relaxed)) {
        unwatch(channel);
        /* Room may have come since our last pass, and the peer's look at `starved` can be stale too. */
        return atomic_load_explicit(&channel->ours->starved, memory_order_relaxed) ? now_ns : LINK_NEVER;
    }

    if (has_unread_requests && is_dying(channel)) {
        shm_drain_and_close(channel, -ECONNRESET);
        return now_ns;
    }
    if (channel->announced && has_unread_requests)
        return now_ns + DEATH_WATCH_NS;

    uint64_t progress = channel->senders[LANE_REQUEST].consumed + channel->senders[LANE_RESPONSE].consumed +
                        channel->receivers[LANE_REQUEST].consumed + channel->receivers[LANE_RESPONSE].consumed;
    if (!channel->watched_since_ns || progress != channel->watched_progress) {
        channel->watched_progress = progress;
        channel->watched_since_ns = now_ns;
    }

    bool steady = is_steady(channel, channel->senders[LANE_REQUEST].consumed);
    uint64_t patience_ns = !has_unread_requests ? RESPONSE_PATIENCE_NS : steady ? STEADY_PATIENCE_NS : PATIENCE_NS;
    uint32_t poll_mode = atomic_load_explicit(&channel->status->poll_mode, memory_order_relaxed);
    if (poll_mode == LINK_YIELDED || poll_mode == LINK_PROGRAM_LOOPS)
        patience_ns = YIELDED_PATIENCE_NS;
    if (now_ns < channel->watched_since_ns + patience_ns)
        return channel->watched_since_ns + patience_ns;

    if (has_unread_requests)
        channel->stalled = channel->senders[LANE_REQUEST].consumed + 1;
    atomic_store_explicit(&channel->theirs->starved, false, memory_order_relaxed);
    mark_in_summary(channel);
    /* Whatever `rung` says: whoever set it may have been stopped before it could write. */
    write_doorbell(channel);
    channel->announced = true;
    channel->watched_since_ns = 0;
    if (has_unread_requests)
        return now_ns + DEATH_WATCH_NS;
    unwatch(channel);
    return LINK_NEVER;
}

uint64_t shm_run_timers(struct link *base, uint64_t now_ns)
{
    struct shm_link *link = shm_link_of(base);
    struct shm_channel *channel;

    TAILQ_FOREACH(channel, &link->active, active_entry)
        if (channel->status)
            shm_read_mailbox(channel);
    if (now_ns >= link->next_sweep_ns) {
        sweep(link);
        link->next_sweep_ns = now_ns + SWEEP_NS;
    }
    if (link->wide_lanes && now_ns >= link->next_narrowing_ns) {
        LIST_FOREACH(channel, &link->channels, entry)
            shm_narrow(channel);
        link->next_narrowing_ns = now_ns + NARROWING_NS;
    }
    if (link->next_hellos_ns && now_ns >= link->next_hellos_ns)
        shm_resend_hellos(link, now_ns);

    uint64_t due_ns = link->wide_lanes ? link->next_narrowing_ns : LINK_NEVER;
    if (link->next_hellos_ns)
        due_ns = least(due_ns, link->next_hellos_ns);

    struct shm_channel *next;
    for (channel = LIST_FIRST(&link->watched); channel; channel = next) {
        next = LIST_NEXT(channel, watch_entry);
        due_ns = least(due_ns, check_watched(channel, now_ns));
    }
    return due_ns;
}
