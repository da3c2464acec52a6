file(GLOB sources CONFIGURE_DEPENDS *.c *.S files/*.c files/*.S netlink/*.c efa/*.c ../rdmacm/*.c)
add_library(viaduct-verbs SHARED ${sources})
# Only rdma-core's headers are used: this library stands in for its code.
target_link_libraries(viaduct-verbs PRIVATE viaduct viaduct_rdma Threads::Threads ${CMAKE_DL_LIBS})
# Merging the loads of members that were just stored one by one would stall the processor.
target_compile_options(viaduct-verbs PRIVATE $<$<COMPILE_LANGUAGE:C>:-fno-tree-vectorize -fno-tree-slp-vectorize>)
# Sanitizers call getrlimit() while they start, before instrumented code can run.
set_source_files_properties(memlock.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
viaduct_export(viaduct-verbs)
