/* The variables that lead Open MPI, MPICH, OpenSHMEM, UCX and libfabric to the device, where the user has chosen
 * nothing else. */
#pragma once

#include "environment.h"

enum { MPI_DEFAULT_COUNT = 17 };

/* `program` is the command that will run, or NULL. Lists those that are in force, and returns how many they are. */
size_t mpi_defaults_set(char **program, struct variable in_force[MPI_DEFAULT_COUNT]);
