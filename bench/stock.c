/* Preloaded to give one process a stock Debian's net.core.rmem_max and wmem_max, which only the whole machine can
 * change. The kernel applies them in just this way: it lowers a larger request, and says nothing. */
#include <dlfcn.h>
#include <sys/socket.h>

static const int LIMIT_BYTES = 208 << 10;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
__attribute__((visibility("default"))) int setsockopt(int fd, int level, int name, const void *value, socklen_t length)
{
    __typeof__(setsockopt) *set = dlsym(RTLD_NEXT, "setsockopt");
    if (level == SOL_SOCKET && (name == SO_RCVBUF || name == SO_SNDBUF) && *(const int *)value > LIMIT_BYTES)
        value = &LIMIT_BYTES;
    return set(fd, level, name, value, length);
}
