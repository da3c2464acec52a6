/* Binding, listening, resolving, and options. */
#include "fixture.h"

#include <arpa/inet.h>
#include <netdb.h>

#define FOREIGN_ADDRESS "203.0.113.99" /* reserved for documentation, so not this host's */

static int set_flag(struct rdma_cm_id *id, int name, int value)
{
    return rdma_set_option(id, RDMA_OPTION_ID, name, &value, sizeof value);
}

/* Returns the server's id, or NULL if the caller was told that nobody listens. */
static struct rdma_cm_id *call(const char *host, uint16_t port, struct rdma_cm_id *listener)
{
    struct rdma_cm_id *client = new_client(host, port, RDMA_PS_TCP);
    assert_ok(rdma_connect(client, &(struct rdma_conn_param){.qp_num = 1}));
    if (!listener) {
        assert_int_equal(expect_event(clients, RDMA_CM_EVENT_REJECTED).event.status, 8);
        return NULL;
    }
    struct rdma_cm_event event = expect_event(servers, RDMA_CM_EVENT_CONNECT_REQUEST).event;
    assert_ptr_equal(event.listen_id, listener);
    assert_ptr_equal(event.id->context, listener->context);
    assert_ptr_equal(event.id->verbs, client->verbs);
    assert_address(rdma_get_local_addr(event.id), host, port);
    assert_address(rdma_get_peer_addr(event.id), host, port_of(client));
    return event.id;
}

static void only_an_address_gives_a_device(void **state)
{
    (void)state;
    int count;
    struct ibv_context **devices = rdma_get_devices(&count);
    union ibv_gid gid;
    char own[INET6_ADDRSTRLEN];
    assert_ok(ibv_query_gid(devices[0], 1, 1, &gid));
    inet_ntop(AF_INET6, &gid, own, sizeof own);
    struct rdma_cm_id *anywhere = new_listener("0.0.0.0", RDMA_PS_TCP), *here = new_listener(own, RDMA_PS_TCP);
    bool has_only_loopback = !strcmp(own, "::ffff:127.0.0.1") || !strcmp(own, "::1");
    assert_int_equal(!!new_listener("127.0.0.1", RDMA_PS_TCP)->verbs, has_only_loopback);
    assert_int_equal(count, 1);
    assert_null(anywhere->verbs);
    assert_ptr_equal(here->verbs, devices[0]);
    assert_int_not_equal(port_of(here), 0);
    assert_fails(rdma_bind_addr(here, address_of("127.0.0.1", 0)), EINVAL);
    assert_fails(rdma_bind_addr(new_id(servers, RDMA_PS_TCP), address_of(FOREIGN_ADDRESS, 0)), EADDRNOTAVAIL);
    rdma_free_devices(devices);
}

static void bound_port_is_held_but_refuses_calls(void **state)
{
    (void)state;
    struct rdma_cm_id *id = new_id(servers, RDMA_PS_TCP), *rival = new_id(servers, RDMA_PS_TCP);
    assert_ok(rdma_bind_addr(id, address_of("0.0.0.0", 0)));
    assert_fails(rdma_bind_addr(rival, address_of("127.0.0.1", port_of(id))), EADDRINUSE);
    assert_ok(rdma_bind_addr(new_id(servers, RDMA_PS_UDP), address_of("0.0.0.0", port_of(id))));
    call("127.0.0.1", port_of(id), NULL);
    assert_ok(rdma_listen(id, 0));
    call("127.0.0.1", port_of(id), id);
    call("::1", port_of(id), NULL);
}

static void listening_binds_by_itself(void **state)
{
    (void)state;
    struct rdma_cm_id *id = new_id(servers, RDMA_PS_TCP);
    assert_ok(rdma_listen(id, 0));
    assert_address(rdma_get_local_addr(id), "0.0.0.0", port_of(id));
    call("127.0.0.1", port_of(id), id);
}

static void ipv6_wildcard_takes_both_families_unless_told(void **state)
{
    (void)state;
    struct rdma_cm_id *both = new_listener("::", RDMA_PS_TCP), *v4 = new_listener("0.0.0.0", RDMA_PS_TCP);
    call("::1", port_of(both), both);
    call("127.0.0.1", port_of(both), both);

    struct rdma_cm_id *v6 = new_id(servers, RDMA_PS_TCP);
    assert_fails(rdma_bind_addr(v6, address_of("::", port_of(v4))), EADDRINUSE);
    assert_ok(set_flag(v6, RDMA_OPTION_ID_AFONLY, 1));
    assert_ok(rdma_bind_addr(v6, address_of("::", port_of(v4))));
    assert_fails(set_flag(v6, RDMA_OPTION_ID_AFONLY, 0), EADDRINUSE);
    assert_fails(rdma_bind_addr(new_id(servers, RDMA_PS_TCP), address_of("::1", port_of(v4))), EADDRINUSE);
    assert_ok(rdma_listen(v6, 0));
    call("::1", port_of(v4), v6);
    call("127.0.0.1", port_of(v4), v4);
}

static void two_addresses_share_a_port(void **state)
{
    (void)state;
    struct rdma_cm_id *first = new_listener("127.0.0.1", RDMA_PS_TCP), *second = new_id(servers, RDMA_PS_TCP);
    assert_ok(rdma_bind_addr(second, address_of("127.0.0.2", port_of(first))));
    assert_ok(rdma_listen(second, 0));
    call("127.0.0.1", port_of(first), first);
    call("127.0.0.2", port_of(first), second);
    call("127.0.0.3", port_of(first), NULL);
}

static void reused_address_has_one_listener(void **state)
{
    (void)state;
    struct rdma_cm_id *ids[] = {new_id(servers, RDMA_PS_TCP), new_id(servers, RDMA_PS_TCP)};
    for (int i = 0; i < 2; i++) {
        assert_ok(set_flag(ids[i], RDMA_OPTION_ID_REUSEADDR, 1));
        assert_ok(rdma_bind_addr(ids[i], address_of("127.0.0.1", port_of(ids[0]))));
    }
    assert_fails(rdma_bind_addr(new_id(servers, RDMA_PS_TCP), rdma_get_local_addr(ids[0])), EADDRINUSE);
    assert_ok(rdma_listen(ids[0], 0));
    assert_fails(rdma_listen(ids[1], 0), EADDRINUSE);
    call("127.0.0.1", port_of(ids[0]), ids[0]);
}

static void steps_come_in_order(void **state)
{
    (void)state;
    struct rdma_cm_id *id = new_id(clients, RDMA_PS_TCP);
    struct rdma_conn_param param = {0};
    assert_fails(rdma_resolve_route(id, 1), EINVAL);
    assert_fails(rdma_resolve_addr(id, address_of("::1", 0), address_of("127.0.0.1", 1), 1), EINVAL);
    assert_ok(rdma_resolve_addr(id, NULL, address_of(FOREIGN_ADDRESS, 1), 1));
    assert_int_equal(expect_event(clients, RDMA_CM_EVENT_ADDR_ERROR).event.status, -ENETUNREACH);
    assert_ok(rdma_resolve_addr(id, NULL, address_of("0.0.0.0", 1), 1));
    assert_address(rdma_get_peer_addr(id), "127.0.0.1", 1);
    assert_fails(rdma_connect(id, &param), EINVAL);
    assert_fails(rdma_accept(id, &param), EINVAL);
    assert_fails(rdma_listen(id, 0), EINVAL);
    assert_fails(rdma_disconnect(id), EINVAL);
    assert_fails(set_flag(id, RDMA_OPTION_ID_AFONLY, 1), EINVAL);
    assert_fails(set_flag(id, RDMA_OPTION_ID_TOS, 1), EINVAL); /* it is a byte */
    assert_fails(set_flag(id, 99, 1), ENOSYS);
}

static void names_are_looked_up(void **state)
{
    (void)state;
    struct rdma_addrinfo *info, hints = {.ai_flags = RAI_PASSIVE, .ai_family = AF_INET, .ai_port_space = RDMA_PS_UDP};
    assert_int_equal(rdma_getaddrinfo(NULL, "7", &hints, &info), 0);
    assert_address(info->ai_src_addr, "0.0.0.0", 7);
    assert_int_equal(info->ai_qp_type, IBV_QPT_UD);
    assert_null(info->ai_dst_addr);
    rdma_freeaddrinfo(info);
    assert_int_equal(rdma_getaddrinfo("::1", "7", NULL, &info), 0);
    assert_address(info->ai_dst_addr, "::1", 7);
    assert_int_equal(info->ai_port_space, RDMA_PS_TCP);
    rdma_freeaddrinfo(info);
    hints.ai_flags = RAI_NUMERICHOST;
    assert_int_equal(rdma_getaddrinfo("localhost", NULL, &hints, &info), EAI_NONAME);
}

int test_addresses(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_an_address_gives_a_device),
        TEST(bound_port_is_held_but_refuses_calls),
        TEST(listening_binds_by_itself),
        TEST(ipv6_wildcard_takes_both_families_unless_told),
        TEST(two_addresses_share_a_port),
        TEST(reused_address_has_one_listener),
        TEST(steps_come_in_order),
        TEST(names_are_looked_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
