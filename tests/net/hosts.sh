# shellcheck shell=bash disable=SC2154 # the script sets `build` and `here`
# Sets up both hosts of scripts/two-hosts for a script of checks, and gives it the words that it needs.

# /run is this network's own, and every user can read it.
mkdir -p /run/test/bin
cd /run/test || exit
cp "$build/bin/viaduct" bin
cp -r "$build/lib" .
chmod -R a+rX .
export PATH=$PWD/bin:$PATH XDG_CONFIG_HOME=$PWD
viaduct keygen >/dev/null

# Words to put before the server's command, and before the client's.
server=(ip netns exec b) client=()
on_b=(ip netns exec b)

# shellcheck source=../support/expect.sh
source "$here/../support/expect.sh"

# await_port PROTOCOL PORT: until the server has it open.
await_port() {
    local tries
    for ((tries = 0; tries < 1500; tries++)); do
        [[ -z $("${server[@]}" ss -Hln "--$1" "sport = $2") ]] || return 0
        sleep 0.02
    done
    fail "nothing opened $1 port $2: $(cat server.log)"
}

# listen PORT [OPTION...]: the listener ends with the network.
listen() {
    "${server[@]}" viaduct ping --listen --port "$@" &>server.log &
    await_port udp "$1"
}

# pings CONDITION ARGUMENT...: the condition, in jq, must hold for what the ping finds.
pings() {
    local findings
    findings=$("${client[@]}" viaduct ping --json "${@:2}") || fail "ping ${*:2} failed"
    jq -e "$1" <<<"$findings" >/dev/null || fail "ping ${*:2}: wanted $1, but got $findings"
}

# pair PATTERN HOST PROGRAM [OPTION...]: runs both ends of a stock program, and matches what the client prints.
pair() {
    "${server[@]}" viaduct run "${@:3}" &>server.log &
    await_port tcp 18515
    expect 0 "$1" "${client[@]}" viaduct run "${@:3}" "$2"
    wait $! || fail "the server of ${*:3} exited with $?: $(cat server.log)"
    ! grep -E '^viaduct:|invalid data' server.log || fail "the server of ${*:3} complained"
}

# drop_at_b MATCH
drop_at_b() {
    "${on_b[@]}" nft "add table inet wall; add chain inet wall in { type filter hook input priority 0; };
        flush chain inet wall in; add rule inet wall in $1 drop"
}

suite() {
    VIADUCT_TEST_NETNS=/run/netns/b "$build/tests/bin/test_$1" "${@:2}"
}
