# shellcheck shell=bash
# What `viaduct run --check` costs, against the same program without it.

# checked_row TITLE SIZE METRIC TARGET PROBE PROGRAM...
checked_row() {
    reference unchecked "${*:5}"
    work "$1" "$2"
    row --check "$3" "$5 --check ${*:6}" unchecked "$4"
}

checked_row 'send latency, 8 B'              8  mean_us '<= 5x'   perftest_mean ib_send_lat
# A checked NIC allows no direct access, so each write has to wake the target's NIC thread. Both cores are spinning
# meanwhile, so that thread also has to wait for one.
checked_row 'write latency, 8 B'             8  mean_us '<= 5x'   perftest_mean ib_write_lat
checked_row 'send rate, 8 B'                 8  M/s     '>= 0.2x' perftest_bw ib_send_bw
checked_row 'send rate, 8 B, batches of 32'  8  M/s     '>= 0.2x' perftest_bw ib_send_bw -l 32 -Q 32
checked_row 'write rate, 8 B, batches of 32' 8  M/s     '>= 0.2x' perftest_bw ib_write_bw -l 32 -Q 32
checked_row 'send bandwidth, 4 KiB'          4K GB/s    '>= 0.2x' perftest_bw ib_send_bw
checked_row 'write bandwidth, 1 MiB'         1M GB/s    '>= 0.2x' perftest_bw ib_write_bw
