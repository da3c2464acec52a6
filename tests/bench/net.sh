#!/usr/bin/env bash
# usage: net.sh BENCH_DIRECTORY BUILD_DIRECTORY
# The probes between hosts run, and under the conditions that they name. No speed is required of them.
set -euo pipefail
# shellcheck source=probing.sh
source "$(dirname "$0")/probing.sh"

gives mean_us 'value > 0' over veth sockets udp-pingpong
gives GB/s 'value > 0' over cubic sockets tls
gives GB/s 'value > 0' over veth series

# Each of these also fails unless the link says that it is as asked.
gives mean_us 'value > 0' over veth native send latency 8
gives GB/s 'value > 0' over veth unprotected native write throughput 4096
gives GB/s 'value > 0' over veth stock native write throughput 4096

# At least 3000 datagrams, so some are lost.
gives %resent 'value > 0 && value < 100' over wire,loss native write throughput --depth 2 4M
# The bucket lets a first burst through.
gives %link 'value > 0 && value < 110' over 1gbit,cubic joining tcp viaduct 1M
