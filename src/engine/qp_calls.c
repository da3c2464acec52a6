/* The calls that make, change and destroy a queue pair. Each first brings it to the NIC's first engine. */
#include "device/domain.h"
#include "device/qp_state.h"
#include "linger.h"
#include "split.h"
#include "transport/native/shared_qp.h"

int via_qp_create(struct via_domain *domain, const struct via_qp_options *options, struct via_qp **qp)
{
    struct via_nic *nic = domain->object.nic;

    if (!options || !options->send_cq)
        return OUTERMOST(via_fail(-EINVAL, "a queue pair needs a send_cq"));

    int error = nic_enter(nic);
    if (error)
        return OUTERMOST(error);

    const struct object *queues[] = {&options->send_cq->object,
                                     options->receive_cq ? &options->receive_cq->object : NULL,
                                     options->srq ? &options->srq->object : NULL};
    for (size_t i = 0; i < sizeof queues / sizeof(struct object *); i++)
        if (queues[i] && queues[i]->nic == nic)
            engine_merge(engine_of(queues[i]));

    const struct transport *transport = options->type == VIA_QP_RELIABLE_DATAGRAM ? &srd_transport : &native_transport;
    if (nic_speaks_roce(nic))
        transport = nic->network->transport;
    return OUTERMOST(nic_leave(nic, qp_create(domain, *options, transport, qp)));
}

int via_qp_modify(struct via_qp *qp, const struct via_qp_attr *attr, unsigned fields)
{
    int error = qp_enter(qp);

    if (error)
        return OUTERMOST(error);
    if (fields & VIA_QP_STATE && (attr->state == VIA_QP_RESET || attr->state == VIA_QP_ERROR))
        qp_linger(qp, attr->state == VIA_QP_RESET ? LINGER_UNTIL_SENT : LINGER_UNTIL_ANSWERED);
    error = qp_modify(qp, attr, fields);
    if (!error && qp->shared)
        shared_qp_publish(qp, fields);
    return OUTERMOST(nic_leave(qp->object.nic, error));
}

int via_qp_destroy(struct via_qp *qp)
{
    struct via_nic *nic = qp->object.nic;
    int error = qp_enter_as(qp, "object_destroy");

    if (error)
        return OUTERMOST(error);
    if (qp->shared)
        return OUTERMOST(
            nic_leave(nic, via_fail(-EINVAL, "a shared queue pair is for via_qp_end_shared() to destroy")));
    if (qp->object.users)
        return OUTERMOST(nic_leave(nic, via_fail(-EBUSY, "the queue pair is still a member of a multicast group")));
    qp_linger(qp, LINGER_UNTIL_SENT);
    object_free(&qp->object);
    return OUTERMOST(nic_leave(nic, 0));
}

int via_domain_share(struct via_domain *domain, struct via_shared_qp *table, const struct via_qp_options *options)
{
    struct via_nic *nic = domain->object.nic;
    int error = nic_enter(nic);

    return OUTERMOST(error ? error : nic_leave(nic, shared_domain_set(domain, table, options)));
}

int via_qp_open_shared(struct via_domain *domain, uint32_t place, int is_new, struct via_qp **qp)
{
    struct via_nic *nic = domain->object.nic;
    int error = nic_enter(nic);

    return OUTERMOST(error ? error : nic_leave(nic, shared_qp_open(domain, place, is_new, qp)));
}

int via_qp_end_shared(struct via_qp *qp)
{
    struct via_nic *nic = qp->object.nic;
    int error = qp->shared ? nic_enter(nic) : via_fail(-EINVAL, "the queue pair is not shared");

    if (error)
        return OUTERMOST(error);
    shared_qp_end(qp);
    return OUTERMOST(nic_leave(nic, 0));
}
