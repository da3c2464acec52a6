# shellcheck shell=bash
# The EFA: SRD beside our own RC, and libfabric's efa provider on it beside its tcp provider.

for kind in 'pingpong 8 mean_us latency, 8 B' 'batches 8 M/s rate, 8 B' 'singles 8 M/s rate, 8 B, one at a time' \
            'batches 4K GB/s rate, 4 KiB'; do
    read -r traffic size metric title <<<"$kind"
    target='>= 0.77x' # 1 / 1.3
    [[ $metric != mean_us ]] || target='<= 1.3x'
    reference "RC, all signalled:$traffic" "verbs signalled $traffic"
    reference "RC, 1 in 32 signalled:$traffic" "verbs wr $traffic"
    work "send $title" "$size"
    row SRD "$metric" "efa verbs srd $traffic" "RC, all signalled:$traffic" "$target"
    row SRD "$metric" "efa verbs srd $traffic" "RC, 1 in 32 signalled:$traffic" -
done

reference 'RC:latency' 'perftest_mean ib_send_lat'
work 'ib_send_lat, 8 B' 8
row SRD mean_us 'efa perftest_mean ib_send_lat -c SRD -x 0' 'RC:latency' '<= 1.3x'

reference 'RC:rate' 'perftest_bw ib_send_bw -Q 1'
work 'ib_send_bw, 8 B' 8
row SRD M/s 'efa perftest_bw ib_send_bw -c SRD -x 0' 'RC:rate' '>= 0.77x'

reference 'tcp provider:one host' 'fi_pingpong tcp msg' 'fi_pingpong tcp;ofi_rxm rdm'
reference 'tcp provider:two hosts' 'over cubic fi_pingpong '{'tcp msg','tcp;ofi_rxm rdm'}
for size in 64 1M; do
    title=${size/64/64 B}
    work "fi_pingpong, one host, ${title/1M/1 MiB}" $size
    row efa mean_us 'fi_pingpong efa rdm' 'tcp provider:one host' '<= 0.5x'
    work "fi_pingpong, two hosts, ${title/1M/1 MiB}" $size
    row 'efa, encrypted' mean_us 'over cubic fi_pingpong efa rdm' 'tcp provider:two hosts' "$([[ $size == 64 ]] && echo '<= 1x' || echo -)"
done
