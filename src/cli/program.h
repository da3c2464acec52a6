/* Starting the user's program as a shell would. */
#ifndef VIADUCT_CLI_PROGRAM_H
#define VIADUCT_CLI_PROGRAM_H

/* Returns only if it cannot, with an errno value. */
int become_program(char **program);
/* Exits with 127 if the program was not found, and else with 126. */
_Noreturn void fail_to_run(const char *name, int error);

#endif
