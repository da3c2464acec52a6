/* Finding this user's snapshots, and what only all of them together can tell. Opening another process's descriptor
 * through /proc takes no help from it, and Yama does not restrict it. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "layout.h"

static const char file_name[] = "/memfd:" STATUS_FILE " (deleted)";

/* ---- Finding ---- */

static void describe_process(int process_fd, struct via_nic_status *nic)
{
    char text[128] = "";
    int fd = openat(process_fd, "stat", O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return;

    const char *start = read(fd, text, sizeof text - 1) > 0 ? strchr(text, '(') : NULL, *end = strrchr(text, ')');
    close(fd);
    if (!start || !end || end < start || !end[1])
        return;
    (void)snprintf(nic->name, sizeof nic->name, "%.*s", (int)(end - start - 1), start + 1);
    nic->is_stopped = end[2] == 'T' || end[2] == 't';
}

static const struct via_nic_status *find_nic(const struct via_survey *survey, uint64_t id)
{
    for (uint32_t i = 0; survey && i < survey->nic_count; i++)
        if (survey->nics[i].id == id)
            return &survey->nics[i];
    return NULL;
}

/* Fails only for want of memory. */
static int add_nic(struct via_survey *survey, int fd, struct via_nic_status nic)
{
    int error = status_read(fd, &nic);
    struct via_nic_status *nics = error ? NULL : reallocarray((void *)survey->nics, survey->nic_count + 1, sizeof nic);

    if (!nics) {
        status_free(&nic);
        return error == -EPROTO ? 0 : -ENOMEM;
    }
    nics[survey->nic_count++] = nic;
    survey->nics = nics;
    return 0;
}

/* Other surveys have the file open too, but only for reading. */
static bool is_kept_snapshot(int directory_fd, const char *name)
{
    char target[sizeof file_name];
    struct stat link;

    return readlinkat(directory_fd, name, target, sizeof target) == sizeof file_name - 1 &&
           !memcmp(target, file_name, sizeof file_name - 1) &&
           !fstatat(directory_fd, name, &link, AT_SYMLINK_NOFOLLOW) && link.st_mode & S_IWUSR;
}

static int search_process(struct via_survey *survey, int process_fd, int32_t pid)
{
    int directory_fd = openat(process_fd, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC), error = 0;
    DIR *directory = directory_fd < 0 ? NULL : fdopendir(directory_fd);

    if (!directory) {
        if (directory_fd >= 0)
            close(directory_fd);
        return 0;
    }
    for (const struct dirent *entry; !error && (entry = readdir(directory));) {
        struct stat file;
        /* By now the number may stand for something else. */
        int fd = is_kept_snapshot(directory_fd, entry->d_name)
                     ? openat(directory_fd, entry->d_name, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
                     : -1;

        if (fd < 0)
            continue;
        /* A child has its parent's until it runs its program. */
        if (fcntl(fd, F_GET_SEALS) > 0 && !fstat(fd, &file) && !find_nic(survey, file.st_ino)) {
            struct via_nic_status nic = {.id = file.st_ino, .pid = pid};

            describe_process(process_fd, &nic);
            error = add_nic(survey, fd, nic);
        }
        close(fd);
    }
    closedir(directory);
    return error;
}

static int search(struct via_survey *survey)
{
    DIR *processes = opendir("/proc");
    int error = 0;

    if (!processes)
        return -errno;
    for (const struct dirent *entry; !error && (entry = readdir(processes));) {
        int32_t pid = (int32_t)strtol(entry->d_name, NULL, 10);
        int fd = pid > 0 ? openat(dirfd(processes), entry->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
        struct stat owner;

        if (fd < 0)
            continue;
        if (!fstat(fd, &owner) && owner.st_uid == geteuid())
            error = search_process(survey, fd, pid);
        close(fd);
    }
    closedir(processes);
    return error;
}

/* ---- Peers among the NICs ---- */

static bool is_same_address(const struct via_address *a, const struct via_address *b)
{
    return !memcmp(a, b, sizeof *a);
}

/* The pid that its NIC knows may be of another namespace. */
static void identify(const struct via_survey *survey, const struct via_nic_status *nic, struct via_peer_status *peer)
{
    bool is_near = !strcmp(peer->info.link, "shm");

    for (uint32_t i = 0; !peer->info.error && i < survey->nic_count; i++) {
        const struct via_nic_status *other = &survey->nics[i];

        if (other->slot == peer->info.slot &&
            (is_near ? other->host_id == nic->host_id : is_same_address(&other->address, &peer->info.address))) {
            peer->info.pid = other->pid;
            peer->is_stopped = other->is_stopped;
        }
    }
}

/* ---- Rates ---- */

static double rate(uint64_t count, uint64_t earlier, double seconds)
{
    return count > earlier ? (double)(count - earlier) / seconds : 0;
}

/* With no `seconds`, the snapshot is the same as before, and so are the rates. */
static void rate_peer(struct via_peer_status *peer, const struct via_nic_status *earlier, double seconds)
{
    struct via_peer_status was = {0};

    for (uint32_t i = 0; i < earlier->peer_count; i++) {
        const struct via_peer_info *info = &earlier->peers[i].info;

        if (info->slot == peer->info.slot && is_same_address(&info->address, &peer->info.address) &&
            (!info->error || peer->info.error))
            was = earlier->peers[i];
    }

    const struct via_peer_counters *now = &peer->info.counters, *then = &was.info.counters;
    peer->sent_rate = seconds > 0 ? rate(now->bytes_sent, then->bytes_sent, seconds) : was.sent_rate;
    peer->received_rate = seconds > 0 ? rate(now->bytes_received, then->bytes_received, seconds) : was.received_rate;
    peer->direct_rate = seconds > 0 ? rate(now->direct_bytes, then->direct_bytes, seconds) : was.direct_rate;
}

static void rate_qp(struct via_qp_status *qp, const struct via_qp_status *was, double seconds)
{
    const struct via_qp_counters *now = &qp->counters, *then = &was->counters;

    qp->rates = seconds > 0 ? (struct via_qp_rates){rate(now->requests_completed, then->requests_completed, seconds),
                                                    rate(now->request_bytes, then->request_bytes, seconds),
                                                    rate(now->requests_served, then->requests_served, seconds),
                                                    rate(now->served_bytes, then->served_bytes, seconds),
                                                    {0}}
                            : was->rates;
}

static void rate_nic(const struct via_nic_status *nic, const struct via_nic_status *earlier)
{
    static const struct via_qp_status absent;
    double seconds = (double)(int64_t)(nic->time_ns - earlier->time_ns) / NS_PER_S;

    for (uint32_t i = 0; i < nic->peer_count; i++)
        rate_peer((struct via_peer_status *)&nic->peers[i], earlier, seconds);
    for (uint32_t i = 0, j = 0; i < nic->qp_count; i++) {
        while (j < earlier->qp_count && earlier->qps[j].number < nic->qps[i].number)
            j++;

        bool existed = j < earlier->qp_count && earlier->qps[j].number == nic->qps[i].number;
        rate_qp((struct via_qp_status *)&nic->qps[i], existed ? &earlier->qps[j] : &absent, seconds);
    }
}

static int complete(const struct via_survey *survey, const struct via_nic_status *nic, const struct via_survey *earlier)
{
    const struct via_nic_status *was = find_nic(earlier, nic->id);
    int error = 0;

    for (uint32_t i = 0; i < nic->peer_count; i++)
        identify(survey, nic, (struct via_peer_status *)&nic->peers[i]);
    for (uint32_t i = 0; !error && i < nic->qp_count; i++)
        error = status_describe_wait((struct via_qp_status *)&nic->qps[i]);
    if (was && !nic->is_stopped)
        rate_nic(nic, was);
    return error;
}

int via_survey_take(const struct via_survey *earlier, struct via_survey **survey)
{
    struct via_survey *taken = calloc(1, sizeof *taken);
    int error = taken ? search(taken) : -ENOMEM;

    for (uint32_t i = 0; taken && !error && i < taken->nic_count; i++)
        error = complete(taken, &taken->nics[i], earlier);
    if (error) {
        via_survey_free(taken);
        return OUTERMOST(fail_to(error, "look for NICs in /proc"));
    }
    *survey = taken;
    return 0;
}

void via_survey_free(struct via_survey *survey)
{
    if (!survey)
        return;
    for (uint32_t i = 0; i < survey->nic_count; i++)
        status_free(&survey->nics[i]);
    free((void *)survey->nics);
    free(survey);
}
