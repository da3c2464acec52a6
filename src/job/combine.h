/* The arithmetic of an all-reduce. */
#pragma once

#include <viaduct/job.h>

struct reduction {
    enum via_job_type type;
    enum via_job_op op;
};

/* 0 for a type that there is not. */
size_t type_bytes(enum via_job_type type);
/* Element by element. `result` may be either operand, and none needs to be aligned. */
void combine(struct reduction reduction, uint8_t *result, const uint8_t *left, const uint8_t *right, size_t bytes);
