add_library(sweep-driver OBJECT EXCLUDE_FROM_ALL driver.c buffers.c)
target_link_libraries(sweep-driver PUBLIC compare-common Threads::Threads)

function(add_way name)
  add_compare_tool(sweep-${name} ${name}.c sweep-driver compare-common ${ARGN})
endfunction()

add_way(native viaduct)
add_way(verbs ibverbs)
add_way(ucx ucp ucs)
add_way(libfabric fabric)
add_way(vipl vipl)
add_way(job viaduct)
add_way(stream viaduct)
