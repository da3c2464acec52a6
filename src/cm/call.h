/* The one connection state machine. The caller sends REQ, gets REP, and sends RTU; a DREQ from either side ends it at
 * any point. A call belongs to the program, which hears of it through an inbox, or else to a queue pair. */
#pragma once

#include "binding.h"
#include "transport/native/control.h"

struct news {
    struct via_call *call;
    enum via_news_kind kind;
    uint64_t note;
    TAILQ_ENTRY(news) in_inbox;
    STAILQ_ENTRY(news) in_call;
};

enum call_state {
    CALL_NEW,
    CALL_RESOLVING, /* looking for the listener's NIC */
    CALL_REQ_SENT,
    CALL_REP_RECEIVED,
    CALL_REQ_RECEIVED, /* this and the next are the listener's side */
    CALL_REP_SENT,
    CALL_ESTABLISHED,
    CALL_CLOSED,
};

/* The NICs of one host that have a name. */
struct candidates {
    uint64_t slots[LINK_SLOTS / 64];
};

struct call_key {
    struct peer *caller; /* NULL for our own */
    uint32_t number;
};

struct via_call {
    struct object object;
    struct call_key key;
    enum call_state state;
    enum via_space space;
    struct via_call_info info; /* until the answer, a caller's `greeting` is its own */
    struct peer *peer;
    struct via_qp *qp;             /* that owns it, or NULL */
    struct via_listener *listener; /* that counts it, or NULL */
    struct binding binding;        /* peer to peer */
    bool is_unseen;                /* no wait has returned it, so it is its listener's */
    bool is_from_cache;            /* `peer` held the name earlier, but may not now */
    bool may_try_loopback;         /* the dial named no host */
    bool may_settle;               /* it has connected, so VIA_NEWS_SETTLED is to follow a hang-up */
    bool is_plain;                 /* its greetings are a native program's own */
    bool has_lacked_receive;       /* a message found no receive... */
    uint32_t lacking_sequence;     /* ...and this was the number of the latest such */
    uint64_t patient_until_ns;
    uint64_t due_ns; /* when it looks again, or settles; else 0 */

    struct queued_control *spare_dreq; /* so that its hang-up needs no memory */

    bool is_named, has_candidates;
    bool awaits_name_server;      /* its timer is for asking the backup */
    uint64_t suspended_at;        /* its place among the dials that wait to look again, or 0 */
    struct via_address name;      /* the digest of what was dialled */
    struct candidates candidates; /* that are yet to be tried */

    struct via_inbox *inbox; /* or NULL */
    void *context;
    STAILQ_HEAD(, news) news;
    struct news own_news[VIA_NEWS_NOTE]; /* each kind comes once, and so needs no memory at a bad moment */

    LIST_ENTRY(via_call) peer_entry;
    TAILQ_ENTRY(via_call) listener_entry, timer_entry;
};

/* Over RoCE, each side names the first sequence number that it is to receive, and not the first that it sends. */
static inline bool call_crosses_roce(const struct via_call *call)
{
    return call->peer && peer_speaks_roce(call->peer);
}

/* NULL after via_fail(-ENOMEM). */
struct via_call *call_create(struct via_nic *nic, struct via_inbox *inbox, void *context);
struct via_call *call_find(struct via_nic *nic, struct peer *caller, uint32_t number);
/* Lets messages find the call, under this name instead of any earlier one. */
int call_register(struct via_call *call, struct peer *caller, uint32_t number);
/* `peer` may be NULL. */
void call_set_peer(struct via_call *call, struct peer *peer);
struct control call_message(const struct via_call *call, enum control_type type, const void *greeting, size_t length);
/* Becomes the listener's side of the call that this REQ starts. */
int call_take(struct via_call *call, struct peer *peer, const struct control *message);
int call_answer(struct via_call *call, const void *greeting, size_t length);
int call_confirm(struct via_call *call);
/* Tells the peer, but not the program. */
void call_hang_up(struct via_call *call, enum rejection why, const void *greeting, size_t length);
/* Tells the program, but not the peer. May free the call. */
void call_fail(struct via_call *call, int error, const char *reason);
/* Changes to any state but CALL_CLOSED. */
void call_advance(struct via_call *call, enum call_state state);
void call_start_timer(struct via_call *call, uint64_t delay_ns);
void call_stop_timer(struct via_call *call);
/* Returns when to call it next, or `due_ns` if that is sooner. */
uint64_t cm_run_timers(struct via_nic *nic, uint64_t now_ns, uint64_t due_ns);
void calls_receive(struct peer *peer, const struct control *message);
