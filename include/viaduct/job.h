/* Jobs: many processes, called ranks, that send one another messages of any size.
 *
 * docs/jobs.md is the guide. The conventions of viaduct.h apply, except that only one thread at a time may call a job,
 * and a forked child may not.
 *
 * Your callbacks run on that thread, one at a time, inside whichever of the job's calls polls or waits. They may send,
 * broadcast and use channels, and those calls then never wait. In a callback, polling, waiting, leaving and the
 * collective calls fail with -EDEADLK.
 *
 * A broken connection is made again with no message lost, and a port that is down gets 8 s to come back. A rank has
 * died if it ends without leaving, its NIC fails, its port stays down, or its host is silent for the peer timeout.
 * Messages between the survivors go on. If explanations are on, as under `viaduct run`, each rank gives one about the
 * first death that it sees.
 *
 * If a rank runs out of memory or descriptors, or gives memory to receive into that cannot be written, its job fails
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

/* The limits of a job. */
enum {
    /* A message of up to this size is short, and is written straight into the receiver's pool. A long one stays with
     * its sender until the receiver fetches it. */
    VIA_JOB_EAGER_BYTES = 8128,
    VIA_JOB_TAG_MAX = 65535, /* The highest tag of a message or a channel. */
    VIA_JOB_NAME_MAX = 72,   /* The room for a node's name. */
};

/* ---- Joining ---- */

/* A message that has arrived. */
struct via_job_message {
    /* It lies where the `place` callback said. Otherwise it lies in the job's memory, aligned to 8 bytes, and is gone
     * once the `receive` callback returns. */
    void *data;
    size_t length;
    int source;   /* The rank that sent it. */
    unsigned tag; /* The number that the sender gave it. */
};

/* The options of via_job_join(). */
struct via_job_options {
    /* This callback gets each message once, in the order in which its source sent them. Without it, a message fails the
     * job with -ENOMSG. */
    void (*receive)(struct via_job *job, const struct via_job_message *message, void *context);
    /* This optional callback returns the memory in which a long message is to land, or NULL to leave that to the job.
     * It sees the message without its data. It may be asked about up to eight messages of one rank before the first is
     * received. */
    void *(*place)(struct via_job *job, const struct via_job_message *message, void *context);
    /* This optional callback hears once of each rank that has died. What had arrived from that rank is received first,
     * up to its first long message that was not fetched. Memory that `place` gave for such a message is yours again. */
    void (*lost)(struct via_job *job, int rank, void *context);
    void *context; /* All three callbacks get this pointer. */
    /* The receive memory that busy senders share: 2 MiB by default, and at most 256 MiB. The rank's pool also has 16
     * KiB for each rank, and 2 MiB for collective calls. Long messages with no `place` take `pool_bytes` again, and one
     * message more. Pages are touched only when they are used.
     *
     * What callbacks cannot send yet is queued on the heap. Once that queue passes `pool_bytes`, the rank slows those
     * that send to it, in a way that cannot deadlock. This limit is soft: callbacks that keep answering each message
     * with several can still run out of memory. */
    size_t pool_bytes;
    /* If this is not 0, or $VIADUCT_JOB_STATISTICS is 1, via_job_leave() prints the statistics on stderr. */
    int statistics;
    uint64_t reserved[8];
};

/* A node, which is a set of ranks that can share memory. */
struct via_job_node {
    char name[VIA_JOB_NAME_MAX];
    struct via_address address;
    int rank_count;
    const int *ranks; /* They are in ascending order. */
    uint64_t reserved[4];
};

/* Joins the job that `viaduct run -n` or a PMIx launcher started. It returns once all the ranks have joined. A program
 * that was started by itself gets a job of one rank. Under PMIx it loads libpmix.so.2, which exit() finalises once the
 * rank has left.
 *
 *   -EOWNERDEAD     A rank ended before it had joined.
 *   -ELIBACC, -EIO  PMIx is missing, or failed.
 *   -ENOTSUP        The launcher started several ranks without PMIx.
 *   -EUSERS         There are more than 32,768 ranks.
 *   -EADDRINUSE     Two nodes have the same address.
 *
 * A job on one host opens no network socket. Across hosts it encrypts with a fresh key, which the launcher carries.
 * PMIx does not hide that key. The launcher's daemons and root can read it. So can whoever watches the network as the
 * job starts, even if ssh started the daemons, unless the launcher encrypts its own traffic. So can another user whom
 * the PMIx server admits: over TCP, OpenPMIx believes the user ID that a client states.
 *
 * Under PMIx, the ranks learn from the launcher's table of processes that one has ended early. So this call can still
 * hang if the launcher keeps no such table, or if all the ranks of one host end that early while no rank runs on the
 * same host as mpirun. */
int via_job_join(const struct via_job_options *options, struct via_job **job);

/* Leaves a job, once every message has been received. Every rank calls it. It frees the job and its channels whatever
 * the outcome, except for -EDEADLK. After a death it only waits for this rank's own messages to leave, and returns
 * -EOWNERDEAD; the others then count this rank as lost. */
int via_job_leave(struct via_job *job);

/* Ends the whole job. It flushes this process's stdio streams, and has the launcher kill every rank, this one included.
 * No exit handler runs. The launcher ends with `status`, or with 1 if that is not from 1 to 255. Any thread or callback
 * may call it. */
__attribute__((noreturn)) void via_job_abort(struct via_job *job, int status);

/* Returns this rank's number, which counts from 0. */
int via_job_rank(const struct via_job *job);

/* Returns how many ranks the job has. */
int via_job_size(const struct via_job *job);

/* Gives the table of a job's nodes, and returns how many there are. The table lasts as long as the job. */
int via_job_nodes(const struct via_job *job, const struct via_job_node **nodes);

/* Returns the index of a rank's node in the table of via_job_nodes(). */
int via_job_node_of(const struct via_job *job, int rank);

/* ---- Messages ----
 *
 * One rank's messages arrive once each, in the order sent. A message is long if it has more than VIA_JOB_EAGER_BYTES.
 * Sending to a rank that is known to be dead fails with -EOWNERDEAD. */

/* Sends a message to any rank, this one included. `tag` is any number up to VIA_JOB_TAG_MAX. On return, `data` is yours
 * again. The call waits while the receiver is behind, and until a long message has been fetched. In a callback it does
 * not wait, but copies what cannot leave yet.
 *
 * A short message leaves at once, unless it has to wait for room, for a connection, or for the rest of a very fast
 * burst. Then the next poll sends it. If you compute instead, a thread of the job's sends it within a few milliseconds.
 * That thread never runs your callbacks, and does nothing while one runs. */
int via_job_send(struct via_job *job, int rank, unsigned tag, const void *data, size_t length);

/* Sends a message without copying it or waiting for it to be fetched. So many long messages can be under way at once.
 * Unless the call fails, leave `data` alone until `returned` is called, with 0 or -EOWNERDEAD. A short message is sent
 * as by via_job_send(), and `returned` is called before this returns. */
int via_job_lend(struct via_job *job, int rank, unsigned tag, const void *data, size_t length,
                 void (*returned)(void *context, int error), void *context);

/* Sends a message to every other rank. One rank's broadcasts keep their order, but its other messages may overtake
 * them. A broadcast travels along a tree, and each rank passes it on when it receives it. The tree goes round a dead
 * rank, but a broadcast that the rank held when it died is lost to the ranks below it. */
int via_job_broadcast(struct via_job *job, unsigned tag, const void *data, size_t length);

/* Runs the callbacks that are due, and returns how many ran. */
int via_job_poll(struct via_job *job);

/* Waits until at least one callback has run, and returns how many ran. With no `lost` callback, it fails with
 * -EOWNERDEAD once a rank has died. */
int via_job_wait(struct via_job *job, int timeout_ms);

/* Returns a file descriptor that is readable when callbacks may be due. Then call via_job_poll() once. To hear of
 * deaths with no `lost` callback, call via_job_wait() with a timeout of 0 instead. The descriptor is also readable now
 * and then with nothing due. It lasts as long as the job, and adds system calls to each poll and wait. */
int via_job_fd(struct via_job *job);

/* ---- Collective calls ----
 *
 * Every rank makes the collective calls in the same order, and they run your callbacks while they wait. If ranks are in
 * different calls, the job fails with -EPROTO at a rank that notices, and the reason names both calls. If their
 * lengths, counts, types or operations do not match, it fails with -EMSGSIZE. The others hear of that rank's death when
 * it leaves.
 *
 * `out` is what this rank sends, and `in` gets the result. They must not overlap, except where a function says so. Both
 * are yours again on return, even after an error.
 *
 * Once a rank has died, all these calls except via_job_agree() fail with -EOWNERDEAD. One that is under way at that
 * moment may fail at some survivors and succeed at others. Where it succeeds, its result is whole and right. */

/* Waits until every rank has called it. Earlier messages may still be on their way. */
int via_job_barrier(struct via_job *job);

/* Waits until every rank has called it, and every message has been received. That includes the messages that callbacks
 * send meanwhile. By then, every lent message has been returned. */
int via_job_drain(struct via_job *job);

/* The type of the elements that via_job_all_reduce() combines. */
enum via_job_type { VIA_JOB_INT32 = 1, VIA_JOB_UINT32, VIA_JOB_INT64, VIA_JOB_UINT64, VIA_JOB_FLOAT, VIA_JOB_DOUBLE };

/* How via_job_all_reduce() combines elements. Sums of integers wrap. If any operand is a NaN, so is the result. */
enum via_job_op { VIA_JOB_SUM = 1, VIA_JOB_MIN, VIA_JOB_MAX };

/* Combines an array from every rank, and gives the result to all. Each of the `count` elements of `in` becomes the sum,
 * minimum or maximum of that element of every rank's `out`. `out` may be `in`. All ranks get the same bits, and so does
 * another run with the same operands and the same placement of ranks. */
int via_job_all_reduce(struct via_job *job, const void *out, void *in, size_t count, enum via_job_type type,
                       enum via_job_op op);

/* Gives every rank the buffers of all. `in` gets the `length` bytes of every rank's `out`, in the order of ranks. `out`
 * may be this rank's own place in `in`. */
int via_job_all_gather(struct via_job *job, const void *out, void *in, size_t length);

/* Has every rank send a separate part of its buffer to each. `out` has `length` bytes for each rank, in the order of
 * ranks, and `in` gets as many from each. */
int via_job_all_to_all(struct via_job *job, const void *out, void *in, size_t length);

/* Has every rank send a part of any length to each. `out` has out_lengths[r] bytes for rank r, end to end, and `in`
 * gets in_lengths[r] bytes from it. A length may be 0. To learn `in_lengths`, first pass `out_lengths` through
 * via_job_all_to_all(). */
int via_job_all_to_all_v(struct via_job *job, const void *out, const size_t *out_lengths, void *in,
                         const size_t *in_lengths);

/* Takes a vote among the living ranks. It works whoever has died, or dies meanwhile. It returns 1 if all gave a `yes`
 * other than 0, and otherwise 0. Every rank at which it returns gets the same answer, though the vote of one that dies
 * may not count.
 *
 * If the lowest rank dies during the vote, ranks that are still in it may wait until the others next poll, wait or
 * leave. Ranks that the network has parted take each other for dead, and each side agrees by itself. */
int via_job_agree(struct via_job *job, int yes);

/* ---- Put channels ----
 *
 * A put channel copies one fixed buffer into another at a second rank, again and again. Both buffers are registered
 * only once. For each copy, one end calls via_job_channel_put() and the other via_job_channel_ready(), in either order.
 * The bytes move when both have. */

/* The options of via_job_channel_open(). */
struct via_job_channel_options {
    int rank; /* The rank at the other end. */
    /* It must be the same at both ends. It is independent of the tags of messages, and of channels in the other
     * direction. */
    unsigned tag;
    int outgoing; /* If this is not 0, this is the end that puts. */
    void *buffer;
    size_t length; /* It must be the same at both ends. */
    /* This callback ends each put or ready. The buffer is then yours again, and at the receiving end it holds what was
     * put. `error` is 0; or -EMSGSIZE if the two lengths differ, and then nothing has moved; or -EOWNERDEAD. */
    void (*done)(struct via_job_channel *channel, int error, void *context);
    void *context;
    uint64_t reserved[4];
};

/* Opens one end of a put channel. The two ends may open in either order. Fails with -EEXIST if this end is open
 * already. */
int via_job_channel_open(struct via_job *job, const struct via_job_channel_options *options,
                         struct via_job_channel **channel);

/* Says that the outgoing end's buffer is ready to be sent. It returns at once. Until the `done` callback, leave the
 * buffer alone, and another put fails with -EBUSY. */
int via_job_channel_put(struct via_job_channel *channel);

/* Says that the receiving end's buffer may be overwritten. It returns at once. Until the `done` callback, leave the
 * buffer alone, and another such call fails with -EBUSY. */
int via_job_channel_ready(struct via_job_channel *channel);

/* Closes one end of a put channel. Fails with -EBUSY while a put or a ready waits for its `done` callback. */
int via_job_channel_close(struct via_job_channel *channel);

/* ---- Statistics ---- */

/* This rank's traffic with one other. Puts count as messages, and so does what passes between the two for broadcasts
 * and for collective calls that have data. */
struct via_job_statistics {
    uint64_t messages_sent, bytes_sent, messages_received, bytes_received;
    uint64_t stalls;       /* How often this rank had to wait for room in the other's pool. */
    uint64_t credit_bytes; /* How much of this rank's pool is set aside for the other now. */
    uint64_t connections;  /* It is more than 1 if the connection was made again. */
    uint64_t resends;      /* How many datagrams were sent again, between hosts. */
    uint64_t reserved[4];
};

/* Gives the statistics of this rank's traffic with another. */
int via_job_query(struct via_job *job, int rank, struct via_job_statistics *statistics);

/* Prints this rank's statistics as a table. It has a row for each rank that this one has been connected to, and their
 * total. */
int via_job_print(struct via_job *job, FILE *file);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
