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

const struct test atomic_tests[] = {
    TEST(return_the_old_value, EACH_PATH),
    TEST(pipelined_adds_happen_once_in_order, EACH_PATH),
    TEST(are_atomic_against_the_processor, EACH_MEMORY),
    {0},
};
