/* The memory that a receiver keeps for one sender. */
#include "receiver.h"

enum { DEFAULT_MEMORY_BYTES = 2 * VIA_FRAME_BYTES_MAX, DEFAULT_DEPTH = 32 };

static int expose(struct source *source, void *memory, size_t length, uint32_t *key)
{
    struct via_region *region;
    int error = via_region_register(source->lanes.domain, memory, length, VIA_ACCESS_REMOTE_WRITE, &region);

    if (!error)
        *key = via_region_key(region);
    return error;
}

static int take_buffers(struct source *source, const struct via_receiver_options *options)
{
    int error = 0;

    source->buffers = calloc(options->buffer_count + 1, sizeof *source->buffers);
    if (!source->buffers)
        return via_fail(-ENOMEM, "there is no memory for a receiver");
    for (uint32_t i = 0; !error && i < options->buffer_count; i++) {
        if (options->buffers[i].source != source->index)
            continue;

        struct own_buffer *buffer = &source->buffers[source->params.buffer_count++];
        buffer->given = options->buffers[i];
        error = expose(source, buffer->given.data, buffer->given.length, &buffer->key);
    }
    return error;
}

static int make_arena(struct source *source)
{
    uint64_t length = arena_bytes(&source->params);
    void *arena;
    int error = via_alloc(source->receiver->worker.nic, length, &arena);

    if (!error)
        error = expose(source, arena, length, &source->params.key);
    if (error)
        return error;
    source->arena = arena;
    source->params.address = (uintptr_t)arena;
    source->units = length / PLACE_UNIT;
    source->arrivals = reallocarray(NULL, source->units, sizeof *source->arrivals);
    if (!source->arrivals || !space_open(&source->lent, source->units) || !space_open(&source->spare, source->units))
        return via_fail(-ENOMEM, "there is no memory for a receiver");
    space_give(&source->spare, (struct span){0, length});
    return 0;
}

int source_init(struct source *source, struct via_receiver *receiver, const struct via_receiver_options *options)
{
    struct via_domain *domain; /* its own, so that no other sender's keys work here */

    source->receiver = receiver;
    source->index = (uint32_t)(source - receiver->sources);
    source->params =
        (struct receiver_params){.magic = WIRE_MAGIC,
                                 .memory_bytes = options->memory_bytes ? options->memory_bytes : DEFAULT_MEMORY_BYTES,
                                 .depth = options->depth ? options->depth : DEFAULT_DEPTH + 2 * options->delay_ms};
    TAILQ_INIT(&source->queued);
    TAILQ_INIT(&source->released);
    TAILQ_INIT(&source->to_return);

    int error = via_domain_create(receiver->worker.nic, &domain);
    if (!error)
        error = lanes_init(&source->lanes, &receiver->worker, domain);
    if (!error)
        error = take_buffers(source, options);
    return error ? error : make_arena(source);
}

void source_free(struct source *source)
{
    free(source->buffers);
    free(source->arrivals);
    space_close(&source->lent);
    space_close(&source->spare);
}
