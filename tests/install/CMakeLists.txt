add_test(NAME install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check)
set_tests_properties(install PROPERTIES TIMEOUT 900 LABELS install)
