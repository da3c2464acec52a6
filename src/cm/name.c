/* Names, which stand in for ports. A NIC joins a group whose address is the digest of each name that it has, so
 * anyone on its host can list the NICs that have a name. Callers on other hosts get that list from the name server:
 * whichever NIC holds a UDP port that follows from the key. That one may be stopped, so another holds a second port,
 * as its backup. */
#include "name.h"

#include "dial.h"
#include "listener.h"
#include "message.h"

enum { FIRST_NAME_SERVER_PORT = 25023, NAME_SERVER_PORTS = 64, ROUND_NS = 50000000 };

__extension__ typedef unsigned __int128 digest;

/* FNV-1a. Peers are trusted, so it only has to keep accidents apart. */
static digest mix(digest sum, const void *bytes, size_t length)
{
    for (const uint8_t *byte = bytes; length; length--)
        sum = (sum ^ *byte++) * ((digest)1 << 88 | 0x13b);
    return sum;
}

static digest mix_name(digest sum, struct via_name name)
{
    return name.bytes ? mix(mix(sum, &(uint64_t){name.length}, sizeof(uint64_t)), name.bytes, name.length) : sum;
}

struct via_address name_digest(struct via_name called, struct via_name caller)
{
    digest sum = mix_name(mix_name((digest)0x6c62272e07bb0142 << 64 | 0x62b821756295c58d, called), caller);
    struct via_address result;

    memcpy(&result, &sum, sizeof result);
    return result;
}

/* Two keys that share one of their ports seldom share both. */
uint16_t name_server_port(const struct via_nic *nic, bool of_backup)
{
    uint64_t fingerprint = nic->info.network.key_fingerprint;
    uint64_t step = of_backup ? 1 + fingerprint / NAME_SERVER_PORTS % (NAME_SERVER_PORTS - 1) : 0;

    return (uint16_t)(FIRST_NAME_SERVER_PORT + (fingerprint + step) % NAME_SERVER_PORTS);
}

static void schedule_round(struct via_nic *nic)
{
    if (!nic->cm->round_ns)
        nic->cm->round_ns = nic_now_ns(nic) + ROUND_NS;
    engine_note_activity(nic->engine);
}

static bool hold_port(struct via_nic *nic, bool of_backup, void **handle)
{
    return !nic->network->ops->listen(nic->network, &(struct link_service){.port = name_server_port(nic, of_backup)},
                                      handle);
}

/* The name server keeps its port until its NIC closes. The others try for it while they have names, in case that has
 * happened. */
static void seek_name_server(struct via_nic *nic)
{
    struct cm *cm = nic->cm;

    if (!nic->network || !cm->name_count || cm->name_server)
        return;
    if (!hold_port(nic, false, &cm->name_server)) {
        if (!cm->backup)
            hold_port(nic, true, &cm->backup);
        schedule_round(nic);
    } else if (cm->backup) {
        nic->network->ops->unlisten(nic->network, cm->backup);
        cm->backup = NULL;
    }
}

void name_suspend(struct via_call *call)
{
    call->suspended_at = ++call->object.nic->cm->suspensions;
    schedule_round(call->object.nic);
}

/* One a round, since a survey takes as long as the host has names. */
static void resume_longest_suspended(struct via_nic *nic)
{
    struct via_call *longest = NULL;
    struct binding *binding;

    LIST_FOREACH(binding, &nic->cm->bindings, entry)
        if (binding->dial && binding->dial->suspended_at &&
            (!longest || binding->dial->suspended_at < longest->suspended_at))
            longest = binding->dial;
    if (!longest)
        return;
    schedule_round(nic);
    dial_search(longest);
}

uint64_t names_run_timers(struct via_nic *nic, uint64_t now_ns, uint64_t due_ns)
{
    uint64_t round_ns = nic->cm->round_ns;
    int cancellable;

    if (!round_ns || round_ns > now_ns)
        return round_ns ? least(round_ns, due_ns) : due_ns;
    nic->cm->round_ns = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
    seek_name_server(nic);
    resume_longest_suspended(nic);
    pthread_setcancelstate(cancellable, NULL);
    return now_ns; /* the links must be serviced again */
}

static bool has_name(const struct binding *binding, const struct via_address *name)
{
    return binding->is_named && !memcmp(&binding->address, name, sizeof *name);
}

static void *shared_claim(struct via_nic *nic, const struct binding *binding)
{
    struct binding *other;

    LIST_FOREACH(other, &nic->cm->bindings, entry)
        if (other != binding && has_name(other, &binding->address))
            return other->handle;
    return NULL;
}

int name_take(struct via_nic *nic, struct binding *binding)
{
    if (!nic->link->ops->join)
        return via_fail(-EOPNOTSUPP, "this NIC's link has no names");

    int error = (binding->handle = shared_claim(nic, binding))
                    ? 0
                    : nic->link->ops->join(nic->link, binding->address.bytes, &binding->handle);
    if (error)
        return fail_to(error, "take a name");
    binding->is_held = true;
    LIST_INSERT_HEAD(&nic->cm->bindings, binding, entry);
    nic->cm->name_count++;
    seek_name_server(nic);
    engine_note_activity(nic->engine);
    return 0;
}

void name_drop(struct via_nic *nic, struct binding *binding)
{
    nic->cm->name_count--;
    if (shared_claim(nic, binding))
        binding->handle = NULL;
}

static bool can_take(struct binding *binding, const struct peer *peer, const struct control *call)
{
    /* Both sides of a pair may have one name, and then a dial finds itself too. */
    if (binding->dial)
        return !peer->is_self || binding->dial->key.number != call->call;

    const struct via_listener *listener = CONTAINER_OF(binding, struct via_listener, binding);
    return !listener->paused && listener->load < listener->load_max;
}

/* A dial whose own call crosses this one comes first: the peer may have answered that already. */
struct binding *name_find(struct peer *peer, const struct control *call)
{
    struct binding *binding, *oldest = NULL, *crossing = NULL;

    LIST_FOREACH(binding, &peer->nic->cm->bindings, entry) {
        if (!has_name(binding, &call->address) || binding->space != call->space || !can_take(binding, peer, call))
            continue;
        oldest = binding;
        if (binding->dial && binding->dial->peer == peer &&
            (!crossing || binding->dial->key.number < crossing->dial->key.number))
            crossing = binding;
    }
    return crossing ? crossing : oldest;
}

int name_survey(struct via_nic *nic, const struct via_address *name, struct candidates *candidates)
{
    *candidates = (struct candidates){0};
    return nic->link->ops->survey ? nic->link->ops->survey(nic->link, name->bytes, NULL, candidates->slots) : 0;
}

void name_refer(struct peer *peer, const struct control *call)
{
    struct via_nic *nic = peer->nic;
    struct control rejection = cm_rejection(call, REJECTION_NO_LISTENER);
    struct candidates others;

    if (peer->channel->link != nic->link) {
        name_survey(nic, &call->address, &others);
        others.slots[nic->link->slot / 64] &= ~(UINT64_C(1) << nic->link->slot % 64);
        cm_set_greeting(&rejection, &others, sizeof others);
    }
    cm_send_rejection(peer, &rejection);
}

int candidates_next(struct candidates *candidates)
{
    for (int word = 0; word < LINK_SLOTS / 64; word++) {
        uint64_t bits = candidates->slots[word];

        if (bits) {
            candidates->slots[word] = bits & (bits - 1);
            return word * 64 + __builtin_ctzll(bits);
        }
    }
    return -1;
}
