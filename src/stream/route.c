/* A route's connection: how the sender's thread makes it, keeps it and ends it. */
#include <stdio.h>
#include <string.h>
#include <sys/random.h>

#include "sender.h"

enum {
    BACKOFF_FIRST_NS = 250000, /* between tries to connect */
    BACKOFF_MAX_NS = 100000000,
    LOOKUP_PAUSE_NS = 500000000,
};

static int set_host(struct route *route, const char *host)
{
    struct via_address address;
    int error = via_address_parse(host, &address);

    if (!error)
        error = via_nic_reaches(route->sender->worker.nic, &address);
    if (error || !strcmp(via_address_format(&address, route->host), host))
        return error;
    route->lookup = lookup_create(host);
    route->lookup_ns = read_clock_ns(CLOCK_MONOTONIC) + LOOKUP_PAUSE_NS;
    return route->lookup ? 0 : via_fail(-ENOMEM, "there is no memory for a destination");
}

int route_create(struct via_sender *sender, const struct via_destination *destination, struct route **made)
{
    if (!destination || !destination->port)
        return via_fail(-EINVAL, "a destination needs a port");

    struct route *route = *made = calloc(1, sizeof *route);
    if (!route)
        return via_fail(-ENOMEM, "there is no memory for a destination");
    route->sender = sender;
    route->lanes.worker = &sender->worker;
    counters_init(&route->counters);
    TAILQ_INIT(&route->waiting);
    for (uint32_t i = 0; i < LANES; i++) {
        STAILQ_INIT(&route->flights[i].posting);
        STAILQ_INIT(&route->flights[i].posted);
    }
    for (uint32_t i = 0; i < VIA_STREAMS_MAX; i++)
        STAILQ_INIT(&route->tracks[i].waiting);
    route->hello.magic = WIRE_MAGIC;
    route->port = destination->port;
    if (getrandom(&route->hello.sender, sizeof route->hello.sender, 0) < 0)
        return via_fail(-errno, "cannot get a random number: %m");
    return destination->host ? set_host(route, destination->host) : 0;
}

void route_free(struct route *route)
{
    if (route)
        lookup_release(route->lookup);
    free(route);
}

static void set_connected(struct route *route, bool connected)
{
    struct worker *worker = &route->sender->worker;

    if (connected == route->counters.connected)
        return;
    counters_connection(&route->counters, worker, connected);
    pthread_mutex_lock(&worker->lock);
    room_review(route->sender);
    pthread_mutex_unlock(&worker->lock);
}

/* Ends the connection, or the try for one. */
static void hang_up(struct route *route, int error, const char *reason)
{
    bool is_news = strcmp(route->reason, reason) != 0;

    snprintf(route->reason, sizeof route->reason, "%s", reason);
    lanes_break(&route->lanes, error, "the connection ended");
    set_connected(route, false);
    lanes_end(&route->lanes);
    deliveries_abandon(route);
    route->lanes.error = 0;
    route->dialled = route->answered = route->buffers_told = 0;
    free(route->buffers);
    route->buffers = NULL;
    route->hello.attempt++;
    /* The try itself is no part of the time between failures, however far the receiver is. */
    backoff_fail(&route->backoff, route->backoff.until_ns, BACKOFF_FIRST_NS, BACKOFF_MAX_NS);
    route->backoff.until_ns = read_clock_ns(CLOCK_MONOTONIC) + route->backoff.delay_ns;
    if (is_news && error != -ECANCELED)
        worker_tell(&route->sender->worker, VIA_STREAM_DISCONNECTED, route->index, error, route->reason);
}

static int dial_lanes(struct route *route, uint32_t count)
{
    struct via_dial dial = {.host = *route->host ? route->host : NULL,
                            .port = route->port,
                            .greeting = &route->hello,
                            .greeting_length = sizeof route->hello};
    struct worker *worker = &route->sender->worker;
    int error = worker_deepen(worker, (route->index + 1) * CONNECTION_COMPLETIONS);

    if (!error && !route->lanes.receive_region)
        error = lanes_init(&route->lanes, worker, worker->domain);
    for (; !error && route->dialled < count; route->dialled++) {
        route->hello.lane = route->dialled;
        error = lanes_add(&route->lanes, route->dialled, 0);
        if (!error)
            error = via_qp_dial(route->lanes.at[route->dialled].qp, &dial);
    }
    return error;
}

static int take_answer(struct route *route)
{
    struct via_greeting answer = {0};
    struct receiver_params params;
    int error = via_qp_dial_wait(route->lanes.at[route->answered].qp, 0, &answer);

    if (error && error != -ECONNABORTED)
        return error;
    memcpy(&params, answer.bytes, sizeof params);
    if (answer.length != sizeof params || params.magic != WIRE_MAGIC)
        return via_fail(-EPROTO, "what listens on that port is no receiver of streams, or one of another version");
    if (error)
        return params.busy ? via_fail(-EBUSY, "the receiver is busy with other senders") : error;
    if (params.memory_bytes > MEMORY_BYTES_MAX || !params.depth || params.depth > DEPTH_MAX ||
        params.buffer_count > BUFFERS_MAX)
        return via_fail(-EPROTO, "the receiver offers limits that make no sense");
    if (!route->answered) {
        route->params = params;
        route->buffers = calloc(params.buffer_count + 1, sizeof *route->buffers);
        if (!route->buffers || !space_open(&route->room, arena_bytes(&params) / PLACE_UNIT))
            return via_fail(-ENOMEM, "there is no memory for a connection");
    }
    route->answered++;
    return 0;
}

/* The first lane goes alone, so that a try which fails is cheap. Returns a descriptor to wait for, or -1. */
static int connect_lanes(struct route *route)
{
    int error = 0;

    while (!error && route->answered < LANES) {
        error = dial_lanes(route, route->answered ? LANES : 1);
        if (!error)
            error = take_answer(route);
    }
    if (error == -ETIMEDOUT)
        error = via_qp_dial_fd(route->lanes.at[route->answered].qp);
    if (error < 0)
        hang_up(route, error, via_last_error());
    return error < 0 || route->answered == LANES ? -1 : error;
}

/* No frame may start until we know which streams have buffers. */
static bool is_newly_ready(const struct route *route)
{
    return !route->counters.connected && route->answered == LANES && route->buffers_told == route->params.buffer_count;
}

static void open_for_frames(struct route *route)
{
    route->backoff = (struct backoff){0};
    *route->reason = '\0';
    set_connected(route, true);
    worker_tell(&route->sender->worker, VIA_STREAM_CONNECTED, route->index, 0, NULL);
}

/* A receiver may restart on another host, under the same name. */
static void follow_name(struct route *route, uint64_t now_ns)
{
    char host[VIA_ADDRESS_TEXT_MAX];
    struct via_address address;

    route->lookup_ns = now_ns + LOOKUP_PAUSE_NS;
    if (!lookup_renew(route->lookup, &address) || !strcmp(via_address_format(&address, host), route->host))
        return;
    memcpy(route->host, host, sizeof host);
    if (route->dialled)
        hang_up(route, -EHOSTUNREACH, "there was no answer, and the host now has another address");
}

static uint64_t next_lookup_ns(const struct route *route)
{
    return route->lookup && !route->answered ? route->lookup_ns : WAIT_NEVER;
}

int route_keep_connected(struct route *route, uint64_t now_ns)
{
    if (route->lanes.error)
        hang_up(route, route->lanes.error, route->lanes.reason);
    if (now_ns >= next_lookup_ns(route))
        follow_name(route, now_ns);

    int fd = route->answered < LANES && !backoff_is_on(&route->backoff, now_ns) ? connect_lanes(route) : -1;
    if (is_newly_ready(route))
        open_for_frames(route);
    return fd;
}

/* Nothing is submitted for a route that leaves, so its sequences need no lock. */
static void tell_end(struct route *route)
{
    struct message message = {.kind = MESSAGE_END};

    for (const struct track *track = route->tracks; track < route->tracks + VIA_STREAMS_MAX; track++)
        message.sequence += track->sequence;
    lanes_send(&route->lanes, EXPRESS_LANE, NULL, &message);
    route->has_told_end = true;
}

/* A close gives frames no time, and a removal does. */
static bool has_more_to_say(struct route *route)
{
    if (deliveries_are_pending(route))
        return route->is_removed;
    if (!route->has_told_end && lanes_have_room(&route->lanes, EXPRESS_LANE, 1))
        tell_end(route);
    return !route->has_told_end || !lanes_are_idle(&route->lanes);
}

bool route_leave(struct route *route, uint64_t now_ns)
{
    if (route->counters.connected && !route->lanes.error && now_ns < route->leave_by_ns && has_more_to_say(route))
        return false;
    hang_up(route, -ECANCELED, "the sender has left");
    return true;
}

uint64_t route_next_duty_ns(const struct route *route)
{
    if (route->lanes.error || route->may_advance)
        return 0;
    if (route->leave_by_ns)
        return route->leave_by_ns;
    return least(next_lookup_ns(route), route->dialled ? WAIT_NEVER : route->backoff.until_ns);
}
