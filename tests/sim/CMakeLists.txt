add_library(simulator OBJECT carrier.c lonely.c network.c stream.c world.c)
target_link_libraries(simulator PUBLIC viaduct_objects)

add_executable(schedules schedule.c)
set_target_properties(schedules PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_link_libraries(schedules PRIVATE simulator viaduct_objects)
add_test(NAME sim_schedules COMMAND schedules 1 1000)
set_tests_properties(sim_schedules PROPERTIES TIMEOUT 300 LABELS unit)
