#!/usr/bin/env bash
# usage: verbs.sh BENCH_DIRECTORY BUILD_DIRECTORY
# The programs behind the tables of one host run, and give the metrics that those read. No speed is required of them.
set -euo pipefail
# shellcheck source=probing.sh
source "$(dirname "$0")/probing.sh"

for way in rc ud uc srq wr signalled; do
    gives mean_us 'value > 0' verbs $way pingpong 8
    gives M/s 'value > 0' verbs $way singles 8
    gives GB/s 'value > 0' verbs $way batches 4096
done
gives M/s 'value > 0' efa verbs srd batches 8
gives mean_us 'value > 0' verbs descriptor pingpong 8
gives mean_us 'value > 0' one_core verbs rc pingpong 8
gives mean_us 'value > 0' one_core sockets tcp-pingpong
gives ns 'value > 0' footprint alone
gives mean_us 'value > 0' footprint page
gives k/s 'value > 0' connections 100
gives later_us 'value ~ /^-?[0-9]+$/' start true
STREAM_SECONDS=0.05 gives p99_us 'value > 0' video viaduct senders=2 own_buffers=1 4800
