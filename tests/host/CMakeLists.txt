viaduct_add_test(host SOURCES main.c death.c stopping.c garbage.c crowds.c strangers.c spinning.c footprint.c
                 groups.c destinations.c ports.c LIBRARIES harness TIMEOUT 600)
target_include_directories(test_host PRIVATE ${PROJECT_SOURCE_DIR}/src)
viaduct_add_variants(host)
viaduct_add_variants(host VARIANTS heavy PATTERN heavy*)
viaduct_add_variants(host VARIANTS valgrind PATTERN spinning/*)

# It replaces malloc(), as the sanitizers do.
if(NOT VIADUCT_SANITIZE)
  pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp)
  viaduct_add_test(fast_path SOURCES fast_path.c ../support/paused_time.c LIBRARIES harness PkgConfig::seccomp
                   LABEL variants)
endif()
