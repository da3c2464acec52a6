/* A frame's way to one receiver: it waits in its track for room, is written on a lane, and finishes exactly once. */
#include "sender.h"

enum {
    WRITE_BYTES = 2 << 20, /* each completion shows that the frame moves, but takes time */
    /* On one host, a write that follows an unfinished message is copied twice. Those after it wait, and go directly. */
    FIRST_WRITE_BYTES = 256 << 10,
    /* After so many, the NIC counts on us. Otherwise every report from the receiver would wake its thread. */
    OPENING_POLLS = 4,
};

static bool is_large(const struct delivery *delivery)
{
    return delivery->message.length > VIA_FRAME_SMALL_BYTES;
}

static const char *reason_for(int error)
{
    switch (error) {
    case -ENOTCONN:
        return "the receiver was not connected";
    case -ENOBUFS:
        return "the receiver's queue was full";
    case -EMSGSIZE:
        return "the frame is larger than the receiver's memory for it";
    case -EFAULT:
        return "the frame's memory cannot be read";
    case -ECANCELED:
        return "the sender was closed, or the destination removed";
    case -ECONNRESET:
        return "the connection ended";
    default:
        return "the frame's memory could not be registered";
    }
}

static void call_back(struct via_sender *sender, struct frame *frame)
{
    struct via_frame_result result = frame->result;

    result.outcome = result.failed ? VIA_FRAME_FAILED : result.late ? VIA_FRAME_LATE : VIA_FRAME_DELIVERED;
    frame_free(frame);
    if (sender->on_frame)
        sender->on_frame(&result, sender->worker.context);
    pthread_mutex_lock(&sender->worker.lock);
    sender->lost |= result.failed != 0;
    sender_add_outstanding(sender, -1);
    pthread_mutex_unlock(&sender->worker.lock);
}

/* The delivery is on no list. If it was its frame's last, both are gone afterwards. */
static void finish(struct route *route, struct delivery *delivery, int error)
{
    struct frame *frame = delivery->frame;
    struct via_frame_result *result = &frame->result;
    uint32_t bit = bit_of(route->index);

    if (error && !result->failed) {
        result->error = error;
        result->reason = reason_for(error);
    }
    result->failed |= error ? bit : 0;
    result->unsure |= error && delivery->is_sent ? bit : 0;
    pthread_mutex_lock(&route->sender->worker.lock);
    if (!delivery->refusal && route->tracks[delivery->message.slot].queued-- == route->sender->depth)
        room_review(route->sender);
    counters_frames(&route->counters, !error, error ? 0 : delivery->message.length, error != 0);
    if (!error)
        counters_timing(&route->counters, result->latency_ns, result->late & bit);
    pthread_mutex_unlock(&route->sender->worker.lock);
    frame->unfinished &= ~bit;
    if (!frame->unfinished)
        call_back(route->sender, frame);
}

/* ---- Waiting ---- */

static uint64_t longest_frame(const struct route *route, struct track *track, uint16_t stream)
{
    for (uint32_t i = 0; !track->knows_buffers && i < route->buffers_told; i++)
        if (route->buffers[i].stream == stream)
            track->buffer_bytes = greatest(track->buffer_bytes, route->buffers[i].length);
    track->knows_buffers = true;
    return track->buffer_bytes ? track->buffer_bytes : route->params.memory_bytes;
}

static void line_up(struct route *route, struct delivery *delivery, int error)
{
    struct track *track = &route->tracks[delivery->message.slot];

    if (delivery->refusal)
        error = delivery->refusal;
    else if (!error && delivery->message.length > longest_frame(route, track, delivery->message.stream))
        error = -EMSGSIZE;
    if (error) {
        finish(route, delivery, error);
        return;
    }
    if (STAILQ_EMPTY(&track->waiting))
        TAILQ_INSERT_TAIL(&route->waiting, track, entry);
    STAILQ_INSERT_TAIL(&track->waiting, delivery, entry);
    route->may_advance = true;
}

void deliveries_admit(struct via_sender *sender)
{
    pthread_mutex_lock(&sender->worker.lock);
    struct frame *frame = STAILQ_FIRST(&sender->submitted), *next;
    STAILQ_INIT(&sender->submitted);
    pthread_mutex_unlock(&sender->worker.lock);

    for (; frame; frame = next) {
        int error = frame_register(frame, sender->worker.domain);

        next = STAILQ_NEXT(frame, entry);
        for (uint32_t left = frame->unfinished, i; take_index(&left, &i);)
            line_up(sender->routes[i], &frame->deliveries[i], error);
    }
}

bool deliveries_are_pending(const struct route *route)
{
    for (const struct flight *flight = route->flights; flight < route->flights + LANES; flight++)
        if (flight->count)
            return true;
    return !TAILQ_EMPTY(&route->waiting);
}

static struct delivery *leave_track(struct route *route, struct track *track)
{
    struct delivery *delivery = STAILQ_FIRST(&track->waiting);

    STAILQ_REMOVE_HEAD(&track->waiting, entry);
    if (STAILQ_EMPTY(&track->waiting))
        TAILQ_REMOVE(&route->waiting, track, entry);
    return delivery;
}

/* Returns LANES if the frame has to wait until its stream may change lanes. */
static uint32_t choose_lane(const struct route *route, const struct track *track, bool large)
{
    uint32_t emptiest = EXPRESS_LANE + 1;

    if (track->flying && track->lane == EXPRESS_LANE)
        return large ? LANES : EXPRESS_LANE;
    if (track->flying)
        return large || track->flying == route->flights[track->lane].count ? track->lane : LANES;
    if (!large)
        return EXPRESS_LANE;
    for (uint32_t lane = emptiest; lane < LANES; lane++)
        if (route->flights[lane].bytes < route->flights[emptiest].bytes)
            emptiest = lane;
    return emptiest;
}

/* Small frames go to the far end, where they do not break up the room for large ones. */
static bool take_place(struct route *route, bool large, uint64_t length, struct span *place)
{
    uint64_t end = buffer_offset(&route->params, 0);

    return (large ? space_find_low(&route->room, place_bytes(length), end - SMALL_AREA_BYTES, place)
                  : space_find_high(&route->room, place_bytes(length), end, place)) &&
           space_take(&route->room, *place);
}

static bool take_buffer(struct route *route, struct delivery *delivery, struct span *place)
{
    for (uint32_t i = 0; i < route->buffers_told; i++) {
        const struct remote_buffer *buffer = &route->buffers[i];

        *place = (struct span){buffer_offset(&route->params, i), buffer_offset(&route->params, i + 1)};
        if (buffer->stream == delivery->message.stream && buffer->length >= delivery->message.length &&
            space_take(&route->room, *place)) {
            delivery->buffer = buffer;
            return true;
        }
    }
    return false;
}

static void hold(struct route *route, struct track *track, int64_t change, bool lost)
{
    track->held += (uint32_t)change;
    pthread_mutex_lock(&route->sender->worker.lock);
    route->sender->lost |= lost;
    sender_add_outstanding(route->sender, change);
    pthread_mutex_unlock(&route->sender->worker.lock);
}

static bool start_next(struct route *route, struct track *track)
{
    struct delivery *delivery = STAILQ_FIRST(&track->waiting);
    const struct format *format = delivery->frame->format;
    uint32_t format_length = format && format->version != track->format_told ? format->length : 0;
    uint32_t lane = choose_lane(route, track, is_large(delivery));
    struct span place;

    if (lane == LANES || track->held >= route->params.depth ||
        !(track->buffer_bytes
              ? take_buffer(route, delivery, &place)
              : take_place(route, is_large(delivery), delivery->message.length + format_length, &place)))
        return false;
    leave_track(route, track);
    hold(route, track, 1, false);
    track->flying++;
    track->lane = lane;
    track->format_told = format ? format->version : 0;
    delivery->message.offset = place.start;
    delivery->message.format_length = (uint16_t)format_length;
    STAILQ_INSERT_TAIL(&route->flights[lane].posting, delivery, entry);
    route->flights[lane].count++;
    route->flights[lane].bytes += delivery->message.length;
    route->sender->large_flying += is_large(delivery);
    return true;
}

/* ---- Flying ---- */

static void write_more(struct route *route, uint32_t lane, struct delivery *delivery, uint64_t left)
{
    struct via_piece pieces[REQUEST_PIECES];
    struct via_request request = {.op = VIA_OP_WRITE,
                                  .pieces = pieces,
                                  .remote_address =
                                      route->params.address + delivery->message.offset + delivery->written,
                                  .remote_key = route->params.key};
    uint64_t most = delivery->written ? WRITE_BYTES : FIRST_WRITE_BYTES;

    if (delivery->buffer && delivery->written < delivery->message.length) {
        request.remote_address = delivery->buffer->address + delivery->written;
        request.remote_key = delivery->buffer->key;
        left = delivery->message.length - delivery->written;
    } else if (delivery->buffer) {
        request.remote_address -= delivery->message.length; /* the format record has the unit to itself */
    }
    for (left = left < most ? left : most; left && request.piece_count < REQUEST_PIECES;) {
        const struct via_piece *piece = &delivery->frame->pieces[delivery->piece];
        uint32_t rest = piece->length - delivery->piece_offset, length = rest < left ? rest : (uint32_t)left;

        pieces[request.piece_count++] =
            (struct via_piece){(char *)piece->address + delivery->piece_offset, length, piece->key};
        delivery->piece += length == rest;
        delivery->piece_offset = length == rest ? 0 : delivery->piece_offset + length;
        delivery->written += length;
        left -= length;
    }
    lanes_post(&route->lanes, lane, &request);
}

/* Returns whether it posted anything. */
static bool post_next(struct route *route, uint32_t lane)
{
    struct flight *flight = &route->flights[lane];
    struct delivery *delivery = STAILQ_FIRST(&flight->posting);

    if (!delivery)
        return false;

    uint64_t left = delivery->message.length + delivery->message.format_length - delivery->written;
    if (!lanes_have_room(&route->lanes, lane, left ? 0 : 2))
        return false;
    if (left) {
        write_more(route, lane, delivery, left);
        return true;
    }
    STAILQ_REMOVE_HEAD(&flight->posting, entry);
    STAILQ_INSERT_TAIL(&flight->posted, delivery, entry);
    delivery->is_sent = true;
    route->lanes.at[lane].credit--; /* set aside for its timing */
    lanes_send(&route->lanes, lane, flight, &delivery->message);
    return true;
}

/* Streams take turns of one frame, so that they share the receiver's room. */
static void start_all(struct route *route)
{
    for (bool started = true; started;) {
        started = false;
        for (struct track *track = TAILQ_FIRST(&route->waiting), *next; track; track = next) {
            next = TAILQ_NEXT(track, entry);
            started |= start_next(route, track);
        }
    }
}

/* Posting may itself copy a write's bytes. So a call posts only one on each lane of large frames, and a small frame
 * that is submitted meanwhile gets its turn. */
void deliveries_advance(struct route *route)
{
    if (!route->may_advance || route->lanes.error)
        return;
    route->may_advance = false;

    bool was_idle = !route->sender->large_flying;
    start_all(route);
    for (int i = was_idle && route->sender->large_flying ? OPENING_POLLS : 0; i; i--)
        worker_poll(&route->sender->worker);
    while (post_next(route, EXPRESS_LANE)) {
    }
    for (uint32_t lane = EXPRESS_LANE + 1; lane < LANES; lane++)
        route->may_advance |= post_next(route, lane);
    lanes_give_credit(&route->lanes);
    if (route->may_advance)
        route->sender->moved_ns = read_clock_ns(CLOCK_MONOTONIC);
}

static struct delivery *leave_lane(struct route *route, struct flight *flight, struct deliveries *list)
{
    struct delivery *delivery = STAILQ_FIRST(list);

    STAILQ_REMOVE_HEAD(list, entry);
    flight->count--;
    flight->bytes -= delivery->message.length;
    route->tracks[delivery->message.slot].flying--;
    route->sender->large_flying -= is_large(delivery);
    return delivery;
}

static void land(struct route *route, struct flight *flight)
{
    struct delivery *delivery = leave_lane(route, flight, &flight->posted);
    struct frame *frame = delivery->frame;
    uint64_t latency_ns = frame->result.latency_ns = read_clock_ns(CLOCK_MONOTONIC) - frame->submitted_ns;
    bool late = latency_ns > frame->deadline_ns;
    uint32_t lane = (uint32_t)(flight - route->flights);

    frame->result.late |= (uint32_t)late << route->index;
    route->lanes.at[lane].credit++;
    /* The message that has just completed made the room. */
    if (lanes_have_room(&route->lanes, lane, 0))
        lanes_send(&route->lanes, lane, NULL,
                   &(struct message){.kind = MESSAGE_TIMING, .late = late, .latency_ns = latency_ns});
    finish(route, delivery, 0);
}

static bool take_room(struct route *route, const struct message *message)
{
    struct track *track = &route->tracks[message->slot];
    struct span room = {message->offset, message->offset + message->length};

    if (!(message->kind == MESSAGE_ROOM || (message->kind == MESSAGE_RELEASE && track->held)) ||
        (room.start | room.end) % PLACE_UNIT || room.end > arena_bytes(&route->params))
        return false;
    if (message->kind == MESSAGE_RELEASE)
        hold(route, track, -1, false);
    return space_give(&route->room, room);
}

static bool note_buffer(struct route *route, const struct message *message)
{
    if (route->buffers_told == route->params.buffer_count)
        return false;
    route->buffers[route->buffers_told++] =
        (struct remote_buffer){message->offset, message->length, message->key, message->stream};
    return true;
}

/* Only the receiver's answer says what room and buffers there may be. */
static bool take_message(struct route *route, const struct message *message)
{
    if (!route->answered)
        return false;
    return message->kind == MESSAGE_BUFFER ? note_buffer(route, message) : take_room(route, message);
}

void deliveries_complete(struct worker *worker, const struct via_completion *completion)
{
    struct route *route = via_qp_context(completion->qp);
    struct message message;
    enum lane_news news = lanes_read(&route->lanes, completion, &message);

    route->may_advance = true;
    if (news == LANE_MESSAGE && !take_message(route, &message))
        lanes_refuse(&route->lanes);
    else if (news == LANE_SENT && completion->id)
        land(route, (struct flight *)(uintptr_t)completion->id);
    else if (news == LANE_SENT && completion->qp != route->lanes.at[EXPRESS_LANE].qp)
        ((struct via_sender *)worker)->moved_ns = read_clock_ns(CLOCK_MONOTONIC);
}

void deliveries_abandon(struct route *route)
{
    int error = route->lanes.error == -ECANCELED ? -ECANCELED : -ECONNRESET;

    /* Some may have been accepted just before the route was known to be down. */
    deliveries_admit(route->sender);
    for (struct flight *flight = route->flights; flight < route->flights + LANES; flight++) {
        STAILQ_CONCAT(&flight->posted, &flight->posting);
        while (!STAILQ_EMPTY(&flight->posted))
            finish(route, leave_lane(route, flight, &flight->posted), error);
    }
    while (!TAILQ_EMPTY(&route->waiting))
        finish(route, leave_track(route, TAILQ_FIRST(&route->waiting)), error);
    for (struct track *track = route->tracks; track < route->tracks + VIA_STREAMS_MAX; track++) {
        track->format_told = track->buffer_bytes = 0;
        track->knows_buffers = false;
        if (track->held)
            hold(route, track, -(int64_t)track->held, !route->is_removed);
    }
    space_close(&route->room);
}
