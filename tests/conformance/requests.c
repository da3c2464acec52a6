/* What a request can ask for: pieces, flags, and the order in which things happen. */
#include "topics.h"

#include <sched.h>

enum { PIECES = 6, GAP = 13 };

/* Cuts `length` bytes into uneven pieces, one of them empty, each in a region of its own with a gap behind it. */
static void cut(struct side *side, size_t length, struct via_piece pieces[PIECES])
{
    for (size_t i = 0; i < PIECES; i++) {
        size_t part = i == PIECES - 1 ? length : random_below(&side->random, length / 2 + 1) * (i != 2);
        struct buffer buffer = new_buffer(side, part + GAP);
        pieces[i] = piece_of(&buffer, 0, part);
        length -= part;
    }
}

static void scatter(const struct via_piece pieces[PIECES], const uint8_t *whole)
{
    for (size_t i = 0; i < PIECES; whole += pieces[i++].length)
        memcpy(pieces[i].address, whole, pieces[i].length);
}

static void assert_scattered(const struct via_piece pieces[PIECES], const uint8_t *whole)
{
    for (size_t i = 0; i < PIECES; whole += pieces[i++].length) {
        assert_ok(memcmp(pieces[i].address, whole, pieces[i].length));
        assert_blank((uint8_t *)pieces[i].address + pieces[i].length, GAP);
    }
}

static void perform_with_pieces(struct side *side, const struct buffer *twin, enum via_op op,
                                const struct via_piece pieces[PIECES])
{
    struct via_piece copy[PIECES];
    struct via_request request = request_for(twin, (struct work){.op = op}, copy);
    memcpy(copy, pieces, sizeof copy);
    request.piece_count = PIECES;
    assert_returns(via_qp_post(side->qp, &request, 1), 1);
    explicit_bzero(copy, sizeof copy); /* the list was copied */
    expect(side, .op = op, .length = (uint32_t)twin->length);
}

static void scatter_and_gather(struct side *side)
{
    static const size_t lengths[] = {5, 30, 3000, 300001};
    replace_qp(side, (struct via_qp_options){.send_pieces = PIECES, .receive_pieces = PIECES});
    side->random += side->target;
    for (size_t i = 0; i < COUNT(lengths); i++) {
        size_t length = lengths[i];
        struct via_piece out[PIECES], in[PIECES];
        struct buffer whole = shared_buffer(side, length);
        note("%zu bytes", length);
        cut(side, length, in);
        if (side->requester) {
            cut(side, length, out);
            fill(whole.bytes, length, i);
            scatter(out, whole.bytes);
            perform_with_pieces(side, &whole, VIA_OP_WRITE, out);
            perform_with_pieces(side, &whole, VIA_OP_READ, in);
            meet(side);
            perform_with_pieces(side, &whole, VIA_OP_SEND, out);
        } else {
            assert_returns(via_qp_receive(side->qp, &(struct via_receive){0, in, PIECES}, 1), 1);
            meet(side);
            expect(side, .op = VIA_OP_RECEIVE, .length = (uint32_t)length);
        }
        assert_filled(whole.bytes, length, i);
        assert_scattered(in, whole.bytes);
    }
}

static void most_pieces(struct side *side)
{
    struct via_nic_info info;
    assert_ok(via_nic_query(side->nic, &info));
    uint32_t count = info.limits.pieces;
    replace_qp(side, (struct via_qp_options){.send_pieces = count, .receive_pieces = count});
    struct buffer buffer = new_buffer(side, count);
    struct via_piece *pieces = (void *)new_memory(side, count * sizeof *pieces);
    for (uint32_t i = 0; i < count; i++)
        pieces[i] = piece_of(&buffer, count - 1 - i, 1);
    if (side->requester) {
        fill(buffer.bytes, count, 1);
        assert_returns(via_qp_post(side->qp, &(struct via_request){.pieces = pieces, .piece_count = count}, 1), 1);
    } else {
        assert_returns(via_qp_receive(side->qp, &(struct via_receive){0, pieces, count}, 1), 1);
    }
    expect(side, .op = side->target ? VIA_OP_RECEIVE : VIA_OP_SEND, .length = count);
    assert_filled(buffer.bytes, count, 1);
}

/* No receive is posted until the source is wiped, so the bytes that arrive were copied while posting. */
static void inline_bytes_are_copied_at_once(struct side *side)
{
    struct via_nic_info info;
    assert_ok(via_nic_query(side->nic, &info));
    const size_t most = info.limits.inline_bytes, lengths[] = {0, 1, 33, 64, most};
    replace_qp(side, (struct via_qp_options){.inline_bytes = (uint32_t)most});
    struct buffer buffer = shared_buffer(side, 2 * most * COUNT(lengths));
    struct buffer source = {.bytes = new_memory(side, most), .key = 0xbad, .remote = buffer.remote};
    for (size_t i = 0; side->requester && i < COUNT(lengths); i++) {
        fill(source.bytes, lengths[i], i);
        post(side->qp, &source, .op = VIA_OP_SEND, .flags = VIA_INLINE, .length = lengths[i]);
        post(side->qp, &source, .op = VIA_OP_WRITE, .flags = VIA_INLINE, .remote_at = (2 * i + 1) * most,
             .length = lengths[i]);
        memset(source.bytes, 0, most);
    }
    meet(side);
    for (size_t i = 0; i < COUNT(lengths); i++) {
        if (side->requester) {
            expect(side, .op = VIA_OP_SEND);
            expect(side, .op = VIA_OP_WRITE);
        } else {
            post_receive(side->qp, &buffer, i, 2 * i * most, most);
            expect(side, .id = i, .op = VIA_OP_RECEIVE, .length = (uint32_t)lengths[i]);
        }
    }
    meet(side);
    for (size_t i = 0; side->target && i < 2 * COUNT(lengths); i++)
        assert_filled(buffer.bytes + i * most, lengths[i / 2], i / 2);
}

static void unsignalled_requests_complete_silently(struct side *side)
{
    struct buffer buffer = shared_buffer(side, 64);
    if (side->requester) {
        *word_at(&buffer, 0) = 40;
        post(side->qp, &buffer, .op = VIA_OP_WRITE, .flags = VIA_UNSIGNALLED, .length = 8);
        post(side->qp, &buffer, .op = VIA_OP_FETCH_ADD, .flags = VIA_UNSIGNALLED, .at = 8, .operand = 2);
        post(side->qp, &buffer, .op = VIA_OP_READ, .flags = VIA_UNSIGNALLED, .at = 16, .length = 8);
        post(side->qp, &buffer, .op = VIA_OP_SEND, .flags = VIA_UNSIGNALLED, .length = 8);
        perform(side, &buffer, .id = 1, .op = VIA_OP_WRITE);
        assert_int_equal(*word_at(&buffer, 8), 40);
        assert_int_equal(*word_at(&buffer, 16), 42);
        expect_nothing(side->cq);
    } else {
        post_receive(side->qp, &buffer, 0, 32, 8);
        expect(side, .op = VIA_OP_RECEIVE, .length = 8);
    }
}

/* The requester never calls the library again, so its NIC must finish the job. */
static void posted_work_needs_no_polling(struct side *side)
{
    struct buffer buffer = new_buffer(side, 4 * MIB);
    if (side->requester) {
        fill(buffer.bytes, buffer.length, 1);
        assert_no_completion(side->cq);
        post(side->qp, &buffer, .op = VIA_OP_SEND, .flags = VIA_UNSIGNALLED, .length = buffer.length);
    } else {
        post_receive(side->qp, &buffer, 0, 0, buffer.length);
        expect(side, .op = VIA_OP_RECEIVE, .length = (uint32_t)buffer.length);
        assert_filled(buffer.bytes, buffer.length, 1);
    }
}

/* A link may carry out plain writes and reads on the spot, which would hide any disorder. It cannot do that with what
 * needs a receive, so the next three tests mix those in. */
static void offer_receives(struct side *side, const struct buffer *buffer, int count)
{
    for (int i = 0; side->target && i < count; i++)
        post_receive(side->qp, buffer, 0, 0, 0);
    meet(side);
}

static void fence_waits_for_reads(struct side *side)
{
    const unsigned fenced = VIA_FENCE | VIA_IMMEDIATE | VIA_UNSIGNALLED;
    for (size_t length = 60; length <= 600000; length *= 100) {
        struct buffer buffer = shared_buffer(side, 2 * length);
        fill(buffer.bytes + side->requester * length, length, side->requester);
        offer_receives(side, &buffer, 2);
        if (side->requester) {
            /* One write forwards what the read brings, and the other overwrites what it reads. */
            const struct work works[] = {
                {.op = VIA_OP_SEND, .flags = VIA_UNSIGNALLED},
                {.op = VIA_OP_READ, .flags = VIA_UNSIGNALLED, .length = length},
                {.op = VIA_OP_WRITE, .flags = fenced, .remote_at = length, .length = length},
                {.op = VIA_OP_WRITE, .at = length, .length = length},
            };
            for (size_t i = 0; i < COUNT(works); i++)
                assert_returns(post_work(side->qp, &buffer, works[i]), 1);
            expect(side, .op = VIA_OP_WRITE);
        }
        meet(side);
        assert_filled(buffer.bytes, length, side->target);
        assert_filled(buffer.bytes + length, length, side->requester);
    }
}

static void fence_waits_for_atomics(struct side *side)
{
    struct buffer buffer = shared_buffer(side, 16);
    if (side->target)
        *word_at(&buffer, 0) = 77;
    offer_receives(side, &buffer, 2);
    if (side->requester) {
        post(side->qp, &buffer, .op = VIA_OP_SEND, .flags = VIA_UNSIGNALLED);
        post(side->qp, &buffer, .op = VIA_OP_FETCH_ADD, .flags = VIA_UNSIGNALLED, .operand = 1);
        perform(side, &buffer, .op = VIA_OP_WRITE, .flags = VIA_FENCE | VIA_IMMEDIATE, .remote_at = 8, .length = 8);
    }
    meet(side);
    assert_int_equal(*word_at(&buffer, side->target ? 8 : 0), 77);
}

static void small_requests_do_not_overtake_a_large_one(struct side *side)
{
    const size_t length = 700 * KIB, last = length - 8;
    struct buffer buffer = shared_buffer(side, length + 16);
    offer_receives(side, &buffer, 1);
    if (side->requester) {
        fill(buffer.bytes, length, 1);
        *word_at(&buffer, length) = 5;
        post(side->qp, &buffer, .op = VIA_OP_WRITE, .flags = VIA_IMMEDIATE | VIA_UNSIGNALLED, .length = length);
        post(side->qp, &buffer, .op = VIA_OP_WRITE, .flags = VIA_UNSIGNALLED, .at = length, .remote_at = last,
             .length = 8);
        perform(side, &buffer, .op = VIA_OP_READ, .at = length + 8, .remote_at = last, .length = 8);
    }
    meet(side);
    assert_filled(buffer.bytes, last, 1);
    assert_int_equal(*word_at(&buffer, side->target ? last : length + 8), 5);
}

static void receive_shows_earlier_writes(struct side *side)
{
    struct buffer buffer = shared_buffer(side, 3 * MIB);
    offer_receives(side, &buffer, 1);
    if (side->requester) {
        fill(buffer.bytes, buffer.length, 1);
        post(side->qp, &buffer, .op = VIA_OP_WRITE, .flags = VIA_UNSIGNALLED, .length = buffer.length);
        perform(side, &buffer, .op = VIA_OP_SEND);
    } else {
        expect(side, .op = VIA_OP_RECEIVE);
        assert_int_not_equal(buffer.bytes[buffer.length - 1], 0);
        assert_filled(buffer.bytes, buffer.length, 1);
    }
}

/* The target calls nothing: it watches the last byte, and then must see all the others. */
static void last_byte_lands_last(struct side *side)
{
    static const size_t lengths[] = {2, 8, 31, 64, 200, 4 * KIB + 1, 40000, 600001};
    struct buffer buffer = shared_buffer(side, MIB);
    for (size_t round = 0; round < 8 * COUNT(lengths); round++) {
        size_t length = lengths[round % COUNT(lengths)];
        uint8_t *bytes = buffer.bytes + round;
        note("round %zu, %zu bytes", round, length);
        memset(bytes, side->requester ? (int)round + 1 : 0, length);
        if (side->requester) {
            hear(side, &(char){0}, 1);
            usleep(100); /* so that the target is back on a core, and watching */
            perform(side, &buffer, .op = VIA_OP_WRITE, .at = round, .remote_at = round, .length = length);
        } else {
            tell(side, "", 1);
            for (unsigned spins = 1; !__atomic_load_n(&bytes[length - 1], __ATOMIC_ACQUIRE); spins++)
                if (spins % 65536 == 0)
                    sched_yield();
            /* A whole last word is stored at once, and TSan pairs a store only with loads at its first byte. */
            for (size_t word = 4; UNDER_TSAN && word <= 8; word *= 2)
                __atomic_load_n(&bytes[length - 1] - (uintptr_t)&bytes[length - 1] % word, __ATOMIC_ACQUIRE);
            /* Backwards, to catch a copy that is still under way. */
            assert_null(memrchr(bytes, 0, length));
        }
        meet(side);
    }
}

static void completion_names_its_queue_pair(struct side *side)
{
    struct buffer buffer = new_buffer(side, 8);
    if (side->requester)
        post(side->qp, &buffer, .id = UINT64_MAX, .op = VIA_OP_SEND);
    else
        post_receive(side->qp, &buffer, UINT64_MAX, 0, 8);
    struct via_completion completion = next_completion(side, side->cq);
    assert_int_equal(completion.id, UINT64_MAX);
    assert_ptr_equal(completion.qp, side->qp);
    assert_int_equal(completion.qp_number, query(side->qp).number);
}

static void malformed_requests_are_refused(struct side *side)
{
    struct buffer buffer = shared_buffer(side, 8 * KIB);
    const struct via_piece word = piece_of(&buffer, 0, 8), two[] = {word, word};
    const struct via_piece too_long = piece_of(&buffer, 0, query(side->qp).options.inline_bytes + 1);
    const struct via_request good = {.id = 1, .op = VIA_OP_WRITE};
    const struct via_request bad[] = {
        {.op = VIA_OP_RECEIVE},
        {.op = VIA_OP_RECEIVE_WRITE},
        {.op = VIA_OP_SEND, .flags = 1U << 20},
        {.op = VIA_OP_SEND, .pieces = two, .piece_count = 2},
        {.op = VIA_OP_SEND, .flags = VIA_INLINE, .pieces = &too_long, .piece_count = 1},
        {.op = VIA_OP_READ, .flags = VIA_INLINE, .pieces = &word, .piece_count = 1},
        {.op = VIA_OP_READ, .flags = VIA_IMMEDIATE, .pieces = &word, .piece_count = 1},
        {.op = VIA_OP_FETCH_ADD, .flags = VIA_IMMEDIATE, .pieces = &word, .piece_count = 1},
    };
    for (size_t i = 0; i < COUNT(bad); i++) {
        note("request %zu", i);
        assert_fails(via_qp_post(side->qp, &bad[i], 1), -EINVAL);
        assert_returns(via_qp_post(side->qp, (struct via_request[]){good, bad[i], good}, 3), 1);
        expect(side, .id = 1, .op = VIA_OP_WRITE);
    }
    assert_fails(via_qp_receive(side->qp, &(struct via_receive){0, two, 2}, 1), -EINVAL);
    assert_returns(via_qp_post(side->qp, &good, 0), 0);
    expect_nothing(side->cq);
    assert_works(side, side->qp);
}

static void together_means_all_or_none(struct side *side)
{
    enum { DEPTH = 3 };
    struct via_request requests[DEPTH + 1];
    replace_qp(side, (struct via_qp_options){.send_depth = DEPTH});
    for (size_t i = 0; i < COUNT(requests); i++)
        requests[i] = (struct via_request){.id = i, .op = VIA_OP_WRITE, .flags = i ? 0 : VIA_TOGETHER};
    assert_fails(via_qp_post(side->qp, requests, DEPTH + 1), -ENOSPC);
    requests[1].op = VIA_OP_RECEIVE;
    assert_fails(via_qp_post(side->qp, requests, DEPTH), -EINVAL);
    assert_int_equal(query(side->qp).counters.requests_posted, 0);
    requests[1].op = VIA_OP_WRITE;
    assert_returns(via_qp_post(side->qp, requests, DEPTH), DEPTH);
    for (size_t i = 0; i < DEPTH; i++)
        expect(side, .id = i, .op = VIA_OP_WRITE);
    expect_nothing(side->cq);
}

const struct test request_tests[] = {
    TEST(together_means_all_or_none, ALONE),
    TEST(scatter_and_gather, EACH_PATH),
    TEST(most_pieces, 0),
    TEST(inline_bytes_are_copied_at_once, EACH_MEMORY),
    TEST(unsignalled_requests_complete_silently, EACH_MEMORY),
    TEST(posted_work_needs_no_polling, EACH_MANNER),
    TEST(fence_waits_for_reads, EACH_PATH),
    TEST(fence_waits_for_atomics, EACH_PATH),
    TEST(small_requests_do_not_overtake_a_large_one, EACH_PATH),
    TEST(receive_shows_earlier_writes, EACH_MEMORY),
    TEST(last_byte_lands_last, EACH_MEMORY),
    TEST(completion_names_its_queue_pair, 0),
    TEST(malformed_requests_are_refused, ALONE),
    {0},
};
