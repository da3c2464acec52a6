/* Checks the packets that arrive, and hands each to its queue pair or to the connection manager. */
#include "checksum.h"
#include "roce.h"

enum { ECN_MARKED = 3 };

static void take_connected(struct roce_link *link, const struct roce_arrival *arrival, const struct roce_packet *packet)
{
    struct via_qp *base = qp_find(link->nic, packet->target_qp);

    if (!base || base->transport != &roce_transport || !qp_is_connected(base))
        return;

    struct roce_qp *qp = roce_qp_of(base);
    if (!address_equals(&arrival->source, &qp->channel->address) ||
        (packet->transport != ROCE_CONGESTION && packet->transport != roce_begin(qp, 0).opcode))
        return;
    qp->native.peer->info.counters.packets_received++;
    qp->native.peer->info.counters.bytes_received += arrival->length;
    qp->channel->base.statistics.datagrams_received++;
    if (UNLIKELY(!qp->responder.has_heard)) {
        qp->responder.has_heard = true;
        roce_confirm(link, qp->channel, base->number);
    }
    if (UNLIKELY(base->attr.state == VIA_QP_RECEIVING))
        qp_establish(base);
    if (UNLIKELY((arrival->traffic_class & ECN_MARKED) == ECN_MARKED) && packet->length &&
        packet->transport != ROCE_CONGESTION)
        roce_note_congestion(qp);
    if (UNLIKELY(packet->transport == ROCE_CONGESTION))
        roce_slow_down(qp);
    else if (packet->is_response)
        roce_take_response(qp, packet);
    else
        roce_take_request(qp, packet);
}

static void take_packet(struct roce_link *link, const struct roce_arrival *arrival, const struct roce_packet *packet)
{
    if (packet->transport == ROCE_UD && packet->target_qp == ROCE_MANAGEMENT_QP) {
        if (packet->qkey == ROCE_MANAGEMENT_QKEY)
            roce_take_mad(link, arrival, packet);
    } else if (!arrival->passed_on_by) {
        (packet->transport == ROCE_UD ? roce_take_datagram : take_connected)(link, arrival, packet);
    }
}

void roce_take_late(struct link *base, const struct roce_arrival *arrival)
{
    struct roce_packet packet;

    if (roce_parse(arrival->bytes, arrival->length, &packet))
        take_packet(roce_link_of(base), arrival, &packet);
    roce_link_of(base)->is_active = base->warm = true;
}

/* What this NIC has passed on to itself was shown before. */
static bool is_taken_by_tap(struct roce_link *link, const struct roce_arrival *arrival)
{
    return UNLIKELY(link->nic->taps) && arrival->passed_on_by != link->base.slot &&
           taps_run(link->nic, &(struct tap_event){TAP_ROCE_ARRIVAL, .arrival = arrival})->is_taken;
}

size_t roce_take_batches(struct roce_link *link, const struct roce_arrival *batches, size_t count)
{
    size_t packets = 0;

    for (size_t i = 0; i < count; i++) {
        const struct roce_arrival *batch = &batches[i];
        struct roce_arrival arrival = *batch;
        struct roce_packet packet;

        for (uint32_t at = 0; at < batch->length; at += arrival.length, arrival.id++, packets++) {
            arrival.bytes = batch->bytes + at;
            arrival.length = (uint32_t)least(batch->length - at, batch->packet_bytes);
            if (arrival.length <= ROCE_PACKET_BYTES && roce_parse(arrival.bytes, arrival.length, &packet) &&
                roce_is_intact(&arrival, &link->address) && !is_taken_by_tap(link, &arrival))
                take_packet(link, &arrival, &packet);
        }
    }
    return packets;
}
