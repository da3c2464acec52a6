#include "topics.h"

int main(int argc, char **argv)
{
    static const struct test *const topics[] = {death_tests,       stopping_tests, garbage_tests,   crowd_tests,
                                                stranger_tests,    spinning_tests, footprint_tests, group_tests,
                                                destination_tests, port_tests};
    return run_suite(topics, COUNT(topics), argc, argv);
}
