/* The sender's record of a submitted frame, and the registration of its memory. */
#include "sender.h"

static int measure(const struct via_frame *given, uint64_t *length)
{
    if (given->part_count > VIA_FRAME_PARTS_MAX)
        return via_fail(-EINVAL, "a frame has %d parts at most, not %u", VIA_FRAME_PARTS_MAX, given->part_count);
    if (given->part_count && !given->parts)
        return via_fail(-EINVAL, "the frame's list of parts is missing");
    for (uint32_t i = 0; i < given->part_count; i++) {
        if (given->parts[i].iov_len > VIA_FRAME_BYTES_MAX - *length)
            return via_fail(-EMSGSIZE, "a frame has %d MiB at most", VIA_FRAME_BYTES_MAX >> 20);
        if (given->parts[i].iov_len > UINTPTR_MAX - (uintptr_t)given->parts[i].iov_base)
            return via_fail(-EINVAL, "part %u of the frame wraps around the address space", i);
        *length += given->parts[i].iov_len;
    }
    return 0;
}

int frame_create(struct via_sender *sender, const struct via_frame *given, struct frame **frame)
{
    uint64_t length = 0;
    int error = given ? measure(given, &length) : via_fail(-EINVAL, "there is no frame to submit");

    if (error || !given)
        return error;
    error = sender_check_destinations(sender, given->destinations);
    if (error)
        return error;

    uint32_t routes = given->destinations ? given->destinations : sender->members;
    size_t deliveries = routes ? VIA_RECEIVERS_MAX - (size_t)__builtin_clz(routes) : 0;
    size_t pieces = given->part_count + 1;
    struct frame *made = calloc(1, sizeof *made + deliveries * sizeof *made->deliveries +
                                       pieces * (sizeof *made->pieces + sizeof(struct via_region *)));
    if (!made)
        return via_fail(-ENOMEM, "there is no memory for another frame");
    made->result = (struct via_frame_result){.sender = sender, .context = given->context};
    made->unfinished = routes;
    made->submitted_ns = read_clock_ns(CLOCK_MONOTONIC);
    made->deadline_ns = given->deadline_us ? given->deadline_us * UINT64_C(1000) : WAIT_NEVER;
    made->pieces = (struct via_piece *)(made->deliveries + deliveries);
    made->regions = (struct via_region **)(made->pieces + pieces);
    for (uint32_t i = 0; i < given->part_count; i++)
        if (given->parts[i].iov_len)
            made->pieces[made->piece_count++] =
                (struct via_piece){given->parts[i].iov_base, (uint32_t)given->parts[i].iov_len, 0};
    for (size_t i = 0; i < deliveries; i++)
        made->deliveries[i] = (struct delivery){.frame = made,
                                                .message = {.kind = MESSAGE_FRAME,
                                                            .stream = given->stream,
                                                            .length = length,
                                                            .timestamp_ns = given->timestamp_ns,
                                                            .user_data = given->user_data}};
    *frame = made;
    return 0;
}

/* One region for the pieces, and whatever lies between them. */
static int cover(struct frame *frame, struct via_domain *domain, struct via_piece *pieces, uint32_t count)
{
    uintptr_t start = UINTPTR_MAX, end = 0;
    struct via_region *region;

    for (uint32_t i = 0; i < count; i++) {
        uintptr_t address = (uintptr_t)pieces[i].address;
        start = address < start ? address : start;
        end = address + pieces[i].length > end ? address + pieces[i].length : end;
    }

    int error = via_region_register(domain, (void *)start, end - start, 0, &region);
    if (error)
        return error;
    frame->regions[frame->region_count++] = region;
    for (uint32_t i = 0; i < count; i++)
        pieces[i].key = via_region_key(region);
    return 0;
}

/* Registering is slow before Linux 6.11, and a picture's thousands of lines usually lie in one mapping. So try many
 * pieces at once, and fewer where there is a hole between them. */
int frame_register(struct frame *frame, struct via_domain *domain)
{
    for (uint32_t done = 0, count = frame->piece_count; done < frame->piece_count;) {
        if (count > frame->piece_count - done)
            count = frame->piece_count - done;

        int error = cover(frame, domain, frame->pieces + done, count);
        if (error && count == 1)
            return error;
        done += error ? 0 : count;
        count = error ? count / 2 : 2 * count;
    }
    if (!frame->format)
        return 0;
    frame->pieces[frame->piece_count] = (struct via_piece){frame->format->record, frame->format->length, 0};
    return cover(frame, domain, frame->pieces + frame->piece_count, 1);
}

void format_release(struct format *format)
{
    if (format && atomic_fetch_sub(&format->users, 1) == 1)
        free(format);
}

void frame_free(struct frame *frame)
{
    for (uint32_t i = 0; i < frame->region_count; i++)
        via_region_deregister(frame->regions[i]);
    format_release(frame->format);
    free(frame);
}
