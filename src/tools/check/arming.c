/* Sleeping on a completion queue that was not empty when it was armed. A card owes an event only for what comes later.
 */
#include "check.h"
#include "viaduct/fault.h"

static struct arming *arming_of(struct checker *checker, const struct via_cq *cq)
{
    return &checker->armings[(uintptr_t)cq / sizeof *cq % ARMINGS_KEPT];
}

void check_arm(struct checker *checker, struct via_cq *cq)
{
    /* What is held back might as well have come just before. */
    if (!via_fault_is_on())
        cq_show_delayed(cq);

    const struct via_qp *qp = cq->head == cq->tail ? NULL : cq->entries[cq->head & cq->mask].completion.qp;
    if (qp && qp->options.fails_as_card && !cq->notifications) /* an earlier event would wake it on any card */
        *arming_of(checker, cq) = (struct arming){cq, stack_take(), cq->tail};
    else
        forget_arming(checker, cq);
}

void check_wake(struct checker *checker, const struct via_cq *cq)
{
    const struct arming *arming = arming_of(checker, cq);

    if (arming->cq == cq && cq->head != cq->tail && cq->tail == arming->tail)
        finding(MISTAKE_STRANDED, (struct evidence){.stacks = {{"armed", arming->armed}, {"waited", stack_take()}}},
                "the program waited for an event though %u completion%s from before the queue was armed had not been "
                "polled, and only some cards wake it for those: after arming, poll until the queue is empty",
                cq->tail - cq->head, cq->tail - cq->head > 1 ? "s" : "");
    forget_arming(checker, cq);
}

void forget_arming(struct checker *checker, const struct via_cq *cq)
{
    if (arming_of(checker, cq)->cq == cq)
        arming_of(checker, cq)->cq = NULL;
}
