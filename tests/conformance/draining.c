/* A queue pair that drains finishes the requests that it has begun, and holds the others. */
#include "topics.h"

static void expect_drained(struct side *side, struct via_qp *qp)
{
    struct via_event event = next_event(side);
    assert_int_equal(event.kind, VIA_EVENT_DRAINED);
    assert_ptr_equal(event.qp, qp);
    assert_int_equal(query(qp).attr.state, VIA_QP_DRAINING);
    assert_false(query(qp).draining);
}

static void holds_new_requests_and_serves_its_peer(struct side *side)
{
    struct buffer buffer = new_buffer(side, KIB);
    for (enum via_qp_type type = VIA_QP_RELIABLE; type <= VIA_QP_DATAGRAM; type++) {
        struct via_qp_options options = {.type = type};
        uint32_t header = type == VIA_QP_DATAGRAM ? VIA_DATAGRAM_HEADER : 0;
        struct via_qp *qp = header ? new_datagram_qp(side, options) : connect_qp(side, new_qp(side, options));
        struct destination peer = swap_destination(side, qp);
        fill(buffer.bytes + 512, 8, type);
        post_receive(qp, &buffer, 1, 0, 512);
        if (side->requester) {
            move_to(qp, VIA_QP_DRAINING);
            expect_drained(side, qp);
            move_to(qp, VIA_QP_DRAINING);
        }
        meet(side);
        post_to(qp, peer, &buffer, .id = 2, .at = 512, .length = 8);
        for (int resumed = 0; resumed <= 1; resumed++) {
            if (side->requester && resumed)
                move_to(qp, VIA_QP_READY);
            if (side->requester == resumed) {
                expect(side, .id = 2, .op = VIA_OP_SEND);
            } else {
                expect(side, .id = 1, .op = VIA_OP_RECEIVE, .flags = header ? VIA_HEADER : 0U, .length = header + 8);
                assert_filled(buffer.bytes + header, 8, type);
            }
            expect_nothing(side->cq);
            meet(side);
        }
        assert_false(has_event(side, 0));
    }
}

/* Should the long one be done before the move, the short one goes too: so it is posted afterwards. */
static void finishes_a_long_message(struct side *side)
{
    const size_t length = 8 * MIB;
    struct buffer buffer = shared_buffer(side, length + 8);
    assert_works(side, side->qp);
    for (enum via_op op = VIA_OP_SEND; op <= VIA_OP_READ; op++) {
        bool gives = side->requester == (op != VIA_OP_READ);
        memset(buffer.bytes, 0, buffer.length);
        fill(buffer.bytes, gives ? length : 0, op);
        if (side->target && op == VIA_OP_SEND)
            post_receive(side->qp, &buffer, 1, 0, length);
        meet(side);
        if (side->requester) {
            post(side->qp, &buffer, .id = 1, .op = op, .length = length);
            move_to(side->qp, VIA_QP_DRAINING);
            post(side->qp, &buffer, .id = 2, .op = VIA_OP_FETCH_ADD, .at = length, .remote_at = length, .operand = 1);
            expect_drained(side, side->qp);
            assert_int_equal(query(side->qp).counters.requests_completed, query(side->qp).counters.requests_posted - 1);
            expect(side, .id = 1, .op = op);
            expect_nothing(side->cq);
        } else if (op == VIA_OP_SEND) {
            expect(side, .id = 1, .op = VIA_OP_RECEIVE, .length = (uint32_t)length);
        }
        meet(side);
        assert_filled(buffer.bytes, length, op);
        assert_blank(buffer.bytes + length, 8);
        meet(side);
        if (side->requester) {
            move_to(side->qp, VIA_QP_READY);
            expect(side, .id = 2, .op = VIA_OP_FETCH_ADD);
        }
        meet(side);
    }
}

static void post_a_refused_send(struct side *side, const struct buffer *buffer)
{
    uint64_t retries = query(side->qp).counters.rnr_retries;
    post(side->qp, buffer, .id = 1);
    assert_soon(query(side->qp).counters.rnr_retries > retries);
}

static void goes_on_retrying(struct side *side)
{
    struct buffer buffer = new_buffer(side, 8);
    if (side->requester) {
        post_a_refused_send(side, &buffer);
        move_to(side->qp, VIA_QP_DRAINING);
        post(side->qp, &buffer, .id = 2);
        assert_false(has_event(side, MOMENT_MS));
        assert_true(query(side->qp).draining);
    }
    meet(side);
    if (side->requester) {
        expect(side, .id = 1, .op = VIA_OP_SEND);
        expect_drained(side, side->qp);
        expect_nothing(side->cq);
        move_to(side->qp, VIA_QP_READY);
        expect(side, .id = 2, .op = VIA_OP_SEND);
    }
    for (uint64_t id = 1; side->target && id <= 2; id++)
        post_receive(side->qp, &buffer, id, 0, 0);
}

static void failure_ends_it(struct side *side)
{
    struct buffer buffer = new_buffer(side, 8);
    post_a_refused_send(side, &buffer);
    move_to(side->qp, VIA_QP_DRAINING);
    post(side->qp, &buffer, .id = 2);
    assert_ok(via_qp_modify(side->qp, &(struct via_qp_attr){0}, VIA_QP_RNR_RETRY_COUNT));
    expect(side, .id = 1, .status = VIA_STATUS_RNR_RETRY_EXCEEDED);
    expect(side, .id = 2, .status = VIA_STATUS_FLUSHED);
    expect_event(side, VIA_EVENT_QP_FAILED, side->qp);
    assert_false(query(side->qp).draining);
    assert_false(has_event(side, MOMENT_MS));
}

static void only_a_ready_one_drains(struct side *side)
{
    const struct via_qp_attr draining = {.state = VIA_QP_DRAINING};
    struct via_qp *qp = new_qp(side, (struct via_qp_options){.type = VIA_QP_DATAGRAM});
    struct buffer buffer = new_buffer(side, 8);
    assert_fails(via_qp_modify(qp, &draining, VIA_QP_STATE), -EINVAL);
    move_to(qp, VIA_QP_RECEIVING);
    assert_fails(via_qp_modify(qp, &draining, VIA_QP_STATE), -EINVAL);
    move_to(qp, VIA_QP_ERROR);
    assert_fails(via_qp_modify(qp, &draining, VIA_QP_STATE), -EINVAL);

    /* A reset leaves no trace of it. */
    post_a_refused_send(side, &buffer);
    move_to(side->qp, VIA_QP_DRAINING);
    move_to(side->qp, VIA_QP_RESET);
    move_to(side->qp, VIA_QP_IDLE);
    assert_works(side, connect_qp(side, side->qp));
    assert_false(has_event(side, MOMENT_MS));
}

const struct test draining_tests[] = {
    TEST(holds_new_requests_and_serves_its_peer, 0),
    TEST(finishes_a_long_message, EACH_MEMORY),
    TEST(goes_on_retrying, 0),
    TEST(failure_ends_it, ALONE),
    TEST(only_a_ready_one_drains, ALONE),
    {0},
};
