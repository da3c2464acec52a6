/* Goes through the shortages of one scene. The script `shortages` runs it. */
#include <err.h>
#include <limits.h>
#include <seccomp.h>
#include <stdio.h>

#include "shortage.h"

enum { SPARE_DESCRIPTORS = 6 }; /* some serve only what is optional, so a success is not yet the end */

static const struct scene *const scenes[] = {&native_scene, &handlers_scene, &verbs_scene, &rdmacm_scene,
                                             &vipl_scene,   &stream_scene,   &job_scene};
static const struct scene *scene;
static unsigned stride, trials, errors, faults;
static uint64_t chance;

static void describe(bool server_lacks, const struct shortage *shortage)
{
    const char *what = shortage->lack == LACK_MEMORY ? "allocations" : "descriptors";

    if (shortage->lack == LACK_SYSTEM_CALL)
        what = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, shortage->system_call);
    fprintf(stderr, "FAILED: %s, with %s failing in the %s after %u%s\n\n", scene->name,
            what && shortage->length ? what : "nothing", server_lacks ? "server" : "client", shortage->allowance,
            shortage->length > 1 ? ", for good" : "");
}

/* Returns whether the shortage was felt. */
static bool try(bool server_lacks, struct shortage *shortage)
{
    bool gave_up;
    bool behaved = stage_trial(scene, server_lacks, shortage, &gave_up);
    bool was_felt = shortage->lack == LACK_DESCRIPTORS ? gave_up : shortage->counted > shortage->allowance;

    if (!behaved || (gave_up && !(was_felt && shortage->length))) {
        describe(server_lacks, shortage);
        if (++faults == 10 || !shortage->length)
            exit(1);
    }
    trials++;
    errors += gave_up;
    return was_felt;
}

static void try_each(bool server_lacks, enum lack lack, int system_call, unsigned length)
{
    unsigned allowance = (unsigned)random_below(&chance, stride), spare = 0;

    for (; spare <= (lack == LACK_DESCRIPTORS ? SPARE_DESCRIPTORS : 0); allowance += stride) {
        struct shortage shortage = {.lack = lack, .system_call = system_call, .allowance = allowance, .length = length};
        spare = try(server_lacks, &shortage) ? 0 : spare + stride;
    }
}

static void try_system_calls(bool server_lacks)
{
    struct shortage survey = {.lack = LACK_SYSTEM_CALL, .system_call = -1};

    try(server_lacks, &survey);
    for (int call = 0; call < SYSTEM_CALLS; call++)
        if (survey.made[call])
            try_each(server_lacks, LACK_SYSTEM_CALL, call, 1);
}

static void try_lack(const char *lack, bool server_lacks)
{
    if (!strcmp(lack, "descriptors"))
        try_each(server_lacks, LACK_DESCRIPTORS, 0, 1);
    else if (!strcmp(lack, "memory"))
        try_each(server_lacks, LACK_MEMORY, 0, 1);
    else if (!strcmp(lack, "all_memory"))
        try_each(server_lacks, LACK_MEMORY, 0, INT_MAX);
    else if (!strcmp(lack, "system_calls"))
        try_system_calls(server_lacks);
    else
        errx(2, "nothing is named '%s'", lack);
}

int main(int argc, char **argv)
{
    for (size_t i = 0; argc == 4 && i < COUNT(scenes); i++)
        if (!strcmp(argv[1], scenes[i]->name))
            scene = scenes[i];
    if (!scene || !(stride = (unsigned)strtoul(argv[3], NULL, 10)))
        errx(2, "usage: %s SCENE descriptors|memory|all_memory|system_calls STRIDE", argv[0]);
    if (getenv("HOST_B"))
        server_host = getenv("HOST_B");

    const char *seed = getenv("VIADUCT_TEST_SEED");
    chance = seed ? strtoull(seed, NULL, 0) : 1;
    fail_by_exiting();
    /* Loading a library takes descriptors too. */
    if (strcmp(argv[2], "descriptors"))
        stage_warm_up();
    try(false, &(struct shortage){.lack = LACK_MEMORY});
    try_lack(argv[2], false);
    try_lack(argv[2], true);
    printf("%s, %s: %u trials, of which %u gave an error\n", scene->name, argv[2], trials, errors);
    return faults > 0;
}
