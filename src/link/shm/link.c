/* The shared-memory link as a whole: opening, closing, and its table of operations. */
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/invariant.h"
#include "shm.h"

enum { EVENTS_PER_SERVICE = 64 };

static void lock_alive(struct shm_link *link)
{
    pthread_mutexattr_t kind;

    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    if (!pthread_mutex_init(&link->status->alive, &kind))
        (void)pthread_mutex_trylock(&link->status->alive);
    pthread_mutexattr_destroy(&kind);
    link->holds_alive = true;
}

static void service(struct link *base)
{
    struct shm_link *link = shm_link_of(base);
    struct epoll_event event;
    uintptr_t last = UINTPTR_MAX;

    if (!link->holds_alive)
        lock_alive(link);
    shm_answer_doorbell(base);
    /* One at a time, because a handler may free another's socket. One that comes twice running may be stuck. */
    for (int i = 0; i < EVENTS_PER_SERVICE && epoll_wait(link->epoll_fd, &event, 1, 0) == 1; i++) {
        struct shm_socket *socket = event.data.ptr;
        bool is_repeat = (uintptr_t)socket == last;

        last = (uintptr_t)socket;
        socket->readable(link, socket);
        if (is_repeat)
            break;
    }
}

static void close_link(struct link *base)
{
    struct shm_link *link = shm_link_of(base);

    for (struct shm_channel *channel = LIST_FIRST(&link->channels), *next; channel; channel = next) {
        next = LIST_NEXT(channel, entry);
        shm_channel_free(channel);
    }
    for (struct shm_socket *socket = LIST_FIRST(&link->sockets), *next; socket; socket = next) {
        next = LIST_NEXT(socket, entry);
        shm_socket_close(link, socket);
        if (socket->allocated)
            free(socket);
    }
    shm_gate_close(link);
    shm_arena_close(link);
    shm_close_fds((int[]){link->epoll_fd, link->doorbell_fd, link->arena_fd, link->spare_fd, link->denial_fd}, 5);
    free(link->stages);
    free(link);
}

static const struct link_ops shm_ops;

/* `first` is NULL for a NIC's first link. */
static int open_link(struct link_host *host, size_t direct_table_bytes, uint16_t slot, struct shm_link *first,
                     unsigned place, struct link **result)
{
    struct shm_link *link = calloc(1, sizeof *link);

    if (!link)
        return -ENOMEM;
    TAILQ_INIT(&link->active);
    link->first = first ? first : link;
    link->status = first ? first->status + place : NULL;
    link->direct_table_bytes = direct_table_bytes;
    link->arena_fd = link->denial_fd = -1;
    link->epoll_fd = fd_keep(epoll_create1(EPOLL_CLOEXEC));
    link->doorbell_fd = fd_keep(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    link->spare_fd = fd_keep(eventfd(0, EFD_CLOEXEC));
    link->base = (struct link){.ops = &shm_ops,
                               .direct = &shm_direct_ops,
                               .name = "shm",
                               .host = host,
                               .is_sibling = first,
                               .fds = {link->doorbell_fd, link->epoll_fd}};

    int error = link->epoll_fd < 0 || link->doorbell_fd < 0 || link->spare_fd < 0 ? -errno : shm_arena_open(link);
    if (!error && !(link->stages = aligned_alloc(SHM_LINE, LANES * sizeof *link->stages)))
        error = -ENOMEM;
    if (!error)
        error = shm_gate_open(link);
    if (!error)
        error = shm_claim_slot(link, slot);
    if (error)
        close_link(&link->base);
    else
        *result = &link->base;
    return error;
}

int shm_link_open(struct link_host *host, size_t direct_table_bytes, uint16_t slot, struct link **result)
{
    return open_link(host, direct_table_bytes, slot, NULL, 0, result);
}

/* Peers know a NIC by the user that opened it, so a process that has since become another gets no sibling. */
static int open_sibling(struct link *base, unsigned place, struct link **sibling)
{
    struct shm_link *first = shm_link_of(base);

    ASSERT(place && place < LINK_SIBLINGS_MAX);
    if (geteuid() != first->opener || first->denial_fd >= 0)
        return -EPERM;
    return open_link(base->host, first->direct_table_bytes, 0, first, place, sibling);
}

static void allow_siblings(struct link *first, unsigned channels)
{
    shm_link_of(first)->status->spare_channels += (int32_t)channels;
}

static const struct link_ops shm_ops = {
    .close = close_link,
    .connect = shm_connect,
    .listen = shm_listen,
    .unlisten = shm_unlisten,
    .is_claimed = shm_is_claimed,
    .look_up = shm_look_up,
    .join = shm_join,
    .survey = shm_survey,
    .forget_look_up = shm_forget_look_up,
    .reserve = shm_reserve,
    .commit = shm_commit,
    .flush = shm_flush,
    .write_mailbox = shm_write_mailbox,
    .poll = shm_poll,
    .service = service,
    .answer_doorbell = shm_answer_doorbell,
    .run_timers = shm_run_timers,
    .set_poll_mode = shm_set_poll_mode,
    .shares_core = shm_shares_core,
    .open_sibling = open_sibling,
    .allow_siblings = allow_siblings,
    .may_connect = shm_may_connect,
};
