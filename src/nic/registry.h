/* The process's open NICs, and what happens to them when it forks or ends. */
#pragma once

#include "device/nic.h"

/* Installs the handlers for fork() and for the ways of ending, unless that is done. */
void registry_prepare(void);
/* Hold the lock throughout opening and closing a NIC, so that a forked child finds every descriptor listed. */
void registry_lock(void);
void registry_unlock(void);
void registry_add(struct via_nic *nic);
/* Once its threads have stopped. It frees what is left of them. */
void registry_remove(struct via_nic *nic);
/* Lets every NIC send what it still has. It runs as a destructor, and may be called before that too. */
void registry_settle_at_exit(void);
