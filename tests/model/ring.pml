/* One lane between two NICs, and how each is woken: link/shm/ring.c and polling.c, engine/thread.c and policy.c.
 * The inlines are named after the functions that they stand for.
 *
 * A NIC is one process here, since its program and its thread hold one lock. Time is left out: any timer may ring at
 * any moment, and in the end does. The claim is that when nothing can move any more, every packet has been consumed.
 *
 * Variants:
 *   with_bytes    packets have contents, which are checked. That multiplies the states, and has no say in who wakes.
 *   full_lane     the lane has one cell, so that the sender has to be woken too. The receiver never deactivates it.
 *   gives_notice  a program says when it stops polling
 *   fresh_looks   a NIC's stores have landed when it looks at its peer. With gives_notice, no_watch and no_alarm,
 *                 this checks the fast way by itself, which is what the fences are for.
 * The others are flaws. */

#define THREADS 2
#define PACKETS 2
#define SENDER 0
#define RECEIVER 1
#define peer (1 - me)
#define is_in_focus (me == (full_lane -> SENDER : RECEIVER)) /* only that NIC polls and spins */
#define cells (full_lane -> 1 : PACKETS)

#define PRODUCED 1 /* the cells' headers */
#define CONSUMED 2
#define INACTIVE 3
#define STARVED 4
#define SUMMARY 5
#define SUMMARY_WORDS 6
#define POLL_MODE(nic) (7 + nic)
#define RUNG(nic) (9 + nic)
#define CELL(position) (11 + position % cells)
#define PLACES 12

#define ASLEEP 0 /* or NO_CORE */
#define PROGRAM_POLLS 1     /* or YIELDED */
#define THREAD_POLLS 2

#include "memory.pml"

hidden byte with_bytes, full_lane, gives_notice, fresh_looks;
hidden byte no_watch, no_alarm, watch_skips_summary, no_last_pass, no_last_look, no_pass_after_watch;
hidden byte no_header_release, no_mode_fence, no_sweep_fence, no_answer_fence, no_starved_fence;

bool doorbell[THREADS];

#define is_polled (load(POLL_MODE(peer)) >= PROGRAM_POLLS)
#define is_starving (load(STARVED) && !is_polled)
#define may_look (!fresh_looks || fence())

inline mark_in_summary()
{
    fenced(memory[SUMMARY] = true);
    fenced(memory[SUMMARY_WORDS] = true)
}

inline shm_ring_doorbell()
{
    fenced(was_rung = memory[RUNG(peer)]; memory[RUNG(peer)] = true);
    d_step { doorbell[peer] = doorbell[peer] || !was_rung; was_rung = false }
}

/* With engine_note_activity(), which follows it. */
inline watch()
{
    d_step { watched = !no_watch; announced = false; worked = true; alarm = alarm || !no_alarm }
}

inline shm_flush()
{
    if
    :: may_look && load(INACTIVE) -> mark_in_summary()
    :: may_look && !load(INACTIVE)
    fi;
    if
    :: !is_polled -> shm_ring_doorbell()
    :: else
    fi;
    watch()
}

#define has_room (position - load(CONSUMED) < cells)

inline write_cell()
{
    if
    :: with_bytes -> store(CELL(position), position + 1)
    :: else
    fi
}

/* find_room(), publish() and the flush. */
inline send()
{
    if
    :: position < posted ->
        if
        :: !has_room && !load(STARVED) -> exchange(STARVED, true, no_starved_fence)
        :: else
        fi;
        if
        :: atomic { has_room -> write_cell(); position++ };
            buffer_store(PRODUCED, position, !no_header_release);
            shm_flush()
        :: else
        fi
    :: else
    fi
}

inline shm_activate()
{
    if
    :: atomic { !is_active -> store(INACTIVE, false); is_active = true }
    :: else
    fi
}

#define has_packets (load(PRODUCED) > position)

/* shm_poll(). A pass takes a bounded number of packets: here, one. */
inline receive()
{
    if
    :: load(SUMMARY_WORDS) ->
        fenced(memory[SUMMARY_WORDS] = false);
        if
        :: d_step { fence() && memory[SUMMARY]; memory[SUMMARY] = false }; shm_activate()
        :: fence() && !memory[SUMMARY]
        fi
    :: else
    fi;
    if
    :: is_active && has_packets ->
        d_step { assert(!with_bytes || load(CELL(position)) == position + 1); position++ };
        store_release(CONSUMED, position);
        if
        :: may_look && is_starving -> store(STARVED, false); shm_ring_doorbell()
        :: may_look && !is_starving
        fi;
        watch()
    :: else
    fi
}

inline native_pass()
{
    if
    :: d_step { me == SENDER; worked = false }; send()
    :: d_step { me == RECEIVER; worked = false }; receive()
    fi
}

inline shm_set_poll_mode(new)
{
    if
    :: atomic { poll_mode != new -> poll_mode = new; exchange(POLL_MODE(me), new, no_mode_fence) }
    :: else
    fi
}

inline sweep()
{
    if
    :: me == RECEIVER && is_active && !full_lane ->
        exchange(INACTIVE, true, no_sweep_fence);
        is_active = false;
        if
        :: !no_last_look && has_packets -> shm_activate()
        :: else
        fi
    :: true
    fi
}

#define has_unread_requests (me == SENDER && load(CONSUMED) < position)

inline check_watched()
{
    if
    :: d_step {
            watched && !has_unread_requests && (me == SENDER || !load(STARVED));
            watched = false;
            announced = false;
            woken = woken || (load(STARVED) && poll_mode != PROGRAM_POLLS && !no_pass_after_watch)
        }
    :: watched && (me == SENDER -> has_unread_requests && !announced : load(STARVED)) ->
        if
        :: me == RECEIVER -> store(STARVED, false); watched = false
        :: me == SENDER && !watch_skips_summary -> mark_in_summary()
        :: else
        fi;
        fenced(doorbell[peer] = true; announced = watched)
    :: !watched || has_unread_requests || (me == RECEIVER && load(STARVED)) /* it is still patient, or has rung already */
    fi
}

inline shm_run_timers()
{
    sweep();
    check_watched()
}

/* Each round of its loop is one period of work here, so that the program can get the lock between any two. */
inline thread_wakes()
{
    native_pass();
    if
    :: rung || poll_mode == THREAD_POLLS ->
        if
        :: is_in_focus -> shm_set_poll_mode(THREAD_POLLS)
        :: true -> shm_set_poll_mode(ASLEEP)
        fi
    :: else -> shm_set_poll_mode(ASLEEP)
    fi;
    if
    :: !no_last_pass -> native_pass()
    :: else
    fi;
    woken = worked || poll_mode == THREAD_POLLS
}

inline work()
{
    d_step { fence(); rung = doorbell[me]; doorbell[me] = false; woken = false };
    if
    :: rung -> exchange(RUNG(me), false, no_answer_fence)
    :: else
    fi;
    if
    :: poll_mode == PROGRAM_POLLS && polled_lately -> native_pass()
    :: true -> thread_wakes()
    fi;
    d_step { rung = false; worked = false; polled_lately = false };
    shm_run_timers();
    alarm = poll_mode == PROGRAM_POLLS || watched
}

inline progress_hand_over()
{
    shm_set_poll_mode(ASLEEP);
    native_pass();
    if
    :: worked -> native_pass(); woken = woken || worked
    :: else
    fi
}

/* An alarm that could only find again what it found before counts as silent. Otherwise a lost packet would not show
 * as a standstill. */
#define watch_is_spent (watched && announced && has_unread_requests)
#define alarm_rings (alarm && (poll_mode == PROGRAM_POLLS || !watch_is_spent))

proctype nic(byte me)
{
    byte position, posted, poll_mode;
    bool is_active = true, calls = true, watched, announced, alarm, woken, polled_lately, worked, rung, was_rung;

end:
    do
    /* The program. */
    :: d_step { calls && me == SENDER && posted < PACKETS; posted++ };
        send();
        d_step { alarm = alarm || !no_alarm; worked = false }
    :: calls && is_in_focus ->
        native_pass();
        d_step { worked = false; polled_lately = true };
        shm_set_poll_mode(PROGRAM_POLLS);
        shm_run_timers()
    :: calls && poll_mode == PROGRAM_POLLS -> progress_hand_over(); d_step { worked = false; polled_lately = false }
    :: d_step { calls && (me == RECEIVER || posted == PACKETS) && !(gives_notice && poll_mode == PROGRAM_POLLS); calls = false }
    /* The thread. */
    :: doorbell[me] || woken || alarm_rings -> work()
    od
}

init
{
    atomic {
        choose(with_bytes); choose(full_lane); choose(gives_notice); choose(fresh_looks);
        choose(no_watch); choose(no_alarm); choose(watch_skips_summary); choose(no_last_pass); choose(no_last_look);
        choose(no_header_release); choose(no_mode_fence); choose(no_sweep_fence); choose(no_answer_fence);
        choose(no_starved_fence); choose(no_pass_after_watch);
        run nic(SENDER); run drain(SENDER);
        run nic(RECEIVER); run drain(RECEIVER)
    }
    timeout;
    assert(memory[CONSUMED] == PACKETS)
}
