/* An id's life, its options, and its channel. */
#include <stdlib.h>
#include <string.h>

#include "cm.h"

enum { DEFAULT_ACK_TIMEOUT = 19, ACK_TIMEOUT_MAX = 31 }; /* exponents; Linux has this default for RoCE */

static void leave_channel(struct id *id)
{
    struct channel *channel = id->channel;

    if (!channel)
        return;
    LIST_REMOVE(id, entry);
    id->channel = NULL;
    if (id->is_synchronous && LIST_EMPTY(&channel->ids))
        channel_destroy(channel);
}

/* With NULL, the id becomes synchronous. */
static int join_channel(struct id *id, struct channel *channel)
{
    bool is_synchronous = !channel;
    int error = channel ? 0 : channel_create(&channel);

    if (error)
        return error;
    /* Neither move can fail, since the process has but one NIC. */
    if (id->call)
        via_call_move(id->call, channel->inbox, id);
    else
        error = via_call_create(channel->inbox, id, &id->call);
    if (id->listener)
        via_listener_move(id->listener, channel->inbox);
    leave_channel(id);
    id->channel = channel;
    id->cm.channel = &channel->cm;
    id->is_synchronous = is_synchronous;
    LIST_INSERT_HEAD(&channel->ids, id, entry);
    return error;
}

void id_close(struct id *id)
{
    if (id->listener)
        via_listener_destroy(id->listener);
    if (id->call)
        via_call_reject(id->call, NULL, 0);
    id->listener = NULL;
    id->call = NULL;
    leave_channel(id);
}

static unsigned rejected_ids; /* that are yet to be destroyed */

void id_note_rejection(struct id *id)
{
    enum { SUSPICIOUS_COUNT = 4 }; /* some programs put off destroying them */

    id->is_rejected = true;
    if (++rejected_ids >= SUSPICIOUS_COUNT)
        via_check_report(VIA_CHECK_WARNING, "leak",
                         "%u ids were rejected and not destroyed, which rdma_reject does not do", rejected_ids);
}

void id_destroy(struct id *id)
{
    rejected_ids -= id->is_rejected;
    id_close(id);
    event_release(id);
    cm_await_acknowledgements("rdma_destroy_id", id, &id->unacknowledged);
    groups_free(id);
    id_release_device(id);
    handle_remove(&id->qp_handle);
    handle_remove(&id->handle);
    free(id);
}

int id_create(struct channel *channel, struct via_call *call, enum rdma_port_space space, struct id **result)
{
    struct id *id = malloc(sizeof *id);

    if (!id) {
        if (call)
            via_call_reject(call, NULL, 0);
        return refuse_memory();
    }
    *id = (struct id){.cm.ps = space, .call = call, .family_only = -1, .ack_timeout = DEFAULT_ACK_TIMEOUT};
    id->cm.qp_type = id_is_datagram(id) ? IBV_QPT_UD : IBV_QPT_RC;

    int error = join_channel(id, channel);
    if (!error && is_efa())
        error = via_fail(-ENODEV, "rdma_cm does not work on an EFA");
    if (error) {
        id_destroy(id);
        return error;
    }
    handle_add(&id->handle, HANDLE_ID, &id->cm);
    *result = id;
    return 0;
}

int id_enter_as(const char *call, struct rdma_cm_id *cm, struct id **id)
{
    int result = cm_enter(call);

    *id = (struct id *)cm;
    if (handle_find(HANDLE_ID, cm))
        return (*id)->channel ? result : via_fail(-EBADF, "the id's event channel is destroyed");
    if (cm && !result)
        via_check_report(VIA_CHECK_ERROR, "use-after-destroy", "an id is used after rdma_destroy_id");
    return via_fail(-EINVAL, "the id is NULL or destroyed");
}

int id_refuse_state(const struct id *id)
{
    static const char *const states[] = {
        [ID_IDLE] = "has no address yet",       [ID_BOUND] = "is bound to an address",
        [ID_LISTENING] = "is listening",        [ID_ADDRESSED] = "has resolved its address, but not its route",
        [ID_ROUTED] = "has resolved its route",
    };
    static const char *const stages[] = {
        [VIA_CALL_REQ_SENT] = "is connecting",
        [VIA_CALL_REP_RECEIVED] = "has a response to confirm",
        [VIA_CALL_REQ_RECEIVED] = "has a request to accept or reject",
        [VIA_CALL_REP_SENT] = "has accepted a request",
        [VIA_CALL_ESTABLISHED] = "is connected",
    };
    const char *words = id_stage(id) == VIA_CALL_IDLE ? states[id->state] : stages[id_stage(id)];

    if (id->has_ended)
        words = id_stage(id) == VIA_CALL_ESTABLISHED ? "is disconnected" : "was rejected, or has finished";
    return via_fail(-EINVAL, "the call does not fit an id that %s", words);
}

int id_complete(struct id *id, int result)
{
    if (result || !id->is_synchronous)
        return cm_unlock(result);
    event_release(id);
    cm_unlock(0);
    if (rdma_get_cm_event(id->cm.channel, &id->cm.event))
        return -1;
    if (id->cm.event->event == RDMA_CM_EVENT_DEVICE_REMOVAL)
        errno = ENODEV;
    else if (id->cm.event->status)
        errno = id->cm.event->event == RDMA_CM_EVENT_REJECTED ? ECONNREFUSED : abs(id->cm.event->status);
    else
        return 0;
    return -1;
}

int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *context, enum rdma_port_space ps)
{
    struct id *made = NULL;
    int result = cm_enter(__func__);

    if (result)
        return cm_unlock(result);
    if (ps == RDMA_PS_IB || ps == RDMA_PS_IPOIB)
        result = -EOPNOTSUPP;
    else if (!id || (ps != RDMA_PS_TCP && ps != RDMA_PS_UDP))
        result = via_fail(-EINVAL, "it needs a place for the id, and RDMA_PS_TCP or RDMA_PS_UDP");
    else if (channel && !channel_find(channel))
        result = via_fail(-EBADF, "the event channel is destroyed");
    else
        result = id_create((struct channel *)channel, NULL, ps, &made);
    if (made) {
        made->cm.context = context;
        *id = &made->cm;
    }
    return cm_unlock(result);
}

int rdma_destroy_id(struct rdma_cm_id *id)
{
    struct id *ours;

    if (id_enter(id, &ours) == -EINVAL)
        return cm_unlock(-EINVAL);
    id_destroy(ours);
    return cm_unlock(0);
}

int rdma_migrate_id(struct rdma_cm_id *id, struct rdma_event_channel *channel)
{
    struct id *ours;
    int result = id_enter(id, &ours);

    if (result)
        return cm_unlock(result);
    if (channel ? !channel_find(channel) : ours->is_synchronous)
        return cm_unlock(channel ? via_fail(-EBADF, "the event channel is destroyed")
                                 : via_fail(-EINVAL, "the id is synchronous already"));
    if (channel == id->channel)
        return cm_unlock(0);
    if (ours->is_synchronous && id_stage(ours) == VIA_CALL_ESTABLISHED)
        via_check_clue("migration",
                       "an id got a channel when it was connected already, and a synchronous call had taken "
                       "its ESTABLISHED");
    result = join_channel(ours, (struct channel *)channel);
    if (result)
        return cm_unlock(result);
    /* So that no thread is still at work on an event from the old channel. Those from the new one do not count. */
    event_release(ours);
    ours->unacknowledged_before = ours->unacknowledged;
    cm_await_acknowledgements("rdma_migrate_id", ours, &ours->unacknowledged_before);
    return cm_unlock(0);
}

static int set_byte(uint8_t *option, const void *value, size_t length, uint8_t most)
{
    if (length != sizeof *option || *(const uint8_t *)value > most)
        return via_fail(-EINVAL, "the option takes one byte, of at most %u", most);
    *option = *(const uint8_t *)value;
    return 0;
}

static int set_flag(struct id *id, int name, const void *value, size_t length)
{
    int flag;

    if (length != sizeof flag)
        return via_fail(-EINVAL, "the option takes an int, not %zu bytes", length);
    memcpy(&flag, value, sizeof flag);
    if (name == RDMA_OPTION_ID_REUSEADDR) {
        if (id->state != ID_IDLE && (!flag || id->state == ID_LISTENING))
            return id_refuse_state(id);
        id->reuses_address = flag;
        return 0;
    }
    if (id->state > ID_BOUND)
        return id_refuse_state(id);

    int before = id->family_only;
    id->family_only = !!flag;

    int error = id->listener ? id_claim(id, false) : 0;
    if (error) {
        id->family_only = before;
        id_claim(id, false);
    }
    return error;
}

static int set_option(struct id *id, int level, int name, const void *value, size_t length)
{
    if (level != RDMA_OPTION_ID)
        return level == RDMA_OPTION_IB ? -EOPNOTSUPP : via_fail(-ENOSYS, "there is no level %d of options", level);
    if (!value)
        return via_fail(-EINVAL, "the value is NULL");
    switch (name) {
    case RDMA_OPTION_ID_TOS:
        return set_byte(&id->tos, value, length, UINT8_MAX);
    case RDMA_OPTION_ID_ACK_TIMEOUT:
        return id_is_datagram(id) ? via_fail(-EINVAL, "an id for datagrams has no ACK timeout")
                                  : set_byte(&id->ack_timeout, value, length, ACK_TIMEOUT_MAX);
    case RDMA_OPTION_ID_REUSEADDR:
    case RDMA_OPTION_ID_AFONLY:
        return set_flag(id, name, value, length);
    default:
        return via_fail(-ENOSYS, "there is no option %d", name);
    }
}

int rdma_set_option(struct rdma_cm_id *id, int level, int optname, void *optval, size_t optlen)
{
    struct id *ours;
    int result = id_enter(id, &ours);

    return cm_unlock(result ? result : set_option(ours, level, optname, optval, optlen));
}
