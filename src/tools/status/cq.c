/* What a snapshot says of a completion queue, and what is explained of one that nobody will hear of. */
#include "device/cq.h"
#include "device/nic.h"
#include "layout.h"
#include "viaduct/check.h"

enum { EXPLAINED_AFTER_MS = 1000 };

static bool has_armed_queue(const struct via_notifier *notifier)
{
    OBJECTS_FOREACH(object, notifier->object.nic, OBJECT_CQ) {
        const struct via_cq *cq = CONTAINER_OF(object, struct via_cq, object);

        if (cq->notifier == notifier && cq->interest & (CQ_ARMED_ANY | CQ_ARMED_SOLICITED))
            return true;
    }
    return false;
}

/* Programs poll some queues only now and then, while they sleep for others. */
static void explain_sleep(const struct via_cq *cq, const struct cq_record *record)
{
    bool is_solicited_only = record->arming == VIA_ARMED_SOLICITED;

    if (is_solicited_only || !has_armed_queue(cq->notifier))
        via_explain("a thread sleeps until an event comes, while completion queue %u has held %u completion%s for a "
                    "second, first one of queue pair 0x%06x: %s",
                    cq->number, record->completions, record->completions > 1 ? "s" : "", record->qp_number,
                    is_solicited_only
                        ? "it is armed only for solicited ones"
                        : "it is not armed; arm it (ibv_req_notify_cq) at the start, and again after each event");
}

static const char *why_no_event(const struct via_cq *cq, const struct cq_record *record)
{
    if (!cq->notifier || cq->notifications || record->arming == VIA_ARMED)
        return "";
    return record->arming
               ? ", with no event, since the queue was armed only for solicited ones: failures, and receives "
                 "whose sender asked for that"
               : ", with no event, since the queue was not armed";
}

struct cq_record status_record_cq(struct via_cq *cq, uint32_t now_ms, bool *is_settled)
{
    bool is_empty = cq->head == cq->tail;
    struct cq_record record = {.number = cq->number,
                               .depth = cq->depth,
                               .completions = cq->tail - cq->head,
                               .notifications = cq->notifications,
                               .qp_number = is_empty ? 0 : cq->entries[cq->head & cq->mask].completion.qp_number,
                               .has_notifier = !!cq->notifier,
                               .arming = cq->interest & CQ_ARMED_ANY         ? VIA_ARMED
                                         : cq->interest & CQ_ARMED_SOLICITED ? VIA_ARMED_SOLICITED
                                                                             : VIA_UNARMED,
                               .is_stranded = !is_empty && cq->mark.is_set && cq->mark.head == cq->head};

    if (record.is_stranded)
        via_check_clue("stranded", "a completion of queue pair 0x%x lay unpolled in completion queue %u for %.1f s%s",
                       record.qp_number, cq->number, (now_ms - cq->mark.since_ms) / 1e3, why_no_event(cq, &record));
    else if (cq->mark.was_stranded)
        via_check_clue("stranded", NULL);
    cq->mark.was_stranded = record.is_stranded;
    if (!record.is_stranded)
        cq->mark = (struct cq_mark){cq->head, now_ms, .is_set = !is_empty};
    record.since_ms = is_empty ? 0 : cq->mark.since_ms;

    bool is_slept_on = !is_empty && cq->notifier && cq->notifier->waitable.sleepers && !cq->mark.is_judged;
    if (is_slept_on && now_ms - cq->mark.since_ms >= EXPLAINED_AFTER_MS) {
        cq->mark.is_judged = true;
        explain_sleep(cq, &record);
    }
    *is_settled = !is_slept_on && (is_empty || record.is_stranded);
    return record;
}
