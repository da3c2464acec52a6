#include "front.h"

static const struct bridge_hooks no_hooks;
static const struct bridge_hooks *_Atomic current_hooks = &no_hooks;

struct via_nic *bridge_nic(struct ibv_context *context)
{
    return context_of(context)->nic->native;
}

const struct via_nic_info *bridge_nic_info(struct ibv_context *context)
{
    return &context_of(context)->nic->info;
}

void bridge_set_hooks(const struct bridge_hooks *hooks)
{
    current_hooks = hooks;
}

const struct bridge_hooks *bridge_hooks(void)
{
    return current_hooks;
}
