/* What a process exchanged with each peer, for `viaduct run --counters`. docs/run.md has the format. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "front.h"

/* One write for each line, so that those of several processes do not mix. */
static bool report_peer(int fd, const struct via_peer_info *peer)
{
    const struct via_peer_counters *counters = &peer->counters;
    char address[VIA_ADDRESS_TEXT_MAX];
    return dprintf(fd,
                   "{\"pid\": %d, \"link\": \"%s\", \"address\": \"%s\", \"peer_pid\": %d, "
                   "\"packets_sent\": %" PRIu64 ", \"bytes_sent\": %" PRIu64 ", "
                   "\"packets_received\": %" PRIu64 ", \"bytes_received\": %" PRIu64 ", "
                   "\"direct_accesses\": %" PRIu64 ", \"direct_bytes\": %" PRIu64 "}\n",
                   getpid(), peer->link, via_address_format(&peer->address, address), peer->pid, counters->packets_sent,
                   counters->bytes_sent, counters->packets_received, counters->bytes_received,
                   counters->direct_accesses, counters->direct_bytes) > 0;
}

/* The peers, and after them the sum of those that have left. Returns NULL if memory is short. */
static struct via_peer_info *list_peers(struct via_nic *nic, int *count)
{
    for (;;) {
        struct via_nic_info before, after;
        int room = via_nic_peers(nic, NULL, 0);
        struct via_peer_info *peers = room < 0 ? NULL : calloc((size_t)room + 1, sizeof *peers);
        if (!peers)
            return NULL;
        via_nic_query(nic, &before);
        *count = via_nic_peers(nic, peers, room);
        via_nic_query(nic, &after);
        /* A peer that leaves meanwhile would count twice, or not at all. */
        if (*count == room && !memcmp(&before.departed, &after.departed, sizeof after.departed)) {
            peers[room] = (struct via_peer_info){.link = "departed", .counters = after.departed};
            *count += after.departed.packets_sent || after.departed.packets_received || after.departed.direct_accesses;
            return peers;
        }
        free(peers);
    }
}

static bool report_peers(int fd, struct via_nic *nic)
{
    int count;
    struct via_peer_info *peers = list_peers(nic, &count);
    bool written = peers;
    for (int i = 0; written && i < count; i++)
        written = report_peer(fd, &peers[i]);
    free(peers);
    return written;
}

void counters_report(struct via_nic *nic)
{
    const char *path = secure_getenv("VIADUCT_COUNTERS");
    if (!path || !*path)
        return;
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (fd < 0 || !report_peers(fd, nic))
        via_explain("cannot write to the file in VIADUCT_COUNTERS: %s", strerror(errno));
    if (fd >= 0)
        close(fd);
}
