/* The names of the cards that a verbs device can pose as. */
#pragma once

#include <stdbool.h>

/* `name` may be NULL. */
bool card_is_efa(const char *name);
