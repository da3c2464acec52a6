/* A NIC's limits, addresses, key, devices and peers.
 *
 * viaduct.h includes this header, and its conventions apply. */
#ifndef VIADUCT_API_NIC_H
#define VIADUCT_API_NIC_H

#include "../viaduct.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* ---- The NIC ---- */

/* A NIC's limits. docs/limits.md gives their values, and says what happens beyond each. */
struct via_limits {
    uint32_t qps, cqs, srqs, domains, regions, windows; /* The most objects of each kind. */
    uint32_t queue_depth, cq_depth;         /* The most places in a send or receive queue, and in a completion queue. */
    uint32_t pieces;                        /* The most pieces in one request or receive. */
    uint32_t inline_bytes;                  /* The longest request with VIA_INLINE. */
    uint32_t message_bytes, datagram_bytes; /* The longest request, and the longest datagram without its header. */
    uint32_t nics_per_host;                 /* The most NICs in one network namespace. */
    uint64_t reserved[4];
};

/* The room for an interface's name, and the most addresses that a NIC lists. */
enum { VIA_INTERFACE_NAME_MAX = 16, VIA_NIC_ADDRESSES_MAX = 32 };

/* One of this host's addresses, and the interface that has it. */
struct via_nic_address {
    struct via_address address;
    uint32_t interface_index;
    char interface[VIA_INTERFACE_NAME_MAX];
};

/* The room for the name of a key file. */
enum { VIA_KEY_FILE_MAX = 256 };

/* How a NIC reaches other hosts. It is all zeroes if the NIC has neither a key nor RoCE. */
struct via_network_info {
    char key_file[VIA_KEY_FILE_MAX]; /* The key file's name, cut short if need be. */
    uint64_t key_fingerprint;        /* It is equal for equal keys, and is no secret. */
    const char *cipher;              /* The library that encrypts, as a constant string. */
    uint32_t buffer_bytes;           /* The socket buffer that the kernel granted for arriving datagrams. */
    uint16_t port;                   /* The NIC's UDP port. */
    const char *fabric;              /* The libfabric provider, or NULL. The text lasts as long as the NIC. */
    uint64_t roce; /* If this is not 0, the NIC speaks RoCE v2, and so has no key, cipher or fabric. */
    uint64_t reserved[3];
};

/* A NIC's traffic with one peer. */
struct via_peer_counters {
    uint64_t packets_sent, bytes_sent; /* The bytes include headers, in both directions. */
    uint64_t packets_received, bytes_received;
    uint64_t direct_accesses, direct_bytes; /* This NIC's direct accesses to the peer's memory. */
    uint64_t doorbells;                     /* How often this NIC woke the peer. */
    uint64_t reserved[4];
};

/* What via_nic_query() says about a NIC. */
struct via_nic_info {
    struct via_limits limits;
    uint64_t host_id; /* It is equal for NICs that can share memory: those of one boot and one network namespace. */
    struct via_address address; /* The address that the NIC gives to peers. */
    /* The first is the link-local address of the NIC's interface, which is made up if it has none. The second is
     * `address`, and the host's other addresses follow. */
    struct via_nic_address addresses[VIA_NIC_ADDRESSES_MAX];
    uint32_t address_count;
    struct via_network_info network;
    struct via_peer_counters departed; /* The sum over the peers that via_nic_peers() no longer lists. */
    int is_down;                       /* Whether all of its devices are down. */
    uint64_t thread_cpu_ns;            /* The processor time that the NIC's own threads have used. */
    uint64_t reserved[8];
};

/* Describes a NIC: its limits, its addresses and how it reaches other hosts. */
int via_nic_query(struct via_nic *nic, struct via_nic_info *info);

/* Writes a new key to a file that only its owner can read. If `path` is NULL, that is the default key file. `written`,
 * unless it is NULL, gets the file's name, cut short if need be. It never overwrites anything, and fails with -EEXIST
 * instead. */
int via_key_create(const char *path, char written[VIA_KEY_FILE_MAX]);

/* ---- Devices ----
 *
 * A device is a card as a program sees it, with one port. By default a NIC is one device, which stays as it was when
 * the NIC opened, and whose port only an injected fault takes down. A layer can instead give a list of `devices` in the
 * NIC's options, each of which follows one of the host's interfaces.
 *
 * Devices are numbered from 0. A queue pair belongs to the `device` in its options. Between hosts, a queue pair of a
 * listed device sends from the address at the `gid_index` that it was connected with. Once a listed device has failed,
 * it is for the layer to refuse the calls that would make something on it. */

/* The most devices of a NIC; the room for a device's name, with its terminating zero; the size of its table of
 * addresses, which verbs calls GIDs; and the place of the chosen address in that table. */
enum { VIA_DEVICES_MAX = 16, VIA_DEVICE_NAME_MAX = 64, VIA_GIDS = 32, VIA_GID_CHOSEN = 1 };

/* One entry in a NIC's list of devices. The list ends with an entry whose `name` is NULL. */
struct via_device_options {
    const char *name;    /* A fault rule can select the device by this name. */
    const char *address; /* An address or an interface name of this host. The default is the NIC's own. */
    /* If this is not 0, GID 0 holds the chosen IPv4 address, even if the interface has a link-local address. */
    int embeds_ipv4;
    uint64_t reserved[3];
};

/* What via_device_query() says about a device. */
struct via_device_info {
    /* Place 0 has a link-local address, places 1 to 3 have the chosen address, and the interface's other addresses
     * follow. An address keeps its place for as long as the interface has it. An empty place is all zeroes. */
    struct via_nic_address gids[VIA_GIDS];
    int is_down; /* Its link is down, a fault has taken its port down, or it has failed. */
    int has_failed;
    uint32_t interface_mtu; /* It is 0 if unknown. */
    uint64_t reserved[7];
};

/* Describes one of a NIC's devices. Fails with -EINVAL if there is no such device. */
int via_device_query(struct via_nic *nic, uint32_t device, struct via_device_info *info);

/* Returns the number of the device that serves one of this host's addresses. That is the first whose interface has the
 * address, or else the first of all. A device that has failed gives way to an equally good one that has not. */
int via_device_find(struct via_nic *nic, const struct via_address *address);

/* Makes a device that has failed work again, as if it had just opened. Fails with -EINVAL if there is no such
 * device. */
int via_device_reset(struct via_nic *nic, uint32_t device);

/* ---- Peers ---- */

/* The network path to a peer. It is all zeroes for a peer that is reached through shared memory. */
struct via_path_info {
    uint64_t datagrams_sent, datagrams_received; /* UDP datagrams of every kind. */
    uint64_t resends;                            /* Datagrams that this NIC sent with data that it had sent before. */
    uint64_t duplicates;                         /* Datagrams that brought this NIC nothing new. */
    uint64_t acknowledgements_sent, acknowledgements_received;
    uint64_t round_trip_ns;  /* The smoothed round-trip time. */
    uint64_t window_bytes;   /* The congestion window: how much may be in flight. */
    uint32_t datagram_bytes; /* The longest UDP payload that is known to pass. The MTU is 28 more, or 48 with IPv6. */
    int unprotected;         /* Whether both ends asked to send data unencrypted. */
    uint64_t reserved[4];
};

/* What via_nic_peers() says about one peer. */
struct via_peer_info {
    struct via_address address; /* The peer's host. */
    uint32_t slot; /* Which NIC of that host it is. These are the top 10 bits of its queue pairs' numbers. */
    uint32_t qps;  /* How many of this NIC's queue pairs are connected to it. */
    int32_t pid;   /* Its process, or 0 if that is unknown. */
    /* It is 0 while the peer is reachable, and then the negative errno by which it was lost. A lost peer is listed
     * until nothing refers to it. */
    int error;
    const char *link; /* How it is reached: "shm", "udp", "fabric" or "roce". */
    struct via_peer_counters counters;
    struct via_path_info path;
    uint64_t reserved[4];
};

/* Describes up to `count` of a NIC's peers, and returns how many it has. */
int via_nic_peers(struct via_nic *nic, struct via_peer_info *peers, int count);

/* Makes a NIC notice the death of idle peers on other hosts. From now on, a peer that is silent for the peer timeout
 * counts as dead, even if no request is outstanding. By default an idle connection outlasts any silence. */
int via_nic_watch_peers(struct via_nic *nic);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
