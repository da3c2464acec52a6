/* Broken queue pairs, a port that goes down, and a device that fails. */
#include "topics.h"

static bool is_down(struct side *side)
{
    struct via_nic_info info;

    assert_ok(via_nic_query(side->nic, &info));
    return info.is_down;
}

static void post_writes(struct side *side, struct buffer *buffer, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++)
        post(side->qp, buffer, .id = i, .op = VIA_OP_WRITE, .length = buffer->length);
}

static void a_broken_queue_pair_flushes_and_its_peer_gives_up(struct side *side)
{
    struct buffer buffer = shared_buffer(side, 8);

    set_retries(side->qp, 1, 1000);
    set_rules(side, "qp-break:nth=2", NULL);
    if (side->requester) {
        post_writes(side, &buffer, 2);
        expect(side, .id = 0, .op = VIA_OP_WRITE);
        expect(side, .id = 1, .status = VIA_STATUS_FLUSHED);
        expect_event(side, VIA_EVENT_QP_BROKEN, side->qp);
    }
    meet(side);
    if (side->target) {
        post_writes(side, &buffer, 1);
        expect(side, .status = VIA_STATUS_RETRY_EXCEEDED);
    }
}

static void an_idle_queue_pair_breaks_on_time(struct side *side)
{
    struct via_qp *second = connect_qp(side, new_qp(side, (struct via_qp_options){0}));
    uint64_t start_ns = now_ns();

    assert_ok(via_fault_set("qp-break:at=30ms,qp=2", 1));
    expect_event(side, VIA_EVENT_QP_BROKEN, second);
    assert_true(now_ns() - start_ns >= 30 * MS);
    assert_works(side, side->qp);
}

static void requests_outlast_a_short_outage(struct side *side)
{
    struct buffer buffer = shared_buffer(side, 100000);

    set_retries(side->qp, 7, VIA_RETRY_FOREVER);
    set_rules(side, "port-down:nth=2,for=30ms", NULL);
    if (side->target)
        return;

    uint64_t start_ns = now_ns();
    post_writes(side, &buffer, 4);
    for (uint64_t i = 0; i < 4; i++) {
        expect(side, .id = i, .op = VIA_OP_WRITE);
        assert_true(i == 0 || now_ns() - start_ns >= 30 * MS);
    }
    expect_event(side, VIA_EVENT_PORT_DOWN, NULL);
    expect_event(side, VIA_EVENT_PORT_UP, NULL);
    assert_false(is_down(side));
}

static void a_long_outage_fails_requests_both_ways(struct side *side)
{
    struct buffer buffer = shared_buffer(side, 8);
    struct via_qp *idle = connect_qp(side, new_qp(side, (struct via_qp_options){0}));
    struct via_qp *doomed = side->requester ? side->qp : idle;

    set_retries(doomed, 3, 5000);
    set_rules(side, "port-down", NULL);
    assert_int_equal(is_down(side), side->requester);

    uint64_t start_ns = now_ns();
    post(doomed, &buffer, .id = 1, .op = VIA_OP_READ, .length = 8);
    post(doomed, &buffer, .id = 2, .op = VIA_OP_WRITE, .length = 8);
    expect(side, .id = 1, .status = VIA_STATUS_RETRY_EXCEEDED);
    assert_true(now_ns() - start_ns >= 20 * MS);
    expect(side, .id = 2, .status = VIA_STATUS_FLUSHED);
    set_rules(side, NULL, NULL);
    assert_false(is_down(side));
    replace_qp(side, (struct via_qp_options){0});
    assert_works(side, side->qp);
}

static void a_peer_outlasts_a_short_outage(struct side *side)
{
    struct buffer buffer = new_buffer(side, 200000);

    set_retries(side->qp, 7, VIA_RETRY_FOREVER);
    set_rules(side, NULL, "port-down:op=receive,nth=1,for=30ms");
    if (side->requester) {
        uint64_t start_ns = now_ns();

        fill(buffer.bytes, buffer.length, 4);
        perform(side, &buffer, .op = VIA_OP_SEND, .length = buffer.length);
        assert_true(now_ns() - start_ns >= 30 * MS);
        return;
    }
    post_receive(side->qp, &buffer, 0, 0, buffer.length);
    expect(side, .op = VIA_OP_RECEIVE, .length = 200000);
    assert_filled(buffer.bytes, buffer.length, 4);
    assert_int_equal(rule_info(0).fired, 1);
}

static void datagrams_and_calls_do_not_pass_a_port_that_is_down(struct side *side)
{
    struct buffer buffer = new_buffer(side, DATAGRAM_SLOT);
    struct via_qp *qp = new_datagram_qp(side, (struct via_qp_options){0});
    struct destination to = swap_destination(side, qp);
    struct via_listener *listener = new_listener(side, (struct via_listener_options){0});
    struct via_dial dial = {.host = side->peer_host, .port = (uint16_t)swap_value(side, via_listener_port(listener))};
    struct via_qp *caller = new_qp(side, (struct via_qp_options){0});

    post_receive(qp, &buffer, 0, 0, buffer.length);
    set_rules(side, NULL, "port-down");
    post_to(qp, to, &buffer, .op = VIA_OP_SEND);
    expect(side, .op = VIA_OP_SEND);
    if (side->target) {
        assert_fails(via_qp_dial(caller, &dial), -ENETDOWN);
    } else {
        assert_ok(via_qp_dial(caller, &dial));
        assert_fails(via_qp_dial_wait(caller, PATIENCE_MS, NULL), -ECONNREFUSED);
    }
    meet(side);
    expect_nothing(side->cq);
}

static void a_failed_device_can_only_be_torn_down(struct side *side)
{
    struct buffer buffer = shared_buffer(side, 8);
    struct via_qp *other = connect_qp(side, new_qp(side, (struct via_qp_options){0}));
    struct via_region *region;
    struct via_nic *fresh;
    struct via_cq *cq;

    set_retries(side->qp, 1, 1000);
    set_rules(side, "device-fail:nth=2", NULL);
    if (side->requester) {
        post_receive(other, &buffer, 1, 0, 8);
        post_writes(side, &buffer, 2);
        expect(side, .id = 0, .op = VIA_OP_WRITE);
        expect(side, .id = 1, .status = VIA_STATUS_FLUSHED);
        expect(side, .id = 1, .status = VIA_STATUS_FLUSHED);
        expect_event(side, VIA_EVENT_NIC_FAILED, NULL);
        assert_true(is_down(side));
        assert_fails(via_cq_create(side->nic, NULL, &cq), -EIO);
        assert_fails(via_region_register(side->domain, buffer.bytes, 8, 0, &region), -EIO);
        assert_contains(via_last_error(), "injected");
        move_to(other, VIA_QP_RESET);
        assert_fails(via_qp_modify(other, &(struct via_qp_attr){.state = VIA_QP_IDLE}, VIA_QP_STATE), -EIO);
    }
    meet(side);
    if (side->target) {
        post_writes(side, &buffer, 1);
        expect(side, .status = VIA_STATUS_RETRY_EXCEEDED);
    }
    meet(side);
    assert_ok(via_qp_destroy(other));
    assert_ok(via_region_deregister(buffer.region));
    assert_ok(via_nic_open(NULL, &fresh));
    assert_ok(via_cq_create(fresh, NULL, &cq));
    assert_ok(via_nic_close(fresh));
}

const struct test outage_tests[] = {TEST(a_broken_queue_pair_flushes_and_its_peer_gives_up, PAIR),
                                    TEST(an_idle_queue_pair_breaks_on_time, ALONE),
                                    TEST(requests_outlast_a_short_outage, PAIR),
                                    TEST(a_long_outage_fails_requests_both_ways, PAIR | EACH_MEMORY),
                                    TEST(a_peer_outlasts_a_short_outage, PAIR),
                                    TEST(datagrams_and_calls_do_not_pass_a_port_that_is_down, PAIR),
                                    TEST(a_failed_device_can_only_be_torn_down, PAIR),
                                    {0}};
