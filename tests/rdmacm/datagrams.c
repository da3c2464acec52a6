/* The UDP port space, and multicast. */
#include "fixture.h"

static void assert_datagram_passes(struct rdma_cm_id *from, struct rdma_ud_param way, struct rdma_cm_id *to)
{
    char sent[] = "hello", received[sizeof(struct ibv_grh) + sizeof sent] = "";
    struct ibv_mr *mr = rdma_reg_msgs(to, received, sizeof received);
    struct ibv_ah *ah = ibv_create_ah(from->pd, &way.ah_attr);
    struct ibv_wc done = {0};
    assert_non_null(ah);
    assert_int_equal(way.qkey, RDMA_UDP_QKEY);
    assert_ok(rdma_post_recv(to, NULL, received, sizeof received, mr));
    assert_ok(rdma_post_ud_send(from, NULL, sent, sizeof sent, NULL, IBV_SEND_INLINE, ah, way.qp_num));
    assert_int_equal(rdma_get_recv_comp(to, &done), 1);
    assert_string_equal(received + sizeof(struct ibv_grh), sent);
    assert_ok(ibv_destroy_ah(ah));
    assert_ok(rdma_dereg_mr(mr));
}

static void service_is_looked_up(void **state)
{
    (void)state;
    struct rdma_cm_id *client = new_client("127.0.0.1", port_of(new_listener("0.0.0.0", RDMA_PS_UDP)), RDMA_PS_UDP);
    add_qp(client);
    assert_ok(rdma_connect(client, &(struct rdma_conn_param){.private_data = "ask", .private_data_len = 4}));

    struct seen seen = expect_event(servers, RDMA_CM_EVENT_CONNECT_REQUEST);
    struct rdma_cm_id *server = seen.event.id;
    assert_string_equal((char *)seen.data, "ask");
    add_qp(server);
    assert_ok(rdma_accept(server, &(struct rdma_conn_param){.private_data = "told", .private_data_len = 5}));
    seen = expect_event(clients, RDMA_CM_EVENT_ESTABLISHED);
    assert_string_equal((char *)seen.data, "told");
    assert_datagram_passes(client, seen.event.param.ud, server);
    rdma_destroy_ep(client);
    assert_false(has_event(servers, MOMENT_MS));
}

static void refused_service_is_unreachable(void **state)
{
    (void)state;
    struct rdma_cm_id *listener = new_listener("127.0.0.1", RDMA_PS_UDP);
    assert_ok(rdma_connect(new_client("127.0.0.2", port_of(listener), RDMA_PS_UDP), NULL));
    assert_int_equal(expect_event(clients, RDMA_CM_EVENT_UNREACHABLE).event.status, 1);
    assert_ok(rdma_connect(new_client("127.0.0.1", port_of(listener), RDMA_PS_UDP), NULL));
    assert_ok(rdma_reject(expect_event(servers, RDMA_CM_EVENT_CONNECT_REQUEST).event.id, NULL, 0));
    assert_int_equal(expect_event(clients, RDMA_CM_EVENT_UNREACHABLE).event.status, 2);
}

static void members_of_a_group_receive(void **state)
{
    (void)state;
    static const char group[] = "239.9.8.7";
    struct rdma_cm_id *sender = new_client(group, 0, RDMA_PS_UDP), *member = new_client(group, 0, RDMA_PS_UDP);
    struct rdma_cm_join_mc_attr_ex send_only = {RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS,
                                                RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER, address_of(group, 0)};
    add_qp(sender);
    add_qp(member);
    assert_ok(rdma_join_multicast_ex(sender, &send_only, NULL));
    struct rdma_ud_param way = expect_event(clients, RDMA_CM_EVENT_MULTICAST_JOIN).event.param.ud;
    assert_fails(rdma_join_multicast(member, address_of("127.0.0.1", 0), NULL), EINVAL);
    assert_ok(rdma_join_multicast(member, address_of(group, 0), &way));
    assert_ptr_equal(expect_event(clients, RDMA_CM_EVENT_MULTICAST_JOIN).event.param.ud.private_data, &way);
    assert_datagram_passes(sender, way, member);
    assert_int_equal(ibv_destroy_qp(sender->qp), 0);
    assert_int_equal(ibv_destroy_qp(member->qp), EBUSY);
    assert_ok(rdma_leave_multicast(member, address_of(group, 0)));
    assert_fails(rdma_leave_multicast(member, address_of(group, 0)), EADDRNOTAVAIL);
    assert_int_equal(ibv_destroy_qp(member->qp), 0);
}

int test_datagrams(void)
{
    const struct CMUnitTest tests[] = {TEST(service_is_looked_up), TEST(refused_service_is_unreachable),
                                       TEST(members_of_a_group_receive)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
