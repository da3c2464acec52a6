/* The caller's side, until it has an answer: finding the listener's NIC, and trying again. */
#pragma once

#include "call.h"

/* Checks a request, and reads its host. Needs no lock. */
int dial_parse(const struct via_dial *dial, struct via_address *address);
/* Unless it fails, the outcome comes to the call's owner, perhaps at once. */
int dial_start(struct via_call *call, const struct via_dial *dial, struct via_address address);
void dial_found(struct link_host *host, uint64_t ticket, const struct link_address *address, int error,
                const char *reason);
void dial_search(struct via_call *call);
/* The listener was not where we looked. */
void dial_miss(struct via_call *call, int error, const char *reason);
/* The same, from a rejection. */
void dial_refused(struct via_call *call, const struct control *message);
/* Peer to peer, the other side's REQ has come. */
void dial_take_crossing(struct via_call *call, struct peer *peer, const struct control *message);
void dials_forget_peer(struct peer *peer);
