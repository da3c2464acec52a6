foreach(example counter event_loop peer_to_peer remote_write)
  add_test(NAME example_${example} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${PROJECT_BINARY_DIR}/examples ${example})
  set_tests_properties(example_${example} PROPERTIES TIMEOUT 120 LABELS unit)
endforeach()
