add_compare_tool(ping-pong ping_pong.c compare-common viaduct)
