/* Connecting, and the four states. */
#include "fixture.h"

static void each_learns_of_the_other(struct end *end)
{
    VIP_VI_ATTRIBUTES own = attributes_for(end, RELIABLE), theirs = {0};
    union address local = address_of(end, end->is_server), remote = address_of(end->other, !end->is_server), caller;
    VIP_CONN_HANDLE connection;
    VIP_RETURN result;
    VIP_VI_HANDLE vi;

    own.EnableRdmaRead = end->is_server;
    own.EnableRdmaWrite = !end->is_server;
    local.net.DiscriminatorLen = remote.net.DiscriminatorLen = 64;
    OK(VipCreateVi(end->nic, &own, NULL, NULL, &vi));
    if (end->is_server) {
        OK(VipConnectWait(end->nic, &local.net, VIP_INFINITE, &caller.net, &theirs, &connection));
        assert_memory_equal(&caller, &remote, 4 + HOST_BYTES + 64);
        OK(VipConnectAccept(connection, vi));
        INVALID(VipConnectAccept(connection, vi));
    } else {
        while ((result = VipConnectRequest(vi, &local.net, &remote.net, VIP_INFINITE, &theirs)) == VIP_NO_MATCH)
            continue;
        OK(result);
    }
    assert_true(theirs.ReliabilityLevel == RELIABLE && theirs.MaxTransferSize == TRANSFER_BYTES && !theirs.Ptag);
    assert_true(theirs.EnableRdmaRead == !end->is_server && theirs.EnableRdmaWrite == end->is_server);
    assert_int_equal(state_of(vi), VIP_STATE_CONNECTED);
    assert_int_equal(VipConnectRequest(vi, &local.net, &remote.net, 1, &theirs), VIP_INVALID_STATE);
    assert_int_equal(VipConnectPeerRequest(vi, &local.net, &remote.net, 1), VIP_INVALID_STATE);
    assert_int_equal(VipConnectPeerDone(vi, &theirs), VIP_INVALID_STATE);
    assert_int_equal(VipConnectPeerWait(vi, &theirs), VIP_INVALID_STATE);
    exchange(end, vi);
}

static void bad_addresses(struct end *end)
{
    union address good = address_of(end, 0), bad[] = {good, good, good};
    VIP_VI_HANDLE vi = new_vi(end, RELIABLE, NULL);
    VIP_CONN_HANDLE connection;

    bad[0].net.HostAddressLen = 6;
    bad[1].net.DiscriminatorLen = 65;
    memcpy(bad[2].host, (uint8_t[]){[10] = 255, 255, 203, 0, 113, 99}, HOST_BYTES);
    for (size_t i = 0; i < COUNT(bad); i++) {
        INVALID(VipConnectWait(end->nic, &bad[i].net, 1, NULL, NULL, &connection));
        INVALID(VipConnectRequest(vi, &bad[i].net, &good.net, 1, NULL));
        INVALID(VipConnectPeerRequest(vi, &bad[i].net, &good.net, 1));
    }
    INVALID(VipConnectRequest(vi, &good.net, &bad[0].net, 1, NULL));
    INVALID(VipConnectRequest(vi, &good.net, &bad[1].net, 1, NULL));
    /* Nothing is sent: on one host there is no key, and the two hosts have no route there. */
    assert_int_equal(VipConnectRequest(vi, &good.net, &bad[2].net, PATIENCE_MS, NULL), VIP_NOT_REACHABLE);
    INVALID(VipConnectWait(end->nic, NULL, 1, NULL, NULL, &connection));
    INVALID(VipConnectWait(end->nic, &good.net, 1, NULL, NULL, NULL));
    INVALID(VipConnectRequest(vi, &good.net, NULL, 1, NULL));
    INVALID(VipConnectRequest(vi, &good.net, &good.net, 0, NULL));
    INVALID(VipConnectPeerRequest(vi, &good.net, &good.net, 0));
    assert_int_equal(state_of(vi), VIP_STATE_IDLE);
}

/* Both ends call it, with a receive that was posted before. */
static void join_and_receive(struct end *end, VIP_VI_HANDLE vi, VIP_DESCRIPTOR *kept)
{
    assert_int_equal(state_of(vi), VIP_STATE_IDLE);
    meet(end);
    join(end, vi);
    expect(vi, post_send(end, vi, describe(end, 0, 8)), SENT);
    expect(vi, kept, RECEIVED);
}

static void no_match_and_reject(struct end *end)
{
    union address local = address_of(end, 1), remote = address_of(end->other, 1);
    VIP_VI_HANDLE vi = new_vi(end, RELIABLE, NULL);
    VIP_DESCRIPTOR *kept = post_receive(end, vi, 8);
    VIP_CONN_HANDLE connection;

    if (end->is_server) {
        assert_int_equal(VipConnectWait(end->nic, &local.net, 0, NULL, NULL, &connection), VIP_TIMEOUT);
        assert_int_equal(VipConnectWait(end->nic, &local.net, MOMENT_MS, NULL, NULL, &connection), VIP_TIMEOUT);
        meet(end);
        OK(VipConnectReject(connection = await_request(end, 2)));
        INVALID(VipConnectReject(connection));
    } else {
        meet(end);
        assert_int_equal(VipConnectRequest(vi, &local.net, &remote.net, PATIENCE_MS, NULL), VIP_NO_MATCH);
        remote = address_of(end->other, 2);
        remote.net.DiscriminatorLen++; /* a zero byte more */
        assert_int_equal(VipConnectRequest(vi, &local.net, &remote.net, PATIENCE_MS, NULL), VIP_NO_MATCH);
        assert_int_equal(request(end, vi, 2, PATIENCE_MS), VIP_REJECT);
    }
    join_and_receive(end, vi, kept);
}

static void a_request_times_out(struct end *end)
{
    VIP_VI_HANDLE vi = new_vi(end, RELIABLE, NULL), marker = connected_vi(end, RELIABLE);
    VIP_DESCRIPTOR *kept = post_receive(end, vi, 8);
    VIP_CONN_HANDLE connection = NULL;

    if (end->is_server) {
        connection = await_request(end, 1);
        meet(end);
    } else {
        /* Under load, one may end before it has even arrived, or come after the wait. */
        union address local = address_of(end, 0), remote = address_of(end->other, 1);
        int timeouts = 0;

        while (!mailbox_has(&end->words, 1)) {
            VIP_RETURN result = VipConnectRequest(vi, &local.net, &remote.net, 100, NULL);

            assert_true(result == VIP_TIMEOUT || result == VIP_NO_MATCH);
            timeouts += result == VIP_TIMEOUT;
        }
        assert_true(timeouts);
        meet(end);
        OK(VipDisconnect(marker));
    }
    if (end->is_server) {
        await_state(marker, VIP_STATE_ERROR); /* which travels behind the withdrawal */
        assert_int_equal(VipConnectAccept(connection, vi), VIP_TIMEOUT);
        INVALID(VipConnectReject(connection));
    }
    join_and_receive(end, vi, kept);
}

static const struct {
    VIP_VI_ATTRIBUTES attributes;
    VIP_RETURN result;
} mismatches[] = {
    {{VIP_SERVICE_UNRELIABLE, .MaxTransferSize = TRANSFER_BYTES}, VIP_INVALID_RELIABILITY_LEVEL},
    {{VIP_SERVICE_RELIABLE_DELIVERY, .MaxTransferSize = TRANSFER_BYTES}, VIP_INVALID_RELIABILITY_LEVEL},
    {{RELIABLE, .MaxTransferSize = 4096}, VIP_INVALID_MTU},
    {{RELIABLE, TRANSFER_BYTES, .QoS = (VIP_QOS)1}, VIP_INVALID_QOS},
};

static void the_server_adjusts_to_a_mismatch(struct end *end)
{
    VIP_VI_HANDLE vi = new_vi(end, RELIABLE, NULL), busy = connected_vi(end, RELIABLE);
    VIP_VI_ATTRIBUTES attributes;

    if (end->is_server) {
        VIP_CONN_HANDLE connection = await_request(end, 1);

        for (size_t i = 0; i < COUNT(mismatches); i++) {
            attributes = mismatches[i].attributes;
            OK(VipSetViAttributes(vi, &attributes));
            assert_int_equal(VipConnectAccept(connection, vi), mismatches[i].result);
        }
        assert_int_equal(VipConnectAccept(connection, busy), VIP_INVALID_STATE);
        INVALID(VipConnectAccept(connection, NULL));
        attributes = attributes_for(end, RELIABLE);
        OK(VipSetViAttributes(vi, &attributes));
        OK(VipConnectAccept(connection, vi));
    } else {
        OK(request(end, vi, 1, PATIENCE_MS));
    }
    exchange(end, vi);
}

static void disconnecting(struct end *end)
{
    VIP_VI_HANDLE vi = new_vi(end, RELIABLE, NULL);
    VIP_DESCRIPTOR *done;

    expect(vi, post_send(end, vi, describe(end, 0, 8)), SENT | FLUSHED);
    for (int round = 0; round < 2; round++) {
        VIP_DESCRIPTOR *posted = post_receive(end, vi, 8);

        join(end, vi);
        if (end->is_server == round) {
            OK(VipDisconnect(vi));
            expect(vi, posted, RECEIVED | FLUSHED);
        } else {
            expect(vi, posted, RECEIVED | FLUSHED);
            assert_int_equal(expect_error(end, VIP_ERROR_CONN_LOST, vi).ResourceCode, VIP_RESOURCE_VI);
            assert_int_equal(state_of(vi), VIP_STATE_ERROR);
            expect(vi, post_receive(end, vi, 8), RECEIVED | FLUSHED);
            expect(vi, post_send(end, vi, describe(end, 0, 8)), SENT | FLUSHED);
            assert_int_equal(request(end, vi, 0, 1), VIP_INVALID_STATE);
            assert_int_equal(VipDestroyVi(vi), VIP_INVALID_STATE);
            OK(VipDisconnect(vi));
        }
        assert_int_equal(state_of(vi), VIP_STATE_IDLE);
        assert_int_equal(VipRecvDone(vi, &done), VIP_DESCRIPTOR_ERROR);
        assert_null(done);
    }
    expect_no_error(end);

    /* As MP_Lite leaves: twice, and without taking its descriptors back. */
    VIP_DESCRIPTOR *left = post_receive(end, vi, 8);
    OK(VipDisconnect(vi));
    OK(VipDisconnect(vi));
    assert_int_equal(left->CS.Status, RECEIVED | FLUSHED);
    OK(VipDestroyVi(vi));
}

static void the_peer_closes_its_nic(struct end *end)
{
    VIP_VI_HANDLE vi = connected_vi(end, RELIABLE);

    if (end->is_server) {
        OK(VipCloseNic(end->nic));
        end->nic = NULL;
    } else {
        expect_error(end, VIP_ERROR_CONN_LOST, vi);
        assert_int_equal(state_of(vi), VIP_STATE_ERROR);
    }
}

static void request_peer(struct end *end, VIP_VI_HANDLE vi, uint8_t own, uint8_t theirs, VIP_ULONG timeout_ms)
{
    union address local = address_of(end, own), remote = address_of(end->other, theirs);

    OK(VipConnectPeerRequest(vi, &local.net, &remote.net, timeout_ms));
}

static void peers_pair_in_either_order(struct end *end)
{
    for (uint8_t round = 0; round < 4; round++) {
        VIP_VI_HANDLE vi = new_vi(end, RELIABLE, NULL);
        VIP_VI_ATTRIBUTES theirs = {0};
        bool is_shared = round == 3; /* both have one discriminator */

        if (round < 2 && end->is_server == round)
            meet(end);
        request_peer(end, vi, is_shared || end->is_server, is_shared || !end->is_server, PATIENCE_MS);
        if (round < 2 && end->is_server != round) {
            assert_int_equal(VipConnectPeerDone(vi, &theirs), VIP_NOT_DONE);
            assert_int_equal(state_of(vi), VIP_STATE_CONNECT_PENDING);
            assert_int_equal(VipDestroyVi(vi), VIP_INVALID_STATE);
            expect(vi, post_send(end, vi, describe(end, 0, 8)), SENT | FLUSHED);
            meet(end);
            await_state(vi, VIP_STATE_CONNECTED);
            OK(VipConnectPeerDone(vi, &theirs));
        } else {
            OK(VipConnectPeerWait(vi, &theirs));
        }
        assert_int_equal(theirs.MaxTransferSize, TRANSFER_BYTES);
        exchange(end, vi);
    }
}

/* The client's all have one local address, and are made in the opposite order. */
static void many_peers_at_once(struct end *end)
{
    VIP_VI_HANDLE vis[12];

    for (size_t i = 0; i < COUNT(vis); i++) {
        uint8_t number = (uint8_t)(end->is_server ? i : COUNT(vis) - 1 - i);

        vis[number] = new_vi(end, RELIABLE, NULL);
        request_peer(end, vis[number], end->is_server ? number : 99, end->is_server ? 99 : number, PATIENCE_MS);
    }
    for (size_t i = 0; i < COUNT(vis); i++) {
        OK(VipConnectPeerWait(vis[i], NULL));
        exchange(end, vis[i]);
    }
}

/* Any may pair with any, but each with exactly one. In the second round all are of one NIC, and in the third some have
 * been waiting. */
static void many_peers_with_the_same_addresses(struct end *end)
{
    for (int round = 0; round < 3; round++) {
        union address local = address_of(end, round == 1 ? 7 + end->is_server : 9);
        union address remote = round == 1 ? local : address_of(end->other, 9);
        VIP_VI_HANDLE vis[16];
        VIP_DESCRIPTOR *receives[COUNT(vis)];

        local.discriminator[0] = remote.discriminator[0] = 1;
        if (round != 1) {
            local.discriminator[1] += end->is_server;
            remote.discriminator[1] += !end->is_server;
        }
        for (size_t i = 0; i < COUNT(vis); i++)
            receives[i] = post_receive(end, vis[i] = new_vi(end, RELIABLE, NULL), 8);
        for (size_t i = 0; i < COUNT(vis); i++) {
            if (i == (round == 2 && end->is_server ? COUNT(vis) / 2 : 0))
                meet(end);
            OK(VipConnectPeerRequest(vis[i], &local.net, &remote.net, PATIENCE_MS));
        }
        for (size_t i = 0; i < COUNT(vis); i++)
            OK(VipConnectPeerWait(vis[i], NULL));
        for (size_t i = 0; i < COUNT(vis); i++)
            expect(vis[i], post_send(end, vis[i], describe(end, 0, 8)), SENT);
        for (size_t i = 0; i < COUNT(vis); i++)
            expect(vis[i], receives[i], RECEIVED);
    }
}

static void peers_that_do_not_pair(struct end *end)
{
    VIP_VI_HANDLE vi = new_vi(end, RELIABLE, NULL);
    VIP_DESCRIPTOR *kept = post_receive(end, vi, 8), *done;
    VIP_VI_ATTRIBUTES attributes;
    union address local = address_of(end, 1);
    VIP_CONN_HANDLE connection;

    request_peer(end, vi, end->is_server ? 1 : 2, end->is_server ? 7 : 1, 5 * MOMENT_MS);
    if (end->is_server)
        assert_int_equal(VipConnectWait(end->nic, &local.net, 5 * MOMENT_MS, NULL, NULL, &connection), VIP_TIMEOUT);
    assert_int_equal(VipConnectPeerWait(vi, NULL), VIP_TIMEOUT);
    for (size_t i = 0; i < COUNT(mismatches); i++) {
        meet(end);
        attributes = end->is_server ? mismatches[i].attributes : attributes_for(end, RELIABLE);
        OK(VipSetViAttributes(vi, &attributes));
        request_peer(end, vi, end->is_server, !end->is_server, PATIENCE_MS);
        /* The server finds out first, and hangs up on the client's receive. */
        if (!end->is_server) {
            meet(end);
            assert_int_equal(VipRecvWait(vi, MOMENT_MS, &done), VIP_TIMEOUT);
        }
        assert_int_equal(VipConnectPeerWait(vi, NULL), mismatches[i].result);
        if (end->is_server)
            meet(end);
    }
    expect_no_error(end);
    attributes = attributes_for(end, RELIABLE);
    OK(VipSetViAttributes(vi, &attributes));
    join_and_receive(end, vi, kept);
}

struct waiter {
    struct end *end;
    VIP_NIC_HANDLE nic;
    VIP_VI_HANDLE vi;
    uint8_t number;
    VIP_RETURN result;
    pthread_t thread;
};

static void *serve_one(void *argument)
{
    struct waiter *waiter = argument;
    union address local = address_of(waiter->end, waiter->number);
    VIP_CONN_HANDLE connection;

    waiter->result = VipConnectWait(waiter->nic, &local.net, VIP_INFINITE, NULL, NULL, &connection);
    if (!waiter->result)
        waiter->result = VipConnectAccept(connection, waiter->vi);
    return NULL;
}

static void start_server(struct waiter *waiter, struct end *end, VIP_NIC_HANDLE nic, uint8_t number)
{
    *waiter = (struct waiter){end, nic, .number = number};
    OK(VipCreateVi(nic, &(VIP_VI_ATTRIBUTES){RELIABLE, .MaxTransferSize = TRANSFER_BYTES}, NULL, NULL, &waiter->vi));
    assert_int_equal(pthread_create(&waiter->thread, NULL, serve_one, waiter), 0);
}

static VIP_RETURN result_of(struct waiter *waiter)
{
    pthread_join(waiter->thread, NULL);
    return waiter->result;
}

/* Between hosts, the NIC that waits first answers for the others; and when it has gone, another does. */
static void servers_share_a_host(struct end *end)
{
    VIP_NIC_HANDLE nics[3];
    struct waiter waiters[5];

    if (!end->is_server) {
        for (size_t i = 0; i < COUNT(waiters); i++) {
            if (i == 4)
                meet(end);
            OK(request(end, new_vi(end, RELIABLE, NULL), i == 4 ? 2 : !!i, PATIENCE_MS));
        }
        meet(end);
        return;
    }
    for (size_t i = 0; i < COUNT(nics); i++)
        OK(VipOpenNic("VINIC", &nics[i]));
    start_server(&waiters[0], end, nics[0], 0);
    OK(result_of(&waiters[0]));
    start_server(&waiters[4], end, nics[2], 2);
    for (size_t i = 1; i < 4; i++)
        start_server(&waiters[i], end, nics[i == 1 ? 2 : 1], 1);
    for (size_t i = 1; i < 4; i++)
        OK(result_of(&waiters[i]));
    OK(VipCloseNic(nics[0]));
    meet(end);
    OK(result_of(&waiters[4]));
    meet(end);
    OK(VipCloseNic(nics[1]));
    OK(VipCloseNic(nics[2]));
}

static void *await_peer(void *argument)
{
    struct waiter *waiter = argument;

    waiter->result = VipConnectPeerWait(waiter->vi, NULL);
    return NULL;
}

static void *await_receive(void *argument)
{
    struct waiter *waiter = argument;

    waiter->result = VipRecvWait(waiter->vi, VIP_INFINITE, &(VIP_DESCRIPTOR *){0});
    return NULL;
}

static void waits_end_when_their_objects_do(struct end *end)
{
    VIP_VI_HANDLE vi = new_vi(end, RELIABLE, NULL);
    struct waiter waiters[4];

    for (int closing = 0; closing < 2; closing++) {
        post_receive(end, vi, 8);
        request_peer(end, vi, end->is_server, 9, VIP_INFINITE);
        for (size_t i = 0; i < 3; i++) {
            waiters[i] = (struct waiter){.vi = vi};
            assert_int_equal(pthread_create(&waiters[i].thread, NULL, i ? await_peer : await_receive, &waiters[i]), 0);
        }
        if (closing)
            start_server(&waiters[3], end, end->nic, 3);
        usleep(MOMENT_MS * 1000);
        OK(closing ? VipCloseNic(end->nic) : VipDisconnect(vi));
        for (size_t i = 0; i < (closing ? 4 : 3); i++)
            assert_int_equal(result_of(&waiters[i]), closing ? VIP_INVALID_PARAMETER
                                                     : i     ? VIP_INVALID_STATE
                                                             : VIP_DESCRIPTOR_ERROR);
    }
    end->nic = NULL;
}

#ifndef SANITIZED /* neither sanitizer follows a cancellation out of a blocking call */
/* Programs end their server threads so. */
static void waits_can_be_cancelled(struct end *end)
{
    struct waiter waiters[3] = {{.vi = new_vi(end, RELIABLE, NULL)}};
    VIP_DESCRIPTOR *kept = post_receive(end, waiters[0].vi, 8);

    waiters[1] = waiters[0];
    for (size_t i = 0; i < 2; i++)
        assert_int_equal(pthread_create(&waiters[i].thread, NULL, await_receive, &waiters[i]), 0);
    start_server(&waiters[2], end, end->nic, 0);
    usleep(MOMENT_MS * 1000);
    for (size_t i = 0; i < COUNT(waiters); i++) {
        pthread_cancel(waiters[i].thread);
        pthread_join(waiters[i].thread, NULL);
    }
    join_and_receive(end, waiters[0].vi, kept);
}
#endif

const struct test connection_tests[] = {
    {"each_learns_of_the_other", each_learns_of_the_other},
    {"bad_addresses", bad_addresses},
    {"no_match_and_reject", no_match_and_reject},
    {"a_request_times_out", a_request_times_out},
    {"the_server_adjusts_to_a_mismatch", the_server_adjusts_to_a_mismatch},
    {"disconnecting", disconnecting},
    {"the_peer_closes_its_nic", the_peer_closes_its_nic},
    {"peers_pair_in_either_order", peers_pair_in_either_order},
    {"many_peers_at_once", many_peers_at_once},
    {"many_peers_with_the_same_addresses", many_peers_with_the_same_addresses},
    {"peers_that_do_not_pair", peers_that_do_not_pair},
    {"servers_share_a_host", servers_share_a_host},
    {"waits_end_when_their_objects_do", waits_end_when_their_objects_do},
#ifndef SANITIZED
    {"waits_can_be_cancelled", waits_can_be_cancelled},
#endif
    {0},
};
