/* The end that chooses the passes, times them and reports. */
#include "bench.h"
#include "clock.h"

#include <inttypes.h>

enum {
    SLOTS_MOST = 1024,
    LATENCY_DEPTH = 128,
    OUTSTANDING_BYTES_MOST = 64 << 20, /* so that draining the queue does not outlast the measurement */
};

static const double WARM_UP_SHARE = 0.1;

static void begin_pass(struct pass *pass, struct session *session, struct plan plan)
{
    plan.seed = clock_ns(); /* so that no earlier pass has left the right bytes behind */
    struct note note = {.kind = NOTE_BEGIN, .plan = plan};
    pass_open(pass, session, &plan, &note);
    session_tell(session, &note);
    session_hear(session, NOTE_READY, &note);
    pass_connect(pass, &note);
}

static void end_pass(struct pass *pass)
{
    const struct plan *plan = &pass->plan;
    if (plan->measure == LATENCY)
        latency_finish(pass);
    else
        throughput_finish(pass);
    struct note note = {.kind = NOTE_END, .messages = pass->messages};
    session_tell(pass->session, &note);
    uint64_t our_wrong_byte = verify_target(pass, pass->messages);
    session_hear(pass->session, NOTE_VERDICT, &note);

    char size[SIZE_TEXT_MAX];
    size_format(plan->size, size);
    if (note.messages != pass->messages)
        fail("verification failed: %s of %s: %" PRIu64 " were posted, but %" PRIu64 " arrived", op_names[plan->op],
             size, pass->messages, note.messages);
    bool theirs = note.wrong_byte != NO_WRONG_BYTE;
    if (theirs || our_wrong_byte != NO_WRONG_BYTE)
        fail("verification failed: %s of %s: byte %" PRIu64 " is wrong at %s end", op_names[plan->op], size,
             (theirs ? note.wrong_byte : our_wrong_byte) % plan->size, theirs ? "the other" : "this");
    pass_close(pass);
}

/* Timed messages overwrite each other, so first send a burst in which every message has its own place. */
static void verify_burst(struct session *session, struct plan plan)
{
    plan.measure = THROUGHPUT;
    plan.slots = plan.depth = smaller(SLOTS_MOST, SLOT_BYTES_LIMIT / plan.size);
    plan.batch = smaller(plan.batch, plan.depth);
    if (plan.slots < 2)
        return;
    struct pass pass;
    begin_pass(&pass, session, plan);
    verify_prepare(&pass, pass.plan.seed);
    throughput_fill_slots(&pass);
    end_pass(&pass);
}

static void run_loop(struct pass *pass, uint64_t seed, double seconds, struct point *point)
{
    verify_prepare(pass, seed);
    if (pass->plan.measure == LATENCY)
        latency_measure(pass, seconds, &point->latency);
    else
        throughput_measure(pass, seconds, &point->throughput);
}

static void measure(struct session *session, struct plan plan, double seconds, struct point *point)
{
    uint32_t fitting = larger(OUTSTANDING_BYTES_MOST / plan.size, 2);
    if (plan.measure == LATENCY) {
        plan.depth = LATENCY_DEPTH;
        plan.batch = 1;
    } else if (plan.depth > fitting) {
        plan.depth = fitting;
        plan.batch = smaller(plan.batch, fitting / 2);
    }
    struct pass pass;
    begin_pass(&pass, session, plan);
    /* The warm-up carries other bytes, so only the timed messages can pass the verification. */
    run_loop(&pass, ~pass.plan.seed, seconds * WARM_UP_SHARE, point);
    run_loop(&pass, pass.plan.seed, seconds, point);
    end_pass(&pass);
}

static void run_point(struct session *session, const struct options *options, struct point *point)
{
    struct plan plan = {
        .op = point->op,
        .memory = options->memory,
        .size = point->size,
        .batch = options->batch,
        .depth = options->depth,
        .slots = 1,
    };
    verify_burst(session, plan);
    for (plan.measure = 0; plan.measure < MEASURES; plan.measure++)
        if (options->measures & 1U << plan.measure)
            measure(session, plan, options->seconds, point);
}

static uint32_t count_sizes(const struct options *options, enum via_op op)
{
    if (!(options->ops & 1U << op))
        return 0;
    return is_atomic(op) ? 1 : options->size_count;
}

void initiator_run(struct session *session, const struct options *options)
{
    uint32_t points = 0;
    for (enum via_op op = 0; op < (enum via_op)OPS; op++)
        points += count_sizes(options, op);
    struct report report;
    report_begin(&report, options, session, points);
    for (enum via_op op = 0; op < (enum via_op)OPS; op++) {
        for (uint32_t i = 0; i < count_sizes(options, op); i++) {
            struct point point = {.op = op, .size = is_atomic(op) ? ATOMIC_BYTES : options->sizes[i]};
            report_progress(&report, &point);
            run_point(session, options, &point);
            report_point(&report, &point);
        }
    }
    session_tell(session, &(struct note){.kind = NOTE_GOODBYE});
    report_end(&report);
}
