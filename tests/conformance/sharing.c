/* Queue pairs that share a channel, or a receive queue. */
#include "topics.h"

static struct via_srq *new_srq(struct side *side, struct via_srq_options options)
{
    struct via_srq *srq = NULL;
    assert_ok(via_srq_create(side->domain, &options, &srq));
    return srq;
}

static void give(struct via_srq *srq, const struct buffer *buffer, uint64_t id, size_t at, size_t length)
{
    struct via_piece piece = piece_of(buffer, at, length);
    assert_returns(via_srq_receive(srq, &(struct via_receive){id, &piece, 1}, 1), 1);
}

/* Each has its index as its context. */
static void connect_many(struct side *side, struct via_qp **qps, size_t count, struct via_srq *srq)
{
    for (size_t i = 0; i < count; i++)
        qps[i] = connect_qp(side, new_qp(side, (struct via_qp_options){.srq = srq, .context = (void *)i}));
}

static void many_queue_pairs_keep_their_order(struct side *side)
{
    enum { QPS = 100, EACH = 4, SLOT = 5000, MESSAGES = QPS * EACH };
    struct via_qp *qps[QPS];
    size_t next[QPS] = {0};
    struct buffer buffer = new_buffer(side, (size_t)MESSAGES * SLOT);
    connect_many(side, qps, QPS, NULL);
    for (size_t id = 0; id < MESSAGES; id++) {
        if (side->requester) {
            fill(buffer.bytes + id * SLOT, id * id % SLOT, id);
            post(qps[id % QPS], &buffer, .id = id, .op = VIA_OP_SEND, .at = id * SLOT, .length = id * id % SLOT);
        } else {
            post_receive(qps[id % QPS], &buffer, id, id * SLOT, SLOT);
        }
    }
    for (size_t i = 0; i < MESSAGES; i++) {
        struct via_completion got = next_completion(side, side->cq);
        size_t qp = (size_t)via_qp_context(got.qp), id = qp + QPS * next[qp]++;
        assert_completion(got, .id = id, .op = side->target ? VIA_OP_RECEIVE : VIA_OP_SEND,
                          .length = (uint32_t)(id * id % SLOT));
        assert_filled(buffer.bytes + id * SLOT, got.length, id);
    }
    assert_int_equal(only_peer(side).qps, QPS + 1);
}

static void waiting_queue_pair_holds_up_no_other(struct side *side)
{
    struct buffer buffer = new_buffer(side, MIB);
    struct via_qp *waiting = connect_qp(side, new_qp(side, (struct via_qp_options){0}));
    for (int i = 0; i < 100; i++)
        post(waiting, &buffer, .op = VIA_OP_SEND, .length = i % 2 ? MIB : 8);
    for (int i = 0; i < 20; i++)
        assert_works(side, side->qp);
}

/* Whether a small request that is posted second finishes first. */
static bool overtakes(struct side *side, struct via_qp *other, const struct buffer *buffer, struct work huge)
{
    huge.length = buffer->length;
    assert_returns(post_work(other, buffer, huge), 1);
    post(side->qp, buffer, .op = VIA_OP_WRITE, .length = 8);
    struct via_completion first = next_completion(side, side->cq), second = next_completion(side, side->cq);
    assert_true(first.status == VIA_STATUS_SUCCESS && second.status == VIA_STATUS_SUCCESS);
    return first.qp == side->qp;
}

/* A try fails if this thread loses its core between the two posts, so it may take several. */
static void huge_message_holds_up_no_other(struct side *side)
{
    struct via_qp *other = connect_qp(side, new_qp(side, (struct via_qp_options){0}));
    struct buffer buffer = share(side, register_buffer(side->domain, tiled_memory(16 * MIB), 16 * MIB, VIA_ACCESS_ALL));
    for (enum via_op op = VIA_OP_SEND; op <= VIA_OP_READ; op++) {
        for (int i = 0; side->target && op == VIA_OP_SEND && i < 100; i++)
            post_receive(other, &buffer, 0, 0, buffer.length);
        meet(side);
        note("op %d", op);
        if (side->requester)
            assert_soon(overtakes(side, other, &buffer, (struct work){.op = op}));
    }
}

/* The messages are under way together, so each must keep the receive that its first packet took. */
static void shared_receives_take_interleaved_messages(struct side *side)
{
    enum { QPS = 4, MESSAGES = 3 * QPS };
    const size_t slot = 700 * KIB;
    struct via_srq *srq = new_srq(side, (struct via_srq_options){.depth = MESSAGES});
    struct via_qp *qps[QPS];
    size_t next[QPS] = {0};
    bool used[MESSAGES] = {0};
    struct buffer buffer = new_buffer(side, MESSAGES * slot);
    connect_many(side, qps, QPS, srq);
    for (size_t id = 0; id < MESSAGES; id++) {
        if (side->requester)
            fill(buffer.bytes + id * slot, slot >> id % 5, id);
        else
            give(srq, &buffer, id, id * slot, slot);
    }
    meet(side);
    for (size_t id = 0; side->requester && id < MESSAGES; id++)
        post(qps[id % QPS], &buffer, .op = VIA_OP_SEND, .flags = VIA_UNSIGNALLED, .at = id * slot,
             .length = slot >> id % 5);
    for (size_t i = 0; side->target && i < MESSAGES; i++) {
        struct via_completion got = next_completion(side, side->cq);
        size_t qp = (size_t)via_qp_context(got.qp), id = qp + QPS * next[qp]++;
        assert_completion(got, .id = got.id % MESSAGES, .op = VIA_OP_RECEIVE, .length = (uint32_t)(slot >> id % 5));
        assert_filled(buffer.bytes + got.id * slot, got.length, id);
        assert_false(used[got.id]);
        used[got.id] = true;
    }
}

static void shared_receives_are_waited_for_and_reused(struct side *side)
{
    struct via_srq *srq = new_srq(side, (struct via_srq_options){.depth = 1, .pieces = 2});
    struct via_qp *qps[2];
    struct buffer buffer = new_buffer(side, 16);
    const struct via_piece halves[] = {piece_of(&buffer, 0, 5), piece_of(&buffer, 5, 11)};
    connect_many(side, qps, 2, srq);
    for (size_t i = 0; i < 6; i++) {
        if (side->requester) {
            side->qp = qps[i % 2];
            fill(buffer.bytes, 16, i);
            perform(side, &buffer, .op = VIA_OP_SEND, .length = 16);
        } else {
            assert_returns(via_srq_receive(srq, &(struct via_receive){i, halves, 2}, 1), 1);
            expect(side, .id = i, .qp = qps[i % 2], .op = VIA_OP_RECEIVE, .length = 16);
            assert_filled(buffer.bytes, 16, i);
        }
    }
}

static void shared_receives_outlive_a_failed_queue_pair(struct side *side)
{
    struct via_srq *srq = new_srq(side, (struct via_srq_options){0});
    struct via_qp *qps[2];
    struct buffer buffer = new_buffer(side, 16);
    connect_many(side, qps, 2, srq);
    if (side->requester) {
        post(qps[0], &buffer, .op = VIA_OP_SEND, .length = 16);
        expect(side, .status = VIA_STATUS_REMOTE_INVALID_REQUEST);
        post(qps[1], &buffer, .op = VIA_OP_SEND, .length = 8);
        expect(side, .op = VIA_OP_SEND);
    } else {
        for (size_t id = 0; id < 3; id++)
            give(srq, &buffer, id, 0, 8);
        expect(side, .id = 0, .qp = qps[0], .status = VIA_STATUS_LOCAL_LENGTH);
        expect(side, .id = 1, .qp = qps[1], .op = VIA_OP_RECEIVE, .length = 8);
        expect_nothing(side->cq);
    }
}

/* A completion that vanishes with its queue pair must give its place back. */
static void shared_places_survive_a_destroyed_queue_pair(struct side *side)
{
    struct via_srq *srq = new_srq(side, (struct via_srq_options){.depth = 1});
    struct buffer buffer = new_buffer(side, 8);
    for (int round = 0; round < 3; round++) {
        replace_qp(side, (struct via_qp_options){.srq = srq});
        if (side->requester)
            perform(side, &buffer, .op = VIA_OP_SEND);
        else
            give(srq, &buffer, 0, 0, 8);
        meet(side);
    }
}

static void shared_receive_queue_refuses(struct side *side)
{
    static const struct via_receive receives[257];
    const struct via_piece two[2] = {0};
    struct via_srq *srq = NULL;
    assert_ok(via_srq_create(side->domain, NULL, &srq));
    assert_fails(via_srq_receive(srq, &(struct via_receive){0, two, 2}, 1), -EINVAL);
    assert_returns(via_srq_receive(srq, receives, 257), 256);
    assert_fails(via_srq_receive(srq, receives, 1), -ENOSPC);
    assert_fails(via_qp_receive(new_qp(side, (struct via_qp_options){.srq = srq}), receives, 1), -EINVAL);
}

const struct test sharing_tests[] = {
    TEST(many_queue_pairs_keep_their_order, 0),
    TEST(waiting_queue_pair_holds_up_no_other, 0),
    TEST(huge_message_holds_up_no_other, 0),
    TEST(shared_receives_take_interleaved_messages, EACH_MANNER),
    TEST(shared_receives_are_waited_for_and_reused, 0),
    TEST(shared_receives_outlive_a_failed_queue_pair, 0),
    TEST(shared_places_survive_a_destroyed_queue_pair, 0),
    TEST(shared_receive_queue_refuses, ALONE),
    {0},
};
