/* What ranks say to one another.
 *
 * A receiver lends a sender *blocks* of its pool; those are the credits. The sender fills each from the top down with
 * records, by RDMA writes. A record is its payload, and above that a trailer. A block starts as zeroes, and a write's
 * last word is stored last. So whoever sees a trailer sees all that was written with it.
 *
 * All else is in a *report*, which needs no credit. It holds states and totals, so repeating one does no harm. */
#pragma once

#include <viaduct/job.h>

enum {
    JOB_VERSION = 4,
    JOB_RANKS_MAX = 32768, /* a rank's number, and a block's, have 16 bits */
    WORD = sizeof(uint64_t),
    BLOCK_BYTES = 16 << 10,
    BLOCK_FLOOR = WORD, /* kept for the closing record */
    CREDITS_MAX = 16,
    DEPTH_MAX = UINT8_MAX,
    SLOTS = 32, /* see share.c; each has a bit in a word */
    SLOT_BYTES = 64 << 10,
};

_Static_assert(2 * (VIA_JOB_EAGER_BYTES + WORD) + BLOCK_FLOOR <= BLOCK_BYTES, "a block takes two of any record");

enum record_kind {
    RECORD_NONE,
    RECORD_CLOSE, /* the next is at the top of the next block; the tag is 1 if the sender has none yet */
    RECORD_MESSAGE,
    RECORD_BROADCAST,
    RECORD_PUT,
    RECORD_READY,   /* for a put; the payload is the buffer's length */
    RECORD_BARRIER, /* the payload is a struct counts; the tag is a collective_tag() of the barrier's number */
    RECORD_DEATH,   /* of the rank `origin` */
    RECORD_WAITING, /* its sender sleeps in the collective of that collective_tag(); the payload is its `arguments` */
    /* A part of a share. Its tag is the call's `arguments`; its depth, the call's kind and SHARE_LAST_PART. */
    RECORD_SHARE,
    RECORD_SHARE_OFFER, /* the same, but the payload is a struct slot_offer */
    RECORD_SLOTS_READ,  /* the payload is a word, with a bit for each */
    RECORD_BALLOT,      /* the payload of these two is a struct ballot */
    RECORD_VERDICT,
    RECORD_LENT = 1 << 7, /* with a kind up to a put: the payload is a struct offer */
};

/* The calls that all ranks must make, in the same order. */
enum collective {
    COLLECTIVE_NONE,
    COLLECTIVE_BARRIER,
    COLLECTIVE_DRAIN,
    COLLECTIVE_ALL_TO_ALL,
    COLLECTIVE_ALL_TO_ALL_V,
    COLLECTIVE_ALL_GATHER,
    COLLECTIVE_ALL_REDUCE,
    COLLECTIVE_AGREE,
    COLLECTIVE_LEAVE,
    COLLECTIVES,
};

enum { COLLECTIVE_KIND_BITS = 4, COLLECTIVE_KIND_MASK = (1 << COLLECTIVE_KIND_BITS) - 1, SHARE_LAST_PART = 1 << 7 };

static inline uint16_t collective_tag(uint32_t number, unsigned kind)
{
    return (uint16_t)(number << COLLECTIVE_KIND_BITS | kind);
}

/* COLLECTIVE_NONE if it names none. */
static inline unsigned collective_of(uint16_t tag)
{
    return (tag & COLLECTIVE_KIND_MASK) < COLLECTIVES ? tag & COLLECTIVE_KIND_MASK : COLLECTIVE_NONE;
}

struct trailer {
    uint8_t kind;
    uint8_t depth; /* 0 if the program sent it by itself; from a receive function, one more than what that received */
    uint16_t length;
    uint16_t tag;
    uint16_t origin;
};

_Static_assert(sizeof(struct trailer) == WORD, "a trailer lands all at once");

/* A long message, for its receiver to read. */
struct offer {
    uint64_t address, length;
    uint32_t key, unused;
};

/* A part of a share, for its receiver to read. */
struct slot_offer {
    uint32_t offset; /* in the sender's pool */
    uint32_t length, slot;
};

/* See agree.c. Steps count from 1, two to an agreement. */
struct ballot {
    uint32_t step, is_yes;
};

/* Messages, for telling when a job has drained. */
struct counts {
    uint64_t sent, received;
};

/* The blocks that one sender gets from one receiver are numbered from 0, and numbers wrap. Block 0 needs no report: it
 * is the one in the pool whose index is the sender's rank. */
struct report {
    uint32_t version;
    uint32_t sleep_number; /* the last one that we woke you from */
    uint32_t granted, consumed;
    uint32_t recalled; /* close those before this one, used or not */
    uint32_t fetched;  /* long messages */
    uint32_t urgency;  /* see pressure.c */
    uint32_t unused;
    uint16_t indexes[CREDITS_MAX]; /* in the pool, by number */
};

enum { REPORT_WORDS = sizeof(struct report) / WORD };

/* Each rank has one in every other's pool, after the blocks and the slots. Only those on one node are used. */
struct mailbox {
    _Alignas(64) _Atomic uint64_t report[REPORT_WORDS];
    _Atomic uint64_t sleep_number; /* goes up as it goes to sleep */
};

/* What the launcher carries from each rank to all. */
struct contact {
    uint32_t version;
    uint32_t port;
    uint64_t host_id;
    uint64_t job_id; /* rank 0's counts, as does its key */
    uint8_t key[VIA_KEY_BYTES];
    struct via_address address;
    char name[VIA_JOB_NAME_MAX];
};

/* Goes with each call and each answer. A refusal that has one means: you and I are not in a job together. */
struct greeting {
    uint64_t job_id;
    uint64_t pool_address, mailboxes_address;
    uint32_t pool_key, rank;
    uint32_t landed_block, landed_top; /* where your next record belongs */
};

static inline size_t record_bytes(size_t length)
{
    return (length + WORD - 1) / WORD * WORD + WORD;
}

static inline int is_before(uint32_t number, uint32_t other)
{
    return (int32_t)(number - other) < 0;
}
