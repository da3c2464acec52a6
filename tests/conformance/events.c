/* The event callback's thread, and what it may do. Each kind of event is tested along with its cause. */
#include "topics.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

struct watch {
    struct side *side;
    pthread_t test_thread;
    atomic_int begun, ended;
    atomic_bool released;
};

static struct via_qp *new_failed_qp(struct side *side)
{
    struct via_qp *qp = connect_qp(side, new_qp(side, (struct via_qp_options){0}));
    post(qp, &(struct buffer){.bytes = (void *)side}, .op = VIA_OP_SEND, .length = 1); /* has no key */
    assert_soon(query(qp).attr.state == VIA_QP_ERROR);
    return qp;
}

static void destroy_the_queue_pair(const struct via_event *event, void *context)
{
    struct watch *watch = context;
    sigset_t blocked;
    assert_false(pthread_equal(pthread_self(), watch->test_thread));
    assert_ok(pthread_sigmask(SIG_BLOCK, NULL, &blocked));
    assert_true(sigismember(&blocked, SIGINT) && sigismember(&blocked, SIGCHLD));
    assert_fails(via_nic_close(watch->side->nic), -EDEADLK);

    assert_int_equal(event->kind, VIA_EVENT_QP_FAILED);
    assert_string_equal(event->reason, query(event->qp).reason);
    assert_soon(watch->released);
    assert_ok(via_qp_destroy(event->qp));
    watch->ended++;
}

static void callback_may_call_the_api(struct side *side)
{
    struct watch watch = {.side = side, .test_thread = pthread_self()};
    assert_ok(via_nic_on_event(side->nic, destroy_the_queue_pair, &watch));
    new_failed_qp(side);
    watch.released = true;
    assert_soon(watch.ended == 1);
    assert_works(side, side->qp);
}

static void linger(const struct via_event *event, void *context)
{
    struct watch *watch = context;
    assert_int_equal(watch->begun++, watch->ended);
    assert_soon(watch->released);
    usleep(MOMENT_MS * 1000);
    query(event->qp);
    watch->ended++;
}

static void destroying_drops_pending_events_and_awaits_a_running_one(struct side *side)
{
    struct watch watch = {0};
    assert_ok(via_nic_on_event(side->nic, linger, &watch));
    struct via_qp *running = new_failed_qp(side);
    assert_soon(watch.begun == 1);
    assert_ok(via_qp_destroy(new_failed_qp(side)));
    watch.released = true;
    assert_ok(via_qp_destroy(running));
    assert_int_equal(watch.ended, 1);

    /* Events come in order, so the dropped one would come before this one. */
    struct via_qp *last = new_failed_qp(side);
    assert_soon(watch.begun == 2);
    assert_ok(via_qp_destroy(last));
    assert_false(has_event(side, 2 * MOMENT_MS));
    assert_int_equal(watch.ended, 2);
}

static void events_can_be_turned_off(struct side *side)
{
    expect_event(side, VIA_EVENT_QP_FAILED, new_failed_qp(side));
    assert_ok(via_nic_on_event(side->nic, NULL, NULL));
    new_failed_qp(side);
    assert_false(has_event(side, MOMENT_MS));
}

static void first_request_to_a_receiving_queue_pair(struct side *side)
{
    struct buffer buffer = new_buffer(side, 8);
    struct via_qp_attr attr = query(side->qp).attr;
    assert_works(side, side->qp);
    assert_false(has_event(side, 0));
    for (int life = 0; life < 2; life++) {
        move_to(side->qp, VIA_QP_RESET);
        move_to(side->qp, VIA_QP_IDLE);
        attr.state = VIA_QP_RECEIVING;
        if (side->requester)
            ready_by_hand(side->qp, attr);
        else
            assert_ok(via_qp_modify(side->qp, &attr, VIA_QP_STATE | VIA_QP_REMOTE));
        meet(side);
        for (int i = 0; side->requester && i < 2; i++)
            perform(side, &buffer, .op = VIA_OP_WRITE);
        meet(side);
        if (side->target) {
            struct via_event event = next_event(side);
            assert_true(event.kind == VIA_EVENT_ESTABLISHED && event.qp == side->qp);
        }
        assert_false(has_event(side, MOMENT_MS));
    }
}

const struct test event_tests[] = {
    TEST(first_request_to_a_receiving_queue_pair, 0),
    TEST(callback_may_call_the_api, ALONE),
    TEST(destroying_drops_pending_events_and_awaits_a_running_one, ALONE),
    TEST(events_can_be_turned_off, ALONE),
    {0},
};
