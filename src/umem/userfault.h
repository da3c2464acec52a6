/* Has userfaultfd report the unmappings that pass no hook: system calls made inline, as Go makes them, those within
 * libc, and all of them in a program that loaded us with dlopen(). The report comes after the fact, so the pages are
 * lost. Where userfaultfd is refused, as in Docker, all this does nothing. */
#pragma once

#include "base/range.h"

/* Both sleep, and are for one thread at a time. Starting again does no harm. */
void userfault_start(void);
void userfault_stop(void);

/* The rest are called under umem_lock(). */
bool userfault_watches(struct range range); /* or under the shared lock */
/* Watches the whole of the mappings that hold the range or, if `exactly`, only its pages. */
void userfault_watch(struct range range, bool exactly);
void userfault_unwatch(struct range range);
/* Returns once every unmapping of the range that has begun is known. May release the lock meanwhile. */
void userfault_catch_up(struct range range);
