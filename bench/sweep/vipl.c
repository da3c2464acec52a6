/* VIPL: one VI, whose work queues are polled. It has no atomics. */
#include "way.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <vipl.h>

enum { DESCRIPTOR_BYTES = 320, HOST_BYTES_MAX = 32, CONNECT_MS = 10000 };

static VIP_NIC_HANDLE nic;
static VIP_PROTECTION_HANDLE tag;
static VIP_VI_HANDLE vi;
static VIP_MEM_HANDLE source_handle, target_handle, descriptors_handle;
static char *descriptors; /* the requests', and then the receives' */
static size_t expected;
static struct card {
    uint64_t address;
    VIP_MEM_HANDLE handle;
    union {
        VIP_NET_ADDRESS name;
        char room[sizeof(VIP_NET_ADDRESS) + HOST_BYTES_MAX + sizeof(pid_t)];
    };
} ours, theirs;

static void check(VIP_RETURN result, const char *what)
{
    if (result != VIP_SUCCESS)
        errx(EXIT_FAILURE, "%s gives %d", what, result);
}

static VIP_MEM_HANDLE register_memory(void *memory, size_t length)
{
    VIP_MEM_ATTRIBUTES attributes = {.Ptag = tag, .EnableRdmaWrite = VIP_TRUE, .EnableRdmaRead = VIP_TRUE};
    VIP_MEM_HANDLE handle = 0;

    if (memory)
        check(VipRegisterMem(nic, memory, length, &attributes, &handle), "VipRegisterMem");
    return handle;
}

void way_open(void)
{
    size_t descriptors_bytes = (size_t)(WINDOW_MAX + RECEIVES) * DESCRIPTOR_BYTES;
    VIP_VI_ATTRIBUTES attributes = {.ReliabilityLevel = VIP_SERVICE_RELIABLE_RECEPTION,
                                    .MaxTransferSize = plan.size,
                                    .EnableRdmaWrite = VIP_TRUE,
                                    .EnableRdmaRead = VIP_TRUE};
    VIP_NIC_ATTRIBUTES about;
    pid_t discriminator = getpid();

    require(plan.op != ADD && plan.qps * plan.threads == 1 && (plan.op != READ || plan.pieces == 1));
    check(VipOpenNic("VINIC", &nic), "VipOpenNic");
    check(VipQueryNic(nic, &about), "VipQueryNic");
    require(plan.size <= about.MaxTransferSize && about.NicAddressLen <= HOST_BYTES_MAX);
    check(VipCreatePtag(nic, &tag), "VipCreatePtag");
    attributes.Ptag = tag;
    check(VipCreateVi(nic, &attributes, NULL, NULL, &vi), "VipCreateVi");
    descriptors = allocate_touched(descriptors_bytes);
    descriptors_handle = register_memory(descriptors, descriptors_bytes);
    source_handle = register_memory(plan.source, plan.length);
    target_handle = register_memory(plan.target, plan.length);

    char *name = ours.room + offsetof(VIP_NET_ADDRESS, HostAddress);
    ours.address = (uintptr_t)exposed();
    ours.handle = plan.op == READ ? source_handle : target_handle;
    ours.name.HostAddressLen = about.NicAddressLen;
    ours.name.DiscriminatorLen = sizeof discriminator;
    memcpy(name, about.LocalNicAddress, about.NicAddressLen);
    memcpy(name + about.NicAddressLen, &discriminator, sizeof discriminator);
    swap(&ours, &theirs, sizeof ours);
    check(VipConnectPeerRequest(vi, &ours.name, &theirs.name, CONNECT_MS), "VipConnectPeerRequest");
    check(VipConnectPeerWait(vi, &attributes), "VipConnectPeerWait");
    /* Polling an empty work queue does none of the NIC's work, so the target of writes and reads keeps a receive. */
    if (plan.op != SEND)
        check(VipPostRecv(vi, memset(descriptors + (size_t)WINDOW_MAX * DESCRIPTOR_BYTES, 0, DESCRIPTOR_BYTES),
                          descriptors_handle),
              "VipPostRecv");
}

static VIP_DESCRIPTOR *describe(size_t index, enum op op, const struct message *message, VIP_MEM_HANDLE handle)
{
    static const VIP_UINT16 ops[] = {VIP_CONTROL_OP_SENDRECV, VIP_CONTROL_OP_RDMAWRITE, VIP_CONTROL_OP_RDMAREAD};
    VIP_CONTROL_SEGMENT *control = (void *)(descriptors + index * DESCRIPTOR_BYTES);
    VIP_DESCRIPTOR_SEGMENT *segment = (void *)(control + 1);

    *control = (VIP_CONTROL_SEGMENT){
        .SegCount = (VIP_UINT16)(plan.pieces + (op != SEND)), .Control = ops[op], .Length = (VIP_UINT32)plan.size};
    if (op != SEND)
        segment++->Remote = (VIP_ADDRESS_SEGMENT){{theirs.address + message->offset}, theirs.handle, 0};
    for (const struct iovec *piece = message->pieces; piece < message->pieces + plan.pieces; piece++)
        segment++->Local = (VIP_DATA_SEGMENT){{.Address = piece->iov_base}, handle, (VIP_UINT32)piece->iov_len};
    return (void *)control;
}

void way_post(struct lane *lane, unsigned qp, const struct message *message)
{
    size_t index = atomic_load_explicit(&lane->posted, memory_order_relaxed) % WINDOW_MAX;
    VIP_DESCRIPTOR *descriptor = describe(index, plan.op, message, plan.op == READ ? target_handle : source_handle);

    (void)qp;
    check(VipPostSend(vi, descriptor, descriptors_handle), "VipPostSend");
}

void way_expect(const struct message *message)
{
    VIP_DESCRIPTOR *descriptor = describe(WINDOW_MAX + expected++ % RECEIVES, SEND, message, target_handle);

    check(VipPostRecv(vi, descriptor, descriptors_handle), "VipPostRecv");
}

/* An empty queue is no failure. */
static bool is_done(VIP_RETURN (*done)(VIP_VI_HANDLE, VIP_DESCRIPTOR **))
{
    VIP_DESCRIPTOR *descriptor = NULL;
    VIP_RETURN result = done(vi, &descriptor);

    if (descriptor && result != VIP_NOT_DONE)
        check(result, "a descriptor");
    return result == VIP_SUCCESS;
}

void way_poll(struct lane *lane)
{
    for (int i = 0; i < POLL_BATCH && lane->completed < lane->posted && is_done(VipSendDone); i++)
        note_completed(lane);
    for (int i = 0; i < (plan.waits ? 1 : POLL_BATCH) && is_done(VipRecvDone); i++)
        arrived++;
}

void way_close(void)
{
}
