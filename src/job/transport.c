/* Requests and completions. Nothing here runs the program's functions, so the job's thread may do all of it. */
#include "transport.h"
#include "records.h"
#include "share.h"

enum { SIGNAL_EVERY = 8, REAP_BATCH = 16 };

static int post_receive(struct via_job *job, uint64_t index)
{
    struct via_piece piece = {&job->reports[index], sizeof(struct report), job->reports_key};

    return via_srq_receive(job->srq, &(struct via_receive){index, &piece, 1}, 1);
}

/* On the NIC's thread. A queue pair that fails with nothing posted has no completion to show for it, so we add one. */
static void show_failure(const struct via_event *event, void *context)
{
    (void)context;
    if (event->kind != VIA_EVENT_LAST_RECEIVE)
        return;

    via_qp_post(event->qp, &(struct via_request){.op = VIA_OP_SEND}, 1);
}

int transport_open(struct via_job *job)
{
    struct via_region *region, *any_memory;
    int result = via_domain_create(job->nic, &job->domain);

    job->cq_depth = 2 * REPORT_RECEIVES;
    if (!result)
        result = via_nic_on_event(job->nic, show_failure, NULL);
    if (!result)
        result = via_notifier_create(job->nic, &job->notifier);
    if (!result)
        result = via_cq_create(job->nic, &(struct via_cq_options){.depth = job->cq_depth, .notifier = job->notifier},
                               &job->cq);
    if (!result)
        result = via_srq_create(job->domain, &(struct via_srq_options){.depth = REPORT_RECEIVES}, &job->srq);
    if (!result)
        result = via_region_register(job->domain, job->reports, sizeof job->reports, VIA_ACCESS_LOCAL_WRITE, &region);
    if (!result)
        result = via_region_register(job->domain, NULL, SIZE_MAX, VIA_ACCESS_LOCAL_WRITE | VIA_ACCESS_ON_DEMAND,
                                     &any_memory);
    if (result)
        return result;
    job->any_memory_key = via_region_key(any_memory);
    job->reports_key = via_region_key(region);
    for (uint64_t i = 0; i < REPORT_RECEIVES && result >= 0; i++)
        result = post_receive(job, i);
    if (result >= 0)
        result = job->notifier_fd = via_notifier_fd(job->notifier);
    if (result >= 0)
        result = job->inbox_fd = via_inbox_fd(job->inbox);
    return result < 0 ? result : 0;
}

static void note_break(struct rank *rank)
{
    if (rank->state != RANK_CONNECTED)
        return;
    rank->state = RANK_BROKEN;
    rank_schedule(rank);
}

void rank_post(struct rank *rank, struct via_request *request)
{
    request->id |= ++rank->posted;
    if (rank->posted % SIGNAL_EVERY == 0)
        request->flags &= ~(unsigned)VIA_UNSIGNALLED;
    if (!(request->flags & VIA_UNSIGNALLED))
        rank->last_signalled = rank->posted;
    if (UNLIKELY(via_qp_post(rank->qp, request, 1) < 0))
        note_break(rank);
}

bool rank_progress(struct rank *rank)
{
    if (UNLIKELY(rank->state != RANK_CONNECTED))
        return rank->state == RANK_DEAD;

    if (UNLIKELY(rank->share.owes_slots))
        share_return_slots(rank);

    /* The report goes after the writes that it wakes the rank for, but not behind reads, which may be long. */
    bool done = rank_write(rank);
    while (UNLIKELY(rank->owes_report) && rank_send_report(rank))
        continue;
    if (rank->in.fetches_started != rank->in.ours.fetched)
        done &= rank_read(rank);
    if (rank->share.unasked)
        done &= share_read(rank);
    return done && !rank->owes_report && rank->state == RANK_CONNECTED;
}

static void take_completion(struct via_job *job, const struct via_completion *completion)
{
    struct rank *rank = via_qp_context(completion->qp);
    bool is_receive = completion->op == VIA_OP_RECEIVE || completion->op == VIA_OP_RECEIVE_WRITE;

    if (completion->status == VIA_STATUS_LOCAL_PROTECTION)
        job_check(job, via_fail(-EFAULT, "the memory for a message from or to rank %d is not usable", rank->number));
    if (completion->status != VIA_STATUS_SUCCESS)
        note_break(rank);
    else if (completion->op == VIA_OP_RECEIVE && completion->length == sizeof(struct report))
        rank_take_report(rank, &job->reports[completion->id]);
    else if (completion->id & SHARE_READ_FLAG)
        share_take_read(rank);
    else if (completion->op == VIA_OP_READ)
        rank_take_read(rank, completion->length);
    if (is_receive) {
        job_check(job, post_receive(job, completion->id));
    } else {
        rank->completed = (uint32_t)completion->id;
        rank_recycle_sendbufs(rank);
    }
}

bool job_reap(struct via_job *job)
{
    struct via_completion completions[REAP_BATCH];
    int count = via_cq_poll(job->cq, completions, REAP_BATCH);

    if (UNLIKELY(count < 0))
        job_check(job, count);
    for (int i = 0; i < count; i++)
        take_completion(job, &completions[i]);
    return count > 0;
}

/* Ranks that are added meanwhile go to the end, and are not missed. */
void job_progress_pending(struct via_job *job)
{
    for (struct rank *rank = TAILQ_FIRST(&job->pending), *next; rank && !job->error; rank = next) {
        if (rank->state == RANK_BROKEN)
            rank_hang_up(rank);
        if (rank->state == RANK_IDLE)
            rank_dial(rank);

        bool done = rank_progress(rank);
        next = TAILQ_NEXT(rank, pending_entry);
        if (done) {
            TAILQ_REMOVE(&job->pending, rank, pending_entry);
            rank->is_pending = false;
        }
    }
}

bool job_progress(struct via_job *job)
{
    bool worked = job_reap(job);

    worked |= job_read_mailboxes(job);
    if (UNLIKELY(atomic_load_explicit(&job->has_calls, memory_order_relaxed)))
        worked |= job_take_calls(job);
    if (!TAILQ_EMPTY(&job->pending))
        job_progress_pending(job);
    return worked;
}
