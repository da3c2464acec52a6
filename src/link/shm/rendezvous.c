/* Slots, and the exchange of hellos that brings a channel up. The socket then stays open only for its hang-up. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "shm.h"

enum { CONNECTOR, ACCEPTOR };
enum { HELLO_AGAIN_NS = 2000000 };
#define HELLO_PATIENCE_NS UINT64_C(10000000000)

static const char *explain(int error)
{
    switch (error) {
    case -ECONNREFUSED:
        return "the peer's address leads to this host, and no NIC here has that queue pair number now; a peer on "
               "another host, or in another container, needs an address of its own";
    case -ECONNRESET:
        return "the peer's process has ended, or has closed its NIC";
    case -EPROTO:
        return "the peer runs another version of Viaduct";
    case -ETOOMANYREFS:
        return "this user has too many connections in the making at once; raise `ulimit -n`";
    default:
        return "the channel to the peer could not be set up, for want of memory or descriptors";
    }
}

static void fail_channel(struct shm_channel *channel, int error)
{
    bool is_unanswered = error == -ECONNRESET && !channel->status;

    shm_channel_break(channel, error,
                      is_unanswered ? "the peer hung up without an answer: it refuses this user, or has closed its NIC"
                                    : explain(error));
}

static int send_hello(struct shm_link *link, int socket_fd, int channel_fd)
{
    struct shm_hello hello = {.version = SHM_VERSION,
                              .slot = link->base.slot,
                              .direct_table_bytes = link->direct_table_bytes,
                              .pid = getpid(),
                              .nic_slot = link->first->base.slot,
                              .place = (uint16_t)(link->status - link->first->status)};
    int fds[SHM_FDS] = {link->arena_fd, link->doorbell_fd, channel_fd};

    return shm_hello_send(socket_fd, &hello, fds, channel_fd < 0 ? SHM_FD_CHANNEL : SHM_FDS);
}

static void forget_hello(struct shm_channel *channel)
{
    fd_close(channel->unsent_fd);
    channel->unsent_fd = -1;
    channel->hello_until_ns = 0;
}

/* The kernel limits how many descriptors one user has in flight. A large job hits that limit for a moment, until
 * peers take theirs, and so the hello is sent again later. */
static int send_or_defer_hello(struct shm_link *link, struct shm_channel *channel, int channel_fd)
{
    int error = send_hello(link, channel->socket.fd, channel_fd);

    if (error != -ETOOMANYREFS)
        return error;
    if (channel_fd >= 0 && (channel->unsent_fd = fd_keep(fcntl(channel_fd, F_DUPFD_CLOEXEC, 0))) < 0)
        return -errno;

    uint64_t now_ns = link->base.host->now_ns(link->base.host);
    channel->hello_until_ns = now_ns + HELLO_PATIENCE_NS;
    if (!link->next_hellos_ns) {
        link->next_hellos_ns = now_ns + HELLO_AGAIN_NS;
        eventfd_raise(link->doorbell_fd); /* so that the thread learns of that time */
    }
    return 0;
}

void shm_resend_hellos(struct shm_link *link, uint64_t now_ns)
{
    struct shm_channel *channel;
    bool is_full = false;
    int cancellable;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
    link->next_hellos_ns = 0;
    LIST_FOREACH(channel, &link->channels, entry) {
        if (!channel->hello_until_ns || channel->error || channel->hung_up)
            continue;

        int error = is_full ? -ETOOMANYREFS : send_hello(link, channel->socket.fd, channel->unsent_fd);
        is_full = error == -ETOOMANYREFS;
        if (is_full && now_ns < channel->hello_until_ns) {
            link->next_hellos_ns = now_ns + HELLO_AGAIN_NS;
            continue;
        }
        forget_hello(channel);
        if (error)
            fail_channel(channel, error);
    }
    pthread_setcancelstate(cancellable, NULL);
}

static int start(struct shm_channel *channel, const struct shm_hello *hello, const int *fds)
{
    if (hello->direct_table_bytes != shm_link_of(channel->base.link)->direct_table_bytes ||
        hello->place >= LINK_SIBLINGS_MAX) {
        shm_close_fds(fds, SHM_FD_CHANNEL);
        return -EPROTO;
    }
    /* Across pid namespaces we could not tell whether a copy's thread is stopped, so there are no copies. */
    channel->can_copy = hello->pid == channel->base.pid;
    channel->base.nic_slot = hello->nic_slot;
    return shm_channel_start(channel, hello->place, fds[SHM_FD_ARENA], fds[SHM_FD_DOORBELL]);
}

/* A ring holds at most SHM_CELLS packets. */
void shm_drain_and_close(struct shm_channel *channel, int error)
{
    channel->hung_up = true;
    for (int i = 0; i < SHM_CELLS && channel->status && !channel->error && shm_drain(channel); i++)
        continue;
    if (channel->status)
        shm_read_mailbox(channel);
    /* Requests that are left may have completed at their sender, so the channel lasts until they are taken. */
    if (error == -ECONNRESET && channel->status && shm_has_packet(&channel->receivers[LANE_REQUEST])) {
        shm_socket_close(shm_link_of(channel->base.link), &channel->socket);
        shm_activate(channel);
    } else {
        fail_channel(channel, error);
    }
}

void shm_channel_reset(struct shm_channel *channel)
{
    fail_channel(channel, -ECONNRESET);
}

static void channel_readable(struct shm_link *link, struct shm_socket *socket)
{
    struct shm_channel *channel = CONTAINER_OF(socket, struct shm_channel, socket);
    struct shm_hello hello;
    int fds[SHM_FDS];
    int error;

    (void)link;
    while (!(error = shm_hello_receive(socket->fd, &hello, fds, channel->status ? 0 : SHM_FD_CHANNEL))) {
        error = channel->status ? -EPROTO : start(channel, &hello, fds);
        if (error)
            break;
    }
    if (error != -EAGAIN)
        shm_drain_and_close(channel, error);
}

/* Takes the socket and the descriptors. `channel` may be our own attempt at the same peer, which this replaces. */
static void accept_hello(struct shm_link *link, struct shm_channel *channel, int fd, const struct shm_hello *hello,
                         int *fds)
{
    forget_hello(channel);
    shm_socket_close(link, &channel->socket);
    channel->socket.readable = channel_readable;

    int error = shm_socket_watch(link, &channel->socket, fd);
    if (!error)
        error = shm_channel_map(channel, fds[SHM_FD_CHANNEL], ACCEPTOR, CONNECTOR);
    fd_close(fds[SHM_FD_CHANNEL]);
    if (error)
        shm_close_fds(fds, SHM_FD_CHANNEL);
    else
        error = start(channel, hello, fds);
    if (!error)
        error = send_or_defer_hello(link, channel, -1);
    if (!error && !channel->base.owner && !link->base.host->accepted(link->base.host, &channel->base))
        error = -ENOMEM;
    if (error)
        fail_channel(channel, error);
}

/* The channel to `slot`, unless it has ended: its successor's hello may overtake its hang-up. */
static struct shm_channel *find_open_channel(struct shm_link *link, unsigned slot)
{
    struct shm_channel *channel = link->by_slot[slot];

    if (channel && !channel->error && !channel->hung_up)
        channel_readable(link, &channel->socket);
    if (channel && channel->hung_up)
        shm_channel_reset(channel);
    if (channel && channel->error)
        shm_channel_close(channel);
    return link->by_slot[slot];
}

/* We have turned a caller away for want of descriptors. Our own attempts need them too, and one that lost to that
 * caller's would otherwise end as if the peer had died. */
static void fail_attempts(struct shm_link *link)
{
    struct shm_channel *channel;

    LIST_FOREACH(channel, &link->channels, entry)
        if (!channel->status)
            fail_channel(channel, -EMFILE);
}

/* When two NICs connect to each other at once, the lower slot's attempt wins. The winner leaves the other attempt
 * unanswered, since a hang-up would look like a death; the loser closes it on reading the winner's hello, or else sees
 * it hang up when the winner's attempt ends. */
static void caller_readable(struct shm_link *link, struct shm_socket *caller)
{
    struct shm_hello hello;
    int fds[SHM_FDS];
    int error;

    while (!(error = shm_hello_receive(caller->fd, &hello, fds, SHM_FDS)) && hello.slot != link->base.slot) {
        struct shm_channel *channel = find_open_channel(link, hello.slot);

        if (channel && (channel->status || link->base.slot < hello.slot)) {
            shm_close_fds(fds, SHM_FDS);
            caller->crossing = channel;
            continue;
        }
        if (!channel && !(channel = shm_channel_create(link, (uint16_t)hello.slot)))
            break;
        channel->base.pid = shm_peer_pid(caller->fd);
        accept_hello(link, channel, shm_socket_unwatch(link, caller), &hello, fds);
        free(caller);
        return;
    }
    if (error == -EAGAIN)
        return;
    if (error == -EMFILE)
        fail_attempts(link);
    if (!error)
        shm_close_fds(fds, SHM_FDS);
    else if (error != -ECONNRESET)
        link->base.host->refused(link->base.host, error, explain(error));
    shm_socket_close(link, caller);
    free(caller);
}

static void slot_readable(struct shm_link *link, struct shm_socket *socket)
{
    int fd;

    while ((fd = shm_socket_accept(link, socket->fd)) >= 0) {
        if (link->denial_fd >= 0) {
            fd_close(fd);
            continue;
        }

        const char *objection = shm_vet_caller(link, fd);
        struct shm_socket *caller = objection ? NULL : calloc(1, sizeof *caller);

        if (!caller) {
            fd_close(fd);
            link->base.host->refused(link->base.host, objection ? -EACCES : -ENOMEM,
                                     objection ? objection : explain(-ENOMEM));
            continue;
        }
        caller->readable = caller_readable;
        caller->allocated = true;
        if (shm_socket_watch(link, caller, fd))
            free(caller);
    }
    if (fd == -EMFILE)
        fail_attempts(link);
}

int shm_claim_slot(struct shm_link *link, uint16_t wanted)
{
    uint16_t first;
    int fd = -EADDRINUSE;

    link->base.host->random(link->base.host, &first, sizeof first);
    /* Slot 0 is left out, because queue pairs 0 and 1 are special in InfiniBand; and the last, for multicast's. */
    for (unsigned i = 0; i < (wanted ? 1 : LINK_NICS_MAX) && fd == -EADDRINUSE; i++) {
        link->base.slot =
            wanted ? wanted : (uint16_t)((link->base.is_sibling ? LINK_SLOTS : 1) + (first + i) % LINK_NICS_MAX);
        fd = shm_socket_listen(shm_slot_name(link->base.slot).text);
    }
    if (fd < 0)
        return fd == -EADDRINUSE ? -EUSERS : fd;
    link->opener = geteuid();
    link->slot_socket.readable = slot_readable;
    return shm_socket_watch(link, &link->slot_socket, fd);
}

static int connect_to_self(struct shm_link *link, struct shm_channel *channel, int channel_fd)
{
    int fds[] = {fd_keep(fcntl(link->arena_fd, F_DUPFD_CLOEXEC, 0)),
                 fd_keep(fcntl(link->doorbell_fd, F_DUPFD_CLOEXEC, 0))};
    int error = fds[0] < 0 || fds[1] < 0 ? -EMFILE : shm_channel_map(channel, channel_fd, CONNECTOR, CONNECTOR);

    if (error) {
        shm_close_fds(fds, 2);
        return error;
    }
    channel->base.pid = getpid();
    channel->base.nic_slot = link->first->base.slot;
    return shm_channel_start(channel, (unsigned)(link->status - link->first->status), fds[SHM_FD_ARENA],
                             fds[SHM_FD_DOORBELL]);
}

static void mark_foreign(struct shm_channel *channel, const char *reason)
{
    channel->base.foreign = true;
    shm_channel_break(channel, -EACCES, reason);
}

/* A peer that is absent or foreign is no failure here: it breaks the channel, as a later death would. */
static int connect_to_other(struct shm_link *link, struct shm_channel *channel, int channel_fd)
{
    int fd = shm_call_slot(link, channel->base.address.slot);
    int error = fd;

    if (fd >= 0) {
        const char *objection = shm_vet_listener(link, fd);
        if (objection) {
            fd_close(fd);
            mark_foreign(channel, objection);
            return 0;
        }
        channel->base.pid = shm_peer_pid(fd);
        channel->socket.readable = channel_readable;
        error = shm_socket_watch(link, &channel->socket, fd);
    }
    if (!error)
        error = shm_channel_map(channel, channel_fd, CONNECTOR, ACCEPTOR);
    if (!error)
        error = send_or_defer_hello(link, channel, channel_fd);
    if (error != -ECONNREFUSED && error != -ECONNRESET)
        return error;
    fail_channel(channel, error);
    return 0;
}

/* Two NICs must agree on their link. So one that cannot call takes no calls either, and says so by holding a name. */
static struct shm_slot_name denial_name(unsigned slot)
{
    struct shm_slot_name name;

    (void)snprintf(name.text, sizeof name.text, "denied/%u", slot);
    return name;
}

static bool is_denied(unsigned slot)
{
    int fd = shm_socket_connect(denial_name(slot).text);

    fd_close(fd);
    return fd >= 0 || fd == -EAGAIN;
}

static int open_channel(struct shm_link *link, struct shm_channel *channel)
{
    bool is_self = channel->base.address.slot == link->base.slot;

    if (!is_self && is_denied(channel->base.address.slot)) {
        mark_foreign(channel, "the peer is denied shared memory, by a sandbox or a security module");
        return 0;
    }

    int fd = shm_file_create("viaduct-channel", sizeof(struct shm_channel_memory));
    int error = fd < 0 ? fd : (is_self ? connect_to_self : connect_to_other)(link, channel, fd);

    fd_close(fd);
    if (is_self || (error != -EACCES && error != -EPERM))
        return error;
    shm_socket_close(link, &channel->socket);
    if (link->denial_fd < 0 && link->base.host->has_network)
        link->denial_fd = shm_socket_listen(denial_name(link->base.slot).text);
    mark_foreign(channel, "this process is denied shared memory or Unix sockets, by a sandbox or a security module");
    return 0;
}

int shm_connect(struct link *base, const struct link_address *address, struct link_channel **result)
{
    struct shm_link *link = shm_link_of(base);
    struct shm_channel *channel = link->by_slot[address->slot];

    if (!channel) {
        channel = shm_channel_create(link, address->slot);

        int error = channel ? open_channel(link, channel) : -ENOMEM;
        if (error && channel)
            shm_channel_free(channel);
        if (error)
            return error;
    }
    *result = &channel->base;
    return 0;
}
