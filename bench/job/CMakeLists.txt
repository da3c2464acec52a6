set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_compare_tool(job "works.c;job.c" compare-common viaduct)
# Built against the system's Open MPI, and run with version 5, which has the same ABI.
if(mpi_FOUND)
  add_compare_tool(mpi "works.c;mpi.c" compare-common PkgConfig::mpi)
endif()
