pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(ncurses REQUIRED IMPORTED_TARGET ncursesw)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_executable(viaduct-cli ${sources})
set_target_properties(viaduct-cli PROPERTIES OUTPUT_NAME viaduct)
target_include_directories(viaduct-cli PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(viaduct-cli PRIVATE viaduct PkgConfig::jansson PkgConfig::ncurses Threads::Threads m)
add_dependencies(viaduct-cli viaduct-verbs) # `run` preloads it
