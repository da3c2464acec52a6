# shellcheck shell=bash disable=SC2154 # compare sets the variables
# The probes of tables/job.sh. Under two-hosts, the upper half of the ranks is on host B.

# job RANKS WORK [SIZE]
probe_job() {
    # shellcheck disable=SC2016 # each rank expands these
    taskset -c "$cpu_a,$cpu_b" "${launcher[@]}" "$viaduct" run -n "$1" \
        sh -c '[ $((2 * VIADUCT_RANK)) -ge $VIADUCT_RANKS ] || ON_B=; exec $ON_B "$@"' - \
        "$tools/job/job" "$seconds" "$cpu_a" "$cpu_b" "${@:2}"
}

# Apart from the other peers, whose versions it would otherwise decide.
install_open_mpi() {
    [[ -x $1/bin/mpirun ]] ||
        micromamba create --yes --quiet --prefix "$1" --override-channels -c conda-forge openmpi=5 >&2
}

# open_mpi RANKS WORK [SIZE]: its defaults, except that it is told when ranks share cores.
probe_open_mpi() {
    local prefix=$peers-mpi hosts=(--host "localhost:$1" --mca btl 'self,sm')
    install_open_mpi "$prefix" || return
    [[ ! ${HOST_B-} ]] || hosts=(--host "localhost:$(($1 / 2)),$HOST_B:$(($1 / 2))" --mca btl_tcp_if_include "${HOST_A%.*}.0/24"
                                 --prtemca plm_ssh_agent "$here/../tests/clients/on-b")
    PATH=$prefix/bin:$PATH taskset -c "$cpu_a,$cpu_b" "${launcher[@]}" "$prefix/bin/mpirun" --allow-run-as-root \
        --stdin none -n "$1" "${hosts[@]}" --bind-to none --mca mpi_yield_when_idle $(($1 > 2)) \
        env LD_LIBRARY_PATH="$prefix/lib" "$tools/job/mpi" "$seconds" "$cpu_a" "$cpu_b" "${@:2}"
}

# apart PROBE...: the same, on two new hosts.
probe_apart() {
    export here build tools peers cpu_a cpu_b seconds
    install_open_mpi "$peers-mpi"
    # shellcheck disable=SC2016
    "$here/../scripts/two-hosts" bash -c 'source "$here/probes.sh"; source "$here/job/probes.sh"; "probe_$@"' - "$@"
}
