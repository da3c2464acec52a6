# shellcheck shell=bash
# RoCE v2 between two hosts, with an MTU of 9000 and so a path MTU of 4096, beside what UDP alone can do.

# Raw UDP sends the same GSO batches of packets, and receives them one by one, or whole with GRO. We take them whole, and
# also copy each payload at both ends and compute its checksum.
reference 'raw UDP'          'over jumbo sockets udp-4k'
reference 'raw UDP with GRO' 'over jumbo sockets udp-4k-gro'
for size in '64 K' '1 M'; do
    work "${size}iB" "${size/ /}"
    row ib_write_bw GB/s 'over jumbo roce perftest_bw ib_write_bw -x 1' 'raw UDP' '>= 0.7x'
    row ib_write_bw GB/s 'over jumbo roce perftest_bw ib_write_bw -x 1' 'raw UDP with GRO' -
    row ib_send_bw  GB/s 'over jumbo roce perftest_bw ib_send_bw -x 1'  'raw UDP' -
    row ib_read_bw  GB/s 'over jumbo roce perftest_bw ib_read_bw -x 1'  'raw UDP' -
done

# Each of our messages travels with an acknowledgement, from a socket that cannot be connected.
reference 'raw UDP' 'over jumbo sockets udp-pingpong'
work '8 B' 8
row ib_send_lat mean_us 'over jumbo roce perftest_mean ib_send_lat -x 1' 'raw UDP' '<= 1.3x'
row ib_write_bw M/s     'over jumbo roce perftest_bw ib_write_bw -x 1'   - -
