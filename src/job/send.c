/* Sending.
 *
 * A record is written at once, unless it is part of a *burst*: a run to one rank that comes faster than single writes
 * could carry it. Then records gather into batches, which double for as long as the pace holds. The next pass writes
 * what is left over, or the job's thread does. */
#include "base/error.h"
#include "records.h"
#include "thread.h"
#include "transport.h"

enum {
    LONE_RECORDS = 8,   /* at the start of a burst */
    BATCH_MAX = 256,    /* records */
    BURST_GAP_NS = 200, /* between records */
};

static void progress_now(struct rank *rank)
{
    if (UNLIKELY(rank->posted - rank->completed == QUEUE_DEPTH))
        job_reap(rank->job);
    if (UNLIKELY(rank->state == RANK_IDLE))
        rank_dial(rank);
    if (UNLIKELY(!rank_progress(rank)))
        rank_schedule(rank);
}

/* The time of our own writes is not the program's pace. If it counted, nothing would gather where writes are slow. */
static __attribute__((noinline)) void write_and_time_burst(struct rank *rank)
{
    struct outbound *out = &rank->out;
    uint32_t records = out->batch ? out->batch : LONE_RECORDS, writes = out->batch ? 1 : LONE_RECORDS;
    uint64_t before_ns = read_clock_ns(CLOCK_MONOTONIC);

    progress_now(rank);

    uint64_t now_ns = read_clock_ns(CLOCK_MONOTONIC);
    if (now_ns - out->burst_ns > (uint64_t)records * BURST_GAP_NS + writes * (now_ns - before_ns))
        out->batch = 0;
    else
        out->batch = records < BATCH_MAX ? 2 * records : BATCH_MAX;
    out->burst = 0;
    out->burst_ns = now_ns;
}

static inline void write_or_gather(struct rank *rank)
{
    struct outbound *out = &rank->out;
    uint32_t pass = atomic_load_explicit(&rank->job->passes, memory_order_relaxed);

    if (out->burst_pass != pass) {
        out->burst_pass = pass;
        out->burst = out->batch = 0;
    }
    if (++out->burst < out->batch)
        rank_schedule(rank);
    else if (out->burst < LONE_RECORDS)
        progress_now(rank);
    else
        write_and_time_burst(rank);
}

static inline void count_sent(struct rank *rank, size_t length)
{
    rank->job->counts.sent++;
    rank->statistics.messages_sent++;
    rank->statistics.bytes_sent += length;
}

int rank_tell(struct rank *rank, struct trailer trailer, const void *payload)
{
    int error = rank_append(rank, trailer, payload);

    if (!error)
        progress_now(rank);
    return error;
}

int rank_send(struct rank *rank, struct trailer trailer, const void *data, size_t length, struct long_send init)
{
    trailer.depth = rank->job->depth;
    trailer.length = (uint16_t)length;

    int error =
        length > VIA_JOB_EAGER_BYTES ? rank_lend(rank, trailer, data, length, init) : rank_append(rank, trailer, data);
    if (error)
        return error;
    count_sent(rank, length);
    write_or_gather(rank);
    return 0;
}

struct need {
    struct rank *rank;
    size_t length;
};

static int has_credit(struct via_job *job, void *subject)
{
    const struct need *need = subject;
    const struct outbound *out = &need->rank->out;

    if (need->rank->state == RANK_DEAD)
        return job_refuse_dead(job, need->rank->number);
    if (sendbuf_fits(out->filling, need->length))
        return !job->urgency && is_before(out->filling->number, out->heard.granted);
    if (out->filling)
        rank_close_sendbuf(need->rank); /* only then can its block come back */
    return !job->urgency && is_before(out->opened, out->heard.granted);
}

int rank_await_credit(struct rank *rank, size_t length)
{
    struct via_job *job = rank->job;
    struct need need = {rank, length > VIA_JOB_EAGER_BYTES ? sizeof(struct offer) : length};

    if (job->is_calling_back || has_credit(job, &need) > 0)
        return 0;
    job_progress(job);
    return job_await(job, has_credit, &need);
}

int job_check_data(const void *data, size_t length)
{
    return data || !length ? 0 : via_fail(-EINVAL, "a message of %zu bytes has no data", length);
}

static int start(struct via_job *job, int number, unsigned tag, const void *data, size_t length, struct long_send init)
{
    struct trailer trailer = {.kind = RECORD_MESSAGE, .tag = (uint16_t)tag, .origin = (uint16_t)job->rank};
    struct rank *rank;
    int error = job_check_data(data, length);

    if (!error)
        error = rank_choose(job, number, tag, &rank);
    if (!error)
        error = rank_await_credit(rank, length);
    return error ? error : rank_send(rank, trailer, data, length, init);
}

void blocking_send_complete(void *context, int error)
{
    struct blocking_send *blocking = context;

    blocking->long_sends--;
    blocking->job->callbacks--; /* this is none of the program's */
    if (error)
        blocking->error = error;
}

static int has_all_back(struct via_job *job, void *subject)
{
    (void)job;
    return !((struct blocking_send *)subject)->long_sends;
}

int blocking_send_await(struct blocking_send *blocking)
{
    int error = job_await(blocking->job, has_all_back, blocking);

    return error || !blocking->error ? error : job_refuse_dead(blocking->job, blocking->job->first_dead);
}

static __attribute__((noinline)) int send_slowly(struct via_job *job, int number, unsigned tag, const void *data,
                                                 size_t length)
{
    if (length <= VIA_JOB_EAGER_BYTES || !data)
        return start(job, number, tag, data, length, (struct long_send){0});
    if (job->is_calling_back) {
        struct copy *copy = copy_create(data, length);
        int error = copy ? start(job, number, tag, copy->bytes, length, (struct long_send){.copy = copy}) : -ENOMEM;
        copy_drop(copy);
        return error;
    }

    struct blocking_send blocking = {.job = job, .long_sends = 1};
    int error = start(job, number, tag, data, length,
                      (struct long_send){.returned = blocking_send_complete, .context = &blocking});
    return error ? error : blocking_send_await(&blocking);
}

ALWAYS_INLINE int send_message(struct via_job *job, int rank, unsigned tag, const void *data, size_t length)
{
    struct rank *target = (unsigned)rank < (unsigned)job->size ? job->ranks[rank] : NULL;
    if (UNLIKELY(!target || length > VIA_JOB_EAGER_BYTES || !sendbuf_fits(target->out.filling, length) || !data ||
                 tag > VIA_JOB_TAG_MAX || job->backlog || job->error))
        return send_slowly(job, rank, tag, data, length);
    sendbuf_add(target->out.filling,
                (struct trailer){RECORD_MESSAGE, job->depth, (uint16_t)length, (uint16_t)tag, (uint16_t)job->rank},
                data);
    count_sent(target, length);
    write_or_gather(target);
    return 0;
}

static __attribute__((noinline)) int send_unbiased(struct via_job *job, int rank, unsigned tag, const void *data,
                                                   size_t length)
{
    job_enter(job);
    return job_exit(job, send_message(job, rank, tag, data, length));
}

/* A gathered send takes a few nanoseconds, so it pays to keep the bias in a register. */
int via_job_send(struct via_job *job, int rank, unsigned tag, const void *data, size_t length)
{
    struct lock_bias *bias = UNLIKELY(job->is_calling_back) ? NULL : lock_enter_biased(&job->lock);

    if (UNLIKELY(!bias))
        return OUTERMOST(send_unbiased(job, rank, tag, data, length));

    int result = send_message(job, rank, tag, data, length);
    bool leaves_work = !TAILQ_EMPTY(&job->pending);
    lock_leave_biased(bias);
    job_hand_over(job, leaves_work);
    return OUTERMOST(result);
}

int via_job_lend(struct via_job *job, int rank, unsigned tag, const void *data, size_t length,
                 void (*returned)(void *context, int error), void *context)
{
    job_enter(job);

    int error = start(job, rank, tag, data, length, (struct long_send){.returned = returned, .context = context});
    if (!error && length <= VIA_JOB_EAGER_BYTES && returned) {
        bool was_calling_back = job->is_calling_back;
        job->is_calling_back = true;
        returned(context, 0);
        job->is_calling_back = was_calling_back;
    }
    return OUTERMOST(job_exit(job, error));
}
