file(GLOB sources CONFIGURE_DEPENDS *.c)
viaduct_add_test(conformance SOURCES ${sources} LIBRARIES harness TIMEOUT 600)
