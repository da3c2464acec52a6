set(check ${CMAKE_CURRENT_SOURCE_DIR}/check)
set(header ${PROJECT_SOURCE_DIR}/include/viaduct.h)

add_test(NAME layers_includes COMMAND ${check} includes ${PROJECT_SOURCE_DIR})
add_test(NAME layers_needs COMMAND ${check} needs $<TARGET_FILE:viaduct>)
add_test(NAME layers_exports COMMAND ${check} exports $<TARGET_FILE:viaduct> ${header})
add_test(NAME layers_header COMMAND ${check} header ${header} $<TARGET_FILE:viaduct>)
add_test(NAME layers_documented COMMAND ${check} documented ${header} ${PROJECT_SOURCE_DIR}/docs/api.md)
add_test(NAME layers_check_can_fail COMMAND ${check}-can-fail)

get_directory_property(tests TESTS)
set_tests_properties(${tests} PROPERTIES TIMEOUT 120 LABELS layers)
