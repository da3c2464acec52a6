/* Capture shows a NIC's packets as the RoCE v2 that a card would have sent, unless they are that already.
 *
 *   tap.c       decides what to write
 *   request.c   requests, and
 *   response.c  their responses, which
 *   flow.c      cuts to the MTU and numbers
 *   srd.c       reliable datagrams
 *   cm.c        calls, as the connection manager's datagrams
 *   roce.c      one packet's bytes
 *   file.c      the pcapng file that processes share */
#pragma once

#include "device/traffic.h"
#include "transport/native/peer.h"
#include "transport/roce/checksum.h"
#include "transport/roce/wire.h"

enum {
    ROCE_PACKET_MAX = EFA_DATAGRAM_BYTES + 128, /* from Ethernet's header to the checksum */
    CAPTURE_BATCH_BYTES = 2 * LINK_PACKET_MAX,
    CAPTURE_LOCK_USERS = 0, /* the byte of the file on which each NIC holds a shared lock */
};

/* A NIC that sends or receives a packet. */
struct capture_end {
    struct via_address address;
    uint32_t slot;
};

struct capture_file {
    int fd;
    bool has_failed;
    off_t whole_until; /* the end of a block, before which all is well */
    size_t used;
    uint8_t batch[CAPTURE_BATCH_BYTES];
};

struct capture {
    struct tap tap;
    /* The packet at hand. If its sender writes it to this file, we follow it only to keep its flow's numbers. */
    struct capture_end from, to;
    bool is_outbound, skips_writing;

    struct flow *flows[QP_INDEXES][2]; /* by our queue pair, and whether it is the requester */
    uint32_t datagram_psn;             /* for those whose sender's is unknown */
    struct capture_file file;
};

/* Packets are untrusted, and are followed as far as they make sense. */
void capture_requests(struct capture *capture, struct packet_header header, const uint8_t *packet, size_t length);
void capture_responses(struct capture *capture, struct packet_header header, const uint8_t *packet, size_t length);
void capture_datagrams(struct capture *capture, struct packet_header header, const uint8_t *packet, size_t length);
void capture_forget_flows(struct capture *capture);

/* srd.c */
void capture_srd_requests(struct capture *capture, struct packet_header header, const uint8_t *packet, size_t length);
void capture_srd_responses(struct capture *capture, struct packet_header header, const uint8_t *packet, size_t length);

/* cm.c */
void capture_control(struct capture *capture, struct peer *peer, const void *packet, size_t length);

/* roce.c */
void capture_write(struct capture *capture, const struct roce *roce);
/* For a packet that really is RoCE's. */
void capture_copy(struct capture *capture, const struct roce_envelope *envelope, const void *packet, size_t length);

/* file.c */
/* Leaves a file that is empty, or else in use. */
int capture_file_start(const char *path);
int capture_file_open(struct capture_file *file, const char *path);
/* Room for a packet, of which capture_file_add() then takes `length` bytes. */
uint8_t *capture_file_reserve(struct capture_file *file);
void capture_file_add(struct capture_file *file, size_t length, const char *comment);
void capture_file_flush(struct capture_file *file);
