/* Preloaded into ucx_perftest, which never writes to the buffer that it sends from. Every page of that would be the
 * kernel's one page of zeros, which stays in the first-level cache whatever the size of the message. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
__attribute__((visibility("default"))) int posix_memalign(void **memory, size_t alignment, size_t length)
{
    __typeof__(posix_memalign) *allocate = dlsym(RTLD_NEXT, "posix_memalign");
    int error = allocate(memory, alignment, length);
    if (!error)
        memset(*memory, 1, length);
    return error;
}
