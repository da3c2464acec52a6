/* Fetch-add and compare-swap. */
#include "topics.h"

static void return_the_old_value(struct side *side)
{
    static const struct {
        enum via_op op;
        uint64_t operand, compare, old;
    } steps[] = {
        {VIA_OP_FETCH_ADD, 0x0102030405060708, 0, 0},
        {VIA_OP_COMPARE_SWAP, 1, 0x05060708, 0x0102030405060708}, /* equal in the low half only */
        {VIA_OP_COMPARE_SWAP, UINT64_MAX, 0x0102030405060708, 0x0102030405060708},
        {VIA_OP_FETCH_ADD, 10, 0, UINT64_MAX}, /* wraps */
        {VIA_OP_FETCH_ADD, 0, 0, 9},
    };
    struct buffer buffer = shared_buffer(side, 24);
    for (size_t i = 0; side->requester && i < COUNT(steps); i++) {
        /* The result may land at any alignment. */
        perform(side, &buffer, .op = steps[i].op, .at = i, .remote_at = 8, .length = 8, .operand = steps[i].operand,
                .compare = steps[i].compare);
        assert_memory_equal(buffer.bytes + i, &steps[i].old, 8);
    }
    meet(side);
    if (side->target)
        assert_memory_equal(buffer.bytes, ((uint64_t[]){0, 9, 0}), 24);
}

static void pipelined_adds_happen_once_in_order(struct side *side)
{
    enum { ADDS = 250 };
    struct buffer buffer = shared_buffer(side, ADDS * sizeof(uint64_t));
    for (size_t i = 0; side->requester && i < ADDS; i++)
        post(side->qp, &buffer, .id = i, .op = VIA_OP_FETCH_ADD, .at = 8 * i, .operand = 3);
    for (size_t i = 0; side->requester && i < ADDS; i++) {
        expect(side, .id = i, .op = VIA_OP_FETCH_ADD);
        assert_int_equal(*word_at(&buffer, 8 * i), 3 * i);
    }
    meet(side);
    if (side->target)
        assert_int_equal(*word_at(&buffer, 0), 3 * ADDS);
}

/* The target's own CPU adds to the word all the while. */
static void are_atomic_against_the_processor(struct side *side)
{
    enum { BATCHES = 10, BATCH = 200 };
    struct buffer buffer = shared_buffer(side, 8);
    uint64_t added = 0;
    for (int batch = 0; side->requester && batch < BATCHES; batch++) {
        for (int i = 1; i < BATCH; i++)
            post(side->qp, &buffer, .op = VIA_OP_FETCH_ADD, .flags = VIA_UNSIGNALLED, .operand = 1);
        perform(side, &buffer, .op = VIA_OP_FETCH_ADD, .operand = 1);
        added += BATCH;
    }
    while (side->target && !has_word(side))
        for (int i = 0; i < 1000; i++, added++)
            __atomic_fetch_add(word_at(&buffer, 0), 1, __ATOMIC_RELAXED);
    added += swap_value(side, added);
    if (side->target)
        assert_int_equal(*word_at(&buffer, 0), added);
}

/* Each word has one byte eight times, so a torn one shows. */
static void write_is_seen_all_at_once(struct side *side)
{
    const uint64_t ones = 0x0101010101010101;
    struct buffer buffer = shared_buffer(side, 24);
    for (uint64_t byte = 1; side->requester && byte <= UINT8_MAX; byte++) {
        *word_at(&buffer, 0) = byte * ones;
        perform(side, &buffer, .op = VIA_OP_ATOMIC_WRITE, .flags = byte % 2 ? VIA_INLINE : 0, .remote_at = 8,
                .length = 8);
    }
    for (uint64_t word = 0; side->target && word != UINT64_MAX;) {
        word = __atomic_load_n(word_at(&buffer, 8), __ATOMIC_ACQUIRE);
        assert_int_equal(word % ones, 0);
    }
    assert_blank(buffer.bytes, side->target ? 8 : 0);
    assert_blank(buffer.bytes + 16, 8);
}

static void bad_write_changes_nothing(struct side *side)
{
    struct buffer buffer = shared_buffer(side, 16);
    struct buffer unwritable = share(side, register_buffer(side->domain, buffer.bytes, 16, VIA_ACCESS_REMOTE_ATOMIC));
    const struct {
        const struct buffer *buffer;
        size_t remote_at, length;
        enum via_status status;
    } cases[] = {{&buffer, 4, 8, VIA_STATUS_REMOTE_INVALID_REQUEST},
                 {&buffer, 16, 8, VIA_STATUS_REMOTE_ACCESS},
                 {&unwritable, 0, 8, VIA_STATUS_REMOTE_ACCESS},
                 {&buffer, 0, 0, VIA_STATUS_LOCAL_LENGTH},
                 {&buffer, 0, 16, VIA_STATUS_LOCAL_LENGTH}};
    fill(buffer.bytes, side->requester ? 16 : 0, 1);
    assert_fails(try_post(side->qp, &buffer, .op = VIA_OP_ATOMIC_WRITE, .flags = VIA_IMMEDIATE, .length = 8), -EINVAL);
    for (size_t i = 0; i < COUNT(cases); i++) {
        replace_qp(side, (struct via_qp_options){0});
        if (side->requester) {
            post(side->qp, cases[i].buffer, .id = i, .op = VIA_OP_ATOMIC_WRITE, .remote_at = cases[i].remote_at,
                 .length = cases[i].length);
            expect(side, .id = i, .status = cases[i].status);
        }
        meet(side);
        assert_blank(buffer.bytes, side->target ? 16 : 0);
    }
}

const struct test atomic_tests[] = {
    TEST(return_the_old_value, EACH_PATH),
    TEST(pipelined_adds_happen_once_in_order, EACH_PATH),
    TEST(are_atomic_against_the_processor, EACH_MEMORY),
    TEST(write_is_seen_all_at_once, EACH_MEMORY),
    TEST(bad_write_changes_nothing, EACH_MEMORY),
    {0},
};
