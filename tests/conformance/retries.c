/* A request waits for a receive, or for the peer's queue pair, for as long as the retry settings say. */
#include "topics.h"

/* Only the requester imports; this returns the blob for the target to import later. */
static struct via_blob connect_one_way(struct side *side)
{
    struct via_blob blob;
    side->qp = new_qp(side, (struct via_qp_options){0});
    assert_ok(via_qp_export(side->qp, &blob));
    swap(side, &blob, sizeof blob);
    if (side->requester)
        assert_ok(via_qp_import(side->qp, &blob));
    return blob;
}

/* Each send is refused at least once, and what follows it must neither overtake it nor happen twice. */
static void send_waits_for_a_receive(struct side *side)
{
    static const size_t lengths[] = {0, 8, 5000, MIB};
    struct buffer buffer = shared_buffer(side, MIB + 8);
    for (size_t i = 0; i < COUNT(lengths); i++) {
        if (side->requester) {
            uint64_t retries = query(side->qp).counters.rnr_retries;
            fill(buffer.bytes, lengths[i], i);
            post(side->qp, &buffer, .op = VIA_OP_SEND, .length = lengths[i]);
            post(side->qp, &buffer, .op = VIA_OP_FETCH_ADD, .at = MIB, .remote_at = MIB, .operand = 1);
            assert_soon(query(side->qp).counters.rnr_retries > retries);
            assert_no_completion(side->cq);
        }
        meet(side);
        if (side->requester) {
            expect(side, .op = VIA_OP_SEND);
            expect(side, .op = VIA_OP_FETCH_ADD);
            assert_int_equal(*word_at(&buffer, MIB), i);
        } else {
            assert_int_equal(*word_at(&buffer, MIB), i);
            post_receive(side->qp, &buffer, i, 0, MIB);
            expect(side, .id = i, .op = VIA_OP_RECEIVE, .length = (uint32_t)lengths[i]);
            assert_filled(buffer.bytes, lengths[i], i);
        }
        meet(side);
    }
}

static void write_with_immediate_waits_for_a_receive(struct side *side)
{
    struct buffer buffer = shared_buffer(side, 200000);
    if (side->requester) {
        fill(buffer.bytes, buffer.length, 1);
        post(side->qp, &buffer, .op = VIA_OP_WRITE, .flags = VIA_IMMEDIATE, .immediate = 3, .length = buffer.length);
        assert_soon(query(side->qp).counters.rnr_retries > 0);
        assert_no_completion(side->cq);
    }
    meet(side);
    if (side->requester) {
        expect(side, .op = VIA_OP_WRITE);
    } else {
        post_receive(side->qp, &buffer, 0, 0, 0);
        expect(side, .op = VIA_OP_RECEIVE_WRITE, .flags = VIA_IMMEDIATE, .immediate = 3, .length = 200000);
        assert_filled(buffer.bytes, buffer.length, 1);
    }
}

static void receives_come_one_at_a_time(struct side *side)
{
    enum { SENDS = 40 };
    struct buffer buffer = new_buffer(side, 8);
    for (uint32_t i = 0; side->requester && i < SENDS; i++)
        post(side->qp, &buffer, .id = i, .op = VIA_OP_SEND, .flags = VIA_IMMEDIATE, .immediate = i);
    for (uint32_t i = 0; i < SENDS; i++) {
        if (side->target)
            post_receive(side->qp, &buffer, i, 0, 0);
        expect(side, .id = i, .op = side->target ? VIA_OP_RECEIVE : VIA_OP_SEND, .flags = VIA_IMMEDIATE,
               .immediate = i);
    }
}

static void no_receive_in_time(struct side *side)
{
    enum { DELAY_US = 5000 };
    struct buffer buffer = new_buffer(side, 8);
    for (uint32_t count = 0; count <= 3; count += 3) {
        struct via_qp_attr attr = {.rnr_retry_count = count, .rnr_delay_us = DELAY_US};
        replace_qp(side, (struct via_qp_options){0});
        assert_ok(via_qp_modify(side->qp, &attr, side->requester ? VIA_QP_RNR_RETRY_COUNT : VIA_QP_RNR_DELAY));
        meet(side);
        if (side->requester) {
            uint64_t start_ns = now_ns();
            post(side->qp, &buffer, .id = 1, .op = VIA_OP_SEND);
            expect(side, .id = 1, .status = VIA_STATUS_RNR_RETRY_EXCEEDED);
            assert_true(now_ns() - start_ns >= count * DELAY_US * UINT64_C(1000));
            expect_event(side, VIA_EVENT_QP_FAILED, side->qp);
        }
        meet(side);
        if (side->target)
            assert_int_equal(query(side->qp).attr.state, VIA_QP_READY);
    }
}

static void request_waits_for_the_peer_to_connect(struct side *side)
{
    struct buffer buffer = shared_buffer(side, 300000);
    struct via_blob blob = connect_one_way(side);
    if (side->requester) {
        set_retries(side->qp, 0, VIA_RETRY_FOREVER);
        fill(buffer.bytes, buffer.length, 1);
        post(side->qp, &buffer, .op = VIA_OP_WRITE, .length = buffer.length);
        assert_soon(query(side->qp).counters.retries > 0);
        assert_no_completion(side->cq);
    }
    meet(side);
    if (side->requester) {
        expect(side, .op = VIA_OP_WRITE);
    } else {
        assert_blank(buffer.bytes, buffer.length);
        assert_ok(via_qp_import(side->qp, &blob));
    }
    meet(side);
    assert_filled(buffer.bytes, buffer.length, 1);
    assert_works(side, side->qp);
}

/* The requester's write is retried for as long as it asked, then fails with a reason, and has changed nothing. */
static void assert_write_gives_up(struct side *side)
{
    enum { RETRIES = 2, TIMEOUT_US = 4000 };
    struct buffer buffer = shared_buffer(side, 8);
    if (side->requester) {
        uint64_t start_ns = now_ns();
        set_retries(side->qp, RETRIES, TIMEOUT_US);
        fill(buffer.bytes, 8, 1);
        post(side->qp, &buffer, .id = 1, .op = VIA_OP_WRITE, .length = 8);
        expect(side, .id = 1, .status = VIA_STATUS_RETRY_EXCEEDED);
        if (query(side->qp).counters.retries)
            assert_true(now_ns() - start_ns >= (RETRIES + 1) * TIMEOUT_US * UINT64_C(1000));
        expect_event(side, VIA_EVENT_QP_FAILED, side->qp);
    }
    meet(side);
    if (side->target)
        assert_blank(buffer.bytes, 8);
}

static void peer_never_connects(struct side *side)
{
    connect_one_way(side);
    assert_write_gives_up(side);
    if (side->requester)
        assert_true(query(side->qp).counters.retries > 0);
}

static void peer_queue_pair_has_ended(struct side *side)
{
    enum { FAILED, RESET, DESTROYED };
    struct buffer buffer = shared_buffer(side, 8);
    for (int how = FAILED; how <= DESTROYED; how++) {
        note("ending %d", how);
        replace_qp(side, (struct via_qp_options){0});
        if (side->requester)
            perform(side, &buffer, .op = VIA_OP_WRITE, .length = 8);
        meet(side);
        if (side->target && how == DESTROYED)
            assert_ok(via_qp_destroy(side->qp));
        else if (side->target)
            move_to(side->qp, how == FAILED ? VIA_QP_ERROR : VIA_QP_RESET);
        assert_write_gives_up(side);
    }
}

/* A stale or mistaken number must never reach a queue pair that was promised to another. */
static void peer_is_connected_to_another(struct side *side)
{
    struct via_qp *rightful = side->qp;
    struct via_qp_attr attr = query(rightful).attr;
    if (side->requester) {
        side->qp = new_qp(side, (struct via_qp_options){0});
        ready_by_hand(side->qp, attr);
    }
    assert_write_gives_up(side);
    assert_works(side, rightful);
}

static void first_sequence_number_differs(struct side *side)
{
    static const uint32_t sequences[] = {999, 1001, 500000};
    struct via_qp_attr attr = query(side->qp).attr;
    for (size_t i = 0; i < COUNT(sequences); i++) {
        note("sequence %u", sequences[i]);
        side->qp = new_qp(side, (struct via_qp_options){0});
        attr.remote_number = (uint32_t)swap_value(side, query(side->qp).number);
        attr.receive_sequence = 1000;
        attr.send_sequence = sequences[i];
        ready_by_hand(side->qp, attr);
        assert_write_gives_up(side);
    }
}

/* Programs that end with requests to spare rely on the delay. */
static void destroyed_queue_pair_is_noticed_after_a_moment(struct side *side)
{
    struct buffer buffer = new_buffer(side, 8);
    set_retries(side->qp, 7, VIA_RETRY_FOREVER);
    if (side->target)
        assert_ok(via_qp_destroy(side->qp));
    meet(side);
    if (side->requester) {
        uint64_t start_ns = now_ns();
        post(side->qp, &buffer, .id = 1);
        expect(side, .id = 1, .status = VIA_STATUS_RETRY_EXCEEDED);
        assert_true(now_ns() - start_ns >= PEER_LOSS_DELAY_NS);
    }
}

const struct test retry_tests[] = {
    TEST(destroyed_queue_pair_is_noticed_after_a_moment, NOT_OVER_ROCE),
    TEST(send_waits_for_a_receive, EACH_PATH),
    TEST(write_with_immediate_waits_for_a_receive, EACH_MEMORY),
    TEST(receives_come_one_at_a_time, EACH_MANNER),
    TEST(no_receive_in_time, EACH_MANNER),
    TEST(request_waits_for_the_peer_to_connect, EACH_PATH),
    TEST(peer_never_connects, EACH_MEMORY),
    TEST(peer_queue_pair_has_ended, EACH_MEMORY),
    TEST(peer_is_connected_to_another, EACH_MEMORY | NOT_OVER_ROCE),
    TEST(first_sequence_number_differs, EACH_MEMORY | NOT_OVER_ROCE),
    {0},
};
