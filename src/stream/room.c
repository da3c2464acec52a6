/* Whether a sender would accept a frame, and the two ways to wait until it does. */
#include <linux/futex.h>
#include <sys/eventfd.h>

#include "base/error.h"
#include "base/fd.h"
#include "sender.h"

struct room_waiter {
    struct wait wait;
    struct via_sender *sender;
    uint32_t slot, wanted;
};

int room_refusal(const struct route *route, uint32_t slot)
{
    if (!route->counters.connected)
        return -ENOTCONN;
    return route->tracks[slot].queued == route->sender->depth ? -ENOBUFS : 0;
}

/* It is also over if a wanted route has been removed, and then fails. */
static bool is_wait_over(const struct via_sender *sender, uint32_t slot, uint32_t wanted)
{
    uint32_t ready = 0;

    for (uint32_t left = sender->members, i; take_index(&left, &i);)
        ready |= room_refusal(sender->routes[i], slot) ? 0 : bit_of(i);
    return wanted ? !(wanted & ~ready) || wanted & ~sender->members : ready;
}

static void update_fd(struct via_sender *sender, uint32_t slot)
{
    struct stream *stream = &sender->streams[slot];

    if (stream->room_fd < 0 || stream->has_room == is_wait_over(sender, slot, stream->wanted))
        return;
    stream->has_room = !stream->has_room;
    if (stream->has_room)
        eventfd_raise(stream->room_fd);
    else
        eventfd_lower(stream->room_fd);
}

void room_review(struct via_sender *sender)
{
    for (uint32_t slot = 0; slot < sender->stream_count; slot++)
        update_fd(sender, slot);
    sender->room_changes++;
    if (sender->room_sleepers)
        RAW_SYSCALL(futex, &sender->room_changes, FUTEX_WAKE_PRIVATE, INT32_MAX);
}

static enum wait_look look_for_room(struct wait *wait)
{
    const struct room_waiter *waiter = CONTAINER_OF(wait, struct room_waiter, wait);

    return is_wait_over(waiter->sender, waiter->slot, waiter->wanted) ? WAIT_READY : WAIT_IDLE;
}

/* Unlike a condition variable, a futex treats signals as our other waits do. */
static int sleep_until_change(struct wait *wait, uint64_t until_ns)
{
    struct via_sender *sender = CONTAINER_OF(wait, struct room_waiter, wait)->sender;
    struct timespec until = timespec_of(until_ns);
    uint32_t seen = sender->room_changes;

    sender->room_sleepers++;
    pthread_mutex_unlock(&sender->worker.lock);
    long result = RAW_SYSCALL(futex, &sender->room_changes, FUTEX_WAIT_BITSET_PRIVATE, seen,
                              until_ns == WAIT_NEVER ? NULL : &until, NULL, FUTEX_BITSET_MATCH_ANY);
    pthread_mutex_lock(&sender->worker.lock);
    sender->room_sleepers--;
    return result == -EINTR ? -EINTR : 0;
}

static int await_room(struct via_sender *sender, uint16_t stream, uint32_t destinations, int timeout_ms)
{
    static const struct wait_ops ops = {.look = look_for_room, .sleep = sleep_until_change};
    int slot = sender_slot_of(sender, stream);
    struct room_waiter waiter = {.sender = sender, .slot = (uint32_t)slot, .wanted = destinations};
    int error = slot < 0 ? slot : worker_await_with(&sender->worker, &waiter.wait, &ops, timeout_ms);

    return error ? error : sender_check_destinations(sender, destinations);
}

int via_sender_wait(struct via_sender *sender, uint16_t stream, uint32_t destinations, int timeout_ms)
{
    int error = worker_enter_open(&sender->worker);

    return OUTERMOST(error ? error
                           : worker_leave(&sender->worker, await_room(sender, stream, destinations, timeout_ms)));
}

static int watch_room(struct via_sender *sender, uint16_t id, uint32_t destinations)
{
    int error = sender_check_destinations(sender, destinations), slot = error ? error : sender_slot_of(sender, id);

    if (slot < 0)
        return slot;

    struct stream *stream = &sender->streams[slot];
    if (stream->room_fd < 0)
        stream->room_fd = fd_keep(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (stream->room_fd < 0)
        return via_fail(-errno, "cannot create a descriptor: %m");
    stream->wanted = destinations;
    update_fd(sender, (uint32_t)slot);
    return stream->room_fd;
}

int via_sender_fd(struct via_sender *sender, uint16_t stream, uint32_t destinations)
{
    int error = worker_enter_open(&sender->worker);

    return OUTERMOST(error ? error : worker_leave(&sender->worker, watch_room(sender, stream, destinations)));
}
