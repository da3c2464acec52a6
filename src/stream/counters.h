/* The statistics of a sender's frames to one receiver, or of all that a receiver gets. Under the worker's lock. */
#pragma once

#include "worker.h"

/* Latencies up to 2^40 ns, which is 18 minutes, to within 1.6%. */
enum { LATENCY_BITS = 40, STEP_BITS = 6, LATENCY_BUCKETS = (LATENCY_BITS - STEP_BITS + 1) << STEP_BITS };

struct period {
    struct via_stream_figures figures; /* the counts, and the maximum */
    uint64_t start_ns, start_cpu_ns;
    uint64_t timings, buckets[LATENCY_BUCKETS];
};

struct counters {
    struct period periods[2]; /* the interval, and the total */
    uint32_t connected, most_connected;
};

void counters_init(struct counters *counters);
void counters_frames(struct counters *counters, uint64_t frames, uint64_t bytes, uint64_t failed);
void counters_timing(struct counters *counters, uint64_t latency_ns, bool late);
/* This one takes the lock itself. The first connection starts the clock anew. */
void counters_connection(struct counters *counters, struct worker *worker, bool connected);
/* Starts another interval. */
void counters_read(struct counters *counters, uint64_t cpu_ns, struct via_stream_statistics *statistics);
