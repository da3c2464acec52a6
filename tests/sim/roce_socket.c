/* RoCE's socket on a simulated host, whose one NIC gets all that arrives. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "link/roce/socket.h"
#include "transport/roce/mad.h"
#include "world.h"

enum { SOURCE_PORT = 49152 };

struct simulated {
    struct roce_socket socket;
    struct carrier *carrier;
    uint16_t source; /* the socket of all but the plain one */
    uint16_t listener;
    struct roce_arrival arrivals[NETWORK_BATCH];
};

static void close_socket(struct roce_socket *socket)
{
    struct simulated *self = (struct simulated *)socket;

    self->carrier->ops->close(self->carrier);
    free(self);
}

static uint16_t open_source(struct roce_socket *socket, unsigned source)
{
    (void)socket;
    return source == ROCE_PLAIN_SOURCE ? ROCE_PORT : SOURCE_PORT;
}

static int send_batches(struct roce_socket *socket, unsigned source, const struct roce_gso_batch *batches, size_t count)
{
    struct simulated *self = (struct simulated *)socket;
    struct carrier *carrier = self->carrier;
    struct carrier_path path = {.remote_port = ROCE_PORT,
                                .socket_id = source == ROCE_PLAIN_SOURCE ? CARRIER_MAIN_SOCKET : self->source};

    REQUIRE(count && count <= ROCE_GSO_BATCHES);
    memcpy(path.remote_ip, batches->destination, sizeof path.remote_ip);

    int error = carrier->ops->send(carrier, &path, batches->bytes, batches->length, batches->packet_bytes);
    return error ? error : 1;
}

static bool is_request(const uint8_t *bytes, size_t length)
{
    return length > MAD_BYTES && get_big_endian(bytes + 5, 3) == ROCE_MANAGEMENT_QP &&
           (bytes[37] == MAD_REQ || bytes[37] == MAD_SIDR_REQ);
}

/* The one listener is ours, so every request counts as passed on. */
static size_t receive(struct roce_socket *socket, struct roce_arrival **arrivals)
{
    struct simulated *self = (struct simulated *)socket;
    struct carrier_arrival *batches;
    size_t batch_count = self->carrier->ops->receive(self->carrier, true, &batches), count = 0;

    for (const struct carrier_arrival *batch = batches; batch < batches + batch_count; batch++) {
        struct roce_arrival *arrival = &self->arrivals[count];

        if (batch->type != CARRIER_DATAGRAMS)
            continue;
        *arrival = (struct roce_arrival){batch->bytes,
                                         batch->length,
                                         batch->datagram_bytes,
                                         .port = batch->path.remote_port,
                                         .traffic_class = batch->congested ? 3 : 2,
                                         .passed_on_by = self->listener && is_request(batch->bytes, batch->length)};
        memcpy(&arrival->source, batch->path.remote_ip, sizeof arrival->source);
        count++;
    }
    *arrivals = self->arrivals;
    return count;
}

static size_t serve(struct roce_socket *socket, struct roce_arrival **arrivals)
{
    (void)socket, (void)arrivals;
    return 0;
}

static int listen_on(struct roce_socket *socket, uint16_t port)
{
    ((struct simulated *)socket)->listener = port;
    return 0;
}

static void unlisten(struct roce_socket *socket, int handle)
{
    (void)handle;
    ((struct simulated *)socket)->listener = 0;
}

static int pass_on(struct roce_socket *socket, uint16_t port, const struct roce_arrival *arrival)
{
    (void)socket, (void)port, (void)arrival;
    return -ECONNREFUSED;
}

struct roce_socket *roce_socket_on(struct node *node)
{
    static const struct roce_socket_ops ops = {close_socket, open_source, send_batches, receive,
                                               serve,        listen_on,   unlisten,     pass_on};
    struct simulated *self = malloc(sizeof *self);

    REQUIRE(self);
    self->carrier = network_bind(node->host, ROCE_PORT);
    self->source = (uint16_t)self->carrier->ops->open_socket(self->carrier, NULL, SOURCE_PORT);
    self->listener = 0;
    self->socket =
        (struct roce_socket){&ops, .fds = {-1, -1}, .buffer_bytes = self->carrier->buffer_bytes, .has_gso = true};
    network_address(node->index, 0, self->socket.address.bytes);
    return &self->socket;
}
