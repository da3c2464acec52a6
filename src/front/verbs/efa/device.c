/* libefa's queries. */
#include "../front.h"

bool efa_lacks(const char *what)
{
    if (is_efa())
        via_check_clue("efa", "a call gave EOPNOTSUPP, since an EFA has no %s", what);
    return is_efa();
}

int efa_admit(uint32_t size, size_t least_size)
{
    if (!is_efa())
        return -EOPNOTSUPP;
    return size < least_size ? via_fail(-EINVAL, "inlen is %u, and the struct has at least %zu bytes", size, least_size)
                             : 0;
}

int efa_read_struct(void *ours, size_t our_size, const void *theirs, uint32_t size, size_t least_size)
{
    int result = efa_admit(size, least_size);
    if (result)
        return result;
    copy_struct(ours, our_size, theirs, size);
    bool has_unknown = *(const uint64_t *)ours;
    for (size_t i = our_size; i < size; i++)
        has_unknown |= ((const char *)theirs)[i];
    return has_unknown ? via_fail(-EINVAL, "comp_mask, and any member of a later release, must be 0") : 0;
}

int efadv_query_device(struct ibv_context *context, struct efadv_device_attr *attr, uint32_t size)
{
    const struct card_limits *limits = &the_card()->limits;
    int result = efa_admit(size, END_OF(struct efadv_device_attr, inline_buf_size_ex));
    (void)context;
    if (result)
        return verbs_error(result);
    const struct efadv_device_attr ours = {
        .max_sq_wr = limits->queue_depth,
        .max_rq_wr = limits->receive_pieces,
        .max_sq_sge = (uint16_t)limits->pieces,
        .max_rq_sge = EFA_RECEIVE_PIECES,
        .inline_buf_size = (uint16_t)limits->inline_bytes,
        .inline_buf_size_ex = (uint16_t)limits->inline_bytes,
        /* Reads and writes are of no use to a program that cannot learn their limit. */
        .device_caps = EFADV_CAN_SET_RNR_RETRY | EFADV_CAN_GIVE_SGID | EFADV_CAN_WRITE_UNSOLICITED |
                       (size < sizeof ours ? 0 : EFADV_CAN_READ | EFADV_CAN_WRITE),
        .max_rdma_size = limits->message_bytes,
    };
    copy_struct(attr, size, &ours, sizeof ours);
    return 0;
}

int efadv_query_ah(struct ibv_ah *ah, struct efadv_ah_attr *attr, uint32_t size)
{
    int result = efa_admit(size, END_OF(struct efadv_ah_attr, ahn));
    if (result || !object_is(ah, OBJECT_AH, NULL))
        return verbs_error(result ? result : -EINVAL);
    memset(attr, 0, size);
    attr->ahn = (uint16_t)((struct ah *)ah)->number;
    return 0;
}

/* It tells by which bus the card reaches a GPU's memory, and so of no region of ours. */
int efadv_query_mr(struct ibv_mr *mr, struct efadv_mr_attr *attr, uint32_t size)
{
    int result = efa_admit(size, sizeof *attr);
    if (result || !object_is(mr, OBJECT_MR, NULL))
        return verbs_error(result ? result : -EINVAL);
    memset(attr, 0, size);
    return 0;
}
