add_compare_tool(vipl main.c compare-common vipl viaduct)
target_sources(compare-vipl PRIVATE native.c vipl.c)
# This folder has the tool's name.
set_target_properties(compare-vipl PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} OUTPUT_NAME traffic)
