#include "fixture.h"

#include <arpa/inet.h>
#include <poll.h>

enum { IDS_MAX = 64 };

struct rdma_event_channel *servers, *clients;
static struct rdma_cm_id *ids[IDS_MAX];
static size_t id_count;

int open_channels(void **state)
{
    (void)state;
    servers = rdma_create_event_channel();
    clients = rdma_create_event_channel();
    return !servers || !clients;
}

/* An id that the test has destroyed itself only gives an error. */
void destroy_newest_ids(size_t count)
{
    while (count--)
        rdma_destroy_ep(ids[--id_count]);
}

int close_channels(void **state)
{
    (void)state;
    destroy_newest_ids(id_count);
    rdma_destroy_event_channel(servers);
    rdma_destroy_event_channel(clients);
    return 0;
}

static struct rdma_cm_id *keep(struct rdma_cm_id *id)
{
    assert_in_range(id_count, 0, IDS_MAX - 1);
    return ids[id_count++] = id;
}

struct sockaddr *address_of(const char *host, uint16_t port)
{
    static union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } places[2], *place = places;

    place = &places[place == places];
    if (strchr(host, ':')) {
        place->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
        assert_true(inet_pton(AF_INET6, host, &place->v6.sin6_addr));
    } else {
        place->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
        assert_true(inet_pton(AF_INET, host, &place->v4.sin_addr));
    }
    return &place->any;
}

void assert_address(const struct sockaddr *address, const char *host, uint16_t port)
{
    assert_memory_equal(address, address_of(host, port),
                        strchr(host, ':') ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in));
}

uint16_t port_of(struct rdma_cm_id *id)
{
    return ntohs(rdma_get_src_port(id));
}

bool has_event(struct rdma_event_channel *channel, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = channel->fd, .events = POLLIN}, 1, timeout_ms) == 1;
}

struct seen expect_event(struct rdma_event_channel *channel, enum rdma_cm_event_type type)
{
    struct rdma_cm_event *event;

    assert_true(has_event(channel, PATIENCE_MS));
    assert_ok(rdma_get_cm_event(channel, &event));

    struct seen seen = {.event = *event};
    if (event->param.conn.private_data_len)
        memcpy(seen.data, event->param.conn.private_data, event->param.conn.private_data_len);
    if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
        keep(event->id);
    assert_ok(rdma_ack_cm_event(event));
    assert_string_equal(rdma_event_str(seen.event.event), rdma_event_str(type));
    return seen;
}

struct rdma_cm_id *new_id(struct rdma_event_channel *channel, enum rdma_port_space space)
{
    struct rdma_cm_id *id;

    assert_ok(rdma_create_id(channel, &id, &id_count, space));
    return keep(id);
}

struct rdma_cm_id *new_listener(const char *host, enum rdma_port_space space)
{
    struct rdma_cm_id *id = new_id(servers, space);

    assert_ok(rdma_bind_addr(id, address_of(host, 0)));
    assert_ok(rdma_listen(id, 1));
    return id;
}

struct rdma_cm_id *new_client(const char *host, uint16_t port, enum rdma_port_space space)
{
    struct rdma_cm_id *id = new_id(clients, space);

    assert_ok(rdma_resolve_addr(id, NULL, address_of(host, port), PATIENCE_MS));
    assert_ptr_equal(expect_event(clients, RDMA_CM_EVENT_ADDR_RESOLVED).event.id, id);
    assert_ok(rdma_resolve_route(id, PATIENCE_MS));
    expect_event(clients, RDMA_CM_EVENT_ROUTE_RESOLVED);
    return id;
}

struct ibv_qp_init_attr small_qp(enum ibv_qp_type type)
{
    return (struct ibv_qp_init_attr){
        .cap = {.max_send_wr = 4, .max_recv_wr = 4, .max_send_sge = 1, .max_recv_sge = 1, .max_inline_data = 16},
        .qp_type = type,
        .sq_sig_all = 1};
}

void add_qp(struct rdma_cm_id *id)
{
    struct ibv_qp_init_attr attr = small_qp(id->qp_type);

    assert_ok(rdma_create_qp(id, NULL, &attr));
}

struct ibv_qp_attr query_qp(struct ibv_qp *qp)
{
    struct ibv_qp_attr attr;

    assert_ok(ibv_query_qp(qp, &attr, IBV_QP_STATE, &(struct ibv_qp_init_attr){0}));
    return attr;
}

struct pair request(struct rdma_conn_param *param, struct seen *seen)
{
    struct pair pair = {.listener = new_listener("127.0.0.1", RDMA_PS_TCP)};

    pair.client = new_client("127.0.0.1", port_of(pair.listener), RDMA_PS_TCP);
    add_qp(pair.client);
    assert_ok(rdma_connect(pair.client, param));
    *seen = expect_event(servers, RDMA_CM_EVENT_CONNECT_REQUEST);
    pair.server = seen->event.id;
    return pair;
}

struct pair connect_pair(void)
{
    struct pair pair = request(NULL, &(struct seen){0});

    add_qp(pair.server);
    assert_ok(rdma_accept(pair.server, NULL));
    expect_event(clients, RDMA_CM_EVENT_ESTABLISHED);
    expect_event(servers, RDMA_CM_EVENT_ESTABLISHED);
    return pair;
}

void assert_message_passes(struct rdma_cm_id *from, struct rdma_cm_id *to)
{
    char sent[] = "hello", received[sizeof sent] = "";
    struct ibv_mr *mr = rdma_reg_msgs(to, received, sizeof received);
    struct ibv_wc done = {0};

    assert_non_null(mr);
    assert_ok(rdma_post_recv(to, NULL, received, sizeof received, mr));
    assert_ok(rdma_post_send(from, NULL, sent, sizeof sent, NULL, IBV_SEND_INLINE));
    assert_int_equal(rdma_get_send_comp(from, &done), 1);
    assert_int_equal(done.status, IBV_WC_SUCCESS);
    assert_int_equal(rdma_get_recv_comp(to, &done), 1);
    assert_string_equal(received, sent);
    assert_ok(rdma_dereg_mr(mr));
}
