# shellcheck shell=bash
# One stream of verbs requests, in programs of many shapes. bench/shapes.c explains the settings.

apart='shapes far_end=2 window=256'
reference 'one thread'    'shapes'
reference 'two processes' "$apart"

for size in '8 B:8' '4 KiB:4K'; do
    work "sends, ${size%:*}" "${size#*:}"
    row 'two threads, each with its own queues' M/s 'shapes threads=2' 'one thread' '>= 1.8x'
    row 'one thread with both ends'             M/s 'shapes'           'two processes' '>= 0.5x'
done

reference 'one thread:sharing' 'shapes window=256'
work 'threads that share a queue pair, 8 B' 8
row '2 threads' M/s 'shapes threads=2 shared=1 window=256' 'one thread:sharing' '>= 0.5x'
row '8 threads' M/s 'shapes threads=8 shared=1 window=256' 'one thread:sharing' '>= 0.5x'

# Each waits for its last completion before it posts again, unless it has a window.
# With one post between polls, or with 100 queue pairs, each request is a packet with an acknowledgement of its own. When
# another thread polls, every request and completion crosses between two cores, and the two threads share a lock.
work 'one process, 8 B' 8
row 'one post between polls'             M/s 'shapes posts=1'               'one thread' -
row '512 posts between polls'            M/s 'shapes posts=512'             'one thread' -
row 'a completion queue for each end'    M/s 'shapes cqs=2'                 'one thread' -
row 'writes'                             M/s 'shapes writes=1'              'one thread' -
row 'sleeps when it finds nothing'       M/s 'shapes sleeps=1'              'one thread' -
row '100 queue pairs'                    M/s 'shapes qps=100'               'one thread' -
row '8 threads with their own queues'    M/s 'shapes threads=8'             'one thread' -
row 'another thread receives'            M/s 'shapes far_end=1 window=256'  'one thread' -
row 'another thread polls'               M/s 'shapes reaper=1 window=256'   'one thread' -

work 'two processes, 8 B' 8
row 'one post between polls'             M/s "$apart posts=1"               'two processes' -
row 'one in 32 is signalled'             M/s "$apart signalled=32"          'two processes' -
row 'writes to a sleeping process'       M/s "$apart writes=1"              'two processes' -
row 'both sleep when they find nothing'  M/s "$apart sleeps=1"              'two processes' -
row '100 queue pairs'                    M/s "$apart qps=100"               'two processes' -
row 'two threads at each end'            M/s "$apart threads=2"             'two processes' -
row 'spins on memory after posting'      M/s "$apart awaits=1"              'two processes' -
