#pragma once

/* Warns on stderr if the dynamic loader will not preload anything into the program that execvp() would start. */
void warn_unless_preloadable(const char *program);
