/* The hot path, first half: a descriptor is checked, and becomes a native request or receive. */
#include "base/range.h"
#include "front.h"

/* A descriptor that lies where the VI may write. */
struct located {
    VIP_DESCRIPTOR *descriptor;
    size_t segment_room; /* how many more its region has room for */
};

/* Explains why a descriptor is faulty, and is its status. */
#define FAULTY(status, format, ...) ((uint32_t)REFUSE(status, "the descriptor " format, ##__VA_ARGS__))

ALWAYS_INLINE bool locate(const struct vi *vi, VIP_DESCRIPTOR *descriptor, VIP_MEM_HANDLE key, struct located *located)
{
    const struct region *region = region_find(vi->nic, key);

    if (UNLIKELY(!region || region->tag != vi->tag || !region->is_writable ||
                 (uintptr_t)descriptor % _Alignof(VIP_DESCRIPTOR)))
        return false;

    uintptr_t offset = (uintptr_t)descriptor - region->start, room = region->length - offset;
    *located = (struct located){descriptor, (room - sizeof descriptor->CS) / sizeof *descriptor->DS};
    return !UNLIKELY(offset > region->length || room < sizeof descriptor->CS);
}

static COLD VIP_RETURN refuse_place(const struct queue *queue, VIP_DESCRIPTOR *descriptor, VIP_MEM_HANDLE key)
{
    const struct vi *vi = queue->vi;

    report(vi->nic, (VIP_ERROR_DESCRIPTOR){.ViHandle = vi->handle,
                                           .DescriptorPtr = descriptor,
                                           .OpCode = queue->is_receive ? VIP_STATUS_OP_RECEIVE : VIP_STATUS_OP_SEND,
                                           .ResourceCode = VIP_RESOURCE_DESCRIPTOR,
                                           .ErrorCode = VIP_ERROR_POST_DESC});
    return REFUSE(
        VIP_INVALID_PARAMETER,
        "the descriptor at %p must be aligned, and lie in writable memory that has handle 0x%x and the VI's tag",
        (void *)descriptor, key);
}

/* They go on past DS[1], which the compiler must not know that we index. */
static inline const VIP_DESCRIPTOR_SEGMENT *segments_of(const VIP_DESCRIPTOR *descriptor)
{
    return (const VIP_DESCRIPTOR_SEGMENT *)(const void *)((const char *)descriptor + sizeof descriptor->CS);
}

static inline struct via_piece piece_of(const VIP_DATA_SEGMENT *segment)
{
    return (struct via_piece){segment->Data.Address, segment->Length, segment->Handle};
}

struct message {
    uint32_t piece_count;
    uint64_t length;
};

/* Reads the data segments, which start at `first`. Returns a status for a malformed descriptor, else 0. */
static uint32_t gather(struct located at, unsigned first, struct via_piece *pieces, struct message *message)
{
    const VIP_CONTROL_SEGMENT *control = &at.descriptor->CS;
    unsigned count = control->SegCount;

    *message = (struct message){0};
    if (UNLIKELY(control->Control & VIP_CONTROL_RESERVED || control->Reserved))
        return FAULTY(VIP_STATUS_FORMAT_ERROR, "has reserved bits set");
    if (UNLIKELY(count - first > SEGMENTS_MAX || count > at.segment_room))
        return FAULTY(VIP_STATUS_FORMAT_ERROR, "has SegCount %u; it can have %u to %u, and its region has room for %zu",
                      count, first, first + SEGMENTS_MAX, at.segment_room);
    for (unsigned i = first; i < count; i++) {
        struct via_piece piece = pieces[message->piece_count] = piece_of(&segments_of(at.descriptor)[i].Local);

        message->piece_count += piece.length != 0; /* an empty one needs no handle */
        message->length += piece.length;
    }
    return 0;
}

/* This and the three others of its shape return the descriptor's status so far, or the native NIC's -errno. */
ALWAYS_INLINE int64_t submit_receive(struct vi *vi, const struct via_piece *pieces, uint32_t count)
{
    int posted = via_qp_receive(vi->qp, &(struct via_receive){(uintptr_t)&vi->receives, pieces, count}, 1);

    return UNLIKELY(posted < 0) ? posted : VIP_STATUS_OP_RECEIVE;
}

static int64_t start_receive(struct vi *vi, struct located at)
{
    struct via_piece pieces[SEGMENTS_MAX];
    struct message message;
    uint32_t fault = gather(at, 0, pieces, &message);

    if (UNLIKELY(!fault && at.descriptor->CS.Control & VIP_CONTROL_OP_MASK))
        fault = FAULTY(VIP_STATUS_FORMAT_ERROR, "is for RDMA, which goes on the send queue");
    return fault ? VIP_STATUS_OP_RECEIVE | fault : submit_receive(vi, pieces, message.piece_count);
}

static uint32_t check_rdma(const struct vi *vi, const VIP_DESCRIPTOR *descriptor)
{
    unsigned control = descriptor->CS.Control, op = control & VIP_CONTROL_OP_MASK;

    if (op == VIP_CONTROL_OP_RESERVED || descriptor->DS[0].Remote.Reserved)
        return FAULTY(VIP_STATUS_FORMAT_ERROR, "has the reserved operation, or reserved bits in its address segment");
    if (op == VIP_CONTROL_OP_RDMAREAD && (control & VIP_CONTROL_IMMEDIATE || !vi_is_reliable(vi)))
        return FAULTY(VIP_STATUS_FORMAT_ERROR, "is an RDMA read, which needs a reliable VI and has no immediate");
    return 0;
}

/* On a reliable VI, nothing after a faulty descriptor is carried out. */
static uint32_t check_connected(struct vi *vi)
{
    vi_update_pending(vi);
    if (vi->state != VIP_STATE_CONNECTED)
        return FAULTY(VIP_STATUS_DESC_FLUSHED_ERROR, "is flushed, since the VI is not connected");
    return vi->sends.faulty && vi_is_reliable(vi) ? VIP_STATUS_DESC_FLUSHED_ERROR : 0;
}

_Static_assert(VIP_CONTROL_OP_SENDRECV == VIA_OP_SEND && VIP_CONTROL_OP_RDMAWRITE == VIA_OP_WRITE &&
                   VIP_CONTROL_OP_RDMAREAD == VIA_OP_READ && VIP_STATUS_OP_RDMA_READ == 2 * VIP_STATUS_OP_RDMA_WRITE,
               "operations pass through unconverted");

ALWAYS_INLINE int64_t submit_send(struct vi *vi, const VIP_DESCRIPTOR *descriptor, unsigned op,
                                  const struct via_piece *pieces, uint32_t count)
{
    unsigned control = descriptor->CS.Control;
    struct via_request request; /* what its operation does not use is left unset */

    request.id = (uintptr_t)&vi->sends;
    request.op = (enum via_op)op;
    request.flags =
        (control & VIP_CONTROL_IMMEDIATE ? VIA_IMMEDIATE : 0) | (control & VIP_CONTROL_QFENCE ? VIA_FENCE : 0);
    request.pieces = pieces;
    request.piece_count = count;
    request.immediate = descriptor->CS.ImmediateData;
    if (op) {
        request.remote_address = descriptor->DS[0].Remote.Data.AddressBits;
        request.remote_key = descriptor->DS[0].Remote.Handle;
    }

    int posted = via_qp_post(vi->qp, &request, 1);
    return UNLIKELY(posted < 0) ? posted : (int64_t)op * VIP_STATUS_OP_RDMA_WRITE;
}

static int64_t start_send(struct vi *vi, struct located at)
{
    const VIP_DESCRIPTOR *descriptor = at.descriptor;
    unsigned op = descriptor->CS.Control & VIP_CONTROL_OP_MASK;
    struct via_piece pieces[SEGMENTS_MAX];
    struct message message;
    uint32_t fault = gather(at, op != VIP_CONTROL_OP_SENDRECV, pieces, &message);

    if (!fault && op)
        fault = check_rdma(vi, descriptor);
    if (!fault && (message.length != descriptor->CS.Length || message.length > vi->attributes.MaxTransferSize))
        fault = FAULTY(VIP_STATUS_LENGTH_ERROR, "has Length %u, and segments of %lu bytes; MaxTransferSize is %lu",
                       descriptor->CS.Length, (unsigned long)message.length, vi->attributes.MaxTransferSize);
    if (!fault)
        fault = check_connected(vi);
    if (fault)
        return op % VIP_CONTROL_OP_RESERVED * VIP_STATUS_OP_RDMA_WRITE | fault;
    return submit_send(vi, descriptor, op, pieces, message.piece_count);
}

static VIP_RETURN make_room(struct queue *queue)
{
    VIP_RETURN result = queue->vi->nic->has_faults ? fault_in(current_call) : VIP_SUCCESS;

    if (result)
        return result;
    if (queue->tail - queue->head == QUEUE_DEPTH)
        return REFUSE(VIP_ERROR_RESOURCE, "the work queue has %d descriptors, its limit; take some back", QUEUE_DEPTH);
    return queue->cq->outstanding == queue->cq->depth ? cq_grow(queue->cq) : VIP_SUCCESS;
}

ALWAYS_INLINE VIP_RETURN append(struct queue *queue, VIP_DESCRIPTOR *descriptor, VIP_MEM_HANDLE key, int64_t status)
{
    if (UNLIKELY(status < 0))
        return result_of((int)status);
    *posted_at(queue, queue->tail++) = (struct posted){descriptor, key, descriptor->CS.Length, (uint32_t)status};
    queue->cq->outstanding++;
    return VIP_SUCCESS;
}

static __attribute__((noinline)) VIP_RETURN post_in_general(struct queue *queue, VIP_DESCRIPTOR *descriptor,
                                                            VIP_MEM_HANDLE key)
{
    struct located at;
    VIP_RETURN result =
        locate(queue->vi, descriptor, key, &at) ? make_room(queue) : refuse_place(queue, descriptor, key);

    if (result)
        return result;

    int64_t status = queue->is_receive ? start_receive(queue->vi, at) : start_send(queue->vi, at);
    result = append(queue, descriptor, key, status);
    if (!result && status & VIP_STATUS_ERROR_MASK) {
        queue->faulty++;
        queue_finish_faulty(queue);
    }
    return result;
}

/* Nearly all descriptors have one data segment and no fault, and take a short cut that only has to make sure of that.
 */

ALWAYS_INLINE bool is_plain(const struct vi *vi, const struct queue *queue, VIP_DESCRIPTOR *descriptor,
                            VIP_MEM_HANDLE key)
{
    struct located at;

    return locate(vi, descriptor, key, &at) && at.segment_room >= 2 && queue->tail - queue->head < QUEUE_DEPTH &&
           queue->cq->outstanding < queue->cq->depth && !vi->nic->has_faults && !descriptor->CS.Reserved;
}

ALWAYS_INLINE bool has_shape(const VIP_DESCRIPTOR *descriptor, unsigned op, unsigned flags)
{
    return descriptor->CS.SegCount == (op ? 2 : 1) && (descriptor->CS.Control & ~flags) == op;
}

ALWAYS_INLINE VIP_RETURN post_plain_send(struct vi *vi, VIP_DESCRIPTOR *descriptor, VIP_MEM_HANDLE key, unsigned op)
{
    struct via_piece piece = piece_of(&descriptor->DS[!!op].Local);

    if (UNLIKELY(piece.length != descriptor->CS.Length || piece.length - 1UL >= vi->attributes.MaxTransferSize ||
                 (op && descriptor->DS[0].Remote.Reserved)))
        return post_in_general(&vi->sends, descriptor, key);
    return append(&vi->sends, descriptor, key, submit_send(vi, descriptor, op, &piece, 1));
}

ALWAYS_INLINE VIP_RETURN post_send(struct vi *vi, VIP_DESCRIPTOR *descriptor, VIP_MEM_HANDLE key)
{
    if (!UNLIKELY(!is_plain(vi, &vi->sends, descriptor, key) || vi->state != VIP_STATE_CONNECTED || vi->sends.faulty)) {
        if (has_shape(descriptor, VIP_CONTROL_OP_SENDRECV, VIP_CONTROL_IMMEDIATE))
            return post_plain_send(vi, descriptor, key, VIP_CONTROL_OP_SENDRECV);
        if (has_shape(descriptor, VIP_CONTROL_OP_RDMAWRITE, VIP_CONTROL_IMMEDIATE))
            return post_plain_send(vi, descriptor, key, VIP_CONTROL_OP_RDMAWRITE);
        if (has_shape(descriptor, VIP_CONTROL_OP_RDMAREAD, 0) && vi_is_reliable(vi))
            return post_plain_send(vi, descriptor, key, VIP_CONTROL_OP_RDMAREAD);
    }
    return post_in_general(&vi->sends, descriptor, key);
}

ALWAYS_INLINE VIP_RETURN post_receive(struct vi *vi, VIP_DESCRIPTOR *descriptor, VIP_MEM_HANDLE key)
{
    if (UNLIKELY(!is_plain(vi, &vi->receives, descriptor, key) ||
                 !has_shape(descriptor, VIP_CONTROL_OP_SENDRECV, VIP_CONTROL_IMMEDIATE) ||
                 !descriptor->DS[0].Local.Length))
        return post_in_general(&vi->receives, descriptor, key);

    struct via_piece piece = piece_of(&descriptor->DS[0].Local);
    return append(&vi->receives, descriptor, key, submit_receive(vi, &piece, 1));
}

VIP_RETURN VipPostSend(VIP_VI_HANDLE handle, VIP_DESCRIPTOR *descriptor, VIP_MEM_HANDLE key)
{
    struct vi *vi = enter(handle, KIND_VI, __func__);

    return vi ? leave(handle, post_send(vi, descriptor, key)) : VIP_INVALID_PARAMETER;
}

VIP_RETURN VipPostRecv(VIP_VI_HANDLE handle, VIP_DESCRIPTOR *descriptor, VIP_MEM_HANDLE key)
{
    struct vi *vi = enter(handle, KIND_VI, __func__);

    return vi ? leave(handle, post_receive(vi, descriptor, key)) : VIP_INVALID_PARAMETER;
}

/* The VI may have another tag by now, and the descriptor's memory may have gone. So this works on a copy. */
static int64_t restart_receive(struct vi *vi, const struct posted *posted)
{
    _Alignas(VIP_DESCRIPTOR) char bytes[sizeof(VIP_CONTROL_SEGMENT) + SEGMENTS_MAX * sizeof(VIP_DESCRIPTOR_SEGMENT)];
    VIP_DESCRIPTOR *copy = (VIP_DESCRIPTOR *)bytes;
    struct located at;

    if (!locate(vi, posted->descriptor, posted->key, &at))
        return -EFAULT;

    struct via_region *region = region_find(vi->nic, posted->key)->native;
    if (via_region_load(region, at.descriptor, copy, sizeof copy->CS))
        return -EFAULT;

    size_t count = least(least(copy->CS.SegCount, at.segment_room), SEGMENTS_MAX);
    if (via_region_load(region, segments_of(at.descriptor), bytes + sizeof copy->CS, count * sizeof *copy->DS))
        return -EFAULT;
    return start_receive(vi, (struct located){copy, count});
}

void receives_post_again(struct vi *vi)
{
    struct queue *queue = &vi->receives;

    for (uint32_t position = queue->done; position != queue->tail; position++) {
        struct posted *posted = posted_at(queue, position);

        if (posted->status & VIP_STATUS_ERROR_MASK)
            continue;

        int64_t status = restart_receive(vi, posted);
        posted->status |= status < 0 ? VIP_STATUS_PROTECTION_ERROR : (uint32_t)status;
        queue->faulty += !!(posted->status & VIP_STATUS_ERROR_MASK);
    }
    queue_finish_faulty(queue);
}
