/* What a stuck queue pair waits for, in words. */
#include <errno.h>
#include <stdio.h>

#include "layout.h"

enum { WHOM_BYTES = 96 };

/* The words go around the peer's queue pair, or the peer itself, or nothing. */
static const struct {
    enum via_wait wait;
    enum { NOBODY, PEER, PEER_QP } whom;
    const char *before, *after;
} waits[CAUSES] = {
    [NAK_NO_RECEIVE] = {VIA_WAIT_RECEIVE, PEER_QP, "a receive at ", ""},
    [NAK_NOT_READY] = {VIA_WAIT_PEER_READY, PEER_QP, "the move to RTR of ", ""},
    [NAK_IN_ERROR] = {VIA_WAIT_PEER_WRONG, PEER_QP, "", ", which is in the error state"},
    [NAK_WRONG_SOURCE] = {VIA_WAIT_PEER_WRONG, PEER_QP, "", ", which is connected to another"},
    [NAK_WRONG_SEQUENCE] = {VIA_WAIT_PEER_WRONG, PEER_QP, "", ", which expects another sequence number"},
    [NAK_MOVED] = {VIA_WAIT_CHANNEL, PEER, "a channel to ", ""},
    [NAK_NO_QP] = {VIA_WAIT_PEER_WRONG, PEER_QP, "", ", which does not exist"},
    [CAUSE_PEER_GONE] = {VIA_WAIT_PEER_GONE, PEER, "a response from ", ", which is gone"},
    [CAUSE_SENDER_GONE] = {VIA_WAIT_PEER_GONE, PEER, "a message from ", ", which is gone"},
    [CAUSE_NO_CHANNEL] = {VIA_WAIT_CHANNEL, PEER, "a channel to ", ""},
    [CAUSE_NO_ROOM] = {VIA_WAIT_CHANNEL, PEER, "room on the channel to ", ""},
    [CAUSE_UNANSWERED] = {VIA_WAIT_RESPONSE, PEER_QP, "a response from ", ""},
    [CAUSE_LISTENING] = {VIA_WAIT_MESSAGE, PEER_QP, "a message from ", ""},
    [CAUSE_DIALLING] = {VIA_WAIT_ANSWER, PEER, "an answer to its call from ", ""},
    [CAUSE_DRAINED] = {VIA_WAIT_RESUME, NOBODY, "its own move from SQD back to RTS", ""},
    [CAUSE_SENDS_UNPOLLED] = {VIA_WAIT_POLL, NOBODY, "a poll: its send queue is full of completed requests", ""},
    [CAUSE_RECEIVES_UNPOLLED] = {VIA_WAIT_POLL, NOBODY, "a poll: its receive queue is full of completed receives", ""},
    [CAUSE_UNSIGNALLED] = {VIA_WAIT_SIGNAL, NOBODY,
                           "a completion that cannot come: its send queue is full, and nothing in it was signalled",
                           ""},
};

static void name_peer(const struct via_qp_status *qp, bool with_qp, char whom[WHOM_BYTES])
{
    const struct via_peer_info *peer = qp->peer ? &qp->peer->info : NULL;
    char address[VIA_ADDRESS_TEXT_MAX];
    int used = with_qp ? snprintf(whom, WHOM_BYTES, "queue pair 0x%06x of ", qp->remote_number) : 0;
    size_t room = WHOM_BYTES - (size_t)used;

    if (!peer)
        (void)snprintf(whom + used, room, "its peer");
    else if (peer->pid > 0)
        (void)snprintf(whom + used, room, "process %d", peer->pid);
    else
        (void)snprintf(whom + used, room, "NIC %u at %s", peer->slot, via_address_format(&peer->address, address));
}

int status_describe_wait(struct via_qp_status *qp)
{
    unsigned cause = qp->wait < (unsigned)CAUSES ? qp->wait : CAUSE_NONE;
    char whom[WHOM_BYTES] = "", *words;
    bool is_stopped = qp->peer && qp->peer->is_stopped;

    qp->wait = cause == CAUSE_LISTENING && !is_stopped ? VIA_WAIT_NOTHING : waits[cause].wait;
    if (!qp->wait) {
        qp->waited_ms = 0;
        return 0;
    }
    if (waits[cause].whom)
        name_peer(qp, waits[cause].whom == PEER_QP, whom);
    if (asprintf(&words, "%s%s%s%s", waits[cause].before, whom, waits[cause].after,
                 *whom && !*waits[cause].after && is_stopped ? ", which is stopped" : "") < 0)
        return -ENOMEM;
    qp->waits_for = words;
    return 0;
}
