/* A queue pair's states and attributes, checked as the InfiniBand specification asks. */
#include <string.h>

#include "front.h"

enum {
    NUMBER_MASK = 0xffffff, /* queue pair and packet sequence numbers have 24 bits */
    RETRY_MAX = 7,          /* for rnr_retry, this means "for ever" */
    TIMER_MAX = 31,
    PATH_MIGRATION = IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE,
    UNSUPPORTED = PATH_MIGRATION | IBV_QP_RATE_LIMIT,
    INIT_ATTRIBUTES = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
    RTR_REQUIRED = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                   IBV_QP_MIN_RNR_TIMER,
    RTR_OPTIONAL = IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX,
    RTS_REQUIRED = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC,
    RTS_OPTIONAL = IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER | UNSUPPORTED,
};

/* Besides these, any state moves to RESET and any but RESET to ERR, with no attributes. */
static const struct move {
    enum ibv_qp_state from, to;
    int required, optional;
} moves[] = {
    {IBV_QPS_RESET, IBV_QPS_INIT, INIT_ATTRIBUTES, 0},
    {IBV_QPS_INIT, IBV_QPS_INIT, 0, INIT_ATTRIBUTES},
    {IBV_QPS_INIT, IBV_QPS_RTR, RTR_REQUIRED, RTR_OPTIONAL},
    {IBV_QPS_RTR, IBV_QPS_RTS, RTS_REQUIRED, RTS_OPTIONAL},
    {IBV_QPS_RTS, IBV_QPS_RTS, 0, RTS_OPTIONAL},
};

static const enum ibv_qp_state verbs_states[] = {
    [VIA_QP_RESET] = IBV_QPS_RESET, [VIA_QP_IDLE] = IBV_QPS_INIT, [VIA_QP_RECEIVING] = IBV_QPS_RTR,
    [VIA_QP_READY] = IBV_QPS_RTS,   [VIA_QP_ERROR] = IBV_QPS_ERR,
};

static const enum via_qp_state native_states[] = {
    [IBV_QPS_RESET] = VIA_QP_RESET, [IBV_QPS_INIT] = VIA_QP_IDLE, [IBV_QPS_RTR] = VIA_QP_RECEIVING,
    [IBV_QPS_RTS] = VIA_QP_READY,   [IBV_QPS_ERR] = VIA_QP_ERROR,
};

#define MEMBER(name) offsetof(struct ibv_qp_attr, name), sizeof((struct ibv_qp_attr){0}.name)

/* Where each attribute lives, and the native field that it sets, if any. */
static const struct attribute {
    size_t offset, size;
    int bit;
    unsigned field;
} attributes[] = {
    {MEMBER(qp_access_flags), IBV_QP_ACCESS_FLAGS, VIA_QP_ACCESS},
    {MEMBER(pkey_index), IBV_QP_PKEY_INDEX, 0},
    {MEMBER(port_num), IBV_QP_PORT, 0},
    {MEMBER(ah_attr), IBV_QP_AV, VIA_QP_REMOTE},
    {MEMBER(path_mtu), IBV_QP_PATH_MTU, 0},
    {MEMBER(dest_qp_num), IBV_QP_DEST_QPN, VIA_QP_REMOTE},
    {MEMBER(rq_psn), IBV_QP_RQ_PSN, VIA_QP_REMOTE},
    {MEMBER(sq_psn), IBV_QP_SQ_PSN, VIA_QP_SEND_SEQUENCE},
    {MEMBER(timeout), IBV_QP_TIMEOUT, VIA_QP_RETRY_TIMEOUT},
    {MEMBER(retry_cnt), IBV_QP_RETRY_CNT, VIA_QP_RETRY_COUNT},
    {MEMBER(rnr_retry), IBV_QP_RNR_RETRY, VIA_QP_RNR_RETRY_COUNT},
    {MEMBER(min_rnr_timer), IBV_QP_MIN_RNR_TIMER, VIA_QP_RNR_DELAY},
    {MEMBER(max_rd_atomic), IBV_QP_MAX_QP_RD_ATOMIC, 0},
    {MEMBER(max_dest_rd_atomic), IBV_QP_MAX_DEST_RD_ATOMIC, 0},
};

static int check_move(enum ibv_qp_state from, enum ibv_qp_state to, int mask)
{
    mask &= ~IBV_QP_STATE;
    if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET))
        return mask ? -EINVAL : 0;
    if (from == IBV_QPS_RTS && to == IBV_QPS_SQD)
        return -EOPNOTSUPP;
    for (const struct move *move = moves; move < moves + sizeof moves / sizeof *moves; move++) {
        if (move->from != from || move->to != to)
            continue;
        if ((mask & ~move->optional) != move->required)
            return -EINVAL;
        return mask & UNSUPPORTED ? -EOPNOTSUPP : 0;
    }
    return -EINVAL;
}

/* Copies the attributes that `mask` names, and returns the native fields that they set. */
static unsigned merge(struct ibv_qp_attr *to, const struct ibv_qp_attr *from, int mask)
{
    unsigned fields = 0;
    for (size_t i = 0; i < sizeof attributes / sizeof *attributes; i++) {
        const struct attribute *attribute = &attributes[i];
        if (mask & attribute->bit) {
            memcpy((char *)to + attribute->offset, (const char *)from + attribute->offset, attribute->size);
            fields |= attribute->field;
        }
    }
    to->rq_psn &= NUMBER_MASK;
    to->sq_psn &= NUMBER_MASK;
    return fields;
}

static bool values_fit(const struct ibv_qp_attr *attr, int mask)
{
    if (mask & IBV_QP_PORT && attr->port_num != PORT_NUMBER)
        return false;
    if (mask & IBV_QP_PATH_MTU && (attr->path_mtu < IBV_MTU_256 || attr->path_mtu > IBV_MTU_4096))
        return false;
    return !attr->pkey_index && attr->dest_qp_num <= NUMBER_MASK && attr->timeout <= TIMER_MAX &&
           attr->min_rnr_timer <= TIMER_MAX && attr->retry_cnt <= RETRY_MAX && attr->rnr_retry <= RETRY_MAX &&
           attr->max_rd_atomic <= READ_DEPTH_MAX && attr->max_dest_rd_atomic <= READ_DEPTH_MAX;
}

/* A path names its end by GID or, with no global route, by a LID, and we know only our own. */
static int resolve_path(const struct nic *nic, const struct ibv_ah_attr *path, struct via_address *address)
{
    if (path->port_num != PORT_NUMBER || (path->is_global && path->grh.sgid_index >= nic->info.address_count)) {
        explain("cannot connect a queue pair: the device has no port %u with a GID at index %u", path->port_num,
                path->is_global ? path->grh.sgid_index : 0);
        return -EINVAL;
    }
    if (path->is_global) {
        memcpy(address->bytes, path->grh.dgid.raw, sizeof address->bytes);
        return 0;
    }
    if (path->dlid != devices_lid(&nic->info)) {
        explain("cannot connect a queue pair: LID 0x%04x is not this host's (0x%04x), and other hosts need a GID",
                path->dlid, devices_lid(&nic->info));
        return -ENETUNREACH;
    }
    *address = nic->info.address;
    return 0;
}

/* 4.096 us times a power of two; 0 never expires. */
static uint32_t timeout_us(uint8_t code)
{
    if (!code)
        return VIA_RETRY_FOREVER;
    uint64_t us = (UINT64_C(4096) << code) / 1000;
    return us < VIA_RETRY_FOREVER ? (uint32_t)us : VIA_RETRY_FOREVER - 1;
}

/* 10, 20, 30, 40, 60, 80, 120 us and so on, doubling every second step; 0 is the step after 31. */
static uint32_t rnr_delay_us(uint8_t code)
{
    unsigned step = code ? code : TIMER_MAX + 1;
    if (step == 1)
        return 10;
    return (step % 2 ? 15U : 10U) << step / 2;
}

/* The core may have moved the queue pair to ERR since we last looked. */
static int refresh_state(struct qp *qp)
{
    struct via_qp_info info;
    int result = via_qp_query(object_of(qp)->native.qp, &info);
    if (!result)
        qp->verbs.state = verbs_states[info.attr.state];
    return result;
}

static int modify(struct qp *qp, const struct ibv_qp_attr *change, int mask)
{
    enum ibv_qp_state from = qp->verbs.state;
    enum ibv_qp_state to = mask & IBV_QP_STATE ? change->qp_state : from;
    int result = check_move(from, to, mask);
    if (result)
        return result;
    struct ibv_qp_attr attr = to == IBV_QPS_RESET ? (struct ibv_qp_attr){.cap = qp->attr.cap} : qp->attr;
    unsigned fields = merge(&attr, change, mask) | (to == from ? 0 : VIA_QP_STATE);
    if (!values_fit(&attr, mask) || (mask & IBV_QP_CUR_STATE && change->cur_qp_state != from))
        return -EINVAL;

    struct via_qp_attr native = {
        .state = native_states[to],
        .access = attr.qp_access_flags & (VIA_ACCESS_ALL & ~VIA_ACCESS_LOCAL_WRITE),
        .remote_number = attr.dest_qp_num,
        .receive_sequence = attr.rq_psn,
        .send_sequence = attr.sq_psn,
        .retry_count = attr.retry_cnt,
        .retry_timeout_us = timeout_us(attr.timeout),
        .rnr_retry_count = attr.rnr_retry == RETRY_MAX ? VIA_RETRY_FOREVER : attr.rnr_retry,
        .rnr_delay_us = rnr_delay_us(attr.min_rnr_timer),
    };
    if (mask & IBV_QP_AV) {
        result = resolve_path(object_of(qp)->context->nic, &attr.ah_attr, &native.remote_address);
        if (result)
            return result;
    }
    if (to == IBV_QPS_RTR && bridge_hooks()->connect)
        result = bridge_hooks()->connect(&qp->verbs, &native, fields);
    else
        result = via_qp_modify(object_of(qp)->native.qp, &native, fields);
    if (result) {
        if (to == IBV_QPS_RTR)
            explain("cannot connect a queue pair: %s", via_last_error());
        return result;
    }
    qp->attr = attr;
    qp->verbs.state = to;
    if (to == IBV_QPS_RESET)
        qp_set_explained(qp, false);
    return 0;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    pthread_mutex_lock(&qp->mutex);
    int result = refresh_state((struct qp *)qp);
    if (!result)
        result = modify((struct qp *)qp, attr, attr_mask);
    pthread_mutex_unlock(&qp->mutex);
    return verbs_error(result);
}

/* The mask is only a hint: everything is filled in. */
int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask, struct ibv_qp_init_attr *init_attr)
{
    (void)attr_mask;
    struct qp *ours = (struct qp *)qp;
    pthread_mutex_lock(&qp->mutex);
    int result = refresh_state(ours);
    *attr = ours->attr;
    attr->qp_state = attr->cur_qp_state = qp->state;
    pthread_mutex_unlock(&qp->mutex);
    *init_attr = (struct ibv_qp_init_attr){
        .qp_context = qp->qp_context,
        .send_cq = qp->send_cq,
        .recv_cq = qp->recv_cq,
        .srq = qp->srq,
        .cap = attr->cap,
        .qp_type = qp->qp_type,
        .sq_sig_all = ours->signal_all,
    };
    return verbs_error(result);
}
