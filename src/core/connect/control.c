/* Control messages: how they are queued, sent and checked. */
#include <stdlib.h>

#include "connection.h"

/* Each of our connections and each of the peer's causes a few at most, unless the peer is flooding us. */
enum { LETTERS_MAX = 8 * QP_INDEXES };

int greeting_check(const void *greeting, size_t length)
{
    if (length > VIA_GREETING_MAX)
        return via_fail(-EINVAL, "a greeting of %zu bytes exceeds the limit of %d", length, VIA_GREETING_MAX);
    return length && !greeting ? via_fail(-EINVAL, "the greeting has a length but no bytes") : 0;
}

void control_set_greeting(struct control *message, const void *greeting, size_t length)
{
    message->greeting_length = (uint16_t)length;
    if (length)
        memcpy(message->greeting, greeting, length);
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

/* Returns its size, or 0 if there is no room. */
static size_t send_now(struct peer *peer, const struct control *message)
{
    size_t size = size_of(message), room = size;
    void *packet = peer->reply.owed ? NULL : peer->ops->reserve(peer->channel, LANE_RESPONSE, &room, size);

    if (!packet || room < size)
        return 0;
    memcpy(packet, message, size);
    peer_commit(peer, LANE_RESPONSE, size);
    return size;
}

size_t letters_send(struct peer *peer)
{
    size_t sent = 0;

    reply_settle(peer);
    for (size_t size; peer->letter_count && (size = send_now(peer, &STAILQ_FIRST(&peer->letters)->message));) {
        drop_first_letter(peer);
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

static int queue_letter(struct peer *peer, const struct control *message, struct letter **spare)
{
    struct letter *letter = *spare ? *spare : malloc(sizeof *letter);

    if (!letter)
        return fail_to(-ENOMEM, "queue a message to the peer");
    *spare = NULL;
    letter->message = *message;
    STAILQ_INSERT_TAIL(&peer->letters, letter, entry);
    peer->letter_count++;
    return 0;
}

int control_send_with(struct peer *peer, const struct control *message, struct letter **spare)
{
    if (!peer->channel)
        return via_fail(-ECONNRESET, "%s", peer->reason);

    size_t earlier = letters_send(peer), size = peer->letter_count ? 0 : send_now(peer, message);
    int error = size ? 0 : queue_letter(peer, message, spare);
    if (earlier + size)
        peer->ops->flush(peer->channel);
    peer_update_backlog(peer);
    nic_note_activity(peer->nic);
    return error;
}

int control_send(struct peer *peer, const struct control *message)
{
    return control_send_with(peer, message, &(struct letter *){NULL});
}

void control_send_refusal(struct peer *peer, const struct control *refusal)
{
    if (control_send(peer, refusal) == -ENOMEM)
        peer->nic->switchboard.has_lost_refusal = true;
}

struct control control_refusal(const struct control *cause, enum rejection why)
{
    return (struct control){.header.kind = PACKET_CONTROL,
                            .call = cause->call,
                            .type = CONTROL_HANG_UP,
                            .rejection = (uint8_t)why,
                            .from_caller = !cause->from_caller};
}

void control_refuse(struct peer *peer, const struct control *cause, enum rejection why)
{
    struct control refusal = control_refusal(cause, why);

    control_send_refusal(peer, &refusal);
}

enum link_verdict control_receive(struct peer *peer, const void *packet, size_t length)
{
    struct control message = {0};
    int cancellable;

    copy_untrusted(&message, packet, length < sizeof message ? length : sizeof message);
    if (message.greeting_length > VIA_GREETING_MAX || message.header.kind != PACKET_CONTROL ||
        length != size_of(&message) || message.type > CONTROL_HANG_UP || message.rejection >= REJECTIONS ||
        message.space > VIA_SPACE_DATAGRAMS || (message.type == CONTROL_CALL && !message.from_caller) ||
        peer->letter_count > LETTERS_MAX)
        return LINK_MALFORMED;
    /* This may be a program's poll, and may close descriptors. */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
    peer->nic->switchboard.has_lost_refusal = false;
    calls_receive(peer, &message);
    pthread_setcancelstate(cancellable, NULL);
    return peer->nic->switchboard.has_lost_refusal ? LINK_MALFORMED : LINK_CONSUMED;
}
