/* What we need to know of the program's process. */
#pragma once

#include "common.h"

/* False in a child that has our memory but ran no fork handlers, as after vfork(). Costs a system call. */
bool process_is_own(void);

/* Whether the program's calls of libc come through src/hooks. Not so if it loaded us with dlopen(), or if libc comes
 * before all of our libraries. */
bool process_is_hooked(void);
/* For the hook of sigprocmask(), which is how that is found out. */
void process_note_hook(void) SHARED(process_note_hook);

/* Each of our libraries says where its code lies, as it is loaded. */
void process_add_our_code(const void *start, const void *end) SHARED(process_add_our_code);
bool process_is_our_code(const void *address) SHARED(process_is_our_code);

enum process_end {
    PROCESS_MAY_END, /* exec, which can fail */
    PROCESS_ENDS,
};

/* `settle` is called before the process ends, to send what is still queued. It may be called from a signal handler. */
void process_on_end(void (*settle)(enum process_end end));
void process_prepare_to_end(enum process_end end) SHARED(process_prepare_to_end);
