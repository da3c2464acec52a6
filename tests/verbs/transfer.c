/* Requests that succeed: every member of a work request arrives, and every member of its completion is right. */
#include "fixture.h"

static void sends_gather_and_scatter(void **state)
{
    (void)state;
    struct ibv_sge into[] = {piece_of(&b, 1000, 7), piece_of(&b, 2000, 100000)};
    struct ibv_recv_wr receive = {.wr_id = 11, .sg_list = into, .num_sge = 2}, *refused;
    assert_int_equal(ibv_post_recv(b.qp, &receive, &refused), 0);
    struct ibv_sge from[] = {piece_of(&a, 50, 3), piece_of(&a, 53, 4), piece_of(&a, 500, 90000)};
    post(&a, (struct ibv_send_wr){.wr_id = UINT64_MAX,
                                  .sg_list = from,
                                  .num_sge = 3,
                                  .opcode = IBV_WR_SEND,
                                  .send_flags = IBV_SEND_SIGNALED});

    struct ibv_wc sent = complete(&a, IBV_WC_SUCCESS), received = complete(&b, IBV_WC_SUCCESS);
    assert_true(sent.wr_id == UINT64_MAX && sent.opcode == IBV_WC_SEND);
    assert_true(received.wr_id == 11 && received.opcode == IBV_WC_RECV && !received.wc_flags);
    assert_int_equal(received.byte_len, 90007);
    assert_pattern(&b, 1000, 7, SEED_A, 50);
    assert_pattern(&b, 2000, 90000, SEED_A, 500);
    assert_pattern(&b, 92000, 100, SEED_B, 92000);
}

static void immediates_arrive(void **state)
{
    (void)state;
    for (int is_write = 0; is_write < 2; is_write++) {
        post_receive(&b, 0, 4096, 100);
        struct ibv_send_wr wr = request(&a, is_write ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_SEND_WITH_IMM, 60, &b);
        wr.imm_data = htobe32(0x01020304);
        post(&a, wr);
        assert_int_equal(complete(&a, IBV_WC_SUCCESS).opcode, is_write ? IBV_WC_RDMA_WRITE : IBV_WC_SEND);
        struct ibv_wc wc = complete(&b, IBV_WC_SUCCESS);
        assert_int_equal(wc.opcode, is_write ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV);
        assert_true(wc.wc_flags == IBV_WC_WITH_IMM && wc.imm_data == wr.imm_data && wc.byte_len == 60);
        assert_pattern(&b, is_write ? 0 : 4096, 60, SEED_A, 0);
    }
}

static void writes_and_reads(void **state)
{
    (void)state;
    post(&a, request(&a, IBV_WR_RDMA_WRITE, 70000, &b));
    assert_int_equal(complete(&a, IBV_WC_SUCCESS).opcode, IBV_WC_RDMA_WRITE);
    assert_pattern(&b, 0, 70000, SEED_A, 0);

    struct ibv_send_wr wr = request(&a, IBV_WR_RDMA_READ, 80000, &b);
    wr.wr.rdma.remote_addr += 70000;
    post(&a, wr);
    struct ibv_wc wc = complete(&a, IBV_WC_SUCCESS);
    assert_true(wc.opcode == IBV_WC_RDMA_READ && wc.byte_len == 80000);
    assert_pattern(&a, 0, 80000, SEED_B, 70000);
    assert_no_completion(&b);
}

static void atomics_return_the_old_value(void **state)
{
    (void)state;
    const struct {
        enum ibv_wr_opcode opcode;
        enum ibv_wc_opcode completion;
        uint64_t compare_add, swap, after;
    } steps[] = {
        {IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WC_FETCH_ADD, 5, 99, 105},
        {IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WC_COMP_SWAP, 104, 7, 105},
        {IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WC_COMP_SWAP, 105, UINT64_MAX, UINT64_MAX},
    };
    uint64_t before = 100;
    memcpy(b.buffer, &before, 8);
    for (size_t i = 0; i < sizeof steps / sizeof *steps; before = steps[i++].after) {
        struct ibv_send_wr wr = request(&a, steps[i].opcode, 8, &b);
        wr.wr.atomic.compare_add = steps[i].compare_add;
        wr.wr.atomic.swap = steps[i].swap;
        post(&a, wr);
        assert_int_equal(complete(&a, IBV_WC_SUCCESS).opcode, steps[i].completion);
        assert_memory_equal(a.buffer, &before, 8);
        assert_memory_equal(b.buffer, &steps[i].after, 8);
    }
}

static void inline_data_is_copied_at_once(void **state)
{
    (void)state;
    char text[] = "not registered";
    struct ibv_send_wr wr = request(&a, IBV_WR_SEND, 0, &b);
    a.piece = (struct ibv_sge){.addr = (uintptr_t)text, .length = sizeof text};
    wr.send_flags |= IBV_SEND_INLINE;
    post(&a, wr);
    text[0] = '!';
    post_receive(&b, 0, 0, 100);
    complete(&b, IBV_WC_SUCCESS);
    assert_string_equal((char *)b.buffer, "not registered");
}

static void a_fence_waits_for_a_read(void **state)
{
    (void)state;
    struct ibv_send_wr read = request(&a, IBV_WR_RDMA_READ, 100000, &b), write = read;
    read.send_flags = 0;
    read.next = &write;
    write.opcode = IBV_WR_RDMA_WRITE;
    write.send_flags |= IBV_SEND_FENCE;
    write.wr.rdma.remote_addr += 100000;
    post(&a, read);
    assert_int_equal(complete(&a, IBV_WC_SUCCESS).opcode, IBV_WC_RDMA_WRITE);
    assert_pattern(&b, 100000, 100000, SEED_B, 0);
}

static void sq_sig_all_signals_everything(void **state)
{
    (void)state;
    struct ibv_qp_init_attr init = qp_init_attr(&a);
    init.sq_sig_all = 1;
    replace_qp(&a, init);
    connect_both();
    post(&a, (struct ibv_send_wr){.wr_id = 3, .opcode = IBV_WR_RDMA_WRITE});
    assert_int_equal(complete(&a, IBV_WC_SUCCESS).wr_id, 3);
}

/* One more than the queues hold, so that the refusal comes in the middle of a later batch. */
static void long_lists_stop_at_the_first_refusal(void **state)
{
    (void)state;
    struct ibv_sge from[DEPTH + 1], into[DEPTH + 1];
    struct ibv_send_wr sends[DEPTH + 1], *refused_send;
    struct ibv_recv_wr receives[DEPTH + 1], *refused_receive;
    for (size_t i = 0; i <= DEPTH; i++) {
        from[i] = piece_of(&a, i * 8, 8);
        into[i] = piece_of(&b, i * 8, 8);
        sends[i] = request(&a, IBV_WR_SEND, 0, &b);
        sends[i].sg_list = &from[i];
        sends[i].next = i < DEPTH ? &sends[i + 1] : NULL;
        receives[i] = (struct ibv_recv_wr){i, i < DEPTH ? &receives[i + 1] : NULL, &into[i], 1};
    }
    assert_int_equal(ibv_post_recv(b.qp, receives, &refused_receive), ENOMEM);
    assert_ptr_equal(refused_receive, &receives[DEPTH]);
    assert_int_equal(ibv_post_send(a.qp, sends, &refused_send), ENOMEM);
    assert_ptr_equal(refused_send, &sends[DEPTH]);
    for (size_t i = 0; i < DEPTH; i++)
        complete(&a, IBV_WC_SUCCESS);

    assert_int_equal(ibv_resize_cq(b.cq, DEPTH - 1), EINVAL);
    assert_int_equal(ibv_resize_cq(b.cq, 1000), 0);
    assert_int_equal(b.cq->cqe, 1000);
    struct ibv_wc completions[2 * DEPTH];
    assert_int_equal(ibv_poll_cq(b.cq, 64, completions), 64);
    assert_int_equal(ibv_poll_cq(b.cq, DEPTH, completions + 64), DEPTH - 64);
    for (size_t i = 0; i < DEPTH; i++)
        assert_int_equal(completions[i].wr_id, i);
    assert_pattern(&b, 0, DEPTH * 8, SEED_A, 0);
}

static void a_shared_receive_queue_feeds_a_queue_pair(void **state)
{
    (void)state;
    struct ibv_qp_init_attr init = qp_init_attr(&b);
    init.srq =
        ibv_create_srq(b.pd, &(struct ibv_srq_init_attr){.srq_context = &b, .attr = {.max_wr = 1, .max_sge = 2}});
    assert_true(init.srq && init.srq->srq_context == &b);
    struct ibv_srq_attr attr;
    assert_int_equal(ibv_query_srq(init.srq, &attr), 0);
    assert_true(attr.max_wr == 1 && attr.max_sge == 2 && !attr.srq_limit);
    replace_qp(&b, init);
    connect_both();

    struct ibv_sge piece = piece_of(&b, 0, 300);
    struct ibv_recv_wr extra = {0}, receive = {9, &extra, &piece, 1}, *refused;
    assert_int_equal(ibv_post_recv(b.qp, &receive, &refused), EINVAL);
    assert_int_equal(ibv_post_srq_recv(init.srq, &receive, &refused), ENOMEM);
    assert_ptr_equal(refused, &extra);
    post(&a, request(&a, IBV_WR_SEND, 300, &b));
    assert_int_equal(complete(&b, IBV_WC_SUCCESS).wr_id, 9);
    assert_pattern(&b, 0, 300, SEED_A, 0);
}

int test_transfer(void)
{
    const struct CMUnitTest tests[] = {
        CONNECTED(sends_gather_and_scatter),
        CONNECTED(immediates_arrive),
        CONNECTED(writes_and_reads),
        CONNECTED(atomics_return_the_old_value),
        CONNECTED(inline_data_is_copied_at_once),
        CONNECTED(a_fence_waits_for_a_read),
        UNCONNECTED(sq_sig_all_signals_everything),
        CONNECTED(long_lists_stop_at_the_first_refusal),
        UNCONNECTED(a_shared_receive_queue_feeds_a_queue_pair),
    };
    return cmocka_run_group_tests_name("transfer", tests, NULL, NULL);
}
