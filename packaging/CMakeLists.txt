# What `make install` and `make package` deliver. The layout is fixed and every path in it is relative: the command
# finds the libraries in ../lib, and they find each other in their own folder.
include(CMakePackageConfigHelpers)

install(TARGETS viaduct vipl viaduct-cli EXPORT viaduct RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
install(TARGETS viaduct-verbs viaduct-check LIBRARY DESTINATION lib)
if(TARGET viaduct-fabric)
  install(TARGETS viaduct-fabric viaduct-fabric-efa LIBRARY DESTINATION lib)
endif()
set_target_properties(vipl viaduct-verbs viaduct-check PROPERTIES INSTALL_RPATH $ORIGIN)
set_target_properties(viaduct-cli PROPERTIES INSTALL_RPATH $ORIGIN/../lib INSTALL_RPATH_USE_LINK_PATH ON)
# The build directory has the same layout. CMake would otherwise pad run paths, with the current directory.
set_target_properties(vipl viaduct-verbs viaduct-check viaduct-cli PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ DESTINATION include)

install(EXPORT viaduct NAMESPACE viaduct:: FILE viaduct-config.cmake DESTINATION lib/cmake/viaduct)
write_basic_package_version_file(viaduct-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/viaduct-config-version.cmake DESTINATION lib/cmake/viaduct)

function(install_pkg_config name description)
  configure_file(viaduct.pc.in ${name}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.pc DESTINATION lib/pkgconfig)
endfunction()
install_pkg_config(viaduct "An RDMA network card made of software")
install_pkg_config(vipl "The Virtual Interface Provider Library, on Viaduct")

if(viaduct_help2man)
  add_custom_command(OUTPUT man1/viaduct.1 COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/manual $<TARGET_FILE:viaduct-cli> man1
                     DEPENDS viaduct-cli manual viaduct.1.extra)
  add_custom_target(manual-pages ALL DEPENDS man1/viaduct.1)
  install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/man1 DESTINATION share/man)
endif()

file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/*.h)
add_custom_command(OUTPUT man3/viaduct.3
                   COMMAND ${CMAKE_COMMAND} -E rm -rf man3
                   COMMAND ${CMAKE_COMMAND} -E make_directory man3
                   COMMAND awk -v folder=man3 -f ${CMAKE_CURRENT_SOURCE_DIR}/header-pages.awk ${headers}
                   DEPENDS header-pages.awk ${headers} VERBATIM)
add_custom_target(header-pages ALL DEPENDS man3/viaduct.3)
install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/man3 DESTINATION share/man)
install(FILES viaduct.7 DESTINATION share/man/man7)

install(FILES viaduct.bash RENAME viaduct DESTINATION share/bash-completion/completions)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md ${PROJECT_SOURCE_DIR}/LICENSE
        DESTINATION share/doc/viaduct)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs ${PROJECT_SOURCE_DIR}/examples DESTINATION share/doc/viaduct
        PATTERN CMakeLists.txt EXCLUDE)

if(VIADUCT_STANDALONE)
  foreach(package libjansson4 libtinfo6)
    install(FILES /usr/share/doc/${package}/copyright RENAME LICENSE.${package} DESTINATION share/doc/viaduct)
  endforeach()
endif()

set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "RDMA network card made of software")
set(CPACK_PACKAGE_DESCRIPTION "Runs RDMA programs, unmodified, with no hardware, kernel module, daemon or root:
over shared memory on one host, and over encrypted UDP or libfabric between hosts.")
set(CPACK_PACKAGE_CONTACT "The Viaduct project")
set(CPACK_PACKAGE_FILE_NAME viaduct-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
# Not dpkg-shlibdeps, which would make everyone install libfabric.
separate_arguments(flags UNIX_COMMAND "${CMAKE_C_FLAGS}")
execute_process(COMMAND ${CMAKE_C_COMPILER} ${flags} -E -dM -include features.h -x c /dev/null OUTPUT_VARIABLE macros)
string(REGEX MATCH "__GLIBC_MINOR__ ([0-9]+)" _ "${macros}")
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= 2.${CMAKE_MATCH_1})")
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
# Each is loaded, or run, only when it is first needed.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libssl3 | libssl3t64 | libssl4, libdeflate0, binutils")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libipsec-mb1 | libipsec-mb2, libfabric1, libpmix2 | libpmix2t64, perftest")
include(CPack)
