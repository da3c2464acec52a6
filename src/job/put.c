/* Put channels. The receiving end says that it is ready, and only then does the sending end put. */
#include <search.h>
#include <stdlib.h>

#include "base/error.h"
#include "records.h"
#include "thread.h"
#include "together.h"
#include "transport.h"

/* It lasts as long as its rank, since the other end may be ready before this one opens, or after it has closed. */
struct via_job_channel {
    struct via_job_channel_options options;
    struct rank *rank;
    struct pin *pin; /* of a long buffer */
    bool is_open;
    bool has_buffer;
    bool is_waiting; /* for the other end */
    bool is_awaited; /* by the other end, whose buffer has this length: */
    uint64_t awaited_length;
    int outcome; /* while it is among its rank's finished ones */
    STAILQ_ENTRY(via_job_channel) entry;
};

static int compare(const void *one, const void *other)
{
    const struct via_job_channel_options *a = one, *b = other;

    return a->outgoing != b->outgoing ? a->outgoing - b->outgoing : (int)a->tag - (int)b->tag;
}

static struct via_job_channel *find(struct rank *rank, unsigned tag, bool outgoing)
{
    struct via_job_channel_options name = {.tag = tag, .outgoing = outgoing};
    struct via_job_channel **found = (struct via_job_channel **)tfind(&name, &rank->put_channels, compare);

    if (found)
        return *found;

    struct via_job_channel *channel = job_allocate(rank->job, sizeof *channel);
    if (!channel)
        return NULL;
    *channel = (struct via_job_channel){.options = name, .rank = rank};
    if (tsearch(channel, &rank->put_channels, compare))
        return channel;
    job_check(rank->job, via_fail(-ENOMEM, "there is no memory for a channel"));
    free(channel);
    return NULL;
}

static void finish(void *context, int error)
{
    struct via_job_channel *channel = context;

    channel->has_buffer = false;
    if (channel->options.done)
        channel->options.done(channel, error, channel->options.context);
}

static struct trailer trailer_for(const struct via_job_channel *channel, enum record_kind kind)
{
    return (struct trailer){.kind = (uint8_t)kind, .tag = (uint16_t)channel->options.tag};
}

/* Both ends have handed over their buffers. If the lengths differ, a put of another length tells the receiver so. */
static void put(struct via_job_channel *channel)
{
    const struct via_job_channel_options *options = &channel->options;
    struct via_job *job = channel->rank->job;
    bool matches = channel->awaited_length == options->length;
    size_t length = matches ? options->length : !channel->awaited_length;
    struct long_send init = {.pin = channel->pin, .returned = finish, .context = channel};

    channel->is_awaited = channel->is_waiting = false;
    if (job_check(job, rank_send(channel->rank, trailer_for(channel, RECORD_PUT), options->buffer, length, init)) ||
        length > VIA_JOB_EAGER_BYTES)
        return;
    channel->outcome = matches ? 0 : -EMSGSIZE;
    STAILQ_INSERT_TAIL(&channel->rank->finished, channel, entry);
    channel->rank->has_news = true;
    descriptor_raise(channel->rank->job);
}

void puts_finish(struct rank *rank)
{
    STAILQ_HEAD(, via_job_channel) finished = STAILQ_HEAD_INITIALIZER(finished);

    STAILQ_CONCAT(&finished, &rank->finished);
    for (struct via_job_channel *channel; (channel = STAILQ_FIRST(&finished));) {
        STAILQ_REMOVE_HEAD(&finished, entry);
        rank->job->callbacks++;
        finish(channel, channel->outcome);
    }
}

bool put_take_ready(struct rank *rank, struct trailer trailer, const void *payload)
{
    struct via_job_channel *channel = find(rank, trailer.tag, true);

    if (!channel || trailer.length != sizeof channel->awaited_length)
        return false;
    rank->job->counts.received++;
    memcpy(&channel->awaited_length, payload, trailer.length);
    channel->is_awaited = true;
    if (channel->is_waiting && rank->state != RANK_DEAD)
        put(channel);
    return true;
}

void *put_buffer(struct rank *rank, unsigned tag, size_t length, struct pin **pin)
{
    const struct via_job_channel *channel = find(rank, tag, false);

    if (!channel || !channel->is_waiting || length != channel->options.length)
        return NULL;
    *pin = channel->pin;
    return channel->options.buffer;
}

void put_take_data(struct rank *rank, unsigned tag, const void *data, size_t length)
{
    struct via_job_channel *channel = find(rank, tag, false);

    if (!channel || !channel->is_waiting) {
        rank_reject_record(rank);
        return;
    }
    if (length && length == channel->options.length && data != channel->options.buffer)
        memcpy(channel->options.buffer, data, length);
    channel->is_waiting = false;
    finish(channel, length == channel->options.length ? 0 : -EMSGSIZE);
}

static void fail_if_waiting(const void *node, VISIT visit, void *rank)
{
    struct via_job_channel *channel = *(struct via_job_channel *const *)node;

    if ((visit != postorder && visit != leaf) || !channel->is_waiting)
        return;
    channel->is_waiting = false;
    channel->outcome = -EOWNERDEAD;
    STAILQ_INSERT_TAIL(&((struct rank *)rank)->finished, channel, entry);
}

void puts_fail(struct rank *rank)
{
    twalk_r(rank->put_channels, fail_if_waiting, rank);
    puts_finish(rank);
}

static void free_channel(void *item)
{
    struct via_job_channel *channel = item;

    pin_drop(channel->rank->job, channel->pin);
    free(channel);
}

void puts_free(struct rank *rank)
{
    tdestroy(rank->put_channels, free_channel);
}

static int open_channel(struct via_job *job, struct via_job_channel_options options, struct via_job_channel **result)
{
    struct rank *rank;

    if (!options.buffer)
        return via_fail(-EINVAL, "a channel needs a buffer");

    int error = rank_choose(job, options.rank, options.tag, &rank);
    if (error)
        return error;

    struct via_job_channel *channel = find(rank, options.tag, options.outgoing);
    if (!channel)
        return job_failure(job);
    if (channel->is_open)
        return via_fail(-EEXIST, "channel %u %s rank %d is open already", options.tag, options.outgoing ? "to" : "from",
                        options.rank);
    if (options.length > VIA_JOB_EAGER_BYTES &&
        (error = pin_take(job, options.buffer, options.length, !options.outgoing, &channel->pin)))
        return error;
    options.outgoing = !!options.outgoing;
    channel->options = options;
    channel->is_open = true;
    *result = channel;
    return 0;
}

int via_job_channel_open(struct via_job *job, const struct via_job_channel_options *options,
                         struct via_job_channel **channel)
{
    if (options && CHECK_RESERVED(options))
        return OUTERMOST(-EINVAL);
    job_enter(job);
    return OUTERMOST(
        job_exit(job, open_channel(job, options ? *options : (struct via_job_channel_options){0}, channel)));
}

static int check_unused(const struct via_job_channel *channel)
{
    if (!channel->is_open)
        return via_fail(-EINVAL, "the channel is closed");
    return channel->has_buffer ? via_fail(-EBUSY, "the channel has its buffer until `done` is called") : 0;
}

static int hand_over(struct via_job_channel *channel, bool outgoing)
{
    struct rank *rank = channel->rank;
    uint64_t length = channel->options.length;
    int error = check_unused(channel);

    if (!error && channel->options.outgoing != outgoing)
        error = via_fail(-EINVAL, "a channel's outgoing end puts, and its other end gets ready");
    if (!error)
        error = rank_choose(rank->job, rank->number, 0, &rank);
    if (error)
        return error;
    channel->has_buffer = channel->is_waiting = true;
    if (outgoing && channel->is_awaited)
        put(channel);
    if (outgoing)
        return rank->job->error;

    struct trailer trailer = trailer_for(channel, RECORD_READY);
    trailer.length = sizeof length;
    rank->job->counts.sent++;
    return rank_tell(rank, trailer, &length);
}

int via_job_channel_put(struct via_job_channel *channel)
{
    job_enter(channel->rank->job);
    return OUTERMOST(job_exit(channel->rank->job, hand_over(channel, true)));
}

int via_job_channel_ready(struct via_job_channel *channel)
{
    job_enter(channel->rank->job);
    return OUTERMOST(job_exit(channel->rank->job, hand_over(channel, false)));
}

int via_job_channel_close(struct via_job_channel *channel)
{
    struct via_job *job = channel->rank->job;

    job_enter(job);

    int error = check_unused(channel);
    if (!error) {
        pin_drop(job, channel->pin);
        channel->pin = NULL;
        channel->is_open = false;
    }
    return OUTERMOST(job_exit(job, error));
}
