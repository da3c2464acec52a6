/* sockets WORK SECONDS CPU CPU
 * Plain sockets from host A to host B of scripts/two-hosts: the limits of any transport over UDP, and some over TCP,
 * which elsewhere runs on loopback. A stream counts what arrives, not what is sent. */
#include "common.h"
#include "connect_tls.h"

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PORT = 47911, PING_BYTES = 8, ROUND_TRIPS = 100, SOCKET_BUFFER_BYTES = 8 * MIB };
enum { DATAGRAM_BYTES = 1500 - 28, BATCH_BYTES = UINT16_MAX / DATAGRAM_BYTES * DATAGRAM_BYTES };
enum { PACKET_BYTES = 4096, PACKET_BATCH_BYTES = 15 * PACKET_BYTES };

static struct {
    _Alignas(128) atomic_ulong arrived_bytes;
    _Alignas(128) atomic_bool listening;
    struct sockaddr_in server;
} * shared;

static char *source, *target;
static int fd;
static SSL *tls;

static void set_option(int level, int name, int value)
{
    must(setsockopt(fd, level, name, &value, sizeof value), "setsockopt");
}

/* ---- UDP, which never sleeps ---- */

static size_t spin_for_datagrams(void)
{
    long length;
    while ((length = recv(fd, target, MIB, MSG_DONTWAIT)) < 0 && errno == EAGAIN)
        continue;
    return (size_t)must(length, "recv");
}

static size_t echo(void)
{
    return (size_t)must(send(fd, target, spin_for_datagrams(), 0), "send");
}

static void ping(void)
{
    for (int i = 0; i < ROUND_TRIPS; i++) {
        must(send(fd, source, PING_BYTES, 0), "send");
        spin_for_datagrams();
    }
}

static void use_offloads(bool server)
{
    set_option(SOL_SOCKET, SO_RCVBUF, SOCKET_BUFFER_BYTES);
    set_option(SOL_UDP, server ? UDP_GRO : UDP_SEGMENT, server ? 1 : DATAGRAM_BYTES);
}

static void send_batch(void)
{
    must(send(fd, source, BATCH_BYTES, 0), "send");
}

/* With packets of a path MTU of 4096, which the receiver takes one by one, or else joined. */
static void use_gso(bool server)
{
    set_option(SOL_SOCKET, SO_RCVBUF, SOCKET_BUFFER_BYTES);
    if (!server)
        set_option(SOL_UDP, UDP_SEGMENT, PACKET_BYTES);
}

static void use_gso_and_gro(bool server)
{
    use_gso(server);
    set_option(SOL_UDP, UDP_GRO, 1);
}

static void send_packets(void)
{
    must(send(fd, source, PACKET_BATCH_BYTES, 0), "send");
}

/* ---- TCP, which sleeps, so that it can share the CPUs with another flow ---- */

static size_t read_tcp(void)
{
    return (size_t)must(recv(fd, target, MIB, 0), "recv");
}

static void write_tcp(void)
{
    must(send(fd, source, MIB, 0), "send");
}

static void disable_nagle(bool server)
{
    (void)server;
    set_option(SOL_TCP, TCP_NODELAY, 1);
}

static size_t echo_tcp(void)
{
    return (size_t)must(send(fd, target, read_tcp(), 0), "send");
}

static void ping_tcp(void)
{
    for (int i = 0; i < ROUND_TRIPS; i++) {
        must(send(fd, source, PING_BYTES, 0), "send");
        read_tcp();
    }
}

/* ---- TLS ---- */

static void start_tls(bool server)
{
    tls = tls_start(fd, server);
}

static size_t read_tls(void)
{
    return (size_t)check_tls(SSL_read(tls, target, MIB));
}

static void write_tls(void)
{
    check_tls(SSL_write(tls, source, MIB));
}

/* ---- Measuring ---- */

static const struct work {
    const char *name;
    int type;
    void (*prepare)(bool server);
    size_t (*receive)(void);
    void (*step)(void);
} works[] = {
    {"udp-pingpong", SOCK_DGRAM, NULL, echo, ping},
    {"udp", SOCK_DGRAM, use_offloads, spin_for_datagrams, send_batch},
    {"udp-4k", SOCK_DGRAM, use_gso, spin_for_datagrams, send_packets},
    {"udp-4k-gro", SOCK_DGRAM, use_gso_and_gro, spin_for_datagrams, send_packets},
    {"tcp-pingpong", SOCK_STREAM, disable_nagle, echo_tcp, ping_tcp},
    {"tcp", SOCK_STREAM, NULL, read_tcp, write_tcp},
    {"tls", SOCK_STREAM, start_tls, read_tls, write_tls},
};

static const struct work *work;
static int child_cpu;

static struct sockaddr_in address_of(bool b)
{
    const char *host = host_address(b);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(PORT)};
    if (!host && work->type == SOCK_STREAM)
        return (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    if (!host || inet_pton(AF_INET, host, &address.sin_addr) != 1)
        errx(EXIT_FAILURE, "run this under scripts/two-hosts");
    return address;
}

static void open_socket(bool server)
{
    fd = (int)must(socket(AF_INET, work->type, 0), "socket");
    struct sockaddr_in ours = address_of(server), theirs = server ? address_of(false) : shared->server;
    must(bind(fd, (struct sockaddr *)&ours, sizeof ours), "bind");
    if (server)
        must(getsockname(fd, (struct sockaddr *)&shared->server, &(socklen_t){sizeof shared->server}), "getsockname");
    if (server && work->type == SOCK_STREAM) {
        must(listen(fd, 1), "listen");
        shared->listening = true;
        fd = (int)must(accept(fd, NULL, NULL), "accept");
    } else {
        must(connect(fd, (struct sockaddr *)&theirs, sizeof theirs), "connect");
        shared->listening = true;
    }
    if (work->prepare)
        work->prepare(server);
}

static void serve(void)
{
    pin(child_cpu);
    move_to_host_b();
    open_socket(true);
    for (unsigned long bytes = 0;;)
        atomic_store_explicit(&shared->arrived_bytes, bytes += work->receive(), memory_order_relaxed);
}

static double bytes_per_second(double seconds)
{
    unsigned long before = shared->arrived_bytes;
    double begin = now_seconds();
    while (now_seconds() - begin <= seconds || shared->arrived_bytes == before)
        work->step();
    return (double)(shared->arrived_bytes - before) / (now_seconds() - begin);
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--version") == 0) {
        puts(OpenSSL_version(OPENSSL_VERSION_STRING));
        return EXIT_SUCCESS;
    }
    for (size_t i = 0; argc == 5 && i < sizeof works / sizeof *works; i++)
        if (strcmp(argv[1], works[i].name) == 0)
            work = &works[i];
    if (!work)
        errx(EXIT_FAILURE, "usage: sockets udp-pingpong|udp|udp-4k|udp-4k-gro|tcp-pingpong|tcp|tls SECONDS CPU CPU");
    double seconds = parse_number(argv[2]);
    child_cpu = (int)parse_number(argv[4]);
    shared = allocate_shared(sizeof *shared);
    source = allocate_touched(MIB);
    target = allocate_touched(MIB);
    pid_t child = child_start(serve);
    pin((int)parse_number(argv[3]));
    while (!shared->listening)
        continue;
    open_socket(false);

    bytes_per_second(seconds / 10);
    double rate = bytes_per_second(seconds);
    child_stop(child);
    if (work->step == ping || work->step == ping_tcp)
        printf("mean_us %g\n", 1e6 / (rate / PING_BYTES) / 2);
    else
        print_throughput(rate / MIB, MIB);
    return EXIT_SUCCESS;
}
