add_test(NAME docs_links COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/links ${PROJECT_SOURCE_DIR})
add_test(NAME docs_examples_can_fail COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/examples-can-fail ${PROJECT_BINARY_DIR})

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/*.md ${PROJECT_SOURCE_DIR}/docs/*.md)
foreach(page IN LISTS pages)
  cmake_path(GET page STEM name)
  add_test(NAME docs_examples_${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/examples ${PROJECT_BINARY_DIR} ${page})
endforeach()

get_directory_property(tests TESTS)
set_tests_properties(${tests} PROPERTIES TIMEOUT 300 LABELS docs)
