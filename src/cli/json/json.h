/* What the files in this folder share. They alone use jansson. */
#pragma once

#include <jansson.h>

#include "print.h"

/* Prints a value on stdout, and frees it. */
void print_json(json_t *value);
