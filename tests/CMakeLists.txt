pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

# Every test has one label: `unit` tests run in the sanitizer builds too, and all others in the plain build alone.
#
# viaduct_add_test(NAME [SOURCES file...] [LIBRARIES target...] [TIMEOUT seconds] [LABEL label])
# builds the cmocka program test_NAME, and runs it as the test NAME. Defaults: NAME.c, viaduct, 120 and unit.
function(viaduct_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "TIMEOUT;LABEL" "SOURCES;LIBRARIES")
  if(NOT test_SOURCES)
    set(test_SOURCES ${name}.c)
  endif()
  if(NOT test_LIBRARIES)
    set(test_LIBRARIES viaduct)
  endif()
  if(NOT test_TIMEOUT)
    set(test_TIMEOUT 120)
  endif()
  if(NOT test_LABEL)
    set(test_LABEL unit)
  endif()
  add_executable(test_${name} ${test_SOURCES})
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  target_link_libraries(test_${name} PRIVATE ${test_LIBRARIES} PkgConfig::cmocka Threads::Threads)
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT ${test_TIMEOUT} LABELS ${test_LABEL})
endfunction()

# viaduct_add_variants(NAME [VARIANTS variant...] [PATTERN pattern])
# runs test_NAME again through support/variant. The default is every variant that all tests must pass.
function(viaduct_add_variants name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "PATTERN" "VARIANTS")
  if(NOT test_VARIANTS)
    set(test_VARIANTS no_process_vm small_memlock one_core only_loopback)
  endif()
  foreach(variant IN LISTS test_VARIANTS)
    add_test(NAME ${name}_${variant}
             COMMAND ${PROJECT_SOURCE_DIR}/tests/support/variant ${variant} $<TARGET_FILE:test_${name}> ${test_PATTERN})
    set_tests_properties(${name}_${variant} PROPERTIES TIMEOUT 600 LABELS variants
                         ENVIRONMENT "PATH=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}:$ENV{PATH}")
  endforeach()
endfunction()

set_property(DIRECTORY PROPERTY TEST_INCLUDE_FILES ${CMAKE_CURRENT_SOURCE_DIR}/environment.cmake)

add_subdirectories(*)
