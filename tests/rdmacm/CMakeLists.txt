pkg_check_modules(rdma REQUIRED IMPORTED_TARGET libibverbs librdmacm)

# An ordinary rdma_cm program: it is linked to rdma-core, and knows nothing of Viaduct.
add_executable(test_rdmacm main.c fixture.c addresses.c connections.c datagrams.c lifetimes.c)
target_link_libraries(test_rdmacm PRIVATE PkgConfig::rdma PkgConfig::cmocka Threads::Threads)
set_target_properties(test_rdmacm PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
if(VIADUCT_SANITIZE MATCHES thread)
  target_compile_definitions(test_rdmacm PRIVATE THREAD_SANITIZER)
endif()
add_dependencies(test_rdmacm viaduct-cli)
add_test(NAME rdmacm COMMAND viaduct-cli run $<TARGET_FILE:test_rdmacm>)
set_tests_properties(rdmacm PROPERTIES TIMEOUT 120 LABELS unit)

if(VIADUCT_SANITIZE)
  return()
endif()

foreach(case one_host two_hosts nat ucx multicast)
  add_test(NAME rdmacm_${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/clients ${PROJECT_BINARY_DIR} ${case})
  set_tests_properties(rdmacm_${case} PROPERTIES TIMEOUT 300 LABELS clients)
endforeach()
