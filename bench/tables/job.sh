# shellcheck shell=bash disable=SC2154 # compare sets the variables
# Jobs, beside Open MPI 5 and UCX's active messages. Between hosts, only Viaduct encrypts.
# "all-to-all" is via_job_all_to_all() beside MPI_Alltoall(), which may both combine messages. "pairwise" does the same
# work with one message for each pair: via_job_send() beside MPI_Isend().
# job/works.c times both libraries. On one host a job copies long data twice, where Open MPI copies it once.

# shellcheck source=../job/probes.sh
source "$here/job/probes.sh"

reference 'best peer:latency' 'open_mpi 2 pingpong' 'ucx '{all,posix}' ucp_am_lat'
reference 'best peer:rate'    'open_mpi 2 stream'   'ucx '{all,posix}' ucp_am_bw'
reference 'default'           'open_mpi 2 stream'   'ucx all ucp_am_bw'

# UCX is at the cache line's limit, and we add a post and the job's own record to that.
work 'message latency, 8 B' 8
row job mean_us 'job 2 pingpong' 'best peer:latency' '<= 1.2x'

work 'message rate, 8 B' 8
row job M/s 'job 2 stream' 'best peer:rate' '>= 2x'

# 64 messages are under way from one buffer, and every one is copied to its destination.
for size in '64 K' '1 M' '64 M'; do
    work "messages, ${size}iB" "${size/ /}"
    row job GB/s 'job 2 stream' default '>= 2x'
done

# together TITLE WORK TARGET [PREFIX]
together() {
    local ranks
    for ranks in 2 16; do
        reference 'Open MPI' "${4-}open_mpi $ranks $2"
        work "$1, $ranks ranks"
        row job mean_us "${4-}job $ranks $2" 'Open MPI' "$3"
    done
}

together barrier barrier '<= 1x'

# collective TITLE WORK: an all-reduce sums doubles, and unequal lengths are a half, three quarters or all of the size.
collective() {
    together "$1, 8 B"               "$2 8"       '<= 1x'
    together "$1, 4 KiB"             "$2 4096"    '<= 1x'
    together "$1, 64 KiB"            "$2 65536"   '<= 1x'
    together "$1, 1 MiB"             "$2 1048576" '<= 1x'
    together "two hosts, $1, 8 B"    "$2 8"       '<= 1x' 'apart '
    together "two hosts, $1, 64 KiB" "$2 65536"   '<= 1x' 'apart '
}

collective 'all-reduce'         allreduce
collective 'all-gather'         allgather
collective 'all-to-all'         alltoall
collective 'unequal all-to-all' alltoallv

# Two ranks take one encrypted datagram each way, with most of its time in the kernel. In "pairwise", each pair of ranks
# costs a datagram.
together 'two hosts, barrier'       barrier      '<= 0.5x' 'apart '
together 'two hosts, pairwise, 8 B' 'pairwise 8' '<= 0.5x' 'apart '

work 'pairwise, 8 B, 128 ranks' 8
row 'memory of a rank' MiB 'job 128 pairwise' - '<= 16'
