file(GLOB sources CONFIGURE_DEPENDS *.c)
viaduct_add_test(conformance SOURCES ${sources} LIBRARIES harness TIMEOUT 600)
viaduct_add_variants(conformance)
viaduct_add_variants(conformance VARIANTS no_procmap_query PATTERN memory/*)

add_test(NAME conformance_heavy COMMAND test_conformance heavy*)
set_tests_properties(conformance_heavy PROPERTIES TIMEOUT 120 LABELS variants)
