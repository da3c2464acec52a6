# shellcheck shell=bash
# The rest of verbs, and the programs built on it, on one host.

# verbs.c counts what arrives, and a post takes 32 requests unless they go one at a time. An EFA signals every request,
# so the RC that sets SRD's target does too. Each of SRD's requests has its own destination, its place in a flow, and its
# chance of being overtaken, which adds about 30 ns at the sender.
for kind in 'pingpong 8 mean_us latency, 8 B' 'batches 8 M/s rate, 8 B' 'singles 8 M/s rate, 8 B, one at a time' \
            'batches 4K GB/s rate, 4 KiB'; do
    read -r traffic size metric title <<<"$kind"
    target='>= 0.77x' # 1 / 1.3
    [[ $metric != mean_us ]] || target='<= 1.3x'
    reference RC "verbs rc $traffic"
    reference 'RC, all signalled' "verbs signalled $traffic"
    work "send $title" "$size"
    row UD         "$metric" "verbs ud $traffic"  RC "$target"
    row UC         "$metric" "verbs uc $traffic"  RC "$target"
    row SRQ        "$metric" "verbs srq $traffic" RC "$target"
    row 'ibv_wr_*' "$metric" "verbs wr $traffic"  RC "$target"
    row SRD        "$metric" "efa verbs srd $traffic" 'RC, all signalled' "$target"
    row SRD        "$metric" "efa verbs srd $traffic" RC -
done

# ibv_get_cq_event() and poll() spin briefly before they sleep, so on two cores neither sleeps here at all. "One core"
# pins both programs, but not their NICs' threads.
reference 'TCP:two cores' 'sockets tcp-pingpong'
work 'event-driven latency, two cores' 8
row 'ib_send_lat -e'   mean_us 'perftest_mean ib_send_lat -e' 'TCP:two cores' '<= 1x'
row 'asleep in poll()' mean_us 'verbs descriptor pingpong'    'TCP:two cores' -

reference 'TCP:one core' 'one_core sockets tcp-pingpong'
work 'event-driven latency, one core' 8
row 'ib_send_lat -e'   mean_us 'one_core perftest_mean ib_send_lat -e' 'TCP:one core' '<= 1x'
row 'asleep in poll()' mean_us 'one_core verbs descriptor pingpong'    'TCP:one core' -

for test in tag_bw ucp_am_bw ucp_put_bw ucp_get; do
    reference "default:$test" "ucx all $test"
    work "UCX $test, 1 MiB" 1M
    row rc_verbs GB/s "ucx rc_verbs $test" "default:$test" '>= 1.5x'
done

# The ranks never yield by themselves, and are free to move between the two CPUs. The size is for each pair of ranks.
# Open MPI, and the UCX and libfabric under it, are Debian's.
reference 'TCP:mpi' 'mpi tcp '{yielding,busy}
work 'all-to-all, 8 ranks'
for size in '8 ' '4 Ki' '64 Ki' '1 Mi'; do
    bytes=$(numfmt --from=auto "${size/ /}")
    row "UCX, ${size}B"       "${bytes}_us" 'mpi ucx busy'       'TCP:mpi' '<= 1x'
    row "libfabric, ${size}B" "${bytes}_us" 'mpi libfabric busy' 'TCP:mpi' '<= 1x'
done

# Each cycle resolves, makes both queue pairs, connects, disconnects and destroys. Growth is both ends' together.
work 'rdma_cm, 100,000 cycles'
row connections             k/s         'connections 100000' - '>= 10'
row 'growth of memory'      KiB         'connections 100000' - '<= 256'
row 'growth of descriptors' descriptors 'connections 100000' - '<= 0'

# All have carried a message, and complete to the queue that is polled.
reference 'one peer' 'footprint alone'
work '10,000 idle queue pairs and 200 idle peers'
row 'an empty poll' ns      'footprint crowd' 'one peer' '<= 1.1x'
row 'send latency'  mean_us 'footprint crowd' 'one peer' '<= 1.1x'

# Registering and deregistering memory that has been written, with a peer connected.
reference 'a page' 'footprint page'
work registration
row '256 MiB' mean_us 'footprint large' 'a page' '<= 1.1x'

# The python3 in PATH may be a version manager's script, which starts dozens of programs.
work 'delay to a program without RDMA'
row 'a shell' later_us 'start bash -c :'             - '<= 2000'
row Python    later_us 'start /usr/bin/python3 -c 0' - '<= 2000'
