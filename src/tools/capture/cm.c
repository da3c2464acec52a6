/* Calls, as the management datagrams of InfiniBand's connection manager. */
#include "capture.h"
#include "cm/call.h"
#include "transport/roce/translate.h"

enum { MTU_4096 = 5 };

static enum mad_attribute attribute_of(const struct control *message, const struct via_call *call, bool is_ours)
{
    if (message->type == CM_REQ)
        return message->space == VIA_SPACE_DATAGRAMS ? MAD_SIDR_REQ : MAD_REQ;
    if (call && call->space == VIA_SPACE_DATAGRAMS && !message->from_caller)
        return MAD_SIDR_REP;
    if (message->type != CM_DREQ)
        return message->type == CM_RTU ? MAD_RTU : MAD_REP;

    /* Without a call, it has crossed our own hang-up. */
    bool was_connected = call ? call->state == CALL_ESTABLISHED || (call->state == CALL_REP_SENT && call->qp && is_ours)
                              : !message->rejection && message->header.source_qp;
    return was_connected ? MAD_DREQ : MAD_REJ;
}

static void write_mad(struct capture *capture, const struct mad *mad)
{
    uint8_t bytes[MAD_BYTES_MAX];
    struct roce roce = mad_put(mad, bytes, capture->datagram_psn++);

    capture_write(capture, &roce);
}

/* Our hang-ups cannot be lost, and so get no reply. A card's do. */
static void write_disconnect_reply(struct capture *capture, const struct mad *request)
{
    struct capture_end requester = capture->from;

    capture->from = capture->to;
    capture->to = requester;
    write_mad(capture,
              &(struct mad){request->transaction, 0, MAD_DREP, request->remote_id, .remote_id = request->local_id});
}

void capture_control(struct capture *capture, struct peer *peer, const void *packet, size_t length)
{
    struct control message = {0};

    copy_untrusted(&message, packet, least(length, sizeof message));
    message.greeting_length = (uint16_t)least(message.greeting_length, VIA_GREETING_MAX);

    bool we_called = !!message.from_caller == capture->is_outbound;
    const struct via_call *call = call_find(peer->nic, we_called ? NULL : peer, message.call);
    uint32_t sender = message.from_caller ? message.call : ~message.call; /* each side has an id of its own */
    struct mad mad = {message.call,
                      0,
                      attribute_of(&message, call, capture->is_outbound),
                      sender,
                      ~sender,
                      .path_mtu = MTU_4096,
                      .source.address = message.source_address,
                      .destination = message.address};

    mad_take_message(&mad, &message);
    mad.plain = 0; /* a card's has no more than its 256 bytes */
    if (mad.attribute == MAD_DREQ)
        mad.qp_number = !call ? 0 : capture->is_outbound ? call->info.remote.qp_number : call->info.local.qp_number;
    write_mad(capture, &mad);
    if (mad.attribute == MAD_DREQ)
        write_disconnect_reply(capture, &mad);
}
