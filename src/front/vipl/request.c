/* The client's side, and both sides of peer to peer: a VI is pending while its queue pair dials. */
#include "greeting.h"

bool vi_is_mismatched(const struct vi *vi, struct via_qp *qp)
{
    struct via_greeting answer;
    struct greeting greeting;

    return !via_qp_dial_wait(qp, 0, &answer) && (!greeting_read(&answer, &greeting) || greeting_compare(vi, &greeting));
}

static VIP_RETURN outcome_of(struct vi *vi)
{
    struct via_greeting answer;
    struct greeting greeting;
    int error = via_qp_dial_wait(vi->qp, 0, &answer);

    if (error == -ETIMEDOUT)
        return read_clock_ns(CLOCK_MONOTONIC) < vi->deadline_ns ? VIP_NOT_DONE : VIP_TIMEOUT;
    if (error)
        return result_of(error);
    if (!greeting_read(&answer, &greeting))
        return REFUSE(VIP_REJECT, "the other end is not a VI");
    vi->remote = greeting_attributes(&greeting);
    return greeting_match(vi, &greeting);
}

/* A refusal leaves the queue pair as it was. */
static bool is_untouched(const struct vi *vi, VIP_RETURN outcome)
{
    struct via_qp_info info;

    return outcome != VIP_TIMEOUT && !via_qp_query(vi->qp, &info) && info.attr.state == VIA_QP_IDLE;
}

void vi_update_pending(struct vi *vi)
{
    if (vi->state != VIP_STATE_CONNECT_PENDING)
        return;

    VIP_RETURN outcome = outcome_of(vi);
    /* A failure replaces the queue pair, so it is left to any thread that waits on that. */
    if (outcome == VIP_NOT_DONE || (outcome && vi->has_dial_waiter))
        return;
    vi->outcome = outcome;
    vi->state = outcome && is_untouched(vi, outcome) ? VIP_STATE_IDLE : VIP_STATE_CONNECTED;
    if (outcome && vi->state != VIP_STATE_IDLE && vi_renew(vi, &vi->attributes, vi->tag))
        vi_break(vi, vi->qp);
    nic_wake_sleepers(vi->nic);
}

struct peer_name {
    struct via_address host;
    uint8_t discriminator[DISCRIMINATOR_MAX];
};

/* Peers pair by their hosts too, since all the ranks of a job may use one discriminator. */
static struct via_name name_peer(struct peer_name *name, const struct via_address *host, struct via_name discriminator)
{
    name->host = *host;
    memcpy(name->discriminator, discriminator.bytes, discriminator.length);
    return (struct via_name){name, sizeof name->host + discriminator.length};
}

static VIP_RETURN start(struct vi *vi, const VIP_NET_ADDRESS *local, const VIP_NET_ADDRESS *remote,
                        VIP_ULONG timeout_ms, bool is_peer)
{
    struct via_address own_host, host;
    struct via_name own_discriminator = {0};
    struct via_dial dial = {0};
    struct peer_name names[2];
    char text[VIA_ADDRESS_TEXT_MAX];
    int cancellable;
    VIP_RETURN result = timeout_ms ? fault_in(current_call) : REFUSE(VIP_INVALID_PARAMETER, "the timeout is 0");

    if (result || (result = local_address_read(vi->nic, local, &own_host, &own_discriminator)) ||
        (result = address_read(remote, &host, &dial.name)) || (result = check_idle(vi)))
        return result;

    struct greeting greeting = greeting_make(vi, own_discriminator);
    dial.host = via_address_format(&host, text);
    dial.greeting = &greeting;
    dial.greeting_length = sizeof greeting;
    if (is_peer) {
        /* Within a host, any of its addresses will do for either side. */
        if (is_this_host(vi->nic, &host))
            host = own_host = (struct via_address){0};
        dial.name = name_peer(&names[0], &host, dial.name);
        dial.own_name = name_peer(&names[1], &own_host, own_discriminator);
    }
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
    result = result_of(via_qp_dial(vi->qp, &dial));
    pthread_setcancelstate(cancellable, NULL);
    if (result)
        return result;
    vi->state = VIP_STATE_CONNECT_PENDING;
    vi->deadline_ns = deadline_after(timeout_ms);
    vi->is_peer = is_peer;
    return VIP_SUCCESS;
}

static void await_dial(void *argument)
{
    const struct vi *vi = argument;

    via_qp_dial_wait(vi->qp, timeout_until(vi->deadline_ns), NULL);
}

static void end_dial_wait(void *argument)
{
    struct vi *vi = argument;

    vi->has_dial_waiter = false;
    nic_wake_sleepers(vi->nic);
}

static VIP_RETURN look(struct vi *vi, VIP_VI_ATTRIBUTES *remote)
{
    vi_update_pending(vi);
    if (vi->state == VIP_STATE_CONNECT_PENDING)
        return VIP_NOT_DONE;
    if (!vi->outcome && remote)
        *remote = vi->remote;
    return vi->outcome;
}

static VIP_RETURN await_outcome(struct vi *vi, VIP_VI_ATTRIBUTES *remote)
{
    struct nic *nic = vi->nic;
    VIP_VI_HANDLE handle = vi->handle;
    VIP_RETURN result;

    while ((result = look(vi, remote)) == VIP_NOT_DONE) {
        if (vi->has_dial_waiter) {
            nic_sleep(nic, WAIT_NEVER);
        } else {
            vi->has_dial_waiter = true;
            nic_block(nic, await_dial, end_dial_wait, vi);
        }
        if (!handle_find(nic, handle, KIND_VI))
            return VIP_INVALID_PARAMETER;
    }
    return result;
}

VIP_RETURN VipConnectRequest(VIP_VI_HANDLE handle, VIP_NET_ADDRESS *local, VIP_NET_ADDRESS *remote,
                             VIP_ULONG timeout_ms, VIP_VI_ATTRIBUTES *attributes)
{
    struct vi *vi = enter(handle, KIND_VI, __func__);

    if (!vi)
        return VIP_INVALID_PARAMETER;

    uint64_t deadline_ns = deadline_after(timeout_ms);
    VIP_RETURN result;

    /* The native NIC gives up on a silent host sooner than the program may want to. */
    while (!(result = start(vi, local, remote, timeout_ms, false))) {
        vi->deadline_ns = deadline_ns;
        result = await_outcome(vi, attributes);
        if (result != VIP_TIMEOUT || read_clock_ns(CLOCK_MONOTONIC) >= deadline_ns)
            break;
    }
    return leave(handle, result);
}

VIP_RETURN VipConnectPeerRequest(VIP_VI_HANDLE handle, VIP_NET_ADDRESS *local, VIP_NET_ADDRESS *remote,
                                 VIP_ULONG timeout_ms)
{
    struct vi *vi = enter(handle, KIND_VI, __func__);

    return vi ? leave(handle, start(vi, local, remote, timeout_ms, true)) : VIP_INVALID_PARAMETER;
}

static VIP_RETURN refuse_no_peer(void)
{
    return REFUSE(VIP_INVALID_STATE, "the VI has made no VipConnectPeerRequest");
}

VIP_RETURN VipConnectPeerDone(VIP_VI_HANDLE handle, VIP_VI_ATTRIBUTES *attributes)
{
    struct vi *vi = enter(handle, KIND_VI, __func__);

    return vi ? leave(handle, vi->is_peer ? look(vi, attributes) : refuse_no_peer()) : VIP_INVALID_PARAMETER;
}

VIP_RETURN VipConnectPeerWait(VIP_VI_HANDLE handle, VIP_VI_ATTRIBUTES *attributes)
{
    struct vi *vi = enter(handle, KIND_VI, __func__);

    return vi ? leave(handle, vi->is_peer ? await_outcome(vi, attributes) : refuse_no_peer()) : VIP_INVALID_PARAMETER;
}
