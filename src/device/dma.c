#include "dma.h"

#include "region.h"

/* Whether the pieces are good as they stand. */
static bool are_plain(const struct dma *dma, uint32_t domain, unsigned right, const struct via_piece *piece,
                      uint32_t length)
{
    for (uint64_t checked = 0; checked < length; checked += piece++->length)
        if (mkey_check(mkey_find(dma->mkeys, piece->key), piece->key, domain, right | MKEY_PLAIN,
                       (uintptr_t)piece->address, piece->length))
            return false;
    return true;
}

const struct via_piece *pieces_resolve_slowly(struct dma *dma, uint32_t domain, unsigned right,
                                              const struct via_piece *pieces, uint32_t length)
{
    if (are_plain(dma, domain, right, pieces, length))
        return pieces;
    for (uint32_t i = 0; length; i++) {
        const struct mkey *mkey = mkey_find(dma->mkeys, pieces[i].key);
        uint64_t address = (uintptr_t)pieces[i].address;
        uint32_t part = pieces[i].length < length ? pieces[i].length : length;

        dma->resolved[i] = (struct via_piece){(void *)(uintptr_t)(address + mkey->shift), part, pieces[i].key};
        length -= part;
        if (!part)
            continue;
        bool is_window = mkey->domain && !(mkey->access & MKEY_REGION);
        dma->violating_piece = (struct via_piece){pieces[i].address, part, pieces[i].key};
        dma->violation = is_window ? VIOLATION_KEY : mkey_check(mkey, pieces[i].key, domain, right, address, part);
        if (!dma->violation)
            dma->violation = mkey_probe(dma->nic, mkey, address, part, right);
        if (dma->violation)
            return NULL;
    }
    return dma->resolved;
}

bool access_memory(struct dma *dma, uint32_t key, bool writing, guarded_function *function, void *to, const void *from,
                   uint32_t length, size_t detail)
{
    if (umem_access(&dma->accessor, umem_of_key(dma->nic, key), writing, function, to, from, length, detail))
        return true;
    dma->violation = VIOLATION_UNMAPPED;
    dma->violating_piece = (struct via_piece){writing ? to : (void *)from, length, key};
    return false;
}

/* The fast path also comes here after a fault, which then happens again and is reported. */
bool copy_slowly(struct dma *dma, uint32_t key, unsigned way, void *to, const void *from, uint32_t length,
                 uint32_t message_length)
{
    return access_memory(dma, key, way & COPY_IN, way & COPY_IN_ORDER ? copy_run_in_order : copy_run, to, from, length,
                         message_length);
}

bool gather_pieces(struct dma *dma, void *to, struct walk from, uint32_t length, uint32_t message_length)
{
    for (uint32_t done = 0, part; done < length; done += part) {
        struct iovec run = walk_next(&from, length - done);

        part = (uint32_t)run.iov_len;
        if (!copy_memory(dma, &from.piece->key, COPY_OUT, (uint8_t *)to + done, run.iov_base, part, message_length))
            return false;
    }
    return true;
}

bool scatter_pieces(struct dma *dma, struct walk to, const void *from, uint32_t length, uint32_t message_length)
{
    for (uint32_t done = 0, part; done < length; done += part) {
        struct iovec run = walk_next(&to, length - done);

        part = (uint32_t)run.iov_len;
        if (!copy_memory(dma, &to.piece->key, COPY_IN, run.iov_base, (const uint8_t *)from + done, part,
                         message_length))
            return false;
    }
    return true;
}

static void run_atomic(void *word, const void *operands, size_t length, size_t op)
{
    struct atomic_operands *given = (struct atomic_operands *)operands;

    (void)length;
    given->operand = apply_atomic((unsigned)op, word, *given);
}

/* An aligned word is never split, and so a hole has all of it or none. */
bool apply_atomic_at(struct dma *dma, uint32_t key, unsigned op, void *word, struct atomic_operands *operands)
{
    if (UNLIKELY(!accessor_enter_quickly(&dma->accessor) ||
                 !guard_call(word, operands, sizeof(uint64_t), op, run_atomic, &dma->accessor.stack)))
        return access_memory(dma, key, true, run_atomic, word, operands, sizeof(uint64_t), op);
    accessor_leave(&dma->accessor);
    return true;
}
