/* Preloaded into `viaduct bench`, this makes the NIC look faulty. $CORRUPT says what goes wrong:
 *   first  one bit of the very first message
 *   later  one bit of messages after the burst that opens each point
 *   short  the length of those
 *   plan   the size in the note that begins a pass
 * Sends and writes must be small enough to be inline. */
#include "bench/bench.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { BURST = 1024, VICTIM_BYTE = 5 };

static uint64_t posted;
static uint8_t *result_byte; /* of a read or atomic, to spoil once it is there */

static bool is_mode(const char *mode)
{
    const char *chosen = getenv("CORRUPT");
    return chosen && strcmp(chosen, mode) == 0;
}

int via_qp_post(struct via_qp *qp, const struct via_request *requests, int count)
{
    __typeof__(via_qp_post) *post = dlsym(RTLD_NEXT, "via_qp_post");
    if (requests->piece_count == 0 || requests->pieces->length <= VICTIM_BYTE)
        return post(qp, requests, count);
    struct via_piece *piece = (struct via_piece *)requests->pieces;
    if (piece->length == sizeof(struct note)) {
        if (is_mode("plan"))
            ((struct note *)piece->address)->plan.size = UINT32_MAX;
        return post(qp, requests, count);
    }

    bool flip = (is_mode("first") && posted == 0) || (is_mode("later") && posted >= BURST);
    bool shorten = is_mode("short") && posted >= BURST;
    uint8_t *victim = (uint8_t *)piece->address + VICTIM_BYTE;
    posted += (uint64_t)count;
    if (!is_push(requests->op)) {
        if (flip)
            result_byte = victim;
        return post(qp, requests, count);
    }
    *victim ^= flip;
    piece->length -= shorten;
    int result = post(qp, requests, count);
    piece->length += shorten;
    *victim ^= flip;
    return result;
}

int via_cq_poll(struct via_cq *cq, struct via_completion *completions, int count)
{
    __typeof__(via_cq_poll) *poll = dlsym(RTLD_NEXT, "via_cq_poll");
    int result = poll(cq, completions, count);
    if (result > 0 && result_byte)
        ++*result_byte;
    return result;
}
