/* Cuts the lanes into datagrams, encrypts them into GSO batches, and hands those to the carrier. Over a fabric, a batch
 * is one datagram. */
#include <errno.h>
#include <string.h>

#include "net_link.h"
#include "umem/copy.h"

enum { BACK_OFF_NS = 100000, TAIL_MIN = 4096 };

struct gso_batch {
    uint8_t *bytes;
    uint64_t first_number;
    size_t length, datagram_bytes;
    bool plaintext;
    bool has_unreadable;     /* some zero-copy bytes could not be read */
    struct fabric_tail tail; /* counts in the length */
};

/* A datagram for which the fabric has no room is written all the same, and so looks lost. */
static struct gso_batch start_batch(struct net_channel *channel, bool with_data)
{
    struct net_link *link = net_owner(channel);
    uint8_t *room = link->fabric ? net_reserve_fabric(channel) : NULL;
    /* The key changes with each epoch, and the peer keeps up only by decrypting something now and then. */
    bool in_step = (channel->next_number - channel->encrypted_number) >> (link->config.epoch_bits - 1) == 0;

    return (struct gso_batch){.bytes = room ? room : link->batch,
                              .first_number = channel->next_number,
                              .plaintext = with_data && channel->plaintext && in_step};
}

static size_t overhead(const struct gso_batch *batch)
{
    return WIRE_HEADER_BYTES + (batch->plaintext ? 0 : AEAD_TAG_BYTES);
}

/* Fills `room` from the lanes, and returns what is left of it. */
static size_t take_from_lanes(struct net_channel *channel, struct wire_header *header, size_t room)
{
    bool again = false;

    for (unsigned i = 0; i < LANES && room > WIRE_OFFSET_BYTES; i++) {
        unsigned lane = channel->first_lane ^ i;
        struct range next = send_buffer_next(&channel->send_buffers[lane]);

        if (next.start >= next.end)
            continue;
        next.end = least(next.end, next.start + room - WIRE_OFFSET_BYTES);

        bool is_void = send_buffer_cut_void(&channel->send_buffers[lane], &next);
        if (UNLIKELY(header->flags & WIRE_VOID || (is_void && header->flags)))
            break;
        again |= send_buffer_take(&channel->send_buffers[lane], next);
        header->data[lane] = next;
        header->flags |= (uint8_t)(1 << lane | (is_void ? WIRE_VOID : 0));
        room -= WIRE_OFFSET_BYTES + (next.end - next.start);
    }
    channel->base.statistics.resends += again;
    return room;
}

/* The body where it lies, if it is in one piece; or else gathered at `place`. Has no bytes if they are gone. */
static struct send_view find_body(const struct net_channel *channel, const struct wire_header *header, uint8_t *place)
{
    size_t length = 0;

    for (enum link_lane lane = 0; lane < LANES; lane++) {
        if (!(header->flags & 1 << lane))
            continue;
        size_t part = header->data[lane].end - header->data[lane].start;
        struct send_view view = send_buffer_view(&channel->send_buffers[lane], header->data[lane]);
        if ((header->flags & WIRE_DATA) != WIRE_DATA && view.length == part)
            return view;
        if (!send_buffer_read(&channel->send_buffers[lane], header->data[lane], place + length))
            return (struct send_view){0};
        length += part;
    }
    return (struct send_view){place, length, NULL};
}

/* Starts the batch's next datagram, and returns the header's length. */
static inline size_t put_header(const struct net_channel *channel, const struct gso_batch *batch,
                                struct wire_header *header, const struct wire_ack *ack)
{
    header->type = batch->plaintext ? WIRE_PLAINTEXT : WIRE_ENCRYPTED;
    header->session = channel->session->peer.session;
    header->number = channel->next_number;
    return wire_put_header(batch->bytes + batch->length, header, ack);
}

/* Uses up the next number. Fails if the cipher does, or the body is gone. */
static inline bool put_body(struct net_channel *channel, struct gso_batch *batch, uint8_t *datagram,
                            size_t header_bytes, struct send_view body)
{
    struct aead *aead = channel->session->aead;
    uint64_t number = channel->next_number++;
    uint8_t *place = datagram + header_bytes;
    bool is_put = body.bytes;

    if (is_put && batch->plaintext)
        is_put = body.bytes == place || umem_read(body.umem, place, body.bytes, body.length);
    else if (is_put && body.umem)
        is_put =
            aead_encrypt_registered(aead, number, datagram, header_bytes, body.umem, body.bytes, body.length, place);
    else if (is_put)
        is_put = aead_encrypt(aead, number, datagram, header_bytes, body.bytes, body.length, place);
    if (is_put && !batch->plaintext)
        channel->encrypted_number = number;
    batch->has_unreadable |= !is_put;
    return is_put;
}

/* Instead of put_body(): leaves a plaintext body in its ring, for the fabric to fetch. */
static bool share_body(struct net_channel *channel, struct gso_batch *batch, const struct wire_header *header,
                       const uint8_t *body, size_t length)
{
    if (!batch->plaintext || !net_owner(channel)->fabric || length < TAIL_MIN)
        return false;

    struct fabric_shared_buffer *shared =
        send_buffer_share(&channel->send_buffers[header->flags & WIRE_REQUESTS ? LANE_REQUEST : LANE_RESPONSE]);
    if (shared) {
        batch->tail = (struct fabric_tail){body, length, shared};
        channel->next_number++;
    }
    return shared;
}

/* Enters a datagram that wants an ACK into the flight. A ping must go even if a very long silence has filled that. */
static bool track(struct net_channel *channel, const struct wire_header *header, const struct sent_datagram *sent)
{
    struct net_flight *flight = &channel->flight;

    if (!(header->flags & (WIRE_DATA | WIRE_PING)))
        return true;
    while (!flight_add(flight, (struct range){header->number, header->number + 1}, sent)) {
        if (!(header->flags & WIRE_PING) || !flight->pending.count)
            return false;
        net_requeue(channel, flight_record(flight, flight_declare_lost(flight)));
    }
    return true;
}

/* Adds a datagram, with the ACK that is owed if `spare` bytes hold it. Returns its size, or 0 for want of memory. */
static size_t append(struct net_channel *channel, struct gso_batch *batch, struct wire_header *header, size_t spare,
                     size_t padding)
{
    struct net_link *link = net_owner(channel);
    uint8_t *datagram = batch->bytes + batch->length;
    struct sent_datagram sent = {.time_ns = link->now_ns, .probe = padding};
    struct wire_ack ack;
    size_t body_bytes = padding;

    if (channel->ack_due_ns != LINK_NEVER && spare >= wire_ack_bytes(channel->arrived.count)) {
        net_fill_ack(channel, &ack);
        header->flags |= WIRE_ACK;
    }
    size_t header_bytes = put_header(channel, batch, header, &ack);
    for (enum link_lane lane = 0; lane < LANES; lane++) {
        sent.offset[lane] = header->data[lane].start;
        sent.length[lane] = (uint16_t)(header->data[lane].end - header->data[lane].start);
        body_bytes += sent.length[lane];
    }
    sent.size = (uint16_t)(header_bytes + body_bytes + overhead(batch) - WIRE_HEADER_BYTES);

    uint8_t *place = datagram + header_bytes;
    struct send_view body =
        padding ? (struct send_view){memset(place, 0, padding), padding, NULL} : find_body(channel, header, place);
    bool is_shared = body.bytes && body.bytes != place && share_body(channel, batch, header, body.bytes, body_bytes);
    if ((!is_shared && !put_body(channel, batch, datagram, header_bytes, body)) || !track(channel, header, &sent)) {
        net_requeue(channel, &sent);
        channel->congestion.release_ns = link->now_ns + BACK_OFF_NS;
        return 0;
    }
    if (!batch->length)
        batch->datagram_bytes = sent.size;
    batch->length += sent.size;
    return sent.size;
}

/* IPv6 says EINVAL of a source address that is gone. */
static int send_by_carrier(struct net_channel *channel, const void *bytes, size_t length, size_t datagram_bytes)
{
    struct carrier *carrier = net_owner(channel)->carrier;
    int error =
        channel->is_cut_off ? -ENETDOWN : carrier->ops->send(carrier, &channel->path, bytes, length, datagram_bytes);

    channel->has_no_route = error == -ENETUNREACH || error == -EHOSTUNREACH || error == -ENETDOWN || error == -EINVAL;
    return error;
}

static int send_batch(struct net_channel *channel, const struct gso_batch *batch)
{
    struct net_link *link = net_owner(channel);

    if (!link->fabric)
        return send_by_carrier(channel, batch->bytes, batch->length, batch->datagram_bytes);
    if (batch->bytes != link->batch)
        link->fabric->ops->queue(link->fabric, channel->route.handle, batch->length - batch->tail.length, &batch->tail);
    return 0;
}

void net_flush_fabric(const struct net_channel *channel)
{
    struct fabric *fabric = net_owner(channel)->fabric;

    if (fabric && channel->route.handle)
        fabric->ops->flush(fabric, channel->route.handle);
}

/* Returns whether trying again soon can do better: with a shorter batch, or with shorter datagrams. */
static bool adapt_to_error(struct net_channel *channel, const struct gso_batch *batch, int error)
{
    uint32_t size = channel->mtu.size;
    size_t count = batch->length / batch->datagram_bytes;

    /* A queue may be shorter than a GSO batch, which the kernel takes whole or not at all. */
    if (error == -EAGAIN && batch->length > batch->datagram_bytes) {
        channel->batch_datagrams = (uint32_t)greatest(1, count / 2);
        return true;
    }
    if (error != -EMSGSIZE || batch->datagram_bytes > size)
        return error == -EMSGSIZE; /* a probe */
    net_search_mtu(channel);
    return channel->mtu.size < size;
}

/* A GSO batch that this host would not take says nothing about the network. But where we cannot adapt, it is left to
 * look like loss, which leads to a smaller window or MTU, and in the end to the timeout. */
static void dispatch(struct net_channel *channel, const struct gso_batch *batch)
{
    struct net_link *link = net_owner(channel);
    struct range numbers = {batch->first_number, channel->next_number};
    int error = batch->length ? send_batch(channel, batch) : 0;

    if (error && adapt_to_error(channel, batch, error)) {
        for (struct range taken; flight_take(&channel->flight, numbers, &taken);)
            for (uint64_t number = taken.start; number < taken.end; number++)
                net_requeue(channel, flight_record(&channel->flight, number));
        channel->congestion.release_ns = link->now_ns + greatest(BACK_OFF_NS, channel->congestion.rtt_ns / 16);
    } else if (batch->length) {
        channel->base.statistics.datagrams_sent += numbers.end - numbers.start;
        channel->batch_datagrams += !error && numbers.end - numbers.start >= channel->batch_datagrams;
    }
    /* What is gone then becomes void. */
    for (enum link_lane lane = 0; lane < LANES && UNLIKELY(batch->has_unreadable); lane++)
        send_buffer_copy_out(&channel->send_buffers[lane], NULL);
    net_await_ack(channel);
}

void net_send_control(struct net_channel *channel, uint8_t flags, size_t padded_size)
{
    struct gso_batch batch = start_batch(channel, false);
    size_t padding = excess(padded_size, overhead(&batch));

    append(channel, &batch, &(struct wire_header){.flags = flags}, padding ? 0 : MTU_SMALL, padding);
    dispatch(channel, &batch);
}

/* The fast path: adds up to `count` datagrams that are full of one lane's new bytes, if nothing else waits. */
static uint64_t append_run(struct net_channel *channel, struct gso_batch *batch, uint64_t count)
{
    struct net_link *link = net_owner(channel);
    enum link_lane lane = net_unsent(channel, LANE_RESPONSE) ? LANE_RESPONSE : LANE_REQUEST;
    struct send_buffer *buffer = &channel->send_buffers[lane];
    size_t size = channel->mtu.size;
    size_t part = size - overhead(batch) - WIRE_OFFSET_BYTES;

    if (net_has_losses(channel) || buffer->has_voids || net_unsent(channel, lane) != net_all_unsent(channel))
        return 0;
    count = least(count, excess(net_unsent(channel, lane), 1) / part);

    struct sent_datagram sent = {.time_ns = link->now_ns, .size = (uint16_t)size};
    sent.offset[lane] = buffer->sent;
    sent.length[lane] = (uint16_t)part;
    if (!count ||
        !flight_add(&channel->flight, (struct range){channel->next_number, channel->next_number + count}, &sent))
        return 0;

    struct range run = {buffer->sent, buffer->sent + count * part};
    send_buffer_take(buffer, run);
    struct wire_header header = {.flags = (uint8_t)(1 << lane)};
    for (struct send_view view = {0}; run.start < run.end; run.start += part) {
        uint8_t *datagram = batch->bytes + batch->length;

        header.data[lane] = (struct range){run.start, run.start + part};
        size_t header_bytes = put_header(channel, batch, &header, NULL);
        if (view.length < part)
            view = send_buffer_view(buffer, run);

        struct send_view body = view.length < part ? find_body(channel, &header, datagram + header_bytes)
                                                   : (struct send_view){view.bytes, part, view.umem};
        if (put_body(channel, batch, datagram, header_bytes, body))
            batch->length += size;
        view.bytes += least(view.length, part);
        view.length = excess(view.length, part);
    }
    batch->datagram_bytes = size;
    return count;
}

void net_send_batch(struct net_channel *channel, uint64_t count, bool urgent)
{
    struct gso_batch batch = start_batch(channel, true);
    size_t size = channel->mtu.size;

    count -= append_run(channel, &batch, count - 1);
    for (bool last = false; !last;) {
        struct wire_header header = {0};
        size_t spare = take_from_lanes(channel, &header, size - overhead(&batch));

        last = --count == 0 || spare || !net_has_data(channel);
        if (last && urgent)
            header.flags |= WIRE_URGENT;
        if (!append(channel, &batch, &header, spare, 0))
            break;
        /* A GSO batch has room for a short datagram after its full ones. */
        if (last && !spare && channel->ack_due_ns != LINK_NEVER && !net_owner(channel)->fabric)
            append(channel, &batch, &(struct wire_header){0}, MTU_SMALL, 0);
    }
    channel->first_lane = channel->first_lane == LANE_REQUEST ? LANE_RESPONSE : LANE_REQUEST;
    congestion_sent(&channel->congestion, batch.length, channel->flight.bytes, net_owner(channel)->now_ns);
    dispatch(channel, &batch);
}

/* One encrypted datagram by the carrier. It is not counted as in flight, and carries no ACK. */
void net_send_untracked(struct net_channel *channel, uint8_t flags, const uint8_t *body, size_t length)
{
    struct net_link *link = net_owner(channel);
    struct gso_batch batch = {.bytes = link->batch};
    size_t header_bytes = put_header(channel, &batch, &(struct wire_header){.flags = flags}, NULL);
    size_t size = header_bytes + length + AEAD_TAG_BYTES;

    if (put_body(channel, &batch, batch.bytes, header_bytes, (struct send_view){body, length, NULL}) &&
        !send_by_carrier(channel, batch.bytes, size, size))
        channel->base.statistics.datagrams_sent++;
}
