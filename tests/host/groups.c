/* Multicast groups. */
#include "topics.h"

enum { LENGTH = 1000, SLOT = VIA_DATAGRAM_HEADER + LENGTH };

/* Groups span the host, so each run has its own. */
static struct destination new_group(struct side *side, const char *start)
{
    struct destination group = {.number = VIA_GROUP_NUMBER, .qkey = QKEY};
    pid_t pid = side->requester ? getpid() : side->peer_pid;
    assert_ok(via_address_parse(start, &group.address));
    for (size_t i = 0; i < 3; i++)
        group.address.bytes[sizeof group.address - 1 - i] = (uint8_t)(pid >> 8 * i);
    assert_ok(via_nic_reaches(side->nic, &group.address));
    return group;
}

static struct via_qp *new_member(struct side *side, struct destination group)
{
    struct via_qp *qp = new_datagram_qp(side, (struct via_qp_options){0});
    assert_ok(via_qp_join(qp, &group.address));
    return qp;
}

static void send_one(struct side *side, struct via_qp *qp, struct destination to, uint64_t seed)
{
    struct buffer out = new_buffer(side, LENGTH);
    fill(out.bytes, LENGTH, seed);
    post_to(qp, to, &out, .flags = VIA_UNSIGNALLED, .length = LENGTH);
}

/* Two members in the sender's own NIC, and two in another. */
static void every_member_gets_one_copy(struct side *side)
{
    static const char *const starts[] = {"ff0e::", "239.0.0.0"};
    struct buffer in = new_buffer(side, 2 * (size_t)SLOT);
    for (size_t i = 0; i < COUNT(starts); i++) {
        struct destination group = new_group(side, starts[i]);
        struct via_qp *members[] = {new_member(side, group), new_member(side, group)};
        struct via_qp *outsider = new_datagram_qp(side, (struct via_qp_options){0});
        uint32_t sender = swap_destination(side, outsider).number;
        assert_ok(via_qp_join(members[0], &group.address));
        post_receive(outsider, &in, 0, 0, SLOT);
        for (size_t k = 0; k < 4; k++)
            post_receive(members[k % 2], &in, k % 2, k % 2 * SLOT, SLOT);
        meet(side);
        if (side->requester)
            send_one(side, outsider, group, i);

        struct via_completion got[] = {next_completion(side, side->cq), next_completion(side, side->cq)};
        assert_int_equal(got[0].id + got[1].id, 1);
        for (size_t k = 0; k < 2; k++) {
            struct via_address destination;
            assert_completion(got[k], .id = got[k].id, .qp = members[got[k].id], .op = VIA_OP_RECEIVE,
                              .flags = VIA_HEADER, .length = SLOT);
            assert_int_equal(got[k].source_number, side->target ? sender : query(outsider).number);
            assert_int_equal(!(got[k].flags & VIA_HEADER_IPV4), in.bytes[k * SLOT] >> 4 == 6);
            assert_filled(in.bytes + k * SLOT + VIA_DATAGRAM_HEADER, LENGTH, i);
            assert_ok(via_datagram_addresses(in.bytes + k * SLOT, NULL, &destination));
            assert_memory_equal(&destination, &group.address, sizeof destination);
        }
        expect_nothing(side->cq);
    }
}

/* The sender has just found the group empty, or not, each time. */
static void joining_and_leaving_take_effect_at_once(struct side *side)
{
    struct destination group = new_group(side, "ff0e::"), other = new_group(side, "ff0e:1::"), wrong_qkey = group;
    struct via_qp *qp = new_datagram_qp(side, (struct via_qp_options){0});
    struct destination peer = swap_destination(side, qp);
    struct buffer in = new_buffer(side, SLOT);
    wrong_qkey.qkey++;
    for (uint64_t round = 0; round < 10; round++) {
        bool joined = round % 2;
        if (side->target) {
            if (round)
                assert_ok((joined ? via_qp_join : via_qp_leave)(qp, &group.address));
            post_receive(qp, &in, round, 0, SLOT);
        }
        meet(side);
        if (side->requester) {
            send_one(side, qp, other, 0);
            send_one(side, qp, wrong_qkey, 0);
            send_one(side, qp, group, joined ? round : 0);
            if (!joined)
                send_one(side, qp, peer, round);
        } else {
            expect_datagram(side, &in, round, 0, LENGTH, round);
        }
    }
}

/* One member replaces its only receive, and the other has none. */
static void burst_reaches_whoever_keeps_up(struct side *side)
{
    enum { SENDS = 250 };
    struct destination group = new_group(side, "ff0e::");
    struct buffer in = new_buffer(side, SLOT);
    if (side->requester) {
        struct via_qp *qp = new_datagram_qp(side, (struct via_qp_options){0});
        meet(side);
        for (uint64_t i = 0; i < SENDS; i++)
            send_one(side, qp, group, i);
        return;
    }

    struct via_qp *deaf = new_member(side, group), *keen = new_member(side, group);
    for (uint64_t i = 0; i < SENDS; i++) {
        post_receive(keen, &in, i, 0, SLOT);
        if (!i)
            meet(side);
        expect_datagram(side, &in, i, 0, LENGTH, i);
    }
    assert_int_equal(query(deaf).counters.drops, SENDS);
}

static void refusals(struct side *side)
{
    struct destination group = new_group(side, "ff0e::");
    struct via_qp *qp = new_datagram_qp(side, (struct via_qp_options){0});
    struct destination own = destination_of(side, qp);
    int descriptors = count_descriptors("");
    assert_fails(via_qp_join(side->qp, &group.address), -EINVAL);
    assert_fails(via_qp_join(qp, &own.address), -EINVAL);
    assert_fails(via_qp_leave(qp, &group.address), -EINVAL);
    assert_ok(via_qp_join(qp, &group.address));
    assert_ok(via_qp_join(qp, &group.address));
    assert_fails(via_qp_destroy(qp), -EBUSY);
    assert_ok(via_qp_leave(qp, &group.address));
    assert_fails(via_qp_leave(qp, &group.address), -EINVAL);
    assert_ok(via_qp_destroy(qp));
    assert_int_equal(count_descriptors(""), descriptors);

    struct via_qp_attr attr = {.state = VIA_QP_RECEIVING, .remote_address = group.address, .remote_number = own.number};
    qp = new_qp(side, (struct via_qp_options){0});
    assert_fails(via_qp_modify(qp, &attr, VIA_QP_STATE | VIA_QP_REMOTE), -ENETUNREACH);
}

const struct test group_tests[] = {
    TEST(every_member_gets_one_copy, 0),
    TEST(joining_and_leaving_take_effect_at_once, 0),
    TEST(burst_reaches_whoever_keeps_up, EACH_MANNER),
    TEST(refusals, ALONE),
    {0},
};
