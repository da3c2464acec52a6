/* Streams of frames, such as uncompressed video and its sound, from senders to receivers. docs/streams.md is the guide,
 * and viaduct/media.h has ready-made format records.
 *
 * The conventions are those of viaduct.h. Each sender and receiver has a NIC and a thread of its own. Callbacks are
 * optional. They run on that thread, one at a time, perhaps before the open call has returned. They may call anything
 * here but must not block: a wait with a timeout other than 0 gives them -EDEADLK. After a close from a callback,
 * the calls that submit, release, add, remove, or wait for room or a frame fail with -ESHUTDOWN. */
#ifndef VIADUCT_STREAM_H
#define VIADUCT_STREAM_H

#include <sys/uio.h>
#include <viaduct.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

struct via_sender;
struct via_receiver;

enum {
    VIA_FRAME_BYTES_MAX = 256 << 20,
    VIA_FRAME_PARTS_MAX = 65536,
    /* A frame of up to this size never waits behind another stream's larger one, only behind the part that the link has
     * already taken. Larger frames of up to seven streams move side by side. */
    VIA_FRAME_SMALL_BYTES = 128 << 10,
    VIA_FORMAT_BYTES_MAX = 4096,
    VIA_STREAMS_MAX = 256,  /* different ids in one sender's life; one more gives -ENOMEM */
    VIA_RECEIVERS_MAX = 32, /* of one sender, at a time */
    VIA_SENDERS_MAX = 32,   /* of one receiver, at a time */
};

/* ---- Both ends ---- */

enum via_stream_state {
    VIA_STREAM_CONNECTED,
    /* The connection has ended. At a receiver, the error is -ESHUTDOWN after a clean end, and otherwise that of
     * via_receiver_ending(). A sender tries again after 0.1 s at most, and also reports each new reason why a try
     * fails: those of via_qp_dial_wait(), -EBUSY (the receiver has all the senders that it takes) or -EPROTO. */
    VIA_STREAM_DISCONNECTED,
    VIA_STREAM_CLOSED, /* the last callback of all, so the place to free your context */
};

struct via_stream_change {
    enum via_stream_state state;
    struct via_sender *sender;     /* whose callback this is, */
    struct via_receiver *receiver; /* or whose */
    uint32_t destination;          /* at a sender: which of its receivers */
    int error;                     /* if disconnected: -errno, */
    const char *reason;            /* and the same in words, until the callback returns */
    uint64_t source;               /* at a receiver: which of its senders */
    uint64_t reserved[1];
};

struct via_stream_figures {
    uint64_t elapsed_ns;    /* the time that they cover, without the wait for the first connection */
    uint64_t frames, bytes; /* delivered, late ones included */
    uint64_t late, failed;  /* at a receiver, `failed` is the sum of the frames' `missed` */
    /* From submission until the sender knew of the delivery, rounded up by 1.6% at most. The sender times it and tells
     * the receiver, so no clocks need to agree. */
    uint64_t p50_ns, p90_ns, p99_ns, max_ns;
    uint64_t reconnections; /* connections that took the place of an earlier one */
    double load;            /* the processor time of its thread and its NIC's; 1 is a whole core */
    uint64_t reserved[4];
};

struct via_stream_statistics {
    struct via_stream_figures interval; /* since the previous call */
    struct via_stream_figures total;
    int connected; /* at a receiver: how many senders are */
    uint64_t reserved[4];
};

/* ---- Sending ---- */

struct via_frame {
    const struct iovec *parts; /* any readable memory, to be left alone until the callback; the list is copied */
    uint32_t part_count;
    uint16_t stream;       /* any id. Each stream keeps its order, but streams keep none among themselves. */
    uint64_t timestamp_ns; /* on any clock; streams that are to be played out together need the same one */
    uint64_t user_data;    /* for the receiver */
    uint32_t deadline_us;  /* from now; 0 for none. It only decides what counts as late. */
    uint32_t destinations; /* a bit for each receiver that is to get it, by its index; 0 for all */
    void *context;         /* for the callback */
};

enum via_frame_outcome {
    VIA_FRAME_DELIVERED, /* it lies whole in the receiver's memory. Only a drain tells that its program took it. */
    VIA_FRAME_LATE,      /* the same, but the sender learned of it after the deadline */
    VIA_FRAME_FAILED,    /* it is not sent again. Unless `unsure` says otherwise, the receiver does not get it. */
};

struct via_frame_result {
    struct via_sender *sender;
    void *context;
    enum via_frame_outcome outcome; /* the worst among its receivers */
    uint32_t late, failed;          /* a bit for each receiver */
    uint32_t unsure;                /* those of `failed` that may have got it, whole, as the connection ended */
    /* Of the first failure:
     *   -ECONNRESET          the connection ended; no frame waits for the next one
     *   -ECANCELED           the sender was closed, or the destination removed
     *   -EMSGSIZE            it is larger than the receiver's memory, or than each of its buffers for the stream
     *   -EFAULT, -ENOMEM     a part is not readable, or there was no memory to register it
     *   -ENOBUFS, -ENOTCONN  one of several receivers had a full queue, or was not connected */
    int error;
    const char *reason;  /* the same in words; a constant string */
    uint64_t latency_ns; /* until its last delivery */
};

struct via_destination {
    /* Default: this host. A name must be known at first, and is looked up again twice a second while nobody answers. */
    const char *host;
    uint16_t port;
};

struct via_sender_options {
    const struct via_destination *destinations; /* the first ones, with indexes from 0; default: none */
    uint32_t destination_count;                 /* default 1, if there are any */
    uint32_t depth; /* frames of each stream that may be on their way to each receiver; default 8, at most 65,536 */
    void (*on_frame)(const struct via_frame_result *result, void *context);
    void (*on_state)(const struct via_stream_change *change, void *context);
    void *context;
    struct via_nic_options nic;
    uint64_t reserved[8];
};

/* Opens a sender, and adds its first destinations. It fails as via_nic_open() and via_sender_add() do. */
int via_sender_open(const struct via_sender_options *options, struct via_sender **sender);
/* Fails the frames that are on their way. Each receiver that had none is told of a clean end, which may take up to a
 * second; so drain first. It returns after the last callback. From a callback it returns at once, and the rest follow.
 */
int via_sender_close(struct via_sender *sender);
/* Looks the host up, which may block, and from then on keeps connecting to it. Returns the destination's index, which
 * is the lowest that is free. -EINVAL: no port, or an unknown host. -ENETUNREACH: another host, and there is no key.
 * -ENOMEM: the sender has VIA_RECEIVERS_MAX already. */
int via_sender_add(struct via_sender *sender, const struct via_destination *destination);
/* Sends no further frames there, and returns at once. If those on their way arrive within a second, the receiver is
 * told of a clean end; otherwise they fail. A drain no longer waits for it to release them. The index is free again
 * when on_state() reports VIA_STREAM_DISCONNECTED with -ECANCELED. -EINVAL if there is no such destination. */
int via_sender_remove(struct via_sender *sender, uint32_t destination);
/* Describes the frames of `stream` that are submitted from now on, by a record of 1 to VIA_FORMAT_BYTES_MAX bytes. It
 * is copied, and what it says is up to you. */
int via_sender_set_format(struct via_sender *sender, uint16_t stream, const void *record, size_t length);
/* Waits until a receiver is connected and its queue has room for a frame of `stream`, so that a submit is accepted.
 * With bits in `destinations`, it waits until that holds for every one of those. -EINVAL if one is no destination. */
int via_sender_wait(struct via_sender *sender, uint16_t stream, uint32_t destinations, int timeout_ms);
/* Readable while that wait would return at once. Each stream has one, which follows the latest call's `destinations`.
 */
int via_sender_fd(struct via_sender *sender, uint16_t stream, uint32_t destinations);
/* Queues a frame, and never blocks. It is accepted if any of its receivers can take it, and fails for the others. It
 * then gets exactly one on_frame(), once all are done; so a slow receiver keeps up to `depth` of each stream's buffers
 * in use. A refused frame gets no callback: -ENOBUFS (the queue is full), -ENOTCONN (no receiver is connected),
 * -EMSGSIZE (over VIA_FRAME_BYTES_MAX), -EINVAL or -ENOMEM. */
int via_sender_submit(struct via_sender *sender, const struct via_frame *frame);
/* Waits until every frame has had its callback, and its receivers have released it. -ECONNRESET if, since the previous
 * drain, one has failed, or was still held when its connection ended. */
int via_sender_drain(struct via_sender *sender, int timeout_ms);
/* -EINVAL if there is no such destination. */
int via_sender_statistics(struct via_sender *sender, uint32_t destination, struct via_stream_statistics *statistics);

/* ---- Receiving ---- */

/* The program's own memory for one frame at a time: any that is writable, until the receiver has closed. Touch it only
 * from the wait that returns a frame in it until that frame's release. */
struct via_frame_buffer {
    void *data;
    size_t length;
    uint16_t stream; /* whose frames it takes, */
    uint32_t source; /* and from which of the senders */
};

struct via_receiver_options {
    const char *host; /* as in via_listener_options */
    uint16_t port;    /* 0 picks a free one */
    /* For each sender's frames, which take whole pages; default 512 MiB, at most 64 GiB. Small ones have 4 MiB more.
     * Pages are touched as needed, and ahead for six frames (256 MiB at most), which slows the first few. */
    size_t memory_bytes;
    /* Unreleased frames of each stream; default 32, and 2 more for each ms of delay; at most 65,536. Once this or the
     * memory is used up, frames wait at the sender, and none is dropped. */
    uint32_t depth;
    /* Up to 10,000. A sender's first frame is held back for this long, and the rest are handed over at their
     * timestamps' pace. Its streams share that playout clock, if frames with the same timestamp arrive within the delay
     * of each other; a stream whose timestamps are far from the others' gets its own. The clock slips so that no frame
     * is held for more than twice the delay, and the memory must hold that much. A frame whose timestamp does not
     * advance is just delayed. */
    uint32_t delay_ms;
    void (*on_state)(const struct via_stream_change *change, void *context);
    void *context;
    struct via_nic_options nic;
    /* Up to 4,096, which must not overlap; the list is copied. Each frame of a stream that has any is written to the
     * start of the first that is free and large enough, or waits for one. Other streams use the receiver's memory. */
    const struct via_frame_buffer *buffers;
    uint32_t buffer_count;
    uint32_t senders; /* how many it serves at a time, while others keep trying; default 1 */
    uint64_t reserved[6];
};

struct via_received_frame {
    void *data; /* the parts, end to end, where the sender wrote them: at the start of a page, or of your buffer */
    size_t length;
    uint16_t stream;
    /* Which sender's, from 0 and below `senders`. One that reconnects keeps its index, unless no other was free for a
     * newcomer meanwhile. A connection's end is reported before the first frame of the next with that index. */
    uint32_t source;
    uint64_t timestamp_ns, user_data;
    uint64_t sequence; /* counts the stream's frames that this sender accepted for us, from 0 */
    uint64_t missed;   /* how many just before it failed, or went to an earlier receiver on this port */
    /* The stream's record, with its first frame after each change and each connection. Otherwise NULL. It lasts as
     * long as the frame. */
    const void *format;
    size_t format_length;
};

/* Listens. -EADDRINUSE if the port is taken, -EFAULT if a buffer is not writable, and the errors of via_nic_open(). */
int via_receiver_open(const struct via_receiver_options *options, struct via_receiver **receiver);
/* Gives the last releases up to a second to reach the senders, and ends the life of every frame. It returns as
 * via_sender_close() does. */
int via_receiver_close(struct via_receiver *receiver);
uint16_t via_receiver_port(const struct via_receiver *receiver);
/* Readable while via_receiver_wait() has something to return. */
int via_receiver_fd(struct via_receiver *receiver);
/* Takes the next frame; each stream's come in order. After a connection's last frame it gives -ECONNRESET, once,
 * however that ended, and then goes on. A connection with no frames shares an end that is yet to be reported. */
int via_receiver_wait(struct via_receiver *receiver, int timeout_ms, const struct via_received_frame **frame);
/* Says how the connection ended for which a wait last gave -ECONNRESET, and whose it was; `source` may be NULL.
 *   0            cleanly: the sender closed, or removed this destination, and each stream's last frame came
 *   -ENODATA     the same, but a stream's last frames never came
 *   -ECONNRESET  the sender died, the path failed, or it closed while frames were on their way
 *   -EPROTO      it broke the protocol
 *   -ENOENT      no wait has reported an end yet */
int via_receiver_ending(struct via_receiver *receiver, uint32_t *source);
/* Gives the frame's memory back, in any order. Until then it stays valid, whatever becomes of the sender. -EINVAL if
 * you do not hold it. */
int via_receiver_release(struct via_receiver *receiver, const struct via_received_frame *frame);
/* Of all its senders together. */
int via_receiver_statistics(struct via_receiver *receiver, struct via_stream_statistics *statistics);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
