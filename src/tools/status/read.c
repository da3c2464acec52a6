/* Reading one snapshot, whose writer may be broken, or stopped half-way. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "device/bounds.h"
#include "layout.h"

enum { TRIES = 50, NAP_NS = 2000000 };

/* A private copy of a snapshot. */
struct copy {
    struct status_header header;
    void *records; /* of all three kinds, side by side */
    bool lacks_memory;
};

static const char *text_at(struct copy *copy, uint32_t place, const char *otherwise)
{
    const char *found = place && place < STATUS_TEXT_BYTES ? copy->header.texts + place : otherwise;
    char *text = found ? strdup(found) : NULL;

    copy->lacks_memory |= found && !text;
    for (char *at = text; at && *at; at++)
        if (*at < ' ' || *at > '~')
            *at = '?';
    return text;
}

static struct via_peer_status read_peer(struct copy *copy, const struct peer_record *record)
{
    return (struct via_peer_status){.info = {.address = record->address,
                                             .slot = record->slot,
                                             .qps = record->qps,
                                             .pid = record->pid,
                                             .error = record->error,
                                             .link = text_at(copy, record->link, "?"),
                                             .counters = record->counters,
                                             .path = record->path},
                                    .reason = text_at(copy, record->reason, NULL)};
}

static struct via_qp_status read_qp(struct copy *copy, const struct via_nic_status *nic, const struct qp_record *record)
{
    return (struct via_qp_status){
        .number = record->number,
        .remote_number = record->remote_number,
        .type = record->type <= VIA_QP_RELIABLE_DATAGRAM ? record->type : VIA_QP_RELIABLE,
        .state = record->state <= VIA_QP_ERROR ? record->state : VIA_QP_ERROR,
        .peer = record->peer && record->peer <= nic->peer_count ? &nic->peers[record->peer - 1] : NULL,
        .send_depth = record->send_depth,
        .sends = record->sends,
        .unpolled = record->unpolled,
        .receive_depth = record->receive_depth,
        .receives = record->receives,
        .counters = {record->requests_posted,
                     record->requests_completed,
                     record->request_bytes,
                     record->requests_served,
                     record->served_bytes,
                     record->retries,
                     record->rnr_retries,
                     record->failures,
                     record->drops,
                     {0}},
        .reason = text_at(copy, record->reason, NULL),
        .wait = record->cause,
        .waited_ms = (uint32_t)(nic->time_ns / NS_PER_MS) - record->since_ms};
}

static struct via_cq_status read_cq(const struct via_nic_status *nic, const struct cq_record *record)
{
    return (struct via_cq_status){
        .number = record->number,
        .depth = record->depth,
        .completions = record->completions,
        .notifications = record->notifications,
        .has_notifier = !!record->has_notifier,
        .arming = record->arming <= VIA_ARMED_SOLICITED ? record->arming : VIA_UNARMED,
        .qp_number = record->qp_number,
        .stranded_ms = record->is_stranded ? (uint32_t)(nic->time_ns / NS_PER_MS) - record->since_ms : 0};
}

static int compare_records(const void *left, const void *right)
{
    const struct qp_record *a = left, *b = right;

    return (a->number > b->number) - (a->number < b->number);
}

static int unpack(struct copy *copy, struct via_nic_status *nic)
{
    struct status_header *header = &copy->header;
    struct peer_record *peer_records = copy->records;
    struct qp_record *qp_records = (void *)(peer_records + header->peer_count);
    const struct cq_record *cq_records = (void *)(qp_records + header->qp_count);
    struct via_cq_status *queues = calloc(header->cq_count + 1, sizeof *queues);
    struct via_peer_status *peers = calloc(header->peer_count + 1, sizeof *peers);
    struct via_qp_status *qps = calloc(header->qp_count + 1, sizeof *qps);
    struct via_port_counters *ports = malloc(sizeof header->ports);

    nic->ports = ports;
    nic->peers = peers;
    nic->qps = qps;
    nic->queues = queues;
    if (!peers || !qps || !ports || !queues)
        return -ENOMEM;
    memcpy(ports, header->ports, sizeof header->ports);
    header->texts[STATUS_TEXT_BYTES - 1] = '\0';
    nic->is_idle = header->is_idle;
    nic->is_down = header->is_down;
    nic->time_ns = header->is_idle ? read_clock_ns(CLOCK_MONOTONIC) : header->time_ns;
    nic->host_id = header->host_id;
    nic->address = header->address;
    nic->slot = header->slot;
    nic->regions = header->regions;
    nic->cqs = header->cqs;
    nic->rank = header->rank;
    nic->ranks = header->ranks;
    nic->waits_in = text_at(copy, header->waits_in, NULL);
    if (nic->waits_in)
        nic->waited_ms = (uint32_t)(read_clock_ns(CLOCK_MONOTONIC) / NS_PER_MS) - header->waiting_since_ms;
    for (; nic->queue_count < header->cq_count; nic->queue_count++) /* the newest was written first */
        queues[nic->queue_count] = read_cq(nic, &cq_records[header->cq_count - 1 - nic->queue_count]);
    for (; nic->peer_count < header->peer_count; nic->peer_count++)
        peers[nic->peer_count] = read_peer(copy, &peer_records[nic->peer_count]);
    qsort(qp_records, header->qp_count, sizeof *qp_records, compare_records);
    for (uint32_t i = 0; i < header->qp_count; i++)
        if (!i || qp_records[i].number != qp_records[i - 1].number) /* a torn one may have it twice */
            qps[nic->qp_count++] = read_qp(copy, nic, &qp_records[i]);
    return copy->lacks_memory ? -ENOMEM : 0;
}

/* Returns -EAGAIN for a copy that may be torn. It reads instead of mapping, since the file may be of any length. */
static int copy_once(int fd, struct copy *copy)
{
    struct status_header *header = &copy->header;
    uint32_t before, after;

    if (pread(fd, &before, sizeof before, 0) != sizeof before ||
        pread(fd, header, sizeof *header, 0) != sizeof *header || header->version != STATUS_VERSION ||
        header->peer_count > STATUS_PEERS_MAX || header->qp_count > QP_INDEXES)
        return -EPROTO;

    size_t length = status_bytes(header->peer_count, header->qp_count) - sizeof *header;
    size_t cq_bytes = least(header->cq_count, STATUS_CQS_MAX) * sizeof(struct cq_record);
    free(copy->records);
    copy->records = malloc(length + cq_bytes + 1);
    if (!copy->records)
        return -ENOMEM;

    ssize_t cq_bytes_read = pread(fd, (char *)copy->records + length, cq_bytes, (off_t)status_cq_place(0));
    header->cq_count = (uint32_t)(cq_bytes_read > 0 ? (size_t)cq_bytes_read / sizeof(struct cq_record) : 0);
    if (pread(fd, copy->records, length, sizeof *header) != (ssize_t)length ||
        pread(fd, &after, sizeof after, 0) != sizeof after)
        return -EPROTO;
    return before % 2 || before != after ? -EAGAIN : 0;
}

int status_read(int fd, struct via_nic_status *nic)
{
    struct copy copy = {0};
    int error = copy_once(fd, &copy);

    for (int tries = 1; error == -EAGAIN && !nic->is_stopped && tries < TRIES; tries++) {
        nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
        error = copy_once(fd, &copy);
    }
    nic->is_torn = error == -EAGAIN;
    if (!error || nic->is_torn)
        error = unpack(&copy, nic);
    free(copy.records);
    return error;
}

void status_free(const struct via_nic_status *nic)
{
    for (uint32_t i = 0; i < nic->peer_count; i++) {
        free((void *)nic->peers[i].info.link);
        free((void *)nic->peers[i].reason);
    }
    for (uint32_t i = 0; i < nic->qp_count; i++) {
        free((void *)nic->qps[i].reason);
        free((void *)nic->qps[i].waits_for);
    }
    free((void *)nic->waits_in);
    free((void *)nic->queues);
    free((void *)nic->peers);
    free((void *)nic->qps);
    free((void *)nic->ports);
}
