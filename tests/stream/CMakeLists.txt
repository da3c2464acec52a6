viaduct_add_test(stream SOURCES main.c fixture.c buffers.c delivery.c life.c media.c peers.c playout.c rogues.c room.c
                                space.c ${PROJECT_SOURCE_DIR}/src/stream/playout.c
                                ${PROJECT_SOURCE_DIR}/src/stream/space.c)
target_include_directories(test_stream PRIVATE ${PROJECT_SOURCE_DIR}/src)
add_dependencies(test_stream viaduct-cli frames)

# viaduct_add_stream_tests(LABEL case...)
function(viaduct_add_stream_tests label)
  foreach(case IN LISTS ARGN)
    add_test(NAME stream_${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${PROJECT_BINARY_DIR} ${case})
    set_tests_properties(stream_${case} PROPERTIES TIMEOUT 300 LABELS ${label})
  endforeach()
endfunction()

viaduct_add_stream_tests(unit thousand_restarts)
viaduct_add_stream_tests(stream example largest network outage moving wrong_key quiet pipe values outputs
                         deaths live ffmpeg terminal)
