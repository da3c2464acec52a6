#include "fixture.h"

#include <poll.h>
#include <stdlib.h>
#include <time.h>

struct end a, b;
int chosen_device;

static uint8_t pattern(unsigned seed, size_t offset)
{
    return (uint8_t)((offset * 2654435761U >> 13) + seed * 101);
}

struct ibv_context *open_context(void)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    assert_non_null(devices);
    struct ibv_context *context = ibv_open_device(devices[chosen_device]);
    ibv_free_device_list(devices);
    return context;
}

struct ibv_qp_init_attr qp_init_attr(const struct end *end)
{
    return (struct ibv_qp_init_attr){
        .send_cq = end->cq,
        .recv_cq = end->cq,
        .cap = {.max_send_wr = DEPTH, .max_recv_wr = DEPTH, .max_send_sge = PIECES, .max_recv_sge = PIECES},
        .qp_type = IBV_QPT_RC,
    };
}

void replace_qp(struct end *end, struct ibv_qp_init_attr init)
{
    if (end->qp)
        assert_int_equal(ibv_destroy_qp(end->qp), 0);
    end->qp = ibv_create_qp(end->pd, &init);
    assert_non_null(end->qp);
}

void open_end_without_qp(struct end *end, unsigned seed, unsigned rights)
{
    *end = (struct end){.context = open_context(), .buffer = malloc(BUFFER_BYTES)};
    assert_non_null(end->context);
    for (size_t i = 0; i < BUFFER_BYTES; i++)
        end->buffer[i] = pattern(seed, i);
    end->pd = ibv_alloc_pd(end->context);
    assert_non_null(end->pd);
    end->mr = ibv_reg_mr(end->pd, end->buffer, BUFFER_BYTES, rights);
    assert_non_null(end->mr);
    end->channel = ibv_create_comp_channel(end->context);
    assert_non_null(end->channel);
    end->cq = ibv_create_cq(end->context, 2 * DEPTH, end, end->channel, 0);
    assert_non_null(end->cq);
}

void open_end(struct end *end, unsigned seed)
{
    open_end_without_qp(end, seed, ALL_RIGHTS);
    replace_qp(end, qp_init_attr(end));
}

void close_end(struct end *end)
{
    if (end->context)
        assert_int_equal(ibv_close_device(end->context), 0);
    free(end->buffer);
    *end = (struct end){0};
}

int open_ends(void **state)
{
    (void)state;
    open_end(&a, SEED_A);
    open_end(&b, SEED_B);
    return 0;
}

int connect_ends(void **state)
{
    open_ends(state);
    connect_both();
    return 0;
}

int close_ends(void **state)
{
    (void)state;
    close_end(&a);
    close_end(&b);
    return 0;
}

struct ibv_qp_attr attr_towards(const struct end *end, uint32_t qp_number)
{
    struct ibv_qp_attr attr = {
        .port_num = 1,
        .qp_access_flags = REMOTE_RIGHTS,
        .ah_attr = {.is_global = 1, .port_num = 1, .grh = {.sgid_index = 1, .hop_limit = 1}},
        .path_mtu = IBV_MTU_1024,
        .dest_qp_num = qp_number,
        .rq_psn = 0xfffff0, /* about to wrap */
        .sq_psn = 0xfffff0,
        .max_dest_rd_atomic = 4,
        .max_rd_atomic = 2,
        .min_rnr_timer = 12,
        .timeout = 20,
        .retry_cnt = 6,
        .rnr_retry = 7,
    };
    assert_int_equal(ibv_query_gid(end->context, 1, 1, &attr.ah_attr.grh.dgid), 0);
    return attr;
}

int move(struct end *end, struct ibv_qp_attr attr, enum ibv_qp_state state, int mask)
{
    attr.qp_state = state;
    return ibv_modify_qp(end->qp, &attr, mask);
}

void bring_up(struct end *end, struct ibv_qp_attr attr)
{
    assert_int_equal(move(end, attr, IBV_QPS_INIT, INIT_MASK), 0);
    assert_int_equal(move(end, attr, IBV_QPS_RTR, RTR_MASK), 0);
    assert_int_equal(move(end, attr, IBV_QPS_RTS, RTS_MASK), 0);
}

void connect_both(void)
{
    bring_up(&a, attr_towards(&a, b.qp->qp_num));
    bring_up(&b, attr_towards(&b, a.qp->qp_num));
}

enum ibv_qp_state state_of(const struct end *end)
{
    struct ibv_qp_attr attr;
    struct ibv_qp_init_attr init;
    assert_int_equal(ibv_query_qp(end->qp, &attr, IBV_QP_STATE, &init), 0);
    assert_int_equal(end->qp->state, attr.qp_state);
    return attr.qp_state;
}

struct ibv_sge piece_of(const struct end *end, size_t offset, uint32_t length)
{
    return (struct ibv_sge){.addr = (uintptr_t)end->buffer + offset, .length = length, .lkey = end->mr->lkey};
}

struct ibv_send_wr request(struct end *from, enum ibv_wr_opcode opcode, uint32_t length, const struct end *to)
{
    from->piece = piece_of(from, 0, length);
    struct ibv_send_wr wr = {.sg_list = &from->piece, .num_sge = 1, .opcode = opcode, .send_flags = IBV_SEND_SIGNALED};
    wr.wr.rdma.remote_addr = (uintptr_t)to->buffer;
    if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
        wr.wr.atomic.rkey = to->mr->rkey;
    else
        wr.wr.rdma.rkey = to->mr->rkey;
    return wr;
}

void post(struct end *end, struct ibv_send_wr wr)
{
    assert_int_equal(try_post(end, wr), 0);
}

void post_receive(struct end *end, uint64_t id, size_t offset, uint32_t length)
{
    struct ibv_sge piece = piece_of(end, offset, length);
    struct ibv_recv_wr wr = {.wr_id = id, .sg_list = &piece, .num_sge = 1}, *refused;
    assert_int_equal(ibv_post_recv(end->qp, &wr, &refused), 0);
}

struct ibv_wc complete(struct end *end, enum ibv_wc_status status)
{
    struct ibv_wc wc = {0};
    int count = 0;
    for (time_t deadline = time(NULL) + PATIENCE_MS / 1000; !count && time(NULL) < deadline;)
        count = ibv_poll_cq(end->cq, 1, &wc);
    assert_int_equal(count, 1);
    assert_string_equal(ibv_wc_status_str(wc.status), ibv_wc_status_str(status));
    assert_int_equal(wc.qp_num, end->qp->qp_num);
    return wc;
}

void assert_no_completion(struct end *end)
{
    struct ibv_wc wc;
    assert_int_equal(ibv_poll_cq(end->cq, 1, &wc), 0);
}

void assert_pattern(const struct end *end, size_t offset, size_t length, unsigned seed, size_t origin)
{
    for (size_t i = 0; i < length; i++)
        if (end->buffer[offset + i] != pattern(seed, origin + i))
            fail_msg("byte %zu is wrong", offset + i);
}

bool is_readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) == 1;
}

struct ibv_async_event expect_event(struct end *end, enum ibv_event_type type)
{
    struct ibv_async_event event;
    assert_true(is_readable(end->context->async_fd, PATIENCE_MS));
    assert_int_equal(ibv_get_async_event(end->context, &event), 0);
    assert_int_equal(event.event_type, type);
    return event;
}

void expect_event_on(struct end *end, enum ibv_event_type type, const void *element)
{
    struct ibv_async_event event = expect_event(end, type);
    assert_ptr_equal(event.element.qp, element);
    ibv_ack_async_event(&event);
}

int try_post(struct end *end, struct ibv_send_wr wr)
{
    struct ibv_send_wr *refused;
    return ibv_post_send(end->qp, &wr, &refused);
}

void post_shared_receive(struct end *end, struct ibv_srq *srq, uint64_t id)
{
    struct ibv_sge piece = piece_of(end, 0, BUFFER_BYTES);
    struct ibv_recv_wr wr = {.wr_id = id, .sg_list = &piece, .num_sge = 1}, *refused;
    assert_int_equal(ibv_post_srq_recv(srq, &wr, &refused), 0);
}

void make_extended(struct end *end, struct ibv_pd *pd, uint64_t operations)
{
    struct ibv_qp_init_attr_ex init = {
        .send_cq = end->cq,
        .recv_cq = end->cq,
        .cap = qp_init_attr(end).cap,
        .qp_type = IBV_QPT_RC,
        .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
        .pd = pd,
        .send_ops_flags = operations,
    };
    assert_int_equal(ibv_destroy_qp(end->qp), 0);
    end->qp = ibv_create_qp_ex(end->context, &init);
    assert_non_null(end->qp);
}

void become(struct end *end, enum ibv_qp_type type)
{
    struct ibv_qp_init_attr init = qp_init_attr(end);
    init.qp_type = type;
    replace_qp(end, init);
}

void start_datagrams(struct end *end)
{
    const struct ibv_qp_attr attr = {.port_num = 1, .qkey = QKEY};
    become(end, IBV_QPT_UD);
    assert_int_equal(move(end, attr, IBV_QPS_INIT, INIT_MASK), EINVAL);
    assert_int_equal(move(end, attr, IBV_QPS_INIT, INIT_MASK ^ IBV_QP_ACCESS_FLAGS ^ IBV_QP_QKEY), 0);
    assert_int_equal(move(end, attr, IBV_QPS_RTR, IBV_QP_STATE), 0);
    assert_int_equal(move(end, attr, IBV_QPS_RTS, IBV_QP_STATE), EINVAL);
    assert_int_equal(move(end, attr, IBV_QPS_RTS, IBV_QP_STATE | IBV_QP_SQ_PSN), 0);
}

void send_datagram(struct end *from, struct ibv_ah *ah, uint32_t number, uint32_t qkey, uint32_t length)
{
    struct ibv_send_wr wr = request(from, IBV_WR_SEND, length, from);
    assert_non_null(ah);
    wr.wr.ud.ah = ah;
    wr.wr.ud.remote_qpn = number;
    wr.wr.ud.remote_qkey = qkey;
    post(from, wr);
    assert_int_equal(complete(from, IBV_WC_SUCCESS).opcode, IBV_WC_SEND);
}

struct ibv_xrcd *open_domain(const struct end *end, int fd, int flags)
{
    struct ibv_xrcd_init_attr attr = {IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, fd, flags};
    return ibv_open_xrcd(end->context, &attr);
}

struct ibv_qp *create_target(struct ibv_xrcd *xrcd)
{
    struct ibv_qp_init_attr_ex init = {.qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = xrcd};
    struct ibv_qp *qp = ibv_create_qp_ex(xrcd->context, &init);
    assert_non_null(qp);
    return qp;
}

struct ibv_qp *open_target(struct ibv_xrcd *xrcd, uint32_t number)
{
    struct ibv_qp_open_attr attr = {
        .comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
        .qp_num = number,
        .xrcd = xrcd,
        .qp_type = IBV_QPT_XRC_RECV,
    };
    return ibv_open_qp(xrcd->context, &attr);
}

struct ibv_srq *create_xrc_srq(struct end *end, struct ibv_xrcd *xrcd, uint32_t *number)
{
    struct ibv_srq_init_attr_ex init = {
        .attr.max_wr = DEPTH,
        .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
        .srq_type = IBV_SRQT_XRC,
        .pd = end->pd,
        .xrcd = xrcd,
        .cq = end->cq,
    };
    struct ibv_srq *srq = ibv_create_srq_ex(end->context, &init);
    assert_non_null(srq);
    assert_int_equal(ibv_get_srq_num(srq, number), 0);
    return srq;
}
