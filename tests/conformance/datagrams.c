/* Datagram queue pairs: what arrives, what is dropped, and what fails. */
#include "topics.h"

#include <arpa/inet.h>

/* The answer goes where the header and the completion say. Many rounds, so that long ones meet the end of a ring. */
static void every_length_is_echoed(struct side *side)
{
    static const size_t lengths[] = {0, 1, 7, 8, 31, 32, 33, 1023, 1024, 1025, 3000, 4095, 4096};
    struct via_qp *qp = new_datagram_qp(side, (struct via_qp_options){0});
    struct destination peer = swap_destination(side, qp), own = destination_of(side, qp);
    struct buffer in = new_buffer(side, DATAGRAM_SLOT + 64), out = new_buffer(side, DATAGRAM_BYTES);
    for (size_t i = 0; i < 10 * COUNT(lengths); i++) {
        size_t length = lengths[i % COUNT(lengths)], end = VIA_DATAGRAM_HEADER + length;
        struct destination from = {.qkey = QKEY};
        struct via_address arrived_at;
        note("round %zu", i);
        memset(in.bytes, 0, in.length);
        fill(out.bytes, length, i + side->target);
        post_receive(qp, &in, i, 0, i % 2 ? end : in.length);
        meet(side);
        if (side->requester) {
            post_to(qp, peer, &out, .id = 1, .length = length);
            expect(side, .id = 1, .qp = qp, .op = VIA_OP_SEND, .length = (uint32_t)length);
        }
        from.number = expect_datagram(side, &in, i, 0, length, i + side->requester).source_number;
        assert_blank(in.bytes + end, in.length - end);
        assert_ok(via_datagram_addresses(in.bytes, &from.address, &arrived_at));
        assert_memory_equal(&from, &peer, sizeof from);
        assert_memory_equal(&arrived_at, &own.address, sizeof arrived_at);
        if (side->target) {
            post_to(qp, from, &out, .id = 2, .length = length);
            expect(side, .id = 2, .op = VIA_OP_SEND);
        }
    }
    assert_int_equal(query(qp).counters.drops, 0);
}

static void header_is_an_ip_header(struct side *side)
{
    enum { LENGTH = 100, ROCE_BYTES = 8 + 12 + 8 + 4, IPV4_AT = 20 };
    struct via_qp *qp = new_datagram_qp(side, (struct via_qp_options){0});
    struct buffer buffer = new_buffer(side, 2 * KIB);
    uint16_t words[VIA_DATAGRAM_HEADER / 2];
    assert_fails(via_datagram_addresses(buffer.bytes, NULL, NULL), -EINVAL);

    fill(buffer.bytes + KIB, LENGTH, 1);
    post_receive(qp, &buffer, 0, 0, KIB);
    post_to(qp, destination_of(side, qp), &buffer, .flags = VIA_UNSIGNALLED, .at = KIB, .length = LENGTH);
    unsigned flags = expect_datagram(side, &buffer, 0, 0, LENGTH, 1).flags;
    assert_ok(via_datagram_addresses(buffer.bytes, NULL, NULL));
    memcpy(words, buffer.bytes, sizeof words);
    if (!(flags & VIA_HEADER_IPV4)) {
        assert_int_equal(buffer.bytes[0] >> 4, 6);
        assert_int_equal(ntohs(words[2]), ROCE_BYTES + LENGTH);
        return;
    }

    uint32_t sum = 0;
    for (size_t i = 0; i < COUNT(words); i++)
        sum += words[i];
    assert_blank(buffer.bytes, IPV4_AT);
    assert_int_equal(buffer.bytes[IPV4_AT], 0x45);
    assert_int_equal(ntohs(words[IPV4_AT / 2 + 1]), 20 + ROCE_BYTES + LENGTH);
    assert_int_equal(sum % UINT16_MAX, 0);
}

/* Programs often give the header a piece of its own. */
static void pieces_inline_and_immediate(struct side *side)
{
    struct via_qp *qp = new_datagram_qp(side, (struct via_qp_options){.send_pieces = 2, .receive_pieces = 2});
    struct destination peer = swap_destination(side, qp);
    struct buffer buffer = new_buffer(side, KIB);
    struct via_piece pieces[] = {piece_of(&buffer, 0, VIA_DATAGRAM_HEADER), piece_of(&buffer, 100, 20)};
    for (unsigned flags = VIA_IMMEDIATE | VIA_SOLICITED, copied = 0; copied <= VIA_INLINE; copied += VIA_INLINE) {
        memset(buffer.bytes, 0, buffer.length);
        if (side->target)
            assert_returns(via_qp_receive(qp, &(struct via_receive){7, pieces, 2}, 1), 1);
        meet(side);
        if (side->requester) {
            struct via_piece halves[] = {piece_of(&buffer, 0, 9), piece_of(&buffer, 9, 11)};
            struct via_request request = {.flags = flags | copied,
                                          .pieces = halves,
                                          .piece_count = 2,
                                          .immediate = 0xfeed,
                                          .remote_key = QKEY,
                                          .remote_number = peer.number,
                                          .destination = &peer.address};
            fill(buffer.bytes, 20, copied);
            assert_returns(via_qp_post(qp, &request, 1), 1);
            expect(side, .op = VIA_OP_SEND, .length = 20);
        } else {
            expect(side, .id = 7, .op = VIA_OP_RECEIVE, .flags = flags | VIA_HEADER, .immediate = 0xfeed, .length = 60);
            assert_blank(buffer.bytes + VIA_DATAGRAM_HEADER, 100 - VIA_DATAGRAM_HEADER);
            assert_filled(buffer.bytes + 100, 20, copied);
        }
    }
}

/* One call, so that neighbours could share a packet. */
static void each_of_a_batch_finds_its_own_queue_pair(struct side *side)
{
    enum { QPS = 3, SENDS = 30, SLOT = 128, LENGTH = 50 };
    struct buffer buffer = new_buffer(side, (size_t)SENDS * SLOT);
    struct via_qp *qps[QPS];
    struct destination peers[QPS];
    struct via_request requests[SENDS];
    struct via_piece pieces[SENDS];
    for (size_t i = 0; i < QPS; i++)
        peers[i] = swap_destination(side, qps[i] = new_datagram_qp(side, (struct via_qp_options){0}));
    for (size_t i = 0; i < SENDS; i++) {
        struct work work = {.flags = VIA_UNSIGNALLED, .at = i * SLOT, .length = LENGTH};
        requests[i] = request_for(&buffer, work, &pieces[i]);
        requests[i].destination = &peers[i / 2 % QPS].address;
        requests[i].remote_number = peers[i / 2 % QPS].number;
        requests[i].remote_key = QKEY;
        if (side->requester)
            fill(buffer.bytes + i * SLOT, LENGTH, i);
        else
            post_receive(qps[i / 2 % QPS], &buffer, i, i * SLOT, SLOT);
    }
    meet(side);
    if (side->requester)
        assert_returns(via_qp_post(qps[0], requests, SENDS), SENDS);
    for (size_t i = 0; side->target && i < SENDS; i++)
        assert_ptr_equal(expect_datagram(side, &buffer, i, i * SLOT, LENGTH, i).qp, qps[i / 2 % QPS]);
}

/* All go over one channel, so the last shows that the others have been dealt with. */
static void what_is_not_wanted_is_dropped(struct side *side)
{
    enum { IDLE, RECEIVING, FAILED, DESTROYED, CONNECTED, EMPTY, WANTED, QPS };
    struct buffer buffer = new_buffer(side, 2 * KIB);
    struct via_qp *qps[QPS];
    struct destination peers[QPS];
    for (size_t i = 0; i < QPS; i++) {
        qps[i] = i == CONNECTED ? connect_qp(side, new_qp(side, (struct via_qp_options){0}))
                                : new_datagram_qp(side, (struct via_qp_options){0});
        peers[i] = swap_destination(side, qps[i]);
    }
    if (side->target) {
        for (size_t i = IDLE; i <= RECEIVING; i++) {
            move_to(qps[i], VIA_QP_RESET);
            move_to(qps[i], VIA_QP_IDLE);
        }
        move_to(qps[RECEIVING], VIA_QP_RECEIVING);
        move_to(qps[FAILED], VIA_QP_ERROR);
        assert_ok(via_qp_destroy(qps[DESTROYED]));
        post_receive(qps[IDLE], &buffer, IDLE, KIB, KIB);
        post_receive(qps[CONNECTED], &buffer, CONNECTED, KIB, KIB);
        post_receive(qps[RECEIVING], &buffer, RECEIVING, 0, 100);
        post_receive(qps[WANTED], &buffer, WANTED, 100, 100);
    }
    meet(side);
    if (side->requester) {
        struct destination wrong_qkey = peers[WANTED];
        wrong_qkey.qkey++;
        peers[WANTED].qkey = UINT32_C(1) << 31; /* our own */
        fill(buffer.bytes, 20, 1);
        post_to(qps[WANTED], wrong_qkey, &buffer, .flags = VIA_UNSIGNALLED, .length = 10);
        for (size_t i = 0; i < QPS; i++) {
            post_to(qps[WANTED], peers[i], &buffer, .id = i, .length = 20);
            expect(side, .id = i, .op = VIA_OP_SEND);
        }
        return;
    }
    expect_datagram(side, &buffer, RECEIVING, 0, 20, 1);
    expect_datagram(side, &buffer, WANTED, 100, 20, 1);
    assert_int_equal(query(qps[WANTED]).counters.drops, 1);
    assert_int_equal(query(qps[EMPTY]).counters.drops, 1);
    post_receive(qps[EMPTY], &buffer, EMPTY, KIB, KIB);
    expect_nothing(side->cq);
    assert_blank(buffer.bytes + KIB, KIB);
    assert_int_equal(query(qps[CONNECTED]).attr.state, VIA_QP_READY);
    assert_false(has_event(side, 0));
}

static void bad_receive_fails_only_the_receiver(struct side *side)
{
    struct buffer buffer = new_buffer(side, KIB), read_only = register_buffer(side->domain, buffer.bytes, KIB, 0);
    for (int is_short = 0; is_short <= 1; is_short++) {
        struct via_qp *qp = new_datagram_qp(side, (struct via_qp_options){0});
        struct destination peer = swap_destination(side, qp);
        if (side->target) {
            post_receive(qp, is_short ? &buffer : &read_only, 1, 0, VIA_DATAGRAM_HEADER + 100U - (unsigned)is_short);
            post_receive(qp, &buffer, 2, 0, KIB);
        }
        meet(side);
        if (side->requester) {
            fill(buffer.bytes, 100, 1);
            post_to(qp, peer, &buffer, .length = 100);
            expect(side, .op = VIA_OP_SEND);
        } else {
            expect(side, .id = 1, .status = is_short ? VIA_STATUS_LOCAL_LENGTH : VIA_STATUS_LOCAL_PROTECTION);
            expect(side, .id = 2, .status = VIA_STATUS_FLUSHED);
            expect_event(side, VIA_EVENT_QP_FAILED, qp);
            assert_blank(buffer.bytes, KIB);
        }
        meet(side);
        assert_int_equal(query(qp).attr.state, side->target ? VIA_QP_ERROR : VIA_QP_READY);
    }
}

/* Even among datagrams that are dropped, to a number that no queue pair has. */
static void bad_send_fails_in_its_turn(struct side *side)
{
    struct buffer buffer = new_buffer(side, DATAGRAM_BYTES + 1);
    for (unsigned variant = 0; variant < 4; variant++) {
        struct via_qp *qp = new_datagram_qp(side, (struct via_qp_options){0});
        struct destination to = destination_of(side, qp);
        bool is_long = variant & 1;
        if (variant & 2)
            assert_ok(via_address_parse("ff02::1", &to.address));

        struct via_piece pieces[] = {piece_of(&buffer, 0, 8), piece_of(&buffer, 0, buffer.length),
                                     piece_of(&buffer, 0, 8)};
        struct via_request requests[COUNT(pieces)];
        if (!is_long)
            pieces[1] = (struct via_piece){buffer.bytes, 8, buffer.key + 1};
        for (size_t i = 0; i < COUNT(pieces); i++)
            requests[i] = (struct via_request){.id = i,
                                               .pieces = &pieces[i],
                                               .piece_count = 1,
                                               .remote_number = to.number ^ 1,
                                               .destination = &to.address};
        assert_returns(via_qp_post(qp, requests, 3), 3);
        expect(side, .id = 0, .op = VIA_OP_SEND);
        expect(side, .id = 1, .status = is_long ? VIA_STATUS_LOCAL_LENGTH : VIA_STATUS_LOCAL_PROTECTION);
        expect(side, .id = 2, .status = VIA_STATUS_FLUSHED);
        expect_event(side, VIA_EVENT_QP_FAILED, qp);
    }
}

static void refusals(struct side *side)
{
    struct via_qp *qp = new_qp(side, (struct via_qp_options){.type = VIA_QP_DATAGRAM}), *other = NULL;
    struct destination to = destination_of(side, qp);
    struct via_qp_attr attr = {.state = VIA_QP_RECEIVING, .remote_address = to.address, .remote_number = to.number};
    struct buffer buffer = new_buffer(side, 8);
    struct via_blob blob;
    assert_ok(via_qp_export(side->qp, &blob));
    assert_fails(via_qp_import(qp, &blob), -EINVAL);
    assert_fails(via_qp_dial(qp, &(struct via_dial){.port = 1}), -EINVAL);
    assert_fails(via_qp_modify(qp, &attr, VIA_QP_STATE | VIA_QP_REMOTE), -EINVAL);
    move_to(qp, VIA_QP_RECEIVING);
    assert_fails(try_post_to(qp, to, &buffer, .length = 8), -ENOTCONN);
    move_to(qp, VIA_QP_READY);
    for (enum via_op op = VIA_OP_WRITE; op <= VIA_OP_RECEIVE_WRITE; op++)
        assert_fails(try_post_to(qp, to, &buffer, .op = op, .length = 8), -EINVAL);
    assert_fails(try_post_to(qp, to, &buffer, .flags = VIA_INVALIDATE), -EINVAL);
    assert_fails(try_post(qp, &buffer, .length = 8), -EINVAL);
    assert_no_completion(side->cq);

    struct via_qp_options unknown = {.type = VIA_QP_EXTENDED + 1, .send_cq = side->cq};
    assert_fails(via_qp_create(side->domain, &unknown, &other), -EINVAL);
}

const struct test datagram_tests[] = {
    TEST(every_length_is_echoed, EACH_MANNER),
    TEST(header_is_an_ip_header, ALONE),
    TEST(pieces_inline_and_immediate, 0),
    TEST(each_of_a_batch_finds_its_own_queue_pair, 0),
    TEST(what_is_not_wanted_is_dropped, 0),
    TEST(bad_receive_fails_only_the_receiver, 0),
    TEST(bad_send_fails_in_its_turn, ALONE),
    TEST(refusals, ALONE),
    {0},
};
