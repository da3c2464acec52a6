/* test_vipl [PATTERN] runs the tests whose names match. */
#include "fixture.h"

int main(int count, char **arguments)
{
    static const struct test *const topics[] = {object_tests,     connection_tests, transfer_tests, failure_tests,
                                                completion_tests, injected_tests,   name_tests,     hardship_tests};
    static struct CMUnitTest tests[128];
    size_t total = 0;

    setenv("CMOCKA_TEST_ABORT", "1", 1);
    unsetenv("VIADUCT_VIPL_STATUS");
    if (!on_two_hosts()) { /* no key, and so no network */
        setenv("XDG_CONFIG_HOME", "/nonexistent", 1);
        unsetenv("VIADUCT_KEY_FILE");
    }
    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    for (size_t i = 0; i < COUNT(topics); i++)
        for (const struct test *test = topics[i]; test->name; test++)
            tests[total++] = (struct CMUnitTest){test->name, test_run, .initial_state = (void *)test};
    return _cmocka_run_group_tests("vipl", tests, total, NULL, NULL);
}
