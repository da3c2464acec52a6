#include "translate.h"

enum { RETRY_MAX = 7, PLAIN_READ_DEPTH = 16, ACK_TIMEOUT = 18, DELAY = 15 };

/* Takes the parameters off the front of a layer's greeting, or makes up those of a native program. */
static struct via_call_params take_params(struct mad *mad, const struct control *message)
{
    struct via_call_params params = {0, PLAIN_READ_DEPTH, PLAIN_READ_DEPTH, .retry_count = RETRY_MAX,
                                     .rnr_retry_count = RETRY_MAX};
    bool has_params =
        !message->is_plain && message->greeting_length >= sizeof params && *message->greeting == VIA_CALL_PARAMS;
    size_t skipped = has_params ? sizeof params : 0;

    memcpy(&params, message->greeting, skipped);
    memcpy(mad->data, message->greeting + skipped, message->greeting_length - skipped);
    if (!has_params && mad->attribute != MAD_RTU && mad->attribute != MAD_DREQ)
        mad->plain = MAD_PLAIN | (message->peer_to_peer ? MAD_PEER_TO_PEER : 0U) | message->greeting_length;
    return params;
}

static uint32_t reason_of(const struct control *message, const struct via_call_params *params)
{
    if (message->rejection == REJECTION_BY_PROGRAM)
        return params->reject_reason ? params->reject_reason : REJECT_CONSUMER;
    if (message->rejection == REJECTION_NOT_A_DIAL)
        return REJECT_BAD_SERVICE_TYPE;
    return message->rejection == REJECTION_FULL ? REJECT_NO_RESOURCES : REJECT_NO_SERVICE;
}

void mad_take_message(struct mad *mad, const struct control *message)
{
    const struct via_call_params params = take_params(mad, message);

    mad->qp_number = message->header.source_qp;
    mad->psn = message->header.sequence;
    mad->responder_resources = params.responder_resources;
    mad->initiator_depth = params.initiator_depth;
    mad->flow_control = params.flow_control;
    mad->retry_count = params.retry_count;
    mad->rnr_retry_count = params.rnr_retry_count;
    mad->srq = params.srq;
    mad->traffic_class = params.traffic_class;
    mad->path_mtu = params.path_mtu ? params.path_mtu : mad->path_mtu;
    mad->ack_timeout = mad->attribute == MAD_REP ? DELAY : ACK_TIMEOUT;
    if (message->type == CM_REQ) {
        mad->service = message->space == VIA_SPACE_DATAGRAMS ? MAD_SERVICE_UDP : MAD_SERVICE_TCP;
        mad->port = message->port;
        mad->source.port = message->source_port;
    }
    if (mad->attribute == MAD_REJ)
        mad->reason = reason_of(message, &params);
    if (mad->attribute == MAD_SIDR_REP && message->type == CM_DREQ)
        mad->reason = reason_of(message, &params) == REJECT_NO_SERVICE ? LOOK_UP_UNSUPPORTED : LOOK_UP_REJECTED;
}

static void give_greeting(struct control *message, const struct mad *mad)
{
    const struct via_call_params params = {VIA_CALL_PARAMS,
                                           (uint8_t)mad->responder_resources,
                                           (uint8_t)mad->initiator_depth,
                                           (uint8_t)mad->flow_control,
                                           (uint8_t)mad->retry_count,
                                           (uint8_t)mad->rnr_retry_count,
                                           (uint8_t)mad->srq,
                                           mad->attribute == MAD_SIDR_REP && mad->reason ? REJECT_CONSUMER
                                                                                         : (uint8_t)mad->reason,
                                           .path_mtu = (uint8_t)mad->path_mtu,
                                           .traffic_class = (uint8_t)mad->traffic_class};
    size_t length = mad_data_length(mad), skipped = mad->plain & MAD_PLAIN ? 0 : sizeof params;

    memcpy(mempcpy(message->greeting, &params, skipped), mad->data, length);
    message->greeting_length = (uint16_t)(skipped + length);
}

static enum rejection rejection_of(const struct mad *mad)
{
    if (mad->reason == (mad->attribute == MAD_REJ ? REJECT_NO_SERVICE : LOOK_UP_UNSUPPORTED))
        return REJECTION_NO_LISTENER;
    if (mad->plain && mad->reason == REJECT_BAD_SERVICE_TYPE)
        return REJECTION_NOT_A_DIAL;
    return mad->attribute == MAD_REJ && mad->reason == REJECT_NO_RESOURCES ? REJECTION_FULL : REJECTION_BY_PROGRAM;
}

struct control mad_give_message(const struct mad *mad)
{
    struct control message = {.header = {PACKET_CONTROL, .source_qp = mad->qp_number, .sequence = mad->psn},
                              .type = CM_DREQ};

    if (mad->attribute == MAD_REQ || mad->attribute == MAD_SIDR_REQ) {
        message.type = CM_REQ;
        message.space = mad->attribute == MAD_REQ ? VIA_SPACE_CONNECTIONS : VIA_SPACE_DATAGRAMS;
        message.port = (uint16_t)mad->port;
        message.source_port = mad->source.port;
        message.peer_to_peer = mad->plain & MAD_PLAIN && mad->plain & MAD_PEER_TO_PEER;
    } else if (mad->attribute == MAD_REP || (mad->attribute == MAD_SIDR_REP && !mad->reason)) {
        message.type = CM_REP;
    } else if (mad->attribute == MAD_RTU) {
        message.type = CM_RTU;
    } else {
        message.rejection = (uint8_t)rejection_of(mad);
    }
    if (mad->attribute != MAD_RTU && mad->attribute != MAD_DREQ)
        give_greeting(&message, mad);
    message.is_plain = mad->plain & MAD_PLAIN ? 1 : 0;
    return message;
}
