/* This program does not link libcrypto, and so loading it takes a descriptor. */
#include <errno.h>
#include <sys/resource.h>

#include "link/crypto/crypto.h"
#include "unit.h"

static void a_passing_failure_is_not_remembered(void **state)
{
    (void)state;
    struct rlimit usual;
    const char *reason;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max}), 0);
    int error = crypto_load(&reason);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_int_equal(error, -ELIBACC);
    assert_non_null(strstr(reason, "cannot be loaded"));
    assert_int_equal(crypto_load(&reason), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_passing_failure_is_not_remembered)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
