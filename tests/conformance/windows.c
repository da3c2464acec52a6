/* Windows lend part of a region under a key of their own. Both sides bind one, and the requester uses the target's. */
#include "topics.h"

enum { LENGTH = 100000, MARGIN = 64, BASE = 0x7000, RIGHTS = VIA_ACCESS_LOCAL_WRITE | VIA_ACCESS_BIND };

struct loan {
    struct via_window *window;
    struct via_binding binding;
    struct buffer lent; /* LENGTH and two margins, with no remote rights */
    struct buffer out;  /* aims at the other side's window */
};

static struct loan new_loan(struct side *side, enum via_window_type type)
{
    const size_t whole = LENGTH + 2 * MARGIN;
    struct loan loan = {.lent = register_buffer(side->domain, new_memory(side, whole), whole, RIGHTS),
                        .out = new_buffer(side, LENGTH)};
    assert_ok(via_window_create(side->domain, type, &loan.window));
    loan.binding = (struct via_binding){.key = via_window_key(loan.window),
                                        .region_key = loan.lent.key,
                                        .address = (uintptr_t)loan.lent.bytes + MARGIN,
                                        .length = LENGTH,
                                        .base = BASE,
                                        .access = REMOTE_RIGHTS,
                                        .type = type};
    fill(loan.out.bytes, LENGTH, 1);
    return loan;
}

static void act(struct side *side, struct via_qp *qp, struct via_request request, enum via_status status)
{
    assert_returns(via_qp_post(qp, &request, 1), 1);
    expect(side, .qp = qp, .op = request.op, .status = status);
}

static void try_bind(struct side *side, struct via_qp *qp, const struct via_binding *binding, enum via_status status)
{
    act(side, qp, (struct via_request){.op = VIA_OP_BIND, .binding = binding}, status);
}

static void try_invalidate(struct side *side, struct via_qp *qp, uint32_t key, enum via_status status)
{
    act(side, qp, (struct via_request){.op = VIA_OP_INVALIDATE, .remote_key = key}, status);
}

/* Under a new key. */
static void lend(struct side *side, struct loan *loan)
{
    loan->binding.key = (loan->binding.key & ~0xffU) | ((loan->binding.key + 1) & 0xff);
    try_bind(side, side->qp, &loan->binding, VIA_STATUS_SUCCESS);
    loan->out.remote.address = BASE;
    loan->out.remote.key = (uint32_t)swap_value(side, loan->binding.key);
}

static void assert_refused(struct side *side, const struct loan *loan, struct work work)
{
    meet(side);
    if (side->requester) {
        assert_returns(post_work(side->qp, &loan->out, work), 1);
        expect(side, .status = VIA_STATUS_REMOTE_ACCESS);
    }
    expect_event(side, side->target ? VIA_EVENT_ACCESS_VIOLATION : VIA_EVENT_QP_FAILED, side->qp);
    assert_blank(loan->lent.bytes, loan->lent.length);
    meet(side);
    replace_qp(side, (struct via_qp_options){0});
}

static const struct work small_write = {.op = VIA_OP_WRITE, .length = 8};

static void every_access_lands_within(struct side *side)
{
    for (enum via_window_type type = VIA_WINDOW_DOMAIN; type <= VIA_WINDOW_QP; type++) {
        struct loan loan = new_loan(side, type);
        lend(side, &loan);
        if (side->requester) {
            struct buffer back = new_buffer(side, LENGTH);
            back.remote = loan.out.remote;
            perform(side, &back, .op = VIA_OP_FETCH_ADD, .remote_at = LENGTH - 8, .operand = 3);
            perform(side, &back, .op = VIA_OP_COMPARE_SWAP, .remote_at = LENGTH - 8);
            assert_int_equal(*word_at(&back, 0), 3);
            perform(side, &loan.out, .op = VIA_OP_WRITE, .length = LENGTH);
            perform(side, &back, .op = VIA_OP_READ, .length = LENGTH);
            assert_filled(back.bytes, LENGTH, 1);
        }
        meet(side);
        if (side->target)
            assert_filled(loan.lent.bytes + MARGIN, LENGTH, 1);
        assert_blank(loan.lent.bytes, MARGIN);
        assert_blank(loan.lent.bytes + MARGIN + LENGTH, MARGIN);
    }
}

static void range_rights_and_key_are_the_windows(struct side *side)
{
    struct loan loan = new_loan(side, VIA_WINDOW_DOMAIN);
    loan.out.remote = (struct via_remote_region){.key = (uint32_t)swap_value(side, loan.binding.key)};
    assert_refused(side, &loan, small_write); /* unbound */
    lend(side, &loan);
    assert_refused(side, &loan, (struct work){.op = VIA_OP_WRITE, .remote_at = 1, .length = LENGTH});
    assert_refused(side, &loan, (struct work){.op = VIA_OP_WRITE, .remote_at = SIZE_MAX, .length = 8});

    uint32_t old_key = loan.out.remote.key;
    lend(side, &loan);
    loan.out.remote.key = old_key;
    assert_refused(side, &loan, small_write);

    loan.binding.access = VIA_ACCESS_REMOTE_READ;
    lend(side, &loan);
    assert_refused(side, &loan, small_write);
    assert_refused(side, &loan, (struct work){.op = VIA_OP_FETCH_ADD, .operand = 1});
    if (side->requester)
        perform(side, &loan.out, .op = VIA_OP_READ, .at = 8, .length = 8); /* through another queue pair by now */
    meet(side);

    loan.binding.access = REMOTE_RIGHTS;
    loan.binding.length = 0;
    lend(side, &loan);
    assert_refused(side, &loan, small_write);
    assert_ok(via_region_deregister(loan.lent.region));
}

static void one_type_serves_only_its_queue_pair(struct side *side)
{
    struct loan loan = new_loan(side, VIA_WINDOW_QP);
    struct work invalidating = {.op = VIA_OP_SEND, .flags = VIA_INVALIDATE};
    lend(side, &loan);
    meet(side);
    replace_qp(side, (struct via_qp_options){0});
    assert_refused(side, &loan, small_write);

    struct via_cq *receive_cq = new_cq(side, (struct via_cq_options){0});
    replace_qp(side, (struct via_qp_options){.receive_cq = receive_cq});
    post_receive(side->qp, &loan.out, 1, 0, 0);
    invalidating.immediate = loan.out.remote.key;
    assert_refused(side, &loan, invalidating);
    assert_fails(via_region_deregister(loan.lent.region), -EBUSY);

    /* The program itself can still take it back. */
    try_invalidate(side, side->qp, loan.binding.key, VIA_STATUS_SUCCESS);
    lend(side, &loan);
    try_invalidate(side, side->qp, loan.binding.key, VIA_STATUS_SUCCESS);
    assert_refused(side, &loan, small_write);
    assert_ok(via_region_deregister(loan.lent.region));
}

/* The send is refused at first, which must leave the window bound. */
static void send_invalidates(struct side *side)
{
    struct loan loan = new_loan(side, VIA_WINDOW_QP);
    struct buffer in = new_buffer(side, LENGTH);
    for (uint32_t length = 0; length <= LENGTH; length += LENGTH) {
        lend(side, &loan);
        if (side->requester) {
            uint64_t retries = query(side->qp).counters.rnr_retries;
            post(side->qp, &loan.out, .flags = VIA_INVALIDATE, .immediate = loan.out.remote.key, .length = length);
            assert_soon(query(side->qp).counters.rnr_retries > retries);
        }
        meet(side);
        if (side->requester) {
            expect(side, .op = VIA_OP_SEND);
            try_invalidate(side, side->qp, loan.binding.key, VIA_STATUS_SUCCESS);
        } else {
            assert_fails(via_region_deregister(loan.lent.region), -EBUSY);
            post_receive(side->qp, &in, 1, 0, LENGTH);
            expect(side, .id = 1, .op = VIA_OP_RECEIVE, .flags = VIA_INVALIDATE, .immediate = loan.binding.key,
                   .length = length);
            assert_filled(in.bytes, length, 1);
        }
        assert_refused(side, &loan, small_write);
    }
}

static void only_that_type_is_invalidated(struct side *side)
{
    struct loan loan = new_loan(side, VIA_WINDOW_DOMAIN), other = new_loan(side, VIA_WINDOW_QP);
    lend(side, &loan);
    lend(side, &other);

    const uint32_t keys[] = {loan.binding.key, loan.lent.key, other.binding.key ^ 1, 0};
    for (size_t i = 0; i < COUNT(keys); i++) {
        try_invalidate(side, connect_qp(side, new_qp(side, (struct via_qp_options){0})), keys[i], VIA_STATUS_BIND);
        perform(side, &loan.out, .op = VIA_OP_WRITE, .length = 8);
        perform(side, &other.out, .op = VIA_OP_WRITE, .length = 8);
    }
    assert_fails(try_post(side->qp, &loan.out, .flags = VIA_INVALIDATE | VIA_IMMEDIATE), -EINVAL);
    assert_fails(try_post(side->qp, &loan.out, .op = VIA_OP_WRITE, .flags = VIA_INVALIDATE), -EINVAL);
    assert_fails(try_post(side->qp, &loan.out, .op = VIA_OP_BIND), -EINVAL);

    /* Nor is a window's key any good for a piece. */
    struct buffer through_window = {.bytes = (uint8_t *)BASE, .key = loan.binding.key, .remote = other.out.remote};
    post(side->qp, &through_window, .op = VIA_OP_WRITE, .length = 8);
    expect(side, .status = VIA_STATUS_LOCAL_PROTECTION);
}

static void bad_bind_changes_nothing(struct side *side)
{
    struct loan loan = new_loan(side, VIA_WINDOW_DOMAIN), bound = new_loan(side, VIA_WINDOW_QP);
    struct loan unbound = new_loan(side, VIA_WINDOW_QP);
    struct via_domain *domain = NULL;
    struct via_window *foreign = NULL;
    lend(side, &loan);
    lend(side, &bound);
    assert_ok(via_domain_create(side->nic, &domain));
    assert_ok(via_window_create(domain, VIA_WINDOW_DOMAIN, &foreign));

    struct via_binding bad[14], *next = bad;
    for (size_t i = 0; i < COUNT(bad); i++)
        bad[i] = loan.binding;
    next++->length += MARGIN + 1;
    next++->address -= MARGIN + 1;
    next++->base = UINT64_MAX - 8;
    next++->access |= VIA_ACCESS_LOCAL_WRITE;
    next++->type = VIA_WINDOW_QP;
    next++->key = loan.lent.key;
    next++->key = via_window_key(foreign);
    next++->region_key ^= 1;
    next++->region_key = register_buffer(side->domain, loan.lent.bytes, loan.lent.length, VIA_ACCESS_ALL).key;
    next++->region_key = register_buffer(side->domain, loan.lent.bytes, loan.lent.length, VIA_ACCESS_BIND).key;
    next++->region_key = register_buffer(domain, loan.lent.bytes, loan.lent.length, RIGHTS).key;
    next->address = BASE;
    next++->region_key = bound.binding.key;
    *next++ = bound.binding;
    *next = unbound.binding;
    next->length = 0;
    for (size_t i = 0; i < COUNT(bad); i++) {
        struct via_qp *qp = connect_qp(side, new_qp(side, (struct via_qp_options){0}));
        note("binding %zu", i);
        try_bind(side, qp, &bad[i], VIA_STATUS_BIND);
        expect_event(side, VIA_EVENT_QP_FAILED, qp);
        memset(loan.lent.bytes, 0, loan.lent.length);
        perform(side, &loan.out, .op = VIA_OP_WRITE, .length = LENGTH);
        assert_filled(loan.lent.bytes + MARGIN, LENGTH, 1);
    }
}

static void bind_waits_its_turn(struct side *side)
{
    struct loan loan = new_loan(side, VIA_WINDOW_QP);
    struct via_binding binding = loan.binding;
    struct via_cq *receive_cq = new_cq(side, (struct via_cq_options){0});
    replace_qp(side, (struct via_qp_options){.receive_cq = receive_cq});
    loan.out.remote = (struct via_remote_region){.address = BASE, .key = binding.key};
    post(side->qp, &loan.out, .id = 1);
    assert_returns(via_qp_post(side->qp, &(struct via_request){.id = 2, .op = VIA_OP_BIND, .binding = &binding}, 1), 1);
    binding = (struct via_binding){0};
    post(side->qp, &loan.out, .id = 3, .op = VIA_OP_WRITE, .length = LENGTH);
    expect_nothing(side->cq);
    post_receive(side->qp, &loan.out, 0, 0, 0);
    expect(side, .id = 1, .op = VIA_OP_SEND);
    expect(side, .id = 2, .op = VIA_OP_BIND);
    expect(side, .id = 3, .op = VIA_OP_WRITE);
    assert_filled(loan.lent.bytes + MARGIN, LENGTH, 1);
}

static void window_holds_its_region_and_domain(struct side *side)
{
    struct loan loan = new_loan(side, VIA_WINDOW_DOMAIN);
    struct via_region_options options = {.domain = side->domain, .address = loan.lent.bytes, .length = 8};
    struct via_domain *domain = NULL;
    lend(side, &loan);
    assert_fails(via_region_deregister(loan.lent.region), -EBUSY);
    assert_fails(via_region_change(loan.lent.region, &options), -EBUSY);
    assert_ok(via_window_destroy(loan.window));
    assert_refused(side, &loan, small_write);
    assert_ok(via_region_deregister(loan.lent.region));

    assert_ok(via_domain_create(side->nic, &domain));
    assert_fails(via_window_create(domain, 0, &loan.window), -EINVAL);
    assert_ok(via_window_create(domain, VIA_WINDOW_QP, &loan.window));
    assert_fails(via_domain_destroy(domain), -EBUSY);
    assert_ok(via_window_destroy(loan.window));
    assert_ok(via_domain_destroy(domain));
}

const struct test window_tests[] = {
    TEST(every_access_lands_within, EACH_MEMORY),
    TEST(range_rights_and_key_are_the_windows, EACH_MEMORY),
    TEST(one_type_serves_only_its_queue_pair, 0),
    TEST(send_invalidates, 0),
    TEST(only_that_type_is_invalidated, ALONE),
    TEST(bad_bind_changes_nothing, ALONE),
    TEST(bind_waits_its_turn, ALONE),
    TEST(window_holds_its_region_and_domain, 0),
    {0},
};
