viaduct_add_test(faults SOURCES main.c rules.c work.c outages.c wire.c LIBRARIES harness)

if(VIADUCT_SANITIZE)
  return()
endif()

pkg_check_modules(rdma REQUIRED IMPORTED_TARGET libibverbs librdmacm)
add_executable(test_fault_calls calls.c)
target_link_libraries(test_fault_calls PRIVATE harness PkgConfig::rdma)
set_target_properties(test_fault_calls PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

foreach(case calls command one_host two_hosts native_two_hosts fabric)
  add_test(NAME faults_${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${PROJECT_BINARY_DIR} ${case})
  set_tests_properties(faults_${case} PROPERTIES TIMEOUT 300 LABELS clients)
endforeach()
