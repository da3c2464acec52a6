# shellcheck shell=bash
# RoCE v2 between two emulated guests, with Viaduct in both and with the kernel's Soft-RoCE in both.
#
# Each measurement boots two new guests, with one virtual CPU each, and virtio cards on a bridge with an MTU of 9000. The
# cards cannot send a batch of packets whole, so each packet costs both the same way through the kernel and QEMU, which
# draws the ratios towards 1.

# A measurement outlasts most placements of the CPUs, and a packet takes as long as hundreds of cache lines.
# shellcheck disable=SC2034 # compare reads them
minds_placement=false remark='Two emulated guests ran it, so only the ratio means anything.'

# beside_rxe WAY METRIC PROBE TARGET
beside_rxe() {
    reference Soft-RoCE "emulated guests without_viaduct $3"
    row "$1" "$2" "emulated guests roce $3" Soft-RoCE "$4"
}

work 'write, 64 KiB' 64K
beside_rxe ib_write_bw MB/s 'perftest_bw ib_write_bw -x 1' '>= 2x'

work 'write rate, 8 B' 8
beside_rxe ib_write_bw k/s 'perftest_bw ib_write_bw -x 1' '>= 2x'

# Under emulation a send takes so long that the NIC's thread steps in for the polling program, and the two share the
# guest's one processor.
work 'send latency, 8 B' 8
beside_rxe ib_send_lat mean_us 'perftest_mean ib_send_lat -x 1' -
