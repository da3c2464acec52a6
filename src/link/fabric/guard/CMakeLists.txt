function(add_guard name)
  add_library(${name} MODULE guard.c descriptors.c ${ARGN})
  # No run path: $LD_LIBRARY_PATH and the system choose which libfabric this is.
  set_target_properties(${name} PROPERTIES SKIP_BUILD_RPATH ON)
  target_link_libraries(${name} PRIVATE viaduct_libfabric Threads::Threads ${CMAKE_DL_LIBS})
  # A process has room for only one copy of a sanitizer's runtime.
  target_compile_options(${name} PRIVATE -fno-sanitize=all)
  target_link_options(${name} PRIVATE -fno-sanitize=all)
  add_dependencies(viaduct ${name})
endfunction()

add_guard(viaduct-fabric)
add_guard(viaduct-fabric-efa emulated.c)
