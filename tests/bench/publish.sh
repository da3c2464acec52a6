#!/usr/bin/env bash
# usage: publish.sh SOURCE_DIRECTORY
# The performance page agrees with the data file, and a new run replaces only its own rows in both.
set -euo pipefail
source "$(dirname "$0")/../support/harness.sh"
top=$(realpath "$1")
enter_scratch
export DOCS=$scratch
published=$top/docs/performance.tsv

"$top/bench/publish" "$published"
diff "$top/docs/performance.md" performance.md || fail "edit bench/performance.md.in, and run bench/publish"
diff "$published" performance.tsv || fail "the data file has rows that bench/tables lacks, or has another order"

{
    head -n 1 "$published"
    tr '|' '\t' <<'END'
host|send latency, 8 B|ib_send_lat|best peer|us|5000|1250|4.00|3.00|5.00|3|libfabric shm pingpong|0.07|an abacus||2001-02-03|
host|send rate, 8 B|native|best peer|M/s|60.0|20.0|3.00|3.00|3.00|3|ucx all tag_bw|0.07|an abacus||2001-02-03|
host|no longer a row|native||M/s|1|||||3||0.07|an abacus||2001-02-03|
END
} >run.tsv
"$top/bench/publish" run.tsv
expect_text performance.md '8 B | libfabric | 1.25 ms | 5 ms | **0.25x** |'
expect_text performance.md '| UCX | 20.0 M/s | 60.0 M/s | 3.0x |'
expect_text performance.md 'an abacus, 2001-02-03'
expect 0 '^2$' grep -c abacus performance.tsv
expect 0 '^2$' grep -cvxFf performance.tsv "$published"

sed -i /abacus/d performance.tsv
expect_refusal "no row 'host: send rate, 8 B: native / best peer'" "$top/bench/publish"
