/* Opening and closing a NIC in a real process, with the system's clock, randomness, links and a thread. */
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

#include "assembly.h"
#include "base/process.h"
#include "device/host.h"
#include "engine/linger.h"
#include "engine/thread.h"
#include "handler/handler.h"
#include "network.h"
#include "registry.h"
#include "roce.h"
#include "tools/status/write.h"
#include "tools/taps.h"
#include "transport/native/tapped.h"

static uint64_t system_now_ns(struct link_host *host)
{
    (void)host;
    return read_clock_ns(CLOCK_MONOTONIC);
}

static void system_random(struct link_host *host, void *bytes, size_t length)
{
    (void)host;
    /* Waits only early in a boot. open_nic() has seen that the call works. libc's is a cancellation point. */
    while (RAW_SYSCALL(getrandom, bytes, length) != (long)length)
        continue;
}

static int open_links(struct via_nic *nic, struct network_plan *plan)
{
    if (plan->has_roce)
        return roce_open(nic);
    return plan->has_key ? network_open(nic, plan) : nic_open_near_link(nic, nic->info.limits.nics_per_host);
}

static int open_taps(struct via_nic *nic)
{
    int error = fault_open(nic);

    if (!error)
        error = check_open(nic);
    if (!error)
        error = capture_open(nic);
    if (nic->taps)
        native_tap(nic->engine->native);
    return error;
}

/* How many channels the engines after the first may have. Each takes four descriptors, and together they may have an
 * eighth of what the process can open. */
static unsigned count_sibling_channels(void)
{
    enum { CHANNELS_MAX = 256, LIMIT_PER_CHANNEL = 32 };
    struct rlimit limit;

    return getrlimit(RLIMIT_NOFILE, &limit) ? 0 : (unsigned)least(limit.rlim_cur / LIMIT_PER_CHANNEL, CHANNELS_MAX);
}

static int open_parts(struct via_nic *nic, const struct via_device_options *devices, struct network_plan *plan)
{
    int error = open_links(nic, plan);

    if (!error)
        error = ports_open(nic, devices);
    if (!error)
        error = nic_attach_links(nic);
    if (!error)
        error = open_taps(nic);
    if (error)
        return error;
    if (!nic->taps)
        nic->link->ops->allow_siblings(nic->link, count_sibling_channels());
    status_open(nic);
    return thread_start(progress_of(nic->engine));
}

static int open_nic(const struct via_nic_options *options, struct network_plan *plan, struct via_nic **result)
{
    if (getrandom(&(char){0}, 1, 0) < 0 && errno != EINTR)
        return fail_to(-errno, "get random numbers");

    struct via_nic *nic = nic_create(&(struct link_host){.now_ns = system_now_ns, .random = system_random});
    if (!nic)
        return fail_to(-ENOMEM, "open a NIC");
    nic->host->may_end_unheard = !process_is_hooked();
    if (options->card == VIA_CARD_EFA)
        nic_become_efa(nic);

    int error = host_describe(options->address ? options->address : secure_getenv("VIADUCT_ADDRESS"), &nic->info);
    if (!error)
        error = open_parts(nic, options->devices, plan);
    if (error) {
        nic_destroy(nic);
        return error;
    }
    registry_add(nic);
    *result = nic;
    return 0;
}

int via_nic_open(const struct via_nic_options *options, struct via_nic **nic)
{
    struct via_nic_options chosen = options ? *options : (struct via_nic_options){0};
    struct network_plan plan = {0};
    int cancellable;

    if (CHECK_RESERVED(&chosen))
        return OUTERMOST(-EINVAL);
    if (chosen.card > VIA_CARD_EFA)
        return OUTERMOST(via_fail(-EINVAL, "the options' `card` is unknown: clear them first, or use a later Viaduct"));
    registry_prepare();
    explain_read_setting();
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
    int error = chosen.host_only ? 0 : network_plan(&chosen, &plan);
    if (plan.has_key)
        network_on_end(registry_settle_at_exit);
    registry_lock();
    if (!error)
        error = open_nic(&chosen, &plan, nic);
    registry_unlock();
    explicit_bzero(&plan, sizeof plan);
    pthread_setcancelstate(cancellable, NULL);
    return OUTERMOST(error);
}

int via_nic_close(struct via_nic *nic)
{
    int cancellable;
    int error =
        nic_is_own_thread(nic) ? via_fail(-EDEADLK, "a NIC cannot be closed from its own callback") : nic_enter(nic);

    if (!error)
        error = nic_leave(nic, runners_stop(nic));
    if (error)
        return OUTERMOST(error);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
    nic_linger(nic, EXIT_SETTLE);
    /* Before the registry, since a callback may fork or open a NIC. */
    for (struct engine *engine = nic->engine; engine; engine = engine->next)
        thread_stop(progress_of(engine));
    registry_lock();
    registry_remove(nic);
    nic_destroy(nic);
    registry_unlock();
    pthread_setcancelstate(cancellable, NULL);
    return 0;
}
