add_test(NAME docs_links COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${PROJECT_SOURCE_DIR})
set_tests_properties(docs_links PROPERTIES TIMEOUT 120 LABELS docs)
