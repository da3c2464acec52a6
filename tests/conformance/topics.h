/* The conformance suite: what include/viaduct.h promises, over any link. One file a topic. */
#ifndef VIADUCT_CONFORMANCE_TOPICS_H
#define VIADUCT_CONFORMANCE_TOPICS_H

#include "harness.h"

extern const struct test transfer_tests[], request_tests[], atomic_tests[], fault_tests[];

#endif
