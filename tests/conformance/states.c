/* A queue pair's states and depths: what each takes, flushing, reset and reuse. */
#include "topics.h"

static int try_state(struct via_qp *qp, enum via_qp_state state, unsigned fields)
{
    struct via_qp_attr attr = query(qp).attr;
    attr.state = state;
    return via_qp_modify(qp, &attr, VIA_QP_STATE | fields);
}

static void defaults(struct side *side)
{
    struct via_qp *qp = NULL;
    assert_fails(via_qp_create(side->domain, NULL, &qp), -EINVAL);
    assert_ok(via_qp_create(side->domain, &(struct via_qp_options){.send_cq = side->cq, .context = side}, &qp));
    struct via_qp_info info = query(qp);
    assert_ptr_equal(via_qp_context(qp), side);
    assert_in_range(info.number, 2, 0xfffffe);
    assert_int_not_equal(info.number, query(side->qp).number);
    assert_ptr_equal(info.options.receive_cq, side->cq);
    assert_int_equal(info.options.send_depth, 256);
    assert_int_equal(info.options.receive_depth, 256);
    assert_int_equal(info.options.send_pieces, 1);
    assert_int_equal(info.options.receive_pieces, 1);
    assert_true(info.options.inline_bytes >= 64);
    assert_int_equal(info.attr.state, VIA_QP_IDLE);
    assert_int_equal(info.attr.access, 0);
    assert_int_equal(info.attr.retry_count, 7);
    assert_int_equal(info.attr.retry_timeout_us, 1000000);
    assert_int_equal(info.attr.rnr_retry_count, VIA_RETRY_FOREVER);
    assert_int_equal(info.attr.rnr_delay_us, 1000);
    assert_blank(&info.counters, sizeof info.counters);
    assert_null(info.reason);

    uint32_t differences = 0;
    for (int i = 0; i < 4; i++)
        differences |= info.attr.send_sequence ^ query(new_qp(side, (struct via_qp_options){0})).attr.send_sequence;
    assert_int_not_equal(differences, 0);
}

static void each_state_takes_what_it_should(struct side *side)
{
    struct buffer buffer = shared_buffer(side, 8);
    struct via_qp_attr attr = query(side->qp).attr;
    struct via_qp *qp = new_qp(side, (struct via_qp_options){0});
    move_to(qp, VIA_QP_RESET);
    assert_fails(try_receive(qp, &buffer, 1, 0, 8), -ENOTCONN);
    assert_fails(try_post(qp, &buffer, .id = 2), -ENOTCONN);

    move_to(qp, VIA_QP_IDLE);
    post_receive(qp, &buffer, 3, 0, 8);
    assert_fails(try_post(qp, &buffer, .id = 4), -ENOTCONN);

    attr.state = VIA_QP_RECEIVING;
    attr.remote_number = (uint32_t)swap_value(side, query(qp).number);
    attr.receive_sequence = (uint32_t)swap_value(side, query(qp).attr.send_sequence);
    assert_ok(via_qp_modify(qp, &attr, VIA_QP_STATE | VIA_QP_REMOTE));
    assert_fails(try_post(qp, &buffer, .id = 5), -ENOTCONN);

    /* The target serves without ever becoming READY. */
    if (side->requester) {
        move_to(qp, VIA_QP_READY);
        post(qp, &buffer, .id = 3, .op = VIA_OP_SEND);
    }
    expect(side, .id = 3, .op = side->requester ? VIA_OP_SEND : VIA_OP_RECEIVE);
    expect_nothing(side->cq);
}

static void wrong_moves_change_nothing(struct side *side)
{
    struct via_qp *idle = new_qp(side, (struct via_qp_options){0}), *ready = side->qp;
    struct via_qp_attr attr = query(ready).attr;
    assert_fails(try_state(idle, VIA_QP_READY, 0), -EINVAL);
    assert_fails(try_state(idle, VIA_QP_RECEIVING, 0), -EINVAL);
    assert_fails(try_state(idle, VIA_QP_ERROR + 1, 0), -EINVAL);
    assert_fails(via_qp_modify(idle, &attr, VIA_QP_REMOTE), -EINVAL);
    assert_fails(try_state(ready, VIA_QP_IDLE, 0), -EINVAL);
    assert_fails(try_state(ready, VIA_QP_RECEIVING, VIA_QP_REMOTE), -EINVAL);

    attr.retry_count = 3;
    attr.access = 0;
    assert_fails(via_qp_modify(ready, &attr, VIA_QP_RETRY_COUNT | VIA_QP_ACCESS | VIA_QP_SEND_SEQUENCE), -EINVAL);
    assert_fails(via_qp_modify(ready, &attr, VIA_QP_RETRY_COUNT | 1U << 20), -EINVAL);
    assert_int_equal(query(ready).attr.retry_count, 7);
    assert_int_equal(query(ready).attr.access, REMOTE_RIGHTS);
    assert_int_equal(query(idle).attr.state, VIA_QP_IDLE);
    assert_works(side, ready);

    move_to(ready, VIA_QP_ERROR);
    assert_fails(try_state(ready, VIA_QP_READY, 0), -EINVAL);
    assert_fails(try_state(ready, VIA_QP_IDLE, 0), -EINVAL);
}

static void sequence_numbers_wrap(struct side *side)
{
    static const uint32_t firsts[] = {0xfffffe, UINT32_MAX - 1};
    struct via_qp_attr attr = query(side->qp).attr;
    for (size_t i = 0; i < COUNT(firsts); i++) {
        struct via_qp *qp = new_qp(side, (struct via_qp_options){0});
        attr.remote_number = (uint32_t)swap_value(side, query(qp).number);
        attr.send_sequence = attr.receive_sequence = firsts[i];
        ready_by_hand(qp, attr);
        for (int round = 0; round < 4; round++)
            assert_works(side, qp);
    }
}

/* Sends stay outstanding, because the peer posts no receive. */
static void error_flushes_everything_in_order(struct side *side)
{
    struct via_cq *receive_cq = new_cq(side, (struct via_cq_options){0});
    struct buffer buffer = new_buffer(side, 8);
    replace_qp(side, (struct via_qp_options){.receive_cq = receive_cq});
    if (side->target)
        return;
    for (size_t i = 0; i < 6; i++) {
        if (i == 3)
            move_to(side->qp, VIA_QP_ERROR);
        post(side->qp, &buffer, .id = i, .op = VIA_OP_SEND, .flags = i % 2 ? VIA_UNSIGNALLED : 0);
        post_receive(side->qp, &buffer, i, 0, 8);
    }
    for (size_t i = 0; i < 6; i++) {
        expect(side, .id = i, .qp = side->qp, .status = VIA_STATUS_FLUSHED);
        expect_on(side, receive_cq, .id = i, .qp = side->qp, .status = VIA_STATUS_FLUSHED);
    }
    expect_nothing(side->cq);
    assert_no_completion(receive_cq);
    assert_non_null(query(side->qp).reason);
    assert_int_equal(query(side->qp).counters.failures, 0);
    assert_false(has_event(side, 0)); /* the program asked for it */
}

static void reset_and_destroy_drop_only_their_own(struct side *side)
{
    struct buffer buffer = new_buffer(side, 8);
    struct via_qp *qps[3];
    for (size_t i = 0; i < COUNT(qps); i++)
        qps[i] = connect_qp(side, new_qp(side, (struct via_qp_options){0}));
    for (size_t i = 0; i < 3 * COUNT(qps); i++) {
        struct via_qp *qp = qps[i % COUNT(qps)];
        post(qp, &buffer, .id = i, .op = VIA_OP_WRITE);
        assert_soon(query(qp).counters.requests_completed > i / COUNT(qps));
    }
    meet(side);
    post(qps[0], &buffer, .op = VIA_OP_SEND);
    post(qps[2], &buffer, .op = VIA_OP_SEND);
    move_to(qps[0], VIA_QP_RESET);
    assert_ok(via_qp_destroy(qps[2]));
    for (size_t i = 1; i < 3 * COUNT(qps); i += COUNT(qps))
        expect(side, .id = i, .qp = qps[1], .op = VIA_OP_WRITE);
    expect_nothing(side->cq);
}

/* Each round abandons large messages in both directions, whose remains must not reach the next connection. */
static void reuse_after_reset(struct side *side)
{
    struct buffer buffer = shared_buffer(side, 6 * MIB);
    for (int round = 0; round < 10; round++) {
        note("round %d", round);
        post_receive(side->qp, &buffer, 1, 0, 2 * MIB);
        post(side->qp, &buffer, .op = VIA_OP_READ, .at = 2 * MIB, .remote_at = 4 * MIB, .length = 2 * MIB);
        post(side->qp, &buffer, .op = VIA_OP_SEND, .at = 4 * MIB, .length = 2 * MIB);
        usleep((unsigned)random_below(&side->random, 1000));
        if (round % 2)
            move_to(side->qp, VIA_QP_ERROR);
        move_to(side->qp, VIA_QP_RESET);
        assert_null(query(side->qp).reason);
        move_to(side->qp, VIA_QP_IDLE);
        assert_works(side, connect_qp(side, side->qp));
    }
}

static void destroyed_queue_pair_leaves_its_buffers_alone(struct side *side)
{
    const size_t length = 4 * MIB;
    struct buffer buffer = shared_buffer(side, length);
    struct via_qp *doomed = connect_qp(side, new_qp(side, (struct via_qp_options){0}));
    if (side->target)
        fill(buffer.bytes, length, 1);
    meet(side);
    if (side->requester) {
        for (int i = 0; i < 8; i++)
            post(doomed, &buffer, .op = VIA_OP_READ, .length = length);
        assert_ok(via_qp_destroy(doomed));
        memset(buffer.bytes, 0, length);
    }
    assert_works(side, side->qp);
    expect_nothing(side->cq);
    if (side->requester)
        assert_blank(buffer.bytes, length);
}

static void send_places_are_freed_by_polling(struct side *side)
{
    enum { DEPTH = 5 };
    struct buffer buffer = new_buffer(side, 8);
    struct via_request writes[DEPTH + 1];
    replace_qp(side, (struct via_qp_options){.send_depth = DEPTH});
    assert_int_equal(query(side->qp).options.send_depth, DEPTH);
    for (size_t i = 0; i < COUNT(writes); i++)
        writes[i] = (struct via_request){.id = i, .op = VIA_OP_WRITE, .flags = i < 2 ? VIA_UNSIGNALLED : 0};

    assert_returns(via_qp_post(side->qp, writes, DEPTH + 1), DEPTH);
    assert_soon(query(side->qp).counters.requests_completed == DEPTH);
    assert_fails(try_post(side->qp, &buffer, .op = VIA_OP_WRITE), -ENOSPC);
    expect(side, .id = 2, .op = VIA_OP_WRITE); /* frees the two unsignalled ones too */
    assert_returns(via_qp_post(side->qp, writes, DEPTH), 3);
    expect(side, .id = 3, .op = VIA_OP_WRITE);
    expect(side, .id = 4, .op = VIA_OP_WRITE);
    expect(side, .id = 2, .op = VIA_OP_WRITE);
    expect_nothing(side->cq);
}

static void receive_places_are_freed_by_polling(struct side *side)
{
    enum { DEPTH = 3 };
    const struct via_receive receives[DEPTH + 1] = {{.id = 1}};
    struct buffer buffer = new_buffer(side, 8);
    replace_qp(side, (struct via_qp_options){.receive_depth = DEPTH});
    if (side->requester)
        perform(side, &buffer, .op = VIA_OP_SEND);
    else
        assert_returns(via_qp_receive(side->qp, receives, DEPTH + 1), DEPTH);
    meet(side);
    if (side->target) {
        assert_fails(via_qp_receive(side->qp, receives, 1), -ENOSPC);
        expect(side, .id = 1, .op = VIA_OP_RECEIVE);
        assert_returns(via_qp_receive(side->qp, receives, DEPTH), 1);
    }
}

static void deepest_queues(struct side *side)
{
    struct via_nic_info info;
    assert_ok(via_nic_query(side->nic, &info));
    uint32_t depth = info.limits.queue_depth;
    struct buffer buffer = new_buffer(side, 8);
    side->cq = new_cq(side, (struct via_cq_options){.depth = depth});
    replace_qp(side, (struct via_qp_options){.send_depth = depth, .receive_depth = depth});
    for (uint32_t i = 0; side->target && i < depth; i++)
        post_receive(side->qp, &buffer, i, 0, 0);
    meet(side);
    for (uint32_t i = 0; side->requester && i < depth; i++)
        post(side->qp, &buffer, .id = i, .op = VIA_OP_SEND, .flags = VIA_IMMEDIATE, .immediate = i);
    for (uint32_t i = 0; i < depth; i++)
        expect(side, .id = i, .op = side->target ? VIA_OP_RECEIVE : VIA_OP_SEND, .flags = VIA_IMMEDIATE,
               .immediate = i);
}

const struct test state_tests[] = {
    TEST(defaults, ALONE),
    TEST(each_state_takes_what_it_should, 0),
    TEST(wrong_moves_change_nothing, ALONE),
    TEST(sequence_numbers_wrap, 0),
    TEST(error_flushes_everything_in_order, 0),
    TEST(reset_and_destroy_drop_only_their_own, 0),
    TEST(reuse_after_reset, EACH_MEMORY),
    TEST(destroyed_queue_pair_leaves_its_buffers_alone, 0),
    TEST(send_places_are_freed_by_polling, 0),
    TEST(receive_places_are_freed_by_polling, 0),
    TEST(deepest_queues, 0),
    {0},
};
