/* The tally: the file in which a program's processes count their findings, their traffic and their faults.
 * src/tools/tally.c is the side that writes. */
#pragma once

#include <stdbool.h>

/* Makes the file that descendants report to, and names it in the environment. */
void tally_open(bool requires_traffic);
/* Whether a process that is still running could change the exit status. */
bool tally_is_undecided(void);
/* Removes it, and says what is in it. Takes the program's status, as waitpid() has it. Returns 0, or the exit status
 * that it calls for. */
int tally_close(int status);
