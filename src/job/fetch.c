/* The receiver's side of a long message: it reads the bytes straight to where they belong. Reading again after a break
 * does no harm, since the sender keeps them until our report says that they are here. */
#include "records.h"
#include "together.h"
#include "transport.h"

enum { READ_BYTES_MAX = 1 << 30 };

static struct fetch *fetch_at(struct rank *rank, uint32_t number)
{
    return &rank->in.fetches[number % FETCHES_MAX];
}

static void choose_place(struct rank *rank, struct fetch *fetch)
{
    struct via_job *job = rank->job;
    struct trailer trailer = fetch->trailer;

    if (trailer.kind == RECORD_PUT) {
        fetch->data = put_buffer(rank, trailer.tag, fetch->offer.length, &fetch->pin);
    } else if (job->options.place) {
        struct via_job_message message = {NULL, fetch->offer.length, trailer.origin, trailer.tag};
        job_deepen(job, trailer.depth);
        fetch->data = job->options.place(job, &message, job->options.context);
    }
}

bool rank_start_fetch(struct rank *rank, struct trailer trailer, const void *payload)
{
    struct via_job *job = rank->job;
    struct fetch fetch = {.trailer = trailer};

    /* Copies of ours exceed the pool's size by one message at most. */
    if (rank->in.fetches_started - rank->in.fetches_delivered == FETCHES_MAX ||
        job->landing >= job->options.pool_bytes || rank->state == RANK_DEAD)
        return false;
    fetch.trailer.kind &= (uint8_t)~RECORD_LENT;
    memcpy(&fetch.offer, payload, sizeof fetch.offer);
    if (trailer.length != sizeof fetch.offer || !fetch.offer.length || fetch.trailer.kind < RECORD_MESSAGE ||
        fetch.trailer.kind > RECORD_PUT) {
        rank_reject_record(rank);
        return false;
    }
    choose_place(rank, &fetch);
    if (!fetch.data) {
        fetch.copy = copy_create(NULL, fetch.offer.length);
        if (job_check(job, fetch.copy ? 0 : -ENOMEM))
            return false;
        fetch.data = fetch.copy->bytes;
    }
    if (fetch.pin) {
        fetch.pin->users++;
    } else if (job_check(job, pin_take(job, fetch.data, fetch.offer.length, true, &fetch.pin))) {
        copy_drop(fetch.copy);
        return false;
    }
    job->landing += fetch.copy ? fetch.copy->length : 0;
    job->transfers++;
    *fetch_at(rank, rank->in.fetches_started++) = fetch;
    rank_schedule(rank);
    return true;
}

bool rank_read(struct rank *rank)
{
    for (uint32_t number = rank->in.ours.fetched; number != rank->in.fetches_started; number++) {
        struct fetch *fetch = fetch_at(rank, number);

        for (uint64_t left; (left = fetch->offer.length - fetch->asked);) {
            struct via_piece piece = {fetch->data + fetch->asked,
                                      left < READ_BYTES_MAX ? (uint32_t)left : READ_BYTES_MAX,
                                      via_region_key(fetch->pin->region)};
            if (!rank_has_room(rank))
                return false;
            rank_post(rank, &(struct via_request){.op = VIA_OP_READ,
                                                  .pieces = &piece,
                                                  .piece_count = 1,
                                                  .remote_address = fetch->offer.address + fetch->asked,
                                                  .remote_key = fetch->offer.key});
            fetch->asked += piece.length;
        }
    }
    return true;
}

void rank_take_read(struct rank *rank, uint32_t length)
{
    struct fetch *fetch = fetch_at(rank, rank->in.ours.fetched);

    fetch->got += length;
    if (fetch->got < fetch->offer.length)
        return;
    rank->in.ours.fetched++;
    rank->has_news = true;
    rank_owe_report(rank);
}

void rank_rewind_fetches(struct rank *rank)
{
    for (uint32_t number = rank->in.ours.fetched; number != rank->in.fetches_started; number++)
        fetch_at(rank, number)->asked = fetch_at(rank, number)->got;
}

/* The program may unmap the memory as soon as it gets it. */
static struct fetch end_oldest(struct rank *rank)
{
    struct fetch fetch = *fetch_at(rank, rank->in.fetches_delivered++);

    pin_drop(rank->job, fetch.pin);
    rank->job->transfers--;
    rank->job->landing -= fetch.copy ? fetch.copy->length : 0;
    return fetch;
}

void rank_deliver_fetched(struct rank *rank)
{
    while (is_before(rank->in.fetches_delivered, rank->in.ours.fetched)) {
        struct fetch fetch = end_oldest(rank);

        rank_deliver(rank, fetch.trailer, fetch.data, fetch.offer.length, fetch.copy);
        copy_drop(fetch.copy);
    }
}

void rank_drop_fetches(struct rank *rank)
{
    while (rank->in.fetches_delivered != rank->in.fetches_started)
        copy_drop(end_oldest(rank).copy);
}
