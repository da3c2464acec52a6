/* What the examples of handlers share. */
#ifndef EXAMPLE_HANDLERS_H
#define EXAMPLE_HANDLERS_H

#include "example.h"

#include <inttypes.h>
#include <stdbool.h>
#include <viaduct/handler.h>

/* Connects two queue pairs of this process. */
static inline void connect_both(struct via_qp *one, struct via_qp *other)
{
    struct via_blob blobs[2];
    check(via_qp_export(one, &blobs[0]));
    check(via_qp_export(other, &blobs[1]));
    check(via_qp_import(one, &blobs[1]));
    check(via_qp_import(other, &blobs[0]));
}

/* Sends a number with no completion and no registered memory. */
static inline void send_value(struct via_qp *qp, uint64_t value)
{
    struct via_piece piece = {&value, sizeof value, 0};
    struct via_request send = {.flags = VIA_INLINE | VIA_UNSIGNALLED, .pieces = &piece, .piece_count = 1};
    check(via_qp_post(qp, &send, 1));
}

#endif
