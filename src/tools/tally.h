/* How a process tells the `viaduct run` above it what happened: by adding to the tally, a shared file that
 * starts with a struct via_tally. Without such a file these do nothing. They need no lock, and after the first they
 * make no system call. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "viaduct/check.h"

/* Whether traffic is asked for, and no process has had any yet. */
bool tally_awaits_traffic(void);
void tally_count_finding(bool is_warning);
void tally_note_liberty(enum via_liberty liberty);
/* Of the checked processes that have not called exit(0). */
void tally_count_unfinished(int change);
void tally_count_explanation(void);
/* With no `text`, it is withdrawn. */
void tally_set_clue(uint64_t key, const char *text);
void tally_note_traffic(void);
/* `rule` counts from 0, in the order of $VIADUCT_FAULTS. */
void tally_count_firing(size_t rule);

/* These two do make system calls, some of which are cancellation points. The first adds a struct via_pending_error, and
 * returns its offset in the file, or 0. The second says whether that error still stands. */
off_t tally_add_pending_error(const char *text, const char *json);
void tally_set_pending(off_t place, bool stands);
