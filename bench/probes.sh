# shellcheck shell=bash disable=SC2154 # compare sets the variables
# The probes that tables name. Each runs one measurement on cpu_a and cpu_b, and prints one "metric value" a line.

viaduct=$build/bin/viaduct
with_device=("$viaduct" run)
launcher=(timeout --foreground --signal KILL "$(awk -v seconds="$seconds" 'BEGIN { print 20 + 50 * seconds }')")

# net-probe and guest-probe change these. What is expected sets only how long a tool that counts runs.
on_server=() on_client=() server_address=127.0.0.1
declare -A expected=([post_us]=0.025 [ucx_post_us]=0.03 [round_trip_us]=0.4 [switch_us]=4 [woken_us]=15
                     [bytes_per_second]=30e9)

# Two threads of one core would share its cache and its units.
first_two_cores() {
    local cpu core
    lscpu --parse=CPU,CORE | grep -v '^#' | while IFS=, read -r cpu core; do
        if taskset -c "$cpu" true 2>/dev/null; then echo "$cpu $core"; fi
    done | awk '!seen[$2]++ && ++count <= 2 { print $1 }' | paste -sd,
}

# Sets cpu_a and cpu_b, from `cpus` if that is given.
choose_cpus() {
    [[ ${cpus:=$(first_two_cores)} =~ ^([0-9]+),([0-9]+)$ ]] || die "needs two CPUs, as in --cpus 0,1, and has '$cpus'"
    cpu_a=${BASH_REMATCH[1]} cpu_b=${BASH_REMATCH[2]}
    [[ $cpu_a != "$cpu_b" ]] || die "needs two different CPUs"
}

install_peers() {
    if [[ ! -x $peers/bin/ucx_perftest ]] && command -v micromamba >/dev/null; then
        echo "Installing UCX, libfabric and OpenSSL from conda-forge in $peers" >&2
        micromamba create --yes --quiet --prefix "$peers" --override-channels -c conda-forge \
            ucx libfabric openssl=3 >&2
    fi
    ucx_bin=$peers/bin/
    if [[ ! -x $peers/bin/ucx_perftest ]]; then
        "$here/../scripts/install-packages" peers >&2
        ucx_bin=''
    fi
    # Copies an active message to its destination. A UCX too old to have the option is spared that work.
    ucx_copy=''
    [[ $("${ucx_bin}ucx_perftest" -h 2>&1 || true) != *' -y '* ]] || ucx_copy=-y
}

describe_machine() {
    lscpu | awk -F ': *' '!seen[$1]++ { is[$1] = $2 } END {
        print is["Model name"] ("CPU family" in is ? " (family " is["CPU family"] ")" : "") ", " is["CPU(s)"] " CPUs"
    }'
}

describe_peers() {
    echo "UCX $("${ucx_bin}ucx_info" -v | grep -oE -m 1 '[0-9]+(\.[0-9]+)+')," \
        "libfabric $(LD_LIBRARY_PATH=$peers/lib "$tools/fabric" --version)," \
        "OpenSSL $(LD_LIBRARY_PATH=$peers/lib "$tools/sockets" --version)" \
        "(the system's: $("$tools/sockets" --version))"
}

is_listening() {
    [[ $("${on_server[@]}" ss -Hltn "sport = :$1") ]]
}

# client_and_server COMMAND...: runs COMMAND -p PORT as the server, and again with its address as the client.
# server_port and client_port name other options than -p.
client_and_server() {
    local port server status=0
    while is_listening $((port = 20000 + SRANDOM % 10000)); do :; done
    "${on_server[@]}" taskset -c "$cpu_b" "${launcher[@]}" "$@" "${server_port:--p}" "$port" >&2 &
    server=$!
    until is_listening "$port"; do
        kill -0 "$server" 2>/dev/null || return
        sleep 0.002
    done
    "${on_client[@]}" taskset -c "$cpu_a" "${launcher[@]}" "$@" "${client_port:--p}" "$port" "$server_address" ||
        { status=$? && kill "$server"; }
    wait "$server" && return "$status"
}

# iterations SIZE EXPECTATION: for tools that count instead of timing. A multiple of 32 unless it is small.
iterations() {
    awk -v seconds="$seconds" -v size="$1" -v each_us="${expected[$2]}" -v rate="${expected[bytes_per_second]}" 'BEGIN {
        count = int(seconds / (each_us / 1e6 + size / (size > 2 ^ 24 ? rate / 2 : rate)))
        printf "%d", (count > 320 ? count - count % 32 : count > 5 ? count : 5)
    }'
}

# Turns messages a second, on stdin, into metrics.
print_rate() {
    awk -v size="$1" '$1 > 0 { print "M/s", $1 / 1e6; print "GB/s", $1 * size / 1e9; print "mean_us", 1e6 / $1 }'
}

run_bench() {
    "${launcher[@]}" "$viaduct" bench --cpus "$cpu_a,$cpu_b" "$@"
}

# native OP MEASURE [OPTION...] SIZE
probe_native() {
    run_bench --json --seconds "$seconds" --ops "$1" --measure "$2" "${@:3:$#-3}" --sizes "${*: -1}" |
        jq -r '.results[0] |
            (.latency // empty | to_entries[] | "\(.key) \(.value)"),
            (.throughput // empty | "M/s \(.messages_per_second / 1e6)", "GB/s \(.bytes_per_second / 1e9)"),
            (.throughput | select(.datagrams > 0) | "%resent \(100 * .resends / .datagrams)")'
}

# perftest_bw PROGRAM [OPTION...] SIZE
probe_perftest_bw() {
    local size=${*: -1}
    client_and_server "${with_device[@]}" "${@:1:$#-1}" -F --noPeak --output=message_rate -s "$size" \
        -n "$(iterations "$size" post_us)" | awk 'END { print $1 * 1e6 }' | print_rate "$size"
}

# perftest_mean PROGRAM [-e] SIZE: perftest's table has too few digits for this.
probe_perftest_mean() {
    local size=${*: -1} each=round_trip_us
    [[ $2 != -e ]] || each=switch_us
    [[ "$1 $2" != '--check ib_write_lat' ]] || each=woken_us
    client_and_server "${with_device[@]}" "${@:1:$#-1}" -F --output=latency -s "$size" -n "$(iterations "$size" $each)" |
        awk 'END { if ($1 > 0) print "mean_us", $1 }'
}

# efa PROBE...
probe_efa() {
    VIADUCT_CARD=efa "probe_$1" "${@:2}"
}

# fi_pingpong PROVIDER ENDPOINT SIZE: the one in $PATH. It has no warm-up, and the efa provider spends 0.1 s on
# filling its pools, so there short messages run ten times as long.
probe_fi_pingpong() {
    local run=() server_port=-B client_port=-P count
    count=$(iterations "$3" switch_us)
    [[ $1 != efa ]] || run=("${with_device[@]}" --card efa) count=$(($3 < 4096 ? 10 * count : count))
    client_and_server "${run[@]}" fi_pingpong -p "$1" -e "$2" -S "$3" -I "$count" |
        awk 'NR == 2 && $7 > 0 { print "mean_us", $7 }'
}

# perftest_percentiles PROGRAM SIZE
probe_perftest_percentiles() {
    client_and_server "${with_device[@]}" "$1" -F -s "$2" -n "$(iterations "$2" woken_us)" |
        awk -v size="$2" '$1 == size && NF == 9 { print "p50_us", $5; print "p99_us", $8 }'
}

# ucx TRANSPORTS[:SEGMENT] TEST SIZE: `all` is UCX's default choice of transports, and `rc_verbs` runs on Viaduct.
# Buffers come from the heap, as everyone's do, or they might be shared memory. touch.so writes them first, or the source
# would be the kernel's one page of zeros. Memory hooks would only add 0.4 s to each start.
probe_ucx() {
    local size=$3 count each=ucx_post_us
    local settings=(UCX_TLS="${1%:*}" UCX_ALLOC_PRIO=heap UCX_MEM_MMAP_HOOK_MODE=none LD_PRELOAD="$tools/touch.so")
    [[ $1 != *:* ]] || settings+=(UCX_{POSIX,TCP_TX,TCP_RX}_SEG_SIZE="${1#*:}")
    [[ $1 != rc_verbs ]] || settings+=('UCX_TLS=rc_verbs,ud_verbs' "$viaduct" run) # UD sets up the connections
    [[ $2 != *_lat ]] || each=round_trip_us
    count=$(iterations "$size" "$each")
    client_and_server env "${settings[@]}" "${ucx_bin}ucx_perftest" \
        -f -v -t "$2" ${ucx_copy:+"$ucx_copy"} -s "$size" -n "$count" -w $((count / 10 + 1)) |
        awk -F, '$1 + 0 > 0 && NF >= 8 { print ($8 > 1e4 ? $8 : 1e6 / $4) }' | print_rate "$size"
}

# libfabric PROVIDER|shm-ring WORK SIZE: shm-ring is the shm provider without process_vm_*.
probe_libfabric() {
    local without_cma=0
    [[ $1 != shm-ring ]] || without_cma=1
    LD_LIBRARY_PATH=$peers/lib FI_SHM_DISABLE_CMA=$without_cma "${launcher[@]}" "$tools/fabric" "${1%-ring}" "$2" "$3" \
        "$seconds" "$cpu_a" "$cpu_b"
}

# refused PROBE...: the same with process_vm_* refused, as it is in many containers.
probe_refused() {
    local launcher=("${launcher[@]}" "$tools/deny" 'process_vm_readv,process_vm_writev')
    "probe_$1" "${@:2}"
}

# old_kernel PROBE...: with no way to ask about one mapping, as before Linux 6.11.
probe_old_kernel() {
    local launcher=("${launcher[@]}" "$tools/deny" procmap_query)
    "probe_$1" "${@:2}"
}

# longer TIMES PROBE...
probe_longer() {
    seconds=$(awk -v seconds="$seconds" -v times="$1" 'BEGIN { print times * seconds }') "probe_$2" "${@:3}"
}

# emulated PROBE...: for guests, where everything is slow, and translating the code takes a while.
probe_emulated() {
    local -A expected=([post_us]=20 [round_trip_us]=100 [bytes_per_second]=0.5e9)
    probe_longer 8 "$@"
}

# without_viaduct PROBE...: in a guest, that leaves it the kernel's Soft-RoCE.
probe_without_viaduct() {
    local with_device=()
    "probe_$1" "${@:2}"
}

# floor LIMIT [SIZE]
probe_floor() {
    "${launcher[@]}" "$tools/floors" "$1" "$seconds" "$cpu_a" "$cpu_b"
}

# over CONDITION[,...] PROBE...: any of these probes or of net-probe's, between two new hosts. Under loss or a
# bottleneck it runs longer: TCP stalls for 200 ms now and then, and a queue takes time to fill.
#   wire    The offloads are off, so packets cross, and are lost, one by one.
#   loss    Random drops of 1% in both directions. With the offloads on, a drop takes a whole batch of datagrams.
#   1gbit   A token bucket with a queue of 5 ms at each sender.
probe_over() {
    local conditions=$1 condition options=() times=1
    for condition in ${conditions//,/ }; do
        case $condition in
        veth) ;;
        cubic | bbr) options+=(--tcp "$condition") ;;
        jumbo) options+=(--mtu 9000) ;;
        wire) options+=(--wire) ;;
        loss) options+=(--loss 1) times=6 ;;
        1gbit) options+=(--rate 1gbit) times=4 ;;
        *) die "no condition is named '$condition'" ;;
        esac
    done
    export here build tools peers cpu_a cpu_b ucx_bin ucx_copy conditions
    seconds=$(awk -v seconds="$seconds" -v times=$times 'BEGIN { print seconds * times }') \
        "$here/../scripts/two-hosts" "${options[@]}" "$here/net-probe" "${@:2}"
}

# guests PROBE...: one of perftest's probes or of guest-probe's, between two new guests.
probe_guests() {
    "$here/../scripts/install-packages" guest >&2
    export here build seconds
    taskset -c "$cpu_a,$cpu_b" "$here/../scripts/rxe-peer" --mtu 9000 --two-guests "$here/guest-probe" "$@"
}

# footprint COST
probe_footprint() {
    "${launcher[@]}" "$tools/footprint" "$1" "$seconds" "$cpu_a" "$cpu_b"
}

# verbs WAY WORK SIZE
probe_verbs() {
    "${launcher[@]}" "$viaduct" run "$tools/verbs" "$@" "$seconds" "$cpu_a" "$cpu_b"
}

# shapes [NAME=NUMBER...] SIZE
probe_shapes() {
    taskset -c "$cpu_a,$cpu_b" "${launcher[@]}" "$viaduct" run "$tools/shapes" "${*: -1}" "$seconds" "${@:1:$#-1}"
}

# server WAY [NAME=NUMBER...] SIZE
probe_server() {
    local run=()
    [[ $1 != verbs ]] || run=("${with_device[@]}")
    LD_LIBRARY_PATH=$peers/lib taskset -c "$cpu_a,$cpu_b" "${launcher[@]}" "${run[@]}" "$tools/server/server" "$1" \
        "${*: -1}" "$seconds" "${@:2:$#-2}"
}

# memory WORK COUNT
probe_memory() {
    "${launcher[@]}" "${with_device[@]}" "$tools/memory" "$@" "$seconds" "$cpu_a"
}

# video viaduct|tcp [NAME=NUMBER...] SIZE: lasts $STREAM_SECONDS.
probe_video() {
    taskset -c "$cpu_a,$cpu_b" timeout --foreground --signal KILL $((10#0${STREAM_SECONDS%.*} + 60)) \
        "$tools/video" "$1" "${*: -1}" "$STREAM_SECONDS" "${@:2:$#-2}"
}

# sockets WORK [SIZE]
probe_sockets() {
    LD_LIBRARY_PATH=$peers/lib "${launcher[@]}" "$tools/sockets" "$1" "$seconds" "$cpu_a" "$cpu_b"
}

# connections COUNT: memory counts beyond a run a fifth as long, in which tables of a fixed size are first touched.
probe_connections() {
    local count
    for count in $(($1 / 5)) "$1"; do
        "${launcher[@]}" "$viaduct" run "$tools/connections" "$count" "$cpu_a" "$cpu_b" || return
    done | awk '{ last = $1 == "KiB" ? $2 - first[$1] : $2 } $1 in first { print $1, last } { first[$1] = $2 }'
}

# start COMMAND...: how much longer it takes under `viaduct run`, as a mean over alternating runs.
probe_start() {
    local runs=20 run begin middle later=0
    for ((run = 0; run < runs; run++)); do
        begin=${EPOCHREALTIME/./}
        env "$@" || return
        middle=${EPOCHREALTIME/./}
        env "$viaduct" run "$@" || return
        later=$((later + ${EPOCHREALTIME/./} - 2 * middle + begin))
    done
    echo "later_us $((later / runs))"
}

# one_core PROBE...
probe_one_core() {
    local cpu_b=$cpu_a
    "probe_$1" "${@:2}"
}

# mpi tcp|ucx|libfabric busy|yielding: 8 ranks on the two CPUs. Open MPI is left no other way between them.
probe_mpi() {
    local run=("$viaduct" run) options yields=0
    case $1 in
    tcp) run=() options=(--mca pml ob1 --mca btl 'self,tcp' --mca btl_tcp_if_include lo) ;;
    ucx) options=(--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any --mca btl self
                  -x 'UCX_TLS=rc_verbs,ud_verbs,self') ;;
    libfabric) options=(--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include 'verbs;ofi_rxm' --mca btl self) ;;
    esac
    [[ $2 == busy ]] || yields=1
    taskset -c "$cpu_a,$cpu_b" "${launcher[@]}" "${run[@]}" mpirun.openmpi --allow-run-as-root --stdin none \
        -n 8 --host localhost:8 --bind-to none --mca oob_tcp_if_include lo --mca coll ^sm,han \
        --mca mpi_yield_when_idle $yields "${options[@]}" "$tools/alltoall" "$seconds" 8 4096 65536 1048576
}
