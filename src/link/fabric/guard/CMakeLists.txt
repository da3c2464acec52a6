add_library(viaduct-fabric MODULE guard.c descriptors.c)
target_include_directories(viaduct-fabric SYSTEM PRIVATE ${loaded_INCLUDE_DIRS})
# No run path: $LD_LIBRARY_PATH and the system choose which libfabric this is.
set_target_properties(viaduct-fabric PROPERTIES SKIP_BUILD_RPATH ON)
pkg_check_modules(libfabric REQUIRED IMPORTED_TARGET libfabric)
target_link_libraries(viaduct-fabric PRIVATE PkgConfig::libfabric)
# A process has room for only one copy of a sanitizer's runtime.
target_compile_options(viaduct-fabric PRIVATE -fno-sanitize=all)
target_link_options(viaduct-fabric PRIVATE -fno-sanitize=all)
add_dependencies(viaduct viaduct-fabric)
