add_library(simulator OBJECT carrier.c lonely.c network.c roce_socket.c stream.c trace.c world.c)
target_link_libraries(simulator PUBLIC viaduct_objects)

# One thread runs all the simulated hosts, so there is no race for ThreadSanitizer to find.
if(VIADUCT_SANITIZE MATCHES thread)
  return()
endif()

add_executable(schedules schedule.c)
set_target_properties(schedules PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_link_libraries(schedules PRIVATE simulator viaduct_objects)
add_test(NAME sim_schedules COMMAND schedules 1 1000)
set_tests_properties(sim_schedules PROPERTIES TIMEOUT 300 LABELS unit)
# In these, both ends of an unprotected channel leave their listeners' ports at once.
foreach(seed 313468 430210 440963)
  add_test(NAME sim_schedule_${seed} COMMAND schedules ${seed} 1)
endforeach()

foreach(topic datagrams peers references trust)
  viaduct_add_test(sim_${topic} SOURCES ${topic}.c pair.c LIBRARIES simulator viaduct_objects)
endforeach()
foreach(topic roce roce_calls roce_unreliable srd)
  viaduct_add_test(sim_${topic} SOURCES ${topic}.c LIBRARIES simulator viaduct_objects)
endforeach()
viaduct_add_test(sim_parts SOURCES parts.c LIBRARIES viaduct_objects)

# It moves some 20 GB, which is too much for the sanitizer builds.
viaduct_add_test(sim_paths SOURCES paths.c LIBRARIES simulator viaduct_objects TIMEOUT 300 LABEL variants)
