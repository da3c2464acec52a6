#include "lane.h"

#include "base/invariant.h"
#include "umem/copy.h"

#include <endian.h>
#include <string.h>

enum {
    RING_MIN = 4096,
    /* Enough to fill a GSO batch while another waits. More would only leave the cache, and delay other queue pairs. */
    BACKLOG_MAX = 128 << 10,
    ROOM_MIN = 512,
};

void send_buffer_init(struct send_buffer *buffer, struct budget *budget, uint32_t whole_bytes)
{
    *buffer = (struct send_buffer){
        .budget = budget, .limit = LANE_WINDOW_MIN, .spill_bytes = LANE_PREFIX_BYTES + whole_bytes};
}

/* The last bytes of a ring's memory stand in for its first, so that a packet that cannot be split fits anywhere. */
static size_t memory_bytes(const struct send_buffer *buffer, size_t capacity)
{
    return capacity ? capacity + buffer->spill_bytes : 0;
}

static size_t position(const struct send_buffer *buffer, uint64_t offset)
{
    return (offset - buffer->origin) & (buffer->capacity - 1);
}

static void release_ring(struct send_buffer *buffer)
{
    budget_free(buffer->budget, buffer->shared ? NULL : buffer->ring, memory_bytes(buffer, buffer->capacity));
    fabric_shared_buffer_put(buffer->shared);
    buffer->shared = NULL;
    buffer->ring = NULL;
    buffer->capacity = 0;
}

void send_buffer_free(struct send_buffer *buffer)
{
    release_ring(buffer);
    ranges_free(&buffer->lost);
    free(buffer->zero_copies);
    buffer->zero_copies = NULL;
    buffer->zero_copy_count = 0;
}

/* Moves to the smallest ring that holds `bytes`, if memory allows. */
static void resize(struct send_buffer *buffer, size_t bytes)
{
    size_t capacity = RING_MIN;
    while (capacity < bytes)
        capacity *= 2;
    if (capacity == buffer->capacity)
        return;
    uint8_t *ring =
        budget_allocate(buffer->budget, memory_bytes(buffer, buffer->capacity), memory_bytes(buffer, capacity));
    if (!ring)
        return;
    for (uint64_t offset = buffer->acked; offset < buffer->written;) {
        size_t from = position(buffer, offset), to = (offset - buffer->origin) & (capacity - 1);
        size_t length = least(buffer->written - offset, least(buffer->capacity - from, capacity - to));
        memcpy(ring + to, buffer->ring + from, length);
        offset += length;
    }
    release_ring(buffer);
    buffer->ring = ring;
    buffer->capacity = capacity;
}

void *send_buffer_reserve(struct send_buffer *buffer, size_t *length)
{
    if (buffer->written - buffer->sent >= BACKLOG_MAX)
        return NULL;
    size_t held = buffer->written - buffer->acked;
    /* The ring's end would cut a message in two, and those would leave by two system calls. */
    if (!held)
        buffer->origin = buffer->written;
    size_t wanted = held + lane_footprint(greatest(LINK_PACKET_MIN, least(*length, LINK_PACKET_MAX)));
    if (wanted > LANE_WINDOW_MIN && wanted > budget_share(buffer->budget, memory_bytes(buffer, buffer->capacity)))
        return NULL;
    if (wanted > buffer->capacity)
        resize(buffer, wanted);
    if (buffer->capacity - held < ROOM_MIN)
        return NULL;
    size_t start = position(buffer, buffer->written);
    size_t room = least(buffer->capacity - held, greatest(buffer->capacity - start, buffer->spill_bytes)) & ~(size_t)7;
    *length = least(room - LANE_PREFIX_BYTES, LINK_PACKET_MAX);
    return buffer->ring + start + LANE_PREFIX_BYTES;
}

void send_buffer_commit(struct send_buffer *buffer, size_t length)
{
    size_t start = position(buffer, buffer->written);
    size_t end = start + lane_footprint(length);
    uint64_t prefix = htole64(length);
    memcpy(buffer->ring + start, &prefix, sizeof prefix);
    if (length % 8)
        memset(buffer->ring + start + LANE_PREFIX_BYTES + length, 0, 8 - length % 8);
    if (end > buffer->capacity)
        memcpy(buffer->ring, buffer->ring + buffer->capacity, end - buffer->capacity);
    buffer->written += end - start;
    ASSERT(buffer->acked <= buffer->sent && buffer->written - buffer->acked <= buffer->capacity);
    buffer->peak = greatest(buffer->peak, buffer->written - buffer->acked);
}

bool send_buffer_zero_copy(struct send_buffer *buffer, const void *place, const struct link_zero_copy *payload)
{
    if ((const uint8_t *)place + payload->length > buffer->ring + buffer->capacity) /* it spills */
        return false;
    if (!buffer->zero_copies)
        buffer->zero_copies = malloc(LANE_ZERO_COPIES_MAX * sizeof *buffer->zero_copies);
    if (!buffer->zero_copies || buffer->zero_copy_count == LANE_ZERO_COPIES_MAX)
        return false;
    uint64_t start =
        buffer->written + (size_t)((const uint8_t *)place - buffer->ring) - position(buffer, buffer->written);
    buffer->zero_copies[buffer->zero_copy_count++] =
        (struct zero_copy_range){{start, start + payload->length}, payload->bytes, payload->umem, payload->owner};
    return true;
}

/* It may wrap, if the ring has shrunk since. Returns whether the bytes were still there. */
static bool copy_to_ring(struct send_buffer *buffer, const struct zero_copy_range *payload)
{
    bool is_whole = true;

    for (uint64_t offset = greatest(payload->range.start, buffer->acked); offset < payload->range.end;) {
        size_t length = least(payload->range.end - offset, buffer->capacity - position(buffer, offset));
        uint8_t *place = buffer->ring + position(buffer, offset);

        is_whole =
            is_whole && umem_read(payload->umem, place, payload->bytes + (offset - payload->range.start), length);
        if (!is_whole)
            memset(place, 0, length);
        offset += length;
    }
    return is_whole;
}

void send_buffer_copy_out(struct send_buffer *buffer, const void *owner)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < buffer->zero_copy_count; i++) {
        struct zero_copy_range payload = buffer->zero_copies[i];
        if (!payload.bytes || (owner && payload.owner != owner)) {
            buffer->zero_copies[kept++] = payload;
        } else if (!copy_to_ring(buffer, &payload)) {
            buffer->zero_copies[kept++] = (struct zero_copy_range){.range = payload.range};
            buffer->has_voids = true;
        }
    }
    buffer->zero_copy_count = kept;
}

void send_buffer_make_void(struct send_buffer *buffer)
{
    buffer->void_end = buffer->written;
    buffer->has_voids = true;
}

/* The index of the first zero-copy range that ends after `offset`, or the count. */
static uint32_t zero_copy_after(const struct send_buffer *buffer, uint64_t offset)
{
    uint32_t index = buffer->zero_copy_count;
    while (index && buffer->zero_copies[index - 1].range.end > offset)
        index--;
    return index;
}

struct range send_buffer_next(const struct send_buffer *buffer)
{
    return buffer->lost.count ? buffer->lost.at[0]
                              : (struct range){buffer->sent, least(buffer->written, buffer->limit)};
}

bool send_buffer_cut_void(const struct send_buffer *buffer, struct range *range)
{
    if (!buffer->has_voids)
        return false;
    if (range->start < buffer->void_end) {
        range->end = least(range->end, buffer->void_end);
        return true;
    }
    for (uint32_t index = zero_copy_after(buffer, range->start); index < buffer->zero_copy_count; index++) {
        struct range gone = buffer->zero_copies[index].range;

        if (buffer->zero_copies[index].bytes)
            continue;
        range->end = least(range->end, gone.start <= range->start ? gone.end : gone.start);
        return gone.start <= range->start;
    }
    return false;
}

bool send_buffer_take(struct send_buffer *buffer, struct range range)
{
    bool again = range.start < buffer->sent;
    if (again)
        ranges_remove_below(&buffer->lost, range.end);
    else
        buffer->sent = range.end;
    return again;
}

struct send_view send_buffer_view(const struct send_buffer *buffer, struct range range)
{
    uint32_t index = zero_copy_after(buffer, range.start);
    if (index < buffer->zero_copy_count) {
        const struct zero_copy_range *next = &buffer->zero_copies[index];
        if (next->range.start <= range.start && next->bytes)
            return (struct send_view){next->bytes + (range.start - next->range.start),
                                      least(range.end, next->range.end) - range.start, next->umem};
        range.end = least(range.end, next->range.start <= range.start ? next->range.end : next->range.start);
    }
    return (struct send_view){buffer->ring + position(buffer, range.start),
                              least(range.end - range.start, buffer->capacity - position(buffer, range.start)), NULL};
}

struct fabric_shared_buffer *send_buffer_share(struct send_buffer *buffer)
{
    if (!buffer->shared && (buffer->shared = malloc(sizeof *buffer->shared)))
        *buffer->shared = (struct fabric_shared_buffer){.memory = buffer->ring, .users = 1};
    return buffer->shared;
}

bool send_buffer_read(const struct send_buffer *buffer, struct range range, uint8_t *to)
{
    while (range.start < range.end) {
        struct send_view view = send_buffer_view(buffer, range);
        if (!umem_read(view.umem, to, view.bytes, view.length))
            return false;
        to += view.length;
        range.start += view.length;
    }
    return true;
}

void send_buffer_mark_lost(struct send_buffer *buffer, struct range range)
{
    range = (struct range){greatest(range.start, buffer->acked), least(range.end, buffer->sent)};
    if (!ranges_add(&buffer->lost, range)) {
        /* Too much to remember: send everything again. */
        buffer->lost.count = 0;
        buffer->sent = buffer->acked;
    }
}

void send_buffer_acknowledge(struct send_buffer *buffer, uint64_t received, uint64_t limit)
{
    buffer->limit = greatest(buffer->limit, greatest(limit, received));
    if (received <= buffer->acked)
        return;
    buffer->acked = received;
    buffer->sent = greatest(buffer->sent, received);
    ranges_remove_below(&buffer->lost, received);
    uint32_t done = zero_copy_after(buffer, received);
    buffer->zero_copy_count -= done;
    if (done)
        memmove(buffer->zero_copies, buffer->zero_copies + done, buffer->zero_copy_count * sizeof *buffer->zero_copies);
    buffer->has_voids &= received < buffer->written;
}

void send_buffer_trim(struct send_buffer *buffer)
{
    if (!buffer->peak)
        send_buffer_free(buffer);
    else if (buffer->peak <= buffer->capacity / 4)
        resize(buffer, 2 * buffer->peak);
    buffer->peak = buffer->written - buffer->acked;
}
