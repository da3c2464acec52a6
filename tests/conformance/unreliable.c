/* Connected queue pairs that drop what they cannot take, and never tell the sender. */
#include "topics.h"

static const struct via_qp_options unreliable = {.type = VIA_QP_UNRELIABLE};

static void sends_and_writes(struct side *side)
{
    static const size_t lengths[] = {0, 1, 40, 1024, 32768, 32769, MIB};
    struct buffer buffer = shared_buffer(side, 2 * MIB + 1);
    replace_qp(side, unreliable);
    for (size_t i = 0; i < COUNT(lengths); i++) {
        uint32_t length = (uint32_t)lengths[i];
        memset(buffer.bytes, 0, buffer.length);
        if (side->target) {
            post_receive(side->qp, &buffer, 1, 0, 0);
            post_receive(side->qp, &buffer, 2, MIB, MIB);
        }
        meet(side);
        if (side->requester) {
            fill(buffer.bytes, length, i);
            perform(side, &buffer, .op = VIA_OP_WRITE, .flags = VIA_IMMEDIATE, .immediate = 9, .length = length);
            perform(side, &buffer, .op = VIA_OP_SEND, .length = length);
            continue;
        }
        expect(side, .id = 1, .op = VIA_OP_RECEIVE_WRITE, .flags = VIA_IMMEDIATE, .immediate = 9, .length = length);
        expect(side, .id = 2, .op = VIA_OP_RECEIVE, .length = length);
        for (size_t at = 0; at <= MIB; at += MIB) {
            assert_filled(buffer.bytes + at, length, i);
            assert_blank(buffer.bytes + at + length, MIB - length);
        }
    }
}

static void what_cannot_be_taken_is_dropped_whole(struct side *side)
{
    enum { LONG = 100000, BAD = 6 };
    struct buffer buffer = shared_buffer(side, LONG), wrong_key = buffer;
    struct buffer read_only = share(side, register_buffer(side->domain, buffer.bytes, LONG, VIA_ACCESS_REMOTE_READ));
    wrong_key.remote.key++;
    replace_qp(side, unreliable);
    if (side->requester) {
        fill(buffer.bytes, LONG, 1);
        perform(side, &buffer, .op = VIA_OP_SEND, .length = 8);
        perform(side, &buffer, .op = VIA_OP_SEND, .length = LONG);
        /* RoCE shows the immediate only in the last packet. */
        perform(side, &buffer, .op = VIA_OP_WRITE, .flags = VIA_IMMEDIATE, .length = is_over_roce() ? 8 : LONG);
        perform(side, &buffer, .op = VIA_OP_WRITE, .remote_at = 1, .length = LONG);
        perform(side, &wrong_key, .op = VIA_OP_WRITE, .length = LONG);
        perform(side, &read_only, .op = VIA_OP_WRITE, .length = 8);
    } else {
        await_drops(side->qp, BAD);
        assert_blank(buffer.bytes, LONG);
    }
    meet(side);
    assert_no_completion(side->cq);
    assert_false(has_event(side, 0));

    if (side->target)
        post_receive(side->qp, &buffer, 1, 0, LONG);
    meet(side);
    if (side->requester) {
        perform(side, &buffer, .op = VIA_OP_SEND, .length = LONG);
    } else {
        expect(side, .id = 1, .op = VIA_OP_RECEIVE, .length = LONG);
        assert_filled(buffer.bytes, LONG, 1);
        assert_int_equal(query(side->qp).counters.drops, BAD);
    }
}

/* The sender is reset in mid-message, and carries on as verbs allows. */
static void broken_off_message_gives_its_receive_back(struct side *side)
{
    const size_t huge = 1024 * MIB;
    struct buffer buffer = register_buffer(side->domain, tiled_memory(huge), huge, VIA_ACCESS_ALL);
    struct buffer small = new_buffer(side, 100);
    replace_qp(side, unreliable);
    if (side->target)
        post_receive(side->qp, &buffer, 1, 0, huge);
    assert_works(side, connect_qp(side, new_qp(side, (struct via_qp_options){0})));
    if (side->requester) {
        struct via_qp_attr attr = query(side->qp).attr;
        post(side->qp, &buffer, .op = VIA_OP_SEND, .length = huge);
        move_to(side->qp, VIA_QP_RESET);
        move_to(side->qp, VIA_QP_IDLE);
        ready_by_hand(side->qp, attr);
        fill(small.bytes, small.length, 1);
        perform(side, &small, .op = VIA_OP_SEND, .length = small.length);
    } else {
        expect(side, .id = 1, .op = VIA_OP_RECEIVE, .length = 100);
        assert_filled(buffer.bytes, 100, 1);
    }
}

static void short_receive_fails_only_the_receiver(struct side *side)
{
    struct buffer buffer = new_buffer(side, 100);
    replace_qp(side, unreliable);
    if (side->target)
        post_receive(side->qp, &buffer, 1, 0, 99);
    meet(side);
    if (side->target) {
        expect(side, .id = 1, .status = VIA_STATUS_LOCAL_LENGTH);
        expect_event(side, VIA_EVENT_QP_FAILED, side->qp);
        assert_blank(buffer.bytes, 100);
    } else {
        fill(buffer.bytes, 100, 1);
        perform(side, &buffer, .op = VIA_OP_SEND, .length = 100);
    }
    meet(side);
    if (side->requester)
        perform(side, &buffer, .op = VIA_OP_SEND, .length = 100);
}

static void types_do_not_mix(struct side *side)
{
    struct buffer buffer = shared_buffer(side, 8), out = new_buffer(side, 8);
    struct via_qp *reliable = side->qp;
    side->qp = connect_qp(side, new_qp(side, side->requester ? unreliable : (struct via_qp_options){0}));
    out.remote = buffer.remote;
    fill(out.bytes, 8, 1);
    set_retries(side->qp, 0, 100);
    post(side->qp, &out, .op = VIA_OP_WRITE, .length = 8);
    expect(side, .op = VIA_OP_WRITE, .status = side->requester ? VIA_STATUS_SUCCESS : VIA_STATUS_RETRY_EXCEEDED);
    meet(side);
    assert_works(side, reliable);
    assert_blank(buffer.bytes, 8);
}

static void nothing_can_be_fetched(struct side *side)
{
    struct buffer buffer = shared_buffer(side, 8);
    replace_qp(side, unreliable);
    for (enum via_op op = VIA_OP_READ; op <= VIA_OP_ATOMIC_WRITE; op++)
        assert_fails(try_post(side->qp, &buffer, .op = op, .length = 8), -EINVAL);
    buffer.key++;
    post(side->qp, &buffer, .id = 1, .op = VIA_OP_WRITE, .length = 8);
    expect(side, .id = 1, .status = VIA_STATUS_LOCAL_PROTECTION);
}

const struct test unreliable_tests[] = {
    TEST(sends_and_writes, EACH_PATH),
    TEST(what_cannot_be_taken_is_dropped_whole, EACH_MEMORY),
    TEST(broken_off_message_gives_its_receive_back, 0),
    TEST(short_receive_fails_only_the_receiver, 0),
    TEST(types_do_not_mix, EACH_MEMORY),
    TEST(nothing_can_be_fetched, ALONE),
    {0},
};
