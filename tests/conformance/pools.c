/* Managing a shared receive queue: its limit, its size, and when a queue pair has done with it. */
#include "topics.h"

enum { DEPTH = 5, SLOT = 16 };

struct pool {
    struct via_srq *srq;
    struct buffer in, out;
    uint64_t given, taken;
};

static struct pool new_pool(struct side *side)
{
    struct pool pool = {.in = new_buffer(side, KIB), .out = new_buffer(side, SLOT)};
    assert_ok(via_srq_create(side->domain, &(struct via_srq_options){.depth = DEPTH, .context = side}, &pool.srq));
    replace_qp(side, (struct via_qp_options){.srq = pool.srq});
    return pool;
}

static int give(struct pool *pool)
{
    struct via_piece piece = piece_of(&pool->in, pool->given * SLOT, SLOT);
    int result = via_srq_receive(pool->srq, &(struct via_receive){pool->given, &piece, 1}, 1);
    pool->given += result == 1;
    return result;
}

static void top_up(struct pool *pool, int room)
{
    for (int i = 0; i < room; i++)
        assert_returns(give(pool), 1);
    assert_fails(give(pool), -ENOSPC);
}

static void take(struct side *side, struct pool *pool, int count)
{
    for (int i = 0; i < count; i++, pool->taken++) {
        fill(pool->out.bytes, SLOT, pool->taken);
        post(side->qp, &pool->out, .flags = VIA_UNSIGNALLED | VIA_INLINE, .length = SLOT);
        expect(side, .id = pool->taken, .op = VIA_OP_RECEIVE, .length = SLOT);
        assert_filled(pool->in.bytes + pool->taken * SLOT, SLOT, pool->taken);
    }
}

static struct via_srq_info describe(const struct pool *pool)
{
    struct via_srq_info info;
    assert_ok(via_srq_query(pool->srq, &info));
    return info;
}

static void limit_fires_once(struct side *side)
{
    struct pool pool = new_pool(side);
    top_up(&pool, DEPTH);
    assert_fails(via_srq_arm(pool.srq, DEPTH + 1), -EINVAL);
    assert_ok(via_srq_arm(pool.srq, 3));
    take(side, &pool, 2);
    assert_int_equal(describe(&pool).limit, 3);
    assert_false(has_event(side, MOMENT_MS));

    take(side, &pool, 1);
    struct via_event event = next_event(side);
    assert_int_equal(event.kind, VIA_EVENT_SRQ_LIMIT);
    assert_true(event.srq == pool.srq && !event.qp && !event.cq);
    assert_int_equal(describe(&pool).limit, 0);

    take(side, &pool, 1);
    assert_ok(via_srq_arm(pool.srq, DEPTH));
    assert_ok(via_srq_arm(pool.srq, 0));
    take(side, &pool, 1);
    assert_false(has_event(side, MOMENT_MS));
}

static void resizing_keeps_the_receives(struct side *side)
{
    struct pool pool = new_pool(side);
    struct via_nic_info info;
    assert_ok(via_nic_query(side->nic, &info));
    top_up(&pool, DEPTH);
    take(side, &pool, DEPTH);
    top_up(&pool, DEPTH); /* around the ring's end */
    assert_fails(via_srq_resize(pool.srq, 0), -EINVAL);
    assert_fails(via_srq_resize(pool.srq, DEPTH - 1), -EINVAL);
    assert_fails(via_srq_resize(pool.srq, info.limits.queue_depth + 1), -EINVAL);
    assert_int_equal(describe(&pool).options.depth, DEPTH);

    assert_ok(via_srq_resize(pool.srq, 20));
    top_up(&pool, 20 - DEPTH);
    take(side, &pool, 18);
    assert_ok(via_srq_arm(pool.srq, 4));
    assert_fails(via_srq_resize(pool.srq, 3), -EINVAL);
    assert_ok(via_srq_resize(pool.srq, 4));
    assert_int_equal(describe(&pool).limit, 4);
    assert_int_equal(describe(&pool).options.depth, 4);
    top_up(&pool, 2);
    take(side, &pool, 4);
}

static void query_fills_in_the_defaults(struct side *side)
{
    struct pool pool = new_pool(side), plain = {0};
    assert_ok(via_srq_create(side->domain, NULL, &plain.srq));
    assert_int_equal(describe(&plain).options.depth, 256);
    assert_int_equal(describe(&plain).options.pieces, 1);
    assert_int_not_equal(describe(&plain).number, describe(&pool).number);
    assert_in_range(describe(&plain).number, 1, 0xffffff);
    assert_ptr_equal(via_srq_context(pool.srq), side);
}

static void last_receive_follows_any_error(struct side *side)
{
    struct pool pool = new_pool(side);
    top_up(&pool, DEPTH);
    move_to(side->qp, VIA_QP_ERROR);
    move_to(side->qp, VIA_QP_ERROR);
    expect_event(side, VIA_EVENT_LAST_RECEIVE, side->qp);

    replace_qp(side, (struct via_qp_options){.srq = pool.srq});
    take(side, &pool, 1);
    post(side->qp, &pool.in, .id = 9, .length = SLOT + 1);
    expect_event(side, VIA_EVENT_QP_FAILED, side->qp);
    expect_event(side, VIA_EVENT_LAST_RECEIVE, side->qp);
    expect(side, .id = pool.taken++, .status = VIA_STATUS_LOCAL_LENGTH);
    while (next_completion(side, side->cq).id != 9)
        continue;

    replace_qp(side, (struct via_qp_options){.srq = pool.srq});
    take(side, &pool, DEPTH - 2);
    replace_qp(side, (struct via_qp_options){0});
    move_to(side->qp, VIA_QP_ERROR);
    assert_false(has_event(side, MOMENT_MS));
}

/* Their places come back once, not again when they are polled. */
static void successes_can_outlast_their_queue_pair(struct side *side)
{
    struct pool pool = new_pool(side);
    struct via_cq *receive_cq = new_cq(side, (struct via_cq_options){0});
    replace_qp(side, (struct via_qp_options){.receive_cq = receive_cq, .srq = pool.srq, .leaves_completions = 1});
    uint32_t number = query(side->qp).number;
    top_up(&pool, DEPTH);
    perform(side, &pool.out, .op = VIA_OP_SEND, .length = SLOT);
    move_to(side->qp, VIA_QP_ERROR);
    post(side->qp, &pool.out, .op = VIA_OP_SEND);
    assert_ok(via_qp_destroy(side->qp));
    assert_no_completion(side->cq);

    struct via_completion left = next_completion(side, receive_cq);
    assert_completion(left, .op = VIA_OP_RECEIVE, .length = SLOT);
    assert_true(!left.qp && left.qp_number == number);
    top_up(&pool, 1);
}

const struct test pool_tests[] = {
    TEST(limit_fires_once, ALONE),
    TEST(resizing_keeps_the_receives, ALONE),
    TEST(query_fills_in_the_defaults, ALONE),
    TEST(last_receive_follows_any_error, ALONE),
    TEST(successes_can_outlast_their_queue_pair, ALONE),
    {0},
};
