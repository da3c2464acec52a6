#include "ownership.h"

#include "transport/native/migration.h"

/* Queues that must stay together form a *group*, found by union-find over the completion queues. The root has the flags
 * of all. */
enum {
    POLLED_BY_THREAD = 1 << 0,
    POLLED_BY_OTHERS = 1 << 1,
    CANNOT_MOVE = 1 << 2,
    FOLLOWS = 1 << 3, /* nobody polls it, and its queue pairs are connected to the thread's */
};

static struct via_cq *root_of(struct via_cq *cq)
{
    while (cq->group != cq)
        cq = cq->group = cq->group->group;
    return cq;
}

static void join(struct via_cq *a, struct via_cq *b)
{
    a = root_of(a);
    b = root_of(b);
    a->group_flags |= b->group_flags;
    b->group = a;
}

/* Through an object that joins all its users. */
static void join_through(struct via_cq **any_cq, struct via_cq *cq)
{
    if (*any_cq)
        join(*any_cq, cq);
    *any_cq = cq;
}

static bool goes_with_thread(struct via_cq *cq)
{
    return root_of(cq)->group_flags == POLLED_BY_THREAD || root_of(cq)->group_flags == FOLLOWS;
}

struct via_qp *qp_local_partner(const struct via_qp *qp)
{
    const struct peer *peer = native_qp_of(qp)->peer;
    bool is_local =
        qp_is_connected(qp) && peer && peer_is_near(peer) && peer->channel->nic_slot == qp->object.nic->link->slot;

    return is_local ? qp_find(qp->object.nic, qp->attr.remote_number) : NULL;
}

static void sort_into_groups(struct engine *engine, void *thread)
{
    struct via_nic *nic = engine->nic;

    OBJECTS_FOREACH(each, nic, OBJECT_NOTIFIER)
        CONTAINER_OF(each, struct via_notifier, object)->any_cq = NULL;
    OBJECTS_FOREACH(each, nic, OBJECT_CQ) {
        struct via_cq *cq = CONTAINER_OF(each, struct via_cq, object);

        cq->group = cq;
        cq->group_flags = !cq->poller ? 0 : cq->poller == thread ? POLLED_BY_THREAD : POLLED_BY_OTHERS;
        if (cq->handler || engine_of(each) != engine)
            cq->group_flags = CANNOT_MOVE;
        if (cq->notifier)
            join_through(&cq->notifier->any_cq, cq);
    }
    OBJECTS_FOREACH(each, nic, OBJECT_SRQ) {
        struct via_srq *srq = CONTAINER_OF(each, struct via_srq, object);

        srq->any_cq = NULL;
        if (srq->options.cq)
            root_of(srq->options.cq)->group_flags |= CANNOT_MOVE;
    }
    OBJECTS_FOREACH(each, nic, OBJECT_QP) {
        struct via_qp *qp = CONTAINER_OF(each, struct via_qp, object);

        join(qp->options.send_cq, qp->options.receive_cq);
        if (qp->options.srq)
            join_through(&qp->options.srq->any_cq, qp->options.send_cq);
        if (!migration_is_possible(native_qp_of(qp)))
            root_of(qp->options.send_cq)->group_flags |= CANNOT_MOVE;
    }
}

enum ownership ownership_find(struct engine *engine, void *thread)
{
    bool has_own = false, has_others = false;

    sort_into_groups(engine, thread);
    OBJECTS_FOREACH(each, engine->nic, OBJECT_QP) {
        struct via_qp *qp = CONTAINER_OF(each, struct via_qp, object), *partner = qp_local_partner(qp);
        unsigned flags = root_of(qp->options.send_cq)->group_flags;

        has_own |= flags == POLLED_BY_THREAD;
        has_others |= flags & POLLED_BY_OTHERS && engine_of(each) == engine;
        if (flags == POLLED_BY_THREAD && partner && !root_of(partner->options.send_cq)->group_flags)
            root_of(partner->options.send_cq)->group_flags = FOLLOWS;
    }
    return !has_own ? OWNS_NOTHING : has_others ? OWNS_SOME : OWNS_ALL;
}

bool ownership_includes(const struct engine *engine, const struct object *object)
{
    struct via_cq *cq = object->kind == OBJECT_CQ    ? CONTAINER_OF(object, struct via_cq, object)
                        : object->kind == OBJECT_QP  ? CONTAINER_OF(object, struct via_qp, object)->options.send_cq
                        : object->kind == OBJECT_SRQ ? CONTAINER_OF(object, struct via_srq, object)->any_cq
                                                     : CONTAINER_OF(object, struct via_notifier, object)->any_cq;

    return engine_of(object) == engine && cq && goes_with_thread(cq);
}
