/* What the programs about connections start from: a listener and the two ends of a connection, in one process. */
#pragma once

#include "verbs_extras.h"

#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>
#include <stdio.h>

struct end {
    struct rdma_event_channel *channel;
    struct rdma_cm_id *id;
    struct ibv_pd *pd;
    struct ibv_cq *cq;
    char *buffer; /* BYTES, all registered as `mr` */
    struct ibv_mr *mr;
};

extern struct end caller, callee;
extern struct rdma_cm_id *listener; /* on the callee's channel */
extern struct sockaddr_in listener_address;
extern struct rdma_conn_param usual_terms;

/* Ends the program with status 1 in 4 seconds, where a real one would hang. */
void limit_time(void);

/* Limits the time, makes both channels, and listens on a free port of the device's address. */
void open_listener(int argc, char **argv);
/* Exits unless the next event is of that type. The result is yours to acknowledge. */
struct rdma_cm_event *expect_event(struct end *end, enum rdma_cm_event_type type);
/* The same, but acknowledges it, and returns its id. */
struct rdma_cm_id *await_event(struct end *end, enum rdma_cm_event_type type);
/* Gives the end an id with a route to the listener. */
void find_listener(struct end *end);
/* Gives an end that has an id a domain, a completion queue and a region, and returns the shape for a queue pair. */
struct ibv_qp_init_attr equip_without_qp(struct end *end);
void equip_end(struct end *end);
/* Finds the listener, equips the end, and asks to connect. */
void place_call(struct end *end);
/* Waits for a request, and equips the callee with its id. */
void take_call(void);
/* Accepts, and waits until both ends are established. */
void accept_call(struct rdma_conn_param *terms);
/* Listens, calls and accepts. */
void open_ends(int argc, char **argv);
struct ibv_wc next_completion(struct end *end);
/* Disconnects both ends, the caller first. */
void hang_up(void);
/* Releases whatever the end has, but for its channel. */
void release_end(struct end *end);
/* Releases everything, and returns 0. */
int close_ends(void);
