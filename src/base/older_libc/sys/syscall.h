#pragma once

#include_next <sys/syscall.h>

#ifndef SYS_close_range
#define SYS_close_range 436 /* on every architecture */
#endif
