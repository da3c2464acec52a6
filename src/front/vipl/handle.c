/* The NICs of this process, and each one's table of handles. */
#include <unistd.h>

#include "front.h"

enum { FIRST_SLOTS = 64 };
#define NO_ADDRESS (UINT32_C(1) << 31) /* in a serial number, so that no pointer is ever a handle */

_Static_assert(sizeof(VIP_PVOID) == 8 && (uint64_t)KINDS * SLOTS_MAX * NICS_MAX == UINT64_C(1) << 32,
               "the serial number is a handle's upper half");

struct nic nics[NICS_MAX];
static pthread_mutex_t nics_mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock_nics(void)
{
    pthread_mutex_lock(&nics_mutex);
}

static void unlock_nics(void)
{
    pthread_mutex_unlock(&nics_mutex);
}

static void mark_free(struct nic *nic)
{
    fd_close(nic->wake_fd);
    fd_close(nic->closing_fd);
    nic->is_taken = false;
}

/* The parent's handles are stale in a child, which has none of the threads that may have held a lock. */
static void forget_nics(void)
{
    for (struct nic *nic = nics; nic < nics + NICS_MAX && nic->has_lock; nic++) {
        lock_init(&nic->lock);
        nic->slot_count = 0;
        if (nic->is_taken)
            mark_free(nic);
    }
    unlock_nics();
}

static void watch_forks(void)
{
    pthread_atfork(lock_nics, unlock_nics, forget_nics);
}

struct nic *nic_take(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct nic *nic = NULL;

    pthread_once(&once, watch_forks);
    lock_nics();
    for (int i = 0; !nic && i < NICS_MAX; i++)
        nic = nics[i].is_taken ? NULL : &nics[i];
    if (nic) {
        if (!nic->has_lock)
            lock_init(&nic->lock);
        nic->has_lock = nic->is_taken = true;
        nic->wake_fd = nic->closing_fd = -1;
    }
    unlock_nics();
    if (nic) {
        lock_acquire(&nic->lock);
        memset(&nic->slots, 0, sizeof *nic - offsetof(struct nic, slots));
    }
    return nic;
}

void nic_give_back(struct nic *nic)
{
    lock_nics();
    mark_free(nic);
    unlock_nics();
}

static bool add_free_slot(struct nic *nic)
{
    if (nic->slot_count == nic->slot_room) {
        uint32_t room = nic->slot_room ? 2 * nic->slot_room : FIRST_SLOTS;
        struct slot *slots = room <= SLOTS_MAX ? reallocarray(nic->slots, room, sizeof *slots) : NULL;

        if (!slots)
            return false;
        nic->slots = slots;
        nic->slot_room = room;
    }
    nic->slots[nic->slot_count] = (struct slot){0};
    nic->first_free = ++nic->slot_count;
    return true;
}

VIP_PVOID handle_add(struct nic *nic, enum kind kind, void *object)
{
    if (!nic->first_free && !add_free_slot(nic))
        return NULL;

    uintptr_t index = nic->first_free - 1, serial = ++nic->serial | NO_ADDRESS;
    uintptr_t bits = ((serial * NICS_MAX + (uintptr_t)(nic - nics)) * SLOTS_MAX + index) * KINDS + kind;
    nic->first_free = nic->slots[index].next_free;
    nic->slots[index] = (struct slot){.handle = (VIP_PVOID)bits, .object = object};
    nic->counts[kind]++;
    return (VIP_PVOID)bits;
}

void handle_remove(struct nic *nic, VIP_PVOID handle)
{
    uint32_t index = (uint32_t)((uintptr_t)handle / KINDS % SLOTS_MAX);

    nic->slots[index] = (struct slot){.next_free = nic->first_free};
    nic->first_free = index + 1;
    nic->counts[kind_of(handle)]--;
}

void handle_refuse(VIP_PVOID handle, enum kind kind)
{
    static const char *const names[KINDS] = {[KIND_NIC] = "NIC",
                                             [KIND_TAG] = "protection tag",
                                             [KIND_VI] = "VI",
                                             [KIND_CQ] = "completion queue",
                                             [KIND_REQUEST] = "connection request"};
    const char *actual = (uintptr_t)handle >> 32 & NO_ADDRESS ? names[kind_of(handle)] : NULL;

    if (!actual)
        via_explain("%s: %p is not a handle; it needs that of a %s", current_call, handle, names[kind]);
    else if (kind_of(handle) != kind)
        via_explain("%s: it needs the handle of a %s, and got that of a %s", current_call, names[kind], actual);
    else
        via_explain("%s: that %s is gone, or belongs to another NIC or process", current_call, actual);
}
