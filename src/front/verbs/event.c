/* Asynchronous events, from the NIC's callback to ibv_get_async_event(). */
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "front.h"

struct event {
    TAILQ_ENTRY(event) in_context;
    LIST_ENTRY(event) in_object;
    struct object *object;
    enum ibv_event_type type;
};

static void enqueue(void *handle, enum ibv_event_type type)
{
    struct event *event = malloc(sizeof *event);
    if (!event) {
        explain("out of memory: the event '%s' is lost", ibv_event_type_str(type));
        return;
    }
    *event = (struct event){.object = object_of(handle), .type = type};
    struct context *context = event->object->context;
    int cancel_state = context_lock(context);
    if (event->object->closing) {
        free(event);
    } else {
        if (TAILQ_EMPTY(&context->events))
            send(context->event_bell, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
        TAILQ_INSERT_TAIL(&context->events, event, in_context);
        LIST_INSERT_HEAD(&event->object->events, event, in_object);
    }
    context_unlock(context, cancel_state);
}

static void dequeue(struct context *context, struct event *event)
{
    TAILQ_REMOVE(&context->events, event, in_context);
    LIST_REMOVE(event, in_object);
    free(event);
    char byte;
    if (TAILQ_EMPTY(&context->events) && !context->nic->inherited) /* a child shares the socket with its parent */
        recv(context->verbs.context.async_fd, &byte, 1, MSG_DONTWAIT);
}

/* A peer that is refused may well try again, and need not fill the terminal. */
static bool repeats_link_fault(const struct via_event *event)
{
    static _Atomic(const char *) last;
    return event->kind == VIA_EVENT_LINK_FAULT && atomic_exchange(&last, event->reason) == event->reason;
}

static void report_failure(struct qp *qp, enum ibv_event_type type)
{
    qp_explain(object_of(qp)->context, object_of(qp)->native.qp);
    enqueue(qp, type);
}

static void deliver_to_qp(struct qp *qp, const struct via_event *event)
{
    switch (event->kind) {
    case VIA_EVENT_QP_FAILED: /* as on hardware, a failure that has a completion has no event */
        qp_explain(object_of(qp)->context, event->qp);
        break;
    case VIA_EVENT_ACCESS_VIOLATION:
        report_failure(qp, IBV_EVENT_QP_ACCESS_ERR);
        break;
    case VIA_EVENT_INVALID_REQUEST:
        report_failure(qp, IBV_EVENT_QP_REQ_ERR);
        break;
    case VIA_EVENT_QP_OVERRUN:
        report_failure(qp, IBV_EVENT_QP_FATAL);
        break;
    case VIA_EVENT_ESTABLISHED:
        enqueue(qp, IBV_EVENT_COMM_EST);
        break;
    case VIA_EVENT_LAST_RECEIVE:
        enqueue(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
        break;
    case VIA_EVENT_DRAINED:
        if (qp->owner->wants_drained)
            enqueue(qp, IBV_EVENT_SQ_DRAINED);
        break;
    default:
        break;
    }
}

void event_deliver(const struct via_event *event, void *unused)
{
    (void)unused;
    if (event->qp) {
        struct qp *qp = via_qp_context(event->qp);
        if (qp && qp->verbs.qp_type == IBV_QPT_XRC_RECV)
            xrc_visit_handles(qp, deliver_to_qp, event);
        else if (qp)
            deliver_to_qp(qp, event);
    } else if (event->kind == VIA_EVENT_SRQ_LIMIT) {
        enqueue(via_srq_context(event->srq), IBV_EVENT_SRQ_LIMIT_REACHED);
    } else if (!repeats_link_fault(event)) {
        explain("%s", event->reason);
        if (event->kind == VIA_EVENT_CQ_OVERRUN)
            enqueue(via_cq_context(event->cq), IBV_EVENT_CQ_ERR);
    }
}

void event_drop_all(struct object *object)
{
    for (struct event *event = LIST_FIRST(&object->events), *next; event; event = next) {
        next = LIST_NEXT(event, in_object);
        dequeue(object->context, event);
    }
}

static bool take(struct context *context, struct ibv_async_event *taken)
{
    int cancel_state = context_lock(context);
    struct event *event = TAILQ_FIRST(&context->events);
    bool found = event;
    if (found) {
        /* Every member of `element` that we use is a handle, so any of them will do. */
        *taken = (struct ibv_async_event){.element.qp = (void *)(event->object + 1), .event_type = event->type};
        event->object->unacknowledged++;
        dequeue(context, event);
    }
    context_unlock(context, cancel_state);
    return found;
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    if (context_of(context)->nic->inherited)
        return verbs_minus_one(-ENODEV);
    do {
        /* Peeking treats O_NONBLOCK, signals and cancellation just as reading the kernel's descriptor does. */
        char byte;
        ssize_t length = recv(context->async_fd, &byte, 1, MSG_PEEK);
        if (length <= 0)
            return verbs_minus_one(length ? -errno : -EIO);
    } while (!take(context_of(context), event));
    return 0;
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
    object_acknowledge(event->element.qp, 1);
}
