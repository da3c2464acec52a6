file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
viaduct_choose(sources jansson "/json/[^/]*$")
viaduct_choose(sources ncurses "/stat/top\\.c$")
add_executable(viaduct-cli ${sources})
set_target_properties(viaduct-cli PROPERTIES OUTPUT_NAME viaduct EXPORT_NAME cli)
add_executable(viaduct::cli ALIAS viaduct-cli)
target_include_directories(viaduct-cli PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(viaduct-cli PRIVATE $<TARGET_NAME_IF_EXISTS:viaduct_jansson>
                      $<TARGET_NAME_IF_EXISTS:viaduct_ncurses> viaduct Threads::Threads m ${CMAKE_DL_LIBS})
add_dependencies(viaduct-cli viaduct-verbs viaduct-check) # `run` preloads them
