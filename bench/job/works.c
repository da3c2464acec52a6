/* LAUNCHER job|mpi SECONDS CPU_A CPU_B pingpong|stream|barrier|alltoall|pairwise [SIZE]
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

static void check_bytes(int from, long count)
{
    const char *bytes = in + (size_t)from * size;

    if (size && (*bytes != mark(from, rank, count) || memcmp(bytes, bytes + 1, size - 1) != 0))
        errx(EXIT_FAILURE, "rank %d got wrong bytes from rank %d", rank, from);
}

static double time_work(void (*work)(long), long count)
{
    for (int other = 0; other < ranks; other++)
        memset(out + (size_t)other * size, mark(rank, other, count), size);
    barrier(1);

    double start = now_seconds();
    work(count);
    barrier(1);

    double seconds = now_seconds() - start;
    for (int other = 0; other < ranks; other++)
        if (other != rank && (work != stream || rank == 1))
            check_bytes(other, count);
    return agree(seconds);
}

static void (*work_named(const char *name))(long)
{
    static const char *const names[] = {"pingpong", "stream", "barrier", "alltoall", "pairwise"};
    static void (*const works[])(long) = {pingpong, stream, barrier, alltoall, pairwise};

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
