#include "mpi_defaults.h"

#include <stdlib.h>
#include <string.h>

#include "environment.h"
#include "mpi_choices.h"
#include "settings.h"
#include "viaduct.h"

static bool is_chosen(const char *variable)
{
    return choice_of(variable);
}

static bool has_item(const char *list, const char *item)
{
    for (size_t length; *list; list += length + (list[length] == ',')) {
        length = strcspn(list, ",");
        if (length == strlen(item) && !strncmp(list, item, length))
            return true;
    }
    return false;
}

/* Open MPI and UCX both take a list of what to use or, after a ^, of what not to. */
static bool is_inclusive(const char *list)
{
    return list && *list && *list != '^';
}

static bool may_use_pml(const char *name)
{
    const char *list = choice_of(MCA "pml");
    if (is_inclusive(list))
        return has_item(list, name);
    if (list && *list == '^' && has_item(list + 1, name))
        return false;
    /* A user who lists btl components wants the pml ob1, and one who lists mtl components wants cm. */
    list = choice_of(MCA "btl");
    return (!is_inclusive(list) || !strcmp(list, "self")) &&
           (!strcmp(name, "cm") || !is_inclusive(choice_of(MCA "mtl")));
}

static bool is_efa(void)
{
    const char *card = getenv("VIADUCT_CARD");
    return card && via_card_find(card) == VIA_CARD_EFA;
}

/* On an EFA, Open MPI goes through libfabric, unless the user has chosen another way. */
static bool open_mpi_may_use_efa(void)
{
    return is_efa() && may_use_pml("cm");
}

static bool open_mpi_may_use_ucx(void)
{
    return !open_mpi_may_use_efa() && may_use_pml("ucx");
}

static bool ucx_has_any_device(void)
{
    return !is_chosen("UCX_NET_DEVICES") && !is_chosen("UCX_SHM_DEVICES");
}

static bool ucx_may_use_rc(void)
{
    static const char *const names[] = {"all", "ib", "rc", "rc_v", "rc_verbs", "\\rc_verbs"};
    const char *list = choice_of("UCX_TLS");
    bool is_named = false;
    for (size_t i = 0; list && i < sizeof names / sizeof *names; i++)
        is_named |= has_item(list + (*list == '^'), names[i]);
    return is_named == is_inclusive(list);
}

/* None of them demands a component, so an MPI that lacks one still starts. Where a setting has several names, this
 * uses the one of lowest priority, so that the user's choice wins even inside a script that we cannot see into. */
static const struct mpi_default {
    const char *variable, *value;
    bool (*applies)(void); /* always, if NULL */
    const char *synonyms[2];
} defaults[] = {
    /* They replace the ^ucx of a distribution's file. */
    {MCA "pml", "^none", open_mpi_may_use_ucx, {0}},
    {MCA "osc", "^none", open_mpi_may_use_ucx, {0}},
    /* Open MPI prefers UCX only on NVIDIA's cards. With any transport too, it agrees with ranks that lack the device.
     */
    {MCA "opal_common_ucx_devices", "any", open_mpi_may_use_ucx, {MCA "pml_ucx_devices", MCA "osc_ucx_devices"}},
    {MCA "opal_common_ucx_tls", "any", open_mpi_may_use_ucx, {MCA "pml_ucx_tls", MCA "osc_ucx_tls"}},
    /* Above sm's 100 and rdma's 101. To name ucx alone would take MPI_Win_allocate_shared() away. */
    {MCA "osc_ucx_priority", "102", open_mpi_may_use_ucx, {0}},
    /* ofi hangs in one-sided calls, openib warns of an unknown card, and uct is off in Debian's file. */
    {MCA "btl", "^ofi,openib,uct", open_mpi_may_use_ucx, {0}},
    /* TCP and GPUs stay. */
    {"UCX_TLS", "^sm", ucx_has_any_device, {0}},
    /* The strong fence reads with a key that only NVIDIA's driver can make. UCX 1.13 has no such setting, and says so.
     */
    {"UCX_FENCE_MODE", "weak", ucx_may_use_rc, {0}},
    {"UCX_WARN_UNUSED_ENV_VARS", "n", ucx_may_use_rc, {0}},
    /* Where two connection requests cross, UCX reuses the buffer of its own too soon, unless that goes inline. */
    {"UCX_UD_VERBS_TX_MIN_INLINE", "128", environment_is_checking, {0}},
    /* It replaces the ^ofi of a distribution's file. */
    {MCA "mtl", "^none", open_mpi_may_use_efa, {0}},
    {MCA "mtl_ofi_provider_include", "efa", open_mpi_may_use_efa, {MCA "opal_common_ofi_provider_include"}},
    /* Windows go over the same, by pt2pt, where there is that. rdma would use other transports. */
    {MCA "osc", "^ucx", open_mpi_may_use_efa, {0}},
    {MCA "osc_rdma_priority", "1", open_mpi_may_use_efa, {0}},
    /* libfabric has shared memory of its own too. Before 1.18 it reads through the device only if it is told to. */
    {"FI_EFA_ENABLE_SHM_TRANSFER", "0", is_efa, {0}},
    {"FI_EFA_USE_DEVICE_RDMA", "1", is_efa, {0}},
    /* MPICH has shared memory of its own. */
    {"MPICH_NO_LOCAL", "1", NULL, {"MPIR_CVAR_NOLOCAL", "MPIR_CVAR_NO_LOCAL"}},
};
_Static_assert(sizeof defaults / sizeof *defaults == MPI_DEFAULT_COUNT, "the count is that of the table");

static bool is_wanted(const struct mpi_default *each)
{
    for (size_t i = 0; i < sizeof each->synonyms / sizeof *each->synonyms; i++)
        if (each->synonyms[i] && is_chosen(each->synonyms[i]))
            return false;
    return !is_chosen(each->variable) && (!each->applies || each->applies());
}

size_t mpi_defaults_set(char **program, struct variable in_force[MPI_DEFAULT_COUNT])
{
    size_t count = 0;
    choices_read(program);
    for (const struct mpi_default *each = defaults; each < defaults + MPI_DEFAULT_COUNT; each++) {
        if (is_wanted(each))
            set_variable(each->variable, each->value);
        const char *value = getenv(each->variable);
        if (value && !strcmp(value, each->value)) /* a `run` around us may have set it */
            in_force[count++] = (struct variable){each->variable, each->value};
    }
    return count;
}
