/* The lock on all that src/umem keeps for the process. Hooks take it, so its holder allocates nothing, and waits only
 * for accesses to end. */
#pragma once

#include <stdbool.h>

/* Returns false if this thread has it already, as in a signal handler: then change nothing, and do not unlock. */
bool umem_lock(void);
void umem_unlock(void);
/* The same for reading, which several threads may do at once. So a garbage collector that has stopped another thread
 * inside a hook can go on changing mappings of its own. */
bool umem_lock_shared(void);
void umem_unlock_shared(void);
