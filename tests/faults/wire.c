/* Latency and bandwidth. */
#include "topics.h"

static void latency_adds_up_both_ways(struct side *side)
{
    struct buffer buffer = shared_buffer(side, 100000);

    set_rules(side, "latency:10ms", "latency:0.005s");
    for (enum via_op op = VIA_OP_WRITE; side->requester && op <= VIA_OP_FETCH_ADD; op++) {
        uint64_t start_ns = now_ns();

        perform(side, &buffer, .op = op, .length = is_atomic(op) ? 8 : buffer.length);
        assert_true(now_ns() - start_ns >= 15 * MS);
    }
    meet(side);
    assert_true(rule_info(0).fired >= 3);
}

/* One after another, none but the first would have started its hour. */
static void delayed_packets_are_under_way_together(struct side *side)
{
    enum { PACKETS = 200 };
    struct buffer buffer = shared_buffer(side, 4 * KIB);

    assert_works(side, side->qp);
    set_rules(side, NULL, "latency:1h");
    for (int i = 0; i < PACKETS; i++) {
        if (side->requester)
            post(side->qp, &buffer, .op = VIA_OP_WRITE, .length = buffer.length);
        else
            assert_soon(rule_info(0).seen > (uint64_t)i);
        meet(side);
    }
    assert_no_completion(side->cq);
}

static void what_a_peer_sent_before_it_left_arrives(struct side *side)
{
    struct buffer buffer = new_buffer(side, 8);

    assert_works(side, side->qp);
    post_receive(side->qp, &buffer, 1, 0, 8);
    set_rules(side, "latency:1h", NULL);
    if (side->requester) {
        post(side->qp, &buffer, .id = 2, .op = VIA_OP_SEND);
        expect(side, .id = 2, .op = VIA_OP_SEND);
        expect(side, .id = 1, .op = VIA_OP_RECEIVE);
        return;
    }
    expect(side, .id = 1, .op = VIA_OP_RECEIVE);
    post(side->qp, &buffer, .op = VIA_OP_SEND);
    side_close(side);
    side_open_nic(side);
}

static void bandwidth_is_capped_each_way_from_either_end(struct side *side)
{
    static const char *const rules[][2] = {{"bandwidth:100mbit", NULL}, {NULL, "bandwidth:12.5MB/s"}};
    struct buffer buffer = shared_buffer(side, 400000); /* 32 ms, less what a sender may get ahead */

    for (size_t i = 0; i < 2 * COUNT(rules); i++) {
        bool reads = i % 2;

        if (side->target == reads)
            fill(buffer.bytes, buffer.length, i);
        set_rules(side, rules[i / 2][0], rules[i / 2][1]);
        if (side->requester) {
            uint64_t start_ns = now_ns();

            perform(side, &buffer, .op = reads ? VIA_OP_READ : VIA_OP_WRITE, .length = buffer.length);
            assert_true(now_ns() - start_ns >= 25 * MS);
        }
        meet(side);
        assert_filled(buffer.bytes, buffer.length, i);
        meet(side);
    }
}

static void a_bad_wire_keeps_messages_whole_and_in_order(struct side *side)
{
    enum { MESSAGES = 60, BYTES = 50000 };
    static const char rules[] = "latency:300us;bandwidth:2gbit;drop:2%,time=50us;rnr:rate=10%;delay:200us,rate=10%;"
                                "port-down:every=25,for=2ms";
    struct buffer out = new_buffer(side, BYTES + MESSAGES), in = new_buffer(side, (size_t)MESSAGES * BYTES);
    struct via_cq *receives = new_cq(side, (struct via_cq_options){0});

    replace_qp(side, (struct via_qp_options){.receive_cq = receives});
    fill(out.bytes, out.length, 5);
    set_rules(side, rules, rules);
    for (size_t i = 0; i < MESSAGES; i++) {
        post_receive(side->qp, &in, i, i * BYTES, BYTES);
        post(side->qp, &out, .id = i, .op = VIA_OP_SEND, .at = i, .length = BYTES - i * 800);
    }
    for (size_t i = 0; i < MESSAGES; i++) {
        expect(side, .id = i, .op = VIA_OP_SEND);
        expect_on(side, receives, .id = i, .op = VIA_OP_RECEIVE, .length = (uint32_t)(BYTES - i * 800));
        assert_memory_equal(in.bytes + i * BYTES, out.bytes + i, BYTES - i * 800);
    }
    for (int i = 0; i < via_fault_query(NULL, 0); i++)
        assert_true(rule_info(i).fired);
}

static void a_bad_wire_to_itself_does_too(struct side *side)
{
    a_bad_wire_keeps_messages_whole_and_in_order(side);
}

const struct test wire_tests[] = {TEST(latency_adds_up_both_ways, PAIR | EACH_MANNER),
                                  TEST(delayed_packets_are_under_way_together, PAIR),
                                  TEST(what_a_peer_sent_before_it_left_arrives, PAIR),
                                  TEST(bandwidth_is_capped_each_way_from_either_end, PAIR),
                                  TEST(a_bad_wire_keeps_messages_whole_and_in_order, PAIR),
                                  TEST(a_bad_wire_to_itself_does_too, ALONE),
                                  {0}};
