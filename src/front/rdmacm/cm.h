/* The rdma_cm front end. An event channel is an inbox; an id is a call and, once it is bound, a listener. Queue pairs
 * are reached through verbs alone. Functions that are not librdmacm's return 0 or -errno, and need the lock. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "../verbs/bridge.h"
#include "../verbs/port.h"
#include "base/hash_table.h"
#include "base/range.h"

/* Whatever we define of this header is exported. */
#pragma GCC visibility push(default)
#include <rdma/rdma_verbs.h>
#pragma GCC visibility pop
#include <viaduct/check.h>
#include <viaduct/fault.h>

enum { CM_PORT = 1, PRIVATE_DATA_MAX = 196 };

struct id;

/* ---- process.c: one lock, and the handles that the program holds ---- */

enum handle_kind { HANDLE_CHANNEL, HANDLE_ID, HANDLE_EVENT, HANDLE_QP };

struct handle {
    struct hash_entry entry;
    const void *pointer; /* NULL unless it is listed */
    enum handle_kind kind;
};

/* Both hold off cancellation too. The second turns 0 or -errno into librdmacm's 0 or -1. */
void cm_lock(void);
/* cm_lock() on entering `call`, whose failure cm_unlock() then explains. Returns the fault to inject, or 0. */
int cm_enter(const char *call);
int cm_unlock(int result);
/* Release and retake the lock, with cancellation still held off. */
void cm_drop_lock(void);
void cm_retake_lock(void);
/* Releases the lock until *count, which counts unacknowledged events of the id, is 0. */
void cm_await_acknowledgements(const char *call, const struct id *id, const unsigned *count);
void cm_announce_acknowledgement(void);
/* Hooks into verbs and fork(), the first time. */
void cm_join_process(void);

void handle_add(struct handle *handle, enum handle_kind kind, const void *pointer);
void handle_remove(struct handle *handle);
/* NULL for a pointer that is garbled, stale, or from before a fork(). */
struct handle *handle_find(enum handle_kind kind, const void *pointer);
/* Starts with NULL, and ends with it. */
struct handle *handle_next(const struct handle *handle);

/* ---- device.c ---- */

/* What all the devices have in common. */
struct cm_devices {
    struct via_nic *nic;
    uint8_t read_depth_max;
};

int cm_open(void);
/* After cm_open(). */
const struct cm_devices *cm_devices(void);
/* Describes the device that serves one of the host's addresses, and returns its number. */
int cm_device_for(const struct via_address *address, struct via_device_info *info);
/* Binds the id to that device, unless it has one. -ENODEV if the device has failed. */
int id_take_device(struct id *id, const struct via_address *address);
void id_release_device(struct id *id);
/* Without the lock. */
void cm_remove_device(unsigned device);
/* In a forked child. */
void devices_leave_to_parent(void);

/* ---- channel.c ---- */

struct channel {
    struct rdma_event_channel cm;
    struct handle handle;
    struct via_inbox *inbox;
    unsigned waiters;
    LIST_HEAD(, id) ids;
};

int channel_create(struct channel **result);
struct channel *channel_find(struct rdma_event_channel *cm);
void channel_destroy(struct channel *channel);
/* In a forked child. */
void channels_leave_to_parent(void);

/* ---- id.c ---- */

/* What comes before a connection. From then on it is ROUTED, and its call has the state. */
enum id_state { ID_IDLE, ID_BOUND, ID_LISTENING, ID_ADDRESSED, ID_ROUTED };

struct id {
    struct rdma_cm_id cm;
    struct handle handle, qp_handle;
    struct channel *channel; /* NULL once that is destroyed, and then so is `call` */
    struct via_call *call;
    struct via_listener *listener;
    struct ibv_context *context; /* as `cm` has it, where the program may change it */
    enum id_state state;
    bool has_ended;      /* as far as the program knows: it has had the event, or has rejected the call */
    bool is_synchronous; /* the channel is its own */
    unsigned unacknowledged, unacknowledged_before; /* events; the second, of those at its migration */
    bool is_rejected;
    bool has_lost_qp;                   /* to ibv_destroy_qp(), of which librdmacm would not know */
    enum rdma_cm_event_type last_event; /* that the program took */

    bool reuses_address;
    int family_only; /* -1 until the program says */
    uint8_t tos, ack_timeout;

    struct via_call_params ours, theirs;
    struct ibv_sa_path_rec path;
    struct ibv_qp_init_attr request_qp; /* for rdma_get_request(), if its qp_type is set */
    LIST_HEAD(, group) groups;
    LIST_ENTRY(id) entry;
};

/* With no channel, it gets its own. With no call, it gets a new one; otherwise it has taken it, even on failure. */
int id_create(struct channel *channel, struct via_call *call, enum rdma_port_space space, struct id **result);
void id_note_rejection(struct id *id);
/* May release the lock. */
void id_destroy(struct id *id);
/* Lets go of the call, the port and the channel. */
void id_close(struct id *id);
/* Takes the lock, even when it fails. */
#define id_enter(cm, id) id_enter_as(__func__, cm, id)
int id_enter_as(const char *call, struct rdma_cm_id *cm, struct id **id);
/* Returns -EINVAL, having said that the call does not fit the id's state. */
int id_refuse_state(const struct id *id);
/* cm_unlock(), after which a synchronous id that has not failed waits for its event. */
int id_complete(struct id *id, int result);

static inline enum via_call_stage id_stage(const struct id *id)
{
    struct via_call_info info;

    return via_call_query(id->call, &info) ? VIA_CALL_IDLE : info.stage;
}

static inline bool id_is_at(const struct id *id, enum via_call_stage stage)
{
    return id_stage(id) == stage && !id->has_ended;
}

static inline bool id_is_datagram(const struct id *id)
{
    return id->cm.ps == RDMA_PS_UDP;
}

static inline enum via_space id_space(const struct id *id)
{
    return id_is_datagram(id) ? VIA_SPACE_DATAGRAMS : VIA_SPACE_CONNECTIONS;
}

/* ---- address.c ---- */

/* Returns false for a family other than IPv4 and IPv6. */
bool endpoint_from_socket(const struct sockaddr *address, struct via_endpoint *endpoint);
int id_set_addresses(struct id *id, const struct via_endpoint *source, const struct via_endpoint *destination);
void id_set_route(struct id *id);
/* Claims the id's source address anew. */
int id_claim(struct id *id, bool listening);
/* To a group, or with NULL to the id's own destination. */
struct ibv_ah_attr id_path_to(const struct id *id, const struct via_address *group);

/* ---- event.c ---- */

struct event {
    struct rdma_cm_event cm;
    struct handle handle;
    struct id *owner; /* that it counts against: for a request, the listener */
    uint8_t private_data[PRIVATE_DATA_MAX];
};

/* Queues an event of our own making. `detail` is its status, or a multicast group's serial number. */
int event_post(struct id *id, enum rdma_cm_event_type type, int32_t detail);
/* The status with which a fault rule has that event happen now, or 0. */
int event_injected(enum rdma_cm_event_type type);
/* -ETIMEDOUT if there is none. */
int event_take(struct channel *channel, struct rdma_cm_event **result);
/* Acknowledges the event that a synchronous id holds, if any. */
void event_release(struct id *id);

/* ---- connect.c. Each fills in an event for the id's news, and returns false if there is to be none. ---- */

bool take_request(struct id *listener, struct via_call *call, struct event *event);
bool take_response(struct id *id, struct event *event);
bool take_end(struct id *id, struct event *event);
/* A fault rule may end the connection at once. */
void id_note_established(struct id *id);

/* ---- qp.c. Both do nothing unless the id has a queue pair. ---- */

int id_ready_qp(struct id *id);
int id_stop_qp(struct id *id);
bool id_forget_qp(struct ibv_qp *qp); /* without the lock */

/* ---- multicast.c ---- */

/* Releases the lock meanwhile. */
bool take_join(struct id *id, int32_t serial, struct event *event);
void groups_free(struct id *id);
