/* Long payloads are sent from the program's memory. What it puts there once it has that back must not leave. */
#include <string.h>

#include "pair.h"

enum { LENGTH = 30000, POSTED = 1, SECRET = 2 };

static uint8_t source[LENGTH];
static struct via_region *region;
static size_t secret_bytes;

static void count_secrets(void *context, const struct host *from, const struct carrier_path *path, const uint8_t *bytes,
                          size_t length, size_t datagram_bytes)
{
    uint8_t secret[64];

    (void)context, (void)from, (void)path, (void)datagram_bytes;
    memset(secret, SECRET, sizeof secret);
    secret_bytes += memmem(bytes, length, secret, sizeof secret) ? length : 0;
}

/* Past the stream's counter. */
static uint8_t *target_of(const struct stream *stream)
{
    return stream->responder.memory + sizeof(uint64_t);
}

/* The write leaves, but is lost. */
static struct stream *post_in_vain(struct pair *pair)
{
    pair->a->config.unprotected = pair->b->config.unprotected = true;
    node_open(pair->a);
    node_open(pair->b);

    struct stream_options options = {.depth = 1, .length = LENGTH, .bulk = true};
    struct stream *stream = pair->streams[pair->stream_count++] = stream_open(pair->a, pair->b, &options);
    pair_succeed(stream, 4);
    world_run(pair->world, MS, NULL, NULL);

    memset(source, POSTED, LENGTH);
    assert_int_equal(via_region_register(pair->a->domain, source, LENGTH, 0, &region), 0);
    struct via_request request = {.op = VIA_OP_WRITE,
                                  .flags = VIA_UNSIGNALLED,
                                  .pieces = &(struct via_piece){source, LENGTH, via_region_key(region)},
                                  .piece_count = 1,
                                  .remote_address = (uintptr_t)target_of(stream),
                                  .remote_key = stream->remote_key};
    pair->a->host->mute = true;
    assert_int_equal(via_qp_post(stream->requester.qp, &request, 1), 1);
    node_wake(pair->a, 0);
    world_run(pair->world, 10 * US, NULL, NULL);
    return stream;
}

/* Returns whether the new bytes left. */
static bool reuse_and_resend(struct pair *pair)
{
    memset(source, SECRET, LENGTH);
    secret_bytes = 0;
    pair->world->network.tap = count_secrets;
    pair->a->host->mute = false;
    node_wake(pair->a, 0);
    world_run(pair->world, 100 * MS, NULL, NULL);
    return secret_bytes;
}

static void a_resend_reads_the_programs_memory(void **state)
{
    post_in_vain(*state);
    assert_true(reuse_and_resend(*state));
}

static void deregistration_takes_the_memory_back(void **state)
{
    struct stream *stream = post_in_vain(*state);

    assert_int_equal(via_region_deregister(region), 0);
    assert_false(reuse_and_resend(*state));
    for (size_t i = 0; i < LENGTH; i++)
        assert_int_equal(target_of(stream)[i], POSTED);
}

static void take_back_by_state(struct pair *pair, enum via_qp_state state)
{
    struct stream *stream = post_in_vain(pair);

    assert_int_equal(via_qp_modify(stream->requester.qp, &(struct via_qp_attr){.state = state}, VIA_QP_STATE), 0);
    assert_false(reuse_and_resend(pair));

    struct via_completion flushed;
    assert_int_equal(via_cq_poll(stream->requester.cq, &flushed, 1), state == VIA_QP_ERROR);
}

static void a_completion_takes_the_memory_back(void **state)
{
    take_back_by_state(*state, VIA_QP_ERROR);
}

static void a_reset_takes_the_memory_back(void **state)
{
    take_back_by_state(*state, VIA_QP_RESET);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        pair_test(a_resend_reads_the_programs_memory),
        pair_test(deregistration_takes_the_memory_back),
        pair_test(a_completion_takes_the_memory_back),
        pair_test(a_reset_takes_the_memory_back),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
