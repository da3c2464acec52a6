/* Jobs: many processes, called ranks, that send one another messages of any size. docs/jobs.md is the guide.
 *
 * The conventions are those of viaduct.h, except that only one thread at a time may call a job, and a forked child may
 * not. The program's functions (its callbacks) run on that thread, one at a time, inside whichever of the job's calls
 * polls or waits. They may send, broadcast and use channels, and then never wait. Polling, waiting, leaving and the
 * collective calls fail there with -EDEADLK.
 *
 * If a rank runs out of memory or descriptors, or gives memory to receive into that cannot be written, its job *fails*
 * for good. Every later call returns that error, and the rank should leave or abort. */
#ifndef VIADUCT_JOB_H
#define VIADUCT_JOB_H

#include <stdio.h>
#include <viaduct.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

struct via_job;
struct via_job_channel;

enum {
    VIA_JOB_EAGER_BYTES = 8128, /* a longer message stays with its sender until the receiver fetches it */
    VIA_JOB_TAG_MAX = 65535,
    VIA_JOB_NAME_MAX = 72,
};

/* ---- Joining ---- */

struct via_job_message {
    void *data; /* where `place` said; else ours, aligned to 8 bytes, and gone once the receive function returns */
    size_t length;
    int source;
    unsigned tag;
};

struct via_job_options {
    /* Gets each message once, in the order in which its source sent them. Without it, a message fails the job with
     * -ENOMSG. */
    void (*receive)(struct via_job *job, const struct via_job_message *message, void *context);
    /* Optional: says where a message longer than VIA_JOB_EAGER_BYTES is to land, or NULL to leave that to us. It sees
     * the message without its data, and may be asked about up to eight of one rank before the first is received. */
    void *(*place)(struct via_job *job, const struct via_job_message *message, void *context);
    /* Optional: hears once of each rank that has died. What had landed from that rank is received first, up to its
     * first long message that was not fetched. Memory that `place` gave for such a message is yours again. */
    void (*lost)(struct via_job *job, int rank, void *context);
    void *context; /* for all three */
    /* The receive memory that busy senders share, and the backlog at which we slow them. Long messages with no `place`
     * take as much again, and one message more. Default 2 MiB; at most 256 MiB. */
    size_t pool_bytes;
    int statistics; /* not 0, or $VIADUCT_JOB_STATISTICS=1: via_job_leave() prints them on stderr */
    uint64_t reserved[8];
};

/* Ranks that can share memory. */
struct via_job_node {
    char name[VIA_JOB_NAME_MAX];
    struct via_address address;
    int rank_count;
    const int *ranks; /* ascending */
    uint64_t reserved[4];
};

/* Joins the job that `viaduct run -n` or a PMIx launcher started, once all its ranks do. Otherwise makes a job of one.
 * Under PMIx it loads libpmix.so.2, which exit() finalises once the rank has left.
 *   -EOWNERDEAD      a rank ended before it had joined
 *   -ELIBACC, -EIO   PMIx is missing, or failed
 *   -ENOTSUP         the launcher started several ranks without PMIx
 *   -EUSERS          there are more than 32,768 ranks
 *   -EADDRINUSE      two nodes have one address */
int via_job_join(const struct via_job_options *options, struct via_job **job);
/* Drains the job, and frees it and its channels whatever the outcome, except for -EDEADLK. Every rank calls it. After a
 * death it only waits for its own messages to leave, and returns -EOWNERDEAD; the others then count it as lost. */
int via_job_leave(struct via_job *job);
/* Flushes this process's stdio streams, and has the launcher kill every rank, this one included. No exit handler runs.
 * The launcher ends with `status`, or with 1 if that is not from 1 to 255. Any thread or callback may call it. */
__attribute__((noreturn)) void via_job_abort(struct via_job *job, int status);
/* This rank's number, from 0, and how many there are. */
int via_job_rank(const struct via_job *job);
int via_job_size(const struct via_job *job);
/* Returns how many nodes there are. The table lasts as long as the job. */
int via_job_nodes(const struct via_job *job, const struct via_job_node **nodes);
/* A rank's index in that table. */
int via_job_node_of(const struct via_job *job, int rank);

/* ---- Messages. Sending to a rank that is known to be dead fails with -EOWNERDEAD. ---- */

/* Sends to any rank, this one included, with a tag of up to VIA_JOB_TAG_MAX. On return, `data` is yours again. Outside
 * the job's functions it waits while the receiver is behind, and until a long message has been fetched. Inside them, it
 * copies what has to wait. A short message leaves at once, unless it waits for room, for a connection, or for the rest
 * of a very fast burst. Then the next poll sends it; or, if you compute instead, a thread of the job's does, within a
 * few milliseconds. That thread never runs your functions, and does nothing while one runs. */
int via_job_send(struct via_job *job, int rank, unsigned tag, const void *data, size_t length);
/* The same, but a long message is neither copied nor waited for. Unless this fails, `data` is ours until `returned`
 * is called, with 0 or -EOWNERDEAD; for a short message, that is before this returns. */
int via_job_lend(struct via_job *job, int rank, unsigned tag, const void *data, size_t length,
                 void (*returned)(void *context, int error), void *context);
/* Sends to every other rank, along a tree. One rank's broadcasts keep their order, but its messages may pass them.
 * A rank passes one on when it receives it. They go round a dead rank, but those that it held are lost to the ranks
 * below it. */
int via_job_broadcast(struct via_job *job, unsigned tag, const void *data, size_t length);
/* Runs the functions that are due, and returns how many ran. */
int via_job_poll(struct via_job *job);
/* The same, but waits for at least one. With no `lost` function, it fails with -EOWNERDEAD once a rank has died. */
int via_job_wait(struct via_job *job, int timeout_ms);
/* A descriptor for poll() or epoll, which is readable when functions may be due. Then call via_job_poll() once; or, to
 * hear of deaths with no `lost` function, via_job_wait() with a timeout of 0. It is also readable now and then with
 * nothing due. Never read or close it; it goes with the job. It adds system calls to each poll and wait. */
int via_job_fd(struct via_job *job);

/* ---- Collective calls ----
 *
 * Every rank makes them in the same order, and they run the program's functions while they wait. If ranks are in
 * different ones, the job fails with -EPROTO at a rank that notices; if their lengths, counts, types or operations do
 * not match, with -EMSGSIZE. The others hear of that rank's death when it leaves.
 *
 * `out` is what this rank sends, and `in` gets the result. They must not overlap, except where it says so, and both are
 * yours again on return, even after an error.
 *
 * Once a rank has died, all but via_job_agree() fail with -EOWNERDEAD. One that is under way then may fail at some
 * survivors and succeed at others. Where it succeeds, its result is whole and right. */

/* Returns once every rank has called it. Earlier messages may still be on their way. */
int via_job_barrier(struct via_job *job);
/* The same, and once every message has been received, even those that the job's functions send meanwhile. */
int via_job_drain(struct via_job *job);

enum via_job_type { VIA_JOB_INT32 = 1, VIA_JOB_UINT32, VIA_JOB_INT64, VIA_JOB_UINT64, VIA_JOB_FLOAT, VIA_JOB_DOUBLE };
/* Sums of integers wrap. If any operand is a NaN, so is the result. */
enum via_job_op { VIA_JOB_SUM = 1, VIA_JOB_MIN, VIA_JOB_MAX };

/* Each of the `count` elements of `in` becomes the sum, minimum or maximum of that element of every rank's `out`. `out`
 * may be `in`. All ranks get the same bits, and so does a run with the same operands and placement of ranks. */
int via_job_all_reduce(struct via_job *job, const void *out, void *in, size_t count, enum via_job_type type,
                       enum via_job_op op);
/* `in` gets the `length` bytes of every rank's `out`, in the order of ranks. `out` may be this rank's place in `in`. */
int via_job_all_gather(struct via_job *job, const void *out, void *in, size_t length);
/* `out` has `length` bytes for each rank, in their order, and `in` gets as many from each. */
int via_job_all_to_all(struct via_job *job, const void *out, void *in, size_t length);
/* The same with unequal lengths, which may be 0: `out` has out_lengths[r] bytes for rank r, end to end, and `in` gets
 * in_lengths[r] from it. To learn `in_lengths`, first pass `out_lengths` through via_job_all_to_all(). */
int via_job_all_to_all_v(struct via_job *job, const void *out, const size_t *out_lengths, void *in,
                         const size_t *in_lengths);
/* A vote among the living ranks, which works whoever has died or dies meanwhile. Returns 1 if all gave a `yes` other
 * than 0, and otherwise 0. Every rank at which it returns gets the same answer; the vote of one that dies may not
 * count. If the lowest rank dies during it, ranks that are still in it may wait until the others next poll, wait or
 * leave. Ranks that the network has parted take each other for dead, and each side agrees by itself. */
int via_job_agree(struct via_job *job, int yes);

/* ---- Put channels: from one fixed buffer to another, again and again. Both are registered once. ---- */

struct via_job_channel_options {
    int rank;     /* the other end */
    unsigned tag; /* the same at both ends; apart from the tags of messages, and of the other direction */
    int outgoing; /* not 0: this is the end that puts */
    void *buffer;
    size_t length; /* the same at both ends */
    /* Ends each put or ready: the buffer is yours again, and at the receiving end holds what was put. `error`
     * is 0; -EMSGSIZE if the two lengths differ, and then nothing has moved; or -EOWNERDEAD. */
    void (*done)(struct via_job_channel *channel, int error, void *context);
    void *context;
    uint64_t reserved[4];
};

/* The two ends may open in either order. -EEXIST if this end is open already. */
int via_job_channel_open(struct via_job *job, const struct via_job_channel_options *options,
                         struct via_job_channel **channel);
/* Each hands over its end's buffer and returns at once. The bytes move when both have. -EBUSY until `done`. */
int via_job_channel_put(struct via_job_channel *channel);
int via_job_channel_ready(struct via_job_channel *channel);
/* -EBUSY while it has the buffer. */
int via_job_channel_close(struct via_job_channel *channel);

/* ---- Statistics ---- */

/* Our dealings with one rank. Puts, and what passes between the two for broadcasts and collective calls with data,
 * count as messages. */
struct via_job_statistics {
    uint64_t messages_sent, bytes_sent, messages_received, bytes_received;
    uint64_t stalls;       /* times that we ran out of its credit */
    uint64_t credit_bytes; /* of our pool, that it holds now */
    uint64_t connections;  /* more than 1 if it was remade */
    uint64_t resends;      /* datagrams, between hosts */
    uint64_t reserved[4];
};

int via_job_query(struct via_job *job, int rank, struct via_job_statistics *statistics);
/* A table, with a row for each rank that we have been connected to, and their total. */
int via_job_print(struct via_job *job, FILE *file);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
