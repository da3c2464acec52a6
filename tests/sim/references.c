/* Long payloads are sent from the program's memory. What it puts there once it has that back must not leave. */
#include <string.h>

#include "pair.h"
#include "transport/native/peer.h"

enum { LENGTH = 30000, POSTED = 1, SECRET = 2 };

static enum via_op op;
static bool has_two_paths;
static uint8_t source[LENGTH];
static struct via_region *region;
static struct stream_end *giver, *taker; /* of the source's bytes */
static bool has_leaked;

static void look_for_secrets(void *context, const struct host *from, const struct carrier_path *path,
                             const uint8_t *bytes, size_t length, size_t datagram_bytes)
{
    uint8_t secret[64];

    (void)context, (void)from, (void)path, (void)datagram_bytes;
    memset(secret, SECRET, sizeof secret);
    has_leaked |= memmem(bytes, length, secret, sizeof secret) != NULL;
}

/* Past the stream's counter. */
static uint8_t *target(void)
{
    return taker->memory + sizeof(uint64_t);
}

static void post(struct stream *stream, struct via_request request)
{
    request.flags = VIA_UNSIGNALLED;
    assert_int_equal(via_qp_post(stream->requester.qp, &request, 1), 1);
    node_wake(stream->requester.node, 0);
    world_run(stream->requester.node->world, MS, NULL, NULL);
}

/* As when two verbs programs choose GIDs that do not match: requests then reach the responder by another channel than
 * the one that its queue pair sends by. */
static void move_to_another_path(struct stream_end *end)
{
    struct native_qp *qp = native_qp_of(end->qp);
    struct link_address address = qp->peer->channel->address;
    struct engine *engine = native_of(qp)->engine;
    struct peer *peer;

    address.source.path_key = 1;
    lock_acquire(&engine->lock);
    assert_int_equal(peer_find(engine->native, &address, &peer), 0);
    qp_set_peer(qp, peer);
    lock_release(&engine->lock);
    node_wake(end->node, 0);
    world_run(end->node->world, 10 * MS, NULL, NULL);
}

/* The source's bytes leave, but are lost. */
static struct stream *send_in_vain(struct pair *pair)
{
    pair->a->config.unprotected = pair->b->config.unprotected = true;
    node_open(pair->a);
    node_open(pair->b);

    struct stream_options options = {.depth = 2, .length = LENGTH, .bulk = true};
    struct stream *stream = pair->streams[pair->stream_count++] = stream_open(pair->a, pair->b, &options);
    pair_succeed(stream, 4);
    world_run(pair->world, MS, NULL, NULL);
    if (has_two_paths)
        move_to_another_path(&stream->requester);

    giver = op == VIA_OP_WRITE ? &stream->requester : &stream->responder;
    taker = op == VIA_OP_WRITE ? &stream->responder : &stream->requester;
    memset(source, POSTED, LENGTH);
    assert_int_equal(via_region_register(giver->node->domain, source, LENGTH, VIA_ACCESS_REMOTE_READ, &region), 0);
    struct via_piece from = {source, LENGTH, via_region_key(region)};
    struct via_piece to = {target(), LENGTH, via_region_key(taker->region)};
    struct via_piece remote = op == VIA_OP_WRITE ? to : from;

    giver->node->host->mute = true;
    post(stream, (struct via_request){.op = op,
                                      .pieces = op == VIA_OP_WRITE ? &from : &to,
                                      .piece_count = 1,
                                      .remote_address = (uintptr_t)remote.address,
                                      .remote_key = remote.key});
    return stream;
}

static bool leaks_when_reused(struct pair *pair)
{
    memset(source, SECRET, LENGTH);
    has_leaked = false;
    pair->world->network.tap = look_for_secrets;
    giver->node->host->mute = false;
    node_wake(giver->node, 0);
    world_run(pair->world, 100 * MS, NULL, NULL);
    return has_leaked;
}

static void assert_taken_back(struct pair *pair)
{
    assert_false(leaks_when_reused(pair));
    for (size_t i = 0; i < LENGTH; i++)
        assert_int_equal(target()[i], POSTED);
}

static void a_resend_reads_the_programs_memory(void **state)
{
    send_in_vain(*state);
    assert_true(leaks_when_reused(*state));
}

static void deregistration_takes_the_memory_back(void **state)
{
    send_in_vain(*state);
    assert_int_equal(via_region_deregister(region), 0);
    assert_taken_back(*state);
}

static void take_back_by_change(struct pair *pair, struct via_qp_attr attr, unsigned field)
{
    struct via_completion flushed;

    send_in_vain(pair);
    assert_int_equal(via_qp_modify(giver->qp, &attr, field), 0);
    assert_true(via_cq_poll(giver->cq, &flushed, 1) >= 0);
    assert_taken_back(pair);
}

static void an_error_takes_the_memory_back(void **state)
{
    take_back_by_change(*state, (struct via_qp_attr){.state = VIA_QP_ERROR}, VIA_QP_STATE);
}

static void a_reset_takes_the_memory_back(void **state)
{
    take_back_by_change(*state, (struct via_qp_attr){.state = VIA_QP_RESET}, VIA_QP_STATE);
}

static void the_loss_of_a_right_takes_the_memory_back(void **state)
{
    take_back_by_change(*state, (struct via_qp_attr){.access = VIA_ACCESS_REMOTE_WRITE}, VIA_QP_ACCESS);
}

static void a_later_request_takes_the_memory_back(void **state)
{
    post(send_in_vain(*state), (struct via_request){.op = VIA_OP_WRITE});
    assert_taken_back(*state);
}

int main(void)
{
    const struct CMUnitTest for_both[] = {
        pair_test(a_resend_reads_the_programs_memory),
        pair_test(deregistration_takes_the_memory_back),
        pair_test(an_error_takes_the_memory_back),
        pair_test(a_reset_takes_the_memory_back),
    };
    const struct CMUnitTest for_reads[] = {
        pair_test(the_loss_of_a_right_takes_the_memory_back),
        pair_test(a_later_request_takes_the_memory_back),
    };

    op = VIA_OP_WRITE;
    int failures = cmocka_run_group_tests_name("writes", for_both, NULL, NULL);
    op = VIA_OP_READ;
    failures += cmocka_run_group_tests_name("reads", for_both, NULL, NULL);
    failures += cmocka_run_group_tests_name("reads alone", for_reads, NULL, NULL);
    has_two_paths = true;
    failures += cmocka_run_group_tests_name("reads by another path", for_both, NULL, NULL);
    return failures + cmocka_run_group_tests_name("reads alone, by another path", for_reads, NULL, NULL);
}
