/* Listeners, and the calls that wait for a program's answer. */
#include "connection.h"

enum { DEFAULT_CONNECTIONS = 4096, FIRST_FREE_PORT = 32768, FREE_PORTS = 28232 };

struct via_listener {
    struct object object;
    struct claim claim;
    struct waitable waitable;
    TAILQ_HEAD(, via_call) waiting;
    uint32_t load, load_max; /* calls and connections */
};

struct via_call {
    struct object object;
    struct via_listener *listener; /* that counts it; NULL once that is destroyed */
    struct peer *peer;
    struct control message;
    bool is_waiting; /* the program has not seen it */
    bool abandoned;
    TAILQ_ENTRY(via_call) entry;
};

static int claim_port(struct via_nic *nic, struct claim *claim)
{
    struct via_address address;
    int error = nic->link->ops->listen(nic->link, &claim->service, &claim->handle);

    memcpy(&address, claim->service.ip, sizeof address);
    if (!error && nic->network && !address_is_loopback(&address))
        error = nic->network->ops->listen(nic->network, &claim->service, &claim->network_handle);
    if (error)
        claim_drop(nic, claim);
    return error;
}

/* A port of 0 is replaced by a free one. */
int claim_take(struct via_nic *nic, struct claim *claim)
{
    uint32_t tries = claim->service.port ? 0 : FREE_PORTS, first = nic_random(nic) % FREE_PORTS;
    int error;

    do {
        if (tries)
            claim->service.port = (uint16_t)(FIRST_FREE_PORT + (first + --tries) % FREE_PORTS);
        error = claim_port(nic, claim);
    } while (error == -EADDRINUSE && tries);
    if (error == -EADDRINUSE)
        return fail(error, "port %u is taken", claim->service.port);
    return error ? fail_to(error, "listen") : 0;
}

void claim_drop(struct via_nic *nic, struct claim *claim)
{
    if (claim->handle)
        nic->link->ops->unlisten(nic->link, claim->handle);
    if (claim->network_handle)
        nic->network->ops->unlisten(nic->network, claim->network_handle);
    claim->handle = claim->network_handle = NULL;
}

void listener_count_out(struct via_listener *listener)
{
    listener->load--;
}

static void stop_waiting(struct via_call *call)
{
    struct via_listener *listener = call->listener;

    call->is_waiting = false;
    TAILQ_REMOVE(&listener->waiting, call, entry);
    waitable_set(call->object.nic, &listener->waitable, !TAILQ_EMPTY(&listener->waiting));
}

static void dispose_call(struct object *object)
{
    struct via_call *call = CONTAINER_OF(object, struct via_call, object);

    if (call->is_waiting)
        stop_waiting(call);
    if (call->listener)
        listener_count_out(call->listener);
    peer_release(call->peer);
}

static void reject(struct peer *peer, const struct control *call, enum rejection why, const void *greeting,
                   size_t length)
{
    struct control answer = control_make(CONTROL_REJECT, NULL, &call->header);

    answer.rejection = (uint8_t)why;
    control_set_greeting(&answer, greeting, length);
    if (peer->channel)
        control_send(peer, &answer);
}

/* The listener on that very address, or else the one on all addresses. */
static struct via_listener *find_listener(struct via_nic *nic, const struct control *call)
{
    struct via_listener *found = NULL;
    struct object *object;

    LIST_FOREACH(object, &nic->objects[OBJECT_LISTENER], entry) {
        struct via_listener *listener = CONTAINER_OF(object, struct via_listener, object);
        const struct link_service *service = &listener->claim.service;

        if (service->port == call->port && !memcmp(service->ip, call->ip, sizeof call->ip))
            return listener;
        if (service->port == call->port && !memcmp(service->ip, &(struct via_address){0}, sizeof service->ip))
            found = listener;
    }
    return found;
}

void listeners_take_call(struct peer *peer, const struct control *message)
{
    struct via_listener *listener = find_listener(peer->nic, message);
    struct via_call *call = NULL;

    if (listener && listener->load < listener->load_max)
        call = object_create(peer->nic, OBJECT_CALL, sizeof *call, dispose_call);
    if (!call) {
        reject(peer, message, listener ? REJECTION_FULL : REJECTION_NO_LISTENER, NULL, 0);
        return;
    }
    call->listener = listener;
    call->peer = peer;
    call->message = *message;
    call->is_waiting = true;
    peer->references++;
    listener->load++;
    TAILQ_INSERT_TAIL(&listener->waiting, call, entry);
    waitable_set(peer->nic, &listener->waitable, true);
}

void calls_abandon(struct peer *peer, const struct packet_header *header)
{
    for (struct object *object = LIST_FIRST(&peer->nic->objects[OBJECT_CALL]), *next; object; object = next) {
        struct via_call *call = CONTAINER_OF(object, struct via_call, object);
        const struct packet_header *caller = &call->message.header;

        next = LIST_NEXT(object, entry);
        if (call->peer != peer ||
            (header && (header->source_qp != caller->source_qp || header->sequence != caller->sequence)))
            continue;
        call->abandoned = true;
        if (call->is_waiting)
            object_free(object);
    }
}

static void dispose_listener(struct object *disposed)
{
    struct via_listener *listener = CONTAINER_OF(disposed, struct via_listener, object);
    struct via_nic *nic = disposed->nic;
    struct object *object;

    claim_drop(nic, &listener->claim);
    for (struct via_call *call = TAILQ_FIRST(&listener->waiting), *next; call; call = next) {
        next = TAILQ_NEXT(call, entry);
        reject(call->peer, &call->message, REJECTION_NO_LISTENER, NULL, 0);
        object_free(&call->object);
    }
    LIST_FOREACH(object, &nic->objects[OBJECT_CALL], entry)
        if (CONTAINER_OF(object, struct via_call, object)->listener == listener)
            CONTAINER_OF(object, struct via_call, object)->listener = NULL;
    LIST_FOREACH(object, &nic->objects[OBJECT_QP], entry)
        if (CONTAINER_OF(object, struct via_qp, object)->listener == listener)
            CONTAINER_OF(object, struct via_qp, object)->listener = NULL;
    waitable_fini(&listener->waitable);
}

static int create(struct via_nic *nic, const struct via_listener_options *options, const struct via_address *address,
                  struct via_listener **result)
{
    if (!address_is_wildcard(address) && !nic->has_address(&nic->info, address))
        return fail(-EADDRNOTAVAIL, "\"%.64s\" is not an address of this host", options->host);

    struct via_listener *listener = object_create(nic, OBJECT_LISTENER, sizeof *listener, dispose_listener);
    if (!listener)
        return -ENOMEM;
    waitable_init(&listener->waitable);
    TAILQ_INIT(&listener->waiting);
    listener->load_max = options->max_connections ? options->max_connections : DEFAULT_CONNECTIONS;
    listener->claim.service.port = options->port;
    if (!address_is_wildcard(address) && !is_shared_address(nic, address->bytes))
        memcpy(listener->claim.service.ip, address, sizeof *address);

    int error = claim_take(nic, &listener->claim);
    if (error)
        object_free(&listener->object);
    else
        *result = listener;
    return error;
}

int via_listener_create(struct via_nic *nic, const struct via_listener_options *options, struct via_listener **listener)
{
    struct via_listener_options chosen = options ? *options : (struct via_listener_options){0};
    struct via_address address = {0};
    int error = chosen.host ? via_address_parse(chosen.host, &address) : 0;

    if (!error)
        error = nic_enter(nic);
    return error ? error : nic_leave(nic, create(nic, &chosen, &address, listener));
}

int via_listener_destroy(struct via_listener *listener)
{
    return object_destroy(&listener->object, NULL);
}

uint16_t via_listener_port(const struct via_listener *listener)
{
    return listener->claim.service.port;
}

int via_listener_fd(struct via_listener *listener)
{
    struct via_nic *nic = listener->object.nic;
    int error = nic_enter(nic);

    if (error)
        return error;
    return nic_leave(nic, waitable_fd(nic, &listener->waitable));
}

int via_listener_wait(struct via_listener *listener, int timeout_ms, struct via_call **call,
                      struct via_greeting *greeting)
{
    struct via_nic *nic = listener->object.nic;
    int error = nic_lock(nic);

    if (error)
        return error;
    error = waitable_wait(nic, &listener->waitable, deadline_after(nic, timeout_ms));
    if (!error) {
        *call = TAILQ_FIRST(&listener->waiting);
        stop_waiting(*call);
        control_get_greeting(&(*call)->message, greeting);
    }
    lock_release(&nic->lock);
    return error;
}

static int accept_call(struct via_call *call, struct via_qp *qp, const void *greeting, size_t length)
{
    if (qp->object.nic != call->object.nic)
        return fail(-EINVAL, "the queue pair belongs to another NIC");
    if (greeting_check(greeting, length) || check_idle(qp))
        return -EINVAL;
    if (call->abandoned) {
        object_free(&call->object);
        return fail(-ECONNRESET, "the caller has given up, or its process has ended");
    }

    struct control answer = control_make(CONTROL_ACCEPT, qp, &call->message.header);
    control_set_greeting(&answer, greeting, length);
    int error = control_send(call->peer, &answer);
    if (error)
        return error;
    connection_begin(qp, call->peer, &call->message);
    qp->listener = call->listener;
    call->listener = NULL;
    object_free(&call->object);
    return 0;
}

int via_call_accept(struct via_call *call, struct via_qp *qp, const void *greeting, size_t length)
{
    struct via_nic *nic = call->object.nic;
    int error = nic_enter(nic);

    return error ? error : nic_leave(nic, accept_call(call, qp, greeting, length));
}

int via_call_reject(struct via_call *call, const void *greeting, size_t length)
{
    struct via_nic *nic = call->object.nic;
    int error = greeting_check(greeting, length);

    if (!error)
        error = nic_enter(nic);
    if (error)
        return error;
    if (!call->abandoned)
        reject(call->peer, &call->message, REJECTION_BY_PROGRAM, greeting, length);
    object_free(&call->object);
    return nic_leave(nic, 0);
}
