/* Writing the snapshot. A *round* writes all of it, a few times a second, until one finds nothing changed; then it
 * rests, until the NIC's thread wakes or the program calls. A round goes in slices, so that it holds nothing up for
 * long. */
#include "write.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "engine/split.h"
#include "layout.h"
#include "transport/native/peer.h"

enum { PERIOD_NS = 200000000, PERIOD_PER_QP_NS = 50000, QPS_PER_SLICE = 64, LOCK_NAPS = 100 };

struct status {
    int fd;
    uint64_t id;
    struct status_header *header; /* only the pages that are written exist */
    uint64_t due_ns;
    uint32_t text_bytes;
    /* The round that is under way. */
    uint32_t next_number; /* 1 more than a queue pair's index, or 0 between rounds */
    uint32_t qp_count;
    uint64_t packets;
    struct via_port_counters ports[VIA_DEVICES_MAX];
    bool has_changed;
};

static size_t file_bytes(void)
{
    return status_cq_place(STATUS_CQS_MAX);
}

static void update(struct status *status, size_t offset, const void *bytes, size_t length)
{
    void *place = (char *)status->header + offset;

    if (!memcmp(place, bytes, length))
        return;
    memcpy(place, bytes, length);
    status->has_changed = true;
}

/* Returns the offset of the string in the header's `texts`, added if need be; 0 for NULL, or if there is no room. */
static uint16_t intern_text(struct status *status, const char *text)
{
    char *texts = status->header->texts;
    size_t size = text ? strlen(text) + 1 : 0;
    const char *found = text ? memmem(texts, status->text_bytes, text, size) : texts;

    if (text && !found && size <= STATUS_TEXT_BYTES - status->text_bytes) {
        found = memcpy(texts + status->text_bytes, text, size);
        status->text_bytes += (uint32_t)size;
    }
    return found ? (uint16_t)(found - texts) : 0;
}

static void record_qp(struct status *status, struct via_qp *qp)
{
    bool has_moved;
    struct qp_record record = status_record_qp(qp, (uint32_t)(status->header->time_ns / NS_PER_MS), &has_moved);

    record.reason = intern_text(status, qp->reason);
    traffic_count_qp(qp, &status->ports[qp->options.device]);
    update(status, status_bytes(status->header->peer_count, status->qp_count++), &record, sizeof record);
    status->has_changed |= has_moved;
}

static void record_peers(struct status *status, struct via_nic *nic)
{
    struct peer *peer;
    uint32_t count = 0;

    for (const struct engine *engine = nic->engine; engine; engine = engine->next)
        LIST_FOREACH(peer, &engine->native->peers, entry) {
            const struct via_peer_info *info = &peer->info;

            peer->listed_as = count < STATUS_PEERS_MAX ? ++count : 0;
            if (!peer->listed_as)
                continue;
            peer_note_channel(peer);

            struct peer_record record = {.address = info->address,
                                         .slot = info->slot,
                                         .qps = info->qps,
                                         .pid = info->pid,
                                         .error = info->error,
                                         .link = intern_text(status, info->link),
                                         .reason = intern_text(status, peer->reason),
                                         .counters = info->counters,
                                         .path = info->path};
            update(status, status_bytes(count - 1, 0), &record, sizeof record);
        }
    status->header->peer_count = count;
}

static void record_cqs(struct status *status, struct via_nic *nic)
{
    uint32_t count = 0;

    OBJECTS_FOREACH(object, nic, OBJECT_CQ) {
        bool is_settled;

        if (count == STATUS_CQS_MAX)
            break;

        struct cq_record record = status_record_cq(CONTAINER_OF(object, struct via_cq, object),
                                                   (uint32_t)(status->header->time_ns / NS_PER_MS), &is_settled);
        update(status, status_cq_place(count++), &record, sizeof record);
        status->has_changed |= !is_settled;
    }
    status->header->cq_count = count;
}

static uint64_t count_packets(const struct via_nic *nic)
{
    const struct peer *peer;
    uint64_t count = 0;

    for (const struct engine *engine = nic->engine; engine; engine = engine->next)
        LIST_FOREACH(peer, &engine->native->peers, entry)
            count += peer->info.counters.packets_received;
    return count;
}

/* All but what the existing queue pairs have counted. One that is destroyed in mid-round is missed, and never counted
 * twice. */
static void begin_counting(const struct via_nic *nic, struct via_port_counters ports[VIA_DEVICES_MAX])
{
    for (unsigned i = 0; i < VIA_DEVICES_MAX; i++) {
        ports[i] = nic->ports[i].departed;
        for (const struct engine *engine = nic->engine; engine; engine = engine->next)
            traffic_count_served(&engine->native->direct_traffic[i], &ports[i]);
    }
}

static void step_sequence(struct status_header *header)
{
    atomic_fetch_add(&header->sequence, 1);
}

static void begin_round(struct status *status, struct via_nic *nic, uint64_t now_ns)
{
    struct status_header *header = status->header;

    step_sequence(header);
    header->time_ns = now_ns;
    header->is_down = !!nic->info.is_down;
    header->regions = nic->object_counts[OBJECT_REGION];
    header->cqs = nic->object_counts[OBJECT_CQ];
    status->has_changed = false;
    status->packets = count_packets(nic);
    record_peers(status, nic);
    record_cqs(status, nic);
    /* The thread has revoked the lock's bias, so any call from here on clears this. */
    nic->engine->is_idle =
        nic_is_own_thread(nic) && nic->engine->poll_mode != LINK_PROGRAM_POLLS && !engines_are_split(nic);
}

static void end_round(struct status *status, struct via_nic *nic)
{
    update(status, offsetof(struct status_header, ports), status->ports, sizeof status->ports);
    nic->engine->is_idle &= !status->has_changed && status->packets == count_packets(nic);
    status->header->is_idle = nic->engine->is_idle;
    status->header->qp_count = status->qp_count;
    step_sequence(status->header);
}

/* Returns whether the round is over. */
static bool record_slice(struct status *status, struct via_nic *nic)
{
    struct via_qp *next = status->next_number ? nic->qps[status->next_number - 1] : NULL;
    struct object *object = next ? &next->object : LIST_FIRST(&nic->objects[OBJECT_QP]);
    /* If its place in the list has been destroyed, it starts again, and lets nothing come between. */
    uint32_t left = next || !status->next_number ? QPS_PER_SLICE : QP_INDEXES;

    if (!next) {
        status->qp_count = 0;
        begin_counting(nic, status->ports);
    }
    for (; object && left-- && status->qp_count < QP_INDEXES; object = LIST_NEXT(object, entry))
        record_qp(status, CONTAINER_OF(object, struct via_qp, object));
    status->next_number =
        object && status->qp_count < QP_INDEXES ? CONTAINER_OF(object, struct via_qp, object)->index + 1U : 0;
    return !status->next_number;
}

static void schedule(struct status *status, const struct via_nic *nic, uint64_t now_ns)
{
    status->due_ns = now_ns + PERIOD_NS + (uint64_t)nic->object_counts[OBJECT_QP] * PERIOD_PER_QP_NS;
}

static void wake(struct status *status, struct via_nic *nic, uint64_t now_ns)
{
    nic->engine->is_idle = false;
    if (!status->header->is_idle)
        return;
    status->header->time_ns = now_ns;
    status->header->is_idle = false;
    schedule(status, nic, now_ns);
}

void status_wake(struct via_nic *nic)
{
    wake(nic->status, nic, nic_now_ns(nic));
    engine_note_activity(nic->engine);
}

uint64_t status_run_timers(struct via_nic *nic, uint64_t now_ns, uint64_t due_ns)
{
    struct status *status = nic->status;

    if (!status)
        return due_ns;
    if (status->header->is_idle)
        wake(status, nic, now_ns);
    if (now_ns >= status->due_ns) {
        nic_lock_others(nic);
        if (!status->next_number)
            begin_round(status, nic, now_ns);

        bool is_over = record_slice(status, nic);
        if (is_over)
            end_round(status, nic);
        nic_unlock_others(nic);
        if (!is_over)
            return now_ns;
        schedule(status, nic, now_ns);
    }
    return nic->engine->is_idle || due_ns < status->due_ns ? due_ns : status->due_ns;
}

/* A signal handler may have interrupted a holder: this thread, or one that now waits for it. */
static bool try_lock(struct via_nic *nic)
{
    for (struct engine *engine = nic->engine; engine; engine = engine->next)
        if (lock_is_ours(&engine->lock))
            return false;
    for (int naps = 0; !lock_try_briefly(&nic->engine->lock); naps++) {
        if (naps == LOCK_NAPS)
            return false;
        nap_ns(NS_PER_MS);
    }
    return true;
}

int via_nic_count_ports(struct via_nic *nic, uint64_t *id, struct via_port_counters ports[VIA_DEVICES_MAX])
{
    const struct object *object;

    if (!nic->status)
        return OUTERMOST(via_fail(-ENODATA, "the NIC keeps no snapshot"));
    *id = nic->status->id;
    if (!try_lock(nic)) {
        memcpy(ports, nic->status->header->ports, sizeof nic->status->header->ports);
        return 0;
    }
    nic_lock_others(nic);
    begin_counting(nic, ports);
    LIST_FOREACH(object, &nic->objects[OBJECT_QP], entry) {
        const struct via_qp *qp = CONTAINER_OF(object, struct via_qp, object);

        traffic_count_qp(qp, &ports[qp->options.device]);
    }
    nic_unlock_others(nic);
    lock_release(&nic->engine->lock);
    return 0;
}

int via_nic_show_rank(struct via_nic *nic, uint32_t rank, uint32_t ranks, const char *call)
{
    int error = nic_enter(nic);

    if (error)
        return OUTERMOST(error);
    if (nic->status) {
        struct status_header *header = nic->status->header;

        header->rank = rank;
        header->ranks = ranks;
        header->waiting_since_ms = (uint32_t)(nic_now_ns(nic) / NS_PER_MS);
        header->waits_in = intern_text(nic->status, call);
    }
    return OUTERMOST(nic_leave(nic, 0));
}

static struct status_header *map_new_file(int fd)
{
    struct rlimit limit;

    /* Beyond its limit on file sizes, the program would get SIGXFSZ. */
    if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur < file_bytes() || ftruncate(fd, (off_t)file_bytes()) ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
        return NULL;

    void *memory = mmap(NULL, file_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, file_bytes(), MADV_DONTFORK);
    return memory;
}

void status_open(struct via_nic *nic)
{
    int fd = fd_keep(memfd_create(STATUS_FILE, MFD_CLOEXEC | MFD_ALLOW_SEALING));
    struct stat file;
    struct status *status = fd < 0 || fstat(fd, &file) ? NULL : malloc(sizeof *status);
    struct status_header *header = status ? map_new_file(fd) : NULL;

    if (!header) {
        free(status);
        fd_close(fd);
        return;
    }
    *status = (struct status){.fd = fd, .id = file.st_ino, .header = header, .text_bytes = 1};
    header->host_id = nic->info.host_id;
    header->address = nic->info.address;
    header->slot = nic->link->slot;
    header->is_idle = nic->engine->is_idle = true;
    step_sequence(header);
    header->version = STATUS_VERSION;
    step_sequence(header);
    nic->status = status;
}

void status_close(struct via_nic *nic)
{
    struct status *status = nic->status;

    if (!status)
        return;
    if (!nic->forked)
        munmap(status->header, file_bytes());
    fd_close(status->fd);
    free(status);
    nic->status = NULL;
    nic->engine->is_idle = false;
}
