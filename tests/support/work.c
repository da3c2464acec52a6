/* Posting, and checking completions. */
#include "harness.h"

#include <inttypes.h>
#include <stdio.h>

enum { DESCRIPTION_MAX = 192 };

bool is_atomic(enum via_op op)
{
    return op == VIA_OP_FETCH_ADD || op == VIA_OP_COMPARE_SWAP;
}

struct via_request request_for(const struct buffer *buffer, struct work work, struct via_piece *piece)
{
    *piece = piece_of(buffer, work.at, is_atomic(work.op) ? sizeof(uint64_t) : work.length);
    return (struct via_request){.id = work.id,
                                .op = work.op,
                                .flags = work.flags,
                                .pieces = piece,
                                .piece_count = 1,
                                .immediate = work.immediate,
                                .remote_address = buffer->remote.address + work.remote_at,
                                .remote_key = buffer->remote.key,
                                .remote_number = work.remote_number,
                                .operand = work.operand,
                                .compare = work.compare};
}

int post_work(struct via_qp *qp, const struct buffer *buffer, struct work work)
{
    struct via_piece piece;
    struct via_request request = request_for(buffer, work, &piece);
    return via_qp_post(qp, &request, 1);
}

int try_receive(struct via_qp *qp, const struct buffer *buffer, uint64_t id, size_t at, size_t length)
{
    struct via_piece piece = piece_of(buffer, at, length);
    return via_qp_receive(qp, &(struct via_receive){id, &piece, 1}, 1);
}

struct via_completion next_completion(struct side *side, struct via_cq *cq)
{
    struct via_completion completion = {0};
    if (side->manner == MANNER_ASLEEP) {
        assert_returns(via_cq_wait(cq, &completion, 1, PATIENCE_MS), 1);
        return completion;
    }
    uint64_t deadline_ns = now_ns() + PATIENCE_MS * UINT64_C(1000000);
    int polled = 0;
    while (!polled && now_ns() < deadline_ns)
        polled = via_cq_poll(cq, &completion, 1);
    assert_returns(polled, 1);
    return completion;
}

static bool matches(const struct via_completion *got, const struct via_completion *expected)
{
    unsigned flags = got->flags & ~(unsigned)VIA_HEADER_IPV4; /* which depends on the host */
    if (got->id != expected->id || got->status != expected->status || (expected->qp && got->qp != expected->qp))
        return false;
    if (got->status != VIA_STATUS_SUCCESS)
        return true;
    if (got->op != VIA_OP_RECEIVE && got->op != VIA_OP_RECEIVE_WRITE)
        return got->op == expected->op && (!expected->length || got->length == expected->length);
    return got->op == expected->op && got->length == expected->length && flags == expected->flags &&
           (!(got->flags & (VIA_IMMEDIATE | VIA_INVALIDATE)) || got->immediate == expected->immediate);
}

static const char *describe(const struct via_completion *completion, char text[DESCRIPTION_MAX])
{
    snprintf(text, DESCRIPTION_MAX, "id %" PRIu64 ", \"%s\", op %d, length %u, flags %#x, immediate %#x, qp %p",
             completion->id, via_status_text(completion->status), completion->op, completion->length, completion->flags,
             completion->immediate, (void *)completion->qp);
    return text;
}

void check_completion(struct via_completion got, struct via_completion expected, struct place place)
{
    char texts[2][DESCRIPTION_MAX];
    if (matches(&got, &expected))
        return;
    const char *reason = query(got.qp).reason;
    fail_at(place, "wrong completion\n  expected %s\n  but got  %s\n  its queue pair: %s",
            describe(&expected, texts[0]), describe(&got, texts[1]), reason ? reason : "not in error");
}

void perform_work(struct side *side, const struct buffer *buffer, struct work work, struct place place)
{
    check_result(post_work(side->qp, buffer, work), 1, "posting", place);
    struct via_completion expected = {.id = work.id, .qp = side->qp, .op = work.op, .length = (uint32_t)work.length};
    check_completion(next_completion(side, side->cq), expected, place);
}

enum via_status write_until_failure(struct side *side, const struct buffer *buffer)
{
    enum via_status status = VIA_STATUS_SUCCESS;
    fill(buffer->bytes, buffer->length, 1);
    perform(side, buffer, .op = VIA_OP_WRITE, .length = buffer->length);
    tell(side, "", 1);
    while (status == VIA_STATUS_SUCCESS) {
        post(side->qp, buffer, .op = VIA_OP_WRITE, .length = buffer->length);
        status = next_completion(side, side->cq).status;
    }
    return status;
}

void assert_works(struct side *side, struct via_qp *qp)
{
    enum { LENGTH = 100, SENT = 0x5e4d, RECEIVED = 0x4ec };
    struct buffer out = new_buffer(side, LENGTH), in = new_buffer(side, LENGTH);
    fill(out.bytes, LENGTH, query(qp).number);
    post_receive(qp, &in, RECEIVED, 0, LENGTH);
    post(qp, &out, .id = SENT, .op = VIA_OP_SEND, .length = LENGTH);

    struct via_completion first = next_completion(side, side->cq), second = next_completion(side, side->cq);
    assert_completion(first.id == SENT ? first : second, .id = SENT, .qp = qp, .op = VIA_OP_SEND);
    assert_completion(first.id == SENT ? second : first, .id = RECEIVED, .qp = qp, .op = VIA_OP_RECEIVE,
                      .length = LENGTH);
    assert_filled(in.bytes, LENGTH, query(qp).attr.remote_number);
    assert_ok(via_region_deregister(out.region));
    assert_ok(via_region_deregister(in.region));
    meet(side);
}
