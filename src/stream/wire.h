/* What a sender and a receiver say to each other, in the byte order of x86-64 and arm64.
 *
 * The receiver lends ranges of one block of memory, its arena. The sender picks a place among them, writes a frame
 * there, and then names the place in a message. So a frame costs no round trip, and wakes the receiver only when it is
 * whole. Releasing it lends the range again.
 *
 * Each of the program's own buffers has one unit at the end of the arena, which stands for it: lending the unit lends
 * the buffer, and a frame that lies in the buffer names the unit as its place.
 *
 * A message is sent only when a receive is known to wait for it. Each lane starts with FIRST_RECEIVES at both ends, and
 * the immediate of every send says how many more its sender has posted. An empty send says only that. */
#pragma once

#include <stdbool.h>
#include <viaduct/stream.h>

enum {
    WIRE_MAGIC = 0x33525453, /* "STR3"; the digit is the version */
    LANES = 8,        /* queue pairs of a connection. They take turns, so frames on two do not wait for each other. */
    EXPRESS_LANE = 0, /* for small frames, and all that the receiver says */
    FIRST_RECEIVES = 8,
    PLACE_UNIT = 4096,
    SMALL_AREA_BYTES = 4 << 20, /* after the rest, where no large frame goes */
    DEPTH_MAX = 65536,
    BUFFERS_MAX = 4096, /* a sender looks through them for each frame */
};
#define MEMORY_BYTES_MAX (UINT64_C(64) << 30)

/* The greeting of each lane's call. */
struct hello {
    uint32_t magic, lane;
    uint64_t sender;  /* random, and the same across reconnections */
    uint64_t attempt; /* the same for the lanes of one connection */
};

/* The answer to it. */
struct receiver_params {
    uint32_t magic, key;
    uint64_t address;
    uint64_t memory_bytes;
    uint32_t depth;
    uint32_t busy; /* in a rejection: it has all the senders that it takes */
    uint64_t buffer_count;
};

enum message_kind {
    MESSAGE_FRAME = 1, /* follows the frame's writes on its lane */
    MESSAGE_TIMING,    /* follows its delivery, which only the sender can time */
    MESSAGE_ROOM,      /* from the receiver */
    MESSAGE_RELEASE,   /* the same, when the room was that of a frame of this connection */
    MESSAGE_BUFFER,    /* from the receiver, first of all, for each buffer in turn; `offset` is its address */
    MESSAGE_END,       /* from the sender, last of all; `sequence` is the sum of its streams' next ones */
};

struct message {
    uint8_t kind;
    uint8_t slot; /* the sender's index for `stream` */
    uint16_t stream;
    uint16_t format_length; /* the record lies right after the frame, or in its buffer's unit */
    uint16_t late;
    uint64_t offset, length; /* in the arena */
    uint64_t sequence, timestamp_ns, user_data;
    union {
        uint64_t latency_ns;
        uint32_t key; /* of a buffer */
    };
};

_Static_assert(VIA_STREAMS_MAX == UINT8_MAX + 1, "any slot that a peer names is within bounds");
_Static_assert((int)VIA_FORMAT_BYTES_MAX <= PLACE_UNIT, "a buffer's unit holds a format record");

/* Even an empty frame has a place, so that the arena bounds their number. */
static inline uint64_t place_bytes(uint64_t length)
{
    return length ? (length + PLACE_UNIT - 1) / PLACE_UNIT * PLACE_UNIT : PLACE_UNIT;
}

/* Where the unit of a buffer starts. Those of all come after the room for frames. */
static inline uint64_t buffer_offset(const struct receiver_params *params, uint64_t buffer)
{
    return place_bytes(params->memory_bytes + VIA_FORMAT_BYTES_MAX) + SMALL_AREA_BYTES + buffer * PLACE_UNIT;
}

static inline uint64_t arena_bytes(const struct receiver_params *params)
{
    return buffer_offset(params, params->buffer_count);
}
