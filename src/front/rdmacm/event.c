/* From an inbox's news to rdma_cm's events. News is taken under the lock, so the id that it names is still there. */
#include <stdlib.h>

#include "cm.h"

int event_post(struct id *id, enum rdma_cm_event_type type, int32_t detail)
{
    return via_call_note(id->call, (uint64_t)(uint32_t)detail << 32 | type);
}

int event_injected(enum rdma_cm_event_type type)
{
    int status = via_fault_call(rdma_event_str(type));

    if (status)
        via_explain("%s: %s", rdma_event_str(type), via_last_error());
    return status;
}

static bool translate(const struct via_news *news, struct event *event)
{
    struct id *id = news->context;
    int32_t detail = (int32_t)(news->note >> 32);

    *event = (struct event){.cm.id = &id->cm, .owner = id};
    switch (news->kind) {
    case VIA_NEWS_CALL:
        return take_request(id, news->call, event);
    case VIA_NEWS_ANSWERED:
        return take_response(id, event);
    case VIA_NEWS_CONFIRMED:
        event->cm.event = RDMA_CM_EVENT_ESTABLISHED;
        id_note_established(id);
        return true;
    case VIA_NEWS_ENDED:
        return take_end(id, event);
    case VIA_NEWS_SETTLED:
        event->cm.event = RDMA_CM_EVENT_TIMEWAIT_EXIT;
        return true;
    case VIA_NEWS_NOTE:
        event->cm.event = (uint32_t)news->note;
        if (event->cm.event == RDMA_CM_EVENT_MULTICAST_JOIN)
            return take_join(id, detail, event);
        event->cm.status = detail;
        return true;
    }
    return false;
}

/* What a program that fails after this event may have overlooked, or NULL. */
static const char *consequence_of(enum rdma_cm_event_type type)
{
    switch (type) {
    case RDMA_CM_EVENT_DISCONNECTED:
        return "after which the connection's completions may still wait to be polled, and TIMEWAIT_EXIT may come for "
               "the id";
    case RDMA_CM_EVENT_TIMEWAIT_EXIT:
        return "which comes after DISCONNECTED, with the same id and context";
    case RDMA_CM_EVENT_ADDR_ERROR:
    case RDMA_CM_EVENT_ROUTE_ERROR:
    case RDMA_CM_EVENT_CONNECT_ERROR:
    case RDMA_CM_EVENT_UNREACHABLE:
    case RDMA_CM_EVENT_REJECTED:
        return "so ESTABLISHED will not come";
    case RDMA_CM_EVENT_MULTICAST_ERROR:
        return "so it is no member of that group";
    default:
        return NULL;
    }
}

static void leave_clue(const struct rdma_cm_event *event)
{
    const char *consequence = consequence_of(event->event);

    via_check_clue("cm event", consequence ? "its last event was %s (status %d), %s" : NULL,
                   rdma_event_str(event->event), event->status, consequence);
}

int event_take(struct channel *channel, struct rdma_cm_event **result)
{
    struct event *event = calloc(1, sizeof *event);
    struct via_news news;

    if (!event)
        return refuse_memory();

    int error;
    while (!(error = via_inbox_wait(channel->inbox, 0, &news)) && !translate(&news, event))
        continue;
    if (error) {
        free(event);
        return error;
    }
    handle_add(&event->handle, HANDLE_EVENT, &event->cm);
    event->owner->unacknowledged++;
    event->owner->last_event = event->cm.event;
    leave_clue(&event->cm);
    *result = &event->cm;
    return 0;
}

static int acknowledge(struct rdma_cm_event *cm)
{
    struct event *event = (struct event *)cm;

    if (!handle_find(HANDLE_EVENT, cm)) {
        if (cm)
            via_check_report(VIA_CHECK_ERROR, "over-acknowledged",
                             "an event was acknowledged twice, and librdmacm would free it twice");
        return via_fail(-EINVAL, "the event is NULL, or acknowledged already");
    }
    event->owner->unacknowledged--;
    if (event->owner->unacknowledged_before)
        event->owner->unacknowledged_before--;
    cm_announce_acknowledgement();
    handle_remove(&event->handle);
    free(event);
    return 0;
}

void event_release(struct id *id)
{
    if (id->cm.event)
        acknowledge(id->cm.event);
    id->cm.event = NULL;
}

int rdma_ack_cm_event(struct rdma_cm_event *event)
{
    cm_enter(__func__);
    return cm_unlock(acknowledge(event));
}
