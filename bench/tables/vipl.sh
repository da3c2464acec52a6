# shellcheck shell=bash disable=SC2154 # compare sets the variables
# VIPL against the native API on one host. In `same calls`, each native call posts one signalled request, as each of
# VIPL's must: that shows what the front end costs. `viaduct bench` also batches, and leaves requests unsignalled, which
# VIPL has no way to say: that shows what a program gives up. Both are held to the targets.
#
# The front end takes some 250 instructions a message, to check handles and descriptors and to store their statuses
# safely. Between cores that share a cache, that decides the speed of small messages.

# traffic API TRAFFIC SIZE
probe_traffic() {
    "${launcher[@]}" "$tools/vipl/traffic" "$@" "$seconds" "$cpu_a" "$cpu_b"
}

for traffic in pingpong send write read; do
    reference "same calls:$traffic" "traffic native $traffic"
done
reference 'viaduct bench:pingpong' 'native send latency'
for op in send write read; do
    reference "viaduct bench:$op" "native $op throughput"
done

for size in '8 ' '4 Ki' '64 Ki' '1 Mi'; do
    work "send latency, ${size}B" "${size//[ i]/}"
    row VIPL             mean_us 'traffic vipl pingpong'    'same calls:pingpong'    '<= 1.2x'
    row 'VIPL, with CQs' mean_us 'traffic vipl-cq pingpong' 'same calls:pingpong'    '<= 1.2x'
    row VIPL             mean_us 'traffic vipl pingpong'    'viaduct bench:pingpong' '<= 1.2x'
done

for op in send write read; do
    work "$op rate, 8 B" 8
    row VIPL             M/s "traffic vipl $op"    "same calls:$op"    '>= 0.83x' # 1 / 1.2
    row 'VIPL, with CQs' M/s "traffic vipl-cq $op" "same calls:$op"    '>= 0.83x'
    row VIPL             M/s "traffic vipl $op"    "viaduct bench:$op" '>= 0.83x'
    for size in '4 Ki' '64 Ki' '1 Mi'; do
        work "$op, ${size}B" "${size//[ i]/}"
        row VIPL GB/s "traffic vipl $op" "same calls:$op"    '>= 0.95x'
        row VIPL GB/s "traffic vipl $op" "viaduct bench:$op" '>= 0.95x'
    done
done
