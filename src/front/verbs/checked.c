/* The checker's rules and liberties that only verbs has.
 *
 * Cards give a queue pair more than it asks for, each by its own measure. Under the checker it is told that it got just
 * what it asked for, so a program that goes by the answer is right, and one that uses more is caught. */
#include <stdlib.h>
#include <string.h>

#include "front.h"

static atomic_bool has_registered;

/* What is beyond `granted` is refused, as a test may intend. */
static inline void check_amount(const struct qp *qp, const char *what, uint64_t used, const char *member,
                                uint32_t asked, uint32_t granted)
{
    if (UNLIKELY(used > asked))
        via_check_report(used > granted ? VIA_CHECK_WARNING : VIA_CHECK_ERROR, "more-than-asked",
                         "a request on queue pair 0x%x takes %llu %s%s, but %s was %u, and not every card gives more",
                         qp->verbs.qp_num, (unsigned long long)used, what, used > 1 ? "s" : "", member, asked);
}

#define CHECK_AMOUNT(qp, what, used, member)                                                                           \
    check_amount(qp, what, used, #member, (qp)->attr.cap.member, (qp)->granted.member)

void checked_request(const struct qp *qp, const struct via_piece *pieces, uint32_t count, bool is_inline)
{
    uint64_t length = 0;

    for (uint32_t i = 0; i < count && count <= qp->granted.max_send_sge; i++)
        length += pieces[i].length;
    if (UNLIKELY(length > cards[VIA_CARD_ROCE].limits.message_bytes) && !the_card()->limits.message_bytes)
        via_check_report(VIA_CHECK_WARNING, "message-size",
                         "a request on queue pair 0x%x has %llu bytes, and the max_msg_sz of ConnectX is 1 GiB",
                         qp->verbs.qp_num, (unsigned long long)length);
    CHECK_AMOUNT(qp, "place", 1, max_send_wr);
    CHECK_AMOUNT(qp, "inline byte", is_inline ? length : 0, max_inline_data);
    CHECK_AMOUNT(qp, "piece", is_inline && count == 1 ? 0 : count, max_send_sge);
}

static void note_use(struct ah *ah, const struct qp *qp)
{
    ah->last_user = (uintptr_t)object_of(qp)->native.qp;
    ah->last_poll = ((const struct cq *)qp->verbs.send_cq)->polls;
}

/* It is sure to be in use only if that completion queue has given nothing since. */
void checked_destroy_ah(struct ah *ah)
{
    struct context *context = context_of(ah->verbs.context);
    int cancel_state = context_lock(context);
    const struct qp *qp = ah->last_user ? object_find(context, OBJECT_QP, ah->last_user) : NULL;
    uint32_t number = qp && qp->verbs.state == IBV_QPS_RTS && is_for_datagrams(qp->verbs.qp_type) &&
                              ((const struct cq *)qp->verbs.send_cq)->polls == ah->last_poll
                          ? qp->verbs.qp_num
                          : 0;

    context_unlock(context, cancel_state);
    if (number)
        via_check_report(VIA_CHECK_WARNING, "handle-in-use",
                         "an address handle was destroyed before the completion of a datagram that uses it, on queue "
                         "pair 0x%x; some cards read it only when they send",
                         number);
}

void checked_region(size_t length)
{
    has_registered = true;
    if (!length)
        via_check_report(VIA_CHECK_WARNING, "empty-region",
                         "a region of 0 bytes was registered, which most cards refuse");
}

/* Nothing is pinned, so there is nothing to prepare. */
int ibv_fork_init(void)
{
    static atomic_bool was_called;

    if (!atomic_exchange(&was_called, true) && has_registered && !secure_getenv("RDMAV_FORK_SAFE") &&
        !secure_getenv("IBV_FORK_SAFE"))
        via_check_report(VIA_CHECK_WARNING, "fork-init",
                         "ibv_fork_init came after a registration, which gives EINVAL before Linux 5.12");
    return 0;
}

void checked_sends(const struct qp *qp, const struct ibv_send_wr *list)
{
    for (uint32_t left = qp->granted.max_send_wr; list && left--; list = list->next) {
        if (is_for_datagrams(qp->verbs.qp_type) && list->wr.ud.ah &&
            (list->send_flags & IBV_SEND_SIGNALED || qp->signal_all))
            note_use((struct ah *)list->wr.ud.ah, qp);

        bool has_pieces = list->opcode != IBV_WR_BIND_MW && list->opcode != IBV_WR_LOCAL_INV;

        checked_request(qp, (const struct via_piece *)list->sg_list, has_pieces ? (uint32_t)list->num_sge : 0,
                        list->send_flags & IBV_SEND_INLINE && list->opcode < IBV_WR_RDMA_READ);
    }
}

void checked_receives(const struct qp *qp, const struct ibv_recv_wr *list)
{
    for (uint32_t left = qp->granted.max_recv_wr; qp->verbs.recv_cq && !qp->verbs.srq && list && left--;
         list = list->next) {
        CHECK_AMOUNT(qp, "place", 1, max_recv_wr);
        CHECK_AMOUNT(qp, "piece", (uint32_t)list->num_sge, max_recv_sge);
    }
}

#define FULL                                                                                                           \
    "%s gave ENOMEM, since its queue has only the places that were asked for, where some cards give more; a place is " \
    "free again once its completion, or a later one, is polled"

void checked_send_queue_full(const char *call)
{
    via_check_report(VIA_CHECK_WARNING, "queue-full", FULL, call);
}

/* Many programs post receives until they are refused. */
void checked_receive_queue_full(const char *call)
{
    via_check_clue("full", FULL, call);
}

/* The opcode is wrong even about whether it is a receive's. */
void checked_failure(struct ibv_wc *completion)
{
    enum { RUBBISH = 0xdb };
    const struct ibv_wc defined = *completion;

    if (!via_check_take_liberty(VIA_LIBERTY_UNDEFINED_FIELDS))
        return;
    memset(completion, RUBBISH, sizeof *completion);
    completion->opcode = (enum ibv_wc_opcode)(RUBBISH ^ (defined.opcode & IBV_WC_RECV));
    completion->wr_id = defined.wr_id;
    completion->status = defined.status;
    completion->vendor_err = defined.vendor_err;
    completion->qp_num = defined.qp_num;
}
