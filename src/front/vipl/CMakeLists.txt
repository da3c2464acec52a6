file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(vipl SHARED ${sources})
add_library(viaduct::vipl ALIAS vipl)
target_include_directories(vipl PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(vipl PRIVATE viaduct Threads::Threads ${CMAKE_DL_LIBS})
# Merging the loads of members that were just stored one by one would stall the processor.
target_compile_options(vipl PRIVATE -fno-tree-vectorize -fno-tree-slp-vectorize)
set_target_properties(vipl PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
viaduct_export(vipl)

configure_file(vipl.pc.in ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/pkgconfig/vipl.pc @ONLY)
