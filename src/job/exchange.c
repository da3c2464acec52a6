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
    CELL_BYTES = 128,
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

/* No rank knows all the lengths, so what is combined has a fixed size: a share's length, and the share if it fits. */
struct cell {
    size_t length;
    uint8_t bytes[CELL_BYTES - sizeof(size_t)];
};

static int swap_cells(struct via_job *job, const uint8_t *out, const size_t *out_lengths, uint8_t *in,
                      const size_t *in_lengths)
{
    size_t row = (size_t)job->size * CELL_BYTES;
    uint8_t *scratch = shares_scratch(job, row + combining_bytes(job, CELL_BYTES));
    struct cell *cells = (void *)scratch;

    if (!scratch)
        return job_failure(job);
    for (int to = 0; to < job->size; out += out_lengths[to++]) {
        cells[to].length = out_lengths[to];
        if (out_lengths[to] <= sizeof cells->bytes)
            memcpy(cells[to].bytes, out, out_lengths[to]);
    }

    int error = swap_combined(job, scratch, scratch, CELL_BYTES, scratch + row);
    for (int from = 0; from < job->size && !error; in += in_lengths[from++]) {
        if (cells[from].length != in_lengths[from])
            error = collective_refuse_arguments(job, from);
        else if (in_lengths[from] <= sizeof cells->bytes)
            memcpy(in, cells[from].bytes, in_lengths[from]);
    }
    return error;
}

static int swap_unequal(struct via_job *job, const uint8_t *out, const size_t *out_lengths, uint8_t *in,
                        const size_t *in_lengths)
{
    bool has_cells = is_worth_combining(job, CELL_BYTES);
    int error = has_cells ? swap_cells(job, out, out_lengths, in, in_lengths) : 0;

    return error ? error
                 : swap_directly(job, out, (struct layout){.lengths = out_lengths}, in,
                                 (struct layout){.lengths = in_lengths},
                                 has_cells ? sizeof((struct cell){0}).bytes + 1 : 0);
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
    return error ? error : shares_end(job, swap_unequal(job, never_null(out), out_lengths, never_null(in), in_lengths));
}

int via_job_all_to_all_v(struct via_job *job, const void *out, const size_t *out_lengths, void *in,
                         const size_t *in_lengths)
{
    job_enter(job);
    return OUTERMOST(
        job_exit(job, job_check_outside(job) ? -EDEADLK : all_to_all_v(job, out, out_lengths, in, in_lengths)));
}
