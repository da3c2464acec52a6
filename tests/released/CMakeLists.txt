if(VIADUCT_SANITIZE)
  return()
endif()
foreach(case keys programs run faults debugging observing streams between_hosts)
  add_test(NAME released_${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${PROJECT_BINARY_DIR} ${case})
  set_tests_properties(released_${case} PROPERTIES TIMEOUT 300 LABELS released)
endforeach()

# `check` compiles the programs as a user would. This only tells the linter where their headers are.
file(GLOB programs CONFIGURE_DEPENDS *.c)
add_library(released_programs OBJECT EXCLUDE_FROM_ALL ${programs})
target_link_libraries(released_programs PRIVATE viaduct)
target_compile_options(released_programs PRIVATE -Wno-missing-field-initializers -Wno-sign-conversion)
