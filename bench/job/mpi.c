#include "works.h"

#include <mpi.h>

#include <err.h>
#include <stdlib.h>
#include <string.h>

void begin(void)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;

    MPI_Get_library_version(version, &length);
    if (!strstr(version, "Open MPI v5."))
        errx(EXIT_FAILURE, "this is not Open MPI 5, but %s", version);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    const char *here = getenv("OMPI_COMM_WORLD_LOCAL_SIZE");
    if (!here || parse_number(here) * (host_address(true) ? 2 : 1) != ranks)
        errx(EXIT_FAILURE, "the ranks are not spread evenly over the hosts");
}

void end(void)
{
    MPI_Finalize();
}

double agree(double value)
{
    MPI_Bcast(&value, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    return value;
}

void pingpong(long count)
{
    size_t place = (size_t)!rank * size;

    for (long i = 0; i < 2 * count; i++)
        if (i % 2 == rank)
            MPI_Send(out + place, (int)size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(in + place, (int)size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* As the OSU benchmarks do it: receives are posted a window at a time, and the sender waits to hear of each. */
void stream(long count)
{
    MPI_Request requests[WINDOW];

    for (long left = count; left > 0; left -= WINDOW) {
        int window = left < WINDOW ? (int)left : WINDOW;

        for (int i = 0; i < window; i++)
            if (rank == 0)
                MPI_Isend(out + size, (int)size, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[i]);
            else
                MPI_Irecv(in, (int)size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests[i]);
        MPI_Waitall(window, requests, MPI_STATUSES_IGNORE); /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker) */
        if (rank == 0)
            MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        else
            MPI_Send(NULL, 0, MPI_BYTE, 0, 1, MPI_COMM_WORLD);
    }
}

void barrier(long count)
{
    for (long i = 0; i < count; i++)
        MPI_Barrier(MPI_COMM_WORLD);
}

void alltoall(long count)
{
    for (long i = 0; i < count; i++)
        MPI_Alltoall(out, (int)size, MPI_BYTE, in, (int)size, MPI_BYTE, MPI_COMM_WORLD);
}

void alltoallv(long count)
{
    int out_lengths[ranks], out_starts[ranks], in_lengths[ranks], in_starts[ranks];

    for (int other = 0; other < ranks; other++) {
        out_lengths[other] = (int)uneven_length(rank, other);
        in_lengths[other] = (int)uneven_length(other, rank);
        out_starts[other] = other ? out_starts[other - 1] + out_lengths[other - 1] : 0;
        in_starts[other] = other ? in_starts[other - 1] + in_lengths[other - 1] : 0;
    }
    for (long i = 0; i < count; i++)
        MPI_Alltoallv(out, out_lengths, out_starts, MPI_BYTE, in, in_lengths, in_starts, MPI_BYTE, MPI_COMM_WORLD);
}

void allgather(long count)
{
    for (long i = 0; i < count; i++)
        MPI_Allgather(out, (int)size, MPI_BYTE, in, (int)size, MPI_BYTE, MPI_COMM_WORLD);
}

void allreduce(long count)
{
    for (long i = 0; i < count; i++)
        MPI_Allreduce(out, in, (int)(size / sizeof(double)), MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

void pairwise(long count)
{
    MPI_Request *requests = (MPI_Request *)calloc(2 * (size_t)ranks, sizeof(MPI_Request));

    if (!requests)
        err(EXIT_FAILURE, "cannot allocate requests");
    for (long i = 0; i < count; i++) {
        MPI_Request *next = requests;

        for (int step = 1; step < ranks; step++) {
            int from = (rank + ranks - step) % ranks;
            MPI_Irecv(in + (size_t)from * size, (int)size, MPI_BYTE, from, 0, MPI_COMM_WORLD, next++);
        }
        for (int step = 1; step < ranks; step++) {
            int to = (rank + step) % ranks;
            MPI_Isend(out + (size_t)to * size, (int)size, MPI_BYTE, to, 0, MPI_COMM_WORLD, next++);
        }
        memcpy(in + (size_t)rank * size, out + (size_t)rank * size, size);
        MPI_Waitall((int)(next - requests), requests, MPI_STATUSES_IGNORE);
    }
    free((void *)requests);
}
