/* Taking packets of datagrams in. */
#include "device/diagnosis.h"
#include "multicast.h"
#include "overflow.h"
#include "ud.h"

/* Delivers or drops it; or returns false if it should wait for a receive. */
ALWAYS_INLINE bool deliver(struct native_qp *qp, const struct datagram *datagram)
{
    if (qp->base.rq->head != qp->base.rq->tail)
        place_datagram(&qp->base, datagram);
    else if (qp_awaits_receive(qp))
        return false;
    else
        qp->base.counters.drops++;
    return true;
}

static enum link_verdict execute_datagrams(struct peer *peer, struct native_qp *qp, struct packet_header header,
                                           const uint8_t *packet, size_t length, size_t *resume_at)
{
    struct grh *grh = &peer->grh;

    for (size_t at = *resume_at ? *resume_at : datagrams_start(header); at < length;) {
        struct frame frame;

        copy_untrusted(&frame, packet + at, sizeof frame);

        size_t start = payload_start(at + sizeof frame, frame.length);
        if (UNLIKELY(frame.op != FRAME_WHOLE_SEND || frame.length > EFA_DATAGRAM_BYTES ||
                     start + frame.length > length))
            return LINK_MALFORMED;

        struct datagram datagram = {header.source_qp, header.sequence, frame.value, frame.length,
                                    frame.flags,      packet + start,  grh};
        if (UNLIKELY(grh->total != VIA_DATAGRAM_HEADER + (uint32_t)frame.length))
            grh_make(grh, frame.length);
        if (UNLIKELY(!qp || !datagram_is_for(&qp->base, &datagram))) {
            if (qp && header.target_qp != VIA_GROUP_NUMBER)
                explain_stray(&qp->base, peer_describe(peer), header.source_qp, header.sequence);
            if (qp)
                qp->base.counters.drops++;
        } else if (!deliver(qp, &datagram)) {
            *resume_at = at;
            return LINK_BLOCKED;
        }
        at = start + padded(frame.length);
    }
    return LINK_CONSUMED;
}

static __attribute__((noinline)) enum link_verdict receive_for_group(struct peer *peer, struct packet_header header,
                                                                     const uint8_t *packet, size_t length)
{
    enum link_verdict verdict = LINK_CONSUMED;
    const struct group *group = group_find(peer->native, &peer->grh.path.destination);

    for (const struct membership *member = group ? LIST_FIRST(&group->members) : NULL; member && !verdict;
         member = LIST_NEXT(member, entry))
        if (!peer->nic->ports[member->qp->base.options.device].is_taken_down)
            verdict = overflow_receive(peer, member->qp, execute_datagrams, header, packet, length);
    return verdict;
}

bool datagrams_note_path(struct peer *peer, struct packet_header header, const uint8_t *packet, size_t length)
{
    if (UNLIKELY(length < datagrams_start(header) || header.attempt > PATH_AS_BEFORE))
        return false;
    if (header.attempt == PATH_GIVEN)
        copy_untrusted(&peer->received_path, packet + sizeof header, sizeof peer->received_path);
    return true;
}

enum link_verdict datagrams_receive(struct peer *peer, struct packet_header header, const uint8_t *packet,
                                    size_t length)
{
    if (UNLIKELY(!datagrams_note_path(peer, header, packet, length)))
        return LINK_MALFORMED;
    if (header.attempt == PATH_PLAIN)
        grh_set_path(
            &peer->grh,
            &(struct datagram_path){peer->info.address, peer->nic->info.address, {.hop_limit = VIA_DEFAULT_HOP_LIMIT}});
    else
        grh_set_path(&peer->grh, &peer->received_path);
    if (UNLIKELY(header.target_qp == VIA_GROUP_NUMBER))
        return receive_for_group(peer, header, packet, length);
    return overflow_receive(peer, native_find_qp(peer->native, header.target_qp), execute_datagrams, header, packet,
                            length);
}
