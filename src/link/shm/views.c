/* Our mappings of a peer's blocks. We are not told when it frees one, so those that fall out of use are pruned. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "shm.h"

enum { FIRST_VIEWS = 64 };

static void prune(struct shm_channel *channel, bool all)
{
    uint32_t kept = 0;

    for (struct shm_view *view = channel->views; view < channel->views + channel->view_count; view++) {
        if (all || !view->used)
            munmap(view->memory, view->length);
        else
            channel->views[kept++] = (struct shm_view){view->offset, view->length, view->memory, false};
    }
    channel->view_count = kept;
}

void shm_views_drop(struct shm_channel *channel)
{
    if (channel->views)
        prune(channel, true);
    free(channel->views);
}

/* The first view at or after `offset`. */
static uint32_t place_of(const struct shm_channel *channel, uint64_t offset)
{
    uint32_t low = 0;

    for (uint32_t high = channel->view_count; low < high;) {
        uint32_t middle = (low + high) / 2;
        if (channel->views[middle].offset < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static __attribute__((cold)) void *add(struct shm_channel *channel, uint64_t offset, uint64_t length)
{
    if (channel->view_count == channel->view_capacity) {
        if (channel->views)
            prune(channel, false);

        uint32_t capacity = channel->view_count > FIRST_VIEWS / 2 ? 2 * channel->view_count : FIRST_VIEWS;
        struct shm_view *views = reallocarray(channel->views, capacity, sizeof *views);
        if (!views)
            return NULL;
        channel->views = views;
        channel->view_capacity = capacity;
    }

    void *memory = shm_file_map(channel->arena_fd, offset, length, PROT_READ | PROT_WRITE);
    if (!memory)
        return NULL;

    uint32_t place = place_of(channel, offset);
    memmove(&channel->views[place + 1], &channel->views[place],
            (channel->view_count++ - place) * sizeof *channel->views);
    channel->views[place] = (struct shm_view){offset, length, memory, true};
    return memory;
}

void *shm_map_block(struct link_channel *base, uint64_t offset, uint64_t length)
{
    struct shm_channel *channel = shm_channel_of(base);
    uint32_t place = place_of(channel, offset);

    if (place == channel->view_count || channel->views[place].offset != offset)
        return add(channel, offset, length);
    channel->views[place].used = true;
    return channel->views[place].length == length ? channel->views[place].memory : NULL;
}
