# A stranger's project: it takes Viaduct from a git URL, or else finds an installed one.
cmake_minimum_required(VERSION 3.21)
project(user C CXX)

if(URL)
  include(FetchContent)
  FetchContent_Declare(viaduct GIT_REPOSITORY ${URL} GIT_TAG main)
  FetchContent_MakeAvailable(viaduct)
else()
  find_package(viaduct 0.1 REQUIRED)
endif()

add_executable(in_c ${EXAMPLES}/counter.c)
add_executable(in_cpp every_header.cpp)
target_link_libraries(in_c PRIVATE viaduct::viaduct)
target_link_libraries(in_cpp PRIVATE viaduct::viaduct viaduct::vipl)

enable_testing()
add_test(NAME in_c COMMAND in_c)
add_test(NAME in_cpp COMMAND in_cpp)
add_test(NAME verbs COMMAND viaduct::cli run ibv_devinfo -d viaduct0)
