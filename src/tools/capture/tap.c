/* The tap that captures. Each NIC writes what it sends, and what arrives from peers that do not write to its file.
 *
 * To know those, each NIC locks bytes of the file that stand for its names. The locks end with its process. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/hash.h"
#include "capture.h"
#include "flow.h"
#include "tools/taps.h"
#include "viaduct/capture.h"

static pthread_mutex_t choice_mutex = PTHREAD_MUTEX_INITIALIZER;
static char *chosen_path;

/* Over shared memory, a NIC's name is its host and slot; over the network, any of its addresses and its slot. RoCE
 * has no slots. */
static struct flock lock_for(const void *name, size_t length, uint32_t slot, short type)
{
    uint64_t place = hash_bytes(name, length) >> (LINK_SLOT_BITS + 2) << LINK_SLOT_BITS | slot;

    return (struct flock){.l_type = type, .l_start = (off_t)place + CAPTURE_LOCK_USERS + 1, .l_len = 1};
}

static void lock_name(const struct capture *capture, const void *name, size_t length, uint32_t slot)
{
    struct flock lock = lock_for(name, length, slot, F_RDLCK);

    fcntl(capture->file.fd, F_OFD_SETLK, &lock);
}

static void lock_own_names(const struct capture *capture)
{
    const struct via_nic *nic = capture->tap.nic;

    lock_name(capture, &nic->info.host_id, sizeof nic->info.host_id, nic->link->slot);
    for (uint32_t i = 0; nic->network && i < nic->info.address_count; i++)
        lock_name(capture, &nic->info.addresses[i].address, sizeof(struct via_address),
                  nic_speaks_roce(nic) ? 0 : nic->link->slot);
}

static bool is_held(const struct capture *capture, struct flock lock)
{
    return !fcntl(capture->file.fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
}

static bool peer_shares_file(const struct capture *capture, const struct peer *peer)
{
    const struct via_nic *nic = peer->nic;
    struct flock lock = peer->channel->link == nic->link
                            ? lock_for(&nic->info.host_id, sizeof nic->info.host_id, peer->info.slot, F_WRLCK)
                            : lock_for(&peer->info.address, sizeof peer->info.address, peer->info.slot, F_WRLCK);

    return peer->is_self || is_held(capture, lock);
}

static void translate(struct capture *capture, const struct tap_event *event)
{
    struct peer *peer = event->peer;
    struct capture_end us = {peer->nic->info.address, peer->nic->link->slot},
                       them = {peer->info.address, peer->info.slot};
    struct packet_header header;

    if (event->length < sizeof header || event->length % 8 || peer_speaks_roce(peer))
        return;
    capture->is_outbound = event->kind == TAP_SEND;
    capture->skips_writing = !capture->is_outbound && peer->shares_capture;
    capture->from = capture->is_outbound ? us : them;
    capture->to = capture->is_outbound ? them : us;
    copy_untrusted(&header, event->bytes, sizeof header);
    if (header.kind == PACKET_CONTROL)
        capture_control(capture, peer, event->bytes, event->length);
    else if (header.kind == PACKET_RESPONSES)
        capture_responses(capture, header, event->bytes, event->length);
    else if (header.kind == PACKET_DATAGRAMS)
        capture_datagrams(capture, header, event->bytes, event->length);
    else if (header.kind == PACKET_SRD_REQUESTS)
        capture_srd_requests(capture, header, event->bytes, event->length);
    else if (header.kind == PACKET_SRD_RESPONSES)
        capture_srd_responses(capture, header, event->bytes, event->length);
    else if (event->lane == LANE_REQUEST)
        capture_requests(capture, header, event->bytes, event->length);
}

static void copy_arrival(struct capture *capture, const struct roce_arrival *arrival)
{
    const struct roce_envelope envelope = roce_envelope_of(arrival, &capture->tap.nic->info.address);

    if (!is_held(capture, lock_for(&arrival->source, sizeof arrival->source, 0, F_WRLCK)))
        capture_copy(capture, &envelope, arrival->bytes, arrival->length);
}

static void follow(struct capture *capture, const struct tap_event *event)
{
    int cancellable, saved_errno = errno;

    if (capture->file.has_failed)
        return;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
    if (event->kind == TAP_ROCE_SEND)
        capture_copy(capture, event->envelope, event->bytes, event->length);
    else if (event->kind == TAP_ROCE_ARRIVAL)
        copy_arrival(capture, event->arrival);
    else
        translate(capture, event);
    /* Now, so that a packet is in the file before its answer, and a crash loses nothing. */
    capture_file_flush(&capture->file);
    pthread_setcancelstate(cancellable, NULL);
    errno = saved_errno;
}

static void end(struct capture *capture)
{
    fd_close(capture->file.fd);
    capture_forget_flows(capture);
    free(capture);
}

static void see(struct tap *tap, struct tap_event *event)
{
    struct capture *capture = CONTAINER_OF(tap, struct capture, tap);

    switch (event->kind) {
    case TAP_PEER:
        event->peer->shares_capture = peer_shares_file(capture, event->peer);
        break;
    case TAP_ARRIVAL:
        if (!event->verdict && !(event->lane == LANE_REQUEST && event->peer->was_blocked))
            follow(capture, event);
        break;
    case TAP_SEND:
    case TAP_ROCE_SEND:
    case TAP_ROCE_ARRIVAL:
        follow(capture, event);
        break;
    case TAP_END:
    case TAP_FORK:
        end(capture);
        break;
    default:
        break;
    }
}

static int attach(struct via_nic *nic, const char *path)
{
    struct capture *capture = calloc(1, sizeof *capture);
    int error = capture ? capture_file_open(&capture->file, path) : fail_to(-ENOMEM, "capture");

    if (!capture || error) {
        free(capture);
        return error;
    }
    capture->tap.see = see;
    tap_attach(nic, &capture->tap);
    lock_own_names(capture);
    return 0;
}

int capture_open(struct via_nic *nic)
{
    pthread_mutex_lock(&choice_mutex);

    const char *path = chosen_path ? chosen_path : secure_getenv("VIADUCT_CAPTURE");
    int error = !path || !*path ? 0 : roce_checksum_load() ? -ELIBACC : attach(nic, path);
    pthread_mutex_unlock(&choice_mutex);
    return error;
}

/* The program may change its directory before it opens a NIC. */
static char *absolute_path(const char *path)
{
    char directory[PATH_MAX] = "", *whole;

    if (*path != '/' && !getcwd(directory, sizeof directory))
        return NULL;
    return asprintf(&whole, "%s%s%s", directory, *directory ? "/" : "", path) < 0 ? NULL : whole;
}

int via_capture_start(const char *path)
{
    int error = path ? capture_file_start(path) : 0;
    char *whole = path && !error ? absolute_path(path) : NULL;

    if (path && !whole)
        return OUTERMOST(error ? error : fail_to(-errno, "find the capture file's whole name"));
    pthread_mutex_lock(&choice_mutex);
    free(chosen_path);
    chosen_path = whole;
    pthread_mutex_unlock(&choice_mutex);
    return 0;
}
