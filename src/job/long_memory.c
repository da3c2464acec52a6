/* The memory of long messages, at either end: the program's, registered, or a copy of ours. */
#include <stdlib.h>

#include "records.h"
#include "transport.h"

/* Registering is a system call, so a transfer shares the last one's pin if it can. None outlasts its transfers, since
 * the program may then unmap the memory. */
int pin_take(struct via_job *job, const void *start, size_t length, bool writable, struct pin **result)
{
    struct pin *pin = job->last_pins[writable];
    uintptr_t offset = pin ? (uintptr_t)start - (uintptr_t)pin->start : 0;

    if (!pin || offset > pin->length || length > pin->length - offset) {
        struct via_region *region;
        int error = via_region_register(job->domain, (void *)start, length,
                                        writable ? VIA_ACCESS_LOCAL_WRITE : VIA_ACCESS_REMOTE_READ, &region);
        if (error)
            return error;
        pin = job_allocate(job, sizeof *pin);
        if (!pin) {
            via_region_deregister(region);
            return -ENOMEM;
        }
        *pin = (struct pin){.region = region, .start = start, .length = length, .is_writable = writable};
    }
    pin->users++;
    *result = job->last_pins[writable] = pin;
    return 0;
}

void pin_drop(struct via_job *job, struct pin *pin)
{
    if (!pin || --pin->users)
        return;
    if (job->last_pins[pin->is_writable] == pin)
        job->last_pins[pin->is_writable] = NULL;
    via_region_deregister(pin->region);
    free(pin);
}

struct copy *copy_create(const void *data, size_t length)
{
    struct copy *copy = length < SIZE_MAX / 2 ? malloc(sizeof *copy + length) : NULL;

    if (!copy) {
        via_fail(-ENOMEM, "there is no memory for a message of %zu bytes", length);
        return NULL;
    }
    copy->users = 1;
    copy->length = length;
    if (data)
        memcpy(copy->bytes, data, length);
    return copy;
}

void copy_drop(struct copy *copy)
{
    if (copy && !--copy->users)
        free(copy);
}
