/* All-reduce, all-gather, and all-to-all with unequal lengths. */
#include <math.h>

#include "scenario.h"

enum { LONGEST = 2100 * KIB + 8, GUARD = '!' };

/* One byte in, so that nothing is aligned. */
static uint8_t *allocate(size_t length)
{
    uint8_t *bytes = malloc(length + 2);

    REQUIRE(bytes);
    bytes[length + 1] = GUARD;
    return bytes + 1;
}

static void release(uint8_t *bytes, size_t length)
{
    REQUIRE(bytes[length] == GUARD);
    free(bytes - 1);
}

static size_t size_of(enum via_job_type type)
{
    return type == VIA_JOB_INT32 || type == VIA_JOB_UINT32 || type == VIA_JOB_FLOAT ? 4 : 8;
}

static void store(uint8_t *element, enum via_job_type type, int64_t value)
{
    if (type == VIA_JOB_FLOAT)
        memcpy(element, &(float){(float)value}, 4);
    else if (type == VIA_JOB_DOUBLE)
        memcpy(element, &(double){(double)value}, 8);
    else if (size_of(type) == 4)
        memcpy(element, &(int32_t){(int32_t)value}, 4);
    else
        memcpy(element, &value, 8);
}

/* Of both signs, which unsigned types put in another order. */
static int64_t operand(int rank, size_t index)
{
    return (int64_t)((index + 1) * (size_t)(rank * 37 + 11) % 2003) - 1000;
}

static int64_t reduced(size_t index, enum via_job_type type, enum via_job_op op)
{
    int64_t result = operand(0, index);

    for (int rank = 1; rank < ranks; rank++) {
        int64_t next = operand(rank, index);
        bool is_less =
            type == VIA_JOB_UINT32 || type == VIA_JOB_UINT64 ? (uint64_t)next < (uint64_t)result : next < result;

        result = op == VIA_JOB_SUM ? result + next : is_less == (op == VIA_JOB_MIN) ? next : result;
    }
    return result;
}

static void reduce(size_t count, enum via_job_type type, enum via_job_op op, bool is_in_place)
{
    size_t size = size_of(type);
    uint8_t *in = allocate(count * size), *apart = allocate(count * size), *out = is_in_place ? in : apart, wanted[8];

    for (size_t i = 0; i < count; i++)
        store(out + i * size, type, operand(self, i));
    REQUIRE(!via_job_all_reduce(job, out, in, count, type, op));
    for (size_t i = 0; i < count; i++) {
        store(wanted, type, reduced(i, type, op));
        REQUIRE(!memcmp(in + i * size, wanted, size));
    }
    release(in, count * size);
    release(apart, count * size);
}

/* Sums that round, zeroes of both signs, and a NaN: what the order of operands could change. */
static void reduce_to_same_bits(size_t count, enum via_job_op op)
{
    size_t bytes = count * sizeof(double);
    double *out = malloc(bytes), *in = malloc(2 * bytes), *all = malloc((size_t)ranks * bytes);

    REQUIRE(out && in && all);
    for (size_t i = 0; i < count; i++)
        out[i] = 1.0 / (double)(1 + draw(1000));
    out[0] = self % 2 ? 0.0 : -0.0;
    out[1] = self == ranks / 2 ? NAN : 1;
    REQUIRE(!via_job_all_reduce(job, out, in, count, VIA_JOB_DOUBLE, op) && isnan(in[1]));
    usleep(draw(500));
    REQUIRE(!via_job_all_reduce(job, out, in + count, count, VIA_JOB_DOUBLE, op));
    REQUIRE(!via_job_all_gather(job, in + count, all, bytes));
    for (int rank = 0; rank < ranks; rank++)
        REQUIRE(!memcmp((uint8_t *)all + (size_t)rank * bytes, (uint8_t *)in, bytes));
    free(out);
    free(in);
    free(all);
}

void reductions(void)
{
    static const size_t counts[] = {0, 1, 7, 600, 17001};

    join((struct via_job_options){0});
    for (enum via_job_op op = VIA_JOB_SUM; op <= VIA_JOB_MAX; op++) {
        for (enum via_job_type type = VIA_JOB_INT32; type <= VIA_JOB_DOUBLE; type++)
            reduce(23, type, op, draw(2));
        for (size_t i = 0; i < sizeof counts / sizeof *counts; i++)
            reduce(counts[i], op == VIA_JOB_MIN ? VIA_JOB_INT32 : VIA_JOB_DOUBLE, op, draw(2));
        reduce_to_same_bits(3, op);
        reduce_to_same_bits(9000, op);
    }
    reduce(MIB / 8 + 1, VIA_JOB_INT64, VIA_JOB_SUM, draw(2)); /* most segments of the last round are empty */
    REQUIRE(!via_job_all_reduce(job, NULL, NULL, 0, VIA_JOB_FLOAT, VIA_JOB_MAX) && !via_job_leave(job));
}

void gatherings(void)
{
    static const size_t lengths[] = {8, 0, 1, 2049, VIA_JOB_EAGER_BYTES + 1, 70 * KIB + 1, 3, LONGEST};

    join((struct via_job_options){.pool_bytes = SMALL_POOL});
    for (uint32_t round = 0; round < sizeof lengths / sizeof *lengths; round++) {
        size_t length = lengths[round] == LONGEST ? LONGEST / (size_t)ranks * 2 : lengths[round],
               bytes = (size_t)ranks * length;
        uint8_t *in = allocate(bytes), *apart = allocate(length), *out = draw(2) ? apart : in + (size_t)self * length;

        fill(out, length, round * RANKS_MAX + (uint32_t)self);
        REQUIRE(!via_job_all_gather(job, out, in, length));
        for (int from = 0; from < ranks; from++)
            REQUIRE(is_filled(in + (size_t)from * length, length, round * RANKS_MAX + (uint32_t)from));
        release(in, bytes);
        release(apart, length);
    }
    REQUIRE(!via_job_all_gather(job, NULL, NULL, 0) && !via_job_leave(job));
}

static uint32_t seed_of(uint32_t round, int from, int to)
{
    return round + (uint32_t)(from * 5 + to * 3);
}

static size_t length_of(uint32_t round, int from, int to)
{
    static const size_t lengths[] = {0, 1, 112, 113, 0, 2048, 2049, 20000, 64 * KIB, 64 * KIB + 1, 8};

    if (round == 0 && from + to == 1)
        return LONGEST; /* more than all slots hold, both ways at once */
    if (round == 11)
        return from + to == 1 ? 4097 : 110 + 50 * seed_of(0, from, to) % 3000; /* between nodes, most are combined */
    return lengths[seed_of(round, from, to) % (sizeof lengths / sizeof *lengths)];
}

void unequal_exchanges(void)
{
    size_t out_lengths[RANKS_MAX] = {0}, in_lengths[RANKS_MAX] = {0};

    join((struct via_job_options){.pool_bytes = SMALL_POOL});
    REQUIRE(!via_job_all_to_all_v(job, NULL, out_lengths, NULL, in_lengths));
    for (uint32_t round = 0; round < 12; round++) {
        size_t out_bytes = 0, in_bytes = 0, at = 0;

        for (int other = 0; other < ranks; other++) {
            out_bytes += out_lengths[other] = length_of(round, self, other);
            in_bytes += in_lengths[other] = length_of(round, other, self);
        }

        uint8_t *out = allocate(out_bytes), *in = allocate(in_bytes);
        for (int to = 0; to < ranks; at += out_lengths[to++])
            fill(out + at, out_lengths[to], seed_of(round, self, to));
        REQUIRE(!via_job_all_to_all_v(job, out, out_lengths, in, in_lengths));
        memset(out, 0, out_bytes);
        at = 0;
        for (int from = 0; from < ranks; at += in_lengths[from++])
            REQUIRE(is_filled(in + at, in_lengths[from], seed_of(round, from, self)));
        release(out, out_bytes);
        release(in, in_bytes);
    }
    REQUIRE(!via_job_leave(job));
}

/* The last rank differs in the $ARGUMENT that is named. A rank that does not see it sees another go, or nothing. */
void mismatched_arguments(void)
{
    static uint8_t out[MIB], in[MIB];
    size_t out_lengths[RANKS_MAX] = {0}, in_lengths[RANKS_MAX] = {0};
    const char *argument = getenv("ARGUMENT");

    join((struct via_job_options){0});
    REQUIRE(argument);

    bool is_odd = self == ranks - 1;
    in_lengths[0] = is_odd ? 8 : 0;
    if (!strcmp(argument, "count"))
        via_job_all_reduce(job, out, in, is_odd ? MIB / 8 : 1, VIA_JOB_DOUBLE, VIA_JOB_SUM);
    else if (!strcmp(argument, "type"))
        via_job_all_reduce(job, out, in, 1, is_odd ? VIA_JOB_INT64 : VIA_JOB_DOUBLE, VIA_JOB_SUM);
    else if (!strcmp(argument, "op"))
        via_job_all_reduce(job, out, in, 1, VIA_JOB_DOUBLE, is_odd ? VIA_JOB_MIN : VIA_JOB_SUM);
    else if (!strcmp(argument, "length"))
        via_job_all_gather(job, out, in, is_odd ? 64 * KIB : 8);
    else
        via_job_all_to_all_v(job, out, out_lengths, in, in_lengths);

    int error = via_job_leave(job);
    REQUIRE(error == -EOWNERDEAD || (error == -EMSGSIZE && puts(via_last_error()) >= 0));
}
