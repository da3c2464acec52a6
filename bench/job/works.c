/* LAUNCHER job|mpi SECONDS CPU_A CPU_B WORK [SIZE], with a work of works.h.
 * Two ranks take a CPU each. More stay where the launcher put them. */
#include "works.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

int rank, ranks;
size_t size;
char *out, *in;

static char mark(int from, int to, long count)
{
    return (char)(count % 251 + (long)from * ranks + to);
}

static size_t length_of(void (*work)(long), int from, int to)
{
    return work == alltoallv ? uneven_length(from, to) : size;
}

static void fill_bytes(void (*work)(long), long count)
{
    char *bytes = out;

    for (int to = 0; to < ranks; bytes += length_of(work, rank, to++))
        memset(bytes, mark(rank, to, count), length_of(work, rank, to));
}

static void check_bytes(void (*work)(long), long count)
{
    const char *bytes = in;

    for (int from = 0; from < ranks; bytes += length_of(work, from++, rank)) {
        size_t length = length_of(work, from, rank);

        if (from == rank || (work == stream && rank == 0) || !length)
            continue;
        if (*bytes != mark(from, work == allgather ? 0 : rank, count) || memcmp(bytes, bytes + 1, length - 1) != 0)
            errx(EXIT_FAILURE, "rank %d got wrong bytes from rank %d", rank, from);
    }
}

static void fill_terms(long count)
{
    for (size_t i = 0; i < size / sizeof(double); i++)
        ((double *)out)[i] = (double)((long)i + count) * (rank + 1);
}

static void check_sums(long count)
{
    for (size_t i = 0; i < size / sizeof(double); i++)
        if (((double *)in)[i] != (double)((long)i + count) * ranks * (ranks + 1) / 2)
            errx(EXIT_FAILURE, "rank %d got a wrong sum", rank);
}

static double time_work(void (*work)(long), long count)
{
    if (work == allreduce)
        fill_terms(count);
    else
        fill_bytes(work, count);
    barrier(1);

    double start = now_seconds();
    work(count);
    barrier(1);

    double seconds = now_seconds() - start;
    if (work == allreduce)
        check_sums(count);
    else
        check_bytes(work, count);
    return agree(seconds);
}

static void (*work_named(const char *name))(long)
{
    static const char *const names[] = {"pingpong",  "stream",    "barrier",   "alltoall",
                                        "alltoallv", "allgather", "allreduce", "pairwise"};
    static void (*const works[])(long) = {pingpong,  stream,    barrier,   alltoall,
                                          alltoallv, allgather, allreduce, pairwise};

    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (!strcmp(name, names[i]))
            return works[i];
    errx(EXIT_FAILURE, "no work is named '%s'", name);
}

int main(int argc, char **argv)
{
    if (argc < 5)
        errx(EXIT_FAILURE, "usage: %s SECONDS CPU_A CPU_B WORK [SIZE]", argv[0]);

    void (*work)(long) = work_named(argv[4]);
    double seconds = parse_number(argv[1]);
    long count = 1;
    size = argc > 5 ? (size_t)parse_number(argv[5]) : 0;
    begin();
    if (ranks == 2)
        pin((int)parse_number(argv[2 + rank]));
    else if (work == pingpong || work == stream)
        errx(EXIT_FAILURE, "%s takes two ranks", argv[4]);
    out = allocate_touched(size * (size_t)ranks + 1);
    in = allocate_touched(size * (size_t)ranks + 1);

    /* The search for a count is the warm-up. Two long runs in a row show that it is the count that makes them long. */
    double each = 0;
    for (double last = 0; last < seconds / 2 || each < seconds || count < 8;) {
        last = each;
        each = time_work(work, count *= 2);
    }
    each /= (double)count * (work == pingpong ? 2 : 1);

    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    if (rank == 0) {
        printf("mean_us %g\nMiB %g\n", 1e6 * each, (double)usage.ru_maxrss / 1024);
        print_throughput(1 / each, size);
    }
    end();
    return 0;
}
