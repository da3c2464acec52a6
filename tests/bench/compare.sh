#!/usr/bin/env bash
# usage: compare.sh BENCH_DIRECTORY
# The comparison's arithmetic and options, on made-up samples. Nothing is measured.
set -euo pipefail
bench=$1
# shellcheck source=checks.sh
source "$(dirname "$0")/checks.sh"

tr '|' '\t' >"$scratch/rows" <<'END'
rate|a|M/s|peer|>= 2x
delay|b|mean_us|peer|<= 1x
size|c|KiB|-|<= 100
absent|d|M/s|peer|>= 1x
share|e|%link|-|>= 90
END
# In the first row, the ratio of the medians would meet the target, but the median of the ratios does not.
tr '|' '\t' >"$scratch/samples" <<'END'
0|1|0.07|ours|x|30
0|1|0.07|reference|slow|9
0|1|0.07|reference|fast|20
0|2|0.25|ours|x|9
0|2|0.25|reference|fast|6
0|3|0.07|ours|x|100
0|3|0.07|reference|fast|10
1|1|0.07|ours|x|0.1
1|1|0.07|reference|fast|0.2
1|1|0.07|reference|slow|0.4
2|1|0.07|ours|x|90
2|2|0.07|ours|x|120
3|1|0.07|ours|x|50
3|1|0.07|reference|slow|1
3|1|0.07|reference|fast|failed
4|1|0.07|ours|x|89
END

report() {
    awk -F '\t' -f "$bench/svg.awk" -f "$bench/summary.awk" -f "$bench/$1" \
        "$scratch/rows" "$scratch/samples" >"$scratch/report"
}

report table.awk
contains "$scratch/report" \
    '| rate | a | 30.0 M/s | peer: fast | 10.0 M/s | 1.50 (1.50 to 10.00) | ≥ 2x | **missed** |'
contains "$scratch/report" '| delay | b | 0.100 us | peer: fast | 0.200 us | 0.50 (0.50 to 0.50) | ≤ 1x | met |'
contains "$scratch/report" '| size | c | 105 KiB |  |  |  | ≤ 100 KiB | **missed** |'
contains "$scratch/report" '| absent | d |  |  |  |  | ≥ 1x | **not measured** |'
contains "$scratch/report" '| share | e | 89.0% of the link |  |  |  | ≥ 90% of the link | **missed** |'
report chart.awk
contains "$scratch/report" '>1.50x<'
contains "$scratch/report" '>2.00x<'

chosen=$("$bench/compare" --list 'host: READ, 1 MiB: native / (default|tuned)$')
[[ $chosen == $'host: read, 1 MiB: native / default\nhost: read, 1 MiB: native / tuned' ]] || die "it chose: $chosen"
chosen=$("$bench/compare" --list ', 4 KiB: native')
[[ $chosen == $'host: send, 4 KiB: native / best peer\nnet: send, 4 KiB: native / best peer' ]] ||
    die "it chose: $chosen"
refuses 'no row matches' "$bench/compare" --table host '^net'
refuses 'no row matches' "$bench/compare" nonesuch
refuses 'whole number' "$bench/compare" --rounds 0
refuses 'above 0' "$bench/compare" --seconds 0.0
refuses 'no table' "$bench/compare" --table nonesuch
