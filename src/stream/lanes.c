#include "lanes.h"

enum { RECEIVES_PER_MESSAGE = 4 }; /* by which a lane grows */

int lanes_init(struct lanes *lanes, struct worker *worker, struct via_domain *domain)
{
    struct via_region *region;
    int error = via_region_register(domain, lanes->receive_buffers, sizeof lanes->receive_buffers,
                                    VIA_ACCESS_LOCAL_WRITE, &region);

    lanes->worker = worker;
    lanes->domain = domain;
    lanes->receive_region = error ? NULL : region;
    return error;
}

void lanes_free(struct lanes *lanes)
{
    if (lanes->receive_region)
        via_region_deregister(lanes->receive_region);
}

static void post_receive(struct lanes *lanes, uint64_t index)
{
    struct lane *lane = &lanes->at[index / LANE_RECEIVES];
    struct via_piece piece = {&lanes->receive_buffers[index], sizeof *lanes->receive_buffers,
                              via_region_key(lanes->receive_region)};

    lane->untold += via_qp_receive(lane->qp, &(struct via_receive){index, &piece, 1}, 1) == 1;
}

static void add_receives(struct lanes *lanes, uint32_t lane, uint32_t count)
{
    for (; count && lanes->at[lane].receives < LANE_RECEIVES; count--)
        post_receive(lanes, lane * LANE_RECEIVES + lanes->at[lane].receives++);
}

int lanes_add(struct lanes *lanes, uint32_t lane, unsigned access)
{
    struct via_qp_options options = {.send_cq = lanes->worker->cq,
                                     .send_depth = LANE_REQUESTS,
                                     .receive_depth = LANE_RECEIVES,
                                     .send_pieces = REQUEST_PIECES,
                                     .inline_bytes = sizeof(struct message),
                                     .access = access,
                                     .context = lanes};
    struct via_qp *qp;
    int error = via_qp_create(lanes->domain, &options, &qp);

    if (error)
        return error;
    lanes->at[lane] = (struct lane){.qp = qp, .credit = FIRST_RECEIVES};
    add_receives(lanes, lane, FIRST_RECEIVES);
    lanes->at[lane].untold = 0;
    return 0;
}

void lanes_break(struct lanes *lanes, int error, const char *reason)
{
    if (lanes->error)
        return;
    lanes->error = error;
    lanes->reason = reason;
}

void lanes_refuse(struct lanes *lanes)
{
    lanes_break(lanes, -EPROTO, "the peer broke the stream protocol");
}

/* The last credit is kept for giving credit, or both ends could run out at once. */
bool lanes_have_room(const struct lanes *lanes, uint32_t lane, uint32_t messages)
{
    return !lanes->error && lanes->at[lane].requests < LANE_REQUESTS &&
           (!messages || lanes->at[lane].credit > messages);
}

bool lanes_are_idle(const struct lanes *lanes)
{
    for (const struct lane *lane = lanes->at; lane < lanes->at + LANES; lane++)
        if (lane->requests)
            return false;
    return true;
}

void lanes_post(struct lanes *lanes, uint32_t lane, const struct via_request *request)
{
    int result = via_qp_post(lanes->at[lane].qp, request, 1);

    if (result < 0)
        lanes_break(lanes, result, "the NIC refused a request");
    else
        lanes->at[lane].requests++;
}

void lanes_send(struct lanes *lanes, uint32_t lane, void *id, const struct message *message)
{
    struct via_piece piece = {(void *)message, sizeof *message, 0};

    lanes_post(lanes, lane,
               &(struct via_request){.id = (uintptr_t)id,
                                     .op = VIA_OP_SEND,
                                     .flags = VIA_INLINE | VIA_IMMEDIATE,
                                     .pieces = &piece,
                                     .piece_count = message != NULL,
                                     .immediate = lanes->at[lane].untold});
    lanes->at[lane].untold = 0;
    lanes->at[lane].credit--;
}

void lanes_give_credit(struct lanes *lanes)
{
    for (uint32_t i = 0; i < LANES; i++)
        if (lanes->at[i].untold > lanes->at[i].receives / 2 && lanes->at[i].credit && lanes_have_room(lanes, i, 0))
            lanes_send(lanes, i, NULL, NULL);
}

static enum lane_news take_message(struct lanes *lanes, const struct via_completion *completion,
                                   struct message *message)
{
    uint32_t lane = (uint32_t)(completion->id / LANE_RECEIVES);

    if (completion->op != VIA_OP_RECEIVE || (completion->length && completion->length != sizeof *message) ||
        !(completion->flags & VIA_IMMEDIATE) ||
        (uint64_t)lanes->at[lane].credit + completion->immediate > LANE_RECEIVES) {
        lanes_refuse(lanes);
        return LANE_NOTHING;
    }
    lanes->at[lane].credit += completion->immediate;
    if (completion->length)
        *message = lanes->receive_buffers[completion->id];
    if (!lanes->error) {
        post_receive(lanes, completion->id);
        add_receives(lanes, lane, completion->length ? RECEIVES_PER_MESSAGE : 0);
    }
    return completion->length ? LANE_MESSAGE : LANE_NOTHING;
}

enum lane_news lanes_read(struct lanes *lanes, const struct via_completion *completion, struct message *message)
{
    struct via_qp_info info;

    if (completion->status != VIA_STATUS_SUCCESS) {
        if (!lanes->error)
            lanes_break(lanes, -ECONNRESET,
                        !via_qp_query(completion->qp, &info) && info.reason ? info.reason
                                                                            : via_status_text(completion->status));
        return LANE_NOTHING;
    }
    if (completion->op != VIA_OP_SEND && completion->op != VIA_OP_WRITE)
        return take_message(lanes, completion, message);
    for (struct lane *lane = lanes->at; lane < lanes->at + LANES; lane++)
        lane->requests -= lane->qp == completion->qp;
    return LANE_SENT;
}

void lanes_end(struct lanes *lanes)
{
    for (struct lane *lane = lanes->at; lane < lanes->at + LANES; lane++)
        if (lane->qp)
            via_qp_disconnect(lane->qp);
    /* Other connections may keep the queue from ever being empty, but ours are among the first that it holds. */
    for (uint32_t left = lanes->worker->cq_depth / COMPLETIONS_PER_POLL + 1; left && worker_poll(lanes->worker);)
        left--;
    for (struct lane *lane = lanes->at; lane < lanes->at + LANES; lane++) {
        if (lane->qp)
            via_qp_destroy(lane->qp);
        *lane = (struct lane){0};
    }
}
