/* Connecting by listen and dial. The caller sends CALL, and gets ACCEPT or REJECT; either side ends with HANG_UP. */
#ifndef VIADUCT_CONNECTION_H
#define VIADUCT_CONNECTION_H

#include "qp.h"

/* A name that this NIC holds, for a listener or for a peer-to-peer dial. */
struct claim {
    struct link_service service;
    void *handle, *network_handle; /* the links'; NULL when not held */
};

/* control.c. Control messages go in the response lane, behind the acknowledgements there. */
int greeting_check(const void *greeting, size_t length);
/* A message from `qp`, or from no queue pair, in answer to one whose header was `cause`, or to none. */
struct control control_make(enum control_type type, const struct via_qp *qp, const struct packet_header *cause);
void control_set_greeting(struct control *message, const void *greeting, size_t length);
void control_get_greeting(const struct control *message, struct via_greeting *greeting);
int control_send(struct peer *peer, const struct control *message);
enum link_verdict control_receive(struct peer *peer, const void *packet, size_t length);
/* Sends any reply that is owed, and then the letters. Returns how many bytes of those went. */
size_t letters_send(struct peer *peer);
void letters_drop(struct peer *peer);
/* Takes an idle queue pair to READY, with the sender of a CALL or an ACCEPT. */
void connection_begin(struct via_qp *qp, struct peer *peer, const struct control *message);
/* Ends it from our side, or from the peer's. Both do nothing unless connection_begin() was used. */
void connection_end(struct via_qp *qp);
void connection_lost(struct via_qp *qp, const char *reason);

/* listener.c */
int claim_take(struct via_nic *nic, struct claim *claim);
void claim_drop(struct via_nic *nic, struct claim *claim);
void listeners_take_call(struct peer *peer, const struct control *message);
void listener_count_out(struct via_listener *listener);
/* Forgets the call from the sender of `header`; or with NULL, all calls from `peer`. */
void calls_abandon(struct peer *peer, const struct packet_header *header);

/* dial.c */
bool dial_is_pending(const struct via_qp *qp);
void dial_found(struct link_host *host, uint64_t ticket, const struct link_address *address, int error,
                const char *reason);
/* Returns whether a dial was waiting for this ACCEPT or REJECT. */
bool dial_take_answer(struct via_qp *qp, struct peer *peer, const struct control *answer);
/* Pairs a peer-to-peer dial with this CALL, if one waits for it. If none does, the caller just keeps waiting. */
void dials_take_call(struct peer *peer, const struct control *call);
void dials_lose_peer(struct peer *peer);
void dials_move(struct peer *from, struct peer *to);
/* Ends an attempt that is under way. */
void dial_abort(struct via_qp *qp);
void dial_discard(struct via_qp *qp);

#endif
