/* SRD to another process, which is on host B if $PEER_ON_B is set. */
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../devices/hosts.h"
#include "fixture.h"

static pid_t peer;
static struct target to_peer;

static void introduce(struct end *end)
{
    struct {
        union ibv_gid gid;
        struct target target;
    } side = {own_gid(end), {NULL, end->qp->qp_num, QKEY, end->mr->rkey, (uintptr_t)end->buffer}};

    swap(&side, sizeof side);
    to_peer = side.target;
    to_peer.ah = ah_for(end, side.gid);
    swap(&(char){0}, 1);
}

static void be_peer(void)
{
    open_srd_ends(NULL);
    introduce(&b);
}

static int start_peer(void **state)
{
    peer = start_process(getenv("PEER_ON_B"), be_peer);
    open_srd_ends(state);
    introduce(&a);
    post_srd(&a, to_peer, IBV_WR_RDMA_READ, 1, BUFFER_BYTES);
    complete(&a, IBV_WC_SUCCESS);
    assert_pattern(&a, 0, BUFFER_BYTES, SEED_B, 0);
    return 0;
}

static int end_peer(void **state)
{
    kill(peer, SIGKILL);
    waitpid(peer, NULL, 0);
    close(other_process);
    return close_ends(state);
}

static void stop_peer(void)
{
    kill(peer, SIGSTOP);
    waitpid(peer, NULL, WUNTRACED);
}

/* Its channel is full, and most of the requests have yet to leave. */
static void a_stopped_peer_holds_up_no_other(void **state)
{
    enum { COUNT = DEPTH / 2 };

    (void)state;
    stop_peer();
    for (int i = 0; i < COUNT; i++)
        post_srd(&a, to_peer, IBV_WR_RDMA_WRITE, 1, BUFFER_BYTES);
    assert_usable();
    kill(peer, SIGCONT);
    for (int i = 0; i < COUNT; i++)
        complete(&a, IBV_WC_SUCCESS);
}

static void a_peer_that_has_ended_fails_only_its_own_requests(void **state)
{
    (void)state;
    post_srd(&a, to_peer, IBV_WR_SEND, 1, 8); /* it has no receive */
    kill(peer, SIGKILL);
    fail_with(&a, IBV_WC_REM_INV_RD_REQ_ERR, BAD_DEST_QPN);
    assert_usable();
    post_srd(&a, to_peer, IBV_WR_RDMA_READ, 2, 8);
    fail_with(&a, IBV_WC_REM_INV_RD_REQ_ERR, BAD_DEST_QPN);
    assert_usable();
}

static int start_peer_for_haste(void **state)
{
    setenv("VIADUCT_PEER_TIMEOUT", "3", 1);
    start_peer(state);
    return unsetenv("VIADUCT_PEER_TIMEOUT");
}

static void a_silent_host_is_told_from_one_that_never_answered(void **state)
{
    struct target nobody = to_peer;

    (void)state;
    nobody.ah = ah_for(&a, gid_of("fe80::5efe:10.77.0.9"));
    stop_peer();
    post_srd(&a, nobody, IBV_WR_SEND, UNREACHABLE, 8);
    post_srd(&a, to_peer, IBV_WR_SEND, UNRESPONSIVE, 8);
    assert_usable();
    for (int i = 0; i < 2; i++) {
        struct ibv_wc wc = complete(&a, IBV_WC_RESP_TIMEOUT_ERR);

        assert_int_equal(wc.vendor_err, wc.wr_id);
    }
    kill(peer, SIGCONT);
    post_srd(&a, to_peer, IBV_WR_RDMA_WRITE, 1, 8);
    complete(&a, IBV_WC_SUCCESS);
}

int test_hosts(void)
{
    const struct CMUnitTest anywhere[] = {
        cmocka_unit_test_setup_teardown(a_stopped_peer_holds_up_no_other, start_peer, end_peer),
        cmocka_unit_test_setup_teardown(a_peer_that_has_ended_fails_only_its_own_requests, start_peer, end_peer),
    };
    const struct CMUnitTest between_hosts[] = {
        cmocka_unit_test_setup_teardown(a_silent_host_is_told_from_one_that_never_answered, start_peer_for_haste,
                                        end_peer),
    };

    return cmocka_run_group_tests(anywhere, NULL, NULL) +
           (getenv("PEER_ON_B") ? cmocka_run_group_tests(between_hosts, NULL, NULL) : 0);
}
