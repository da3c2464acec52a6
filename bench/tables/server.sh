# shellcheck shell=bash
# A request and reply server that sleeps, over verbs and over TCP. bench/server/server.c explains the settings.
#
# A busy verbs end spins between messages, so with one connection it uses a whole core, where TCP uses about half. With a
# channel for each connection, the time of short messages is in system calls: each event raises and lowers a descriptor,
# and each wait blocks and unblocks signals. With one channel, many messages share an event. With pauses or beside busy
# processes both ends really sleep, and a message costs what it does over TCP, and those system calls too.

# beside_tcp WAY 'SETTING...' TARGET [PROBE BEFORE]: a row against TCP with the same settings, and in the same place.
beside_tcp() {
    local metric=k/s times=3
    [[ $2 != *pause_us* ]] || metric=mean_us
    [[ $2 != *hogs* ]] || times=8 # waiting takes a while to adapt to busy neighbours
    local server="longer $times ${place:+$place }${4:+$4 }server"
    reference TCP "$server tcp ${2/ one_channel=1/}"
    row "$1" "$metric" "$server verbs $2" TCP "$3"
}

for where in 'one host' 'two hosts, encrypted'; do
    place='' targets=('>= 4x' '>= 4x' '>= 2.5x')
    [[ $where == 'one host' ]] || place='over veth' targets=('>= 1.5x' '>= 2x' '>= 0.7x')

    work "$where, 1 connection, 64 B" 64
    beside_tcp epoll                       call=0        "${targets[0]}"
    beside_tcp poll                        call=1        -
    beside_tcp select                      call=2        -
    beside_tcp ibv_get_cq_event            blocks=1      -
    beside_tcp 'a request every 2 ms'      pause_us=2000 -
    beside_tcp 'beside two busy processes' hogs=2        '>= 1x'
    # This pins both programs, but not their NICs' threads.
    [[ $place ]] || beside_tcp 'both ends on one core' call=0 '>= 1x' one_core

    # A thread each costs a switch of threads a message, as over TCP. Between hosts, threads that block in
    # ibv_get_cq_event() each send a datagram of their own.
    work "$where, 50 connections, 64 B" 64
    beside_tcp 'a channel each'                  connections=50                       "${targets[1]}"
    beside_tcp 'one channel'                     'connections=50 one_channel=1'       "${targets[1]}"
    beside_tcp 'a thread each, epoll'            'connections=50 threaded=1'          -
    beside_tcp 'a thread each, ibv_get_cq_event' 'connections=50 threaded=1 blocks=1' -

    work "$where, 1,000 connections, 64 B" 64
    beside_tcp 'a channel each' connections=1000 -

    # Between hosts on a Zen 3, two fifths of the time is the cipher's, and most of the rest is the kernel's, for UDP.
    work "$where, 64 KiB" 64K
    beside_tcp '8 connections'               connections=8             "${targets[2]}"
    beside_tcp '50, nine in ten being short' 'connections=50 mixed=10' -
done
reference TLS 'longer 3 over veth server tls connections=8'
row '8 connections' k/s 'longer 3 over veth server verbs connections=8' TLS '>= 1x'
