#include "listener.h"

#include "base/address.h"
#include "inbox.h"
#include "message.h"
#include "name.h"

enum { DEFAULT_CONNECTIONS = 4096 };

void listener_take_call(struct via_listener *listener, struct peer *peer, const struct control *message)
{
    struct via_call *call = NULL;

    if (!listener->paused && listener->load < listener->load_max)
        call = call_create(peer->nic, listener->inbox, listener->context);
    if (!call || call_take(call, peer, message)) {
        if (call)
            object_free(&call->object);
        cm_reject(peer, message, listener->paused ? REJECTION_NO_LISTENER : REJECTION_FULL);
        return;
    }
    call->listener = listener;
    call->is_unseen = true;
    listener->load++;
    TAILQ_INSERT_TAIL(&listener->calls, call, listener_entry);
    call_tell(call, VIA_NEWS_CALL);
}

void listener_release_call(struct via_call *call)
{
    if (!call->listener)
        return;
    call->listener->load--;
    TAILQ_REMOVE(&call->listener->calls, call, listener_entry);
    call->listener = NULL;
}

static void set_inbox(struct via_listener *listener, struct via_inbox *inbox)
{
    struct via_call *call;

    TAILQ_FOREACH(call, &listener->calls, listener_entry)
        if (call->is_unseen)
            call_set_inbox(call, inbox);
    if (listener->inbox)
        listener->inbox->object.users--;
    listener->inbox = inbox;
    if (inbox)
        inbox->object.users++;
}

static void dispose_listener(struct object *object)
{
    struct via_listener *listener = CONTAINER_OF(object, struct via_listener, object);

    binding_drop(object->nic, &listener->binding);
    for (struct via_call *call = TAILQ_FIRST(&listener->calls), *next; call; call = next) {
        next = TAILQ_NEXT(call, listener_entry);
        listener_release_call(call);
        if (call->is_unseen)
            object_free(&call->object);
    }
    if (listener->inbox)
        listener->inbox->object.users--;
    if (listener->own_inbox)
        object_free(&listener->own_inbox->object);
}

static int create(struct via_nic *nic, const struct via_listener_options *options, const struct via_address *address,
                  struct via_listener **result)
{
    if (options->space > VIA_SPACE_DATAGRAMS)
        return via_fail(-EINVAL, "unknown port space");
    if (options->name.bytes && (options->host || options->port))
        return via_fail(-EINVAL, "a listener with a name has no host or port");
    if (options->inbox && inbox_check(options->inbox, nic))
        return -EINVAL;
    if (!address_is_wildcard(address) && !nic->has_address(&nic->info, address))
        return via_fail(-EADDRNOTAVAIL, "\"%.64s\" is not an address of this host", options->host);

    struct via_listener *listener = object_create(nic, OBJECT_LISTENER, sizeof *listener, dispose_listener);
    if (!listener)
        return -ENOMEM;
    TAILQ_INIT(&listener->calls);
    listener->context = options->context;
    listener->paused = options->paused;
    listener->load_max = options->max_connections ? options->max_connections : DEFAULT_CONNECTIONS;
    listener->binding = (struct binding){.port = options->port, .space = options->space};
    listener->binding.is_named = options->name.bytes;
    if (listener->binding.is_named)
        listener->binding.address = name_digest(options->name, (struct via_name){0});
    else if (!options->host || is_shared_address(nic, address->bytes))
        listener->binding.both_families = true;
    else
        listener->binding.address = *address;
    set_inbox(listener, options->inbox ? options->inbox : (listener->own_inbox = inbox_create(nic)));

    int error = listener->inbox ? binding_take(nic, &listener->binding) : -ENOMEM;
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
    int error = CHECK_RESERVED(&chosen);

    if (!error && chosen.host)
        error = via_address_parse(chosen.host, &address);
    if (!error)
        error = nic_enter(nic);
    return OUTERMOST(error ? error : nic_leave(nic, create(nic, &chosen, &address, listener)));
}

int via_listener_start(struct via_listener *listener)
{
    int error = nic_enter(listener->object.nic);

    if (error)
        return OUTERMOST(error);
    listener->paused = false;
    return OUTERMOST(nic_leave(listener->object.nic, 0));
}

int via_listener_move(struct via_listener *listener, struct via_inbox *inbox)
{
    struct via_nic *nic = listener->object.nic;
    int error = inbox_check(inbox, nic);

    if (!error)
        error = nic_enter(nic);
    if (error)
        return OUTERMOST(error);
    set_inbox(listener, inbox);
    return OUTERMOST(nic_leave(nic, 0));
}

int via_listener_destroy(struct via_listener *listener)
{
    return OUTERMOST(object_destroy(&listener->object, NULL));
}

uint16_t via_listener_port(const struct via_listener *listener)
{
    return listener->binding.port;
}

static int check_own_inbox(const struct via_listener *listener)
{
    return listener->inbox == listener->own_inbox ? 0 : via_fail(-EINVAL, "the listener's calls go to an inbox");
}

int via_listener_fd(struct via_listener *listener)
{
    struct via_nic *nic = listener->object.nic;
    int error = nic_enter(nic);

    if (error)
        return OUTERMOST(error);
    error = check_own_inbox(listener);
    return OUTERMOST(nic_leave(nic, error ? error : waitable_fd(&listener->inbox->waitable)));
}

int via_listener_wait(struct via_listener *listener, int timeout_ms, struct via_call **call,
                      struct via_greeting *greeting)
{
    struct via_nic *nic = listener->object.nic;
    struct via_news news;
    int error = nic_lock(nic);

    if (error)
        return OUTERMOST(error);
    error = check_own_inbox(listener);
    if (!error)
        error = inbox_wait(listener->inbox, timeout_ms, &news);
    if (!error) {
        *call = news.call;
        call_set_inbox(news.call, NULL);
        if (greeting)
            *greeting = news.call->info.greeting;
    }
    lock_release(&nic->engine->lock);
    return OUTERMOST(error);
}
