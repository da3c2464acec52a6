#include "buffers.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

enum {
    PAGE = 4096,
    GAP = 64,              /* between pieces, and between slots */
    COLD_BYTES = 64 * MIB, /* more than a cache keeps */
    PERIOD = 65521,        /* of the pattern: a prime, so that bytes in the wrong place show */
    SLOT_PHASE = 131,
};

static char pattern[2 * PERIOD];
static size_t slots, stride; /* warm messages all use one slot, and cold ones take turns; a power of two */

/* Only a send has pieces at both ends. */
static unsigned count_pieces(bool in_source)
{
    return plan.op == SEND || in_source == (plan.op == WRITE) ? plan.pieces : 1;
}

static size_t offset_of(size_t number, bool in_source)
{
    return (number & (slots - 1)) * stride + (in_source ? 1 : 3) * plan.misalignment;
}

static inline unsigned locate(size_t number, bool in_source, struct iovec *pieces)
{
    char *start = (in_source ? plan.source : plan.target) + offset_of(number, in_source);
    unsigned count = count_pieces(in_source);
    size_t each = count == 1 ? 0 : plan.size / count;

    for (unsigned i = 0; i < count; i++)
        pieces[i] = (struct iovec){start + i * (each + GAP), i + 1 < count ? each : plan.size - i * each};
    return count;
}

void locate_request(size_t number, struct message *message)
{
    locate(number, plan.op <= WRITE, message->pieces);
    message->offset = offset_of(number, plan.op == READ);
    if (plan.op == ADD)
        message->pieces[0].iov_base = plan.source; /* gets the old value */
}

void locate_receive(size_t number, struct message *message)
{
    locate(number, false, message->pieces);
}

void *landing(size_t number)
{
    return plan.target + offset_of(number, false);
}

/* Writes the pattern into a source's slot, or compares a target's with it. */
static bool match_pattern(size_t number, bool in_source)
{
    struct iovec pieces[PIECES_MAX];
    size_t phase = (number & (slots - 1)) * SLOT_PHASE + (size_t)(plan.end ^ in_source);

    for (unsigned i = 0, count = locate(number, in_source, pieces); i < count; i++) {
        for (size_t done = 0, part; done < pieces[i].iov_len; done += part, phase += part) {
            char *bytes = (char *)pieces[i].iov_base + done;

            part = pieces[i].iov_len - done < PERIOD ? pieces[i].iov_len - done : PERIOD;
            if (in_source)
                memcpy(bytes, pattern + phase % PERIOD, part);
            else if (memcmp(bytes, pattern + phase % PERIOD, part) != 0)
                return false;
        }
    }
    return true;
}

void buffers_allocate(bool has_source, bool has_target)
{
    unsigned seed = 1;

    for (size_t i = 0; i < PERIOD; i++)
        pattern[i] = pattern[PERIOD + i] = (char)(2 + rand_r(&seed) % 254);
    stride = (plan.size + (plan.pieces - 1) * GAP + 3 * plan.misalignment + PAGE - 1) / PAGE * PAGE + GAP;
    for (slots = 1; plan.cold && slots * stride < COLD_BYTES;)
        slots *= 2;
    plan.length = slots * stride;
    plan.source = has_source ? allocate_touched(plan.length) : NULL;
    plan.target = has_target ? allocate_touched(plan.length) : NULL;
    for (size_t slot = 0; has_source && slot < slots; slot++)
        match_pattern(slot, true);
}

void target_clear(void)
{
    memset(plan.target, 0, plan.length);
}

void target_check(size_t first, size_t count)
{
    if (plan.op == ADD && *(uint64_t *)landing(0) != count)
        errx(EXIT_FAILURE, "the counter is wrong after %zu additions", count);
    for (size_t i = 0; plan.op != ADD && i < count && i < slots; i++)
        if (!match_pattern(first + i, false))
            errx(EXIT_FAILURE, "message %zu has wrong bytes", first + i);
}
