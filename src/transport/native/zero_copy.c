/* Only plain regions are sent in place: a window's key ends with no copying out. */
#include "zero_copy.h"

#include "device/region.h"

static bool zero_copy(struct peer *peer, enum link_lane lane, void *place, struct iovec bytes, uint32_t key,
                      const void *owner)
{
    struct link_zero_copy reference = {bytes.iov_base, bytes.iov_len, umem_of_key(peer->nic, key), owner};

    /* Only a guess, without the accessor. The link finds out for itself. */
    return !reference.umem->has_changed && peer->ops->zero_copy(peer->channel, lane, place, &reference);
}

static void copy_out(const struct peer *peer, const void *owner)
{
    if (peer->channel && peer->channel->link->ops->copy_out)
        peer->channel->link->ops->copy_out(peer->channel, owner);
}

bool zero_copy_request(struct native_qp *qp, void *place, const struct wqe *wqe, struct walk from, uint32_t length)
{
    bool is_plain = from.piece == wqe->pieces && !(wqe->flags & VIA_INLINE);
    struct iovec run = walk_next(&from, length);

    return is_plain && run.iov_len == length && zero_copy(qp->peer, LANE_REQUEST, place, run, from.piece->key, wqe);
}

void zero_copy_end_request(struct native_qp *qp, const struct wqe *wqe)
{
    if (qp->peer)
        copy_out(qp->peer, wqe);
}

bool zero_copy_read(struct peer *peer, void *place, const struct mkey *mkey, struct iovec data)
{
    if (!(mkey->access & MKEY_PLAIN) || !zero_copy(peer, LANE_RESPONSE, place, data, mkey->key, peer))
        return false;
    peer->has_zero_copy_reads = true;
    return true;
}

void zero_copy_end_reads(struct peer *peer)
{
    copy_out(peer, peer);
    peer->has_zero_copy_reads = false;
}

/* The header stays, since it may acknowledge or be answered; and a response's first frame says whose data it was. */
size_t packet_make_void(void *packet, size_t length)
{
    struct packet_header *header = packet;
    struct frame *first = (struct frame *)(header + 1);

    if (length < sizeof *header + sizeof *first)
        return length;
    if (header->kind != PACKET_RESPONSES && header->kind != PACKET_REQUESTS && header->kind != PACKET_EXTENDED)
        return 0;
    first += header->kind == PACKET_EXTENDED && length >= sizeof *header + 2 * sizeof *first;
    *first = (struct frame){.op = FRAME_VOID, .value = first->value};
    return (size_t)((uint8_t *)(first + 1) - (uint8_t *)packet);
}
