# shellcheck shell=bash
# RoCE v2 between two emulated guests, with Viaduct in both and with the kernel's Soft-RoCE in both.

# A measurement outlasts most placements of the CPUs, and a packet takes as long as hundreds of cache lines.
# shellcheck disable=SC2034 # compare reads them
minds_placement=false remark='Both ends ran in guests under emulation, so only the ratios mean anything.'

# beside_rxe WAY METRIC PROBE TARGET
beside_rxe() {
    reference "Soft-RoCE:$3" "emulated guests soft_roce $3"
    row "$1" "$2" "emulated guests roce $3" "Soft-RoCE:$3" "$4"
}

work 'write, 64 KiB' 64K
beside_rxe ib_write_bw MB/s 'perftest_bw ib_write_bw -x 1' '>= 2x'

work 'write rate, 8 B' 8
beside_rxe ib_write_bw k/s 'perftest_bw ib_write_bw -x 1' '>= 2x'

work 'send latency, 8 B' 8
beside_rxe ib_send_lat mean_us 'perftest_mean ib_send_lat -x 1' -
