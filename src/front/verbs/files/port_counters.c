/* The ports' counters. A card's cover all processes, and outlast them, while each NIC counts only its own traffic. So a
 * file in the store keeps the host's totals, and how much of each NIC's count they include already. A NIC's count is
 * merged in when it closes, and whenever somebody reads the counters. The totals only grow. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../front.h"
#include "base/range.h"
#include "files.h"

enum { ENTRIES = 1000, LOCK_NAPS = 1000 };

/* One port of one NIC. */
struct entry {
    uint64_t nic;
    uint32_t device;
    uint32_t is_open;
    uint64_t tick; /* at which it was last merged; 0 if the entry is free */
    struct via_port_counters merged;
};

struct counter_file {
    uint64_t tick; /* counts the merges */
    struct via_port_counters totals[DEVICES_MAX];
    struct entry entries[ENTRIES];
};

/* ---- The file ---- */

/* Not for ever: its holder may be stopped. */
static bool lock(int fd)
{
    for (int naps = 0; flock(fd, LOCK_EX | LOCK_NB); naps++) {
        if (errno != EWOULDBLOCK || naps == LOCK_NAPS)
            return false;
        nap_ns(NS_PER_MS);
    }
    return true;
}

/* A child that another thread forked meanwhile would keep the lock. */
static void close_file(struct counter_file *file, int fd)
{
    if (file)
        munmap(file, sizeof *file);
    flock(fd, LOCK_UN);
    fd_close(fd);
}

/* Returns it locked, or NULL. The size in its name keeps other layouts apart. */
static struct counter_file *open_file(uint64_t host_id, int *fd)
{
    char store[FILES_PATH_MAX], path[2 * FILES_PATH_MAX];
    struct rlimit limit;
    /* Beyond its limit on file sizes, the program would get SIGXFSZ. */
    if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur < sizeof(struct counter_file) || !store_find(store))
        return NULL;
    snprintf(path, sizeof path, "%s/" COUNTERS_PREFIX "%016" PRIx64 "-%zx", store, host_id,
             sizeof(struct counter_file));
    if ((*fd = fd_keep(open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600))) < 0)
        return NULL;
    /* With its blocks allocated, a full disk cannot make a store to it fault. A new time keeps it from being pruned. */
    bool is_ready = !fchmod(*fd, 0600) && lock(*fd) && !posix_fallocate(*fd, 0, sizeof(struct counter_file)) &&
                    !futimens(*fd, NULL);
    void *file =
        is_ready ? mmap(NULL, sizeof(struct counter_file), PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0) : MAP_FAILED;
    if (file != MAP_FAILED)
        return file;
    close_file(NULL, *fd);
    return NULL;
}

/* ---- Merging ---- */

/* A NIC whose entry is evicted counts twice if it is merged again. So those that have closed go first, but not at
 * once: a reader may still bring an old snapshot of one. */
static bool is_better_victim(const struct counter_file *file, const struct entry *one, const struct entry *other)
{
    bool one_is_stale = !one->tick || (!one->is_open && one->tick + ENTRIES / 2 < file->tick);
    bool other_is_stale = !other->tick || (!other->is_open && other->tick + ENTRIES / 2 < file->tick);
    return one_is_stale == other_is_stale ? one->tick < other->tick : one_is_stale;
}

static struct entry *find_entry(struct counter_file *file, uint64_t nic, uint32_t device)
{
    struct entry *victim = file->entries;
    for (struct entry *entry = file->entries; entry < file->entries + ENTRIES; entry++) {
        if (entry->tick && entry->nic == nic && entry->device == device)
            return entry;
        if (is_better_victim(file, entry, victim))
            victim = entry;
    }
    *victim = (struct entry){nic, device, .is_open = true};
    return victim;
}

static void add_increase(uint64_t *total, uint64_t *merged, uint64_t count)
{
    uint64_t increase = excess(count, *merged);
    *merged += increase;
    *total += increase;
}

static bool is_used(const struct via_port_counters *port)
{
    return port->packets_sent || port->packets_received || port->rnr_retries;
}

static void merge(struct counter_file *file, uint64_t nic, const struct via_port_counters *ports, bool is_closing)
{
    for (uint32_t device = 0; device < DEVICES_MAX; device++) {
        const struct via_port_counters *now = &ports[device];
        if (!is_used(now))
            continue;
        struct entry *entry = find_entry(file, nic, device);
        struct via_port_counters *total = &file->totals[device], *merged = &entry->merged;
        entry->tick = ++file->tick;
        entry->is_open &= !is_closing;
        add_increase(&total->packets_sent, &merged->packets_sent, now->packets_sent);
        add_increase(&total->bytes_sent, &merged->bytes_sent, now->bytes_sent);
        add_increase(&total->packets_received, &merged->packets_received, now->packets_received);
        add_increase(&total->bytes_received, &merged->bytes_received, now->bytes_received);
        add_increase(&total->rnr_retries, &merged->rnr_retries, now->rnr_retries);
    }
}

void port_counters_save(const struct nic *nic)
{
    struct via_port_counters ports[DEVICES_MAX];
    uint64_t id;
    bool has_traffic = false;
    int fd, cancel_state;
    if (via_nic_count_ports(nic->native, &id, ports))
        return;
    for (unsigned i = 0; i < DEVICES_MAX; i++)
        has_traffic |= is_used(&ports[i]);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    struct counter_file *file = has_traffic ? open_file(nic->info.host_id, &fd) : NULL;
    if (file) {
        merge(file, id, ports, true);
        close_file(file, fd);
    }
    pthread_setcancelstate(cancel_state, NULL);
}

/* ---- Reading ---- */

void port_counters_read(uint64_t host_id, unsigned device, struct via_port_counters *counters)
{
    struct via_port_counters own[DEVICES_MAX];
    struct via_survey *survey = NULL;
    uint64_t id;
    int fd;
    /* Its own snapshot may lack what the program has just done. */
    struct nic *nic = nic_hold_if_open();
    bool has_own = nic && !via_nic_count_ports(nic->native, &id, own);
    if (nic)
        nic_release(nic);
    (void)via_survey_take(NULL, &survey);

    struct counter_file *file = open_file(host_id, &fd);
    *counters = (struct via_port_counters){0};
    if (file) {
        for (uint32_t i = 0; survey && i < survey->nic_count; i++)
            if (survey->nics[i].host_id == host_id)
                merge(file, survey->nics[i].id, survey->nics[i].ports, false);
        if (has_own)
            merge(file, id, own, false);
        *counters = file->totals[device];
        close_file(file, fd);
    } else {
        via_explain(
            "the port's counters read 0: their file in TMPDIR cannot be written, or a stopped process holds it");
    }
    via_survey_free(survey);
}

/* The first four have EFA's names, and the last ConnectX's. */
void port_counters_name(const struct via_port_counters *counters, struct hardware_counter named[HARDWARE_COUNTERS])
{
    named[0] = (struct hardware_counter){"tx_pkts", counters->packets_sent};
    named[1] = (struct hardware_counter){"tx_bytes", counters->bytes_sent};
    named[2] = (struct hardware_counter){"rx_pkts", counters->packets_received};
    named[3] = (struct hardware_counter){"rx_bytes", counters->bytes_received};
    named[4] = (struct hardware_counter){"rnr_nak_retry_err", counters->rnr_retries};
}
