/* Garbage in a channel's shared memory may break that channel, and nothing else.
 *
 * Each round the target opens a second NIC, and spoils its channel to the requester's only NIC while requests go both
 * ways. The requester's other channel, to the target's first NIC, must go on working. */
#include "topics.h"

#include <sys/mman.h>

enum { ROUNDS = 100, VOLLEYS = 6, VOLLEY = 12, LENGTH = 1 << 16, GUARD = 4096 };

/* The NIC unmaps a broken channel, so the garbage goes through a view of our own. */
static struct mapping view_of(struct mapping channel)
{
    channel.start = mremap(channel.start, 0, channel.length, MREMAP_MAYMOVE);
    assert_ptr_not_equal(channel.start, MAP_FAILED);
    return channel;
}

/* Knows nothing of the layout. Pure noise is easy to notice, so most rounds only bend words that are in use, or copy
 * them to where they do not belong. Indices and small packets are likeliest to lie near the start. */
__attribute__((no_sanitize("thread"))) static void spoil(struct mapping view, int style, uint64_t *random)
{
    volatile uint64_t *words = (void *)view.start;
    size_t count = (random_below(random, 4) ? 64 * KIB : view.length) / sizeof *words;
    for (uint64_t shots = UINT64_C(16) << random_below(random, 10); shots; shots--) {
        size_t at = random_below(random, count), line_before = at < 8 ? at : at - 8;
        if (style == 0)
            words[at] = random_below(random, UINT64_MAX);
        else if (style == 1 && words[at])
            words[at] ^= UINT64_C(1) << random_below(random, 64);
        else if (style == 2 && words[line_before])
            words[at] = words[line_before] ^ UINT64_C(0xff) << 8 * random_below(random, 16) % 64;
        else if (style == 3 && words[at])
            words[at] = -random_below(random, 2);
    }
}

struct tally {
    uint64_t posted, completed, broken;
};

/* Whatever their status, requests complete in order, and once. */
static void collect(struct side *side, struct tally *tally)
{
    struct via_completion got;
    while (via_cq_poll(side->cq, &got, 1) == 1)
        assert_int_equal(got.id, tally->completed++);
}

static void post_volley(struct side *side, const struct buffer *buffer, struct tally *tally)
{
    for (int i = 0; i < VOLLEY; i++) {
        post_receive(side->qp, buffer, 0, 0, LENGTH);
        post(side->qp, buffer, .id = tally->posted++,
             .op = (enum via_op)random_below(&side->random, VIA_OP_COMPARE_SWAP + 1),
             .length = (size_t)LENGTH >> random_below(&side->random, 18));
    }
}

static void run_round(struct side *steady, struct side *doomed, const uint8_t *steady_channel, int style,
                      struct tally *tally)
{
    uint8_t *memory = new_memory(doomed, LENGTH + 2 * GUARD);
    struct buffer buffer = share(doomed, register_buffer(doomed->domain, memory + GUARD, LENGTH, VIA_ACCESS_ALL));
    struct via_qp_options options = {.receive_cq = new_cq(doomed, (struct via_cq_options){0})};
    doomed->qp = connect_qp(doomed, new_qp(doomed, options));
    fill(buffer.bytes, LENGTH, 1);
    perform(doomed, &buffer, .op = VIA_OP_READ);
    meet(doomed);
    struct mapping view = doomed->target ? view_of(find_channel(steady_channel)) : (struct mapping){0};

    for (int volley = 0; volley < VOLLEYS; volley++) {
        post_volley(doomed, &buffer, tally);
        if (view.start)
            spoil(view, style, &doomed->random);
        assert_works(steady, steady->qp);
        collect(doomed, tally);
    }
    if (view.start)
        assert_ok(munmap(view.start, view.length));
    move_to(doomed->qp, VIA_QP_ERROR);
    collect(doomed, tally);
    assert_int_equal(tally->completed, tally->posted);
    assert_ok(via_qp_destroy(doomed->qp));
    assert_ok(via_region_deregister(buffer.region));
    assert_blank(memory, GUARD);
    assert_blank(memory + GUARD + LENGTH, GUARD);
    while (has_event(doomed, 0))
        tally->broken += next_event(doomed).kind == VIA_EVENT_LINK_FAULT;
}

static void breaks_that_channel_alone(struct side *side)
{
    struct tally tally = {0};
    struct buffer bystander = shared_buffer(side, LENGTH);
    assert_works(side, side->qp);
    const uint8_t *steady_channel = find_channel(NULL).start;
    for (int round = 0; round < ROUNDS; round++) {
        struct side doomed = *side;
        note("round %d", round);
        doomed.random = random_below(&side->random, UINT64_MAX);
        if (side->target) {
            side_open_nic(&doomed);
        } else {
            assert_ok(via_domain_create(side->nic, &doomed.domain));
            doomed.cq = new_cq(side, (struct via_cq_options){0});
            doomed.allocations = NULL;
        }
        run_round(side, &doomed, steady_channel, round % 4, &tally);
        if (side->target)
            side_close(&doomed);
        else
            free_memory(&doomed);
        assert_soon(count_mappings(CHANNEL_FILE) == 1);
    }
    assert_blank(bystander.bytes, LENGTH);
    assert_true(tally.broken + swap_value(side, tally.broken) > 0);
}

const struct test garbage_tests[] = {
    TEST(breaks_that_channel_alone, PROCESSES),
    {0},
};
