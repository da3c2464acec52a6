/* Steps that post and poll. No request may complete twice, nor a refused one at all, nor touch a byte outside the
 * arena. */
#include "walk.h"

enum { GUARD_BYTES = 4096, FATES = 1 << 24 };
enum fate { REFUSED = 1, COMPLETED };

static uint8_t *memory;
static _Atomic uint8_t *fates; /* by id */
static atomic_uint last_id;

uint8_t *arena(void)
{
    if (!memory) {
        memory = untouched_memory(ARENA_BYTES + 2 * GUARD_BYTES);
        fates = (_Atomic uint8_t *)untouched_memory(FATES);
        fill(memory + GUARD_BYTES, ARENA_BYTES, 1);
    }
    return memory + GUARD_BYTES;
}

void check_traffic(void)
{
    assert_blank(memory, GUARD_BYTES);
    assert_blank(arena() + ARENA_BYTES, GUARD_BYTES);
}

static uint64_t new_id(void)
{
    uint64_t id = atomic_fetch_add_explicit(&last_id, 1, memory_order_relaxed);

    assert_true(id < FATES);
    return id;
}

static void seal(uint64_t id, enum fate fate)
{
    assert_true(id < FATES);
    assert_int_equal(atomic_exchange_explicit(&fates[id], (uint8_t)fate, memory_order_relaxed), 0);
}

static bool is_accepted(uint64_t id, int error)
{
    if (error)
        seal(id, REFUSED);
    return passes(error);
}

/* Any two may overlap, and now and then one reaches past the end. */
static uint64_t draw_address(uint32_t length)
{
    return (uintptr_t)arena() + (draw(64) ? draw((ARENA_BYTES - length) / 8) * 8 : ARENA_BYTES - 4);
}

static uint32_t draw_key(void)
{
    const struct ibv_mr *mr = borrow(MR);

    return mr ? mr->lkey : 0;
}

static struct ibv_sge draw_piece(uint32_t length)
{
    return (struct ibv_sge){draw_address(length), length, draw_key()};
}

static void address_datagram(struct ibv_send_wr *request)
{
    const struct ibv_qp *target = borrow(QP);

    request->wr.ud.ah = borrow(AH);
    request->wr.ud.remote_qpn = target && draw(4) ? target->qp_num : VIA_GROUP_NUMBER;
    request->wr.ud.remote_qkey = QKEY;
}

static void use_window(struct ibv_send_wr *request)
{
    struct ibv_mw *mw = borrow(MW);

    if (mw && request->opcode == IBV_WR_BIND_MW) {
        request->bind_mw.mw = mw;
        request->bind_mw.rkey = mw->rkey;
        request->bind_mw.bind_info =
            (struct ibv_mw_bind_info){borrow(MR), (uintptr_t)arena(), ARENA_BYTES, IBV_ACCESS_REMOTE_WRITE};
    } else if (mw) {
        request->invalidate_rkey = request->wr.rdma.rkey = mw->rkey;
    }
}

bool post_to_qp(struct ibv_qp *qp)
{
    enum ibv_wr_opcode opcode = draw(4) ? draw(IBV_WR_ATOMIC_FETCH_AND_ADD + 1) : mostly(IBV_WR_SEND, draw(16));
    bool is_add = opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
    uint32_t length = is_add ? 8 : draw(1U << draw(15));
    struct ibv_sge pieces[] = {draw_piece(length), draw_piece(length)};
    struct ibv_send_wr *refused, request = {.wr_id = new_id(),
                                            .sg_list = pieces,
                                            .num_sge = is_add ? 1 : (int)draw(3),
                                            .opcode = opcode,
                                            .send_flags = draw(8),
                                            .wr.rdma = {draw_address(2 * length), draw_key()}};
    struct ibv_srq *srq = qp->qp_type == IBV_QPT_XRC_SEND ? borrow(SRQ) : NULL;

    if (is_add)
        request.wr.atomic.rkey = request.wr.rdma.rkey;
    if (opcode > IBV_WR_ATOMIC_FETCH_AND_ADD || !draw(32))
        use_window(&request);
    if (qp->qp_type == IBV_QPT_UD)
        address_datagram(&request);
    if (srq)
        ibv_get_srq_num(srq, &request.qp_type.xrc.remote_srqn);
    return is_accepted(request.wr_id, ibv_post_send(qp, &request, &refused));
}

static bool receive(struct ibv_qp *qp, struct ibv_srq *srq)
{
    struct ibv_sge pieces[] = {draw_piece(draw(100)), draw_piece(ARENA_BYTES / 2)};
    struct ibv_recv_wr *refused, request = {.wr_id = new_id(), .sg_list = pieces, .num_sge = (int)mostly(2, draw(2))};

    return is_accepted(request.wr_id,
                       srq ? ibv_post_srq_recv(srq, &request, &refused) : ibv_post_recv(qp, &request, &refused));
}

bool receive_on_qp(struct ibv_qp *qp)
{
    return receive(qp, NULL);
}

static bool post_request(void)
{
    struct ibv_qp *qp = borrow(QP);

    return qp && post_to_qp(qp);
}

static bool post_own_receive(void)
{
    struct ibv_qp *qp = borrow(QP);

    return qp && receive(qp, NULL);
}

static bool post_shared_receive(void)
{
    struct ibv_srq *srq = borrow(SRQ);

    return srq && receive(NULL, srq);
}

/* Succeeds only if a message has got through. */
static bool poll_for_message(void)
{
    struct ibv_cq *cq = borrow(CQ);
    struct ibv_wc completions[8];
    bool has_message = false;

    for (int i = 0, count = cq ? ibv_poll_cq(cq, COUNT(completions), completions) : 0; i < count; i++) {
        seal(completions[i].wr_id, COMPLETED);
        has_message |= completions[i].status == IBV_WC_SUCCESS && completions[i].opcode & IBV_WC_RECV;
    }
    return has_message;
}

static bool arm_cq(void)
{
    struct ibv_cq *cq = borrow(CQ);

    return cq && passes(ibv_req_notify_cq(cq, (int)draw(2)));
}

static bool take_cq_event(void)
{
    struct ibv_comp_channel *channel = borrow(COMP_CHANNEL);
    struct ibv_cq *cq;

    if (!channel || ibv_get_cq_event(channel, &cq, &(void *){NULL}))
        return false;
    assert_ptr_equal(cq->channel, channel);
    ibv_ack_cq_events(cq, 1);
    return true;
}

const struct step traffic_steps[] = {
    STEP(post_request, 16),
    STEP(post_own_receive, 10),
    STEP(post_shared_receive, 3),
    STEP(poll_for_message, 12),
    STEP(arm_cq, 2),
    STEP(take_cq_event, 2),
    {0},
};
