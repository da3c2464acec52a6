/* A link may send a long payload from the program's memory, and so save a copy. It must have let go of that memory
 * by the time that the request completes, its queue pair stops or loses a right, or its key is revoked.
 *
 * The memory may be gone when the link comes to read it. The link then marks the packet as *void*, and the peer
 * executes none of it. So such a payload has a packet to itself. */
#pragma once

#include "peer.h"

/* Whether a payload of that length is likely to be sent in place. Unreliable requests complete without the peer's word,
 * and taps read the packet. */
static inline bool zero_copy_applies(const struct native_qp *qp, const struct peer *peer, uint32_t length)
{
    return length >= LINK_ZERO_COPY_MIN && !qp->base.is_unusual && peer->ops->zero_copy;
}

/* Instead of copying `length` bytes of a request at `place`, in a packet. False if they must be copied after all. */
bool zero_copy_request(struct native_qp *qp, void *place, const struct wqe *wqe, struct walk from, uint32_t length);
/* The same for the data that answers a read. `peer` is the one that asked, which need not be the one that the queue
 * pair sends to: two NICs may have several channels. */
bool zero_copy_read(struct peer *peer, void *place, const struct mkey *mkey, struct iovec data);
/* Before any other request of the peer's is executed: it may change that data, or tell the program that it is free. */
void zero_copy_end_reads(struct peer *peer);
/* Has the link let go of a request's memory. */
void zero_copy_end_request(struct native_qp *qp, const struct wqe *wqe);
/* The link's void_packet(). */
size_t packet_make_void(void *packet, size_t length);
