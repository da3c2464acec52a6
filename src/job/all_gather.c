/* All-gather. Few ranks of one node, or long shares there, go straight from each rank to all. Otherwise each node's
 * first rank collects its node's shares, swaps them with the other nodes, and hands out the whole. */
#include "base/error.h"
#include "share.h"
#include "thread.h"
#include "transport.h"

enum { DIRECT_RANKS_MAX = 4, DIRECT_LENGTH_MIN = 8 << 10 };

static void expect_from_node(struct via_job *job, uint8_t *table, size_t length)
{
    for (int i = 0; i < job->node.count; i++)
        if (i != job->node.own)
            share_expect(job, job->node.ranks[i], table + (size_t)i * length, length);
}

static int gather_directly(struct via_job *job, const uint8_t *out, uint8_t *in, size_t length)
{
    expect_from_node(job, in, length);
    share_give_all(job, &job->node, out, length);
    memmove(in + (size_t)job->rank * length, out, length);
    return shares_await(job);
}

static bool is_in_node_order(const struct via_job *job)
{
    for (int i = 0; i < job->size; i++)
        if (job->node_ranks[i] != i)
            return false;
    return true;
}

/* `table` gets all shares, node by node. */
static int gather_nodes(struct via_job *job, const uint8_t *out, uint8_t *table, size_t length)
{
    uint8_t *ours = table + node_offset(job, job->firsts.own) * length;

    expect_from_node(job, ours, length);
    memmove(ours, out, length);

    int error = shares_await(job);
    if (error)
        return error;
    for (int node = 0; node < job->node_count; node++)
        if (node != job->firsts.own)
            share_expect(job, job->firsts.ranks[node], table + node_offset(job, node) * length,
                         (size_t)job->nodes[node].rank_count * length);
    share_give_all(job, &job->firsts, ours, (size_t)job->node.count * length);
    return shares_await(job);
}

static int gather_for_node(struct via_job *job, const uint8_t *out, uint8_t *in, size_t length)
{
    size_t bytes = (size_t)job->size * length;
    uint8_t *table = is_in_node_order(job) ? in : shares_scratch(job, bytes);

    if (!table)
        return job_failure(job);

    int error = gather_nodes(job, out, table, length);
    if (error)
        return error;
    for (int i = 0; i < job->size && table != in; i++)
        memcpy(in + (size_t)job->node_ranks[i] * length, table + (size_t)i * length, length);
    share_give_all(job, &job->node, in, bytes);
    return shares_await(job);
}

static int gather(struct via_job *job, const uint8_t *out, uint8_t *in, size_t length)
{
    if (job->node_count == 1 && (job->size <= DIRECT_RANKS_MAX || length >= DIRECT_LENGTH_MIN))
        return gather_directly(job, out, in, length);
    if (!job->node.own)
        return gather_for_node(job, out, in, length);
    share_give(job, job->node.ranks[0], out, length);
    share_expect(job, job->node.ranks[0], in, (size_t)job->size * length);
    return shares_await(job);
}

static int all_gather(struct via_job *job, const uint8_t *out, uint8_t *in, size_t length)
{
    size_t bytes;
    bool is_in_place = in && (uintptr_t)out == (uintptr_t)in + (size_t)job->rank * length;
    int error = shares_size_table(job, length, &bytes);

    if (!error && !is_in_place)
        error = shares_check_buffers(out, length, in, bytes);
    if (!error)
        error = shares_begin(job, COLLECTIVE_ALL_GATHER, length);
    return error ? error : shares_end(job, gather(job, never_null(out), never_null(in), length));
}

int via_job_all_gather(struct via_job *job, const void *out, void *in, size_t length)
{
    job_enter(job);
    return OUTERMOST(job_exit(job, job_check_outside(job) ? -EDEADLK : all_gather(job, out, in, length)));
}
