#include "topics.h"

int main(int argc, char **argv)
{
    static const struct test *const topics[] = {status_tests, packet_tests, file_tests, wireshark_tests};
    return run_suite(topics, COUNT(topics), argc, argv);
}
