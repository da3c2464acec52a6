/* Inboxes, and calls that stay with the program. The target listens. */
#include "topics.h"

static char listeners_context, callers_context;

struct office {
    struct via_inbox *inbox;
    struct via_listener *listener; /* the target's */
    struct via_dial dial;          /* the requester's way to it */
};

static struct office open_office(struct side *side, enum via_space space)
{
    struct office office = {.dial = {.host = side->peer_host, .space = space, .source.port = 4321}};
    assert_ok(via_inbox_create(side->nic, &office.inbox));
    if (side->target) {
        office.listener = new_listener(
            side, (struct via_listener_options){.space = space, .inbox = office.inbox, .context = &listeners_context});
        office.dial.port = via_listener_port(office.listener);
    }
    if (side->requester != side->target)
        office.dial.port += (uint16_t)swap_value(side, office.dial.port);
    return office;
}

static struct via_news expect_news(struct via_inbox *inbox, enum via_news_kind kind)
{
    struct via_news news;
    assert_ok(via_inbox_wait(inbox, PATIENCE_MS, &news));
    assert_int_equal(news.kind, kind);
    return news;
}

static void expect_no_news(struct via_inbox *inbox)
{
    assert_fails(via_inbox_wait(inbox, MOMENT_MS, NULL), -ETIMEDOUT);
    assert_false(is_readable(via_inbox_fd(inbox), 0));
}

static struct via_call_info describe(struct via_call *call)
{
    struct via_call_info info;
    assert_ok(via_call_query(call, &info));
    return info;
}

static struct via_call *place_call(const struct office *office, uint32_t qp_number)
{
    struct via_call *call;
    assert_ok(via_call_create(office->inbox, &callers_context, &call));
    assert_ok(via_call_dial(call, qp_number, &office->dial));
    return call;
}

static void follow_introduction(struct via_call *call, struct via_qp *qp)
{
    struct via_call_info info = describe(call);
    ready_by_hand(qp, (struct via_qp_attr){.remote_address = info.remote.endpoint.address,
                                           .remote_number = info.remote.qp_number,
                                           .receive_sequence = info.remote.sequence,
                                           .send_sequence = info.local.sequence});
}

/* Both sides call it. */
static struct via_call *introduce(struct side *side, const struct office *office, struct via_qp *qp)
{
    struct via_call *call = side->requester ? place_call(office, query(qp).number) : NULL;
    struct via_news news = expect_news(office->inbox, side->requester ? VIA_NEWS_ANSWERED : VIA_NEWS_CALL);
    assert_ptr_equal(news.context, side->requester ? &callers_context : &listeners_context);
    follow_introduction(news.call, qp);
    if (side->requester) {
        assert_ptr_equal(news.call, call);
        assert_ok(via_call_confirm(call));
    } else {
        assert_ok(via_call_answer(news.call, query(qp).number, NULL, 0));
        expect_news(office->inbox, VIA_NEWS_CONFIRMED);
    }
    return news.call;
}

static void call_introduces_two_queue_pairs(struct side *side)
{
    struct office office = open_office(side, VIA_SPACE_CONNECTIONS);
    struct via_qp *qp = new_qp(side, (struct via_qp_options){0});
    struct via_call *call = introduce(side, &office, qp);
    struct via_call_info ours = describe(call), theirs = ours;
    swap(side, &theirs, sizeof theirs);
    assert_memory_equal(&ours.local.endpoint.address, &theirs.remote.endpoint.address, sizeof(struct via_address));
    assert_int_equal(ours.local.endpoint.port, side->requester ? office.dial.source.port : office.dial.port);
    assert_int_equal(ours.local.endpoint.port, theirs.remote.endpoint.port);
    assert_works(side, qp);
    meet(side);

    if (side->requester)
        assert_ok(via_call_hang_up(call, NULL, 0));
    expect_news(office.inbox, VIA_NEWS_ENDED);
    assert_int_equal(describe(call).error, side->requester ? 0 : -ECONNRESET);
    assert_works(side, qp); /* the queue pair is the program's affair */
    assert_ok(via_call_hang_up(call, NULL, 0));
    expect_news(office.inbox, VIA_NEWS_SETTLED);
    assert_fails(via_inbox_destroy(office.inbox), -EBUSY);
    assert_ok(via_call_reject(call, NULL, 0));
    if (side->target)
        assert_ok(via_listener_destroy(office.listener));
    assert_ok(via_inbox_destroy(office.inbox));
}

static void either_side_may_refuse(struct side *side)
{
    struct office office = open_office(side, VIA_SPACE_CONNECTIONS);
    for (int round = 0; round < 2; round++) {
        struct via_call *call =
            side->requester ? place_call(&office, 1) : expect_news(office.inbox, VIA_NEWS_CALL).call;
        if (round && side->target)
            assert_ok(via_call_answer(call, 2, NULL, 0));
        else if (round)
            expect_news(office.inbox, VIA_NEWS_ANSWERED);
        if (side->requester == round) {
            assert_ok(via_call_hang_up(call, "no", 3));
        } else {
            expect_news(office.inbox, VIA_NEWS_ENDED);
            struct via_call_info info = describe(call);
            assert_int_equal(info.error, round ? -ECONNRESET : -ECONNABORTED);
            assert_string_equal((const char *)info.greeting.bytes, "no");
        }
        expect_no_news(office.inbox);
        meet(side);
    }
}

static void accepted_queue_pair_reports_to_the_inbox(struct side *side)
{
    struct office office = open_office(side, VIA_SPACE_CONNECTIONS);
    struct via_qp *qp = side->requester ? dial_new_qp(side, office.dial) : new_qp(side, (struct via_qp_options){0});
    if (side->requester) {
        assert_ok(via_qp_dial_wait(qp, PATIENCE_MS, NULL));
        assert_ok(via_qp_destroy(qp));
        return;
    }
    assert_fails(via_listener_fd(office.listener), -EINVAL);
    assert_ok(via_call_accept(expect_news(office.inbox, VIA_NEWS_CALL).call, qp, NULL, 0));
    struct via_news news = expect_news(office.inbox, VIA_NEWS_ENDED);
    assert_null(news.call);
    assert_ptr_equal(news.qp, qp);
    expect_event(side, VIA_EVENT_DISCONNECTED, qp);
}

static void datagram_service_is_looked_up(struct side *side)
{
    struct office office = open_office(side, VIA_SPACE_DATAGRAMS);
    struct via_dial wrong_space = {.host = side->peer_host, .port = office.dial.port};
    if (side->requester) {
        assert_fails(via_qp_dial_wait(dial_new_qp(side, wrong_space), PATIENCE_MS, NULL), -ECONNREFUSED);
        place_call(&office, 0);
        assert_int_equal(describe(expect_news(office.inbox, VIA_NEWS_ANSWERED).call).remote.qp_number, 77);
    } else {
        struct via_call *call = expect_news(office.inbox, VIA_NEWS_CALL).call;
        assert_ok(via_call_answer(call, 77, NULL, 0));
        assert_ok(via_call_reject(call, NULL, 0));
        new_listener(side, (struct via_listener_options){.port = office.dial.port});
    }
    meet(side);
    expect_no_news(office.inbox);
}

static void news_keeps_its_order_and_follows_its_call(struct side *side)
{
    struct via_inbox *old, *new;
    struct via_call *calls[3];
    assert_ok(via_inbox_create(side->nic, &old));
    assert_ok(via_inbox_create(side->nic, &new));
    for (size_t i = 0; i < COUNT(calls); i++)
        assert_ok(via_call_create(old, NULL, &calls[i]));
    for (uint64_t note = 0; note < 2 * COUNT(calls); note++)
        assert_ok(via_call_note(calls[note % COUNT(calls)], note));
    assert_ok(via_call_move(calls[0], new, &callers_context));
    assert_ok(via_call_reject(calls[1], NULL, 0));
    assert_true(is_readable(via_inbox_fd(new), 0));
    for (uint64_t note = 0; note < 2 * COUNT(calls); note += COUNT(calls)) {
        struct via_news moved = expect_news(new, VIA_NEWS_NOTE);
        assert_int_equal(moved.note, note);
        assert_ptr_equal(moved.context, &callers_context);
        assert_int_equal(expect_news(old, VIA_NEWS_NOTE).note, note + 2);
    }
    expect_no_news(old);
    expect_no_news(new);
}

static void listener_takes_its_waiting_calls_along(struct side *side)
{
    struct office office = open_office(side, VIA_SPACE_CONNECTIONS);
    struct via_inbox *other;
    assert_ok(via_inbox_create(side->nic, &other));
    place_call(&office, 5);
    assert_ok(via_inbox_wait(office.inbox, PATIENCE_MS, NULL));
    assert_ok(via_listener_move(office.listener, other));
    expect_no_news(office.inbox);
    assert_int_equal(describe(expect_news(other, VIA_NEWS_CALL).call).remote.qp_number, 5);
}

static void misuse_is_refused(struct side *side)
{
    struct office office = open_office(side, VIA_SPACE_CONNECTIONS);
    struct via_call *call = place_call(&office, 1);
    assert_fails(via_call_dial(call, 1, &office.dial), -EINVAL);
    assert_fails(via_call_confirm(call), -EINVAL);
    assert_fails(via_call_answer(call, 1, NULL, 0), -EINVAL);
    assert_fails(via_call_move(call, NULL, NULL), -EINVAL);
    assert_fails(via_call_confirm(expect_news(office.inbox, VIA_NEWS_CALL).call), -EINVAL);
}

const struct test calls_tests[] = {
    TEST(call_introduces_two_queue_pairs, 0),
    TEST(either_side_may_refuse, 0),
    TEST(accepted_queue_pair_reports_to_the_inbox, 0),
    TEST(datagram_service_is_looked_up, 0),
    TEST(news_keeps_its_order_and_follows_its_call, ALONE),
    TEST(listener_takes_its_waiting_calls_along, ALONE),
    TEST(misuse_is_refused, ALONE),
    {0},
};
