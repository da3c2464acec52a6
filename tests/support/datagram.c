/* Datagram queue pairs, and where to find them. */
#include "harness.h"

struct via_qp *new_datagram_qp(struct side *side, struct via_qp_options options)
{
    options.type = VIA_QP_DATAGRAM;

    struct via_qp *qp = new_qp(side, options);
    assert_ok(via_qp_modify(qp, &(struct via_qp_attr){.qkey = QKEY}, VIA_QP_QKEY));
    move_to(qp, VIA_QP_RECEIVING);
    move_to(qp, VIA_QP_READY);
    return qp;
}

struct destination destination_of(struct side *side, struct via_qp *qp)
{
    struct via_nic_info info;
    assert_ok(via_nic_query(side->nic, &info));
    return (struct destination){info.address, query(qp).number, QKEY};
}

struct destination swap_destination(struct side *side, struct via_qp *qp)
{
    struct destination destination = destination_of(side, qp);
    /* A datagram waits only so long for a channel, and a test's network may lose the handshake. */
    assert_works(side, side->qp);
    swap(side, &destination, sizeof destination);
    return destination;
}

int post_work_to(struct via_qp *qp, struct destination to, const struct buffer *buffer, struct work work)
{
    struct via_piece piece;
    struct via_request request = request_for(buffer, work, &piece);
    request.destination = &to.address;
    request.remote_number = to.number;
    request.remote_key = to.qkey;
    return via_qp_post(qp, &request, 1);
}

struct via_completion expect_datagram(struct side *side, const struct buffer *buffer, uint64_t id, size_t at,
                                      size_t length, uint64_t seed)
{
    struct via_completion completion = next_completion(side, side->cq);
    assert_completion(completion, .id = id, .op = VIA_OP_RECEIVE, .flags = VIA_HEADER,
                      .length = (uint32_t)(VIA_DATAGRAM_HEADER + length));
    assert_filled(buffer->bytes + at + VIA_DATAGRAM_HEADER, length, seed);
    return completion;
}
