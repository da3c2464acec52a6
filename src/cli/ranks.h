#pragma once

#include <stdbool.h>

enum { RANKS_MAX = 1022 }; /* each needs a NIC, and a host has no more */

/* Runs 1 to RANKS_MAX copies of a program as one job, until all have ended. Returns the status of the first that
 * failed, as shells have it: 128 plus a signal's number, 127 if the program is not found, and 126 if it cannot be run.
 * An abort kills all ranks, and gives its own status. */
int run_ranks(unsigned count, bool kills_on_bad_exit, char **program);
