/* Reports. A send would need the other rank's NIC to run, so on one node they are usually written to a mailbox instead.
 *
 * That goes a word at a time, from the last to the first, and is read from the first to the last. So a reader that
 * overtakes the writer finds each word at least as new as those before it. */
#include "records.h"
#include "transport.h"

static void post_word(struct rank *rank, size_t offset, uint64_t word)
{
    uint64_t mailbox = rank->out.mailboxes_address + (uint64_t)rank->job->rank * sizeof(struct mailbox);

    rank_post(rank, &(struct via_request){.op = VIA_OP_WRITE,
                                          .flags = VIA_INLINE | VIA_UNSIGNALLED,
                                          .pieces = &(struct via_piece){.address = &word, .length = WORD},
                                          .piece_count = 1,
                                          .remote_address = mailbox + offset,
                                          .remote_key = rank->out.pool_key});
}

static void write_report(struct rank *rank)
{
    struct inbound *in = &rank->in;
    uint64_t words[REPORT_WORDS];

    memcpy(words, &in->ours, sizeof words);
    for (size_t i = REPORT_WORDS; i--;)
        if (words[i] != in->mailed[i] || !in->has_mailed)
            post_word(rank, offsetof(struct mailbox, report) + i * WORD, in->mailed[i] = words[i]);
    in->has_mailed = true;
    rank_wake(rank);
}

bool rank_send_report(struct rank *rank)
{
    struct inbound *in = &rank->in;
    /* Only a send wakes a rank, or completes when we part. And writes would wait for the reads before them. */
    bool writing = rank->is_near && !rank->owes_waking && !rank->job->is_leaving &&
                   (in->fetches_started == in->ours.fetched || rank->job->history.crowding);

    if (rank->posted - rank->completed > QUEUE_DEPTH - REPORT_WORDS)
        return false;
    in->ours.version++;
    in->ours.urgency = rank_urgency(rank);
    in->told_granted = in->ours.granted;
    rank->owes_report = rank->owes_waking = false;
    if (writing)
        write_report(rank);
    else
        rank_post(rank,
                  &(struct via_request){.op = VIA_OP_SEND,
                                        .flags = VIA_INLINE | (rank->job->is_leaving ? 0 : VIA_UNSIGNALLED),
                                        .pieces = &(struct via_piece){.address = &in->ours, .length = sizeof in->ours},
                                        .piece_count = 1});
    return true;
}

/* One that was sent may be seen after a newer one that was written, or after a part of that. */
void rank_take_report(struct rank *rank, const struct report *report)
{
    const struct report *heard = &rank->out.heard;

    if (!is_before(heard->version, report->version) || is_before(report->granted, heard->granted) ||
        is_before(report->consumed, heard->consumed) || is_before(report->fetched, heard->fetched))
        return;
    rank->has_news |= report->fetched != heard->fetched;
    rank_take_credits(rank, report);
}

bool job_read_mailboxes(struct via_job *job)
{
    bool found = false;

    for (int i = 0; i < job->used_count; i++) {
        struct rank *rank = job->used[i];
        const _Atomic uint64_t *from = job->mailboxes[rank->number].report;
        uint64_t words[REPORT_WORDS];
        struct report report;

        words[0] = atomic_load_explicit(from, memory_order_acquire);
        if (words[0] == rank->out.last_mail)
            continue;
        rank->out.last_mail = words[0];
        for (size_t at = 1; at < REPORT_WORDS; at++)
            words[at] = atomic_load_explicit(from + at, memory_order_acquire);
        memcpy(&report, words, sizeof report);
        if (rank->state != RANK_DEAD)
            rank_take_report(rank, &report);
        found = true;
    }
    return found;
}

bool rank_announce_sleep(struct rank *rank)
{
    if (!rank->is_near || rank->sleep_number != rank->out.heard.sleep_number || !rank_has_room(rank) ||
        rank->number == rank->job->rank)
        return false;
    post_word(rank, offsetof(struct mailbox, sleep_number), ++rank->sleep_number);
    return true;
}
