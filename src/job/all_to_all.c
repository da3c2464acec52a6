/* All to all.
 *
 * Between nodes, a datagram costs more than many short shares do. So those travel through each node's first rank, and
 * each pair of nodes swaps one message. */
#include "base/error.h"
#include "share.h"
#include "thread.h"
#include "together.h"
#include "transport.h"

enum {
    COMBINED_SHARE_MAX = 4096,
    COMBINED_BYTES_MAX = 1 << 20, /* of one node's shares */
    CELL_SHARE_MAX = 112,
    PADDING_FACTOR_MAX = 4,
};

/* Where each rank's share lies in a buffer: end to end, in the order of ranks. */
struct layout {
    const size_t *lengths; /* or NULL, if all have `length` */
    size_t length;
};

static size_t length_at(struct layout layout, int rank)
{
    return layout.lengths ? layout.lengths[rank] : layout.length;
}

/* Leaves out the shares that are shorter than `shortest`. Each rank starts with the one after it, so that they do not
 * all turn to the same one. */
static int swap_directly(struct via_job *job, const uint8_t *out, struct layout out_layout, uint8_t *in,
                         struct layout in_layout, size_t shortest)
{
    const uint8_t *own_out = out, *next;
    uint8_t *own_in = in;

    for (int other = 0; other < job->size; in += length_at(in_layout, other++)) {
        if (other == job->rank)
            own_in = in;
        else if (length_at(in_layout, other) >= shortest)
            share_expect(job, other, in, length_at(in_layout, other));
    }
    for (int other = 0; other < job->rank; other++)
        own_out += length_at(out_layout, other);
    next = own_out + length_at(out_layout, job->rank);
    for (int step = 1; step < job->size; step++) {
        int other = (job->rank + step) % job->size;

        next = other ? next : out;
        if (length_at(out_layout, other) >= shortest)
            share_give(job, other, next, length_at(out_layout, other));
        next += length_at(out_layout, other);
    }
    memcpy(own_in, own_out, length_at(out_layout, job->rank));
    return shares_await(job);
}

/* `rows` has the shares from each of our node's ranks. `arrived` gets those for them, by sender, node by node. */
static int swap_with_nodes(struct via_job *job, const uint8_t *rows, uint8_t *packed, uint8_t *arrived, size_t length)
{
    size_t members = (size_t)job->node.count, size = (size_t)job->size, column = members * length;

    for (int node = 0; node < job->node_count; node++)
        if (node != job->firsts.own)
            share_expect(job, job->firsts.ranks[node], arrived + node_offset(job, node) * column,
                         (size_t)job->nodes[node].rank_count * column);
    for (int step = 1; step <= job->node_count; step++) {
        int index = (job->firsts.own + step) % job->node_count;
        const struct via_job_node *node = &job->nodes[index];
        uint8_t *next = index == job->firsts.own ? arrived + node_offset(job, index) * column : packed;

        for (size_t from = 0; from < members; from++)
            for (int to = 0; to < node->rank_count; to++, next += length)
                memcpy(next, rows + (from * size + (size_t)node->ranks[to]) * length, length);
        if (index != job->firsts.own)
            share_give(job, node->ranks[0], packed, (size_t)node->rank_count * column);
    }
    return shares_await(job);
}

static size_t combining_bytes(const struct via_job *job, size_t length)
{
    return job->node.own ? 0 : 3 * (size_t)job->node.count * (size_t)job->size * length;
}

/* `tables` has combining_bytes(). `in` may be `out`. */
static int swap_combined(struct via_job *job, const uint8_t *out, uint8_t *in, size_t length, uint8_t *tables)
{
    size_t members = (size_t)job->node.count, row = (size_t)job->size * length;

    if (job->node.own) {
        share_give(job, job->node.ranks[0], out, row);
        share_expect(job, job->node.ranks[0], in, row);
        return shares_await(job);
    }

    uint8_t *rows = tables, *packed = rows + members * row, *arrived = packed + members * row;
    memcpy(rows, out, row);
    for (size_t member = 1; member < members; member++)
        share_expect(job, job->node.ranks[member], rows + member * row, row);

    int error = shares_await(job);
    if (error || (error = swap_with_nodes(job, rows, packed, arrived, length)))
        return error;
    for (int from = 0; from < job->size; from++)
        for (size_t to = 0; to < members; to++, arrived += length)
            memcpy(rows + to * row + (size_t)job->node_ranks[from] * length, arrived, length);
    for (size_t member = 1; member < members; member++)
        share_give(job, job->node.ranks[member], rows + member * row, row);
    memcpy(in, rows, row);
    return shares_await(job);
}

/* The same at every rank. */
static bool is_worth_combining(const struct via_job *job, size_t length)
{
    if (job->node_count == 1 || job->node_count == job->size || length > COMBINED_SHARE_MAX)
        return false;
    for (int node = 0; node < job->node_count; node++)
        if ((size_t)job->nodes[node].rank_count * (size_t)job->size * length > COMBINED_BYTES_MAX)
            return false;
    return true;
}

static int swap_equal(struct via_job *job, const uint8_t *out, uint8_t *in, size_t length)
{
    struct layout layout = {.length = length};

    if (!is_worth_combining(job, length))
        return swap_directly(job, out, layout, in, layout, 0);

    uint8_t *tables = shares_scratch(job, combining_bytes(job, length));
    return tables ? swap_combined(job, out, in, length, tables) : job_failure(job);
}

static int all_to_all(struct via_job *job, const void *out, void *in, size_t length)
{
    size_t bytes;
    int error = shares_size_table(job, length, &bytes);

    if (!error)
        error = shares_check_buffers(out, bytes, in, bytes);
    if (!error)
        error = shares_begin(job, COLLECTIVE_ALL_TO_ALL, length);
    return error ? error : shares_end(job, swap_equal(job, never_null(out), never_null(in), length));
}

int via_job_all_to_all(struct via_job *job, const void *out, void *in, size_t length)
{
    job_enter(job);
    return OUTERMOST(job_exit(job, job_check_outside(job) ? -EDEADLK : all_to_all(job, out, in, length)));
}

/* ---- Unequal lengths ---- */

/* No rank knows all the lengths, so what is combined has a fixed size. First comes a *cell* for each pair of ranks,
 * which holds a short share. All ranks learn from the cells whether to combine the *medium* shares too, padded to the
 * longest of them. */
struct medium {
    uint32_t longest, bytes; /* the second is their sum */
};

struct cell {
    size_t length;
    struct medium medium; /* all of its sender's */
    uint8_t bytes[CELL_SHARE_MAX];
};

struct unequal {
    const uint8_t *out;
    uint8_t *in;
    const size_t *out_lengths, *in_lengths;
};

/* Shares from `shortest` to `longest` bytes, each at `offset` in a table entry of `stride` bytes. */
struct padding {
    size_t shortest, longest, offset, stride;
};

static bool is_padded(struct padding padding, size_t length)
{
    return length >= padding.shortest && length <= padding.longest;
}

static uint8_t *allocate_table(struct via_job *job, size_t stride)
{
    return shares_scratch(job, (size_t)job->size * stride + combining_bytes(job, stride));
}

static int swap_padded(struct via_job *job, struct unequal swap, struct padding padding, uint8_t *table)
{
    for (size_t to = 0; to < (size_t)job->size; swap.out += swap.out_lengths[to++])
        if (is_padded(padding, swap.out_lengths[to]))
            memcpy(table + to * padding.stride + padding.offset, swap.out, swap.out_lengths[to]);

    int error = swap_combined(job, table, table, padding.stride, table + (size_t)job->size * padding.stride);
    for (size_t from = 0; from < (size_t)job->size && !error; swap.in += swap.in_lengths[from++])
        if (is_padded(padding, swap.in_lengths[from]))
            memcpy(swap.in, table + from * padding.stride + padding.offset, swap.in_lengths[from]);
    return error;
}

/* Returns the length up to which shares have been swapped, or an error. */
static int swap_short(struct via_job *job, struct unequal swap)
{
    struct cell *cells = (void *)allocate_table(job, sizeof *cells);
    struct medium ours = {0};
    size_t size = (size_t)job->size, longest = 0, bytes = 0;

    if (!cells)
        return job_failure(job);
    for (size_t to = 0; to < size; to++)
        if (swap.out_lengths[to] > CELL_SHARE_MAX && swap.out_lengths[to] <= COMBINED_SHARE_MAX)
            ours = (struct medium){(uint32_t)greatest(ours.longest, swap.out_lengths[to]),
                                   ours.bytes + (uint32_t)swap.out_lengths[to]};
    for (size_t to = 0; to < size; to++)
        cells[to] = (struct cell){.length = swap.out_lengths[to], .medium = ours};

    int error = swap_padded(job, swap, (struct padding){0, CELL_SHARE_MAX, offsetof(struct cell, bytes), sizeof *cells},
                            (uint8_t *)cells);
    for (int from = 0; from < job->size && !error; from++) {
        if (cells[from].length != swap.in_lengths[from])
            error = collective_refuse_arguments(job, from);
        longest = greatest(longest, cells[from].medium.longest);
        bytes += cells[from].medium.bytes;
    }
    if (error || !bytes || !is_worth_combining(job, longest) || bytes * PADDING_FACTOR_MAX < size * size * longest)
        return error ? error : CELL_SHARE_MAX;

    uint8_t *table = allocate_table(job, longest);
    error = table ? swap_padded(job, swap, (struct padding){CELL_SHARE_MAX + 1, longest, 0, longest}, table)
                  : job_failure(job);
    return error ? error : (int)longest;
}

static int swap_unequal(struct via_job *job, struct unequal swap)
{
    size_t shortest = 0;

    if (is_worth_combining(job, sizeof(struct cell))) {
        int swapped = swap_short(job, swap);

        if (swapped < 0)
            return swapped;
        shortest = (size_t)swapped + 1;
    }
    return swap_directly(job, swap.out, (struct layout){.lengths = swap.out_lengths}, swap.in,
                         (struct layout){.lengths = swap.in_lengths}, shortest);
}

static int add_lengths(const struct via_job *job, const size_t *lengths, size_t *bytes)
{
    *bytes = 0;
    if (!lengths)
        return via_fail(-EINVAL, "an all-to-all needs the lengths for both its buffers");
    for (int rank = 0; rank < job->size; rank++)
        if (__builtin_add_overflow(*bytes, lengths[rank], bytes))
            return via_fail(-EINVAL, "the lengths of an all-to-all add up to more than any buffer has");
    return 0;
}

static int all_to_all_v(struct via_job *job, const void *out, const size_t *out_lengths, void *in,
                        const size_t *in_lengths)
{
    size_t out_bytes, in_bytes;

    if (add_lengths(job, out_lengths, &out_bytes) || add_lengths(job, in_lengths, &in_bytes) ||
        shares_check_buffers(out, out_bytes, in, in_bytes))
        return -EINVAL;
    if (out_lengths[job->rank] != in_lengths[job->rank])
        return via_fail(-EINVAL, "rank %d sends itself %zu bytes in an all-to-all, but expects %zu", job->rank,
                        out_lengths[job->rank], in_lengths[job->rank]);

    int error = shares_begin(job, COLLECTIVE_ALL_TO_ALL_V, 0);
    return error ? error
                 : shares_end(job, swap_unequal(job, (struct unequal){never_null(out), never_null(in), out_lengths,
                                                                      in_lengths}));
}

int via_job_all_to_all_v(struct via_job *job, const void *out, const size_t *out_lengths, void *in,
                         const size_t *in_lengths)
{
    job_enter(job);
    return OUTERMOST(
        job_exit(job, job_check_outside(job) ? -EDEADLK : all_to_all_v(job, out, out_lengths, in, in_lengths)));
}
