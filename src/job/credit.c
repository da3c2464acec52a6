/* The pool, and who holds its blocks.
 *
 * Every rank always holds one, so none ever waits for another to give one up. A rank that fills a block gets it back,
 * and a spare too if it had run out. When there are no spares, we recall some from a rank that is quiet, or has more
 * than its share. */
#include "records.h"
#include "transport.h"

enum { QUIET_LAPS = 4 }; /* a rank is quiet if others have filled the pool this often since it filled a block */

static uint8_t *top_of(const struct rank *rank, uint32_t number)
{
    return rank->job->pool + ((size_t)rank->in.ours.indexes[number % CREDITS_MAX] + 1) * BLOCK_BYTES;
}

static uint32_t credits_of(const struct rank *rank)
{
    return rank->in.ours.granted - rank->in.ours.consumed;
}

int pool_open(struct via_job *job)
{
    size_t size = (size_t)job->size, spares = job->options.pool_bytes / BLOCK_BYTES;
    size_t block_bytes = (size + spares) * BLOCK_BYTES, slot_bytes = (size_t)SLOTS * SLOT_BYTES;
    size_t bytes = block_bytes + slot_bytes + size * sizeof *job->mailboxes;
    struct via_region *region;
    void *memory;

    job->spares = job_allocate(job, (size + spares) * sizeof *job->spares);

    int error = job->spares ? via_alloc(job->nic, bytes, &memory) : -ENOMEM;
    if (!error)
        error =
            via_region_register(job->domain, memory, bytes, VIA_ACCESS_REMOTE_WRITE | VIA_ACCESS_REMOTE_READ, &region);
    if (error)
        return error;
    job->pool = memory;
    job->pool_key = via_region_key(region);
    job->slots = job->pool + block_bytes;
    job->mailboxes = (void *)(job->slots + slot_bytes);
    while (spares)
        job->spares[job->spare_count++] = (uint16_t)(size + --spares);
    return 0;
}

static void enter_block(struct rank *rank)
{
    rank->in.top = top_of(rank, rank->in.ours.consumed);
    rank->in.block = rank->in.top - BLOCK_BYTES;
}

void rank_open_inbound(struct rank *rank)
{
    rank->in.ours = (struct report){.granted = 1, .indexes = {(uint16_t)rank->number}};
    rank->in.told_granted = 1;
    enter_block(rank);
}

static void take_back(struct rank *rank)
{
    struct report *ours = &rank->in.ours;

    rank->job->spares[rank->job->spare_count++] = ours->indexes[ours->consumed++ % CREDITS_MAX];
}

static void grant(struct rank *rank)
{
    struct report *ours = &rank->in.ours;

    ours->indexes[ours->granted++ % CREDITS_MAX] = rank->job->spares[--rank->job->spare_count];
}

/* One step of a clock's hand. It takes all but one block from a quiet rank, and one from a busy one. */
static void look_for_credits(struct via_job *job, const struct rank *needy)
{
    job->hand = (job->hand + 1) % job->used_count;

    struct rank *rank = job->used[job->hand];
    struct report *ours = &rank->in.ours;
    bool is_busy = job->turns - rank->in.last_turn <
                   QUIET_LAPS * ((size_t)job->used_count + job->options.pool_bytes / BLOCK_BYTES);
    if (rank == needy || credits_of(rank) <= (is_busy ? credits_of(needy) + 1 : 1) ||
        is_before(ours->consumed, ours->recalled))
        return;
    ours->recalled = is_busy ? ours->consumed + 1 : ours->granted - 1;
    rank_owe_report(rank);
}

void rank_turn_block(struct rank *rank, bool has_stalled)
{
    struct inbound *in = &rank->in;
    bool was_recalled = is_before(in->ours.consumed, in->ours.recalled);

    memset(in->top - WORD, 0, (size_t)(in->block + BLOCK_BYTES - in->top) + WORD);
    take_back(rank);
    if (!was_recalled) {
        in->ours.recalled = in->ours.consumed; /* so that it never falls half a lap behind */
        in->last_turn = ++rank->job->turns;
        grant(rank);
        bool deserves_more = has_stalled && credits_of(rank) < CREDITS_MAX;
        if (deserves_more && rank->job->spare_count)
            grant(rank);
        else if (deserves_more)
            look_for_credits(rank->job, rank);
    }
    enter_block(rank);
    /* One report serves for several blocks, while the sender knows of enough others. */
    if (was_recalled || 2 * (in->told_granted - in->ours.consumed) <= credits_of(rank) + 1)
        rank_owe_report(rank);
}

void rank_find_landed(const struct rank *rank, struct greeting *greeting)
{
    uint32_t number = rank->in.ours.consumed;
    const uint8_t *top = rank->in.top, *block = rank->in.block;

    for (struct trailer trailer; number != rank->in.ours.granted && (trailer = trailer_below(top)).kind;) {
        if (trailer.kind == RECORD_CLOSE) {
            top = top_of(rank, ++number);
            block = top - BLOCK_BYTES;
        } else if (record_is_within(block, top, trailer)) {
            top -= record_bytes(trailer.length);
        } else {
            break;
        }
    }
    greeting->landed_block = number;
    greeting->landed_top = (uint32_t)(top - block);
}

void rank_take_back_credits(struct rank *rank)
{
    static uint64_t nothing[1];

    while (credits_of(rank)) {
        memset(top_of(rank, rank->in.ours.consumed) - BLOCK_BYTES, 0, BLOCK_BYTES);
        take_back(rank);
    }
    rank->in.top = (uint8_t *)(nothing + 1);
}
