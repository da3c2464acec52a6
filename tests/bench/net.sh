#!/usr/bin/env bash
# usage: net.sh BENCH_DIRECTORY BUILD_DIRECTORY
# The probes between hosts run, and under the conditions that they name. No speed is required of them.
set -euo pipefail
export LC_ALL=C
here=$1 build=$2 tools=$2/bench seconds=0.002
# shellcheck source=checks.sh
source "$(dirname "$0")/checks.sh"
peers=$scratch
allowed=$(awk '$1 == "Cpus_allowed_list:" { print $2 }' /proc/self/status)
cpu_a=${allowed%%[,-]*} cpu_b=${allowed##*[,-]}
# shellcheck source=../../bench/probes.sh
source "$here/probes.sh"

# gives METRIC TEST CONDITIONS PROBE...: TEST is about `value`, in awk.
gives() {
    probe_over "${@:3}" >"$scratch/metrics" || die "failed: ${*:3}"
    awk -v metric="$1" "\$1 == metric { value = \$2; good = $2 } END { exit !good }" "$scratch/metrics" ||
        die "$1 is not $2 for '${*:3}': $(<"$scratch/metrics")"
}

gives mean_us 'value > 0' veth sockets udp-pingpong
gives GB/s 'value > 0' cubic sockets tls
gives GB/s 'value > 0' veth series

# Each of these also fails unless the link says that it is as asked.
gives mean_us 'value > 0' veth native send latency 8
gives GB/s 'value > 0' veth unprotected native write throughput 4096
gives GB/s 'value > 0' veth stock native write throughput 4096

# At least 3000 datagrams, so some are lost.
gives %resent 'value > 0 && value < 100' wire,loss native write throughput --depth 2 4M
# The bucket lets a first burst through.
gives %link 'value > 0 && value < 110' 1gbit,cubic joining tcp viaduct 1M
