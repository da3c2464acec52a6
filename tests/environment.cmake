# CTest reads this first. Whoever runs the tests may have a key and settings of their own, which no test must find.
set(ENV{XDG_CONFIG_HOME} /nonexistent)
foreach(setting ADDRESS KEY_FILE UNPROTECTED PEER_TIMEOUT PORTS ADVERTISE DEVICES DEVICE_NAME COUNTERS
                FABRIC EXPLAIN CHECK FAULTS SEED CAPTURE TALLY POISON IGNORE
                STRICT LIBERTY NO_LIBERTY REPORT MPI_DEFAULTS VIPL_STATUS CARD ROCE JOB_STATISTICS)
  unset(ENV{VIADUCT_${setting}})
endforeach()
