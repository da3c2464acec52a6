/* NICs, handles, tags, memory, idle VIs and the name service. */
#include <dirent.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "fixture.h"

static void devices(struct end *end)
{
    static const char *const good[] = {"VINIC", "VINIC0", "nic0", "/dev/clanvi0", "/dev/via_lo", "/etc/via_lo"};
    static const char *const bad[] = {"", "VINIC1", "nic1", "/dev/clanvi1", "/dev/via_", "/dev/via_nonesuch"};
    VIP_NIC_ATTRIBUTES attributes;
    VIP_NIC_HANDLE nic;

    for (size_t i = 0; i < COUNT(good); i++) {
        OK(VipOpenNic(good[i], &nic));
        assert_ptr_not_equal(nic, end->nic);
        OK(VipQueryNic(nic, &attributes));
        assert_string_equal(attributes.Name, good[i]);
        OK(VipCloseNic(nic));
        INVALID(VipCloseNic(nic));
        INVALID(VipOpenNic(bad[i], &nic));
    }
    INVALID(VipOpenNic(NULL, &nic));
    INVALID(VipOpenNic("VINIC", NULL));
    INVALID(VipQueryNic(end->nic, NULL));
    assert_int_equal(attributes.NicAddressLen, HOST_BYTES);
    assert_true(attributes.ThreadSafe);
    assert_in_range(attributes.MaxTransferSize, TRANSFER_BYTES, INT_MAX);
    assert_in_range(attributes.MaxDiscriminatorLen, 12, sizeof(union address){0}.discriminator - 1);
    assert_int_equal(attributes.ReliabilityLevelSupport, 7);
    assert_int_equal(attributes.RDMAReadSupport, 6);
}

static void on_descriptor(VIP_PVOID context, VIP_NIC_HANDLE nic, VIP_VI_HANDLE vi, VIP_DESCRIPTOR *descriptor)
{
    (void)context, (void)nic, (void)vi, (void)descriptor;
    fail();
}

static void on_entry(VIP_PVOID context, VIP_NIC_HANDLE nic, VIP_VI_HANDLE vi, VIP_BOOLEAN is_receive)
{
    (void)context, (void)nic, (void)vi, (void)is_receive;
    fail();
}

static void refuse_as_nic(struct end *end, VIP_PVOID bad)
{
    VIP_VI_ATTRIBUTES vi = attributes_for(end, RELIABLE);
    VIP_MEM_ATTRIBUTES memory = {.Ptag = end->tag};
    union address address = address_of(end, 0);
    char name[64] = "localhost";
    VIP_PVOID made;

    INVALID(VipCloseNic(bad));
    INVALID(VipQueryNic(bad, &(VIP_NIC_ATTRIBUTES){0}));
    INVALID(VipQuerySystemManagementInfo(bad, VIP_SMI_AUTODISCOVERY, &(VIP_AUTODISCOVERY_LIST){0}));
    INVALID(VipErrorCallback(bad, NULL, NULL));
    INVALID(VipCreatePtag(bad, &made));
    INVALID(VipDestroyPtag(bad, end->tag));
    INVALID(VipRegisterMem(bad, name, 1, &memory, &(VIP_MEM_HANDLE){0}));
    INVALID(VipDeregisterMem(bad, end->arena, end->key));
    INVALID(VipQueryMem(bad, end->arena, end->key, &memory));
    INVALID(VipSetMemAttributes(bad, end->arena, end->key, &memory));
    INVALID(VipCreateVi(bad, &vi, NULL, NULL, &made));
    INVALID(VipCreateCQ(bad, 1, &made));
    INVALID(VipConnectWait(bad, &address.net, 1, &address.net, &vi, &made));
    INVALID(VipNSInit(bad, NULL));
    INVALID(VipNSGetHostByName(bad, name, &address.net, 0));
    INVALID(VipNSGetHostByAddr(bad, &address.net, name, &(VIP_ULONG){sizeof name}));
    INVALID(VipNSShutdown(bad));
}

static void refuse_as_vi(struct end *end, VIP_PVOID bad)
{
    VIP_VI_ATTRIBUTES attributes = attributes_for(end, RELIABLE);
    VIP_DESCRIPTOR *descriptor = describe(end, 0, 1);
    union address address = address_of(end, 0);

    INVALID(VipDestroyVi(bad));
    INVALID(VipQueryVi(bad, NULL, &attributes, NULL, NULL));
    INVALID(VipSetViAttributes(bad, &attributes));
    INVALID(VipConnectRequest(bad, &address.net, &address.net, 1, &attributes));
    INVALID(VipConnectPeerRequest(bad, &address.net, &address.net, 1));
    INVALID(VipConnectPeerDone(bad, &attributes));
    INVALID(VipConnectPeerWait(bad, &attributes));
    INVALID(VipDisconnect(bad));
    INVALID(VipPostSend(bad, descriptor, end->key));
    INVALID(VipPostRecv(bad, descriptor, end->key));
    INVALID(VipSendDone(bad, &descriptor));
    INVALID(VipRecvDone(bad, &descriptor));
    INVALID(VipSendWait(bad, 1, &descriptor));
    INVALID(VipRecvWait(bad, 1, &descriptor));
    INVALID(VipSendNotify(bad, NULL, on_descriptor));
    INVALID(VipRecvNotify(bad, NULL, on_descriptor));
}

static void refuse_as_cq(struct end *end, VIP_PVOID bad)
{
    VIP_VI_ATTRIBUTES attributes = attributes_for(end, RELIABLE);
    VIP_VI_HANDLE vi;

    INVALID(VipResizeCQ(bad, 1));
    INVALID(VipDestroyCQ(bad));
    INVALID(VipCQDone(bad, &vi, &(VIP_BOOLEAN){0}));
    INVALID(VipCQWait(bad, 1, &vi, &(VIP_BOOLEAN){0}));
    INVALID(VipCQNotify(bad, NULL, on_entry));
    if (bad) {
        INVALID(VipCreateVi(end->nic, &attributes, bad, NULL, &vi));
        INVALID(VipCreateVi(end->nic, &attributes, NULL, bad, &vi));
    }
}

/* One of each kind, and the NIC first. */
static void make_objects(VIP_PVOID handles[4])
{
    OK(VipOpenNic("VINIC", &handles[0]));
    OK(VipCreateVi(handles[0], &(VIP_VI_ATTRIBUTES){RELIABLE, .MaxTransferSize = 1}, NULL, NULL, &handles[1]));
    OK(VipCreateCQ(handles[0], 1, &handles[2]));
    OK(VipCreatePtag(handles[0], &handles[3]));
}

static void bad_handles(struct end *end)
{
    VIP_PVOID all[16] = {[11] = NULL, (VIP_PVOID)1, (VIP_PVOID)-1, end, (char *)end + 3};
    VIP_PVOID *live = all, *closed = all + 4, *destroyed = all + 8;
    VIP_VI_HANDLE vi = new_vi(end, RELIABLE, NULL);

    make_objects(live);
    make_objects(closed);
    OK(VipCloseNic(closed[0]));
    OK(VipDestroyVi(destroyed[0] = new_vi(end, RELIABLE, NULL)));
    OK(VipCreateCQ(end->nic, 1, &destroyed[1]));
    OK(VipDestroyCQ(destroyed[1]));
    OK(VipCreatePtag(end->nic, &destroyed[2]));
    OK(VipDestroyPtag(end->nic, destroyed[2]));
    new_vi(end, RELIABLE, NULL); /* in the place that those had */
    for (size_t i = 0; i < COUNT(all); i++) {
        if (i != 0)
            refuse_as_nic(end, all[i]);
        if (i != 1)
            refuse_as_vi(end, all[i]);
        if (i != 2)
            refuse_as_cq(end, all[i]);
        INVALID(VipDestroyPtag(end->nic, all[i])); /* the live one is another NIC's */
        INVALID(VipConnectAccept(all[i], vi));
        INVALID(VipConnectReject(all[i]));
    }
    OK(VipCloseNic(live[0]));
}

static void tags(struct end *end)
{
    VIP_MEM_ATTRIBUTES memory = {0};
    VIP_VI_ATTRIBUTES attributes = attributes_for(end, RELIABLE);
    VIP_MEM_HANDLE key;
    VIP_VI_HANDLE vi;

    INVALID(VipCreatePtag(end->nic, NULL));
    assert_int_equal(VipRegisterMem(end->nic, end->arena, 1, &memory, &key), VIP_INVALID_PTAG);
    OK(VipCreatePtag(end->nic, &memory.Ptag));
    attributes.Ptag = memory.Ptag;
    OK(VipRegisterMem(end->nic, end->arena, 1, &memory, &key));
    assert_int_equal(VipDestroyPtag(end->nic, memory.Ptag), VIP_ERROR_RESOURCE);
    OK(VipCreateVi(end->nic, &attributes, NULL, NULL, &vi));
    OK(VipDeregisterMem(end->nic, end->arena, key));
    assert_int_equal(VipDestroyPtag(end->nic, memory.Ptag), VIP_ERROR_RESOURCE);
    OK(VipDestroyVi(vi));
    OK(VipDestroyPtag(end->nic, memory.Ptag));
    assert_int_equal(VipRegisterMem(end->nic, end->arena, 1, &memory, &key), VIP_INVALID_PTAG);
    assert_int_equal(VipSetMemAttributes(end->nic, end->arena, end->key, &memory), VIP_INVALID_PTAG);
    assert_int_equal(VipCreateVi(end->nic, &attributes, NULL, NULL, &vi), VIP_INVALID_PTAG);

    attributes.Ptag = NULL;
    OK(VipCreateVi(end->nic, &attributes, NULL, NULL, &vi));
    exchange(end, join(end, vi));
}

static void memory(struct end *end)
{
    VIP_MEM_ATTRIBUTES attributes = {end->tag, VIP_TRUE, VIP_FALSE}, queried;
    VIP_MEM_HANDLE keys[300];
    uint8_t *closed = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    for (size_t i = 0; i < COUNT(keys); i++) {
        OK(VipRegisterMem(end->nic, end->arena + i, 7, &attributes, &keys[i]));
        assert_int_not_equal(keys[i], 0);
    }
    OK(VipSetMemAttributes(end->nic, end->arena + 1, keys[1], &(VIP_MEM_ATTRIBUTES){end->tag, VIP_FALSE, VIP_TRUE}));
    INVALID(VipSetMemAttributes(end->nic, end->arena, end->key, NULL));
    INVALID(VipQueryMem(end->nic, end->arena, end->key, NULL));
    for (size_t i = 0; i < COUNT(keys); i++) {
        OK(VipQueryMem(end->nic, end->arena + i, keys[i], &queried));
        assert_ptr_equal(queried.Ptag, end->tag);
        assert_true(queried.EnableRdmaWrite == (i != 1) && queried.EnableRdmaRead == (i == 1));
        INVALID(VipDeregisterMem(end->nic, end->arena + i + 1, keys[i]));
        OK(VipDeregisterMem(end->nic, end->arena + i, keys[i]));
        INVALID(VipDeregisterMem(end->nic, end->arena + i, keys[i]));
        INVALID(VipQueryMem(end->nic, end->arena + i, keys[i], &queried));
        INVALID(VipSetMemAttributes(end->nic, end->arena + i, keys[i], &attributes));
    }
    INVALID(VipRegisterMem(end->nic, end->arena, 0, &attributes, keys));
    INVALID(VipRegisterMem(end->nic, end->arena, 1, NULL, keys));
    INVALID(VipRegisterMem(end->nic, end->arena, 1, &attributes, NULL));
    INVALID(VipRegisterMem(end->nic, NULL, 1, &attributes, keys));
    INVALID(VipRegisterMem(end->nic, closed, 1, &attributes, keys));
    INVALID(VipRegisterMem(end->nic, "read-only", 1, &attributes, keys));
    munmap(closed, 4096);
}

static void vi_attributes(struct end *end)
{
    static const struct {
        VIP_VI_ATTRIBUTES attributes;
        VIP_RETURN result;
    } cases[] = {
        {{0, .MaxTransferSize = 1}, VIP_INVALID_RELIABILITY_LEVEL},
        {{6, .MaxTransferSize = 1}, VIP_INVALID_RELIABILITY_LEVEL},
        {{8, .MaxTransferSize = 1}, VIP_INVALID_RELIABILITY_LEVEL},
        {{RELIABLE, .MaxTransferSize = 0}, VIP_INVALID_MTU},
        {{RELIABLE, .MaxTransferSize = INT_MAX}, VIP_INVALID_MTU},
        {{RELIABLE, 1, .Ptag = (VIP_PVOID)8}, VIP_INVALID_PTAG},
        {{VIP_SERVICE_UNRELIABLE, 1, .EnableRdmaRead = VIP_TRUE}, VIP_INVALID_RDMAREAD},
    };
    VIP_VI_HANDLE vi = new_vi(end, VIP_SERVICE_UNRELIABLE, NULL), made;
    VIP_VI_ATTRIBUTES attributes;
    VIP_BOOLEAN no_sends, no_receives;
    VIP_VI_STATE state;

    for (size_t i = 0; i < COUNT(cases); i++) {
        attributes = cases[i].attributes;
        assert_int_equal(VipCreateVi(end->nic, &attributes, NULL, NULL, &made), cases[i].result);
        assert_int_equal(VipSetViAttributes(vi, &attributes), cases[i].result);
    }
    attributes = attributes_for(end, RELIABLE);
    INVALID(VipCreateVi(end->nic, NULL, NULL, NULL, &made));
    INVALID(VipCreateVi(end->nic, &attributes, NULL, NULL, NULL));
    INVALID(VipSetViAttributes(vi, NULL));

    VIP_DESCRIPTOR *kept = post_receive(end, vi, 8);
    OK(VipSetViAttributes(vi, &attributes));
    OK(VipQueryVi(vi, &state, &attributes, &no_sends, &no_receives));
    assert_true(state == VIP_STATE_IDLE && attributes.ReliabilityLevel == RELIABLE && no_sends && !no_receives);
    assert_int_equal(VipDestroyVi(vi), VIP_ERROR_RESOURCE);
    join(end, vi);
    assert_int_equal(VipSetViAttributes(vi, &attributes), VIP_INVALID_STATE);
    assert_int_equal(VipDestroyVi(vi), VIP_INVALID_STATE);
    expect(vi, post_send(end, vi, describe(end, 0, 8)), SENT);
    expect(vi, kept, RECEIVED);
}

static void changing_a_tag(struct end *end)
{
    VIP_VI_HANDLE vi = new_vi(end, RELIABLE, NULL);
    VIP_DESCRIPTOR *stranded = post_receive(end, vi, 8);
    VIP_VI_ATTRIBUTES attributes = attributes_for(end, RELIABLE);

    OK(VipCreatePtag(end->nic, &attributes.Ptag));
    OK(VipSetViAttributes(vi, &attributes));
    expect(vi, stranded, RECEIVED | VIP_STATUS_PROTECTION_ERROR);
    OK(VipSetMemAttributes(end->nic, end->arena, end->key, &(VIP_MEM_ATTRIBUTES){.Ptag = attributes.Ptag}));
    OK(VipDestroyPtag(end->nic, end->tag));
    exchange(end, join(end, vi));
}

static void name_service(struct end *end)
{
    union address address = {.lengths = {0, 77}}, again = {0};
    char name[256] = "localhost";
    VIP_ULONG length = 1;

    assert_int_equal(VipNSGetHostByName(end->nic, name, &address.net, 0), VIP_ERROR_NAMESERVICE);
    assert_int_equal(VipNSShutdown(end->nic), VIP_ERROR_NAMESERVICE);
    OK(VipNSInit(end->nic, NULL));
    OK(VipNSGetHostByName(end->nic, name, &address.net, 0));
    assert_true(address.net.HostAddressLen == HOST_BYTES && address.net.DiscriminatorLen == 77);
    assert_memory_equal(address.host, end->host, HOST_BYTES);
    assert_int_equal(VipNSGetHostByName(end->nic, name, &address.net, 99), VIP_ERROR_NAMESERVICE);
    assert_int_equal(VipNSGetHostByName(end->nic, "not a host", &address.net, 0), VIP_ERROR_NAMESERVICE);
    INVALID(VipNSGetHostByName(end->nic, NULL, &address.net, 0));
    OK(VipNSGetHostByName(end->nic, "192.0.2.7", &address.net, 0));
    assert_memory_equal(address.host, ((uint8_t[]){[10] = 255, 255, 192, 0, 2, 7}), HOST_BYTES);

    memcpy(address.host + 12, (uint8_t[]){127, 0, 0, 1}, 4); /* whose name no server is asked for */
    INVALID(VipNSGetHostByAddr(end->nic, &address.net, name, &length));
    OK(VipNSGetHostByAddr(end->nic, &address.net, name, &length));
    assert_int_equal(length, strlen(name));
    INVALID(VipNSGetHostByAddr(end->nic, &again.net, name, &length));
    OK(VipNSGetHostByName(end->nic, name, &again.net, 0));
    assert_memory_equal(again.host, end->host, HOST_BYTES);
    OK(VipNSShutdown(end->nic));
    assert_int_equal(VipNSGetHostByAddr(end->nic, &address.net, name, &length), VIP_ERROR_NAMESERVICE);
}

static void autodiscovery(struct end *end)
{
    VIP_AUTODISCOVERY_LIST list = {.NumberOfHops = 1};

    INVALID(VipQuerySystemManagementInfo(end->nic, 2, &list));
    INVALID(VipQuerySystemManagementInfo(end->nic, VIP_SMI_AUTODISCOVERY, NULL));
    connected_vi(end, RELIABLE);
    OK(VipQuerySystemManagementInfo(end->nic, VIP_SMI_AUTODISCOVERY, &list));
    assert_int_equal(list.NumAdAddrs, 1 + on_two_hosts());
    assert_memory_equal(list.ADAddrArray[0]->HostAddress, end->host, HOST_BYTES);
    assert_memory_equal(list.ADAddrArray[list.NumAdAddrs - 1]->HostAddress, end->other->host, HOST_BYTES);
}

static int count_entries(const char *path)
{
    DIR *folder = opendir(path);
    int count = 0;

    assert_non_null(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

/* The sanitizers see to the memory. */
static void closing_frees_everything(struct end *end)
{
    if (end->is_server)
        return;

    int descriptors = count_entries("/proc/self/fd");
    union address address = address_of(end, 0);
    VIP_DESCRIPTOR *descriptor = calloc(1, sizeof *descriptor);
    VIP_PVOID handles[4];
    VIP_MEM_HANDLE key;

    make_objects(handles);
    OK(VipRegisterMem(handles[0], descriptor, sizeof *descriptor, &(VIP_MEM_ATTRIBUTES){.Ptag = handles[3]}, &key));
    OK(VipPostRecv(handles[1], descriptor, key));
    OK(VipRecvNotify(handles[1], NULL, on_descriptor));
    OK(VipCQNotify(handles[2], NULL, on_entry));
    OK(VipCreatePtag(handles[0], &handles[3]));
    OK(VipConnectPeerRequest(handles[1], &address.net, &address.net, VIP_INFINITE));
    free(descriptor);
    OK(VipCloseNic(handles[0]));
    assert_int_equal(count_entries("/proc/self/fd"), descriptors);
}

static void handles_are_stale_in_a_child(struct end *end)
{
    VIP_VI_HANDLE vi = connected_vi(end, RELIABLE);
    int status = 0;

    if (!end->is_server) {
        pid_t child = fork();
        if (!child)
            _exit(VipDisconnect(vi) != VIP_INVALID_PARAMETER || VipCloseNic(end->nic) != VIP_INVALID_PARAMETER);
        assert_int_equal(waitpid(child, &status, 0), child);
    }
    assert_int_equal(status, 0);
    exchange(end, vi);
}

const struct test object_tests[] = {
    {"devices", devices},
    {"bad_handles", bad_handles},
    {"tags", tags},
    {"memory", memory},
    {"vi_attributes", vi_attributes},
    {"changing_a_tag", changing_a_tag},
    {"name_service", name_service},
    {"autodiscovery", autodiscovery},
    {"closing_frees_everything", closing_frees_everything},
    {"handles_are_stale_in_a_child", handles_are_stale_in_a_child},
    {0},
};
