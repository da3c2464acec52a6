/* Each of our libraries has the hooks, and so this tells src/base where its code lies. */
#include "base/process.h"

/* The linker's names for where it starts, and where its code ends. */
extern const char __ehdr_start[] __attribute__((visibility("hidden"))), __etext[] __attribute__((visibility("hidden")));

static __attribute__((constructor)) void announce(void)
{
    process_add_our_code(__ehdr_start, __etext);
}
