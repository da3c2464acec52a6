#include "known_peers.h"

#include <stdlib.h>

struct peer *known_peers_add(struct native_qp *qp, uint32_t gid_index, const struct via_address *address, uint16_t slot)
{
    struct native *native = native_of(qp);
    struct peer *peer;

    int error = peer_of_number(&qp->base, gid_index, address, (uint32_t)slot << native->nic->qp_index_bits, &peer);
    if (error)
        return NULL;
    if (!native->known_peers)
        native->known_peers = calloc(KNOWN_PEER_BUCKETS, sizeof(struct known_peer *));

    struct known_peer *known = native->known_peers ? malloc(sizeof *known) : NULL;
    if (known) {
        struct known_peer **bucket = &native->known_peers[known_peer_bucket(address, slot)];

        *known =
            (struct known_peer){*qp_gid(&qp->base, gid_index), *address, slot, qp->base.options.device, peer, *bucket};
        *bucket = known;
    }
    return peer;
}

void known_peers_forget(const struct peer *peer)
{
    struct known_peer **table = peer->native->known_peers;

    for (int i = 0; table && i < KNOWN_PEER_BUCKETS; i++)
        for (struct known_peer **place = &table[i], *known; (known = *place);) {
            if (known->peer == peer) {
                *place = known->next;
                free(known);
            } else {
                place = &known->next;
            }
        }
}
