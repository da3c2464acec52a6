viaduct_add_test(bench_histogram SOURCES histogram.c)
target_include_directories(test_bench_histogram PRIVATE ${PROJECT_SOURCE_DIR}/src/cli)

add_library(bench-corrupt MODULE corrupt.c)
target_include_directories(bench-corrupt PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src/cli)
target_link_libraries(bench-corrupt PRIVATE ${CMAKE_DL_LIBS})
# The comparison is no test, but its programs must keep building.
add_dependencies(bench-corrupt compare-tools)

add_test(NAME bench_command
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/command.sh $<TARGET_FILE:viaduct-cli> $<TARGET_FILE:bench-corrupt>)
add_test(NAME bench_compare COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/compare.sh ${PROJECT_SOURCE_DIR}/bench)
add_test(NAME bench_publish COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/publish.sh ${PROJECT_SOURCE_DIR})
add_test(NAME bench_net COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/net.sh ${PROJECT_SOURCE_DIR}/bench ${PROJECT_BINARY_DIR})
set_tests_properties(bench_command bench_compare bench_publish bench_net PROPERTIES TIMEOUT 120 LABELS cli)

if(NOT VIADUCT_SANITIZE)
  add_test(NAME bench_verbs
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/verbs.sh ${PROJECT_SOURCE_DIR}/bench ${PROJECT_BINARY_DIR})
  add_test(NAME bench_sweep
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/sweep.sh ${PROJECT_SOURCE_DIR}/bench ${PROJECT_BINARY_DIR})
  set_tests_properties(bench_verbs bench_sweep PROPERTIES TIMEOUT 120 LABELS cli)
endif()
