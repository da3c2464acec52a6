viaduct_add_test(wait)
target_include_directories(test_wait PRIVATE ${PROJECT_SOURCE_DIR}/src)
viaduct_add_test(hash_table)
target_include_directories(test_hash_table PRIVATE ${PROJECT_SOURCE_DIR}/src)
