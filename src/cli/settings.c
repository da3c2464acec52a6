#include "settings.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "arguments.h"
#include "text.h"
#include "viaduct/check.h"
#include "viaduct/fault.h"

enum { DEVICE_NAME_MAX = 32 }; /* as the verbs library has it */
enum { FIRST_KEY = 0x1000 };   /* beyond the characters: there are no short options */
enum { FIRST_GROUP = 10 };     /* of --help, after a command's own */

const struct setting settings[] = {
    [SETTING_ADDRESS] = {"address", "ADDRESS", "VIADUCT_ADDRESS", NULL,
                         "The IPv4 or IPv6 address, or the interface, of this host that peers are given. Default: the "
                         "interface of the default route."},
    [SETTING_KEY_FILE] = {"key-file", "FILE", "VIADUCT_KEY_FILE", NULL,
                          "The key with which hosts reach each other. Default: viaduct/key in $XDG_CONFIG_HOME or "
                          "~/.config, if it exists. With no key, only this host is reached."},
    [SETTING_UNPROTECTED] = {"unprotected", NULL, "VIADUCT_UNPROTECTED", "1",
                             "Neither encrypt nor authenticate data, with peers that ask the same."},
    [SETTING_PEER_TIMEOUT] =
        {"peer-timeout", "SECONDS|never", "VIADUCT_PEER_TIMEOUT", NULL,
         "How long a request waits for a silent peer on another host: 0.1 to 86400, or 'never'. Default: 10."},
    [SETTING_PORTS] = {"ports", "FIRST[-LAST]", "VIADUCT_PORTS", NULL,
                       "The UDP ports from which each NIC picks one, 1022 at most. A range outside the default must "
                       "start at the same port on all hosts. Default: 24001-25022."},
    [SETTING_ADVERTISE] = {"advertise", "ADDRESS", "VIADUCT_ADVERTISE", NULL,
                           "Give peers this address, when a NAT hides the host's own."},
    [SETTING_FABRIC] = {"fabric", "PROVIDER", "VIADUCT_FABRIC", NULL,
                        "Send data to other hosts through this libfabric provider, such as tcp or efa, in place of "
                        "UDP. All hosts need the same provider, and the key."},
    [SETTING_ROCE] = {"roce", NULL, "VIADUCT_ROCE", "1",
                      "Reach other hosts, and their cards, by RoCE v2 on UDP port 4791. It needs no key, and is "
                      "neither encrypted nor authenticated."},

    [SETTING_CARD] = {"card", "NAME", "VIADUCT_CARD", NULL,
                      "Behave as this card does: roce or ib, for a ConnectX on Ethernet or on InfiniBand, or efa. "
                      "Default: allow whatever some common card allows."},
    [SETTING_DEVICES] =
        {"devices", "N|INTERFACE[,...]", "VIADUCT_DEVICES", NULL,
         "Offer 1 to 16 devices: that many on one interface, or one on each interface named. Default: 1."},
    [SETTING_DEVICE_NAME] = {"device-name", "NAME", "VIADUCT_DEVICE_NAME", NULL,
                             "The first device's name: up to 32 letters, digits, _ and -. The number at its end counts "
                             "up for the others. Default: viaduct0, or efa_0 for an EFA."},
    [SETTING_NO_MPI_DEFAULTS] = {"no-mpi-defaults", NULL, "VIADUCT_MPI_DEFAULTS", "0",
                                 "Do not set the variables by which MPI, UCX and libfabric choose the device."},

    [SETTING_CHECK] = {"check", NULL, "VIADUCT_CHECK", "1",
                       "Run the checker. It reports misuse of RDMA, with stacks, and takes liberties: it often does "
                       "what a card may do but rarely does."},
    [SETTING_STRICT] = {"strict", NULL, "VIADUCT_STRICT", "1", "As --check, but warnings fail the run too."},
    [SETTING_IGNORE] = {"ignore", "TEXT", "VIADUCT_IGNORE", NULL,
                        "Drop the checker's reports that contain this text, such as a rule, a function or a library. "
                        "Repeat it, or join texts with ';'."},
    [SETTING_LIBERTY] = {"liberty", "NAME", "VIADUCT_LIBERTY", NULL,
                         "Have the checker take this liberty: poison, late-completion, completion-order, late-start, "
                         "read-order, byte-order, undefined-fields, srd-order, or all. Repeat it, or join names with "
                         "','. Default: all but byte-order, and on an EFA all."},
    [SETTING_NO_LIBERTY] = {"no-liberty", "NAME", "VIADUCT_NO_LIBERTY", NULL,
                            "Do not take this liberty, unless --liberty names it too. The names are the same."},
    [SETTING_NO_POISON] =
        {"no-poison", NULL, "VIADUCT_POISON", "0",
         "Short for --no-liberty poison: the checker does not fill posted receive buffers with 0xdb."},
    [SETTING_FAULT] = {"fault", "RULE", "VIADUCT_FAULTS", NULL,
                       "Inject a fault, such as wr-error:nth=100 or latency:5ms; faults.md in the manual has the "
                       "grammar. Repeat it, or join rules with ';', up to 64."},
    [SETTING_SEED] = {"seed", "N", "VIADUCT_SEED", NULL,
                      "A number of up to 64 bits. The same seed gives the same faults and liberties. Default: 1."},

    [SETTING_QUIET] = {"quiet", NULL, "VIADUCT_EXPLAIN", "0",
                       "Print no warnings, and no explanations of failed calls and requests, on stderr. The checker's "
                       "errors still show."},
    [SETTING_REPORT] = {"report", "FILE", "VIADUCT_REPORT", NULL,
                        "Append each of the checker's reports, and each explanation, to this file as a line of JSON."},
    [SETTING_COUNTERS] = {"counters", "FILE", "VIADUCT_COUNTERS", NULL,
                          "Have each process that uses verbs append its traffic to this file, as a line of JSON for "
                          "each peer, when it closes its last device or exits."},
    [SETTING_CAPTURE] = {"capture", "FILE", "VIADUCT_CAPTURE", NULL,
                         "Write the traffic to this pcapng file, as RoCE v2 packets. 'viaduct run' empties the file "
                         "first, unless a running NIC is writing to it; the variable alone appends."},
};

/* By the first setting that each stands over. */
static const char *const headings[SETTING_COUNT] = {
    [SETTING_ADDRESS] = "Network:",
    [SETTING_CARD] = "Devices:",
    [SETTING_CHECK] = "Checking and faults:",
    [SETTING_QUIET] = "Output:",
};

static bool is_given[SETTING_COUNT];

bool setting_is_given(enum setting_id id)
{
    return is_given[id];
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
static void check_value(struct argp_state *state, int id, const char *value)
{
    static const char name_characters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
    if (id == SETTING_DEVICES && value[strspn(value, "+-0123456789 ")])
        check_interfaces(state, value);
    else if (id == SETTING_DEVICES)
        parse_number(state, settings[id].option, value, 1, VIA_DEVICES_MAX);
    if (id == SETTING_DEVICE_NAME && (strlen(value) > DEVICE_NAME_MAX || value[strspn(value, name_characters)]))
        argp_error(state, "--device-name takes up to %d letters, digits, _ and -, not '%s'", DEVICE_NAME_MAX,
                   printable(value));
    if (id == SETTING_CARD && via_card_find(value) < 0)
        argp_error(state, "--card: %s", printable(via_last_error()));
    if (id == SETTING_SEED)
        parse_seed(state, value);
    if ((id == SETTING_LIBERTY || id == SETTING_NO_LIBERTY) && via_liberties_parse(value) < 0)
        argp_error(state, "--%s: %s", settings[id].option, printable(via_last_error()));
    if (id == SETTING_COUNTERS || id == SETTING_REPORT) {
        FILE *file = fopen(value, "ae");
        if (!file || fclose(file))
            err(EXIT_OWN_FAILURE, "cannot write to %s", printable(value));
    }
}

static bool is_list(int id)
{
    return id == SETTING_FAULT || id == SETTING_IGNORE || id == SETTING_LIBERTY || id == SETTING_NO_LIBERTY;
}

/* A key file that is missing keeps the name that was typed, for the message. */
static bool is_relative_path(int id, const char *value)
{
    return *value != '/' && (id == SETTING_COUNTERS || id == SETTING_REPORT || id == SETTING_CAPTURE ||
                             (id == SETTING_KEY_FILE && !access(value, F_OK)));
}

static const struct setting *setting_of(int key)
{
    return key >= FIRST_KEY && key < FIRST_KEY + SETTING_COUNT ? &settings[key - FIRST_KEY] : NULL;
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    const struct setting *setting = setting_of(key);
    if (!setting)
        return ARGP_ERR_UNKNOWN;
    int id = key - FIRST_KEY;
    if (argument && !*argument)
        argp_error(state, "--%s needs a value", setting->option);
    if (argument)
        check_value(state, id, argument);
    if (!argument)
        set_variable(setting->variable, setting->value);
    else if (is_list(id) && is_given[id])
        append(setting->variable, argument);
    else if (is_relative_path(id, argument))
        set_path(setting->variable, argument);
    else
        set_variable(setting->variable, argument);
    is_given[id] = true;
    return 0;
}

/* Ends an option's help with its variable. argp frees the result, unless that is `text`. */
static char *add_variable_to_help(int key, const char *text, void *input)
{
    const struct setting *setting = setting_of(key);
    char *longer;
    (void)input;
    if (!setting || asprintf(&longer, "%s [%s%s%s]", text, setting->variable, setting->value ? "=" : "",
                             setting->value ? setting->value : "") < 0)
        return (char *)text;
    return longer;
}

static const struct argp_child *first_settings(int count)
{
    static struct argp_option options[2 * SETTING_COUNT + 1]; /* with room for the headings */
    static const struct argp parser = {
        .options = options,
        .parser = parse_option,
        .doc = "\vEnvironment:\n"
               "  The variable in brackets after an option does the same as the option.\n"
               "  If both are given, the option wins.",
        .help_filter = add_variable_to_help,
    };
    static const struct argp_child children[] = {{.argp = &parser}, {0}};
    struct argp_option *next = options;
    for (int i = 0; i < count; i++) {
        if (headings[i])
            *next++ = (struct argp_option){.doc = headings[i], .group = FIRST_GROUP + i};
        *next++ = (struct argp_option){
            .name = settings[i].option, .key = FIRST_KEY + i, .arg = settings[i].argument, .doc = settings[i].help};
    }
    return children;
}

const struct argp_child *nic_settings(void)
{
    return first_settings(NIC_SETTING_COUNT);
}

const struct argp_child *program_settings(void)
{
    return first_settings(SETTING_COUNT);
}

void check_network_settings(void)
{
    struct via_nic *nic;
    if (!memchr(&is_given[SETTING_KEY_FILE], true, NIC_SETTING_COUNT - SETTING_KEY_FILE))
        return;
    via_fault_set(NULL, 0); /* they are for the program */
    if (via_nic_open(NULL, &nic))
        errx(EXIT_OWN_FAILURE, "%s", printable(via_last_error()));
    via_nic_close(nic);
}
