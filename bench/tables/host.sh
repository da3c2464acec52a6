# shellcheck shell=bash
# Two processes on one host. compare defines reference, work and row; probes.sh defines the probes.

# The peers' targets poll throughout. libfabric has no bandwidth test of its own, so fabric.c is one.
#   default        The transports that UCX and libfabric choose. They copy once, in the kernel.
#   tuned          Without process_vm_*. They then copy twice through a ring, on two cores, as we do.
#   tuned further  With segments of 32 KiB too, which is the fastest setting of UCX that we found.
#   cache line     A counter that two processes bounce through shared memory.
#   memcpy         One copy of 1 MiB on one core.
reference 'default:send'  'ucx all tag_bw'     'ucx all ucp_am_bw' 'libfabric shm send'
reference 'default:write' 'ucx all ucp_put_bw' 'libfabric shm write'
reference 'default:read'  'ucx all ucp_get'    'libfabric shm read'
reference 'tuned:send'    'ucx posix '{tag_bw,'ucp_am_bw',stream_bw} 'libfabric shm-ring send'
reference 'tuned:write'   'ucx posix ucp_put_bw' 'libfabric shm-ring write'
reference 'tuned:read'    'ucx posix ucp_get'    'libfabric shm-ring read'
reference 'tuned further:send'  'ucx posix:32k tag_bw'
reference 'tuned further:write' 'ucx posix:32k ucp_put_bw'
reference 'tuned further:read'  'ucx posix:32k ucp_get'
reference 'best peer:rate'    'ucx '{all,posix}' '{tag_bw,ucp_am_bw} 'libfabric shm send'
reference 'best peer:latency' 'ucx '{all,posix}' '{tag_lat,ucp_am_lat} 'libfabric shm pingpong'
reference 'cache line' 'floor line'
reference 'memcpy'     'floor copy'

for size in '64 K' '1 M' '64 M'; do
    for op in send write read; do
        work "$op, ${size}iB" "${size/ /}"
        row native        GB/s "native $op throughput"   "default:$op" '>= 2x'
        row native        GB/s "native $op throughput"   "tuned:$op"   '>= 1x'
        row native        GB/s "native $op throughput"   "tuned further:$op" -
        row "ib_${op}_bw" GB/s "perftest_bw ib_${op}_bw" "default:$op" '>= 2x'
        row "ib_${op}_bw" GB/s "perftest_bw ib_${op}_bw" "tuned:$op"   '>= 1x'
    done
done

# Between cores that share a cache, these sends and the short ones are bound by instructions, not by cache lines. We do
# better against the peers between cores that share none.
work 'send, 4 KiB' 4K
row native     GB/s 'native send throughput' 'best peer:rate' '>= 1.3x'
row ib_send_bw GB/s 'perftest_bw ib_send_bw' 'best peer:rate' '>= 1.1x'

work 'send rate, 8 B' 8
row native                  M/s 'native send throughput'           'best peer:rate' '>= 2x'
row 'native, one at a time' M/s 'native send throughput --batch 1' 'best peer:rate' -
row 'ib_send_bw -l 32'      M/s 'perftest_bw ib_send_bw -l 32'     'best peer:rate' '>= 1.5x'

# UCX is near the cache line's limit. We also check keys, use up a receive, and acknowledge, in about 1,600 instructions
# a message. ib_send_lat adds its own clock reading and reposting.
work 'send latency, 8 B' 8
row native      mean_us 'native send latency'       'best peer:latency' '<= 1.1x'
row native      mean_us 'native send latency'       'cache line'        '<= 1.2x'
row ib_send_lat mean_us 'perftest_mean ib_send_lat' 'best peer:latency' '<= 1.3x'

for size in 33 65; do
    work "send latency, $size B" $size
    row native      mean_us 'native send latency'       'best peer:latency' '<= 1.11x'
    row ib_send_lat mean_us 'perftest_mean ib_send_lat' 'best peer:latency' '<= 1.11x'
done

# With short writes, both ends can fall into step, each still polling for its own completion when the other's write
# comes. Out of step, a write is a direct copy, which takes about 2.5 us. Where process_vm_* is refused, it wakes the
# NIC's thread instead, which takes 6 to 35 us.
work 'write latency, 8 B' 8
row 'ib_write_lat, median' p50_us 'perftest_percentiles ib_write_lat' - '<= 2.5'
row 'ib_write_lat, P99'    p99_us 'perftest_percentiles ib_write_lat' - -

work 'write latency, 64 KiB' 64K
row 'ib_write_lat, median' p50_us 'perftest_percentiles ib_write_lat' - -

work 'write latency, 8 B, process_vm refused' 8
row 'ib_write_lat, median' p50_us 'refused perftest_percentiles ib_write_lat' - '<= 40'
row 'ib_write_lat, P99'    p99_us 'refused perftest_percentiles ib_write_lat' - -

work 'write to via_alloc, 1 MiB' 1M
row native GB/s 'native write throughput --memory via_alloc' memcpy '>= 0.9x'

work 'write to via_alloc, 8 B' 8
row native mean_us 'native write latency --memory via_alloc' 'cache line' '<= 1.3x'

# The CPU time of both processes over 1 s in via_cq_wait(), from 0.5 s after traffic.
work 'idle and connected'
row 'both ends' %core 'footprint idle' - '<= 0.1'

# The growth of one process's private pages and page tables, plus every shared page that it or a peer has touched. The
# kernel's sockets are left out.
#   quiet  The mean over 32 peers with a queue pair each, 0.5 s after 2048 small messages each way.
#   busy   The peak for one peer, under sends and reads of 1 MiB both ways, which all use the rings.
#   qp     The mean over 4096 connected queue pairs, with their queues of depth 1.
work memory
row 'a quiet peer' KiB 'footprint quiet'        - '<= 100'
row 'a busy peer'  KiB 'refused footprint busy' - '<= 2048'
row 'a queue pair' KiB 'footprint qp'           - '<= 1'
