/* A NIC's limits, addresses, key, devices and peers.
 * viaduct.h includes this, and its conventions apply. docs/api-nic.md is the reference. */
#ifndef VIADUCT_API_NIC_H
#define VIADUCT_API_NIC_H

#include "../viaduct.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* ---- The NIC ---- */

struct via_limits {
    uint32_t qps, cqs, srqs, domains, regions, windows; /* of each, per NIC */
    uint32_t queue_depth, cq_depth;
    uint32_t pieces;       /* per request or receive */
    uint32_t inline_bytes; /* per request */
    uint32_t message_bytes, datagram_bytes;
    uint32_t nics_per_host;
    uint64_t reserved[4];
};

enum { VIA_INTERFACE_NAME_MAX = 16, VIA_NIC_ADDRESSES_MAX = 32 };

struct via_nic_address {
    struct via_address address;
    uint32_t interface_index;
    char interface[VIA_INTERFACE_NAME_MAX];
};

enum { VIA_KEY_FILE_MAX = 256 };

/* All zeroes if no key is set. */
struct via_network_info {
    char key_file[VIA_KEY_FILE_MAX]; /* cut short if need be */
    uint64_t key_fingerprint;        /* equal for equal keys; no secret */
    const char *cipher;              /* the library that encrypts; a constant string */
    uint32_t buffer_bytes;           /* what the kernel granted for arriving datagrams */
    uint16_t port;                   /* UDP */
    const char *fabric;              /* the libfabric provider, or NULL; lasts as long as the NIC */
    uint64_t roce;                   /* not 0: it speaks RoCE v2, and so has no key, cipher or fabric */
    uint64_t reserved[3];
};

struct via_peer_counters {
    uint64_t packets_sent, bytes_sent; /* with headers */
    uint64_t packets_received, bytes_received;
    uint64_t direct_accesses, direct_bytes; /* ours, into the peer's memory */
    uint64_t doorbells;                     /* times that we woke the peer */
    uint64_t reserved[4];
};

struct via_nic_info {
    struct via_limits limits;
    uint64_t host_id;           /* equal for NICs that can share memory: same boot, same network namespace */
    struct via_address address; /* the one that this NIC gives to peers; also addresses[1] */
    /* [0] is the chosen interface's link-local address, made up if it has none. The host's others follow [1]. */
    struct via_nic_address addresses[VIA_NIC_ADDRESSES_MAX];
    uint32_t address_count;
    struct via_network_info network;
    struct via_peer_counters departed; /* summed over the peers that via_nic_peers() no longer lists */
    int is_down;                       /* all of its devices are */
    uint64_t thread_cpu_ns;            /* the processor time that the NIC's own threads have used */
    uint64_t reserved[8];
};

int via_nic_query(struct via_nic *nic, struct via_nic_info *info);

/* Writes a new key to `path`, or with NULL to the default file, for its owner alone to read. -EEXIST rather than
 * overwrite anything. `written`, which may be NULL, gets the file's name, cut short if need be. */
int via_key_create(const char *path, char written[VIA_KEY_FILE_MAX]);

/* ---- Devices: the cards that a NIC shows itself as, each with a port that follows an interface ---- */

enum { VIA_DEVICES_MAX = 16, VIA_DEVICE_NAME_MAX = 64 /* with its NUL */, VIA_GIDS = 32, VIA_GID_CHOSEN = 1 };

/* via_nic_options.devices is a list of these, which ends with a NULL name. Devices are numbered from 0. A NIC that has
 * no list is one device, which stays as it was when it opened. */
struct via_device_options {
    const char *name;    /* by which a fault rule may aim at it */
    const char *address; /* an address or an interface name of this host. NULL: the NIC's own. */
    int embeds_ipv4;     /* not 0: GID 0 holds the chosen IPv4 address, even if the interface has a link-local one */
    uint64_t reserved[3];
};

struct via_device_info {
    /* [0] is link-local. [1] to [3] are the chosen address, and the interface's others follow. An address keeps its
     * place for as long as the interface has it, and an empty place is all zeroes. */
    struct via_nic_address gids[VIA_GIDS];
    int is_down; /* its link is, or a fault has taken its port down, or it has failed */
    int has_failed;
    uint32_t interface_mtu; /* 0 if unknown */
    uint64_t reserved[7];
};

int via_device_query(struct via_nic *nic, uint32_t device, struct via_device_info *info);
/* Returns the number of the device that serves one of the host's addresses: the first whose interface has it, or else
 * the first of all. One that has failed gives way to an equal that has not. */
int via_device_find(struct via_nic *nic, const struct via_address *address);
/* Makes a device that has failed sound again, as if it had just opened. */
int via_device_reset(struct via_nic *nic, uint32_t device);

/* ---- Peers ---- */

/* The way to a peer over the network. All zeroes over shared memory. */
struct via_path_info {
    uint64_t datagrams_sent, datagrams_received;
    uint64_t resends;    /* datagrams that carried data again */
    uint64_t duplicates; /* datagrams that brought nothing new */
    uint64_t acknowledgements_sent, acknowledgements_received;
    uint64_t round_trip_ns;  /* smoothed */
    uint64_t window_bytes;   /* how much may be in flight */
    uint32_t datagram_bytes; /* the longest UDP payload that is known to pass; the MTU is 28 more, or 48 with IPv6 */
    int unprotected;
    uint64_t reserved[4];
};

struct via_peer_info {
    struct via_address address;
    uint32_t slot;    /* the top 10 bits of the peer's queue pair numbers */
    uint32_t qps;     /* of ours, connected to it */
    int32_t pid;      /* 0 if unknown */
    int error;        /* 0 while it is reachable, else -errno. A lost peer is listed until nothing refers to it. */
    const char *link; /* "shm", "udp" or "fabric" */
    struct via_peer_counters counters;
    struct via_path_info path;
    uint64_t reserved[4];
};

/* Describes up to `count` peers, and returns how many there are. */
int via_nic_peers(struct via_nic *nic, struct via_peer_info *peers, int count);
/* From now on a peer on another host that is silent for the peer timeout counts as dead, even if nothing is
 * outstanding. By default an idle connection outlasts any silence. */
int via_nic_watch_peers(struct via_nic *nic);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
