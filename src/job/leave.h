/* The end of a job. */
#pragma once

#include "state.h"

/* Also for one that has only begun to join. Its thread must not be running. */
void job_destroy(struct via_job *job);
