/* The sender's calls. They only leave work for its thread. */
#include "sender.h"

#include <string.h>

#include "base/error.h"
#include "base/fd.h"

enum { DEFAULT_DEPTH = 8 };

static void dispose(struct worker *worker)
{
    struct via_sender *sender = (struct via_sender *)worker;

    for (uint32_t i = 0; i < sender->stream_count; i++) {
        format_release(sender->streams[i].format);
        fd_close(sender->streams[i].room_fd);
    }
    for (uint32_t i = 0; i < VIA_RECEIVERS_MAX; i++)
        route_free(sender->routes[i]);
    free(sender);
}

/* Returns its index. */
static int install(struct via_sender *sender, struct route *route)
{
    while (route->index < VIA_RECEIVERS_MAX && sender->routes[route->index])
        route->index++;
    if (route->index == VIA_RECEIVERS_MAX)
        return via_fail(-ENOMEM, "the sender already has %d destinations, which is its limit", VIA_RECEIVERS_MAX);
    sender->routes[route->index] = route;
    sender->members |= bit_of(route->index);
    sender->added |= bit_of(route->index);
    room_review(sender);
    worker_kick(&sender->worker);
    return (int)route->index;
}

static int add(struct via_sender *sender, const struct via_destination *destination)
{
    struct route *route = NULL;
    int result = worker_enter_open(&sender->worker);

    if (result)
        return result;
    /* The lookup may take seconds. */
    worker_leave(&sender->worker, 0);
    result = route_create(sender, destination, &route);
    if (!result)
        result = worker_enter_open(&sender->worker);
    if (!result)
        result = worker_leave(&sender->worker, install(sender, route));
    if (result < 0)
        route_free(route);
    return result;
}

static int start(struct via_sender *sender, const struct via_sender_options *options)
{
    uint32_t count = options->destination_count ? options->destination_count : options->destinations != NULL;
    int result = worker_open(&sender->worker, &options->nic, (uint32_t)greatest(count, 1) * CONNECTION_COMPLETIONS);

    for (uint32_t i = 0; result >= 0 && i < count; i++)
        result = add(sender, &options->destinations[i]);
    return result < 0 ? result : worker_start(&sender->worker);
}

int via_sender_open(const struct via_sender_options *options, struct via_sender **sender)
{
    static const struct via_sender_options defaults;

    options = options ? options : &defaults;
    if (CHECK_RESERVED(options))
        return OUTERMOST(-EINVAL);
    if (options->destination_count && !options->destinations)
        return OUTERMOST(via_fail(-EINVAL, "the sender's list of destinations is missing"));
    if (options->destination_count > VIA_RECEIVERS_MAX)
        return OUTERMOST(via_fail(-EINVAL, "a sender feeds %d receivers at most", VIA_RECEIVERS_MAX));
    if (options->depth > DEPTH_MAX)
        return OUTERMOST(via_fail(-EINVAL, "the depth is %d frames at most", DEPTH_MAX));

    struct via_sender *made = *sender = calloc(1, sizeof *made);
    if (!made)
        return OUTERMOST(via_fail(-ENOMEM, "there is no memory for a sender"));
    made->worker = (struct worker){.run = sender_thread_run,
                                   .complete = deliveries_complete,
                                   .dispose = dispose,
                                   .on_state = options->on_state,
                                   .context = options->context,
                                   .sender = made};
    made->on_frame = options->on_frame;
    made->depth = options->depth ? options->depth : DEFAULT_DEPTH;
    STAILQ_INIT(&made->submitted);

    int error = start(made, options);
    if (error) {
        *sender = NULL;
        worker_destroy(&made->worker);
    }
    return OUTERMOST(error);
}

int via_sender_close(struct via_sender *sender)
{
    return OUTERMOST(worker_close(&sender->worker));
}

int via_sender_add(struct via_sender *sender, const struct via_destination *destination)
{
    return OUTERMOST(add(sender, destination));
}

static int check_destination(const struct via_sender *sender, uint32_t destination)
{
    if (destination < VIA_RECEIVERS_MAX && sender->members & bit_of(destination))
        return 0;
    return via_fail(-EINVAL, "the sender has no destination %u", destination);
}

int sender_check_destinations(const struct via_sender *sender, uint32_t destinations)
{
    uint32_t strangers = destinations & ~sender->members;

    return strangers ? check_destination(sender, (uint32_t)__builtin_ctz(strangers)) : 0;
}

int via_sender_remove(struct via_sender *sender, uint32_t destination)
{
    int error = worker_enter_open(&sender->worker);

    if (error)
        return OUTERMOST(error);
    error = check_destination(sender, destination);
    if (!error) {
        sender->members &= ~bit_of(destination);
        sender->removed |= bit_of(destination);
        room_review(sender);
        worker_kick(&sender->worker);
    }
    return OUTERMOST(worker_leave(&sender->worker, error));
}

void sender_add_outstanding(struct via_sender *sender, int64_t change)
{
    sender->outstanding += (uint64_t)change;
    worker_set_due(&sender->worker, sender->outstanding ? WAIT_NEVER : 0);
}

int sender_slot_of(struct via_sender *sender, uint16_t stream)
{
    uint32_t slot = 0;

    while (slot < sender->stream_count && sender->streams[slot].id != stream)
        slot++;
    if (slot == VIA_STREAMS_MAX)
        return via_fail(-ENOMEM, "the sender already has %d streams, which is its limit", VIA_STREAMS_MAX);
    if (slot == sender->stream_count)
        sender->streams[sender->stream_count++] = (struct stream){.id = stream, .room_fd = -1};
    return (int)slot;
}

static int set_format(struct via_sender *sender, uint16_t stream, const void *record, uint32_t length)
{
    int slot = sender_slot_of(sender, stream);

    if (slot < 0)
        return slot;

    struct format *old = sender->streams[slot].format;
    if (old && old->length == length && !memcmp(old->record, record, length))
        return 0;

    struct format *format = malloc(sizeof *format + length);
    if (!format)
        return via_fail(-ENOMEM, "there is no memory for the format record");
    atomic_init(&format->users, 1);
    format->version = ++sender->format_versions;
    format->length = length;
    memcpy(format->record, record, length);
    sender->streams[slot].format = format;
    format_release(old);
    return 0;
}

int via_sender_set_format(struct via_sender *sender, uint16_t stream, const void *record, size_t length)
{
    if (!record || !length || length > VIA_FORMAT_BYTES_MAX)
        return OUTERMOST(via_fail(-EINVAL, "a format record has 1 to %d bytes", VIA_FORMAT_BYTES_MAX));

    int error = worker_enter(&sender->worker);
    return OUTERMOST(error ? error
                           : worker_leave(&sender->worker, set_format(sender, stream, record, (uint32_t)length)));
}

/* Notes which routes cannot take the frame, and fails if that is all of them. */
static int find_takers(const struct via_sender *sender, struct frame *frame, int slot)
{
    bool is_taken = false, is_full = false;

    for (uint32_t left = frame->unfinished, i; take_index(&left, &i);) {
        int refusal = room_refusal(sender->routes[i], (uint32_t)slot);

        frame->deliveries[i].refusal = refusal;
        is_taken |= !refusal;
        is_full |= refusal == -ENOBUFS;
    }
    if (is_taken)
        return 0;
    return is_full ? via_fail(-ENOBUFS, "the queue is full: the receiver keeps its frames, or the path is too slow")
                   : via_fail(-ENOTCONN, "no receiver is connected");
}

static int enqueue(struct via_sender *sender, struct frame *frame, uint16_t stream)
{
    bool has_filled = false;

    frame->unfinished &= sender->members; /* another thread may have removed one meanwhile */

    int slot = sender_slot_of(sender, stream), error = slot < 0 ? slot : find_takers(sender, frame, slot);
    if (error)
        return error;
    for (uint32_t left = frame->unfinished, i; take_index(&left, &i);) {
        struct track *track = &sender->routes[i]->tracks[slot];

        frame->deliveries[i].message.slot = (uint8_t)slot;
        frame->deliveries[i].message.sequence = track->sequence++;
        if (!frame->deliveries[i].refusal)
            has_filled |= ++track->queued == sender->depth;
    }
    if (has_filled)
        room_review(sender);
    frame->format = sender->streams[slot].format;
    if (frame->format)
        frame->format->users++;
    STAILQ_INSERT_TAIL(&sender->submitted, frame, entry);
    sender_add_outstanding(sender, 1);
    worker_kick(&sender->worker);
    return 0;
}

int via_sender_submit(struct via_sender *sender, const struct via_frame *frame)
{
    struct frame *made = NULL;
    int error = frame_create(sender, frame, &made);

    if (error)
        return OUTERMOST(error);
    error = worker_enter_open(&sender->worker);
    if (!error)
        error = worker_leave(&sender->worker, enqueue(sender, made, frame->stream));
    if (error)
        frame_free(made);
    return OUTERMOST(error);
}

int via_sender_drain(struct via_sender *sender, int timeout_ms)
{
    int error = worker_enter(&sender->worker);

    if (error)
        return OUTERMOST(error);
    error = worker_await(&sender->worker, timeout_ms);
    if (!error && sender->lost) {
        sender->lost = false;
        error = via_fail(-ECONNRESET, "a frame failed, or its receiver left without releasing it");
    }
    return OUTERMOST(worker_leave(&sender->worker, error));
}

int via_sender_statistics(struct via_sender *sender, uint32_t destination, struct via_stream_statistics *statistics)
{
    uint64_t cpu_ns;
    int error = worker_cpu_ns(&sender->worker, &cpu_ns);

    if (error)
        return OUTERMOST(error);
    pthread_mutex_lock(&sender->worker.lock);
    error = check_destination(sender, destination);
    if (!error)
        counters_read(&sender->routes[destination]->counters, cpu_ns, statistics);
    return OUTERMOST(worker_leave(&sender->worker, error));
}
