/* Finding, scheduling and ending the flows of reliable datagrams. */
#include <search.h>
#include <stdlib.h>

#include "known_peers.h"
#include "schedule.h"
#include "srd.h"

static int compare(const void *one, const void *other)
{
    return memcmp(one, other, sizeof(struct srd_destination));
}

static struct srd_flow *add_flow(struct srd_qp *qp, const struct srd_destination *destination)
{
    struct peer *peer = known_peer_at(&qp->native, destination->gid_index, &destination->address,
                                      nic_slot_of(qp->native.base.object.nic, destination->number));
    if (!peer)
        return NULL;

    struct srd_flow *flow = malloc(sizeof *flow);
    if (flow)
        *flow = (struct srd_flow){.destination = *destination, .qp = qp, .peer = peer};
    if (!flow || !tsearch(flow, &qp->flow_tree, compare)) {
        free(flow);
        fail_to(-ENOMEM, "send to another queue pair");
        return NULL;
    }
    TAILQ_INIT(&flow->waiting);
    TAILQ_INIT(&flow->sent);
    TAILQ_INIT(&flow->refused);
    LIST_INSERT_HEAD(&qp->flows, flow, qp_entry);
    LIST_INSERT_HEAD(&peer->srd.flows, flow, peer_entry);
    peer->references++;
    return flow;
}

struct srd_flow *srd_find_flow(struct srd_qp *qp, const struct wqe *wqe)
{
    const struct srd_destination destination = {wqe->destination, wqe->remote_number, wqe->gid_index};
    struct srd_flow **found = tfind(&destination, &qp->flow_tree, compare);
    return qp->last_flow = found ? *found : add_flow(qp, &destination);
}

static void unschedule(struct srd_flow *flow)
{
    if (!flow->has_turn)
        return;
    flow->has_turn = false;
    TAILQ_REMOVE(&flow->peer->srd.turns, flow, turn_entry);
    peer_update_backlog(flow->peer);
}

void srd_flow_free(struct srd_flow *flow)
{
    struct srd_qp *qp = flow->qp;

    unschedule(flow);
    if (flow->retry_ns)
        TAILQ_REMOVE(&flow->peer->native->flows_backing_off, flow, backoff_entry);
    if (qp->last_flow == flow)
        qp->last_flow = NULL;
    tdelete(flow, &qp->flow_tree, compare);
    LIST_REMOVE(flow, qp_entry);
    LIST_REMOVE(flow, peer_entry);
    peer_release(flow->peer);
    free(flow);
}

void srd_schedule(struct srd_flow *flow)
{
    if (flow->has_turn)
        return;
    flow->has_turn = true;
    TAILQ_INSERT_TAIL(&flow->peer->srd.turns, flow, turn_entry);
    peer_update_backlog(flow->peer);
}

/* The references are the caller's to move. */
void srd_move_flows(struct peer *from, struct peer *to)
{
    for (struct srd_flow *flow; (flow = LIST_FIRST(&from->srd.flows));) {
        LIST_REMOVE(flow, peer_entry);
        LIST_INSERT_HEAD(&to->srd.flows, flow, peer_entry);
        flow->peer = to;
    }
    TAILQ_CONCAT(&to->srd.turns, &from->srd.turns, turn_entry);
}

uint64_t srd_patience_ns(const struct peer *peer)
{
    const struct srd_flow *flow;
    uint64_t longest_ns = 0;

    LIST_FOREACH(flow, &peer->srd.flows, peer_entry)
        if (flow->waiting_count || !TAILQ_EMPTY(&flow->sent) || !TAILQ_EMPTY(&flow->refused))
            longest_ns = greatest(longest_ns, qp_patience_ns(&flow->qp->native.base));
    return longest_ns;
}

bool srd_is_under_way(const struct via_qp *qp, bool is_answer_needed)
{
    const struct srd_flow *flow;

    LIST_FOREACH(flow, &srd_qp_of(native_qp_of(qp))->flows, qp_entry)
        if (!flow->nak && !peer_is_unresponsive(flow->peer) &&
            (flow->waiting_count || flow->unfinished || (is_answer_needed && !TAILQ_EMPTY(&flow->sent))))
            return true;
    return false;
}

void srd_note_unresponsive(const struct via_qp *qp)
{
    const struct srd_flow *flow;

    LIST_FOREACH(flow, &srd_qp_of(native_qp_of(qp))->flows, qp_entry)
        if (flow->waiting_count || !TAILQ_EMPTY(&flow->sent))
            peer_note_unresponsive(flow->peer);
}

const struct srd_flow *srd_oldest_flow(const struct via_qp *qp)
{
    const struct send_queue *sq = &qp->sq;

    return sq->head == sq->next ? NULL
                                : CONTAINER_OF(wqe_at(sq, sq->head)->position, struct srd_request, position)->flow;
}
