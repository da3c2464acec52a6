#include "text.h"

#include <ctype.h>
#include <err.h>
#include <limits.h>

const char *printable(const char *text)
{
    static char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", text);
    for (char *at = copy; *at; at++)
        if (iscntrl((unsigned char)*at))
            *at = '?';
    return copy;
}

void print_json(json_t *value)
{
    if (json_dumpf(value, stdout, JSON_INDENT(2)))
        err(EXIT_FAILURE, "cannot write the output");
    putchar('\n');
    json_decref(value);
}
