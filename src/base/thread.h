/* Our threads in the program's process. */
#pragma once

#include <pthread.h>

#include "signals.h"

/* Starts a thread that takes none of the program's signals, though its own crash reaches the program's handler. Such
 * threads do not keep the process alive once the program's have all ended. Returns 0 or -errno. */
int thread_spawn(pthread_t *id, void *(*function)(void *), void *argument) SHARED(thread_spawn);
bool thread_is_ours(void);
/* Lets a new thread run on any core, if it may. A program pins the thread that spins, so the affinity that ours would
 * inherit is the one core that is never free. */
void thread_unpin(pthread_t id);
/* As gettid(), without its system call. */
pid_t thread_id(void);

/* glibc's older form of pthread_cleanup_push() and _pop(), which it exports but no longer declares. Unlike those, its
 * routine also runs when a signal handler leaves the frame by longjmp(). */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
void _pthread_cleanup_push(struct _pthread_cleanup_buffer *buffer, void (*routine)(void *), void *argument);
void _pthread_cleanup_pop(struct _pthread_cleanup_buffer *buffer, int execute);
/* NOLINTEND(bugprone-reserved-identifier) */
/* For the function that holds such a buffer, which ASan would move off the stack. longjmp() goes by its address. */
#define HOLDS_CLEANUP __attribute__((no_sanitize_address))
