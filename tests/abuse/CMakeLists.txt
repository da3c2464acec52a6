set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

if(VIADUCT_SANITIZE)
  return()
endif()

add_executable(test_soak soak_main.c soak_member.c soak_line.c)
target_link_libraries(test_soak PRIVATE harness)
add_test(NAME abuse_soak COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/soak ${PROJECT_BINARY_DIR} 4)
set_tests_properties(abuse_soak PROPERTIES TIMEOUT 600 LABELS abuse)
