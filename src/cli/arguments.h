/* Reading the kinds of argument that several commands take. */
#pragma once

#include <argp.h>
#include <stdint.h>

/* The last line of "Exit status:" in --help. argp exits with this one. */
#define EXIT_USAGE_HELP "  64  An option or an argument is wrong."
#define SIZE_ADVICE "write a size as 8, 4k, 64KiB or 1.5M"

/* The value of --`option`, and that of --seed. Both exit if it is wrong. */
uint32_t parse_number(struct argp_state *state, const char *option, const char *text, long least, long most);
uint64_t parse_seed(struct argp_state *state, const char *text);
const char *skip_blanks(const char *text);
/* Reads a size, and moves *text past it. Every unit is a power of 1024. Returns what is wrong with it, or NULL. */
const char *read_size(const char **text, uint32_t *size);
/* For a command whose only option of its own is --json. The parser sets the bool that is its input. */
extern const struct argp_option json_option[];
error_t parse_json_option(int key, char *argument, struct argp_state *state);
