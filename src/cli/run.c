/* viaduct run: becomes the program, so its exit status and its signals are its own. It stays as the program's
 * parent only to launch ranks, or to report at the end. */
#include <err.h>
#include <stdlib.h>

#include "arguments.h"
#include "commands.h"
#include "environment.h"
#include "preloadable.h"
#include "program.h"
#include "ranks.h"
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
static bool needs_supervisor(const struct plan *plan)
{
    const char *faults = getenv("VIADUCT_FAULTS");
    if (plan->requires_traffic || setting_is_given(SETTING_CHECK) || setting_is_given(SETTING_STRICT) ||
        setting_is_given(SETTING_FAULT))
        return true;
    return !getenv("VIADUCT_TALLY") && (environment_is_checking() || (faults && *faults));
}

int run_command(int argc, char **argv)
{
    static const struct argp_option options[] = {
        {.doc = "Running:", .group = 1},
        {"ranks", 'n', "N",
         .doc = "Run 1 to 1022 copies of the program, as the ranks of a job. Each finds its rank in VIADUCT_RANK, and "
                "N in VIADUCT_RANKS. Only rank 0 gets the standard input."},
        {"kill-on-bad-exit", KILL_ON_BAD_EXIT,
         .doc = "With -n, kill all ranks once one ends by a signal, or with a status other than 0."},
        {"require-traffic", REQUIRE_TRAFFIC,
         .doc = "Fail if no RDMA request completes, as when tests skip. It slows the program."},
        {"linger", LINGER, "SECONDS",
         .doc = "With --check or --require-traffic, how long to wait for processes that outlive the program: 0 to "
                "86400. Default: 5."},
        {0},
    };
    const struct argp parser = {
        .options = options,
        .parser = parse_option,
        .args_doc = "PROGRAM [ARGUMENT...]",
        .doc = "Run an RDMA program, and its children, on Viaduct's devices.\v"
               "Everything after PROGRAM is the program's, so put a debugger or valgrind after 'run'. One 'run' inside "
               "another keeps the outer one's settings. 'viaduct env' shows the variables that 'run' sets. A program "
               "that is static, 32-bit, setuid or setgid, or has file capabilities, cannot see the devices.\n\n"
               "Plain 'run' becomes the program. With --check, --strict, --fault, --require-traffic or -n it stays as "
               "the program's parent, and passes signals on.\n\n"
               "Exit status:\n"
               "  66   The program exited with 0, but the checker found an error, or under\n"
               "       --strict a warning.\n"
               "  67   The program exited with 0, but --require-traffic saw no traffic.\n"
               "  125  An option, a fault rule or the key is wrong, a file cannot be written,\n"
               "       or Viaduct's library cannot be preloaded.\n"
               "  126  The program cannot be run.\n"
               "  127  The program is not found.\n\n"
               "Any other status is the program's own. With -n, it is that of the first rank to fail, or the one that "
               "a rank aborted the job with; a rank that a signal ends counts first, as 128 plus the signal's number.",
        .children = program_settings(),
    };
    struct plan plan = {.linger_seconds = LINGER_SECONDS};
    argp_err_exit_status = EXIT_OWN_FAILURE;
    argp_parse(&parser, argc, argv, ARGP_IN_ORDER, NULL, &plan);
    char **program = plan.program;
    check_network_settings();
    environment_complete(program);
    if (setting_is_given(SETTING_CAPTURE) && via_capture_start(getenv("VIADUCT_CAPTURE")))
        errx(EXIT_OWN_FAILURE, "%s", printable(via_last_error()));
    if (!environment_is_quiet())
        warn_unless_preloadable(program[0]);
    if (needs_supervisor(&plan))
        supervise(plan.requires_traffic, plan.linger_seconds);
    if (plan.ranks)
        return run_ranks(plan.ranks, plan.kills_on_bad_exit, program);

    fail_to_run(program[0], become_program(program));
}
