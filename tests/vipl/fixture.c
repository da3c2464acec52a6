#include "fixture.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>

void mailbox_open(struct mailbox *mailbox)
{
    assert_int_equal(pipe2(mailbox->fds, O_CLOEXEC), 0);
}

void mailbox_close(struct mailbox *mailbox)
{
    close(mailbox->fds[0]);
    close(mailbox->fds[1]);
}

void mailbox_put(const struct mailbox *mailbox, const void *bytes, size_t length)
{
    assert_int_equal(write(mailbox->fds[1], bytes, length), length);
}

bool mailbox_has(const struct mailbox *mailbox, int timeout_ms)
{
    return poll(&(struct pollfd){mailbox->fds[0], POLLIN, 0}, 1, timeout_ms) == 1;
}

void mailbox_get(const struct mailbox *mailbox, void *bytes, size_t length)
{
    assert_true(mailbox_has(mailbox, 2 * PATIENCE_MS));
    assert_int_equal(read(mailbox->fds[0], bytes, length), length);
}

uint64_t swap(struct end *end, uint64_t value)
{
    mailbox_put(&end->other->words, &value, sizeof value);
    mailbox_get(&end->words, &value, sizeof value);
    return value;
}

void meet(struct end *end)
{
    swap(end, 0);
}

bool on_two_hosts(void)
{
    return getenv("HOST_B");
}

static void note_error(VIP_PVOID end, VIP_ERROR_DESCRIPTOR *error)
{
    mailbox_put(&((struct end *)end)->errors, error, sizeof *error);
}

void open_nic(struct end *end)
{
    VIP_NIC_ATTRIBUTES attributes;

    OK(VipOpenNic("VINIC0", &end->nic));
    OK(VipQueryNic(end->nic, &attributes));
    memcpy(end->host, attributes.LocalNicAddress, HOST_BYTES);
    OK(VipErrorCallback(end->nic, end, note_error));
    OK(VipCreatePtag(end->nic, &end->tag));
    OK(VipRegisterMem(end->nic, end->arena, ARENA_BYTES, &(VIP_MEM_ATTRIBUTES){end->tag, VIP_TRUE, VIP_TRUE},
                      &end->key));
}

static const struct test *current;

static void *run_end(void *argument)
{
    struct end *end = argument;

    if (end->is_server && on_two_hosts()) {
        int host = open("/run/netns/b", O_RDONLY | O_CLOEXEC);
        assert_int_equal(setns(host, CLONE_NEWNET), 0);
        close(host);
    }
    end->arena = aligned_alloc(VIP_DESCRIPTOR_ALIGNMENT, ARENA_BYTES);
    open_nic(end);
    meet(end);
    current->run(end);
    meet(end);
    if (end->nic)
        OK(VipCloseNic(end->nic));
    free(end->arena);
    return NULL;
}

void test_run(void **state)
{
    struct end ends[2] = {{.other = &ends[1]}, {.other = &ends[0], .is_server = true}};
    pthread_t threads[2];

    current = *state;
    for (int i = 0; i < 2; i++) {
        mailbox_open(&ends[i].errors);
        mailbox_open(&ends[i].words);
    }
    for (int i = 0; i < 2; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, run_end, &ends[i]), 0);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < 2; i++) {
        mailbox_close(&ends[i].errors);
        mailbox_close(&ends[i].words);
    }
}

union address address_of(const struct end *end, uint8_t number)
{
    union address address = {.lengths = {HOST_BYTES, 2 + sizeof(pid_t)}, .discriminator = {0, number}};

    memcpy(address.host, end->host, HOST_BYTES);
    memcpy(address.discriminator + 2, &(pid_t){getpid()}, sizeof(pid_t));
    return address;
}

VIP_VI_ATTRIBUTES attributes_for(const struct end *end, VIP_RELIABILITY_LEVEL level)
{
    return (VIP_VI_ATTRIBUTES){level, TRANSFER_BYTES, NULL, end->tag, VIP_TRUE, level != VIP_SERVICE_UNRELIABLE};
}

VIP_VI_HANDLE new_vi(struct end *end, VIP_RELIABILITY_LEVEL level, VIP_CQ_HANDLE cq)
{
    VIP_VI_ATTRIBUTES attributes = attributes_for(end, level);
    VIP_VI_HANDLE vi;

    OK(VipCreateVi(end->nic, &attributes, cq, cq, &vi));
    return vi;
}

VIP_RETURN request(struct end *end, VIP_VI_HANDLE vi, uint8_t number, VIP_ULONG timeout_ms)
{
    union address local = address_of(end, UINT8_MAX), remote = address_of(end->other, number);
    VIP_VI_ATTRIBUTES attributes;
    VIP_RETURN result = VIP_NO_MATCH;

    for (int tries = 0; result == VIP_NO_MATCH && tries < PATIENCE_MS; tries++) {
        usleep(1000);
        result = VipConnectRequest(vi, &local.net, &remote.net, timeout_ms, &attributes);
    }
    return result;
}

VIP_CONN_HANDLE await_request(struct end *end, uint8_t number)
{
    union address local = address_of(end, number), remote;
    VIP_VI_ATTRIBUTES attributes;
    VIP_CONN_HANDLE connection;

    OK(VipConnectWait(end->nic, &local.net, PATIENCE_MS, &remote.net, &attributes, &connection));
    return connection;
}

VIP_VI_HANDLE join(struct end *end, VIP_VI_HANDLE vi)
{
    OK(end->is_server ? VipConnectAccept(await_request(end, 0), vi) : request(end, vi, 0, PATIENCE_MS));
    meet(end);
    return vi;
}

VIP_VI_HANDLE connected_vi(struct end *end, VIP_RELIABILITY_LEVEL level)
{
    return join(end, new_vi(end, level, NULL));
}

VIP_VI_STATE state_of(VIP_VI_HANDLE vi)
{
    VIP_VI_STATE state;

    OK(VipQueryVi(vi, &state, NULL, NULL, NULL));
    return state;
}

void await_state(VIP_VI_HANDLE vi, VIP_VI_STATE state)
{
    for (int tries = 0; state_of(vi) != state && tries < PATIENCE_MS; tries++)
        usleep(1000);
    assert_int_equal(state_of(vi), state);
}

void *take(struct end *end, size_t length)
{
    void *memory = end->arena + end->used;

    end->used += (length / VIP_DESCRIPTOR_ALIGNMENT + 1) * VIP_DESCRIPTOR_ALIGNMENT;
    assert_true(end->used <= ARENA_BYTES);
    return memset(memory, 0, length);
}

static uint8_t byte_at(size_t at, unsigned seed)
{
    return (uint8_t)(1 + (at + seed) % 251);
}

void fill(void *bytes, size_t length, unsigned seed)
{
    for (size_t at = 0; at < length; at++)
        ((uint8_t *)bytes)[at] = byte_at(at, seed);
}

void expect_filled(const void *bytes, size_t length, unsigned seed)
{
    size_t at = 0;

    while (at < length && ((const uint8_t *)bytes)[at] == byte_at(at, seed))
        at++;
    assert_int_equal(at, length);
}

VIP_DESCRIPTOR *describe_with_room(struct end *end, unsigned control, VIP_UINT32 length, size_t more)
{
    VIP_DESCRIPTOR *descriptor = take(end, sizeof *descriptor + more * sizeof *descriptor->DS);
    bool is_rdma = control & VIP_CONTROL_OP_MASK;

    /* Programs leave their own links here. */
    descriptor->CS = (VIP_CONTROL_SEGMENT){
        .Next.AddressBits = 0xdead, .SegCount = is_rdma ? 2 : 1, .Control = (VIP_UINT16)control, .Length = length};
    descriptor->DS[is_rdma].Local = (VIP_DATA_SEGMENT){{.Address = take(end, length)}, end->key, length};
    return descriptor;
}

VIP_DESCRIPTOR *describe(struct end *end, unsigned control, VIP_UINT32 length)
{
    return describe_with_room(end, control, length, 0);
}

VIP_DESCRIPTOR *aim(VIP_DESCRIPTOR *descriptor, uint64_t address, uint64_t key)
{
    descriptor->DS[0].Remote = (VIP_ADDRESS_SEGMENT){{address}, (VIP_MEM_HANDLE)key, 0};
    return descriptor;
}

uint8_t *data_of(const VIP_DESCRIPTOR *descriptor)
{
    return descriptor->DS[!!(descriptor->CS.Control & VIP_CONTROL_OP_MASK)].Local.Data.Address;
}

VIP_DESCRIPTOR *post_send(struct end *end, VIP_VI_HANDLE vi, VIP_DESCRIPTOR *descriptor)
{
    OK(VipPostSend(vi, descriptor, end->key));
    return descriptor;
}

VIP_DESCRIPTOR *post_receive(struct end *end, VIP_VI_HANDLE vi, VIP_UINT32 length)
{
    VIP_DESCRIPTOR *descriptor = describe(end, VIP_CONTROL_IMMEDIATE, length); /* which receives ignore */

    OK(VipPostRecv(vi, descriptor, end->key));
    return descriptor;
}

void expect(VIP_VI_HANDLE vi, VIP_DESCRIPTOR *descriptor, VIP_UINT32 status)
{
    VIP_DESCRIPTOR *done;
    VIP_RETURN result = (status & VIP_STATUS_OP_RECEIVE ? VipRecvWait : VipSendWait)(vi, PATIENCE_MS, &done);

    assert_ptr_equal(done, descriptor);
    assert_int_equal(descriptor->CS.Status, status);
    assert_int_equal(descriptor->CS.Next.AddressBits, 0xdead);
    assert_int_equal(result, status & VIP_STATUS_ERROR_MASK ? VIP_DESCRIPTOR_ERROR : VIP_SUCCESS);
}

void exchange(struct end *end, VIP_VI_HANDLE vi)
{
    VIP_DESCRIPTOR *receive = post_receive(end, vi, 64), *send = describe(end, 0, 10);

    meet(end);
    fill(data_of(send), 10, end->is_server);
    expect(vi, post_send(end, vi, send), SENT);
    expect(vi, receive, RECEIVED);
    assert_int_equal(receive->CS.Length, 10);
    expect_filled(data_of(receive), 10, !end->is_server);
    meet(end);
}

VIP_ERROR_DESCRIPTOR expect_error(struct end *end, VIP_ERROR_CODE code, VIP_VI_HANDLE vi)
{
    VIP_ERROR_DESCRIPTOR error;

    mailbox_get(&end->errors, &error, sizeof error);
    assert_int_equal(error.ErrorCode, code);
    assert_ptr_equal(error.NicHandle, end->nic);
    assert_ptr_equal(error.ViHandle, vi);
    return error;
}

void expect_no_error(struct end *end)
{
    assert_false(mailbox_has(&end->errors, MOMENT_MS));
}
