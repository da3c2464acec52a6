# shellcheck shell=bash disable=SC2154 # compare sets the variables
# Streams at 60 frames a second, beside plain TCP: uncompressed 2160p in 4:2:2 with 10 bits, and stereo sound of 48 kHz
# with 24 bits. stream/video.c has the method. Between hosts, only Viaduct encrypts. The P99s need idle cores.

export STREAM_SECONDS=${STREAM_SECONDS:-$(awk -v seconds="$seconds" 'BEGIN { print 25 * seconds }')}
[[ $STREAM_SECONDS =~ ^[0-9]*\.?[0-9]+$ ]] || die "STREAM_SECONDS takes a number, not '$STREAM_SECONDS'"

# A stream outlasts most placements of the CPUs.
# shellcheck disable=SC2034 # compare reads them
minds_placement=false remark="Each stream ran for $STREAM_SECONDS s."

# stream_rows WAY PROBE REFERENCE [P99_TARGET [CORE_TARGET]]
stream_rows() {
    row "$1, lost"     frames "$2" -    '<= 0'
    row "$1, P50"      p50_us "$2" "$3" -
    row "$1, P99"      p99_us "$2" "$3" "${4:--}"
    row "$1, receiver" %core  "$2" -    "${5:--}"
}

# feature_rows PROBE: the four senders together send as much as the one.
feature_rows() {
    reference 'a plain stream' "$1"
    stream_rows 'own buffers'  "$1 own_buffers=1" 'a plain stream'
    stream_rows 'four senders' "$1 senders=4"     'a plain stream'
}

reference 'plain TCP' 'video tcp'
work '2160p60, one host' 20736000
stream_rows stream 'video viaduct' 'plain TCP' '<= 2000'
feature_rows 'video viaduct'

work 'sound, one host' 4800
stream_rows stream 'video viaduct' 'plain TCP'
feature_rows 'video viaduct'

reference 'plain TCP' 'over '{cubic,bbr}' video tcp'
work '2160p60, encrypted, between hosts' 20736000
stream_rows stream 'over veth video viaduct' 'plain TCP' '<= 8000' '<= 40'
feature_rows 'over veth video viaduct'

# TCP falls further behind for as long as it runs, and its latencies are those of the frames that it did not give up.
reference 'plain TCP' 'over loss,'{cubic,bbr}' video tcp'
work '2160p60, encrypted, 1% loss' 20736000
stream_rows stream 'over loss video viaduct' 'plain TCP' '<= 16667'
for control in cubic bbr; do
    row "plain TCP, $control, lost" frames "over loss,$control video tcp" - -
done
