#include "combine.h"

#include <string.h>

/* The vectors are spelt out, since the library is built without the vectorizer. */
enum { VECTOR_BYTES = 16 };

#define COMBINE_VECTORS(type, expression)                                                                              \
    for (size_t at = 0; at < bytes; at += VECTOR_BYTES) {                                                              \
        __typeof__(type) __attribute__((vector_size(VECTOR_BYTES))) a, b;                                              \
                                                                                                                       \
        memcpy(&a, left + at, VECTOR_BYTES);                                                                           \
        memcpy(&b, right + at, VECTOR_BYTES);                                                                          \
        a = (expression);                                                                                              \
        memcpy(result + at, &a, VECTOR_BYTES);                                                                         \
    }

/* The elements of `b` where the mask has ones, and otherwise those of `a`. */
#define B_WHERE(mask) ((__typeof__(a))(((__typeof__(mask))b & (mask)) | ((__typeof__(mask))a & ~(mask))))

/* Signed sums are made as unsigned ones, which wrap. Only a NaN differs from itself, and it always wins. */
#define COMBINE_AS(type, sum_type)                                                                                     \
    if (reduction.op == VIA_JOB_SUM)                                                                                   \
        COMBINE_VECTORS(sum_type, a + b)                                                                               \
    else if (reduction.op == VIA_JOB_MIN)                                                                              \
        COMBINE_VECTORS(type, B_WHERE((b < a) | (b != b)))                                                             \
    else                                                                                                               \
        COMBINE_VECTORS(type, B_WHERE((b > a) | (b != b)))

size_t type_bytes(enum via_job_type type)
{
    static const size_t bytes[] = {[VIA_JOB_INT32] = 4, [VIA_JOB_UINT32] = 4, [VIA_JOB_FLOAT] = 4,
                                   [VIA_JOB_INT64] = 8, [VIA_JOB_UINT64] = 8, [VIA_JOB_DOUBLE] = 8};

    return (size_t)type < sizeof bytes / sizeof *bytes ? bytes[type] : 0;
}

static void combine_vectors(struct reduction reduction, uint8_t *result, const uint8_t *left, const uint8_t *right,
                            size_t bytes)
{
    switch (reduction.type) {
    case VIA_JOB_INT32:
        COMBINE_AS(int32_t, uint32_t)
        break;
    case VIA_JOB_UINT32:
        COMBINE_AS(uint32_t, uint32_t)
        break;
    case VIA_JOB_INT64:
        COMBINE_AS(int64_t, uint64_t)
        break;
    case VIA_JOB_UINT64:
        COMBINE_AS(uint64_t, uint64_t)
        break;
    case VIA_JOB_FLOAT:
        COMBINE_AS(float, float)
        break;
    case VIA_JOB_DOUBLE:
        COMBINE_AS(double, double)
        break;
    }
}

void combine(struct reduction reduction, uint8_t *result, const uint8_t *left, const uint8_t *right, size_t bytes)
{
    size_t tail = bytes % VECTOR_BYTES, body = bytes - tail;
    uint8_t last_left[VECTOR_BYTES] = {0}, last_right[VECTOR_BYTES] = {0};

    combine_vectors(reduction, result, left, right, body);
    if (!tail)
        return;
    memcpy(last_left, left + body, tail);
    memcpy(last_right, right + body, tail);
    combine_vectors(reduction, last_left, last_left, last_right, VECTOR_BYTES);
    memcpy(result + body, last_left, tail);
}
