# shellcheck shell=bash disable=SC2154 # compare sets the variables
# Two hosts, with an MTU of 1500. Viaduct encrypts unless a row says otherwise; of the peers, only TLS does.

# over_tcp NAME CONDITIONS PROBE...: a reference that tries each probe under each congestion control.
over_tcp() {
    local probe probes=()
    for probe in "${@:3}"; do probes+=("over ${2:+$2,}"{cubic,bbr}" $probe"); done
    reference "$1" "${probes[@]}"
}

# The references that need a word:
#   Nagle           The kernel gathers small messages, as we do. That costs TCP latency.
#   TLS             TLS 1.3 with AES-128-GCM through the peers' OpenSSL, with buffers of 256 KiB at both ends.
#   rxd             Stands in for TCP under loss, whose mean latency is far worse, because a lost ping waits 200 ms.
#   raw UDP         Connected sockets that spin, with nothing acknowledged. The stream is batches of 44 datagrams.
#   UDP and cipher  That stream and our AES-256-GCM in series, 1 / (1/UDP + 1/cipher): the limit of one sending core.
over_tcp 'best peer:rate'      ''        'ucx tcp '{tag_bw,ucp_am_bw} 'libfabric tcp send'
over_tcp 'best peer, Nagle'    ''        'nagle '{'ucx tcp tag_bw','libfabric tcp send'}
over_tcp 'best peer:latency'   ''        'ucx tcp tag_lat'            'libfabric tcp pingpong'
over_tcp 'best peer:send'      ''        'ucx tcp tag_bw'             'libfabric tcp send'
over_tcp 'best peer:write'     ''        'ucx tcp ucp_put_bw'         'libfabric tcp write'
over_tcp 'best peer:read'      ''        'ucx tcp:256k ucp_get'       'libfabric tcp read'
over_tcp 'best peer:loss'      loss      'ucx tcp ucp_put_bw'         'libfabric tcp write'
over_tcp 'best peer:wire'      wire      'ucx tcp ucp_put_bw'         'libfabric tcp write' 'sockets tcp'
over_tcp 'best peer:wire,loss' wire,loss 'ucx tcp ucp_put_bw'         'libfabric tcp write' 'sockets tcp'
over_tcp 'TLS'                 ''        'sockets tls'
over_tcp "the system's TLS"    ''        'system_tls'
reference 'rxd'                'over loss libfabric udp;ofi_rxd pingpong'
reference 'raw UDP:latency'    'over veth sockets udp-pingpong'
reference 'raw UDP:stream'     'over veth sockets udp'
reference 'UDP and cipher'     'over veth series'
reference 'UDP and cipher:wire' 'over wire series'
for condition in 'no loss' 'large buffers'; do
    reference "$condition:native"   'over veth native write throughput'
    reference "$condition:perftest" 'over veth perftest_bw ib_write_bw'
done

work 'send rate, 8 B, one at a time' 8
for peer in 'best peer:rate' 'best peer, Nagle'; do
    row native     M/s 'over veth native send throughput --batch 1' "$peer" '>= 20x'
    row ib_send_bw M/s 'over veth perftest_bw ib_send_bw'           "$peer" '>= 20x'
done

work 'send, 4 KiB' 4K
row native     GB/s 'over veth native send throughput' 'best peer:rate' '>= 5x'
row ib_send_bw GB/s 'over veth perftest_bw ib_send_bw' 'best peer:rate' '>= 5x'

# On a veth, raw UDP is only 1.0 to 1.6x TCP, and we copy once more than it does. Encrypted, the sender's core is in the
# kernel or the cipher nearly all the time.
for op in send write read; do
    native="native $op throughput" perftest="perftest_bw ib_${op}_bw" target=1.1
    [[ $op != write ]] || target=1
    work "$op, 1 MiB, unprotected" 1M
    row native        GB/s "over veth unprotected $native"   "best peer:$op"    '>= 1.1x'
    row "ib_${op}_bw" GB/s "over veth unprotected $perftest" "best peer:$op"    ">= ${target}x"
    row native        GB/s "over veth unprotected $native"   'raw UDP:stream'   -
    work "$op, 1 MiB, encrypted" 1M
    row "ib_${op}_bw" GB/s "over veth $perftest"             "best peer:$op"    '>= 0.65x'
    row native        GB/s "over veth $native"               'UDP and cipher'   '>= 0.8x'
    row "ib_${op}_bw" GB/s "over veth $perftest"             'UDP and cipher'   '>= 0.8x'
    row native        GB/s "over veth $native"               TLS                '>= 1.5x'
    row "ib_${op}_bw" GB/s "over veth $perftest"             TLS                '>= 1.5x'
    row native        GB/s "over veth $native"               "the system's TLS" '>= 1.5x'
done

work 'send latency, 8 B' 8
row native      mean_us 'over veth native send latency'       'raw UDP:latency'   '<= 1.25x'
row native      mean_us 'over veth native send latency'       'best peer:latency' -
row ib_send_lat mean_us 'over veth perftest_mean ib_send_lat' 'raw UDP:latency'   '<= 2x'

# At 12 KiB on a Zen 3, the cipher takes 7 us and the kernel 9. Longer messages leave in parts of 32 KiB, so that the peer
# opens one while we seal the next. Smaller parts gain nothing, since each costs the sender 5 us more.
for size in 12 32 64; do
    work "send latency, $size KiB" ${size}K
    row native      mean_us 'over veth native send latency'       'best peer:latency' '<= 1.25x'
    row ib_send_lat mean_us 'over veth perftest_mean ib_send_lat' 'best peer:latency' '<= 1.25x'
done

work 'write latency, 8 B' 8
row 'ib_write_lat, median' p50_us 'over veth perftest_percentiles ib_write_lat' - '<= 50'
row 'ib_write_lat, P99'    p99_us 'over veth perftest_percentiles ib_write_lat' - -

# We keep our speed, but so does bbr, which does not encrypt.
work 'write, 1 MiB, 1% loss' 1M
row native      GB/s 'over loss native write throughput' 'best peer:loss'   '>= 3x'
row ib_write_bw GB/s 'over loss perftest_bw ib_write_bw' 'best peer:loss'   '>= 3x'
row native      GB/s 'over loss native write throughput' 'no loss:native'   '>= 0.8x'
row ib_write_bw GB/s 'over loss perftest_bw ib_write_bw' 'no loss:perftest' '>= 0.8x'

work 'send latency, 8 B, 1% loss' 8
row native      mean_us 'over loss native send latency'       rxd '<= 0.5x'
row ib_send_lat mean_us 'over loss perftest_mean ib_send_lat' rxd -

# A share counts payload only, so headers keep it under about 95%. A flow that joins starts once the other has the link,
# and ends before it does, so each share is the newcomer's.
work 'bottleneck of 1 Gbit/s' 1M
row native      %link   'over 1gbit flow viaduct'                  - '>= 90'
row resends     %resent 'over 1gbit flow viaduct'                  - '<= 2'
row ib_write_bw %link   'over 1gbit share perftest_bw ib_write_bw' - '>= 90'
for control in cubic bbr; do
    row "native, joining $control" %link "over 1gbit,$control joining tcp viaduct" - '>= 20'
    row "$control, joining native" %link "over 1gbit,$control joining viaduct tcp" - '>= 20'
done

# The time is the kernel's, for each packet. UDP and the cipher in series are already below TCP.
for loss in '' ,loss; do
    work "write, 1 MiB, offloads off${loss:+, 1% loss}" 1M
    row native      GB/s "over wire$loss native write throughput" "best peer:wire$loss" '>= 1x'
    row ib_write_bw GB/s "over wire$loss perftest_bw ib_write_bw" "best peer:wire$loss" '>= 1x'
    [[ $loss ]] || row native GB/s 'over wire native write throughput' 'UDP and cipher:wire' -
done

# stock.c caps the socket buffers as a stock kernel would. --list names these rows anywhere, so that merge keeps them.
work 'write, 1 MiB, buffers of 208 KiB' 1M
if $list || (($(<"/proc/sys/net/core/rmem_max") >= 1 << 20)); then
    row native      GB/s 'over veth stock native write throughput' 'large buffers:native'   '>= 0.7x'
    row ib_write_bw GB/s 'over veth stock perftest_bw ib_write_bw' 'large buffers:perftest' '>= 0.7x'
else
    # shellcheck disable=SC2034 # compare prints it
    remark='Small socket buffers are not compared with large ones, because net.core.rmem_max allows no large ones.'
fi
