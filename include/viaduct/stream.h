/* Streams of frames, such as uncompressed video and its sound, from senders to receivers.
 *
 * docs/streams.md is the guide, and viaduct/media.h has ready-made format records. The conventions of viaduct.h apply.
 *
 * Each sender and each receiver has a NIC and a thread of its own. Callbacks are optional. They run on that thread, one
 * at a time, and perhaps before the open call has returned. They may call any function here, but must not block: a wait
 * with a timeout other than 0 gives them -EDEADLK. After a callback has closed its sender or receiver, the calls that
 * submit, release, add, remove, or wait for room or a frame fail with -ESHUTDOWN. */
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

/* The limits of streams. */
enum {
    VIA_FRAME_BYTES_MAX = 256 << 20, /* The largest frame. */
    VIA_FRAME_PARTS_MAX = 65536,     /* The most parts of one frame. */
    /* A frame of up to this size never waits for the whole of another stream's larger frame, but only for the part that
     * the link has already taken. So sound does not wait behind a picture. Larger frames of up to seven streams move
     * side by side. */
    VIA_FRAME_SMALL_BYTES = 128 << 10,
    VIA_FORMAT_BYTES_MAX = 4096, /* The longest format record. */
    VIA_STREAMS_MAX = 256,       /* The most stream ids in one sender's life. One more gives -ENOMEM. */
    VIA_RECEIVERS_MAX = 32,      /* The most receivers that one sender has at a time. */
    VIA_SENDERS_MAX = 32,        /* The most senders that one receiver has at a time. */
};

/* ---- Both ends ---- */

/* What the `on_state` callback reports. */
enum via_stream_state {
    VIA_STREAM_CONNECTED, /* A connection has been made. */
    /* A connection has ended. At a receiver, the error is -ESHUTDOWN after a clean end, and otherwise that of
     * via_receiver_ending(). A sender tries again within 0.1 s, and also reports each new reason why a try fails: an
     * error of via_qp_dial_wait(), -EBUSY if the receiver has all the senders that it takes, or -EPROTO. */
    VIA_STREAM_DISCONNECTED,
    VIA_STREAM_CLOSED, /* This is the last callback of all, and so the place to free your context. */
};

/* A change of state, as the `on_state` callback gets it. */
struct via_stream_change {
    enum via_stream_state state;
    struct via_sender *sender;     /* At a sender: that sender. */
    struct via_receiver *receiver; /* At a receiver: that receiver. */
    uint32_t destination;          /* At a sender: the index of the receiver concerned. */
    int error;                     /* After a disconnection: a negative errno. */
    const char *reason;            /* The same in words. The text lasts until the callback returns. */
    uint64_t source;               /* At a receiver: the index of the sender concerned. */
    uint64_t reserved[1];
};

/* The statistics of one span of time. */
struct via_stream_figures {
    uint64_t elapsed_ns;    /* The length of the span, without the wait for the first connection. */
    uint64_t frames, bytes; /* What was delivered, late frames included. */
    uint64_t late, failed;  /* Counts of frames. At a receiver, `failed` is the sum of the frames' `missed`. */
    /* Percentiles of the time from a frame's submission until the sender knew of its delivery, rounded up by 1.6% at
     * most. The sender measures it and tells the receiver, so no clocks need to agree. */
    uint64_t p50_ns, p90_ns, p99_ns, max_ns;
    uint64_t reconnections; /* How many connections took the place of an earlier one. */
    double load;            /* The processor time of this end's thread and its NIC's, where 1 is a whole core. */
    uint64_t reserved[4];
};

/* The statistics of a sender or a receiver. */
struct via_stream_statistics {
    struct via_stream_figures interval; /* Since you last asked. */
    struct via_stream_figures total;    /* Since the start. */
    int connected; /* At a sender: whether that receiver is connected. At a receiver: how many senders are. */
    uint64_t reserved[4];
};

/* ---- Sending ---- */

/* A frame for via_sender_submit(). */
struct via_frame {
    /* The frame's bytes, in any readable memory. The list is copied but the bytes are not, so leave them alone until
     * the frame's `on_frame` callback. */
    const struct iovec *parts;
    uint32_t part_count;
    uint16_t stream;       /* Any id. Each stream keeps its order, but streams keep none among themselves. */
    uint64_t timestamp_ns; /* Any clock will do. Streams that are to be played out together need the same one. */
    uint64_t user_data;    /* Any value, which the receiver gets. */
    uint32_t deadline_us;  /* It counts from now, and only decides what is reported as late. 0 means none. */
    uint32_t destinations; /* A bit for the index of each receiver that is to get the frame. 0 means all. */
    void *context;         /* Any pointer of yours, for the `on_frame` callback. */
};

/* What became of a frame. */
enum via_frame_outcome {
    /* It lies whole in the receiver's memory. Only via_sender_drain() tells that the receiving program has taken it. */
    VIA_FRAME_DELIVERED,
    VIA_FRAME_LATE,   /* It was delivered, but the sender learned of that after the deadline. */
    VIA_FRAME_FAILED, /* It is not sent again. Unless `unsure` says otherwise, the receiver does not get it. */
};

/* The fate of one frame, as the `on_frame` callback gets it. */
struct via_frame_result {
    struct via_sender *sender;
    void *context;                  /* The frame's own `context`. */
    enum via_frame_outcome outcome; /* The worst outcome among its receivers. */
    uint32_t late, failed;          /* Each has a bit for the index of each receiver with that outcome. */
    uint32_t unsure; /* The receivers in `failed` that may have got the whole frame just as the connection ended. */
    /* The cause of the first failure:
     *
     *   -ECONNRESET          The connection ended. No frame waits for the next connection.
     *   -ECANCELED           The sender was closed, or the destination was removed.
     *   -EMSGSIZE            The frame is larger than the receiver's memory, or than each of its buffers for the
     *                        stream.
     *   -EFAULT, -ENOMEM     A part is not readable, or there was no memory to register it.
     *   -ENOBUFS, -ENOTCONN  One of several receivers had a full queue, or was not connected. */
    int error;
    const char *reason;  /* The same in words, as a constant string. */
    uint64_t latency_ns; /* The time from its submission until its last delivery. */
};

/* Where a receiver listens. */
struct via_destination {
    /* An address or a host name. The default is this host. A name must be known when it is added, and is looked up
     * again twice a second while nobody answers. */
    const char *host;
    uint16_t port;
};

/* The options of via_sender_open(). */
struct via_sender_options {
    const struct via_destination *destinations; /* The first receivers, with indexes from 0. There may be none. */
    uint32_t destination_count;                 /* The default is 1, if `destinations` is set. */
    /* How many frames of each stream may be on their way to each receiver: 8 by default, and at most 65,536. */
    uint32_t depth;
    /* This callback runs once for each accepted frame, when its memory is yours again. */
    void (*on_frame)(const struct via_frame_result *result, void *context);
    /* This callback hears of each connection and disconnection. */
    void (*on_state)(const struct via_stream_change *change, void *context);
    void *context;              /* Both callbacks get this pointer. */
    struct via_nic_options nic; /* The options of the sender's NIC. */
    uint64_t reserved[8];
};

/* Opens a sender, and adds its first destinations. It does not wait for a connection. It fails as via_nic_open() and
 * via_sender_add() do. */
int via_sender_open(const struct via_sender_options *options, struct via_sender **sender);

/* Closes a sender. Frames that are on their way fail, so call via_sender_drain() first. Each receiver that had none on
 * their way is told of a clean end, which may take up to a second. The call returns after the last callback. From a
 * callback it returns at once, and the remaining callbacks follow. */
int via_sender_close(struct via_sender *sender);

/* Adds a receiver to a sender, and returns its index. That is the lowest index that is free. It looks the host up,
 * which may block, and from then on keeps connecting to it.
 *
 *   -EINVAL       There is no port, or the host is unknown.
 *   -ENETUNREACH  It is another host, and no key is set.
 *   -ENOMEM       The sender has VIA_RECEIVERS_MAX receivers already. */
int via_sender_add(struct via_sender *sender, const struct via_destination *destination);

/* Stops sending to one receiver, and returns at once. If the frames that are on their way arrive within a second, the
 * receiver is told of a clean end; otherwise they fail. A drain no longer waits for that receiver to release them. The
 * index is free again when `on_state` reports VIA_STREAM_DISCONNECTED with -ECANCELED. Fails with -EINVAL if there is
 * no such destination. */
int via_sender_remove(struct via_sender *sender, uint32_t destination);

/* Says what a stream carries, for the frames that are submitted from now on. The format record has 1 to
 * VIA_FORMAT_BYTES_MAX bytes, and is copied. What it says is up to you. Receivers get it with the next frame, and again
 * after each reconnection. */
int via_sender_set_format(struct via_sender *sender, uint16_t stream, const void *record, size_t length);

/* Waits until a submit to a stream would be accepted. With `destinations` of 0, that is when some receiver is connected
 * and its queue has room for a frame of `stream`. Otherwise `destinations` has a bit for each receiver's index, and the
 * call waits until that holds for all of them. Fails with -EINVAL if one of them is no destination. */
int via_sender_wait(struct via_sender *sender, uint16_t stream, uint32_t destinations, int timeout_ms);

/* Returns a file descriptor that is readable while via_sender_wait() would return at once. Each stream has one
 * descriptor, which follows the `destinations` of the latest call. */
int via_sender_fd(struct via_sender *sender, uint16_t stream, uint32_t destinations);

/* Queues a frame, and never blocks. The frame is accepted if any of its receivers can take it, and fails for the
 * others. It then gets exactly one `on_frame` callback, once all its receivers are done. So a slow receiver keeps up to
 * `depth` of each stream's buffers in use. A refused frame gets no callback:
 *
 *   -ENOBUFS   The stream's queue is full.
 *   -ENOTCONN  No receiver is connected.
 *   -EMSGSIZE  The frame is larger than VIA_FRAME_BYTES_MAX.
 *   -ENOMEM    There is no memory, or the sender has used VIA_STREAMS_MAX other ids. */
int via_sender_submit(struct via_sender *sender, const struct via_frame *frame);

/* Waits until every frame has had its callback, and its receivers have released it. Fails with -ECONNRESET if, since
 * the previous drain, a frame has failed, or a receiver still held one when its connection ended. */
int via_sender_drain(struct via_sender *sender, int timeout_ms);

/* Gives a sender's statistics for one of its receivers. Fails with -EINVAL if there is no such destination. */
int via_sender_statistics(struct via_sender *sender, uint32_t destination, struct via_stream_statistics *statistics);

/* ---- Receiving ---- */

/* Memory of your own that takes one frame at a time. Any writable memory will do, and it must last until the receiver
 * has closed. Touch it only between the wait that returns a frame in it and that frame's release. On one host, such a
 * buffer takes more of the receiver's processor time than the receiver's own memory, since the sender cannot map it. */
struct via_frame_buffer {
    void *data;
    size_t length;
    uint16_t stream; /* The stream whose frames it takes. */
    uint32_t source; /* The index of the sender whose frames it takes. */
};

/* The options of via_receiver_open(). */
struct via_receiver_options {
    const char *host; /* The address to listen on, as in struct via_listener_options. The default is all. */
    uint16_t port;    /* The default is a free one, which via_receiver_port() gives. */
    /* The memory for each sender's frames, which take whole pages: 512 MiB by default, and at most 64 GiB. Small frames
     * have 4 MiB more. Pages are touched as they are needed, and ahead of need for a few frames, which slows the first
     * ones. */
    size_t memory_bytes;
    /* How many frames of each stream may be unreleased. The default is 32, and 2 more for each millisecond of delay.
     * The most is 65,536. Once this or the memory is used up, frames wait at the sender, and none is dropped. */
    uint32_t depth;
    /* The playout delay, up to 10,000. A sender's first frame is held back for this long, and the rest are handed over
     * at the pace of their timestamps. A sender's streams share that playout clock, provided that frames with the same
     * timestamp arrive within the delay of each other. A stream whose timestamps are far from the others' gets a clock
     * of its own.
     *
     * If the sender's clock drifts or jumps, the playout clock follows, so that no frame is held for more than twice
     * the delay. The memory must hold that many frames. A frame whose timestamp does not advance is just delayed. */
    uint32_t delay_ms;
    /* This callback hears of each connection and disconnection. */
    void (*on_state)(const struct via_stream_change *change, void *context);
    void *context;              /* The callback gets this pointer. */
    struct via_nic_options nic; /* The options of the receiver's NIC. */
    /* Up to 4,096 buffers of your own, which must not overlap. The list is copied. Each frame of a stream that has
     * buffers is written to the start of the first that is free and large enough, or waits for one. Other streams use
     * the receiver's memory. */
    const struct via_frame_buffer *buffers;
    uint32_t buffer_count;
    /* How many senders it serves at a time: 1 by default, and at most VIA_SENDERS_MAX. Any others keep trying. */
    uint32_t senders;
    uint64_t reserved[6];
};

/* A frame that has arrived. A sender is trusted with its own frames: while it is connected, it can change those that
 * you hold. */
struct via_received_frame {
    void *data; /* The frame's parts, end to end. They start at a page boundary, or at the start of your buffer. */
    size_t length;
    uint16_t stream;
    /* The index of its sender, which is below the receiver's `senders`. A sender that reconnects keeps its index,
     * unless a newcomer took it meanwhile for want of another. A connection's end is reported before the first frame of
     * the next connection with that index. */
    uint32_t source;
    uint64_t timestamp_ns, user_data; /* They are as the sender gave them. */
    uint64_t sequence; /* It counts, from 0, the frames of this stream that the sender accepted for this receiver. */
    uint64_t missed;   /* How many frames just before this one failed, or went to an earlier receiver on this port. */
    /* The stream's format record, if this is its first frame after a change of format or a new connection. Otherwise it
     * is NULL. The record lasts as long as the frame. */
    const void *format;
    size_t format_length;
};

/* Opens a receiver, which listens for senders. It fails as via_nic_open() does, with -EADDRINUSE if the port is taken,
 * and with -EFAULT if one of the `buffers` is not writable. */
int via_receiver_open(const struct via_receiver_options *options, struct via_receiver **receiver);

/* Closes a receiver. Frames that you still hold become invalid. It gives your last releases up to a second to reach the
 * senders, and returns after the last callback. From a callback it returns at once, and the remaining callbacks
 * follow. */
int via_receiver_close(struct via_receiver *receiver);

/* Returns the port that a receiver listens on. */
uint16_t via_receiver_port(const struct via_receiver *receiver);

/* Returns a file descriptor that is readable while via_receiver_wait() has something to return. */
int via_receiver_fd(struct via_receiver *receiver);

/* Waits for the next frame, which is yours until via_receiver_release(). Each stream's frames come in order.
 *
 * After a connection's last frame the call fails once with -ECONNRESET, however the connection ended, and
 * via_receiver_ending() says how. Later calls go on with other frames. A connection that brought no frames is not
 * reported separately while an earlier end still waits to be. */
int via_receiver_wait(struct via_receiver *receiver, int timeout_ms, const struct via_received_frame **frame);

/* Says how the connection ended for which via_receiver_wait() last gave -ECONNRESET. `source`, unless it is NULL, gets
 * that sender's index.
 *
 *   0            It ended cleanly: the sender closed or removed this destination, and each stream's last frame came.
 *   -ENODATA     The sender closed or removed this destination, but a stream's last frames never came.
 *   -ECONNRESET  The sender died, the path failed, or the sender closed while frames were on their way.
 *   -EPROTO      The sender broke the protocol, and lost its connection for that.
 *   -ENOENT      No wait has reported an end yet. */
int via_receiver_ending(struct via_receiver *receiver, uint32_t *source);

/* Gives a frame's memory back, so that it can take another. Frames may be released in any order. Until then a frame
 * stays valid, whatever becomes of its sender. Fails with -EINVAL if you do not hold the frame. */
int via_receiver_release(struct via_receiver *receiver, const struct via_received_frame *frame);

/* Gives a receiver's statistics, for all its senders together. */
int via_receiver_statistics(struct via_receiver *receiver, struct via_stream_statistics *statistics);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
