#include "settings.h"

#include <err.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

#include "text.h"
#include "viaduct.h"

enum { ADDRESS, KEY_FILE, UNPROTECTED, PEER_TIMEOUT, PORTS, ADVERTISE, QUIET };
enum { FIRST_KEY = 0x1000 }; /* beyond the characters: there are no short options */

const struct setting settings[] = {
    [ADDRESS] = {"address", "ADDRESS", "VIADUCT_ADDRESS", NULL,
                 "Use this address or interface of the host (VIADUCT_ADDRESS)"},
    [KEY_FILE] = {"key-file", "FILE", "VIADUCT_KEY_FILE", NULL,
                  "Reach other hosts with this key, not the default one (VIADUCT_KEY_FILE)"},
    [UNPROTECTED] = {"unprotected", NULL, "VIADUCT_UNPROTECTED", "1",
                     "Neither encrypt nor authenticate data, with peers that ask the same (VIADUCT_UNPROTECTED=1)"},
    [PEER_TIMEOUT] = {"peer-timeout", "SECONDS|never", "VIADUCT_PEER_TIMEOUT", NULL,
                      "How long a peer on another host may be silent; default 10 (VIADUCT_PEER_TIMEOUT)"},
    [PORTS] = {"ports", "FIRST[-LAST]", "VIADUCT_PORTS", NULL,
               "The UDP ports that NICs pick from; default 24001-25022 (VIADUCT_PORTS)"},
    [ADVERTISE] = {"advertise", "ADDRESS", "VIADUCT_ADVERTISE", NULL,
                   "Give peers this address, because a NAT hides ours (VIADUCT_ADVERTISE)"},
    [QUIET] = {"quiet", NULL, "VIADUCT_EXPLAIN", "0", "Do not explain failures on stderr (VIADUCT_EXPLAIN=0)"},
};

static bool network_option_given;

void set_variable(const char *name, const char *value)
{
    if (setenv(name, value, 1))
        err(EXIT_OWN_FAILURE, "cannot set %s", name);
}

/* The program may change its directory. Links stay unresolved, since that is how mounted secrets are replaced. */
static void set_path(const char *variable, const char *path)
{
    char *directory = get_current_dir_name(), *absolute;
    if (!directory || asprintf(&absolute, "%s/%s", directory, path) < 0)
        err(EXIT_OWN_FAILURE, "cannot find the current directory");
    set_variable(variable, absolute);
    free(absolute);
    free(directory);
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    int which = key - FIRST_KEY;
    if (which < 0 || which >= SETTING_COUNT)
        return ARGP_ERR_UNKNOWN;
    const struct setting *setting = &settings[which];
    if (argument && !*argument)
        argp_error(state, "--%s needs a value", setting->option);
    if (which == KEY_FILE && argument && *argument != '/' && access(argument, F_OK) == 0)
        set_path(setting->variable, argument);
    else
        set_variable(setting->variable, argument ? argument : setting->value);
    network_option_given |= which >= KEY_FILE && which <= ADVERTISE;
    return 0;
}

static const struct argp_child *first_settings(int count)
{
    static struct argp_option options[SETTING_COUNT + 1];
    static const struct argp parser = {.options = options, .parser = parse_option};
    static const struct argp_child children[] = {{.argp = &parser}, {0}};
    for (int i = 0; i < count; i++)
        options[i] = (struct argp_option){
            .name = settings[i].option, .key = FIRST_KEY + i, .arg = settings[i].argument, .doc = settings[i].help};
    return children;
}

const struct argp_child *nic_settings(void)
{
    return first_settings(QUIET);
}

const struct argp_child *program_settings(void)
{
    return first_settings(SETTING_COUNT);
}

void check_network_settings(void)
{
    struct via_nic *nic;
    if (!network_option_given)
        return;
    if (via_nic_open(NULL, &nic))
        errx(EXIT_OWN_FAILURE, "%s", printable(via_last_error()));
    via_nic_close(nic);
}
