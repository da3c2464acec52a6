/* Completion queues: polling, waiting, resizing, overrun and notifiers. */
#include "topics.h"

#include <signal.h>
#include <time.h>

static struct via_notifier *new_notifier(struct side *side)
{
    struct via_notifier *notifier = NULL;
    assert_ok(via_notifier_create(side->nic, &notifier));
    return notifier;
}

/* A queue pair in error, which turns each receive into a completion on `cq`. */
static struct via_qp *new_flusher(struct side *side, struct via_cq *cq)
{
    struct via_qp *qp = new_qp(side, (struct via_qp_options){.send_cq = cq, .receive_depth = 2048});
    move_to(qp, VIA_QP_ERROR);
    return qp;
}

static void complete(struct via_qp *flusher, uint64_t first_id, uint64_t count)
{
    for (uint64_t id = first_id; id < first_id + count; id++)
        assert_returns(via_qp_receive(flusher, &(struct via_receive){.id = id}, 1), 1);
}

static void expect_ids(struct side *side, struct via_cq *cq, uint64_t first_id, uint64_t count)
{
    for (uint64_t id = first_id; id < first_id + count; id++)
        expect_on(side, cq, .id = id, .status = VIA_STATUS_FLUSHED);
}

static void expect_notice(struct via_notifier *notifier, struct via_cq *cq)
{
    struct via_cq *named = NULL;
    assert_true(is_readable(via_notifier_fd(notifier), PATIENCE_MS));
    assert_ok(via_notifier_wait(notifier, 0, &named));
    assert_ptr_equal(named, cq);
}

static void assert_no_notice(struct via_notifier *notifier)
{
    assert_false(is_readable(via_notifier_fd(notifier), 0));
    assert_fails(via_notifier_wait(notifier, 0, &(struct via_cq *){0}), -ETIMEDOUT);
}

static void poll_takes_no_more_than_asked(struct side *side)
{
    struct via_completion got[8] = {0};
    complete(new_flusher(side, side->cq), 1, 7);
    assert_returns(via_cq_poll(side->cq, got, 0), 0);
    assert_returns(via_cq_poll(side->cq, got, 2), 2);
    assert_blank(&got[2], sizeof got[2]);
    assert_returns(via_cq_wait(side->cq, got + 2, 3, 0), 3);
    assert_returns(via_cq_wait(side->cq, got + 5, 3, VIA_FOREVER), 2);
    for (size_t i = 0; i < 7; i++)
        assert_int_equal(got[i].id, i + 1);
    assert_no_completion(side->cq);
    assert_fails(via_cq_wait(side->cq, got, 1, 0), -ETIMEDOUT);
}

/* Each kind of wait, on an object that has nothing to give. */
enum { WAITS = 4 };

static int wait_in_vain(struct side *side, int which, int timeout_ms)
{
    struct via_listener *listener = NULL;
    assert_ok(via_listener_create(side->nic, NULL, &listener));
    struct via_qp *qp = new_qp(side, (struct via_qp_options){0});
    switch (which) {
    case 0:
        return via_cq_wait(side->cq, &(struct via_completion){0}, 1, timeout_ms);
    case 1:
        return via_notifier_wait(new_notifier(side), timeout_ms, &(struct via_cq *){0});
    case 2:
        return via_listener_wait(listener, timeout_ms, &(struct via_call *){0}, NULL);
    default:
        assert_ok(via_qp_dial(qp, &(struct via_dial){.port = via_listener_port(listener)}));
        return via_qp_dial_wait(qp, timeout_ms, NULL);
    }
}

static void waits_last_as_long_as_asked(struct side *side)
{
    for (int which = 0; which < WAITS; which++) {
        uint64_t start_ns = now_ns();
        note("wait %d", which);
        assert_fails(wait_in_vain(side, which, MOMENT_MS), -ETIMEDOUT);
        assert_true(now_ns() - start_ns >= MOMENT_MS * UINT64_C(1000000));
    }
}

static void ignore(int signal)
{
    (void)signal;
}

static void signals_interrupt_waits(struct side *side)
{
    const struct itimerspec often = {{0, 2000000}, {0, 2000000}};
    struct sigevent signalling = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
    timer_t timer = NULL;
    assert_ok(timer_create(CLOCK_MONOTONIC, &signalling, &timer));
    for (int restart = 0; restart <= 1; restart++) {
        struct sigaction action = {.sa_handler = ignore, .sa_flags = restart ? SA_RESTART : 0};
        assert_ok(sigaction(SIGUSR1, &action, NULL));
        assert_ok(timer_settime(timer, 0, &often, NULL));
        for (int which = 0; which < WAITS; which++) {
            note("wait %d, restart %d", which, restart);
            assert_fails(wait_in_vain(side, which, restart ? PATIENCE_MS : VIA_FOREVER), -EINTR);
        }
    }
    assert_ok(timer_delete(timer));
}

static void endless_wait_restarts_after_a_signal(struct side *side)
{
    struct buffer buffer = new_buffer(side, 8);
    assert_ok(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore, .sa_flags = SA_RESTART}, NULL));
    post_receive(side->qp, &buffer, 0, 0, 0);
    meet(side);
    if (side->target) {
        assert_returns(via_cq_wait(side->cq, &(struct via_completion){0}, 1, VIA_FOREVER), 1);
        return;
    }
    for (int i = 0; i < MOMENT_MS; i++) {
        assert_ok(kill(side->peer_pid, SIGUSR1));
        usleep(1000);
    }
    perform(side, &buffer, .op = VIA_OP_SEND);
}

/* The pauses sweep across the moment at which a waiter, or a NIC's thread, stops spinning and falls asleep. */
static void no_wake_up_is_lost(struct side *side)
{
    struct buffer buffer = new_buffer(side, 8);
    for (uint64_t round = 0; round < 300; round++) {
        uint64_t pause_ns = random_below(&side->random, UINT64_C(1000) << round % 12);
        post_receive(side->qp, &buffer, round, 0, 0);
        if (side->target)
            expect(side, .id = round, .op = VIA_OP_RECEIVE);
        for (uint64_t start_ns = now_ns(); round % 2 == side->target && now_ns() - start_ns < pause_ns;)
            continue;
        post(side->qp, &buffer, .op = VIA_OP_SEND, .flags = VIA_UNSIGNALLED);
        if (side->requester)
            expect(side, .id = round, .op = VIA_OP_RECEIVE);
        if (round % 100 == 99)
            replace_qp(side, (struct via_qp_options){0}); /* whose places the unsignalled sends keep */
    }
}

static void resize_keeps_completions(struct side *side)
{
    struct via_cq *cq = new_cq(side, (struct via_cq_options){.depth = 6, .context = side});
    struct via_qp *flusher = new_flusher(side, cq);
    assert_ptr_equal(via_cq_context(cq), side);
    complete(flusher, 0, 6);
    expect_ids(side, cq, 0, 5);
    complete(flusher, 6, 5); /* wraps around */
    assert_fails(via_cq_resize(cq, 5), -EINVAL);
    assert_ok(via_cq_resize(cq, 100));
    complete(flusher, 11, 94);
    expect_ids(side, cq, 5, 97);
    assert_ok(via_cq_resize(cq, 3));
    expect_ids(side, cq, 102, 3);
    assert_no_completion(cq);
    assert_false(has_event(side, 0));
}

static void resize_under_traffic(struct side *side)
{
    enum { SENDS = 200 };
    struct buffer buffer = new_buffer(side, 8);
    for (size_t id = 0; side->target && id < SENDS; id++)
        post_receive(side->qp, &buffer, id, 0, 0);
    meet(side);
    for (size_t id = 0; id < SENDS; id++) {
        assert_ok(via_cq_resize(side->cq, SENDS + (uint32_t)random_below(&side->random, 1000)));
        if (side->requester)
            post(side->qp, &buffer, .id = id, .op = VIA_OP_SEND);
    }
    for (size_t id = 0; id < SENDS; id++)
        expect(side, .id = id, .op = side->target ? VIA_OP_RECEIVE : VIA_OP_SEND);
}

static void one_too_many_overruns_for_good(struct side *side)
{
    static const uint32_t depths[] = {1, 5, 0};
    for (size_t i = 0; i < COUNT(depths); i++) {
        struct via_cq *cq = new_cq(side, (struct via_cq_options){.depth = depths[i]});
        struct via_qp *flusher = new_flusher(side, cq);
        uint32_t depth = depths[i] ? depths[i] : 1024;
        complete(flusher, 0, depth);
        assert_false(has_event(side, MOMENT_MS));
        complete(flusher, depth, 2);
        struct via_event event = next_event(side);
        assert_int_equal(event.kind, VIA_EVENT_CQ_OVERRUN);
        assert_ptr_equal(event.cq, cq);

        expect_ids(side, cq, 0, depth);
        complete(flusher, 0, 1);
        assert_fails(via_cq_poll(cq, &(struct via_completion){0}, 1), -EOVERFLOW);
        assert_fails(via_cq_wait(cq, &(struct via_completion){0}, 1, VIA_FOREVER), -EOVERFLOW);
    }
    assert_works(side, side->qp);
}

/* As on hardware: its completions would be lost. */
static void overrun_fails_the_queue_pair(struct side *side)
{
    struct buffer buffer = new_buffer(side, 8);
    replace_qp(side, (struct via_qp_options){.send_cq = new_cq(side, (struct via_cq_options){.depth = 1})});
    post(side->qp, &buffer, .op = VIA_OP_WRITE);
    post(side->qp, &buffer, .op = VIA_OP_WRITE);
    expect_event(side, VIA_EVENT_CQ_OVERRUN, NULL);
    expect_event(side, VIA_EVENT_QP_OVERRUN, side->qp);
}

static void each_arming_notifies_once(struct side *side)
{
    struct via_notifier *notifier = new_notifier(side);
    struct via_cq *cq = new_cq(side, (struct via_cq_options){.notifier = notifier});
    struct via_qp *flusher = new_flusher(side, cq);
    assert_fails(via_cq_arm(side->cq, VIA_ARM_ANY), -EINVAL);
    complete(flusher, 0, 1);
    assert_ok(via_cq_arm(cq, VIA_ARM_ANY));
    assert_no_notice(notifier); /* that completion is not new */
    complete(flusher, 1, 2);
    expect_notice(notifier, cq);
    complete(flusher, 3, 1);
    assert_no_notice(notifier);
    expect_ids(side, cq, 0, 4);

    for (int i = 0; i < 2; i++) {
        assert_ok(via_cq_arm(cq, VIA_ARM_ANY));
        complete(flusher, 0, 1);
    }
    expect_notice(notifier, cq);
    expect_notice(notifier, cq);
    assert_no_notice(notifier);
}

static void queues_share_a_notifier(struct side *side)
{
    struct via_notifier *notifier = new_notifier(side);
    struct via_cq *cqs[3];
    for (size_t i = 0; i < COUNT(cqs); i++) {
        cqs[i] = new_cq(side, (struct via_cq_options){.notifier = notifier});
        struct via_qp *flusher = new_flusher(side, cqs[i]);
        assert_ok(via_cq_arm(cqs[i], VIA_ARM_SOLICITED)); /* failures count */
        complete(flusher, 0, 1);
        assert_ok(via_qp_destroy(flusher));
    }
    assert_ok(via_cq_destroy(cqs[2])); /* takes its notification along */
    expect_notice(notifier, cqs[0]);
    expect_notice(notifier, cqs[1]);
    assert_no_notice(notifier);
}

static void only_solicited_receives_notify(struct side *side)
{
    struct via_notifier *notifier = new_notifier(side);
    struct buffer buffer = shared_buffer(side, 100000);
    side->cq = new_cq(side, (struct via_cq_options){.notifier = notifier});
    replace_qp(side, (struct via_qp_options){0});
    for (int round = 0; round < 4; round++) {
        bool solicited = round % 2, writing = round / 2;
        unsigned flags = (solicited ? VIA_SOLICITED : 0) | (writing ? VIA_IMMEDIATE : 0);
        assert_ok(via_cq_arm(side->cq, VIA_ARM_SOLICITED));
        post_receive(side->qp, &buffer, 0, 0, buffer.length);
        meet(side);
        if (side->requester)
            perform(side, &buffer, .op = writing ? VIA_OP_WRITE : VIA_OP_SEND, .flags = flags, .length = buffer.length);
        meet(side);
        if (side->target && solicited)
            expect_notice(notifier, side->cq);
        assert_no_notice(notifier);
        if (side->target)
            expect(side, .op = writing ? VIA_OP_RECEIVE_WRITE : VIA_OP_RECEIVE, .flags = flags, .length = 100000);
    }
}

/* Both sides sleep outside the library, or in via_notifier_wait(), so their NICs' threads do all the work. */
static void event_loop(struct side *side)
{
    struct via_notifier *notifier = new_notifier(side);
    struct buffer buffer = new_buffer(side, 8);
    side->cq = new_cq(side, (struct via_cq_options){.notifier = notifier});
    replace_qp(side, (struct via_qp_options){0});
    for (uint64_t round = 0; round < 50; round++) {
        struct via_completion got;
        assert_ok(via_cq_arm(side->cq, VIA_ARM_ANY));
        assert_no_completion(side->cq);
        if (side->requester)
            post(side->qp, &buffer, .id = round, .op = VIA_OP_SEND);
        else
            post_receive(side->qp, &buffer, round, 0, 0);
        if (round % 2)
            expect_notice(notifier, side->cq);
        else
            assert_ok(via_notifier_wait(notifier, VIA_FOREVER, &(struct via_cq *){0}));
        assert_returns(via_cq_poll(side->cq, &got, 1), 1);
        assert_completion(got, .id = round, .op = side->target ? VIA_OP_RECEIVE : VIA_OP_SEND);
    }
}

static void every_status_has_its_own_text(struct side *side)
{
    (void)side;
    for (enum via_status status = 0; status <= VIA_STATUS_MISMATCH + 1; status++)
        for (enum via_status other = 0; other < status; other++)
            assert_string_not_equal(via_status_text(status), via_status_text(other));
}

/* A notification in between must not turn them off. */
static void timestamps_say_when_it_completed(struct side *side)
{
    struct via_cq *cq = new_cq(side, (struct via_cq_options){.notifier = new_notifier(side), .timestamps = 1});
    struct via_qp *flusher = new_flusher(side, cq);
    assert_ok(via_cq_arm(cq, VIA_ARM_ANY));
    for (int i = 0; i < 2; i++) {
        uint64_t before_ns = now_ns();
        complete(flusher, 0, 1);
        uint64_t after_ns = now_ns();
        assert_in_range(next_completion(side, cq).time_ns, before_ns, after_ns);
    }
    complete(new_flusher(side, side->cq), 0, 1);
    assert_int_equal(next_completion(side, side->cq).time_ns, 0);
}

const struct test completion_tests[] = {
    TEST(poll_takes_no_more_than_asked, ALONE),
    TEST(waits_last_as_long_as_asked, ALONE),
    TEST(signals_interrupt_waits, ALONE),
    TEST(endless_wait_restarts_after_a_signal, PROCESSES),
    TEST(no_wake_up_is_lost, 0),
    TEST(resize_keeps_completions, ALONE),
    TEST(resize_under_traffic, 0),
    TEST(one_too_many_overruns_for_good, ALONE),
    TEST(overrun_fails_the_queue_pair, ALONE),
    TEST(each_arming_notifies_once, ALONE),
    TEST(queues_share_a_notifier, ALONE),
    TEST(only_solicited_receives_notify, 0),
    TEST(event_loop, 0),
    TEST(timestamps_say_when_it_completed, ALONE),
    TEST(every_status_has_its_own_text, ALONE | BARE),
    {0},
};
