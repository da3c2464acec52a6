# The scenarios look inside the job, to break its connections and to watch its backlog.
add_executable(job_scenarios main.c collectives.c deaths.c event_loop.c exchanges.c messages.c pressure.c survivors.c
                             together.c)
target_link_libraries(job_scenarios PRIVATE viaduct_objects)
foreach(program leaves_at_exit outlives_a_rank)
  add_executable(${program} ${program}.c)
  target_link_libraries(${program} PRIVATE viaduct)
endforeach()
set_target_properties(job_scenarios leaves_at_exit outlives_a_rank
                      PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
add_dependencies(job_scenarios viaduct-cli jacobi sample_sort)

function(add_job_tests label)
  foreach(case IN LISTS ARGN)
    add_test(NAME job_${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${PROJECT_BINARY_DIR} ${case})
    set_tests_properties(job_${case} PROPERTIES TIMEOUT 300 LABELS ${label})
  endforeach()
endfunction()

add_job_tests(unit messages pressure together collectives deaths survivors event_loop)
add_job_tests(job hangs launcher endings jacobi sizes faults mpirun two_hosts roce)
