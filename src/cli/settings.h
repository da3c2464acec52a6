/* Options that stand for environment variables, so that they reach every NIC in this process and its children. */
#pragma once

#include <argp.h>
#include <stdbool.h>
#include <stdint.h>

enum { EXIT_OWN_FAILURE = 125 }; /* as env(1) has it, apart from a program's own statuses */
enum { SETTING_COUNT = 24 };

/* An option sets its variable to its argument or, if it takes none, to `value`. */
extern const struct setting {
    const char *option, *argument, *variable, *value, *help;
} settings[SETTING_COUNT];

/* Child parsers: for a command that opens a NIC, and for one that sets up another program. A process uses only one. */
const struct argp_child *nic_settings(void);
const struct argp_child *program_settings(void);
/* As an option of that name, and not only by its variable. */
bool setting_is_given(const char *option);
/* Exits if a NIC would refuse a network option that was given. A program might hide that, or not say why. */
void check_network_settings(void);
/* Both exit on failure. */
uint64_t parse_seed(struct argp_state *state, const char *text);
void set_variable(const char *name, const char *value);
