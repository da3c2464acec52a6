/* InfiniBand's connection manager, on the wire. src/cm makes every decision, and assumes that its messages are
 * reliable. This file gives them InfiniBand's ids, repeats them until they are answered, and passes on each of the
 * peer's once. */
#include <search.h>
#include <stdlib.h>

#include "base/clock.h"
#include "roce.h"
#include "translate.h"
#include "transport/native/control.h"

enum {
    TIMEOUT = 18, /* 1.07 s; what we tell peers, and the longest that we wait before a repeat */
    RETRIES = 15,
    DECISION_TIMEOUT = 24, /* 69 s: what we ask for when the program is slow, as the kernel does */
    FIRST_REPEAT_NS = 100 * NS_PER_MS,
    /* Programs such as perftest call just as their peer starts to listen, and count on a card's speed. */
    LISTENER_PATIENCE_NS = 500 * NS_PER_MS,
    HANG_UP_NS = 250 * NS_PER_MS, /* for which a process that is ending waits for a DREP */
    CONNECTIONS_MAX = 2 * QP_INDEXES,
    LOOK_NS = 20 * NS_PER_MS, /* at least, between walks through the timers */
    SERVICE_TYPE_RC = 0,
    SERVICE_TYPE_UC = 1,
};
#define UDP_QKEY UINT32_C(0x01234567) /* rdma_cm's */

/* InfiniBand's connection states, in their order. */
enum stage {
    IDLE,
    REQ_SENT,
    DECIDING, /* the program has the peer's REQ, or its REP */
    REP_SENT,
    ESTABLISHED,
    DREQ_SENT,
    TIMEWAIT, /* it has ended, but is remembered for a while, so that repeats get the same answer */
};

/* A connection is found by our own id; by the number under which src/cm knows it, which is the peer's id if it called;
 * and by the peer's queue pair. */
#define BY_QP (UINT64_C(1) << 32)
struct key {
    const struct roce_channel *caller; /* NULL for our id */
    uint64_t id;
    struct roce_connection *connection;
};

struct roce_connection {
    struct key own, other, by_qp;
    struct roce_channel *channel; /* NULL while it is IDLE */
    struct roce_claim *claim;     /* or NULL */
    enum stage stage;
    bool is_ours; /* we called */
    bool is_sidr; /* it only looks up a datagram queue pair */
    uint32_t local_id, remote_id, own_qp, remote_qp;
    uint64_t remote_guid;
    uint64_t transaction; /* of the peer's request */
    struct mad last;      /* that we sent; before that, the start of our answer */
    uint64_t since_ns, due_ns, end_ns;
    LIST_ENTRY(roce_connection) entry;
    TAILQ_ENTRY(roce_connection) timed_entry;
};

/* Stands for the space of our own calls' numbers. */
static const struct roce_channel own_calls;

static int compare(const void *left, const void *right)
{
    const struct key *one = left, *other = right;

    if (one->caller != other->caller)
        return (uintptr_t)one->caller < (uintptr_t)other->caller ? -1 : 1;
    return (one->id > other->id) - (one->id < other->id);
}

static struct roce_connection *find(struct roce_link *link, const struct roce_channel *caller, uint64_t id)
{
    struct key **found = tfind(&(struct key){caller, id, NULL}, &link->connection_tree, compare);

    return found ? (*found)->connection : NULL;
}

static void drop_key(struct roce_link *link, struct key *key)
{
    if (key->connection && find(link, key->caller, key->id) == key->connection)
        tdelete(key, &link->connection_tree, compare);
    key->connection = NULL;
}

static uint64_t timeout_ns(unsigned code)
{
    return UINT64_C(4096) << code;
}

/* With an `end_ns` of 0 it has no timer. */
static void set_timer(struct roce_link *link, struct roce_connection *connection, uint64_t delay_ns, uint64_t end_ns)
{
    if (connection->end_ns)
        TAILQ_REMOVE(&link->timed, connection, timed_entry);
    connection->since_ns = nic_now_ns(link->nic);
    connection->due_ns = connection->since_ns + delay_ns;
    connection->end_ns = end_ns ? connection->since_ns + end_ns : 0;
    if (end_ns && connection->stage == TIMEWAIT)
        TAILQ_INSERT_TAIL(&link->timed, connection, timed_entry);
    else if (end_ns)
        TAILQ_INSERT_HEAD(&link->timed, connection, timed_entry);
    if (end_ns)
        link->repeat_ns = least(link->repeat_ns, connection->due_ns);
}

static void free_connection(struct roce_link *link, struct roce_connection *connection)
{
    set_timer(link, connection, 0, 0);
    roce_claim_release(link, connection->claim);
    drop_key(link, &connection->own);
    drop_key(link, &connection->other);
    drop_key(link, &connection->by_qp);
    if (connection->channel)
        LIST_REMOVE(connection, entry);
    link->connection_count--;
    free(connection);
}

/* `caller` and `number` are as src/cm knows the call. The top of our id steers the peer's messages to this NIC. */
static struct roce_connection *add_connection(struct roce_link *link, const struct roce_channel *caller,
                                              uint32_t number)
{
    struct roce_connection *connection = TAILQ_LAST(&link->timed, roce_timed);
    uint32_t id;

    if (link->connection_count == CONNECTIONS_MAX && connection && connection->stage == TIMEWAIT)
        free_connection(link, connection);
    if (link->connection_count == CONNECTIONS_MAX || !(connection = malloc(sizeof *connection)))
        return NULL;
    do
        id = (uint32_t)link->base.slot << ROCE_ID_SLOT_AT | nic_random(link->nic) >> (32 - ROCE_ID_SLOT_AT);
    while (find(link, NULL, id));
    *connection = (struct roce_connection){
        {NULL, id, connection}, {caller, number, connection}, .is_ours = caller == &own_calls, .local_id = id};
    link->connection_count++;
    if (tsearch(&connection->own, &link->connection_tree, compare) &&
        tsearch(&connection->other, &link->connection_tree, compare))
        return connection;
    free_connection(link, connection);
    return NULL;
}

static void set_channel(struct roce_connection *connection, struct roce_channel *channel)
{
    connection->channel = channel;
    LIST_INSERT_HEAD(&channel->connections, connection, entry);
}

static void send_mad(struct roce_link *link, const struct roce_channel *channel, const struct mad *mad)
{
    uint8_t bytes[MAD_BYTES_MAX];
    struct roce roce = mad_put(mad, bytes, link->datagram_psn++);

    roce_queue(link, channel, &roce);
}

/* For a message that needs nothing kept. It leaves at once, since the channel may be only the caller's. */
static void reply(struct roce_link *link, const struct roce_channel *channel, const struct mad *to, struct mad mad)
{
    mad.transaction = to->transaction;
    mad.local_id = to->remote_id;
    mad.remote_id = to->local_id;
    mad.service = to->service;
    mad.port = to->port;
    send_mad(link, channel, &mad);
    roce_flush(link);
}

static void set_stage(struct roce_link *link, struct roce_connection *connection, enum stage stage)
{
    bool is_awaiting = stage == REQ_SENT || stage == REP_SENT || stage == DREQ_SENT;
    uint64_t patience_ns = (RETRIES + 1) * timeout_ns(TIMEOUT);

    connection->stage = stage;
    set_timer(link, connection, is_awaiting ? FIRST_REPEAT_NS : patience_ns,
              is_awaiting || stage == TIMEWAIT ? patience_ns : 0);
    if (stage >= ESTABLISHED) {
        roce_claim_release(link, connection->claim);
        connection->claim = NULL;
    }
    if (connection->is_ours && stage >= DREQ_SENT) /* a refused call tries again under the same number */
        drop_key(link, &connection->other);
    if (stage >= DREQ_SENT)
        drop_key(link, &connection->by_qp);
}

/* ---- What src/cm says ---- */

/* An answer repeats the transaction, and a DREQ starts one. */
static void send_message(struct roce_link *link, struct roce_connection *connection, const struct control *message,
                         enum mad_attribute attribute, enum stage stage)
{
    struct mad *mad = &connection->last;

    *mad = (struct mad){attribute == MAD_DREQ ? ~mad->transaction : mad->transaction,
                        link->guid,
                        attribute,
                        connection->local_id,
                        connection->remote_id,
                        mad->service,
                        mad->port,
                        .qkey = UDP_QKEY,
                        .path_mtu = path_mtu_code(link->mtu),
                        .timeout = TIMEOUT,
                        .own_timeout = TIMEOUT,
                        .retries = RETRIES,
                        .about = connection->stage != DECIDING ? MAD_ABOUT_OTHER
                                 : connection->is_ours         ? MAD_ABOUT_REP
                                                               : MAD_ABOUT_REQ,
                        .source.address = link->address,
                        .destination = connection->channel->address};
    mad_take_message(mad, message);
    if (message->type != CM_DREQ)
        connection->own_qp = mad->qp_number;
    if (attribute == MAD_DREQ)
        mad->qp_number = connection->remote_qp;
    send_mad(link, connection->channel, mad);
    set_stage(link, connection, stage);
}

/* Gives up on a REQ. The listener's id is not known yet, so our own names the call. If this REJ is lost, the REP is
 * rejected when it comes. */
static void withdraw(struct roce_link *link, struct roce_connection *connection)
{
    if (!connection->is_sidr)
        send_mad(link, connection->channel,
                 &(struct mad){connection->last.transaction, link->guid, MAD_REJ, connection->local_id,
                               .port = connection->last.port, .about = MAD_ABOUT_OTHER, .reason = REJECT_TIMEOUT,
                               .info_length = sizeof link->guid});
    set_stage(link, connection, TIMEWAIT);
}

static void hang_up(struct roce_link *link, struct roce_connection *connection, const struct control *message)
{
    if (connection->stage >= DREQ_SENT)
        return;
    if (link->is_offering && message->rejection == REJECTION_NO_LISTENER)
        link->has_no_listener = true;
    else if (connection->stage == REQ_SENT)
        withdraw(link, connection);
    else if (connection->stage == DECIDING)
        send_message(link, connection, message, connection->is_sidr ? MAD_SIDR_REP : MAD_REJ, TIMEWAIT);
    else
        send_message(link, connection, message, MAD_DREQ, DREQ_SENT);
}

void roce_start_call(struct roce_link *link, const struct roce_look_up *look_up)
{
    struct roce_connection *connection = add_connection(link, &own_calls, (uint32_t)look_up->ticket);

    link->base.host->found(link->base.host, look_up->ticket, &look_up->address, connection ? 0 : -ENOMEM,
                           connection ? NULL
                                      : "there is no memory for another connection, or the NIC is at RoCE's limit");
    if (connection && connection->stage == IDLE)
        free_connection(link, connection);
}

static void send_request(struct roce_link *link, struct roce_connection *connection, struct roce_channel *channel,
                         const struct control *message)
{
    set_channel(connection, channel);
    connection->is_sidr = message->space == VIA_SPACE_DATAGRAMS;
    connection->last.transaction = link->guid ^ connection->local_id;
    send_message(link, connection, message, connection->is_sidr ? MAD_SIDR_REQ : MAD_REQ, REQ_SENT);
}

void roce_send_control(struct roce_link *link, struct roce_channel *channel, const struct control *message)
{
    struct roce_connection *connection = find(link, message->from_caller ? &own_calls : channel, message->call);

    if (!connection)
        return;
    if (connection->stage == IDLE)
        send_request(link, connection, channel, message);
    else if (message->type == CM_DREQ)
        hang_up(link, connection, message);
    else if (connection->stage == DECIDING && connection->is_sidr)
        send_message(link, connection, message, MAD_SIDR_REP, TIMEWAIT);
    else if (connection->stage == DECIDING)
        send_message(link, connection, message, connection->is_ours ? MAD_RTU : MAD_REP,
                     connection->is_ours ? ESTABLISHED : REP_SENT);
}

/* ---- What the peer says ---- */

/* src/cm may answer at once. */
static void deliver_message(struct roce_link *link, struct roce_connection *connection, struct control message,
                            enum stage stage)
{
    message.call = (uint32_t)connection->other.id;
    message.from_caller = !connection->is_ours;
    message.address = link->address;
    set_stage(link, connection, stage);
    roce_deliver(connection->channel, LANE_RESPONSE, &message, control_size(&message));
}

static void answer_repeat(struct roce_link *link, struct roce_connection *connection, const struct mad *mad)
{
    if (connection->stage == DECIDING && !connection->is_sidr)
        send_mad(link, connection->channel,
                 &(struct mad){mad->transaction, 0, MAD_MRA, connection->local_id, connection->remote_id,
                               .timeout = DECISION_TIMEOUT,
                               .about = connection->is_ours ? MAD_ABOUT_REP : MAD_ABOUT_REQ});
    else if (connection->stage != DECIDING && connection->last.attribute > MAD_REQ &&
             connection->last.attribute != MAD_SIDR_REQ)
        send_mad(link, connection->channel, &connection->last);
}

/* Indexes the connection by the peer's queue pair, if memory allows; but not for a native program, which may use one
 * number in many calls. */
static void note_peer(struct roce_link *link, struct roce_connection *connection, const struct mad *mad)
{
    connection->remote_id = mad->local_id;
    connection->remote_qp = mad->qp_number;
    connection->remote_guid = mad->guid;
    if (mad->plain || connection->is_sidr)
        return;
    connection->by_qp = (struct key){connection->channel, BY_QP | mad->qp_number, connection};
    tsearch(&connection->by_qp, &link->connection_tree, compare);
}

/* A card that asks anew for a queue pair which is connected has lost that connection, as by a reboot. */
static bool ends_stale_connection(struct roce_link *link, const struct roce_channel *channel, const struct mad *mad)
{
    struct roce_connection *old = mad->attribute == MAD_REQ ? find(link, channel, BY_QP | mad->qp_number) : NULL;

    if (!old || old->remote_guid != mad->guid)
        return false;

    const struct control end = mad_give_message(&(struct mad){.attribute = MAD_DREQ});
    hang_up(link, old, &end);
    deliver_message(link, old, end, old->stage);
    return true;
}

/* Returns 0 if the request may go to its listener. */
static uint32_t reject_reason(const struct roce_link *link, const struct mad *mad)
{
    if (mad->service != (mad->attribute == MAD_REQ ? MAD_SERVICE_TCP : MAD_SERVICE_UDP) || !mad->port)
        return REJECT_NO_SERVICE;
    if (mad->attribute == MAD_SIDR_REQ)
        return 0;
    if (mad->service_type != SERVICE_TYPE_RC && mad->service_type != SERVICE_TYPE_UC)
        return REJECT_BAD_SERVICE_TYPE;
    return !mad->path_mtu || mad->path_mtu > path_mtu_code(link->mtu) ? REJECT_BAD_MTU : 0;
}

/* Returns the reason to reject it, or 0. */
static uint32_t take_request(struct roce_link *link, const struct roce_channel *sender,
                             const struct roce_arrival *arrival, const struct mad *mad)
{
    uint32_t objection = reject_reason(link, mad);

    if (objection)
        return objection;
    if (!arrival->passed_on_by)
        return link->socket->ops->pass_on(link->socket, (uint16_t)mad->port, arrival) == -ECONNREFUSED
                   ? REJECT_NO_SERVICE
                   : 0;

    struct roce_channel *channel = roce_channel_find(link, &sender->address, true);
    struct roce_connection *connection = channel ? find(link, channel, mad->local_id) : NULL;
    if (connection && connection->stage == TIMEWAIT && connection->transaction != mad->transaction) {
        free_connection(link, connection); /* the peer has used that id again */
        connection = NULL;
    }
    if (connection) {
        answer_repeat(link, connection, mad);
        return 0;
    }
    if (channel && ends_stale_connection(link, channel, mad))
        return REJECT_STALE;
    if (!channel || !(connection = add_connection(link, channel, mad->local_id)))
        return REJECT_NO_RESOURCES;
    set_channel(connection, channel);
    connection->claim = roce_claim_find(link, (uint16_t)mad->port);
    connection->is_sidr = mad->attribute == MAD_SIDR_REQ;
    note_peer(link, connection, mad);
    connection->transaction = connection->last.transaction = mad->transaction;
    connection->last.service = mad->service;
    connection->last.port = mad->port;
    link->is_offering = true;
    link->has_no_listener = false;
    deliver_message(link, connection, mad_give_message(mad), DECIDING);
    link->is_offering = false;
    if (link->has_no_listener)
        free_connection(link, connection);
    return link->has_no_listener ? REJECT_NO_SERVICE : 0;
}

/* Returns whether nobody listens, and it `may_wait` for that to change. */
static bool offer_request(struct roce_link *link, const struct roce_arrival *arrival, const struct mad *mad,
                          bool may_wait)
{
    const struct roce_channel sender = {.address = arrival->source};
    uint32_t reason = take_request(link, &sender, arrival, mad);
    /* A dial from peer to peer is told to wait. A rejection could cross a repeat that is then accepted. */
    if (reason == REJECT_NO_SERVICE && mad->plain & MAD_PEER_TO_PEER)
        reply(link, &sender, mad, (struct mad){.attribute = MAD_MRA, .timeout = TIMEOUT});
    else if (reason == REJECT_NO_SERVICE && may_wait)
        return true;
    else if (reason)
        reply(link, &sender, mad,
              mad->attribute == MAD_REQ ? (struct mad){.attribute = MAD_REJ, .reason = reason}
                                        : (struct mad){.attribute = MAD_SIDR_REP, .reason = LOOK_UP_UNSUPPORTED});
    return false;
}

/* The request from the same call, if that is waiting for a listener; or NULL. */
static struct roce_early_request *find_early(struct roce_link *link, const struct roce_arrival *arrival,
                                             const struct mad *mad)
{
    for (struct roce_early_request *early = link->early; early < link->early + ROCE_EARLY_REQUESTS; early++)
        if (early->end_ns && early->mad.local_id == mad->local_id &&
            address_equals(&early->arrival.source, &arrival->source))
            return early;
    return NULL;
}

static void take_new_request(struct roce_link *link, const struct roce_arrival *arrival, const struct mad *mad)
{
    struct roce_early_request *early = link->early, *end = early + ROCE_EARLY_REQUESTS;

    while (early != end && early->end_ns)
        early++;
    if (find_early(link, arrival, mad) || !offer_request(link, arrival, mad, early != end))
        return;
    early->arrival = *arrival;
    early->arrival.bytes = memcpy(early->bytes, arrival->bytes, arrival->length);
    early->mad = *mad;
    early->end_ns = nic_now_ns(link->nic) + LISTENER_PATIENCE_NS;
    link->repeat_ns = 0;
}

static void take_answer(struct roce_link *link, struct roce_connection *connection, const struct mad *mad)
{
    if (connection->stage != REQ_SENT) {
        if (mad->attribute == MAD_REP && !connection->remote_id)
            reply(link, connection->channel, mad,
                  (struct mad){.attribute = MAD_REJ, .about = MAD_ABOUT_REP, .reason = REJECT_TIMEOUT});
        else if (mad->attribute == MAD_REP)
            answer_repeat(link, connection, mad);
        return;
    }
    note_peer(link, connection, mad);
    deliver_message(link, connection, mad_give_message(mad), connection->is_sidr ? TIMEWAIT : DECIDING);
}

static void take_message(struct roce_link *link, struct roce_connection *connection, const struct mad *mad)
{
    enum stage stage = connection->stage;

    if (mad->attribute == (connection->is_sidr ? MAD_SIDR_REP : MAD_REP) && connection->is_ours)
        take_answer(link, connection, mad);
    else if (connection->is_sidr)
        return;
    else if (mad->attribute == MAD_MRA && (stage == REQ_SENT || stage == REP_SENT))
        set_timer(link, connection, connection->last.plain & MAD_PEER_TO_PEER ? FIRST_REPEAT_NS : timeout_ns(TIMEOUT),
                  timeout_ns(mad->timeout) + (RETRIES + 1) * timeout_ns(TIMEOUT));
    else if (mad->attribute == MAD_RTU && stage == REP_SENT)
        deliver_message(link, connection, mad_give_message(mad), ESTABLISHED);
    else if ((mad->attribute == MAD_REJ || (mad->attribute == MAD_DREQ && stage != REQ_SENT)) && stage < DREQ_SENT)
        deliver_message(link, connection, mad_give_message(mad), TIMEWAIT);
    else if ((mad->attribute == MAD_DREP || mad->attribute == MAD_DREQ || mad->attribute == MAD_REJ) &&
             stage == DREQ_SENT)
        set_stage(link, connection, TIMEWAIT);
}

/* A REJ that withdraws a REQ has no id of ours, so any NIC may have read it. Viaduct's names the listener's port,
 * and is forwarded there. A card's does not, and is lost unless the right NIC read it. */
static void take_withdrawal(struct roce_link *link, const struct roce_arrival *arrival, const struct mad *mad)
{
    const struct roce_channel *channel = roce_channel_find(link, &arrival->source, false);
    struct roce_connection *connection = channel ? find(link, channel, mad->local_id) : NULL;
    struct roce_early_request *early = find_early(link, arrival, mad);

    if (early)
        early->end_ns = 0;
    if (connection && connection->stage == DECIDING)
        deliver_message(link, connection, mad_give_message(mad), TIMEWAIT);
    else if (!arrival->passed_on_by && mad->port)
        link->socket->ops->pass_on(link->socket, (uint16_t)mad->port, arrival);
}

void roce_take_mad(struct roce_link *link, const struct roce_arrival *arrival, const struct roce_packet *packet)
{
    const struct roce_channel sender = {.address = arrival->source};
    struct mad mad;

    if (!mad_parse(packet->payload, packet->length, &mad))
        return;
    if (mad.attribute == MAD_REQ || mad.attribute == MAD_SIDR_REQ) {
        take_new_request(link, arrival, &mad);
        return;
    }
    if (mad.attribute == MAD_REJ && !mad.remote_id) {
        take_withdrawal(link, arrival, &mad);
        return;
    }
    if (arrival->passed_on_by) /* any local user can send that way */
        return;

    struct roce_connection *connection = find(link, NULL, mad.remote_id);
    if (connection && (!address_equals(&connection->channel->address, &sender.address) ||
                       (connection->remote_id && connection->remote_id != mad.local_id)))
        connection = NULL;
    if (mad.attribute == MAD_DREQ && connection && mad.qp_number != connection->own_qp)
        return;
    if (mad.attribute == MAD_DREQ) {
        roce_acknowledge_all(link);
        reply(link, &sender, &mad, (struct mad){.attribute = MAD_DREP});
    }
    if (connection)
        take_message(link, connection, &mad);
    else if (mad.attribute == MAD_REP)
        reply(link, &sender, &mad, (struct mad){.attribute = MAD_REJ, .about = MAD_ABOUT_REP, .reason = REJECT_BAD_ID});
}

void roce_confirm(struct roce_link *link, struct roce_channel *channel, uint32_t qp_number)
{
    struct roce_connection *connection;

    TAILQ_FOREACH(connection, &link->timed, timed_entry)
        if (connection->stage == TIMEWAIT || (connection->channel == channel && connection->own_qp == qp_number))
            break;
    if (connection && connection->stage == REP_SENT)
        deliver_message(link, connection, mad_give_message(&(struct mad){.attribute = MAD_RTU}), ESTABLISHED);
}

/* ---- Time ---- */

static void give_up(struct roce_link *link, struct roce_connection *connection)
{
    struct control message = mad_give_message(&(struct mad){.attribute = MAD_DREQ});

    message.rejection = REJECTION_UNANSWERED;
    if (connection->stage < DREQ_SENT)
        deliver_message(link, connection, message, TIMEWAIT);
    else
        free_connection(link, connection);
}

/* How late we are does not count towards the end, since it may be that we were stopped. */
static void repeat(struct roce_link *link, struct roce_connection *connection, uint64_t now_ns)
{
    uint64_t late_ns = now_ns - connection->due_ns;

    connection->since_ns += late_ns;
    connection->end_ns += late_ns;
    connection->due_ns = now_ns + least(now_ns - connection->since_ns, timeout_ns(TIMEOUT));
    send_mad(link, connection->channel, &connection->last);
}

/* Whatever src/cm does when one connection ends, it takes no other off the list. */
uint64_t roce_run_connections(struct roce_link *link, uint64_t now_ns)
{
    if (now_ns < link->repeat_ns)
        return link->repeat_ns;

    uint64_t due_ns = LINK_NEVER;
    for (struct roce_early_request *early = link->early; early < link->early + ROCE_EARLY_REQUESTS; early++) {
        if (early->end_ns && !offer_request(link, &early->arrival, &early->mad, now_ns < early->end_ns))
            early->end_ns = 0;
        due_ns = early->end_ns ? now_ns : due_ns;
    }
    for (struct roce_connection *connection = TAILQ_FIRST(&link->timed), *next; connection; connection = next) {
        next = TAILQ_NEXT(connection, timed_entry);
        if (now_ns >= connection->due_ns && connection->due_ns < connection->end_ns) {
            repeat(link, connection, now_ns);
        } else if (now_ns >= connection->end_ns) {
            give_up(link, connection);
            due_ns = now_ns;
            continue;
        }
        due_ns = least(due_ns, least(connection->due_ns, connection->end_ns));
    }
    return link->repeat_ns = greatest(due_ns, now_ns + LOOK_NS);
}

bool roce_has_hung_up(const struct roce_link *link)
{
    const struct roce_connection *connection;
    uint64_t now_ns = nic_now_ns(link->nic);

    TAILQ_FOREACH(connection, &link->timed, timed_entry)
        if (connection->stage == DREQ_SENT && now_ns - connection->since_ns < HANG_UP_NS)
            return false;
    return true;
}

void roce_end_connections(struct roce_link *link, struct roce_channel *channel, bool tells)
{
    for (struct roce_connection *connection = LIST_FIRST(&channel->connections), *next; connection; connection = next) {
        next = LIST_NEXT(connection, entry);
        if (tells)
            hang_up(link, connection, &(struct control){.type = CM_DREQ});
        free_connection(link, connection);
    }
}
