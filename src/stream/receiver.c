/* Opening and closing a receiver. */
#include "receiver.h"

#include "base/error.h"

enum { DELAY_MAX_MS = 10000 };

static void dispose(struct worker *worker)
{
    struct via_receiver *receiver = (struct via_receiver *)worker;

    for (uint32_t i = 0; receiver->sources && i < receiver->source_count; i++)
        source_free(&receiver->sources[i]);
    free(receiver->sources);
    free(receiver);
}

static int start(struct via_receiver *receiver, const struct via_receiver_options *options)
{
    struct worker *worker = &receiver->worker;
    struct via_listener_options listening = {.host = options->host, .port = options->port};
    int error = worker_open(worker, &options->nic, receiver->source_count * CONNECTION_COMPLETIONS);

    if (!error && !(receiver->sources = calloc(receiver->source_count, sizeof *receiver->sources)))
        return via_fail(-ENOMEM, "there is no memory for a receiver");
    for (uint32_t i = 0; !error && i < receiver->source_count; i++)
        error = source_init(&receiver->sources[i], receiver, options);
    if (!error)
        error = via_listener_create(worker->nic, &listening, &receiver->listener);
    if (error)
        return error;
    receiver->port = via_listener_port(receiver->listener);
    receiver->listener_fd = via_listener_fd(receiver->listener);
    return receiver->listener_fd < 0 ? receiver->listener_fd : worker_start(worker);
}

static int check_buffers(const struct via_receiver_options *options)
{
    if (options->buffer_count > BUFFERS_MAX)
        return via_fail(-EINVAL, "a receiver takes %d buffers at most", BUFFERS_MAX);
    if (!options->buffers != !options->buffer_count)
        return via_fail(-EINVAL, "give both the list of buffers and their count, or neither");
    for (uint32_t i = 0; i < options->buffer_count; i++) {
        const struct via_frame_buffer *buffer = &options->buffers[i];

        if (!buffer->length)
            return via_fail(-EINVAL, "buffer %u is empty", i);
        if (buffer->source >= options->senders)
            return via_fail(-EINVAL, "buffer %u is for source %u, but `senders` is %u", i, buffer->source,
                            options->senders);
    }
    return 0;
}

static int check_options(const struct via_receiver_options *options)
{
    if (CHECK_RESERVED(options))
        return -EINVAL;
    if (options->memory_bytes > MEMORY_BYTES_MAX)
        return via_fail(-EINVAL, "a receiver has %d GiB of memory at most", (int)(MEMORY_BYTES_MAX >> 30));
    if (options->depth > DEPTH_MAX)
        return via_fail(-EINVAL, "the depth is %d frames at most", DEPTH_MAX);
    if (options->delay_ms > DELAY_MAX_MS)
        return via_fail(-EINVAL, "the delay is %d ms at most", DELAY_MAX_MS);
    if (options->senders > VIA_SENDERS_MAX)
        return via_fail(-EINVAL, "a receiver serves %d senders at most", VIA_SENDERS_MAX);
    return check_buffers(options);
}

int via_receiver_open(const struct via_receiver_options *options, struct via_receiver **receiver)
{
    struct via_receiver_options given = options ? *options : (struct via_receiver_options){0};

    given.senders = given.senders ? given.senders : 1;

    int error = check_options(&given);
    if (error)
        return OUTERMOST(error);

    struct via_receiver *made = *receiver = calloc(1, sizeof *made);
    if (!made)
        return OUTERMOST(via_fail(-ENOMEM, "there is no memory for a receiver"));
    made->worker = (struct worker){.run = receiver_thread_run,
                                   .complete = session_complete,
                                   .dispose = dispose,
                                   .on_state = given.on_state,
                                   .context = given.context,
                                   .receiver = made,
                                   .due_ns = WAIT_NEVER};
    made->delay_ns = (uint64_t)given.delay_ms * NS_PER_MS;
    made->source_count = given.senders;
    made->reported = (struct ending){-ENOENT, "no wait has reported the end of a connection yet"};
    counters_init(&made->counters);

    error = start(made, &given);
    if (error) {
        *receiver = NULL;
        worker_destroy(&made->worker);
    }
    return OUTERMOST(error);
}

int via_receiver_close(struct via_receiver *receiver)
{
    return OUTERMOST(worker_close(&receiver->worker));
}

uint16_t via_receiver_port(const struct via_receiver *receiver)
{
    return receiver->port;
}

int via_receiver_statistics(struct via_receiver *receiver, struct via_stream_statistics *statistics)
{
    uint64_t cpu_ns;
    int error = worker_cpu_ns(&receiver->worker, &cpu_ns);

    if (error)
        return OUTERMOST(error);
    pthread_mutex_lock(&receiver->worker.lock);
    counters_read(&receiver->counters, cpu_ns, statistics);
    return worker_leave(&receiver->worker, 0);
}
