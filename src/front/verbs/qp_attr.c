/* A queue pair's states and attributes, checked as the InfiniBand specification asks. */
#include <stdio.h>
#include <string.h>

#include "base/address.h"
#include "base/infiniband.h"
#include "front.h"

enum {
    TIMER_MAX = 31,
    PATH_MIGRATION = IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE,
    UNSUPPORTED = IBV_QP_ALT_PATH | IBV_QP_RATE_LIMIT,

    /* Attributes, by the queue pairs that have them. */
    OF_ALL = IBV_QP_CUR_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_SQ_PSN |
             IBV_QP_RATE_LIMIT,
    PEER = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
    OF_CONNECTED = OF_ALL | PEER | IBV_QP_ACCESS_FLAGS | PATH_MIGRATION,
    OF_REQUESTER = IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
    OF_RESPONDER = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,

    RIGHTS = IBV_QP_ACCESS_FLAGS | IBV_QP_QKEY,
    INIT_ATTRIBUTES = IBV_QP_PKEY_INDEX | IBV_QP_PORT | RIGHTS,
    RTS_OPTIONAL = IBV_QP_CUR_STATE | RIGHTS | IBV_QP_MIN_RNR_TIMER | PATH_MIGRATION | IBV_QP_RATE_LIMIT,
    SQD_OPTIONAL = INIT_ATTRIBUTES | IBV_QP_AV | IBV_QP_TIMEOUT | OF_REQUESTER | OF_RESPONDER | PATH_MIGRATION,
};

/* Each end of an XRC connection overlooks the other's attributes, as under the kernel. */
static const struct type {
    int has, ignores, may_lack;
} types[] = {
    [IBV_QPT_RC] = {.has = OF_CONNECTED | IBV_QP_TIMEOUT | OF_REQUESTER | OF_RESPONDER},
    [IBV_QPT_UC] = {.has = OF_CONNECTED},
    [IBV_QPT_UD] = {.has = OF_ALL | IBV_QP_QKEY},
    [IBV_QPT_XRC_SEND] = {OF_CONNECTED | IBV_QP_TIMEOUT | OF_REQUESTER, .ignores = OF_RESPONDER},
    [IBV_QPT_XRC_RECV] = {OF_CONNECTED | IBV_QP_TIMEOUT | OF_RESPONDER, .ignores = OF_REQUESTER},
};
static const struct type srd_type = {OF_ALL | IBV_QP_QKEY | IBV_QP_RNR_RETRY, .may_lack = IBV_QP_RNR_RETRY};

/* Of these attributes, a queue pair takes those that its type has. Besides these moves, any state goes to RESET and any
 * but RESET to ERR, with no attributes. */
static const struct move {
    enum ibv_qp_state from, to;
    int required, optional;
} moves[] = {
    {IBV_QPS_RESET, IBV_QPS_INIT, INIT_ATTRIBUTES, 0},
    {IBV_QPS_INIT, IBV_QPS_INIT, 0, INIT_ATTRIBUTES},
    {IBV_QPS_INIT, IBV_QPS_RTR, PEER | OF_RESPONDER, IBV_QP_ALT_PATH | IBV_QP_PKEY_INDEX | RIGHTS},
    {IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | OF_REQUESTER, RTS_OPTIONAL},
    {IBV_QPS_RTS, IBV_QPS_RTS, 0, RTS_OPTIONAL},
    {IBV_QPS_RTS, IBV_QPS_SQD, 0, IBV_QP_EN_SQD_ASYNC_NOTIFY},
    {IBV_QPS_SQD, IBV_QPS_SQD, 0, SQD_OPTIONAL},
    {IBV_QPS_SQD, IBV_QPS_RTS, 0, RTS_OPTIONAL},
    {IBV_QPS_SQE, IBV_QPS_RTS, 0, IBV_QP_CUR_STATE | RIGHTS},
};

static const enum ibv_qp_state verbs_states[] = {
    [VIA_QP_RESET] = IBV_QPS_RESET, [VIA_QP_IDLE] = IBV_QPS_INIT,    [VIA_QP_RECEIVING] = IBV_QPS_RTR,
    [VIA_QP_READY] = IBV_QPS_RTS,   [VIA_QP_DRAINING] = IBV_QPS_SQD, [VIA_QP_ERROR] = IBV_QPS_ERR,
};

static const enum via_qp_state native_states[] = {
    [IBV_QPS_RESET] = VIA_QP_RESET, [IBV_QPS_INIT] = VIA_QP_IDLE,    [IBV_QPS_RTR] = VIA_QP_RECEIVING,
    [IBV_QPS_RTS] = VIA_QP_READY,   [IBV_QPS_SQD] = VIA_QP_DRAINING, [IBV_QPS_ERR] = VIA_QP_ERROR,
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
    {MEMBER(ah_attr), IBV_QP_AV, VIA_QP_TRAFFIC_CLASS},
    {MEMBER(path_mtu), IBV_QP_PATH_MTU, VIA_QP_PATH_MTU},
    {MEMBER(dest_qp_num), IBV_QP_DEST_QPN, VIA_QP_REMOTE},
    {MEMBER(rq_psn), IBV_QP_RQ_PSN, VIA_QP_REMOTE},
    {MEMBER(sq_psn), IBV_QP_SQ_PSN, VIA_QP_SEND_SEQUENCE},
    {MEMBER(timeout), IBV_QP_TIMEOUT, VIA_QP_RETRY_TIMEOUT},
    {MEMBER(retry_cnt), IBV_QP_RETRY_CNT, VIA_QP_RETRY_COUNT},
    {MEMBER(rnr_retry), IBV_QP_RNR_RETRY, VIA_QP_RNR_RETRY_COUNT},
    {MEMBER(min_rnr_timer), IBV_QP_MIN_RNR_TIMER, VIA_QP_RNR_DELAY},
    {MEMBER(max_rd_atomic), IBV_QP_MAX_QP_RD_ATOMIC, VIA_QP_READ_DEPTHS},
    {MEMBER(max_dest_rd_atomic), IBV_QP_MAX_DEST_RD_ATOMIC, VIA_QP_ACCESS | VIA_QP_READ_DEPTHS},
    {MEMBER(qkey), IBV_QP_QKEY, VIA_QP_QKEY},
};

static const char *const state_names[] = {"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};

/* Of the lowest bit in `mask`. */
static const char *attribute_name(int mask)
{
    static const char *const names[] = {"STATE",
                                        "CUR_STATE",
                                        "EN_SQD_ASYNC_NOTIFY",
                                        "ACCESS_FLAGS",
                                        "PKEY_INDEX",
                                        "PORT",
                                        "QKEY",
                                        "AV",
                                        "PATH_MTU",
                                        "TIMEOUT",
                                        "RETRY_CNT",
                                        "RNR_RETRY",
                                        "RQ_PSN",
                                        "MAX_QP_RD_ATOMIC",
                                        "ALT_PATH",
                                        "MIN_RNR_TIMER",
                                        "SQ_PSN",
                                        "MAX_DEST_RD_ATOMIC",
                                        "PATH_MIG_STATE",
                                        "CAP",
                                        "DEST_QPN"};
    size_t bit = (size_t)__builtin_ctz((unsigned)mask);
    return bit < sizeof names / sizeof *names ? names[bit] : mask & IBV_QP_RATE_LIMIT ? "RATE_LIMIT" : "(unknown)";
}

static int check_attributes(const struct move *move, const struct type *type, int mask)
{
    int missing = move->required & type->has & ~type->may_lack & ~mask;
    int extra = mask & ~((move->required | move->optional) & type->has);
    char list[256] = "";
    for (int wrong = missing ? missing : extra; wrong; wrong &= wrong - 1)
        snprintf(list + strlen(list), sizeof list - strlen(list), "%sIBV_QP_%s", *list ? ", " : "",
                 attribute_name(wrong));
    if (*list)
        return via_fail(-EINVAL, "the move to %s %s %s", state_names[move->to], missing ? "lacks" : "does not take",
                        list);
    return mask & UNSUPPORTED ? -EOPNOTSUPP : 0;
}

static int check_move(const struct type *type, enum ibv_qp_state from, enum ibv_qp_state to, int mask)
{
    mask &= ~IBV_QP_STATE;
    if (to > IBV_QPS_ERR)
        return via_fail(-EINVAL, "%d is no state", to);
    if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET))
        return check_attributes(&(struct move){.to = to}, type, mask);
    for (const struct move *move = moves; move < moves + sizeof moves / sizeof *moves; move++)
        if (move->from == from && move->to == to)
            return check_attributes(move, type, mask);
    return via_fail(-EINVAL, "a queue pair cannot go from %s to %s", state_names[from], state_names[to]);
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
    return fields;
}

static uint32_t truncate_field(const char *name, uint32_t value, uint32_t field_mask)
{
    if (value & ~field_mask)
        via_explain("ibv_modify_qp: %s is %u, more than its field's %u, and counts as %u, as on ConnectX", name, value,
                    field_mask, value & field_mask);
    return value & field_mask;
}

/* Programs draw a PSN at random, and mean it to be cut. */
static void truncate_fields(struct ibv_qp_attr *attr)
{
    attr->rq_psn &= NUMBER_MASK;
    attr->sq_psn &= NUMBER_MASK;
    attr->dest_qp_num = truncate_field("dest_qp_num", attr->dest_qp_num, NUMBER_MASK);
    attr->timeout = (uint8_t)truncate_field("timeout", attr->timeout, TIMER_MAX);
    attr->min_rnr_timer = (uint8_t)truncate_field("min_rnr_timer", attr->min_rnr_timer, TIMER_MAX);
    attr->retry_cnt = (uint8_t)truncate_field("retry_cnt", attr->retry_cnt, RETRY_MAX);
    attr->rnr_retry = (uint8_t)truncate_field("rnr_retry", attr->rnr_retry, RETRY_MAX);
}

static int check_values(const struct ibv_qp_attr *attr, int mask)
{
    const struct {
        const char *name;
        unsigned value, least, most;
    } ranges[] = {
        {"port_num", mask & IBV_QP_PORT ? attr->port_num : PORT_NUMBER, PORT_NUMBER, PORT_NUMBER},
        {"path_mtu", mask & IBV_QP_PATH_MTU ? attr->path_mtu : IBV_MTU_256, IBV_MTU_256, IBV_MTU_4096},
        {"pkey_index", attr->pkey_index, 0, 0},
        {"max_rd_atomic", attr->max_rd_atomic, 0, the_card()->limits.read_depth},
        {"max_dest_rd_atomic", attr->max_dest_rd_atomic, 0, the_card()->limits.read_depth},
    };
    for (size_t i = 0; i < sizeof ranges / sizeof *ranges; i++)
        if (ranges[i].value < ranges[i].least || ranges[i].value > ranges[i].most)
            return via_fail(-EINVAL, "%s is %u, and must be from %u to %u", ranges[i].name, ranges[i].value,
                            ranges[i].least, ranges[i].most);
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

/* A responder with no room for reads and atomics refuses them, whatever its rights. */
static unsigned served_rights(const struct ibv_qp_attr *attr)
{
    return attr->qp_access_flags & (attr->max_dest_rd_atomic ? REMOTE_RIGHTS : VIA_ACCESS_REMOTE_WRITE);
}

static struct via_qp_attr native_attr(const struct ibv_qp_attr *attr, enum ibv_qp_state state)
{
    return (struct via_qp_attr){
        .state = native_states[state],
        .access = served_rights(attr),
        .remote_number = attr->dest_qp_num,
        .receive_sequence = attr->rq_psn,
        .send_sequence = attr->sq_psn,
        .retry_count = attr->retry_cnt,
        .retry_timeout_us = timeout_us(attr->timeout),
        .rnr_retry_count = attr->rnr_retry == RETRY_MAX ? VIA_RETRY_FOREVER : attr->rnr_retry,
        .rnr_delay_us = rnr_timer_us(attr->min_rnr_timer),
        .qkey = attr->qkey,
        .path_mtu = (uint16_t)(attr->path_mtu ? mtu_bytes(attr->path_mtu) : 0),
        .traffic_class = attr->ah_attr.grh.traffic_class,
        .read_depth = attr->max_rd_atomic,
        .served_read_depth = attr->max_dest_rd_atomic,
    };
}

static enum ibv_qp_state state_in(const struct via_qp_info *info)
{
    return info->has_send_error ? IBV_QPS_SQE : verbs_states[info->attr.state];
}

/* `info` has the native state: the native NIC may have moved the queue pair to ERR or SQE since we last looked. */
static int modify(struct qp *qp, const struct via_qp_info *info, const struct ibv_qp_attr *change, int mask)
{
    const struct via_qp_attr *now = &info->attr;
    const struct type *type = qp->verbs.qp_type == IBV_QPT_DRIVER ? &srd_type : &types[qp->verbs.qp_type];
    enum ibv_qp_state from = qp->verbs.state = state_in(info);
    enum ibv_qp_state to = mask & IBV_QP_STATE ? change->qp_state : from;
    mask &= ~type->ignores;
    if (mask & ~EFA_ATTRIBUTES && efa_lacks("attribute of a connection"))
        return -EOPNOTSUPP;
    int result = check_move(type, from, to, mask);
    if (result)
        return result;
    struct ibv_qp_attr attr = to == IBV_QPS_RESET ? (struct ibv_qp_attr){.cap = qp->attr.cap} : qp->attr;
    unsigned fields = merge(&attr, change, mask) | (to == from ? 0 : VIA_QP_STATE);
    if (type == &srd_type && from == IBV_QPS_RESET) /* it retries for ever, unless it is told otherwise */
        fields |= merge(&attr, &(struct ibv_qp_attr){.rnr_retry = RETRY_MAX}, IBV_QP_RNR_RETRY);
    truncate_fields(&attr);
    if (check_values(&attr, mask))
        return -EINVAL;
    if (mask & IBV_QP_PATH_MIG_STATE && change->path_mig_state != IBV_MIG_MIGRATED) /* that of having one path */
        return -EOPNOTSUPP;
    if (mask & IBV_QP_CUR_STATE && change->cur_qp_state != from)
        return via_fail(-EINVAL, "cur_qp_state is wrong: the queue pair is in %s", state_names[from]);

    struct via_qp_attr native = native_attr(&attr, to);
    if (mask & IBV_QP_AV) {
        struct via_path path;
        result = path_resolve(qp->verbs.context, &attr.ah_attr, &path);
        if (result)
            return result;
        native.remote_address = path.destination;
        native.gid_index = path.gid_index;
        if (from == IBV_QPS_SQD && !address_equals(&native.remote_address, &now->remote_address))
            return -EOPNOTSUPP;
    }
    if (from == IBV_QPS_RTS && to == IBV_QPS_SQD) /* first, as the event may come at once */
        qp->wants_drained = mask & IBV_QP_EN_SQD_ASYNC_NOTIFY && change->en_sqd_async_notify;
    result = via_qp_modify(object_of(qp)->native.qp, &native, fields);
    if (result)
        return result;
    qp->attr = attr;
    qp->verbs.state = to;
    return 0;
}

/* Locks it, and gives its native state. leave() is due even if this fails. */
static int enter(struct qp *qp, struct via_qp_info *info, int *cancel_state)
{
    int result = 0;
    if (object_of(qp)->context->nic->inherited) /* one of the parent's threads may have held the lock */
        return refuse_inherited();
    pthread_mutex_lock(&qp->verbs.mutex);
    if (qp->xrcd)
        result = xrc_lock_target(qp, cancel_state);
    return result ? result : via_qp_query(object_of(qp)->native.qp, info);
}

static void leave(struct qp *qp, int cancel_state)
{
    if (object_of(qp)->context->nic->inherited)
        return;
    if (qp->xrcd)
        xrc_unlock_target(qp, cancel_state);
    pthread_mutex_unlock(&qp->verbs.mutex);
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    if (!object_is(qp, OBJECT_QP, NULL))
        return verbs_error(-EINVAL);
    struct qp *ours = (struct qp *)qp;
    struct via_qp_info info = {0};
    bool stops = attr_mask & IBV_QP_STATE && (attr->qp_state == IBV_QPS_ERR || attr->qp_state == IBV_QPS_RESET);
    int result = stops ? via_fault_call("ibv_modify_qp") : fault_check_device(qp->context, "ibv_modify_qp");
    if (result)
        return verbs_error(result);
    int cancel_state = 0;
    result = enter(ours, &info, &cancel_state);
    if (!result)
        result = modify(ours, &info, attr, attr_mask);
    leave(ours, cancel_state);
    return verbs_error(result);
}

/* The mask is only a hint: everything is filled in. */
int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask, struct ibv_qp_init_attr *init_attr)
{
    if (attr_mask & ~EFA_QUERIED_ATTRIBUTES && efa_lacks("attribute of a connection"))
        return verbs_error(-EOPNOTSUPP);
    int error = object_is(qp, OBJECT_QP, NULL) ? verbs_fault("ibv_query_qp") : verbs_error(-EINVAL);
    if (error)
        return error;
    struct qp *ours = (struct qp *)qp;
    struct via_qp_info info = {0};
    int cancel_state = 0;
    int result = enter(ours, &info, &cancel_state);
    *attr = ours->attr;
    if (!result)
        qp->state = state_in(&info);
    if (!result && qp->state >= IBV_QPS_RTR && !is_for_datagrams(qp->qp_type))
        attr->rq_psn = info.next_receive_sequence & NUMBER_MASK;
    if (!result && qp->state >= IBV_QPS_RTS)
        attr->sq_psn = info.next_send_sequence & NUMBER_MASK;
    attr->qp_state = attr->cur_qp_state = qp->state;
    attr->sq_draining = !result && info.draining;
    leave(ours, cancel_state);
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
