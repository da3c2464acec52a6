/* Registration, deregistration and via_alloc(). */
#include "topics.h"

#include <sys/mman.h>

static size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static int try_register(struct side *side, void *address, size_t length, unsigned access)
{
    return via_region_register(side->domain, address, length, access, &(struct via_region *){0});
}

static void unmapped_memory_is_refused(struct side *side)
{
    /* Other threads may map a page at any time. From either end, the kernel then meets a wide gap before the hole. */
    size_t page = page_size(), gap = 64 * MIB;
    uint8_t *pages = untouched_memory(gap + 5 * page + gap) + gap;
    assert_ok(munmap(pages - gap, gap));
    assert_ok(munmap(pages + 5 * page, gap));
    assert_ok(munmap(pages + 2 * page, page));
    assert_fails(try_register(side, pages + 2 * page, page, 0), -EFAULT);
    assert_fails(try_register(side, pages, 2 * page + 1, 0), -EFAULT);
    assert_fails(try_register(side, pages + 3 * page - 1, 2, 0), -EFAULT);
    assert_fails(try_register(side, pages, 5 * page, 0), -EFAULT);
    assert_fails(try_register(side, NULL, 1, 0), -EFAULT);
    assert_fails(try_register(side, (void *)(UINTPTR_MAX - 2 * page), page, 0), -EFAULT);
    assert_ok(try_register(side, pages, 2 * page, VIA_ACCESS_ALL));
    assert_ok(try_register(side, pages + 3 * page, 2 * page, VIA_ACCESS_ALL));
}

static void protected_memory_is_refused(struct side *side)
{
    static const unsigned writing[] = {VIA_ACCESS_LOCAL_WRITE, VIA_ACCESS_REMOTE_WRITE, VIA_ACCESS_REMOTE_ATOMIC};
    size_t page = page_size();
    uint8_t *pages = untouched_memory(4 * page);
    assert_ok(mprotect(pages + page, page, PROT_READ));
    assert_ok(mprotect(pages + 3 * page, page, PROT_NONE));
    for (size_t i = 0; i < COUNT(writing); i++) {
        assert_fails(try_register(side, pages + page, page, writing[i]), -EFAULT);
        assert_fails(try_register(side, pages, 3 * page, writing[i]), -EFAULT);
    }
    assert_ok(try_register(side, pages, 3 * page, VIA_ACCESS_REMOTE_READ));
    assert_fails(try_register(side, pages, 3 * page + 1, VIA_ACCESS_REMOTE_READ), -EFAULT);
}

static void nonsense_is_refused(struct side *side)
{
    uint8_t *bytes = new_memory(side, 8);
    assert_fails(try_register(side, bytes, SIZE_MAX, 0), -EINVAL);
    assert_fails(try_register(side, bytes, 8, 1U << 20), -EINVAL);
}

/* Before Linux 6.11, the first and the last are asked for their rights. */
static void registration_leaves_a_pool_lazy(struct side *side)
{
    unsigned char resident[256];
    size_t length = sizeof resident * page_size();
    uint8_t *pages = untouched_memory(length);
    madvise(pages, length, MADV_NOHUGEPAGE);
    assert_ok(try_register(side, pages, length, VIA_ACCESS_ALL));
    assert_ok(mincore(pages, length, resident));
    assert_blank(resident + 1, sizeof resident - 2);
}

static void read_only_memory_is_a_source(struct side *side)
{
    static const char text[] = "constant, and so in a read-only mapping";
    struct buffer source =
        share(side, register_buffer(side->domain, (void *)text, sizeof text, VIA_ACCESS_REMOTE_READ));
    struct buffer sink = shared_buffer(side, 2 * sizeof text);
    struct via_remote_region remote_source = source.remote;
    source.remote = sink.remote;
    sink.remote = remote_source;
    perform(side, &source, .op = VIA_OP_WRITE, .length = sizeof text);
    perform(side, &sink, .op = VIA_OP_READ, .at = sizeof text, .length = sizeof text);
    meet(side);
    assert_string_equal((char *)sink.bytes, text);
    assert_string_equal((char *)sink.bytes + sizeof text, text);
}

static void remote_write_implies_local_write(struct side *side)
{
    struct buffer source = shared_buffer(side, 8);
    fill(source.bytes, 8, 1);
    for (unsigned access = VIA_ACCESS_REMOTE_WRITE; access <= VIA_ACCESS_REMOTE_ATOMIC; access <<= 2) {
        struct buffer sink = register_buffer(side->domain, new_memory(side, 8), 8, access);
        sink.remote = source.remote;
        perform(side, &sink, .op = VIA_OP_READ, .length = 8);
        assert_filled(sink.bytes, 8, 1);
    }
}

static int compare_keys(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(uint32_t));
}

static void keys_are_not_soon_reused(struct side *side)
{
    uint32_t keys[1000];
    for (size_t i = 0; i < COUNT(keys); i++) {
        struct buffer buffer = register_buffer(side->domain, keys, sizeof keys, VIA_ACCESS_ALL);
        keys[i] = buffer.key;
        assert_ok(via_region_deregister(buffer.region));
    }
    qsort(keys, COUNT(keys), sizeof keys[0], compare_keys);
    assert_int_not_equal(keys[0], 0);
    for (size_t i = 1; i < COUNT(keys); i++)
        assert_int_not_equal(keys[i - 1], keys[i]);
}

static void allocations_are_zeroed_and_aligned(struct side *side)
{
    static const size_t lengths[] = {1, 4096, 100001, 100001};
    for (size_t i = 0; i < COUNT(lengths); i++) {
        void *memory = NULL;
        assert_ok(via_alloc(side->nic, lengths[i], &memory));
        assert_int_equal((uintptr_t)memory % page_size(), 0);
        assert_blank(memory, lengths[i]);
        fill(memory, lengths[i], 1);

        struct buffer last = register_buffer(side->domain, (uint8_t *)memory + lengths[i] - 1, 1, 0);
        assert_fails(via_free(side->nic, memory), -EBUSY);
        assert_ok(via_region_deregister(last.region));
        assert_fails(via_free(side->nic, (uint8_t *)memory + 1), -EINVAL);
        assert_ok(via_free(side->nic, memory));
        assert_fails(via_free(side->nic, memory), -EINVAL);
    }
    assert_fails(via_alloc(side->nic, 0, &(void *){0}), -EINVAL);
    assert_fails(via_alloc(side->nic, SIZE_MAX, &(void *){0}), -ENOMEM);
}

/* A new block often gets the old one's address, where a peer must not go on using its view of the old one. */
static void allocation_is_freed_and_made_again(struct side *side)
{
    side->memory = MEMORY_ALLOC;
    for (size_t round = 0; round < 50; round++) {
        struct buffer buffer = shared_buffer(side, 5000 + round % 3 * 64 * KIB);
        if (side->requester) {
            fill(buffer.bytes, buffer.length, round);
            perform(side, &buffer, .op = VIA_OP_WRITE, .length = buffer.length);
        }
        meet(side);
        assert_filled(buffer.bytes, buffer.length, round);
        assert_ok(via_region_deregister(buffer.region));
        assert_ok(via_free(side->nic, buffer.bytes));
    }
}

/* A region whose memory is gone does not cover a block that gets its addresses later. */
static void allocation_takes_the_place_of_a_stale_region(struct side *side)
{
    const size_t length = 16 * MIB;
    uint8_t *gone = untouched_memory(length);
    struct buffer stale = register_buffer(side->domain, gone, length, 0);
    struct buffer changed = register_buffer(side->domain, gone, length, 0);
    void *block = NULL;

    assert_ok(munmap(gone, length));
    for (int tries = 0; (uintptr_t)block - (uintptr_t)gone >= length; tries++) {
        assert_in_range(tries, 0, 100);
        assert_ok(via_alloc(side->nic, length / 4, &block));
    }

    struct buffer live = register_buffer(side->domain, block, 1, 0);
    assert_ok(via_region_deregister(stale.region));
    assert_fails(via_free(side->nic, block), -EBUSY);
    assert_ok(via_region_deregister(live.region));
    assert_ok(via_region_change(changed.region, &(struct via_region_options){.domain = side->domain,
                                                                             .address = gone,
                                                                             .length = length,
                                                                             .access = VIA_ACCESS_SAME_PAGES}));
    assert_ok(via_free(side->nic, block));
}

static void many_allocations_at_once(struct side *side)
{
    struct buffer buffers[1100];
    side->memory = MEMORY_ALLOC;
    for (size_t i = 0; i < COUNT(buffers); i++)
        buffers[i] = shared_buffer(side, 8);
    for (size_t i = 0; side->requester && i < 2 * COUNT(buffers); i++)
        perform(side, &buffers[i % COUNT(buffers)], .op = VIA_OP_FETCH_ADD, .operand = i);
    meet(side);
    for (size_t i = 0; i < COUNT(buffers); i++)
        assert_int_equal(*word_at(&buffers[i], 0), side->target ? 2 * i + COUNT(buffers) : i);
}

static void deregistration_stops_a_stream_of_writes(struct side *side)
{
    for (size_t round = 0; round < 8; round++) {
        struct buffer buffer = shared_buffer(side, round % 2 ? 64 : MIB);
        replace_qp(side, (struct via_qp_options){0});
        if (side->requester) {
            assert_int_equal(write_until_failure(side, &buffer), VIA_STATUS_REMOTE_ACCESS);
        } else {
            hear(side, &(char){0}, 1);
            usleep((unsigned)random_below(&side->random, 500));
            assert_ok(via_region_deregister(buffer.region));
            memset(buffer.bytes, 0, buffer.length);
        }
        meet(side);
        if (side->target)
            assert_blank(buffer.bytes, buffer.length);
    }
}

/* Memory goes away as soon as it is deregistered, so whoever still used it would crash. The request may have finished.
 */
static void deregistration_stops_a_message_under_way(struct side *side)
{
    const size_t length = 16 * MIB;
    for (int round = 0; round < 6; round++) {
        enum via_op op = (enum via_op)(round / 2);
        bool ours = side->requester == round % 2;
        struct buffer buffer = share(side, register_buffer(side->domain, tiled_memory(length), length, VIA_ACCESS_ALL));
        note("op %d, the %s's memory", op, round % 2 ? "requester" : "target");
        replace_qp(side, (struct via_qp_options){0});
        if (side->requester)
            post(side->qp, &buffer, .op = op, .length = length);
        else
            post_receive(side->qp, &buffer, 0, 0, length);
        meet(side);
        if (ours) {
            assert_ok(via_region_deregister(buffer.region));
            assert_ok(mprotect(buffer.bytes, length, PROT_NONE));
        }
        if (side->requester) {
            enum via_status status = next_completion(side, side->cq).status;
            enum via_status remote = op == VIA_OP_SEND ? VIA_STATUS_REMOTE_OPERATION : VIA_STATUS_REMOTE_ACCESS;
            if (status != VIA_STATUS_SUCCESS)
                assert_int_equal(status, ours ? VIA_STATUS_LOCAL_PROTECTION : remote);
        }
    }
}

const struct test memory_tests[] = {
    TEST(unmapped_memory_is_refused, ALONE),
    TEST(protected_memory_is_refused, ALONE),
    TEST(nonsense_is_refused, ALONE),
    TEST(registration_leaves_a_pool_lazy, ALONE),
    TEST(read_only_memory_is_a_source, 0),
    TEST(remote_write_implies_local_write, ALONE),
    TEST(keys_are_not_soon_reused, ALONE),
    TEST(allocations_are_zeroed_and_aligned, ALONE),
    TEST(allocation_is_freed_and_made_again, 0),
    TEST(allocation_takes_the_place_of_a_stale_region, ALONE | NOT_UNDER_TSAN),
    TEST(many_allocations_at_once, 0),
    TEST(deregistration_stops_a_stream_of_writes, EACH_PATH),
    TEST(deregistration_stops_a_message_under_way, PROCESSES),
    {0},
};
