/* The EFA, seen from a program under `viaduct run --card efa`. An argument is a pattern that picks tests. */
#include "fixture.h"

int main(int argc, char **argv)
{
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return test_hosts() + test_efa_device() + test_srd() > 0;
}
