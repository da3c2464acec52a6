#include "cm_pair.h"

#include <signal.h>

struct end caller, callee;
struct rdma_cm_id *listener;
struct sockaddr_in listener_address = {.sin_family = AF_INET};
struct rdma_conn_param usual_terms = {
    .responder_resources = 1, .initiator_depth = 1, .retry_count = 7, .rnr_retry_count = FOREVER};

static void give_up(int number)
{
    static const char message[] = "gave up waiting\n";

    (void)number;
    _exit(write(STDOUT_FILENO, message, sizeof message - 1) > 0 ? 1 : 2);
}

void limit_time(void)
{
    signal(SIGALRM, give_up);
    alarm(4);
}

static struct in_addr device_address(void)
{
    struct ibv_context **devices = rdma_get_devices(NULL);
    struct in6_addr address;
    int index = 0;

    must(devices && *devices, "rdma_get_devices");
    do {
        union ibv_gid gid;
        must(!ibv_query_gid(*devices, 1, index++, &gid), "finding an IPv4 address");
        memcpy(&address, &gid, sizeof address);
    } while (!IN6_IS_ADDR_V4MAPPED(&address));
    rdma_free_devices(devices);
    return (struct in_addr){address.s6_addr32[3]};
}

void open_listener(int argc, char **argv)
{
    fixed = argc > 1 && !strcmp(argv[1], "fixed");
    limit_time();
    caller.channel = rdma_create_event_channel();
    callee.channel = rdma_create_event_channel();
    must(caller.channel && callee.channel, "rdma_create_event_channel");
    listener_address.sin_addr = device_address();
    must(!rdma_create_id(callee.channel, &listener, NULL, RDMA_PS_TCP), "rdma_create_id");
    must(!rdma_bind_addr(listener, (struct sockaddr *)&listener_address), "rdma_bind_addr");
    must(!rdma_listen(listener, DEPTH), "rdma_listen");
    listener_address.sin_port = rdma_get_src_port(listener);
}

struct rdma_cm_event *expect_event(struct end *end, enum rdma_cm_event_type type)
{
    struct rdma_cm_event *event;

    must(!rdma_get_cm_event(end->channel, &event), "rdma_get_cm_event");
    if (event->event != type) {
        printf("%s with status %d, not %s\n", rdma_event_str(event->event), event->status, rdma_event_str(type));
        exit(1);
    }
    return event;
}

struct rdma_cm_id *await_event(struct end *end, enum rdma_cm_event_type type)
{
    struct rdma_cm_event *event = expect_event(end, type);
    struct rdma_cm_id *id = event->id;

    must(!rdma_ack_cm_event(event), "rdma_ack_cm_event");
    return id;
}

void find_listener(struct end *end)
{
    must(!rdma_create_id(end->channel, &end->id, NULL, RDMA_PS_TCP), "rdma_create_id");
    must(!rdma_resolve_addr(end->id, NULL, (struct sockaddr *)&listener_address, 1000), "rdma_resolve_addr");
    if (end->channel)
        await_event(end, RDMA_CM_EVENT_ADDR_RESOLVED);
    must(!rdma_resolve_route(end->id, 1000), "rdma_resolve_route");
    if (end->channel)
        await_event(end, RDMA_CM_EVENT_ROUTE_RESOLVED);
}

struct ibv_qp_init_attr equip_without_qp(struct end *end)
{
    must((end->pd = ibv_alloc_pd(end->id->verbs)), "ibv_alloc_pd");
    must((end->cq = ibv_create_cq(end->id->verbs, 2 * DEPTH, NULL, NULL, 0)), "ibv_create_cq");
    end->buffer = map(NULL, BYTES);
    end->mr = ibv_reg_mr(end->pd, end->buffer, BYTES, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
    must(end->mr, "ibv_reg_mr");
    return (struct ibv_qp_init_attr){
        .send_cq = end->cq, .recv_cq = end->cq, .cap = {DEPTH, DEPTH, 1, 1, 0}, .qp_type = IBV_QPT_RC, .sq_sig_all = 1};
}

void equip_end(struct end *end)
{
    struct ibv_qp_init_attr shape = equip_without_qp(end);

    must(!rdma_create_qp(end->id, end->pd, &shape), "rdma_create_qp");
}

void place_call(struct end *end)
{
    find_listener(end);
    equip_end(end);
    must(!rdma_connect(end->id, &usual_terms), "rdma_connect");
}

void take_call(void)
{
    callee.id = await_event(&callee, RDMA_CM_EVENT_CONNECT_REQUEST);
    equip_end(&callee);
}

void accept_call(struct rdma_conn_param *terms)
{
    must(!rdma_accept(callee.id, terms), "rdma_accept");
    await_event(&caller, RDMA_CM_EVENT_ESTABLISHED);
    await_event(&callee, RDMA_CM_EVENT_ESTABLISHED);
}

void open_ends(int argc, char **argv)
{
    open_listener(argc, argv);
    place_call(&caller);
    take_call();
    accept_call(&usual_terms);
}

struct ibv_wc next_completion(struct end *end)
{
    struct ibv_wc completion;
    int count;

    while (!(count = ibv_poll_cq(end->cq, 1, &completion)))
        continue;
    must(count > 0, "ibv_poll_cq");
    return completion;
}

void hang_up(void)
{
    must(!rdma_disconnect(caller.id), "rdma_disconnect");
    await_event(&callee, RDMA_CM_EVENT_DISCONNECTED);
    rdma_disconnect(callee.id); /* may fail on iWARP, where it is closed already */
    await_event(&caller, RDMA_CM_EVENT_DISCONNECTED);
}

void release_end(struct end *end)
{
    if (end->id && end->id->qp)
        rdma_destroy_qp(end->id);
    if (end->pd) {
        must(!ibv_dereg_mr(end->mr) && !ibv_destroy_cq(end->cq) && !ibv_dealloc_pd(end->pd), "releasing an end");
        munmap(end->buffer, BYTES);
    }
    must(!end->id || !rdma_destroy_id(end->id), "rdma_destroy_id");
    *end = (struct end){.channel = end->channel};
}

int close_ends(void)
{
    release_end(&caller);
    release_end(&callee);
    must(!listener || !rdma_destroy_id(listener), "rdma_destroy_id");
    rdma_destroy_event_channel(caller.channel);
    rdma_destroy_event_channel(callee.channel);
    return 0;
}
