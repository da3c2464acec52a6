/* The packets that two NICs exchange, over any link. Numbers are little-endian, and every part is padded to 8 bytes.
 *
 *   request lane:   header, then frames of one queue pair's requests, in order
 *   response lane:  header, then frames of data or one NAK; or a control message */
#pragma once

#include <string.h>

#include "device/bounds.h"
#include "device/nak.h"
#include "device/operation.h"
#include "device/path.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "packets are written as they lie in memory");

enum {
    FRAME_PAYLOAD_MAX = 32768,
    FRAME_ALIGNED_FROM = 1024, /* a payload this long starts at a multiple of 64 from the packet's start */
};

_Static_assert(DATAGRAM_BYTES + 64 <= LINK_PACKET_WHOLE && EFA_DATAGRAM_BYTES + 64 <= LINK_PACKET_JUMBO,
               "a datagram is never split");

enum packet_kind {
    PACKET_REQUESTS = 1,
    /* Its first frame stands for the header of a response: `length` is the attempt, and `value` the sequence. */
    PACKET_ACKNOWLEDGING_REQUESTS,
    PACKET_RESPONSES,
    PACKET_CONTROL,
    PACKET_UNRELIABLE, /* requests that get no response; `sequence` means nothing */
    /* Whole sends, and `sequence` is the qkey. `attempt` is an enum path_form. */
    PACKET_DATAGRAMS,
    PACKET_EXTENDED, /* its first frame only names a shared receive queue, in `value` */
    /* Bare headers in the response lane. Unreliable messages to `source_qp` wait until each pause has been resumed. */
    PACKET_PAUSE,
    PACKET_RESUME,
    PACKET_RULES,     /* within a host, a struct control in the response lane; see tools/fault/inject.c */
    PACKET_SHARED_QP, /* the same, a bare header: the one at place `sequence` has changed; see shared_qp.h */
    /* Reliable datagrams; see srd.h. A struct srd_prefix comes before the frames, and `sequence` is the first one's
     * tag. Both kinds acknowledge `attempt` requests: those before the prefix's `acknowledged`, or a response's
     * `sequence`. */
    PACKET_SRD_REQUESTS,
    PACKET_SRD_RESPONSES, /* a NAK is for the tag `sequence` itself */
};

enum srd_flag {
    SRD_HAS_SOURCE = 1 << 0, /* its address follows the prefix; else it is the last that was given on this channel */
    SRD_WRITES_TAKE_NO_RECEIVE = 1 << 1,
};

struct srd_prefix {
    uint32_t qkey;
    union {
        uint32_t acknowledged;
        uint32_t offset; /* of the first frame within its message, unless the packet acknowledges */
    };
};

enum path_form {
    PATH_PLAIN,     /* between the two NICs' own addresses */
    PATH_GIVEN,     /* a struct datagram_path comes before the frames */
    PATH_AS_BEFORE, /* the last that was given on this channel, which keeps a short datagram in one cache line */
};

struct packet_header {
    uint8_t kind;
    union {
        uint8_t mtu_units;  /* of a connection's requests: as their queue pair has it */
        uint8_t read_depth; /* of responses: their queue pair's served_read_depth */
        uint8_t srd_flags;
    };
    uint16_t attempt; /* goes up when the requester rewinds; responses echo it, so that stale ones are known */
    uint32_t target_qp, source_qp;
    /* Sequence numbers count messages. Requests: the first frame's. Responses: all before this one were executed. */
    uint32_t sequence;
};

/* A request's frame has its enum via_op; except for a send that is all in one frame, and so needs no extent. */
enum { FRAME_WHOLE_SEND = 16, FRAME_DATA, FRAME_NAK, FRAME_VOID /* see zero_copy.h; never sent */ };

enum frame_flag {
    FRAME_IMMEDIATE = VIA_IMMEDIATE,
    FRAME_SOLICITED = VIA_SOLICITED,
    FRAME_INVALIDATE = VIA_INVALIDATE,
    FRAME_SHOWN_FLAGS = FRAME_IMMEDIATE | FRAME_SOLICITED | FRAME_INVALIDATE,
    FRAME_FIRST = 1 << 7,
};

/* A request's frame is followed by a struct extent, and an atomic's payload is a struct atomic_operands. */
struct frame {
    uint8_t op;
    uint8_t flags;   /* of a NAK: enum nak */
    uint16_t length; /* of the payload; for a read, of the part that it asks for */
    uint32_t value;  /* the immediate; for data, its request's sequence number; for a NAK, rnr_delay_us or a syndrome */
};

enum control_type { CM_REQ, CM_REP, CM_RTU, CM_DREQ };
enum rejection {
    REJECTION_BY_PROGRAM,
    REJECTION_NO_LISTENER,
    REJECTION_FULL,
    REJECTION_NOT_A_DIAL,
    REJECTION_PORT_DOWN,
    REJECTION_UNANSWERED, /* only RoCE says so, of a peer that is silent */
    REJECTIONS
};

/* The header has the sender's queue pair and its first sequence number. */
struct control {
    struct packet_header header;
    uint32_t call; /* the number that the caller gave it */
    uint8_t type;
    uint8_t rejection;
    uint16_t greeting_length;
    uint8_t from_caller;
    /* The rest, up to the greeting, is for a call. */
    uint8_t space, peer_to_peer;
    uint8_t is_plain; /* for RoCE, in any message: the greeting is a native program's, with no via_call_params */
    uint16_t port, source_port;
    struct via_address address, source_address;
    uint8_t greeting[VIA_GREETING_MAX]; /* sent up to its length */
};

/* The header of a response, as one word for the link's write_mailbox(). */
static inline uint64_t mailbox_pack(uint32_t target_qp, uint16_t attempt, uint32_t sequence)
{
    return (uint64_t)(QP_INDEXES | target_qp % QP_INDEXES) << 48 | (uint64_t)attempt << 32 | sequence;
}

/* Where the frames of a PACKET_DATAGRAMS start. */
static inline size_t datagrams_start(struct packet_header header)
{
    return sizeof header + (header.attempt == PATH_GIVEN ? sizeof(struct datagram_path) : 0);
}

/* The same for a PACKET_SRD_REQUESTS. */
static inline size_t srd_frames_start(struct packet_header header)
{
    return sizeof header + sizeof(struct srd_prefix) +
           (header.srd_flags & SRD_HAS_SOURCE ? sizeof(struct via_address) : 0);
}

/* Where a payload starts, in a packet whose earlier parts end at `offset`. */
static inline size_t payload_start(size_t offset, size_t length)
{
    return length < FRAME_ALIGNED_FROM ? offset : (offset + 63) & ~(size_t)63;
}

/* How much of `length` fits into one frame whose payload follows `offset`, in a packet of `room` bytes. */
static inline uint32_t payload_fit(size_t offset, size_t room, uint32_t length)
{
    size_t start = payload_start(offset, length);
    size_t fit = start < room ? (room - start) & ~(size_t)7 : 0;

    fit = fit < FRAME_PAYLOAD_MAX ? fit : FRAME_PAYLOAD_MAX;
    return length < fit ? length : (uint32_t)fit;
}
