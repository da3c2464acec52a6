set(check ${CMAKE_CURRENT_SOURCE_DIR}/check)
file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/viaduct/*.h)
list(PREPEND headers ${PROJECT_SOURCE_DIR}/include/viaduct.h)

add_test(NAME layers_includes COMMAND ${check} includes ${PROJECT_SOURCE_DIR})
add_test(NAME layers_calls COMMAND ${check} calls ${PROJECT_BINARY_DIR}/src/CMakeFiles/viaduct_objects.dir
                                   $<TARGET_OBJECTS:viaduct_objects> COMMAND_EXPAND_LISTS)
add_test(NAME layers_needs COMMAND ${check} needs $<TARGET_FILE:viaduct>)
add_test(NAME layers_exports COMMAND ${check} exports $<TARGET_FILE:viaduct> ${headers})
foreach(header IN LISTS headers)
  cmake_path(GET header STEM name)
  add_test(NAME layers_header_${name} COMMAND ${check} header ${header} $<TARGET_FILE:viaduct>)
endforeach()
add_test(NAME layers_manual COMMAND ${check} manual ${headers} ${PROJECT_SOURCE_DIR}/include/vipl.h)
add_test(NAME layers_check_can_fail COMMAND ${check}-can-fail)

get_directory_property(tests TESTS)
set_tests_properties(${tests} PROPERTIES TIMEOUT 120 LABELS layers)
