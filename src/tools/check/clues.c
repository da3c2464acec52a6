/* Clues: events that are no mistake, but often lead to one. `viaduct run` prints them only if the program fails. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/hash.h"
#include "check.h"
#include "tools/tally.h"

enum { FIRST_FEW = 6 }; /* completions; a program that gets past those has understood its messages */

void via_check_clue(const char *topic, const char *format, ...)
{
    char text[sizeof(struct via_clue){0}.text];
    int saved_errno = errno;
    va_list arguments;

    if (!via_check_is_on())
        return;

    pid_t pid = getpid();
    int used = snprintf(text, sizeof text, "%.32s[%d]: ", program_invocation_short_name, pid);
    va_start(arguments, format);
    if (format)
        vsnprintf(text + used, sizeof text - (size_t)used, format, arguments);
    va_end(arguments);
    tally_set_clue(hash_mix(hash_bytes(topic, strlen(topic)), (uint64_t)pid), format ? text : NULL);
    errno = saved_errno;
}

void clue_confirm_reset(struct checker *checker)
{
    if (checker->reset.requests || checker->reset.receives)
        via_check_clue("reset",
                       "the move of queue pair 0x%x to RESET dropped work, which never completes (requests: %u, "
                       "receives: %u); the move to ERR flushes it, and receives must be posted again",
                       checker->reset.number, checker->reset.requests, checker->reset.receives);
    checker->reset.requests = checker->reset.receives = 0;
}

void clue_reset(struct checker *checker, const struct via_qp *qp)
{
    clue_confirm_reset(checker);
    checker->reset.number = qp->number;
    checker->reset.requests = qp->sq.tail - qp->sq.head;
    checker->reset.receives = qp->own_rq.tail - qp->own_rq.head;
}

/* Verbs resets a queue pair in order to destroy it. */
void clue_destroy(struct checker *checker, const struct via_qp *qp)
{
    if (checker->reset.number == qp->number)
        checker->reset.requests = checker->reset.receives = 0;
}

static void clue_message(const struct via_completion *completion)
{
    if (completion->qp->options.type == VIA_QP_DATAGRAM)
        via_check_clue("datagram",
                       "one of its first datagrams filled %u bytes of its receive: 40 of a header (GRH), and only then "
                       "the data",
                       completion->length);
    if (completion->flags & VIA_IMMEDIATE && completion->qp->options.fails_as_card && completion->immediate &&
        completion->immediate <= UINT16_MAX)
        via_check_clue("immediate",
                       "one of its first immediates is %u as it lies, and so seems to lack its sender's htonl()",
                       completion->immediate);
}

void clue_poll(struct checker *checker, const struct via_completion *completion)
{
    const struct via_qp *qp = completion->qp;

    if (++checker->polled < FIRST_FEW && !completion->status && completion->op >= VIA_OP_RECEIVE)
        clue_message(completion);
    if (checker->polled == FIRST_FEW) {
        via_check_clue("datagram", NULL);
        via_check_clue("immediate", NULL);
    }
    if (completion->status == VIA_STATUS_RNR_RETRY_EXCEEDED && !qp_keeps_order(qp))
        via_check_clue("rnr",
                       "a request of queue pair 0x%x failed, since its destination posted no receive within %u retries",
                       qp->number, qp->attr.rnr_retry_count);
    if (completion->status == VIA_STATUS_FLUSHED && qp->reason && checker->last_flushed != qp->number) {
        checker->last_flushed = qp->number;
        via_check_clue("flush",
                       "it polled %s of queue pair 0x%x that was flushed, as all work is in the error state, until a "
                       "reset. That state's cause: %s%s",
                       completion->op >= VIA_OP_RECEIVE ? "a receive" : "a request", qp->number, qp->reason,
                       qp->failure ? "" : ", as rdma_disconnect does too");
    }
}
