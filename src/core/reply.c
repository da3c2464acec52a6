/* The responder's answers. One reply covers as many of a queue pair's requests as arrive together.
 *
 * In a conversation, a bare acknowledgement would cost as much as the message that the program is about to send back.
 * So it is held until then, or until the next pass, and rides in that message. Meanwhile it lies in the link's note,
 * where the peer finds it if we exit or stall. */
#include "qp.h"

static void commit(struct peer *peer)
{
    struct reply *reply = &peer->reply;

    memcpy(reply->packet, &reply->header, sizeof reply->header);
    peer_commit(peer, LANE_RESPONSE, reply->used);
    reply->packet = NULL;
    reply->unflushed = true;
}

/* Makes sure of `needed` more bytes, or else starts a packet with about `wanted`. Returns how many there are. */
size_t reply_make_room(struct peer *peer, size_t needed, size_t wanted)
{
    struct reply *reply = &peer->reply;

    if (reply->packet && reply->room - reply->used >= needed)
        return reply->room - reply->used;
    if (reply->packet)
        commit(peer);
    reply->used = sizeof reply->header;
    reply->room = reply->used + wanted;
    reply->packet = peer->ops->reserve(peer->channel, LANE_RESPONSE, &reply->room, needed);
    return reply->packet ? reply->room - reply->used : 0;
}

uint8_t *reply_add(struct reply *reply, struct frame frame)
{
    size_t start = payload_start(reply->used + sizeof frame, frame.length);

    memcpy(reply->packet + reply->used, &frame, sizeof frame);
    reply->used = start + padded(frame.length);
    return reply->packet + start;
}

bool reply_send(struct peer *peer)
{
    struct reply *reply = &peer->reply;

    if (!reply->packet || reply->refusal.op) {
        if (!reply_make_room(peer, sizeof reply->refusal, sizeof reply->refusal))
            return false;
        if (reply->refusal.op)
            reply_add(reply, reply->refusal);
    }
    commit(peer);
    reply->refusal.op = 0;
    reply->owed = false;
    return true;
}

static bool leave_note(struct peer *peer, bool conversing)
{
    const struct packet_header *header = &peer->reply.header;

    return peer->ops->note &&
           peer->ops->note(peer->channel, note_pack(header->target_qp, header->attempt, header->sequence), conversing);
}

void reply_settle(struct peer *peer)
{
    struct reply *reply = &peer->reply;

    if (peer->nic->holding == peer)
        peer->nic->holding = NULL;
    if (reply->owed && !reply_send(peer)) {
        leave_note(peer, false);
        peer_update_backlog(peer);
    }
    if (reply->unflushed)
        peer->ops->flush(peer->channel);
    reply->unflushed = false;
}

void reply_pause(struct link_channel *channel)
{
    struct peer *peer = channel->owner;
    struct via_nic *nic = peer->nic;
    struct reply *reply = &peer->reply;
    bool conversing = peer->last_sender == reply->header.source_qp;

    peer->last_sender = 0;
    if (conversing && reply->owed && !reply->packet && !reply->refusal.op && !reply->unflushed && !nic->holding &&
        nic->attention == LINK_POLLED && leave_note(peer, true))
        nic->holding = peer;
    else
        reply_settle(peer);
}
