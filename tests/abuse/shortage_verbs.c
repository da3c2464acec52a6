/* Scenes for verbs and rdma_cm. */
#include <fcntl.h>
#include <stdio.h>

#include <rdma/rdma_cma.h>

#include "shortage.h"

enum { LENGTH = 60 * 1024, DATAGRAM_LENGTH = 1000, RIGHTS = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ };

static uint8_t slots[3][LENGTH];
static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_mr *mr;
static struct ibv_comp_channel *bell;
static struct ibv_cq *cq;
static struct ibv_qp *qps[2];
static struct ibv_ah *ah;

static struct card {
    union ibv_gid gid;
    uint32_t numbers[2], key;
    uint16_t port;
} peer;

static void make_objects(void)
{
    memset(slots, 0, sizeof slots);
    must_make(pd = ibv_alloc_pd(context));
    must_make(mr = ibv_reg_mr(pd, slots, sizeof slots, IBV_ACCESS_LOCAL_WRITE | RIGHTS));
    must_make(bell = ibv_create_comp_channel(context));
    must_make(cq = ibv_create_cq(context, 8, NULL, bell, 0));
    peer = (struct card){.key = mr->rkey};
}

/* One by one: a closed device keeps the handles that it still had, and those would hide a leak. */
static void destroy_objects(void)
{
    for (size_t i = 0; i < COUNT(qps); i++)
        assert_ok(qps[i] ? ibv_destroy_qp(qps[i]) : 0);
    assert_ok(ah ? ibv_destroy_ah(ah) : 0);
    assert_ok(cq ? ibv_destroy_cq(cq) : 0);
    assert_ok(bell ? ibv_destroy_comp_channel(bell) : 0);
    assert_ok(mr ? ibv_dereg_mr(mr) : 0);
    assert_ok(pd ? ibv_dealloc_pd(pd) : 0);
    qps[0] = qps[1] = NULL;
    ah = NULL;
    cq = NULL;
    bell = NULL;
    mr = NULL;
    pd = NULL;
}

static struct ibv_qp_init_attr shape(enum ibv_qp_type type)
{
    return (struct ibv_qp_init_attr){
        .send_cq = cq, .recv_cq = cq, .cap = {4, 4, 1, 1, 0}, .qp_type = type, .sq_sig_all = 1};
}

static void await_success(void)
{
    struct ibv_wc completion;
    int count;

    for (; !(count = ibv_poll_cq(cq, 1, &completion)); keep_waiting())
        usleep(100);
    assert_int_equal(count, 1);
    if (completion.status != IBV_WC_SUCCESS)
        give_up("a request", ibv_wc_status_str(completion.status));
}

static void add_receive(struct ibv_qp *qp)
{
    struct ibv_sge piece = {(uintptr_t)slots[0], LENGTH, mr->lkey};
    struct ibv_recv_wr *refused;

    assert_ok(ibv_post_recv(qp, &(struct ibv_recv_wr){.sg_list = &piece, .num_sge = 1}, &refused));
}

static void carry_out(struct ibv_qp *qp, struct ibv_send_wr request, uint32_t length)
{
    struct ibv_sge piece = {(uintptr_t)slots[1], length, mr->lkey};
    struct ibv_send_wr *refused;

    request.sg_list = &piece;
    request.num_sge = 1;
    must_make(!(errno = ibv_post_send(qp, &request, &refused)));
    await_success();
}

/* Both sides are forks of one process, so their slots have one address. */
static void transfer(struct ibv_qp *qp)
{
    struct ibv_send_wr request = {.opcode = IBV_WR_RDMA_WRITE, .wr.rdma = {(uintptr_t)slots[2], peer.key}};

    if (is_server) {
        add_receive(qp);
        await_success();
        assert_filled(slots[0], LENGTH, 1);
    } else {
        fill(slots[1], LENGTH, 1);
        carry_out(qp, request, LENGTH);
        memset(slots[1], 0, LENGTH);
        request.opcode = IBV_WR_RDMA_READ;
        carry_out(qp, request, LENGTH);
        carry_out(qp, (struct ibv_send_wr){.opcode = IBV_WR_SEND}, LENGTH);
    }
    rendezvous();
}

static struct ibv_ah_attr path_to_peer(void)
{
    return (struct ibv_ah_attr){
        .grh = {.dgid = peer.gid, .sgid_index = 1, .hop_limit = 1}, .is_global = 1, .port_num = 1};
}

static void make_ready(struct ibv_qp *qp)
{
    static const int connected[] = {IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
                                    IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
                                    IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                        IBV_QP_MAX_QP_RD_ATOMIC};
    static const int datagram[] = {IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN};
    struct ibv_qp_attr attr = {.port_num = 1,
                               .qp_access_flags = RIGHTS,
                               .ah_attr = path_to_peer(),
                               .path_mtu = IBV_MTU_1024,
                               .dest_qp_num = peer.numbers[0],
                               .max_dest_rd_atomic = 1,
                               .max_rd_atomic = 1,
                               .min_rnr_timer = 1,
                               .timeout = 10,
                               .retry_cnt = 7,
                               .rnr_retry = 7,
                               .qkey = QKEY};

    for (int i = 0; i < 3; i++) {
        attr.qp_state = (enum ibv_qp_state)(IBV_QPS_INIT + i);
        must_make(
            !(errno = ibv_modify_qp(qp, &attr, IBV_QP_STATE | (qp->qp_type == IBV_QPT_UD ? datagram : connected)[i])));
    }
}

/* A datagram may be lost, so the client sends until one has come. */
static void send_datagrams(struct ibv_qp *qp)
{
    struct ibv_send_wr request = {.opcode = IBV_WR_SEND, .wr.ud = {NULL, peer.numbers[1], QKEY}};
    struct ibv_ah_attr path = path_to_peer();
    struct ibv_wc completion;

    must_make(request.wr.ud.ah = ah = ibv_create_ah(pd, &path));
    add_receive(qp);
    for (bool has_come = false, ours = false; rendezvous(), !has_come; has_come |= ours, keep_waiting()) {
        if (!is_server)
            carry_out(qp, request, DATAGRAM_LENGTH);
        has_come = ours = is_server && ibv_poll_cq(cq, 1, &completion) == 1;
        trade(&has_come, sizeof has_come);
    }
    if (is_server)
        assert_filled(slots[0] + sizeof(struct ibv_grh), DATAGRAM_LENGTH, 1);
}

static struct ibv_device **devices;

static void play_verbs(void)
{
    struct ibv_port_attr port;

    must_make(devices = ibv_get_device_list(NULL));
    must_make(context = ibv_open_device(devices[0]));
    make_objects();
    must_make(!(errno = ibv_query_port(context, 1, &port)));
    must_pass(ibv_query_gid(context, 1, 1, &peer.gid));
    for (int i = 0; i < 2; i++) {
        struct ibv_qp_init_attr attr = shape(i ? IBV_QPT_UD : IBV_QPT_RC);
        must_make(qps[i] = ibv_create_qp(pd, &attr));
        peer.numbers[i] = qps[i]->qp_num;
    }
    trade(&peer, sizeof peer);
    make_ready(qps[0]);
    make_ready(qps[1]);
    rendezvous();
    transfer(qps[0]);
    send_datagrams(qps[1]);
}

static void close_device(void)
{
    destroy_objects();
    if (context)
        assert_ok(ibv_close_device(context));
    ibv_free_device_list(devices);
    context = NULL;
    devices = NULL;
}

const struct scene verbs_scene = {.name = "verbs", .play = play_verbs, .clear = close_device};

static struct rdma_event_channel *channel;
static struct rdma_cm_id *listener, *id;
static struct rdma_addrinfo *address;

static void await_event(enum rdma_cm_event_type type)
{
    struct rdma_cm_event *event;

    for (; rdma_get_cm_event(channel, &event); keep_waiting()) {
        if (errno != EAGAIN)
            give_up("rdma_get_cm_event", strerror(errno));
        usleep(GLANCE_MS * 100);
    }

    enum rdma_cm_event_type came = event->event;
    id = event->id;
    assert_ok(rdma_ack_cm_event(event));
    if (came != type)
        give_up("a connection", rdma_event_str(came));
}

static void look_up(uint16_t port)
{
    char service[8];

    snprintf(service, sizeof service, "%u", port);
    if (rdma_getaddrinfo(server_host, service, &(struct rdma_addrinfo){.ai_port_space = RDMA_PS_TCP}, &address))
        give_up("rdma_getaddrinfo", "it has codes of its own");
}

static void play_rdmacm(void)
{
    struct rdma_conn_param terms = {
        .responder_resources = 1, .initiator_depth = 1, .retry_count = 7, .rnr_retry_count = 7};
    struct ibv_context **contexts;

    must_make(contexts = rdma_get_devices(NULL));
    context = contexts[0];
    rdma_free_devices(contexts);
    make_objects();
    must_make(channel = rdma_create_event_channel());
    must_pass(fcntl(channel->fd, F_SETFL, O_NONBLOCK));
    must_pass(rdma_create_id(channel, is_server ? &listener : &id, NULL, RDMA_PS_TCP));
    if (is_server) {
        look_up(0);
        must_pass(rdma_bind_addr(listener, address->ai_dst_addr));
        must_pass(rdma_listen(listener, 1));
        peer.port = be16toh(rdma_get_src_port(listener));
    }
    trade(&peer, sizeof peer);
    if (!is_server) {
        look_up(peer.port);
        must_pass(rdma_resolve_addr(id, NULL, address->ai_dst_addr, PATIENCE_MS));
        await_event(RDMA_CM_EVENT_ADDR_RESOLVED);
        must_pass(rdma_resolve_route(id, PATIENCE_MS));
    }
    await_event(is_server ? RDMA_CM_EVENT_CONNECT_REQUEST : RDMA_CM_EVENT_ROUTE_RESOLVED);

    struct ibv_qp_init_attr attr = shape(IBV_QPT_RC);
    must_pass(rdma_create_qp(id, pd, &attr));
    must_pass((is_server ? rdma_accept : rdma_connect)(id, &terms));
    await_event(RDMA_CM_EVENT_ESTABLISHED);
    transfer(id->qp);
    if (!is_server)
        must_pass(rdma_disconnect(id));
    await_event(RDMA_CM_EVENT_DISCONNECTED);
    rendezvous();
}

static void clear_rdmacm(void)
{
    if (id)
        rdma_destroy_ep(id);
    if (listener)
        assert_ok(rdma_destroy_id(listener));
    if (channel)
        rdma_destroy_event_channel(channel);
    rdma_freeaddrinfo(address);
    destroy_objects();
    id = listener = NULL;
    channel = NULL;
    address = NULL;
}

/* rdma_cm itself never closes its device. */
const struct scene rdmacm_scene = {
    .name = "rdmacm", .play = play_rdmacm, .clear = clear_rdmacm, .finish = close_device};
