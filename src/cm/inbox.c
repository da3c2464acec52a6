#include "inbox.h"

#include <stdlib.h>

#include "engine/waiting.h"
#include "listener.h"

static void announce(struct via_inbox *inbox)
{
    waitable_set(inbox->object.nic->engine, &inbox->waitable, !TAILQ_EMPTY(&inbox->news));
}

static void add(struct via_call *call, struct news *news)
{
    news->call = call;
    STAILQ_INSERT_TAIL(&call->news, news, in_call);
    TAILQ_INSERT_TAIL(&call->inbox->news, news, in_inbox);
    waitable_add(call->inbox->object.nic->engine, &call->inbox->waitable);
}

static void drop_oldest(struct via_call *call)
{
    struct news *news = STAILQ_FIRST(&call->news);

    STAILQ_REMOVE_HEAD(&call->news, in_call);
    TAILQ_REMOVE(&call->inbox->news, news, in_inbox);
    if (news->kind == VIA_NEWS_NOTE)
        free(news);
}

void call_tell(struct via_call *call, enum via_news_kind kind)
{
    if (!call->inbox || (call->qp && kind != VIA_NEWS_ENDED))
        return;
    call->own_news[kind].kind = kind;
    add(call, &call->own_news[kind]);
}

void call_set_inbox(struct via_call *call, struct via_inbox *inbox)
{
    struct via_inbox *old = call->inbox;
    struct news *news;

    if (inbox == old)
        return;
    while (!inbox && !STAILQ_EMPTY(&call->news))
        drop_oldest(call);
    call->inbox = inbox;
    if (old && inbox) {
        STAILQ_FOREACH(news, &call->news, in_call) {
            TAILQ_REMOVE(&old->news, news, in_inbox);
            TAILQ_INSERT_TAIL(&inbox->news, news, in_inbox);
        }
    }
    if (old) {
        old->object.users--;
        announce(old);
    }
    if (inbox) {
        inbox->object.users++;
        announce(inbox);
    }
}

int inbox_check(const struct via_inbox *inbox, const struct via_nic *nic)
{
    return inbox && inbox->object.nic == nic ? 0 : via_fail(-EINVAL, "the inbox is missing, or belongs to another NIC");
}

int via_call_move(struct via_call *call, struct via_inbox *inbox, void *context)
{
    struct via_nic *nic = call->object.nic;
    int error = inbox_check(inbox, nic);

    if (!error)
        error = nic_enter(nic);
    if (error)
        return OUTERMOST(error);
    call_set_inbox(call, inbox);
    call->context = context;
    return OUTERMOST(nic_leave(nic, 0));
}

static int add_note(struct via_call *call, uint64_t note)
{
    if (!call->inbox)
        return via_fail(-EINVAL, "the call has no inbox");

    struct news *news = malloc(sizeof *news);
    if (!news)
        return fail_to(-ENOMEM, "add a note");
    *news = (struct news){.kind = VIA_NEWS_NOTE, .note = note};
    add(call, news);
    return 0;
}

int via_call_note(struct via_call *call, uint64_t note)
{
    int error = nic_enter(call->object.nic);

    return OUTERMOST(error ? error : nic_leave(call->object.nic, add_note(call, note)));
}

static void dispose_inbox(struct object *object)
{
    waitable_fini(&CONTAINER_OF(object, struct via_inbox, object)->waitable);
}

struct via_inbox *inbox_create(struct via_nic *nic)
{
    struct via_inbox *inbox = object_create(nic, OBJECT_INBOX, sizeof *inbox, dispose_inbox);

    if (inbox) {
        waitable_init(&inbox->waitable);
        TAILQ_INIT(&inbox->news);
    }
    return inbox;
}

int via_inbox_create(struct via_nic *nic, struct via_inbox **inbox)
{
    int error = nic_enter(nic);

    if (error)
        return OUTERMOST(error);
    *inbox = inbox_create(nic);
    return OUTERMOST(nic_leave(nic, *inbox ? 0 : -ENOMEM));
}

int via_inbox_destroy(struct via_inbox *inbox)
{
    return OUTERMOST(object_destroy(&inbox->object, "a listener or a call still reports to the inbox"));
}

int via_inbox_fd(struct via_inbox *inbox)
{
    struct via_nic *nic = inbox->object.nic;
    int error = nic_enter(nic);

    return OUTERMOST(error ? error : nic_leave(nic, waitable_fd(&inbox->waitable)));
}

static struct via_news take(struct via_inbox *inbox)
{
    const struct news *oldest = TAILQ_FIRST(&inbox->news);
    struct via_call *call = oldest->call;
    struct via_news news = {.kind = oldest->kind,
                            .call = call->qp ? NULL : call,
                            .qp = call->qp,
                            .context = call->context,
                            .note = oldest->note};

    drop_oldest(call);
    call->is_unseen = false;
    if (call->state == CALL_CLOSED)
        listener_release_call(call);
    return news;
}

int inbox_wait(struct via_inbox *inbox, int timeout_ms, struct via_news *news)
{
    int error = waitable_wait(&inbox->object, &inbox->waitable, wait_deadline_ns(timeout_ms));

    if (error)
        return error;
    if (news)
        *news = take(inbox);
    announce(inbox);
    return 0;
}

int via_inbox_wait(struct via_inbox *inbox, int timeout_ms, struct via_news *news)
{
    struct via_nic *nic = inbox->object.nic;
    int error = nic_lock(nic);

    if (error)
        return OUTERMOST(error);
    error = inbox_wait(inbox, timeout_ms, news);
    lock_release(&nic->engine->lock);
    return OUTERMOST(error);
}
