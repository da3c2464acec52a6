#include "lanes.h"

int lanes_init(struct lanes *lanes, struct worker *worker)
{
    struct via_region *region;
    int error = via_region_register(worker->domain, lanes->mail, sizeof lanes->mail, VIA_ACCESS_LOCAL_WRITE, &region);

    lanes->worker = worker;
    lanes->mail_key = error ? 0 : via_region_key(region);
    return error;
}

static void expect_mail(struct lanes *lanes, struct via_qp *qp, uint64_t box)
{
    struct via_piece piece = {&lanes->mail[box], sizeof *lanes->mail, lanes->mail_key};

    via_qp_receive(qp, &(struct via_receive){box, &piece, 1}, 1);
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
    int error = via_qp_create(lanes->worker->domain, &options, &qp);

    if (error)
        return error;
    lanes->qps[lane] = qp;
    for (uint64_t i = 0; i < LANE_RECEIVES; i++)
        expect_mail(lanes, qp, lane * LANE_RECEIVES + i);
    return 0;
}

void lanes_break(struct lanes *lanes, int error, const char *reason)
{
    if (lanes->error)
        return;
    lanes->error = error;
    lanes->reason = reason;
}

void lanes_refuse(struct lanes *lanes, int error)
{
    if (error)
        lanes_break(lanes, error, error == -ENOMEM ? "there is no memory left" : "the peer broke the stream protocol");
}

bool lanes_have_room(const struct lanes *lanes, uint32_t lane)
{
    return !lanes->error && lanes->requests[lane] < LANE_REQUESTS;
}

void lanes_post(struct lanes *lanes, uint32_t lane, const struct via_request *request)
{
    int result = via_qp_post(lanes->qps[lane], request, 1);

    if (result < 0)
        lanes_break(lanes, result, "the NIC refused a request");
    else
        lanes->requests[lane]++;
}

void lanes_send(struct lanes *lanes, uint32_t lane, void *id, const struct message *message)
{
    struct via_piece piece = {(void *)message, sizeof *message, 0};
    struct via_request request = {
        .id = (uintptr_t)id, .op = VIA_OP_SEND, .flags = VIA_INLINE, .pieces = &piece, .piece_count = 1};

    lanes_post(lanes, lane, &request);
}

enum lane_news lanes_read(struct lanes *lanes, const struct via_completion *completion, struct message *message)
{
    struct via_qp_info info;

    if (completion->status != VIA_STATUS_SUCCESS) {
        if (!lanes->error)
            lanes_break(lanes, -ECONNRESET,
                        !via_qp_query(completion->qp, &info) && info.reason ? info.reason
                                                                            : via_status_text(completion->status));
        return LANE_FAILED;
    }
    if (completion->op == VIA_OP_SEND || completion->op == VIA_OP_WRITE) {
        for (uint32_t lane = 0; lane < LANES; lane++)
            lanes->requests[lane] -= lanes->qps[lane] == completion->qp;
        return LANE_SENT;
    }
    if (completion->op != VIA_OP_RECEIVE || completion->length != sizeof *message) {
        lanes_refuse(lanes, -EPROTO);
        return LANE_FAILED;
    }
    *message = lanes->mail[completion->id];
    if (!lanes->error)
        expect_mail(lanes, completion->qp, completion->id);
    return LANE_MESSAGE;
}

void lanes_end(struct lanes *lanes)
{
    for (uint32_t lane = 0; lane < LANES; lane++)
        if (lanes->qps[lane])
            via_qp_disconnect(lanes->qps[lane]);
    while (worker_poll(lanes->worker)) {
    }
    for (uint32_t lane = 0; lane < LANES; lane++) {
        if (lanes->qps[lane])
            via_qp_destroy(lanes->qps[lane]);
        lanes->qps[lane] = NULL;
        lanes->requests[lane] = 0;
    }
}
