#include "json.h"

#include <err.h>
#include <stdlib.h>

void print_json(json_t *value)
{
    if (json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(15)))
        err(EXIT_FAILURE, "cannot write the output");
    putchar('\n');
    json_decref(value);
}
