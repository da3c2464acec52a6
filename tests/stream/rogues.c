/* Peers that break the protocol lose their connection, and nothing else is harmed. */
#include "fixture.h"
#include "stream/wire.h"

struct rogue {
    struct via_nic *nic;
    struct via_domain *domain;
    struct via_cq *cq;
    struct via_qp *qps[LANES];
};

static struct rogue rogue_open(void)
{
    struct rogue rogue;

    assert_int_equal(via_nic_open(NULL, &rogue.nic), 0);
    assert_int_equal(via_domain_create(rogue.nic, &rogue.domain), 0);
    assert_int_equal(via_cq_create(rogue.nic, NULL, &rogue.cq), 0);
    for (int lane = 0; lane < LANES; lane++)
        assert_int_equal(via_qp_create(rogue.domain, &(struct via_qp_options){.send_cq = rogue.cq}, &rogue.qps[lane]),
                         0);
    return rogue;
}

static int rogue_dial(struct via_qp *qp, struct via_receiver *receiver, struct hello hello)
{
    struct via_dial dial = {.host = getenv("VIADUCT_TEST_NETNS") ? getenv("HOST_B") : NULL,
                            .port = via_receiver_port(receiver),
                            .greeting = &hello,
                            .greeting_length = sizeof hello};

    assert_int_equal(via_qp_dial(qp, &dial), 0);
    return via_qp_dial_wait(qp, PATIENCE_MS, NULL);
}

/* Kinds that stand for a fault in the send itself. */
enum { SHORT = 0xf0, NO_CREDIT, TOO_MUCH_CREDIT };

static void rogue_send(struct via_qp *qp, struct message message)
{
    struct via_piece piece = {&message, message.kind == SHORT ? 1 : sizeof message, 0};
    struct via_request request = {.op = VIA_OP_SEND,
                                  .flags = VIA_INLINE | (message.kind == NO_CREDIT ? 0 : VIA_IMMEDIATE),
                                  .pieces = &piece,
                                  .piece_count = message.kind <= SHORT,
                                  .immediate = message.kind == TOO_MUCH_CREDIT ? UINT32_MAX : 0};

    assert_int_equal(via_qp_post(qp, &request, 1), 1);
}

/* Each lie follows two good frames: one of stream 0, and one that fills stream 1 to its depth. */
static void a_lying_sender_is_cut_off(void **state)
{
    enum { FREE = 2 * PLACE_UNIT, BUFFERED = 9 };
    static char own[100];
    const struct receiver_params params = {.memory_bytes = MIB, .buffer_count = 1};
    const uint64_t buffer = buffer_offset(&params, 0);
    const struct message lies[] = {
        {MESSAGE_FRAME, .slot = 2, .offset = PLACE_UNIT},
        {MESSAGE_FRAME, .slot = 2, .offset = FREE + 1},
        {MESSAGE_FRAME, .slot = 2, .offset = arena_bytes(&params)},
        {MESSAGE_FRAME, .slot = 2, .offset = buffer},
        {MESSAGE_FRAME, .slot = 2, .stream = BUFFERED, .offset = buffer, .length = sizeof own + 1},
        {MESSAGE_FRAME, .slot = 2, .offset = buffer - PLACE_UNIT, .length = PLACE_UNIT, .format_length = 1},
        {MESSAGE_FRAME, .slot = 2, .offset = -(uint64_t)PLACE_UNIT, .length = FREE},
        {MESSAGE_FRAME, .slot = 2, .offset = FREE, .length = UINT64_MAX},
        {MESSAGE_FRAME, .slot = 2, .offset = FREE, .format_length = VIA_FORMAT_BYTES_MAX + 1},
        {MESSAGE_FRAME, .slot = 1, .offset = FREE, .sequence = 1},
        {MESSAGE_ROOM, .offset = FREE},
        {.kind = MESSAGE_BUFFER},
        {.kind = SHORT},
        {.kind = NO_CREDIT},
        {.kind = TOO_MUCH_CREDIT},
    };
    struct pair *pair = *state;

    pair->receiver =
        open_receiver((struct via_receiver_options){.memory_bytes = MIB,
                                                    .depth = 1,
                                                    .buffers = &(struct via_frame_buffer){own, sizeof own, BUFFERED, 0},
                                                    .buffer_count = 1},
                      &pair->received);
    for (unsigned i = 0; i < sizeof lies / sizeof *lies; i++) {
        struct rogue rogue = rogue_open();

        assert_int_equal(rogue_dial(rogue.qps[0], pair->receiver, (struct hello){.sender = i}), -ECONNABORTED);
        for (uint32_t lane = 0; lane < LANES; lane++) {
            struct hello beyond = {WIRE_MAGIC, LANES, .sender = i}, right = {WIRE_MAGIC, lane, .sender = i};
            assert_int_equal(rogue_dial(rogue.qps[lane], pair->receiver, beyond), -ECONNABORTED);
            assert_int_equal(rogue_dial(rogue.qps[lane], pair->receiver, right), 0);
        }
        for (uint8_t slot = 0; slot < 2; slot++)
            rogue_send(rogue.qps[0], (struct message){MESSAGE_FRAME, slot, .offset = slot * PLACE_UNIT});
        rogue_send(rogue.qps[0], lies[i]);

        const struct via_received_frame *frames[] = {next_frame(pair->receiver), next_frame(pair->receiver)};
        expect_end(pair->receiver, 0, -EPROTO);
        await_count(&pair->received.disconnections, i + 1);
        assert_int_equal(pair->received.error, -EPROTO);
        release(pair->receiver, frames[0]);
        release(pair->receiver, frames[1]);
        via_nic_close(rogue.nic);
    }
    connect_sender(pair, 0);
    assert_int_equal(submit(pair->sender, 0, 0, MIB), 0);
    expect_frame(pair->receiver, 0, MIB);
}

static void tell_sender(struct pair *pair, struct receiver_params params, const struct message *lie)
{
    struct via_destination destination = {0};
    struct rogue rogue = rogue_open();
    struct via_listener *listener;
    struct via_call *call;
    unsigned disconnections = pair->sent.disconnections;

    assert_int_equal(via_listener_create(rogue.nic, NULL, &listener), 0);
    destination.port = via_listener_port(listener);
    pair->sender = open_sender((struct via_sender_options){.destinations = &destination}, NULL, &pair->sent);
    for (int lane = 0; lane < (lie ? LANES : 1); lane++) {
        assert_int_equal(via_listener_wait(listener, PATIENCE_MS, &call, NULL), 0);
        assert_int_equal(via_call_accept(call, rogue.qps[lane], &params, sizeof params), 0);
    }
    if (lie) {
        rogue_send(rogue.qps[0], (struct message){MESSAGE_ROOM, .length = PLACE_UNIT});
        rogue_send(rogue.qps[0], *lie);
    }
    await_count(&pair->sent.disconnections, disconnections + 1);
    assert_int_equal(pair->sent.error, -EPROTO);
    close_sender(pair);
    via_nic_close(rogue.nic);
}

static void a_lying_receiver_is_cut_off(void **state)
{
    const struct receiver_params fair = {WIRE_MAGIC, .memory_bytes = MIB, .depth = 1};
    const struct message lies[] = {
        {MESSAGE_ROOM, .length = PLACE_UNIT},
        {MESSAGE_ROOM, .offset = PLACE_UNIT, .length = 1},
        {MESSAGE_ROOM, .offset = PLACE_UNIT, .length = arena_bytes(&fair)},
        {MESSAGE_ROOM, .offset = 2 * PLACE_UNIT, .length = -(uint64_t)PLACE_UNIT},
        {MESSAGE_RELEASE, .offset = PLACE_UNIT, .length = PLACE_UNIT},
        {MESSAGE_FRAME, .offset = PLACE_UNIT, .length = PLACE_UNIT},
        {MESSAGE_BUFFER, .length = PLACE_UNIT},
    };

    tell_sender(*state, (struct receiver_params){WIRE_MAGIC + 1, .memory_bytes = MIB, .depth = 1}, NULL);
    tell_sender(*state, (struct receiver_params){WIRE_MAGIC, .memory_bytes = UINT64_MAX, .depth = 1}, NULL);
    tell_sender(*state, (struct receiver_params){WIRE_MAGIC, .depth = 1, .buffer_count = UINT64_MAX}, NULL);
    for (size_t i = 0; i < sizeof lies / sizeof *lies; i++)
        tell_sender(*state, fair, &lies[i]);
}

/* Keeps the sender's thread in its first callback, from when it has set `gate` to 1 until the test sets it to 2. */
static void wait_at_gate(struct notes *notes, const struct via_stream_change *change)
{
    atomic_uint *gate = notes->own;

    (void)change;
    atomic_compare_exchange_strong(gate, &(unsigned){0}, 1);
    while (*gate == 1)
        usleep(1000);
}

/* The sender finds the message before it has read the answer that says what room there may be. */
static void room_before_the_answer_is_refused(void **state)
{
    static atomic_uint gate;
    struct receiver_params params = {WIRE_MAGIC, .memory_bytes = MIB, .depth = 1};
    struct pair *pair = *state;
    struct rogue rogue = rogue_open();
    struct via_listener *listener, *closed;
    struct via_completion completion;
    struct via_call *call;

    assert_int_equal(via_listener_create(rogue.nic, NULL, &listener), 0);
    assert_int_equal(via_listener_create(rogue.nic, NULL, &closed), 0);

    struct via_destination to[] = {{.port = via_listener_port(listener)}, {.port = via_listener_port(closed)}};
    assert_int_equal(via_listener_destroy(closed), 0);
    pair->sent.own = &gate;
    pair->sent.after_state = wait_at_gate;
    pair->sender = open_sender((struct via_sender_options){to, .destination_count = 2}, NULL, &pair->sent);
    await_count(&gate, 1);
    assert_int_equal(via_listener_wait(listener, PATIENCE_MS, &call, NULL), 0);
    assert_int_equal(via_call_accept(call, rogue.qps[0], &params, sizeof params), 0);
    rogue_send(rogue.qps[0], (struct message){MESSAGE_ROOM, .length = PLACE_UNIT});
    assert_int_equal(via_cq_wait(rogue.cq, &completion, 1, PATIENCE_MS), 1);
    gate = 2;
    await_error(&pair->sent, -EPROTO);
    close_sender(pair);
    via_nic_close(rogue.nic);
}

int test_rogues(void)
{
    const struct CMUnitTest tests[] = {PAIR_TEST(a_lying_sender_is_cut_off), PAIR_TEST(a_lying_receiver_is_cut_off),
                                       PAIR_TEST(room_before_the_answer_is_refused)};

    return cmocka_run_group_tests_name("rogues", tests, NULL, NULL);
}
