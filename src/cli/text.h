#pragma once

/* A copy that is safe for a terminal: control characters become '?'. It lasts until the next call. */
const char *printable(const char *text);
