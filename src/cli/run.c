/* viaduct run: becomes the program, so its exit status and its signals are its own. Only if there is something to
 * say at the end does it stay behind, as a parent. */
#include <err.h>
#include <stdlib.h>

#include "commands.h"
#include "environment.h"
#include "program.h"
#include "ranks.h"
#include "reach.h"
#include "settings.h"
#include "supervise.h"
#include "text.h"
#include "viaduct/capture.h"

enum { REQUIRE_TRAFFIC = 0x100, LINGER, KILL_ON_BAD_EXIT };
enum { LINGER_SECONDS = 5, LINGER_SECONDS_MAX = 86400 };

struct plan {
    char **program;
    unsigned ranks; /* 0 for a program that is no job */
    bool kills_on_bad_exit, requires_traffic;
    unsigned linger_seconds;
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct plan *plan = state->input;
    switch (key) {
    case 'n':
        plan->ranks = parse_number(state, "ranks", argument, 1, RANKS_MAX);
        return 0;
    case KILL_ON_BAD_EXIT:
        plan->kills_on_bad_exit = true;
        return 0;
    case ARGP_KEY_END:
        if (plan->kills_on_bad_exit && !plan->ranks)
            argp_error(state, "--kill-on-bad-exit is for the ranks of a job, and needs -n");
        return 0;
    case REQUIRE_TRAFFIC:
        plan->requires_traffic = true;
        return 0;
    case LINGER:
        plan->linger_seconds = parse_number(state, "linger", argument, 0, LINGER_SECONDS_MAX);
        return 0;
    case ARGP_KEY_NO_ARGS:
        argp_error(state, "name a program to run");
        return 0;
    case ARGP_KEY_ARG:
        plan->program = &state->argv[state->next - 1];
        state->next = state->argc; /* the rest are the program's */
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

/* Variables count as options do, unless a `run` around us has set them. */
static bool has_last_word(const struct plan *plan)
{
    const char *faults = getenv("VIADUCT_FAULTS");
    if (plan->requires_traffic || setting_is_given("check") || setting_is_given("strict") || setting_is_given("fault"))
        return true;
    return !getenv("VIADUCT_TALLY") && (environment_is_checking() || (faults && *faults));
}

int run_command(int argc, char **argv)
{
    static const struct argp_option options[] = {
        {.name = "ranks", .key = 'n', .arg = "N", .doc = "Run N copies of the program, as the ranks of a job"},
        {.name = "kill-on-bad-exit",
         .key = KILL_ON_BAD_EXIT,
         .doc = "With -n, kill all ranks once one ends by a signal, or with a status other than 0"},
        {.name = "require-traffic", .key = REQUIRE_TRAFFIC, .doc = "Fail if no RDMA request completes"},
        {.name = "linger",
         .key = LINGER,
         .arg = "SECONDS",
         .doc =
             "With --check or --require-traffic, how long to wait for processes that outlive the program; default 5"},
        {0},
    };
    const struct argp parser = {
        .options = options,
        .parser = parse_option,
        .args_doc = "PROGRAM [ARGUMENT...]",
        .doc = "Run a verbs program, and its children, on the device viaduct0.\v"
               "The exit status is the program's; 127 if it is not found, 126 if it cannot be run, "
               "and 125 if this command fails. In place of 0, it is 66 if --check finds an error or --strict a "
               "warning, and 67 if "
               "--require-traffic sees none.",
        .children = program_settings(),
    };
    struct plan plan = {.linger_seconds = LINGER_SECONDS};
    argp_err_exit_status = EXIT_OWN_FAILURE;
    argp_parse(&parser, argc, argv, ARGP_IN_ORDER, NULL, &plan);
    char **program = plan.program;
    check_network_settings();
    environment_complete(program);
    if (setting_is_given("capture") && via_capture_start(getenv("VIADUCT_CAPTURE")))
        errx(EXIT_OWN_FAILURE, "%s", printable(via_last_error()));
    if (!environment_is_quiet())
        warn_if_out_of_reach(program[0]);
    if (has_last_word(&plan))
        supervise(plan.requires_traffic, plan.linger_seconds);
    if (plan.ranks)
        return run_ranks(plan.ranks, plan.kills_on_bad_exit, program);

    fail_to_run(program[0], become_program(program));
}
