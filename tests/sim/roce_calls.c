/* What RoCE does about calls that come at a bad moment or at its limit, and about a pause. */
#include <errno.h>

#include "device/nic.h"
#include "world.h"

enum { PORT = 7000, OWN_PORT, CONNECTIONS_MAX = 32768 };

static struct world *world;
static struct via_inbox *inboxes[2];
static struct via_listener *listener;

static void start(void)
{
    world = world_create(1, 2);
    for (unsigned i = 0; i < 2; i++) {
        world->nodes[i].has_roce = true;
        node_open(&world->nodes[i]);
        REQUIRE(!via_inbox_create(world->nodes[i].nic, &inboxes[i]));
    }
    REQUIRE(!via_listener_create(world->nodes[1].nic, &(struct via_listener_options){.port = PORT, .inbox = inboxes[1]},
                                 &listener));
}

static void let_time_pass(void)
{
    for (unsigned i = 0; i < 2; i++)
        node_wake(&world->nodes[i], 0);
    world_run(world, 10 * MS, NULL, NULL);
}

/* As rdma_cm does, and so as a card would. */
static struct via_call *dial(uint32_t qp_number)
{
    const struct via_call_params params = {.mark = VIA_CALL_PARAMS};
    char host[VIA_ADDRESS_TEXT_MAX];
    const struct via_dial where = {via_address_format(&world->nodes[1].nic->info.address, host), PORT,
                                   .greeting = &params, .greeting_length = sizeof params, .has_params = true};
    struct via_call *call;

    REQUIRE(!via_call_create(inboxes[0], NULL, &call) && !via_call_dial(call, qp_number, &where));
    return call;
}

static struct via_call *next_news(unsigned node, enum via_news_kind kind)
{
    struct via_news news;

    let_time_pass();
    REQUIRE(!via_inbox_wait(inboxes[node], 0, &news) && news.kind == kind);
    return news.call;
}

static struct via_call_info describe(struct via_call *call)
{
    struct via_call_info info;

    REQUIRE(!via_call_query(call, &info));
    return info;
}

static void a_queue_pair_that_calls_again_ends_its_old_connection(void)
{
    enum { STALE_CONNECTION = 10 };
    struct via_call *first = dial(5), *old = next_news(1, VIA_NEWS_CALL);

    REQUIRE(!via_call_answer(old, 6, NULL, 0) && next_news(0, VIA_NEWS_ANSWERED) == first && !via_call_confirm(first));
    REQUIRE(next_news(1, VIA_NEWS_CONFIRMED) == old);

    struct via_call *second = dial(5);
    REQUIRE(next_news(1, VIA_NEWS_ENDED) == old && describe(first).error == -ECONNRESET);
    REQUIRE(describe(second).greeting.bytes[offsetof(struct via_call_params, reject_reason)] == STALE_CONNECTION);
    dial(5);
    next_news(1, VIA_NEWS_CALL);
}

static bool is_greeted_with(struct via_call *call, const uint8_t *greeting, size_t length)
{
    const struct via_call_info info = describe(call);

    return info.greeting.length == length && !memcmp(info.greeting.bytes, greeting, length);
}

static void greetings_arrive_whole_whatever_they_start_with(void)
{
    char host[VIA_ADDRESS_TEXT_MAX];
    uint8_t greeting[40];
    const struct via_dial where = {via_address_format(&world->nodes[1].nic->info.address, host), PORT,
                                   .greeting = greeting, .greeting_length = sizeof greeting};

    for (uint32_t byte = 0; byte <= UINT8_MAX; byte++) {
        struct via_call *call;

        memset(greeting, (int)byte, sizeof greeting);
        REQUIRE(!via_call_create(inboxes[0], NULL, &call) && !via_call_dial(call, byte + 1, &where));

        struct via_call *taken = next_news(1, VIA_NEWS_CALL);
        REQUIRE(is_greeted_with(taken, greeting, sizeof greeting));
        REQUIRE(!via_call_answer(taken, byte + 1, greeting, sizeof greeting));
        REQUIRE(next_news(0, VIA_NEWS_ANSWERED) == call && is_greeted_with(call, greeting, sizeof greeting));
        REQUIRE(!via_call_confirm(call) && next_news(1, VIA_NEWS_CONFIRMED) == taken);
    }
}

static void a_call_beyond_the_limit_fails_at_once(void)
{
    struct via_call *first = dial(1), *last = NULL;

    world->network.faults.loss = 1;
    for (uint32_t number = 2; number <= CONNECTIONS_MAX + 1; number++)
        last = dial(number);
    REQUIRE(next_news(0, VIA_NEWS_ENDED) == last && describe(last).error == -ENOMEM && !describe(first).error);
}

static void a_refused_call_does_not_reach_a_later_listener(void)
{
    struct via_listener *late;
    struct via_news news;

    REQUIRE(!via_listener_destroy(listener) &&
            !via_listener_create(world->nodes[1].nic,
                                 &(struct via_listener_options){.port = PORT, .paused = true, .inbox = inboxes[1]},
                                 &late));

    struct via_call *call = dial(5);
    while (!describe(call).error)
        let_time_pass();
    REQUIRE(describe(call).error == -ECONNREFUSED && !via_listener_start(late));
    for (int i = 0; i < 100; i++)
        let_time_pass();
    REQUIRE(via_inbox_wait(inboxes[1], 0, &news) == -ETIMEDOUT);
}

static struct via_qp *dial_peer(unsigned node, uint16_t port)
{
    char host[VIA_ADDRESS_TEXT_MAX];
    struct via_qp_options options = {0};
    struct via_qp *qp;

    REQUIRE(!via_cq_create(world->nodes[node].nic, NULL, &options.send_cq) &&
            !via_qp_create(world->nodes[node].domain, &options, &qp) &&
            !via_qp_dial(qp, &(struct via_dial){via_address_format(&world->nodes[!node].nic->info.address, host), port,
                                                .own_port = OWN_PORT}));
    node_wake(&world->nodes[node], 0);
    return qp;
}

static void peers_meet_whenever_they_dial(void)
{
    world->network.latency_ns = 80 * MS;
    REQUIRE(!via_listener_destroy(listener));
    for (unsigned round = 0; round < 62; round++) {
        struct via_qp *qps[2] = {dial_peer(round % 2, OWN_PORT)};

        world_run(world, round < 60 ? round / 2 * 10 * MS : 100 * SECOND, NULL, NULL);
        qps[1] = dial_peer(!(round % 2), OWN_PORT);
        world_run(world, 2 * SECOND, NULL, NULL);
        for (unsigned i = 0; i < 2; i++) {
            struct via_qp_info info;

            REQUIRE(!via_qp_query(qps[i], &info) && info.attr.state == VIA_QP_READY);
        }
    }
}

/* As when a virtual machine is paused. What was lost before must be sent again afterwards. */
static void pause_and_end_loss(void)
{
    let_time_pass();
    world->network.now_ns += 100 * SECOND;
    world->network.faults.loss = 0;
    let_time_pass();
}

static void a_call_outlasts_a_pause(void)
{
    world->network.faults.loss = 1;

    struct via_call *call = dial(5);
    pause_and_end_loss();
    next_news(1, VIA_NEWS_CALL);
    REQUIRE(!describe(call).error);
}

static void a_request_outlasts_a_pause(void)
{
    struct via_qp *qps[] = {dial_peer(0, OWN_PORT), dial_peer(1, OWN_PORT)};
    struct via_qp_info info;
    struct via_completion done;

    world_run(world, SECOND, NULL, NULL);
    REQUIRE(!via_qp_query(qps[0], &info) && via_qp_receive(qps[1], &(struct via_receive){0}, 1) == 1);
    world->network.faults.loss = 1;
    REQUIRE(via_qp_post(qps[0], &(struct via_request){.op = VIA_OP_SEND}, 1) == 1);
    pause_and_end_loss();
    REQUIRE(via_cq_poll(info.options.send_cq, &done, 1) == 1 && done.status == VIA_STATUS_SUCCESS);
}

static void a_listener_is_no_peer(void)
{
    struct via_qp *qp = dial_peer(0, PORT);

    let_time_pass();
    REQUIRE(via_qp_dial_wait(qp, 0, NULL) == -ECONNREFUSED);
}

int main(void)
{
    void (*const cases[])(void) = {a_queue_pair_that_calls_again_ends_its_old_connection,
                                   greetings_arrive_whole_whatever_they_start_with,
                                   a_call_beyond_the_limit_fails_at_once,
                                   a_refused_call_does_not_reach_a_later_listener,
                                   peers_meet_whenever_they_dial,
                                   a_listener_is_no_peer,
                                   a_call_outlasts_a_pause,
                                   a_request_outlasts_a_pause};

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        start();
        cases[i]();
        world_destroy(world);
    }
    return 0;
}
