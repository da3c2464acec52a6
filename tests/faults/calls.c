/* Each call that a rule may name does fail, in the way of its own API. Runs under `viaduct run`. */
#include <arpa/inet.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <viaduct/fault.h>

#include "harness.h"

enum { INJECTED = EXDEV }; /* which no call has a reason of its own for */

static char tried[4096];

static void aim_at(const char *name)
{
    char rule[128];
    size_t used = strlen(tried);

    note("%s", name);
    (void)snprintf(tried + used, sizeof tried - used, "%s,", name);
    (void)snprintf(rule, sizeof rule, "call:%s,errno=EXDEV", name);
    assert_ok(via_fault_set(rule, 1));
    errno = 0;
}

#define GIVES(result, call, ...) (aim_at(#call), assert_returns((call)(__VA_ARGS__), result))
#define GIVES_NULL(call, ...) (aim_at(#call), assert_returns((call)(__VA_ARGS__) ? 0 : errno, INJECTED))
#define SETS_ERRNO(call, ...) (aim_at(#call), assert_returns((call)(__VA_ARGS__) == -1 ? errno : 0, INJECTED))
#define NATIVE(call, ...) GIVES(-INJECTED, call, __VA_ARGS__)

/* The refusal of a wrong name lists the right ones of its family. */
static void assert_all_were_tried(const char *wrong_rule)
{
    char list[1024], *rest = list;

    assert_fails(via_fault_validate(wrong_rule), -EINVAL);
    assert_contains(via_last_error(), "one of ");
    (void)snprintf(list, sizeof list, "%s,", strstr(via_last_error(), "one of ") + strlen("one of "));
    for (const char *name; (name = strsep(&rest, " "));)
        assert_contains(tried, name);
}

static void verbs_calls_fail(struct side *side)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_context *context = ibv_open_device(*devices);
    struct ibv_pd *pd = ibv_alloc_pd(context), *unused_pd = ibv_alloc_pd(context);
    struct ibv_mr *mr = ibv_reg_mr(pd, side, 1, 0);
    struct ibv_comp_channel *channel = ibv_create_comp_channel(context);
    struct ibv_cq *cq = ibv_create_cq(context, 4, NULL, channel, 0),
                  *unused_cq = ibv_create_cq(context, 4, NULL, NULL, 0);
    struct ibv_srq_init_attr srq_attr = {.attr = {4, 1, 0}};
    struct ibv_srq *srq = ibv_create_srq(pd, &srq_attr);
    struct ibv_qp_init_attr init = {.send_cq = cq, .recv_cq = cq, .cap = {4, 4, 1, 1, 0}, .qp_type = IBV_QPT_UD};
    struct ibv_qp *qp = ibv_create_qp(pd, &init);
    struct ibv_ah_attr path = {.is_global = 1, .port_num = 1};
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_RESET};
    struct ibv_send_wr send = {.opcode = IBV_WR_SEND}, *bad_send = NULL;
    struct ibv_recv_wr receive = {0}, *bad_receive = NULL;

    assert_ok(ibv_query_gid(context, 1, 1, &path.grh.dgid));
    GIVES_NULL(ibv_get_device_list, NULL);
    GIVES_NULL(ibv_open_device, *devices);
    GIVES(INJECTED, ibv_query_device, context, &(struct ibv_device_attr){0});
    GIVES(INJECTED, ibv_query_port, context, 1, (void *)&(struct ibv_port_attr){0});
    SETS_ERRNO(ibv_query_gid, context, 1, 0, &(union ibv_gid){0});
    GIVES_NULL(ibv_alloc_pd, context);
    GIVES(INJECTED, ibv_dealloc_pd, unused_pd);
    GIVES_NULL(ibv_reg_mr, pd, side, 1, 0);
    aim_at("ibv_rereg_mr");
    assert_true(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, 0) < 0 && errno == INJECTED);
    GIVES(INJECTED, ibv_dereg_mr, mr);
    GIVES_NULL(ibv_alloc_mw, pd, IBV_MW_TYPE_1);
    GIVES_NULL(ibv_create_comp_channel, context);
    GIVES_NULL(ibv_create_cq, context, 4, NULL, NULL, 0);
    GIVES(INJECTED, ibv_resize_cq, cq, 8);
    GIVES(INJECTED, ibv_destroy_cq, unused_cq);
    GIVES(INJECTED, ibv_req_notify_cq, cq, 0);
    GIVES(-INJECTED, ibv_poll_cq, cq, 1, &(struct ibv_wc){0});
    SETS_ERRNO(ibv_get_cq_event, channel, &(struct ibv_cq *){0}, &(void *){0});
    GIVES_NULL(ibv_create_qp, pd, &init);
    GIVES(INJECTED, ibv_modify_qp, qp, &attr, IBV_QP_STATE);
    GIVES(INJECTED, ibv_query_qp, qp, &attr, IBV_QP_STATE, &init);
    GIVES(INJECTED, ibv_destroy_qp, qp);
    GIVES_NULL(ibv_create_srq, pd, &srq_attr);
    GIVES(INJECTED, ibv_modify_srq, srq, &srq_attr.attr, IBV_SRQ_LIMIT);
    GIVES(INJECTED, ibv_destroy_srq, srq);
    GIVES_NULL(ibv_create_ah, pd, &path);
    GIVES(INJECTED, ibv_attach_mcast, qp, &(union ibv_gid){.raw = {0xff, 0x0e}}, 0);
    GIVES(INJECTED, ibv_post_send, qp, &send, &bad_send);
    GIVES(INJECTED, ibv_post_recv, qp, &receive, &bad_receive);
    GIVES(INJECTED, ibv_post_srq_recv, srq, &receive, &bad_receive);
    assert_true(bad_send == &send && bad_receive == &receive);
    assert_all_were_tried("call:ibv_");
    assert_ok(ibv_close_device(context));
    ibv_free_device_list(devices);
}

static void rdma_cm_calls_fail(struct side *side)
{
    struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr *address = (struct sockaddr *)&loopback;
    struct ibv_qp_init_attr init = {.cap = {4, 4, 1, 1, 0}, .qp_type = IBV_QPT_RC};
    struct rdma_event_channel *channel = rdma_create_event_channel();
    struct rdma_addrinfo *info;
    struct rdma_cm_id *id, *other;

    (void)side;
    assert_ok(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
    assert_ok(rdma_getaddrinfo("127.0.0.1", "1", NULL, &info));
    aim_at("rdma_create_event_channel");
    assert_true(!rdma_create_event_channel() && errno == INJECTED);
    SETS_ERRNO(rdma_create_id, channel, &other, NULL, RDMA_PS_TCP);
    SETS_ERRNO(rdma_getaddrinfo, "127.0.0.1", "1", NULL, &(struct rdma_addrinfo *){0});
    SETS_ERRNO(rdma_bind_addr, id, address);
    SETS_ERRNO(rdma_resolve_addr, id, NULL, address, 1);
    SETS_ERRNO(rdma_resolve_route, id, 1);
    SETS_ERRNO(rdma_listen, id, 1);
    SETS_ERRNO(rdma_create_qp, id, NULL, &init);
    SETS_ERRNO(rdma_create_ep, &other, info, NULL, NULL);
    SETS_ERRNO(rdma_get_request, id, &other);
    SETS_ERRNO(rdma_connect, id, NULL);
    SETS_ERRNO(rdma_accept, id, NULL);
    SETS_ERRNO(rdma_reject, id, NULL, 0);
    SETS_ERRNO(rdma_disconnect, id);
    SETS_ERRNO(rdma_get_cm_event, channel, &(struct rdma_cm_event *){0});
    SETS_ERRNO(rdma_join_multicast, id, address, NULL);
    assert_all_were_tried("call:rdma_");
    rdma_freeaddrinfo(info);
    assert_ok(rdma_destroy_id(id));
    _exit(0); /* rdma_cm keeps its device open, which the harness would take for a leak */
}

static void native_calls_fail(struct side *side)
{
    struct buffer buffer = new_buffer(side, 8);
    struct via_region_options memory = {.domain = side->domain, .address = buffer.bytes, .length = 8};
    struct via_listener *listener = new_listener(side, (struct via_listener_options){0});
    struct via_dial dial = {.port = via_listener_port(listener)};
    struct via_qp *idle = new_qp(side, (struct via_qp_options){0});
    struct via_inbox *inbox;
    struct via_call *call;
    struct via_srq *srq;
    struct via_blob blob;

    dial_new_qp(side, dial);
    assert_ok(via_qp_export(side->qp, &blob));
    assert_ok(via_srq_create(side->domain, NULL, &srq));
    assert_ok(via_inbox_create(side->nic, &inbox));
    assert_ok(via_call_create(inbox, NULL, &call));
    NATIVE(via_nic_open, NULL, &(struct via_nic *){0});
    NATIVE(via_alloc, side->nic, 8, &(void *){0});
    NATIVE(via_domain_create, side->nic, &(struct via_domain *){0});
    NATIVE(via_region_register, side->domain, buffer.bytes, 8, 0, &(struct via_region *){0});
    NATIVE(via_region_create, &memory, &(struct via_region *){0});
    NATIVE(via_region_change, buffer.region, &memory);
    NATIVE(via_window_create, side->domain, VIA_WINDOW_QP, &(struct via_window *){0});
    NATIVE(via_notifier_create, side->nic, &(struct via_notifier *){0});
    NATIVE(via_cq_create, side->nic, NULL, &(struct via_cq *){0});
    NATIVE(via_cq_resize, side->cq, 8);
    NATIVE(via_srq_create, side->domain, NULL, &srq);
    NATIVE(via_srq_resize, srq, 8);
    NATIVE(via_srq_receive, srq, &(struct via_receive){0}, 1);
    NATIVE(via_qp_create, side->domain, &(struct via_qp_options){.send_cq = side->cq}, &idle);
    NATIVE(via_qp_modify, idle, &(struct via_qp_attr){0}, VIA_QP_STATE);
    NATIVE(via_qp_post, side->qp, &(struct via_request){0}, 1);
    NATIVE(via_qp_receive, side->qp, &(struct via_receive){0}, 1);
    NATIVE(via_qp_join, idle, &(struct via_address){{0xff}});
    NATIVE(via_qp_export, idle, &blob);
    NATIVE(via_qp_import, idle, &blob);
    NATIVE(via_qp_dial, idle, &dial);
    NATIVE(via_qp_disconnect, side->qp);
    NATIVE(via_listener_create, side->nic, NULL, &listener);
    NATIVE(via_call_accept, next_call(listener), idle, NULL, 0);
    NATIVE(via_inbox_create, side->nic, &inbox);
    NATIVE(via_call_create, inbox, NULL, &call);
    NATIVE(via_call_dial, call, 1, &dial);
    assert_all_were_tried("call:via_");
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {TEST(verbs_calls_fail, ALONE | BARE),
                                        TEST(rdma_cm_calls_fail, ALONE | BARE),
                                        TEST(native_calls_fail, ALONE),
                                        {0}};
    static const struct test *const topics[] = {tests};

    return via_fault_set("", 1) ? 1 : run_suite(topics, COUNT(topics), argc, argv);
}
