#include "lane.h"

#include <stdlib.h>

size_t budget_share(const struct budget *budget)
{
    /* A buffer can be twice what it holds, and one share is kept for a newcomer. */
    return greatest(LANE_WINDOW_MIN, LANE_BUDGET_BYTES / 2 / (budget->holders + 1));
}

static size_t charge(size_t bytes)
{
    return bytes > LANE_WINDOW_MIN ? bytes : 0;
}

void *budget_allocate(struct budget *budget, size_t old_bytes, size_t bytes)
{
    if (budget->bytes - charge(old_bytes) + charge(bytes) > LANE_BUDGET_BYTES)
        return NULL;
    void *memory = calloc(1, bytes); /* zeroed, because the core leaves gaps in its packets */
    if (memory && charge(bytes)) {
        budget->bytes += bytes;
        budget->holders++;
    }
    return memory;
}

void budget_free(struct budget *budget, void *memory, size_t bytes)
{
    free(memory);
    if (charge(bytes)) {
        budget->bytes -= bytes;
        budget->holders--;
    }
}
