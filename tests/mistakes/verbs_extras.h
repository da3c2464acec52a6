/* More scaffolding, for the mistakes in plain verbs. */
#pragma once

#include "pair.h"

#include <errno.h>
#include <stdio.h>

enum { DATAGRAM_HEADER = 40 };

/* Part of a region, with its local key or its remote one. */
struct ibv_sge local_part(const struct ibv_mr *mr, size_t offset, uint32_t length);
struct ibv_sge remote_part(const struct ibv_mr *mr, size_t offset, uint32_t length);
/* Signalled, and not yet posted. */
struct ibv_send_wr write_request(struct ibv_sge *source, struct ibv_sge target);
/* On the client's queue pair. Returns as ibv_post_send() does. */
int try_request(struct ibv_send_wr *request);

/* As complete(), but gives up after two seconds. `completion` may be NULL. */
int complete_soon(struct ibv_cq *cq, struct ibv_wc *completion);
/* Prints it, and returns 1. */
int complain(const char *complaint);

static inline int complain_unless(bool holds, const char *complaint)
{
    return holds ? 0 : complain(complaint);
}

/* The shape of pair.c's queue pairs, for a program to change. */
struct ibv_qp_init_attr_ex usual_shape(const struct side *side);
/* Both leave the side's queue pair in INIT. */
void reshape_side(struct side *side, struct ibv_qp_init_attr_ex shape);
void reset_side(struct side *side);
/* Gives the side a completion queue with a channel, and a queue pair on that. */
void give_side_channel(struct side *side);
/* Takes and acknowledges an event, or complains after two seconds. */
int await_side_event(struct side *side);
/* Destroys the side's queue pair, completion queue and channel. */
void close_side_channel(struct side *side);

/* As open_pair(), but for UD. Returns the path to the server. */
struct ibv_ah *open_datagram_pair(int argc, char **argv);
void post_datagram(struct ibv_ah *path, uint32_t qp_number, struct ibv_sge source);

/* For a program that connects its queue pairs by hand. */
struct ibv_qp_attr path_to(uint32_t qp_number);
/* From INIT to RTS. */
void connect_by(struct ibv_qp *qp, struct ibv_qp_attr path);
void move_qp(struct ibv_qp *qp, enum ibv_qp_state state);
/* Destroys the side's queue pair, and makes another in INIT. */
void replace_qp(struct side *side);
