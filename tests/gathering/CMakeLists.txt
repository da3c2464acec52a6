viaduct_add_test(gathering LIBRARIES harness)
