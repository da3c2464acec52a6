/* The queue pair, buffers and ready-made requests of one pass. */
#include "bench.h"

#include <stdlib.h>
#include <unistd.h>

enum { INLINE_BYTES = 64, RECEIVE_DEPTH_LEAST = 64 };

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        fail("out of memory");
    return memory;
}

static size_t buffer_length(const struct plan *plan)
{
    return (size_t)plan->size * plan->slots;
}

/* Returns a piece for each slot. A buffer that this end does not use is never touched, so it costs nothing. */
static struct via_piece *open_buffer(const struct pass *pass, struct buffer *buffer)
{
    const struct plan *plan = &pass->plan;
    size_t length = buffer_length(plan);
    void *bytes;
    if (plan->memory == MEMORY_VIA_ALLOC)
        must(via_alloc(pass->session->nic, length, &bytes), "allocate a buffer");
    else if (posix_memalign(&bytes, (size_t)getpagesize(), length) != 0)
        fail("no memory for a buffer of %zu bytes", length);
    buffer->bytes = bytes;
    must(via_region_register(pass->session->domain, bytes, length, VIA_ACCESS_ALL, &buffer->region), "register memory");

    struct via_piece *pieces = allocate(plan->slots, sizeof *pieces);
    for (size_t i = 0; i < plan->slots; i++)
        pieces[i] = (struct via_piece){buffer->bytes + i * plan->size, plan->size, via_region_key(buffer->region)};
    return pieces;
}

static void close_buffer(const struct pass *pass, const struct buffer *buffer)
{
    must(via_region_deregister(buffer->region), "deregister memory");
    if (pass->plan.memory == MEMORY_VIA_ALLOC)
        must(via_free(pass->session->nic, buffer->bytes), "free a buffer");
    else
        free(buffer->bytes);
}

static void open_queues(struct pass *pass)
{
    struct via_nic *nic = pass->session->nic;
    /* Deep enough for every request to fail. */
    must(via_cq_create(nic, &(struct via_cq_options){.depth = pass->plan.depth}, &pass->send_cq),
         "create a completion queue");
    must(via_cq_create(nic, &(struct via_cq_options){.depth = pass->receive_depth}, &pass->receive_cq),
         "create a completion queue");
    struct via_qp_options options = {
        .send_cq = pass->send_cq,
        .receive_cq = pass->receive_cq,
        .send_depth = pass->plan.depth,
        .receive_depth = pass->receive_depth,
        .inline_bytes = INLINE_BYTES,
        .access = VIA_ACCESS_REMOTE_WRITE | VIA_ACCESS_REMOTE_READ | VIA_ACCESS_REMOTE_ATOMIC,
    };
    must(via_qp_create(pass->session->domain, &options, &pass->qp), "create a queue pair");
}

static void make_receives(struct pass *pass)
{
    pass->receives = allocate(pass->receive_depth, sizeof *pass->receives);
    for (uint32_t i = 0; i < pass->receive_depth; i++)
        pass->receives[i] =
            (struct via_receive){.pieces = &pass->target_pieces[i % pass->plan.slots], .piece_count = 1};
}

static void make_requests(struct pass *pass)
{
    const struct plan *plan = &pass->plan;
    bool push = is_push(plan->op);
    pass->requests = allocate(plan->depth, sizeof *pass->requests);
    for (uint32_t i = 0; i < plan->depth; i++) {
        uint64_t slot = i % plan->slots;
        pass->requests[i] = (struct via_request){
            .op = plan->op,
            .flags = push && plan->size <= INLINE_BYTES ? VIA_INLINE : 0,
            .pieces = push ? &pass->source_pieces[slot] : &pass->target_pieces[slot],
            .piece_count = 1,
            .remote_address = pass->remote.address + (is_atomic(plan->op) ? 0 : slot * plan->size),
            .remote_key = pass->remote.key,
            .operand = 1,
        };
    }
}

void pass_open(struct pass *pass, struct session *session, const struct plan *plan, struct note *ours)
{
    /* With twice the sender's depth, a send finds a receive even while the last window's are being reposted. */
    *pass =
        (struct pass){.session = session, .plan = *plan, .receive_depth = larger(2 * plan->depth, RECEIVE_DEPTH_LEAST)};
    pass->completions = allocate(pass->receive_depth, sizeof *pass->completions);
    pass->source_pieces = open_buffer(pass, &pass->source);
    pass->target_pieces = open_buffer(pass, &pass->target);
    open_queues(pass);
    if (plan->op == VIA_OP_SEND) {
        make_receives(pass);
        pass_post_receives(pass, pass->receive_depth);
    }
    const struct buffer *exposed = plan->op == VIA_OP_READ ? &pass->source : &pass->target;
    must(via_region_export(exposed->region, &ours->region), "export a region");
    must(via_qp_export(pass->qp, &ours->qp), "export a queue pair");
}

void pass_connect(struct pass *pass, const struct note *theirs)
{
    must(via_region_import(&theirs->region, &pass->remote), "import the other end's region");
    if (pass->remote.length != buffer_length(&pass->plan))
        fail("the other end's buffer has the wrong length");
    must(via_qp_import(pass->qp, &theirs->qp), "connect to the other end's queue pair");
    make_requests(pass);
}

void pass_end_sends(struct pass *pass)
{
    pass_post(pass, &(struct via_request){.op = VIA_OP_SEND, .flags = VIA_IMMEDIATE}, 1);
    pass_await(pass, pass->send_cq, 1);
}

void pass_close(struct pass *pass)
{
    must(via_qp_destroy(pass->qp), "destroy a queue pair");
    must(via_cq_destroy(pass->send_cq), "destroy a completion queue");
    must(via_cq_destroy(pass->receive_cq), "destroy a completion queue");
    close_buffer(pass, &pass->source);
    close_buffer(pass, &pass->target);
    free(pass->source_pieces);
    free(pass->target_pieces);
    free(pass->requests);
    free(pass->receives);
    free(pass->completions);
}
