#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <vipl.h>

#include "traffic.h"

static VIP_VI_HANDLE vi;
static VIP_CQ_HANDLE send_cq, receive_cq;
static VIP_MEM_HANDLE handle;
static struct {
    _Alignas(VIP_DESCRIPTOR_ALIGNMENT) VIP_DESCRIPTOR sends[SEND_DEPTH], receives[RECEIVE_DEPTH];
} descriptors;

static void check(VIP_RETURN result)
{
    if (result != VIP_SUCCESS)
        errx(EXIT_FAILURE, "a call gave %d", result);
}

static VIP_DATA_SEGMENT segment_for(VIP_NIC_HANDLE nic, VIP_PROTECTION_HANDLE tag, void *bytes, uint32_t size)
{
    VIP_DATA_SEGMENT segment = {.Data.Address = bytes, .Length = size};

    check(VipRegisterMem(nic, bytes, size, &(VIP_MEM_ATTRIBUTES){tag, VIP_TRUE, VIP_TRUE}, &segment.Handle));
    return segment;
}

static void meet(VIP_NIC_HANDLE nic, const struct plan *plan)
{
    union {
        VIP_NET_ADDRESS net;
        struct {
            VIP_UINT16 lengths[2];
            uint8_t host[16];
            pid_t name;
        };
    } address = {.lengths = {sizeof address.host, sizeof address.name}, .name = plan->name};
    VIP_CONN_HANDLE connection;
    VIP_RETURN result;

    if (plan->is_server) {
        check(VipConnectWait(nic, &address.net, VIP_INFINITE, NULL, NULL, &connection));
        result = VipConnectAccept(connection, vi);
    } else {
        while ((result = VipConnectRequest(vi, &address.net, &address.net, VIP_INFINITE, NULL)) == VIP_NO_MATCH)
            continue;
    }
    check(result);
}

static void connect_vis(const struct plan *plan)
{
    static const VIP_UINT16 controls[] = {
        [SEND] = VIP_CONTROL_OP_SENDRECV, [WRITE] = VIP_CONTROL_OP_RDMAWRITE, [READ] = VIP_CONTROL_OP_RDMAREAD};
    VIP_VI_ATTRIBUTES attributes = {VIP_SERVICE_RELIABLE_RECEPTION, plan->size, NULL, NULL, VIP_TRUE, VIP_TRUE};
    VIP_NIC_HANDLE nic;

    check(VipOpenNic("VINIC0", &nic));
    check(VipCreatePtag(nic, &attributes.Ptag));
    if (plan->uses_cq) {
        check(VipCreateCQ(nic, SEND_DEPTH, &send_cq));
        check(VipCreateCQ(nic, RECEIVE_DEPTH, &receive_cq));
    }
    check(VipCreateVi(nic, &attributes, send_cq, receive_cq, &vi));
    handle = segment_for(nic, attributes.Ptag, &descriptors, sizeof descriptors).Handle;

    VIP_DATA_SEGMENT source = segment_for(nic, attributes.Ptag, plan->source, plan->size);
    VIP_DATA_SEGMENT target = segment_for(nic, attributes.Ptag, plan->target, plan->size);
    for (int i = 0; i < RECEIVE_DEPTH; i++) {
        descriptors.receives[i] = (VIP_DESCRIPTOR){.CS.SegCount = 1, .DS[0].Local = target};
        check(VipPostRecv(vi, &descriptors.receives[i], handle));
    }
    if (plan->is_server)
        *plan->server_key = target.Handle;
    meet(nic, plan);

    bool is_rdma = plan->operation != SEND;
    for (VIP_DESCRIPTOR *send = descriptors.sends; send < descriptors.sends + SEND_DEPTH; send++) {
        *send = (VIP_DESCRIPTOR){
            .CS = {.SegCount = is_rdma ? 2 : 1, .Control = controls[plan->operation], .Length = plan->size},
            .DS[0].Remote = {.Data.Address = plan->target, .Handle = *plan->server_key}};
        send->DS[is_rdma].Local = source;
    }
}

static inline __attribute__((always_inline)) VIP_DESCRIPTOR *await(bool is_receive)
{
    VIP_CQ_HANDLE cq = is_receive ? receive_cq : send_cq;
    VIP_VI_HANDLE named = vi;
    VIP_DESCRIPTOR *done;
    VIP_BOOLEAN direction;
    VIP_RETURN result;

    while (cq && VipCQDone(cq, &named, &direction) == VIP_NOT_DONE)
        continue;
    while ((result = is_receive ? VipRecvDone(named, &done) : VipSendDone(named, &done)) == VIP_NOT_DONE)
        continue;
    check(result);
    done->CS.Status = 0;
    return done;
}

static void ping(uint32_t count)
{
    while (count--) {
        check(VipPostSend(vi, descriptors.sends, handle));

        VIP_DESCRIPTOR *received = await(true);
        await(false);
        check(VipPostRecv(vi, received, handle));
    }
}

static void pong(void)
{
    for (bool is_first = true;; is_first = false) {
        VIP_DESCRIPTOR *received = await(true);

        if (!is_first)
            await(false);
        check(VipPostSend(vi, descriptors.sends, handle));
        check(VipPostRecv(vi, received, handle));
    }
}

static void stream(uint32_t count)
{
    for (uint32_t i = 0; i < count + SEND_DEPTH; i++) {
        VIP_DESCRIPTOR *vacant = i >= SEND_DEPTH ? await(false) : &descriptors.sends[i];

        if (i < count)
            check(VipPostSend(vi, vacant, handle));
    }
}

static void sink(void)
{
    for (;;)
        check(VipPostRecv(vi, await(true), handle));
}

const struct api vipl_api = {connect_vis, ping, stream, pong, sink};
