/* A build without libfabric. */
#include <errno.h>

#include "fabric.h"

static int refuse(struct fabric_reason *reason)
{
    *reason = (struct fabric_reason){"a fabric is set, but this Viaduct was built without libfabric: install "
                                     "libfabric-dev or libfabric-devel, and build it again"};
    return -ELIBACC;
}

int fabric_load(const char *provider, bool is_emulated, struct fabric_reason *reason)
{
    (void)provider, (void)is_emulated;
    return refuse(reason);
}

void fabric_on_end(void (*callback)(void))
{
    (void)callback;
}

int fabric_open(const char *provider, const uint8_t ip[16], int control_fd, struct fabric **result,
                struct fabric_reason *reason)
{
    (void)provider, (void)ip, (void)control_fd, (void)result;
    return refuse(reason);
}
