/* Options that stand for environment variables, so that they reach every NIC in this process and its children. */
#pragma once

#include <argp.h>
#include <stdbool.h>
#include <stdint.h>

enum { EXIT_OWN_FAILURE = 125 }; /* as env(1) has it, apart from a program's own statuses */

enum setting_id {
    SETTING_ADDRESS,
    SETTING_KEY_FILE,
    SETTING_UNPROTECTED,
    SETTING_PEER_TIMEOUT,
    SETTING_PORTS,
    SETTING_ADVERTISE,
    SETTING_FABRIC,
    SETTING_ROCE,
    NIC_SETTING_COUNT, /* the rest are only for the commands that set up another program */
    SETTING_CARD = NIC_SETTING_COUNT,
    SETTING_DEVICES,
    SETTING_DEVICE_NAME,
    SETTING_NO_MPI_DEFAULTS,
    SETTING_CHECK,
    SETTING_STRICT,
    SETTING_IGNORE,
    SETTING_LIBERTY,
    SETTING_NO_LIBERTY,
    SETTING_NO_POISON,
    SETTING_FAULT,
    SETTING_SEED,
    SETTING_QUIET,
    SETTING_REPORT,
    SETTING_COUNTERS,
    SETTING_CAPTURE,
    SETTING_COUNT,
};

/* An option sets its variable to its argument or, if it takes none, to `value`. */
extern const struct setting {
    const char *option, *argument, *variable, *value, *help;
} settings[SETTING_COUNT];

/* Child parsers: for a command that opens a NIC, and for one that sets up another program. A process uses only one. */
const struct argp_child *nic_settings(void);
const struct argp_child *program_settings(void);
/* As an option, and not only by its variable. */
bool setting_is_given(enum setting_id id);
/* Exits if a NIC would refuse a network option that was given. A program might hide that, or not say why. */
void check_network_settings(void);
/* Exits on failure. */
void set_variable(const char *name, const char *value);
