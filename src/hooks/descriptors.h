/* What the hooks of close() and its relatives share with that of syscall(). */
#pragma once

#include "base/common.h"

/* Before a call that may close a descriptor: waits while another thread is making one of ours. Give the result to
 * fd_release() after the call. */
bool descriptors_exclude(long call);
/* Takes any system call. Returns true, with its result, if it is not to be made; or else may narrow its arguments. */
bool descriptors_intercept(long call, uintptr_t *arguments, long *result);
