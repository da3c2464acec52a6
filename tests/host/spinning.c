/* A program that spins on its own memory, and never yields or calls the library, is served all the same. */
#include "topics.h"

#include <sched.h>

/* To the first or the last core that we may use. */
static void pin(bool last)
{
    cpu_set_t allowed, chosen;
    assert_ok(sched_getaffinity(0, sizeof allowed, &allowed));
    size_t core = last ? CPU_SETSIZE - 1 : 0;
    while (!CPU_ISSET(core, &allowed))
        core = last ? core - 1 : core + 1;
    CPU_ZERO(&chosen);
    CPU_SET(core, &chosen);
    if (!CPU_EQUAL(&chosen, &allowed))
        assert_ok(sched_setaffinity(0, sizeof chosen, &chosen));
}

static void await_value(const uint8_t *byte, uint8_t value)
{
    while (__atomic_load_n(byte, __ATOMIC_ACQUIRE) != value)
        continue;
}

/* As ib_write_lat does it. The NIC is opened after pinning, so its thread starts on the same core. */
static void play_ping_pong(struct side *side)
{
    side_open(side);
    struct buffer buffer = shared_buffer(side, 2);
    for (uint8_t round = 1; round <= 20; round++) {
        if (side->target)
            await_value(buffer.bytes + 1, round);
        buffer.bytes[0] = round;
        post(side->qp, &buffer, .op = VIA_OP_WRITE, .flags = VIA_INLINE, .remote_at = 1, .length = 1);
        if (round % 2)
            expect(side, .op = VIA_OP_WRITE);
        if (side->requester)
            await_value(buffer.bytes + 1, round);
        if (round % 2 == 0)
            expect(side, .op = VIA_OP_WRITE);
    }
    meet(side);
    side_close(side);
}

static void pinned_apart(struct side *side)
{
    pin(side->target);
    play_ping_pong(side);
}

static void pinned_together(struct side *side)
{
    pin(false);
    play_ping_pong(side);
}

const struct test spinning_tests[] = {
    TEST(pinned_apart, BARE | EACH_MEMORY),
    TEST(pinned_together, BARE),
    {0},
};
