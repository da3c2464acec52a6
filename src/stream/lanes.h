/* The queue pairs of one connection, and the messages on them. For the worker's thread alone. */
#ifndef VIADUCT_STREAM_LANES_H
#define VIADUCT_STREAM_LANES_H

#include "worker.h"

enum {
    LANE_REQUESTS = 128,
    LANE_RECEIVES = 64,
    REQUEST_PIECES = 16,
    CONNECTION_COMPLETIONS = LANES * (LANE_REQUESTS + LANE_RECEIVES),
};

struct lanes {
    struct worker *worker;
    struct via_qp *qps[LANES]; /* their context is this struct */
    uint32_t requests[LANES];  /* posted, and not yet complete */
    int error;                 /* not 0 once the connection has to end */
    const char *reason;        /* a constant string */
    uint32_t mail_key;
    struct message mail[LANES * LANE_RECEIVES];
};

enum lane_news { LANE_FAILED, LANE_SENT, LANE_MESSAGE };

int lanes_init(struct lanes *lanes, struct worker *worker);
/* Makes the lane's idle queue pair, with its receives. */
int lanes_add(struct lanes *lanes, uint32_t lane, unsigned access);
/* Keeps only the first cause. */
void lanes_break(struct lanes *lanes, int error, const char *reason);
/* The same, for a message that could not be taken: -ENOMEM, or -EPROTO. Ignores 0. */
void lanes_refuse(struct lanes *lanes, int error);
bool lanes_have_room(const struct lanes *lanes, uint32_t lane);
/* Both need room. A request's id is 0, or a pointer of the caller's. */
void lanes_post(struct lanes *lanes, uint32_t lane, const struct via_request *request);
void lanes_send(struct lanes *lanes, uint32_t lane, void *id, const struct message *message);
/* Every completion must pass through here. */
enum lane_news lanes_read(struct lanes *lanes, const struct via_completion *completion, struct message *message);
/* Hangs up, and handles the completions that came before. Neither side's memory is accessed after it. */
void lanes_end(struct lanes *lanes);

#endif
