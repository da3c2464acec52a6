viaduct_add_test(handlers SOURCES main.c syncs.c signals.c handlers.c endings.c runners.c LIBRARIES harness)
viaduct_add_variants(handlers VARIANTS no_process_vm one_core)

# viaduct_add_handler_check(LABEL case)
function(viaduct_add_handler_check label case)
  add_test(NAME handlers_${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${PROJECT_BINARY_DIR} ${case})
  set_tests_properties(handlers_${case} PROPERTIES TIMEOUT 300 LABELS ${label})
endfunction()

viaduct_add_handler_check(unit examples)
viaduct_add_handler_check(net network)
viaduct_add_handler_check(net network_loss)
