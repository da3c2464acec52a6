/* What the device shows, and what it refuses. */
#include <dlfcn.h>
#include <rdma/rdma_cma.h>

#include "fixture.h"

#define assert_refused(made, error) assert_true(!(made) && errno == (error))

static void it_shows_itself_as_an_efa(void **state)
{
    struct ibv_device_attr device;
    struct ibv_port_attr port;
    struct efadv_device_attr efa;

    (void)state;
    assert_int_equal(ibv_query_device(a.context, &device) | ibv_query_port(a.context, 1, &port), 0);
    assert_true(device.vendor_id == 0x1d0f && device.vendor_part_id == 0xefa1 && device.atomic_cap == IBV_ATOMIC_NONE);
    assert_true(port.link_layer == IBV_LINK_LAYER_UNSPECIFIED && port.max_msg_sz == MTU && port.gid_tbl_len == 1);
    assert_true(a.context->device->transport_type == IBV_TRANSPORT_UNSPECIFIED && own_gid(&a).raw[0] == 0xfe);
    assert_int_equal(efadv_query_device(a.context, &efa, sizeof efa), 0);
    assert_true(efa.max_sq_wr == 4096 && efa.inline_buf_size == INLINE_BYTES && efa.max_rdma_size == 1 << 30);
}

static void structs_may_be_older_or_newer(void **state)
{
    enum { OLDEST_BYTES = 24, UNTOUCHED = 0xee };
    union {
        struct efadv_device_attr efa;
        struct efadv_qp_init_attr efa_init;
        uint8_t bytes[64];
    } given;
    struct ibv_qp_init_attr_ex init = srd_init_attr(&a);

    (void)state;
    memset(&given, UNTOUCHED, sizeof given);
    assert_int_equal(efadv_query_device(a.context, &given.efa, 8), EINVAL);
    assert_int_equal(efadv_query_device(a.context, &given.efa, OLDEST_BYTES), 0);
    assert_true(given.efa.max_sq_sge == 2 && given.bytes[OLDEST_BYTES] == UNTOUCHED);
    assert_int_equal(efadv_query_device(a.context, &given.efa, sizeof given), 0);
    assert_int_equal(given.bytes[sizeof given - 1], 0);

    memset(&given, 0, sizeof given);
    assert_non_null(efadv_create_qp_ex(a.context, &init, &given.efa_init, sizeof given));
    given.bytes[sizeof given - 1] = 1;
    assert_refused(efadv_create_qp_ex(a.context, &init, &given.efa_init, sizeof given), EINVAL);
}

static void each_call_is_there_at_its_version(void **state)
{
    static const char *const calls[][2] = {
        {"create_driver_qp", "1.0"}, {"create_qp_ex", "1.1"},     {"query_ah", "1.1"},
        {"query_device", "1.1"},     {"create_cq", "1.2"},        {"cq_from_ibv_cq_ex", "1.2"},
        {"query_mr", "1.3"},         {"query_cq", "1.4"},         {"query_qp_wqs", "1.4"},
        {"get_max_sq_depth", "1.5"}, {"get_max_rq_depth", "1.5"}, {"qp_from_ibv_qp_ex", "1.6"},
        {"create_comp_cntr", "1.7"}};
    void *library = dlopen("libefa.so.1", RTLD_NOW);
    char name[64], version[16];

    (void)state;
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        snprintf(name, sizeof name, "efadv_%s", calls[i][0]);
        snprintf(version, sizeof version, "EFA_%s", calls[i][1]);
        assert_non_null(dlvsym(library, name, version));
        assert_ptr_equal(dlvsym(library, name, version), dlsym(RTLD_DEFAULT, name));
    }

    int (*query_cq)(struct ibv_cq *, void *, uint32_t) = dlsym(library, "efadv_query_cq");
    int (*sq_depth)(struct ibv_context *, void *, uint32_t) = dlsym(library, "efadv_get_max_sq_depth");
    int (*rq_depth)(struct ibv_context *, void *, uint32_t) = dlsym(library, "efadv_get_max_rq_depth");
    assert_int_equal(query_cq(a.cq, (uint64_t[4]){0}, 32), EOPNOTSUPP);
    assert_int_equal(sq_depth(a.context, (uint32_t[]){0, 0, 0, 2, 1, INLINE_BYTES}, 24), 4096);
    assert_int_equal(sq_depth(a.context, (uint32_t[]){0, 0, 1, 2, 1, INLINE_BYTES}, 24), 2048);
    assert_int_equal(sq_depth(a.context, (uint32_t[]){0, 0, 0, 3, 1, INLINE_BYTES}, 24), -EINVAL);
    assert_int_equal(rq_depth(a.context, (uint32_t[]){0, 0, 2, 0}, 16), 16384);
}

static void it_lacks_what_an_efa_lacks(void **state)
{
    struct ibv_qp_init_attr connected = qp_init_attr(&a);
    struct ibv_qp_init_attr_ex atomic = srd_init_attr(&a);

    (void)state;
    assert_refused(ibv_create_qp(a.pd, &connected), EOPNOTSUPP);
    atomic.send_ops_flags |= IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
    assert_refused(create_srd(&a, &atomic, 0), EOPNOTSUPP);
    assert_refused(ibv_reg_mr(a.pd, a.buffer, 64, ALL_RIGHTS), EOPNOTSUPP);
    assert_refused(ibv_reg_mr(a.pd, a.buffer, 0, EFA_RIGHTS), EINVAL);
    assert_refused(ibv_alloc_mw(a.pd, IBV_MW_TYPE_2), EOPNOTSUPP);
    assert_refused(ibv_create_srq(a.pd, &(struct ibv_srq_init_attr){.attr = {1, 1, 0}}), EOPNOTSUPP);
    assert_int_equal(rdma_create_id(NULL, &(struct rdma_cm_id *){0}, NULL, RDMA_PS_TCP), -1);
    assert_int_equal(errno, ENODEV);
    assert_int_equal(ibv_req_notify_cq(a.cq, 1), EOPNOTSUPP);
    assert_int_equal(ibv_resize_cq(a.cq, 1000), EOPNOTSUPP);
    assert_int_equal(move(&a, (struct ibv_qp_attr){0}, IBV_QPS_RTS, IBV_QP_STATE | IBV_QP_ACCESS_FLAGS), EOPNOTSUPP);
}

static void queues_are_rounded_up_to_their_limits(void **state)
{
    static const struct ibv_qp_cap too_large[] = {
        {4097, 1, 1, 1, 0}, {1, 16385, 1, 2, 0}, {1, 1, 3, 1, 0}, {1, 1, 1, 4, 0}, {1, 1, 1, 1, INLINE_BYTES + 1}};
    struct ibv_qp_init_attr_ex init = srd_init_attr(&a);

    (void)state;
    for (size_t i = 0; i < sizeof too_large / sizeof *too_large; i++) {
        init.cap = too_large[i];
        assert_refused(create_srd(&a, &init, 0), EINVAL);
    }
    init.cap = (struct ibv_qp_cap){100, 100, 2, 3, 8};
    assert_non_null(create_srd(&a, &init, 0));
    assert_memory_equal(&init.cap, (&(struct ibv_qp_cap){128, 170, 2, 3, 8}), sizeof init.cap);
}

static void all_numbers_have_16_bits(void **state)
{
    struct ibv_qp_init_attr_ex init = srd_init_attr(&a);
    bool is_taken[256] = {0};
    int count = 2;

    (void)state;
    for (struct ibv_qp *qp; (qp = create_srd(&a, &init, 0)); count++) {
        assert_true(qp->qp_num <= UINT16_MAX && !is_taken[qp->qp_num % 256]); /* libfabric's table has max_qp places */
        is_taken[qp->qp_num % 256] = true;
    }
    assert_true(count == 256 && errno == ENOMEM);
}

static void requests_must_be_plain(void **state)
{
    static const unsigned flags[] = {0, IBV_SEND_SIGNALED | IBV_SEND_FENCE, IBV_SEND_SIGNALED | IBV_SEND_SOLICITED};
    struct ibv_send_wr wr = request(&a, IBV_WR_SEND, 8, &b);
    struct ibv_sge bare = {(uintptr_t)a.buffer, INLINE_BYTES, 0};

    (void)state;
    wr.wr.ud = (__typeof__(wr.wr.ud)){to_b.ah, to_b.number, QKEY};
    for (size_t i = 0; i < sizeof flags / sizeof *flags; i++) {
        wr.send_flags = flags[i];
        assert_int_equal(try_post(&a, wr), EINVAL);
    }
    assert_int_equal(try_post(&a, request(&a, IBV_WR_RDMA_WRITE, 8, &b)), EINVAL);
    assert_int_equal(try_srd(&a, to_b, IBV_WR_RDMA_WRITE, 1, bare), EINVAL);

    make_srd(&a, INLINE_WRITES, -1);
    assert_int_equal(try_srd(&a, to_b, IBV_WR_RDMA_WRITE, 1, bare), 0);
    complete(&a, IBV_WC_SUCCESS);
    assert_pattern(&b, 0, INLINE_BYTES, SEED_A, 0);
    bare.length++;
    assert_int_equal(try_srd(&a, to_b, IBV_WR_SEND, 1, bare), EINVAL);

    assert_int_equal(move(&a, (struct ibv_qp_attr){0}, IBV_QPS_ERR, IBV_QP_STATE), 0);
    assert_int_equal(try_srd(&a, to_b, IBV_WR_SEND, 1, piece_of(&a, 0, 8)), EINVAL);
}

static void ud_has_the_same_mtu_and_names_its_source(void **state)
{
    enum { HEADER = 40 };
    struct efadv_ah_attr handle;

    (void)state;
    for (struct end *end = &a; end; end = end == &a ? &b : NULL) {
        replace_qp(end, (struct ibv_qp_init_attr){NULL, end->cq, end->cq, NULL, {1, 1, 1, 1, 0}, IBV_QPT_UD, 1});
        make_ready(end, -1);
    }

    struct ibv_send_wr wr = request(&a, IBV_WR_SEND, MTU, &b);
    wr.wr.ud = (__typeof__(wr.wr.ud)){to_b.ah, b.qp->qp_num, QKEY};
    post_receive(&b, 1, 0, HEADER + MTU);
    post(&a, wr);
    complete(&a, IBV_WC_SUCCESS);

    struct ibv_wc wc = complete(&b, IBV_WC_SUCCESS);
    assert_int_equal(efadv_query_ah(to_a.ah, &handle, sizeof handle), 0);
    assert_true(wc.byte_len == HEADER + MTU && wc.slid == handle.ahn && !wc.wc_flags);
    assert_pattern(&b, HEADER, MTU, SEED_A, 0);
}

int test_efa_device(void)
{
    const struct CMUnitTest tests[] = {
        WITH_SRD(it_shows_itself_as_an_efa),
        WITH_SRD(structs_may_be_older_or_newer),
        WITH_SRD(each_call_is_there_at_its_version),
        WITH_SRD(it_lacks_what_an_efa_lacks),
        WITH_SRD(queues_are_rounded_up_to_their_limits),
        WITH_SRD(all_numbers_have_16_bits),
        WITH_SRD(requests_must_be_plain),
        WITH_SRD(ud_has_the_same_mtu_and_names_its_source),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
