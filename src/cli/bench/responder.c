/* The end that does as the initiator asks, within limits. */
#include "bench.h"

static bool is_sound(const struct plan *plan)
{
    if (plan->op >= OPS || plan->measure >= MEASURES || plan->memory >= MEMORIES)
        return false;
    if (plan->size < 1 || plan->size > SIZE_LIMIT || (is_atomic(plan->op) && plan->size != ATOMIC_BYTES))
        return false;
    if (plan->batch < 1 || plan->batch > plan->depth || plan->depth > DEPTH_LIMIT)
        return false;
    return plan->slots == 1 ||
           (plan->slots == plan->depth && plan->measure == THROUGHPUT && plan->slots <= SLOT_BYTES_LIMIT / plan->size);
}

static void serve_pass(struct session *session, const struct note *begin)
{
    const struct plan *plan = &begin->plan;
    if (!is_sound(plan))
        fail("the other end asked for a measurement that is out of bounds");
    struct pass pass;
    struct note note = {.kind = NOTE_READY};
    pass_open(&pass, session, plan, &note);
    verify_prepare(&pass, plan->seed);
    pass_connect(&pass, begin);
    session_tell(session, &note);

    if (plan->measure == LATENCY)
        latency_respond(&pass);
    else
        throughput_respond(&pass);

    session_hear(session, NOTE_END, &note);
    bool counted = plan->op == VIA_OP_SEND || (plan->op == VIA_OP_WRITE && plan->measure == LATENCY);
    struct note verdict = {
        .kind = NOTE_VERDICT,
        .messages = counted ? pass.messages : note.messages,
        .wrong_byte = verify_target(&pass, note.messages),
    };
    pass_close(&pass);
    session_tell(session, &verdict);
}

void responder_run(struct session *session)
{
    for (struct note begin; session_hear(session, NOTE_BEGIN, &begin);)
        serve_pass(session, &begin);
}
