# shellcheck shell=bash
# The sweep's panels. run defines panel. A name starts with its link.
#
# driver.c times every way, in two new pinned processes for each point. It posts signalled requests one at a time, keeps
# up to 256 of them or 8 MiB outstanding, and polls at both ends. The target is cleared before the runs, and checked after.
#   latency     One request at a time. For a send it is a ping-pong, and the figure is half the round trip.
#   unaligned   The source starts 1 byte into a page, and the target 3.
#   cold        Messages take turns through 64 MiB or more at each end.
#   both        Both ends post at once, and the figure is the sum.
#   16 pieces   The local buffer, and a send's receive, are 16 pieces with gaps between them.
#   by qps      Requests go round that many queue pairs, which share their receives. They cannot share a packet.
#   by threads  That many threads post through one NIC, each on a queue pair of its own. They share their end's CPU.
#
# A way has no figure for what it cannot do. A stream hands each frame to a thread of its own, which takes about 5 us, so
# it is behind at small sizes. To add a way, implement way.h.

all=(1 8 33 64 65 257 1K 2049 4K 4097 8K 12345 32K 32769 64K 256K 1M 1048577 4M 16M 64M 1G)
few=(16 257 1K 4K 12345 64K 1M 16M)

for op in send write read; do panel "host: $op" "$op %" "${all[@]}"; done
for op in send write read; do panel "host: $op, latency" "$op % latency" 8 33 65 "${few[@]:1}"; done
for shape in unaligned cold both; do
    for op in send write read; do panel "host: $op, $shape" "$op % $shape" "${few[@]}"; done
done
for op in send write read; do panel "host: $op, 16 pieces" "$op % pieces=16" "${few[@]}"; done
for count in qps threads; do
    places=(1 2 10 100 1000)
    [[ $count == qps ]] || places=(1 2 4 8)
    panel "host: send 8 B, by $count" "send 8 $count=%" "${places[@]}"
    panel "host: write 64 KiB, by $count" "write 65536 $count=%" "${places[@]}"
    panel "host: add, by $count" "add 8 $count=%" "${places[@]}"
done
for op in send write read; do panel "net: $op" "$op %" "${few[@]}" 256M; done
panel 'net: send, latency' 'send % latency' "${few[@]}"
panel 'net: send, both' 'send % both' "${few[@]}"
panel 'net: send 8 B, by qps' 'send 8 qps=%' 1 2 10 100
