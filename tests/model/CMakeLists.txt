foreach(model ring handlers)
  add_test(NAME model_${model} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${model})
  set_tests_properties(model_${model} PROPERTIES TIMEOUT 300 LABELS model)
endforeach()
