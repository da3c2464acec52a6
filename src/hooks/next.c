#include "hooks.h"

#include <dlfcn.h>

void *next_find(struct next *next)
{
    void *function = dlsym(RTLD_NEXT, next->name);

    /* We come after libc, and were called by a sanitizer that does too. The first definition leads to libc's. */
    if (!function)
        function = dlsym(RTLD_DEFAULT, next->name);
    next->function = function;
    return function;
}

/* dlsym() takes a lock and clears dlerror(), so all are looked up at the start. Only earlier constructors can call a
 * hook before this. */
static __attribute__((constructor)) void find_all(void)
{
    /* The linker's. */
    extern struct next __start_next_functions[] __attribute__((visibility("hidden")));
    extern struct next __stop_next_functions[] __attribute__((visibility("hidden")));

    for (struct next *next = __start_next_functions; next < __stop_next_functions; next++)
        next_find(next);
    dlerror();
}
