# shellcheck shell=bash disable=SC2154,SC2034 # the harness sets some variables, and the cases use others
# What the checks of large programs share. Their arguments are: BUILD_DIRECTORY CASE one_host|two_hosts
use_build "$1"
enter_private_network "$@"
[[ $3 == one_host ]] || use_host_b
export TMPDIR=$scratch
viaduct_run+=(--counters counters.log)

# crossed BYTES: since the last call, Viaduct has carried that many. So the program did not fall back on TCP.
crossed() {
    jq -es --argjson least "$1" 'map(.bytes_sent + .direct_bytes) | (add // 0) >= $least' counters.log >/dev/null ||
        fail "fewer than $1 bytes crossed Viaduct"
    rm counters.log
}

nothing_crossed() {
    expect 0 '^$' cat counters.log
}

# transfer PATTERN BYTES COMMAND...: runs the client, and lets the server end.
transfer() {
    call "$1" "${viaduct_run[@]}" "${@:3}"
    expect_unexplained server.log client.log
    crossed "$2"
}

# pingpong PROVIDER ENDPOINT BYTES|all [OPTION...]: -c checks the bytes. All sizes reach at least 8 KiB.
pingpong() {
    local command=(fi_pingpong -p "$1" -e "$2" -S "$3" -I 20 -c "${@:4}")
    serve "${viaduct_run[@]}" "${command[@]}"
    await_port tcp 47592
    transfer ' 20 +=20 ' $((40 * ${3/all/8192})) "${command[@]}" "$server_address"
}

# Four ranks, half of them on the server's host. Open MPI 5 ignores the slots of its own, if that is given by address.
open_mpi=(mpirun.openmpi --allow-run-as-root -n 4 --bind-to none --host localhost:4 --mca plm_rsh_agent "$here/../clients/on-b")
mpich=(mpirun.mpich -n 4)
if [[ $server_address != "$HOST_A" ]]; then
    open_mpi=("${open_mpi[@]/localhost:4/localhost:2,$HOST_B:2}")
    mpich+=(-hosts "$HOST_A:2,$HOST_B:2" -iface a0 -launcher rsh -launcher-exec "$here/../clients/on-b")
fi
programs=$build/tests/bin
export HOME=$scratch # where Open MPI and UCX look for the user's choices

# agree COMMAND...: the job must succeed. Sets `bytes` to the least that it has moved.
agree() {
    echo "$*"
    timeout --foreground -s KILL 100 "$@" &>mpirun.log || fail "mpirun exited with $?"
    expect 0 '4 ranks agree, after at least ([0-9]+) bytes' cat mpirun.log
    bytes=${BASH_REMATCH[1]}
}

# mpi COMMAND...: the same, over Viaduct.
mpi() {
    agree "$@"
    expect_unexplained mpirun.log
    crossed "$bytes"
}
