/* What works.c times. job.c does it with a job, and mpi.c with MPI. */
#pragma once

#include "common.h"

enum { WINDOW = 64 }; /* messages of a stream that may be under way */

extern int rank, ranks;
extern size_t size;
extern char *out, *in; /* `size` bytes for each rank */

/* Of an all-to-all with unequal lengths: a half, three quarters or all of `size`. */
static inline size_t uneven_length(int from, int to)
{
    return size - size * (size_t)((2 * from + to + 1) % 3) / 4;
}

void begin(void);
void end(void);
/* Rank 0's value. */
double agree(double value);
/* Each does its work `count` times. Messages end in `in`, at their sender's place; a stream's all come from rank 0. */
void pingpong(long count);
void stream(long count);
void barrier(long count);
void alltoall(long count);
void alltoallv(long count); /* with the shares end to end, in both buffers */
void allgather(long count); /* of the start of `out` */
void allreduce(long count); /* sums `size` bytes of doubles */
void pairwise(long count);  /* an all-to-all of single messages */
