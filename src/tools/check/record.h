/* A finding or an explanation, as text for a person and as a line of JSON. */
#pragma once

#include "stack.h"

enum record_kind { RECORD_ERROR, RECORD_WARNING, RECORD_EXPLANATION };

/* A call that has a part in a mistake, such as "posted" or "freed". */
struct titled_stack {
    const char *title;
    struct stack *stack; /* NULL to leave it out */
};

struct evidence {
    struct titled_stack stacks[3];
    struct stack *origin; /* a mistake is reported once for each. Default: the first of `stacks`. */
};

struct record {
    enum record_kind kind;
    const char *rule; /* NULL for an explanation */
    const char *text;
    struct evidence evidence;
};

/* All three pass cancellation points. The first two return a string to free, or NULL. */
char *record_as_text(const struct record *record);
char *record_as_json(const struct record *record);
/* Appends it to the file that $VIADUCT_REPORT named when we were loaded, if any. */
void record_save(const struct record *record);
