/* One request at a time. Reading the clock takes a good part of a round trip, so it is read just after each post,
 * while the answer is on its way: a sample is the time from one such reading to the next. */
#include "bench.h"
#include "clock.h"
#include "histogram.h"

#include <stdlib.h>

/* A write's last byte tells the turns apart. It starts as 0. */
enum { LAST_TURN = UINT8_MAX };

static uint8_t turn_of(uint64_t message)
{
    return (uint8_t)(1 + message % 128);
}

static void post_write(const struct pass *pass, uint8_t turn)
{
    pass->source.bytes[pass->plan.size - 1] = turn;
    pass_post(pass, pass->requests, 1);
}

/* As in ib_write_lat, the library is not called while we wait. False at the last turn. */
static bool await_write(const struct pass *pass, uint8_t turn)
{
    const _Atomic uint8_t *last_byte = (_Atomic uint8_t *)&pass->target.bytes[pass->plan.size - 1];
    for (;;) {
        uint8_t seen = atomic_load_explicit(last_byte, memory_order_acquire);
        if (seen == turn || seen == LAST_TURN)
            return seen == turn;
        pass_check_alive(pass);
    }
}

/* Signals one send in each half of the queue, and reaps it half a queue later, when it has long completed. */
struct sender {
    uint32_t unsignalled;
    bool to_reap;
};

static void post_send(const struct pass *pass, struct sender *sender, bool signal)
{
    struct via_request *request = pass->requests;
    if (!signal && ++sender->unsignalled < pass->plan.depth / 2) {
        request->flags |= VIA_UNSIGNALLED;
        pass_post(pass, request, 1);
        return;
    }
    request->flags &= ~(unsigned)VIA_UNSIGNALLED;
    pass_post(pass, request, 1);
    if (sender->to_reap)
        pass_await(pass, pass->send_cq, 1);
    *sender = (struct sender){.to_reap = true};
}

/* False if it is the message that ends the pass. */
static bool await_send(const struct pass *pass)
{
    pass_await(pass, pass->receive_cq, 1);
    if (pass->completions->flags & VIA_IMMEDIATE)
        return false;
    if (pass->completions->length != pass->plan.size)
        fail("verification failed: a send of %u bytes arrived as %u", pass->plan.size, pass->completions->length);
    return true;
}

static void ping(struct pass *pass, struct sender *sender, bool last)
{
    if (pass->plan.op == VIA_OP_SEND) {
        post_send(pass, sender, last);
    } else if (pass->plan.op == VIA_OP_WRITE) {
        post_write(pass, turn_of(pass->messages));
    } else {
        if (pass->plan.op == VIA_OP_COMPARE_SWAP)
            pass_number_swap(pass, pass->requests, pass->messages);
        pass_post(pass, pass->requests, 1);
    }
}

static void await_pong(struct pass *pass)
{
    if (pass->plan.op == VIA_OP_SEND) {
        if (pass->messages > 0)
            pass_post_receives(pass, 1); /* in place of the previous pong's */
        await_send(pass);
    } else {
        pass_await(pass, pass->send_cq, 1);
        if (pass->plan.op == VIA_OP_WRITE)
            await_write(pass, turn_of(pass->messages));
    }
    pass->messages++;
}

static void summarize(const struct histogram *round_trips_ns, bool one_way, struct latency *result)
{
    double scale = one_way ? 0.5e-3 : 1e-3;
    *result = (struct latency){
        .samples = round_trips_ns->count,
        .mean_us = scale * (double)round_trips_ns->sum / (double)round_trips_ns->count,
        .p50_us = scale * (double)histogram_quantile(round_trips_ns, 0.5),
        .p99_us = scale * (double)histogram_quantile(round_trips_ns, 0.99),
        .p999_us = scale * (double)histogram_quantile(round_trips_ns, 0.999),
        .max_us = scale * (double)round_trips_ns->max,
    };
}

void latency_measure(struct pass *pass, double seconds, struct latency *result)
{
    struct histogram *round_trips_ns = calloc(1, sizeof *round_trips_ns);
    if (!round_trips_ns)
        fail("out of memory");
    struct sender sender = {0};
    ping(pass, &sender, false);
    uint64_t before_ns = clock_ns();
    uint64_t deadline_ns = before_ns + seconds_to_ns(seconds);
    await_pong(pass);
    for (bool last = false; !last;) {
        last = before_ns >= deadline_ns;
        ping(pass, &sender, last);
        uint64_t now_ns = clock_ns();
        histogram_add(round_trips_ns, now_ns - before_ns);
        before_ns = now_ns;
        await_pong(pass);
    }
    if (sender.to_reap)
        pass_await(pass, pass->send_cq, 1);
    summarize(round_trips_ns, is_push(pass->plan.op), result);
    free(round_trips_ns);
}

void latency_finish(struct pass *pass)
{
    if (pass->plan.op == VIA_OP_SEND) {
        pass_end_sends(pass);
    } else if (pass->plan.op == VIA_OP_WRITE) {
        /* The turn alone, so that the timed writes' bytes are the ones verified. */
        struct via_request request = pass->requests[0];
        request.pieces = &(struct via_piece){&(uint8_t){LAST_TURN}, 1, 0};
        request.flags = VIA_INLINE;
        request.remote_address += pass->plan.size - 1;
        pass_post(pass, &request, 1);
        pass_await(pass, pass->send_cq, 1);
    }
}

void latency_respond(struct pass *pass)
{
    if (pass->plan.op == VIA_OP_SEND) {
        for (struct sender sender = {0}; await_send(pass); pass->messages++) {
            post_send(pass, &sender, false);
            pass_post_receives(pass, 1);
        }
    } else if (pass->plan.op == VIA_OP_WRITE) {
        for (; await_write(pass, turn_of(pass->messages)); pass->messages++) {
            post_write(pass, turn_of(pass->messages));
            pass_await(pass, pass->send_cq, 1);
        }
    }
}
