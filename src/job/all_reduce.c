/* All-reduce. A short vector goes up the barrier's tree and down again, which takes few messages. A long one is cut
 * into a *segment* for each rank, which reduces that and hands it out, so that all share the work.
 *
 * Either way, operands meet in an order that timing does not change, and all ranks get the same bits. */
#include "base/error.h"
#include "combine.h"
#include "share.h"
#include "thread.h"
#include "transport.h"

enum {
    TREE_BYTES_PER_RANK = 2048,
    TREE_BYTES_MAX = 64 << 10,
    ROUND_BYTES = 512 << 10, /* of the vector, so that what is being reduced stays in a cache */
    SEGMENT_ALIGNMENT = 64,
    OPS = VIA_JOB_MAX + 1,
    TYPES = VIA_JOB_DOUBLE + 1,
};

/* The part of the program's buffers that one round reduces. */
struct round {
    struct reduction reduction;
    const uint8_t *out;
    uint8_t *in;
    size_t bytes;
};

/* Both ranks of the top pair combine the same two operands, in the same order. */
static int meet_parent(struct via_job *job, struct round round, uint8_t *scratch)
{
    const struct barrier *tree = &job->barrier;

    if (tree->is_at_top)
        share_expect(job, tree->parent, scratch, round.bytes);
    share_give(job, tree->parent, round.out, round.bytes);
    if (!tree->is_at_top)
        share_expect(job, tree->parent, round.in, round.bytes);

    int error = shares_await(job);
    bool is_left = job->rank < tree->parent;
    if (!error && tree->is_at_top)
        combine(round.reduction, round.in, is_left ? round.out : scratch, is_left ? scratch : round.out, round.bytes);
    return error;
}

static int reduce_by_tree(struct via_job *job, struct round round)
{
    const struct barrier *tree = &job->barrier;
    uint8_t *scratch = shares_scratch(job, greatest((size_t)tree->child_count, 1) * round.bytes);

    if (!scratch)
        return job_failure(job);
    for (int i = 0; i < tree->child_count; i++)
        share_expect(job, tree->children[i], scratch + (size_t)i * round.bytes, round.bytes);

    int error = shares_await(job);
    for (int i = 0; i < tree->child_count && !error; i++, round.out = round.in)
        combine(round.reduction, round.in, round.out, scratch + (size_t)i * round.bytes, round.bytes);
    if (error || (error = meet_parent(job, round, scratch)))
        return error;
    share_give_all(job, &(struct group){tree->children, tree->child_count, -1}, round.in, round.bytes);
    return shares_await(job);
}

struct segment {
    size_t start, bytes;
};

/* The first is the longest, and the last ones may be empty. */
static struct segment segment_of(const struct group *group, int member, size_t bytes)
{
    size_t units = (bytes + SEGMENT_ALIGNMENT - 1) / SEGMENT_ALIGNMENT;
    size_t each = (units + (size_t)group->count - 1) / (size_t)group->count * SEGMENT_ALIGNMENT;
    size_t start = least((size_t)member * each, bytes);

    return (struct segment){start, least(each, bytes - start)};
}

static int member_after(const struct group *group, int steps)
{
    return (group->own + steps) % group->count;
}

/* Leaves our segment of the group's result in `in`. */
static int reduce_segment(struct via_job *job, const struct group *group, struct round round)
{
    struct segment own = segment_of(group, group->own, round.bytes);
    uint8_t *scratch = shares_scratch(job, (size_t)(group->count - 1) * own.bytes);

    if (!scratch)
        return job_failure(job);
    for (int step = 1; step < group->count; step++)
        share_expect(job, group->ranks[member_after(group, step)], scratch + (size_t)(step - 1) * own.bytes, own.bytes);
    for (int step = 1; step < group->count; step++) {
        struct segment theirs = segment_of(group, member_after(group, step), round.bytes);

        share_give(job, group->ranks[member_after(group, step)], round.out + theirs.start, theirs.bytes);
    }

    int error = shares_await(job);
    for (int step = 1; step < group->count && !error; step++, round.out = round.in)
        combine(round.reduction, round.in + own.start, round.out + own.start, scratch + (size_t)(step - 1) * own.bytes,
                own.bytes);
    return error;
}

/* The result ends up at all of the group, or only at its first rank. */
static int reduce_in_group(struct via_job *job, const struct group *group, struct round round, bool is_for_all)
{
    struct segment own = segment_of(group, group->own, round.bytes);
    int error = reduce_segment(job, group, round);

    if (error)
        return error;
    for (int step = 1; step < group->count && (is_for_all || !group->own); step++) {
        struct segment theirs = segment_of(group, member_after(group, step), round.bytes);

        share_expect(job, group->ranks[member_after(group, step)], round.in + theirs.start, theirs.bytes);
    }
    share_give_all(job, &(struct group){group->ranks, is_for_all ? group->count : 1, group->own}, round.in + own.start,
                   own.bytes);
    return shares_await(job);
}

/* Only each node's first rank uses the network. */
static int reduce_by_segments(struct via_job *job, struct round round)
{
    int error = 0;

    if (job->node.count > 1) {
        error = reduce_in_group(job, &job->node, round, job->node_count == 1);
        round.out = round.in;
    }
    if (error || job->node_count == 1)
        return error;
    if (job->node.own)
        share_expect(job, job->node.ranks[0], round.in, round.bytes);
    else if (!(error = reduce_in_group(job, &job->firsts, round, true)))
        share_give_all(job, &job->node, round.in, round.bytes);
    return error ? error : shares_await(job);
}

static int reduce(struct via_job *job, struct round round, size_t bytes)
{
    /* Between two nodes the tree sends no more bytes than segments do, and has half their round trips. */
    bool is_short =
        bytes <= TREE_BYTES_MAX && (job->node_count == 2 || bytes <= (size_t)job->size * TREE_BYTES_PER_RANK);
    int error = 0;

    if (job->size == 1) {
        memmove(round.in, round.out, bytes);
        return 0;
    }
    do {
        round.bytes = least(bytes, ROUND_BYTES);
        error = is_short ? reduce_by_tree(job, round) : reduce_by_segments(job, round);
        round.out += round.bytes;
        round.in += round.bytes;
        bytes -= round.bytes;
    } while (bytes && !error);
    return error;
}

static int all_reduce(struct via_job *job, const void *out, void *in, size_t count, struct reduction reduction)
{
    size_t bytes;

    if (!type_bytes(reduction.type))
        return via_fail(-EINVAL, "%d is no via_job_type", (int)reduction.type);
    if (reduction.op < VIA_JOB_SUM || reduction.op > VIA_JOB_MAX)
        return via_fail(-EINVAL, "%d is no via_job_op", (int)reduction.op);
    if (__builtin_mul_overflow(count, type_bytes(reduction.type), &bytes))
        return via_fail(-EINVAL, "no buffer has %zu elements", count);

    int error = shares_check_buffers(out, out == in ? 0 : bytes, in, bytes);
    if (!error)
        error = shares_begin(job, COLLECTIVE_ALL_REDUCE, (count * TYPES + reduction.type) * OPS + reduction.op);
    return error ? error
                 : shares_end(job, reduce(job, (struct round){reduction, never_null(out), never_null(in), 0}, bytes));
}

int via_job_all_reduce(struct via_job *job, const void *out, void *in, size_t count, enum via_job_type type,
                       enum via_job_op op)
{
    job_enter(job);
    return OUTERMOST(job_exit(
        job, job_check_outside(job) ? -EDEADLK : all_reduce(job, out, in, count, (struct reduction){type, op})));
}
