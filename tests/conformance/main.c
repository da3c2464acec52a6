#include "topics.h"

int main(int argc, char **argv)
{
    static const struct test *const topics[] = {transfer_tests, request_tests, atomic_tests, fault_tests};
    return run_suite(topics, COUNT(topics), argc, argv);
}
