/* Over TCP, plain or with TLS. A message fits the socket's buffer, so sending never sleeps for long. */
#include "connect_tls.h"
#include "way.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static uint16_t *port;
static struct connection {
    _Alignas(128) int fd;
    SSL *tls;
    size_t received;
    char *source, *target;
} connections[CONNECTIONS_MAX];

static void prepare(void)
{
    port = allocate_shared(sizeof *port);
}

static unsigned connect_plainly(int side, int *fds)
{
    int listener = side ? tcp_listen(port) : -1;

    meet();
    for (unsigned i = 0; i < plan.connections; i++) {
        fds[i] = side ? tcp_accept(listener) : tcp_connect(*port);
        connections[i] =
            (struct connection){fds[i], .source = allocate_touched(plan.size), allocate_touched(plan.size)};
    }
    return plan.connections;
}

static unsigned connect_with_tls(int side, int *fds)
{
    connect_plainly(side, fds);
    for (unsigned i = 0; i < plan.connections; i++)
        connections[i].tls = tls_start(fds[i], side);
    return plan.connections;
}

static void send_message(unsigned index, size_t length)
{
    const struct connection *connection = &connections[index];

    if (!connection->tls) {
        must(send(connection->fd, connection->source, length, 0), "send");
        return;
    }
    check_tls(SSL_write(connection->tls, connection->source, (int)length));
    check_tls((int)BIO_flush(SSL_get_wbio(connection->tls)));
}

static void receive(unsigned index)
{
    struct connection *connection = &connections[index];

    do {
        char *place = connection->target + connection->received;
        size_t left = next_length(index) - connection->received;
        long length = connection->tls ? check_tls(SSL_read(connection->tls, place, (int)left))
                                      : must(recv(connection->fd, place, left, 0), "recv");

        if (!length)
            _exit(EXIT_SUCCESS); /* the client has finished */
        connection->received = (size_t)length == left ? 0 : connection->received + (size_t)length;
        if (!connection->received)
            arrived(index);
    } while (connection->tls && SSL_has_pending(connection->tls));
}

const struct way tcp_way = {prepare, connect_plainly, send_message, receive};
const struct way tls_way = {prepare, connect_with_tls, send_message, receive};
