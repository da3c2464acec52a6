/* Injected faults. Rules are the whole process's, so one end waits while the other meets them. */
#include <stdio.h>
#include <viaduct/fault.h>

#include "fixture.h"

static void inject(const char *rule, const char *detail)
{
    char text[64];

    (void)snprintf(text, sizeof text, "%s%s", rule, detail);
    assert_int_equal(via_fault_set(text, 1), 0);
}

#define FAILS(function, ...) (inject("call:", #function), assert_int_equal(function(__VA_ARGS__), VIP_ERROR_RESOURCE))

/* A NIC follows rules only if some were in force when it was opened. */
static void reopen(struct end *end)
{
    inject("", "");
    OK(VipCloseNic(end->nic));
    open_nic(end);
}

static void calls_fail_on_demand(struct end *end)
{
    reopen(end);
    meet(end);

    VIP_VI_HANDLE vi = new_vi(end, RELIABLE, NULL);
    if (!end->is_server) {
        assert_int_equal(request(end, vi, 0, PATIENCE_MS), VIP_REJECT);
        return;
    }

    VIP_VI_ATTRIBUTES attributes = attributes_for(end, RELIABLE);
    union address address = address_of(end, 1);
    VIP_CQ_HANDLE cq;
    VIP_PVOID made;
    OK(VipCreateCQ(end->nic, 1, &cq));

    VIP_CONN_HANDLE connection = await_request(end, 0);
    FAILS(VipOpenNic, "VINIC", &made);
    FAILS(VipCreatePtag, end->nic, &made);
    FAILS(VipRegisterMem, end->nic, end->arena, 1, &(VIP_MEM_ATTRIBUTES){.Ptag = end->tag}, &(VIP_MEM_HANDLE){0});
    FAILS(VipDeregisterMem, end->nic, end->arena, end->key);
    FAILS(VipCreateCQ, end->nic, 1, &made);
    FAILS(VipResizeCQ, cq, 2);
    FAILS(VipCreateVi, end->nic, &attributes, NULL, NULL, &made);
    FAILS(VipDestroyVi, vi);
    FAILS(VipConnectWait, end->nic, &address.net, 1, NULL, NULL, &made);
    FAILS(VipConnectAccept, connection, vi);
    FAILS(VipConnectRequest, vi, &address.net, &address.net, 1, NULL);
    FAILS(VipConnectPeerRequest, vi, &address.net, &address.net, 1);
    FAILS(VipDisconnect, vi);
    FAILS(VipPostSend, vi, describe(end, 0, 1), end->key);
    FAILS(VipPostRecv, vi, describe(end, 0, 1), end->key);
    assert_int_equal(via_fault_set(NULL, 0), 0);
    OK(VipConnectReject(connection));
    OK(VipDestroyVi(vi));
}

static void the_transport_and_the_nic_fail(struct end *end)
{
    reopen(end);
    meet(end);
    for (int is_fatal = 0; is_fatal < 2; is_fatal++) {
        VIP_VI_HANDLE vi = connected_vi(end, RELIABLE);
        VIP_ERROR_DESCRIPTOR error = {0};

        if (!end->is_server) {
            inject(is_fatal ? "device-fail:" : "wr-error:status=retry-exceeded,", "nth=1");
            expect(vi, post_send(end, vi, describe(end, 0, 1)),
                   SENT | (is_fatal ? FLUSHED : VIP_STATUS_TRANSPORT_ERROR));
        }
        if (!is_fatal)
            expect_error(end, VIP_ERROR_CONN_LOST, vi);
        while (is_fatal && !end->is_server && error.ErrorCode != VIP_ERROR_CATASTROPHIC)
            mailbox_get(&end->errors, &error, sizeof error);
        meet(end);
    }
    assert_int_equal(via_fault_set(NULL, 0), 0);
}

const struct test injected_tests[] = {
    {"calls_fail_on_demand", calls_fail_on_demand},
    {"the_transport_and_the_nic_fail", the_transport_and_the_nic_fail},
    {0},
};
