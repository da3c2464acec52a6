if(VIADUCT_SANITIZE)
  return()
endif()

# Programs of the kinds that `run` has to tell apart.
add_executable(exit_static exit.c)
target_link_options(exit_static PRIVATE -static)
add_executable(exit_static_pie exit.c)
target_link_options(exit_static_pie PRIVATE -static-pie)
set_target_properties(exit_static exit_static_pie PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

foreach(case usage help many_ranks abort_behind_contact tally_out_of_reach
             statuses variables env reach asan paths explanations info keygen network_options devices counters
             supervised signals orphans findings liberties report traffic faults capture allocators mpi_defaults mpi_choices mpi_files)
  add_test(NAME cli_${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${PROJECT_BINARY_DIR} ${case})
  set_tests_properties(cli_${case} PROPERTIES TIMEOUT 120 LABELS cli)
endforeach()
