pkg_check_modules(rdma REQUIRED IMPORTED_TARGET libibverbs libefa)

# An ordinary program for EFA, which `check` runs on a private network.
add_executable(test_efa main.c fixture.c device.c srd.c hosts.c ../verbs/fixture.c ../devices/hosts.c)
target_link_libraries(test_efa PRIVATE PkgConfig::rdma rdmacm PkgConfig::cmocka Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(test_efa PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
add_dependencies(test_efa viaduct-cli)

# add_efa_tests(LABEL one_host|two_hosts case...)
function(add_efa_tests label hosts)
  foreach(case IN LISTS ARGN)
    add_test(NAME efa_${case}_${hosts} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${PROJECT_BINARY_DIR} ${case} ${hosts})
    set_tests_properties(efa_${case}_${hosts} PROPERTIES TIMEOUT 300 LABELS ${label})
  endforeach()
endfunction()

add_efa_tests(unit one_host suite)
add_efa_tests(unit two_hosts suite)
if(NOT VIADUCT_SANITIZE)
  add_efa_tests(clients one_host libfabric perftest mpi checked rdma_core order tools)
  add_efa_tests(clients two_hosts libfabric perftest mpi carrier)
endif()
