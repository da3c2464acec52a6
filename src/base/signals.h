/* Blocking signals while our code runs. Those of faults always stay unblocked: a fault whose signal is blocked kills
 * the process, without running the program's crash handler or our guard. */
#pragma once

#include <signal.h>

#include "common.h"

/* Blocks all others, for this thread. */
void thread_block_signals(sigset_t *before);
/* The same for a thread of the program, but it leaves the signals that are ignored as they are. */
void thread_block_handlers(sigset_t *before) SHARED(thread_block_handlers);
/* For the hooks: the program has changed what this signal does. */
void signal_note_new_action(int number) SHARED(signal_note_new_action);
