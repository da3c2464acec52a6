#include "roce.h"

#include "device/direct_table.h"
#include "transport/roce/checksum.h"
#include "transport/roce/roce.h"

static int open_near_link(struct via_nic *nic)
{
    uint32_t count = ROCE_SLOTS - 1, start = nic_random(nic) % count;
    int error = -EUSERS;

    for (uint32_t i = 0; i < count && error == -EUSERS; i++)
        error = shm_link_open(nic->host, sizeof(struct direct_table), (uint16_t)(1 + (start + i) % count), &nic->link);
    if (error == -EUSERS)
        return via_fail(error, "this host has no room for another NIC with RoCE; the limit is %u", count);
    return error ? fail_to(error, "set up shared memory") : 0;
}

int roce_open(struct via_nic *nic)
{
    char reason[ROCE_REASON_BYTES], text[VIA_ADDRESS_TEXT_MAX];
    struct roce_socket *socket;
    int error = roce_checksum_load();

    if (error || (error = open_near_link(nic)))
        return error;
    error = roce_socket_open(nic->info.address.bytes, nic->info.addresses[1].interface_index, nic->link->slot, &socket,
                             reason);
    if (error == -EADDRINUSE)
        return via_fail(error, "UDP port %d of %s is taken by %s", ROCE_PORT,
                        via_address_format(&nic->info.address, text), reason);
    if (!error) {
        nic->info.network =
            (struct via_network_info){.buffer_bytes = socket->buffer_bytes, .port = ROCE_PORT, .roce = 1};
        error = roce_link_open(nic, socket, &nic->network);
    }
    return error ? fail_to(error, "open RoCE's UDP port") : 0;
}
