# shellcheck shell=bash
# The same programs on Viaduct and on the kernel's Soft-RoCE, both in one emulated guest. Emulation slows some
# instructions more than others, so the ratios are only a guide to those on real processors.

# shellcheck disable=SC2034 # compare reads them
in_guest=true remark='One emulated guest ran it, so only the ratio means anything.'

# beside_rxe WAY METRIC PROBE TARGET
beside_rxe() {
    reference Soft-RoCE "emulated without_viaduct $3"
    row "$1" "$2" "emulated $3" Soft-RoCE "$4"
}

work 'write, 1 MiB' 1M
beside_rxe ib_write_bw GB/s 'perftest_bw ib_write_bw' '>= 2x'

work 'read, 64 KiB' 64K
beside_rxe ib_read_bw GB/s 'perftest_bw ib_read_bw' '>= 2x'

work 'send rate, 8 B' 8
beside_rxe ib_send_bw M/s 'perftest_bw ib_send_bw' '>= 2x'

work 'send latency, 8 B' 8
beside_rxe ib_send_lat mean_us 'perftest_mean ib_send_lat' '<= 0.5x'

work 'a server in epoll, 64 B' 64
beside_rxe '1 connection'   k/s 'server verbs'                '>= 2x'
beside_rxe '50 connections' k/s 'server verbs connections=50' '>= 2x'

# Most of this work is copying, which emulation makes slow for both.
work 'a server in epoll, 64 KiB' 64K
beside_rxe '8 connections' k/s 'server verbs connections=8' '>= 2x'
