/* VIPL, the C API of the Virtual Interface Architecture, on Viaduct.
 *
 * Link with -lvipl. docs/vipl.md is the guide. This header serves C89 and C++. A VI, or virtual interface, is one end
 * of a connection. It has two work queues, one for sends and one for receives, to which a program posts descriptors.
 *
 *  - Any thread may call any function. Timeouts are in milliseconds, and VIP_INFINITE never expires.
 *  - A handle that is null, stale, of another kind or of another NIC gives VIP_INVALID_PARAMETER. So does a null
 *    pointer that the call needs.
 *  - One object more than VipQueryNic() allows gives VIP_ERROR_RESOURCE.
 *  - In a forked child the parent's handles are stale. The child may open a NIC of its own.
 *
 * Parameters have no names here, since any name might be a macro of the program's. */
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

/* VIPL's names for C's types. */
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

/* The truth values, and a timeout that never expires. */
#define VIP_TRUE 1
#define VIP_FALSE 0
#define VIP_INFINITE 0xFFFFFFFFUL

/* The handles of objects. They are numbers, and never addresses. */
typedef VIP_PVOID VIP_NIC_HANDLE;
typedef VIP_PVOID VIP_VI_HANDLE;
typedef VIP_PVOID VIP_CQ_HANDLE;
typedef VIP_PVOID VIP_CONN_HANDLE;
typedef VIP_PVOID VIP_PROTECTION_HANDLE;
typedef VIP_UINT32 VIP_MEM_HANDLE; /* It is also the key that peers use, and is never 0. */
typedef VIP_PVOID VIP_QOS;

/* A VI's reliability level. The two reliable levels behave alike.
 *
 * On an unreliable VI, a send is done once it has been copied. A message that finds no receive is dropped, as
 * viaduct/datagram.h describes, and so is RDMA that is not permitted. A malformed descriptor fails alone.
 *
 * On a reliable VI, a send is done once it is in the peer's memory. A message that finds no receive waits for a second,
 * and then breaks the connection. That second is for programs with no flow control, which count on a wire to space
 * their messages out. RDMA that is not permitted breaks the connection, and so does a malformed descriptor when its
 * turn comes.
 *
 * At every level, a bad data segment or a receive that is too short breaks the connection. */
typedef VIP_USHORT VIP_RELIABILITY_LEVEL;
#define VIP_SERVICE_UNRELIABLE 1
#define VIP_SERVICE_RELIABLE_DELIVERY 2
#define VIP_SERVICE_RELIABLE_RECEPTION 4

/* What every function returns. */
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

/* The states of a VI.
 *
 *   Idle             It is new, was disconnected, or made a request that failed. It keeps receives, and flushes sends.
 *   Connect pending  It has made a request. It keeps receives, and flushes sends.
 *   Connected        It has accepted a request, or its own has succeeded.
 *   Error            Something failed, or the peer disconnected, closed its NIC or died. It flushes all descriptors. */
typedef enum { VIP_STATE_IDLE, VIP_STATE_CONNECTED, VIP_STATE_CONNECT_PENDING, VIP_STATE_ERROR } VIP_VI_STATE;

/* ---- Descriptors ---- */

/* The alignment that portable programs give a descriptor. Viaduct needs only 8 bytes. */
#define VIP_DESCRIPTOR_ALIGNMENT 64

struct _VIP_DESCRIPTOR;

/* An address that takes 64 bits on any machine. */
typedef union {
    VIP_UINT64 AddressBits;
    VIP_PVOID Address;
    struct _VIP_DESCRIPTOR *Descriptor;
} VIP_PVOID64;

/* The first part of every descriptor. */
typedef struct {
    VIP_PVOID64 Next; /* This and `NextHandle` are the program's. They are neither read nor written. */
    VIP_MEM_HANDLE NextHandle;
    VIP_UINT16 SegCount; /* It counts the address segment too, if there is one. */
    VIP_UINT16 Control;  /* The operation and its VIP_CONTROL_ flags. */
    VIP_UINT32 Reserved;
    VIP_UINT32 ImmediateData;
    VIP_UINT32 Length; /* The sum of the data segments. After a receive, the bytes that arrived. */
    /* The VIP_STATUS_ bits. Data arrives without any call, but by default this is written only during a Done or Wait
     * call, or for a Notify handler. A program that only spins on it needs $VIADUCT_VIPL_STATUS to be "eager". Each
     * completion then wakes a thread that writes it, which is much slower than the default, "lazy". */
    VIP_UINT32 Status;
} VIP_CONTROL_SEGMENT;

/* The peer's memory that an RDMA write or read accesses. */
typedef struct {
    VIP_PVOID64 Data;
    VIP_MEM_HANDLE Handle;
    VIP_UINT32 Reserved;
} VIP_ADDRESS_SEGMENT;

/* A part of a message, in local registered memory. */
typedef struct {
    VIP_PVOID64 Data;
    VIP_MEM_HANDLE Handle;
    VIP_UINT32 Length;
} VIP_DATA_SEGMENT;

/* A segment that follows the control segment. */
typedef union {
    VIP_ADDRESS_SEGMENT Remote; /* This is the first segment of an RDMA write or read. */
    VIP_DATA_SEGMENT Local;
} VIP_DESCRIPTOR_SEGMENT;

/* One send, receive, RDMA write or RDMA read. It must lie in registered memory. */
typedef struct _VIP_DESCRIPTOR {
    VIP_CONTROL_SEGMENT CS;
    VIP_DESCRIPTOR_SEGMENT DS[2]; /* Any further segments follow in memory. */
} VIP_DESCRIPTOR;

/* The bits of a descriptor's `Control`. */
#define VIP_CONTROL_OP_SENDRECV 0x0000
#define VIP_CONTROL_OP_RDMAWRITE 0x0001
#define VIP_CONTROL_OP_RDMAREAD 0x0002
#define VIP_CONTROL_OP_RESERVED 0x0003
#define VIP_CONTROL_OP_MASK 0x0003
#define VIP_CONTROL_IMMEDIATE 0x0004 /* Carry `ImmediateData` to the peer. A receive ignores this bit. */
#define VIP_CONTROL_QFENCE 0x0008    /* Start only once earlier RDMA reads have finished. */
#define VIP_CONTROL_RESERVED 0xFFF0

/* The bits of a descriptor's `Status`. */
#define VIP_STATUS_DONE 0x00000001
/* It has reserved bits or a reserved operation, or a `SegCount` that is out of range or runs past the region. Or it is
 * RDMA on the receive queue, a read with an immediate, or a read on an unreliable VI. */
#define VIP_STATUS_FORMAT_ERROR 0x00000002
#define VIP_STATUS_PROTECTION_ERROR 0x00000004 /* A data segment has the wrong handle, range or tag. */
/* A send's `Length` is not the sum of its segments, or exceeds `MaxTransferSize`. Or a receive is too short. */
#define VIP_STATUS_LENGTH_ERROR 0x00000008
#define VIP_STATUS_PARTIAL_ERROR 0x00000010      /* This never occurs. */
#define VIP_STATUS_DESC_FLUSHED_ERROR 0x00000020 /* The VI was not connected, or an earlier descriptor had failed. */
#define VIP_STATUS_TRANSPORT_ERROR 0x00000040    /* The peer could not be reached. */
#define VIP_STATUS_RDMA_PROT_ERROR 0x00000080    /* The peer did not permit the write or the read. */
#define VIP_STATUS_REMOTE_DESC_ERROR 0x00000100  /* The peer's receive was missing, short or bad. */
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

/* A host's address, and a discriminator, which names a service on that host. Allocate room for the `NicAddressLen`
 * bytes of the address, and for the discriminator right after them. */
typedef struct {
    VIP_UINT16 HostAddressLen;
    VIP_UINT16 DiscriminatorLen;
    VIP_UINT8 HostAddress[1];
} VIP_NET_ADDRESS;

/* A NIC's address and limits. */
typedef struct {
    VIP_CHAR Name[64];
    VIP_ULONG HardwareVersion;
    VIP_ULONG ProviderVersion;
    VIP_UINT16 NicAddressLen; /* It is 16. An address is IPv6's, or IPv4's as ::ffff:a.b.c.d. */
    const VIP_UINT8 *LocalNicAddress;
    VIP_BOOLEAN ThreadSafe;
    VIP_UINT16 MaxDiscriminatorLen; /* It is 64. */
    VIP_ULONG MaxRegisterBytes;
    VIP_ULONG MaxRegisterRegions; /* It is 1,048,576. A region may have any size. */
    VIP_ULONG MaxRegisterBlockBytes;
    VIP_ULONG MaxVI;                  /* It is 16,383. */
    VIP_ULONG MaxDescriptorsPerQueue; /* It is 1,024, counting those that are done but not taken back. */
    VIP_ULONG MaxSegmentsPerDesc;     /* It is 32 data segments. */
    VIP_ULONG MaxCQ;                  /* It is 65,536. */
    VIP_ULONG MaxCQEntries;           /* It is 4,194,304. */
    VIP_ULONG MaxTransferSize;        /* It is 1 GiB. */
    VIP_ULONG NativeMTU;
    VIP_ULONG MaxPtags; /* It is 65,536. */
    VIP_RELIABILITY_LEVEL ReliabilityLevelSupport;
    VIP_RELIABILITY_LEVEL RDMAReadSupport;
} VIP_NIC_ATTRIBUTES;

/* A VI's settings. The first three must agree between the two ends of a connection. */
typedef struct {
    VIP_RELIABILITY_LEVEL ReliabilityLevel;
    VIP_ULONG MaxTransferSize;
    VIP_QOS QoS;                /* Any value will do, and it has no other effect. */
    VIP_PROTECTION_HANDLE Ptag; /* Null stands for the first tag that the NIC made. */
    VIP_BOOLEAN EnableRdmaWrite;
    VIP_BOOLEAN EnableRdmaRead;
} VIP_VI_ATTRIBUTES;

/* A region's settings. An RDMA write or read must be enabled on both the target's region and its VI. */
typedef struct {
    VIP_PROTECTION_HANDLE Ptag;
    VIP_BOOLEAN EnableRdmaWrite;
    VIP_BOOLEAN EnableRdmaRead;
} VIP_MEM_ATTRIBUTES;

/* The one question that VipQuerySystemManagementInfo() answers. */
#define VIP_SMI_AUTODISCOVERY 1

/* The answer to VIP_SMI_AUTODISCOVERY: a list of hosts. */
typedef struct {
    VIP_ULONG NumberOfHops;
    VIP_NET_ADDRESS **ADAddrArray;
    VIP_ULONG NumAdAddrs;
} VIP_AUTODISCOVERY_LIST;

/* ---- Asynchronous errors, and handlers ---- */

/* The kind of object that an asynchronous error concerns. */
typedef enum { VIP_RESOURCE_NIC, VIP_RESOURCE_VI, VIP_RESOURCE_CQ, VIP_RESOURCE_DESCRIPTOR } VIP_RESOURCE_CODE;

/* The cause of an asynchronous error. */
typedef enum {
    VIP_ERROR_POST_DESC, /* A post was refused because of where its descriptor lies. */
    VIP_ERROR_CONN_LOST, /* The VI has entered the error state. This comes once, after any other cause. */
    /* An unreliable VI has begun to drop messages, or a reliable one's peer left while a message waited. */
    VIP_ERROR_RECVQ_EMPTY,
    /* A completion queue lost entries, because descriptors were taken back but their entries were left. */
    VIP_ERROR_VI_OVERRUN,
    VIP_ERROR_RDMAW_PROT,  /* A reliable VI's peer tried a write that is not permitted. */
    VIP_ERROR_RDMAW_DATA,  /* This never occurs. */
    VIP_ERROR_RDMAW_ABORT, /* This never occurs. */
    VIP_ERROR_RDMAR_PROT,  /* A reliable VI's peer tried a read that is not permitted. */
    VIP_ERROR_COMP_PROT,   /* A descriptor was deregistered before it finished. It is handed back, but not written. */
    VIP_ERROR_RDMA_TRANSPORT, /* This never occurs. */
    VIP_ERROR_CATASTROPHIC    /* The NIC has failed, as an injected fault can make it. */
} VIP_ERROR_CODE;

/* An asynchronous error, as the error handler gets it. */
typedef struct {
    VIP_NIC_HANDLE NicHandle;
    VIP_VI_HANDLE ViHandle;
    VIP_CQ_HANDLE CQHandle;
    VIP_DESCRIPTOR *DescriptorPtr;
    VIP_ULONG OpCode; /* One of the VIP_STATUS_OP_ values. */
    VIP_RESOURCE_CODE ResourceCode;
    VIP_ERROR_CODE ErrorCode;
} VIP_ERROR_DESCRIPTOR;

/* The handlers that a program can set. A NIC has one thread for its Notify handlers, and another for its error handler.
 * A handler may block, and may call anything but VipCloseNic() on its own NIC. */
typedef void (*VIP_VI_CALLBACK)(VIP_PVOID context, VIP_NIC_HANDLE nic, VIP_VI_HANDLE vi, VIP_DESCRIPTOR *descriptor);
typedef void (*VIP_CQ_CALLBACK)(VIP_PVOID context, VIP_NIC_HANDLE nic, VIP_VI_HANDLE vi, VIP_BOOLEAN is_receive);
typedef void (*VIP_ERROR_HANDLER)(VIP_PVOID context, VIP_ERROR_DESCRIPTOR *error);

/* ---- The NIC ---- */

/* Opens a device, and makes an independent NIC. The names VINIC, VINIC0, nic0 and /dev/clanvi0 give a NIC at
 * $VIADUCT_ADDRESS, or else on the interface of the default route. /dev/via_NAME and /etc/via_NAME give one on the
 * interface NAME, such as eth0. Any other name gives VIP_INVALID_PARAMETER, since programs count devices until an open
 * fails. This call also reads $VIADUCT_VIPL_STATUS, which VIP_CONTROL_SEGMENT explains.
 *
 * A NIC is fastest while one thread alone keeps calling it, and each completion wakes all the threads that sleep on it.
 * So busy threads should each open their own. */
VIP_RETURN VipOpenNic(const VIP_CHAR * /* device */, VIP_NIC_HANDLE *);

/* Closes a NIC, and frees all that was made through it. It touches no descriptor, and waits for running handlers. Other
 * threads' waits on the NIC end with VIP_INVALID_PARAMETER. From one of the NIC's own handlers it fails with
 * VIP_ERROR_RESOURCE. */
VIP_RETURN VipCloseNic(VIP_NIC_HANDLE);

/* Gives a NIC's address and limits. */
VIP_RETURN VipQueryNic(VIP_NIC_HANDLE, VIP_NIC_ATTRIBUTES *);

/* Lists this host, and the hosts that a NIC is in touch with. The type must be VIP_SMI_AUTODISCOVERY, and the answer is
 * a VIP_AUTODISCOVERY_LIST. Its addresses belong to the NIC, and last until the next such call. */
VIP_RETURN VipQuerySystemManagementInfo(VIP_NIC_HANDLE, VIP_ULONG /* type */, VIP_PVOID /* answer */);

/* Sets the handler that hears of a NIC's asynchronous errors. With none, those errors become explanations, which are
 * printed only if $VIADUCT_EXPLAIN is 1. */
VIP_RETURN VipErrorCallback(VIP_NIC_HANDLE, VIP_PVOID /* context */, VIP_ERROR_HANDLER);

/* ---- Memory ----
 *
 * A VI reaches only the regions that have its protection tag. A region is named by its start and its handle, and any
 * other address gives VIP_INVALID_PARAMETER. */

/* Makes a protection tag. */
VIP_RETURN VipCreatePtag(VIP_NIC_HANDLE, VIP_PROTECTION_HANDLE *);

/* Destroys a protection tag. Fails with VIP_ERROR_RESOURCE while a region or a VI has it. */
VIP_RETURN VipDestroyPtag(VIP_NIC_HANDLE, VIP_PROTECTION_HANDLE);

/* Registers memory as a region. Read-only memory can be sent, and can be read by peers. If memory is unmapped or freed
 * while it is registered, descriptors use the old pages or get a protection error.
 *
 *   VIP_INVALID_PTAG       The attributes have no valid tag.
 *   VIP_INVALID_PARAMETER  The memory is empty or not mapped, or is read-only while the attributes enable writes. */
VIP_RETURN VipRegisterMem(VIP_NIC_HANDLE, VIP_PVOID, VIP_ULONG /* length */, VIP_MEM_ATTRIBUTES *, VIP_MEM_HANDLE *);

/* Ends the registration of a region. */
VIP_RETURN VipDeregisterMem(VIP_NIC_HANDLE, VIP_PVOID, VIP_MEM_HANDLE);

/* Gives a region's attributes. */
VIP_RETURN VipQueryMem(VIP_NIC_HANDLE, VIP_PVOID, VIP_MEM_HANDLE, VIP_MEM_ATTRIBUTES *);

/* Changes a region's attributes. The region keeps its handle, and the change holds on return. It fails as
 * VipRegisterMem() does. */
VIP_RETURN VipSetMemAttributes(VIP_NIC_HANDLE, VIP_PVOID, VIP_MEM_HANDLE, VIP_MEM_ATTRIBUTES *);

/* ---- VIs ---- */

/* Makes a VI, which is idle. Each of its two work queues may report to a completion queue.
 *
 *   VIP_INVALID_RELIABILITY_LEVEL, VIP_INVALID_MTU, VIP_INVALID_PTAG  That attribute is wrong.
 *   VIP_INVALID_RDMAREAD                                              An unreliable VI enables RDMA reads. */
VIP_RETURN VipCreateVi(VIP_NIC_HANDLE, VIP_VI_ATTRIBUTES *, VIP_CQ_HANDLE /* for sends, or null */,
                       VIP_CQ_HANDLE /* for receives, or null */, VIP_VI_HANDLE *);

/* Destroys a VI. Descriptors that are done need not be taken back first. Its entries in completion queues, and its
 * handlers, vanish.
 *
 *   VIP_INVALID_STATE   The VI is not idle.
 *   VIP_ERROR_RESOURCE  Receives are still posted. */
VIP_RETURN VipDestroyVi(VIP_VI_HANDLE);

/* Gives a VI's state and attributes, and says whether each of its work queues is empty. Any of the results may be
 * null. */
VIP_RETURN VipQueryVi(VIP_VI_HANDLE, VIP_VI_STATE *, VIP_VI_ATTRIBUTES *, VIP_BOOLEAN * /* no sends */,
                      VIP_BOOLEAN * /* no receives */);

/* Changes the attributes of an idle VI, which keeps its receives. It fails as VipCreateVi() does, and with
 * VIP_INVALID_STATE unless the VI is idle. */
VIP_RETURN VipSetViAttributes(VIP_VI_HANDLE, VIP_VI_ATTRIBUTES *);

/* ---- Connecting ----
 *
 * A discriminator serves all of a host's addresses, and any number of threads and processes may wait on the same one.
 * Where a function takes two addresses, the local one comes first. Its host must be this one, and zeroes will do. The
 * attributes that a function gives are the other end's, with a null `Ptag`. The pointer for them may be null.
 *
 * Each discriminator that is being waited on, and each pending peer request, takes a file descriptor. Finding one takes
 * time in proportion to the host's Unix sockets, so make peer requests by the hundred rather than by the thousand. */

/* Waits for a client's request for the discriminator in the local address. Pass the handle that it gives to
 * VipConnectAccept() or VipConnectReject(). A request matches only during the wait, so a timeout of 0 almost never
 * finds one. Fails with VIP_TIMEOUT.
 *
 * It writes 20 bytes and the client's discriminator to the remote address, and cannot know how much room that has. So
 * pass null, or 84 bytes, unless you know everyone who holds the key. A bare VIP_NET_ADDRESS, as Iometer passes, is too
 * small. */
VIP_RETURN VipConnectWait(VIP_NIC_HANDLE, VIP_NET_ADDRESS *, VIP_ULONG /* timeout */, VIP_NET_ADDRESS *,
                          VIP_VI_ATTRIBUTES *, VIP_CONN_HANDLE *);

/* Accepts a request, and connects an idle VI to the client's.
 *
 *   VIP_INVALID_RELIABILITY_LEVEL, VIP_INVALID_MTU, VIP_INVALID_QOS  The two VIs differ in that attribute. Adjust the
 *                                                                    VI and accept again, or reject.
 *   VIP_INVALID_STATE                                                The VI is not idle.
 *   VIP_TIMEOUT                                                      The client has left. The request's handle is then
 *                                                                    stale. */
VIP_RETURN VipConnectAccept(VIP_CONN_HANDLE, VIP_VI_HANDLE);

/* Turns a request away. */
VIP_RETURN VipConnectReject(VIP_CONN_HANDLE);

/* Connects an idle VI to a server that waits in VipConnectWait(). The timeout cannot be 0.
 *
 *   VIP_NO_MATCH       Nobody waits on that discriminator.
 *   VIP_REJECT         The server rejected the request.
 *   VIP_TIMEOUT        No answer came. This is never reported before the timeout, even if the host is silent or has
 *                      another key.
 *   VIP_NOT_REACHABLE  It is another host, and there is no key or no route.
 *   VIP_INVALID_STATE  The VI is not idle, or was disconnected meanwhile. */
VIP_RETURN VipConnectRequest(VIP_VI_HANDLE, VIP_NET_ADDRESS *, VIP_NET_ADDRESS *, VIP_ULONG /* timeout */,
                             VIP_VI_ATTRIBUTES *);

/* Starts to connect an idle VI to a peer's, with no server. It returns at once, and VipConnectPeerDone() or
 * VipConnectPeerWait() gives the outcome. It pairs with the peer request whose addresses mirror its own, and never with
 * a VipConnectWait(). Requests with equal addresses pair in any order. Within one host, only the discriminators count.
 * After its timeout, the request lapses at the first call that needs the VI's state. Fails with VIP_NOT_REACHABLE or
 * VIP_INVALID_STATE as VipConnectRequest() does. */
VIP_RETURN VipConnectPeerRequest(VIP_VI_HANDLE, VIP_NET_ADDRESS *, VIP_NET_ADDRESS *, VIP_ULONG /* timeout */);

/* Gives the outcome of VipConnectPeerRequest() without waiting. Returns VIP_NOT_DONE while that is pending, and
 * otherwise as VipConnectPeerWait() does. */
VIP_RETURN VipConnectPeerDone(VIP_VI_HANDLE, VIP_VI_ATTRIBUTES *);

/* Waits for the outcome of VipConnectPeerRequest().
 *
 *   VIP_TIMEOUT                                                      The request's timeout has passed.
 *   VIP_INVALID_RELIABILITY_LEVEL, VIP_INVALID_MTU, VIP_INVALID_QOS  The two VIs differ in that attribute. Both ends
 *                                                                    learn of it.
 *   VIP_INVALID_STATE                                                The VI has made no request. */
VIP_RETURN VipConnectPeerWait(VIP_VI_HANDLE, VIP_VI_ATTRIBUTES *);

/* Makes a VI idle, from any state, and finishes all its descriptors. It may be repeated. */
VIP_RETURN VipDisconnect(VIP_VI_HANDLE);

/* ---- Work queues ----
 *
 * A program posts descriptors to a work queue, and takes them back in order once they are done. A function that takes
 * one back returns VIP_DESCRIPTOR_ERROR if the descriptor failed, or, with a null descriptor, if the queue is empty. */

/* Posts a send, an RDMA write or an RDMA read. The memory handle is that of the region which holds the descriptor.
 *
 *   VIP_INVALID_PARAMETER  The descriptor does not lie in that region, aligned to 8 bytes, in writable memory that has
 *                          the VI's tag.
 *   VIP_ERROR_RESOURCE     The queue is full. */
VIP_RETURN VipPostSend(VIP_VI_HANDLE, VIP_DESCRIPTOR *, VIP_MEM_HANDLE);

/* Posts a receive. It takes the same arguments as VipPostSend(), and fails in the same ways. */
VIP_RETURN VipPostRecv(VIP_VI_HANDLE, VIP_DESCRIPTOR *, VIP_MEM_HANDLE);

/* Takes back the oldest descriptor of the send queue, if that is done. It never blocks, and returns VIP_NOT_DONE
 * instead. If the queue reports to a completion queue, the entry there need not be taken first. */
VIP_RETURN VipSendDone(VIP_VI_HANDLE, VIP_DESCRIPTOR **);

/* Takes back the oldest descriptor of the receive queue, if that is done. It is otherwise like VipSendDone(). */
VIP_RETURN VipRecvDone(VIP_VI_HANDLE, VIP_DESCRIPTOR **);

/* Waits until the oldest descriptor of the send queue is done, and takes it back. It polls briefly, and then sleeps.
 * The wait goes on after a signal, and the thread can be cancelled in it.
 *
 *   VIP_TIMEOUT         The descriptor was not done in time.
 *   VIP_ERROR_RESOURCE  The queue reports to a completion queue. */
VIP_RETURN VipSendWait(VIP_VI_HANDLE, VIP_ULONG /* timeout */, VIP_DESCRIPTOR **);

/* Waits until the oldest descriptor of the receive queue is done, and takes it back. It is otherwise like
 * VipSendWait(). */
VIP_RETURN VipRecvWait(VIP_VI_HANDLE, VIP_ULONG /* timeout */, VIP_DESCRIPTOR **);

/* Has a handler take back one descriptor of the send queue, once that is done. Each call gives one run of a handler, in
 * the order of the calls. Fails with VIP_ERROR_RESOURCE if the queue reports to a completion queue. */
VIP_RETURN VipSendNotify(VIP_VI_HANDLE, VIP_PVOID /* context */, VIP_VI_CALLBACK);

/* Has a handler take back one descriptor of the receive queue, once that is done. It is otherwise like
 * VipSendNotify(). */
VIP_RETURN VipRecvNotify(VIP_VI_HANDLE, VIP_PVOID /* context */, VIP_VI_CALLBACK);

/* ---- Completion queues ----
 *
 * A completion queue has an entry for each descriptor that is done. An entry names a VI and one of its work queues.
 * VipSendDone() or VipRecvDone() then gives the descriptor. */

/* Makes a completion queue. It also grows by itself, to have an entry for each descriptor on its work queues. A size of
 * 0 gives VIP_INVALID_PARAMETER. */
VIP_RETURN VipCreateCQ(VIP_NIC_HANDLE, VIP_ULONG /* entries */, VIP_CQ_HANDLE *);

/* Changes a completion queue's size. Fails with VIP_INVALID_PARAMETER for 0, and with VIP_ERROR_RESOURCE if the entries
 * that wait would not fit. */
VIP_RETURN VipResizeCQ(VIP_CQ_HANDLE, VIP_ULONG /* entries */);

/* Destroys a completion queue, and cancels its handlers. Fails with VIP_ERROR_RESOURCE while a VI uses it. */
VIP_RETURN VipDestroyCQ(VIP_CQ_HANDLE);

/* Takes the oldest entry of a completion queue without waiting. Returns VIP_NOT_DONE if there is none. */
VIP_RETURN VipCQDone(VIP_CQ_HANDLE, VIP_VI_HANDLE *, VIP_BOOLEAN * /* is a receive */);

/* Waits for an entry of a completion queue, and takes it. Fails with VIP_TIMEOUT. */
VIP_RETURN VipCQWait(VIP_CQ_HANDLE, VIP_ULONG /* timeout */, VIP_VI_HANDLE *, VIP_BOOLEAN * /* is a receive */);

/* Has a handler take one entry of a completion queue, once there is one. */
VIP_RETURN VipCQNotify(VIP_CQ_HANDLE, VIP_PVOID /* context */, VIP_CQ_CALLBACK);

/* ---- The name service ----
 *
 * The name service is the system's resolver. Before VipNSInit() and after VipNSShutdown(), it gives
 * VIP_ERROR_NAMESERVICE. */

/* Starts a NIC's name service. */
VIP_RETURN VipNSInit(VIP_NIC_HANDLE, VIP_PVOID /* ignored */);

/* Looks up the address of a host. It sets only the host's part of the VIP_NET_ADDRESS. The index chooses among the
 * host's addresses, and counts IPv4 ones first. A loopback address becomes the NIC's own. Fails with
 * VIP_ERROR_NAMESERVICE if there is no such address. */
VIP_RETURN VipNSGetHostByName(VIP_NIC_HANDLE, VIP_CHAR *, VIP_NET_ADDRESS *, VIP_ULONG /* index */);

/* Looks up the name of a host. It gives the name, or else the numeric address, and its length. With too little room it
 * fails with VIP_INVALID_PARAMETER, and gives the room that it needs. */
VIP_RETURN VipNSGetHostByAddr(VIP_NIC_HANDLE, VIP_NET_ADDRESS *, VIP_CHAR *, VIP_ULONG * /* room, then length */);

/* Stops a NIC's name service. */
VIP_RETURN VipNSShutdown(VIP_NIC_HANDLE);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
