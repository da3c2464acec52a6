#include "counters.h"

#include <string.h>

enum { INTERVAL, TOTAL, PERIODS, STEPS = 1 << STEP_BITS };

void counters_init(struct counters *counters)
{
    counters->periods[INTERVAL].start_ns = counters->periods[TOTAL].start_ns = read_clock_ns(CLOCK_MONOTONIC);
}

void counters_frames(struct counters *counters, uint64_t frames, uint64_t bytes, uint64_t failed)
{
    for (struct period *period = counters->periods; period < counters->periods + PERIODS; period++) {
        period->figures.frames += frames;
        period->figures.bytes += bytes;
        period->figures.failed += failed;
    }
}

/* Each doubling has STEPS buckets. */
static size_t bucket_of(uint64_t ns)
{
    size_t doublings = 0;

    if (ns >> LATENCY_BITS)
        return LATENCY_BUCKETS - 1;
    while (ns >> doublings >= 2 * STEPS)
        doublings++;
    return doublings * STEPS + (ns >> doublings);
}

static uint64_t bottom_of(size_t bucket)
{
    return bucket < STEPS ? bucket : (uint64_t)(STEPS + bucket % STEPS) << (bucket / STEPS - 1);
}

void counters_timing(struct counters *counters, uint64_t latency_ns, bool late)
{
    for (struct period *period = counters->periods; period < counters->periods + PERIODS; period++) {
        period->timings++;
        period->buckets[bucket_of(latency_ns)]++;
        period->figures.late += late;
        if (latency_ns > period->figures.max_ns)
            period->figures.max_ns = latency_ns;
    }
}

void counters_connection(struct counters *counters, struct worker *worker, bool connected)
{
    uint64_t cpu_ns = 0;
    bool is_first = connected && !counters->most_connected && !worker_cpu_ns(worker, &cpu_ns);

    pthread_mutex_lock(&worker->lock);
    for (struct period *period = counters->periods; period < counters->periods + PERIODS; period++) {
        period->figures.reconnections += connected && counters->connected < counters->most_connected;
        period->start_ns = is_first ? read_clock_ns(CLOCK_MONOTONIC) : period->start_ns;
        period->start_cpu_ns = is_first ? cpu_ns : period->start_cpu_ns;
    }
    counters->connected = connected ? counters->connected + 1 : counters->connected - 1;
    counters->most_connected = (uint32_t)greatest(counters->most_connected, counters->connected);
    pthread_mutex_unlock(&worker->lock);
}

/* Rounded up, but never past the maximum. */
static uint64_t percentile(const struct period *period, uint64_t percent)
{
    size_t end = 0;

    for (uint64_t seen = 0; 100 * seen < percent * period->timings;)
        seen += period->buckets[end++];
    return bottom_of(end) < period->figures.max_ns ? bottom_of(end) : period->figures.max_ns;
}

static struct via_stream_figures figures_of(const struct period *period, uint64_t now_ns, uint64_t cpu_ns)
{
    struct via_stream_figures figures = period->figures;

    figures.elapsed_ns = now_ns - period->start_ns;
    figures.p50_ns = percentile(period, 50);
    figures.p90_ns = percentile(period, 90);
    figures.p99_ns = percentile(period, 99);
    /* Another thread may have read the clocks later, and got the lock first. */
    if (figures.elapsed_ns && cpu_ns > period->start_cpu_ns)
        figures.load = (double)(cpu_ns - period->start_cpu_ns) / (double)figures.elapsed_ns;
    return figures;
}

void counters_read(struct counters *counters, uint64_t cpu_ns, struct via_stream_statistics *statistics)
{
    struct period *interval = &counters->periods[INTERVAL];
    uint64_t now_ns = read_clock_ns(CLOCK_MONOTONIC);

    *statistics = (struct via_stream_statistics){figures_of(interval, now_ns, cpu_ns),
                                                 figures_of(&counters->periods[TOTAL], now_ns, cpu_ns),
                                                 (int)counters->connected,
                                                 {0}};
    memset(interval, 0, sizeof *interval);
    interval->start_ns = now_ns;
    interval->start_cpu_ns = cpu_ns;
}
