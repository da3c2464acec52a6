# shellcheck shell=bash
# Two hosts, with Viaduct's data on libfabric's tcp provider. The reference is that provider alone, by the faster of its
# sends and writes, under the same congestion control. Under cubic the sender's core is the limit, and we copy once
# more there than the provider alone does.

work 'write, 1 MiB, unprotected' 1M
for control in cubic bbr; do
    reference "tcp provider, $control" "over $control libfabric tcp "{write,send}
    row "native, $control" GB/s "over $control through tcp unprotected native write throughput" \
        "tcp provider, $control" '>= 0.8x'
done
row 'ib_write_bw, cubic' GB/s 'over cubic through tcp unprotected perftest_bw ib_write_bw' 'tcp provider, cubic' '>= 0.8x'

work 'write, 1 MiB, encrypted' 1M
row 'native, cubic' GB/s 'over cubic through tcp native write throughput' 'tcp provider, cubic' -

work 'send latency, 8 B' 8
reference 'tcp provider:latency' 'over cubic libfabric tcp pingpong'
row native mean_us 'over cubic through tcp native send latency' 'tcp provider:latency' -
