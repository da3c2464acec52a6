/* What the two ways to post requests share: ibv_post_send() and ibv_wr_*(). */
#pragma once

#include "front.h"

/* By ibv_wr_opcode. */
extern __attribute__((visibility("hidden"))) const struct operation {
    uint8_t op, flags;
} operations[OPCODES];

static inline bool may_post(const struct qp *qp, unsigned opcode)
{
    return qp->opcodes >> opcode & 1;
}

static inline void address_datagram(const struct qp *qp, struct via_request *request, const struct ibv_ah *ah,
                                    uint32_t number, uint32_t qkey)
{
    request->flags |= VIA_HEADER;
    request->path = &((const struct ah *)ah)->path;
    request->remote_number = number & qp->number_mask;
    *(qp->verbs.qp_type == IBV_QPT_UD ? &request->remote_key : &request->qkey) = qkey;
}
