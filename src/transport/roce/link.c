/* RoCE as one of the NIC's links: its channels, listeners' ports, polling and timers. */
#include <search.h>
#include <stdlib.h>

#include "base/address.h"
#include "base/clock.h"
#include "roce.h"

enum {
    TICK_NS = 5 * NS_PER_MS, /* between looks at the requests that wait */
    REPLY_NS = 50 * NS_PER_US,
    WARM_NS = 10 * NS_PER_MS,
    SWEEP_NS = NS_PER_S,
    STRANGERS_MAX = 4096,
};

/* ---- Channels ---- */

static struct roce_channel *add_channel(struct roce_link *link, const struct via_address *address)
{
    struct roce_channel *channel = malloc(sizeof *channel);

    if (channel)
        *channel = (struct roce_channel){.address = *address, .base.link = &link->base};
    if (!channel || !tsearch(channel, &link->channel_tree, address_compare)) {
        free(channel);
        return NULL;
    }
    memcpy(channel->base.address.ip, address, sizeof *address);
    channel->base.statistics = (struct link_statistics){.datagram_bytes = link->mtu, .unprotected = true};
    LIST_INSERT_HEAD(&link->channels, channel, entry);
    link->channel_count++;
    return channel;
}

static void remove_channel(struct roce_link *link, struct roce_channel *channel)
{
    tdelete(channel, &link->channel_tree, address_compare);
    LIST_REMOVE(channel, entry);
    link->channel_count--;
    free(channel);
}

struct roce_channel *roce_channel_find(struct roce_link *link, const struct via_address *address, bool makes)
{
    struct roce_channel **found = tfind(address, &link->channel_tree, address_compare);
    struct roce_channel *channel = found ? *found : NULL;

    if (!channel && makes && link->channel_count < STRANGERS_MAX)
        channel = add_channel(link, address);
    if (channel && !channel->base.owner && !link->base.host->accepted(link->base.host, &channel->base))
        return NULL;
    return channel;
}

static int connect_to(struct link *base, const struct link_address *where, struct link_channel **result)
{
    struct roce_link *link = roce_link_of(base);
    struct via_address address;

    memcpy(&address, where->ip, sizeof address);
    if (address_is_loopback(&address)) /* another user's NIC, which cannot share our port */
        return -EACCES;
    if (address_is_ipv4(&address) != address_is_ipv4(&link->address))
        return -EAFNOSUPPORT;

    struct roce_channel **found = tfind(&address, &link->channel_tree, address_compare);
    struct roce_channel *channel = found ? *found : add_channel(link, &address);
    if (channel)
        *result = &channel->base;
    return channel ? 0 : -ENOMEM;
}

/* Removes unused channels, but only when there are many: their counters are worth keeping. */
static void sweep(struct roce_link *link)
{
    struct link_host *host = link->base.host;

    for (struct roce_channel *channel = LIST_FIRST(&link->channels), *next; channel; channel = next) {
        next = LIST_NEXT(channel, entry);
        if (link->channel_count <= STRANGERS_MAX / 2 || !LIST_EMPTY(&channel->connections) ||
            host->is_used(&channel->base))
            continue;
        if (channel->base.owner)
            host->closed(&channel->base, -ECONNRESET, "nothing used it");
        remove_channel(link, channel);
    }
}

/* ---- The native transport's packets ---- */

static void *reserve(struct link_channel *channel, enum link_lane lane, size_t *length, size_t part)
{
    (void)lane, (void)part;
    *length = sizeof roce_link_of(channel->link)->offer;
    return roce_link_of(channel->link)->offer;
}

/* Translates datagrams and control messages. Any other native packet, such as a pause, has no form in RoCE. */
static void commit(struct link_channel *channel, enum link_lane lane, size_t length)
{
    struct roce_link *link = roce_link_of(channel->link);
    struct control message = {0};

    (void)lane;
    if (*link->offer == PACKET_DATAGRAMS) {
        roce_send_datagrams(link, roce_channel_of(channel), link->offer, length);
    } else if (*link->offer == PACKET_CONTROL) {
        roce_acknowledge_all(link); /* or a hang-up would overtake them */
        roce_send_control(link, roce_channel_of(channel), memcpy(&message, link->offer, length));
    }
}

static void flush(struct link_channel *channel)
{
    roce_flush(roce_link_of(channel->link));
}

void roce_deliver(struct roce_channel *channel, enum link_lane lane, const void *packet, size_t length)
{
    struct link_host *host = channel->base.link->host;

    host->received(&channel->base, lane, packet, length);
    if (lane == LANE_REQUEST)
        host->paused(&channel->base);
}

/* ---- Polling and timers ---- */

static void answer_look_ups(struct roce_link *link)
{
    for (struct roce_look_up *look_up; (look_up = STAILQ_FIRST(&link->look_ups)); free(look_up)) {
        STAILQ_REMOVE_HEAD(&link->look_ups, entry);
        roce_start_call(link, look_up);
    }
}

/* A program that polls is about to reply to a lone message, or else to poll again. Its acknowledgement can wait for
 * that, unless the process may end without a word to us. */
static bool may_hold_acknowledgements(const struct roce_link *link)
{
    return !link->output.count && link->nic->engine->poll_mode == LINK_PROGRAM_POLLS &&
           !link->base.host->may_end_unheard;
}

static bool poll_link(struct link *base)
{
    struct roce_link *link = roce_link_of(base);
    struct roce_arrival *arrivals;

    if (!base->warm)
        return false;
    if (UNLIKELY(!STAILQ_EMPTY(&link->look_ups)))
        answer_look_ups(link);

    bool worked = roce_give_turns(link);
    roce_acknowledge_all(link);
    roce_flush(link);

    size_t count = link->socket->ops->receive(link->socket, &arrivals);
    if (!count)
        return worked;

    size_t packets = roce_take_batches(link, arrivals, count);
    roce_give_turns(link);
    if (packets > 2 || !may_hold_acknowledgements(link))
        roce_acknowledge_all(link);
    roce_flush(link);
    return link->is_active = true;
}

static void answer_doorbell(struct link *base)
{
    roce_link_of(base)->is_active = base->warm = true;
}

static void service(struct link *base)
{
    struct roce_link *link = roce_link_of(base);
    struct roce_arrival *arrivals;
    size_t count = link->socket->ops->serve(link->socket, &arrivals);

    roce_take_batches(link, arrivals, count);
    roce_flush(link);
    answer_doorbell(base);
}

static uint64_t run_timers(struct link *base, uint64_t now_ns)
{
    struct roce_link *link = roce_link_of(base);

    answer_look_ups(link);
    if (now_ns >= link->tick_ns) {
        link->tick_ns = now_ns + TICK_NS;
        for (struct roce_qp *qp = TAILQ_FIRST(&link->waiting), *next; qp; qp = next) {
            next = TAILQ_NEXT(qp, waiting_entry);
            roce_run_timer(qp, now_ns);
        }
    }
    if (now_ns >= link->sweep_ns) {
        link->sweep_ns = now_ns + SWEEP_NS;
        roce_flush(link); /* what is queued points to its channel */
        sweep(link);
    }

    uint64_t due_ns = roce_run_connections(link, now_ns);
    roce_give_turns(link);
    if (link->is_active && !TAILQ_EMPTY(&link->owing) && may_hold_acknowledgements(link))
        due_ns = least(due_ns, now_ns + REPLY_NS);
    else
        roce_acknowledge_all(link);
    roce_flush(link);
    link->active_ns = link->is_active ? now_ns : link->active_ns;
    link->is_active = false;
    base->warm = now_ns - link->active_ns < WARM_NS || !TAILQ_EMPTY(&link->turns) || !TAILQ_EMPTY(&link->waiting);
    if (!TAILQ_EMPTY(&link->turns) && !link->is_held_back)
        return now_ns;
    if (!TAILQ_EMPTY(&link->waiting))
        return least(due_ns, link->tick_ns);
    return base->warm ? least(due_ns, link->active_ns + WARM_NS) : due_ns;
}

/* ---- The rest of a link ---- */

struct roce_claim *roce_claim_find(struct roce_link *link, uint16_t port)
{
    struct roce_claim *claim;

    LIST_FOREACH(claim, &link->claims, entry)
        if (claim->port == port && claim->handle >= 0)
            break;
    if (claim)
        claim->references++;
    return claim;
}

void roce_claim_release(struct roce_link *link, struct roce_claim *claim)
{
    if (!claim || --claim->references)
        return;
    if (claim->handle >= 0)
        link->socket->ops->unlisten(link->socket, claim->handle);
    LIST_REMOVE(claim, entry);
    free(claim);
}

static int listen_on(struct link *base, const struct link_service *service, void **result)
{
    static const uint8_t any[sizeof service->ip];
    struct roce_link *link = roce_link_of(base);
    bool is_ours = !memcmp(service->ip, any, sizeof any) || !memcmp(service->ip, &link->address, sizeof any);
    struct roce_claim *claim = is_ours ? roce_claim_find(link, service->port) : NULL;

    if (!claim) {
        if (!(claim = malloc(sizeof *claim)))
            return -ENOMEM;
        *claim = (struct roce_claim){
            service->port, is_ours ? link->socket->ops->listen(link->socket, service->port) : -1, .references = 1};
        LIST_INSERT_HEAD(&link->claims, claim, entry);
    }

    int error = is_ours && claim->handle < 0 ? claim->handle : 0;
    if (error)
        roce_claim_release(link, claim);
    else
        *result = claim;
    return error;
}

static void unlisten(struct link *base, void *claim)
{
    roce_claim_release(roce_link_of(base), claim);
}

/* The request itself finds the listener. */
static int look_up(struct link *base, const struct link_service *service, const struct link_source *source,
                   uint64_t ticket)
{
    struct roce_look_up *look_up = calloc(1, sizeof *look_up);

    (void)source;
    if (!look_up)
        return -ENOMEM;
    look_up->ticket = ticket;
    memcpy(look_up->address.ip, service->ip, sizeof service->ip);
    STAILQ_INSERT_TAIL(&roce_link_of(base)->look_ups, look_up, entry);
    answer_doorbell(base);
    return 0;
}

static int announce_on(struct link *base, const struct link_source *source)
{
    (void)base, (void)source;
    return -EOPNOTSUPP;
}

static void do_nothing(struct link *base)
{
    (void)base;
}

static void set_poll_mode(struct link *base, enum link_poll_mode poll_mode)
{
    (void)base, (void)poll_mode;
}

static bool settle(struct link *base, bool is_leaving)
{
    struct roce_link *link = roce_link_of(base);
    struct roce_channel *channel;
    bool is_settled = TAILQ_EMPTY(&link->turns) && TAILQ_EMPTY(&link->waiting) && roce_has_hung_up(link);

    roce_acknowledge_all(link);
    if (is_settled && is_leaving)
        LIST_FOREACH(channel, &link->channels, entry)
            roce_end_connections(link, channel, true);
    roce_flush(link);
    return is_settled;
}

static void close_link(struct link *base)
{
    struct roce_link *link = roce_link_of(base);

    for (struct roce_channel *channel; (channel = LIST_FIRST(&link->channels)); remove_channel(link, channel)) {
        roce_end_connections(link, channel, !link->nic->is_defunct);
        roce_flush(link);
    }
    for (struct roce_look_up *look_up; (look_up = STAILQ_FIRST(&link->look_ups)); free(look_up))
        STAILQ_REMOVE_HEAD(&link->look_ups, entry);
    link->socket->ops->close(link->socket);
    free(link);
}

int roce_link_open(struct via_nic *nic, struct roce_socket *socket, struct link **result)
{
    static const struct link_ops ops = {.close = close_link,
                                        .abandon = do_nothing,
                                        .settle = settle,
                                        .connect = connect_to,
                                        .listen = listen_on,
                                        .unlisten = unlisten,
                                        .look_up = look_up,
                                        .review_paths = do_nothing,
                                        .announce_on = announce_on,
                                        .reserve = reserve,
                                        .commit = commit,
                                        .flush = flush,
                                        .poll = poll_link,
                                        .service = service,
                                        .answer_doorbell = answer_doorbell,
                                        .run_timers = run_timers,
                                        .set_poll_mode = set_poll_mode};
    struct roce_link *link = aligned_alloc(_Alignof(struct roce_link), sizeof *link);

    if (!link) {
        socket->ops->close(socket);
        return -ENOMEM;
    }
    memset(link, 0, offsetof(struct roce_link, offer));
    link->base = (struct link){&ops,
                               .transport = &roce_transport,
                               .name = "roce",
                               .host = nic->host,
                               .fds = {socket->fds[0], socket->fds[1]},
                               .slot = nic->link->slot};
    link->socket = socket;
    link->nic = nic;
    link->mtu = path_mtu_within(socket->interface_mtu);
    link->output.count = link->output.used = 0;
    link->guid = (uint64_t)nic_random(nic) << 32 | nic_random(nic);
    link->address = socket->address;
    TAILQ_INIT(&link->turns);
    TAILQ_INIT(&link->waiting);
    TAILQ_INIT(&link->owing);
    TAILQ_INIT(&link->timed);
    STAILQ_INIT(&link->look_ups);
    *result = &link->base;
    return 0;
}
