#include "bench/histogram.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

enum { VALUES = 1024 };

static int ascending(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void quantiles_match_a_sorted_list(void **state)
{
    (void)state;
    static struct histogram histogram;
    uint64_t values[VALUES] = {0, UINT64_MAX};
    uint64_t random = 1;
    for (int i = 0; i < VALUES; i++) {
        random = random * 6364136223846793005U + 1442695040888963407U;
        if (i >= 2)
            values[i] = random >> i % 64;
        histogram_add(&histogram, values[i]);
    }
    qsort(values, VALUES, sizeof *values, ascending);
    for (int i = 0; i < VALUES; i++) {
        uint64_t quantile = histogram_quantile(&histogram, (double)(i + 1) / VALUES);
        assert_true(quantile >= values[i]);
        assert_in_range(quantile - values[i], 0, values[i] < 512 ? 0 : values[i] / 256);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(quantiles_match_a_sorted_list)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
