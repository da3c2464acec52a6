/* Over verbs, as event-driven servers use them: take the event, arm again, and poll until the queue is empty. */
#include "connect_verbs.h"
#include "way.h"

#include <fcntl.h>

enum { SIGNAL_EVERY = 16, RECEIVES = 2, POLL_MAX = 16, INLINE_BYTES = 64 };

static struct card {
    union ibv_gid gid;
    uint32_t numbers[CONNECTIONS_MAX];
} * cards;

static struct connection {
    _Alignas(128) struct ibv_qp *qp;
    struct ibv_mr *memory; /* the source, and then the target */
    unsigned sends;
} connections[CONNECTIONS_MAX];

static void prepare(void)
{
    cards = allocate_shared(2 * sizeof *cards);
}

static struct ibv_cq *open_cq(struct ibv_context *context, unsigned users, int *fd)
{
    struct ibv_comp_channel *channel = made(ibv_create_comp_channel(context), "a channel");
    struct ibv_cq *cq = made(ibv_create_cq(context, (int)users * 2 * RECEIVES, NULL, channel, 0), "a queue");

    if (!plan.blocks)
        must(fcntl(channel->fd, F_SETFL, O_NONBLOCK), "fcntl");
    *fd = channel->fd;
    check(ibv_req_notify_cq(cq, 0), "ibv_req_notify_cq");
    return cq;
}

static void post_receive(uint64_t index)
{
    const struct ibv_mr *memory = connections[index].memory;
    struct ibv_sge target = {(uintptr_t)memory->addr + plan.size, (uint32_t)plan.size, memory->lkey};
    struct ibv_recv_wr wr = {.wr_id = index, .sg_list = &target, .num_sge = 1}, *refused;

    check(ibv_post_recv(connections[index].qp, &wr, &refused), "ibv_post_recv");
}

static unsigned connect_all(int side, int *fds)
{
    struct ibv_pd *pd = made(ibv_alloc_pd(open_first_device()), "ibv_alloc_pd");
    struct ibv_cq *cq = NULL;

    cards[side].gid = gid_of(pd->context);
    for (unsigned i = 0; i < plan.connections; i++) {
        if (!cq || !plan.one_channel)
            cq = open_cq(pd->context, plan.one_channel ? plan.connections : 1, &fds[i]);

        struct ibv_qp_init_attr init = {.send_cq = cq,
                                        .recv_cq = cq,
                                        .cap = {2 * SIGNAL_EVERY, RECEIVES, 1, 1, INLINE_BYTES},
                                        .qp_type = IBV_QPT_RC};
        connections[i].qp = made(ibv_create_qp(pd, &init), "ibv_create_qp");
        connections[i].memory =
            made(ibv_reg_mr(pd, allocate_touched(2 * plan.size), 2 * plan.size, IBV_ACCESS_LOCAL_WRITE), "ibv_reg_mr");
        cards[side].numbers[i] = connections[i].qp->qp_num;
    }
    meet();
    for (unsigned i = 0; i < plan.connections; i++) {
        connect_qp(connections[i].qp, cards[!side].gid, cards[!side].numbers[i], 0);
        for (int j = 0; j < RECEIVES; j++)
            post_receive(i);
    }
    return plan.one_channel ? 1 : plan.connections;
}

static void send_message(unsigned index, size_t length)
{
    struct connection *connection = &connections[index];
    struct ibv_sge source = {(uintptr_t)connection->memory->addr, (uint32_t)length, connection->memory->lkey};
    struct ibv_send_wr *refused, wr = {.sg_list = &source, .num_sge = 1, .opcode = IBV_WR_SEND};

    wr.send_flags =
        (++connection->sends % SIGNAL_EVERY ? 0U : IBV_SEND_SIGNALED) | (length <= INLINE_BYTES ? IBV_SEND_INLINE : 0U);
    check(ibv_post_send(connection->qp, &wr, &refused), "ibv_post_send");
}

static void receive(unsigned index)
{
    struct ibv_cq *cq = connections[index].qp->recv_cq;
    struct ibv_wc completions[POLL_MAX];

    must(ibv_get_cq_event(cq->channel, &cq, &(void *){NULL}), "ibv_get_cq_event");
    ibv_ack_cq_events(cq, 1);
    check(ibv_req_notify_cq(cq, 0), "ibv_req_notify_cq");
    for (long count; (count = must(ibv_poll_cq(cq, POLL_MAX, completions), "ibv_poll_cq"));) {
        for (const struct ibv_wc *completion = completions; completion < completions + count; completion++) {
            check_completion(completion);
            if (completion->opcode != IBV_WC_RECV)
                continue;
            if (completion->byte_len != next_length((unsigned)completion->wr_id))
                errx(EXIT_FAILURE, "a message of the wrong length has arrived");
            post_receive(completion->wr_id);
            arrived((unsigned)completion->wr_id);
        }
    }
}

const struct way verbs_way = {prepare, connect_all, send_message, receive};
