/* A seeded random mix of operations from several threads, checked against a plain model.
 *
 * A lane is a queue pair with a thread at each end. Both threads draw the same requests from the same seed, and apply
 * them to a copy of the served memory, so each knows every byte and completion to expect. Half of the lanes run each
 * way, and all of them also add to one word. */
#include "topics.h"

#include <pthread.h>

enum { LANES = 4, BATCHES = 60, BATCH_MAX = 16, LENGTH_MAX = 1 << 17, SERVED = 2 * LENGTH_MAX };

struct lane {
    struct side side; /* with the lane's own queue pair, completion queue and seed */
    pthread_t thread;
    struct buffer served; /* the serving end's memory */
    struct buffer slots;  /* a place for each request or receive of a batch */
    struct buffer total;
    uint8_t *model;    /* what `served` should hold */
    uint8_t *expected; /* what `slots` should hold */
    uint64_t drawn;
    bool requesting;
};

static bool needs_receive(const struct work *work)
{
    return work->op == VIA_OP_SEND || work->flags & VIA_IMMEDIATE;
}

static bool one_in(struct lane *lane, uint64_t odds)
{
    return random_below(&lane->side.random, odds) == 0;
}

/* Without a fence, a read may see what a later request wrote. */
static bool disturbs_a_read(const struct work *work, const struct work *earlier, size_t count)
{
    while (work->op != VIA_OP_SEND && work->op != VIA_OP_READ && count--) {
        if (earlier[count].op == VIA_OP_READ && earlier[count].remote_at < work->remote_at + work->length &&
            work->remote_at < earlier[count].remote_at + earlier[count].length)
            return true;
    }
    return false;
}

static struct work draw(struct lane *lane, const struct work *earlier, size_t index)
{
    uint64_t *random = &lane->side.random;
    struct work work = {.id = lane->drawn++, .op = (enum via_op)random_below(random, VIA_OP_COMPARE_SWAP + 1)};
    work.length = is_atomic(work.op) ? 8 : random_below(random, ((size_t)LENGTH_MAX >> random_below(random, 16)) - 1);
    work.at = index * LENGTH_MAX + random_below(random, LENGTH_MAX - work.length);
    work.remote_at = random_below(random, one_in(lane, 2) ? 64 : SERVED - work.length);
    work.operand = random_below(random, UINT64_MAX);
    work.immediate = (uint32_t)work.operand;
    if (is_atomic(work.op))
        work.remote_at &= ~(size_t)7;
    if (work.op == VIA_OP_COMPARE_SWAP && one_in(lane, 2))
        memcpy(&work.compare, lane->model + work.remote_at, 8);

    if (work.op <= VIA_OP_WRITE && one_in(lane, 3))
        work.flags |= VIA_IMMEDIATE;
    if (work.op <= VIA_OP_WRITE && work.length <= 64 && one_in(lane, 2))
        work.flags |= VIA_INLINE;
    if (one_in(lane, 3))
        work.flags |= VIA_UNSIGNALLED;
    if (one_in(lane, 10) || disturbs_a_read(&work, earlier, index))
        work.flags |= VIA_FENCE;
    return work;
}

static void apply_to_model(struct lane *lane, const struct work *work)
{
    uint8_t *local = lane->expected + work->at, *remote = lane->model + work->remote_at;
    if (work->op <= VIA_OP_WRITE)
        fill(local, work->length, work->operand);
    else
        memcpy(local, remote, work->length);
    if (work->op == VIA_OP_WRITE)
        memcpy(remote, local, work->length);
    if (is_atomic(work->op)) {
        uint64_t *word = (void *)remote;
        if (work->op == VIA_OP_FETCH_ADD)
            *word += work->operand;
        else if (*word == work->compare)
            *word = work->operand;
    }
}

static void assert_slot(const struct lane *lane, const struct work *work)
{
    if (memcmp(lane->slots.bytes + work->at, lane->expected + work->at, work->length))
        fail_at(HERE, "request %llu, op %d of %zu bytes with flags %#x, left the wrong bytes",
                (unsigned long long)work->id, work->op, work->length, work->flags);
}

static void request_batch(struct lane *lane, const struct work *works, size_t count)
{
    struct side *side = &lane->side;
    struct via_request requests[BATCH_MAX];
    struct via_piece pieces[BATCH_MAX][2];
    for (size_t i = 0; i < count; i++) {
        if (works[i].op <= VIA_OP_WRITE)
            fill(lane->slots.bytes + works[i].at, works[i].length, works[i].operand);
        requests[i] = request_for(&lane->slots, works[i], pieces[i]);
        if (!is_atomic(works[i].op) && works[i].id % 3 == 0) {
            pieces[i][0].length /= 3;
            pieces[i][1] =
                piece_of(&lane->slots, works[i].at + pieces[i][0].length, works[i].length - pieces[i][0].length);
            requests[i].piece_count = 2;
        }
    }
    for (size_t i = 0, step = 1 + works[0].id % 5; i < count; i += step) {
        int run = (int)(count - i < step ? count - i : step);
        assert_returns(via_qp_post(side->qp, requests + i, run), run);
    }
    post(side->qp, &lane->total, .op = VIA_OP_FETCH_ADD, .operand = count);

    for (size_t i = 0; i < count; i++)
        if (!(works[i].flags & VIA_UNSIGNALLED))
            expect(side, .id = works[i].id, .op = works[i].op, .length = (uint32_t)works[i].length);
    expect(side, .op = VIA_OP_FETCH_ADD);
    for (size_t i = 0; i < count; i++)
        assert_slot(lane, &works[i]);
}

/* The receives of a batch are posted only once the last batch is done, so the requester often finds none. */
static void serve_batch(struct lane *lane, const struct work *works, size_t count)
{
    for (const struct work *work = works; work < works + count; work++)
        if (needs_receive(work))
            post_receive(lane->side.qp, &lane->slots, work->id, work->at, work->length);
    for (const struct work *work = works; work < works + count; work++) {
        if (needs_receive(work))
            expect(&lane->side, .id = work->id, .op = work->op == VIA_OP_SEND ? VIA_OP_RECEIVE : VIA_OP_RECEIVE_WRITE,
                   .length = (uint32_t)work->length, .flags = work->flags & VIA_IMMEDIATE,
                   .immediate = work->immediate);
        if (work->op == VIA_OP_SEND)
            assert_slot(lane, work);
    }
}

static void *run_lane(void *argument)
{
    struct lane *lane = argument;
    for (int batch = 0; batch < BATCHES; batch++) {
        struct work works[BATCH_MAX] = {0};
        size_t count = one_in(lane, 3) ? 1 : 1 + random_below(&lane->side.random, BATCH_MAX);
        note("%s batch %d", lane->requesting ? "requesting" : "serving", batch);
        for (size_t i = 0; i < count; i++) {
            works[i] = draw(lane, works, i);
            apply_to_model(lane, &works[i]);
        }
        lane->side.manner = one_in(lane, 2) ? MANNER_POLLING : MANNER_ASLEEP;
        (lane->requesting ? request_batch : serve_batch)(lane, works, count);
    }
    return NULL;
}

static void set_up_lane(struct side *side, struct lane *lane, bool requesting, const struct buffer *total)
{
    *lane = (struct lane){.side = *side, .requesting = requesting};
    lane->side.random = random_below(&side->random, UINT64_MAX);
    lane->side.cq = new_cq(side, (struct via_cq_options){0});
    lane->side.qp = connect_qp(side, new_qp(&lane->side, (struct via_qp_options){.send_pieces = 2}));
    lane->served = shared_buffer(side, SERVED);
    lane->slots = new_buffer(side, (size_t)BATCH_MAX * LENGTH_MAX);
    lane->slots.remote = lane->served.remote;
    lane->total = new_buffer(side, 8);
    lane->total.remote = total->remote;
    lane->model = new_memory(side, SERVED);
    lane->expected = new_memory(side, lane->slots.length);
}

static void threads_agree_with_the_model(struct side *side)
{
    struct lane lanes[LANES];
    struct buffer total = shared_buffer(side, 8);
    uint64_t served = 0;
    for (size_t i = 0; i < LANES; i++)
        set_up_lane(side, &lanes[i], side->requester == i % 2, &total);
    for (size_t i = 0; i < LANES; i++)
        assert_ok(pthread_create(&lanes[i].thread, NULL, run_lane, &lanes[i]));
    for (size_t i = 0; i < LANES; i++)
        assert_ok(pthread_join(lanes[i].thread, NULL));
    meet(side);
    for (size_t i = 0; i < LANES; i++) {
        assert_no_completion(lanes[i].side.cq);
        if (!lanes[i].requesting) {
            assert_ok(memcmp(lanes[i].served.bytes, lanes[i].model, SERVED));
            served += lanes[i].drawn;
        }
    }
    assert_int_equal(*word_at(&total, 0), served);
}

enum { CROWD = 3, EACH = 300 };

struct member {
    struct side *side;
    pthread_t thread;
    uint32_t index;
    uint64_t ids, immediates; /* sums over the completions that it took */
};

/* Takes as many completions as it causes, but not necessarily its own. */
static void *post_and_take(void *argument)
{
    struct member *member = argument;
    struct side *side = member->side;
    for (uint32_t id = member->index * EACH; id < (member->index + 1) * EACH; id++) {
        struct via_request request = {.id = id, .flags = VIA_IMMEDIATE, .immediate = id};
        assert_returns(side->requester ? via_qp_post(side->qp, &request, 1)
                                       : via_qp_receive(side->qp, &(struct via_receive){.id = id}, 1),
                       1);
        struct via_completion got = next_completion(side, side->cq);
        assert_int_equal(got.status, VIA_STATUS_SUCCESS);
        member->ids += got.id * got.id;
        member->immediates += side->target ? (uint64_t)got.immediate * got.immediate : got.id * got.id;
    }
    return NULL;
}

static void threads_share_one_queue_pair(struct side *side)
{
    struct member members[CROWD];
    uint64_t ids = 0, immediates = 0, squares = 0;
    assert_ok(via_qp_modify(side->qp, &(struct via_qp_attr){.rnr_delay_us = 20}, VIA_QP_RNR_DELAY));
    for (uint32_t i = 0; i < CROWD; i++) {
        members[i] = (struct member){.side = side, .index = i};
        assert_ok(pthread_create(&members[i].thread, NULL, post_and_take, &members[i]));
    }
    for (size_t i = 0; i < CROWD; i++) {
        assert_ok(pthread_join(members[i].thread, NULL));
        ids += members[i].ids;
        immediates += members[i].immediates;
    }
    for (uint64_t id = 0; id < (uint64_t)CROWD * EACH; id++)
        squares += id * id;
    assert_int_equal(ids, squares);
    assert_int_equal(immediates, squares);
}

const struct test mix_tests[] = {
    TEST(threads_agree_with_the_model, EACH_MEMORY),
    TEST(threads_share_one_queue_pair, 0),
    {0},
};
