/* Ways to hear from a NIC without polling.
 *
 * Notifiers and inboxes give file descriptors for an event loop, and callbacks report trouble. Each notification, and
 * each piece of news, is an edge for EPOLLET. viaduct.h includes this header, and its conventions apply. */
#ifndef VIADUCT_API_EVENT_H
#define VIADUCT_API_EVENT_H

#include "../viaduct.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

struct via_handler;

/* ---- Notifiers ----
 *
 * A notifier gives one file descriptor for any number of completion queues. Verbs calls it a completion channel. Name
 * it in each queue's options, and arm the queues. When the descriptor is readable, take the notification, arm its queue
 * again, and then poll that queue until it is empty. */

/* Makes a notifier. */
int via_notifier_create(struct via_nic *nic, struct via_notifier **notifier);

/* Destroys a notifier. Fails with -EBUSY while a completion queue uses it. */
int via_notifier_destroy(struct via_notifier *notifier);

/* Returns a file descriptor that is readable while via_notifier_wait() has something to return. */
int via_notifier_fd(struct via_notifier *notifier);

/* Waits for a notification, takes it, and names the completion queue that gave it. */
int via_notifier_wait(struct via_notifier *notifier, int timeout_ms, struct via_cq **cq);

/* Which completions make an armed queue notify. */
enum via_arm {
    VIA_ARM_ANY,       /* Any new completion does. */
    VIA_ARM_SOLICITED, /* A new one does if it is a failure, or the receive of a message with VIA_SOLICITED. */
    /* As VIA_ARM_ANY, but a completion that is already in the queue counts too, so a program may poll, arm and then
     * sleep. It does not count if nothing has entered or left the queue since its last notification. If the program has
     * not polled since that notification, the next one comes when it waits again or within a few milliseconds, and not
     * at all if it has emptied the queue by then. */
    VIA_ARM_WAITING,
    VIA_ARM_WAITING_SOLICITED, /* As VIA_ARM_WAITING, for the completions that VIA_ARM_SOLICITED selects. */
};

/* Has a completion queue's next completion wake its notifier, once. Poll after arming, because completions that were
 * already there wake nobody. Fails with -EINVAL if the queue has no notifier. */
int via_cq_arm(struct via_cq *cq, enum via_arm which);

/* ---- Inboxes ----
 *
 * An inbox gathers the news of any number of listeners and calls, in order, behind one file descriptor. If a listener's
 * options name an inbox, its calls go there. A queue pair that accepts such a call reports its end there too. */

/* What a piece of news says. A program that accepts calls with via_call_accept() sees only VIA_NEWS_CALL and
 * VIA_NEWS_ENDED. The others are for layers that use via_call_dial() and via_call_answer(). */
enum via_news_kind {
    VIA_NEWS_CALL,      /* A listener has a new call, for you to accept, answer or reject. */
    VIA_NEWS_ANSWERED,  /* The listener said yes. Make your queue pair ready, and call via_call_confirm(). */
    VIA_NEWS_CONFIRMED, /* The caller's queue pair is ready. */
    VIA_NEWS_ENDED,     /* The call was refused or withdrawn, or either side hung up. */
    VIA_NEWS_SETTLED,   /* Half a second has passed since via_call_hang_up(), as when a card leaves its time-wait. */
    VIA_NEWS_NOTE,      /* You added this news yourself, with via_call_note(). */
};

/* One piece of news from an inbox. */
struct via_news {
    enum via_news_kind kind;
    struct via_call *call; /* The call. It is NULL once via_call_accept() has given the call to a queue pair. */
    struct via_qp *qp;     /* In that case, the queue pair. Its only news is VIA_NEWS_ENDED. */
    void *context;         /* The context of the call, which starts as its listener's. */
    uint64_t note;         /* The value of a VIA_NEWS_NOTE. */
    uint64_t reserved[2];
};

/* Makes an inbox. */
int via_inbox_create(struct via_nic *nic, struct via_inbox **inbox);

/* Destroys an inbox. Fails with -EBUSY while a listener, a call or an accepted queue pair reports to it. */
int via_inbox_destroy(struct via_inbox *inbox);

/* Returns a file descriptor that is readable while news waits in an inbox. */
int via_inbox_fd(struct via_inbox *inbox);

/* Waits for news, and takes the oldest. If `news` is NULL, it only waits until there is some. */
int via_inbox_wait(struct via_inbox *inbox, int timeout_ms, struct via_news *news);

/* ---- Asynchronous events ---- */

/* What an asynchronous event reports. Unless an entry says otherwise, the event has a `qp`, which is in error. */
enum via_event_kind {
    VIA_EVENT_QP_FAILED,        /* One of the queue pair's own requests or receives failed. */
    VIA_EVENT_ACCESS_VIOLATION, /* The peer used a wrong key, range, right or domain. */
    VIA_EVENT_INVALID_REQUEST,  /* The peer asked for something else that cannot be done. */
    /* The other end of a dialled or accepted connection has gone. This comes even if the queue pair has already failed,
     * so it is the event to clean up on. */
    VIA_EVENT_DISCONNECTED,
    VIA_EVENT_CQ_OVERRUN, /* The completion queue `cq` was too shallow. */
    VIA_EVENT_QP_OVERRUN, /* The queue pair failed because its completion queue overran. */
    /* The queue pair has entered error, and will take no more from its shared receive queue. This follows the event
     * that gives the cause. */
    VIA_EVENT_LAST_RECEIVE,
    VIA_EVENT_DRAINED, /* The queue pair is in VIA_QP_DRAINING, and the requests that it had begun have finished. */
    /* The first request has reached a queue pair that is still in VIA_QP_RECEIVING. A direct access does not count. */
    VIA_EVENT_ESTABLISHED,
    VIA_EVENT_SRQ_LIMIT,  /* The shared receive queue `srq` has fallen below the limit that via_srq_arm() set. */
    VIA_EVENT_LINK_FAULT, /* A peer was refused, broke the protocol, or cannot be reached. The event names no object. */
    /* A function has run for longer than its runner allows. `handler` names it, but is NULL for a function of
     * via_runner_call(), and for a handler that has destroyed itself. */
    VIA_EVENT_HANDLER_OVERDUE,
    /* Only with `reports_no_receive`. An unreliable queue pair has begun to drop messages for want of receives, and
     * lives on; or the peer of a reliable one left while a message waited for a receive. */
    VIA_EVENT_NO_RECEIVE,
    /* The port of `device` went down, by an injected fault or, if the NIC has a list of devices, with its link. */
    VIA_EVENT_PORT_DOWN,
    VIA_EVENT_PORT_UP, /* The port of `device` is up again. */
    /* `device` has failed, by an injected fault or because the program closed the NIC's file descriptors. */
    VIA_EVENT_NIC_FAILED,
    VIA_EVENT_QP_BROKEN,  /* An injected fault has moved the queue pair to error. */
    VIA_EVENT_GID_CHANGE, /* The interface of `device`, in a list of devices, has gained or lost an address. */
};

/* An asynchronous event. The pointers that do not apply to its kind are NULL. */
struct via_event {
    enum via_event_kind kind;
    struct via_qp *qp;
    struct via_cq *cq;
    struct via_srq *srq;
    const char *reason; /* The cause in words, as a constant string. */
    struct via_handler *handler;
    /* After an access violation or an invalid request, the write, read or atomic that the peer asked for. Otherwise it
     * is VIA_OP_SEND. */
    enum via_op op;
    uint32_t device;
    uint64_t reserved[4];
};

/* Sets the callback that hears of a NIC's asynchronous events. NULL turns them off. The callback runs on the NIC's
 * thread, for one event at a time. It may call the API, but should not block. Destroying an object drops its pending
 * events, and waits for a callback that is running for it. */
int via_nic_on_event(struct via_nic *nic, void (*callback)(const struct via_event *event, void *context),
                     void *context);

/* ---- Explanations ---- */

/* Turns explanations on, and gives them to a callback. An explanation is a line that says why a request or a call
 * failed, with the numbers; docs/debugging.md shows some. Timeouts, full queues and flushes are routine, and get none.
 * With no callback, explanations go to stderr if $VIADUCT_EXPLAIN is 1, and are otherwise off. NULL removes the
 * callback.
 *
 * The callback may run on any thread, and under a NIC's lock, so it must not call this API. */
void via_on_explanation(void (*callback)(const char *line));

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
