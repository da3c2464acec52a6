/* Each scenario is one rank's part in a job. tests/job/check starts them. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <viaduct/job.h>

#define REQUIRE(condition) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, #condition))

enum { KIB = 1024, MIB = 1024 * KIB, RANKS_MAX = 128, SMALL_POOL = 64 * KIB };

extern struct via_job *job;
extern int self, ranks;

_Noreturn void give_up(const char *file, int line, const char *condition);
void join(struct via_job_options options);
/* Waits until a counter that the job's functions raise has reached `count`. */
void await_count(const long *counter, long count);
uint32_t draw(uint32_t below);
void fill(void *bytes, size_t length, uint32_t seed);
bool is_filled(const void *bytes, size_t length, uint32_t seed);
/* For ranks that must meet without calling the job: files in $MEETING_PLACE. */
void raise_flag(const char *name);
void await_flag(const char *name);

void mixed(void), breaks(void), huge(void), away(void), crowd(void), last_loans(void);
void storm(void), chain(void), replies(void), credits(void);
void barriers(void), broadcasts(void), channels(void), misuse(void), nodes(void);
void exchanges(void), uneven_exchange(void), mismatched_calls(void), waits_in_barrier(void), fatal_exchange(void);
void reductions(void), gatherings(void), unequal_exchanges(void), mismatched_arguments(void);
void agreements(void), fatal_agreements(void), half_done(void), aborts(void), aborts_late(void);
void event_loop(void);
void death(void), last_words(void), unwatched_death(void), parting_of_hosts(void);
