/* The calling side: find the listener's NIC, and call it. Within a host we first try the NIC that had the port last
 * time, which costs no system call. Between hosts we always look, since that is how we learn that a peer has
 * restarted.
 *
 * Peer to peer, each side binds its own port before it looks for the other's, so at least one finds the other. */
#include "dial.h"

#include "base/address.h"
#include "base/hash.h"
#include "connection.h"
#include "listener.h"
#include "message.h"
#include "name.h"

enum {
    LOOK_AGAIN_NS = 10 * NS_PER_MS,
    PEER_TO_PEER_AGAIN_NS = 100 * NS_PER_MS,
    ASK_BACKUP_NS = 100 * NS_PER_MS,
};
#define BACKUP_TICKET (UINT64_C(1) << 32) /* with a call's number */

static struct link_service name_dialled(const struct via_call *call)
{
    struct link_service name = {.port = call->info.remote.endpoint.port, .kind = (uint8_t)call->space};

    memcpy(name.ip, &call->info.remote.endpoint.address, sizeof name.ip);
    return name;
}

static struct cached_name *cache_entry(const struct via_call *call)
{
    struct link_service name = name_dialled(call);

    return &call->object.nic->cm->names[hash_bytes(&name, sizeof name) % CACHED_NAMES];
}

void dials_forget_peer(struct peer *peer)
{
    struct cached_name *names = peer->nic->cm->names;

    for (size_t i = 0; i < CACHED_NAMES; i++)
        if (names[i].peer == peer)
            names[i].peer = NULL;
}

/* `listener` is what the link said that it calls itself, if anything: a NAT may have changed what we dialled. */
static int send_req(struct via_call *call, struct peer *peer, const struct link_service *listener)
{
    const struct via_call_info *info = &call->info;
    struct control message = call_message(call, CM_REQ, info->greeting.bytes, info->greeting.length);

    message.space = (uint8_t)call->space;
    message.peer_to_peer = call->binding.is_held;
    message.source_address = info->local.endpoint.address;
    message.source_port = info->local.endpoint.port;
    message.port = listener->port ? listener->port : info->remote.endpoint.port;
    memcpy(&message.address, listener->ip, sizeof message.address);
    if (address_is_wildcard(&message.address))
        message.address = info->remote.endpoint.address;
    if (call->is_named) {
        message.port = 0;
        message.address = call->name;
    }

    int error = control_send(peer, &message);
    if (error)
        return error;
    call_advance(call, CALL_REQ_SENT);
    call->awaits_name_server = false;
    call->suspended_at = 0;
    call->info.error = 0;
    call->info.reason = NULL;
    call_set_peer(call, peer);
    return 0;
}

static bool is_near(const struct via_call *call)
{
    struct via_nic *nic = call->object.nic;

    return !nic->network || nic->has_address(&nic->info, &call->info.remote.endpoint.address);
}

static int call_next_candidate(struct via_call *call)
{
    int slot = candidates_next(&call->candidates);
    struct link_address where = {.slot = (uint16_t)slot};
    struct peer *peer;

    if (slot < 0)
        return -ECONNREFUSED;
    memcpy(where.ip, &call->info.remote.endpoint.address, sizeof where.ip);

    int error = peer_find(call->object.nic->engine->native, &where, &peer);
    return error ? error : send_req(call, peer, &(struct link_service){0});
}

/* Asks the name server; or, if that has been asked and is silent, its backup too. */
static int ask_name_server(struct via_call *call)
{
    struct via_nic *nic = call->object.nic;
    struct link_service service = name_dialled(call);
    bool asks_backup = call->awaits_name_server;

    service.port = name_server_port(nic, asks_backup);
    service.kind = 0;
    call->candidates = (struct candidates){0};
    call->awaits_name_server = !asks_backup;
    if (!asks_backup)
        call_start_timer(call, ASK_BACKUP_NS);
    engine_note_activity(nic->engine);
    return nic->network->ops->look_up(nic->network, &service, &(struct link_source){0},
                                      call->key.number | (asks_backup ? BACKUP_TICKET : 0));
}

static int look_up(struct via_call *call)
{
    struct via_nic *nic = call->object.nic;
    const struct via_endpoint *endpoint = &call->info.remote.endpoint;
    struct link_service service = name_dialled(call);

    if (call->is_named && (call->has_candidates = is_near(call))) {
        int error = name_survey(nic, &call->name, &call->candidates);
        return error ? error : call_next_candidate(call);
    }
    if (call->is_named)
        return ask_name_server(call);
    if (is_near(call)) {
        int error = binding_look_up(nic, endpoint, call->space, call->key.number);
        if (error != -ECONNREFUSED || !is_shared_address(nic, service.ip))
            return error;
    }
    service.kind = 0;
    engine_note_activity(nic->engine);

    const struct via_address *own = &call->info.local.endpoint.address;
    struct link_source source = port_source(nic, port_serving(nic, own), own, &endpoint->address);
    return nic->network->ops->look_up(nic->network, &service, &source, call->key.number);
}

static void give_up(struct via_call *call, int error, const char *reason)
{
    call->awaits_name_server = false;
    call_stop_timer(call);
    /* Peer to peer, the other side may be yet to come. Its own look-up may fail, for a moment's want of memory or
     * since its host has no name server just then, so we look again too. */
    if (call->binding.is_held && (error == -ECONNREFUSED || error == -ECONNRESET ||
                                  (error == -EHOSTUNREACH && call->is_named && !is_near(call)))) {
        if (call->is_named)
            name_suspend(call);
        else
            call_start_timer(call, PEER_TO_PEER_AGAIN_NS);
        return;
    }
    if (error == -ECONNREFUSED && nic_now_ns(call->object.nic) < call->patient_until_ns) {
        call_start_timer(call, LOOK_AGAIN_NS);
        return;
    }
    if (!reason && error == -ECONNREFUSED && call->is_named)
        reason = "nobody on that host listens under that name";
    if (!reason && error == -ENETUNREACH && nic_speaks_roce(call->object.nic))
        reason = "RoCE uses only the NIC's own address, which is of the other IP version: choose one with --address";
    if (!reason)
        reason = error == -ECONNREFUSED ? "nobody listens on that address and port"
                                        : "there are no descriptors or memory left to dial with";
    call->info.greeting = (struct via_greeting){0};
    if (call->info.error)
        call_fail(call, call->info.error, call->info.reason);
    else
        call_fail(call, error, reason);
}

void dial_search(struct via_call *call)
{
    struct via_address *address = &call->info.remote.endpoint.address;

    call->suspended_at = 0;
    if (call->may_try_loopback)
        *address = call->object.nic->info.address;

    int error = look_up(call);
    if (error == -ECONNREFUSED && call->may_try_loopback) {
        *address = (struct via_address){{IPV4_LOOPBACK}};
        error = look_up(call);
    }
    if (error)
        give_up(call, error, NULL);
}

void dial_miss(struct via_call *call, int error, const char *reason)
{
    call_advance(call, CALL_RESOLVING);
    call_set_peer(call, NULL);
    if (call->is_named && (error == -ECONNREFUSED || error == -ECONNRESET || error == -EACCES)) {
        error = call_next_candidate(call);
        reason = NULL;
        if (!error)
            return;
    }
    if (!call->is_from_cache) {
        give_up(call, error, reason);
        return;
    }
    /* If that NIC died with our call, and no other has its name, then its death is the outcome. */
    if (error != -ECONNREFUSED) {
        call->info.error = error;
        call->info.reason = reason;
    }
    call->is_from_cache = false;
    cache_entry(call)->peer = NULL;
    dial_search(call);
}

void dial_refused(struct via_call *call, const struct control *message)
{
    if (call->is_named && !call->has_candidates && message->greeting_length == sizeof call->candidates) {
        memcpy(&call->candidates, message->greeting, sizeof call->candidates);
        call->has_candidates = true;
    }
    dial_miss(call, -ECONNREFUSED, NULL);
}

void dial_found(struct link_host *host, uint64_t ticket, const struct link_address *address, int error,
                const char *reason)
{
    struct via_call *call = call_find(native_of_host(host)->nic, NULL, (uint32_t)ticket);
    struct peer *peer;

    /* A host need not have a backup, so only the name server's failure counts. */
    if (!call || call->state != CALL_RESOLVING || (error && ticket & BACKUP_TICKET))
        return;
    if (!error) {
        struct link_address where = *address;

        /* Within this host, the name that answered may be a wildcard. */
        if (!where.identity)
            memcpy(where.ip, &call->info.remote.endpoint.address, sizeof where.ip);
        reason = NULL;
        error = peer_find(call->object.nic->engine->native, &where, &peer);
    }
    if (!error)
        error = send_req(call, peer, &address->listener);
    if (error)
        give_up(call, error, reason);
    else if (!call->binding.is_held && !call->is_named && peer->channel->link == peer->nic->link)
        *cache_entry(call) = (struct cached_name){name_dialled(call), peer};
}

/* RoCE does not carry the calls' numbers. */
static bool comes_first(const struct via_call *call, const struct control *other)
{
    return call_crosses_roce(call) ? address_compare(&call->object.nic->info.address, &call->peer->info.address) < 0
                                   : call->key.number <= other->call;
}

void dial_take_crossing(struct via_call *call, struct peer *peer, const struct control *message)
{
    struct via_greeting ours = call->info.greeting;

    /* Of two calls that cross, the one that comes first is answered. The other is hung up by both sides, since
     * either may have more dials with the same names. */
    if (message->source_port != call->info.remote.endpoint.port || (call->peer == peer && comes_first(call, message))) {
        cm_reject(peer, message, REJECTION_NO_LISTENER);
        return;
    }
    if (call->peer)
        cm_reject(call->peer, &(struct control){.call = call->key.number}, REJECTION_BY_PROGRAM);
    if (call_take(call, peer, message) || call_answer(call, ours.bytes, ours.length))
        call_fail(call, -ENOMEM, "the answer could not be sent, for want of memory");
    else
        connection_begin(call);
}

int dial_parse(const struct via_dial *dial, struct via_address *address)
{
    if (!dial || (!dial->port && !dial->name.bytes))
        return via_fail(-EINVAL, "dialling needs a port, or a name");
    if (CHECK_RESERVED(dial))
        return -EINVAL;
    if ((dial->port || dial->own_port) && (dial->name.bytes || dial->own_name.bytes))
        return via_fail(-EINVAL, "a dial has ports or names, not both");
    if (dial->space > VIA_SPACE_DATAGRAMS)
        return via_fail(-EINVAL, "unknown port space");
    *address = (struct via_address){0};

    int error = greeting_check(dial->greeting, dial->greeting_length);
    return error || !dial->host ? error : via_address_parse(dial->host, address);
}

/* Numbers go round from a random start, so that two NICs' are unlikely to be equal. */
static uint32_t next_number(struct via_nic *nic)
{
    uint32_t number = nic->cm->last_number ? nic->cm->last_number + 1 : nic_random(nic);

    while (call_find(nic, NULL, number))
        number++;
    return nic->cm->last_number = number;
}

static int check_dial(const struct via_call *call, const struct via_dial *dial)
{
    struct via_nic *nic = call->object.nic;
    const struct via_call_info *info = &call->info;
    int error = check_reachable(nic, &info->remote.endpoint.address);

    if (!error && nic_speaks_roce(nic) && !is_near(call) &&
        (call->is_named || (call->qp && call->qp->options.type == VIA_QP_EXTENDED)))
        error = via_fail(-EOPNOTSUPP, "names and XRC do not cross RoCE");
    if (!error && nic->taps)
        error = taps_run(nic, &(struct tap_event){TAP_DIAL, .device = port_serving(nic, &info->local.endpoint.address)})
                    ->error;
    if (!error && dial->port && dial->own_port == dial->port && is_near(call))
        error = via_fail(-EINVAL, "on one host, the two sides need different ports; both are %u", dial->port);
    return error;
}

/* Peer to peer, the caller listens too. */
static int bind_own_side(struct via_call *call, const struct via_dial *dial)
{
    if (dial->own_port)
        call->binding = (struct binding){.port = dial->own_port, .both_families = true, .dial = call};
    else if (dial->own_name.bytes)
        call->binding = (struct binding){name_digest(dial->own_name, dial->name), .is_named = true, .dial = call};
    else
        return 0;
    call->info.local.endpoint.port = dial->own_port;
    return binding_take(call->object.nic, &call->binding);
}

int dial_start(struct via_call *call, const struct via_dial *dial, struct via_address address)
{
    struct via_nic *nic = call->object.nic;
    struct via_call_info *info = &call->info;

    info->remote.endpoint =
        (struct via_endpoint){address_is_wildcard(&address) ? nic->info.address : address, dial->port};
    info->local.endpoint = dial->source;
    if (address_is_wildcard(&dial->source.address))
        info->local.endpoint.address = nic->info.address;
    call->space = dial->space;
    call->patient_until_ns = nic_now_ns(nic) + (uint64_t)dial->patience_ms * NS_PER_MS;
    call->is_named = dial->name.bytes;
    call->name = name_digest(dial->name, dial->own_name);
    call->may_try_loopback = address_is_wildcard(&address) && !call->is_named;

    int error = check_dial(call, dial);
    if (!error)
        error = bind_own_side(call, dial);
    if (!error)
        error = call_register(call, NULL, next_number(nic));
    if (error)
        return error;
    call_advance(call, CALL_RESOLVING);
    info->greeting.length = (uint32_t)dial->greeting_length;
    if (dial->greeting_length)
        memcpy(info->greeting.bytes, dial->greeting, dial->greeting_length);

    const struct cached_name *cached = cache_entry(call);
    struct link_service name = name_dialled(call);
    call->is_from_cache = cached->peer && !dial->own_port && !memcmp(&cached->dialled, &name, sizeof name) &&
                          !send_req(call, cached->peer, &(struct link_service){0});
    if (!call->is_from_cache)
        dial_search(call);
    return 0;
}
