/* The sender's thread, which serves its routes in turn. */
#include "sender.h"

/* While a large frame moves, we do the NIC's work, which is faster than handing it to the NIC's thread and back. This
 * outlasts a write on a fast path. On a slow one we sleep for the rest of each. */
enum { SPIN_NS = 1000000 };

/* Takes over what the program has left to do, and returns whether the sender is closing. */
static bool follow_program(struct via_sender *sender)
{
    pthread_mutex_lock(&sender->worker.lock);
    bool closing = sender->worker.closing;
    uint32_t removed = sender->removed;
    sender->served |= sender->added;
    sender->added = sender->removed = 0;
    pthread_mutex_unlock(&sender->worker.lock);

    for (uint32_t left = closing ? sender->served : removed, i; take_index(&left, &i);) {
        struct route *route = sender->routes[i];

        route->is_removed |= (removed & bit_of(i)) != 0;
        if (!route->leave_by_ns)
            route->leave_by_ns = wait_deadline_ns(LINGER_MS);
    }
    /* Only now, so that a route which leaves has every frame that is meant for it. */
    deliveries_admit(sender);
    return closing;
}

/* The routes of a sender that closes stay, since its last callback may ask for their statistics. */
static void retire(struct via_sender *sender, uint32_t index)
{
    struct route *route = sender->routes[index];

    sender->served &= ~bit_of(index);
    if (!route->is_removed)
        return;
    pthread_mutex_lock(&sender->worker.lock);
    sender->routes[index] = NULL;
    pthread_mutex_unlock(&sender->worker.lock);
    lanes_free(&route->lanes);
    route_free(route);
    worker_tell(&sender->worker, VIA_STREAM_DISCONNECTED, index, -ECANCELED, "the destination was removed");
}

/* Returns how many descriptors there are to wait for. */
static size_t serve_routes(struct via_sender *sender, int *fds)
{
    uint64_t now_ns = read_clock_ns(CLOCK_MONOTONIC);
    size_t count = 0;

    for (uint32_t left = sender->served, i; take_index(&left, &i);) {
        struct route *route = sender->routes[i];

        if (!route->leave_by_ns) {
            fds[count++] = route_keep_connected(route, now_ns);
        } else if (route_leave(route, now_ns)) {
            retire(sender, i);
            continue;
        }
        deliveries_advance(route);
    }
    if (sender->large_flying)
        affinity_review(&sender->worker.affinity, now_ns);
    return count;
}

static uint64_t next_duty_ns(const struct via_sender *sender)
{
    uint64_t due_ns = WAIT_NEVER;

    for (uint32_t left = sender->served, i; take_index(&left, &i);)
        due_ns = least(due_ns, route_next_duty_ns(sender->routes[i]));
    return due_ns;
}

void sender_thread_run(struct worker *worker)
{
    struct via_sender *sender = (struct via_sender *)worker;
    int fds[VIA_RECEIVERS_MAX];

    for (bool closing = false;;) {
        if (worker_was_kicked(worker))
            closing = follow_program(sender);

        size_t fd_count = serve_routes(sender, fds);
        if (closing && !sender->served)
            return;

        uint64_t spin_ns =
            sender->large_flying ? excess(sender->moved_ns + SPIN_NS, read_clock_ns(CLOCK_MONOTONIC)) : 0;
        if (spin_ns || !worker_poll(worker))
            worker_wait(worker, fds, fd_count, spin_ns, next_duty_ns(sender));
    }
}
