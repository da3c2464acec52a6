/* A survey as JSON. */
#include <math.h>

#include "json.h"
#include "stat/stat.h"

static const char *const wait_names[] = {
    [VIA_WAIT_RECEIVE] = "receive",     [VIA_WAIT_PEER_READY] = "peer_ready", [VIA_WAIT_PEER_WRONG] = "peer_wrong",
    [VIA_WAIT_PEER_GONE] = "peer_gone", [VIA_WAIT_CHANNEL] = "channel",       [VIA_WAIT_RESPONSE] = "response",
    [VIA_WAIT_MESSAGE] = "message",     [VIA_WAIT_ANSWER] = "answer",         [VIA_WAIT_RESUME] = "resume",
    [VIA_WAIT_POLL] = "poll",           [VIA_WAIT_SIGNAL] = "signal",
};

static void set_count(json_t *object, const char *key, uint64_t count)
{
    json_object_set_new(object, key, json_integer((json_int_t)count));
}

static void set_rate(json_t *object, const char *key, double rate)
{
    json_object_set_new(object, key, json_real(round(rate * 10) / 10));
}

static json_t *peer_as_json(const struct via_peer_status *peer)
{
    const struct via_peer_info *info = &peer->info;
    char address[VIA_ADDRESS_TEXT_MAX];
    json_t *object =
        json_pack("{ss sI so ss sb sb ss?}", "address", via_address_format(&info->address, address), "slot",
                  (json_int_t)info->slot, "pid", info->pid > 0 ? json_integer(info->pid) : json_null(), "link",
                  info->link, "stopped", peer->is_stopped, "lost", info->error, "reason", peer->reason);

    set_count(object, "qps", info->qps);
    set_count(object, "packets_sent", info->counters.packets_sent);
    set_count(object, "packets_received", info->counters.packets_received);
    set_count(object, "bytes_sent", info->counters.bytes_sent);
    set_count(object, "bytes_received", info->counters.bytes_received);
    set_count(object, "direct_accesses", info->counters.direct_accesses);
    set_count(object, "direct_bytes", info->counters.direct_bytes);
    set_count(object, "resends", info->path.resends);
    set_count(object, "duplicates", info->path.duplicates);
    set_count(object, "round_trip_ns", info->path.round_trip_ns);
    set_count(object, "window_bytes", info->path.window_bytes);
    set_rate(object, "bytes_sent_per_s", peer->sent_rate);
    set_rate(object, "bytes_received_per_s", peer->received_rate);
    set_rate(object, "direct_bytes_per_s", peer->direct_rate);
    return object;
}

static json_t *qp_as_json(const struct via_nic_status *nic, const struct via_qp_status *qp)
{
    json_t *wait = qp->wait ? json_pack("{ss sI ss}", "kind", wait_names[qp->wait], "ms", (json_int_t)qp->waited_ms,
                                        "for", qp->waits_for)
                            : json_null();
    json_t *object = json_pack(
        "{sI ss ss so so ss? so}", "number", (json_int_t)qp->number, "type", type_name(qp->type), "state",
        state_name(qp->state), "remote_number", qp->remote_number ? json_integer(qp->remote_number) : json_null(),
        "peer", qp->peer ? json_integer(qp->peer - nic->peers) : json_null(), "reason", qp->reason, "wait", wait);

    set_count(object, "send_depth", qp->send_depth);
    set_count(object, "sends", qp->sends);
    set_count(object, "unpolled", qp->unpolled);
    set_count(object, "receive_depth", qp->receive_depth);
    set_count(object, "receives", qp->receives);
    set_count(object, "requests_posted", qp->counters.requests_posted);
    set_count(object, "requests_completed", qp->counters.requests_completed);
    set_count(object, "request_bytes", qp->counters.request_bytes);
    set_count(object, "requests_served", qp->counters.requests_served);
    set_count(object, "served_bytes", qp->counters.served_bytes);
    set_count(object, "retries", qp->counters.retries);
    set_count(object, "rnr_retries", qp->counters.rnr_retries);
    set_count(object, "failures", qp->counters.failures);
    set_count(object, "drops", qp->counters.drops);
    set_rate(object, "requests_per_s", qp->rates.requests);
    set_rate(object, "request_bytes_per_s", qp->rates.request_bytes);
    set_rate(object, "served_per_s", qp->rates.served);
    set_rate(object, "served_bytes_per_s", qp->rates.served_bytes);
    return object;
}

static json_t *cq_as_json(const struct via_cq_status *cq)
{
    json_t *object = json_pack("{ss?}", "armed", cq->has_notifier ? arming_name(cq->arming) : NULL);

    set_count(object, "number", cq->number);
    set_count(object, "depth", cq->depth);
    set_count(object, "completions", cq->completions);
    set_count(object, "events", cq->notifications);
    json_object_set_new(object, "stranded",
                        cq->stranded_ms
                            ? json_pack("{sI sI}", "ms", (json_int_t)cq->stranded_ms, "qp", (json_int_t)cq->qp_number)
                            : json_null());
    return object;
}

static json_t *job_as_json(const struct via_nic_status *nic)
{
    if (!nic->ranks)
        return json_null();
    return json_pack("{sI sI ss? sI}", "rank", (json_int_t)nic->rank, "ranks", (json_int_t)nic->ranks, "waits_in",
                     nic->waits_in, "waited_ms", (json_int_t)nic->waited_ms);
}

static json_t *nic_as_json(const struct via_nic_status *nic)
{
    char name[CELL_BYTES], address[VIA_ADDRESS_TEXT_MAX];
    json_t *peers = json_array(), *qps = json_array(), *queues = json_array();

    for (uint32_t i = 0; i < nic->queue_count; i++)
        json_array_append_new(queues, cq_as_json(&nic->queues[i]));
    for (uint32_t i = 0; i < nic->peer_count; i++)
        json_array_append_new(peers, peer_as_json(&nic->peers[i]));
    for (uint32_t i = 0; i < nic->qp_count; i++)
        json_array_append_new(qps, qp_as_json(nic, &nic->qps[i]));
    return json_pack("{si ss sI ss ss sf sb sb sI sI so so so so}", "pid", nic->pid, "program", process_name(nic, name),
                     "slot", (json_int_t)nic->slot, "address", via_address_format(&nic->address, address), "state",
                     activity_name(nic), "age_s", round(fmax(age_of(nic), 0) * 1e3) / 1e3, "torn", nic->is_torn, "down",
                     nic->is_down, "regions", (json_int_t)nic->regions, "cqs", (json_int_t)nic->cqs, "peers", peers,
                     "qps", qps, "completion_queues", queues, "job", job_as_json(nic));
}

void survey_print_json(const struct via_survey *survey)
{
    json_t *nics = json_array();
    for (uint32_t i = 0; i < survey->nic_count; i++)
        json_array_append_new(nics, nic_as_json(&survey->nics[i]));
    print_json(json_pack("{so}", "nics", nics));
}
