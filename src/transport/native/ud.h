/* Unreliable datagrams. Each may go to another peer, so these queue pairs wait in a list of the engine's. */
#pragma once

#include "peer.h"

/* Returns whether anything moved. */
bool datagrams_send(struct native_qp *qp);
/* The same, for a queue pair that has just been given requests. */
void datagrams_transmit(struct native_qp *qp);
void datagrams_queue(struct native_qp *qp);
void datagrams_unqueue(struct native_qp *qp);
/* For a peer that has lost its channel, or is about to be freed. */
void datagrams_forget_peer(const struct peer *peer);

/* For each PACKET_DATAGRAMS, even one that is dropped. False if it is malformed. */
bool datagrams_note_path(struct peer *peer, struct packet_header header, const uint8_t *packet, size_t length);
enum link_verdict datagrams_receive(struct peer *peer, struct packet_header header, const uint8_t *packet,
                                    size_t length);
