#include "pair.h"

#include <stdlib.h>
#include <string.h>

int pair_set_up(void **state)
{
    struct pair *pair = *state = malloc(sizeof *pair);
    struct world *world = world_create(1, 3);

    assert_non_null(pair);
    *pair = (struct pair){world, &world->nodes[0], &world->nodes[1], .faults = &world->network.faults};
    return 0;
}

int pair_tear_down(void **state)
{
    struct pair *pair = *state;

    pair->world->network.tap = NULL;
    for (unsigned i = 0; i < pair->stream_count; i++)
        stream_close(pair->streams[i]);
    world_destroy(pair->world);
    free(pair);
    return 0;
}

struct stream *pair_stream(struct pair *pair, struct node *from, struct node *to, uint16_t listen_port)
{
    struct stream_options options = {.depth = 16, .length = 100000, .listen_port = listen_port};

    if (!from->nic)
        node_open(from);
    if (!to->nic)
        node_open(to);
    assert_true(pair->stream_count < PAIR_STREAMS);
    return pair->streams[pair->stream_count++] = stream_open(from, to, &options);
}

uint64_t pair_run(struct stream *stream, uint64_t count)
{
    struct world *world = stream->requester.node->world;
    uint64_t start_ns = world_now_ns(world);

    stream_allow(stream, count);
    assert_true(world_run(world, 60 * SECOND, stream_is_done, stream));
    return world_now_ns(world) - start_ns;
}

uint64_t pair_succeed(struct stream *stream, uint64_t count)
{
    uint64_t duration_ns = pair_run(stream, count);

    assert_string_equal(stream->reason, "");
    assert_int_equal(stream->succeeded, stream->wanted);
    return duration_ns;
}

void assert_reason(const struct stream *stream, const char *part)
{
    assert_true(stream_has_failed(stream));
    if (!strstr(stream->reason, part))
        fail_msg("\"%s\" does not say \"%s\"", stream->reason, part);
}
