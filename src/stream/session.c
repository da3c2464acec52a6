/* One sender's connection, on the receiver's thread: it checks what the sender says, and lends it room. */
#include <string.h>
#include <sys/mman.h>

#include "receiver.h"

enum { PREFAULT_FRAMES = 6, PREFAULT_BYTES_MAX = 256 << 20, PREFAULT_STEP_BYTES = 256 << 10 };

/* ---- Messages ---- */

/* Says where the frame and its record lie. Fails if that is out of bounds, but does not ask whether it was lent. */
static bool locate(const struct source *source, const struct message *message, struct arrival *arrival)
{
    uint64_t start = message->offset, first_buffer = buffer_offset(&source->params, 0);

    if (message->length > VIA_FRAME_BYTES_MAX || message->format_length > VIA_FORMAT_BYTES_MAX || start % PLACE_UNIT ||
        start >= arena_bytes(&source->params))
        return false;
    if (start < first_buffer) {
        arrival->place = (struct span){start, start + place_bytes(message->length + message->format_length)};
        if (arrival->place.end > first_buffer)
            return false;
        arrival->frame.data = source->arena + start;
        arrival->frame.format = message->format_length ? source->arena + start + message->length : NULL;
        return true;
    }

    const struct via_frame_buffer *buffer = &source->buffers[(start - first_buffer) / PLACE_UNIT].given;
    arrival->place = (struct span){start, start + PLACE_UNIT};
    arrival->frame.data = buffer->data;
    arrival->frame.format = message->format_length ? source->arena + start : NULL;
    return message->stream == buffer->stream && message->length <= buffer->length;
}

static bool take_frame(struct source *source, const struct message *message)
{
    struct via_receiver *receiver = source->receiver;
    struct inbound *inbound = &source->inbounds[message->slot];
    struct arrival arrival = {.frame = {.length = message->length,
                                        .stream = message->stream,
                                        .source = source->index,
                                        .timestamp_ns = message->timestamp_ns,
                                        .user_data = message->user_data,
                                        .sequence = message->sequence,
                                        .missed = message->sequence - inbound->sequence,
                                        .format_length = message->format_length},
                              .slot = message->slot,
                              .session = source->session,
                              .due_ns = read_clock_ns(CLOCK_MONOTONIC)};

    if (source->told_end.reason || message->sequence < inbound->sequence || message->sequence == UINT64_MAX ||
        inbound->held == source->params.depth || !locate(source, message, &arrival) ||
        !space_take(&source->lent, arrival.place))
        return false;
    if (receiver->delay_ns)
        arrival.due_ns = playout_schedule(&source->playout, message->slot, message->timestamp_ns, arrival.due_ns,
                                          receiver->delay_ns);
    inbound->sequence = message->sequence + 1;
    inbound->held++;
    if (message->sequence && message->offset < buffer_offset(&source->params, 0))
        source->largest = greatest(source->largest, message->length);

    struct arrival *kept = &source->arrivals[message->offset / PLACE_UNIT];
    pthread_mutex_lock(&receiver->worker.lock);
    *kept = arrival;
    counters_frames(&receiver->counters, 1, message->length, arrival.frame.missed);
    arrivals_queue(source, kept);
    return worker_leave(&receiver->worker, true);
}

static bool take_timing(struct via_receiver *receiver, const struct message *message)
{
    pthread_mutex_lock(&receiver->worker.lock);
    counters_timing(&receiver->counters, message->latency_ns, message->late);
    return worker_leave(&receiver->worker, true);
}

/* It is the sender that hangs up, once its last timings have come too. */
static bool take_end(struct source *source, const struct message *message)
{
    uint64_t sequences = 0;

    for (const struct inbound *inbound = source->inbounds; inbound < source->inbounds + VIA_STREAMS_MAX; inbound++)
        sequences += inbound->sequence;
    source->told_end =
        sequences == message->sequence
            ? (struct ending){0, "the sender has ended its streams"}
            : (struct ending){-ENODATA, "the sender has ended its streams, but their last frames failed"};
    return true;
}

static bool take_message(struct source *source, const struct message *message)
{
    switch (message->kind) {
    case MESSAGE_FRAME:
        return take_frame(source, message);
    case MESSAGE_TIMING:
        return take_timing(source->receiver, message);
    case MESSAGE_END:
        return take_end(source, message);
    default:
        return false;
    }
}

void session_complete(struct worker *worker, const struct via_completion *completion)
{
    struct source *source = via_qp_context(completion->qp);
    struct message message;

    (void)worker;
    if (lanes_read(&source->lanes, completion, &message) == LANE_MESSAGE && source->lanes.error != -EPROTO &&
        !take_message(source, &message))
        lanes_refuse(&source->lanes);
}

/* ---- Room ---- */

static bool say(struct source *source, const struct message *message)
{
    if (source->lane_count < LANES || !lanes_have_room(&source->lanes, EXPRESS_LANE, 1))
        return false;
    lanes_send(&source->lanes, EXPRESS_LANE, NULL, message);
    return true;
}

static bool tell_buffer(struct source *source, const struct own_buffer *buffer)
{
    return say(source, &(struct message){.kind = MESSAGE_BUFFER,
                                         .stream = buffer->given.stream,
                                         .offset = (uintptr_t)buffer->given.data,
                                         .length = buffer->given.length,
                                         .key = buffer->key});
}

static bool lend(struct source *source, enum message_kind kind, uint8_t slot, struct span room)
{
    struct message message = {
        .kind = (uint8_t)kind, .slot = slot, .offset = room.start, .length = room.end - room.start};

    if (!say(source, &message))
        return false;
    space_give(&source->lent, room);
    return true;
}

void session_lend(struct source *source)
{
    struct space *spare = &source->spare;

    while (source->buffers_told < source->params.buffer_count &&
           tell_buffer(source, &source->buffers[source->buffers_told]))
        source->buffers_told++;
    for (struct arrival *arrival; (arrival = TAILQ_FIRST(&source->to_return));) {
        if (arrival->session != source->session)
            space_give(spare, arrival->place);
        else if (lend(source, MESSAGE_RELEASE, arrival->slot, arrival->place))
            source->inbounds[arrival->slot].held--;
        else
            break;
        TAILQ_REMOVE(&source->to_return, arrival, entry);
    }
    while (spare->count && lend(source, MESSAGE_ROOM, 0, spare->spans[spare->count - 1]))
        spare->count--;
    lanes_give_credit(&source->lanes);
}

/* A frame takes three times as long when its pages are new. So a hiccup that spreads frames over more of the arena
 * would feed on itself, unless room for a few is ready. */
bool session_prefault(struct source *source)
{
    uint64_t next = source->prefaulted_bytes + PREFAULT_STEP_BYTES;

    if (next > PREFAULT_FRAMES * source->largest || next > PREFAULT_BYTES_MAX || next > source->params.memory_bytes)
        return false;
    madvise(source->arena + source->prefaulted_bytes, PREFAULT_STEP_BYTES, MADV_POPULATE_WRITE); /* only a wish */
    source->prefaulted_bytes = next;
    return true;
}

/* ---- Life ---- */

void session_begin(struct source *source)
{
    struct via_receiver *receiver = source->receiver;

    counters_connection(&receiver->counters, &receiver->worker, true);
    worker_tell(&receiver->worker, VIA_STREAM_CONNECTED, source->index, 0, NULL);
}

static void report_end(struct source *source)
{
    struct via_receiver *receiver = source->receiver;
    struct ending ending = {source->lanes.error == -EPROTO ? -EPROTO : -ECONNRESET, source->lanes.reason};

    if (source->told_end.reason && ending.error != -EPROTO)
        ending = source->told_end;
    source->lost_ns = source->told_end.reason ? 0 : read_clock_ns(CLOCK_MONOTONIC);
    counters_connection(&receiver->counters, &receiver->worker, false);
    arrivals_mark_end(source, ending);
    worker_tell(&receiver->worker, VIA_STREAM_DISCONNECTED, source->index, ending.error ? ending.error : -ESHUTDOWN,
                ending.reason);
}

void session_end(struct source *source)
{
    lanes_end(&source->lanes);
    for (size_t i = 0; i < source->lent.count; i++)
        space_give(&source->spare, source->lent.spans[i]);
    source->lent.count = 0;
    for (struct inbound *inbound = source->inbounds; inbound < source->inbounds + VIA_STREAMS_MAX; inbound++)
        inbound->held = 0;
    memset(&source->playout, 0, sizeof source->playout);
    source->session++;
    if (source->lane_count == LANES)
        report_end(source);
    source->told_end = (struct ending){0};
    source->lane_count = source->buffers_told = 0;
    source->lanes.error = 0;
}
