/* Programs are compiled against these sizes and offsets, so no line here may change. A new member takes its room from
 * the front of `reserved`, and gets a new line. The test is that this file compiles. */
#include <viaduct.h>
#include <viaduct/check.h>
#include <viaduct/fault.h>
#include <viaduct/handler.h>
#include <viaduct/job.h>
#include <viaduct/media.h>
#include <viaduct/status.h>
#include <viaduct/stream.h>

#define SIZE(type, bytes) _Static_assert(sizeof(struct type) == (bytes), #type " has changed its size")
#define AT(type, member, offset)                                                                                       \
    _Static_assert(offsetof(struct type, member) == (offset), #type "." #member " has moved")

/* ---- These grow, out of `reserved`. ---- */

SIZE(via_nic_options, 128);
AT(via_nic_options, address, 0);
AT(via_nic_options, key_file, 8);
AT(via_nic_options, unprotected, 16);
AT(via_nic_options, peer_timeout_ms, 20);
AT(via_nic_options, ports, 24);
AT(via_nic_options, advertise, 32);
AT(via_nic_options, key, 40);
AT(via_nic_options, fabric, 48);
AT(via_nic_options, host_only, 56);
AT(via_nic_options, devices, 64);
AT(via_nic_options, card, 72);

SIZE(via_device_options, 48);
AT(via_device_options, name, 0);
AT(via_device_options, address, 8);
AT(via_device_options, embeds_ipv4, 16);

SIZE(via_device_info, 1224);
AT(via_device_info, gids, 0);
AT(via_device_info, is_down, 1152);
AT(via_device_info, has_failed, 1156);
AT(via_device_info, interface_mtu, 1160);

SIZE(via_cq_options, 64);
AT(via_cq_options, depth, 0);
AT(via_cq_options, notifier, 8);
AT(via_cq_options, timestamps, 16);
AT(via_cq_options, context, 24);

SIZE(via_qp_options, 160);
AT(via_qp_options, type, 0);
AT(via_qp_options, send_cq, 8);
AT(via_qp_options, receive_cq, 16);
AT(via_qp_options, srq, 24);
AT(via_qp_options, send_depth, 32);
AT(via_qp_options, receive_depth, 36);
AT(via_qp_options, send_pieces, 40);
AT(via_qp_options, receive_pieces, 44);
AT(via_qp_options, inline_bytes, 48);
AT(via_qp_options, access, 52);
AT(via_qp_options, leaves_completions, 56);
AT(via_qp_options, context, 64);
AT(via_qp_options, reports_no_receive, 72);
AT(via_qp_options, fails_as_card, 76);
AT(via_qp_options, device, 80);
AT(via_qp_options, message_bytes, 88);
AT(via_qp_options, features, 96);

SIZE(via_listener_options, 88);
AT(via_listener_options, host, 0);
AT(via_listener_options, port, 8);
AT(via_listener_options, max_connections, 12);
AT(via_listener_options, space, 16);
AT(via_listener_options, paused, 20);
AT(via_listener_options, inbox, 24);
AT(via_listener_options, context, 32);
AT(via_listener_options, name, 40);

SIZE(via_dial, 128);
AT(via_dial, host, 0);
AT(via_dial, port, 8);
AT(via_dial, own_port, 10);
AT(via_dial, greeting, 16);
AT(via_dial, greeting_length, 24);
AT(via_dial, space, 32);
AT(via_dial, patience_ms, 36);
AT(via_dial, source, 40);
AT(via_dial, name, 64);
AT(via_dial, own_name, 80);
AT(via_dial, has_params, 96);

SIZE(via_news, 56);
AT(via_news, kind, 0);
AT(via_news, call, 8);
AT(via_news, qp, 16);
AT(via_news, context, 24);
AT(via_news, note, 32);

SIZE(via_event, 88);
AT(via_event, kind, 0);
AT(via_event, qp, 8);
AT(via_event, cq, 16);
AT(via_event, srq, 24);
AT(via_event, reason, 32);
AT(via_event, handler, 40);
AT(via_event, op, 48);

SIZE(via_fault_info, 40);
AT(via_fault_info, rule, 0);
AT(via_fault_info, seen, 8);
AT(via_fault_info, fired, 16);

SIZE(via_runner_options, 48);
AT(via_runner_options, pinned, 0);
AT(via_runner_options, core, 4);
AT(via_runner_options, limit_ms, 8);

SIZE(via_job_options, 112);
AT(via_job_options, receive, 0);
AT(via_job_options, place, 8);
AT(via_job_options, lost, 16);
AT(via_job_options, context, 24);
AT(via_job_options, pool_bytes, 32);
AT(via_job_options, statistics, 40);

SIZE(via_job_node, 136);
AT(via_job_node, name, 0);
AT(via_job_node, address, 72);
AT(via_job_node, rank_count, 88);
AT(via_job_node, ranks, 96);

SIZE(via_job_channel_options, 80);
AT(via_job_channel_options, rank, 0);
AT(via_job_channel_options, tag, 4);
AT(via_job_channel_options, outgoing, 8);
AT(via_job_channel_options, buffer, 16);
AT(via_job_channel_options, length, 24);
AT(via_job_channel_options, done, 32);
AT(via_job_channel_options, context, 40);

SIZE(via_job_statistics, 96);
AT(via_job_statistics, messages_sent, 0);
AT(via_job_statistics, bytes_sent, 8);
AT(via_job_statistics, messages_received, 16);
AT(via_job_statistics, bytes_received, 24);
AT(via_job_statistics, stalls, 32);
AT(via_job_statistics, credit_bytes, 40);
AT(via_job_statistics, connections, 48);
AT(via_job_statistics, resends, 56);

SIZE(via_call_info, 368);
AT(via_call_info, local, 0);
AT(via_call_info, remote, 28);
AT(via_call_info, greeting, 56);
AT(via_call_info, error, 316);
AT(via_call_info, is_peer_down, 320);
AT(via_call_info, reason, 328);
AT(via_call_info, stage, 336);

SIZE(via_region_options, 72);
AT(via_region_options, domain, 0);
AT(via_region_options, address, 8);
AT(via_region_options, length, 16);
AT(via_region_options, base, 24);
AT(via_region_options, access, 32);

SIZE(via_limits, 88);
AT(via_limits, qps, 0);
AT(via_limits, cqs, 4);
AT(via_limits, srqs, 8);
AT(via_limits, domains, 12);
AT(via_limits, regions, 16);
AT(via_limits, windows, 20);
AT(via_limits, queue_depth, 24);
AT(via_limits, cq_depth, 28);
AT(via_limits, pieces, 32);
AT(via_limits, inline_bytes, 36);
AT(via_limits, message_bytes, 40);
AT(via_limits, datagram_bytes, 44);
AT(via_limits, nics_per_host, 48);

SIZE(via_network_info, 320);
AT(via_network_info, key_file, 0);
AT(via_network_info, key_fingerprint, 256);
AT(via_network_info, cipher, 264);
AT(via_network_info, buffer_bytes, 272);
AT(via_network_info, port, 276);
AT(via_network_info, fabric, 280);

SIZE(via_peer_counters, 88);
AT(via_peer_counters, packets_sent, 0);
AT(via_peer_counters, bytes_sent, 8);
AT(via_peer_counters, packets_received, 16);
AT(via_peer_counters, bytes_received, 24);
AT(via_peer_counters, direct_accesses, 32);
AT(via_peer_counters, direct_bytes, 40);
AT(via_peer_counters, doorbells, 48);

SIZE(via_nic_info, 1760);
AT(via_nic_info, limits, 0);
AT(via_nic_info, host_id, 88);
AT(via_nic_info, address, 96);
AT(via_nic_info, addresses, 112);
AT(via_nic_info, address_count, 1264);
AT(via_nic_info, network, 1272);
AT(via_nic_info, departed, 1592);
AT(via_nic_info, is_down, 1680);
AT(via_nic_info, thread_cpu_ns, 1688);

SIZE(via_path_info, 104);
AT(via_path_info, datagrams_sent, 0);
AT(via_path_info, datagrams_received, 8);
AT(via_path_info, resends, 16);
AT(via_path_info, duplicates, 24);
AT(via_path_info, acknowledgements_sent, 32);
AT(via_path_info, acknowledgements_received, 40);
AT(via_path_info, round_trip_ns, 48);
AT(via_path_info, window_bytes, 56);
AT(via_path_info, datagram_bytes, 64);
AT(via_path_info, unprotected, 68);

SIZE(via_peer_info, 264);
AT(via_peer_info, address, 0);
AT(via_peer_info, slot, 16);
AT(via_peer_info, qps, 20);
AT(via_peer_info, pid, 24);
AT(via_peer_info, error, 28);
AT(via_peer_info, link, 32);
AT(via_peer_info, counters, 40);
AT(via_peer_info, path, 128);

SIZE(via_qp_attr, 72);
AT(via_qp_attr, state, 0);
AT(via_qp_attr, access, 4);
AT(via_qp_attr, remote_address, 8);
AT(via_qp_attr, remote_number, 24);
AT(via_qp_attr, receive_sequence, 28);
AT(via_qp_attr, send_sequence, 32);
AT(via_qp_attr, retry_count, 36);
AT(via_qp_attr, retry_timeout_us, 40);
AT(via_qp_attr, rnr_retry_count, 44);
AT(via_qp_attr, rnr_delay_us, 48);
AT(via_qp_attr, qkey, 52);
AT(via_qp_attr, path_mtu, 60);
AT(via_qp_attr, read_depth, 62);
AT(via_qp_attr, served_read_depth, 63);
AT(via_qp_attr, traffic_class, 64);

SIZE(via_qp_counters, 88);
AT(via_qp_counters, requests_posted, 0);
AT(via_qp_counters, requests_completed, 8);
AT(via_qp_counters, request_bytes, 16);
AT(via_qp_counters, requests_served, 24);
AT(via_qp_counters, served_bytes, 32);
AT(via_qp_counters, retries, 40);
AT(via_qp_counters, rnr_retries, 48);
AT(via_qp_counters, failures, 56);
AT(via_qp_counters, drops, 64);

SIZE(via_qp_info, 376);
AT(via_qp_info, number, 0);
AT(via_qp_info, options, 8);
AT(via_qp_info, attr, 168);
AT(via_qp_info, counters, 240);
AT(via_qp_info, reason, 328);
AT(via_qp_info, draining, 336);
AT(via_qp_info, has_send_error, 340);
AT(via_qp_info, next_send_sequence, 344);
AT(via_qp_info, next_receive_sequence, 348);

SIZE(via_srq_options, 64);
AT(via_srq_options, depth, 0);
AT(via_srq_options, pieces, 4);
AT(via_srq_options, extended_domain, 8);
AT(via_srq_options, cq, 16);
AT(via_srq_options, context, 24);

SIZE(via_srq_info, 112);
AT(via_srq_info, number, 0);
AT(via_srq_info, options, 8);
AT(via_srq_info, limit, 72);

SIZE(via_qp_rates, 48);
AT(via_qp_rates, requests, 0);
AT(via_qp_rates, request_bytes, 8);
AT(via_qp_rates, served, 16);
AT(via_qp_rates, served_bytes, 24);

SIZE(via_peer_status, 336);
AT(via_peer_status, info, 0);
AT(via_peer_status, reason, 264);
AT(via_peer_status, is_stopped, 272);
AT(via_peer_status, sent_rate, 280);
AT(via_peer_status, received_rate, 288);
AT(via_peer_status, direct_rate, 296);

SIZE(via_qp_status, 240);
AT(via_qp_status, number, 0);
AT(via_qp_status, remote_number, 4);
AT(via_qp_status, type, 8);
AT(via_qp_status, state, 12);
AT(via_qp_status, peer, 16);
AT(via_qp_status, send_depth, 24);
AT(via_qp_status, sends, 28);
AT(via_qp_status, unpolled, 32);
AT(via_qp_status, receive_depth, 36);
AT(via_qp_status, receives, 40);
AT(via_qp_status, counters, 48);
AT(via_qp_status, rates, 136);
AT(via_qp_status, reason, 184);
AT(via_qp_status, wait, 192);
AT(via_qp_status, waited_ms, 196);
AT(via_qp_status, waits_for, 200);

SIZE(via_port_counters, 64);
AT(via_port_counters, packets_sent, 0);
AT(via_port_counters, bytes_sent, 8);
AT(via_port_counters, packets_received, 16);
AT(via_port_counters, bytes_received, 24);
AT(via_port_counters, rnr_retries, 32);

SIZE(via_nic_status, 184);
AT(via_nic_status, id, 0);
AT(via_nic_status, pid, 8);
AT(via_nic_status, name, 12);
AT(via_nic_status, is_stopped, 28);
AT(via_nic_status, is_idle, 32);
AT(via_nic_status, is_torn, 36);
AT(via_nic_status, is_down, 40);
AT(via_nic_status, time_ns, 48);
AT(via_nic_status, host_id, 56);
AT(via_nic_status, address, 64);
AT(via_nic_status, slot, 80);
AT(via_nic_status, regions, 84);
AT(via_nic_status, cqs, 88);
AT(via_nic_status, peer_count, 92);
AT(via_nic_status, qp_count, 96);
AT(via_nic_status, peers, 104);
AT(via_nic_status, qps, 112);
AT(via_nic_status, ports, 120);
AT(via_nic_status, queues, 128);
AT(via_nic_status, waits_in, 136);
AT(via_nic_status, queue_count, 144);
AT(via_nic_status, waited_ms, 148);
AT(via_nic_status, rank, 152);
AT(via_nic_status, ranks, 156);

SIZE(via_cq_status, 48);
AT(via_cq_status, number, 0);
AT(via_cq_status, depth, 4);
AT(via_cq_status, completions, 8);
AT(via_cq_status, notifications, 12);
AT(via_cq_status, has_notifier, 16);
AT(via_cq_status, arming, 20);
AT(via_cq_status, qp_number, 24);
AT(via_cq_status, stranded_ms, 28);

SIZE(via_survey, 48);
AT(via_survey, nic_count, 0);
AT(via_survey, nics, 8);

SIZE(via_stream_change, 56);
AT(via_stream_change, state, 0);
AT(via_stream_change, sender, 8);
AT(via_stream_change, receiver, 16);
AT(via_stream_change, destination, 24);
AT(via_stream_change, error, 28);
AT(via_stream_change, reason, 32);
AT(via_stream_change, source, 40);

SIZE(via_stream_figures, 120);
AT(via_stream_figures, elapsed_ns, 0);
AT(via_stream_figures, frames, 8);
AT(via_stream_figures, bytes, 16);
AT(via_stream_figures, late, 24);
AT(via_stream_figures, failed, 32);
AT(via_stream_figures, p50_ns, 40);
AT(via_stream_figures, p90_ns, 48);
AT(via_stream_figures, p99_ns, 56);
AT(via_stream_figures, max_ns, 64);
AT(via_stream_figures, reconnections, 72);
AT(via_stream_figures, load, 80);

SIZE(via_stream_statistics, 280);
AT(via_stream_statistics, interval, 0);
AT(via_stream_statistics, total, 120);
AT(via_stream_statistics, connected, 240);

SIZE(via_sender_options, 232);
AT(via_sender_options, destinations, 0);
AT(via_sender_options, destination_count, 8);
AT(via_sender_options, depth, 12);
AT(via_sender_options, on_frame, 16);
AT(via_sender_options, on_state, 24);
AT(via_sender_options, context, 32);
AT(via_sender_options, nic, 40);

SIZE(via_receiver_options, 240);
AT(via_receiver_options, host, 0);
AT(via_receiver_options, port, 8);
AT(via_receiver_options, memory_bytes, 16);
AT(via_receiver_options, depth, 24);
AT(via_receiver_options, delay_ms, 28);
AT(via_receiver_options, on_state, 32);
AT(via_receiver_options, context, 40);
AT(via_receiver_options, nic, 48);
AT(via_receiver_options, buffers, 176);
AT(via_receiver_options, buffer_count, 184);
AT(via_receiver_options, senders, 188);

SIZE(via_media, 360);
AT(via_media, kind, 0);
AT(via_media, rate, 4);
AT(via_media, rate_divisor, 8);
AT(via_media, depth, 12);
AT(via_media, width, 16);
AT(via_media, height, 20);
AT(via_media, sampling, 24);
AT(via_media, colorimetry, 40);
AT(via_media, tcs, 56);
AT(via_media, range, 72);
AT(via_media, par_width, 88);
AT(via_media, par_height, 92);
AT(via_media, is_float, 96);
AT(via_media, interlace, 100);
AT(via_media, segmented, 104);
AT(via_media, channels, 108);
AT(via_media, channel_order, 112);
AT(via_media, language, 208);
AT(via_media, vpid_code, 224);
AT(via_media, did_sdid, 228);

/* ---- These have no room to grow. ---- */

SIZE(via_address, 16);
AT(via_address, bytes, 0);

SIZE(via_blob, 48);
AT(via_blob, bytes, 0);

SIZE(via_remote_region, 24);
AT(via_remote_region, address, 0);
AT(via_remote_region, length, 8);
AT(via_remote_region, key, 16);
AT(via_remote_region, access, 20);

SIZE(via_piece, 16);
AT(via_piece, address, 0);
AT(via_piece, length, 8);
AT(via_piece, key, 12);

SIZE(via_request, 64);
AT(via_request, id, 0);
AT(via_request, op, 8);
AT(via_request, flags, 12);
AT(via_request, pieces, 16);
AT(via_request, piece_count, 24);
AT(via_request, immediate, 28);
AT(via_request, remote_address, 32);
AT(via_request, remote_key, 40);
AT(via_request, remote_number, 44);
AT(via_request, operand, 48);
AT(via_request, destination, 48);
AT(via_request, path, 48);
AT(via_request, binding, 48);
AT(via_request, compare, 56);

SIZE(via_receive, 24);
AT(via_receive, id, 0);
AT(via_receive, pieces, 8);
AT(via_receive, piece_count, 16);

SIZE(via_completion, 56);
AT(via_completion, id, 0);
AT(via_completion, qp, 8);
AT(via_completion, qp_number, 16);
AT(via_completion, status, 20);
AT(via_completion, op, 24);
AT(via_completion, flags, 28);
AT(via_completion, length, 32);
AT(via_completion, immediate, 36);
AT(via_completion, source_number, 40);
AT(via_completion, source_lid, 44);
AT(via_completion, service_level, 46);
AT(via_completion, time_ns, 48);

SIZE(via_shared_qp, 512);
AT(via_shared_qp, words, 0);
AT(via_shared_qp, note, 256);

SIZE(via_path, 28);
AT(via_path, destination, 0);
AT(via_path, flow_label, 16);
AT(via_path, source_lid, 20);
AT(via_path, traffic_class, 22);
AT(via_path, hop_limit, 23);
AT(via_path, service_level, 24);
AT(via_path, gid_index, 25);
AT(via_path, header_kind, 26);

SIZE(via_greeting, 260);
AT(via_greeting, length, 0);
AT(via_greeting, bytes, 4);

SIZE(via_name, 16);
AT(via_name, bytes, 0);
AT(via_name, length, 8);

SIZE(via_endpoint, 18);
AT(via_endpoint, address, 0);
AT(via_endpoint, port, 16);

SIZE(via_tally, 5208);
AT(via_tally, findings, 0);
AT(via_tally, awaits_traffic, 8);
AT(via_tally, has_poisoned, 16);
AT(via_tally, fired, 24);
AT(via_tally, warnings, 536);
AT(via_tally, last_liberty, 544);
AT(via_tally, liberties, 552);
AT(via_tally, unfinished, 560);
AT(via_tally, explanations, 568);
AT(via_tally, clues, 600);

SIZE(via_clue, 384);
AT(via_clue, key, 0);
AT(via_clue, order, 8);
AT(via_clue, text, 16);

SIZE(via_pending_error, 12);
AT(via_pending_error, stands, 0);
AT(via_pending_error, text_bytes, 4);
AT(via_pending_error, json_bytes, 8);

SIZE(via_liberty_info, 16);
AT(via_liberty_info, name, 0);
AT(via_liberty_info, effect, 8);

SIZE(via_remote_sync, 8);
AT(via_remote_sync, key, 0);
AT(via_remote_sync, access, 4);

SIZE(via_sync_request, 40);
AT(via_sync_request, id, 0);
AT(via_sync_request, op, 8);
AT(via_sync_request, flags, 12);
AT(via_sync_request, remote, 16);
AT(via_sync_request, value, 24);
AT(via_sync_request, result, 32);

SIZE(via_job_message, 24);
AT(via_job_message, data, 0);
AT(via_job_message, length, 8);
AT(via_job_message, source, 16);
AT(via_job_message, tag, 20);

SIZE(via_word, 16);
AT(via_word, address, 0);
AT(via_word, value, 8);

SIZE(via_call_side, 28);
AT(via_call_side, endpoint, 0);
AT(via_call_side, qp_number, 20);
AT(via_call_side, sequence, 24);

SIZE(via_binding, 40);
AT(via_binding, key, 0);
AT(via_binding, region_key, 4);
AT(via_binding, address, 8);
AT(via_binding, length, 16);
AT(via_binding, base, 24);
AT(via_binding, access, 32);
AT(via_binding, type, 36);

SIZE(via_nic_address, 36);
AT(via_nic_address, address, 0);
AT(via_nic_address, interface_index, 16);
AT(via_nic_address, interface, 20);

SIZE(via_frame, 48);
AT(via_frame, parts, 0);
AT(via_frame, part_count, 8);
AT(via_frame, stream, 12);
AT(via_frame, timestamp_ns, 16);
AT(via_frame, user_data, 24);
AT(via_frame, deadline_us, 32);
AT(via_frame, destinations, 36);
AT(via_frame, context, 40);

SIZE(via_frame_result, 56);
AT(via_frame_result, sender, 0);
AT(via_frame_result, context, 8);
AT(via_frame_result, outcome, 16);
AT(via_frame_result, late, 20);
AT(via_frame_result, failed, 24);
AT(via_frame_result, unsure, 28);
AT(via_frame_result, error, 32);
AT(via_frame_result, reason, 40);
AT(via_frame_result, latency_ns, 48);

SIZE(via_destination, 16);
AT(via_destination, host, 0);
AT(via_destination, port, 8);

SIZE(via_frame_buffer, 24);
AT(via_frame_buffer, data, 0);
AT(via_frame_buffer, length, 8);
AT(via_frame_buffer, stream, 16);
AT(via_frame_buffer, source, 20);

SIZE(via_received_frame, 72);
AT(via_received_frame, data, 0);
AT(via_received_frame, length, 8);
AT(via_received_frame, stream, 16);
AT(via_received_frame, source, 20);
AT(via_received_frame, timestamp_ns, 24);
AT(via_received_frame, user_data, 32);
AT(via_received_frame, sequence, 40);
AT(via_received_frame, missed, 48);
AT(via_received_frame, format, 56);
AT(via_received_frame, format_length, 64);

_Static_assert(VIA_JOB_INT32 == 1 && VIA_JOB_DOUBLE == 6 && VIA_JOB_SUM == 1 && VIA_JOB_MAX == 3,
               "programs have these values built in");
