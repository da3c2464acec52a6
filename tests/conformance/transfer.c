/* Sends, writes and reads move the right bytes, and no others. */
#include "topics.h"

#include <stdio.h>
#include <sys/mman.h>

/* Around each size at which a link may change its ways. */
static const size_t edges[] = {1,   8,    16,      24,      32,       40,       48,       56,     64,        128, 256,
                               KIB, 1440, 4 * KIB, 8 * KIB, 16 * KIB, 32 * KIB, 64 * KIB, 100003, 512 * KIB, MIB};

enum { GAP = 67 }; /* between messages; odd, so that they start at every alignment */

struct span {
    size_t at, length;
};

/* Lays out a message just below, at and just above each edge, and returns the room they need. */
static size_t lay_out(struct span spans[3 * COUNT(edges)])
{
    size_t at = GAP;
    for (size_t i = 0; i < 3 * COUNT(edges); i++) {
        spans[i] = (struct span){at, edges[i / 3] + i % 3 - 1};
        at += spans[i].length + GAP;
    }
    return at;
}

static void move_every_size(struct side *side, enum via_op op, unsigned flags, bool pipelined)
{
    struct span spans[3 * COUNT(edges)];
    struct buffer buffer = shared_buffer(side, lay_out(spans));
    bool source = op == VIA_OP_READ ? side->target : side->requester;
    bool receiving = side->target && (op == VIA_OP_SEND || flags);
    for (size_t i = 0; source && i < COUNT(spans); i++) {
        memset(buffer.bytes + spans[i].at - GAP, 0xff, GAP);
        fill(buffer.bytes + spans[i].at, spans[i].length, i);
    }
    for (size_t i = 0; receiving && i < COUNT(spans); i++)
        post_receive(side->qp, &buffer, i, spans[i].at, spans[i].length + i % 2 * GAP);
    meet(side);

    for (size_t i = 0, done = 0; side->requester && i < COUNT(spans); i++) {
        note("%zu bytes", spans[i].length);
        post(side->qp, &buffer, .id = i, .op = op, .flags = flags, .at = spans[i].at, .remote_at = spans[i].at,
             .length = spans[i].length, .immediate = ~(uint32_t)i);
        for (; (!pipelined || i == COUNT(spans) - 1) && done <= i; done++)
            expect(side, .id = done, .op = op, .length = (uint32_t)spans[done].length);
    }
    for (size_t i = 0; receiving && i < COUNT(spans); i++) {
        note("%zu bytes", spans[i].length);
        expect(side, .id = i, .op = op == VIA_OP_SEND ? VIA_OP_RECEIVE : VIA_OP_RECEIVE_WRITE, .flags = flags,
               .length = (uint32_t)spans[i].length, .immediate = ~(uint32_t)i);
        assert_filled(buffer.bytes + spans[i].at, spans[i].length, i);
    }
    meet(side);

    for (size_t i = 0; i < COUNT(spans); i++) {
        note("%zu bytes", spans[i].length);
        assert_filled(buffer.bytes + spans[i].at, spans[i].length, i);
        if (!source)
            assert_blank(buffer.bytes + spans[i].at + spans[i].length, GAP);
    }
    assert_no_completion(side->cq);
}

static void one_send(struct side *side)
{
    struct buffer buffer = new_buffer(side, 8);
    if (side->requester) {
        fill(buffer.bytes, 8, 1);
        perform(side, &buffer, .id = 1, .op = VIA_OP_SEND, .length = 8);
    } else {
        post_receive(side->qp, &buffer, 2, 0, 8);
        expect(side, .id = 2, .qp = side->qp, .op = VIA_OP_RECEIVE, .length = 8);
        assert_filled(buffer.bytes, 8, 1);
    }
}

static void sends(struct side *side)
{
    move_every_size(side, VIA_OP_SEND, 0, false);
}

static void writes(struct side *side)
{
    move_every_size(side, VIA_OP_WRITE, 0, false);
}

static void reads(struct side *side)
{
    move_every_size(side, VIA_OP_READ, 0, false);
}

static void writes_with_immediates(struct side *side)
{
    move_every_size(side, VIA_OP_WRITE, VIA_IMMEDIATE, false);
}

static void pipelined_sends_with_immediates(struct side *side)
{
    move_every_size(side, VIA_OP_SEND, VIA_IMMEDIATE | VIA_SOLICITED, true);
}

static void pipelined_writes(struct side *side)
{
    move_every_size(side, VIA_OP_WRITE, 0, true);
}

static void pipelined_reads(struct side *side)
{
    move_every_size(side, VIA_OP_READ, 0, true);
}

/* Small messages share packets and slots, whose edges are too many to list. */
static void every_small_size(struct side *side)
{
    enum { SIZES = 200 };
    struct buffer buffer = new_buffer(side, (size_t)SIZES * SIZES);
    for (size_t size = 0; side->target && size < SIZES; size++)
        post_receive(side->qp, &buffer, size, size * SIZES, SIZES);
    meet(side);
    for (size_t size = 0; side->requester && size < SIZES; size++) {
        fill(buffer.bytes + size * SIZES, size, size);
        post(side->qp, &buffer, .id = size, .op = VIA_OP_SEND, .at = size * SIZES, .length = size);
    }
    for (size_t size = 0; size < SIZES; size++) {
        expect(side, .id = size, .op = side->target ? VIA_OP_RECEIVE : VIA_OP_SEND, .length = (uint32_t)size);
        assert_filled(buffer.bytes + size * SIZES, size, size);
        assert_blank(buffer.bytes + size * SIZES + size, SIZES - size);
    }
}

/* As on hardware, an empty message needs no piece, and its remote key is not looked at. */
static void empty_messages_need_no_keys(struct side *side)
{
    if (side->requester) {
        const struct via_request requests[] = {{.id = 0, .op = VIA_OP_WRITE},
                                               {.id = 1, .op = VIA_OP_READ},
                                               {.id = 2, .op = VIA_OP_SEND},
                                               {.id = 3, .op = VIA_OP_WRITE, .flags = VIA_IMMEDIATE, .immediate = 7}};
        assert_returns(via_qp_post(side->qp, requests, COUNT(requests)), COUNT(requests));
        for (size_t i = 0; i < COUNT(requests); i++)
            expect(side, .id = i, .op = requests[i].op);
    } else {
        assert_returns(via_qp_receive(side->qp, (struct via_receive[]){{.id = 8}, {.id = 9}}, 2), 2);
        expect(side, .id = 8, .op = VIA_OP_RECEIVE);
        expect(side, .id = 9, .op = VIA_OP_RECEIVE_WRITE, .flags = VIA_IMMEDIATE, .immediate = 7);
    }
}

/* Writes the first third, reads the second and sends the last, of memory that the test provides. */
static void use_every_way(struct side *side, uint8_t *bytes, size_t third)
{
    struct buffer buffer = share(side, register_buffer(side->domain, bytes, 3 * third, VIA_ACCESS_ALL));
    if (side->requester) {
        fill(bytes, third, 0);
        fill(bytes + 2 * third, third, 2);
    } else {
        fill(bytes + third, third, 1);
        post_receive(side->qp, &buffer, 0, 2 * third, third);
    }
    meet(side);
    if (side->requester) {
        perform(side, &buffer, .op = VIA_OP_WRITE, .length = third);
        perform(side, &buffer, .op = VIA_OP_READ, .at = third, .remote_at = third, .length = third);
        perform(side, &buffer, .op = VIA_OP_SEND, .at = 2 * third, .length = third);
    }
    meet(side);
    if (side->target)
        expect(side, .op = VIA_OP_RECEIVE, .length = (uint32_t)third);
    for (size_t i = 0; i < 3; i++)
        assert_filled(bytes + i * third, third, i);
    assert_ok(via_region_deregister(buffer.region));
}

static void stack_memory(struct side *side)
{
    uint8_t bytes[3 * 20001];
    use_every_way(side, bytes, sizeof bytes / 3);
}

static void mapped_file(struct side *side)
{
    enum { THIRD = 100001, LENGTH = 3 * THIRD };
    FILE *file = tmpfile();
    assert_non_null(file);
    assert_ok(ftruncate(fileno(file), LENGTH));
    uint8_t *bytes = mmap(NULL, LENGTH, PROT_READ | PROT_WRITE, MAP_SHARED, fileno(file), 0);
    assert_ptr_not_equal(bytes, MAP_FAILED);
    use_every_way(side, bytes, THIRD);
    assert_ok(munmap(bytes, LENGTH));

    /* The pages were still the file's. */
    bytes = new_memory(side, THIRD);
    assert_returns(pread(fileno(file), bytes, THIRD, 0), THIRD);
    assert_filled(bytes, THIRD, 0);
    fclose(file);
}

static void part_of_an_allocation(struct side *side)
{
    side->memory = MEMORY_ALLOC;
    use_every_way(side, new_memory(side, MIB) + 70001, 100001);
}

static void within_one_nic(struct side *side)
{
    const size_t length = 300001;
    struct via_qp *other = new_qp(side, (struct via_qp_options){.send_cq = new_cq(side, (struct via_cq_options){0})});
    struct via_blob blobs[2];
    side->qp = new_qp(side, (struct via_qp_options){0});
    assert_ok(via_qp_export(side->qp, &blobs[0]));
    assert_ok(via_qp_export(other, &blobs[1]));
    assert_ok(via_qp_import(side->qp, &blobs[1]));
    assert_ok(via_qp_import(other, &blobs[0]));

    struct buffer buffer = shared_buffer(side, 4 * length);
    fill(buffer.bytes, length, 1);
    post_receive(other, &buffer, 5, 3 * length, length);
    perform(side, &buffer, .op = VIA_OP_WRITE, .remote_at = length, .length = length);
    perform(side, &buffer, .op = VIA_OP_READ, .at = 2 * length, .remote_at = length, .length = length);
    perform(side, &buffer, .op = VIA_OP_SEND, .at = 2 * length, .length = length);
    expect_on(side, query(other).options.send_cq, .id = 5, .op = VIA_OP_RECEIVE, .length = (uint32_t)length);
    assert_filled(buffer.bytes + 3 * length, length, 1);
}

static void queue_pair_connected_to_itself(struct side *side)
{
    assert_works(side, side->qp);
}

/* Both sides flood each other with requests whose responses are large too. */
static void both_ways_at_once(struct side *side)
{
    enum { ROUNDS = 32 };
    const size_t length = 256 * KIB;
    struct buffer buffer = shared_buffer(side, 3 * length);
    fill(buffer.bytes, length, side->requester);
    meet(side);
    for (size_t i = 0; i < ROUNDS; i++) {
        post(side->qp, &buffer, .id = i, .op = VIA_OP_READ, .at = length, .length = length);
        post(side->qp, &buffer, .id = i, .op = VIA_OP_WRITE, .remote_at = 2 * length, .length = length);
    }
    for (size_t i = 0; i < ROUNDS; i++) {
        expect(side, .id = i, .op = VIA_OP_READ);
        expect(side, .id = i, .op = VIA_OP_WRITE);
    }
    meet(side);
    assert_filled(buffer.bytes + length, length, side->target);
    assert_filled(buffer.bytes + 2 * length, length, side->target);
}

static void largest_message(struct side *side)
{
    const size_t length = 2048 * MIB, tile = TILE_BYTES;
    uint8_t *bytes = side->requester ? tiled_memory(length) : untouched_memory(length + tile);
    if (side->requester)
        fill(bytes, tile, 1);
    else
        madvise(bytes, length, MADV_HUGEPAGE); /* only for speed */
    struct buffer buffer = register_buffer(side->domain, bytes, length, VIA_ACCESS_ALL);
    struct via_completion completion;
    if (side->requester)
        post(side->qp, &buffer, .op = VIA_OP_SEND, .length = length);
    else
        post_receive(side->qp, &buffer, 0, 0, length);
    assert_returns(via_cq_wait(side->cq, &completion, 1, VIA_FOREVER), 1);
    assert_int_equal(completion.status, VIA_STATUS_SUCCESS);
    assert_int_equal(completion.length, length);
    if (side->target) {
        assert_filled(bytes, tile, 1);
        assert_ok(memcmp(bytes, bytes + tile, length - tile));
        assert_blank(bytes + length, tile);
    }
}

const struct test transfer_tests[] = {
    TEST(one_send, EACH_MANNER),
    TEST(sends, EACH_MANNER),
    TEST(writes, EACH_PATH),
    TEST(reads, EACH_PATH),
    TEST(writes_with_immediates, EACH_PATH),
    TEST(pipelined_sends_with_immediates, EACH_MEMORY),
    TEST(pipelined_writes, EACH_PATH),
    TEST(pipelined_reads, EACH_PATH),
    TEST(every_small_size, EACH_MANNER),
    TEST(empty_messages_need_no_keys, EACH_MANNER),
    TEST(stack_memory, EACH_MANNER),
    TEST(mapped_file, EACH_MANNER),
    TEST(part_of_an_allocation, EACH_MANNER),
    TEST(within_one_nic, ALONE | EACH_MEMORY),
    TEST(queue_pair_connected_to_itself, ALONE),
    TEST(both_ways_at_once, EACH_MEMORY),
    TEST(largest_message, HEAVY),
    {0},
};
