/* VIPL, the C API of the Virtual Interface Architecture, on Viaduct. Link with -lvipl. docs/vipl.md is its page.
 *
 * Any thread may call anything. Timeouts are in milliseconds. This header is C89, as its clients are. */
#ifndef VIADUCT_VIPL_H
#define VIADUCT_VIPL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#ifndef IN
#define IN
#endif
#ifndef OUT
#define OUT
#endif

/* ---- Basic types ---- */

typedef void *VIP_PVOID;
typedef int VIP_BOOLEAN;
typedef char VIP_CHAR;
typedef unsigned char VIP_UCHAR;
typedef short VIP_SHORT;
typedef unsigned short VIP_USHORT;
typedef long VIP_LONG;
typedef unsigned long VIP_ULONG;
typedef uint8_t VIP_UINT8;
typedef uint16_t VIP_UINT16;
typedef uint32_t VIP_UINT32;
typedef uint64_t VIP_UINT64;

#define VIP_TRUE 1
#define VIP_FALSE 0
#define VIP_INFINITE 0xFFFFFFFFUL

/* These are numbers, never addresses. One that is null, stale or of another kind gives VIP_INVALID_PARAMETER. */
typedef VIP_PVOID VIP_NIC_HANDLE;
typedef VIP_PVOID VIP_VI_HANDLE;
typedef VIP_PVOID VIP_CQ_HANDLE;
typedef VIP_PVOID VIP_CONN_HANDLE;
typedef VIP_PVOID VIP_PROTECTION_HANDLE;
typedef VIP_UINT32 VIP_MEM_HANDLE; /* also the key that peers use; never 0 */
typedef VIP_PVOID VIP_QOS;

typedef VIP_USHORT VIP_RELIABILITY_LEVEL;
#define VIP_SERVICE_UNRELIABLE 1
#define VIP_SERVICE_RELIABLE_DELIVERY 2
#define VIP_SERVICE_RELIABLE_RECEPTION 4

typedef enum {
    VIP_SUCCESS,
    VIP_NOT_DONE,
    VIP_INVALID_PARAMETER,
    VIP_ERROR_RESOURCE,
    VIP_TIMEOUT,
    VIP_REJECT,
    VIP_INVALID_RELIABILITY_LEVEL,
    VIP_INVALID_MTU,
    VIP_INVALID_QOS,
    VIP_INVALID_PTAG,
    VIP_INVALID_RDMAREAD,
    VIP_DESCRIPTOR_ERROR,
    VIP_INVALID_STATE,
    VIP_ERROR_NAMESERVICE,
    VIP_NO_MATCH,
    VIP_NOT_REACHABLE,
    VIP_ERROR_NOT_SUPPORTED,
    VIP_ERROR
} VIP_RETURN;

typedef enum { VIP_STATE_IDLE, VIP_STATE_CONNECTED, VIP_STATE_CONNECT_PENDING, VIP_STATE_ERROR } VIP_VI_STATE;

/* ---- Descriptors ---- */

#define VIP_DESCRIPTOR_ALIGNMENT 64

struct _VIP_DESCRIPTOR;

typedef union {
    VIP_UINT64 AddressBits;
    VIP_PVOID Address;
    struct _VIP_DESCRIPTOR *Descriptor;
} VIP_PVOID64;

typedef struct {
    VIP_PVOID64 Next; /* this and the next are the program's: they are neither read nor written */
    VIP_MEM_HANDLE NextHandle;
    VIP_UINT16 SegCount; /* with the address segment, if there is one */
    VIP_UINT16 Control;
    VIP_UINT32 Reserved;
    VIP_UINT32 ImmediateData;
    VIP_UINT32 Length; /* the sum of the data segments; after a receive, the bytes that arrived */
    VIP_UINT32 Status;
} VIP_CONTROL_SEGMENT;

typedef struct {
    VIP_PVOID64 Data;
    VIP_MEM_HANDLE Handle;
    VIP_UINT32 Reserved;
} VIP_ADDRESS_SEGMENT;

typedef struct {
    VIP_PVOID64 Data;
    VIP_MEM_HANDLE Handle;
    VIP_UINT32 Length;
} VIP_DATA_SEGMENT;

typedef union {
    VIP_ADDRESS_SEGMENT Remote; /* the first segment of an RDMA write or read */
    VIP_DATA_SEGMENT Local;
} VIP_DESCRIPTOR_SEGMENT;

typedef struct _VIP_DESCRIPTOR {
    VIP_CONTROL_SEGMENT CS;
    VIP_DESCRIPTOR_SEGMENT DS[2]; /* any more follow in memory */
} VIP_DESCRIPTOR;

#define VIP_CONTROL_OP_SENDRECV 0x0000
#define VIP_CONTROL_OP_RDMAWRITE 0x0001
#define VIP_CONTROL_OP_RDMAREAD 0x0002
#define VIP_CONTROL_OP_RESERVED 0x0003
#define VIP_CONTROL_OP_MASK 0x0003
#define VIP_CONTROL_IMMEDIATE 0x0004
#define VIP_CONTROL_QFENCE 0x0008 /* start only once earlier RDMA reads have finished */
#define VIP_CONTROL_RESERVED 0xFFF0

#define VIP_STATUS_DONE 0x00000001
#define VIP_STATUS_FORMAT_ERROR 0x00000002
#define VIP_STATUS_PROTECTION_ERROR 0x00000004
#define VIP_STATUS_LENGTH_ERROR 0x00000008
#define VIP_STATUS_PARTIAL_ERROR 0x00000010
#define VIP_STATUS_DESC_FLUSHED_ERROR 0x00000020
#define VIP_STATUS_TRANSPORT_ERROR 0x00000040
#define VIP_STATUS_RDMA_PROT_ERROR 0x00000080
#define VIP_STATUS_REMOTE_DESC_ERROR 0x00000100
#define VIP_STATUS_ERROR_MASK 0x000001FE
#define VIP_STATUS_OP_SEND 0x00000000
#define VIP_STATUS_OP_RECEIVE 0x00010000
#define VIP_STATUS_OP_RDMA_WRITE 0x00020000
#define VIP_STATUS_OP_REMOTE_RDMA_WRITE 0x00030000
#define VIP_STATUS_OP_RDMA_READ 0x00040000
#define VIP_STATUS_OP_MASK 0x00070000
#define VIP_STATUS_IMMEDIATE 0x00080000
#define VIP_STATUS_RESERVED 0xFFF0FE00

/* ---- Addresses and attributes ---- */

/* Allocate room for the host's NicAddressLen bytes, and the discriminator right after them. */
typedef struct {
    VIP_UINT16 HostAddressLen;
    VIP_UINT16 DiscriminatorLen;
    VIP_UINT8 HostAddress[1];
} VIP_NET_ADDRESS;

typedef struct {
    VIP_CHAR Name[64];
    VIP_ULONG HardwareVersion;
    VIP_ULONG ProviderVersion;
    VIP_UINT16 NicAddressLen;
    const VIP_UINT8 *LocalNicAddress;
    VIP_BOOLEAN ThreadSafe;
    VIP_UINT16 MaxDiscriminatorLen;
    VIP_ULONG MaxRegisterBytes;
    VIP_ULONG MaxRegisterRegions;
    VIP_ULONG MaxRegisterBlockBytes;
    VIP_ULONG MaxVI;
    VIP_ULONG MaxDescriptorsPerQueue;
    VIP_ULONG MaxSegmentsPerDesc;
    VIP_ULONG MaxCQ;
    VIP_ULONG MaxCQEntries;
    VIP_ULONG MaxTransferSize;
    VIP_ULONG NativeMTU;
    VIP_ULONG MaxPtags;
    VIP_RELIABILITY_LEVEL ReliabilityLevelSupport;
    VIP_RELIABILITY_LEVEL RDMAReadSupport;
} VIP_NIC_ATTRIBUTES;

/* The first three must agree between the two ends of a connection. */
typedef struct {
    VIP_RELIABILITY_LEVEL ReliabilityLevel;
    VIP_ULONG MaxTransferSize;
    VIP_QOS QoS;
    VIP_PROTECTION_HANDLE Ptag; /* null stands for the NIC's first */
    VIP_BOOLEAN EnableRdmaWrite;
    VIP_BOOLEAN EnableRdmaRead;
} VIP_VI_ATTRIBUTES;

typedef struct {
    VIP_PROTECTION_HANDLE Ptag;
    VIP_BOOLEAN EnableRdmaWrite;
    VIP_BOOLEAN EnableRdmaRead;
} VIP_MEM_ATTRIBUTES;

#define VIP_SMI_AUTODISCOVERY 1

typedef struct {
    VIP_ULONG NumberOfHops;
    VIP_NET_ADDRESS **ADAddrArray;
    VIP_ULONG NumAdAddrs;
} VIP_AUTODISCOVERY_LIST;

/* ---- Asynchronous errors, and handlers ---- */

typedef enum { VIP_RESOURCE_NIC, VIP_RESOURCE_VI, VIP_RESOURCE_CQ, VIP_RESOURCE_DESCRIPTOR } VIP_RESOURCE_CODE;

typedef enum {
    VIP_ERROR_POST_DESC,
    VIP_ERROR_CONN_LOST,
    VIP_ERROR_RECVQ_EMPTY,
    VIP_ERROR_VI_OVERRUN,
    VIP_ERROR_RDMAW_PROT,
    VIP_ERROR_RDMAW_DATA,
    VIP_ERROR_RDMAW_ABORT,
    VIP_ERROR_RDMAR_PROT,
    VIP_ERROR_COMP_PROT,
    VIP_ERROR_RDMA_TRANSPORT,
    VIP_ERROR_CATASTROPHIC
} VIP_ERROR_CODE;

typedef struct {
    VIP_NIC_HANDLE NicHandle;
    VIP_VI_HANDLE ViHandle;
    VIP_CQ_HANDLE CQHandle;
    VIP_DESCRIPTOR *DescriptorPtr;
    VIP_ULONG OpCode; /* a VIP_STATUS_OP_ value */
    VIP_RESOURCE_CODE ResourceCode;
    VIP_ERROR_CODE ErrorCode;
} VIP_ERROR_DESCRIPTOR;

/* Handlers run on threads of the library. They may block, and call anything but VipCloseNic() on their own NIC. */
typedef void (*VIP_VI_CALLBACK)(VIP_PVOID context, VIP_NIC_HANDLE nic, VIP_VI_HANDLE vi, VIP_DESCRIPTOR *descriptor);
typedef void (*VIP_CQ_CALLBACK)(VIP_PVOID context, VIP_NIC_HANDLE nic, VIP_VI_HANDLE vi, VIP_BOOLEAN is_receive);
typedef void (*VIP_ERROR_HANDLER)(VIP_PVOID context, VIP_ERROR_DESCRIPTOR *error);

/* ---- The NIC. Parameters have no names, since any might be a macro of the client's. ---- */

VIP_RETURN VipOpenNic(const VIP_CHAR * /* device */, VIP_NIC_HANDLE *);
/* Frees all that was made through it. */
VIP_RETURN VipCloseNic(VIP_NIC_HANDLE);
VIP_RETURN VipQueryNic(VIP_NIC_HANDLE, VIP_NIC_ATTRIBUTES *);
VIP_RETURN VipQuerySystemManagementInfo(VIP_NIC_HANDLE, VIP_ULONG /* type */, VIP_PVOID /* answer */);
VIP_RETURN VipErrorCallback(VIP_NIC_HANDLE, VIP_PVOID /* context */, VIP_ERROR_HANDLER);

/* ---- Memory. A VI reaches only the regions that have its tag. A region is named by its start and its handle. ---- */

VIP_RETURN VipCreatePtag(VIP_NIC_HANDLE, VIP_PROTECTION_HANDLE *);
VIP_RETURN VipDestroyPtag(VIP_NIC_HANDLE, VIP_PROTECTION_HANDLE);
VIP_RETURN VipRegisterMem(VIP_NIC_HANDLE, VIP_PVOID, VIP_ULONG /* length */, VIP_MEM_ATTRIBUTES *, VIP_MEM_HANDLE *);
VIP_RETURN VipDeregisterMem(VIP_NIC_HANDLE, VIP_PVOID, VIP_MEM_HANDLE);
VIP_RETURN VipQueryMem(VIP_NIC_HANDLE, VIP_PVOID, VIP_MEM_HANDLE, VIP_MEM_ATTRIBUTES *);
VIP_RETURN VipSetMemAttributes(VIP_NIC_HANDLE, VIP_PVOID, VIP_MEM_HANDLE, VIP_MEM_ATTRIBUTES *);

/* ---- VIs ---- */

VIP_RETURN VipCreateVi(VIP_NIC_HANDLE, VIP_VI_ATTRIBUTES *, VIP_CQ_HANDLE /* for sends, or null */,
                       VIP_CQ_HANDLE /* for receives, or null */, VIP_VI_HANDLE *);
VIP_RETURN VipDestroyVi(VIP_VI_HANDLE);
VIP_RETURN VipQueryVi(VIP_VI_HANDLE, VIP_VI_STATE *, VIP_VI_ATTRIBUTES *, VIP_BOOLEAN * /* no sends */,
                      VIP_BOOLEAN * /* no receives */);
VIP_RETURN VipSetViAttributes(VIP_VI_HANDLE, VIP_VI_ATTRIBUTES *);

/* ---- Connecting. Of two addresses, the local one comes first. The attributes are the other end's. ---- */

VIP_RETURN VipConnectWait(VIP_NIC_HANDLE, VIP_NET_ADDRESS *, VIP_ULONG /* timeout */, VIP_NET_ADDRESS *,
                          VIP_VI_ATTRIBUTES *, VIP_CONN_HANDLE *);
VIP_RETURN VipConnectAccept(VIP_CONN_HANDLE, VIP_VI_HANDLE);
VIP_RETURN VipConnectReject(VIP_CONN_HANDLE);
VIP_RETURN VipConnectRequest(VIP_VI_HANDLE, VIP_NET_ADDRESS *, VIP_NET_ADDRESS *, VIP_ULONG /* timeout */,
                             VIP_VI_ATTRIBUTES *);
VIP_RETURN VipConnectPeerRequest(VIP_VI_HANDLE, VIP_NET_ADDRESS *, VIP_NET_ADDRESS *, VIP_ULONG /* timeout */);
VIP_RETURN VipConnectPeerDone(VIP_VI_HANDLE, VIP_VI_ATTRIBUTES *);
VIP_RETURN VipConnectPeerWait(VIP_VI_HANDLE, VIP_VI_ATTRIBUTES *);
/* Makes it idle, from any state, and finishes all its descriptors. */
VIP_RETURN VipDisconnect(VIP_VI_HANDLE);

/* ---- Work queues. The memory handle is that of the region which holds the descriptor. ----
 * VIP_DESCRIPTOR_ERROR means that the descriptor failed or, with a null one, that the queue is empty. */

VIP_RETURN VipPostSend(VIP_VI_HANDLE, VIP_DESCRIPTOR *, VIP_MEM_HANDLE);
VIP_RETURN VipPostRecv(VIP_VI_HANDLE, VIP_DESCRIPTOR *, VIP_MEM_HANDLE);
VIP_RETURN VipSendDone(VIP_VI_HANDLE, VIP_DESCRIPTOR **);
VIP_RETURN VipRecvDone(VIP_VI_HANDLE, VIP_DESCRIPTOR **);
VIP_RETURN VipSendWait(VIP_VI_HANDLE, VIP_ULONG /* timeout */, VIP_DESCRIPTOR **);
VIP_RETURN VipRecvWait(VIP_VI_HANDLE, VIP_ULONG /* timeout */, VIP_DESCRIPTOR **);
VIP_RETURN VipSendNotify(VIP_VI_HANDLE, VIP_PVOID /* context */, VIP_VI_CALLBACK);
VIP_RETURN VipRecvNotify(VIP_VI_HANDLE, VIP_PVOID /* context */, VIP_VI_CALLBACK);

/* ---- Completion queues. An entry names a work queue, whose Done function then gives the descriptor. ---- */

VIP_RETURN VipCreateCQ(VIP_NIC_HANDLE, VIP_ULONG /* entries */, VIP_CQ_HANDLE *);
VIP_RETURN VipResizeCQ(VIP_CQ_HANDLE, VIP_ULONG /* entries */);
VIP_RETURN VipDestroyCQ(VIP_CQ_HANDLE);
VIP_RETURN VipCQDone(VIP_CQ_HANDLE, VIP_VI_HANDLE *, VIP_BOOLEAN * /* is a receive */);
VIP_RETURN VipCQWait(VIP_CQ_HANDLE, VIP_ULONG /* timeout */, VIP_VI_HANDLE *, VIP_BOOLEAN * /* is a receive */);
VIP_RETURN VipCQNotify(VIP_CQ_HANDLE, VIP_PVOID /* context */, VIP_CQ_CALLBACK);

/* ---- The name service ---- */

VIP_RETURN VipNSInit(VIP_NIC_HANDLE, VIP_PVOID /* ignored */);
/* Sets the host's part of the address alone. */
VIP_RETURN VipNSGetHostByName(VIP_NIC_HANDLE, VIP_CHAR *, VIP_NET_ADDRESS *, VIP_ULONG /* index */);
VIP_RETURN VipNSGetHostByAddr(VIP_NIC_HANDLE, VIP_NET_ADDRESS *, VIP_CHAR *, VIP_ULONG * /* room, then length */);
VIP_RETURN VipNSShutdown(VIP_NIC_HANDLE);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
