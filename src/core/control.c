/* Control messages, and the connections that they make and end. */
#include <stdlib.h>

#include "connection.h"

/* Each of our queue pairs and each of the peer's causes a few at most, unless the peer is flooding us. */
enum { LETTERS_MAX = 8 * QP_INDEXES };

struct letter {
    STAILQ_ENTRY(letter) entry;
    struct control message;
};

int greeting_check(const void *greeting, size_t length)
{
    if (length > VIA_GREETING_MAX)
        return fail(-EINVAL, "a greeting of %zu bytes exceeds the limit of %d", length, VIA_GREETING_MAX);
    return length && !greeting ? fail(-EINVAL, "the greeting has a length but no bytes") : 0;
}

struct control control_make(enum control_type type, const struct via_qp *qp, const struct packet_header *cause)
{
    return (struct control){.header = {.kind = PACKET_CONTROL,
                                       .target_qp = cause ? cause->source_qp : 0,
                                       .source_qp = qp ? qp->number : 0,
                                       .sequence = qp ? qp->attr.send_sequence : 0},
                            .echo = cause ? cause->sequence : 0,
                            .type = (uint8_t)type};
}

void control_set_greeting(struct control *message, const void *greeting, size_t length)
{
    message->greeting_length = (uint16_t)length;
    if (length)
        memcpy(message->greeting, greeting, length);
}

void control_get_greeting(const struct control *message, struct via_greeting *greeting)
{
    if (!greeting)
        return;
    *greeting = (struct via_greeting){.length = message->greeting_length};
    memcpy(greeting->bytes, message->greeting, greeting->length);
}

static size_t size_of(const struct control *message)
{
    if (message->header.kind != PACKET_CONTROL)
        return sizeof message->header;
    return offsetof(struct control, greeting) + padded(message->greeting_length);
}

static void drop_first_letter(struct peer *peer)
{
    struct letter *letter = STAILQ_FIRST(&peer->letters);

    STAILQ_REMOVE_HEAD(&peer->letters, entry);
    peer->letter_count--;
    free(letter);
}

size_t letters_send(struct peer *peer)
{
    size_t sent = 0;

    reply_settle(peer);
    if (peer->reply.owed)
        return 0;
    for (const struct letter *letter; (letter = STAILQ_FIRST(&peer->letters)); drop_first_letter(peer)) {
        size_t size = size_of(&letter->message), room = size;
        void *packet = peer->ops->reserve(peer->channel, LANE_RESPONSE, &room, size);

        if (!packet || room < size)
            break;
        memcpy(packet, &letter->message, size);
        peer_commit(peer, LANE_RESPONSE, size);
        sent += size;
    }
    return sent;
}

void letters_drop(struct peer *peer)
{
    while (!STAILQ_EMPTY(&peer->letters))
        drop_first_letter(peer);
    peer_update_backlog(peer);
}

int control_send(struct peer *peer, const struct control *message)
{
    if (!peer->channel)
        return fail(-ECONNRESET, "%s", peer->reason);

    struct letter *letter = malloc(sizeof *letter);
    if (!letter)
        return fail_to(-ENOMEM, "queue a message to the peer");
    letter->message = *message;
    STAILQ_INSERT_TAIL(&peer->letters, letter, entry);
    peer->letter_count++;
    if (letters_send(peer))
        peer->ops->flush(peer->channel);
    peer_update_backlog(peer);
    nic_note_activity(peer->nic);
    return 0;
}

void connection_begin(struct via_qp *qp, struct peer *peer, const struct control *message)
{
    qp_attach(qp, peer, message->header.source_qp, message->header.sequence);
    qp->attr.state = VIA_QP_READY;
    qp->owes_hang_up = true;
}

static void forget_connection(struct via_qp *qp)
{
    qp->owes_hang_up = false;
    if (qp->listener)
        listener_count_out(qp->listener);
    qp->listener = NULL;
}

/* The last acknowledgement may have ridden on a request, which a hang-up would overtake. */
static void reply_repeat(const struct via_qp *qp)
{
    struct packet_header header = {PACKET_RESPONSES, qp->inbound.attempt, qp->attr.remote_number, qp->number,
                                   qp->inbound.sequence};

    control_send(qp->peer, &(struct control){.header = header});
}

void connection_end(struct via_qp *qp)
{
    struct packet_header remote = {.source_qp = qp->attr.remote_number, .sequence = qp->attr.receive_sequence};

    /* When the whole NIC closes, the channel's end says it, and only after our last requests. */
    if (qp->owes_hang_up && qp->peer->channel && !qp->object.nic->closing) {
        struct control hang_up = control_make(CONTROL_HANG_UP, qp, &remote);
        reply_repeat(qp);
        control_send(qp->peer, &hang_up);
    }
    forget_connection(qp);
}

void connection_lost(struct via_qp *qp, const char *reason)
{
    if (!qp->owes_hang_up)
        return;
    forget_connection(qp);
    qp_fail(qp, VIA_EVENT_DISCONNECTED, reason);
}

static bool is_connected_to_sender(const struct via_qp *qp, const struct peer *peer, const struct control *message)
{
    return qp && qp->peer == peer && qp->attr.remote_number == message->header.source_qp &&
           qp->attr.receive_sequence == message->header.sequence;
}

static void dispatch(struct peer *peer, const struct control *message)
{
    struct via_qp *qp = qp_find(peer->nic, message->header.target_qp);

    if (qp && qp->attr.send_sequence != message->echo)
        qp = NULL; /* it has been reset since */

    if (message->type == CONTROL_CALL) {
        if (!message->own_port)
            listeners_take_call(peer, message);
        else
            dials_take_call(peer, message);
    } else if (message->type == CONTROL_HANG_UP) {
        if (is_connected_to_sender(qp, peer, message))
            connection_lost(qp, "the peer disconnected");
        else if (!message->header.target_qp)
            calls_abandon(peer, &message->header);
    } else if (!(qp && dial_take_answer(qp, peer, message)) && message->type == CONTROL_ACCEPT &&
               !is_connected_to_sender(qp, peer, message)) {
        /* We gave up on that call. Speak for the queue pair as it was then. */
        struct control hang_up = control_make(CONTROL_HANG_UP, NULL, &message->header);
        hang_up.header.source_qp = message->header.target_qp;
        hang_up.header.sequence = message->echo;
        control_send(peer, &hang_up);
    }
}

enum link_verdict control_receive(struct peer *peer, const void *packet, size_t length)
{
    struct control message = {0};
    int cancellable;

    copy_untrusted(&message, packet, length < sizeof message ? length : sizeof message);
    if (message.greeting_length > VIA_GREETING_MAX || message.header.kind != PACKET_CONTROL ||
        length != size_of(&message) || message.type > CONTROL_HANG_UP || message.rejection >= REJECTIONS ||
        peer->letter_count > LETTERS_MAX)
        return LINK_MALFORMED;
    /* This may be a program's poll, and may close descriptors. */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
    dispatch(peer, &message);
    pthread_setcancelstate(cancellable, NULL);
    return LINK_CONSUMED;
}
