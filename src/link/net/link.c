/* The network link as a whole: its table of operations, and the choice of when to send and when to wait for more. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "net_link.h"

enum {
    /* Responses up to this size are taken for acknowledgements, which can wait to be piggybacked on the program's
     * reply. */
    PIGGYBACK_MAX = 128,
    /* Less than this is not worth asking whether it fills a GSO batch. */
    BATCH_LIKELY = 16 << 10,
    /* Then the engine has to poll, so that ACKs are read in time and other peers are served. */
    UNPOLLED_MAX = 256 << 10,
    COLD_POLLS_PER_LOOK = 64,
    NO_PEER_POLLS_PER_LOOK = 4096, /* with no peer at all */
    FABRIC_POLLS_PER_LOOK = 32,    /* at the control channel */
};

static const char PROLOGUE[] = "viaduct";

static void *reserve(struct link_channel *base, enum link_lane lane, size_t *length, size_t part)
{
    struct net_channel *channel = net_channel_of(base);
    bool may = channel->up && channel->unpolled_bytes < UNPOLLED_MAX;
    void *room = may ? send_buffer_reserve(&channel->send_buffers[lane], length) : NULL;

    (void)part;
    channel->reserve_failed |= !room;
    return room;
}

static void commit(struct link_channel *base, enum link_lane lane, size_t length)
{
    struct net_channel *channel = net_channel_of(base);

    send_buffer_commit(&channel->send_buffers[lane], length);
    channel->reserve_failed = false;
    channel->unpolled_bytes += length;
    if (length >= MTU_SMALL && net_unsent(channel, lane) >= BATCH_LIKELY)
        net_transmit(channel, NET_MORE_TO_COME);
}

static bool zero_copy(struct link_channel *base, enum link_lane lane, void *place, const struct link_zero_copy *payload)
{
    struct net_channel *channel = net_channel_of(base);
    struct net_link *link = net_owner(channel);

    /* The program may be changing what is read, and a word that two datagrams shared would be fetched in halves. */
    if (lane == LANE_RESPONSE && channel->mtu.size % sizeof(uint64_t))
        return false;
    /* A fabric fetches plaintext bodies by itself, later, and that cannot be cancelled. */
    if ((link->fabric && channel->plaintext) || !send_buffer_zero_copy(&channel->send_buffers[lane], place, payload))
        return false;
    if (!channel->zero_copying)
        LIST_INSERT_HEAD(&link->zero_copying, channel, zero_copying_entry);
    return channel->zero_copying = true;
}

static void copy_out(struct link_channel *base, const void *owner)
{
    for (enum link_lane lane = 0; lane < LANES; lane++)
        send_buffer_copy_out(&net_channel_of(base)->send_buffers[lane], owner);
}

static void copy_out_all(struct link *base)
{
    for (struct net_channel *channel; (channel = LIST_FIRST(&net_link_of(base)->zero_copying));) {
        copy_out(&channel->base, NULL);
        LIST_REMOVE(channel, zero_copying_entry);
        channel->zero_copying = false;
    }
}

static struct range unsent(struct link_channel *base)
{
    const struct net_channel *channel = net_channel_of(base);
    const struct send_buffer *requests = &channel->send_buffers[LANE_REQUEST];
    bool is_dead =
        greatest(channel->probe.silence_ns, channel->mtu.waited_ns) > NET_LONG_SILENCE_NS || channel->stuck_sweeps > 1;

    return (struct range){is_dead ? requests->written : requests->sent, requests->written};
}

/* A request leaves at once unless earlier ones are unacknowledged. Then it waits to be batched: until their ACK comes,
 * a GSO batch is full, a poll finds the program with nothing more to post, or NET_HOLD_NS have passed. */
static void flush(struct link_channel *base)
{
    struct net_channel *channel = net_channel_of(base);
    struct net_link *link = net_owner(channel);
    const struct send_buffer *requests = &channel->send_buffers[LANE_REQUEST];

    if (!link->polling && requests->acked == requests->sent) {
        net_transmit(channel, NET_EVERYTHING);
        return;
    }
    if (!channel->reserve_failed)
        net_flush_fabric(channel);
    channel->posting = !link->polling;
    channel->send_due_ns = least(channel->send_due_ns, link->now_ns + NET_HOLD_NS);
    net_mark_ready(channel);
    net_mark_busy(channel);
}

/* Decides, at the end of a poll, whether what is held should go, and returns whether it is still held. A small
 * response waits for the program's next post or poll, so that one datagram carries a reply, the response to the
 * message before it, and the ACK. */
static bool send_held(struct net_channel *channel, bool idle)
{
    const struct net_link *link = net_owner(channel);
    const struct receive_buffer *requests = &channel->receive_buffers[LANE_REQUEST];
    bool posting = channel->posting;
    bool ack_made_room = channel->ack_made_room;
    bool only_piggyback = !net_unsent(channel, LANE_REQUEST) && net_unsent(channel, LANE_RESPONSE) <= PIGGYBACK_MAX &&
                          !net_has_losses(channel);
    bool overdue = least(channel->ack_due_ns, channel->send_due_ns) <= link->now_ns ||
                   (link->base.host->may_end_unheard && net_unsent(channel, LANE_RESPONSE));

    /* Half a request says that more are coming, and one answer will do for many. */
    bool streaming = requests->received > requests->consumed && !channel->blocked;
    bool took_many = channel->requests_taken > 1; /* and so this is no ping-pong */

    channel->posting = channel->ack_made_room = false;
    channel->requests_taken = 0;
    channel->unpolled_bytes = 0;
    if (overdue || (only_piggyback ? (idle || took_many) && !posting && !streaming : !posting || ack_made_room)) {
        net_transmit(channel, channel->reserve_failed && ack_made_room ? NET_FULL_BATCHES : NET_EVERYTHING);
        return false;
    }
    if (!net_unsent(channel, LANE_RESPONSE) && only_piggyback)
        return false;
    channel->send_due_ns = least(channel->send_due_ns, link->now_ns + NET_HOLD_NS);
    return true;
}

static bool poll_carrier(struct net_link *link)
{
    struct carrier_arrival *arrivals;

    if (link->fabric && !link->poll_all && ++link->fabric_polls % FABRIC_POLLS_PER_LOOK)
        return false;

    size_t count = link->carrier->ops->receive(link->carrier, link->poll_all || link->fabric, &arrivals);
    if (count)
        link->arrival_ns = net_clock(link);
    else
        link->poll_all = false;
    for (size_t i = 0; i < count; i++)
        net_take_arrival(link, &arrivals[i]);
    return count;
}

static bool poll_link(struct link *base)
{
    struct net_link *link = net_link_of(base);

    /* Looking costs a system call, which traffic within the host should not pay for an idle network. */
    if (!base->warm && ++link->cold_polls < (link->session_count ? COLD_POLLS_PER_LOOK : NO_PEER_POLLS_PER_LOOK))
        return false;
    link->cold_polls = 0;

    link->polling = true;
    bool heard = link->fabric && net_poll_fabric(link);
    heard |= poll_carrier(link);
    base->warm |= heard;

    bool worked = heard;
    for (struct net_channel *channel = LIST_FIRST(&link->ready), *next; channel; channel = next) {
        bool held = !channel->error && send_held(channel, !heard);

        if (channel->blocked && !channel->error && net_deliver(channel))
            worked = held = true;
        next = LIST_NEXT(channel, ready_entry);
        if (channel->error) {
            net_channel_close(channel);
            worked = true;
        } else if (!held && !channel->blocked) {
            LIST_REMOVE(channel, ready_entry);
            channel->ready = false;
        }
    }
    link->polling = false;
    return worked;
}

static void service(struct link *base)
{
    net_link_of(base)->poll_all = base->warm = true;
}

static void set_poll_mode(struct link *base, enum link_poll_mode poll_mode)
{
    struct net_link *link = net_link_of(base);

    if (!link->fabric && link->carrier->ops->set_busy_polling)
        link->carrier->ops->set_busy_polling(link->carrier, poll_mode >= LINK_PROGRAM_POLLS);
}

static bool settle(struct link *base, bool leaving)
{
    struct net_channel *channel;
    bool settled = true;

    LIST_FOREACH(channel, &net_link_of(base)->busy, busy_entry) {
        net_transmit(channel, NET_EVERYTHING);
        settled &= channel->error || net_is_settled(channel);
    }
    if (settled && leaving)
        LIST_FOREACH(channel, &net_link_of(base)->channels, entry)
            net_send_close(channel);
    return settled;
}

static void abandon(struct link *base)
{
    struct net_link *link = net_link_of(base);
    struct net_attempt *attempt;

    for (uint32_t place = 0; place < link->session_capacity; place++)
        if (link->sessions[place])
            aead_destroy(link->sessions[place]->aead);
    LIST_FOREACH(attempt, &link->attempts, entry)
        explicit_bzero(&attempt->handshake, sizeof attempt->handshake);
    explicit_bzero(&link->keyed, sizeof link->keyed);
    if (link->fabric)
        link->fabric->ops->abandon(link->fabric);
    link->carrier->ops->close(link->carrier);
}

static void close_link(struct link *base)
{
    struct net_link *link = net_link_of(base);

    for (struct net_channel *channel; (channel = LIST_FIRST(&link->channels));) {
        net_send_close(channel);
        net_channel_free(channel);
    }
    while (!LIST_EMPTY(&link->attempts))
        net_attempt_free(link, LIST_FIRST(&link->attempts));
    while (!TAILQ_EMPTY(&link->waiting))
        net_session_free(link, TAILQ_FIRST(&link->waiting));
    while (!LIST_EMPTY(&link->listeners))
        net_unlisten(base, LIST_FIRST(&link->listeners));
    if (link->fabric)
        link->fabric->ops->close(link->fabric);
    link->fabric = NULL;
    abandon(base);
    free(link->sessions);
    free(link);
}

static const struct link_ops net_ops = {
    .close = close_link,
    .abandon = abandon,
    .settle = settle,
    .connect = net_connect,
    .listen = net_listen,
    .unlisten = net_unlisten,
    .look_up = net_look_up,
    .review_paths = net_review_paths,
    .announce_on = net_announce_on,
    .announce = net_announce,
    .reserve = reserve,
    .commit = commit,
    .zero_copy = zero_copy,
    .copy_out = copy_out,
    .copy_out_all = copy_out_all,
    .unsent = unsent,
    .flush = flush,
    .poll = poll_link,
    .service = service,
    .answer_doorbell = service,
    .run_timers = net_run_timers,
    .set_poll_mode = set_poll_mode,
};

int net_link_open(struct link_host *host, struct carrier *carrier, const struct net_config *config,
                  struct link **result)
{
    struct net_link *link = aligned_alloc(_Alignof(struct net_link), sizeof *link);
    struct fabric *fabric = config->fabric;

    if (!link) {
        if (fabric)
            fabric->ops->close(fabric);
        carrier->ops->close(carrier);
        return -ENOMEM;
    }
    memset(link, 0, offsetof(struct net_link, batch));
    link->base = (struct link){.ops = &net_ops,
                               .name = fabric ? "fabric" : "udp",
                               .host = host,
                               .fds = {fabric ? fabric->fd : carrier->fd, -1},
                               .slot = config->slot};
    link->carrier = carrier;
    link->fabric = fabric;
    link->config = *config;
    explicit_bzero(link->config.key, sizeof link->config.key);
    if (!config->version)
        link->config.version = WIRE_VERSION;
    if (!config->epoch_bits)
        link->config.epoch_bits = AEAD_EPOCH_BITS;
    TAILQ_INIT(&link->waiting);
    host->random(host, &link->identity, sizeof link->identity);
    link->identity |= 1;
    if (!handshake_start(&link->keyed, config->key, PROLOGUE, sizeof PROLOGUE - 1)) {
        close_link(&link->base);
        return -ENOMEM;
    }
    *result = &link->base;
    return 0;
}
