/* Moving bytes into and out of a program's memory, once protection.h has allowed it. */
#ifndef VIADUCT_COPY_H
#define VIADUCT_COPY_H

#include <stdatomic.h>
#include <string.h>

#include "wire.h"

/* `message_length` says whether the bytes can still be in a cache when the rest has arrived. */
void copy_long(void *to, const void *from, size_t length, size_t message_length);

/* A call costs more than a short copy does. */
ALWAYS_INLINE void copy_bytes(void *to, const void *from, size_t length, size_t message_length)
{
    uint8_t *out = to;
    const uint8_t *in = from;

    if (length > 16) {
        copy_long(to, from, length, message_length);
    } else if (length >= 8) {
        memcpy(out, in, 8);
        memcpy(out + length - 8, in + length - 8, 8);
    } else if (length >= 4) {
        memcpy(out, in, 4);
        memcpy(out + length - 4, in + length - 4, 4);
    } else if (length) {
        out[0] = in[0];
        out[length / 2] = in[length / 2];
        out[length - 1] = in[length - 1];
    }
}

/* Walks through a message that lies in pieces. */
struct walk {
    const struct via_piece *piece;
    uint32_t offset; /* from that piece's start, and maybe beyond its end */
};

/* The next run of at most `length` bytes, of which the pieces must have at least one left. */
static inline struct iovec walk_next(struct walk *walk, uint32_t length)
{
    while (walk->offset >= walk->piece->length)
        walk->offset -= walk->piece++->length;

    uint32_t left = walk->piece->length - walk->offset;
    uint32_t part = left < length ? left : length;
    struct iovec run = {(uint8_t *)walk->piece->address + walk->offset, part};
    walk->offset += part;
    return run;
}

void gather_pieces(void *to, struct walk from, uint32_t length, uint32_t message_length);
void scatter_pieces(struct walk to, const void *from, uint32_t length, uint32_t message_length);

/* Both copy `length` bytes, from `offset` on, of a message that lies in pieces: usually in one. */
ALWAYS_INLINE void gather(void *to, const struct via_piece *pieces, uint32_t offset, uint32_t length,
                          uint32_t message_length)
{
    if (length && offset + length <= pieces->length)
        copy_bytes(to, (const uint8_t *)pieces->address + offset, length, message_length);
    else if (length)
        gather_pieces(to, (struct walk){pieces, offset}, length, message_length);
}

ALWAYS_INLINE void scatter(const struct via_piece *pieces, uint32_t offset, const void *from, uint32_t length,
                           uint32_t message_length)
{
    if (length && offset + length <= pieces->length)
        copy_bytes((uint8_t *)pieces->address + offset, from, length, message_length);
    else if (length)
        scatter_pieces((struct walk){pieces, offset}, from, length, message_length);
}

/* Programs spin on the last byte or word of a write, and then read the rest. So its tail, the part within its last
 * aligned 8 bytes, is stored after all else. */
static inline uint32_t tail_length(uint64_t address, uint32_t length)
{
    uint32_t tail = (uint32_t)((address + length - 1) % 8) + 1;

    return tail < length ? tail : length;
}

static inline void store_tail(void *to, const void *from, uint32_t length)
{
    if (length == sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, from, sizeof word);
        atomic_store_explicit((_Atomic uint64_t *)to, word, memory_order_release);
    } else if (length == sizeof(uint32_t) && (uintptr_t)to % sizeof(uint32_t) == 0) {
        uint32_t word;
        memcpy(&word, from, sizeof word);
        atomic_store_explicit((_Atomic uint32_t *)to, word, memory_order_release);
    } else {
        for (uint32_t i = 0; i < length; i++)
            atomic_store_explicit((_Atomic uint8_t *)to + i, ((const uint8_t *)from)[i], memory_order_release);
    }
}

/* With the processor's own atomics, so that they also hold against the program's, and against other NICs'. */
static inline uint64_t apply_atomic(unsigned op, void *word, struct frame_operands operands)
{
    if (op == VIA_OP_FETCH_ADD)
        return atomic_fetch_add((_Atomic uint64_t *)word, operands.operand);
    atomic_compare_exchange_strong((_Atomic uint64_t *)word, &operands.compare, operands.operand);
    return operands.compare;
}

#endif
