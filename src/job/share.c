/* Shares travel in *parts*. A short share's parts are records. Those of a long one are copied into *slots* of the
 * sender's pool, and their receivers read them from there.
 *
 * Ranks of one node map that memory, so this takes no system call and none of the sender's time, and one copy serves
 * all receivers. The sender need not wait for them, and the program's buffers need not be registered. */
#include "share.h"

#include <stdlib.h>

#include "base/error.h"
#include "records.h"
#include "slot_copy.h"
#include "together.h"
#include "transport.h"

enum {
    NEAR_RECORDS_BYTES_MAX = 2048,
    /* Between nodes a read costs a round trip more, but records cost more copies, and need credit. */
    FAR_RECORDS_BYTES_MAX = 64 << 10,
    FAR_RECORDS_BYTES_PER_CALL = 128 << 10,
    /* Between nodes, returning a slot by itself costs several datagrams. So these first ones go back with the reader's
     * next part, whenever that comes. The others go back at once, and so a sender never waits in vain. */
    LAZY_SLOTS = SLOTS * 3 / 4,
    SCRATCH_KEPT_BYTES = 4 << 20,
    ARGUMENTS_MODULUS = 65521, /* a prime that fits a tag */
};

/* One that came before it was expected, or that is being read. */
struct part {
    STAILQ_ENTRY(part) entry;
    struct trailer trailer;
    struct slot_offer offer;
    uint8_t *place;
    uint8_t bytes[];
};

/* ---- Receiving ---- */

static uint32_t length_of(struct trailer trailer, const void *payload)
{
    struct slot_offer offer = {.length = trailer.length};

    if (trailer.kind == RECORD_SHARE_OFFER)
        memcpy(&offer, payload, sizeof offer);
    return offer.length;
}

static struct part *keep_part(struct via_job *job, struct trailer trailer, const void *payload)
{
    struct part *part = malloc(sizeof *part + trailer.length);

    if (!part) {
        job_check(job, via_fail(-ENOMEM, "there is no memory for what another rank has sent"));
        return NULL;
    }
    part->trailer = trailer;
    memcpy(part->bytes, payload, trailer.length);
    return part;
}

static void start_read(struct rank *rank, struct trailer trailer, const void *payload)
{
    struct share *share = &rank->share;
    struct part *part = keep_part(rank->job, trailer, payload);

    if (!part)
        return;
    memcpy(&part->offer, payload, sizeof part->offer);
    part->place = share->place;
    STAILQ_INSERT_TAIL(&share->reads, part, entry);
    if (!share->unasked)
        share->unasked = part;
    rank->job->shares.due++;
    rank->job->transfers++;
    rank_schedule(rank);
}

static void land(struct rank *rank, struct trailer trailer, const void *payload)
{
    struct via_job *job = rank->job;
    struct share *share = &rank->share;
    size_t length = length_of(trailer, payload);
    bool is_last = trailer.depth & SHARE_LAST_PART;

    if (!collective_matches(job, rank->number, collective_of(trailer.depth), trailer.tag))
        return;
    if (length > share->left || is_last != (length == share->left)) {
        collective_refuse_arguments(job, rank->number);
        return;
    }
    if (trailer.kind == RECORD_SHARE_OFFER)
        start_read(rank, trailer, payload);
    else if (length)
        memcpy(share->place, payload, length);
    share->place += length;
    share->left -= length;
    share->is_expected = !is_last;
    job->shares.due -= is_last;
}

/* An early part cannot wait in the pool, ahead of its sender's messages. There are few: the sender soon needs ours. */
bool share_take_part(struct rank *rank, struct trailer trailer, const void *payload)
{
    struct part *part;

    if (!collective_of(trailer.depth) ||
        (trailer.kind == RECORD_SHARE_OFFER &&
         (trailer.length != sizeof(struct slot_offer) || !length_of(trailer, payload))))
        return false;
    rank->statistics.messages_received++;
    rank->statistics.bytes_received += length_of(trailer, payload);
    if (rank->share.is_expected)
        land(rank, trailer, payload);
    else if ((part = keep_part(rank->job, trailer, payload)))
        STAILQ_INSERT_TAIL(&rank->share.early, part, entry);
    return true;
}

void share_expect(struct via_job *job, int number, void *place, size_t length)
{
    struct rank *rank = rank_use(job, number);

    if (!rank)
        return;

    struct share *share = &rank->share;
    share->place = place;
    share->left = length;
    share->is_expected = true;
    job->shares.due++;
    for (struct part *part; share->is_expected && !job->error && (part = STAILQ_FIRST(&share->early)); free(part)) {
        STAILQ_REMOVE_HEAD(&share->early, entry);
        land(rank, part->trailer, part->bytes);
    }
}

bool share_read(struct rank *rank)
{
    for (struct part *part; (part = rank->share.unasked); rank->share.unasked = STAILQ_NEXT(part, entry)) {
        struct via_piece piece = {part->place, part->offer.length, rank->job->any_memory_key};

        if (!rank_has_room(rank))
            return false;
        rank_post(rank, &(struct via_request){.id = SHARE_READ_FLAG,
                                              .op = VIA_OP_READ,
                                              .pieces = &piece,
                                              .piece_count = 1,
                                              .remote_address = rank->out.pool_address + part->offer.offset,
                                              .remote_key = rank->out.pool_key});
    }
    return true;
}

static void end_oldest_read(struct rank *rank)
{
    struct part *part = STAILQ_FIRST(&rank->share.reads);

    STAILQ_REMOVE_HEAD(&rank->share.reads, entry);
    rank->job->transfers--;
    free(part);
}

void share_take_read(struct rank *rank)
{
    uint32_t slot = STAILQ_FIRST(&rank->share.reads)->offer.slot % SLOTS;

    rank->share.slots_read |= UINT64_C(1) << slot;
    rank->share.owes_slots |= rank->is_near || slot >= LAZY_SLOTS;
    rank->job->shares.due--;
    end_oldest_read(rank);
    rank_schedule(rank);
}

void share_return_slots(struct rank *rank)
{
    uint64_t *slots = &rank->share.slots_read;

    rank_append(rank, (struct trailer){.kind = RECORD_SLOTS_READ, .length = sizeof *slots}, slots);
    *slots = 0;
    rank->share.owes_slots = false;
}

void share_drop_parts(struct rank *rank)
{
    struct share *share = &rank->share;

    while (!STAILQ_EMPTY(&share->reads))
        end_oldest_read(rank);
    for (struct part *part; (part = STAILQ_FIRST(&share->early)); free(part))
        STAILQ_REMOVE_HEAD(&share->early, entry);
    share->unasked = NULL;
    share->is_expected = false;
}

static int has_none_due(struct via_job *job, void *unused)
{
    (void)unused;
    return job_unless_lost(job, !job->shares.due);
}

int shares_await(struct via_job *job)
{
    return job_await(job, has_none_due, NULL);
}

/* ---- Giving ---- */

/* Slots that a dead rank held never come back, but no share is given after a death. */
bool share_take_slots(struct rank *rank, struct trailer trailer, const void *payload)
{
    struct shares *shares = &rank->job->shares;
    uint64_t slots;

    if (trailer.length != sizeof slots)
        return false;
    memcpy(&slots, payload, sizeof slots);
    if (slots & ~shares->busy_slots)
        return false;
    for (; slots; slots &= slots - 1)
        if (!--shares->readers[__builtin_ctzll(slots)])
            shares->busy_slots &= ~(slots & -slots);
    return true;
}

static int has_free_slot(struct via_job *job, void *unused)
{
    (void)unused;
    return job_unless_lost(job, __builtin_popcountll(job->shares.busy_slots) < SLOTS);
}

/* Takes the lowest, which is the most likely to be in a cache. */
static bool fill_slot(struct via_job *job, const uint8_t *data, size_t length, struct slot_offer *offer)
{
    if (job_await(job, has_free_slot, NULL))
        return false;

    int slot = __builtin_ctzll(~job->shares.busy_slots);
    uint8_t *bytes = job->slots + (size_t)slot * SLOT_BYTES;
    slot_copy(&job->shares.bypass, bytes, data, length);
    *offer = (struct slot_offer){(uint32_t)(bytes - job->pool), (uint32_t)length, (uint32_t)slot};
    return true;
}

static void send_part(struct via_job *job, int number, struct trailer trailer, const void *payload)
{
    struct rank *rank = rank_use(job, number);

    if (!rank || rank->state == RANK_DEAD)
        return;
    if (trailer.kind == RECORD_SHARE_OFFER) {
        uint32_t slot = ((const struct slot_offer *)payload)->slot;

        job->shares.readers[slot]++;
        job->shares.busy_slots |= UINT64_C(1) << slot;
    }
    if (rank->share.slots_read)
        share_return_slots(rank);
    rank->statistics.messages_sent++;
    rank->statistics.bytes_sent += length_of(trailer, payload);
    if (trailer.kind == RECORD_SHARE && !(trailer.depth & SHARE_LAST_PART))
        rank_append(rank, trailer, payload);
    else
        rank_tell(rank, trailer, payload);
}

/* Whether anybody is to get it, and whether all who do are on our node. */
static bool find_receivers(const struct via_job *job, const struct group *group, bool *are_near)
{
    *are_near = true;
    for (int i = 0; i < group->count; i++)
        *are_near &= job->node_of[group->ranks[i]] == job->firsts.own;
    return group->count > 1 || (group->count && group->own);
}

static bool choose_records(struct shares *shares, size_t length, bool are_near)
{
    if (are_near || length <= VIA_JOB_EAGER_BYTES)
        return !are_near || length <= NEAR_RECORDS_BYTES_MAX;
    return length <= FAR_RECORDS_BYTES_MAX && (shares->far_records_bytes += length) <= FAR_RECORDS_BYTES_PER_CALL;
}

void share_give_all(struct via_job *job, const struct group *group, const void *data, size_t length)
{
    bool are_near;

    if (!find_receivers(job, group, &are_near))
        return;

    bool is_short = choose_records(&job->shares, length, are_near);
    struct trailer trailer = {.kind = is_short ? RECORD_SHARE : RECORD_SHARE_OFFER, .tag = job->collectives.arguments};
    const uint8_t *next = data;
    while (!(trailer.depth & SHARE_LAST_PART) && !job->has_lost && !job->error) {
        size_t part_length = least(length, is_short ? VIA_JOB_EAGER_BYTES : SLOT_BYTES);
        struct slot_offer offer;

        if (!is_short && !fill_slot(job, next, part_length, &offer))
            return;
        trailer.length = (uint16_t)(is_short ? part_length : sizeof offer);
        trailer.depth = job->collectives.kind | (part_length == length ? SHARE_LAST_PART : 0);
        for (int i = 0; i < group->count; i++)
            if (i != group->own)
                send_part(job, group->ranks[i], trailer, is_short ? (const void *)next : &offer);
        next += part_length;
        length -= part_length;
    }
}

void share_give(struct via_job *job, int number, const void *data, size_t length)
{
    share_give_all(job, &(struct group){&number, 1, -1}, data, length);
}

/* ---- The call around them ---- */

int shares_check_buffers(const void *out, size_t out_bytes, const void *in, size_t in_bytes)
{
    if (job_check_data(out, out_bytes) || job_check_data(in, in_bytes))
        return -EINVAL;
    if (out_bytes && in_bytes &&
        ((uintptr_t)in - (uintptr_t)out < out_bytes || (uintptr_t)out - (uintptr_t)in < in_bytes))
        return via_fail(-EINVAL, "the two buffers of a collective call overlap");
    return 0;
}

int shares_size_table(const struct via_job *job, size_t length, size_t *bytes)
{
    if (__builtin_mul_overflow(length, (size_t)job->size, bytes))
        return via_fail(-EINVAL, "no buffer has %zu bytes for each of %d ranks", length, job->size);
    return 0;
}

int shares_begin(struct via_job *job, enum collective kind, uint64_t arguments)
{
    if (job->error)
        return job_failure(job);
    if (job->has_lost)
        return job_refuse_dead(job, job->first_dead);
    job->shares.far_records_bytes = 0;
    collective_begin(job, kind, (uint16_t)(arguments % ARGUMENTS_MODULUS));
    return 0;
}

static void free_scratch(struct shares *shares)
{
    free(shares->scratch);
    shares->scratch = NULL;
    shares->scratch_bytes = 0;
}

uint8_t *shares_scratch(struct via_job *job, size_t bytes)
{
    struct shares *shares = &job->shares;

    if (!shares->scratch || bytes > shares->scratch_bytes) {
        free_scratch(shares);
        shares->scratch = job_allocate(job, bytes + 1);
        shares->scratch_bytes = bytes;
    }
    return shares->scratch;
}

int shares_end(struct via_job *job, int error)
{
    for (int i = 0; error && i < job->used_count; i++) {
        struct rank *rank = job->used[i];

        /* Only the end of its connection stops a read. Messages go on over the next. */
        if (!STAILQ_EMPTY(&rank->share.reads) && rank->state != RANK_DEAD)
            rank_hang_up(rank);
        share_drop_parts(rank);
    }
    if (job->shares.scratch_bytes > SCRATCH_KEPT_BYTES)
        free_scratch(&job->shares);
    return collective_end(job, error);
}
