#include "diagnosis.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

struct line {
    size_t length;
    char text[EXPLANATION_BYTES];
};

/* A range that a key was to permit. */
struct use {
    uint64_t address, length;
    uint32_t key;
    unsigned right;
};

static const char *const op_names[] = {
    [VIA_OP_SEND] = "send",
    [VIA_OP_WRITE] = "write",
    [VIA_OP_READ] = "read",
    [VIA_OP_FETCH_ADD] = "fetch-and-add",
    [VIA_OP_COMPARE_SWAP] = "compare-and-swap",
    [VIA_OP_ATOMIC_WRITE] = "atomic write",
    [VIA_OP_BIND] = "bind",
    [VIA_OP_INVALIDATE] = "invalidation",
};

static __attribute__((format(printf, 2, 3))) void add(struct line *line, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(line->text + line->length, sizeof line->text - line->length, format, arguments);
    va_end(arguments);
    line->length += strlen(line->text + line->length);
}

static const char *right_name(unsigned right)
{
    return right == VIA_ACCESS_LOCAL_WRITE    ? "local write"
           : right == VIA_ACCESS_REMOTE_WRITE ? "remote write"
           : right == VIA_ACCESS_REMOTE_READ  ? "remote read"
                                              : "remote atomic";
}

static void add_peer(struct line *line, struct remote remote, uint32_t qp_number)
{
    char address[VIA_ADDRESS_TEXT_MAX];

    add(line, "queue pair 0x%06x", qp_number);
    if (remote.pid)
        add(line, " of process %d", remote.pid);
    else if (remote.is_self)
        add(line, " of this process");
    else
        add(line, " at %s", via_address_format(&remote.address, address));
}

/* How far a range ends past its mkey; 0 if it starts before it. */
static uint64_t overshoot(const struct mkey *mkey, struct use use)
{
    return use.address < mkey->address ? 0 : use.address - mkey->address + use.length - mkey->length;
}

static void add_mkey(struct line *line, const struct mkey *mkey)
{
    add(line, "%s 0x%" PRIx64 " (%" PRIu64 " bytes, key 0x%08x)", mkey->access & MKEY_REGION ? "region" : "window",
        mkey->address, mkey->length, mkey->key);
}

static void add_violation(struct line *line, const struct mkey *mkey, enum violation violation, struct use use)
{
    bool is_window = mkey->domain && !(mkey->access & MKEY_REGION) && !((mkey->key ^ use.key) >> KEY_TAG_BITS);

    if (violation == VIOLATION_KEY && is_window) {
        add(line, "key 0x%08x is a window's, %s", use.key,
            mkey->key == use.key ? "and so only for peers" : "but not from its latest bind");
    } else if (violation == VIOLATION_KEY || violation == VIOLATION_REVOKED) {
        add(line, "key 0x%08x %s", use.key, violation == VIOLATION_KEY ? "names no region" : "was deregistered");
    } else if (violation == VIOLATION_DOMAIN) {
        add(line, "key 0x%08x is for another protection domain%s", use.key, mkey->qp_number ? " or queue pair" : "");
    } else if (is_window && !mkey->length) {
        add(line, "key 0x%08x names a window that is not bound", use.key);
    } else if (violation == VIOLATION_RIGHT) {
        add_mkey(line, mkey);
        add(line, " lacks %s", right_name(use.right));
    } else {
        if (violation == VIOLATION_UNMAPPED)
            add(line, "part of it is freed or not mapped, or else protected or past its file's end, in ");
        else if (use.address < mkey->address)
            add(line, "it starts %" PRIu64 " bytes before ", mkey->address - use.address);
        else
            add(line, "it ends %" PRIu64 " bytes past ", overshoot(mkey, use));
        add_mkey(line, mkey);
    }
}

/* Of the piece that pieces_resolve() has just turned down. */
static void add_bad_piece(struct line *line, const struct dma *dma)
{
    const struct via_piece *piece = &dma->violating_piece;

    add(line, "its buffer of %u bytes at %p: ", piece->length, piece->address);
    add_violation(line, mkey_find(dma->mkeys, piece->key), dma->violation,
                  (struct use){(uintptr_t)piece->address, piece->length, piece->key, VIA_ACCESS_LOCAL_WRITE});
}

static void add_operation(struct line *line, unsigned op, const struct extent *extent)
{
    add(line, "%s %s", op == VIA_OP_ATOMIC_WRITE || op == VIA_OP_INVALIDATE ? "an" : "a", op_names[op]);
    if (op < VIA_OP_BIND)
        add(line, " of %u bytes", extent->length);
    if (op != VIA_OP_SEND && op < VIA_OP_BIND)
        add(line, " at 0x%" PRIx64, extent->address);
}

/* What the peer said of a refused access. */
static void add_syndrome(struct line *line, const struct wqe *wqe, uint32_t syndrome)
{
    uint32_t distance = syndrome & SYNDROME_NUMBER_MAX;
    enum violation violation =
        syndrome & SYNDROME_GIVEN ? (syndrome & ~SYNDROME_GIVEN) >> SYNDROME_NUMBER_BITS : VIOLATION_NONE;

    if (violation == VIOLATION_KEY)
        add(line, "key 0x%08x names no region, at ", wqe->remote_key);
    else if (violation == VIOLATION_REVOKED)
        add(line, "key 0x%08x was deregistered, at ", wqe->remote_key);
    else if (violation == VIOLATION_DOMAIN)
        add(line, "key 0x%08x is not for the protection domain of ", wqe->remote_key);
    else if (violation == VIOLATION_RIGHT)
        add(line, "the region of key 0x%08x lacks %s, at ", wqe->remote_key, right_name(op_right(wqe->op)));
    else if (violation == VIOLATION_RANGE && distance)
        add(line, "it ends %u bytes past the region of key 0x%08x, at ", distance, wqe->remote_key);
    else if (violation == VIOLATION_RANGE)
        add(line, "it reaches outside the region of key 0x%08x, at ", wqe->remote_key);
    else if (violation == VIOLATION_UNMAPPED)
        add(line, "part of it is freed or not mapped, or else protected or past its file's end, at ");
    else
        add(line, "its key was refused by ");
}

static void add_nak(struct line *line, const struct via_qp *qp, const struct wqe *wqe, const char *reason)
{
    const struct send_queue *sq = &qp->sq;

    if (sq->nak == NAK_NO_RECEIVE)
        add(line, "through %u retries, no receive was posted on ", qp->attr.rnr_retry_count);
    else if (sq->nak == NAK_ACCESS)
        add_syndrome(line, wqe, sq->syndrome);
    else if (sq->nak == NAK_QP_ACCESS)
        add(line, "%s is not allowed by ", right_name(op_right(wqe->op)));
    else if (sq->nak == NAK_TOO_LONG && sq->syndrome & SYNDROME_GIVEN)
        add(line, "it is longer than the receive of %u bytes on ", sq->syndrome & SYNDROME_NUMBER_MAX);
    else if (sq->nak == NAK_PATH_MTU)
        add(line, "it takes several packets, and the path MTUs differ: path_mtu is %u bytes here, and %u on ",
            qp->attr.path_mtu, sq->syndrome & SYNDROME_NUMBER_MAX);
    else if (sq->nak == NAK_WRONG_SEQUENCE)
        add(line, "its sequence number (PSN) 0x%06x is not the one expected by ", sq->head_sequence);
    else
        add(line, "%s: ", reason);
    add_peer(line, qp->transport->describe(qp), qp->attr.remote_number);
}

int via_nic_expect_departures(struct via_nic *nic)
{
    int error = nic_enter(nic);

    if (error)
        return OUTERMOST(error);
    nic->expects_departures = true;
    return OUTERMOST(nic_leave(nic, 0));
}

void explain_request(const struct via_qp *qp, enum via_status status, const char *reason)
{
    const struct wqe *wqe = wqe_at(&qp->sq, qp->sq.head);
    struct line line = {0};

    if (status == VIA_STATUS_RETRY_EXCEEDED && qp->object.nic->expects_departures)
        return;
    /* Programs for EFA ask for few retries, and send the message again by themselves. */
    if (status == VIA_STATUS_RNR_RETRY_EXCEEDED && !qp_keeps_order(qp))
        return;
    add(&line, "queue pair 0x%06x: %s in request %" PRIu64 ", ", qp->number, via_status_text(status), wqe->id);
    add_operation(&line, wqe->op, &(struct extent){wqe->remote_address, wqe->remote_key, wqe->length});
    add(&line, ": ");
    if (status == VIA_STATUS_LOCAL_PROTECTION && !wqe->deferral)
        add_bad_piece(&line, qp_dma(qp));
    else if (qp->sq.nak && !wqe->deferral)
        add_nak(&line, qp, wqe, reason);
    else
        add(&line, "%s", reason);
    explain_as(reason, line.text);
}

void explain_receive(const struct via_qp *qp, const struct posted_receive *receive, uint32_t length)
{
    bool too_long = length > receive->capacity;
    const char *status = via_status_text(too_long ? VIA_STATUS_LOCAL_LENGTH : VIA_STATUS_LOCAL_PROTECTION);
    struct line line = {0};

    add(&line, "queue pair 0x%06x: %s in receive %" PRIu64 ": ", qp->number, status, receive->id);
    if (too_long)
        add(&line, "it holds %u bytes, and the message has %u%s", receive->capacity, length,
            qp->options.type == VIA_QP_DATAGRAM ? ", counting the 40 of a datagram's header (GRH)" : "");
    else
        add_bad_piece(&line, qp_dma(qp));
    explain_as(status, line.text);
}

static void add_refuser(struct line *line, const struct via_qp *qp)
{
    add(line, "queue pair 0x%06x refused ", qp->number);
    add_peer(line, qp->transport->describe(qp), qp->attr.remote_number);
}

uint32_t explain_access(const struct via_qp *qp, unsigned op, const struct extent *extent, enum nak nak,
                        enum violation violation)
{
    const struct via_nic *nic = qp->object.nic;
    const struct mkey *mkey = mkey_find(&nic->mkeys, extent->key);
    struct use use = {extent->address, extent->length, extent->key, op_right(op)};
    struct line line = {0};

    add_refuser(&line, qp);
    add(&line, " ");
    add_operation(&line, op, extent);
    add(&line, ": ");
    if (nak == NAK_ACCESS)
        add_violation(&line, mkey, violation, use);
    else if (nak == NAK_QP_ACCESS)
        add(&line, "the queue pair does not allow %s", right_name(use.right));
    else
        add(&line, "the memory is not aligned to 8 bytes");
    explain_as(violation ? violation_text(violation, true) : op_names[op], line.text);

    /* A distance gives away where the region ends, so only this user's own processes get it. */
    uint64_t distance =
        violation == VIOLATION_RANGE && qp->transport->describe(qp).is_own_user ? overshoot(mkey, use) : 0;
    return syndrome_pack(violation, distance <= SYNDROME_NUMBER_MAX ? (uint32_t)distance : 0);
}

void explain_nak(const struct via_qp *qp, const char *reason)
{
    struct line line = {0};

    add_refuser(&line, qp);
    add(&line, " a request: %s", reason);
    explain_as(reason, line.text);
}

void explain_stray(const struct via_qp *qp, struct remote remote, uint32_t source_number, uint32_t qkey)
{
    struct line line = {0};

    /* Datagrams to a queue pair that is not there yet, or any more, are routine. */
    if (!qp_is_connected(qp) || !is_explaining())
        return;
    add(&line, "queue pair 0x%06x dropped a datagram from ", qp->number);
    add_peer(&line, remote, source_number);
    if (qp->options.type != VIA_QP_DATAGRAM)
        add(&line, ": it is not of the type for datagrams");
    else
        add(&line, ": its qkey is 0x%08x, and the datagram's 0x%08x", qp->attr.qkey, qkey);
    explain_as(__func__, line.text);
}
