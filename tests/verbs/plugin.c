/* A library that only the test program's RUNPATH leads to. */
__attribute__((visibility("default"))) const int plugin_answer = 42;
