# The programs that bench/compare runs. Only the target compare-tools builds them, so only it needs their libraries.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(compare-common OBJECT EXCLUDE_FROM_ALL common.c)
target_include_directories(compare-common PUBLIC .)
add_custom_target(compare-tools)

function(add_compare_tool name source)
  add_executable(compare-${name} EXCLUDE_FROM_ALL ${source})
  set_target_properties(compare-${name} PROPERTIES OUTPUT_NAME ${name})
  target_link_libraries(compare-${name} PRIVATE ${ARGN})
  add_dependencies(compare-tools compare-${name})
endfunction()

add_compare_tool(floors floors.c compare-common viaduct_objects)
add_compare_tool(connections connections.c compare-common rdmacm ibverbs)
add_compare_tool(sockets sockets.c compare-common ssl crypto)
add_compare_tool(fabric fabric.c compare-common fabric)
add_compare_tool(footprint footprint.c compare-common viaduct)
add_compare_tool(verbs verbs.c compare-common ibverbs efa)
add_compare_tool(shapes shapes.c compare-common ibverbs Threads::Threads)
add_compare_tool(memory memory.c compare-common ibverbs)
add_compare_tool(deny ${PROJECT_SOURCE_DIR}/tests/support/deny.c seccomp)

pkg_check_modules(mpi QUIET IMPORTED_TARGET ompi-c)
if(mpi_FOUND)
  add_compare_tool(alltoall alltoall.c compare-common PkgConfig::mpi)
endif()

foreach(name touch stock)
  add_library(compare-${name} MODULE EXCLUDE_FROM_ALL ${name}.c)
  set_target_properties(compare-${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name}
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(compare-${name} PRIVATE ${CMAKE_DL_LIBS})
  add_dependencies(compare-tools compare-${name})
endforeach()

add_subdirectories(*)
