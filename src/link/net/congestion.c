#include "congestion.h"

#include "ranges.h"

enum {
    INITIAL_WINDOW = 48 << 10,
    LARGE_WINDOW = 1 << 20,
    WINDOW_MAX = 1 << 28,
    /* What we may keep in a queue before delay makes us yield. With less, TCP, which fills queues, would starve us. */
    QUEUE_SHARE = 192 << 10,
    INITIAL_RTT_NS = 5000000,
    /* Less delay than this is as likely to be the hosts' as the network's. */
    QUEUE_NOISE_NS = 250000,
    /* Timers are late by about this much, and pacing makes up for it. */
    PACING_SLACK_NS = 200000,
    BURST_NS = 125000, /* longer, and a burst would look like a queue */
    OUTLIER_NS = 1000000,
};
static const uint64_t BASE_RTT_LIFE_NS = 10000000000;

void congestion_init(struct congestion *control, uint32_t datagram_bytes)
{
    *control = (struct congestion){
        .window = INITIAL_WINDOW,
        .datagram_bytes = datagram_bytes,
        .starting = true,
        .rtt_ns = INITIAL_RTT_NS,
        .round.least_rtt_ns = UINT64_MAX,
    };
}

void congestion_restart(struct congestion *control)
{
    control->window = least(control->window, INITIAL_WINDOW);
    control->starting = true;
    control->pipe = control->queue_ns = 0;
}

static uint64_t smallest_window(const struct congestion *control)
{
    return 2 * (uint64_t)control->datagram_bytes;
}

/* The credit bounds only what queues at the receiver, so what the path itself holds comes on top, with room to grow.
 * Two datagrams may always go, or nothing would bring an ACK. */
uint64_t congestion_limit(const struct congestion *control, uint64_t credit)
{
    uint64_t window = control->draining ? control->window / 8 : control->window;
    uint64_t room = credit + control->pipe + control->pipe / 4;
    return greatest(smallest_window(control), control->delegated ? room : least(window, room));
}

/* Bytes per round trip. It is above the window, so that pacing spreads the bursts out but does not hold growth back. */
static uint64_t pace(const struct congestion *control)
{
    return control->window + control->window / (control->starting ? 1 : 4);
}

/* The time that pace() is spread over. The smoothed round trip includes the peer's waits for a core, which would cut a
 * short transfer into many system calls. A window within our share of a queue need not be slowed by it. */
static uint64_t pacing_round_ns(const struct congestion *control)
{
    return control->base_rtt_ns && control->window <= QUEUE_SHARE ? control->base_rtt_ns : control->rtt_ns;
}

uint64_t congestion_burst(const struct congestion *control)
{
    return greatest(smallest_window(control), pace(control) * BURST_NS / pacing_round_ns(control));
}

void congestion_sent(struct congestion *control, uint64_t bytes, uint64_t in_flight, uint64_t now_ns)
{
    if (!control->delegated)
        control->release_ns = greatest(control->release_ns, excess(now_ns, PACING_SLACK_NS)) +
                              bytes * pacing_round_ns(control) / pace(control);
    control->round.most_in_flight = greatest(control->round.most_in_flight, in_flight);
}

static bool is_queue(const struct congestion *control, uint64_t delay_ns)
{
    return delay_ns > QUEUE_NOISE_NS + control->base_rtt_ns / 64;
}

static bool exceeds_share(const struct congestion *control, uint64_t delay_ns)
{
    return is_queue(control, delay_ns) && control->window * delay_ns / (control->base_rtt_ns + delay_ns) > QUEUE_SHARE;
}

/* A peer that was stopped for a moment gives a round trip thousands of times too long. Averaged in, it would slow the
 * pace and the probes for long after. So a sample and the average are first brought within sight of each other. */
static void smooth(struct congestion *control, uint64_t rtt_ns)
{
    rtt_ns = least(rtt_ns, 4 * control->rtt_ns + OUTLIER_NS);
    control->rtt_ns = least(control->rtt_ns, 4 * rtt_ns + OUTLIER_NS);

    uint64_t error = greatest(rtt_ns, control->rtt_ns) - least(rtt_ns, control->rtt_ns);
    control->rtt_spread_ns = least((3 * control->rtt_spread_ns + error) / 4, control->rtt_ns);
    control->rtt_ns = (7 * control->rtt_ns + rtt_ns) / 8;
}

void congestion_measured(struct congestion *control, uint64_t rtt_ns, uint64_t now_ns)
{
    rtt_ns = greatest(1, least(rtt_ns, BASE_RTT_LIFE_NS));
    if (!control->base_rtt_ns)
        control->base_rtt_ns = control->rtt_ns = rtt_ns;
    smooth(control, rtt_ns);
    control->base_rtt_ns = least(control->base_rtt_ns, rtt_ns);
    if (!is_queue(control, rtt_ns - control->base_rtt_ns))
        control->base_seen_ns = now_ns;
    control->round.least_rtt_ns = least(control->round.least_rtt_ns, rtt_ns);
}

static void shrink(struct congestion *control, uint64_t bytes)
{
    control->window = greatest(smallest_window(control), excess(control->window, bytes));
}

static void cut(struct congestion *control, uint64_t percent, uint64_t next)
{
    shrink(control, control->window * percent / 100);
    control->starting = false;
    control->settling = 2;
    control->cut_at = next;
}

/* A delay that lasts may be a longer route, and no queue. To tell, we take our own bytes out of the way. */
static void review_base(struct congestion *control, uint64_t now_ns)
{
    if (control->draining) {
        if (--control->draining == 0) {
            control->base_rtt_ns = control->round.least_rtt_ns;
            control->base_seen_ns = now_ns;
        }
    } else if (now_ns - control->base_seen_ns > BASE_RTT_LIFE_NS) {
        control->draining = 2;
    }
}

static void end_round(struct congestion *control, uint64_t next, uint64_t now_ns)
{
    const struct congestion_round *round = &control->round;
    if (round->least_rtt_ns != UINT64_MAX) {
        review_base(control, now_ns);
        control->queue_ns = round->least_rtt_ns - control->base_rtt_ns;
        control->pipe = round->acked * control->base_rtt_ns / greatest(now_ns - round->start_ns, round->least_rtt_ns);
        if (control->settling)
            control->settling--;
        if (!control->settling && exceeds_share(control, control->queue_ns))
            cut(control, greatest(15, least(30, 50 * control->queue_ns / round->least_rtt_ns)), next);
    }
    control->most_in_flight_before = round->most_in_flight;
    control->round = (struct congestion_round){.end = next, .start_ns = now_ns, .least_rtt_ns = UINT64_MAX};
}

/* Bytes per round. It is less than proportional, so that competing windows converge. In a queue, a window of the size
 * that TCP's has on a short path grows only as fast as TCP's. */
static uint64_t growth(const struct congestion *control)
{
    if (control->starting)
        return control->window;
    if (is_queue(control, control->queue_ns) && (control->window < LARGE_WINDOW || control->settling))
        return control->datagram_bytes;
    return control->datagram_bytes + least(control->window / 24, greatest(LARGE_WINDOW / 2, control->window / 128));
}

void congestion_acked(struct congestion *control, uint64_t bytes, uint64_t largest, uint64_t next, uint64_t now_ns)
{
    control->round.acked += bytes;
    /* A window that is not used is not tested either. */
    if (control->window < 2 * greatest(control->round.most_in_flight, control->most_in_flight_before))
        control->window = least(WINDOW_MAX, control->window + growth(control) * bytes / control->window);
    /* Doubling cannot wait for the end of a round to see a queue. */
    if (control->starting && exceeds_share(control, excess(control->rtt_ns, control->base_rtt_ns) / 2))
        control->starting = false;
    if (largest >= control->round.end)
        end_round(control, next, now_ns);
}

void congestion_lost(struct congestion *control, uint64_t bytes, uint64_t number, uint64_t next)
{
    if (number < control->cut_at)
        return;
    control->round.lost += bytes;
    if (is_queue(control, control->queue_ns) || control->round.lost > control->window / 2) {
        cut(control, 30, next);
        return;
    }
    /* With no queue behind it, the loss may be noise. Growth outweighs this while it stays under about 2%. */
    shrink(control, 2 * bytes);
    if (control->round.lost > control->window / 16)
        control->starting = false;
}

void congestion_marked(struct congestion *control, uint64_t largest, uint64_t next)
{
    if (largest >= control->cut_at)
        cut(control, 20, next);
}
