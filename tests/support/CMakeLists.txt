pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp)

add_executable(deny deny.c)
target_link_libraries(deny PRIVATE PkgConfig::seccomp)
