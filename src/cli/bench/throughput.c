/* As many requests outstanding as the depth allows. They go in groups of whole batches, about a quarter of the depth
 * each, and only a group's last request is signalled. */
#include "bench.h"
#include "clock.h"

/* Whichever comes first. */
enum { MESSAGES_PER_CLOCK_READ = 1024, BYTES_PER_CLOCK_READ = 1 << 20 };

static void signal_last_of(const struct pass *pass, uint32_t group)
{
    for (uint32_t i = 0; i + 1 < group; i++)
        pass->requests[i].flags |= VIA_UNSIGNALLED;
}

static void post_group(struct pass *pass, uint32_t group)
{
    if (pass->plan.op == VIA_OP_COMPARE_SWAP)
        for (uint32_t i = 0; i < group; i++)
            pass_number_swap(pass, &pass->requests[i], pass->messages + i);
    uint32_t batch = pass->plan.batch;
    for (uint32_t i = 0; i < group; i += batch)
        pass_post(pass, &pass->requests[i], smaller(batch, group - i));
    pass->messages += group;
}

void throughput_fill_slots(struct pass *pass)
{
    signal_last_of(pass, pass->plan.slots);
    post_group(pass, pass->plan.slots);
    pass_await(pass, pass->send_cq, 1);
}

void throughput_measure(struct pass *pass, double seconds, struct throughput *result)
{
    const struct plan *plan = &pass->plan;
    uint32_t group = larger(plan->depth / 4 / plan->batch, 1) * plan->batch;
    uint32_t window = plan->depth / group;
    uint32_t groups_per_read = larger(smaller(MESSAGES_PER_CLOCK_READ, BYTES_PER_CLOCK_READ / plan->size) / group, 1);
    signal_last_of(pass, group);

    uint32_t outstanding = 0;
    uint64_t messages_before = pass->messages;
    struct via_path_info before = session_peer(pass->session).path;
    uint64_t begin_ns = clock_ns();
    uint64_t deadline_ns = begin_ns + seconds_to_ns(seconds);
    do {
        for (uint32_t i = 0; i < groups_per_read; i++, outstanding++) {
            if (outstanding == window)
                outstanding -= pass_await(pass, pass->send_cq, window);
            post_group(pass, group);
        }
    } while (clock_ns() < deadline_ns);
    while (outstanding > 0)
        outstanding -= pass_await(pass, pass->send_cq, window);

    *result = (struct throughput){
        .messages = pass->messages - messages_before,
        .seconds = (double)(clock_ns() - begin_ns) / 1e9,
        .batch = plan->batch,
        .depth = window * group,
    };
    struct via_path_info after = session_peer(pass->session).path;
    result->datagrams = after.datagrams_sent - before.datagrams_sent;
    result->resends = after.resends - before.resends;
}

void throughput_finish(struct pass *pass)
{
    if (pass->plan.op == VIA_OP_SEND)
        pass_end_sends(pass);
}

/* The target of a one-sided operation has nothing to do. */
void throughput_respond(struct pass *pass)
{
    if (pass->plan.op != VIA_OP_SEND)
        return;
    uint64_t bytes = 0;
    for (bool ended = false; !ended;) {
        uint32_t count = pass_await(pass, pass->receive_cq, pass->plan.depth);
        if (pass->plan.slots == 1) /* a burst has receives enough, and its places are still to be verified */
            pass_post_receives(pass, count);
        for (uint32_t i = 0; i < count; i++)
            bytes += pass->completions[i].length;
        ended = pass->completions[count - 1].flags & VIA_IMMEDIATE;
        pass->messages += count - ended;
    }
    if (bytes != pass->messages * pass->plan.size)
        fail("verification failed: sends of %u bytes arrived with other lengths", pass->plan.size);
}
