# shellcheck shell=bash disable=SC2154 # compare sets the variables
# Handlers against programs that poll, between two processes on one host.

# ping_pong polling|handler|sync|idle [SIZE]
probe_ping_pong() {
    "${launcher[@]}" "$tools/ping-pong" "$1" "$seconds" "$cpu_a" "$cpu_b"
}

reference polling 'native send latency' 'ping_pong polling'

work 'ping-pong, 8 B' 8
row 'handlers, by sends'       mean_us 'ping_pong handler' polling '<= 1.3x'
row 'handlers, by sync events' mean_us 'ping_pong sync'    polling -

work 'handlers at rest'
row 'one end' %core 'ping_pong idle' - '<= 0.1'
