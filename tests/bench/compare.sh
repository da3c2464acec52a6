#!/usr/bin/env bash
# usage: compare.sh BENCH_DIRECTORY
# The comparison's arithmetic and options, on made-up samples. Nothing is measured.
set -euo pipefail
source "$(dirname "$0")/../support/harness.sh"
bench=$(realpath "$1")
enter_scratch

tr '|' '\t' >rows <<'END'
rate|a|M/s|peer|>= 2x
delay|b|mean_us|peer|<= 1x
size|c|KiB|-|<= 100
absent|d|M/s|peer|>= 1x
share|e|%link|-|>= 90
END
# In the first row, the ratio of the medians would meet the target, but the median of the ratios does not.
tr '|' '\t' >samples <<'END'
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
machine|an abacus
note|One.
note|Two.
END

report() {
    awk -F '\t' -v table=made-up -f "$bench/summary.awk" -f "$bench/$1" rows samples >report
}

report table.awk
expect_text report '| rate | a | 30.0 M/s | peer: fast | 10.0 M/s | 1.50 (1.50 to 10.00) | 3 | ≥ 2x | **missed** |'
expect_text report '| delay | b | 0.1 us | peer: fast | 0.2 us | 0.50 (0.50 to 0.50) | 1 | ≤ 1x | met |'
expect_text report '| size | c | 105 KiB |  |  |  | 2 | ≤ 100 KiB | **missed** |'
expect_text report '| absent | d |  |  |  |  | 0 | ≥ 1x | **not measured** |'
expect_text report '| share | e | 89.0% of the link |  |  |  | 1 | ≥ 90% of the link | **missed** |'
report data.awk
tr '\t' '|' <report >data
expect_text data 'made-up|rate|a|peer|M/s|30.0|10.0|1.50|1.50|10.0|3|fast|0.07|an abacus|||One. Two.'
expect_text data 'made-up|size|c||KiB|105|||||2||0.07|an abacus|||One. Two.'
expect_no_line 'absent|missed|>=' data

expect 0 '^$' uniq -d <("$bench/compare" --list | sort) # the data file knows a row by its name
chosen=$("$bench/compare" --list 'host: READ, 1 MiB: native / (default|tuned)$')
[[ $chosen == $'host: read, 1 MiB: native / default\nhost: read, 1 MiB: native / tuned' ]] || fail "it chose: $chosen"
chosen=$("$bench/compare" --list ', 4 KiB: native')
[[ $chosen == $'host: send, 4 KiB: native / best peer\nnet: send, 4 KiB: native / best peer' ]] ||
    fail "it chose: $chosen"
expect_refusal 'no row matches' "$bench/compare" --table host '^net'
expect_refusal 'no row matches' "$bench/compare" nonesuch
expect_refusal 'whole number' "$bench/compare" --rounds 0
expect_refusal 'above 0' "$bench/compare" --seconds 0.0
expect_refusal 'no table' "$bench/compare" --table nonesuch
