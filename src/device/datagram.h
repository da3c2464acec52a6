/* Placing a datagram, on any transport, behind the header that a card would show. */
#pragma once

#include "domain.h"
#include "placement.h"

/* What goes before a datagram in its receive. Verbs calls it a global route header, even where it is IP's. */
struct grh {
    struct datagram_path path;
    uint8_t bytes[VIA_DATAGRAM_HEADER];
    uint32_t total; /* with the datagram that it was made for; 0 before that */
    unsigned flags; /* for the completion */
};

struct datagram {
    uint32_t source_number, qkey, immediate, length;
    unsigned flags;
    const uint8_t *payload;
    const struct grh *grh;
};

/* Fills in the header from grh->path, for a datagram of that length. */
void grh_make(struct grh *grh, uint32_t length);
bool datagram_scatter(struct dma *dma, const struct via_piece *pieces, const struct grh *grh, const uint8_t *payload);

ALWAYS_INLINE void grh_set_path(struct grh *grh, const struct datagram_path *path)
{
    if (UNLIKELY(memcmp(path, &grh->path, sizeof *path))) {
        grh->path = *path;
        grh->total = 0;
    }
}

ALWAYS_INLINE bool datagram_is_for(const struct via_qp *qp, const struct datagram *datagram)
{
    return qp->options.type == VIA_QP_DATAGRAM && qp_is_connected(qp) && qp->attr.qkey == datagram->qkey;
}

/* Usually with one access for the header and the payload. */
ALWAYS_INLINE bool copy_datagram(struct dma *dma, const struct via_piece *pieces, const struct datagram *datagram)
{
    const struct grh *grh = datagram->grh;
    uint8_t *to = pieces->address;

    if (UNLIKELY(pieces->length < grh->total || !accessor_enter_quickly(&dma->accessor) ||
                 !copy_in_place(&dma->accessor, to, grh->bytes, sizeof grh->bytes, 0) ||
                 !copy_in_place(&dma->accessor, to + sizeof grh->bytes, datagram->payload, datagram->length, 0))) {
        accessor_leave(&dma->accessor);
        return datagram_scatter(dma, pieces, grh, datagram->payload);
    }
    accessor_leave(&dma->accessor);
    return true;
}

/* The queue pair must have a receive. */
ALWAYS_INLINE void place_datagram(struct via_qp *qp, const struct datagram *datagram)
{
    const struct posted_receive *receive = receive_at(qp->rq, qp->rq->head);
    const struct grh *grh = datagram->grh;
    const struct via_piece *pieces = receive_pieces(qp, receive, grh->total);

    if (UNLIKELY(!pieces))
        return;
    if (UNLIKELY(!copy_datagram(qp_dma(qp), pieces, datagram))) {
        qp_fail_receive(qp, grh->total);
        return;
    }
    receive_take(qp->rq);
    qp->counters.requests_served++;
    qp->counters.served_bytes += datagram->length;

    uint16_t source_lid = grh->path.fields.source_lid;
    if (UNLIKELY(grh->path.fields.header_kind == VIA_KIND_NUMBERED))
        source_lid = domain_name_source(qp->domain, address_table_hear(&qp->object.nic->addresses, &grh->path.source));

    unsigned flags = grh->flags | (datagram->flags & (VIA_IMMEDIATE | VIA_SOLICITED));
    qp_complete_receive(
        qp, (struct via_completion){.id = receive->id,
                                    .op = VIA_OP_RECEIVE,
                                    .flags = flags,
                                    .length = grh->total,
                                    .immediate = datagram->immediate,
                                    .source_number = datagram->source_number,
                                    .source_lid = source_lid,
                                    .service_level = (uint16_t)(grh->path.fields.flow >> SERVICE_LEVEL_AT)});
}
