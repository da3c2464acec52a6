/* Connecting, accepting, rejecting and disconnecting, with the limits and codes of InfiniBand's connection manager. */
#include <string.h>

#include "base/infiniband.h"
#include "cm.h"

/* Programs such as perftest call at the very moment that their peer starts to listen, and count on a kernel being slow.
 */
enum { PATIENCE_MS = 200 };
enum message { MESSAGE_REQUEST, MESSAGE_RESPONSE, MESSAGE_REJECTION };

/* Private data arrives padded to this length. */
static uint8_t room_in(const struct id *id, enum message message)
{
    static const uint8_t connected[] = {56, PRIVATE_DATA_MAX, 148}, datagram[] = {180, 136, 136};

    return (id_is_datagram(id) ? datagram : connected)[message];
}

static int write_greeting(struct id *id, enum message message, const void *data, size_t length,
                          struct via_greeting *greeting)
{
    length = data ? length : 0;
    if (length > room_in(id, message))
        return via_fail(-EINVAL, "%zu bytes of private data exceed the limit of %zu", length,
                        (size_t)room_in(id, message));
    id->ours.mark = VIA_CALL_PARAMS;
    id->ours.path_mtu = id->path.mtu;
    id->ours.traffic_class = id->tos;
    greeting->length = (uint32_t)(sizeof id->ours + length);
    memcpy(greeting->bytes, &id->ours, sizeof id->ours);
    if (length)
        memcpy(greeting->bytes + sizeof id->ours, data, length);
    return 0;
}

/* Returns false if it is not from rdma_cm. */
static bool read_greeting(const struct id *id, enum message message, const struct via_greeting *greeting,
                          struct via_call_params *params, struct event *event)
{
    bool is_ours = greeting->length >= sizeof *params && greeting->bytes[0] == VIA_CALL_PARAMS;
    struct rdma_conn_param *param = &event->cm.param.conn; /* it starts as `ud` does */

    param->private_data = event->private_data;
    param->private_data_len = room_in(id, message);
    if (is_ours) {
        memcpy(params, greeting->bytes, sizeof *params);
        memcpy(event->private_data, greeting->bytes + sizeof *params, param->private_data_len);
    }
    return is_ours;
}

/* What the peer may start is what we must serve, and the other way round. */
static void show_params(struct id *id, const struct via_call_info *info, struct event *event)
{
    struct rdma_conn_param *param = &event->cm.param.conn;

    param->responder_resources = id->theirs.initiator_depth;
    param->initiator_depth = id->theirs.responder_resources;
    param->flow_control = id->theirs.flow_control;
    param->retry_count = id->theirs.retry_count;
    param->rnr_retry_count = id->theirs.rnr_retry_count;
    param->srq = id->theirs.srq;
    param->qp_num = info->remote.qp_number;
    id->ours.responder_resources = (uint8_t)least(param->responder_resources, cm_devices()->read_depth_max);
    id->ours.initiator_depth = (uint8_t)least(param->initiator_depth, cm_devices()->read_depth_max);
}

/* Depths that the program leaves open stay as they are. */
static int set_params(struct id *id, const struct rdma_conn_param *param)
{
    struct via_call_params params = id->ours;

    if (param->responder_resources != RDMA_MAX_RESP_RES)
        params.responder_resources = param->responder_resources;
    if (param->initiator_depth != RDMA_MAX_INIT_DEPTH)
        params.initiator_depth = param->initiator_depth;
    if (!id_is_datagram(id) && (params.responder_resources > cm_devices()->read_depth_max ||
                                params.initiator_depth > cm_devices()->read_depth_max))
        return via_fail(-EINVAL, "responder_resources and initiator_depth can be at most %u",
                        cm_devices()->read_depth_max);
    params.flow_control = !!param->flow_control;
    params.retry_count = (uint8_t)least(param->retry_count, RETRY_MAX);
    params.rnr_retry_count = (uint8_t)least(param->rnr_retry_count, RETRY_MAX);
    params.srq = id->cm.qp ? !!id->cm.qp->srq : !!param->srq;
    id->ours = params;
    return 0;
}

/* `param` may be NULL. Returns the number of our queue pair, or -errno. */
static int prepare(struct id *id, enum message message, const struct rdma_conn_param *param,
                   struct via_greeting *greeting)
{
    static const struct rdma_conn_param defaults = {.responder_resources = RDMA_MAX_RESP_RES,
                                                    .initiator_depth = RDMA_MAX_INIT_DEPTH,
                                                    .retry_count = RETRY_MAX,
                                                    .rnr_retry_count = RETRY_MAX};

    if (!param && !id->cm.qp && !id_is_datagram(id))
        return via_fail(-EINVAL, "an id without a queue pair needs parameters that name one");
    param = param ? param : &defaults;

    int error = set_params(id, param);
    if (!error)
        error = write_greeting(id, message, param->private_data, param->private_data_len, greeting);
    return error ? error : (int)((id->cm.qp ? id->cm.qp->qp_num : param->qp_num) & VIA_GROUP_NUMBER);
}

/* In place of a request that would have left. */
static int inject_failure(struct id *id, enum rdma_cm_event_type type, int status)
{
    id->has_ended = true;
    if (type == RDMA_CM_EVENT_REJECTED)
        id_stop_qp(id);
    return event_post(id, type, status);
}

static int send_request(struct id *id, const struct rdma_conn_param *param)
{
    struct via_greeting greeting = {0};
    struct via_endpoint destination;
    char host[VIA_ADDRESS_TEXT_MAX];

    if (id->state != ID_ROUTED || !id_is_at(id, VIA_CALL_IDLE))
        return id_refuse_state(id);
    id->ours.responder_resources = id->ours.initiator_depth = cm_devices()->read_depth_max;

    int number = prepare(id, MESSAGE_REQUEST, param, &greeting);
    if (number < 0)
        return number;

    int status = event_injected(RDMA_CM_EVENT_UNREACHABLE);
    if (status)
        return inject_failure(id, RDMA_CM_EVENT_UNREACHABLE, status);
    if (!id_is_datagram(id) && event_injected(RDMA_CM_EVENT_REJECTED))
        return inject_failure(id, RDMA_CM_EVENT_REJECTED, REJECT_CONSUMER);
    endpoint_from_socket(&id->cm.route.addr.dst_addr, &destination);

    struct via_dial dial = {.host = via_address_format(&destination.address, host),
                            .port = destination.port,
                            .greeting = greeting.bytes,
                            .greeting_length = greeting.length,
                            .space = id_space(id),
                            .patience_ms = PATIENCE_MS,
                            .has_params = true};
    endpoint_from_socket(&id->cm.route.addr.src_addr, &dial.source);

    return via_call_dial(id->call, (uint32_t)number, &dial);
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
    struct id *ours;
    int result = id_enter(id, &ours);

    return id_complete(ours, result ? result : send_request(ours, conn_param));
}

bool take_request(struct id *listener, struct via_call *call, struct event *event)
{
    struct via_call_info info;
    struct id *id;

    if (id_create(listener->is_synchronous ? NULL : listener->channel, call, listener->cm.ps, &id))
        return false;
    via_call_query(call, &info);
    if (!read_greeting(id, MESSAGE_REQUEST, &info.greeting, &id->theirs, event)) {
        via_explain("rejected a caller that does not speak rdma_cm");
        id_destroy(id);
        return false;
    }
    id->cm.context = listener->cm.context;
    id->cm.qp_type = listener->cm.qp_type;
    id->tos = listener->tos ? listener->tos : id->theirs.traffic_class;
    id->state = ID_ROUTED;
    if (id_set_addresses(id, &info.local.endpoint, &info.remote.endpoint)) {
        via_explain("rejected a caller: %s", via_last_error());
        id_destroy(id);
        return false;
    }
    id_set_route(id);
    if (id->theirs.path_mtu >= IBV_MTU_256 &&
        id->theirs.path_mtu <= IBV_MTU_4096) /* the caller's path holds for both */
        id->path.mtu = id->theirs.path_mtu;
    if (!id_is_datagram(id))
        show_params(id, &info, event);
    event->cm.event = RDMA_CM_EVENT_CONNECT_REQUEST;
    event->cm.listen_id = &listener->cm;
    event->cm.id = &id->cm;
    return true;
}

static int send_response(struct id *id, const struct rdma_conn_param *param)
{
    struct via_greeting greeting = {0};
    int number =
        id_is_at(id, VIA_CALL_REQ_RECEIVED) ? prepare(id, MESSAGE_RESPONSE, param, &greeting) : id_refuse_state(id);
    int error = number < 0 ? number : id_is_datagram(id) ? 0 : id_ready_qp(id);

    if (error)
        return error;
    error = via_call_answer(id->call, (uint32_t)number, greeting.bytes, greeting.length);
    if (error)
        id_stop_qp(id);
    return error;
}

int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
    struct id *ours;
    int result = id_enter(id, &ours);

    if (!result)
        result = send_response(ours, conn_param);
    if (result || !id_is_datagram(ours))
        return id_complete(ours, result);
    ours->has_ended = true; /* a look-up is over once it is answered */
    event_release(ours);
    return cm_unlock(0);
}

void id_note_established(struct id *id)
{
    if (event_injected(RDMA_CM_EVENT_DISCONNECTED))
        via_call_hang_up(id->call, NULL, 0);
}

static int establish(struct id *id)
{
    int error = id_ready_qp(id);

    if (!error && !(error = via_call_confirm(id->call)))
        id_note_established(id);
    return error;
}

int rdma_establish(struct rdma_cm_id *id)
{
    struct id *ours;
    int result = id_enter(id, &ours);

    if (!result)
        result = !id->qp && id_is_at(ours, VIA_CALL_REP_RECEIVED) ? establish(ours) : id_refuse_state(ours);
    return cm_unlock(result);
}

bool take_response(struct id *id, struct event *event)
{
    struct via_call_info info;

    if (id->has_ended)
        return false;
    via_call_query(id->call, &info);

    int status = read_greeting(id, MESSAGE_RESPONSE, &info.greeting, &id->theirs, event) ? 0 : -EPROTO;
    if (!status && !id_is_datagram(id))
        status = event_injected(RDMA_CM_EVENT_CONNECT_ERROR);
    event->cm.event = RDMA_CM_EVENT_ESTABLISHED;
    id->has_ended = id_is_datagram(id);
    if (!status && id_is_datagram(id)) {
        event->cm.param.ud.ah_attr = id_path_to(id, NULL);
        event->cm.param.ud.qp_num = info.remote.qp_number;
        event->cm.param.ud.qkey = RDMA_UDP_QKEY;
    } else if (!status) {
        show_params(id, &info, event);
        id->theirs.retry_count = id->ours.retry_count; /* the caller's holds for both */
        event->cm.param.conn.retry_count = 0;
        if (id->cm.qp)
            status = establish(id);
        else
            event->cm.event = RDMA_CM_EVENT_CONNECT_RESPONSE;
    }
    if (status) {
        id_stop_qp(id);
        via_call_hang_up(id->call, NULL, 0);
        id->has_ended = true;
        event->cm.event = RDMA_CM_EVENT_CONNECT_ERROR;
        event->cm.status = status;
    }
    return true;
}

/* 0 if no NIC answered. */
static int reject_reason(const struct id *id, int error, const struct via_call_params *params)
{
    if (id_stage(id) == VIA_CALL_REQ_RECEIVED)
        return REJECT_TIMEOUT;
    if (error == -ECONNREFUSED)
        return REJECT_NO_SERVICE;
    if (error == -EUSERS)
        return REJECT_NO_RESOURCES;
    if (error != -ECONNABORTED && error != -ECONNRESET)
        return 0;
    return params->reject_reason ? params->reject_reason : REJECT_CONSUMER;
}

static void describe_failure(struct id *id, const struct via_call_info *info, struct event *event)
{
    bool may_have_private_data = id_stage(id) == VIA_CALL_REQ_SENT || id_stage(id) == VIA_CALL_REP_SENT;
    struct via_call_params params = {0};

    /* Otherwise, the greeting is still that of the request or the response. */
    if (may_have_private_data && info->greeting.bytes[offsetof(struct via_call_params, reject_reason)])
        read_greeting(id, MESSAGE_REJECTION, &info->greeting, &params, event);

    int reason = reject_reason(id, info->error, &params);
    if (reason != REJECT_CONSUMER && reason != REJECT_TIMEOUT) /* those are the programs' own choices */
        via_explain("a connection was not made: %s", info->reason);
    event->cm.event = reason && !id_is_datagram(id) ? RDMA_CM_EVENT_REJECTED : RDMA_CM_EVENT_UNREACHABLE;
    if (!reason)
        event->cm.status = info->error == -EHOSTUNREACH ? -ETIMEDOUT : info->error;
    else if (id_is_datagram(id))
        event->cm.status = reason == REJECT_NO_SERVICE ? LOOK_UP_UNSUPPORTED : LOOK_UP_REJECTED;
    else
        event->cm.status = reason;
}

bool take_end(struct id *id, struct event *event)
{
    struct via_call_info info;

    if (id->has_ended || (id_is_datagram(id) && id_stage(id) == VIA_CALL_REQ_RECEIVED))
        return false;
    via_call_query(id->call, &info);
    id->has_ended = true;
    if (id_stage(id) == VIA_CALL_ESTABLISHED || !info.error) {
        event->cm.event = RDMA_CM_EVENT_DISCONNECTED;
        return true;
    }
    describe_failure(id, &info, event);
    if (event->cm.event == RDMA_CM_EVENT_REJECTED)
        id_stop_qp(id);
    return true;
}

static int reject(struct rdma_cm_id *cm, uint8_t reason, const void *data, size_t length)
{
    struct via_greeting greeting = {0};
    struct id *id;
    int result = id_enter_as("rdma_reject", cm, &id);

    if (!result && !id_is_at(id, VIA_CALL_REQ_RECEIVED) && !id_is_at(id, VIA_CALL_REP_RECEIVED))
        result = id_refuse_state(id);
    if (result)
        return cm_unlock(result);
    id->ours.reject_reason = reason;
    result = write_greeting(id, MESSAGE_REJECTION, data, length, &greeting);
    id->ours.reject_reason = 0;
    if (!result)
        result = via_call_hang_up(id->call, greeting.bytes, greeting.length);
    if (!result) {
        id->has_ended = true;
        id_note_rejection(id);
    }
    return cm_unlock(result);
}

int rdma_reject(struct rdma_cm_id *id, const void *private_data, uint8_t private_data_len)
{
    return reject(id, REJECT_CONSUMER, private_data, private_data_len);
}

int rdma_reject_ece(struct rdma_cm_id *id, const void *private_data, uint8_t private_data_len)
{
    return reject(id, REJECT_ECE, private_data, private_data_len);
}

int rdma_disconnect(struct rdma_cm_id *id)
{
    struct id *ours;
    int result = id_enter(id, &ours);

    if (!result)
        result = id->verbs ? id_stop_qp(ours) : id_refuse_state(ours);
    if (!result && id_stage(ours) == VIA_CALL_IDLE)
        result = id_refuse_state(ours);
    if (result || id_stage(ours) < (ours->has_ended ? VIA_CALL_ESTABLISHED : VIA_CALL_REP_SENT))
        return cm_unlock(result);
    if (!id->qp)
        via_check_clue("own qp",
                       "rdma_disconnect flushed nothing, since the program made the queue pair itself, and so "
                       "must move it to ERR itself");
    result = via_call_hang_up(ours->call, NULL, 0);
    return ours->has_ended ? cm_unlock(result) : id_complete(ours, result);
}

/* The caller's first message confirms the connection by itself, so there is nothing to hurry. */
int rdma_notify(struct rdma_cm_id *id, enum ibv_event_type event)
{
    struct id *ours;
    int result = id_enter(id, &ours);

    if (!result && event != IBV_EVENT_COMM_EST)
        result = via_fail(-EINVAL, "the event must be IBV_EVENT_COMM_EST, not %d", event);
    if (!result && !id_is_at(ours, VIA_CALL_REP_SENT))
        result = id_is_at(ours, VIA_CALL_ESTABLISHED) ? -EISCONN : id_refuse_state(ours);
    return cm_unlock(result);
}

int rdma_set_local_ece(struct rdma_cm_id *id, struct ibv_ece *ece)
{
    struct id *ours;
    int result = id_enter(id, &ours);

    if (result || id->qp || !ece || !ece->vendor_id || ece->comp_mask)
        return cm_unlock(result ? result : -EINVAL); /* programs offer whatever ibv_query_ece() left */
    ours->ours.ece_vendor = ece->vendor_id;
    ours->ours.ece_options = ece->options;
    return cm_unlock(0);
}

int rdma_get_remote_ece(struct rdma_cm_id *id, struct ibv_ece *ece)
{
    struct id *ours;
    int result = id_enter(id, &ours);

    if (result || id->qp || !ece)
        return cm_unlock(result ? result : via_fail(-EINVAL, "the id has a queue pair of its own, or ece is NULL"));
    *ece = (struct ibv_ece){.vendor_id = ours->theirs.ece_vendor, .options = ours->theirs.ece_options};
    return cm_unlock(0);
}
