/* A wrong key, range, right or domain gives the completions that hardware gives, and changes no byte. */
#include "topics.h"

enum fault {
    WRONG_KEY,
    ZERO_KEY,
    DEREGISTERED_KEY,
    WRONG_DOMAIN,
    BEFORE_THE_START,
    PAST_THE_END,
    WRAPPING,
    REGION_LACKS_RIGHT,
    FAULTS,
};

static const char *const fault_names[FAULTS] = {"wrong key",    "zero key",         "deregistered key",
                                                "wrong domain", "before the start", "past the end",
                                                "wrapping",     "lacking right"};

static const struct work attempts[] = {
    {.op = VIA_OP_WRITE, .length = 16},
    {.op = VIA_OP_WRITE, .length = 80000},
    {.op = VIA_OP_WRITE, .length = 16, .flags = VIA_IMMEDIATE | VIA_UNSIGNALLED},
    {.op = VIA_OP_READ, .length = 16},
    {.op = VIA_OP_READ, .length = 80000},
    {.op = VIA_OP_FETCH_ADD, .length = 8, .operand = 1},
    {.op = VIA_OP_COMPARE_SWAP, .length = 8, .operand = 1},
};

enum { MARGIN = 4096, ROOM = 81920, ARENA = ROOM + 2 * MARGIN };
enum { BAD = 1, FOLLOWER, BYSTANDER }; /* ids */

/* Each side's memory holds a pattern of its own, which no faulty request may change. */
static struct buffer new_arena(struct side *side)
{
    struct buffer arena = new_buffer(side, ARENA);
    fill(arena.bytes, ARENA, side->requester);
    return share(side, arena);
}

static void assert_untouched(struct side *side, const struct buffer *arena)
{
    meet(side);
    assert_filled(arena->bytes, ARENA, side->requester);
}

static unsigned remote_right(enum via_op op)
{
    if (is_atomic(op))
        return VIA_ACCESS_REMOTE_ATOMIC;
    return op == VIA_OP_READ ? VIA_ACCESS_REMOTE_READ : VIA_ACCESS_REMOTE_WRITE;
}

/* Registers the middle of the arena, and returns a piece of it that has the fault. */
static struct via_piece faulty_piece(struct side *side, const struct buffer *arena, enum fault fault, size_t length,
                                     unsigned lesser_rights)
{
    struct via_domain *domain = side->domain;
    if (fault == WRONG_DOMAIN)
        assert_ok(via_domain_create(side->nic, &domain));
    struct buffer room = register_buffer(domain, arena->bytes + MARGIN, ROOM,
                                         fault == REGION_LACKS_RIGHT ? lesser_rights : VIA_ACCESS_ALL);
    struct via_piece piece = piece_of(&room, 0, length);
    switch (fault) {
    case WRONG_KEY:
        piece.key ^= 0x80000001;
        break;
    case ZERO_KEY:
        piece.key = 0;
        break;
    case DEREGISTERED_KEY:
        assert_ok(via_region_deregister(room.region));
        register_buffer(domain, room.bytes, ROOM, VIA_ACCESS_ALL); /* may take its place, but not its key */
        break;
    case BEFORE_THE_START:
        piece.address = room.bytes - (length == 8 ? 8 : 1);
        break;
    case PAST_THE_END:
        piece.address = room.bytes + ROOM - length + (length == 8 ? 8 : 1);
        break;
    case WRAPPING:
        piece.address = (void *)(UINTPTR_MAX - 7); // NOLINT(performance-no-int-to-ptr)
        break;
    default:
        break;
    }
    return piece;
}

/* A fresh connection. It has carried a read, so any short cut is open. */
static void start_afresh(struct side *side, const struct buffer *arena, const struct buffer *scratch)
{
    replace_qp(side, (struct via_qp_options){0});
    struct buffer twin = *scratch;
    twin.remote = arena->remote;
    if (side->requester)
        perform(side, &twin, .op = VIA_OP_READ, .length = 8);
    meet(side);
}

/* The request fails, and takes with it the good write that follows. */
static void assert_request_fails(struct side *side, const struct buffer *arena, struct via_request bad,
                                 enum via_status status)
{
    struct via_piece piece;
    struct via_request requests[] = {
        bad, request_for(arena, (struct work){.id = FOLLOWER, .op = VIA_OP_WRITE, .length = 64}, &piece)};
    requests[0].id = BAD;
    assert_returns(via_qp_post(side->qp, requests, 2), 2);
    expect(side, .id = BAD, .status = status);
    expect(side, .id = FOLLOWER, .status = VIA_STATUS_FLUSHED);
    expect_event(side, VIA_EVENT_QP_FAILED, side->qp);
    assert_int_equal(query(side->qp).counters.failures, 1);
}

/* The target refuses the request: its queue pair fails too, with an event, and flushes its receive. */
static void assert_refused(struct side *side, const struct buffer *arena, const struct buffer *twin, struct work work,
                           enum via_status status)
{
    struct via_piece piece;
    if (side->target)
        post_receive(side->qp, arena, BYSTANDER, 0, ARENA);
    meet(side);
    if (side->requester)
        assert_request_fails(side, arena, request_for(twin, work, &piece), status);
    meet(side);
    if (side->target) {
        expect_event(side, status == VIA_STATUS_REMOTE_ACCESS ? VIA_EVENT_ACCESS_VIOLATION : VIA_EVENT_INVALID_REQUEST,
                     side->qp);
        expect(side, .id = BYSTANDER, .status = VIA_STATUS_FLUSHED);
    }
    assert_untouched(side, arena);
}

static void remote_faults(struct side *side)
{
    struct buffer arena = new_arena(side), scratch = new_buffer(side, 8);
    for (enum fault fault = 0; fault < FAULTS; fault++) {
        for (size_t i = 0; i < COUNT(attempts); i++) {
            struct work work = attempts[i];
            note("%s, op %d of %zu bytes", fault_names[fault], work.op, work.length);
            start_afresh(side, &arena, &scratch);
            struct via_piece piece =
                faulty_piece(side, &arena, fault, work.length, VIA_ACCESS_ALL & ~remote_right(work.op));
            swap(side, &piece, sizeof piece);

            struct buffer twin = arena;
            twin.remote = (struct via_remote_region){.address = (uintptr_t)piece.address, .key = piece.key};
            assert_refused(side, &arena, &twin, work, VIA_STATUS_REMOTE_ACCESS);
        }
    }
}

static void queue_pair_lacks_the_right(struct side *side)
{
    struct buffer arena = new_arena(side), scratch = new_buffer(side, 8);
    for (size_t i = 0; i < COUNT(attempts); i++) {
        struct via_qp_attr attr = {.access = REMOTE_RIGHTS & ~remote_right(attempts[i].op)};
        note("op %d of %zu bytes", attempts[i].op, attempts[i].length);
        start_afresh(side, &arena, &scratch);
        if (side->target)
            assert_ok(via_qp_modify(side->qp, &attr, VIA_QP_ACCESS));
        assert_refused(side, &arena, &arena, attempts[i], VIA_STATUS_REMOTE_INVALID_REQUEST);
    }
}

static void misaligned_atomic(struct side *side)
{
    struct buffer arena = new_arena(side), scratch = new_buffer(side, 8);
    for (size_t offset = 1; offset < 8; offset++) {
        struct work work = {
            .op = offset % 2 ? VIA_OP_FETCH_ADD : VIA_OP_COMPARE_SWAP, .remote_at = offset, .operand = 1};
        note("offset %zu", offset);
        start_afresh(side, &arena, &scratch);
        assert_refused(side, &arena, &arena, work, VIA_STATUS_REMOTE_INVALID_REQUEST);
    }
}

/* The target never learns of a write or send whose own piece is wrong. */
static void local_faults(struct side *side)
{
    static const struct work works[] = {
        {.op = VIA_OP_SEND, .length = 16},     {.op = VIA_OP_SEND, .length = 80000, .flags = VIA_UNSIGNALLED},
        {.op = VIA_OP_WRITE, .length = 16},    {.op = VIA_OP_WRITE, .length = 80000},
        {.op = VIA_OP_READ, .length = 16},     {.op = VIA_OP_READ, .length = 80000},
        {.op = VIA_OP_FETCH_ADD, .length = 8}, /* adds 0, as hardware may execute it before it finds the fault */
    };
    struct buffer arena = new_arena(side), scratch = new_buffer(side, 8);
    for (enum fault fault = 0; fault < FAULTS; fault++) {
        for (size_t i = 0; i < COUNT(works); i++) {
            if (fault == REGION_LACKS_RIGHT && works[i].op <= VIA_OP_WRITE)
                continue; /* reading one's own memory takes no right */
            note("%s, op %d of %zu bytes", fault_names[fault], works[i].op, works[i].length);
            start_afresh(side, &arena, &scratch);
            if (side->requester) {
                struct via_piece piece;
                struct via_request request = request_for(&arena, works[i], &piece);
                piece = faulty_piece(side, &arena, fault, works[i].length, VIA_ACCESS_REMOTE_READ);
                assert_request_fails(side, &arena, request, VIA_STATUS_LOCAL_PROTECTION);
            } else {
                post_receive(side->qp, &arena, BYSTANDER, 0, ARENA);
            }
            assert_untouched(side, &arena);
            if (side->target) {
                assert_int_equal(query(side->qp).attr.state, VIA_QP_READY);
                assert_no_completion(side->cq);
            }
        }
    }
}

/* Sends `length` bytes to a receive that fails with `status`, as does the sender with `sender_status`. */
static void assert_receive_fails(struct side *side, const struct buffer *arena, struct via_piece piece, size_t length,
                                 enum via_status status, enum via_status sender_status)
{
    if (side->target) {
        assert_returns(via_qp_receive(side->qp, &(struct via_receive){BAD, &piece, 1}, 1), 1);
        post_receive(side->qp, arena, BYSTANDER, 0, ARENA);
    }
    meet(side);
    if (side->requester) {
        assert_request_fails(side, arena, request_for(arena, (struct work){.length = length}, &piece), sender_status);
    } else {
        expect(side, .id = BAD, .status = status);
        expect(side, .id = BYSTANDER, .status = VIA_STATUS_FLUSHED);
        expect_event(side, VIA_EVENT_QP_FAILED, side->qp);
    }
}

static void receive_faults(struct side *side)
{
    struct buffer arena = new_arena(side);
    for (enum fault fault = 0; fault < FAULTS; fault++) {
        for (size_t length = 16; length <= 80000; length *= 5000) {
            if (is_over_roce() && fault == PAST_THE_END && length > 16)
                continue; /* a send's length shows only in its last packet */
            note("%s, %zu bytes", fault_names[fault], length);
            replace_qp(side, (struct via_qp_options){0});
            assert_receive_fails(side, &arena, faulty_piece(side, &arena, fault, length, VIA_ACCESS_REMOTE_READ),
                                 length, VIA_STATUS_LOCAL_PROTECTION, VIA_STATUS_REMOTE_OPERATION);
            assert_untouched(side, &arena);
        }
    }
}

static void short_receive(struct side *side)
{
    static const size_t lengths[] = {1, 16, 5000, 80000};
    struct buffer arena = new_arena(side);
    for (size_t i = 0; i < COUNT(lengths); i++) {
        size_t room = lengths[i] - 1;
        note("%zu bytes", lengths[i]);
        replace_qp(side, (struct via_qp_options){0});
        assert_receive_fails(side, &arena, piece_of(&arena, 0, room), lengths[i], VIA_STATUS_LOCAL_LENGTH,
                             VIA_STATUS_REMOTE_INVALID_REQUEST);
        if (side->target)
            fill(arena.bytes, room, side->requester); /* the receive's own bytes are undefined */
        assert_untouched(side, &arena);
    }
}

static void one_bad_piece_among_good_ones(struct side *side)
{
    struct buffer arena = new_arena(side);
    for (enum via_op op = VIA_OP_WRITE; op <= VIA_OP_READ; op++) {
        struct via_piece pieces[] = {{0}, piece_of(&arena, 70000, 8), piece_of(&arena, 80000, 8)};
        struct via_request request = request_for(&arena, (struct work){.op = op, .length = 70000}, pieces);
        replace_qp(side, (struct via_qp_options){.send_pieces = 3});
        request.piece_count = 3;
        pieces[1].key = 0;
        if (side->requester)
            assert_request_fails(side, &arena, request, VIA_STATUS_LOCAL_PROTECTION);
        assert_untouched(side, &arena);
    }
}

/* The lengths add up to more than the limit, and then to more than 32 bits. */
static void message_over_the_limit(struct side *side)
{
    struct buffer arena = new_arena(side),
                  vast = register_buffer(side->domain, untouched_memory(1025 * MIB), 1025 * MIB, 0);
    struct via_piece piece = piece_of(&vast, 0, 1024 * MIB + 1), pieces[] = {piece, piece, piece, piece};
    for (uint32_t count = 2; count <= 4; count += 2) {
        replace_qp(side, (struct via_qp_options){.send_pieces = 4});
        assert_request_fails(side, &arena, (struct via_request){.pieces = pieces, .piece_count = count},
                             VIA_STATUS_LOCAL_LENGTH);
    }
}

static void atomic_of_the_wrong_length(struct side *side)
{
    struct buffer arena = new_arena(side);
    for (uint32_t length = 4; length <= 16; length += 12) {
        struct via_piece piece;
        struct via_request request = request_for(&arena, (struct work){.op = VIA_OP_FETCH_ADD, .operand = 1}, &piece);
        piece.length = length;
        replace_qp(side, (struct via_qp_options){0});
        assert_request_fails(side, &arena, request, VIA_STATUS_LOCAL_LENGTH);
        assert_untouched(side, &arena);
    }
}

static void earlier_requests_still_succeed(struct side *side)
{
    struct buffer buffer = shared_buffer(side, 2 * MIB), wrong = buffer;
    wrong.remote.key = 0;
    fill(buffer.bytes + side->target * MIB, MIB, side->target);
    for (int local = 0; local < 2; local++) {
        wrong.key = local ? 0 : buffer.key;
        replace_qp(side, (struct via_qp_options){0});
        if (side->requester) {
            memset(buffer.bytes + MIB, 0, MIB);
            post(side->qp, &buffer, .op = VIA_OP_WRITE, .length = MIB);
            post(side->qp, &buffer, .op = VIA_OP_READ, .at = MIB, .remote_at = MIB, .length = MIB);
            post(side->qp, &wrong, .id = BAD, .op = VIA_OP_WRITE, .length = 8);
            expect(side, .op = VIA_OP_WRITE);
            expect(side, .op = VIA_OP_READ);
            expect(side, .id = BAD, .status = local ? VIA_STATUS_LOCAL_PROTECTION : VIA_STATUS_REMOTE_ACCESS);
        }
        meet(side);
        assert_filled(buffer.bytes, MIB, 0);
        assert_filled(buffer.bytes + MIB, MIB, 1);
    }
}

static void other_queue_pairs_go_on(struct side *side)
{
    struct via_qp *other = connect_qp(side, new_qp(side, (struct via_qp_options){0}));
    struct buffer arena = new_arena(side);
    assert_refused(side, &arena, &arena, (struct work){.op = VIA_OP_WRITE, .remote_at = ARENA, .length = 1},
                   VIA_STATUS_REMOTE_ACCESS);
    assert_works(side, other);
}

const struct test fault_tests[] = {
    TEST(remote_faults, EACH_PATH),
    TEST(queue_pair_lacks_the_right, EACH_PATH),
    TEST(misaligned_atomic, EACH_PATH),
    TEST(local_faults, EACH_PATH),
    TEST(receive_faults, EACH_MANNER),
    TEST(short_receive, EACH_PATH),
    TEST(one_bad_piece_among_good_ones, EACH_PATH),
    TEST(message_over_the_limit, ALONE),
    TEST(atomic_of_the_wrong_length, ALONE),
    TEST(earlier_requests_still_succeed, EACH_PATH),
    TEST(other_queue_pairs_go_on, 0),
    {0},
};
