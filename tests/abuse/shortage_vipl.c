/* The scene for VIPL. */
#include <vipl.h>

#include "shortage.h"

enum { LENGTH = 60 * 1024 };

static struct {
    _Alignas(VIP_DESCRIPTOR_ALIGNMENT) VIP_DESCRIPTOR descriptors[2];
    uint8_t slots[2][LENGTH];
} memory;
static VIP_NIC_HANDLE nic;

union address {
    VIP_NET_ADDRESS net;
    VIP_UINT8 bytes[64];
};

/* Returns whether it is yet to finish. */
static bool is_pending(VIP_RETURN result, const char *call)
{
    if (result != VIP_SUCCESS && result != VIP_NOT_DONE)
        give_up(call, "it has codes of its own");
    if (result == VIP_NOT_DONE) {
        keep_waiting();
        usleep(100);
    }
    return result == VIP_NOT_DONE;
}

#define finish(call)                                                                                                   \
    while (is_pending(call, #call))                                                                                    \
    continue

static union address own_address(void)
{
    VIP_NIC_ATTRIBUTES attributes;
    union address address = {.net.DiscriminatorLen = sizeof(pid_t)};
    uint8_t *host = address.bytes + offsetof(VIP_NET_ADDRESS, HostAddress);

    finish(VipQueryNic(nic, &attributes));
    address.net.HostAddressLen = attributes.NicAddressLen;
    memcpy(host, attributes.LocalNicAddress, attributes.NicAddressLen);
    memcpy(host + attributes.NicAddressLen, &(pid_t){getpid()}, sizeof(pid_t));
    return address;
}

static VIP_DESCRIPTOR *describe(int slot, VIP_MEM_HANDLE handle)
{
    memory.descriptors[slot] =
        (VIP_DESCRIPTOR){.CS = {.SegCount = 1, .Length = LENGTH},
                         .DS[0].Local = {.Data.Address = memory.slots[slot], .Handle = handle, .Length = LENGTH}};
    return &memory.descriptors[slot];
}

static void play_vipl(void)
{
    VIP_PROTECTION_HANDLE tag;
    VIP_MEM_HANDLE handle;
    VIP_CQ_HANDLE cq;
    VIP_VI_HANDLE vi;
    VIP_VI_ATTRIBUTES theirs;
    VIP_DESCRIPTOR *done;
    VIP_NIC_HANDLE opened;

    memset(&memory, 0, sizeof memory);
    fill(memory.slots[1], LENGTH, is_server);
    finish(VipOpenNic("VINIC0", &opened));
    nic = opened;
    finish(VipCreatePtag(nic, &tag));
    finish(VipRegisterMem(nic, &memory, sizeof memory, &(VIP_MEM_ATTRIBUTES){.Ptag = tag}, &handle));
    finish(VipCreateCQ(nic, 8, &cq));
    finish(VipCreateVi(nic, &(VIP_VI_ATTRIBUTES){VIP_SERVICE_RELIABLE_RECEPTION, LENGTH, .Ptag = tag}, NULL, cq, &vi));
    finish(VipPostRecv(vi, describe(0, handle), handle));

    union address local = own_address(), remote = local;
    trade(&remote, sizeof remote);
    finish(VipConnectPeerRequest(vi, &local.net, &remote.net, VIP_INFINITE));
    finish(VipConnectPeerDone(vi, &theirs));
    finish(VipPostSend(vi, describe(1, handle), handle));
    finish(VipSendDone(vi, &done));
    finish(VipCQDone(cq, &vi, &(VIP_BOOLEAN){0}));
    finish(VipRecvDone(vi, &done));
    assert_filled(memory.slots[0], LENGTH, !is_server);
    rendezvous();
    finish(VipDisconnect(vi));
}

static void close_vipl(void)
{
    assert_int_equal(nic ? VipCloseNic(nic) : VIP_SUCCESS, VIP_SUCCESS);
    nic = NULL;
}

const struct scene vipl_scene = {.name = "vipl", .play = play_vipl, .clear = close_vipl};
