# shellcheck shell=bash
# Stock programs on the EFA: perftest on SRD beside our own RC, and libfabric's efa provider beside its tcp provider.
# verbs.sh has more rows for SRD.

reference RC 'perftest_mean ib_send_lat'
work 'ib_send_lat, 8 B' 8
row SRD mean_us 'efa perftest_mean ib_send_lat -c SRD -x 0' RC '<= 1.3x'

reference RC 'perftest_bw ib_send_bw -Q 1'
work 'ib_send_bw, 8 B' 8
row SRD M/s 'efa perftest_bw ib_send_bw -c SRD -x 0' RC '>= 0.77x'

reference RC 'perftest_bw ib_read_bw -Q 1'
work 'ib_read_bw, 1 MiB' 1M
row SRD GB/s 'efa perftest_bw ib_read_bw -c SRD -x 0' RC -

# ping_pong TITLE SIZE TARGET_BETWEEN_HOSTS: fi_pingpong has no warm-up, so its times include the provider's filling of its
# pools. Between hosts only Viaduct encrypts, and SRD copies each payload once more than RC does.
ping_pong() {
    reference 'tcp provider' 'fi_pingpong '{'tcp msg','tcp;ofi_rxm rdm'}
    work "fi_pingpong, one host, $1" "$2"
    row efa mean_us 'fi_pingpong efa rdm' 'tcp provider' '<= 0.5x'

    reference 'tcp provider' 'over cubic fi_pingpong '{'tcp msg','tcp;ofi_rxm rdm'}
    work "fi_pingpong, two hosts, $1" "$2"
    row 'efa, encrypted' mean_us 'over cubic fi_pingpong efa rdm' 'tcp provider' "$3"
}

ping_pong '64 B'  64 '<= 1x'
ping_pong '1 MiB' 1M -
