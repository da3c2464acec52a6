/* A lane: a ring of cells with one writer and one reader, and a data area for the packets that outgrow a cell. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/sanitizers.h"
#include "shm.h"
#include "umem/copy.h"

#define SHM_IN_CELL UINT32_MAX

enum {
    WIDE_LANES_MAX = 24,       /* the pool: 12 MiB an engine */
    SHORT_PACKET_MAX = 2048,   /* longer copies are made in another way, which fetches no lines */
    EXPECTED_PACKET_MAX = 640, /* of a longer one, a polling reader would take lines that are still being written */
    CELLS_AHEAD = 6,
    STAGED_PART_MAX = LINK_PACKET_WHOLE,
    DRAIN_BYTES = 128 << 10, /* per lane and poll, so that completions show while a stream goes on */
};

/* Two NICs of one process see a ring at two addresses, so ThreadSanitizer is told of its order by the reader's slot. */
static char readers[LINK_ALL_SLOTS];

static const char corrupt[] = "the shared memory of the channel to the peer holds garbage";

/* Even a narrow lane takes any datagram. */
static uint32_t narrow_packet_bytes(const struct shm_channel *channel)
{
    return link_whole_bytes(channel->base.link->host) + 2 * SHM_LINE;
}

/* How much of its data area a quiet lane touches. */
static uint32_t narrow_bytes(const struct shm_channel *channel)
{
    return 2 * (narrow_packet_bytes(channel) + SHM_LINE);
}

void shm_rings_attach(struct shm_channel *channel, int side, int peer_side)
{
    struct shm_channel_memory *memory = channel->memory;

    channel->ours = &memory->sides[side];
    channel->theirs = &memory->sides[peer_side];
    for (int lane = 0; lane < LANES; lane++) {
        channel->senders[lane] = (struct shm_sender){.ring = &channel->theirs->incoming[lane],
                                                     .data = memory->data[peer_side][lane],
                                                     .capacity = narrow_bytes(channel)};
        channel->receivers[lane] = (struct shm_receiver){.cell = channel->ours->incoming[lane].cells,
                                                         .ring = &channel->ours->incoming[lane],
                                                         .data = memory->data[side][lane]};
    }
}

static void refresh(struct shm_channel *channel, struct shm_sender *sender)
{
    /* Acquire pairs with the release in drain_lane(): the reader is done with a packet before we overwrite it. */
    uint64_t consumed = atomic_load_explicit(&sender->ring->consumed, memory_order_acquire);

    if (channel->hung_up)
        sender->consumed = sender->produced; /* answers to its last requests must not hold those up */
    else if (consumed - sender->consumed <= sender->produced - sender->consumed)
        sender->consumed = consumed;
    else
        shm_channel_break(channel, -EPROTO, corrupt);
}

bool shm_lane_is_consumed(struct shm_channel *channel, enum link_lane lane)
{
    struct shm_sender *sender = &channel->senders[lane];

    if (sender->consumed != sender->produced)
        refresh(channel, sender);
    return sender->consumed == sender->produced;
}

static bool widen(struct shm_channel *channel, struct shm_sender *sender)
{
    struct shm_link *link = shm_link_of(channel->base.link);

    if (sender->capacity == SHM_WIDE_BYTES)
        return true;
    if (link->wide_lanes == WIDE_LANES_MAX)
        return false;
    link->wide_lanes++;
    sender->capacity = SHM_WIDE_BYTES;
    return true;
}

/* Gives the pages of wide lanes back, if they have carried nothing since the last call. */
void shm_narrow(struct shm_channel *channel)
{
    for (enum link_lane lane = 0; lane < LANES; lane++) {
        struct shm_sender *sender = &channel->senders[lane];
        bool idle = sender->last_used == sender->produced;

        sender->last_used = sender->produced;
        if (sender->capacity != SHM_WIDE_BYTES || !idle || !shm_lane_is_consumed(channel, lane))
            continue;
        madvise(sender->data, SHM_WIDE_BYTES, MADV_REMOVE);
        sender->capacity = narrow_bytes(channel);
        sender->head = 0;
        shm_link_of(channel->base.link)->wide_lanes--;
    }
}

void shm_rings_detach(struct shm_channel *channel)
{
    for (enum link_lane lane = 0; lane < LANES; lane++)
        if (channel->senders[lane].capacity == SHM_WIDE_BYTES)
            shm_link_of(channel->base.link)->wide_lanes--;
}

static uint32_t whole_lines(size_t bytes)
{
    return (uint32_t)(bytes + SHM_LINE - 1) & ~(uint32_t)(SHM_LINE - 1);
}

ALWAYS_INLINE void *offer_cell(struct shm_sender *sender, size_t *length)
{
    sender->fills_cell = *length > LINK_PACKET_MIN;
    *length = SHM_CELL_PACKET;
    sender->offered = SHM_IN_CELL;
    /* A stream would otherwise wait for each cell's line in turn. The reader is not looking at that one yet. */
    if (sender->produced - sender->consumed < SHM_CELLS - CELLS_AHEAD)
        __builtin_prefetch(&sender->ring->cells[(sender->produced + CELLS_AHEAD) % SHM_CELLS], 1);
    return sender->ring->cells[sender->produced % SHM_CELLS].packet;
}

static void *offer(struct shm_sender *sender, size_t *length)
{
    if (sender->produced - sender->consumed == SHM_CELLS)
        return NULL;
    if (*length <= SHM_CELL_PACKET)
        return offer_cell(sender, length);

    uint32_t bytes = whole_lines(*length);
    uint32_t head = sender->head;
    uint32_t tail = head;
    if (sender->consumed != sender->produced)
        tail = (uint32_t)sender->start_lines[sender->consumed % SHM_CELLS] * SHM_LINE;

    /* The head never catches up with the tail, so that they meet only when the area is empty. */
    if (head < tail ? head + bytes < tail : head + bytes <= sender->capacity)
        sender->offered = head;
    else if (head >= tail && bytes < tail)
        sender->offered = 0;
    else
        return NULL;
    *length = bytes;
    return sender->data + sender->offered;
}

static void *find_room(struct shm_channel *channel, struct shm_sender *sender, size_t *length)
{
    if (!channel->status)
        return NULL;
    if (*length > narrow_packet_bytes(channel)) {
        size_t most = widen(channel, sender) ? LINK_PACKET_MAX : narrow_packet_bytes(channel);
        *length = *length < most ? *length : most;
    }

    void *room = offer(sender, length);
    if (room)
        return room;
    refresh(channel, sender);
    room = offer(sender, length);
    if (!room && *length > SHM_CELL_PACKET && widen(channel, sender))
        room = offer(sender, length);
    if (room || atomic_load_explicit(&channel->ours->starved, memory_order_relaxed))
        return room;

    /* Sequentially consistent, so that the look that follows cannot pass it. */
    atomic_exchange(&channel->ours->starved, true);
    refresh(channel, sender);
    return offer(sender, length);
}

static uint32_t copy_hint_of(const struct shm_channel *channel)
{
    return channel->bypass.is_on ? UNCACHED_FROM : 0;
}

/* The lines of the data area are in the reader's cache. A long memcpy() overwrites them without fetching them,
 * several times faster than short ones can. So a long packet of small parts is put together in private, and then
 * copied. Lines that are written piecemeal are all prefetched now, since each would otherwise hold up the copy
 * behind it. */
static __attribute__((noinline)) void *reserve_slowly(struct shm_channel *channel, enum link_lane lane, size_t *length,
                                                      size_t part)
{
    struct shm_sender *sender = &channel->senders[lane];
    uint8_t *room = find_room(channel, sender, length);

    if (!room)
        return NULL;
    sender->staged = *length > SHORT_PACKET_MAX && part <= STAGED_PART_MAX && part < *length / 2;
    channel->base.copy_hint = *length > SHORT_PACKET_MAX && !sender->staged ? copy_hint_of(channel) : 0;
    if (*length <= SHORT_PACKET_MAX) {
        for (size_t at = 0; at < *length; at += SHM_LINE)
            __builtin_prefetch(room + at, 1);
        return room;
    }
    __builtin_prefetch(&sender->ring->cells[(sender->produced + 1) % SHM_CELLS], 1);
    if (sender->staged)
        return shm_link_of(channel->base.link)->stages[lane];
    for (size_t at = 0; at <= *length; at += whole_lines(part + 1)) /* the headers between the parts */
        __builtin_prefetch(room + at, 1);
    return room;
}

void *shm_reserve(struct link_channel *base, enum link_lane lane, size_t *length, size_t part)
{
    struct shm_channel *channel = shm_channel_of(base);
    struct shm_sender *sender = &channel->senders[lane];

    if (*length <= SHM_CELL_PACKET && channel->status && sender->produced - sender->consumed < SHM_CELLS)
        return offer_cell(sender, length);
    return reserve_slowly(channel, lane, length, part);
}

/* Taking the next cell from the reader, who polls it, is half of a message's latency. Started now, it overlaps with
 * the program's making the message. Too early, and the reader takes it back: so only if the last packet was small. */
void shm_prefetch_cell(const struct shm_sender *sender)
{
    const struct shm_cell *cell = &sender->ring->cells[sender->produced % SHM_CELLS];

    if (sender->offered != SHM_IN_CELL)
        return;
    __builtin_prefetch(cell, 1);
    if (sender->fills_cell)
        __builtin_prefetch(cell->packet + LINK_PACKET_MIN, 1);
}

ALWAYS_INLINE void publish(struct shm_sender *sender, uint32_t start, uint64_t fields)
{
    uint64_t position = sender->produced++;

    sender->start_lines[position % SHM_CELLS] = (uint16_t)(start / SHM_LINE);
    /* Release pairs with the acquire in locate(): whoever sees the header also sees the packet. */
    atomic_store_explicit(&sender->ring->cells[position % SHM_CELLS].header,
                          (uint64_t)shm_lap(position) << SHM_LAP_SHIFT | fields, memory_order_release);
}

static __attribute__((noinline)) void commit_data(struct link_channel *base, enum link_lane lane, size_t length)
{
    struct shm_channel *channel = shm_channel_of(base);
    struct shm_sender *sender = &channel->senders[lane];
    uint32_t start = sender->offered;

    if (sender->staged)
        copy_run(sender->data + start, shm_link_of(base->link)->stages[lane], whole_lines(length),
                 copy_hint_of(channel));
    sender->head = start + whole_lines(length);
    publish(sender, start, (uint64_t)(start / SHM_LINE + 1) << SHM_PLACE_SHIFT | length);
    if (length > SHORT_PACKET_MAX && bypass_count(&channel->bypass, length))
        bypass_decide(&channel->bypass, base->link->host->now_ns(base->link->host));
}

void shm_commit(struct link_channel *base, enum link_lane lane, size_t length)
{
    struct shm_sender *sender = &shm_channel_of(base)->senders[lane];

    TELL_TSAN(release, &readers[base->address.slot]);
    if (sender->offered == SHM_IN_CELL)
        publish(sender, sender->head, length);
    else
        commit_data(base, lane, length);
}

/* Returns NULL unless the header is this lap's, and names bytes that lie within the lane. */
ALWAYS_INLINE const void *locate(struct shm_receiver *receiver, size_t *length)
{
    const struct shm_cell *cell = receiver->cell;
    uint64_t header = atomic_load_explicit(&cell->header, memory_order_acquire);
    size_t place = (header >> SHM_PLACE_SHIFT & SHM_FIELD_MASK) * SHM_LINE;

    *length = header & SHM_FIELD_MASK;
    if (UNLIKELY((uint32_t)(header >> SHM_LAP_SHIFT) != receiver->stale_lap + 1))
        return NULL;
    receiver->expected_bytes = 0;
    if (!place)
        return *length <= SHM_CELL_PACKET ? cell->packet : NULL;
    if (place - SHM_LINE + *length > SHM_WIDE_BYTES)
        return NULL;

    const uint8_t *packet = receiver->data + place - SHM_LINE;
    if (*length <= LINK_PACKET_WHOLE) /* small frames would otherwise miss the cache one line after another */
        shm_prefetch(packet, *length);
    if (*length <= EXPECTED_PACKET_MAX) {
        receiver->expected = packet + whole_lines(*length);
        receiver->expected_bytes = (uint32_t)*length;
    }
    return packet;
}

ALWAYS_INLINE bool drain_lane(struct shm_channel *channel, enum link_lane lane)
{
    struct shm_receiver *receiver = &channel->receivers[lane];
    struct link_host *host = channel->base.link->host;
    uint64_t first = receiver->consumed;
    size_t bytes = 0;

    if (!shm_has_packet(receiver))
        return false;
    do {
        size_t length;
        const void *packet = locate(receiver, &length);

        TELL_TSAN(acquire, &readers[channel->base.link->slot]);
        enum link_verdict verdict = packet ? host->received(&channel->base, lane, packet, length) : LINK_MALFORMED;

        if (UNLIKELY(verdict != LINK_CONSUMED)) {
            if (verdict == LINK_MALFORMED)
                shm_channel_break(channel, -EPROTO, corrupt);
            break;
        }
        atomic_store_explicit(&receiver->ring->consumed, ++receiver->consumed, memory_order_release);
        receiver->cell = &receiver->ring->cells[receiver->consumed % SHM_CELLS];
        receiver->stale_lap += receiver->consumed % SHM_CELLS == 0;
        bytes += length + DRAIN_BYTES / SHM_CELLS;
    } while (bytes < DRAIN_BYTES && shm_has_packet(receiver));
    if (lane == LANE_REQUEST)
        host->paused(&channel->base);
    return receiver->consumed != first;
}

bool shm_drain(struct shm_channel *channel)
{
    bool consumed = drain_lane(channel, LANE_RESPONSE);

    return (!channel->error && drain_lane(channel, LANE_REQUEST)) || consumed;
}
