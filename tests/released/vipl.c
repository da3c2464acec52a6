/* From docs/vipl.md of release 0.1.0: two NICs connect as peers, and then pass a message and an RDMA read. */
#include <vipl.h>

#include "program.h"

#define succeeds(call) require((call) == VIP_SUCCESS)

union address {
    VIP_NET_ADDRESS net;
    VIP_UINT8 bytes[84];
};

static struct end {
    _Alignas(VIP_DESCRIPTOR_ALIGNMENT) VIP_DESCRIPTOR descriptor;
    char text[8];
    VIP_NIC_HANDLE nic;
    VIP_VI_HANDLE vi;
    VIP_MEM_HANDLE handle;
    union address address;
} a = {.text = "from a"}, b;

static void open_end(struct end *end, const char *device, VIP_UINT8 discriminator)
{
    VIP_PROTECTION_HANDLE tag;
    VIP_NIC_ATTRIBUTES nic;

    succeeds(VipOpenNic(device, &end->nic));
    succeeds(VipQueryNic(end->nic, &nic));
    require(nic.NicAddressLen == 16 && nic.MaxDiscriminatorLen >= 64 && nic.MaxVI >= 16383);
    require(nic.MaxDescriptorsPerQueue >= 1024 && nic.MaxSegmentsPerDesc >= 32 && nic.MaxTransferSize >= 1 << 30);
    require(nic.MaxCQ >= 65536 && nic.MaxPtags >= 65536 && nic.MaxCQEntries >= 1 << 22);
    require(nic.MaxRegisterRegions >= 1 << 20);
    succeeds(VipCreatePtag(end->nic, &tag));
    VIP_MEM_ATTRIBUTES memory = {.Ptag = tag, .EnableRdmaRead = VIP_TRUE};
    VIP_VI_ATTRIBUTES vi = {VIP_SERVICE_RELIABLE_DELIVERY, 4096, .Ptag = tag, .EnableRdmaRead = VIP_TRUE};
    succeeds(VipRegisterMem(end->nic, end, sizeof *end, &memory, &end->handle));
    succeeds(VipCreateVi(end->nic, &vi, NULL, NULL, &end->vi));
    succeeds(VipNSInit(end->nic, NULL));
    succeeds(VipNSGetHostByName(end->nic, "localhost", &end->address.net, 0));
    end->address.net.DiscriminatorLen = 1;
    end->address.bytes[offsetof(VIP_NET_ADDRESS, HostAddress) + nic.NicAddressLen] = discriminator;
}

static VIP_DATA_SEGMENT text_of(struct end *end)
{
    return (VIP_DATA_SEGMENT){.Data.Address = end->text, .Handle = end->handle, .Length = sizeof end->text};
}

static void send_and_wait(VIP_DESCRIPTOR descriptor)
{
    VIP_DESCRIPTOR *done;

    a.descriptor = descriptor;
    succeeds(VipPostSend(a.vi, &a.descriptor, a.handle));
    succeeds(VipSendWait(a.vi, PATIENCE_MS, &done));
    require(done == &a.descriptor && done->CS.Status & VIP_STATUS_DONE);
}

int main(void)
{
    VIP_DESCRIPTOR *done;
    VIP_NIC_HANDLE none;

    require(VipOpenNic("VINIC1", &none) == VIP_INVALID_PARAMETER);
    open_end(&a, "VINIC0", 'a');
    open_end(&b, "/dev/clanvi0", 'b');
    b.descriptor = (VIP_DESCRIPTOR){.CS.SegCount = 1, .DS[0].Local = text_of(&b)};
    succeeds(VipPostRecv(b.vi, &b.descriptor, b.handle));
    succeeds(VipConnectPeerRequest(a.vi, &a.address.net, &b.address.net, PATIENCE_MS));
    succeeds(VipConnectPeerRequest(b.vi, &b.address.net, &a.address.net, PATIENCE_MS));
    succeeds(VipConnectPeerWait(a.vi, NULL));
    succeeds(VipConnectPeerWait(b.vi, NULL));

    send_and_wait((VIP_DESCRIPTOR){.CS = {.SegCount = 1, .Length = sizeof a.text}, .DS[0].Local = text_of(&a)});
    if (getenv("VIADUCT_VIPL_STATUS"))
        while (!(__atomic_load_n(&b.descriptor.CS.Status, __ATOMIC_ACQUIRE) & VIP_STATUS_DONE))
            poll(NULL, 0, 1);
    succeeds(VipRecvWait(b.vi, PATIENCE_MS, &done));
    require(done->CS.Length == sizeof a.text && !strcmp(b.text, "from a"));

    strcpy(b.text, "from b");
    send_and_wait(
        (VIP_DESCRIPTOR){.CS = {.SegCount = 2, .Control = VIP_CONTROL_OP_RDMAREAD, .Length = sizeof a.text},
                         .DS = {{.Remote = {.Data.Address = b.text, .Handle = b.handle}}, {.Local = text_of(&a)}}});
    require(!strcmp(a.text, "from b"));
    require(VipDestroyVi(a.vi) == VIP_INVALID_STATE);
    succeeds(VipDisconnect(a.vi));
    succeeds(VipDestroyVi(a.vi));
    succeeds(VipCloseNic(a.nic));
    succeeds(VipCloseNic(b.nic));
    return 0;
}
