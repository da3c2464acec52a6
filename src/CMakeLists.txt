file(GLOB_RECURSE sources CONFIGURE_DEPENDS base/*.c umem/*.c umem/*.S link/*.c device/*.c transport/*.c engine/*.c cm/*.c
     handler/*.c tools/*.c nic/*.c job/*.c stream/*.c)
list(FILTER sources EXCLUDE REGEX /link/fabric/guard/)
viaduct_choose(sources openssl "/link/crypto/(cipher|libcrypto|primitives)\\.c$")
viaduct_choose(sources libfabric "/link/fabric/[^/]*$")
viaduct_choose(sources pmix "/job/pmix[^/]*$")

# Tests of the insides link these objects; everything else links the shared library.
add_library(viaduct_objects OBJECT ${sources})
target_include_directories(viaduct_objects PUBLIC ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
# Only their headers are used here: the libraries are loaded when a program first needs them.
foreach(loaded viaduct_openssl viaduct_ipsec_mb viaduct_libfabric viaduct_pmix)
  if(TARGET ${loaded})
    target_include_directories(viaduct_objects SYSTEM PRIVATE $<TARGET_PROPERTY:${loaded},INTERFACE_INCLUDE_DIRECTORIES>)
  endif()
endforeach()
if(TARGET viaduct_ipsec_mb)
  set_source_files_properties(link/crypto/cipher.c PROPERTIES COMPILE_DEFINITIONS HAVE_IPSEC_MB)
endif()
target_link_libraries(viaduct_objects PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
# The vectorizer merges the narrow loads that the fast path keeps apart; see copy_pieces().
target_compile_options(viaduct_objects PRIVATE $<$<COMPILE_LANGUAGE:C>:-fno-tree-vectorize -fno-tree-slp-vectorize>)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_compile_options(viaduct_objects PRIVATE -mprfchw) # a no-op on processors that lack it
  # In cold code, GCC would clear each of a tap's events with `rep stos`, which is a third of the checker's time.
  target_compile_options(viaduct_objects PRIVATE $<$<C_COMPILER_ID:GNU>:-mstringop-strategy=libcall>)
endif()

add_subdirectory(hooks)

add_library(viaduct SHARED $<TARGET_OBJECTS:viaduct_objects>)
add_library(viaduct::viaduct ALIAS viaduct)
target_include_directories(viaduct PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(viaduct PUBLIC $<BUILD_INTERFACE:Threads::Threads> PRIVATE ${CMAKE_DL_LIBS})
# The number goes up when programs have to be recompiled, so that the loader refuses the old ones.
set_target_properties(viaduct PROPERTIES VERSION 1.${PROJECT_VERSION} SOVERSION 1)
viaduct_export(viaduct)
# Jobs and streams call the API without a detour through the symbol table. Hooks must be looked up as libc's names are.
file(CONFIGURE OUTPUT hooks.list CONTENT "{ [!v]*; };\n")
target_link_options(viaduct PRIVATE LINKER:-Bsymbolic-functions LINKER:--dynamic-list=${CMAKE_CURRENT_BINARY_DIR}/hooks.list)

if(TARGET viaduct_libfabric)
  add_subdirectories(link/fabric/*)
endif()
