#ifndef VIADUCT_CLI_TEXT_H
#define VIADUCT_CLI_TEXT_H

#include <jansson.h>

/* A copy that is safe for a terminal: control characters become '?'. It lasts until the next call. */
const char *printable(const char *text);
/* Prints a value on stdout, and frees it. */
void print_json(json_t *value);

#endif
