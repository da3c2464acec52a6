#include "verbs_extras.h"

#include <poll.h>
#include <time.h>

enum { QKEY = 0x11111111, PATIENCE_MS = 2000 };

struct ibv_sge local_part(const struct ibv_mr *mr, size_t offset, uint32_t length)
{
    return (struct ibv_sge){(uintptr_t)mr->addr + offset, length, mr->lkey};
}

struct ibv_sge remote_part(const struct ibv_mr *mr, size_t offset, uint32_t length)
{
    return (struct ibv_sge){(uintptr_t)mr->addr + offset, length, mr->rkey};
}

struct ibv_send_wr write_request(struct ibv_sge *source, struct ibv_sge target)
{
    return (struct ibv_send_wr){.sg_list = source,
                                .num_sge = 1,
                                .opcode = IBV_WR_RDMA_WRITE,
                                .send_flags = IBV_SEND_SIGNALED,
                                .wr.rdma = {target.addr, target.lkey}};
}

int try_request(struct ibv_send_wr *request)
{
    struct ibv_send_wr *refused;

    return ibv_post_send(client.qp, request, &refused);
}

static int64_t now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000) + now.tv_nsec / 1000000;
}

int complete_soon(struct ibv_cq *cq, struct ibv_wc *completion)
{
    int64_t deadline = now_ms() + PATIENCE_MS;
    struct ibv_wc unwanted;
    int count;

    if (!completion)
        completion = &unwanted;
    while (!(count = ibv_poll_cq(cq, 1, completion)) && now_ms() < deadline)
        continue;
    if (count <= 0)
        return complain(count ? "ibv_poll_cq failed" : "gave up waiting for a completion");
    if (completion->status)
        printf("completion: %s\n", ibv_wc_status_str(completion->status));
    return completion->status != IBV_WC_SUCCESS;
}

int complain(const char *complaint)
{
    puts(complaint);
    return 1;
}

struct ibv_qp_init_attr_ex usual_shape(const struct side *side)
{
    return (struct ibv_qp_init_attr_ex){.send_cq = side->cq,
                                        .recv_cq = side->cq,
                                        .cap = {DEPTH, DEPTH, 1, 1, 0},
                                        .qp_type = IBV_QPT_RC,
                                        .comp_mask = IBV_QP_INIT_ATTR_PD,
                                        .pd = pd};
}

static void move_to_init(struct ibv_qp *qp)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT, .port_num = 1, .qp_access_flags = REMOTE_RIGHTS, .qkey = QKEY};
    int mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT;

    must(!ibv_modify_qp(qp, &attr, mask | (qp->qp_type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS)), "INIT");
}

void reshape_side(struct side *side, struct ibv_qp_init_attr_ex shape)
{
    must(!ibv_destroy_qp(side->qp), "ibv_destroy_qp");
    side->qp = ibv_create_qp_ex(pd->context, &shape);
    must(side->qp, "ibv_create_qp_ex");
    move_to_init(side->qp);
}

void reset_side(struct side *side)
{
    must(!ibv_modify_qp(side->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RESET}, IBV_QP_STATE), "RESET");
    move_to_init(side->qp);
}

void give_side_channel(struct side *side)
{
    struct ibv_comp_channel *channel = ibv_create_comp_channel(pd->context);

    must(channel && (side->cq = ibv_create_cq(pd->context, 2 * DEPTH, NULL, channel, 0)), "ibv_create_cq");
    reshape_side(side, usual_shape(side));
}

int await_side_event(struct side *side)
{
    struct ibv_cq *cq;
    void *context;

    if (poll(&(struct pollfd){side->cq->channel->fd, POLLIN, 0}, 1, PATIENCE_MS) != 1)
        return complain("gave up waiting for an event");
    must(!ibv_get_cq_event(side->cq->channel, &cq, &context), "ibv_get_cq_event");
    ibv_ack_cq_events(cq, 1);
    return 0;
}

void close_side_channel(struct side *side)
{
    struct ibv_comp_channel *channel = side->cq->channel;

    must(!ibv_destroy_qp(side->qp) && !ibv_destroy_cq(side->cq) && !ibv_destroy_comp_channel(channel), "destroying");
}

static void make_datagram_side(struct side *side)
{
    struct ibv_qp_init_attr_ex shape = usual_shape(side);

    shape.qp_type = IBV_QPT_UD;
    reshape_side(side, shape);
    move_qp(side->qp, IBV_QPS_RTR);
    must(!ibv_modify_qp(side->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RTS}, IBV_QP_STATE | IBV_QP_SQ_PSN), "RTS");
}

struct ibv_ah *open_datagram_pair(int argc, char **argv)
{
    struct ibv_ah_attr attr = {.is_global = 1, .grh = {.sgid_index = 1, .hop_limit = 1}, .port_num = 1};

    open_sides(argc, argv);
    make_datagram_side(&client);
    make_datagram_side(&server);
    must(!ibv_query_gid(pd->context, 1, 1, &attr.grh.dgid), "ibv_query_gid");

    struct ibv_ah *path = ibv_create_ah(pd, &attr);
    must(path, "ibv_create_ah");
    return path;
}

void post_datagram(struct ibv_ah *path, uint32_t qp_number, struct ibv_sge source)
{
    struct ibv_send_wr request = {.sg_list = &source,
                                  .num_sge = 1,
                                  .opcode = IBV_WR_SEND,
                                  .send_flags = IBV_SEND_SIGNALED,
                                  .wr.ud = {path, qp_number, QKEY}};

    must(!try_request(&request), "ibv_post_send");
}

struct ibv_qp_attr path_to(uint32_t qp_number)
{
    struct ibv_qp_attr path = {.path_mtu = IBV_MTU_1024,
                               .dest_qp_num = qp_number,
                               .max_rd_atomic = 1,
                               .max_dest_rd_atomic = 1,
                               .min_rnr_timer = 12,
                               .timeout = 14,
                               .retry_cnt = 7,
                               .rnr_retry = FOREVER,
                               .ah_attr = {.is_global = 1, .grh = {.sgid_index = 1, .hop_limit = 64}, .port_num = 1}};

    must(!ibv_query_gid(pd->context, 1, 1, &path.ah_attr.grh.dgid), "ibv_query_gid");
    return path;
}

void connect_by(struct ibv_qp *qp, struct ibv_qp_attr path)
{
    int mask =
        IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC;

    path.qp_state = IBV_QPS_RTR;
    must(!ibv_modify_qp(qp, &path, RTR_MASK), "RTR");
    path.qp_state = IBV_QPS_RTS;
    must(!ibv_modify_qp(qp, &path, mask), "RTS");
}

void move_qp(struct ibv_qp *qp, enum ibv_qp_state state)
{
    must(!ibv_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = state}, IBV_QP_STATE), "ibv_modify_qp");
}

void replace_qp(struct side *side)
{
    reshape_side(side, usual_shape(side));
}
