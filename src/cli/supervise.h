/* Staying as the program's parent, to report at its end what it and its descendants did. */
#pragma once

#include <stdbool.h>

/* Forks, and returns only in the child. The parent stands in for it, and ends as it does. Before it says that all
 * is well, it waits for up to `linger_seconds` for what the program has left running. */
void supervise(bool requires_traffic, unsigned linger_seconds);
