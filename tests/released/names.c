/* The constants, members and functions in the headers of release 0.1.0, with each function's type. The test is that
 * this file compiles and links, so no name may be taken out of it. */

static void use(int first, ...)
{
    (void)first;
}

#define USE(function, parameter, ...)                                                                                  \
    __attribute__((used)) static void function(parameter)                                                              \
    {                                                                                                                  \
        use(0, __VA_ARGS__);                                                                                           \
    }
#define CONSTANTS(group, ...) USE(constants_of_##group, void, __VA_ARGS__)
#define STRUCT(tag, ...) USE(members_of_##tag, struct tag s, __VA_ARGS__)
#define MEMBERS(type, ...) USE(members_of_##type, type s, __VA_ARGS__)
#define FUNCTION(result, name, ...) result (*const address_of_##name)(__VA_ARGS__) = name

#include <viaduct.h>

CONSTANTS(via_access, VIA_ACCESS_LOCAL_WRITE, VIA_ACCESS_REMOTE_WRITE, VIA_ACCESS_REMOTE_READ, VIA_ACCESS_REMOTE_ATOMIC,
          VIA_ACCESS_ALL, VIA_ACCESS_BIND, VIA_ACCESS_ON_DEMAND);
CONSTANTS(via_window_type, VIA_WINDOW_DOMAIN, VIA_WINDOW_QP);
CONSTANTS(via_op, VIA_OP_SEND, VIA_OP_WRITE, VIA_OP_READ, VIA_OP_FETCH_ADD, VIA_OP_COMPARE_SWAP, VIA_OP_ATOMIC_WRITE,
          VIA_OP_BIND, VIA_OP_INVALIDATE, VIA_OP_RECEIVE, VIA_OP_RECEIVE_WRITE);
CONSTANTS(via_flag, VIA_IMMEDIATE, VIA_SOLICITED, VIA_UNSIGNALLED, VIA_INLINE, VIA_FENCE, VIA_INVALIDATE, VIA_HEADER,
          VIA_TOGETHER, VIA_HEADER_IPV4);
CONSTANTS(via_status, VIA_STATUS_SUCCESS, VIA_STATUS_FLUSHED, VIA_STATUS_LOCAL_LENGTH, VIA_STATUS_LOCAL_PROTECTION,
          VIA_STATUS_REMOTE_ACCESS, VIA_STATUS_REMOTE_INVALID_REQUEST, VIA_STATUS_REMOTE_OPERATION,
          VIA_STATUS_RETRY_EXCEEDED, VIA_STATUS_RNR_RETRY_EXCEEDED, VIA_STATUS_BIND, VIA_STATUS_GENERAL,
          VIA_STATUS_FATAL);
CONSTANTS(via_arm, VIA_ARM_ANY, VIA_ARM_SOLICITED);
CONSTANTS(via_qp_type, VIA_QP_RELIABLE, VIA_QP_UNRELIABLE, VIA_QP_DATAGRAM, VIA_QP_EXTENDED);
CONSTANTS(via_qp_state, VIA_QP_RESET, VIA_QP_IDLE, VIA_QP_RECEIVING, VIA_QP_READY, VIA_QP_DRAINING, VIA_QP_ERROR);
CONSTANTS(via_qp_field, VIA_QP_STATE, VIA_QP_ACCESS, VIA_QP_REMOTE, VIA_QP_SEND_SEQUENCE, VIA_QP_RETRY_COUNT,
          VIA_QP_RETRY_TIMEOUT, VIA_QP_RNR_RETRY_COUNT, VIA_QP_RNR_DELAY, VIA_QP_QKEY);
CONSTANTS(via_space, VIA_SPACE_CONNECTIONS, VIA_SPACE_DATAGRAMS);
CONSTANTS(via_news_kind, VIA_NEWS_CALL, VIA_NEWS_ANSWERED, VIA_NEWS_CONFIRMED, VIA_NEWS_ENDED, VIA_NEWS_SETTLED,
          VIA_NEWS_NOTE);
CONSTANTS(via_event_kind, VIA_EVENT_QP_FAILED, VIA_EVENT_ACCESS_VIOLATION, VIA_EVENT_INVALID_REQUEST,
          VIA_EVENT_DISCONNECTED, VIA_EVENT_CQ_OVERRUN, VIA_EVENT_QP_OVERRUN, VIA_EVENT_LAST_RECEIVE, VIA_EVENT_DRAINED,
          VIA_EVENT_ESTABLISHED, VIA_EVENT_SRQ_LIMIT, VIA_EVENT_LINK_FAULT, VIA_EVENT_HANDLER_OVERDUE,
          VIA_EVENT_NO_RECEIVE, VIA_EVENT_PORT_DOWN, VIA_EVENT_PORT_UP, VIA_EVENT_NIC_FAILED, VIA_EVENT_QP_BROKEN);
CONSTANTS(viaduct, VIA_VERSION, VIA_FOREVER, VIA_RETRY_FOREVER, VIA_ADDRESS_TEXT_MAX, VIA_INTERFACE_NAME_MAX,
          VIA_NIC_ADDRESSES_MAX, VIA_KEY_BYTES, VIA_KEY_FILE_MAX, VIA_DATAGRAM_HEADER, VIA_GROUP_NUMBER,
          VIA_GREETING_MAX);
STRUCT(via_address, s.bytes);
STRUCT(via_nic_options, s.address, s.key_file, s.unprotected, s.peer_timeout_ms, s.ports, s.advertise, s.key, s.fabric,
       s.host_only);
STRUCT(via_limits, s.qps, s.cqs, s.srqs, s.domains, s.regions, s.windows, s.queue_depth, s.cq_depth, s.pieces,
       s.inline_bytes, s.message_bytes, s.datagram_bytes, s.nics_per_host);
STRUCT(via_nic_address, s.address, s.interface_index, s.interface);
STRUCT(via_network_info, s.key_file, s.key_fingerprint, s.cipher, s.buffer_bytes, s.port, s.fabric);
STRUCT(via_peer_counters, s.packets_sent, s.bytes_sent, s.packets_received, s.bytes_received, s.direct_accesses,
       s.direct_bytes, s.doorbells);
STRUCT(via_nic_info, s.limits, s.host_id, s.address, s.addresses, s.address_count, s.network, s.departed, s.is_down,
       s.thread_cpu_ns);
STRUCT(via_region_options, s.domain, s.address, s.length, s.base, s.access);
STRUCT(via_binding, s.key, s.region_key, s.address, s.length, s.base, s.access, s.type);
STRUCT(via_blob, s.bytes);
STRUCT(via_remote_region, s.address, s.length, s.key, s.access);
STRUCT(via_piece, s.address, s.length, s.key);
STRUCT(via_request, s.id, s.op, s.flags, s.pieces, s.piece_count, s.immediate, s.remote_address, s.remote_key,
       s.remote_number, s.operand, s.destination, s.binding, s.compare);
STRUCT(via_receive, s.id, s.pieces, s.piece_count);
STRUCT(via_completion, s.id, s.qp, s.qp_number, s.status, s.op, s.flags, s.length, s.immediate, s.source_number,
       s.time_ns);
STRUCT(via_cq_options, s.depth, s.notifier, s.timestamps, s.context);
STRUCT(via_srq_options, s.depth, s.pieces, s.extended_domain, s.cq, s.context);
STRUCT(via_srq_info, s.number, s.options, s.limit);
STRUCT(via_qp_options, s.type, s.send_cq, s.receive_cq, s.srq, s.send_depth, s.receive_depth, s.send_pieces,
       s.receive_pieces, s.inline_bytes, s.access, s.leaves_completions, s.context, s.reports_no_receive);
STRUCT(via_qp_attr, s.state, s.access, s.remote_address, s.remote_number, s.receive_sequence, s.send_sequence,
       s.retry_count, s.retry_timeout_us, s.rnr_retry_count, s.rnr_delay_us, s.qkey);
STRUCT(via_qp_counters, s.requests_posted, s.requests_completed, s.request_bytes, s.requests_served, s.served_bytes,
       s.retries, s.rnr_retries, s.failures, s.drops);
STRUCT(via_qp_info, s.number, s.options, s.attr, s.counters, s.reason, s.draining);
STRUCT(via_greeting, s.length, s.bytes);
STRUCT(via_name, s.bytes, s.length);
STRUCT(via_listener_options, s.host, s.port, s.max_connections, s.space, s.paused, s.inbox, s.context, s.name);
STRUCT(via_endpoint, s.address, s.port);
STRUCT(via_dial, s.host, s.port, s.own_port, s.greeting, s.greeting_length, s.space, s.patience_ms, s.source, s.name,
       s.own_name);
STRUCT(via_news, s.kind, s.call, s.qp, s.context, s.note);
STRUCT(via_call_side, s.endpoint, s.qp_number, s.sequence);
STRUCT(via_call_info, s.local, s.remote, s.greeting, s.error, s.is_peer_down, s.reason);
STRUCT(via_event, s.kind, s.qp, s.cq, s.srq, s.reason, s.handler, s.op);
STRUCT(via_path_info, s.datagrams_sent, s.datagrams_received, s.resends, s.duplicates, s.acknowledgements_sent,
       s.acknowledgements_received, s.round_trip_ns, s.window_bytes, s.datagram_bytes, s.unprotected);
STRUCT(via_peer_info, s.address, s.slot, s.qps, s.pid, s.error, s.link, s.counters, s.path);
FUNCTION(const char *, via_last_error, void);
FUNCTION(int, via_fail, int, const char *, ...);
FUNCTION(void, via_on_explanation, void (*)(const char *));
FUNCTION(void, via_explain, const char *, ...);
FUNCTION(void, via_explain_as, const char *, const char *, ...);
FUNCTION(void, via_explain_refusals, int);
FUNCTION(int, via_explain_own_refusals, int);
FUNCTION(int, via_address_parse, const char *, struct via_address *);
FUNCTION(const char *, via_address_format, const struct via_address *, char *);
FUNCTION(int, via_nic_open, const struct via_nic_options *, struct via_nic **);
FUNCTION(int, via_nic_close, struct via_nic *);
FUNCTION(int, via_nic_query, struct via_nic *, struct via_nic_info *);
FUNCTION(int, via_nic_yield, struct via_nic *);
FUNCTION(int, via_nic_expect_departures, struct via_nic *);
FUNCTION(int, via_key_create, const char *, char *);
FUNCTION(int, via_domain_create, struct via_nic *, struct via_domain **);
FUNCTION(int, via_domain_destroy, struct via_domain *);
FUNCTION(int, via_region_register, struct via_domain *, void *, size_t, unsigned, struct via_region **);
FUNCTION(int, via_region_create, const struct via_region_options *, struct via_region **);
FUNCTION(int, via_region_change, struct via_region *, const struct via_region_options *);
FUNCTION(int, via_region_deregister, struct via_region *);
FUNCTION(uint32_t, via_region_key, const struct via_region *);
FUNCTION(int, via_window_create, struct via_domain *, enum via_window_type, struct via_window **);
FUNCTION(int, via_window_destroy, struct via_window *);
FUNCTION(uint32_t, via_window_key, const struct via_window *);
FUNCTION(int, via_alloc, struct via_nic *, size_t, void **);
FUNCTION(int, via_free, struct via_nic *, void *);
FUNCTION(int, via_region_export, const struct via_region *, struct via_blob *);
FUNCTION(int, via_region_import, const struct via_blob *, struct via_remote_region *);
FUNCTION(const char *, via_status_text, enum via_status);
FUNCTION(int, via_notifier_create, struct via_nic *, struct via_notifier **);
FUNCTION(int, via_notifier_destroy, struct via_notifier *);
FUNCTION(int, via_notifier_fd, struct via_notifier *);
FUNCTION(int, via_notifier_wait, struct via_notifier *, int, struct via_cq **);
FUNCTION(int, via_cq_create, struct via_nic *, const struct via_cq_options *, struct via_cq **);
FUNCTION(int, via_cq_destroy, struct via_cq *);
FUNCTION(int, via_cq_resize, struct via_cq *, uint32_t);
FUNCTION(void *, via_cq_context, const struct via_cq *);
FUNCTION(int, via_cq_poll, struct via_cq *, struct via_completion *, int);
FUNCTION(int, via_cq_wait, struct via_cq *, struct via_completion *, int, int);
FUNCTION(int, via_cq_arm, struct via_cq *, enum via_arm);
FUNCTION(int, via_srq_create, struct via_domain *, const struct via_srq_options *, struct via_srq **);
FUNCTION(int, via_srq_destroy, struct via_srq *);
FUNCTION(int, via_srq_query, struct via_srq *, struct via_srq_info *);
FUNCTION(void *, via_srq_context, const struct via_srq *);
FUNCTION(int, via_srq_resize, struct via_srq *, uint32_t);
FUNCTION(int, via_srq_arm, struct via_srq *, uint32_t);
FUNCTION(int, via_srq_receive, struct via_srq *, const struct via_receive *, int);
FUNCTION(int, via_qp_create, struct via_domain *, const struct via_qp_options *, struct via_qp **);
FUNCTION(int, via_qp_destroy, struct via_qp *);
FUNCTION(int, via_qp_modify, struct via_qp *, const struct via_qp_attr *, unsigned);
FUNCTION(int, via_qp_query, struct via_qp *, struct via_qp_info *);
FUNCTION(void *, via_qp_context, const struct via_qp *);
FUNCTION(int, via_qp_post, struct via_qp *, const struct via_request *, int);
FUNCTION(int, via_qp_receive, struct via_qp *, const struct via_receive *, int);
FUNCTION(int, via_datagram_addresses, const void *, struct via_address *, struct via_address *);
FUNCTION(int, via_nic_reaches, struct via_nic *, const struct via_address *);
FUNCTION(int, via_qp_join, struct via_qp *, const struct via_address *);
FUNCTION(int, via_qp_leave, struct via_qp *, const struct via_address *);
FUNCTION(int, via_qp_export, struct via_qp *, struct via_blob *);
FUNCTION(int, via_qp_import, struct via_qp *, const struct via_blob *);
FUNCTION(int, via_listener_create, struct via_nic *, const struct via_listener_options *, struct via_listener **);
FUNCTION(int, via_listener_start, struct via_listener *);
FUNCTION(int, via_listener_destroy, struct via_listener *);
FUNCTION(uint16_t, via_listener_port, const struct via_listener *);
FUNCTION(int, via_listener_fd, struct via_listener *);
FUNCTION(int, via_listener_wait, struct via_listener *, int, struct via_call **, struct via_greeting *);
FUNCTION(int, via_call_accept, struct via_call *, struct via_qp *, const void *, size_t);
FUNCTION(int, via_call_reject, struct via_call *, const void *, size_t);
FUNCTION(int, via_qp_dial, struct via_qp *, const struct via_dial *);
FUNCTION(int, via_qp_dial_wait, struct via_qp *, int, struct via_greeting *);
FUNCTION(int, via_qp_dial_fd, struct via_qp *);
FUNCTION(int, via_qp_disconnect, struct via_qp *);
FUNCTION(int, via_inbox_create, struct via_nic *, struct via_inbox **);
FUNCTION(int, via_inbox_destroy, struct via_inbox *);
FUNCTION(int, via_inbox_fd, struct via_inbox *);
FUNCTION(int, via_inbox_wait, struct via_inbox *, int, struct via_news *);
FUNCTION(int, via_listener_move, struct via_listener *, struct via_inbox *);
FUNCTION(int, via_call_move, struct via_call *, struct via_inbox *, void *);
FUNCTION(int, via_call_create, struct via_inbox *, void *, struct via_call **);
FUNCTION(int, via_call_dial, struct via_call *, uint32_t, const struct via_dial *);
FUNCTION(int, via_call_answer, struct via_call *, uint32_t, const void *, size_t);
FUNCTION(int, via_call_confirm, struct via_call *);
FUNCTION(int, via_call_hang_up, struct via_call *, const void *, size_t);
FUNCTION(int, via_call_query, struct via_call *, struct via_call_info *);
FUNCTION(int, via_call_note, struct via_call *, uint64_t);
FUNCTION(int, via_nic_on_event, struct via_nic *, void (*)(const struct via_event *, void *), void *);
FUNCTION(int, via_nic_peers, struct via_nic *, struct via_peer_info *, int);

#include <viaduct/capture.h>

FUNCTION(int, via_capture_start, const char *);

#include <viaduct/check.h>

CONSTANTS(via_memory_change, VIA_MEMORY_FREED, VIA_MEMORY_ALLOCATED, VIA_MEMORY_UNMAPPED);
CONSTANTS(check, VIA_TALLY_RULES);
STRUCT(via_tally, s.findings, s.awaits_traffic, s.has_poisoned, s.fired);
FUNCTION(void, via_check_enable, void (*)(const char *, int));
FUNCTION(void, via_check_memory, enum via_memory_change, const void *, size_t);

#include <viaduct/fault.h>

CONSTANTS(fault, VIA_FAULT_RULES_MAX);
STRUCT(via_fault_info, s.rule, s.seen, s.fired);
FUNCTION(int, via_fault_validate, const char *);
FUNCTION(int, via_fault_set, const char *, uint64_t);
FUNCTION(int, via_fault_query, struct via_fault_info *, int);
FUNCTION(int, via_fault_is_on, void);
FUNCTION(int, via_fault_call, const char *);

#include <viaduct/handler.h>

CONSTANTS(via_sync_op, VIA_SYNC_GET, VIA_SYNC_SET, VIA_SYNC_ADD);
CONSTANTS(via_next, VIA_NEXT_WAIT, VIA_NEXT_AGAIN, VIA_NEXT_FINISH);
CONSTANTS(handler, VIA_ALL_BITS);
STRUCT(via_remote_sync, s.key, s.access);
STRUCT(via_sync_request, s.id, s.op, s.flags, s.remote, s.value, s.result);
STRUCT(via_runner_options, s.pinned, s.core, s.limit_ms);
FUNCTION(int, via_sync_create, struct via_domain *, struct via_sync **);
FUNCTION(int, via_sync_destroy, struct via_sync *);
FUNCTION(int, via_sync_get, struct via_sync *, uint64_t *);
FUNCTION(int, via_sync_set, struct via_sync *, uint64_t);
FUNCTION(int, via_sync_add, struct via_sync *, uint64_t, uint64_t *);
FUNCTION(int, via_sync_wait, struct via_sync *, uint64_t, uint64_t, int);
FUNCTION(int, via_sync_fd, struct via_sync *, uint64_t, uint64_t);
FUNCTION(int, via_sync_export, struct via_sync *, unsigned, struct via_blob *);
FUNCTION(int, via_sync_import, const struct via_blob *, struct via_remote_sync *);
FUNCTION(int, via_sync_post, struct via_qp *, const struct via_sync_request *);
FUNCTION(int, via_runner_create, struct via_nic *, const struct via_runner_options *, struct via_runner **);
FUNCTION(int, via_runner_destroy, struct via_runner *);
FUNCTION(int, via_runner_call, struct via_runner *, uint64_t (*)(void *), void *, int, uint64_t *);
FUNCTION(int, via_handler_create, struct via_runner *, enum via_next (*)(struct via_handler *, void *), void *,
         struct via_handler **);
FUNCTION(int, via_handler_destroy, struct via_handler *);
FUNCTION(int, via_handler_attach, struct via_handler *, struct via_cq *);
FUNCTION(int, via_handler_detach, struct via_handler *, struct via_cq *);
FUNCTION(int, via_handler_await, struct via_handler *, struct via_sync *, uint64_t, uint64_t);
FUNCTION(int, via_handler_wake, struct via_handler *);

#include <viaduct/job.h>

CONSTANTS(job, VIA_JOB_EAGER_BYTES, VIA_JOB_TAG_MAX, VIA_JOB_NAME_MAX);
STRUCT(via_job_message, s.data, s.length, s.source, s.tag);
STRUCT(via_job_options, s.receive, s.place, s.lost, s.context, s.pool_bytes, s.statistics);
STRUCT(via_job_node, s.name, s.address, s.rank_count, s.ranks);
STRUCT(via_job_channel_options, s.rank, s.tag, s.outgoing, s.buffer, s.length, s.done, s.context);
STRUCT(via_job_statistics, s.messages_sent, s.bytes_sent, s.messages_received, s.bytes_received, s.stalls,
       s.credit_bytes, s.connections, s.resends);
FUNCTION(int, via_job_join, const struct via_job_options *, struct via_job **);
FUNCTION(int, via_job_leave, struct via_job *);
FUNCTION(int, via_job_rank, const struct via_job *);
FUNCTION(int, via_job_size, const struct via_job *);
FUNCTION(int, via_job_nodes, const struct via_job *, const struct via_job_node **);
FUNCTION(int, via_job_node_of, const struct via_job *, int);
FUNCTION(int, via_job_send, struct via_job *, int, unsigned, const void *, size_t);
FUNCTION(int, via_job_lend, struct via_job *, int, unsigned, const void *, size_t, void (*)(void *, int), void *);
FUNCTION(int, via_job_broadcast, struct via_job *, unsigned, const void *, size_t);
FUNCTION(int, via_job_poll, struct via_job *);
FUNCTION(int, via_job_wait, struct via_job *, int);
FUNCTION(int, via_job_barrier, struct via_job *);
FUNCTION(int, via_job_drain, struct via_job *);
FUNCTION(int, via_job_all_to_all, struct via_job *, const void *, void *, size_t);
FUNCTION(int, via_job_channel_open, struct via_job *, const struct via_job_channel_options *,
         struct via_job_channel **);
FUNCTION(int, via_job_channel_put, struct via_job_channel *);
FUNCTION(int, via_job_channel_ready, struct via_job_channel *);
FUNCTION(int, via_job_channel_close, struct via_job_channel *);
FUNCTION(int, via_job_query, struct via_job *, int, struct via_job_statistics *);
FUNCTION(int, via_job_print, struct via_job *, FILE *);

#include <viaduct/status.h>

CONSTANTS(via_wait, VIA_WAIT_NOTHING, VIA_WAIT_RECEIVE, VIA_WAIT_PEER_READY, VIA_WAIT_PEER_WRONG, VIA_WAIT_PEER_GONE,
          VIA_WAIT_CHANNEL, VIA_WAIT_RESPONSE, VIA_WAIT_MESSAGE, VIA_WAIT_ANSWER, VIA_WAIT_RESUME, VIA_WAIT_POLL,
          VIA_WAIT_SIGNAL);
STRUCT(via_qp_rates, s.requests, s.request_bytes, s.served, s.served_bytes);
STRUCT(via_peer_status, s.info, s.reason, s.is_stopped, s.sent_rate, s.received_rate, s.direct_rate);
STRUCT(via_qp_status, s.number, s.remote_number, s.type, s.state, s.peer, s.send_depth, s.sends, s.unpolled,
       s.receive_depth, s.receives, s.counters, s.rates, s.reason, s.wait, s.waited_ms, s.waits_for);
STRUCT(via_nic_status, s.id, s.pid, s.name, s.is_stopped, s.is_idle, s.is_torn, s.is_down, s.time_ns, s.host_id,
       s.address, s.slot, s.regions, s.cqs, s.peer_count, s.qp_count, s.peers, s.qps);
STRUCT(via_survey, s.nic_count, s.nics);
FUNCTION(int, via_survey_take, const struct via_survey *, struct via_survey **);
FUNCTION(void, via_survey_free, struct via_survey *);

#include <viaduct/stream.h>

CONSTANTS(via_stream_state, VIA_STREAM_CONNECTED, VIA_STREAM_DISCONNECTED, VIA_STREAM_CLOSED);
CONSTANTS(via_frame_outcome, VIA_FRAME_DELIVERED, VIA_FRAME_LATE, VIA_FRAME_FAILED);
CONSTANTS(stream, VIA_FRAME_BYTES_MAX, VIA_FRAME_PARTS_MAX, VIA_FRAME_SMALL_BYTES, VIA_FORMAT_BYTES_MAX,
          VIA_STREAMS_MAX, VIA_RECEIVERS_MAX);
STRUCT(via_stream_change, s.state, s.sender, s.receiver, s.destination, s.error, s.reason);
STRUCT(via_stream_figures, s.elapsed_ns, s.frames, s.bytes, s.late, s.failed, s.p50_ns, s.p90_ns, s.p99_ns, s.max_ns,
       s.reconnections, s.load);
STRUCT(via_stream_statistics, s.interval, s.total, s.connected);
STRUCT(via_frame, s.parts, s.part_count, s.stream, s.timestamp_ns, s.user_data, s.deadline_us, s.destinations,
       s.context);
STRUCT(via_frame_result, s.sender, s.context, s.outcome, s.late, s.failed, s.unsure, s.error, s.reason, s.latency_ns);
STRUCT(via_destination, s.host, s.port);
STRUCT(via_sender_options, s.destinations, s.destination_count, s.depth, s.on_frame, s.on_state, s.context, s.nic);
STRUCT(via_receiver_options, s.host, s.port, s.memory_bytes, s.depth, s.delay_ms, s.on_state, s.context, s.nic);
STRUCT(via_received_frame, s.data, s.length, s.stream, s.timestamp_ns, s.user_data, s.sequence, s.missed, s.format,
       s.format_length);
FUNCTION(int, via_sender_open, const struct via_sender_options *, struct via_sender **);
FUNCTION(int, via_sender_close, struct via_sender *);
FUNCTION(int, via_sender_set_format, struct via_sender *, uint16_t, const void *, size_t);
FUNCTION(int, via_sender_submit, struct via_sender *, const struct via_frame *);
FUNCTION(int, via_sender_drain, struct via_sender *, int);
FUNCTION(int, via_sender_statistics, struct via_sender *, uint32_t, struct via_stream_statistics *);
FUNCTION(int, via_receiver_open, const struct via_receiver_options *, struct via_receiver **);
FUNCTION(int, via_receiver_close, struct via_receiver *);
FUNCTION(uint16_t, via_receiver_port, const struct via_receiver *);
FUNCTION(int, via_receiver_fd, struct via_receiver *);
FUNCTION(int, via_receiver_wait, struct via_receiver *, int, const struct via_received_frame **);
FUNCTION(int, via_receiver_release, struct via_receiver *, const struct via_received_frame *);
FUNCTION(int, via_receiver_statistics, struct via_receiver *, struct via_stream_statistics *);

#include <vipl.h>

CONSTANTS(VIP_RETURN, VIP_SUCCESS, VIP_NOT_DONE, VIP_INVALID_PARAMETER, VIP_ERROR_RESOURCE, VIP_TIMEOUT, VIP_REJECT,
          VIP_INVALID_RELIABILITY_LEVEL, VIP_INVALID_MTU, VIP_INVALID_QOS, VIP_INVALID_PTAG, VIP_INVALID_RDMAREAD,
          VIP_DESCRIPTOR_ERROR, VIP_INVALID_STATE, VIP_ERROR_NAMESERVICE, VIP_NO_MATCH, VIP_NOT_REACHABLE,
          VIP_ERROR_NOT_SUPPORTED, VIP_ERROR);
CONSTANTS(VIP_VI_STATE, VIP_STATE_IDLE, VIP_STATE_CONNECTED, VIP_STATE_CONNECT_PENDING, VIP_STATE_ERROR);
CONSTANTS(VIP_RESOURCE_CODE, VIP_RESOURCE_NIC, VIP_RESOURCE_VI, VIP_RESOURCE_CQ, VIP_RESOURCE_DESCRIPTOR);
CONSTANTS(VIP_ERROR_CODE, VIP_ERROR_POST_DESC, VIP_ERROR_CONN_LOST, VIP_ERROR_RECVQ_EMPTY, VIP_ERROR_VI_OVERRUN,
          VIP_ERROR_RDMAW_PROT, VIP_ERROR_RDMAW_DATA, VIP_ERROR_RDMAW_ABORT, VIP_ERROR_RDMAR_PROT, VIP_ERROR_COMP_PROT,
          VIP_ERROR_RDMA_TRANSPORT, VIP_ERROR_CATASTROPHIC);
CONSTANTS(vipl, VIP_TRUE, VIP_FALSE, VIP_INFINITE, VIP_SERVICE_UNRELIABLE, VIP_SERVICE_RELIABLE_DELIVERY,
          VIP_SERVICE_RELIABLE_RECEPTION, VIP_DESCRIPTOR_ALIGNMENT, VIP_CONTROL_OP_SENDRECV, VIP_CONTROL_OP_RDMAWRITE,
          VIP_CONTROL_OP_RDMAREAD, VIP_CONTROL_OP_RESERVED, VIP_CONTROL_OP_MASK, VIP_CONTROL_IMMEDIATE,
          VIP_CONTROL_QFENCE, VIP_CONTROL_RESERVED, VIP_STATUS_DONE, VIP_STATUS_FORMAT_ERROR,
          VIP_STATUS_PROTECTION_ERROR, VIP_STATUS_LENGTH_ERROR, VIP_STATUS_PARTIAL_ERROR, VIP_STATUS_DESC_FLUSHED_ERROR,
          VIP_STATUS_TRANSPORT_ERROR, VIP_STATUS_RDMA_PROT_ERROR, VIP_STATUS_REMOTE_DESC_ERROR, VIP_STATUS_ERROR_MASK,
          VIP_STATUS_OP_SEND, VIP_STATUS_OP_RECEIVE, VIP_STATUS_OP_RDMA_WRITE, VIP_STATUS_OP_REMOTE_RDMA_WRITE,
          VIP_STATUS_OP_RDMA_READ, VIP_STATUS_OP_MASK, VIP_STATUS_IMMEDIATE, VIP_STATUS_RESERVED,
          VIP_SMI_AUTODISCOVERY);
MEMBERS(VIP_PVOID64, s.AddressBits, s.Address, s.Descriptor);
MEMBERS(VIP_CONTROL_SEGMENT, s.Next, s.NextHandle, s.SegCount, s.Control, s.Reserved, s.ImmediateData, s.Length,
        s.Status);
MEMBERS(VIP_ADDRESS_SEGMENT, s.Data, s.Handle, s.Reserved);
MEMBERS(VIP_DATA_SEGMENT, s.Data, s.Handle, s.Length);
MEMBERS(VIP_DESCRIPTOR_SEGMENT, s.Remote, s.Local);
MEMBERS(VIP_DESCRIPTOR, s.CS, s.DS);
MEMBERS(VIP_NET_ADDRESS, s.HostAddressLen, s.DiscriminatorLen, s.HostAddress);
MEMBERS(VIP_NIC_ATTRIBUTES, s.Name, s.HardwareVersion, s.ProviderVersion, s.NicAddressLen, s.LocalNicAddress,
        s.ThreadSafe, s.MaxDiscriminatorLen, s.MaxRegisterBytes, s.MaxRegisterRegions, s.MaxRegisterBlockBytes, s.MaxVI,
        s.MaxDescriptorsPerQueue, s.MaxSegmentsPerDesc, s.MaxCQ, s.MaxCQEntries, s.MaxTransferSize, s.NativeMTU,
        s.MaxPtags, s.ReliabilityLevelSupport, s.RDMAReadSupport);
MEMBERS(VIP_VI_ATTRIBUTES, s.ReliabilityLevel, s.MaxTransferSize, s.QoS, s.Ptag, s.EnableRdmaWrite, s.EnableRdmaRead);
MEMBERS(VIP_MEM_ATTRIBUTES, s.Ptag, s.EnableRdmaWrite, s.EnableRdmaRead);
MEMBERS(VIP_AUTODISCOVERY_LIST, s.NumberOfHops, s.ADAddrArray, s.NumAdAddrs);
MEMBERS(VIP_ERROR_DESCRIPTOR, s.NicHandle, s.ViHandle, s.CQHandle, s.DescriptorPtr, s.OpCode, s.ResourceCode,
        s.ErrorCode);
FUNCTION(VIP_RETURN, VipOpenNic, const VIP_CHAR *, VIP_NIC_HANDLE *);
FUNCTION(VIP_RETURN, VipCloseNic, VIP_NIC_HANDLE);
FUNCTION(VIP_RETURN, VipQueryNic, VIP_NIC_HANDLE, VIP_NIC_ATTRIBUTES *);
FUNCTION(VIP_RETURN, VipQuerySystemManagementInfo, VIP_NIC_HANDLE, VIP_ULONG, VIP_PVOID);
FUNCTION(VIP_RETURN, VipErrorCallback, VIP_NIC_HANDLE, VIP_PVOID, VIP_ERROR_HANDLER);
FUNCTION(VIP_RETURN, VipCreatePtag, VIP_NIC_HANDLE, VIP_PROTECTION_HANDLE *);
FUNCTION(VIP_RETURN, VipDestroyPtag, VIP_NIC_HANDLE, VIP_PROTECTION_HANDLE);
FUNCTION(VIP_RETURN, VipRegisterMem, VIP_NIC_HANDLE, VIP_PVOID, VIP_ULONG, VIP_MEM_ATTRIBUTES *, VIP_MEM_HANDLE *);
FUNCTION(VIP_RETURN, VipDeregisterMem, VIP_NIC_HANDLE, VIP_PVOID, VIP_MEM_HANDLE);
FUNCTION(VIP_RETURN, VipQueryMem, VIP_NIC_HANDLE, VIP_PVOID, VIP_MEM_HANDLE, VIP_MEM_ATTRIBUTES *);
FUNCTION(VIP_RETURN, VipSetMemAttributes, VIP_NIC_HANDLE, VIP_PVOID, VIP_MEM_HANDLE, VIP_MEM_ATTRIBUTES *);
FUNCTION(VIP_RETURN, VipCreateVi, VIP_NIC_HANDLE, VIP_VI_ATTRIBUTES *, VIP_CQ_HANDLE, VIP_CQ_HANDLE, VIP_VI_HANDLE *);
FUNCTION(VIP_RETURN, VipDestroyVi, VIP_VI_HANDLE);
FUNCTION(VIP_RETURN, VipQueryVi, VIP_VI_HANDLE, VIP_VI_STATE *, VIP_VI_ATTRIBUTES *, VIP_BOOLEAN *, VIP_BOOLEAN *);
FUNCTION(VIP_RETURN, VipSetViAttributes, VIP_VI_HANDLE, VIP_VI_ATTRIBUTES *);
FUNCTION(VIP_RETURN, VipConnectWait, VIP_NIC_HANDLE, VIP_NET_ADDRESS *, VIP_ULONG, VIP_NET_ADDRESS *,
         VIP_VI_ATTRIBUTES *, VIP_CONN_HANDLE *);
FUNCTION(VIP_RETURN, VipConnectAccept, VIP_CONN_HANDLE, VIP_VI_HANDLE);
FUNCTION(VIP_RETURN, VipConnectReject, VIP_CONN_HANDLE);
FUNCTION(VIP_RETURN, VipConnectRequest, VIP_VI_HANDLE, VIP_NET_ADDRESS *, VIP_NET_ADDRESS *, VIP_ULONG,
         VIP_VI_ATTRIBUTES *);
FUNCTION(VIP_RETURN, VipConnectPeerRequest, VIP_VI_HANDLE, VIP_NET_ADDRESS *, VIP_NET_ADDRESS *, VIP_ULONG);
FUNCTION(VIP_RETURN, VipConnectPeerDone, VIP_VI_HANDLE, VIP_VI_ATTRIBUTES *);
FUNCTION(VIP_RETURN, VipConnectPeerWait, VIP_VI_HANDLE, VIP_VI_ATTRIBUTES *);
FUNCTION(VIP_RETURN, VipDisconnect, VIP_VI_HANDLE);
FUNCTION(VIP_RETURN, VipPostSend, VIP_VI_HANDLE, VIP_DESCRIPTOR *, VIP_MEM_HANDLE);
FUNCTION(VIP_RETURN, VipPostRecv, VIP_VI_HANDLE, VIP_DESCRIPTOR *, VIP_MEM_HANDLE);
FUNCTION(VIP_RETURN, VipSendDone, VIP_VI_HANDLE, VIP_DESCRIPTOR **);
FUNCTION(VIP_RETURN, VipRecvDone, VIP_VI_HANDLE, VIP_DESCRIPTOR **);
FUNCTION(VIP_RETURN, VipSendWait, VIP_VI_HANDLE, VIP_ULONG, VIP_DESCRIPTOR **);
FUNCTION(VIP_RETURN, VipRecvWait, VIP_VI_HANDLE, VIP_ULONG, VIP_DESCRIPTOR **);
FUNCTION(VIP_RETURN, VipSendNotify, VIP_VI_HANDLE, VIP_PVOID, VIP_VI_CALLBACK);
FUNCTION(VIP_RETURN, VipRecvNotify, VIP_VI_HANDLE, VIP_PVOID, VIP_VI_CALLBACK);
FUNCTION(VIP_RETURN, VipCreateCQ, VIP_NIC_HANDLE, VIP_ULONG, VIP_CQ_HANDLE *);
FUNCTION(VIP_RETURN, VipResizeCQ, VIP_CQ_HANDLE, VIP_ULONG);
FUNCTION(VIP_RETURN, VipDestroyCQ, VIP_CQ_HANDLE);
FUNCTION(VIP_RETURN, VipCQDone, VIP_CQ_HANDLE, VIP_VI_HANDLE *, VIP_BOOLEAN *);
FUNCTION(VIP_RETURN, VipCQWait, VIP_CQ_HANDLE, VIP_ULONG, VIP_VI_HANDLE *, VIP_BOOLEAN *);
FUNCTION(VIP_RETURN, VipCQNotify, VIP_CQ_HANDLE, VIP_PVOID, VIP_CQ_CALLBACK);
FUNCTION(VIP_RETURN, VipNSInit, VIP_NIC_HANDLE, VIP_PVOID);
FUNCTION(VIP_RETURN, VipNSGetHostByName, VIP_NIC_HANDLE, VIP_CHAR *, VIP_NET_ADDRESS *, VIP_ULONG);
FUNCTION(VIP_RETURN, VipNSGetHostByAddr, VIP_NIC_HANDLE, VIP_NET_ADDRESS *, VIP_CHAR *, VIP_ULONG *);
FUNCTION(VIP_RETURN, VipNSShutdown, VIP_NIC_HANDLE);

int main(void)
{
    return 0;
}
