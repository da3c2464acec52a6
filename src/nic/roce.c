#include "roce.h"

#include "assembly.h"
#include "transport/roce/checksum.h"
#include "transport/roce/roce.h"

int roce_open(struct via_nic *nic)
{
    char reason[ROCE_REASON_BYTES], text[VIA_ADDRESS_TEXT_MAX];
    struct roce_socket *socket;
    int error = roce_checksum_load();

    if (error || (error = nic_open_near_link(nic, ROCE_SLOTS - 1)))
        return error;
    error =
        roce_socket_open(&nic->info.address, nic->info.addresses[1].interface_index, nic->link->slot, &socket, reason);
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
