/* VIPL: a ping-pong of sends, and then an RDMA write into the server's memory.
 *
 *   vipl_ping_pong NAME &           waits for one client, with NAME as its discriminator
 *   vipl_ping_pong NAME localhost   connects to it */
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <vipl.h>

enum { ROUNDS = 1000, TIMEOUT_MS = 30000, NAME_MAX_BYTES = 64 };

/* Each message says where its sender's board is. */
struct message {
    VIP_ADDRESS_SEGMENT board;
    int round;
};

/* Descriptors lie in registered memory, as data does. */
static struct {
    _Alignas(VIP_DESCRIPTOR_ALIGNMENT) VIP_DESCRIPTOR send, receive;
    struct message out, in;
    char board[64];
} memory;

static VIP_NIC_HANDLE nic;
static VIP_VI_HANDLE vi;
static VIP_MEM_HANDLE handle;

#define CHECK(call) check(call, #call)

static void check(VIP_RETURN result, const char *call)
{
    if (result != VIP_SUCCESS)
        errx(1, "%.*s gave %d; VIADUCT_EXPLAIN=1 says why", (int)strcspn(call, "("), call, result);
}

static VIP_DATA_SEGMENT segment(void *data, VIP_UINT32 length)
{
    return (VIP_DATA_SEGMENT){.Data.Address = data, .Handle = handle, .Length = length};
}

static void post_receive(void)
{
    memory.receive = (VIP_DESCRIPTOR){.CS.SegCount = 1, .DS[0].Local = segment(&memory.in, sizeof memory.in)};
    CHECK(VipPostRecv(vi, &memory.receive, handle));
}

static void await_receive(void)
{
    VIP_DESCRIPTOR *done;

    CHECK(VipRecvWait(vi, TIMEOUT_MS, &done));
}

static void send_and_wait(VIP_DESCRIPTOR descriptor)
{
    VIP_DESCRIPTOR *done;

    memory.send = descriptor;
    CHECK(VipPostSend(vi, &memory.send, handle));
    CHECK(VipSendWait(vi, TIMEOUT_MS, &done));
}

/* The receive for the answer goes first. */
static void send_round(int round)
{
    memory.out = (struct message){{.Data.Address = memory.board, .Handle = handle}, round};
    post_receive();
    send_and_wait((VIP_DESCRIPTOR){.CS = {.SegCount = 1, .Length = sizeof memory.out},
                                   .DS[0].Local = segment(&memory.out, sizeof memory.out)});
}

union address {
    VIP_NET_ADDRESS net;
    VIP_UINT8 bytes[128];
};

static union address address_of(char *host, const char *name)
{
    union address address = {.net.DiscriminatorLen = (VIP_UINT16)strlen(name)};

    CHECK(VipNSGetHostByName(nic, host, &address.net, 0));
    memcpy(address.bytes + offsetof(VIP_NET_ADDRESS, HostAddress) + address.net.HostAddressLen, name,
           address.net.DiscriminatorLen);
    return address;
}

static void serve(const char *name)
{
    union address local = address_of("localhost", name), remote;
    VIP_VI_ATTRIBUTES theirs;
    VIP_CONN_HANDLE connection;

    post_receive();
    CHECK(VipConnectWait(nic, &local.net, VIP_INFINITE, &remote.net, &theirs, &connection));
    CHECK(VipConnectAccept(connection, vi));
    for (int round = 0; round < ROUNDS; round++) {
        await_receive();
        send_round(memory.in.round);
    }
    await_receive(); /* which the write's immediate uses up */
    printf("the client wrote %u bytes: %.*s\n", memory.receive.CS.Length, (int)sizeof memory.board, memory.board);
}

static void call(const char *name, char *host)
{
    union address local = address_of("localhost", ""), remote = address_of(host, name);
    VIP_VI_ATTRIBUTES theirs;
    VIP_RETURN result;

    for (int tries = 0;
         (result = VipConnectRequest(vi, &local.net, &remote.net, TIMEOUT_MS, &theirs)) == VIP_NO_MATCH &&
         tries < TIMEOUT_MS / 10;
         tries++)
        usleep(10000);
    check(result, "VipConnectRequest");
    for (int round = 0; round < ROUNDS; round++) {
        send_round(round);
        await_receive();
        if (memory.in.round != round)
            errx(1, "round %d came back as %d", round, memory.in.round);
    }

    VIP_UINT32 length = (VIP_UINT32)snprintf(memory.board, sizeof memory.board, "hello after %d rounds", ROUNDS);
    send_and_wait((VIP_DESCRIPTOR){
        .CS = {.SegCount = 2, .Control = VIP_CONTROL_OP_RDMAWRITE | VIP_CONTROL_IMMEDIATE, .Length = length},
        .DS = {{.Remote = memory.in.board}, {.Local = segment(memory.board, length)}}});
    printf("%d round trips, and one RDMA write\n", ROUNDS);
}

int main(int count, char **arguments)
{
    VIP_PROTECTION_HANDLE tag;

    if (count < 2 || count > 3 || strlen(arguments[1]) > NAME_MAX_BYTES)
        errx(2, "usage: vipl_ping_pong NAME [HOST], with a name of up to %d bytes", NAME_MAX_BYTES);
    CHECK(VipOpenNic("VINIC0", &nic));
    CHECK(VipNSInit(nic, NULL));
    CHECK(VipCreatePtag(nic, &tag));

    VIP_MEM_ATTRIBUTES rights = {.Ptag = tag, .EnableRdmaWrite = VIP_TRUE};
    VIP_VI_ATTRIBUTES attributes = {VIP_SERVICE_RELIABLE_RECEPTION, 65536, .Ptag = tag, .EnableRdmaWrite = VIP_TRUE};
    CHECK(VipRegisterMem(nic, &memory, sizeof memory, &rights, &handle));
    CHECK(VipCreateVi(nic, &attributes, NULL, NULL, &vi));
    if (count == 2)
        serve(arguments[1]);
    else
        call(arguments[1], arguments[2]);
    CHECK(VipCloseNic(nic));
    return 0;
}
