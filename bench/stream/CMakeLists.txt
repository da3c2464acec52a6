add_compare_tool(video video.c compare-common viaduct Threads::Threads)
