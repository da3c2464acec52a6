/* libfabric's shm provider, or between hosts its tcp. One endpoint does for any number of queue pairs. */
#include "connect_fabric.h"
#include "way.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>

static struct fabric_end ours;
static struct card theirs;
static fi_addr_t peer;
static bool injects;

void way_open(void)
{
    static const uint64_t caps[] = {FI_MSG, FI_MSG | FI_RMA, FI_MSG | FI_RMA, FI_MSG | FI_ATOMIC};
    const char *address = host_address(plan.end);

    require(plan.pieces == 1 && !(address && plan.op == ADD));
    fabric_open(&ours, address ? "tcp" : "shm", address, caps[plan.op],
                plan.threads > 1 ? FI_THREAD_SAFE : FI_THREAD_DOMAIN);
    if (exposed())
        fabric_expose(&ours, exposed(), plan.length);
    injects = (plan.op == SEND || (plan.op == WRITE && !plan.waits)) && plan.size <= INJECT_BYTES &&
              plan.size <= ours.info->tx_attr->inject_size;
    swap(&ours.card, &theirs, sizeof theirs);
    peer = fabric_meet(&ours, &theirs);
}

static long try_post(struct lane *lane, void *bytes, uint64_t address)
{
    static const uint64_t one = 1;

    switch (plan.op) {
    case SEND:
        return injects ? fi_inject(ours.endpoint, bytes, plan.size, peer)
                       : fi_send(ours.endpoint, bytes, plan.size, NULL, peer, lane);
    case WRITE:
        return injects ? fi_inject_write(ours.endpoint, bytes, plan.size, peer, address, theirs.key)
                       : fi_write(ours.endpoint, bytes, plan.size, NULL, peer, address, theirs.key, lane);
    case READ:
        return fi_read(ours.endpoint, bytes, plan.size, NULL, peer, address, theirs.key, lane);
    default:
        return fi_fetch_atomic(ours.endpoint, &one, 1, NULL, bytes, NULL, peer, address, theirs.key, FI_UINT64, FI_SUM,
                               lane);
    }
}

void way_post(struct lane *lane, unsigned qp, const struct message *message)
{
    long result;

    (void)qp;
    while ((result = try_post(lane, message->pieces[0].iov_base, theirs.address + message->offset)) == -FI_EAGAIN)
        way_poll(lane);
    check(result, "posting");
    if (injects)
        note_completed(lane);
}

void way_expect(const struct message *message)
{
    check(fi_recv(ours.endpoint, message->pieces[0].iov_base, plan.size, NULL, FI_ADDR_UNSPEC, NULL), "fi_recv");
}

void way_poll(struct lane *lane)
{
    struct fi_cq_msg_entry completions[POLL_BATCH];
    long count = fi_cq_read(ours.queue, completions, POLL_BATCH);

    (void)lane;
    if (count != -FI_EAGAIN)
        check(count, "fi_cq_read");
    for (long i = 0; i < count; i++)
        if (completions[i].flags & FI_RECV)
            arrived++;
        else
            note_completed(completions[i].op_context);
}

void way_close(void)
{
    fi_close(&ours.endpoint->fid); /* removes its file from /dev/shm */
}
