/* Moving bytes into and out of a program's memory, once its mkey has allowed it. Each copy returns false if that memory
 * has gone since it was registered, and then sets dma->violation. Part of it may have been made. */
#pragma once

#include "base/sanitizers.h"
#include "bounds.h"
#include "mkey.h"
#include "umem/copy.h"

/* Each engine has one, under its lock. */
struct dma {
    struct accessor accessor;
    const struct mkey_table *mkeys;
    struct via_nic *nic;
    enum violation violation;              /* why pieces_resolve(), or a copy, last failed */
    struct via_piece violating_piece;      /* and on what */
    struct via_piece resolved[PIECES_MAX]; /* pieces_resolve()'s last result, unless that was its argument */
};

const struct via_piece *pieces_resolve_slowly(struct dma *dma, uint32_t domain, unsigned right,
                                              const struct via_piece *pieces, uint32_t length);

/* Checks the first `length` bytes of a list of pieces, which must be that long, and returns pieces that say where they
 * lie; good until the next call. On failure returns NULL, and sets dma->violation. */
ALWAYS_INLINE const struct via_piece *pieces_resolve(struct dma *dma, uint32_t domain, unsigned right,
                                                     const struct via_piece *pieces, uint32_t length)
{
    if (length && length <= pieces->length &&
        !mkey_check(mkey_find(dma->mkeys, pieces->key), pieces->key, domain, right | MKEY_PLAIN,
                    (uintptr_t)pieces->address, length))
        return pieces;
    return pieces_resolve_slowly(dma, domain, right, pieces, length);
}

/* For memory that cannot fault. A call costs more than a short copy does. */
ALWAYS_INLINE void copy_bytes(void *to, const void *from, size_t length)
{
    uint8_t *out = to;
    const uint8_t *in = from;

    if (length > 16) {
        memcpy(to, from, length);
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

enum copy_way {
    COPY_OUT = 0, /* of the program's memory */
    COPY_IN = 1 << 0,
    COPY_IN_ORDER = 1 << 1, /* with either, for a write: its tail comes last */
};

/* As umem_access(), for the memory of a key, which is 0 for an inline request's own bytes. */
bool access_memory(struct dma *dma, uint32_t key, bool writing, guarded_function *function, void *to, const void *from,
                   uint32_t length, size_t detail);
bool copy_slowly(struct dma *dma, uint32_t key, unsigned way, void *to, const void *from, uint32_t length,
                 uint32_t message_length);

/* `length` is not 0. `key` is a pointer so that only the slow path loads it. */
ALWAYS_INLINE bool copy_memory(struct dma *dma, const uint32_t *key, unsigned way, void *to, const void *from,
                               uint32_t length, uint32_t message_length)
{
    struct accessor *accessor = &dma->accessor;

    if (UNLIKELY(!accessor_enter_quickly(accessor) ||
                 !(way & COPY_IN_ORDER ? copy_in_place_in_order(accessor, to, from, length, message_length)
                                       : copy_in_place(accessor, to, from, length, message_length))))
        return copy_slowly(dma, *key, way, to, from, length, message_length);
    accessor_leave(accessor);
    return true;
}

/* Walks through a message that lies in pieces. */
struct walk {
    const struct via_piece *piece;
    uint32_t offset; /* from that piece's start, and maybe beyond its end */
};

/* The next run of at most `length` bytes, of which the pieces must have at least one left. It lies in walk->piece. */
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

bool gather_pieces(struct dma *dma, void *to, struct walk from, uint32_t length, uint32_t message_length);
bool scatter_pieces(struct dma *dma, struct walk to, const void *from, uint32_t length, uint32_t message_length);

/* Both copy `length` bytes, from `offset` on, of a message that lies in pieces: usually in one. */
ALWAYS_INLINE bool gather(struct dma *dma, void *to, const struct via_piece *pieces, uint32_t offset, uint32_t length,
                          uint32_t message_length)
{
    if (UNLIKELY(!length || offset + length > pieces->length))
        return gather_pieces(dma, to, (struct walk){pieces, offset}, length, message_length);
    return copy_memory(dma, &pieces->key, COPY_OUT, to, (const uint8_t *)pieces->address + offset, length,
                       message_length);
}

ALWAYS_INLINE bool scatter(struct dma *dma, const struct via_piece *pieces, uint32_t offset, const void *from,
                           uint32_t length, uint32_t message_length)
{
    if (UNLIKELY(!length || offset + length > pieces->length))
        return scatter_pieces(dma, (struct walk){pieces, offset}, from, length, message_length);
    return copy_memory(dma, &pieces->key, COPY_IN, (uint8_t *)pieces->address + offset, from, length, message_length);
}

/* With the processor's own atomics, so that they also hold against the program's, and against other NICs'. */
WITHOUT_TSAN static inline uint64_t apply_atomic(unsigned op, void *word, struct atomic_operands operands)
{
    uint64_t old = operands.compare;

    TELL_TSAN(release, word);
    if (op == VIA_OP_FETCH_ADD)
        old = atomic_fetch_add((_Atomic uint64_t *)word, operands.operand);
    else
        atomic_compare_exchange_strong((_Atomic uint64_t *)word, &old, operands.operand);
    TELL_TSAN(acquire, word);
    return old;
}

/* The same on the memory of a key. The old value replaces operands->operand. */
bool apply_atomic_at(struct dma *dma, uint32_t key, unsigned op, void *word, struct atomic_operands *operands);

/* A card places a write only after all that came before it, and a program may spin on any of its bytes. */
ALWAYS_INLINE void order_after_earlier_writes(void)
{
#if defined(__x86_64__)
    atomic_signal_fence(memory_order_release);
#else
    atomic_thread_fence(memory_order_release);
#endif
}
