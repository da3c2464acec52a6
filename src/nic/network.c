#include "network.h"

#include <endian.h>
#include <string.h>

#include "base/address.h"
#include "base/clock.h"
#include "device/direct_table.h"
#include "device/host.h"
#include "link/fabric/fabric.h"
#include "link/udp/udp.h"

/* A process that has just been killed keeps its port until all its memory is freed. */
enum { PORT_WAIT_NS = 500 * NS_PER_MS, PORT_NAP_NS = 5 * NS_PER_MS };

void network_on_end(void (*last_call)(void))
{
    crypto_on_end(last_call);
    fabric_on_end(last_call);
}

static int take_fingerprint(const uint8_t key[CRYPTO_KEY_BYTES], uint64_t *fingerprint)
{
    static const char label[] = "viaduct key fingerprint";
    uint8_t hash[CRYPTO_HASH_BYTES];

    if (!crypto_hash(label, sizeof label - 1, key, CRYPTO_KEY_BYTES, hash))
        return fail_to(-ENOMEM, "take the key's fingerprint");
    memcpy(fingerprint, hash, sizeof *fingerprint);
    *fingerprint = be64toh(*fingerprint);
    return 0;
}

static int open_fabric(struct via_nic *nic, struct network_plan *plan, const struct carrier *control)
{
    struct fabric_reason reason;
    int error = fabric_open(plan->fabric, nic->info.address.bytes, control->fd, &plan->config.fabric, &reason);

    if (error)
        return via_fail(error, "%s", reason.text);
    nic->info.network.fabric = plan->config.fabric->provider;
    return 0;
}

/* Takes a slot's port and then its name, or neither. -EUSERS if one is taken. */
static int claim_slot(struct via_nic *nic, struct network_plan *plan, uint16_t slot)
{
    struct via_network_info *info = &nic->info.network;
    uint16_t port = (uint16_t)(plan->config.base_port + slot);
    struct carrier *carrier;

    int error = udp_carrier_open(port, &carrier);
    if (error)
        return error == -EADDRINUSE ? -EUSERS : fail_to(error, "open the NIC's UDP port");
    error = shm_link_open(nic->host, sizeof(struct direct_table), slot, &nic->link);
    if (error) {
        carrier->ops->close(carrier);
        return error == -EUSERS ? error : fail_to(error, "set up shared memory");
    }
    *info = (struct via_network_info){.port = port, .buffer_bytes = carrier->buffer_bytes, .cipher = cipher_library()};
    memcpy(info->key_file, plan->key_file, sizeof info->key_file);
    error = take_fingerprint(plan->config.key, &info->key_fingerprint);
    if (!error && *plan->fabric)
        error = open_fabric(nic, plan, carrier);
    if (error) {
        carrier->ops->close(carrier);
        return error;
    }
    plan->config.slot = slot;
    plan->config.interface_index = nic->info.addresses[1].interface_index;
    error = net_link_open(nic->host, carrier, &plan->config, &nic->network);
    nic->host->has_network = !error;
    return error ? fail_to(error, "set up the network link") : 0;
}

int network_open(struct via_nic *nic, struct network_plan *plan)
{
    struct slot_range slots = nic->slots = plan->slots;
    uint32_t last = nic->info.limits.nics_per_host;

    if (slots.first > last)
        return via_fail(-EINVAL, "an EFA needs a UDP port from %d to %u, or else a range outside the default one",
                        plan->config.base_port + 1, plan->config.base_port + last);
    slots.count = (uint16_t)least(slots.count, last - slots.first + 1);

    uint32_t start = nic_random(nic) % slots.count;
    int error = -EUSERS;

    if (!address_is_wildcard(&plan->advertised)) {
        nic->is_behind_nat = !host_has_address(&nic->info, &plan->advertised);
        host_advertise(&nic->info, &plan->advertised);
    }
    for (uint64_t end_ns = nic_now_ns(nic) + PORT_WAIT_NS;; nap_ns(PORT_NAP_NS)) {
        for (uint32_t i = 0; i < slots.count && error == -EUSERS; i++)
            error = claim_slot(nic, plan, (uint16_t)(slots.first + (start + i) % slots.count));
        if (error != -EUSERS || nic_now_ns(nic) >= end_ns)
            break;
    }
    if (error == -EUSERS)
        return via_fail(error, "all UDP ports from %d to %d are taken, and each NIC needs one",
                        plan->config.base_port + slots.first, plan->config.base_port + slots.first + slots.count - 1);
    return error;
}
