/* A channel's life: made, mapped, started once the peer has greeted us, and closed. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "shm.h"

enum { STATUSES_BYTES = LINK_SIBLINGS_MAX * sizeof(struct shm_status) };

static void count_as_spare(struct shm_channel *channel, int change)
{
    if (channel->base.link->is_sibling || channel->base.address.slot >= LINK_SLOTS)
        shm_link_of(channel->base.link)->first->status->spare_channels += change;
}

struct shm_channel *shm_channel_create(struct shm_link *link, uint16_t slot)
{
    struct shm_channel *channel = calloc(1, sizeof *channel);

    if (!channel)
        return NULL;
    channel->base = (struct link_channel){.link = &link->base, .address.slot = slot, .window = 2 * SHM_WIDE_BYTES};
    channel->socket.fd = channel->arena_fd = channel->doorbell_fd = channel->unsent_fd = -1;
    umem_lock();
    LIST_INSERT_HEAD(&link->channels, channel, entry);
    umem_unlock();
    link->by_slot[slot] = channel;
    count_as_spare(channel, -1);
    return channel;
}

/* Replaces any memory that the channel had: nothing is sent before it starts. */
int shm_channel_map(struct shm_channel *channel, int fd, int side, int peer_side)
{
    struct shm_channel_memory *memory = shm_file_map(fd, 0, sizeof *memory, PROT_READ | PROT_WRITE);

    if (!memory)
        return -errno;

    struct shm_channel_memory *old = channel->memory;
    umem_lock();
    channel->memory = memory;
    shm_rings_attach(channel, side, peer_side);
    umem_unlock();
    if (old)
        munmap(old, sizeof *old);
    return 0;
}

bool shm_may_connect(struct link *sibling, struct link_channel *other)
{
    const struct shm_link *link = shm_link_of(sibling);

    return link->by_slot[other->address.slot] ||
           (link->first->status->spare_channels > 0 && shm_channel_of(other)->statuses->spare_channels > 0);
}

/* Takes both descriptors, even on failure. */
int shm_channel_start(struct shm_channel *channel, unsigned place, int arena_fd, int doorbell_fd)
{
    channel->arena_fd = arena_fd;
    channel->doorbell_fd = doorbell_fd;
    channel->statuses = shm_file_map(arena_fd, 0, STATUSES_BYTES, PROT_READ | PROT_WRITE);
    if (!channel->statuses)
        return -errno;
    channel->status = &channel->statuses[place];
    shm_activate(channel);
    return 0;
}

/* Safe anywhere: the channel is closed by the next poll, which the doorbell makes sure of. */
void shm_channel_break(struct shm_channel *channel, int error, const char *reason)
{
    if (channel->error)
        return;
    channel->error = error;
    channel->reason = reason;
    shm_activate(channel);
    eventfd_raise(shm_link_of(channel->base.link)->doorbell_fd);
}

void shm_channel_close(struct shm_channel *channel)
{
    struct shm_link *link = shm_link_of(channel->base.link);
    struct shm_socket *socket;
    int cancellable;

    /* This may be a program's thread, in the middle of a poll, and the transport may do anything about it. */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
    link->by_slot[channel->base.address.slot] = NULL;
    LIST_FOREACH(socket, &link->sockets, entry) {
        if (socket->crossing == channel) {
            socket->crossing = NULL;
            shutdown(socket->fd, SHUT_RDWR);
        }
    }
    if (channel->base.owner)
        link->base.host->closed(&channel->base, channel->error, channel->reason);
    shm_channel_free(channel);
    pthread_setcancelstate(cancellable, NULL);
}

void shm_channel_free(struct shm_channel *channel)
{
    struct shm_link *link = shm_link_of(channel->base.link);

    if (link->by_slot[channel->base.address.slot] == channel)
        link->by_slot[channel->base.address.slot] = NULL;
    umem_lock();
    LIST_REMOVE(channel, entry);
    umem_unlock();
    count_as_spare(channel, 1);
    shm_rings_detach(channel);
    shm_forget(channel);
    shm_views_drop(channel);
    shm_socket_close(link, &channel->socket);
    shm_close_fds((int[]){channel->arena_fd, channel->doorbell_fd, channel->unsent_fd}, 3);
    if (channel->direct_table)
        munmap((void *)channel->direct_table, link->direct_table_bytes);
    if (channel->status)
        munmap(channel->statuses, STATUSES_BYTES);
    if (channel->memory)
        munmap(channel->memory, sizeof *channel->memory);
    free(channel);
}
