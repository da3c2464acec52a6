/* Whether the NIC's thread has a core to itself, and so may spin. */
#ifndef VIADUCT_CENSUS_H
#define VIADUCT_CENSUS_H

#include <stdbool.h>
#include <stdint.h>

struct census {
    int load_fd; /* -1 if there is none; then the answer is always no */
    int cores;
    bool has_core;
    uint64_t taken_ns, thread_ns, program_ns; /* when it was last taken, and the processor time used until then */
    uint64_t shy_ns, shy_until_ns;
};

void census_open(struct census *census);
void census_close(struct census *census);
/* `spinning`: the thread has not slept since it last asked. */
bool census_has_core(struct census *census, uint64_t now_ns, bool spinning);

#endif
