pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)

file(GLOB sources CONFIGURE_DEPENDS *.c bench/*.c ping/*.c)
add_executable(viaduct-cli ${sources})
set_target_properties(viaduct-cli PROPERTIES OUTPUT_NAME viaduct)
target_include_directories(viaduct-cli PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(viaduct-cli PRIVATE viaduct PkgConfig::jansson Threads::Threads m)
add_dependencies(viaduct-cli viaduct-verbs) # `run` preloads it
