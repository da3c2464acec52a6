/* mpirun alltoall SECONDS SIZE...
 * The mean time of MPI_Alltoall with SIZE bytes for each pair of ranks. One job takes all sizes: it is slow to start.
 */
#include "common.h"

#include <mpi.h>

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int rank, ranks;

static char mark(int from, int to, long count)
{
    return (char)(count + (long)from * ranks + to);
}

/* Returns the same time to every rank: the slowest one's. */
static double time_exchanges(char *out, char *in, size_t size, long count)
{
    for (int other = 0; other < ranks; other++)
        memset(out + (size_t)other * size, mark(rank, other, count), size);
    MPI_Barrier(MPI_COMM_WORLD);

    double begin = now_seconds();
    for (long i = 0; i < count; i++)
        MPI_Alltoall(out, (int)size, MPI_BYTE, in, (int)size, MPI_BYTE, MPI_COMM_WORLD);
    double seconds = now_seconds() - begin;

    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    for (int other = 0; other < ranks; other++) {
        memset(out, mark(other, rank, count), size);
        if (memcmp(out, in + (size_t)other * size, size) != 0)
            errx(EXIT_FAILURE, "rank %d got wrong bytes from rank %d", rank, other);
    }
    return seconds;
}

static void measure(size_t size, double seconds)
{
    char *out = allocate_touched(size * (size_t)ranks), *in = allocate_touched(size * (size_t)ranks);
    long count = 1;

    time_exchanges(out, in, size, 1); /* connects the ranks */
    /* The search for a count is also the warm-up, which must be long: transports touch their buffers in rotation. */
    while (time_exchanges(out, in, size, count *= 2) < seconds / 2)
        continue;
    double taken = time_exchanges(out, in, size, count *= 2);
    if (rank == 0)
        printf("%zu_us %g\n", size, 1e6 * taken / (double)count);
    free(out);
    free(in);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(EXIT_FAILURE, "usage: alltoall SECONDS SIZE...");
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (int i = 2; i < argc; i++)
        measure((size_t)parse_number(argv[i]), parse_number(argv[1]));
    return MPI_Finalize();
}
