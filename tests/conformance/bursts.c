/* Bursts of unreliable messages. A receiver that keeps up loses none, and one that does not holds up nobody else. */
#include "topics.h"

enum { RECEIVES = 8, DEPTH = 256 };

/* A datagram queue pair, or a connected one. */
struct line {
    struct via_qp *qp;
    struct destination to;
    struct buffer buffer; /* a DATAGRAM_SLOT for each place in a queue */
    size_t header, longest;
};

static void give_receive(const struct line *line, size_t place)
{
    post_receive(line->qp, &line->buffer, place, place * DATAGRAM_SLOT, DATAGRAM_SLOT);
}

static struct line open_line(struct side *side, enum via_qp_type type, size_t longest)
{
    struct via_qp_options options = {.type = type, .send_depth = DEPTH};
    struct line line = {.buffer = new_buffer(side, (size_t)DEPTH * DATAGRAM_SLOT), .longest = longest};
    line.header = type == VIA_QP_DATAGRAM ? VIA_DATAGRAM_HEADER : 0;
    line.qp = line.header ? new_datagram_qp(side, options) : connect_qp(side, new_qp(side, options));
    for (size_t place = 0; side->target && place < RECEIVES; place++)
        give_receive(&line, place);
    line.to = swap_destination(side, line.qp);
    return line;
}

static size_t length_of(const struct line *line, uint32_t number)
{
    return number * (size_t)997 % (line->longest + 1);
}

static void send_burst(struct side *side, const struct line *line, uint32_t count)
{
    for (uint32_t sent = 0, done = 0; done < count;) {
        if (sent == count || sent - done == DEPTH) {
            expect(side, .id = done++, .op = VIA_OP_SEND);
            continue;
        }
        size_t at = (size_t)(sent % DEPTH) * DATAGRAM_SLOT, length = length_of(line, sent);
        fill(line->buffer.bytes + at, length, sent);
        post_to(line->qp, line->to, &line->buffer, .id = sent, .flags = VIA_IMMEDIATE, .immediate = sent, .at = at,
                .length = length);
        sent++;
    }
}

/* Returns its number. */
static uint32_t check_message(const struct line *line, struct via_completion got)
{
    size_t length = length_of(line, got.immediate);
    assert_completion(got, .id = got.id, .qp = line->qp, .op = VIA_OP_RECEIVE,
                      .flags = VIA_IMMEDIATE | (line->header ? VIA_HEADER : 0U), .immediate = got.immediate,
                      .length = (uint32_t)(line->header + length));
    assert_filled(line->buffer.bytes + got.id * DATAGRAM_SLOT + line->header, length, got.immediate);
    return got.immediate;
}

static void receive_burst(struct side *side, const struct line *line, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        struct via_completion got = next_completion(side, side->cq);
        assert_int_equal(check_message(line, got), i);
        give_receive(line, got.id);
    }
}

static void prompt_receiver_loses_nothing(struct side *side)
{
    enum { SENDS = 1500 };
    for (enum via_qp_type type = VIA_QP_UNRELIABLE; type <= VIA_QP_DATAGRAM; type++) {
        for (size_t longest = 16; longest <= DATAGRAM_BYTES; longest *= 256) {
            note("type %d, up to %zu bytes", type, longest);
            struct line line = open_line(side, type, longest);
            (side->requester ? send_burst : receive_burst)(side, &line, SENDS);
            assert_int_equal(query(line.qp).counters.drops, 0);
        }
    }
}

/* The target's program does nothing at all, so its NIC must end the pause by itself. */
static void absent_receiver_holds_up_nobody(struct side *side)
{
    enum { SENDS = 600 };
    for (enum via_qp_type type = VIA_QP_UNRELIABLE; type <= VIA_QP_DATAGRAM; type++) {
        struct line line = open_line(side, type, KIB);
        struct buffer flag = shared_buffer(side, 8);
        if (side->requester) {
            send_burst(side, &line, SENDS);
            perform(side, &flag, .op = VIA_OP_FETCH_ADD, .operand = 1);
        }
        uint64_t unsent = swap_value(side, query(line.qp).counters.drops);
        if (side->target) {
            await_drops(line.qp, SENDS - RECEIVES - unsent);
            receive_burst(side, &line, RECEIVES);
            expect_nothing(side->cq);
        }
        meet(side);
        (side->requester ? send_burst : receive_burst)(side, &line, RECEIVES);
    }
}

/* Each of its receives comes soon enough to be waited for, but all those waits together would be too long. */
static void slow_receiver_loses_some(struct side *side)
{
    enum { SENDS = 2000, SLOW_US = 5000 };
    struct line line = open_line(side, VIA_QP_DATAGRAM, 16);
    if (side->requester) {
        send_burst(side, &line, SENDS);
        return;
    }
    for (uint32_t next = 0; !query(line.qp).counters.drops;) {
        struct via_completion got = next_completion(side, side->cq);
        assert_in_range(check_message(&line, got), next, SENDS - RECEIVES);
        next = got.immediate + 1;
        usleep(SLOW_US);
        give_receive(&line, got.id);
    }
}

/* What one of them uses up, another must wait for. */
static void queue_pairs_share_a_queue(struct side *side)
{
    enum { QPS = 3, SENDS = 200 };
    struct buffer buffer = new_buffer(side, KIB);
    struct via_piece piece = piece_of(&buffer, 0, KIB);
    struct via_srq *srq = NULL;
    struct via_qp *qps[QPS];
    struct destination peers[QPS];
    assert_ok(via_srq_create(side->domain, NULL, &srq));
    assert_returns(via_srq_receive(srq, &(struct via_receive){0, &piece, 1}, 1), 1);
    for (size_t i = 0; i < QPS; i++)
        peers[i] = swap_destination(side, qps[i] = new_datagram_qp(side, (struct via_qp_options){.srq = srq}));
    for (size_t i = 0; i < SENDS; i++) {
        fill(buffer.bytes, side->requester ? i : 0, i);
        if (side->requester) {
            post_to(qps[0], peers[i % QPS], &buffer, .length = i);
            expect(side, .op = VIA_OP_SEND);
        } else {
            assert_ptr_equal(expect_datagram(side, &buffer, 0, 0, i, i).qp, qps[i % QPS]);
            assert_returns(via_srq_receive(srq, &(struct via_receive){0, &piece, 1}, 1), 1);
        }
    }
}

const struct test burst_tests[] = {
    TEST(prompt_receiver_loses_nothing, EACH_MANNER | NOT_OVER_ROCE),
    TEST(absent_receiver_holds_up_nobody, 0),
    TEST(slow_receiver_loses_some, 0),
    TEST(queue_pairs_share_a_queue, 0),
    {0},
};
