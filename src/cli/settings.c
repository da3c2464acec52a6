#include "settings.h"

#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "text.h"
#include "viaduct/check.h"
#include "viaduct/fault.h"

enum { ADDRESS, KEY_FILE, UNPROTECTED, PEER_TIMEOUT, PORTS, ADVERTISE, FABRIC, ROCE, NIC_SETTINGS };
enum { QUIET = NIC_SETTINGS, CARD, DEVICES, DEVICE_NAME, COUNTERS, CHECK, STRICT, IGNORE, LIBERTY, NO_LIBERTY };
enum { NO_POISON = NO_LIBERTY + 1, REPORT, FAULT, SEED, CAPTURE, NO_MPI_DEFAULTS };
enum { DEVICE_NAME_MAX = 32 }; /* as the verbs library has it */
enum { FIRST_KEY = 0x1000 };   /* beyond the characters: there are no short options */

const struct setting settings[] = {
    [ADDRESS] = {"address", "ADDRESS", "VIADUCT_ADDRESS", NULL,
                 "Use this address or interface of the host (VIADUCT_ADDRESS)"},
    [KEY_FILE] = {"key-file", "FILE", "VIADUCT_KEY_FILE", NULL,
                  "Reach other hosts with this key, not the default one (VIADUCT_KEY_FILE)"},
    [UNPROTECTED] = {"unprotected", NULL, "VIADUCT_UNPROTECTED", "1",
                     "Neither encrypt nor authenticate data, with peers that ask the same (VIADUCT_UNPROTECTED=1)"},
    [PEER_TIMEOUT] = {"peer-timeout", "SECONDS|never", "VIADUCT_PEER_TIMEOUT", NULL,
                      "How long a request waits for a silent host; default 10 (VIADUCT_PEER_TIMEOUT)"},
    [PORTS] = {"ports", "FIRST[-LAST]", "VIADUCT_PORTS", NULL,
               "The UDP ports that NICs pick from; default 24001-25022 (VIADUCT_PORTS)"},
    [ADVERTISE] = {"advertise", "ADDRESS", "VIADUCT_ADVERTISE", NULL,
                   "Give peers this address, because a NAT hides ours (VIADUCT_ADVERTISE)"},
    [FABRIC] = {"fabric", "PROVIDER", "VIADUCT_FABRIC", NULL,
                "Reach other hosts through this libfabric provider, not UDP (VIADUCT_FABRIC)"},
    [ROCE] = {"roce", NULL, "VIADUCT_ROCE", "1",
              "Reach cards and kernels on other hosts by RoCE v2, which is neither encrypted nor authenticated "
              "(VIADUCT_ROCE=1)"},
    [QUIET] = {"quiet", NULL, "VIADUCT_EXPLAIN", "0", "Do not explain failures on stderr (VIADUCT_EXPLAIN=0)"},
    [CARD] = {"card", "NAME", "VIADUCT_CARD", NULL, "Behave as this card does: roce, ib or efa (VIADUCT_CARD)"},
    [DEVICES] = {"devices", "N|INTERFACE,...", "VIADUCT_DEVICES", NULL,
                 "Offer this many devices, or one on each of these interfaces; default 1 (VIADUCT_DEVICES)"},
    [DEVICE_NAME] = {"device-name", "NAME", "VIADUCT_DEVICE_NAME", NULL,
                     "Give the first device this name; default viaduct0, or efa_0 (VIADUCT_DEVICE_NAME)"},
    [COUNTERS] = {"counters", "FILE", "VIADUCT_COUNTERS", NULL,
                  "Have each process append what it exchanged with its peers to this file (VIADUCT_COUNTERS)"},
    [CHECK] = {"check", NULL, "VIADUCT_CHECK", "1", "Report misuse of RDMA, with stacks (VIADUCT_CHECK=1)"},
    [STRICT] = {"strict", NULL, "VIADUCT_STRICT", "1", "As --check, and warnings fail the run too (VIADUCT_STRICT=1)"},
    [IGNORE] = {"ignore", "TEXT", "VIADUCT_IGNORE", NULL,
                "With --check, drop the reports that contain this text; may be repeated (VIADUCT_IGNORE)"},
    [LIBERTY] = {"liberty", "NAME", "VIADUCT_LIBERTY", NULL,
                 "With --check, take this liberty too, such as byte-order; may be repeated (VIADUCT_LIBERTY)"},
    [NO_LIBERTY] = {"no-liberty", "NAME|all", "VIADUCT_NO_LIBERTY", NULL,
                    "Do not take this liberty; may be repeated (VIADUCT_NO_LIBERTY)"},
    [NO_POISON] = {"no-poison", NULL, "VIADUCT_POISON", "0",
                   "With --check, leave receive buffers as they are (VIADUCT_POISON=0)"},
    [REPORT] = {"report", "FILE", "VIADUCT_REPORT", NULL,
                "Append each finding and explanation to this file, as a line of JSON (VIADUCT_REPORT)"},
    [FAULT] = {"fault", "RULE", "VIADUCT_FAULTS", NULL,
               "Inject a fault, such as wr-error:nth=100; may be repeated (VIADUCT_FAULTS)"},
    [SEED] = {"seed", "N", "VIADUCT_SEED", NULL, "The same seed gives the same faults and liberties (VIADUCT_SEED)"},
    [CAPTURE] = {"capture", "FILE", "VIADUCT_CAPTURE", NULL,
                 "Write the traffic to this file, as RoCE v2 packets (VIADUCT_CAPTURE)"},
    [NO_MPI_DEFAULTS] = {"no-mpi-defaults", NULL, "VIADUCT_MPI_DEFAULTS", "0",
                         "Set none of the variables that lead MPI and UCX to the device (VIADUCT_MPI_DEFAULTS=0)"},
};

static bool is_given[SETTING_COUNT];

bool setting_is_given(const char *option)
{
    for (int i = 0; i < SETTING_COUNT; i++)
        if (!strcmp(settings[i].option, option))
            return is_given[i];
    return false;
}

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

static void append(const char *variable, const char *item)
{
    char *joined;
    if (asprintf(&joined, "%s;%s", getenv(variable), item) < 0)
        err(EXIT_OWN_FAILURE, "cannot set %s", variable);
    set_variable(variable, joined);
    free(joined);
}

uint64_t parse_seed(struct argp_state *state, const char *text)
{
    char *end;
    errno = 0;
    uint64_t seed = strtoull(text, &end, strpbrk(text, "xX") ? 16 : 10);
    if (*text < '0' || *text > '9' || *end || errno)
        argp_error(state, "--seed takes a whole number of up to 64 bits, not '%s'", printable(text));
    return seed;
}

static void check_interfaces(struct argp_state *state, const char *value)
{
    struct via_device_options devices[VIA_DEVICES_MAX + 2] = {0};
    struct via_nic *nic;
    char *rest = strdupa(value);
    for (int count = 0; count <= VIA_DEVICES_MAX && (devices[count].address = strtok_r(NULL, ", ", &rest)); count++)
        devices[count].name = devices[count].address;
    via_fault_set(NULL, 0); /* they are for the program */
    if (!devices->name ||
        via_nic_open(&(struct via_nic_options){.address = devices->address, .host_only = 1, .devices = devices}, &nic))
        argp_error(state, "--devices takes a number, or a list of this host's interfaces: %s",
                   devices->name ? printable(via_last_error()) : "the list is empty");
    else
        via_nic_close(nic);
}

/* The library would otherwise complain only once the program looks for a device, or ends. */
static void check_value(struct argp_state *state, int which, const char *value)
{
    static const char name_characters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
    if (which == DEVICES && value[strspn(value, "+-0123456789 ")])
        check_interfaces(state, value);
    else if (which == DEVICES)
        parse_number(state, settings[which].option, value, 1, VIA_DEVICES_MAX);
    if (which == DEVICE_NAME && (strlen(value) > DEVICE_NAME_MAX || value[strspn(value, name_characters)]))
        argp_error(state, "--device-name takes up to %d letters, digits, _ and -, not '%s'", DEVICE_NAME_MAX,
                   printable(value));
    if (which == CARD && via_card_find(value) < 0)
        argp_error(state, "--card: %s", printable(via_last_error()));
    if (which == SEED)
        parse_seed(state, value);
    if ((which == LIBERTY || which == NO_LIBERTY) && via_liberties_parse(value) < 0)
        argp_error(state, "--%s: %s", settings[which].option, printable(via_last_error()));
    if (which == COUNTERS || which == REPORT) {
        FILE *file = fopen(value, "ae");
        if (!file || fclose(file))
            err(EXIT_OWN_FAILURE, "cannot write to %s", printable(value));
    }
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    int which = key - FIRST_KEY;
    if (which < 0 || which >= SETTING_COUNT)
        return ARGP_ERR_UNKNOWN;
    const struct setting *setting = &settings[which];
    if (argument && !*argument)
        argp_error(state, "--%s needs a value", setting->option);
    if (argument)
        check_value(state, which, argument);
    if (!argument)
        set_variable(setting->variable, setting->value);
    else if ((which == FAULT || which == IGNORE || which == LIBERTY || which == NO_LIBERTY) && is_given[which])
        append(setting->variable, argument);
    else if (*argument != '/' && (which == COUNTERS || which == REPORT || which == CAPTURE ||
                                  (which == KEY_FILE && !access(argument, F_OK))))
        set_path(setting->variable, argument);
    else
        set_variable(setting->variable, argument);
    is_given[which] = true;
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
    return first_settings(NIC_SETTINGS);
}

const struct argp_child *program_settings(void)
{
    return first_settings(SETTING_COUNT);
}

void check_network_settings(void)
{
    struct via_nic *nic;
    if (!memchr(&is_given[KEY_FILE], true, NIC_SETTINGS - KEY_FILE))
        return;
    via_fault_set(NULL, 0); /* they are for the program */
    if (via_nic_open(NULL, &nic))
        errx(EXIT_OWN_FAILURE, "%s", printable(via_last_error()));
    via_nic_close(nic);
}
