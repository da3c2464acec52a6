pkg_check_modules(rdma REQUIRED IMPORTED_TARGET libibverbs)

add_executable(test_files files.c)
target_link_libraries(test_files PRIVATE PkgConfig::rdma PkgConfig::cmocka Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(test_files PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
add_dependencies(test_files viaduct-cli)
add_test(NAME files COMMAND viaduct-cli run --devices 2 $<TARGET_FILE:test_files>)
set_tests_properties(files PROPERTIES TIMEOUT 120 LABELS unit ENVIRONMENT XDG_RUNTIME_DIR=${CMAKE_CURRENT_BINARY_DIR})

if(VIADUCT_SANITIZE)
  return()
endif()

foreach(case shell python cxx hidden store bystanders)
  add_test(NAME files_${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-files ${PROJECT_BINARY_DIR} ${case})
  set_tests_properties(files_${case} PROPERTIES TIMEOUT 120 LABELS clients)
endforeach()

pkg_check_modules(mpi REQUIRED IMPORTED_TARGET ompi-c)
add_executable(collectives collectives.c)
target_link_libraries(collectives PRIVATE PkgConfig::mpi)
set_target_properties(collectives PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

foreach(case qperf fio libfabric ucx mpi_ucx mpi_libfabric)
  foreach(hosts one_host two_hosts)
    add_test(NAME ${case}_${hosts} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${PROJECT_BINARY_DIR} ${case} ${hosts})
    set_tests_properties(${case}_${hosts} PROPERTIES TIMEOUT 300 LABELS clients)
  endforeach()
endforeach()
