/* The two ends of a lane: a byte stream of packets, each after an 8-byte prefix that gives its length, and padded to a
 * multiple of 8. Offsets count the stream's bytes from 0 and never wrap. Buffers exist only while they are in use. */
#pragma once

#include "carrier.h"
#include "link/link.h"
#include "ranges.h"

#include <stddef.h>

enum {
    LANE_PREFIX_BYTES = 8,
    LANE_WINDOW_MIN = 128 << 10, /* what a lane may always hold, whatever the budget; also its first window */
    LANE_BUDGET_BYTES = 512 << 20,
    LANE_ZERO_COPIES_MAX = 64, /* enough for a LAN's window; the rest of a larger one is copied */
};

/* The memory of all of a link's send buffers, or receive buffers, that are larger than LANE_WINDOW_MIN. */
struct budget {
    size_t bytes;
    uint32_t holders;
};

/* The largest buffer, a power of two, that a lane may have in the place of one of `own_bytes`. */
size_t budget_share(const struct budget *budget, size_t own_bytes);
/* Memory to take the place of a buffer of `old_bytes`, or NULL if it cannot be had. */
void *budget_allocate(struct budget *budget, size_t old_bytes, size_t bytes);
void budget_free(struct budget *budget, void *memory, size_t bytes);

static inline size_t lane_footprint(size_t packet_length)
{
    return LANE_PREFIX_BYTES + ((packet_length + 7) & ~(size_t)7);
}

/* Bytes of the stream that lie in the program's memory, and are read from there for each transmission. Their place
 * in the ring stays free, in case the program gets its memory back before the peer has acknowledged them. */
struct zero_copy_range {
    struct range range;
    const uint8_t *bytes; /* NULL if they were gone by the time of the copy-out. Their place then has zeroes. */
    const struct umem *umem;
    const void *owner;
};

/* A ring of the bytes that the peer may yet need. acked <= sent <= written. */
struct send_buffer {
    struct budget *budget;
    uint8_t *ring;
    struct fabric_shared_buffer *shared; /* of the ring, or NULL */
    size_t capacity;                     /* a power of two, or 0 */
    size_t peak;                         /* the most that it has held since send_buffer_trim() */
    uint64_t origin;                     /* an offset that lies at the ring's start */
    uint64_t acked, sent, written;
    uint64_t limit;     /* the peer takes nothing from here on */
    uint64_t void_end;  /* all before this is void */
    bool has_voids;     /* that, or a zero-copy range, may be */
    struct ranges lost; /* to be sent again */
    /* In the stream's order, and none wholly below `acked`. Room for LANE_ZERO_COPIES_MAX, or NULL. */
    struct zero_copy_range *zero_copies;
    uint32_t zero_copy_count;
    uint32_t spill_bytes; /* of memory past the ring's end */
};

/* `whole_bytes` is the longest packet that cannot be split. */
void send_buffer_init(struct send_buffer *buffer, struct budget *budget, uint32_t whole_bytes);
void send_buffer_free(struct send_buffer *buffer);
/* As link_ops has them. */
void *send_buffer_reserve(struct send_buffer *buffer, size_t *length);
void send_buffer_commit(struct send_buffer *buffer, size_t length);
bool send_buffer_zero_copy(struct send_buffer *buffer, const void *place, const struct link_zero_copy *payload);
/* With an `owner` of NULL, everybody's. */
void send_buffer_copy_out(struct send_buffer *buffer, const void *owner);
/* The bytes that should go next; empty if none may. */
struct range send_buffer_next(const struct send_buffer *buffer);
/* Makes all that has been committed void. */
void send_buffer_make_void(struct send_buffer *buffer);
/* Shortens `range` so that all of it is void or none, and returns which. */
bool send_buffer_cut_void(const struct send_buffer *buffer, struct range *range);
/* Notes that the start of send_buffer_next() has gone. Returns whether it had gone before. */
bool send_buffer_take(struct send_buffer *buffer, struct range range);
/* Where some of the stream lies. */
struct send_view {
    const uint8_t *bytes;
    size_t length;
    const struct umem *umem; /* through which to read it, or NULL */
};

/* As much of the start of `range` as is in one piece. */
struct send_view send_buffer_view(const struct send_buffer *buffer, struct range range);
/* Lets a view outlive the ring, in a send buffer that has no zero-copy ranges. Its bytes change only once the peer has
 * them, and so ignores them. NULL for want of memory. */
struct fabric_shared_buffer *send_buffer_share(struct send_buffer *buffer);
/* False if a zero-copy range could not be read: copy them all out, and try again. */
bool send_buffer_read(const struct send_buffer *buffer, struct range range, uint8_t *to);
void send_buffer_mark_lost(struct send_buffer *buffer, struct range range);
/* `received` is at most `written`. */
void send_buffer_acknowledge(struct send_buffer *buffer, uint64_t received, uint64_t limit);
/* Gives back the memory that has not been needed since the last call. */
void send_buffer_trim(struct send_buffer *buffer);

/* A buffer that slides along the stream, so that every packet is in one piece. base <= consumed <= received. */
struct receive_buffer {
    struct budget *budget;
    uint8_t *memory; /* starts at `base` */
    size_t capacity, peak;
    uint64_t base, consumed, received;
    struct ranges early; /* held, past a gap at `received` */
    struct ranges voids; /* none below `consumed` */
};

void receive_buffer_init(struct receive_buffer *buffer, struct budget *budget);
void receive_buffer_free(struct receive_buffer *buffer);
/* How many bytes past `received` the peer may send. */
uint32_t receive_buffer_window(const struct receive_buffer *buffer);
/* Where `range` goes, if there is room already and nothing of value there, else NULL. It changes nothing, so a datagram
 * can be decrypted there before it is known to be authentic. */
uint8_t *receive_buffer_space_for(const struct receive_buffer *buffer, struct range range);
/* Takes the bytes of `range`, which may lie at receive_buffer_space_for() already. False if there is no room. */
bool receive_buffer_store(struct receive_buffer *buffer, struct range range, const uint8_t *bytes);
/* Before receive_buffer_store(), for bytes that came as void. False if there is no room. */
bool receive_buffer_mark_void(struct receive_buffer *buffer, struct range range);
/* Whether every byte of `range` has been here before. */
bool receive_buffer_has(const struct receive_buffer *buffer, struct range range);
/* Finds the next packet and returns its length; or 0 if it is not all here, or -1 if its prefix is malformed. */
int receive_buffer_peek(const struct receive_buffer *buffer, const void **packet);
bool receive_buffer_is_void(const struct receive_buffer *buffer, size_t length);
void receive_buffer_consume(struct receive_buffer *buffer, size_t length);
void receive_buffer_trim(struct receive_buffer *buffer);
