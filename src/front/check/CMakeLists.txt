add_library(viaduct-check SHARED libc.c)
target_link_libraries(viaduct-check PRIVATE viaduct ${CMAKE_DL_LIBS})
# A sanitizer allocates while it starts, before instrumented code can run. With -O2, tests see the code that ships.
target_compile_options(viaduct-check PRIVATE -fno-sanitize=all -fno-builtin -O2)
