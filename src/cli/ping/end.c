/* What the caller and the listener have in common. */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "ping.h"
#include "text.h"

int must(int result)
{
    if (result < 0)
        errx(EXIT_FAILURE, "%s", printable(via_last_error()));
    return result;
}

bool is_ping(const struct via_greeting *greeting)
{
    return greeting->length == sizeof PING_GREETING && !memcmp(greeting->bytes, PING_GREETING, sizeof PING_GREETING);
}

void end_open(struct end *end)
{
    struct via_region *region;
    must(via_nic_open(NULL, &end->nic));
    must(via_nic_watch_peers(end->nic));
    must(via_domain_create(end->nic, &end->domain));
    must(via_cq_create(end->nic, NULL, &end->cq));
    must(via_region_register(end->domain, &end->inbox, sizeof end->inbox, VIA_ACCESS_LOCAL_WRITE, &region));
    end->inbox_key = via_region_key(region);
}

void end_create_qp(struct end *end)
{
    must(via_qp_create(end->domain, &(struct via_qp_options){.send_cq = end->cq}, &end->qp));
    end_expect(end);
}

void end_expect(struct end *end)
{
    const struct via_piece piece = {&end->inbox, sizeof end->inbox, end->inbox_key};
    must(via_qp_receive(end->qp, &(struct via_receive){.pieces = &piece, .piece_count = 1}, 1));
}

const char *end_send(struct end *end, struct datagram_counts counts)
{
    const struct via_piece piece = {.address = &counts, .length = sizeof counts};
    const struct via_request request = {.op = VIA_OP_SEND, .flags = VIA_INLINE, .pieces = &piece, .piece_count = 1};
    return via_qp_post(end->qp, &request, 1) < 0 ? via_last_error() : NULL;
}

const char *end_receive(struct end *end, int timeout_ms)
{
    struct via_completion completion;
    struct via_qp_info info;
    do {
        if (via_cq_wait(end->cq, &completion, 1, timeout_ms) < 0)
            return via_last_error();
        if (completion.status != VIA_STATUS_SUCCESS) {
            must(via_qp_query(end->qp, &info));
            return info.reason ? info.reason : via_status_text(completion.status);
        }
    } while (completion.op != VIA_OP_RECEIVE);
    return NULL;
}

struct via_peer_info end_peer(struct end *end)
{
    struct via_peer_info *peers = NULL, found = {0};
    int count = 4;
    for (int room = 0; room < count; count = must(via_nic_peers(end->nic, peers, room))) {
        room = count;
        peers = reallocarray(peers, (size_t)room, sizeof *peers);
        if (!peers)
            err(EXIT_FAILURE, "cannot list the peers");
    }
    for (int i = 0; i < count; i++)
        if (peers[i].qps)
            found = peers[i];
    free(peers);
    return found;
}
