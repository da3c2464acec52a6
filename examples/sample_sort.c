/* Sorts random keys that are spread over the ranks of a job, so that each rank ends with a run of them, and the runs
 * are in the order of ranks. All ranks choose the same splitters from a sample, and send each key to its run's owner.
 *
 *   viaduct run -n 6 sample_sort [KEYS_PER_RANK]          mpirun -n 6 sample_sort */
#include "example.h"

#include <viaduct/job.h>

enum { SAMPLES = 32 }; /* from each rank */

struct keys {
    uint64_t *values;
    size_t count;
};

static struct via_job *job;
static size_t rank, ranks;

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count + 1, size);
    if (!memory) {
        warnx("rank %zu is out of memory", rank);
        via_job_abort(job, 1);
    }
    return memory;
}

static int compare(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* Squares, so that they are not spread evenly. */
static struct keys draw(size_t count)
{
    struct keys keys = {allocate(count, sizeof(uint64_t)), count};
    uint64_t state = rank;

    for (size_t i = 0; i < count; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        keys.values[i] = (state >> 32) * (state >> 32);
    }
    return keys;
}

/* Finds how many bytes of our sorted keys belong to each rank. */
static void split(struct keys keys, size_t *lengths)
{
    uint64_t ours[SAMPLES], *sample = allocate(ranks, sizeof ours);
    size_t owner = 0;

    for (size_t i = 0; i < SAMPLES; i++)
        ours[i] = keys.values[i * keys.count / SAMPLES];
    check(via_job_all_gather(job, ours, sample, sizeof ours));
    qsort(sample, ranks * SAMPLES, sizeof *sample, compare);
    for (size_t i = 0; i < keys.count; i++) {
        while (owner + 1 < ranks && keys.values[i] >= sample[(owner + 1) * SAMPLES])
            owner++;
        lengths[owner] += sizeof *keys.values;
    }
    free(sample);
}

static struct keys sort(struct keys keys)
{
    size_t *out_lengths = allocate(ranks, sizeof(size_t)), *in_lengths = allocate(ranks, sizeof(size_t));
    struct keys run = {0};

    qsort(keys.values, keys.count, sizeof *keys.values, compare);
    split(keys, out_lengths);
    check(via_job_all_to_all(job, out_lengths, in_lengths, sizeof(size_t)));
    for (size_t from = 0; from < ranks; from++)
        run.count += in_lengths[from] / sizeof *run.values;
    run.values = allocate(run.count, sizeof *run.values);
    check(via_job_all_to_all_v(job, keys.values, out_lengths, run.values, in_lengths));
    qsort(run.values, run.count, sizeof *run.values, compare);
    free(out_lengths);
    free(in_lengths);
    return run;
}

/* No key may be lost or changed, and no rank may have one that is less than a key of a rank before it. */
static int is_sorted(struct keys before, struct keys run)
{
    uint64_t balance[2] = {before.count - run.count}, *lasts = allocate(ranks, sizeof *lasts);
    int is_in_order = 1;

    for (size_t i = 0; i < before.count; i++)
        balance[1] += before.values[i];
    for (size_t i = 0; i < run.count; i++)
        balance[1] -= run.values[i];
    check(via_job_all_reduce(job, balance, balance, 2, VIA_JOB_UINT64, VIA_JOB_SUM));
    lasts[rank] = run.count ? run.values[run.count - 1] : 0;
    check(via_job_all_gather(job, &lasts[rank], lasts, sizeof *lasts));
    for (size_t other = 0; other < rank && run.count; other++)
        is_in_order &= lasts[other] <= run.values[0];
    free(lasts);
    return check(via_job_agree(job, is_in_order && !balance[0] && !balance[1]));
}

int main(int argc, char **argv)
{
    char *end = NULL;
    long count = argc > 1 ? strtol(argv[1], &end, 10) : 100000;

    if (count < 1 || (end && *end))
        errx(2, "usage: sample_sort [KEYS_PER_RANK]");
    check(via_job_join(NULL, &job));
    rank = (size_t)via_job_rank(job);
    ranks = (size_t)via_job_size(job);

    struct keys keys = draw((size_t)count), run = sort(keys);
    uint64_t longest = run.count;
    if (!is_sorted(keys, run))
        errx(1, "the keys are not sorted");
    check(via_job_all_reduce(job, &longest, &longest, 1, VIA_JOB_UINT64, VIA_JOB_MAX));
    if (rank == 0)
        printf("Sorted %zu keys on %zu ranks. The longest run has %zu.\n", keys.count * ranks, ranks, (size_t)longest);
    check(via_job_leave(job));
    free(keys.values);
    free(run.values);
    return 0;
}
