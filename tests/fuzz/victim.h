/* What each fuzzer feeds: a program on node 0 of a simulated world, whose only peer is on host 1. Whatever the peer
 * does, memory that it has no right to change must stay as it was, and no work may complete twice. */
#pragma once

#include "input.h"
#include "transport/native/wire.h"
#include "world.h"

enum { PEER_SLOT = 2, VICTIM_PORT = 7000, PEER_PORT = 7001, REGION_BYTES = 70000, VICTIM_WORKS = 1024 };

/* The peer knows the last only through a window on its upper half. */
enum { REGION_OPEN, REGION_READ_ONLY, REGION_OTHER_DOMAIN, REGION_LENT, REGIONS };
/* One dials, one accepts calls, and the others are made ready by hand. */
enum { QP_PLAIN, QP_SHARING, QP_DIALLING, QP_ACCEPTING, QP_UNRELIABLE, QP_DATAGRAM, QP_EXTENDED, QPS };

static const struct via_address victim_group = {{0xff, 0x0e, [15] = 1}};

/* The request that the peer is in the middle of. */
struct message {
    uint8_t op;
    uint32_t left;
    struct extent extent;
};

struct victim {
    struct world *world;
    struct node *node;
    struct via_cq *cq;
    struct via_srq *srq, *extended_srq;
    struct membership *member;
    struct via_binding binding;
    struct via_listener *listener;
    struct via_qp *qps[QPS];
    uint8_t *memory[REGIONS];
    uint32_t keys[REGIONS];
    struct message message;
    uint64_t posted;
    bool completed[VICTIM_WORKS];
};

/* Between the two, the caller may change the node's configuration, open it, and replace its link. */
void victim_create(struct victim *victim);
void victim_start(struct victim *victim);
/* The part of that which gives it its regions and its completion queue. */
void victim_equip(struct victim *victim);
void victim_take_completions(struct victim *victim);
void victim_destroy(struct victim *victim);
/* The program makes one call. */
void victim_act(struct victim *victim, struct input *input);
/* Replaces the first queue pair and the extended one if they have failed or lost their peer, so that the rest of the
 * input is not wasted. */
void victim_recover(struct victim *victim);
/* Lets up to some seconds pass. */
void victim_wait(struct victim *victim, struct input *input);
/* Lets the NIC handle what has been sent to it. */
void victim_settle(struct victim *victim);

/* packet.c: writes a packet of the transport's that is well-formed or nearly so, and returns its length, which is not
 * 0. */
size_t packet_make(struct victim *victim, struct input *input, enum link_lane lane, uint8_t packet[LINK_PACKET_MAX]);
