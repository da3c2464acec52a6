/* What the buffers hold before a pass, and what they must hold after it. */
#include "bench.h"

#include <string.h>

enum { WORD = sizeof(uint64_t) };

/* No two words of a buffer are alike, so a misplaced piece shows too. */
static uint64_t pattern(uint64_t seed, size_t offset)
{
    uint64_t word = (seed + offset) * UINT64_C(0x9e3779b97f4a7c15);
    return word ^ word >> 32;
}

static void fill(uint8_t *bytes, size_t length, uint64_t seed, uint64_t flip)
{
    size_t at = 0;
    for (; at + WORD <= length; at += WORD)
        memcpy(bytes + at, &(uint64_t){pattern(seed, at) ^ flip}, WORD);
    memcpy(bytes + at, &(uint64_t){pattern(seed, at) ^ flip}, length - at);
}

static uint64_t compare_word(const uint8_t *bytes, size_t at, size_t length, uint64_t expected)
{
    uint64_t word = expected;
    memcpy(&word, bytes + at, length);
    return word == expected ? NO_WRONG_BYTE : at + (size_t)__builtin_ctzll(word ^ expected) / 8;
}

static uint64_t compare_pattern(const uint8_t *bytes, size_t length, uint64_t seed)
{
    size_t at = 0;
    while (at + WORD <= length && compare_word(bytes, at, WORD, pattern(seed, at)) == NO_WRONG_BYTE)
        at += WORD;
    return compare_word(bytes, at, length - at < WORD ? length - at : WORD, pattern(seed, at));
}

static bool gets_bytes(const struct plan *plan, enum role role)
{
    if (is_push(plan->op))
        return role == RESPONDER || plan->measure == LATENCY;
    return role == INITIATOR;
}

/* There the last byte counts the turns. */
static bool is_write_ping_pong(const struct plan *plan)
{
    return plan->op == VIA_OP_WRITE && plan->measure == LATENCY;
}

void verify_prepare(const struct pass *pass, uint64_t seed)
{
    const struct plan *plan = &pass->plan;
    enum role role = pass->session->role;
    size_t length = (size_t)plan->size * plan->slots;
    if (is_atomic(plan->op) && role == RESPONDER) {
        memcpy(pass->target.bytes, &plan->seed, ATOMIC_BYTES);
        return;
    }
    if (gets_bytes(plan, role == INITIATOR ? RESPONDER : INITIATOR))
        fill(pass->source.bytes, length, seed, 0);
    if (gets_bytes(plan, role))
        fill(pass->target.bytes, length, plan->seed, UINT64_MAX);
    if (is_write_ping_pong(plan))
        pass->target.bytes[length - 1] = 0;
}

/* Atomics count up from the seed, and the initiator's slots hold the last values that they replaced. */
static uint64_t verify_atomics(const struct pass *pass, uint64_t messages)
{
    const struct plan *plan = &pass->plan;
    uint64_t total = plan->seed + messages;
    if (pass->session->role == RESPONDER)
        return compare_word(pass->target.bytes, 0, WORD, total);
    uint64_t wrong = NO_WRONG_BYTE;
    for (size_t slot = 0; slot < plan->slots && wrong == NO_WRONG_BYTE; slot++)
        wrong = compare_word(pass->target.bytes, slot * WORD, WORD, total - plan->slots + slot);
    return wrong;
}

uint64_t verify_target(const struct pass *pass, uint64_t messages)
{
    const struct plan *plan = &pass->plan;
    if (is_atomic(plan->op))
        return verify_atomics(pass, messages);
    if (!gets_bytes(plan, pass->session->role))
        return NO_WRONG_BYTE;
    size_t length = (size_t)plan->size * plan->slots - is_write_ping_pong(plan);
    return compare_pattern(pass->target.bytes, length, plan->seed);
}
