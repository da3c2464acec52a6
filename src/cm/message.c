#include "message.h"

#include <stdlib.h>

#include "call.h"

/* Each of our connections and each of the peer's causes a few at most, unless the peer is flooding us. */
enum { CONTROL_QUEUE_MAX = 8 * QP_INDEXES };

int greeting_check(const void *greeting, size_t length)
{
    if (length > VIA_GREETING_MAX)
        return via_fail(-EINVAL, "a greeting of %zu bytes exceeds the limit of %d", length, VIA_GREETING_MAX);
    return length && !greeting ? via_fail(-EINVAL, "the greeting has a length but no bytes") : 0;
}

void cm_set_greeting(struct control *message, const void *greeting, size_t length)
{
    message->greeting_length = (uint16_t)length;
    if (length)
        memcpy(message->greeting, greeting, length);
}

void cm_send_rejection(struct peer *peer, const struct control *rejection)
{
    if (control_send(peer, rejection) == -ENOMEM)
        peer->nic->cm->has_lost_rejection = true;
}

struct control cm_rejection(const struct control *cause, enum rejection why)
{
    return (struct control){.header.kind = PACKET_CONTROL,
                            .call = cause->call,
                            .type = CM_DREQ,
                            .rejection = (uint8_t)why,
                            .from_caller = !cause->from_caller,
                            .is_plain = cause->is_plain};
}

void cm_reject(struct peer *peer, const struct control *cause, enum rejection why)
{
    struct control rejection = cm_rejection(cause, why);

    cm_send_rejection(peer, &rejection);
}

enum link_verdict control_receive(struct peer *peer, const void *packet, size_t length)
{
    struct control message = {0};
    int cancellable;

    copy_untrusted(&message, packet, least(length, sizeof message));
    if (message.greeting_length > VIA_GREETING_MAX || message.header.kind != PACKET_CONTROL ||
        length != control_size(&message) || message.type > CM_DREQ || message.rejection >= REJECTIONS ||
        message.space > VIA_SPACE_DATAGRAMS || (message.type == CM_REQ && !message.from_caller) ||
        peer->control_count > CONTROL_QUEUE_MAX)
        return LINK_MALFORMED;
    /* This may be a program's poll, and may close descriptors. */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
    peer->nic->cm->has_lost_rejection = false;
    calls_receive(peer, &message);
    pthread_setcancelstate(cancellable, NULL);
    return peer->nic->cm->has_lost_rejection ? LINK_MALFORMED : LINK_CONSUMED;
}
