/* Descriptors that succeed. */
#include "fixture.h"

static const VIP_RELIABILITY_LEVEL levels[] = {VIP_SERVICE_UNRELIABLE, VIP_SERVICE_RELIABLE_DELIVERY, RELIABLE};

static void sends(struct end *end)
{
    static const VIP_UINT32 lengths[] = {0, 1, 57, 16320, TRANSFER_BYTES};

    for (size_t level = 0; level < COUNT(levels); level++) {
        VIP_VI_HANDLE vi = connected_vi(end, levels[level]);

        for (unsigned i = 0; i < COUNT(lengths); i++) {
            VIP_DESCRIPTOR *descriptor = end->is_server ? post_receive(end, vi, lengths[i] + 1)
                                                        : describe(end, i % 2 * VIP_CONTROL_IMMEDIATE, lengths[i]);
            meet(end);
            if (end->is_server) {
                expect(vi, descriptor, RECEIVED | i % 2 * VIP_STATUS_IMMEDIATE);
                assert_int_equal(descriptor->CS.Length, lengths[i]);
                assert_int_equal(descriptor->CS.ImmediateData, i % 2 * 0x80000001);
                expect_filled(data_of(descriptor), lengths[i], i);
                assert_int_equal(data_of(descriptor)[lengths[i]], 0);
            } else {
                fill(data_of(descriptor), lengths[i], i);
                descriptor->CS.ImmediateData = 0x80000001;
                expect(vi, post_send(end, vi, descriptor), SENT);
            }
        }
    }
}

/* Cuts its data into `count` segments, which lie in memory last to first. The second is empty, and has no handle. */
static VIP_DESCRIPTOR *scattered(struct end *end, unsigned control, VIP_UINT32 each, VIP_UINT16 count)
{
    VIP_DESCRIPTOR *descriptor = describe_with_room(end, control, each * (count - 1U), count);
    VIP_DESCRIPTOR_SEGMENT *segment = (void *)((char *)descriptor + 32 + (descriptor->CS.SegCount - 1) * 16L);
    uint8_t *next = data_of(descriptor) + descriptor->CS.Length;

    descriptor->CS.SegCount = (VIP_UINT16)(descriptor->CS.SegCount - 1 + count);
    for (int i = 0; i < count; i++)
        segment[i].Local =
            i == 1 ? (VIP_DATA_SEGMENT){0} : (VIP_DATA_SEGMENT){{.Address = next -= each}, end->key, each};
    return descriptor;
}

static void scatter_and_gather(struct end *end)
{
    enum { EACH = 100, FULL = 31 };
    VIP_VI_HANDLE vi = connected_vi(end, RELIABLE);
    uint8_t *target = take(end, EACH * FULL);
    uint64_t remote = swap(end, (uintptr_t)target);
    VIP_DESCRIPTOR *all[] = {scattered(end, 0, EACH, FULL + 1), scattered(end, 0, EACH, FULL + 1),
                             aim(scattered(end, VIP_CONTROL_OP_RDMAWRITE, EACH, FULL + 1), remote, end->other->key),
                             aim(scattered(end, VIP_CONTROL_OP_RDMAREAD, EACH, FULL + 1), remote, end->other->key)};

    OK(VipPostRecv(vi, all[1], end->key));
    for (unsigned i = 0; i < FULL; i++) {
        fill(data_of(all[0]) - (size_t)i * EACH, EACH, i * EACH);
        fill(data_of(all[2]) - (size_t)i * EACH, EACH, i * EACH);
    }
    expect(vi, post_send(end, vi, all[2]), WRITTEN);
    expect(vi, post_send(end, vi, all[3]), READ);
    expect(vi, post_send(end, vi, all[0]), SENT);
    expect(vi, all[1], RECEIVED);
    expect_filled(target, EACH * FULL, 0);
    for (unsigned i = 0; i < FULL; i++) {
        expect_filled(data_of(all[1]) - (size_t)i * EACH, EACH, i * EACH);
        expect_filled(data_of(all[3]) - (size_t)i * EACH, EACH, i * EACH);
    }
}

static void only_a_write_with_an_immediate_takes_a_receive(struct end *end)
{
    for (size_t level = 0; level < COUNT(levels); level++) {
        VIP_VI_HANDLE vi = connected_vi(end, levels[level]);
        VIP_DESCRIPTOR *receive = describe(end, 0, 0);
        uint8_t *target = take(end, 200000);

        receive->CS.SegCount = 0;
        OK(VipPostRecv(vi, receive, end->key));

        uint64_t remote = swap(end, (uintptr_t)target);
        for (unsigned i = 0; i < 2; i++) {
            VIP_DESCRIPTOR *write = describe(end, VIP_CONTROL_OP_RDMAWRITE | i * VIP_CONTROL_IMMEDIATE, 100000);

            write->CS.ImmediateData = -7U;
            fill(data_of(write), 100000, i * 100000);
            expect(vi, post_send(end, vi, aim(write, remote + i * 100000UL, end->other->key)), WRITTEN);
        }
        expect(vi, receive, VIP_STATUS_DONE | VIP_STATUS_OP_REMOTE_RDMA_WRITE | VIP_STATUS_IMMEDIATE);
        assert_true(receive->CS.ImmediateData == -7U && receive->CS.Length == 100000);
        expect_filled(target, 200000, 0);
    }
}

/* The send's bytes are those that the read before it is still fetching. */
static void the_fence(struct end *end)
{
    VIP_VI_HANDLE vi = connected_vi(end, VIP_SERVICE_RELIABLE_DELIVERY);
    uint8_t *source = take(end, TRANSFER_BYTES);
    VIP_DESCRIPTOR *read = describe(end, VIP_CONTROL_OP_RDMAREAD, TRANSFER_BYTES), *receive = post_receive(end, vi, 8);
    VIP_DESCRIPTOR *send = describe(end, VIP_CONTROL_QFENCE, 8);

    fill(source, TRANSFER_BYTES, 0);
    send->DS[0].Local.Data.Address = data_of(read) + TRANSFER_BYTES - 8;
    post_send(end, vi, aim(read, swap(end, (uintptr_t)source), end->other->key));
    post_send(end, vi, send);
    expect(vi, read, READ);
    expect(vi, send, SENT);
    expect(vi, receive, RECEIVED);
    expect_filled(data_of(read), TRANSFER_BYTES, 0);
    expect_filled(data_of(receive), 8, TRANSFER_BYTES - 8);
}

static void read_only_memory_can_be_sent(struct end *end)
{
    static const char text[] = "constant";
    VIP_VI_HANDLE vi = connected_vi(end, RELIABLE);
    VIP_DESCRIPTOR *receive = post_receive(end, vi, 64), *send = describe(end, 0, sizeof text);
    VIP_DATA_SEGMENT *data = &send->DS[0].Local;

    data->Data.Address = (void *)text;
    OK(VipRegisterMem(end->nic, data->Data.Address, sizeof text, &(VIP_MEM_ATTRIBUTES){.Ptag = end->tag},
                      &data->Handle));
    expect(vi, post_send(end, vi, send), SENT);
    expect(vi, receive, RECEIVED);
    assert_string_equal((const char *)data_of(receive), text);
}

/* MP_Lite has no flow control, and counts on replacing its few receives in time. */
static void a_burst_meets_ten_receives(struct end *end)
{
    VIP_VI_HANDLE vi = connected_vi(end, RELIABLE);
    VIP_NIC_ATTRIBUTES limits;
    VIP_DESCRIPTOR *done;

    OK(VipQueryNic(end->nic, &limits));
    for (VIP_UINT32 i = 0; i < limits.MaxDescriptorsPerQueue; i++) {
        VIP_DESCRIPTOR *descriptor = describe(end, VIP_CONTROL_IMMEDIATE, 8);

        descriptor->CS.ImmediateData = end->is_server ? 0 : i;
        OK((end->is_server ? VipPostRecv : VipPostSend)(vi, descriptor, end->key));
        if (end->is_server && i >= 9) {
            OK(VipRecvWait(vi, PATIENCE_MS, &done));
            assert_int_equal(done->CS.ImmediateData, i - 9);
        }
    }
    if (end->is_server)
        return;
    assert_int_equal(VipPostSend(vi, describe(end, 0, 8), end->key), VIP_ERROR_RESOURCE);
    for (VIP_UINT32 i = 0; i < limits.MaxDescriptorsPerQueue; i++) {
        OK(VipSendWait(vi, PATIENCE_MS, &done));
        assert_int_equal(done->CS.ImmediateData, i);
    }
}

const struct test transfer_tests[] = {
    {"sends", sends},
    {"scatter_and_gather", scatter_and_gather},
    {"only_a_write_with_an_immediate_takes_a_receive", only_a_write_with_an_immediate_takes_a_receive},
    {"the_fence", the_fence},
    {"read_only_memory_can_be_sent", read_only_memory_can_be_sent},
    {"a_burst_meets_ten_receives", a_burst_meets_ten_receives},
    {0},
};
