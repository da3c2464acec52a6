/* A benchmark's results, as one JSON object. */
#include "bench/bench.h"
#include "json.h"

static json_t *latency_json(const struct point *point)
{
    const struct latency *latency = &point->latency;
    return json_pack("{sb sI sf sf sf sf sf}", "one_way", is_push(point->op), "samples", (json_int_t)latency->samples,
                     "mean_us", latency->mean_us, "p50_us", latency->p50_us, "p99_us", latency->p99_us, "p999_us",
                     latency->p999_us, "max_us", latency->max_us);
}

static json_t *throughput_json(const struct point *point)
{
    const struct throughput *throughput = &point->throughput;
    return json_pack("{si si sI sf sf sf sI sI}", "batch", (int)throughput->batch, "depth", (int)throughput->depth,
                     "messages", (json_int_t)throughput->messages, "seconds", throughput->seconds,
                     "messages_per_second", messages_per_second(point), "bytes_per_second",
                     messages_per_second(point) * point->size, "datagrams", (json_int_t)throughput->datagrams,
                     "resends", (json_int_t)throughput->resends);
}

void report_point_json(const struct report *report, const struct point *point)
{
    json_t *result = json_pack("{ss sI}", "op", op_names[point->op], "size", (json_int_t)point->size);
    if ((measures(report, LATENCY) && json_object_set_new(result, "latency", latency_json(point))) ||
        (measures(report, THROUGHPUT) && json_object_set_new(result, "throughput", throughput_json(point))) ||
        json_array_append_new(json_object_get(report->json, "results"), result))
        fail("out of memory");
}

static json_t *network_json(const struct session *session, const struct via_path_info *path)
{
    struct via_nic_info info;
    must(via_nic_query(session->nic, &info), "query the NIC");
    if (!path->datagrams_sent)
        return NULL;
    return json_pack("{sb ss sI}", "unprotected", path->unprotected, "cipher", info.network.cipher, "buffer_bytes",
                     (json_int_t)info.network.buffer_bytes);
}

void report_begin_json(struct report *report, const struct session *session, const struct via_peer_info *peer)
{
    report->json =
        json_pack("{ss ss so* ss s[]}", "version", VIA_VERSION, "link", peer->link, "network",
                  network_json(session, &peer->path), "memory", memory_names[report->options->memory], "results");
}

void report_end_json(struct report *report)
{
    json_dumpf(report->json, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
    json_decref(report->json);
    putchar('\n');
}
