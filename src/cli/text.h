#pragma once

#include <argp.h>
#include <stdint.h>

/* A copy that is safe for a terminal: control characters become '?'. It lasts until the next call. */
const char *printable(const char *text);
/* The value of --`option`; exits if it is not within the bounds. */
uint32_t parse_number(struct argp_state *state, const char *option, const char *text, long least, long most);
const char *skip_blanks(const char *text);
#define SIZE_ADVICE "write a size as 8, 4k, 64KiB or 1.5M"
/* Reads a size, and moves *text past it. Every unit is a power of 1024. Returns what is wrong with it, or NULL. */
const char *read_size(const char **text, uint32_t *size);
/* For a command whose only option of its own is --json. The parser sets the bool that is its input. */
extern const struct argp_option json_option[];
error_t parse_json_option(int key, char *argument, struct argp_state *state);
