/* The responder's answers. One response covers as many of a queue pair's requests as arrive together.
 *
 * In a conversation, a bare acknowledgement would cost as much as the message that the program is about to send back.
 * So it is held until then, or until the next pass, and rides in that message. Meanwhile it lies in the link's mailbox,
 * where the peer finds it if we exit or stall. */
#pragma once

#include "peer.h"

/* Makes sure of `needed` more bytes, or else starts a packet with about `wanted`. Returns how many there are. */
size_t response_make_room(struct peer *peer, size_t needed, size_t wanted);
/* Returns where the frame's payload goes. */
uint8_t *response_add(struct response *response, struct frame frame);
/* Ends the response with a NAK. `qp` is NULL if there is no such queue pair. */
__attribute__((cold)) void response_refuse(struct peer *peer, struct via_qp *qp, enum nak nak);
/* Commits what is owed, unless the lane is full. */
bool response_send(struct peer *peer);
/* The same, and flushes; or else leaves it to the backlog. */
void response_settle(struct peer *peer);
/* The link's paused(). */
void response_pause(struct link_channel *channel);
