/* Sends and receives. Bytes move only while the queue is being read, so a buffer that is reused early shows. */
#include "strict.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { SCRIBBLE = 0xa5, SENDS_BEFORE_FAULT = 100, DAMAGED_BYTES = 128 };

static size_t roll(size_t limit)
{
    static uint64_t state = 1;

    state = state * 6364136223846793005 + 1442695040888963407;
    return (state >> 33) % limit;
}

static size_t context_bytes(void)
{
    return has_mode("context2") ? sizeof(struct fi_context2) : has_mode("context") ? sizeof(struct fi_context) : 0;
}

static struct operation check_message(const struct device *device, const struct fi_msg *message)
{
    const struct region *region = &device->region;
    struct operation operation = {
        .piece_count = message->iov_count, .context = message->context, .peer = message->addr};
    size_t length = 0;

    DEMAND(message->iov_count && message->iov_count <= PIECES_MAX && message->msg_iov->iov_len > prefix_bytes());
    for (size_t i = 0; i < message->iov_count; i++) {
        uint8_t *start = message->msg_iov[i].iov_base;
        size_t bytes = message->msg_iov[i].iov_len, skipped = i ? 0 : prefix_bytes();

        if (has_mode("local")) {
            DEMAND(region->enabled && message->desc[i] == region->fid.mem_desc);
            DEMAND(start >= region->start && start + bytes <= region->start + region->length);
        }
        operation.pieces[i] = (struct iovec){start + skipped, bytes - skipped};
        length += bytes;
    }
    DEMAND(length <= message_max());
    return operation;
}

static ssize_t post(struct device *device, struct operations *list, size_t limit, const struct fi_msg *message,
                    uint64_t flags)
{
    struct operation operation = check_message(device, message);

    for (size_t i = 0; i < list->count; i++)
        DEMAND(list->at[i].context != operation.context && list->at[i].pieces->iov_base != operation.pieces->iov_base);
    /* An error rings the doorbell, as the last post of a run does. */
    list->promised_more = false;
    if (list->count == limit || (has_mode("busy") && !roll(3)))
        return -FI_EAGAIN;
    list->promised_more = flags & FI_MORE;
    memset(operation.context, SCRIBBLE, context_bytes());
    memset(message->msg_iov->iov_base, SCRIBBLE, prefix_bytes());
    list->at[list->count++] = operation;
    return 0;
}

static ssize_t post_send(struct fid_ep *ep, const struct fi_msg *message, uint64_t flags)
{
    struct device *device = DEVICE_OF(ep, ep);

    DEMAND(message->addr < device->peer_count);
    device->batched += !!(flags & FI_MORE);
    return post(device, &device->sends, SENDS_MAX, message, flags);
}

static ssize_t post_receive(struct fid_ep *ep, const struct fi_msg *message, uint64_t flags)
{
    struct device *device = DEVICE_OF(ep, ep);

    return post(device, &device->receives, RECEIVES_MAX, message, flags);
}

/* Returns the operation's context. */
static void *finish(struct operations *list, size_t index)
{
    uint8_t *context = list->at[index].context;

    for (size_t i = 0; i < context_bytes(); i++)
        DEMAND(context[i] == SCRIBBLE);
    memmove(&list->at[index], &list->at[index + 1], (--list->count - index) * sizeof list->at[0]);
    return context;
}

static ssize_t transmit(const struct device *device, struct operation send)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    struct msghdr message = {
        .msg_name = &name, .msg_namelen = sizeof name, .msg_iov = send.pieces, .msg_iovlen = send.piece_count};

    memcpy(name.sun_path, device->peers[send.peer], ADDRESS_BYTES);
    ssize_t result = sendmsg(device->socket, &message, 0);
    DEMAND(result >= 0 || errno != EFAULT);
    return result;
}

static void transmit_junk(const struct device *device, struct operation send)
{
    size_t length = send.pieces->iov_len;
    uint8_t *copy = malloc(length);

    DEMAND(copy);
    memcpy(copy, send.pieces->iov_base, length);
    copy[roll(length < DAMAGED_BYTES ? length : DAMAGED_BYTES)] ^= (uint8_t)(1 + roll(UINT8_MAX));
    send.pieces[0] = (struct iovec){copy, roll(2) ? length : roll(length)};
    transmit(device, send);
    free(copy);
}

static bool send_one(struct device *device, struct fi_cq_msg_entry *entry)
{
    size_t index = has_mode("reorder") ? roll(device->sends.count) : 0;
    const struct operation *send = &device->sends.at[index];
    bool lost = has_mode("lose") && device->sent % SENDS_BEFORE_FAULT == SENDS_BEFORE_FAULT - 1;
    ssize_t result = lost ? 0 : transmit(device, *send);

    if (result < 0 && errno == EAGAIN)
        return false;
    if (has_mode("junk"))
        transmit_junk(device, *send);
    device->sent++;
    *entry = (struct fi_cq_msg_entry){.op_context = finish(&device->sends, index), .flags = FI_SEND | FI_MSG};
    if (result <= 0)
        device->failed = entry->op_context;
    return result > 0;
}

static bool receive_one(struct device *device, struct fi_cq_msg_entry *entry)
{
    const struct iovec *room = device->receives.at[0].pieces;
    ssize_t length = recv(device->socket, room->iov_base, room->iov_len, MSG_TRUNC);

    if (length < 0)
        return false;
    DEMAND((size_t)length <= room->iov_len);
    *entry = (struct fi_cq_msg_entry){
        .op_context = finish(&device->receives, 0), .flags = FI_RECV | FI_MSG, .len = (size_t)length + prefix_bytes()};
    return true;
}

static ssize_t read_queue(struct fid_cq *cq, void *buffer, size_t limit)
{
    struct device *device = DEVICE_OF(cq, cq);
    struct fi_cq_msg_entry *entries = buffer;
    bool faulty = device->is_first && device->sent >= SENDS_BEFORE_FAULT;
    size_t count = 0;

    DEMAND(!device->sends.promised_more && !device->receives.promised_more);
    if (faulty && has_mode("overrun"))
        return -FI_EOVERRUN;
    if (device->failed)
        return -FI_EAVAIL;
    while (count < limit / 2 && device->receives.count && receive_one(device, &entries[count]))
        count++;
    while (count < limit && device->sends.count && !(faulty && has_mode("wedge")) && send_one(device, &entries[count]))
        count++;
    return count ? (ssize_t)count : device->failed ? -FI_EAVAIL : -FI_EAGAIN;
}

static ssize_t read_error(struct fid_cq *cq, struct fi_cq_err_entry *entry, uint64_t flags)
{
    struct device *device = DEVICE_OF(cq, cq);

    DEMAND(device->failed && !flags);
    entry->op_context = device->failed;
    entry->flags = FI_SEND | FI_MSG;
    entry->err = FI_EHOSTUNREACH;
    device->failed = NULL;
    return 1;
}

struct fi_ops_msg message_ops = {.size = sizeof message_ops, .sendmsg = post_send, .recvmsg = post_receive};
struct fi_ops_cq queue_ops = {.size = sizeof queue_ops, .read = read_queue, .readerr = read_error};
