/* Calls a listener, and measures the path to it. */
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "clock.h"
#include "ping.h"
#include "text.h"

enum {
    DEFAULT_COUNT = 1000,
    DEFAULT_NS = 2000000000, /* cuts the default count short on a long path */
    /* The search for the MTU is taken to be over once it has found nothing new for both this long and this many round
     * trips. Its probes are not counted as losses, since counting starts only then. */
    SETTLED_NS = 100000000,
    SETTLED_ROUND_TRIPS = 24,
};

static const char *callee;

static _Noreturn void give_up(const char *reason)
{
    fprintf(stderr, "viaduct: cannot ping %s: ", printable(callee));
    fprintf(stderr, "%s\n", printable(reason));
    exit(EXIT_FAILURE);
}

static void dial(struct end *end, uint16_t port)
{
    const struct via_dial dial = {
        .host = callee, .port = port, .greeting = PING_GREETING, .greeting_length = sizeof PING_GREETING};
    struct via_greeting answer;
    end_create_qp(end);
    int error = via_qp_dial(end->qp, &dial);
    if (!error)
        error = via_qp_dial_wait(end->qp, VIA_FOREVER, &answer);
    if (error == -ECONNABORTED || (!error && !is_ping(&answer)))
        give_up("what listens on that port is not `viaduct ping --listen`");
    if (error)
        give_up(via_last_error());
}

/* Returns how long it took. Leaves the listener's counts in the inbox. */
static uint64_t round_trip(struct end *end)
{
    uint64_t start_ns = clock_ns();
    const char *reason = end_send(end, (struct datagram_counts){0});
    if (!reason)
        reason = end_receive(end, VIA_FOREVER);
    uint64_t took_ns = clock_ns() - start_ns;
    if (reason)
        give_up(reason);
    end_expect(end);
    return took_ns;
}

static void await_mtu(struct end *end)
{
    uint32_t size = 0;
    uint64_t since_ns = 0;
    for (unsigned rounds = 0; rounds < SETTLED_ROUND_TRIPS || clock_ns() - since_ns < SETTLED_NS; rounds++) {
        round_trip(end);
        uint32_t found = end_peer(end).path.datagram_bytes;
        if (found > size) {
            size = found;
            since_ns = clock_ns();
            rounds = 0;
        }
    }
}

static struct loss loss_of(uint64_t sent, uint64_t arrived)
{
    return (struct loss){.sent = sent, .lost = sent > arrived ? sent - arrived : 0};
}

static int compare(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* The two NICs' counters are read at different moments. So in each direction, arrivals are counted over a span that
 * encloses the span in which departures are: a loss at the very edge may be missed, but none is made up. */
static void measure(struct end *end, uint64_t *times_ns, uint32_t count, uint64_t end_ns, struct ping_result *result)
{
    const struct datagram_counts theirs_before = end->inbox;
    const struct via_path_info ours_first = end_peer(end).path;
    struct datagram_counts theirs_first = {0};
    struct via_path_info ours_last;
    uint32_t done = 0;
    do {
        ours_last = end_peer(end).path;
        times_ns[done] = round_trip(end);
        if (!done)
            theirs_first = end->inbox;
    } while (++done < count && clock_ns() < end_ns);

    result->round_trips = done;
    result->peer = end_peer(end);
    /* The last message each way arrived, and is outside the span of departures. */
    result->outward =
        loss_of(ours_last.datagrams_sent - ours_first.datagrams_sent + 1, end->inbox.received - theirs_before.received);
    result->inward = loss_of(end->inbox.sent - theirs_first.sent + 1,
                             result->peer.path.datagrams_received - ours_first.datagrams_received);
}

struct ping_result ping_call(const char *host, uint16_t port, uint32_t count)
{
    struct end end;
    struct ping_result result;
    uint64_t *times_ns = calloc(count ? count : DEFAULT_COUNT, sizeof *times_ns);
    if (!times_ns)
        err(EXIT_FAILURE, "cannot keep %u round trips", count);

    callee = host;
    end_open(&end);
    dial(&end, port);
    await_mtu(&end);
    measure(&end, times_ns, count ? count : DEFAULT_COUNT, count ? UINT64_MAX : clock_ns() + DEFAULT_NS, &result);
    via_nic_close(end.nic);

    qsort(times_ns, result.round_trips, sizeof *times_ns, compare);
    size_t middle = result.round_trips / 2;
    result.least_us = (double)times_ns[0] / 1000;
    result.median_us = (double)times_ns[middle] / 1000;
    result.most_us = (double)times_ns[result.round_trips - 1] / 1000;
    free(times_ns);
    return result;
}
