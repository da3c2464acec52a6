# shellcheck shell=bash disable=SC2154 # compare sets the variables
# Uncompressed 2160p60, in 4:2:2 with 10 bits. Each stream lasts $STREAM_SECONDS, or else 500 times --seconds, which by
# default is a minute. That is thousands of samples, so one round does. TCP, which has no target, gets a sixth of it.

stream_seconds=${STREAM_SECONDS:-$(awk -v seconds="$seconds" 'BEGIN { print 500 * seconds }')}
[[ $stream_seconds =~ ^[0-9]*\.?[0-9]+$ ]] || die "STREAM_SECONDS takes a number, not '$stream_seconds'"
tcp_seconds=$(awk -v seconds="$stream_seconds" 'BEGIN { print (seconds > 6 ? seconds / 6 : seconds > 1 ? 1 : seconds) }')
# shellcheck disable=SC2034 # these are compare's
rounds=1 remark="Each stream ran once, for $stream_seconds s, and TCP for $tcp_seconds s."

# video viaduct|tcp host|veth|loss[,CONTROL] SIZE
probe_video() {
    local hosts=("$here/../scripts/two-hosts") length=$stream_seconds
    [[ $1 != tcp ]] || length=$tcp_seconds
    [[ $2 != loss* ]] || hosts+=(--loss 1)
    [[ $2 != *,* ]] || hosts+=(--tcp "${2#*,}")
    # shellcheck disable=SC2016 # /run is that network's own
    hosts+=(env VIADUCT_KEY_FILE=/run/key VIADUCT_UNPROTECTED=0 sh -c '"$0" keygen /run/key >&2 && exec "$@"' "$viaduct")
    [[ $2 != host ]] || hosts=()
    taskset -c "$cpu_a,$cpu_b" timeout --foreground --signal KILL $((10#0${stream_seconds%.*} + 60)) \
        "${hosts[@]}" "$tools/video" "$1" "$length" "$3"
}

# video_rows WAY PROBE LOST_TARGET P99_TARGET CORE_TARGET
video_rows() {
    row "$1, lost"     frames "$2" - "$3"
    row "$1, P50"      p50_us "$2" - -
    row "$1, P99"      p99_us "$2" - "$4"
    row "$1, receiver" %core  "$2" - "$5"
}

work '2160p60, encrypted, between hosts' 20736000
video_rows stream 'video viaduct veth' '<= 0' '<= 8000' '<= 40'

# TCP has rows of its own: as a reference it would have to run in the same placement of the CPUs, which seldom lasts.
work '2160p60, encrypted, 1% loss' 20736000
video_rows stream 'video viaduct loss' '<= 0' '<= 16667' -
for control in cubic bbr; do
    video_rows "plain TCP, $control" "video tcp loss,$control" - - -
done

work '2160p60, one host' 20736000
video_rows stream 'video viaduct host' '<= 0' '<= 2000' -
