/* viaduct fault: injects faults into a program that is running, and lifts them. */
#include <argp.h>
#include <argz.h>
#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "arguments.h"
#include "commands.h"
#include "text.h"
#include "viaduct/fault.h"
#include "viaduct/status.h"

enum { LIFT = 0x100, SEED };

struct injection {
    int32_t pid;
    char *rules; /* an argz vector */
    size_t length;
    uint64_t seed;
    bool lifts;
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct injection *injection = state->input;
    char *end;
    switch (key) {
    case LIFT:
        injection->lifts = true;
        return 0;
    case SEED:
        injection->seed = parse_seed(state, argument);
        return 0;
    case ARGP_KEY_ARG:
        if (state->arg_num)
            return argz_add(&injection->rules, &injection->length, argument);
        long pid = strtol(argument, &end, 10);
        if (pid < 1 || pid > INT32_MAX || *skip_blanks(end))
            argp_error(state, "'%s' is not a process id", printable(argument));
        injection->pid = (int32_t)pid;
        return 0;
    case ARGP_KEY_END:
        if (!injection->pid || injection->lifts == !!injection->rules)
            argp_error(state, "give a process id, and either rules or --lift");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

/* 0 if it has none, or has ended. */
static int32_t parent_of(int32_t pid)
{
    char path[sizeof "/proc/-2147483648/status"], *line = NULL;
    size_t capacity = 0;
    int32_t parent = 0;
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    while (getline(&line, &capacity, file) > 0)
        if (!strncmp(line, "PPid:", strlen("PPid:")))
            parent = (int32_t)strtol(line + strlen("PPid:"), NULL, 10);
    free(line);
    fclose(file);
    return parent;
}

static bool descends_from(int32_t pid, int32_t ancestor)
{
    while (pid && pid != ancestor)
        pid = parent_of(pid);
    return pid;
}

/* Among the first `count` of the survey. */
static bool has_nic(const struct via_survey *survey, uint32_t count, int32_t pid)
{
    while (count && survey->nics[count - 1].pid != pid)
        count--;
    return count;
}

/* A shell's $! may be `viaduct run` or mpirun, so a process with no device stands for its descendants. */
static int inject(const struct injection *injection, const struct via_survey *survey, struct via_nic *nic)
{
    const char *rules = injection->lifts ? "" : injection->rules;
    bool means_descendants = !has_nic(survey, survey->nic_count, injection->pid), has_any = false;
    int error = 0;
    for (uint32_t i = 0; means_descendants && !error && i < survey->nic_count; i++) {
        int32_t pid = survey->nics[i].pid;
        if (has_nic(survey, i, pid) || !descends_from(pid, injection->pid))
            continue;
        error = via_fault_inject(nic, pid, rules, injection->seed);
        has_any = true;
    }
    return has_any ? error : via_fault_inject(nic, injection->pid, rules, injection->seed);
}

int fault_command(int argc, char **argv)
{
    static const struct argp_option options[] = {
        {"lift", LIFT, .doc = "End all faults."},
        {"seed", SEED, "N", .doc = "A number of up to 64 bits. The same seed gives the same faults. Default: 1."},
        {0},
    };
    static const struct argp parser = {
        .options = options,
        .parser = parse_option,
        .args_doc = "PID RULE...\nPID --lift",
        .doc = "Inject faults, such as port-down:device=0, into a program of yours that is running.\v"
               "The rules replace those that the process has, count from 0, and are in force when this command ends. "
               "Together they may take 248 bytes; faults.md in the manual has their grammar.\n\n"
               "The process must be in your network namespace, and needs no --fault of its own, except for a 'call' "
               "rule on posting, polling or arming. If it has no device open, as with mpirun, the rules go to those of "
               "its descendants that have.\n\n"
               "Exit status:\n"
               "  0   The rules are in force.\n"
               "  1   A rule is wrong, or the process is not found or does not answer.\n" EXIT_USAGE_HELP,
    };
    struct injection injection = {.seed = 1};
    if (argp_parse(&parser, argc, argv, 0, NULL, &injection))
        errx(EXIT_FAILURE, "out of memory");
    argz_stringify(injection.rules, injection.length, ';');

    struct via_survey *survey;
    struct via_nic *nic;
    via_fault_set(NULL, 0); /* those of the environment are not for this command */
    if (via_survey_take(NULL, &survey) ||
        via_nic_open(&(struct via_nic_options){.address = "127.0.0.1", .host_only = 1}, &nic) ||
        inject(&injection, survey, nic))
        errx(EXIT_FAILURE, "%s", printable(via_last_error()));
    via_nic_close(nic);
    via_survey_free(survey);
    free(injection.rules);
    return EXIT_SUCCESS;
}
