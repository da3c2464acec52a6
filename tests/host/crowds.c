/* Many NICs on one host, and what happens when something runs out. */
#include "topics.h"

#include <sched.h>
#include <sys/resource.h>

/* More busy peers than the pool has bulk rings for, all at once and then each after a silence. */
static void many_peers(struct side *side)
{
    enum { PEERS = 40, LENGTH = 200000 };
    struct side peers[PEERS];
    struct buffer buffers[PEERS];
    for (size_t i = 0; i < PEERS; i++) {
        peers[i] = *side;
        if (side->target)
            side_open_nic(&peers[i]);
        peers[i].qp = connect_qp(side, new_qp(&peers[i], (struct via_qp_options){0}));
        buffers[i] = share(side, new_buffer(side->target ? &peers[i] : side, LENGTH));
        if (side->target)
            post_receive(peers[i].qp, &buffers[i], i, 0, LENGTH);
    }
    meet(side);
    for (size_t i = 0; side->requester && i < PEERS; i++) {
        fill(buffers[i].bytes, LENGTH, i);
        post(peers[i].qp, &buffers[i], .op = VIA_OP_SEND, .length = LENGTH);
    }
    for (size_t i = 0; i < PEERS; i++) {
        expect(&peers[i], .id = side->target * i, .op = side->target ? VIA_OP_RECEIVE : VIA_OP_SEND, .length = LENGTH);
        assert_filled(buffers[i].bytes, LENGTH, i);
    }
    for (size_t i = 0; i < PEERS; i++) {
        for (int polls = 0; polls < 3000; polls++)
            assert_no_completion(side->idle_cq);
        assert_works(side->target ? &peers[i] : side, peers[i].qp);
    }
    if (side->requester)
        assert_returns(via_nic_peers(side->nic, NULL, 0), PEERS + 1);
    meet(side);
    for (size_t i = 0; side->target && i < PEERS; i++)
        side_close(&peers[i]);
}

static void nobody_has_that_number_or_address(struct side *side)
{
    struct side gone = *side;
    struct via_blob blob;
    side_open_nic(&gone);
    assert_ok(via_qp_export(new_qp(&gone, (struct via_qp_options){0}), &blob));
    side_close(&gone);

    struct via_qp *qp = new_qp(side, (struct via_qp_options){0});
    struct via_qp_attr abroad = {.state = VIA_QP_RECEIVING, .remote_number = query(side->qp).number};
    assert_ok(via_address_parse(FOREIGN_ADDRESS, &abroad.remote_address));
    assert_fails(via_qp_modify(qp, &abroad, VIA_QP_STATE | VIA_QP_REMOTE), -ENETUNREACH);
    assert_contains(via_last_error(), FOREIGN_ADDRESS);

    assert_ok(via_qp_import(qp, &blob));
    post(qp, &(struct buffer){.bytes = blob.bytes}, .op = VIA_OP_WRITE, .flags = VIA_INLINE);
    expect(side, .status = VIA_STATUS_RETRY_EXCEEDED);
}

/* The target gets one more descriptor each time, so that each step of taking a caller fails in turn. */
static void peer_has_run_out_of_descriptors(struct side *side)
{
    struct rlimit usual;
    int error = -1;
    assert_ok(getrlimit(RLIMIT_NOFILE, &usual));
    side_open_nic(side);
    struct via_listener *listener = new_listener(side, (struct via_listener_options){0});
    struct via_dial dial = {.port = (uint16_t)swap_value(side, via_listener_port(listener))};
    int descriptors = count_descriptors("");
    for (int spare = 0; error; spare++) {
        note("%d descriptors to spare", spare);
        assert_in_range(spare, 0, 16);
        if (side->target) {
            assert_soon(count_descriptors("") == descriptors);
            assert_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)(descriptors + spare), usual.rlim_max}));
            meet(side);
            struct via_call *call = NULL;
            while (!has_word(side))
                if (!via_listener_wait(listener, 1, &call, NULL))
                    assert_ok(via_call_accept(call, new_qp(side, (struct via_qp_options){0}), NULL, 0));
            assert_ok(setrlimit(RLIMIT_NOFILE, &usual));
            error = (int)swap_value(side, 0);
        } else {
            meet(side);
            error = via_qp_dial_wait(dial_new_qp(side, dial), PATIENCE_MS, NULL);
            assert_int_not_equal(error, -ETIMEDOUT);
            swap_value(side, (uint64_t)error);
        }
    }
    side_close(side);
}

/* In a network namespace of its own, so that it takes no slot from anyone. */
static void nics_reach_their_limit(struct side *side)
{
    static struct via_nic *nics[1024];
    struct via_nic_info info;
    struct rlimit files;
    assert_ok(getrlimit(RLIMIT_NOFILE, &files));
    assert_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}));
    assert_ok(unshare(CLONE_NEWUSER | CLONE_NEWNET));

    assert_ok(via_nic_open(NULL, &nics[0]));
    assert_ok(via_nic_query(nics[0], &info));
    assert_in_range(info.limits.nics_per_host, 1, COUNT(nics));
    for (size_t i = 1; i < info.limits.nics_per_host; i++)
        assert_ok(via_nic_open(NULL, &nics[i]));
    assert_fails(via_nic_open(NULL, &side->nic), -EUSERS);
    for (size_t i = 0; i < info.limits.nics_per_host; i++)
        assert_ok(via_nic_close(nics[i]));
}

const struct test crowd_tests[] = {
    TEST(many_peers, 0),
    TEST(nobody_has_that_number_or_address, ALONE),
    TEST(peer_has_run_out_of_descriptors, BARE | PROCESSES),
    TEST(nics_reach_their_limit, ALONE | BARE | HEAVY),
    {0},
};
