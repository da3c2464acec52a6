/* The receiver's thread, which gives each sender a source, and serves those in turn. */
#include <string.h>

#include "receiver.h"

/* ---- Calls ---- */

/* The one that this sender had. Or else a free one, and rather one that no lost sender may come back to. */
static struct source *find_source(struct via_receiver *receiver, uint64_t sender)
{
    struct source *vacant = NULL;

    for (struct source *source = receiver->sources; source < receiver->sources + receiver->source_count; source++) {
        if (source->hello.sender == sender)
            return source;
        if (!source->lane_count && (!vacant || source->lost_ns < vacant->lost_ns))
            vacant = source;
    }
    return vacant;
}

static bool admits(struct source *source, const struct hello *hello)
{
    bool is_known = hello->sender == source->hello.sender;

    if (hello->lane)
        return is_known && hello->attempt == source->hello.attempt && source->lane_count && hello->lane < LANES &&
               !source->lanes.at[hello->lane].qp;
    if (source->lane_count) {
        lanes_break(&source->lanes, -ECONNRESET, "the sender lost the connection, and is making another");
        session_end(source);
    }
    if (!is_known)
        memset(source->inbounds, 0, sizeof source->inbounds);
    source->hello = *hello;
    return true;
}

static void reject(struct via_call *call, bool is_busy)
{
    via_call_reject(call, &(struct receiver_params){.magic = WIRE_MAGIC, .busy = is_busy},
                    sizeof(struct receiver_params));
}

static void answer(struct via_receiver *receiver, struct via_call *call, const struct via_greeting *greeting)
{
    struct hello hello;

    memcpy(&hello, greeting->bytes, sizeof hello);

    struct source *source = find_source(receiver, hello.sender);
    if (greeting->length != sizeof hello || hello.magic != WIRE_MAGIC || !source || !admits(source, &hello)) {
        reject(call, !source);
        return;
    }

    int error = lanes_add(&source->lanes, hello.lane, VIA_ACCESS_REMOTE_WRITE);
    if (!error)
        error = via_call_accept(call, source->lanes.at[hello.lane].qp, &source->params, sizeof source->params);
    if (error && error != -ECONNRESET)
        reject(call, false);
    if (error)
        lanes_break(&source->lanes, error, "a call could not be accepted");
    else if (++source->lane_count == LANES)
        session_begin(source);
}

/* ---- The loop ---- */

/* Returns whether the receiver is closing. */
static bool collect_releases(struct via_receiver *receiver)
{
    pthread_mutex_lock(&receiver->worker.lock);
    for (struct source *source = receiver->sources; source < receiver->sources + receiver->source_count; source++)
        TAILQ_CONCAT(&source->to_return, &source->released, entry);
    return worker_leave(&receiver->worker, receiver->worker.closing);
}

/* Returns whether there was anything to do. */
static bool serve_connections(struct via_receiver *receiver)
{
    struct via_greeting greeting;
    struct via_call *call;

    for (struct source *source = receiver->sources; source < receiver->sources + receiver->source_count; source++) {
        session_lend(source);
        if (source->lanes.error) {
            session_end(source);
            return true;
        }
    }
    if (via_listener_wait(receiver->listener, 0, &call, &greeting))
        return false;
    answer(receiver, call, &greeting);
    return true;
}

static bool prefault(struct via_receiver *receiver)
{
    for (struct source *source = receiver->sources; source < receiver->sources + receiver->source_count; source++)
        if (session_prefault(source))
            return true;
    return false;
}

/* Returns whether any are still owed. */
static bool send_releases(struct via_receiver *receiver)
{
    bool owes = false;

    for (struct source *source = receiver->sources; source < receiver->sources + receiver->source_count; source++) {
        session_lend(source);
        owes |= !source->lanes.error && (source->lanes.at[EXPRESS_LANE].requests || !TAILQ_EMPTY(&source->to_return));
    }
    return owes;
}

static void linger(struct via_receiver *receiver)
{
    uint64_t until_ns = wait_deadline_ns(LINGER_MS);

    worker_was_kicked(&receiver->worker);
    while (send_releases(receiver) && read_clock_ns(CLOCK_MONOTONIC) < until_ns)
        worker_wait(&receiver->worker, NULL, 0, 0, until_ns);
}

void receiver_thread_run(struct worker *worker)
{
    struct via_receiver *receiver = (struct via_receiver *)worker;

    while (!(worker_was_kicked(worker) && collect_releases(receiver)))
        if (!serve_connections(receiver))
            worker_wait(worker, &receiver->listener_fd, 1, 0, prefault(receiver) ? 0 : WAIT_NEVER);
    linger(receiver);
    for (uint32_t i = 0; i < receiver->source_count; i++)
        lanes_end(&receiver->sources[i].lanes);
}
