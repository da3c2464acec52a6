/* One side of a test: its NIC, and its conversation with the other side. */
#include "harness.h"

#include <fcntl.h>
#include <sys/socket.h>

static bool is_alone(const struct side *side)
{
    return side->requester && side->target;
}

/* Each NIC maps a ring at an address of its own, so ThreadSanitizer cannot see that the ring orders our NIC's accesses
 * to a buffer against the other side's word. Taking the NIC's lock shows it the same order. */
static void show_order_to_tsan(struct side *side)
{
    if (UNDER_TSAN && side->nic)
        via_nic_peers(side->nic, NULL, 0);
}

void tell(struct side *side, const void *bytes, size_t length)
{
    show_order_to_tsan(side);
    if (send(side->socket, bytes, length, MSG_NOSIGNAL) != (ssize_t)length)
        fail_at(HERE, "the other side has left");
}

bool has_word(struct side *side)
{
    return is_readable(side->socket, 0);
}

void hear(struct side *side, void *bytes, size_t length)
{
    while (side->manner != MANNER_ASLEEP && !has_word(side))
        for (int i = 0; side->manner == MANNER_POLLING && side->nic && i < 16; i++)
            assert_no_completion(side->idle_cq);
    ssize_t heard = recv(side->socket, bytes, length, MSG_TRUNC);
    if (heard != (ssize_t)length)
        fail_at(HERE, heard > 0 ? "the sides are out of step" : "the other side has left");
    show_order_to_tsan(side);
}

void swap(struct side *side, void *bytes, size_t length)
{
    if (is_alone(side))
        return;
    tell(side, bytes, length);
    hear(side, bytes, length);
}

uint64_t swap_value(struct side *side, uint64_t value)
{
    swap(side, &value, sizeof value);
    return value;
}

void meet(struct side *side)
{
    swap(side, &(char){0}, 1);
}

static void queue_event(const struct via_event *event, void *context)
{
    const struct side *side = context;
    /* The pipe fills up only in a test that takes no interest in events. */
    if (write(side->events[1], event, sizeof *event) < 0)
        assert_int_equal(errno, EAGAIN);
}

bool has_event(struct side *side, int timeout_ms)
{
    return is_readable(side->events[0], timeout_ms);
}

struct via_event next_event(struct side *side)
{
    struct via_event event;
    if (!has_event(side, PATIENCE_MS))
        fail_at(HERE, "no event came");
    assert_returns(read(side->events[0], &event, sizeof event), sizeof event);
    assert_true(event.reason && *event.reason);
    return event;
}

void expect_event(struct side *side, enum via_event_kind kind, struct via_qp *qp)
{
    struct via_event event = next_event(side);
    if (event.kind != kind || event.qp != qp)
        fail_at(HERE, "expected event %d of %p, but got %d of %p: %s", kind, (void *)qp, event.kind, (void *)event.qp,
                event.reason);
    if (qp) {
        assert_int_equal(query(qp).attr.state, VIA_QP_ERROR);
        assert_non_null(query(qp).reason);
    }
}

struct via_cq *new_cq(struct side *side, struct via_cq_options options)
{
    struct via_cq *cq = NULL;
    assert_ok(via_cq_create(side->nic, &options, &cq));
    return cq;
}

struct via_qp *new_qp(struct side *side, struct via_qp_options options)
{
    struct via_qp *qp = NULL;
    if (!options.send_cq)
        options.send_cq = side->cq;
    if (!options.access)
        options.access = REMOTE_RIGHTS;
    assert_ok(via_qp_create(side->domain, &options, &qp));
    return qp;
}

struct via_qp *connect_qp(struct side *side, struct via_qp *qp)
{
    struct via_blob blob;
    assert_ok(via_qp_export(qp, &blob));
    swap(side, &blob, sizeof blob);
    assert_ok(via_qp_import(qp, &blob));
    meet(side);
    return qp;
}

void replace_qp(struct side *side, struct via_qp_options options)
{
    struct via_qp *old = side->qp;
    side->qp = connect_qp(side, new_qp(side, options));
    assert_ok(via_qp_destroy(old));
}

struct via_qp_info query(struct via_qp *qp)
{
    struct via_qp_info info;
    assert_ok(via_qp_query(qp, &info));
    return info;
}

void move_to(struct via_qp *qp, enum via_qp_state state)
{
    assert_ok(via_qp_modify(qp, &(struct via_qp_attr){.state = state}, VIA_QP_STATE));
}

void set_retries(struct via_qp *qp, uint32_t count, uint32_t timeout_us)
{
    struct via_qp_attr attr = {.retry_count = count, .retry_timeout_us = timeout_us};
    assert_ok(via_qp_modify(qp, &attr, VIA_QP_RETRY_COUNT | VIA_QP_RETRY_TIMEOUT));
}

void ready_by_hand(struct via_qp *qp, struct via_qp_attr attr)
{
    attr.state = VIA_QP_RECEIVING;
    assert_ok(via_qp_modify(qp, &attr, VIA_QP_STATE | VIA_QP_REMOTE));
    attr.state = VIA_QP_READY;
    assert_ok(via_qp_modify(qp, &attr, VIA_QP_STATE | VIA_QP_SEND_SEQUENCE));
}

struct via_listener *new_listener(struct side *side, struct via_listener_options options)
{
    struct via_listener *listener = NULL;
    assert_ok(via_listener_create(side->nic, &options, &listener));
    assert_int_not_equal(via_listener_port(listener), 0);
    return listener;
}

struct via_qp *dial_new_qp(struct side *side, struct via_dial dial)
{
    struct via_qp *qp = new_qp(side, (struct via_qp_options){0});
    assert_ok(via_qp_dial(qp, &dial));
    return qp;
}

struct via_call *next_call(struct via_listener *listener)
{
    struct via_call *call = NULL;
    assert_ok(via_listener_wait(listener, PATIENCE_MS, &call, NULL));
    return call;
}

struct via_peer_info only_peer(struct side *side)
{
    struct via_peer_info peer;
    assert_returns(via_nic_peers(side->nic, &peer, 1), 1);
    return peer;
}

void side_open_nic(struct side *side)
{
    side->allocations = NULL;
    assert_ok(pipe2(side->events, O_CLOEXEC | O_NONBLOCK));
    assert_ok(via_nic_open(NULL, &side->nic));
    assert_ok(via_nic_on_event(side->nic, queue_event, side));
    assert_ok(via_domain_create(side->nic, &side->domain));
    assert_ok(via_cq_create(side->nic, NULL, &side->cq));
    side->idle_cq = new_cq(side, (struct via_cq_options){.depth = 1});
}

void side_open(struct side *side)
{
    struct via_nic_info info;
    side_open_nic(side);
    assert_ok(via_nic_query(side->nic, &info));
    swap(side, &info.address, sizeof info.address);
    via_address_format(&info.address, side->peer_host);
    side->peer_pid = (pid_t)swap_value(side, (uint64_t)getpid());
    side->qp = connect_qp(side, new_qp(side, (struct via_qp_options){0}));
}

void side_close(struct side *side)
{
    assert_ok(via_nic_close(side->nic));
    side->nic = NULL;
    free_memory(side);
    close(side->events[0]);
    close(side->events[1]);
}
