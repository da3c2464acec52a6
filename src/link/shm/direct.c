/* Reaching into a peer's memory: through our own mapping of its blocks, or with process_vm_readv and _writev. */
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/thread.h"
#include "shm.h"

enum {
    WEIGHT_BYTES = 4096,            /* this many bytes count as one more copy */
    WORTH_WAKING_BYTES = 128 << 10, /* two cores copying make up for the time that it takes to wake one */
    COPIES_PER_DOORBELL = 16,
    NO_CORE_DOORBELL_NS = 2000000,
    PATIENT_LOOKS = 1024,
    NAP_NS = 50000,
};

static void publish_gate(struct shm_link *link)
{
    atomic_store(&link->status->gate, link->is_paused ? 0 : (uintptr_t)link->gate);
}

/* Every copy touches the gate first, and fails if it is shut. Lying at a random address, it is also missing from any
 * other process that takes over our pid, and from our own after exec. It is a shared mapping, because OpenSHMEM takes
 * each private one below the program's end for the program's variables. */
int shm_gate_open(struct shm_link *link)
{
    uint64_t hint;

    link->base.host->random(link->base.host, &hint, sizeof hint);
    hint = (hint % (UINT64_C(1) << 45) + (UINT64_C(1) << 44)) / SHM_PAGE * SHM_PAGE;

    long gate = RAW_SYSCALL(mmap, hint, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    link->gate = gate < 0 ? NULL : (void *)gate;
    publish_gate(link);
    if (!link->gate)
        return -ENOMEM;
    RAW_SYSCALL(madvise, gate, 1, MADV_DONTFORK);
    return 0;
}

void shm_gate_close(struct shm_link *link)
{
    if (link->gate)
        munmap(link->gate, 1);
}

static const void *direct_table(struct link_channel *base)
{
    struct shm_channel *channel = shm_channel_of(base);

    if (UNLIKELY(!channel->direct_table) && channel->status)
        channel->direct_table =
            shm_file_map(channel->arena_fd, SHM_PAGE, shm_link_of(base->link)->direct_table_bytes, PROT_READ);
    return channel->direct_table;
}

/* Packets are faster than copies once the peer's thread spins, so a run of copies asks it to look for a free core. */
static void ring_after_copies(struct shm_channel *channel, uint32_t weight, bool has_no_core)
{
    struct link_host *host = channel->base.link->host;

    channel->copies_since_doorbell += weight;
    if (channel->copies_since_doorbell < COPIES_PER_DOORBELL)
        return;
    channel->copies_since_doorbell = 0;

    uint64_t now_ns = host->now_ns(host);
    if (has_no_core && now_ns < channel->next_doorbell_ns)
        return;
    channel->next_doorbell_ns = now_ns + NO_CORE_DOORBELL_NS;
    shm_ring_doorbell(channel);
}

static bool prefers_copy(struct link_channel *base, size_t length)
{
    struct shm_channel *channel = shm_channel_of(base);

    if (!channel->can_copy)
        return false;
    switch (atomic_load_explicit(&channel->status->poll_mode, memory_order_relaxed)) {
    case LINK_ASLEEP:
    case LINK_PROGRAM_LOOPS:
        return length < WORTH_WAKING_BYTES;
    case LINK_NO_CORE:
    case LINK_YIELDED:
        return true;
    case LINK_PROGRAM_POLLS:
        return channel->copies_left;
    default:
        return false;
    }
}

static void enter(struct link_channel *base, uint64_t token, bool copying)
{
    struct shm_channel *channel = shm_channel_of(base);

    atomic_store_explicit(&channel->ours->copier, copying ? thread_id() : 0, memory_order_relaxed);
    /* A full barrier, as in accessed(): either the peer sees our token, or we see that its direct table entry is
     * withdrawn. */
    atomic_exchange(&channel->ours->access, token);
    /* Read before the direct table entry, so that a gate that was opened after a withdrawal is never used under that
     * entry. */
    channel->gate = atomic_load_explicit(&channel->status->gate, memory_order_acquire);
}

static void leave(struct link_channel *base)
{
    atomic_store_explicit(&shm_channel_of(base)->ours->access, 0, memory_order_release);
}

static bool copy(struct link_channel *base, bool writing, const struct iovec *local, size_t local_count,
                 const struct iovec *remote, size_t remote_count)
{
    struct shm_channel *channel = shm_channel_of(base);
    char gate_byte = 0;
    struct iovec here[1 + LINK_PIECES_MAX], there[1 + LINK_PIECES_MAX];
    size_t length = 0;

    here[0] = (struct iovec){&gate_byte, 1};
    there[0] = (struct iovec){(void *)(uintptr_t)channel->gate, 1};
    memcpy(here + 1, local, local_count * sizeof *local);
    for (size_t i = 0; i < remote_count; i++) {
        there[1 + i] = remote[i];
        length += remote[i].iov_len;
    }

    /* Not by libc's wrappers, where a sanitizer would see what a card hides. */
    long copied = syscall(writing ? SYS_process_vm_writev : SYS_process_vm_readv, (long)base->pid, here,
                          1 + local_count, there, 1 + remote_count, 0L);
    if (copied < 0 && errno != EFAULT && errno != ENOMEM)
        channel->can_copy = false; /* seccomp or the ptrace policy: neither changes its mind */

    uint32_t weight = (uint32_t)(1 + length / WEIGHT_BYTES);
    uint32_t poll_mode = atomic_load_explicit(&channel->status->poll_mode, memory_order_relaxed);
    channel->copies_left = (uint32_t)excess(channel->copies_left, weight);
    if (poll_mode < LINK_PROGRAM_POLLS)
        ring_after_copies(channel, weight, poll_mode == LINK_NO_CORE);
    return copied == (long)length + 1;
}

/* Within the system call a thread runs, or waits for a page. In any other state it is outside. */
static bool is_outside_copy(int32_t pid, int32_t thread)
{
    char text[128];

    if (!shm_read_process(pid, text, sizeof text, "task/%d/stat", thread))
        return false;

    const char *name_end = strrchr(text, ')');
    return name_end && name_end[1] && name_end[2] != 'R' && name_end[2] != 'D';
}

static bool cut_off(struct shm_link *link, struct shm_channel *channel, enum link_urgency urgency)
{
    struct pollfd socket = {.fd = fd_if_ours(channel->socket.fd), .events = POLLRDHUP};
    int32_t thread = atomic_load(&channel->theirs->copier);

    if (socket.fd < 0 || RAW_SYSCALL(ppoll, &socket, 1, &(struct timespec){0}) > 0 ||
        (!thread && urgency == LINK_CLOSING))
        return true;
    if (!thread || !is_outside_copy(channel->base.pid, thread))
        return false;
    /* The old gate stays reserved, or the program might map something there. */
    if (link->gate && mprotect(link->gate, 1, PROT_NONE))
        return false;
    shm_gate_open(link);
    return is_outside_copy(channel->base.pid, thread); /* it may have slipped through meanwhile */
}

static bool is_accessing(struct shm_link *link, struct shm_channel *channel, uint64_t token, uint64_t mask,
                         enum link_urgency urgency)
{
    /* Not only those that are up: a peer that has our hello may start before we have read its answer. */
    if (!channel->memory)
        return false;

    /* A read-modify-write, for its barrier after the withdrawal. */
    uint64_t current = atomic_fetch_or(&channel->theirs->access, 0);
    return current && (current & mask) == token && !(urgency && cut_off(link, channel, urgency));
}

static bool accessed(struct link *base, uint64_t token, uint64_t mask, enum link_urgency urgency)
{
    struct shm_link *link = shm_link_of(base);
    struct shm_channel *channel;

    if (urgency)
        umem_lock();
    LIST_FOREACH(channel, &link->channels, entry)
        if (is_accessing(link, channel, token, mask, urgency))
            break;
    if (urgency)
        umem_unlock();
    return channel;
}

/* An access through the peer's own mapping is not waited for: it holds the pages as a card would. */
static void pause_copies(struct link *base, bool paused)
{
    struct shm_link *link = shm_link_of(base);
    struct shm_channel *channel;

    link->is_paused = paused;
    publish_gate(link);
    LIST_FOREACH(channel, &link->channels, entry) {
        for (unsigned looks = 0;
             paused && is_accessing(link, channel, 0, 0, looks < PATIENT_LOOKS ? LINK_PATIENT : LINK_CLOSING) &&
             atomic_load(&channel->theirs->copier);
             looks++)
            if (looks >= PATIENT_LOOKS)
                nap_ns(NAP_NS);
    }
}

const struct link_direct_ops shm_direct_ops = {
    .allocate = shm_allocate,
    .release = shm_release,
    .direct_table = direct_table,
    .prefers_copy = prefers_copy,
    .enter = enter,
    .leave = leave,
    .map = shm_map_block,
    .copy = copy,
    .accessed = accessed,
    .pause = pause_copies,
};
