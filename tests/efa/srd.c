/* What SRD does, within one process. */
#include <stdio.h>

#include "fixture.h"

static void each_operation_moves_its_bytes(void **state)
{
    enum { LONG = 100000 };

    (void)state;
    post_receive(&b, 1, 0, MTU);
    post_srd(&a, to_b, IBV_WR_SEND, 2, MTU);
    assert_int_equal(complete(&a, IBV_WC_SUCCESS).opcode, IBV_WC_SEND);

    struct ibv_wc wc = complete(&b, IBV_WC_SUCCESS);
    assert_true(wc.opcode == IBV_WC_RECV && wc.byte_len == MTU && wc.src_qp == a.qp->qp_num && wc.imm_data == 2);
    assert_pattern(&b, 0, MTU, SEED_A, 0);

    post_receive(&b, 3, 0, 0);
    post_srd(&a, to_b, IBV_WR_RDMA_WRITE_WITH_IMM, 4, LONG);
    assert_int_equal(complete(&a, IBV_WC_SUCCESS).opcode, IBV_WC_RDMA_WRITE);
    wc = complete(&b, IBV_WC_SUCCESS);
    assert_true(wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM && wc.wr_id == 3 && wc.byte_len == LONG && wc.imm_data == 4);
    assert_pattern(&b, 0, LONG, SEED_A, 0);

    to_b.address += LONG;
    post_srd(&a, to_b, IBV_WR_RDMA_READ, 5, LONG);
    assert_int_equal(complete(&a, IBV_WC_SUCCESS).opcode, IBV_WC_SEND); /* as libefa has it */
    assert_pattern(&a, 0, LONG, SEED_B, LONG);
}

static void a_failure_is_only_its_own(void **state)
{
    const struct {
        enum ibv_wr_opcode opcode;
        uint32_t length, lkey_error, number_error, qkey_error, key_error;
        enum ibv_wc_status status;
        enum vendor_error error;
    } cases[] = {
        {IBV_WR_SEND, MTU + 1, .status = IBV_WC_LOC_LEN_ERR, LOCAL_BAD_LENGTH},
        {IBV_WR_SEND, 8, .lkey_error = 1, .status = IBV_WC_LOC_PROT_ERR, INVALID_LKEY},
        {IBV_WR_RDMA_READ, 8, .lkey_error = 1, .status = IBV_WC_LOC_PROT_ERR, INVALID_LKEY},
        {IBV_WR_SEND, 8, .number_error = 128, .status = IBV_WC_REM_INV_RD_REQ_ERR, BAD_DEST_QPN},
        {IBV_WR_SEND, 8, .qkey_error = 1, .status = IBV_WC_REM_INV_RD_REQ_ERR, BAD_DEST_QPN},
        {IBV_WR_RDMA_WRITE, 100000, .key_error = 1, .status = IBV_WC_REM_ACCESS_ERR, BAD_ADDRESS},
        {IBV_WR_RDMA_READ, 100000, .key_error = 1, .status = IBV_WC_REM_ACCESS_ERR, BAD_ADDRESS},
    };

    (void)state;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct ibv_sge piece = {(uintptr_t)a.buffer, cases[i].length, a.mr->lkey ^ cases[i].lkey_error};
        struct target to = {to_b.ah, to_b.number ^ cases[i].number_error, QKEY ^ cases[i].qkey_error,
                            to_b.key ^ cases[i].key_error, to_b.address + 64};

        assert_int_equal(try_srd(&a, to, cases[i].opcode, i, piece), 0);
        assert_int_equal(fail_with(&a, cases[i].status, cases[i].error).wr_id, i);
        assert_usable();
    }
    assert_pattern(&b, 64, BUFFER_BYTES - 64, SEED_B, 64);

    post_receive(&b, 1, 0, 8);
    post_srd(&a, to_b, IBV_WR_SEND, 2, 9);
    fail_with(&a, IBV_WC_REM_INV_REQ_ERR, REMOTE_BAD_LENGTH);
    assert_int_equal(fail_with(&b, IBV_WC_LOC_LEN_ERR, LOCAL_BAD_LENGTH).opcode, IBV_WC_RECV);
    assert_usable();
}

static void retries_for_a_receive_end_as_asked(void **state)
{
    (void)state;
    for (int retries = 0; retries < RETRY_FOREVER; retries += 3) {
        make_srd(&a, 0, retries);
        for (int i = 0; i < 10; i++)
            post_srd(&a, to_b, i % 2 ? IBV_WR_SEND : IBV_WR_RDMA_WRITE_WITH_IMM, 1, 8);
        for (int i = 0; i < 10; i++)
            fail_with(&a, IBV_WC_RNR_RETRY_EXC_ERR, RNR);
        assert_usable();
    }
}

/* The send queue goes round many times meanwhile. */
static void a_request_that_waits_holds_up_no_other(void **state)
{
    (void)state;
    assert_int_equal(try_srd(&a, to_b, IBV_WR_SEND, 1, (struct ibv_sge){(uintptr_t) "patient", 8, 0}), 0);
    for (uint64_t id = 2; id < 10 * DEPTH; id++) {
        post_srd(&a, to_b, IBV_WR_RDMA_WRITE, id, 8);
        assert_int_equal(complete(&a, IBV_WC_SUCCESS).wr_id, id);
    }
    post_receive(&b, 1, 0, 8);
    assert_int_equal(complete(&a, IBV_WC_SUCCESS).wr_id, 1);
    complete(&b, IBV_WC_SUCCESS);
    assert_string_equal((char *)b.buffer, "patient");
}

static void the_error_state_flushes_what_waits(void **state)
{
    uint64_t ids = 0;

    (void)state;
    for (uint64_t id = 0; id < 20; id++)
        post_srd(&a, to_b, IBV_WR_SEND, id, 8);
    assert_int_equal(move(&a, (struct ibv_qp_attr){0}, IBV_QPS_ERR, IBV_QP_STATE), 0);
    for (int i = 0; i < 20; i++)
        ids += UINT64_C(1) << complete(&a, IBV_WC_WR_FLUSH_ERR).wr_id;
    assert_int_equal(ids, (1 << 20) - 1);
    assert_no_completion(&b); /* so that no try is still on its way, to take the next receive */
    assert_int_equal(move(&a, (struct ibv_qp_attr){0}, IBV_QPS_RESET, IBV_QP_STATE), 0);
    make_ready(&a, -1);
    assert_usable();
}

/* Gives `b` a queue of libefa's. */
static struct ibv_cq_ex *extend_cq(uint64_t efa_flags, uint16_t qp_flags)
{
    struct ibv_cq_ex *cq =
        efadv_create_cq(b.context, &(struct ibv_cq_init_attr_ex){.cqe = 8, .wc_flags = IBV_WC_STANDARD_FLAGS},
                        &(struct efadv_cq_init_attr){.wc_flags = efa_flags}, sizeof(struct efadv_cq_init_attr));

    assert_non_null(cq);
    b.cq = ibv_cq_ex_to_cq(cq);
    make_srd(&b, qp_flags, -1);
    return cq;
}

static void a_source_is_named_by_its_handle_or_else_its_gid(void **state)
{
    struct ibv_cq_ex *cq = extend_cq(EFADV_WC_EX_WITH_SGID, 0);
    struct ibv_ah *handles[] = {to_a.ah, ah_for(&b, own_gid(&a)), NULL};
    struct efadv_ah_attr handle;
    union ibv_gid gid, expected = own_gid(&a);

    (void)state;
    for (int i = 0; i < 3; i++) {
        post_receive(&b, 1, 0, 8);
        post_srd(&a, to_b, IBV_WR_SEND, 1, 8);
        complete(&a, IBV_WC_SUCCESS);
        assert_int_equal(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0}), 0);
        assert_true(!handles[i] || !efadv_query_ah(handles[i], &handle, sizeof handle));
        assert_int_equal(ibv_wc_read_slid(cq), handles[i] ? handle.ahn : 0xffff);
        assert_int_equal(efadv_wc_read_sgid(efadv_cq_from_ibv_cq_ex(cq), &gid), handles[i] ? -ENOENT : 0);
        ibv_end_poll(cq);
        assert_true(!handles[i] || !ibv_destroy_ah(handles[i]));
    }
    assert_memory_equal(&gid, &expected, sizeof gid);

    post_srd(&a, to_b, IBV_WR_RDMA_WRITE, 1, 64);
    fail_with(&a, IBV_WC_REM_OP_ERR, UNKNOWN_PEER);
    assert_pattern(&b, 8, 56, SEED_B, 8);
}

static void unsolicited_writes_need_both_ends_and_never_overrun(void **state)
{
    enum { COUNT = 50 };

    (void)state;
    extend_cq(0, UNSOLICITED_WRITES);
    post_srd(&a, to_b, IBV_WR_RDMA_WRITE_WITH_IMM, 1, 8);
    fail_with(&a, IBV_WC_REM_INV_REQ_ERR, FEATURE_MISMATCH);

    make_srd(&a, UNSOLICITED_WRITES, -1);
    for (int i = 0; i < COUNT; i++)
        post_srd(&a, to_b, IBV_WR_RDMA_WRITE_WITH_IMM, 1, 8);
    for (int i = 0; i < COUNT; i++) {
        assert_int_equal(complete(&b, IBV_WC_SUCCESS).opcode, IBV_WC_RECV_RDMA_WITH_IMM);
        complete(&a, IBV_WC_SUCCESS);
    }

    post_srd(&a, to_b, IBV_WR_RDMA_WRITE_WITH_IMM, 1, 8);
    complete(&a, IBV_WC_SUCCESS);
    make_srd(&b, 0, -1);
    assert_no_completion(&b);
}

/* `check` judges the order that this prints. The posts are one call, so that nothing but the seed decides it. */
static void every_message_arrives_once_in_some_order(void **state)
{
    enum { COUNT = 32 };
    struct ibv_send_wr list[COUNT], *refused;
    bool has_arrived[COUNT] = {0};

    (void)state;
    for (uint32_t i = 0; i < COUNT; i++) {
        post_receive(&b, i, 0, 0);
        list[i] = (struct ibv_send_wr){.next = i + 1 < COUNT ? &list[i + 1] : NULL,
                                       .opcode = IBV_WR_SEND_WITH_IMM,
                                       .send_flags = IBV_SEND_SIGNALED,
                                       .imm_data = i,
                                       .wr.ud = {to_b.ah, to_b.number, QKEY}};
    }
    assert_int_equal(ibv_post_send(a.qp, list, &refused), 0);
    printf("order:");
    for (uint32_t i = 0; i < COUNT; i++) {
        struct ibv_wc wc = complete(&b, IBV_WC_SUCCESS);

        assert_true(wc.wr_id == i && !has_arrived[wc.imm_data]);
        has_arrived[wc.imm_data] = true;
        printf(" %u", wc.imm_data);
        complete(&a, IBV_WC_SUCCESS);
    }
    printf("\n");
}

/* One acknowledgement then covers requests of two flows. */
static void a_peer_may_be_named_by_two_gids(void **state)
{
    enum { COUNT = 20 };
    struct ibv_ah *ahs[] = {to_b.ah, ah_for(&a, (union ibv_gid){.raw = {[10] = 0xff, 0xff, 127, 0, 0, 1}})};
    struct ibv_send_wr list[COUNT], *refused;

    (void)state;
    for (uint32_t i = 0; i < COUNT; i++) {
        post_receive(&b, i, 0, 0);
        list[i] = (struct ibv_send_wr){.next = i + 1 < COUNT ? &list[i + 1] : NULL,
                                       .opcode = IBV_WR_SEND,
                                       .send_flags = IBV_SEND_SIGNALED,
                                       .wr.ud = {ahs[i % 2], to_b.number, QKEY}};
    }
    assert_int_equal(ibv_post_send(a.qp, list, &refused), 0);
    for (uint32_t i = 0; i < COUNT; i++)
        complete(&a, IBV_WC_SUCCESS);
}

int test_srd(void)
{
    const struct CMUnitTest tests[] = {
        WITH_SRD(each_operation_moves_its_bytes),
        WITH_SRD(a_failure_is_only_its_own),
        WITH_SRD(retries_for_a_receive_end_as_asked),
        WITH_SRD(a_request_that_waits_holds_up_no_other),
        WITH_SRD(the_error_state_flushes_what_waits),
        WITH_SRD(a_source_is_named_by_its_handle_or_else_its_gid),
        WITH_SRD(unsolicited_writes_need_both_ends_and_never_overrun),
        WITH_SRD(every_message_arrives_once_in_some_order),
        WITH_SRD(a_peer_may_be_named_by_two_gids),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
