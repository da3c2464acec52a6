# shellcheck shell=bash
# The sweep's panels, three to a row of the chart. run defines panel. A name starts with its link.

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
