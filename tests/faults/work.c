/* Faults of single requests, messages and completions. */
#include "topics.h"

enum { WORD = 8 };

static void write_words(struct via_qp *qp, struct buffer *buffer, uint64_t count, unsigned flags)
{
    for (uint64_t i = 0; i < count; i++) {
        *word_at(buffer, i * WORD) = i + 1;
        post(qp, buffer, .id = i, .op = VIA_OP_WRITE, .flags = flags, .at = i * WORD, .remote_at = i * WORD,
             .length = WORD);
    }
}

static void a_failed_request_flushes_the_rest(struct side *side)
{
    struct buffer buffer = shared_buffer(side, 64);

    set_rules(side, "wr-error:nth=3,status=IBV_WC_REM_ACCESS_ERR", NULL);
    if (side->requester) {
        keep_explanations();
        post_receive(side->qp, &buffer, 9, 0, WORD);
        write_words(side->qp, &buffer, 3, VIA_UNSIGNALLED);
        expect(side, .id = 2, .status = VIA_STATUS_REMOTE_ACCESS);
        expect(side, .id = 9, .status = VIA_STATUS_FLUSHED);
        post(side->qp, &buffer, .id = 3, .op = VIA_OP_WRITE, .length = WORD);
        expect(side, .id = 3, .status = VIA_STATUS_FLUSHED);
        expect_event(side, VIA_EVENT_QP_FAILED, side->qp);
        assert_contains(explanations(), "injected");
        assert_int_equal(rule_info(0).fired, 1);
    }
    meet(side);
    if (side->target) {
        assert_int_equal(*word_at(&buffer, WORD), 2);
        assert_int_equal(*word_at(&buffer, 16), 0);
    }
}

static void aims_at_an_operation_of_a_queue_pair(struct side *side)
{
    struct buffer buffer = shared_buffer(side, WORD);
    struct via_qp *second = connect_qp(side, new_qp(side, (struct via_qp_options){0}));

    set_rules(side, "wr-error:qp=2,op=read", NULL);
    if (side->target)
        return;
    perform(side, &buffer, .op = VIA_OP_READ, .length = WORD);
    post(second, &buffer, .id = 1, .op = VIA_OP_WRITE, .length = WORD);
    post(second, &buffer, .id = 2, .op = VIA_OP_READ, .length = WORD);
    expect(side, .id = 1, .op = VIA_OP_WRITE);
    expect(side, .id = 2, .status = VIA_STATUS_RETRY_EXCEEDED);
    assert_int_equal(rule_info(0).seen, 1);
}

static void a_receive_fails_on_both_sides(struct side *side)
{
    struct buffer buffer = new_buffer(side, WORD);

    set_rules(side, NULL, "wr-error:op=receive,nth=2");
    for (uint64_t i = 0; i < 3; i++)
        if (side->target)
            post_receive(side->qp, &buffer, i, 0, WORD);
        else
            post(side->qp, &buffer, .id = i, .op = VIA_OP_SEND);
    expect(side, .op = side->target ? VIA_OP_RECEIVE : VIA_OP_SEND);
    expect(side, .id = 1, .status = side->target ? VIA_STATUS_LOCAL_PROTECTION : VIA_STATUS_REMOTE_OPERATION);
    expect(side, .id = 2, .status = VIA_STATUS_FLUSHED);
}

static void a_datagram_fails_only_locally(struct side *side)
{
    struct buffer buffer = new_buffer(side, WORD);
    struct via_qp *qp = new_datagram_qp(side, (struct via_qp_options){0});

    set_rules(side, "wr-error:status=remote-access;wr-error", NULL);
    post_to(qp, destination_of(side, qp), &buffer, .op = VIA_OP_SEND);
    expect(side, .status = VIA_STATUS_LOCAL_PROTECTION);
    assert_int_equal(rule_info(0).seen, 0);
}

static void late_completions_keep_their_order(struct side *side)
{
    struct buffer buffer = shared_buffer(side, 64);

    set_rules(side, "delay:30ms,nth=2", "delay:20ms,op=receive");

    uint64_t start_ns = now_ns();
    if (side->target)
        post_receive(side->qp, &buffer, 7, 0, 0);
    meet(side);
    if (side->target) {
        expect(side, .id = 7, .op = VIA_OP_RECEIVE);
        assert_true(now_ns() - start_ns >= 20 * MS);
        return;
    }
    write_words(side->qp, &buffer, 2, 0);
    post(side->qp, &buffer, .id = 2, .op = VIA_OP_SEND);
    expect(side, .id = 0, .op = VIA_OP_WRITE);
    expect(side, .id = 1, .op = VIA_OP_WRITE);
    assert_true(now_ns() - start_ns >= 30 * MS);
    expect(side, .id = 2, .op = VIA_OP_SEND);
    assert_int_equal(rule_info(0).fired, 1);
}

static void a_receiver_that_is_not_ready_is_retried(struct side *side)
{
    struct buffer buffer = new_buffer(side, 100000);

    set_rules(side, NULL, "rnr:every=2,for=20ms");
    for (uint64_t i = 0; side->target && i < 4; i++)
        post_receive(side->qp, &buffer, i, 0, buffer.length);
    meet(side);

    uint64_t start_ns = now_ns();
    for (uint64_t i = 0; side->requester && i < 4; i++)
        post(side->qp, &buffer, .id = i, .op = VIA_OP_SEND, .length = buffer.length);
    for (uint64_t i = 0; i < 4; i++)
        expect(side, .id = i, .op = side->target ? VIA_OP_RECEIVE : VIA_OP_SEND, .length = 100000);
    if (side->requester) {
        assert_true(now_ns() - start_ns >= 40 * MS);
        assert_true(query(side->qp).counters.rnr_retries >= 2);
    } else {
        assert_int_equal(rule_info(0).seen, 4);
        assert_int_equal(rule_info(0).fired, 2);
    }
}

static void a_receiver_that_is_not_ready_fails_the_impatient(struct side *side)
{
    struct buffer buffer = new_buffer(side, WORD);

    post_receive(side->qp, &buffer, 5, 0, WORD);
    set_rules(side, NULL, "rnr:nth=1");
    if (side->target)
        return;
    assert_ok(via_qp_modify(side->qp, &(struct via_qp_attr){.rnr_retry_count = 0}, VIA_QP_RNR_RETRY_COUNT));
    post(side->qp, &buffer, .op = VIA_OP_SEND);
    expect(side, .status = VIA_STATUS_RNR_RETRY_EXCEEDED);
}

static void a_dropped_reliable_packet_is_resent(struct side *side)
{
    struct buffer buffer = shared_buffer(side, 40 * KIB);

    set_rules(side, "drop:every=4,time=10ms", NULL);
    if (side->requester) {
        uint64_t start_ns = now_ns();

        fill(buffer.bytes, buffer.length, 3);
        perform(side, &buffer, .op = VIA_OP_WRITE, .length = buffer.length);
        assert_true(now_ns() - start_ns >= 20 * MS);
        assert_int_equal(rule_info(0).seen, 10);
        assert_int_equal(rule_info(0).fired, 2);
        assert_int_equal(query(side->qp).counters.retries, 2);
    }
    meet(side);
    assert_filled(buffer.bytes, buffer.length, 3);
}

static void dropping_every_try_exceeds_the_retries(struct side *side)
{
    struct buffer buffer = shared_buffer(side, 64);

    set_rules(side, "drop:after=1", NULL);
    if (side->target)
        return;
    set_retries(side->qp, 3, 1000);
    write_words(side->qp, &buffer, 3, 0);
    expect(side, .id = 0, .op = VIA_OP_WRITE);
    expect(side, .id = 1, .status = VIA_STATUS_RETRY_EXCEEDED);
    expect(side, .id = 2, .status = VIA_STATUS_FLUSHED);
    assert_int_equal(rule_info(0).fired, 4);
}

static void draining_waits_for_a_resend(struct side *side)
{
    struct buffer buffer = shared_buffer(side, 64);

    set_rules(side, "drop:nth=1,time=50ms", NULL);
    if (side->target)
        return;
    write_words(side->qp, &buffer, 1, 0);
    move_to(side->qp, VIA_QP_DRAINING);
    assert_int_equal(next_event(side).kind, VIA_EVENT_DRAINED);
    assert_int_equal(query(side->qp).counters.requests_completed, 1);
}

enum { MESSAGES = 64 };

/* Sends messages, all at once or one by one. The target gets a bit for each that arrives. */
static uint64_t survivors(struct side *side, struct via_qp *qp, struct destination to, const char *rules, bool at_once)
{
    struct buffer buffer = new_buffer(side, VIA_DATAGRAM_HEADER);
    struct via_request requests[MESSAGES];
    uint64_t bits = 0;

    set_rules(side, rules, NULL);
    for (uint32_t i = 0; i < MESSAGES; i++)
        requests[i] = (struct via_request){.id = i,
                                           .flags = VIA_IMMEDIATE,
                                           .immediate = i,
                                           .remote_key = to.qkey,
                                           .remote_number = to.number,
                                           .destination = &to.address};
    for (int i = 0, count = at_once ? MESSAGES : 1; side->requester && i < MESSAGES; i += count)
        assert_returns(via_qp_post(qp, requests + i, count), count);
    for (uint64_t i = 0; side->requester && i < MESSAGES; i++)
        expect(side, .id = i, .op = VIA_OP_SEND);

    uint64_t lost = swap_value(side, side->requester ? rule_info(0).fired : 0);
    for (uint64_t i = lost; side->target && i < MESSAGES; i++) {
        bits |= UINT64_C(1) << next_completion(side, side->cq).immediate;
        post_receive(qp, &buffer, 0, 0, buffer.length);
    }
    expect_nothing(side->cq);
    return bits;
}

static void lose_messages(struct side *side, struct via_qp *qp, struct destination to)
{
    struct buffer buffer = new_buffer(side, VIA_DATAGRAM_HEADER);

    for (int i = 0; i < MESSAGES; i++)
        post_receive(qp, &buffer, 0, 0, buffer.length);

    uint64_t even = survivors(side, qp, to, "drop:every=2", true);
    uint64_t batched = survivors(side, qp, to, "drop:30%", true), single = survivors(side, qp, to, "drop:30%", false);
    if (side->requester)
        return;
    assert_int_equal(even, UINT64_C(0x5555555555555555));
    assert_in_range(__builtin_popcountll(batched), 32, 56);
    assert_int_equal(batched, single);
}

static void dropped_datagrams_are_lost_whatever_the_timing(struct side *side)
{
    struct via_qp *qp = new_datagram_qp(side, (struct via_qp_options){0});

    lose_messages(side, qp, swap_destination(side, qp));
}

static void dropped_unreliable_sends_are_lost_too(struct side *side)
{
    replace_qp(side, (struct via_qp_options){.type = VIA_QP_UNRELIABLE});
    lose_messages(side, side->qp, (struct destination){0});
}

/* Returns the id of the request of side->qp that fails. */
static uint64_t first_to_fail(struct side *side, struct buffer *buffer, struct via_qp *bystander)
{
    struct via_qp_attr attr = query(side->qp).attr;
    struct via_completion completion = {0};

    set_rules(side, "wr-error:rate=5%", NULL);
    for (uint64_t id = 0; !completion.status; id++) {
        if (bystander) {
            post(bystander, buffer, .op = VIA_OP_WRITE);
            next_completion(side, side->cq);
        }
        post(side->qp, buffer, .id = id, .op = VIA_OP_WRITE);
        completion = next_completion(side, side->cq);
    }
    move_to(side->qp, VIA_QP_RESET);
    move_to(side->qp, VIA_QP_IDLE);
    ready_by_hand(side->qp, attr);
    return completion.id;
}

static void a_share_does_not_depend_on_other_queue_pairs(struct side *side)
{
    struct buffer buffer = shared_buffer(side, WORD);
    struct via_qp *bystander = connect_qp(side, new_qp(side, (struct via_qp_options){0}));

    assert_int_equal(first_to_fail(side, &buffer, NULL), first_to_fail(side, &buffer, bystander));
}

const struct test work_tests[] = {TEST(a_failed_request_flushes_the_rest, PAIR | EACH_MEMORY),
                                  TEST(aims_at_an_operation_of_a_queue_pair, PAIR),
                                  TEST(a_receive_fails_on_both_sides, PAIR),
                                  TEST(a_datagram_fails_only_locally, ALONE),
                                  TEST(late_completions_keep_their_order, PAIR),
                                  TEST(a_receiver_that_is_not_ready_is_retried, PAIR),
                                  TEST(a_receiver_that_is_not_ready_fails_the_impatient, PAIR),
                                  TEST(a_dropped_reliable_packet_is_resent, PAIR),
                                  TEST(dropping_every_try_exceeds_the_retries, PAIR),
                                  TEST(draining_waits_for_a_resend, PAIR),
                                  TEST(dropped_datagrams_are_lost_whatever_the_timing, PAIR),
                                  TEST(dropped_unreliable_sends_are_lost_too, PAIR),
                                  TEST(a_share_does_not_depend_on_other_queue_pairs, ALONE),
                                  {0}};
