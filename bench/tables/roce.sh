# shellcheck shell=bash
# RoCE v2 between two hosts, with an MTU of 9000 and so a path MTU of 4096, beside what UDP alone can do.

reference 'raw UDP:stream' 'over jumbo sockets udp-4k'
reference 'raw UDP with GRO' 'over jumbo sockets udp-4k-gro'
work '64 KiB' 64K
row ib_write_bw GB/s 'over jumbo roce perftest_bw ib_write_bw -x 1' 'raw UDP:stream' '>= 0.7x'
row ib_write_bw GB/s 'over jumbo roce perftest_bw ib_write_bw -x 1' 'raw UDP with GRO' -
row ib_send_bw  GB/s 'over jumbo roce perftest_bw ib_send_bw -x 1'  'raw UDP:stream' -
row ib_read_bw  GB/s 'over jumbo roce perftest_bw ib_read_bw -x 1'  'raw UDP:stream' -

reference 'raw UDP:latency' 'over jumbo sockets udp-pingpong'
work '8 B' 8
row ib_send_lat mean_us 'over jumbo roce perftest_mean ib_send_lat -x 1' 'raw UDP:latency' '<= 1.3x'
row ib_write_bw M/s 'over jumbo roce perftest_bw ib_write_bw -x 1' - -
