# shellcheck shell=bash
# What a test of the probes needs. Its arguments are BENCH_DIRECTORY and BUILD_DIRECTORY.
export LC_ALL=C
here=$1 build=$2 tools=$2/bench seconds=0.002
# shellcheck source=checks.sh
source "$(dirname "$0")/checks.sh"
peers=$scratch
allowed=$(awk '$1 == "Cpus_allowed_list:" { print $2 }' /proc/self/status)
cpu_a=${allowed%%[,-]*} cpu_b=${allowed##*[,-]}
# shellcheck source=../../bench/probes.sh
source "$here/probes.sh"

# gives METRIC TEST PROBE...: TEST is about `value`, in awk.
gives() {
    "probe_$3" "${@:4}" >"$scratch/metrics" || die "failed: ${*:3}"
    awk -v metric="$1" "\$1 == metric { value = \$2; good = $2 } END { exit !good }" "$scratch/metrics" ||
        die "$1 is not $2 for '${*:3}': $(<"$scratch/metrics")"
}
