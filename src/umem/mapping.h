/* What the kernel says of our own mappings, in a time that does not grow with their number. */
#pragma once

#include <unistd.h>

#include "base/range.h"

enum sharing {
    HAS_PRIVATE_PAGES = 1 << 0,
    HAS_SHARED_PAGES = 1 << 1, /* they belong to a file, and outlive a mapping */
};

enum mapping_fault {
    MAPPING_FINE,
    MAPPING_MISSING,   /* or not accessible */
    MAPPING_READ_ONLY, /* though it was to be written */
    MAPPING_UNBACKED,  /* past its file's end, or that file's system is full */
};

struct mapping_verdict {
    enum mapping_fault fault;
    uint64_t address; /* of the mapping that is at fault */
    unsigned sharing;
};

/* Returns 0 or -errno. */
int mappings_open(void);
void mappings_close(void);
/* Checks memory as a card's driver does when it pins it. It can be slow, since it faults in the pages of a shared
 * file. */
struct mapping_verdict mappings_check(struct range range, bool writable);
/* Widens a range that is mapped to the ends of its mappings. Allocates nothing. */
struct range mappings_around(struct range range);

static inline uint64_t page_down(uint64_t address)
{
    return address & -(uint64_t)getpagesize();
}

static inline uint64_t page_up(uint64_t address)
{
    return page_down(address + (uint64_t)getpagesize() - 1);
}
