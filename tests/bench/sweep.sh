#!/usr/bin/env bash
# usage: sweep.sh BENCH_DIRECTORY BUILD_DIRECTORY
# Every way of the sweep moves and checks its bytes, and the report finds what is there. No speed is required.
set -euo pipefail
# shellcheck source=probing.sh
source "$(dirname "$0")/probing.sh"
export RESULTS=$scratch/results

# moves WAY WORK...
moves() {
    local run=()
    [[ $1 != verbs ]] || run=("$viaduct" run)
    [[ $1 != job ]] || run=("$viaduct" run -n 2)
    : >"$scratch/meeting"
    UCX_MEM_MMAP_HOOK_MODE=none FI_PROVIDER=shm "${run[@]}" "$tools/sweep-$1" "$scratch/meeting" 0.001 "$cpu_a" "$cpu_b" \
        "${@:2}" >"$scratch/output" || fail "failed: $*"
    awk '$1 > 0 && NF == 3 { good = 1 } END { exit !good }' "$scratch/output" || fail "no figure for: $*"
}

for way in native verbs vipl job stream ucx libfabric; do moves $way send 70001 unaligned; done
moves native read 4097 pieces=16 both
moves verbs add 8 qps=10 threads=2
moves vipl write 257 cold

mkdir "$RESULTS"
tr '|' '\t' >"$RESULTS/host--send.samples" <<'END'
host: send|1K|1024|native|8e6|60
host: send|1K|1024|ucx|2e6|60
host: send|4K|4096|native|1e6|60
host: send|4K|4096|ucx|1.5e6|60
host: send|4K|4096|libfabric|2e6|60
host: send|8K|8192|native|1e5|250
END
"$here/sweep/run" --report >report 2>"$scratch/log" || fail "$(<"$scratch/log")"
# The last point is slower still, but in another placement.
expect_text report '| host: send | 4K | native | 4.1 GB/s | libfabric: 8.19 GB/s | 0.50 |'
expect_text report '| host: send | 4K | native | 4.1 GB/s | 8.19 GB/s at 1K | 0.50 |'
expect_text report 'at 1 of 2 points'
expect_text report 'place before: 1.'
expect_line "$RESULTS/figures.txt" '4K +60 +4.1 GB/s +8.19 GB/s +6.14 GB/s'
