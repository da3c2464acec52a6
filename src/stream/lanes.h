/* The queue pairs of one connection, and the messages on them. For the worker's thread alone. */
#pragma once

#include "worker.h"

enum {
    LANE_REQUESTS = 128,
    LANE_RECEIVES = 128, /* at most. Few lanes are ever busy, so each message adds some. */
    REQUEST_PIECES = 16,
    CONNECTION_COMPLETIONS = LANES * (LANE_REQUESTS + LANE_RECEIVES),
};

struct lane {
    struct via_qp *qp; /* its context is the struct lanes */
    uint32_t requests; /* posted, and not yet complete */
    uint32_t credit;   /* the peer's receives that we may use */
    uint32_t receives; /* ours, */
    uint32_t untold;   /* and those of them that the peer has yet to hear of */
};

struct lanes {
    struct worker *worker;
    struct via_domain *domain;
    struct lane at[LANES];
    int error;          /* not 0 once the connection has to end */
    const char *reason; /* a constant string */
    struct via_region *receive_region;
    struct message receive_buffers[LANES * LANE_RECEIVES]; /* a receive's id is its index */
};

enum lane_news { LANE_NOTHING, LANE_SENT, LANE_MESSAGE };

int lanes_init(struct lanes *lanes, struct worker *worker, struct via_domain *domain);
/* Once they have ended, if they are to go before the NIC does. */
void lanes_free(struct lanes *lanes);
/* Makes the lane's idle queue pair, with its receives. */
int lanes_add(struct lanes *lanes, uint32_t lane, unsigned access);
/* Keeps only the first cause. */
void lanes_break(struct lanes *lanes, int error, const char *reason);
/* The same, for a peer that broke the protocol. */
void lanes_refuse(struct lanes *lanes);
/* For one more request here, and for that many messages at the peer. */
bool lanes_have_room(const struct lanes *lanes, uint32_t lane, uint32_t messages);
/* Whether all that was posted has completed. */
bool lanes_are_idle(const struct lanes *lanes);
/* Both need room. A request's id is 0, or a pointer of the caller's. */
void lanes_post(struct lanes *lanes, uint32_t lane, const struct via_request *request);
void lanes_send(struct lanes *lanes, uint32_t lane, void *id, const struct message *message);
/* Tells the peer of our receives, where no message has and it may run short. Due after any completions. */
void lanes_give_credit(struct lanes *lanes);
/* Every completion must pass through here. */
enum lane_news lanes_read(struct lanes *lanes, const struct via_completion *completion, struct message *message);
/* Hangs up, and handles the completions that came before. Neither side's memory is accessed after it. */
void lanes_end(struct lanes *lanes);
