if(VIADUCT_SANITIZE)
  return()
endif()
foreach(case stock loss ipv6 sharing taken tools conformance held_packets traffic_class marks slow_wire capture capture_order)
  add_test(NAME roce_${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${PROJECT_BINARY_DIR} ${case})
endforeach()
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64) # as the guest is
  add_test(NAME roce_kernel COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/kernel ${PROJECT_BINARY_DIR})
endif()
get_directory_property(tests TESTS)
set_tests_properties(${tests} PROPERTIES TIMEOUT 600 LABELS clients)
# The kernel lets no user namespace hold packets back, or change them.
set_tests_properties(roce_held_packets roce_marks PROPERTIES LABELS root)
