viaduct_add_test(vipl SOURCES main.c fixture.c objects.c connections.c transfers.c failures.c completions.c injected.c
                 names.c hardships.c LIBRARIES vipl viaduct)
if(VIADUCT_SANITIZE)
  target_compile_definitions(test_vipl PRIVATE SANITIZED)
endif()

add_test(NAME vipl_example COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${PROJECT_BINARY_DIR} example)
set_tests_properties(vipl_example PROPERTIES TIMEOUT 120 LABELS unit)

if(VIADUCT_SANITIZE)
  return()
endif()

viaduct_add_variants(vipl VARIANTS one_core)
foreach(case header tools two_hosts)
  add_test(NAME vipl_${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${PROJECT_BINARY_DIR} ${case})
  set_tests_properties(vipl_${case} PROPERTIES TIMEOUT 300 LABELS clients)
endforeach()
