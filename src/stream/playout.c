#include "playout.h"

#include "base/range.h"

/* The first stream whose clock would have to slip by no more than the delay. Since every stream prefers the same one,
 * those that a stall or a jump has parted come together again. */
static struct playout_stream *find_leader(struct playout *playout, uint64_t timestamp_ns, uint64_t now_ns,
                                          uint64_t delay_ns)
{
    for (struct playout_stream *stream = playout->streams; stream < playout->streams + VIA_STREAMS_MAX; stream++)
        if (stream->due_ns && timestamp_ns + stream->offset_ns - (now_ns - delay_ns) <= 4 * delay_ns)
            return stream;
    return NULL;
}

/* Keeping a due time within bounds moves the clock, which makes up for drift, for stalls and for jumps. */
static uint64_t follow_clock(struct playout *playout, struct playout_stream *own, uint64_t timestamp_ns,
                             uint64_t now_ns, uint64_t delay_ns)
{
    struct playout_stream *leader = find_leader(playout, timestamp_ns, now_ns, delay_ns);
    uint64_t latest_ns = now_ns + 2 * delay_ns, due_ns = now_ns + delay_ns;

    if (leader)
        due_ns = now_ns + excess(timestamp_ns + leader->offset_ns - (now_ns - delay_ns), delay_ns);
    else if (own->due_ns)
        due_ns = own->due_ns + least(timestamp_ns - own->timestamp_ns, latest_ns - own->due_ns);
    due_ns = least(greatest(due_ns, now_ns), latest_ns);
    own->offset_ns = due_ns - timestamp_ns;
    if (leader)
        leader->offset_ns = own->offset_ns;
    return due_ns;
}

uint64_t playout_schedule(struct playout *playout, uint8_t slot, uint64_t timestamp_ns, uint64_t now_ns,
                          uint64_t delay_ns)
{
    struct playout_stream *own = &playout->streams[slot];
    bool advances = !own->due_ns || timestamp_ns > own->timestamp_ns;
    uint64_t due_ns = advances ? follow_clock(playout, own, timestamp_ns, now_ns, delay_ns) : now_ns + delay_ns;

    own->timestamp_ns = timestamp_ns;
    return own->due_ns = greatest(due_ns, own->due_ns);
}
