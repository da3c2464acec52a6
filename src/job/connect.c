/* Making a connection, and making it again. Either side may dial; of two calls that cross, the lower rank's is taken.
 *
 * Each side's greeting says how far the other's records have landed, and writing goes on from there. The old queue pair
 * is gone by then, so nothing lands twice. */
#include "records.h"
#include "together.h"
#include "transport.h"

enum { REDIAL_NS = 2 * NS_PER_MS, OUTAGE_MS_MAX = 8000 };

static void set_state(struct rank *rank, enum rank_state state)
{
    rank->job->connecting -= rank->state == RANK_DIALLING || rank->state == RANK_ANSWERING;
    rank->job->connecting += state == RANK_DIALLING || state == RANK_ANSWERING;
    rank->state = state;
    rank_schedule(rank);
}

void rank_hang_up(struct rank *rank)
{
    set_state(rank, RANK_IDLE);
    if (rank->qp) {
        /* Its completions would vanish with it, and so would the receives that they name. */
        via_qp_modify(rank->qp, &(struct via_qp_attr){.state = VIA_QP_ERROR}, VIA_QP_STATE);
        while (job_reap(rank->job))
            continue;
        via_qp_destroy(rank->qp);
    }
    if (rank->call)
        via_call_reject(rank->call, NULL, 0);
    rank->qp = NULL;
    rank->call = NULL;
    rank->posted = rank->last_signalled = rank->completed = 0;
}

/* Returns its number, or an error. */
static int create_qp(struct rank *rank)
{
    struct via_job *job = rank->job;
    struct via_qp_options options = {.send_cq = job->cq,
                                     .srq = job->srq,
                                     .send_depth = QUEUE_DEPTH,
                                     .access = VIA_ACCESS_REMOTE_WRITE | VIA_ACCESS_REMOTE_READ,
                                     .context = rank};
    struct via_qp_info info;
    int error = 0;

    while (!error && job->cq_depth < REPORT_RECEIVES + (uint32_t)job->used_count * QUEUE_DEPTH)
        error = via_cq_resize(job->cq, job->cq_depth *= 2);
    if (!error)
        error = via_qp_create(job->domain, &options, &rank->qp);
    if (!error)
        error = via_qp_query(rank->qp, &info);
    return job_check(job, error ? error : (int)info.number);
}

static struct greeting greeting_for(const struct rank *rank)
{
    const struct via_job *job = rank->job;
    struct greeting greeting = {.job_id = job->contacts[0].job_id,
                                .pool_address = (uintptr_t)job->pool,
                                .mailboxes_address = (uintptr_t)job->mailboxes,
                                .pool_key = job->pool_key,
                                .rank = (uint32_t)job->rank};

    rank_find_landed(rank, &greeting);
    return greeting;
}

static void begin(struct rank *rank)
{
    set_state(rank, RANK_CONNECTED);
    rank->statistics.connections++;
    rank->outage_ns = 0;
    rank_rewind_fetches(rank);
    rank->share.unasked = STAILQ_FIRST(&rank->share.reads);
    if (rank->statistics.connections > 1)
        rank_owe_report(rank);
    rank->sleep_number = rank->out.heard.sleep_number; /* it may not have heard of our last */
    rank->in.has_mailed = false;
}

/* A queue pair can be its own peer. */
static void connect_to_self(struct rank *rank)
{
    struct greeting greeting = greeting_for(rank);
    struct via_blob blob;

    if (job_check(rank->job, via_qp_export(rank->qp, &blob)) || job_check(rank->job, via_qp_import(rank->qp, &blob)))
        return;
    rank_rewind(rank, &greeting);
    begin(rank);
}

static void try_later(struct rank *rank)
{
    rank_hang_up(rank);
    rank->redial_ns = read_clock_ns(CLOCK_MONOTONIC) + REDIAL_NS;
}

/* A port is down, ours or the rank's. Returns whether to go on waiting for it. */
static bool waits_out_outage(struct rank *rank)
{
    uint64_t now_ns = read_clock_ns(CLOCK_MONOTONIC);

    if (!rank->outage_ns)
        rank->outage_ns = now_ns;
    return now_ns - rank->outage_ns < (uint64_t)OUTAGE_MS_MAX * NS_PER_MS;
}

void rank_dial(struct rank *rank)
{
    struct via_job *job = rank->job;
    const struct contact *contact = &job->contacts[rank->number];
    char host[VIA_ADDRESS_TEXT_MAX];
    int number = read_clock_ns(CLOCK_MONOTONIC) >= rank->redial_ns ? create_qp(rank) : -1;

    if (number < 0)
        return;
    if (rank->number == job->rank) {
        connect_to_self(rank);
        return;
    }

    struct greeting greeting = greeting_for(rank);
    struct via_dial dial = {.host = rank->is_near ? NULL : via_address_format(&contact->address, host),
                            .port = (uint16_t)contact->port,
                            .greeting = &greeting,
                            .greeting_length = sizeof greeting};
    set_state(rank, RANK_DIALLING);
    if (job_check(job, via_call_create(job->inbox, rank, &rank->call)))
        return;

    int error = via_call_dial(rank->call, (uint32_t)number, &dial);
    if (error == -ENETDOWN && waits_out_outage(rank))
        try_later(rank);
    else
        job_check(job, error);
}

static bool read_greeting(const struct via_job *job, const struct via_call_info *info, struct greeting *greeting)
{
    memcpy(greeting, info->greeting.bytes, sizeof *greeting);
    return info->greeting.length == sizeof *greeting && greeting->job_id == job->contacts[0].job_id &&
           greeting->rank < (uint32_t)job->size && greeting->landed_top <= BLOCK_BYTES;
}

static int make_ready(struct rank *rank, const struct via_call_info *info, const struct greeting *greeting)
{
    struct via_qp_attr attr = {.state = VIA_QP_RECEIVING,
                               .remote_address = info->remote.endpoint.address,
                               .remote_number = info->remote.qp_number,
                               .receive_sequence = info->remote.sequence,
                               .send_sequence = info->local.sequence};
    int error = via_qp_modify(rank->qp, &attr, VIA_QP_STATE | VIA_QP_REMOTE | VIA_QP_SEND_SEQUENCE);

    rank->remote_number = info->remote.qp_number;
    rank_rewind(rank, greeting);
    attr.state = VIA_QP_READY;
    return error ? error : via_qp_modify(rank->qp, &attr, VIA_QP_STATE);
}

static void take_call(struct via_job *job, struct via_call *call, const struct via_call_info *info)
{
    struct greeting theirs;
    struct rank *rank = read_greeting(job, info, &theirs) ? rank_use(job, (int)theirs.rank) : NULL;

    if (!rank || rank->state == RANK_DEAD) {
        via_call_reject(call, &(struct greeting){0}, sizeof(struct greeting));
        return;
    }
    if (info->error || (rank->state == RANK_DIALLING && job->rank < rank->number)) {
        via_call_reject(call, NULL, 0);
        return;
    }
    rank_hang_up(rank);
    rank->call = call;
    set_state(rank, RANK_ANSWERING);

    struct greeting ours = greeting_for(rank);
    int number = create_qp(rank);
    if (number < 0 || via_call_move(call, job->inbox, rank) || make_ready(rank, info, &theirs) ||
        via_call_answer(call, (uint32_t)number, &ours, sizeof ours))
        try_later(rank);
}

static void take_answer(struct rank *rank, const struct via_call_info *info)
{
    struct greeting theirs;

    if (info->error || !read_greeting(rank->job, info, &theirs) || make_ready(rank, info, &theirs) ||
        via_call_confirm(rank->call))
        try_later(rank);
    else
        begin(rank);
}

/* A broken connection proves nothing. A death shows when we dial again, and nobody of this job answers. */
static void take_end(struct rank *rank, const struct via_call_info *info)
{
    int error = info->error;

    if (rank->state != RANK_DIALLING)
        rank_hang_up(rank);
    else if (error == -ECONNRESET || error == -EUSERS || (error == -ECONNABORTED && !info->greeting.length) ||
             (info->is_peer_down && waits_out_outage(rank)))
        try_later(rank);
    else if (error == -ECONNREFUSED || error == -ECONNABORTED || error == -EHOSTUNREACH || error == -EACCES ||
             (error == -ENETUNREACH && rank->statistics.connections))
        rank_die(rank, true);
    else
        job_check(rank->job, via_fail(error, "cannot connect to rank %d: %s", rank->number, info->reason));
}

bool job_take_calls(struct via_job *job)
{
    struct via_call_info info;
    struct via_news news;
    bool took = false;

    atomic_store_explicit(&job->has_calls, false, memory_order_relaxed);
    for (; !job->error && !via_inbox_wait(job->inbox, 0, &news) && !via_call_query(news.call, &info); took = true) {
        if (news.kind == VIA_NEWS_CALL)
            take_call(job, news.call, &info);
        else if (news.kind == VIA_NEWS_ANSWERED)
            take_answer(news.context, &info);
        else if (news.kind == VIA_NEWS_CONFIRMED)
            begin(news.context);
        else if (news.kind == VIA_NEWS_ENDED)
            take_end(news.context, &info);
    }
    return took;
}
