/* Everything that two NICs on one host share: the hello, a channel's memory, and each one's arena. */
#pragma once

#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>

#include "link/link.h"

enum {
    SHM_VERSION = 5,
    SHM_LINE = 64,
    SHM_APART = 128,     /* processors fetch cache lines in pairs */
    SHM_PAGE = 64 << 10, /* a multiple of every page size */
    SHM_CELLS = 64,
    SHM_CELL_PACKET = SHM_APART - sizeof(uint64_t),
    /* A busy lane's data area: enough to keep both cores copying, and small enough to stay in cache. */
    SHM_WIDE_BYTES = 512 << 10,
};

#define SHM_NAME_PREFIX "viaduct/" /* of every abstract socket */

/* Sent once each way, with descriptors: the arena, the doorbell and, from the side that connected, the channel. */
struct shm_hello {
    uint32_t version;
    uint32_t slot;
    uint64_t direct_table_bytes;
    int32_t pid;              /* as the sender sees it */
    uint16_t nic_slot, place; /* of the sender's first link; and of its status in the arena */
};

enum { SHM_FD_ARENA, SHM_FD_DOORBELL, SHM_FD_CHANNEL, SHM_FDS };

/* One packet. A small one lies in the cell itself, whose two cache lines cross together. */
struct shm_cell {
    _Atomic uint64_t header;
    uint8_t packet[SHM_CELL_PACKET];
};

/* From its top, a cell's header holds the lap of the ring and the packet's first line in the data area (0 if it is in
 * the cell), both counted from 1, and then its length. The lap tells new from old, so the reader never writes here. */
enum { SHM_LAP_SHIFT = 32, SHM_PLACE_SHIFT = 16, SHM_FIELD_MASK = 0xffff };

struct shm_ring {
    alignas(SHM_APART) _Atomic uint64_t consumed; /* written by the reader */
    alignas(SHM_APART) struct shm_cell cells[SHM_CELLS];
};

/* One side's half of a channel. */
struct shm_side {
    alignas(SHM_APART) atomic_bool is_inactive;  /* it does not look at this channel unless its summary says so */
    atomic_bool starved;                         /* it found a lane full; cleared by whoever wakes it */
    _Atomic uint64_t left_to_thread;             /* the last request, from 1, that it found unread when rung */
    alignas(SHM_APART) _Atomic uint64_t access;  /* the token of its direct access, or 0 */
    _Atomic int32_t copier;                      /* the thread, if that access is a system call; else 0 */
    alignas(SHM_APART) _Atomic uint64_t mailbox; /* its latest write_mailbox() */
    struct shm_ring incoming[LANES];
};

struct shm_channel_memory {
    struct shm_side sides[2]; /* the side that connected is first */
    uint8_t to_next_page[SHM_PAGE - 2 * sizeof(struct shm_side)];
    uint8_t data[2][LANES][SHM_WIDE_BYTES];
};

/* An arena is a NIC's own file: one of these for each of its links, the direct table at SHM_PAGE, and then allocated
 * blocks. */
struct shm_status {
    _Atomic uint32_t poll_mode;     /* enum link_poll_mode */
    _Atomic int32_t core;           /* where its program last polled */
    _Atomic int32_t spare_channels; /* in the first: how many more it takes to or from a sibling */
    _Atomic uint64_t gate;          /* the address of a byte that every copy() touches first */
    /* Robust, and held by the NIC's thread. The kernel marks it as soon as the process starts to die, whereas its
     * sockets close only once all its memory is freed, which takes 0.1 s a gigabyte. */
    pthread_mutex_t alive;
    alignas(SHM_APART) atomic_bool rung;
    /* The inactive channels that have work, by the peer's slot; and which words of that are worth reading. */
    alignas(SHM_APART) _Atomic uint64_t summary_words;
    _Atomic uint64_t summary[LINK_ALL_SLOTS / 64];
};

_Static_assert(LINK_SIBLINGS_MAX * sizeof(struct shm_status) <= SHM_PAGE, "they fit before the direct table");
_Static_assert(sizeof(struct shm_cell) == SHM_APART, "a cell is a pair of cache lines");
_Static_assert((int)LINK_PACKET_MAX <= (int)SHM_FIELD_MASK && SHM_WIDE_BYTES / SHM_LINE <= SHM_FIELD_MASK,
               "a header can name any packet");
