# What the build looks for. Whatever is missing is looked for again at the next `make`.
include(CheckCSourceCompiles)
find_package(PkgConfig QUIET)

# viaduct_find(NAME HEADERS header... IF condition NEEDS text [PART text] [LIBRARIES name...] [STATIC]
#              [MODULE name] [FOLDER path])
# makes the target viaduct_NAME, if the headers and libraries are there and the C expression `condition` is true.
# Otherwise the PART is left out; with no PART, that is an error. MODULE, which is pkg-config's name for it, and FOLDER
# only hint at where the headers are.
function(viaduct_find name)
  cmake_parse_arguments(PARSE_ARGV 1 arg STATIC "IF;NEEDS;PART;MODULE;FOLDER" "HEADERS;LIBRARIES")
  if(arg_MODULE AND PKG_CONFIG_FOUND)
    pkg_check_modules(viaduct_hint_${name} QUIET ${arg_MODULE})
  endif()

  set(cached viaduct_has_${name})
  set(folders "")
  set(source "")
  foreach(header IN LISTS arg_HEADERS)
    string(MAKE_C_IDENTIFIER viaduct_folder_of_${header} folder)
    find_path(${folder} ${header} HINTS ${viaduct_hint_${name}_INCLUDE_DIRS} PATHS ${arg_FOLDER})
    list(APPEND cached ${folder})
    if(${folder} AND NOT ${folder} IN_LIST CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES)
      list(APPEND folders ${${folder}})
    endif()
    string(APPEND source "#include <${header}>\n")
  endforeach()

  set(libraries "")
  foreach(library IN LISTS arg_LIBRARIES)
    if(arg_STATIC)
      set(library lib${library}.a)
    endif()
    find_library(viaduct_${library}_file ${library} HINTS ${viaduct_hint_${name}_LIBRARY_DIRS})
    list(APPEND cached viaduct_${library}_file)
    list(APPEND libraries ${viaduct_${library}_file})
  endforeach()

  set(CMAKE_REQUIRED_QUIET ON)
  list(TRANSFORM folders PREPEND -isystem OUTPUT_VARIABLE flags) # searched in the same order as in the build
  set(CMAKE_REQUIRED_DEFINITIONS -D_GNU_SOURCE ${flags})
  check_c_source_compiles("${source}_Static_assert(${arg_IF}, \"\"); int main(void) {}" viaduct_has_${name})
  if(viaduct_has_${name} AND NOT libraries MATCHES NOTFOUND)
    add_library(viaduct_${name} INTERFACE IMPORTED)
    target_include_directories(viaduct_${name} INTERFACE ${folders})
    target_link_libraries(viaduct_${name} INTERFACE ${libraries})
    return()
  endif()

  # A newer copy may turn up in another place.
  foreach(variable IN LISTS cached)
    unset(${variable} CACHE)
  endforeach()
  viaduct_lacks("${arg_NEEDS}" "${arg_PART}")
endfunction()

# Tests and packages must have every part. An error's leading space keeps CMake from breaking the line.
function(viaduct_lacks needs part)
  if(NOT part OR VIADUCT_TESTS OR VIADUCT_STANDALONE)
    set_property(DIRECTORY APPEND_STRING PROPERTY viaduct_errors " Viaduct needs ${needs}.\n")
  else()
    message(NOTICE "Leaving out ${part}, for want of ${needs}.")
  endif()
endfunction()

# viaduct_choose(SOURCES NAME PATTERN) drops one side from the list SOURCES: without_NAME.c if the dependency is there,
# or else the other files that match the pattern.
function(viaduct_choose variable name pattern)
  set(stand_in ${${variable}})
  list(FILTER stand_in INCLUDE REGEX /without_${name}\\.c$)
  list(REMOVE_ITEM ${variable} ${stand_in})
  if(NOT TARGET viaduct_${name})
    list(FILTER ${variable} EXCLUDE REGEX ${pattern})
    list(APPEND ${variable} ${stand_in})
  endif()
  set(${variable} ${${variable}} PARENT_SCOPE)
endfunction()

if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_C_COMPILER_VERSION VERSION_LESS 8)
  viaduct_lacks("gcc 8 or later, not ${CMAKE_C_COMPILER_VERSION}" "")
endif()
viaduct_find(glibc HEADERS features.h IF "__GLIBC_PREREQ(2, 28)" NEEDS "glibc 2.28 or later")
# Its headers carry no version, but this name came with 39.
viaduct_find(rdma MODULE libibverbs HEADERS infiniband/verbs.h rdma/rdma_verbs.h IF IBV_RATE_1200_GBPS
             NEEDS "the headers of rdma-core 39 or later (libibverbs-dev and librdmacm-dev, or rdma-core-devel)")

viaduct_find(openssl MODULE libcrypto HEADERS openssl/evp.h IF "OPENSSL_VERSION_MAJOR >= 3"
             PART "keys and encrypted links to other hosts" NEEDS "OpenSSL 3 or 4 (libssl-dev or openssl-devel)")
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  viaduct_find(ipsec_mb HEADERS intel-ipsec-mb.h IF "IMB_VERSION_NUM >> 16 >= 1"
               PART "faster encryption" NEEDS "intel-ipsec-mb 1.0 or later (libipsec-mb-dev)")
endif()
viaduct_find(libfabric MODULE libfabric HEADERS rdma/fabric.h LIBRARIES fabric
             IF "FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION) >= FI_VERSION(1, 11)"
             PART --fabric NEEDS "libfabric 1.11 or later (libfabric-dev or libfabric-devel)")
viaduct_find(pmix MODULE pmix HEADERS pmix.h IF "PMIX_VERSION_MAJOR >= 2"
             FOLDER /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/pmix2/include
             PART "jobs under mpirun and srun" NEEDS "PMIx 2 or later (libpmix-dev or pmix-devel)")

set(static "")
if(VIADUCT_STANDALONE)
  set(static STATIC)
endif()
viaduct_find(jansson MODULE jansson HEADERS jansson.h LIBRARIES jansson ${static} IF "JANSSON_VERSION_HEX >= 0x020d00"
             PART --json NEEDS "jansson 2.13 or later (libjansson-dev or jansson-devel)")
viaduct_find(ncurses MODULE ncursesw HEADERS curses.h LIBRARIES ncursesw tinfo ${static} IF "NCURSES_VERSION_MAJOR >= 6"
             PART "viaduct top" NEEDS "ncurses 6 (libncurses-dev or ncurses-devel)")

if(VIADUCT_INSTALL)
  find_program(viaduct_help2man help2man)
  if(NOT viaduct_help2man)
    viaduct_lacks(help2man "the command's manual pages")
  endif()
endif()
