#include "rc_response.h"

#include "schedule.h"

static void commit(struct peer *peer)
{
    struct response *response = &peer->response;

    ASSERT(response->packet && response->used <= response->room);
    memcpy(response->packet, &response->header, sizeof response->header);
    peer_commit(peer, LANE_RESPONSE, response->used);
    response->packet = NULL;
    response->unflushed = true;
}

size_t response_make_room(struct peer *peer, size_t needed, size_t wanted)
{
    struct response *response = &peer->response;

    if (response->packet && response->room - response->used >= needed)
        return response->room - response->used;
    if (response->packet)
        commit(peer);
    response->used = sizeof response->header;
    response->room = response->used + wanted;
    response->packet = peer->ops->reserve(peer->channel, LANE_RESPONSE, &response->room, needed);
    return response->packet ? response->room - response->used : 0;
}

uint8_t *response_add(struct response *response, struct frame frame)
{
    size_t start = payload_start(response->used + sizeof frame, frame.length);

    memcpy(response->packet + response->used, &frame, sizeof frame);
    response->used = start + padded(frame.length);
    return response->packet + start;
}

void response_refuse(struct peer *peer, struct via_qp *qp, enum nak nak)
{
    TAP(peer->nic, TAP_NAK, .peer = peer, .qp = qp, .nak = nak);
    peer->response.nak = (struct frame){.op = FRAME_NAK, .flags = (uint8_t)nak};
    if (qp)
        peer->response.nak.value = nak > NAK_NO_QP ? qp->inbound.syndrome : qp->attr.rnr_delay_us;
}

bool response_send(struct peer *peer)
{
    struct response *response = &peer->response;

    if (!response->packet || response->nak.op) {
        if (!response_make_room(peer, sizeof response->nak, sizeof response->nak))
            return false;
        if (response->nak.op)
            response_add(response, response->nak);
    }
    commit(peer);
    response->nak.op = 0;
    response->owed = false;
    return true;
}

static bool write_mailbox(struct peer *peer, bool conversing)
{
    const struct packet_header *header = &peer->response.header;

    return peer->ops->write_mailbox &&
           peer->ops->write_mailbox(peer->channel, mailbox_pack(header->target_qp, header->attempt, header->sequence),
                                    conversing);
}

/* A packet that was turned away whole only has its own sequence number echoed, and those before may not be executed. */
static bool acknowledges(const struct response *response)
{
    return !response->nak.op || response->nak.flags == NAK_NO_RECEIVE || response->nak.flags > NAK_NO_QP;
}

void response_settle(struct peer *peer)
{
    struct response *response = &peer->response;

    if (peer->native->delayed_ack == peer)
        peer->native->delayed_ack = NULL;
    if (response->owed && !response_send(peer)) {
        if (acknowledges(response))
            write_mailbox(peer, false);
        peer_update_backlog(peer);
    }
    if (response->unflushed)
        peer->ops->flush(peer->channel);
    response->unflushed = false;
}

void response_pause(struct link_channel *channel)
{
    struct peer *peer = channel->owner;
    struct native *native = peer->native;
    struct response *response = &peer->response;
    bool conversing = peer->last_sender == response->header.source_qp;

    peer->last_sender = 0;
    if (conversing && response->owed && !response->packet && !response->nak.op && !response->unflushed &&
        !native->delayed_ack && native->engine->poll_mode == LINK_PROGRAM_POLLS && write_mailbox(peer, true))
        native->delayed_ack = peer;
    else
        response_settle(peer);
}
