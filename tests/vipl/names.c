/* The native API's names, as far as VIPL does not reach them; and where the two APIs meet. */
#include <errno.h>
#include <viaduct.h>

#include "fixture.h"

struct native {
    struct via_nic *nic;
    struct via_qp *qps[2];
    char peer[VIA_ADDRESS_TEXT_MAX];
};

static struct native open_native(const struct end *end)
{
    struct native native;
    struct via_address peer;
    struct via_domain *domain;
    struct via_cq *cq;

    memcpy(&peer, end->other->host, sizeof peer);
    via_address_format(&peer, native.peer);
    OK(via_nic_open(NULL, &native.nic));
    OK(via_domain_create(native.nic, &domain));
    OK(via_cq_create(native.nic, NULL, &cq));
    for (size_t i = 0; i < COUNT(native.qps); i++)
        OK(via_qp_create(domain, &(struct via_qp_options){.send_cq = cq}, &native.qps[i]));
    return native;
}

static int dial(const struct native *native, size_t which, struct via_name name, uint32_t patience_ms)
{
    OK(via_qp_dial(native->qps[which], &(struct via_dial){native->peer, .name = name, .patience_ms = patience_ms}));
    return via_qp_dial_wait(native->qps[which], PATIENCE_MS, NULL);
}

static void native_names(struct end *end)
{
    struct native native = open_native(end);
    pid_t bytes[1000] = {[999] = getpid()};
    struct via_name name = {bytes, sizeof bytes};
    struct via_listener_options options = {.name = name, .max_connections = 1, .port = 7};
    struct via_listener *listener;
    struct via_call *call;

    assert_int_equal(via_listener_create(native.nic, &options, &listener), -EINVAL);
    assert_int_equal(via_qp_dial(native.qps[0], &(struct via_dial){.port = 7, .name = name}), -EINVAL);
    assert_int_equal(via_qp_dial(native.qps[0], &(struct via_dial){.port = 7, .own_name = name}), -EINVAL);
    assert_int_equal(via_qp_dial(native.qps[0], &(struct via_dial){.own_name = name}), -EINVAL);
    options.port = 0;
    if (end->is_server) {
        OK(via_listener_create(native.nic, &options, &listener));
        OK(via_listener_wait(listener, PATIENCE_MS, &call, NULL));
        OK(via_call_accept(call, native.qps[0], NULL, 0));
    } else {
        OK(dial(&native, 0, name, PATIENCE_MS));
        assert_int_equal(dial(&native, 1, name, 0), -ECONNREFUSED); /* it is full */
    }
    meet(end);
    OK(via_nic_close(native.nic));
}

static void a_wait_turns_away_what_is_no_vi(struct end *end)
{
    if (!end->is_server) {
        struct native native = open_native(end);
        union address address = address_of(end->other, 0);

        assert_int_equal(dial(&native, 0, (struct via_name){address.discriminator, address.lengths[1]}, PATIENCE_MS),
                         -ECONNABORTED);
        OK(via_nic_close(native.nic));
    }
    exchange(end, connected_vi(end, RELIABLE));
}

const struct test name_tests[] = {
    {"native_names", native_names},
    {"a_wait_turns_away_what_is_no_vi", a_wait_turns_away_what_is_no_vi},
    {0},
};
