/* Connecting by listening and dialling, and peer to peer. The target listens. */
#include "topics.h"

#include <pthread.h>

struct line {
    struct via_listener *listener; /* the target's */
    struct via_dial dial;          /* the requester's way to it */
};

static struct line open_line(struct side *side, uint32_t max_connections)
{
    struct line line = {.dial.host = side->peer_host};
    if (side->target)
        line.listener = new_listener(side, (struct via_listener_options){.max_connections = max_connections});
    line.dial.port = (uint16_t)swap_value(side, side->target ? via_listener_port(line.listener) : 0);
    return line;
}

/* Both sides call it. */
static struct via_qp *connect_by(struct side *side, const struct line *line)
{
    struct via_qp *qp = side->requester ? dial_new_qp(side, line->dial) : new_qp(side, (struct via_qp_options){0});
    if (side->requester)
        assert_ok(via_qp_dial_wait(qp, PATIENCE_MS, NULL));
    else
        assert_ok(via_call_accept(next_call(line->listener), qp, NULL, 0));
    assert_int_equal(query(qp).attr.state, VIA_QP_READY);
    meet(side);
    return qp;
}

static void assert_dial_fails(struct via_qp *qp, int error)
{
    assert_fails(via_qp_dial_wait(qp, PATIENCE_MS, NULL), error);
    assert_int_equal(query(qp).attr.state, VIA_QP_IDLE);
}

static void assert_greeting(const struct via_greeting *greeting, size_t length, uint64_t seed)
{
    assert_int_equal(greeting->length, length);
    assert_filled(greeting->bytes, length, seed);
}

/* One queue pair is rejected, with each length of greeting, and in the end accepted. */
static void greetings_go_both_ways(struct side *side)
{
    static const size_t lengths[] = {0, 1, 57, VIA_GREETING_MAX, VIA_GREETING_MAX};
    struct line line = open_line(side, 0);
    struct via_qp *qp = new_qp(side, (struct via_qp_options){0});
    for (size_t i = 0; i < COUNT(lengths); i++) {
        bool accepted = i == COUNT(lengths) - 1;
        uint8_t ours[VIA_GREETING_MAX];
        struct via_greeting theirs;
        struct via_call *call = NULL;
        fill(ours, lengths[i], 2 * i + side->target);
        line.dial.greeting = ours;
        line.dial.greeting_length = lengths[i];
        if (side->requester) {
            assert_ok(via_qp_dial(qp, &line.dial));
            explicit_bzero(ours, sizeof ours);
            assert_returns(via_qp_dial_wait(qp, PATIENCE_MS, &theirs), accepted ? 0 : -ECONNABORTED);
        } else {
            assert_ok(via_listener_wait(line.listener, PATIENCE_MS, &call, &theirs));
            assert_ok(accepted ? via_call_accept(call, qp, ours, lengths[i]) : via_call_reject(call, ours, lengths[i]));
        }
        assert_greeting(&theirs, lengths[i], 2 * i + side->requester);
        assert_int_equal(query(qp).attr.state, accepted ? VIA_QP_READY : VIA_QP_IDLE);
    }
    assert_works(side, qp);
}

static void descriptors_tell_when_to_look(struct side *side)
{
    struct line line = open_line(side, 0);
    struct via_qp *qp = new_qp(side, (struct via_qp_options){0});
    struct via_call *call = NULL;
    if (side->target)
        assert_false(is_readable(via_listener_fd(line.listener), 0));
    meet(side);
    if (side->requester) {
        assert_ok(via_qp_dial(qp, &line.dial));
        assert_fails(via_qp_dial_wait(qp, MOMENT_MS, NULL), -ETIMEDOUT);
        assert_false(is_readable(via_qp_dial_fd(qp), 0));
    } else {
        assert_true(is_readable(via_listener_fd(line.listener), PATIENCE_MS));
        assert_ok(via_listener_wait(line.listener, 0, &call, NULL));
        assert_false(is_readable(via_listener_fd(line.listener), 0));
    }
    meet(side);
    if (side->requester) {
        assert_true(is_readable(via_qp_dial_fd(qp), PATIENCE_MS));
        assert_ok(via_qp_dial_wait(qp, 0, NULL));
    } else {
        assert_ok(via_call_accept(call, qp, NULL, 0));
    }
    assert_works(side, qp);
}

static void many_calls_at_once(struct side *side)
{
    enum { CALLS = 200 };
    struct line line = open_line(side, 0);
    struct via_qp *qps[CALLS] = {0};
    for (size_t i = 0; i < CALLS; i++) {
        struct via_greeting greeting = {1, {(uint8_t)i}};
        struct via_call *call = NULL;
        line.dial.greeting = greeting.bytes;
        line.dial.greeting_length = 1;
        if (side->requester) {
            qps[i] = dial_new_qp(side, line.dial);
        } else {
            assert_ok(via_listener_wait(line.listener, PATIENCE_MS, &call, &greeting));
            qps[greeting.bytes[0]] = new_qp(side, (struct via_qp_options){0});
            assert_ok(via_call_accept(call, qps[greeting.bytes[0]], NULL, 0));
        }
    }
    for (size_t i = 0; i < CALLS; i++) {
        if (side->requester)
            assert_ok(via_qp_dial_wait(qps[i], PATIENCE_MS, NULL));
        assert_int_equal(swap_value(side, query(qps[i]).number), query(qps[i]).attr.remote_number);
    }
    assert_works(side, qps[CALLS - 1]);
}

static void nobody_listens(struct side *side)
{
    struct line line = open_line(side, 0);
    if (side->target)
        assert_ok(via_listener_destroy(line.listener));
    meet(side);
    if (side->requester)
        assert_dial_fails(dial_new_qp(side, line.dial), -ECONNREFUSED);
}

static void connections_and_unanswered_calls_count_to_the_limit(struct side *side)
{
    struct line line = open_line(side, 2);
    struct via_qp *live = connect_by(side, &line);
    struct via_qp *unanswered = side->requester ? dial_new_qp(side, line.dial) : NULL;
    struct via_call *call = side->target ? next_call(line.listener) : NULL;
    meet(side);
    if (side->requester)
        assert_dial_fails(dial_new_qp(side, line.dial), -EUSERS);
    meet(side);
    if (side->requester) {
        assert_dial_fails(unanswered, -ECONNABORTED);
        assert_ok(via_qp_disconnect(live));
    } else {
        assert_ok(via_call_reject(call, NULL, 0));
        expect_event(side, VIA_EVENT_DISCONNECTED, live);
    }
    meet(side);
    connect_by(side, &line);
    connect_by(side, &line);
    if (side->requester)
        assert_dial_fails(dial_new_qp(side, line.dial), -EUSERS);
}

static void listener_goes_but_what_it_gave_stays(struct side *side)
{
    struct line line = open_line(side, 0);
    struct via_qp *live = connect_by(side, &line);
    struct via_qp *taken = side->requester ? dial_new_qp(side, line.dial) : new_qp(side, (struct via_qp_options){0});
    struct via_call *call = side->target ? next_call(line.listener) : NULL;
    meet(side);
    if (side->requester) {
        assert_dial_fails(dial_new_qp(side, line.dial), -ECONNREFUSED);
        assert_ok(via_qp_dial_wait(taken, PATIENCE_MS, NULL));
    } else {
        assert_true(is_readable(via_listener_fd(line.listener), PATIENCE_MS));
        assert_ok(via_listener_destroy(line.listener));
        assert_ok(via_call_accept(call, taken, NULL, 0));
    }
    assert_works(side, live);
    assert_works(side, taken);
}

static bool has_ended(struct via_call *call)
{
    struct via_call_info info;
    assert_ok(via_call_query(call, &info));
    return info.error;
}

/* The news travels with the acknowledgements, so it is there once a later send has completed. */
static void abandoned_call_cannot_be_accepted(struct side *side)
{
    struct line line = open_line(side, 1);
    struct via_qp *qp = side->requester ? dial_new_qp(side, line.dial) : new_qp(side, (struct via_qp_options){0});
    struct via_call *call = side->target ? next_call(line.listener) : NULL;
    meet(side);
    if (side->requester)
        move_to(qp, VIA_QP_RESET);
    assert_works(side, side->qp);
    if (side->target && is_over_roce()) /* where it goes by another way */
        assert_soon(has_ended(call));
    if (side->target)
        assert_fails(via_call_accept(call, qp, NULL, 0), -ECONNRESET);
    meet(side);
    assert_works(side, connect_by(side, &line));
}

static void *wait_for_an_answer(void *qp)
{
    int error = via_qp_dial_wait(qp, PATIENCE_MS, NULL);
    if (error != -EINVAL) /* or this thread came too late to wait at all */
        assert_returns(error, -ECANCELED);
    return NULL;
}

static void giving_up_ends_another_threads_wait(struct side *side)
{
    struct via_dial dial = {.port = via_listener_port(new_listener(side, (struct via_listener_options){0}))};
    struct via_qp *qp = dial_new_qp(side, dial);
    pthread_t waiter;
    assert_ok(pthread_create(&waiter, NULL, wait_for_an_answer, qp));
    usleep(MOMENT_MS * 1000);
    move_to(qp, VIA_QP_RESET);
    assert_ok(pthread_join(waiter, NULL));
}

/* The accept and the caller's change of mind cross. No half of a connection may be left. */
static void caller_gives_up_at_any_moment(struct side *side)
{
    struct line line = open_line(side, 0);
    for (int round = 0; round < 50; round++) {
        struct via_qp *qp = side->requester ? dial_new_qp(side, line.dial) : new_qp(side, (struct via_qp_options){0});
        struct via_call *call = side->target ? next_call(line.listener) : NULL;
        meet(side);
        if (side->requester)
            assert_ok(via_qp_destroy(qp));
        else if (via_call_accept(call, qp, NULL, 0) != -ECONNRESET)
            expect_event(side, VIA_EVENT_DISCONNECTED, qp);
    }
    assert_works(side, connect_by(side, &line));
}

static void listener_closes_its_nic(struct side *side)
{
    struct line line = open_line(side, 0);
    struct via_qp *live = connect_by(side, &line);
    if (side->requester) {
        assert_dial_fails(dial_new_qp(side, line.dial), is_over_roce() ? -ECONNABORTED : -ECONNRESET);
        expect_event(side, VIA_EVENT_DISCONNECTED, live);
    } else {
        next_call(line.listener);
        side_close(side);
        side_open_nic(side);
    }
}

static void peer_follows_a_disconnect(struct side *side)
{
    enum { DISCONNECT, RESET, DESTROY, WAYS };
    struct line line = open_line(side, 0);
    struct buffer buffer = new_buffer(side, 8);
    for (int round = 0; round < 2 * WAYS; round++) {
        struct via_qp *qp = connect_by(side, &line);
        note("round %d", round);
        post_receive(qp, &buffer, 1, 0, 8);
        if (side->requester == round / WAYS) {
            expect_event(side, VIA_EVENT_DISCONNECTED, qp);
            expect(side, .id = 1, .status = VIA_STATUS_FLUSHED);
        } else if (round % WAYS == DISCONNECT) {
            assert_ok(via_qp_disconnect(qp));
            assert_int_equal(query(qp).attr.state, VIA_QP_ERROR);
            expect(side, .id = 1, .status = VIA_STATUS_FLUSHED);
        } else if (round % WAYS == RESET) {
            move_to(qp, VIA_QP_RESET);
        } else {
            assert_ok(via_qp_destroy(qp));
        }
    }
    assert_false(has_event(side, MOMENT_MS));
}

/* The acknowledgement of a message must not be overtaken by the disconnect that follows its arrival. */
static void last_message_before_a_disconnect_succeeds(struct side *side)
{
    struct line line = open_line(side, 0);
    struct buffer buffer = new_buffer(side, 8);
    for (int round = 0; round < 20; round++) {
        side->qp = connect_by(side, &line);
        if (side->requester) {
            perform(side, &buffer, .op = VIA_OP_SEND);
        } else {
            post_receive(side->qp, &buffer, 0, 0, 0);
            expect(side, .op = VIA_OP_RECEIVE);
            assert_ok(via_qp_destroy(side->qp));
        }
    }
}

/* In a conversation the acknowledgement rides on the reply, which the disconnect may overtake. */
static void last_message_succeeds_when_it_was_answered(struct side *side)
{
    enum { EXCHANGES = 8 };
    struct line line = open_line(side, 0);
    struct buffer buffer = new_buffer(side, 8);
    side->manner = MANNER_POLLING;
    for (int round = 0; round < 20; round++) {
        side->qp = connect_by(side, &line);
        for (int i = 0; i < EXCHANGES; i++)
            post_receive(side->qp, &buffer, 0, 0, 0);
        for (int i = 0; i < EXCHANGES && side->target; i++) {
            expect(side, .op = VIA_OP_RECEIVE);
            post(side->qp, &buffer, .op = VIA_OP_SEND, .flags = VIA_UNSIGNALLED);
        }
        for (int i = 0; i < EXCHANGES && side->requester; i++) {
            post(side->qp, &buffer, .id = 1, .op = VIA_OP_SEND);
            for (uint64_t end_ns = now_ns() + 30000; i == EXCHANGES - 1 && now_ns() < end_ns;)
                continue;
            for (int completions = 0; completions < 2; completions++) {
                struct via_completion got = next_completion(side, side->cq);
                assert_true(got.id == 0 || got.status == VIA_STATUS_SUCCESS);
            }
        }
        assert_ok(via_qp_destroy(side->qp));
    }
}

static void peer_to_peer_does_not_pair_with_itself(struct side *side)
{
    struct via_qp *qp = new_qp(side, (struct via_qp_options){0});
    assert_fails(via_qp_dial(qp, &(struct via_dial){.port = 7001, .own_port = 7001}), -EINVAL);
}

static void imported_peer_does_not_follow_a_disconnect(struct side *side)
{
    if (side->requester)
        assert_ok(via_qp_disconnect(side->qp));
    meet(side);
    assert_false(has_event(side, MOMENT_MS));
    assert_int_equal(query(side->qp).attr.state, side->requester ? VIA_QP_ERROR : VIA_QP_READY);
}

static void peer_to_peer(struct side *side)
{
    enum { REQUESTER_FIRST, TARGET_FIRST, AT_ONCE, ROUNDS = 20 };
    /* Listeners find two free ports, which each round then uses again. */
    struct via_listener *finder = new_listener(side, (struct via_listener_options){0});
    struct via_dial dial = {.host = side->peer_host, .own_port = via_listener_port(finder), .greeting_length = 9};
    dial.port = (uint16_t)swap_value(side, dial.own_port);
    assert_ok(via_listener_destroy(finder));
    for (int round = 0; round < ROUNDS; round++) {
        bool first = round == (side->requester ? REQUESTER_FIRST : TARGET_FIRST);
        struct via_greeting greeting;
        struct via_qp *qp = NULL;
        note("round %d", round);
        fill(greeting.bytes, dial.greeting_length, side->target);
        dial.greeting = greeting.bytes;
        meet(side);
        if (first) {
            qp = dial_new_qp(side, dial);
            assert_fails(via_qp_dial_wait(qp, MOMENT_MS, NULL), -ETIMEDOUT);
        }
        meet(side);
        if (!first)
            qp = dial_new_qp(side, dial);
        assert_ok(via_qp_dial_wait(qp, PATIENCE_MS, &greeting));
        assert_greeting(&greeting, dial.greeting_length, side->requester);
        assert_works(side, qp);
        if (side->requester != round % 2)
            expect_event(side, VIA_EVENT_DISCONNECTED, qp);
        assert_ok(via_qp_destroy(qp));
    }
}

static void ports_are_exclusive(struct side *side)
{
    struct via_listener *first = new_listener(side, (struct via_listener_options){0});
    struct via_listener_options same = {.port = via_listener_port(first)};
    struct side other = *side;
    side_open_nic(&other);
    assert_fails(via_listener_create(side->nic, &same, &(struct via_listener *){0}), -EADDRINUSE);
    assert_fails(via_listener_create(other.nic, &same, &(struct via_listener *){0}), -EADDRINUSE);
    assert_ok(via_listener_destroy(first));
    assert_int_equal(via_listener_port(new_listener(&other, same)), same.port);
    side_close(&other);
    new_listener(side, same);
}

static void listener_on_one_address(struct side *side)
{
    struct via_listener *listener = new_listener(side, (struct via_listener_options){.host = "127.0.0.1"});
    uint16_t port = via_listener_port(listener);
    assert_dial_fails(dial_new_qp(side, (struct via_dial){.host = "127.0.0.2", .port = port}), -ECONNREFUSED);

    struct via_qp *caller = dial_new_qp(side, (struct via_dial){.host = "127.0.0.1", .port = port});
    struct via_qp *callee = new_qp(side, (struct via_qp_options){0});
    assert_ok(via_call_accept(next_call(listener), callee, NULL, 0));
    assert_ok(via_qp_dial_wait(caller, PATIENCE_MS, NULL));
    assert_int_equal(query(caller).attr.remote_number, query(callee).number);
    assert_fails(via_listener_create(side->nic, &(struct via_listener_options){.host = FOREIGN_ADDRESS}, &listener),
                 -EADDRNOTAVAIL);
}

static void overlapping_addresses_exclude_each_other(struct side *side)
{
    static const struct {
        const char *first, *second;
        bool overlap;
    } cases[] = {
        {NULL, "127.0.0.1", true},      {NULL, "0.0.0.0", true},  {NULL, "::", true},
        {"0.0.0.0", "127.0.0.1", true}, {"0.0.0.0", "::", false}, {"127.0.0.1", "127.0.0.2", false},
    };
    for (size_t i = 0; i < 2 * COUNT(cases); i++) {
        const char *hosts[] = {cases[i / 2].first, cases[i / 2].second};
        struct via_listener *first = new_listener(side, (struct via_listener_options){.host = hosts[i % 2]}), *second;
        struct via_listener_options options = {.host = hosts[1 - i % 2], .port = via_listener_port(first)};
        note("case %zu", i);
        assert_returns(via_listener_create(side->nic, &options, &second), cases[i / 2].overlap ? -EADDRINUSE : 0);
    }
}

static void listener_on_one_family(struct side *side)
{
    struct via_listener *listener = new_listener(side, (struct via_listener_options){.host = "::"});
    struct via_dial dial = {.host = "127.0.0.1", .port = via_listener_port(listener)};
    assert_dial_fails(dial_new_qp(side, dial), -ECONNREFUSED);
    dial.host = "::1";
    dial_new_qp(side, dial);
    assert_ok(via_call_reject(next_call(listener), NULL, 0));
}

static void listener_on_the_link_local_address(struct side *side)
{
    struct via_nic_info info;
    char host[VIA_ADDRESS_TEXT_MAX];
    assert_ok(via_nic_query(side->nic, &info));
    via_address_format(&info.addresses[0].address, host);
    struct via_listener *listener = new_listener(side, (struct via_listener_options){.host = host});
    dial_new_qp(side, (struct via_dial){.host = host, .port = via_listener_port(listener)});
    assert_ok(via_call_reject(next_call(listener), NULL, 0));
}

static void default_host_includes_loopback(struct side *side)
{
    struct via_listener *listener = new_listener(side, (struct via_listener_options){.host = "127.0.0.1"});
    dial_new_qp(side, (struct via_dial){.port = via_listener_port(listener)});
    assert_ok(via_call_reject(next_call(listener), NULL, 0));
}

static void patient_caller_waits_for_a_paused_listener(struct side *side)
{
    struct line line = {.dial.host = side->peer_host};
    if (side->target)
        line.listener = new_listener(side, (struct via_listener_options){.paused = 1});
    line.dial.port = (uint16_t)swap_value(side, side->target ? via_listener_port(line.listener) : 0);
    if (side->requester)
        assert_dial_fails(dial_new_qp(side, line.dial), -ECONNREFUSED);
    meet(side);
    line.dial.patience_ms = PATIENCE_MS;
    if (side->target) {
        usleep(3 * MOMENT_MS * 1000);
        assert_ok(via_listener_start(line.listener));
    }
    assert_works(side, connect_by(side, &line));
}

/* The caller remembers which NIC had the port, and must notice that another has it now. */
static void port_passes_to_another_nic(struct side *side)
{
    struct via_listener *first = new_listener(side, (struct via_listener_options){0});
    struct via_dial dial = {.port = via_listener_port(first)};
    struct side other = *side;
    side_open_nic(&other);
    dial_new_qp(side, dial);
    assert_ok(via_call_reject(next_call(first), NULL, 0));
    assert_ok(via_listener_destroy(first));

    struct via_listener *second = new_listener(&other, (struct via_listener_options){.port = dial.port});
    struct via_qp *caller = dial_new_qp(side, dial);
    assert_ok(via_call_accept(next_call(second), new_qp(&other, (struct via_qp_options){0}), NULL, 0));
    assert_ok(via_qp_dial_wait(caller, PATIENCE_MS, NULL));
    side_close(&other);
}

static void peer_to_peer_needs_a_peer(struct side *side)
{
    struct via_listener *listener = new_listener(side, (struct via_listener_options){0});
    struct via_listener *finder = new_listener(side, (struct via_listener_options){0});
    struct via_dial dial = {.port = via_listener_port(listener), .own_port = via_listener_port(finder)};
    assert_ok(via_listener_destroy(finder));
    assert_dial_fails(dial_new_qp(side, dial), -ECONNREFUSED);
}

static void misuse_is_refused(struct side *side)
{
    static const uint8_t essay[VIA_GREETING_MAX + 1];
    struct via_listener *listener = new_listener(side, (struct via_listener_options){0});
    struct via_dial dial = {.port = via_listener_port(listener), .greeting = essay, .greeting_length = sizeof essay};
    struct via_qp *caller = new_qp(side, (struct via_qp_options){0}),
                  *callee = new_qp(side, (struct via_qp_options){0});
    assert_fails(via_qp_dial_wait(caller, 0, NULL), -EINVAL);
    assert_fails(via_qp_dial(caller, &dial), -EINVAL);
    dial.greeting_length = 0;
    assert_fails(via_qp_dial(side->qp, &dial), -EINVAL);
    assert_fails(via_qp_dial(caller, &(struct via_dial){0}), -EINVAL);
    assert_ok(via_qp_dial(caller, &dial));
    assert_fails(via_qp_dial(caller, &dial), -EINVAL);

    struct via_call *call = next_call(listener);
    assert_fails(via_call_accept(call, side->qp, NULL, 0), -EINVAL);
    assert_fails(via_call_accept(call, callee, essay, sizeof essay), -EINVAL);
    assert_ok(via_call_accept(call, callee, NULL, 0));
    assert_ok(via_qp_dial_wait(caller, PATIENCE_MS, NULL));
}

const struct test connect_tests[] = {
    TEST(greetings_go_both_ways, 0),
    TEST(descriptors_tell_when_to_look, 0),
    TEST(many_calls_at_once, 0),
    TEST(nobody_listens, 0),
    TEST(connections_and_unanswered_calls_count_to_the_limit, 0),
    TEST(listener_goes_but_what_it_gave_stays, 0),
    TEST(abandoned_call_cannot_be_accepted, 0),
    TEST(giving_up_ends_another_threads_wait, ALONE),
    TEST(caller_gives_up_at_any_moment, 0),
    TEST(listener_closes_its_nic, 0),
    TEST(peer_follows_a_disconnect, 0),
    TEST(last_message_before_a_disconnect_succeeds, EACH_MANNER),
    TEST(last_message_succeeds_when_it_was_answered, 0),
    TEST(peer_to_peer_does_not_pair_with_itself, ALONE),
    TEST(imported_peer_does_not_follow_a_disconnect, 0),
    TEST(peer_to_peer, 0),
    TEST(ports_are_exclusive, ALONE),
    TEST(listener_on_one_address, ALONE),
    TEST(overlapping_addresses_exclude_each_other, ALONE),
    TEST(listener_on_one_family, ALONE),
    TEST(listener_on_the_link_local_address, ALONE),
    TEST(default_host_includes_loopback, ALONE),
    TEST(patient_caller_waits_for_a_paused_listener, 0),
    TEST(port_passes_to_another_nic, ALONE),
    TEST(peer_to_peer_needs_a_peer, ALONE),
    TEST(misuse_is_refused, ALONE),
    {0},
};
