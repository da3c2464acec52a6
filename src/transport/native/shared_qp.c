#include "shared_qp.h"

#include <stdlib.h>

#include "control.h"
#include "device/domain.h"
#include "device/qp_state.h"
#include "device/srq.h"

/* Each reset starts a new generation. */
struct settings {
    uint32_t number; /* 0 once it has ended */
    uint32_t generation;
    struct via_qp_attr attr;
};

/* The words of a via_shared_qp. One program at a time changes `settings`, but any NIC may be executing a packet. */
struct record {
    _Atomic uint32_t version; /* of `settings`: 0 if the place was never used, and odd while they are being written */
    struct settings settings;
    /* Both have a generation in their upper half, so that a NIC which is behind cannot spoil the next one. */
    _Atomic uint64_t sequence;
    _Atomic uint64_t events;                 /* a bit for each kind that was raised */
    _Atomic uint64_t slots[LINK_SLOTS / 64]; /* of the NICs that have a queue pair for it */
};

_Static_assert(sizeof(struct record) <= sizeof((struct via_shared_qp){0}.words), "a record fits its place");

/* This NIC's side of a record, and what it has taken over from that. */
struct shared_qp {
    struct via_qp *qp; /* NULL until it is first needed */
    struct record *record;
    uint32_t place, version, generation, events;
    bool owes_notice;
    SLIST_ENTRY(shared_qp) notice_entry;
};

struct shared_domain {
    struct via_shared_qp *table;
    struct via_qp_options options;
    uint32_t count;                 /* of places, beyond which it has no queue pair */
    uint16_t hints[VIA_SHARED_QPS]; /* by a hash of a number: where that was last found */
    struct shared_qp qps[VIA_SHARED_QPS];
};

static struct record *record_at(const struct shared_domain *shared, uint32_t place)
{
    return (struct record *)(void *)shared->table[place].words;
}

/* False if a program is changing the settings. Its call has yet to return, so the old ones still hold. */
static bool read_settings(struct record *record, struct settings *settings, uint32_t *version)
{
    *version = atomic_load_explicit(&record->version, memory_order_acquire);
    copy_untrusted(settings, &record->settings, sizeof *settings);
    /* A read-modify-write is ordered after the copy, which a load would not be. */
    return *version % 2 == 0 && atomic_fetch_add(&record->version, 0) == *version;
}

static void update_in_generation(_Atomic uint64_t *word, uint32_t generation, uint32_t keep, uint32_t set)
{
    uint64_t old = *word;

    while (old >> 32 == generation &&
           !atomic_compare_exchange_weak(word, &old, (uint64_t)generation << 32 | (old & keep) | set))
        continue;
}

/* ---- Following the record ---- */

static int advance(struct via_qp *qp, struct via_qp_attr attr)
{
    enum via_qp_state goal = (enum via_qp_state)least(attr.state, VIA_QP_ERROR);
    int error = 0;

    while (!error && qp->attr.state != goal && qp->attr.state != VIA_QP_ERROR &&
           (qp->attr.state < goal || goal == VIA_QP_READY)) {
        attr.state = goal == VIA_QP_ERROR || qp->attr.state > goal ? goal : qp->attr.state + 1;
        error = qp_modify(qp, &attr, VIA_QP_STATE | (attr.state == VIA_QP_RECEIVING ? VIA_QP_REMOTE : 0));
    }
    return error ? error
                 : qp_modify(qp, &attr, VIA_QP_ACCESS | VIA_QP_RNR_DELAY | VIA_QP_PATH_MTU | VIA_QP_READ_DEPTHS);
}

static int take_settings(struct shared_qp *ours)
{
    struct settings settings;
    uint32_t version;

    if (!read_settings(ours->record, &settings, &version))
        return 0;
    if (settings.generation != ours->generation) {
        qp_reset(ours->qp);
        ours->generation = settings.generation;
        ours->events = 0;
    }
    ours->qp->number = settings.number;

    int error = advance(ours->qp, settings.attr);
    if (!error)
        ours->version = version;
    return error;
}

static void take_events(struct shared_qp *ours, uint32_t kinds)
{
    ours->events |= kinds;
    if (kinds & 1U << VIA_EVENT_ESTABLISHED)
        qp_establish(ours->qp);
    kinds &= ~(1U << VIA_EVENT_ESTABLISHED);
    if (kinds && ours->qp->attr.state != VIA_QP_ERROR)
        qp_fail(ours->qp, (enum via_event_kind)__builtin_ctz(kinds), "it failed in another process that shares it");
}

static int follow(struct shared_qp *ours)
{
    struct via_qp *qp = ours->qp;
    int error = 0, cancellable;

    if (ours->record->version != ours->version) {
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
        nic_lock_others(qp->object.nic);
        error = take_settings(ours);
        nic_unlock_others(qp->object.nic);
        pthread_setcancelstate(cancellable, NULL);
    }

    uint64_t events = ours->record->events, sequence = ours->record->sequence;
    if (events >> 32 == ours->generation && (uint32_t)events & ~ours->events)
        take_events(ours, (uint32_t)events & ~ours->events);
    if (sequence >> 32 == ours->generation && qp_is_connected(qp) && !qp->inbound.offset)
        qp->inbound.sequence = (uint32_t)sequence;
    return error;
}

static int add_qp(struct via_domain *domain, uint32_t place)
{
    struct shared_domain *shared = domain->shared;
    struct shared_qp *ours = &shared->qps[place];
    struct via_nic *nic = domain->object.nic;

    nic_lock_others(nic);
    int error = qp_create(domain, shared->options, &native_transport, &ours->qp);
    if (!error)
        qp_reset(ours->qp);
    nic_unlock_others(nic);
    if (error)
        return error;
    *ours = (struct shared_qp){ours->qp, record_at(shared, place), .place = place};
    ours->qp->shared = ours;
    /* On a card, its completions stay in their queues when it goes, since those know nothing of the queue pair. */
    ours->qp->is_leaving_completions = true;
    ours->record->slots[nic->link->slot / 64] |= UINT64_C(1) << nic->link->slot % 64;
    shared->count = (uint32_t)greatest(shared->count, place + 1);
    return 0;
}

/* VIA_SHARED_QPS if none has that number. */
static uint32_t find_place(struct shared_domain *shared, uint32_t number)
{
    uint16_t *hint = &shared->hints[(number + (number >> QP_INDEX_BITS) * 2531U) % VIA_SHARED_QPS];

    if (record_at(shared, *hint)->settings.number == number)
        return *hint;
    for (uint32_t place = 0; place < VIA_SHARED_QPS && record_at(shared, place)->version; place++)
        if (record_at(shared, place)->settings.number == number)
            return *hint = (uint16_t)place;
    return VIA_SHARED_QPS;
}

/* ---- Telling the others ---- */

static void follow_in_all_domains(struct via_nic *nic, uint32_t place)
{
    OBJECTS_FOREACH(each, nic, OBJECT_DOMAIN) {
        struct shared_domain *shared = CONTAINER_OF(each, struct via_domain, object)->shared;

        if (shared && place < shared->count && shared->qps[place].qp)
            follow(&shared->qps[place]);
    }
}

enum link_verdict shared_qp_take_notice(struct peer *peer, struct packet_header header)
{
    follow_in_all_domains(peer->nic, header.sequence);
    return LINK_CONSUMED;
}

/* A NIC that gets no notice finds out with its next packet, or its program's next call. */
void shared_qps_notify(struct native *native)
{
    for (struct shared_qp *ours; (ours = SLIST_FIRST(&native->pending_notices));) {
        uint32_t place = ours->place;

        SLIST_REMOVE_HEAD(&native->pending_notices, notice_entry);
        ours->owes_notice = false;
        for (unsigned slot = 1; slot < LINK_SLOTS; slot++) {
            bool has_it = ours->record->slots[slot / 64] >> slot % 64 & 1 && slot != native->link->slot;
            struct peer *peer = has_it ? peer_of_slot(native, (uint16_t)slot) : NULL;

            if (peer)
                control_send(peer, &(struct control){.header = {.kind = PACKET_SHARED_QP, .sequence = place}});
        }
        follow_in_all_domains(native->nic, place);
    }
}

static void queue_notice(struct shared_qp *ours)
{
    struct native *native = engine_of(&ours->qp->object)->native;

    if (!ours->owes_notice)
        SLIST_INSERT_HEAD(&native->pending_notices, ours, notice_entry);
    ours->owes_notice = true;
    engine_retry_by(native->engine, 0);
}

void shared_qp_note_event(struct via_qp *qp, enum via_event_kind kind)
{
    struct shared_qp *ours = qp->shared;

    if (ours->events >> kind & 1)
        return;
    ours->events |= 1U << kind;
    update_in_generation(&ours->record->events, ours->generation, UINT32_MAX, 1U << kind);
    queue_notice(ours);
}

void shared_qp_publish(struct via_qp *qp, unsigned fields)
{
    struct shared_qp *ours = qp->shared;
    struct record *record = ours->record;
    bool is_reset = fields & VIA_QP_STATE && qp->attr.state == VIA_QP_RESET;

    ours->version = (atomic_fetch_or(&record->version, 1) | 1) + 1;
    if (is_reset) {
        ours->generation = record->settings.generation + 1;
        ours->events = 0;
        record->events = (uint64_t)ours->generation << 32;
    }
    if (fields & VIA_QP_REMOTE)
        record->sequence = (uint64_t)ours->generation << 32 | qp->inbound.sequence;
    record->settings = (struct settings){qp->number, ours->generation, qp->attr};
    record->version = ours->version;
    if (is_reset || qp->attr.state == VIA_QP_ERROR)
        queue_notice(ours);
    shared_qps_notify(engine_of(&qp->object)->native);
}

/* ---- Packets ---- */

struct native_qp *shared_qp_for(struct native *native, uint32_t number, uint32_t srq_number)
{
    const struct via_srq *srq = srq_find(native->nic, srq_number);
    struct via_domain *domain = srq ? srq->options.extended_domain : NULL;
    uint32_t place = domain && domain->shared && number ? find_place(domain->shared, number) : VIA_SHARED_QPS;
    struct via_qp *qp = qp_find(native->nic, number); /* which refuses the queue, if it is to be this one */

    if (place < VIA_SHARED_QPS && (domain->shared->qps[place].qp || !add_qp(domain, place)))
        qp = domain->shared->qps[place].qp;
    if (!qp || !qp->shared)
        return NULL;
    if (follow(qp->shared))
        via_explain("shared queue pair 0x%06x cannot be served here: %s", number, via_last_error());
    /* A new one may have found its settings being written. It is in RESET, and so has the packet sent again. */
    return qp->number == number || !qp->shared->version ? native_qp_of(qp) : NULL;
}

void shared_qp_note_progress(struct via_qp *qp)
{
    update_in_generation(&qp->shared->record->sequence, qp->shared->generation, 0, qp->inbound.sequence);
}

/* ---- The program's calls ---- */

/* Freeing may release the locks, and a packet may then bring a new one. */
static void remove_qp(struct shared_qp *ours)
{
    for (struct via_qp *qp; (qp = ours->qp);) {
        shared_qps_notify(engine_of(&qp->object)->native); /* which takes it off that list */
        ours->qp = NULL;
        qp->shared = NULL;
        object_free(&qp->object);
    }
}

/* A NIC that had this one's slot may have left a queue pair with the next number behind. */
static int create(struct via_domain *domain, uint32_t place)
{
    struct shared_qp *ours = &domain->shared->qps[place];

    for (int tries = 0; tries < QP_INDEXES; tries++) {
        remove_qp(ours);

        int error = add_qp(domain, place);
        if (error)
            return error;
        ASSERT(ours->qp);
        if (find_place(domain->shared, ours->qp->number) == VIA_SHARED_QPS) {
            shared_qp_publish(ours->qp, VIA_QP_STATE);
            return 0;
        }
    }
    return via_fail(-ENOMEM, "the domain has queue pairs with all of this NIC's numbers");
}

int shared_qp_open(struct via_domain *domain, uint32_t place, bool is_new, struct via_qp **qp)
{
    if (!domain->shared || place >= VIA_SHARED_QPS)
        return via_fail(-EINVAL, "the domain is not shared, or has no place %u", place);

    struct shared_qp *ours = &domain->shared->qps[place];
    int error = is_new ? create(domain, place) : ours->qp ? 0 : add_qp(domain, place);
    if (!error && !(error = follow(ours)))
        *qp = ours->qp;
    return error;
}

void shared_qp_end(struct via_qp *qp)
{
    qp_reset(qp);
    qp->number = 0;
    shared_qp_publish(qp, VIA_QP_STATE);
    remove_qp(qp->shared);
}

static bool shares_another(struct via_nic *nic, const struct via_domain *domain)
{
    OBJECTS_FOREACH(each, nic, OBJECT_DOMAIN)
        if (each != &domain->object && CONTAINER_OF(each, struct via_domain, object)->shared)
            return true;
    return false;
}

static void stop_sharing(struct via_domain *domain)
{
    struct shared_domain *shared = domain->shared;
    uint16_t slot = domain->object.nic->link->slot;
    bool is_last = !shares_another(domain->object.nic, domain); /* which might have the same table */

    domain->shared = NULL;
    for (struct shared_qp *ours = shared->qps; ours < shared->qps + shared->count; ours++) {
        if (ours->record && is_last)
            ours->record->slots[slot / 64] &= ~(UINT64_C(1) << slot % 64);
        remove_qp(ours);
    }
    free(shared);
}

int shared_domain_set(struct via_domain *domain, struct via_shared_qp *table, const struct via_qp_options *options)
{
    if (!table == !domain->shared || (table && (!options || options->type != VIA_QP_EXTENDED || !options->send_cq)))
        return via_fail(-EINVAL, "a domain is shared once, with the options of an EXTENDED queue pair");
    if (!table) {
        stop_sharing(domain);
        return 0;
    }
    if (!(domain->shared = calloc(1, sizeof *domain->shared)))
        return fail_to(-ENOMEM, "share a domain");
    domain->shared->table = table;
    domain->shared->options = *options;
    return 0;
}
