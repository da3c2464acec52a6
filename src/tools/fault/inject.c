/* The rules travel by shared memory, which joins only processes of one user. The request's greeting is the seed and the
 * rules, and the answer's is empty, or says what was wrong. */
#include "inject.h"

#include <stdio.h>
#include <stdlib.h>

#include "cm/message.h"
#include "fault.h"
#include "transport/native/control.h"
#include "viaduct/status.h"

enum { SEED_BYTES = sizeof(uint64_t), NAP_NS = NS_PER_MS, ANSWER_SECONDS = 10 };

_Static_assert(SEED_BYTES + VIA_FAULT_INJECTION_MAX == VIA_GREETING_MAX, "they fill a greeting");

struct injection {
    struct injection *next;
    uint16_t slot; /* of the sender */
    struct control message;
};

enum link_verdict inject_receive(struct peer *peer, const void *packet, size_t length)
{
    struct via_nic *nic = peer->nic;
    struct control message = {0};

    copy_untrusted(&message, packet, least(length, sizeof message));
    if (message.header.kind != PACKET_RULES || message.greeting_length > VIA_GREETING_MAX ||
        length != control_size(&message) || (message.from_caller && message.greeting_length < SEED_BYTES))
        return LINK_MALFORMED;

    struct injection *injection = malloc(sizeof *injection);
    if (!injection)
        return LINK_MALFORMED;
    *injection = (struct injection){nic->injections, peer->channel->address.slot, message};
    nic->injections = injection;
    engine_retry_by(nic->engine, 0);
    return LINK_CONSUMED;
}

/* The newest request, or the newest answer. The caller frees it. */
static struct injection *take(struct via_nic *nic, bool is_request)
{
    struct injection **place = &nic->injections;

    while (*place && !!(*place)->message.from_caller != is_request)
        place = &(*place)->next;

    struct injection *injection = *place;
    if (injection)
        *place = injection->next;
    return injection;
}

void inject_fini(struct via_nic *nic)
{
    for (struct injection *injection; (injection = nic->injections); free(injection))
        nic->injections = injection->next;
}

/* ---- The process that gets them ---- */

static int apply_request(struct via_nic *nic, const struct control *request)
{
    char text[VIA_GREETING_MAX] = "";
    uint64_t seed;

    memcpy(&seed, request->greeting, sizeof seed);
    memcpy(text, request->greeting + SEED_BYTES, request->greeting_length - (size_t)SEED_BYTES);
    nic_lock_others(nic);

    int error = rules_inject(text, seed);
    if (!error)
        error = fault_follow_now(nic);
    nic_unlock_others(nic);
    return error;
}

uint64_t inject_run_timers(struct via_nic *nic, uint64_t now_ns, uint64_t due_ns)
{
    /* A call that is half done may be moving queues to another engine. */
    if (nic->injections && nic->nappers)
        return least(due_ns, now_ns + NAP_NS);

    struct injection *injection = take(nic, true);
    if (!injection)
        return due_ns;

    struct control answer = {.header.kind = PACKET_RULES};
    if (apply_request(nic, &injection->message))
        cm_set_greeting(&answer, via_last_error(), strnlen(via_last_error(), VIA_GREETING_MAX));

    struct peer *peer = peer_of_slot(nic->engine->native, injection->slot);
    if (peer)
        control_send(peer, &answer);
    free(injection);
    return now_ns;
}

/* ---- The process that sends them ---- */

static int take_answer(struct via_nic *nic, const struct peer *peer, int32_t pid)
{
    struct injection *answer = take(nic, false);

    if (!answer)
        return peer->channel && !peer->channel->foreign
                   ? -EAGAIN
                   : via_fail(-ESRCH, "process %d has ended, or is another user's", pid);

    const struct control *message = &answer->message;
    int error = message->greeting_length
                    ? via_fail(-EINVAL, "%.*s", message->greeting_length, (const char *)message->greeting)
                    : 0;
    free(answer);
    return error;
}

static int ask(struct via_nic *nic, const struct via_nic_status *target, const struct control *request)
{
    if (target->host_id != nic->info.host_id)
        return via_fail(-ENETUNREACH, "process %d is in another network namespace: inject from there", target->pid);
    if (target->is_stopped)
        return via_fail(-EAGAIN, "process %d is stopped", target->pid);

    int error = nic_enter(nic);
    if (error)
        return error;

    struct peer *peer = peer_of_slot(nic->engine->native, (uint16_t)target->slot);
    if (!peer)
        return nic_leave(nic, fail_to(-ENOMEM, "reach the process"));
    for (struct injection *late; (late = take(nic, false));) /* to a call that gave up */
        free(late);
    peer->references++;
    error = control_send(peer, request);

    uint64_t end_ns = nic_now_ns(nic) + (uint64_t)ANSWER_SECONDS * NS_PER_S;
    while (!error && (error = take_answer(nic, peer, target->pid)) == -EAGAIN) {
        error = nic_now_ns(nic) < end_ns
                    ? 0
                    : via_fail(-ETIMEDOUT, "process %d has not answered in %d s", target->pid, ANSWER_SECONDS);
        nic_nap(nic);
    }
    peer_release(peer);
    return nic_leave(nic, error);
}

int via_fault_inject(struct via_nic *nic, int32_t pid, const char *rules, uint64_t seed)
{
    struct control request = {.header.kind = PACKET_RULES, .from_caller = true};
    struct via_survey *survey;
    size_t length = strlen(rules);
    int result = via_fault_validate(rules), count = 0;

    if (result >= 0 && length > VIA_FAULT_INJECTION_MAX)
        result = via_fail(-EINVAL, "rules for a running process are limited to %d bytes", VIA_FAULT_INJECTION_MAX);
    if (result < 0 || (result = via_survey_take(NULL, &survey)))
        return OUTERMOST(result);
    memcpy(request.greeting, &seed, sizeof seed);
    memcpy(request.greeting + SEED_BYTES, rules, length); // NOLINT(bugprone-not-null-terminated-result)
    request.greeting_length = (uint16_t)(SEED_BYTES + length);
    for (uint32_t i = 0; i < survey->nic_count && !result; i++) {
        if (survey->nics[i].pid != pid || pid == getpid())
            continue;
        result = ask(nic, &survey->nics[i], &request);
        count++;
    }
    via_survey_free(survey);
    if (!count)
        result = via_fail(-ESRCH, "no other process of this user has the id %d and an open device", pid);
    return OUTERMOST(result);
}
