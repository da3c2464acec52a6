/* A refused call of verbs or rdma_cm names its own cause, and a routine one says nothing. Runs under `viaduct run`. */
#include <rdma/rdma_verbs.h>
#include <stdio.h>

#include "harness.h"

static char said[1024];

static void keep(const char *line)
{
    (void)snprintf(said, sizeof said, "%s", line);
}

/* As a failure does that a front end has dealt with by itself. */
static void leave_a_stale_reason(void)
{
    via_on_explanation(keep);
    via_fail(-EINVAL, "stale");
    *said = '\0';
}

#define SAYS(words, refusal) (leave_a_stale_reason(), assert_true(refusal), assert_contains(said, words))
#define IS_SILENT(refusal) (leave_a_stale_reason(), assert_true(refusal), assert_string_equal(said, ""))

static void verbs_names_causes(struct side *side)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_context *context = ibv_open_device(*devices);
    struct ibv_pd *pd = ibv_alloc_pd(context);
    struct ibv_cq *cq = ibv_create_cq(context, 4, NULL, NULL, 0);
    struct ibv_qp_init_attr init = {.send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};
    struct ibv_qp *qp = ibv_create_qp(pd, &init);
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT, .port_num = 1};
    struct ibv_recv_wr receive = {0}, *refused;

    SAYS("ibv_modify_qp: the move to INIT lacks IBV_QP_PKEY_INDEX",
         ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
    SAYS("ibv_reg_mr: the protection domain is NULL", !ibv_reg_mr(NULL, side, 1, 0));
    SAYS("ibv_destroy_cq: a queue pair still uses", ibv_destroy_cq(cq));
    IS_SILENT(!ibv_alloc_td(context, &(struct ibv_td_init_attr){1}) && errno == EOPNOTSUPP);
    SAYS("ibv_advise_mr: it needs a range", ibv_advise_mr(pd, IBV_ADVISE_MR_ADVICE_PREFETCH, 0, NULL, 0));
    SAYS("ibv_query_gid_table: there are", ibv_query_gid_table(context, &(struct ibv_gid_entry){0}, 0, 0) < 0);
    IS_SILENT(ibv_query_pkey(context, 1, 1, &(__be16){0}));

    assert_ok(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
    assert_ok(ibv_post_recv(qp, &receive, &refused));
    IS_SILENT(ibv_post_recv(qp, &receive, &refused) == ENOMEM);

    pid_t child = fork_child();
    if (!child) {
        SAYS("ibv_destroy_qp: the device was opened before fork()", ibv_destroy_qp(qp));
        _exit(0);
    }
    reap(child, 0);
    assert_ok(ibv_close_device(context));
    ibv_free_device_list(devices);
}

static void rdma_cm_names_causes(struct side *side)
{
    struct rdma_event_channel *channel = rdma_create_event_channel();
    struct rdma_cm_id *id;
    int value = 1;

    (void)side;
    assert_ok(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
    SAYS("rdma_connect: the call does not fit an id that has no address", rdma_connect(id, NULL));
    SAYS("rdma_set_option: the option takes one byte",
         rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &value, sizeof value));
    SAYS("rdma_set_option: there is no option 99", rdma_set_option(id, RDMA_OPTION_ID, 99, &value, sizeof value));
    SAYS("rdma_init_qp_attr: the id has no device", rdma_init_qp_attr(id, &(struct ibv_qp_attr){0}, &value));
    SAYS("rdma_notify: the event must be", rdma_notify(id, IBV_EVENT_QP_FATAL));
    SAYS("rdma_get_cm_event: the event channel is NULL", rdma_get_cm_event(NULL, &(struct rdma_cm_event *){0}));
    SAYS("rdma_destroy_qp: the id is NULL", (rdma_destroy_qp(NULL), true));
    SAYS("rdma_destroy_srq: the id is NULL", (rdma_destroy_srq(NULL), true));
    SAYS("rdma_destroy_ep: the id is NULL", (rdma_destroy_ep(NULL), true));
    _exit(0); /* rdma_cm keeps its device open, which the harness would take for a leak */
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        TEST(verbs_names_causes, ALONE | BARE), TEST(rdma_cm_names_causes, ALONE | BARE), {0}};
    static const struct test *const topics[] = {tests};

    return run_suite(topics, COUNT(topics), argc, argv);
}
