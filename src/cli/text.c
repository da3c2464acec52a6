#include "text.h"

#include <ctype.h>
#include <err.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

const char *printable(const char *text)
{
    static char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", text);
    for (char *at = copy; *at; at++)
        if (iscntrl((unsigned char)*at))
            *at = '?';
    return copy;
}

uint32_t parse_number(struct argp_state *state, const char *option, const char *text, long least, long most)
{
    char *end;
    long number = strtol(text, &end, 10);
    if (end == text || end[strspn(end, " ")] || number < least || number > most)
        argp_error(state, "--%s takes a whole number from %ld to %ld, not '%s'", option, least, most, printable(text));
    return (uint32_t)number;
}

void print_json(json_t *value)
{
    if (json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(15)))
        err(EXIT_FAILURE, "cannot write the output");
    putchar('\n');
    json_decref(value);
}
