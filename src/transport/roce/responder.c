/* Executing a peer's packets in order, and answering them. */
#include <stdlib.h>

#include "device/placement.h"
#include "roce.h"

static bool has_answers(const struct roce_qp *qp)
{
    return qp->responder.answers && qp->responder.answers->head != qp->responder.answers->tail;
}

static void note_owing(struct roce_qp *qp)
{
    if (!qp->is_owing)
        TAILQ_INSERT_TAIL(&qp->link->owing, qp, owing_entry);
    qp->is_owing = true;
}

/* A NAK acknowledges all before it too, and so is not replaced. */
static void owe_acknowledgement(struct roce_qp *qp)
{
    if (!qp->responder.owed)
        qp->responder.owed = SYNDROME_ACK;
    note_owing(qp);
}

void roce_note_congestion(struct roce_qp *qp)
{
    qp->responder.owes_notification = true;
    note_owing(qp);
}

static void queue_response(struct roce_qp *qp, uint32_t psn, unsigned syndrome)
{
    struct roce roce = roce_begin(qp, psn);

    roce_describe_response(&roce, ROCE_ACKNOWLEDGE, syndrome, qp->responder.messages);
    roce_qp_queue(qp, &roce);
}

/* Responses keep their order, so the last of the answers that wait calls this again. */
void roce_acknowledge(struct roce_qp *qp)
{
    static const uint8_t zeroes[ROCE_NOTIFICATION_BYTES];
    struct roce_responder *responder = &qp->responder;

    if (qp->is_owing)
        TAILQ_REMOVE(&qp->link->owing, qp, owing_entry);
    if (responder->owes_notification)
        roce_qp_queue(qp, &(struct roce){ROCE_NOTIFICATION, .target_qp = qp->native.base.attr.remote_number,
                                         .payload = zeroes, .length = sizeof zeroes});
    qp->is_owing = responder->owes_notification = false;
    if (!responder->owed || has_answers(qp))
        return;
    queue_response(qp, responder->expected - (responder->owed == SYNDROME_ACK), responder->owed);
    responder->owed = 0;
}

void roce_acknowledge_all(struct roce_link *link)
{
    while (!TAILQ_EMPTY(&link->owing))
        roce_acknowledge(TAILQ_FIRST(&link->owing));
}

/* ---- Reads and atomics ---- */

/* The memory is checked for each packet, since it can be deregistered at any moment. */
static enum nak queue_data(struct roce_qp *qp, struct roce_answer *answer)
{
    struct via_qp *base = &qp->native.base;
    const struct mkey *mkey = mkey_find(&base->object.nic->mkeys, answer->extent.key);
    const struct segment segment = {VIA_OP_READ, .extent = answer->extent, .offset = answer->offset,
                                    .length = (uint32_t)least(answer->extent.length - answer->offset, qp->mtu)};
    struct roce roce = roce_begin(qp, answer->psn);
    enum nak nak = check_one_sided(base, &segment, mkey);

    if (nak)
        return nak;
    roce.length = segment.length;
    roce_describe_response(&roce,
                           segment.offset ? (segment_is_last(&segment) ? ROCE_DATA_LAST : ROCE_DATA_MIDDLE)
                                          : (segment_is_last(&segment) ? ROCE_DATA_ONLY : ROCE_DATA_FIRST),
                           SYNDROME_ACK, qp->responder.messages);

    uint8_t *payload = roce_qp_queue(qp, &roce);
    if (segment.length && UNLIKELY(!copy_memory(qp_dma(base), &segment.extent.key, COPY_OUT, payload,
                                                segment_memory(&segment, mkey), segment.length, 0))) {
        roce_unqueue(qp->link);
        return fail_unmapped(base, &segment);
    }
    answer->offset += segment.length;
    answer->psn++;
    return NAK_NONE;
}

static enum nak queue_result(struct roce_qp *qp, struct roce_answer *answer)
{
    struct roce roce = roce_begin(qp, answer->psn);

    roce_describe_response(&roce, op_is_atomic(answer->op) ? ROCE_ATOMIC_ACKNOWLEDGE : ROCE_DATA_ONLY, SYNDROME_ACK,
                           qp->responder.messages);
    if (op_is_atomic(answer->op))
        roce_add(&roce, answer->result, sizeof answer->result);
    roce_qp_queue(qp, &roce);
    return NAK_NONE;
}

bool roce_send_answers(struct roce_qp *qp)
{
    struct roce_answers *answers = qp->responder.answers;

    if (!has_answers(qp))
        return false;
    for (uint32_t count = 0; count < roce_turn_packets(qp) && has_answers(qp); count++) {
        struct roce_answer *answer = &answers->waiting[answers->head % ROCE_FETCHES_MAX];
        enum nak nak = (answer->op == VIA_OP_READ ? queue_data : queue_result)(qp, answer);

        if (UNLIKELY(nak)) {
            queue_response(qp, answer->psn, roce_syndrome(nak, 0));
            return false;
        }
        answers->head += answer->op != VIA_OP_READ || answer->offset == answer->extent.length;
    }
    if (!has_answers(qp) && qp->responder.owed)
        note_owing(qp);
    return has_answers(qp);
}

static bool has_room(const struct roce_answers *answers)
{
    return answers->tail - answers->head < ROCE_FETCHES_MAX;
}

/* At once if it can be, so that a later request that fails the queue pair does not take the answer with it. */
static void add_answer(struct roce_qp *qp, struct roce_answer answer)
{
    struct roce_answers *answers = qp->responder.answers;
    bool is_first = !has_answers(qp);

    answers->waiting[answers->tail++ % ROCE_FETCHES_MAX] = answer;
    if (!is_first || roce_send_answers(qp))
        roce_schedule(qp);
}

/* A read is made again, and an atomic gets its saved result. The requester will ask for all after it again too. */
static void answer_again(struct roce_qp *qp, const struct roce_packet *packet, uint32_t psn)
{
    struct roce_answers *answers = qp->responder.answers;
    struct roce_answer answer = {packet->extent, .psn = psn, .op = packet->op};
    bool is_known =
        packet->op == VIA_OP_READ && roce_packets(qp, packet->extent.length) <= qp->responder.expected - psn;

    for (uint32_t i = 0; answers && packet->op != VIA_OP_READ && i < least(answers->saved_count, ROCE_FETCHES_MAX); i++)
        if (answers->saved[i].psn == psn && answers->saved[i].op == packet->op) {
            answer = answers->saved[i];
            is_known = true;
        }
    if (!answers || !is_known)
        return;
    for (const struct roce_answer *last; has_answers(qp); answers->tail--) {
        last = &answers->waiting[(answers->tail - 1) % ROCE_FETCHES_MAX];
        if (!psn_is_before(psn, last->psn + roce_packets(qp, last->extent.length - last->offset)))
            break;
    }
    if (has_room(answers))
        add_answer(qp, answer);
}

/* ---- Executing ---- */

/* Each packet of a message but its last has just the path MTU. */
static const char *objection_to(const struct roce_qp *qp, const struct roce_packet *packet,
                                const struct segment *segment)
{
    uint64_t end = (uint64_t)segment->offset + packet->length;

    if (packet->is_first == !!segment->offset || (!packet->is_first && packet->op != qp->responder.op))
        return "its packets are not those of one message";
    if (packet->length > qp->mtu || (!packet->is_last && packet->length != qp->mtu))
        return "the two ends' path MTUs differ";
    if (end > MESSAGE_BYTES_MAX || segment->extent.length > MESSAGE_BYTES_MAX ||
        (!op_fetches(packet->op) &&
         (packet->is_last ? end != segment->extent.length : end >= segment->extent.length)) ||
        (op_is_on_word(packet->op) && segment->extent.length != sizeof(uint64_t)))
        return "its length is not what its header says";
    return NULL;
}

static enum nak execute_fetch(struct roce_qp *qp, const struct roce_packet *packet, const struct segment *segment,
                              const struct mkey *mkey, struct roce_answer *answer)
{
    struct via_qp *base = &qp->native.base;
    struct roce_answers *answers = qp->responder.answers;
    struct atomic_operands operands = packet->operands;

    if (!answers && !(answers = qp->responder.answers = calloc(1, sizeof *answers)))
        return NAK_NOT_READY;
    if (!has_room(answers))
        return fail_request(base, NAK_QP_ACCESS, "it has more reads and atomics under way than there is room for");

    enum nak nak = op_is_atomic(packet->op)    ? place_atomic(base, segment, mkey, &operands)
                   : packet->op == VIA_OP_READ ? NAK_NONE
                                               : place_write(base, segment, mkey);
    *answer = (struct roce_answer){segment->extent, operands.operand, qp->responder.expected, .op = packet->op};
    if (!nak && packet->op != VIA_OP_READ)
        answers->saved[answers->saved_count++ % ROCE_FETCHES_MAX] = *answer;
    return nak;
}

static __attribute__((noinline)) enum nak show_packet(struct via_qp *qp, const struct roce_packet *packet)
{
    const struct frame frame = {packet->op, packet->flags | (packet->is_first ? FRAME_FIRST : 0),
                                (uint16_t)packet->length, packet->value};

    return taps_run(qp->object.nic, &(struct tap_event){TAP_FRAME, .qp = qp, .frame = &frame})->nak;
}

static enum nak execute(struct roce_qp *qp, const struct roce_packet *packet, struct roce_answer *answer)
{
    struct via_qp *base = &qp->native.base;
    struct segment segment = {packet->op,
                              packet->flags,
                              .immediate = packet->value,
                              .extent = packet->is_first ? packet->extent : qp->responder.extent,
                              .offset = base->inbound.offset,
                              .length = packet->length,
                              .payload = packet->payload};

    if (packet->op == VIA_OP_SEND)
        segment.extent.length = segment.offset + packet->length + !packet->is_last;

    const char *objection = objection_to(qp, packet, &segment);
    if (UNLIKELY(objection))
        return qp_is_reliable(base) || packet->is_first ? fail_request(base, NAK_QP_ACCESS, objection) : NAK_QP_ACCESS;

    const struct mkey *mkey = mkey_find(&base->object.nic->mkeys, segment.extent.key);
    enum nak nak = UNLIKELY(base->object.nic->taps) ? show_packet(base, packet) : NAK_NONE;
    if (!nak)
        nak = packet->op == VIA_OP_SEND ? place_send(base, &segment) : check_one_sided(base, &segment, mkey);
    if (!nak && packet->op != VIA_OP_SEND)
        nak = packet->op == VIA_OP_WRITE ? place_unordered_write(base, &segment, mkey)
                                         : execute_fetch(qp, packet, &segment, mkey, answer);
    if (UNLIKELY(nak))
        return nak;
    qp->responder.op = packet->op;
    qp->responder.extent = segment.extent;
    base->inbound.offset = packet->is_last ? 0 : segment.offset + packet->length;
    if (packet->is_last) {
        qp->responder.messages++;
        finish_message(base, packet->op, segment.extent.length);
    }
    return NAK_NONE;
}

/* A message that lacks a packet is dropped, with the rest of it. */
static void take_unreliable(struct roce_qp *qp, const struct roce_packet *packet)
{
    struct via_qp *base = &qp->native.base;
    bool is_broken = packet->is_first || packet->psn != (qp->responder.expected & NUMBER_MASK);

    qp->responder.expected = packet->psn + 1;
    if (is_broken && base->inbound.offset) {
        base->counters.drops++;
        abandon_message(base);
    }
    if (!packet->is_first && !base->inbound.offset)
        return;

    enum nak nak = execute(qp, packet, &(struct roce_answer){0});
    if (nak == NAK_NO_RECEIVE)
        base->object.nic->ops->note_no_receive(base);
    if (nak) {
        base->counters.drops++;
        abandon_message(base);
    }
}

/* Where a card would not answer, neither do we. */
static __attribute__((cold)) void refuse(struct roce_qp *qp, enum nak nak)
{
    struct via_qp *base = &qp->native.base;
    unsigned syndrome = roce_syndrome(nak, base->attr.rnr_delay_us);

    TAP(base->object.nic, TAP_NAK, .peer = qp->native.peer, .qp = base, .nak = nak);
    if (nak == NAK_NO_RECEIVE)
        base->object.nic->ops->note_no_receive(base);
    if (nak != NAK_WRONG_SEQUENCE && syndrome == SYNDROME_SEQUENCE)
        return;
    qp->responder.has_refused = true;
    qp->responder.owed = (uint8_t)syndrome;
    roce_acknowledge(qp);
}

void roce_take_request(struct roce_qp *qp, const struct roce_packet *packet)
{
    struct roce_responder *responder = &qp->responder;
    uint32_t psn = psn_extend(packet->psn, responder->expected);
    struct roce_answer answer;

    if (packet->transport == ROCE_UC) {
        take_unreliable(qp, packet);
    } else if (UNLIKELY(psn_is_before(psn, responder->expected))) {
        qp->channel->base.statistics.duplicates++;
        if (roce_is_fetch(packet->op))
            answer_again(qp, packet, psn);
        else
            owe_acknowledgement(qp);
    } else if (UNLIKELY(psn != responder->expected)) {
        if (!responder->has_refused)
            refuse(qp, NAK_WRONG_SEQUENCE);
    } else {
        if (responder->owed != SYNDROME_ACK) /* a NAK that waited behind answers is out of date */
            responder->owed = 0;

        enum nak nak = execute(qp, packet, &answer);
        if (UNLIKELY(nak)) {
            refuse(qp, nak);
            return;
        }
        responder->has_refused = false;
        responder->expected += packet->op == VIA_OP_READ ? roce_packets(qp, packet->extent.length) : 1;
        if (roce_is_fetch(packet->op)) {
            responder->owed = 0; /* its answer says as much */
            add_answer(qp, answer);
        } else if (packet->wants_acknowledgement) {
            owe_acknowledgement(qp);
        }
    }
}
