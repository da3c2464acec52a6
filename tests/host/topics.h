/* What Viaduct promises between the processes of one host alone. One file a topic. */
#pragma once

#include "harness.h"

extern const struct test death_tests[], stopping_tests[], garbage_tests[], crowd_tests[], stranger_tests[],
    spinning_tests[], footprint_tests[], group_tests[], destination_tests[], port_tests[];
