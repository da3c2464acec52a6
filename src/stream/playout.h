/* When each of one sender's frames is due, at a receiver with a delay. It reads no clock. */
#pragma once

#include <viaduct/stream.h>

/* It starts as zeroes. */
struct playout {
    struct playout_stream {
        uint64_t timestamp_ns, due_ns; /* of its previous frame; due_ns is 0 before the first */
        uint64_t offset_ns;            /* its clock: what to add to a timestamp, modulo 2^64, to get a due time */
    } streams[VIA_STREAMS_MAX];        /* by slot */
};

/* Between now and twice the delay from now, and never before the stream's previous frame. */
uint64_t playout_schedule(struct playout *playout, uint8_t slot, uint64_t timestamp_ns, uint64_t now_ns,
                          uint64_t delay_ns);
