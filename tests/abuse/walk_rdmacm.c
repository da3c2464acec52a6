/* Steps of rdma_cm. All calls go to this process's own listeners, on loopback. */
#include <fcntl.h>

#include "walk.h"

static atomic_ushort ports[2]; /* the latest listener's, for connections and for datagrams; 0 once that has gone */

int destroy_rdmacm_object(enum kind kind, void *object)
{
    struct rdma_cm_id *id = object;

    if (kind == EVENT_CHANNEL) {
        rdma_destroy_event_channel(object);
        return 0;
    }
    if (id->context == id)
        ports[id->ps == RDMA_PS_UDP] = 0;
    rdma_destroy_qp(id);
    return rdma_destroy_id(id) ? errno : 0;
}

static bool works(int result)
{
    assert_true(!result || (result == -1 && errno));
    return !result;
}

static struct sockaddr *address_of(struct sockaddr_in *address, uint32_t host, uint16_t port)
{
    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = port, .sin_addr = {htobe32(host)}};
    return (struct sockaddr *)address;
}

static bool make_event_channel(void)
{
    struct rdma_event_channel *channel = rdma_create_event_channel();

    assert_ok(fcntl(channel->fd, F_SETFL, O_NONBLOCK));
    return keep(EVENT_CHANNEL, channel);
}

static bool make_id(void)
{
    struct rdma_event_channel *channel = borrow(EVENT_CHANNEL);
    struct rdma_cm_id *id;

    /* Seldom, so that there are places for those that requests bring. */
    return channel && !draw(3) && works(rdma_create_id(channel, &id, NULL, draw(4) ? RDMA_PS_TCP : RDMA_PS_UDP)) &&
           keep(ID, id);
}

static bool start_listening(void)
{
    struct rdma_cm_id *id = borrow_alone(ID);
    struct sockaddr_in address;

    if (!id || ports[id->ps == RDMA_PS_UDP] || !works(rdma_bind_addr(id, address_of(&address, INADDR_LOOPBACK, 0))))
        return false;
    id->context = id;
    if (!works(rdma_listen(id, 1)))
        return false;
    ports[id->ps == RDMA_PS_UDP] = rdma_get_src_port(id);
    return true;
}

static bool find_listener(struct rdma_cm_id *id)
{
    uint16_t port = id ? ports[id->ps == RDMA_PS_UDP] : 0;
    struct sockaddr_in address;

    return port && works(rdma_resolve_addr(id, NULL, address_of(&address, INADDR_LOOPBACK, port), PATIENCE_MS)) &&
           works(rdma_resolve_route(id, PATIENCE_MS));
}

static bool resolve(void)
{
    return find_listener(borrow(ID));
}

static bool add_qp(struct rdma_cm_id *id)
{
    struct ibv_qp_init_attr shape = draw_qp_shape(id->qp_type);
    struct ibv_pd *pd = borrow(PD);

    return pd && works(rdma_create_qp(id, pd, &shape));
}

/* Another thread may be taking the id's events meanwhile. */
static bool change_own_qp(void)
{
    struct rdma_cm_id *id = borrow_alone(ID);

    if (id && !draw(8))
        rdma_destroy_qp(id);
    return id && add_qp(id);
}

static bool greet(struct rdma_cm_id *id, int (*call)(struct rdma_cm_id *, struct rdma_conn_param *))
{
    static const uint8_t data[UINT8_MAX];
    struct rdma_conn_param terms = {.private_data = data,
                                    .private_data_len = (uint8_t)mostly(8, draw(256)),
                                    .responder_resources = 1,
                                    .initiator_depth = (uint8_t)mostly(1, draw(256)),
                                    .retry_count = 7,
                                    .rnr_retry_count = 7};

    return id && id->qp && works(call(id, draw(4) ? &terms : NULL));
}

static bool connect_id(void)
{
    return greet(borrow(ID), mostly(true, false) ? rdma_connect : rdma_accept);
}

/* Single steps would seldom get this far. */
static bool call_listener(void)
{
    struct rdma_event_channel *channel = borrow(EVENT_CHANNEL);
    struct rdma_cm_id *id;

    if (!channel || !works(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP)))
        return false;

    bool has_called = find_listener(id) && add_qp(id) && greet(id, rdma_connect);
    assert_true(has_called ? keep(ID, id) : !destroy_rdmacm_object(ID, id));
    return has_called;
}

static bool end_id(void)
{
    struct rdma_cm_id *id = borrow(ID);

    return id && works(draw(2) ? rdma_disconnect(id) : draw(2) ? rdma_reject(id, "no", 2) : rdma_establish(id));
}

static bool migrate_id(void)
{
    struct rdma_cm_id *id = borrow_alone(ID);
    struct rdma_event_channel *channel = borrow(EVENT_CHANNEL);

    return id && channel && works(rdma_migrate_id(id, channel));
}

static bool set_option(void)
{
    struct rdma_cm_id *id = borrow(ID);
    int value = (int)draw(2);

    return id && works(rdma_set_option(id, RDMA_OPTION_ID, (int)draw(5), &value, draw(2) ? 1 : sizeof value));
}

static bool use_id(void)
{
    struct rdma_cm_id *id = borrow(ID);

    return id && id->qp && (draw(2) ? post_to_qp : receive_on_qp)(id->qp);
}

/* Succeeds only if a connection has been made. */
static bool await_connection(void)
{
    struct rdma_event_channel *channel = borrow(EVENT_CHANNEL);
    struct rdma_cm_event *event;

    if (!channel || !works(rdma_get_cm_event(channel, &event)))
        return false;

    struct rdma_cm_id *id = event->id;
    enum rdma_cm_event_type type = event->event;
    bool is_connected = type == RDMA_CM_EVENT_ESTABLISHED && id->ps == RDMA_PS_TCP;
    assert_ok(rdma_ack_cm_event(event));
    if (type != RDMA_CM_EVENT_CONNECT_REQUEST)
        return is_connected;
    if (add_qp(id) && draw(4))
        greet(id, rdma_accept);
    keep(ID, id);
    return false;
}

const struct step rdmacm_steps[] = {
    STEP(make_event_channel, 1),
    STEP(make_id, 1),
    STEP(start_listening, 1),
    STEP(resolve, 3),
    STEP(change_own_qp, 4),
    STEP(connect_id, 4),
    STEP(call_listener, 1),
    STEP(end_id, 1),
    STEP(migrate_id, 1),
    STEP(set_option, 1),
    STEP(use_id, 6),
    STEP(await_connection, 6),
    {0},
};
