/* The struct transport of RC, UC, UD and XRC queue pairs. */
#include "native_qp.h"

#include "device/qp_state.h"
#include "direct.h"
#include "overflow.h"
#include "rc_completer.h"
#include "schedule.h"
#include "shared_qp.h"
#include "successor.h"
#include "unsent.h"
#include "zero_copy.h"

void qp_set_peer(struct native_qp *qp, struct peer *peer)
{
    struct peer *old = qp->peer;

    if (old) {
        LIST_REMOVE(qp, peer_entry);
        old->info.qps--;
    }
    qp->peer = peer;
    if (peer) {
        ASSERT(peer->native == native_of(qp));
        peer->references++;
        peer->info.qps++;
        LIST_INSERT_HEAD(&peer->qps, qp, peer_entry);
    }
    if (old)
        peer_release(old);
}

void qp_attach(struct native_qp *qp, struct peer *peer, uint32_t remote_number, uint32_t sequence)
{
    qp_set_peer(qp, peer);
    qp_set_remote(&qp->base, &peer->info.address, remote_number, sequence);
    direct_publish_qp(qp);
    if (peer_speaks_roce(peer))
        peer->link->transport->connect(&qp->base, &qp->base.attr);
}

static void release(struct via_qp *base, const struct wqe *wqe)
{
    zero_copy_end_request(native_qp_of(base), wqe);
}

static int connect_by_address(struct via_qp *base, const struct via_qp_attr *attr)
{
    struct native_qp *qp = native_qp_of(base);
    struct native *native = native_of(qp);
    struct peer *introduced = native->cm->find_peer(native->nic, attr), *peer = introduced;
    int error = peer ? 0 : peer_of_number(base, attr->gid_index, &attr->remote_address, attr->remote_number, &peer);

    if (error)
        return error;
    if (peer_speaks_roce(peer) && base->options.type == VIA_QP_EXTENDED)
        return via_fail(-EOPNOTSUPP, "XRC does not cross RoCE");
    qp_attach(qp, peer, attr->remote_number, attr->receive_sequence);
    if (!introduced && !peer_speaks_roce(peer))
        qp_allow_successor(qp);
    base->attr.remote_address = attr->remote_address;
    base->attr.gid_index = attr->gid_index;
    return 0;
}

static void update(struct via_qp *base)
{
    direct_publish_qp(native_qp_of(base));
}

static void halt(struct via_qp *base)
{
    struct native_qp *qp = native_qp_of(base);

    direct_publish_qp(qp);
    if (native_of(qp)->network)
        nic_end_zero_copy(base->object.nic);
    qp_unschedule(qp);
    unsent_forget_qp(qp);
    rc_end_backoff(qp);
    if (base->shared && base->attr.state == VIA_QP_ERROR && base->failure)
        shared_qp_note_event(base, base->failure - 1U);
}

static void reset(struct via_qp *base)
{
    static const uint8_t packet_kinds[] = {[VIA_QP_RELIABLE] = PACKET_REQUESTS,
                                           [VIA_QP_UNRELIABLE] = PACKET_UNRELIABLE,
                                           [VIA_QP_DATAGRAM] = PACKET_DATAGRAMS,
                                           [VIA_QP_EXTENDED] = PACKET_EXTENDED};
    struct native_qp *qp = native_qp_of(base);
    /* So that no response is accepted that was meant for it before the reset, or for an earlier owner of its number. */
    uint16_t attempt = (uint16_t)(qp->packet_kind ? qp->attempt + 1U : nic_random(base->object.nic));

    overflow_discard(qp);
    qp_set_peer(qp, NULL);
    ASSERT(!qp->has_turn && !qp->is_unsent && qp->retry != RETRY_BACKING_OFF && !qp->overflow_bytes);
    memset(base + 1, 0, sizeof *qp - sizeof *base);
    qp->packet_kind = packet_kinds[base->options.type];
    qp->attempt = attempt;
}

static struct remote describe(const struct via_qp *base)
{
    return peer_describe(native_qp_of(base)->peer);
}

const struct transport native_transport = {
    .qp_bytes = sizeof(struct native_qp),
    .transmit = batch_transmit,
    .release = release,
    .connect = connect_by_address,
    .update = update,
    .halt = halt,
    .reset = reset,
    .describe = describe,
};
