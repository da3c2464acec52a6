/* Extended queue pairs: each request names a shared receive queue, and so a domain and a completion queue. */
#include "topics.h"

enum { LENGTH = 100000 };

static const struct via_qp_options extended = {.type = VIA_QP_EXTENDED};

/* A shared queue with all that is its own. Both sides have one, and know the other's. */
struct inbox {
    struct via_domain *domain;
    struct via_cq *cq;
    struct via_srq *srq;
    struct buffer in, out; /* `out` is in the queue pair's domain, and aims at the other's `in` */
    uint32_t remote_number;
};

static struct inbox new_inbox(struct side *side, struct via_domain *extended_domain)
{
    struct inbox inbox = {.cq = new_cq(side, (struct via_cq_options){0}), .out = new_buffer(side, LENGTH)};
    struct via_srq_options options = {.extended_domain = extended_domain, .cq = extended_domain ? inbox.cq : NULL};
    struct via_srq_info info;
    assert_ok(via_domain_create(side->nic, &inbox.domain));
    assert_ok(via_srq_create(inbox.domain, &options, &inbox.srq));
    assert_ok(via_srq_query(inbox.srq, &info));
    inbox.in = share(side, register_buffer(inbox.domain, new_memory(side, LENGTH), LENGTH, VIA_ACCESS_ALL));
    inbox.out.remote = inbox.in.remote;
    inbox.remote_number = (uint32_t)swap_value(side, info.number);
    return inbox;
}

static void give_receive(const struct inbox *inbox, const struct buffer *buffer, uint64_t id)
{
    struct via_piece piece = piece_of(buffer, 0, buffer->length);
    assert_returns(via_srq_receive(inbox->srq, &(struct via_receive){id, &piece, 1}, 1), 1);
}

/* The receives come late, so the requester also has to rewind across queues. */
static void sends_reach_the_queue_that_they_name(struct side *side)
{
    static const uint32_t lengths[] = {0, 8, 5000, LENGTH};
    struct inbox inboxes[] = {new_inbox(side, side->domain), new_inbox(side, side->domain)};
    replace_qp(side, extended);
    for (size_t round = 0; round < COUNT(lengths); round++) {
        for (size_t i = 0; side->requester && i < 2; i++) {
            fill(inboxes[i].out.bytes, lengths[round], round + i);
            post(side->qp, &inboxes[i].out, .id = i, .length = lengths[round],
                 .remote_number = inboxes[i].remote_number);
        }
        meet(side);
        for (size_t i = 0; i < 2; i++) {
            if (side->requester) {
                expect(side, .id = i, .op = VIA_OP_SEND);
                continue;
            }
            give_receive(&inboxes[i], &inboxes[i].in, i);
            expect_on(side, inboxes[i].cq, .id = i, .qp = side->qp, .op = VIA_OP_RECEIVE, .length = lengths[round]);
            assert_filled(inboxes[i].in.bytes, lengths[round], round + i);
        }
    }
    assert_no_completion(side->cq);
}

static void accesses_use_that_queues_domain(struct side *side)
{
    struct inbox inbox = new_inbox(side, side->domain), other = new_inbox(side, side->domain);
    uint32_t number = inbox.remote_number;
    replace_qp(side, extended);
    if (side->requester) {
        perform(side, &inbox.out, .op = VIA_OP_FETCH_ADD, .operand = 5, .remote_number = number);
        perform(side, &inbox.out, .op = VIA_OP_COMPARE_SWAP, .compare = 5, .remote_number = number);
        assert_int_equal(*word_at(&inbox.out, 0), 5);
        fill(inbox.out.bytes, LENGTH, 1);
        perform(side, &inbox.out, .op = VIA_OP_WRITE, .length = LENGTH, .remote_number = number);
        memset(inbox.out.bytes, 0, LENGTH);
        perform(side, &inbox.out, .op = VIA_OP_READ, .length = LENGTH, .remote_number = number);
        assert_filled(inbox.out.bytes, LENGTH, 1);
        fill(other.out.bytes, LENGTH, 2);
        post(side->qp, &other.out, .op = VIA_OP_WRITE, .length = LENGTH, .remote_number = number);
        expect(side, .status = VIA_STATUS_REMOTE_ACCESS);
    } else {
        expect_event(side, VIA_EVENT_ACCESS_VIOLATION, side->qp);
        assert_filled(inbox.in.bytes, LENGTH, 1);
        assert_blank(other.in.bytes, LENGTH);
    }
}

static void other_queues_cannot_be_named(struct side *side)
{
    enum { ORDINARY, FOREIGN, DESTROYED, NONE, CASES };
    struct via_domain *foreign = NULL;
    assert_ok(via_domain_create(side->nic, &foreign));
    for (int i = 0; i < CASES; i++) {
        struct inbox inbox = new_inbox(side, i == ORDINARY ? NULL : i == FOREIGN ? foreign : side->domain);
        replace_qp(side, extended);
        if (side->requester && i == DESTROYED)
            perform(side, &inbox.out, .op = VIA_OP_WRITE, .length = 8, .remote_number = inbox.remote_number);
        meet(side);
        give_receive(&inbox, &inbox.in, 1);
        if (i == DESTROYED)
            assert_ok(via_srq_destroy(inbox.srq));
        meet(side);
        if (side->requester) {
            fill(inbox.out.bytes, 8, 1);
            post(side->qp, &inbox.out, .length = 8, .remote_number = inbox.remote_number + (i == NONE ? 1U << 24 : 0));
            expect(side, .status = VIA_STATUS_REMOTE_INVALID_REQUEST);
        } else {
            expect_event(side, VIA_EVENT_INVALID_REQUEST, side->qp);
            assert_no_completion(inbox.cq);
            assert_blank(inbox.in.bytes, 8);
        }
    }
}

static void queue_is_destroyed_in_mid_message(struct side *side)
{
    const size_t huge = 2048 * MIB;
    struct inbox inbox = new_inbox(side, side->domain);
    struct buffer buffer =
        register_buffer(side->target ? inbox.domain : side->domain, tiled_memory(huge), huge, VIA_ACCESS_ALL);
    replace_qp(side, extended);
    if (side->requester) {
        post(side->qp, &buffer, .length = huge, .remote_number = inbox.remote_number);
        expect(side, .status = VIA_STATUS_REMOTE_INVALID_REQUEST);
        return;
    }
    assert_ok(via_srq_arm(inbox.srq, 1));
    give_receive(&inbox, &buffer, 1);
    assert_int_equal(next_event(side).kind, VIA_EVENT_SRQ_LIMIT);
    assert_ok(via_srq_destroy(inbox.srq));
    expect_event(side, VIA_EVENT_INVALID_REQUEST, side->qp);
    assert_no_completion(inbox.cq);
    assert_no_completion(side->cq);
}

static void completions_vanish_with_either_owner(struct side *side)
{
    for (int with_qp = 0; with_qp <= 1; with_qp++) {
        struct inbox inbox = new_inbox(side, side->domain);
        side->qp = connect_qp(side, new_qp(side, extended));
        give_receive(&inbox, &inbox.in, 1);
        perform(side, &inbox.out, .length = 8, .remote_number = inbox.remote_number);
        assert_fails(via_cq_destroy(inbox.cq), -EBUSY);
        assert_ok(with_qp ? via_qp_destroy(side->qp) : via_srq_destroy(inbox.srq));
        assert_no_completion(inbox.cq);
        assert_ok(with_qp ? via_srq_destroy(inbox.srq) : via_qp_destroy(side->qp));
        assert_ok(via_cq_destroy(inbox.cq));
    }
}

static void refusals(struct side *side)
{
    struct via_domain *domain = NULL;
    struct via_srq *srq = NULL;
    struct via_qp *qp = new_qp(side, extended);
    assert_ok(via_domain_create(side->nic, &domain));
    assert_fails(via_srq_create(side->domain, &(struct via_srq_options){.cq = side->cq}, &srq), -EINVAL);
    assert_fails(via_srq_create(side->domain, &(struct via_srq_options){.extended_domain = domain}, &srq), -EINVAL);

    struct inbox inbox = new_inbox(side, domain), ordinary = new_inbox(side, NULL);
    struct via_qp_options options = {.send_cq = side->cq, .srq = inbox.srq};
    assert_fails(try_receive(qp, &inbox.out, 0, 0, 8), -EINVAL);
    assert_fails(via_qp_create(side->domain, &options, &qp), -EINVAL);
    options = (struct via_qp_options){.type = VIA_QP_EXTENDED, .send_cq = side->cq, .srq = ordinary.srq};
    assert_fails(via_qp_create(side->domain, &options, &qp), -EINVAL);
    assert_fails(via_domain_destroy(domain), -EBUSY);
    assert_ok(via_srq_destroy(inbox.srq));
    assert_ok(via_domain_destroy(domain));
}

const struct test extended_tests[] = {
    TEST(sends_reach_the_queue_that_they_name, EACH_MANNER | NOT_OVER_ROCE),
    TEST(accesses_use_that_queues_domain, EACH_MEMORY | NOT_OVER_ROCE),
    TEST(other_queues_cannot_be_named, NOT_OVER_ROCE),
    TEST(queue_is_destroyed_in_mid_message, NOT_OVER_ROCE),
    TEST(completions_vanish_with_either_owner, ALONE),
    TEST(refusals, ALONE),
    {0},
};
