/* Buffers on their way to the provider and back. */
#include <endian.h>
#include <rdma/fi_errno.h>
#include <string.h>

#include "port.h"

/* A route may hold this fraction of the buffers that are free, so that stalled peers leave some for the rest. */
enum { SHARE_DIVISOR = 4 };

static uint8_t *header_of(const struct fabric_port *port, const struct message_buffer *buffer)
{
    return (uint8_t *)buffer->iov[0].iov_base + port->prefix_bytes;
}

static void put_shared(struct message_buffer *buffer)
{
    fabric_shared_buffer_put(buffer->shared);
    buffer->shared = NULL;
}

static void release(struct fabric_port *port, struct message_buffer *buffer)
{
    put_shared(buffer);
    buffer->route->held--;
    port->orphans -= !buffer->route->users;
    STAILQ_INSERT_HEAD(&port->free, buffer, entry);
    port->free_count++;
    port->base.freed = true;
}

static void set_waiting(struct fabric_port *port, struct peer_route *route, bool waiting)
{
    if (waiting && !route->waiting)
        LIST_INSERT_HEAD(&port->waiting, route, waiting_entry);
    else if (!waiting && route->waiting)
        LIST_REMOVE(route, waiting_entry);
    route->waiting = waiting;
    if (!waiting)
        route->open = NULL;
}

static size_t padded(size_t length)
{
    return (length + 7) & ~(size_t)7;
}

/* Where the buffer's next datagram goes. */
static uint8_t *end_of(const struct message_buffer *buffer)
{
    return (uint8_t *)buffer->iov[0].iov_base + buffer->iov[0].iov_len;
}

uint8_t *messages_reserve(struct fabric *fabric, struct fabric_route *base)
{
    struct fabric_port *port = port_of(fabric);
    const struct peer_route *route = route_of(base);

    if (route->open)
        return end_of(route->open);
    if (route->held * SHARE_DIVISOR >= port->free_count || route->fi_addr == FI_ADDR_NOTAVAIL)
        return NULL;
    return header_of(port, STAILQ_FIRST(&port->free)) + sizeof(struct message_header);
}

static struct message_buffer *start_message(struct fabric_port *port, struct peer_route *route)
{
    struct message_buffer *buffer = STAILQ_FIRST(&port->free);

    STAILQ_REMOVE_HEAD(&port->free, entry);
    port->free_count--;
    memcpy(header_of(port, buffer), &(struct message_header){.token = route->address.token},
           sizeof(struct message_header));
    buffer->iov[0].iov_len = port->prefix_bytes + sizeof(struct message_header);
    buffer->iov_count = 1;
    buffer->tail_bytes = buffer->datagram_count = 0;
    buffer->route = route;
    route->held++;
    STAILQ_INSERT_TAIL(&route->queued, buffer, entry);
    set_waiting(port, route, true);
    port->was_active = true;
    return buffer;
}

/* Returns whether the provider can take the tail from where it lies. */
static bool attach_tail(const struct fabric_port *port, struct message_buffer *buffer, const struct fabric_tail *tail)
{
    struct iovec *last = &buffer->iov[buffer->iov_count - 1];

    if (buffer->shared && buffer->shared != tail->shared)
        return false;
    if (buffer->shared && (uint8_t *)last->iov_base + last->iov_len == tail->bytes)
        last->iov_len += tail->length;
    else if (buffer->iov_count < port->iov_limit)
        buffer->iov[buffer->iov_count++] = (struct iovec){(void *)tail->bytes, tail->length};
    else
        return false;
    tail->shared->users += !buffer->shared;
    buffer->shared = tail->shared;
    buffer->tail_bytes += tail->length;
    return true;
}

void messages_queue(struct fabric *fabric, struct fabric_route *base, size_t length, const struct fabric_tail *tail)
{
    struct fabric_port *port = port_of(fabric);
    struct peer_route *route = route_of(base);
    struct message_buffer *buffer = route->open ? route->open : start_message(port, route);
    bool apart = tail->length && length == padded(length) && attach_tail(port, buffer, tail);

    if (tail->length && !apart) {
        memcpy(end_of(buffer) + length, tail->bytes, tail->length);
        length += tail->length;
    }
    memset(end_of(buffer) + length, 0, padded(length) - length); /* it may hold what another peer was sent */
    buffer->iov[0].iov_len += padded(length);

    struct datagram_lengths entry = {htole16((uint16_t)length), htole16((uint16_t)(apart ? tail->length : 0))};
    uint8_t *header = header_of(port, buffer);
    memcpy(header + offsetof(struct message_header, entries) + buffer->datagram_count++ * sizeof entry, &entry,
           sizeof entry);

    bool has_room =
        (size_t)(end_of(buffer) - header) + buffer->tail_bytes + base->datagram_bytes <= route->message_bytes;
    route->open = has_room && buffer->datagram_count < FABRIC_DATAGRAMS_MAX ? buffer : NULL;
}

/* Posts the first of `buffers`, which is the `index`th of a run. Only -FI_EAGAIN leaves it there. */
static ssize_t post_first(struct fabric_port *port, struct buffers *buffers, unsigned index)
{
    struct endpoint *endpoint = &port->endpoint;
    struct message_buffer *buffer = STAILQ_FIRST(buffers);
    uint64_t flags = FI_COMPLETION | (STAILQ_NEXT(buffer, entry) && (index + 1) % FABRIC_BATCH ? FI_MORE : 0);
    struct fi_msg message = {.msg_iov = buffer->iov,
                             .desc = endpoint->region ? &endpoint->descriptor : NULL,
                             .iov_count = buffer->iov_count,
                             .addr = buffer->route ? buffer->route->fi_addr : FI_ADDR_UNSPEC,
                             .context = &buffer->context};
    /* The peer's ACKs tell of delivery, so a completion need only give the buffer back. */
    ssize_t error = buffer->route ? fi_sendmsg(endpoint->ep, &message, flags | FI_INJECT_COMPLETE)
                                  : fi_recvmsg(endpoint->ep, &message, flags);

    if (error != -FI_EAGAIN)
        STAILQ_REMOVE_HEAD(buffers, entry);
    port->armed = false;
    return error;
}

/* Back-pressure may be one peer's, as while a provider connects to it, so each route waits by itself. */
static void post_queued(struct fabric_port *port, struct peer_route *route)
{
    struct message_buffer *buffer;

    for (unsigned index = 0; (buffer = STAILQ_FIRST(&route->queued)); index++) {
        ssize_t error = post_first(port, &route->queued, index);

        if (error == -FI_EAGAIN)
            break;
        if (error)
            release(port, buffer);
        port->was_active = true;
    }
    set_waiting(port, route, buffer);
}

void messages_flush(struct fabric *fabric, struct fabric_route *base)
{
    struct peer_route *route = route_of(base);
    int cancel_state;

    if (STAILQ_EMPTY(&route->queued) || !libfabric_enter(&cancel_state))
        return;
    post_queued(port_of(fabric), route);
    libfabric_leave(cancel_state);
}

void messages_drop_queued(struct fabric_port *port, struct peer_route *route)
{
    for (struct message_buffer *buffer; (buffer = STAILQ_FIRST(&route->queued));) {
        STAILQ_REMOVE_HEAD(&route->queued, entry);
        release(port, buffer);
    }
    set_waiting(port, route, false);
}

void messages_reset(struct fabric_port *port)
{
    STAILQ_INIT(&port->unposted);
    STAILQ_INIT(&port->free);
    for (uint32_t i = 0; i < port->receive_count + port->send_count; i++) {
        struct buffers *list = i < port->receive_count ? &port->unposted : &port->free;

        put_shared(&port->buffers[i]);
        STAILQ_INSERT_TAIL(list, &port->buffers[i], entry);
    }
    port->free_count = port->send_count;
}

void messages_post_receives(struct fabric_port *port)
{
    ssize_t error = 0;

    for (unsigned index = 0; !error && !STAILQ_EMPTY(&port->unposted); index++)
        error = post_first(port, &port->unposted, index);
    port->base.needs_reopen |= error && error != -FI_EAGAIN;
}

/* Lists the datagrams in a message, which anyone may have sent, and returns their number. Providers disagree on whether
 * `length` counts their prefix, so it is only a bound. */
static size_t unpack(const struct fabric_port *port, const struct message_buffer *buffer, size_t length,
                     struct fabric_arrival *arrivals)
{
    const uint8_t *start = header_of(port, buffer);
    size_t count = 0, tails_at = sizeof(struct message_header), tail_bytes = 0;
    struct message_header header;

    memcpy(&header, start, sizeof header);
    for (; count < FABRIC_DATAGRAMS_MAX && header.entries[count].length; count++) {
        tails_at += padded(le16toh(header.entries[count].length));
        tail_bytes += le16toh(header.entries[count].tail_length);
    }
    if (header.token != port->address.token ||
        tails_at + tail_bytes > least(length, le32toh(port->address.message_bytes)))
        return 0;
    for (size_t i = 0, at = sizeof header; i < count; i++) {
        arrivals[i] =
            (struct fabric_arrival){start + at,
                                    le16toh(header.entries[i].length),
                                    {.bytes = start + tails_at, .length = le16toh(header.entries[i].tail_length)}};
        at += padded(arrivals[i].length);
        tails_at += arrivals[i].tail.length;
    }
    return count;
}

/* Returns the number of arrivals. `length` is 0 after an error. */
static size_t complete(struct fabric_port *port, struct message_buffer *buffer, size_t length,
                       struct fabric_arrival *arrivals)
{
    port->was_active = true;
    if (buffer->route) {
        release(port, buffer);
        return 0;
    }
    STAILQ_INSERT_TAIL(&port->unposted, buffer, entry);
    return unpack(port, buffer, length, arrivals);
}

static bool is_ours(const struct fabric_port *port, const void *context)
{
    size_t bytes = (port->receive_count + port->send_count) * sizeof(struct message_buffer);

    return (uintptr_t)context - (uintptr_t)port->buffers < bytes;
}

/* A failed send is a lost datagram, which the link repairs. Some errors are about no operation of ours. */
static void take_error(struct fabric_port *port)
{
    struct fi_cq_err_entry failure = {0};

    if (fi_cq_readerr(port->endpoint.queue, &failure, 0) == 1 && is_ours(port, failure.op_context))
        complete(port, failure.op_context, 0, port->arrivals);
}

static size_t take_completions(struct fabric_port *port)
{
    struct fi_cq_msg_entry done[FABRIC_BATCH];
    ssize_t count = fi_cq_read(port->endpoint.queue, done, FABRIC_BATCH);
    size_t arrived = 0;

    port->armed = false;
    if (count == -FI_EAVAIL)
        take_error(port);
    else if (count < 0 && count != -FI_EAGAIN)
        port->base.needs_reopen = true;
    for (ssize_t i = 0; i < count; i++)
        arrived += complete(port, done[i].op_context, done[i].len, &port->arrivals[arrived]);
    return arrived;
}

size_t messages_receive(struct fabric *fabric, struct fabric_arrival **arrivals)
{
    struct fabric_port *port = port_of(fabric);
    int cancel_state;

    *arrivals = port->arrivals;
    if (!port->endpoint.ep || !libfabric_enter(&cancel_state))
        return 0;
    messages_post_receives(port);
    size_t count = take_completions(port);
    for (struct peer_route *route = LIST_FIRST(&port->waiting), *next; route; route = next) {
        next = LIST_NEXT(route, waiting_entry);
        post_queued(port, route);
    }
    libfabric_leave(cancel_state);
    return count;
}
