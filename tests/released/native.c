/* From docs/api.md of release 0.1.0. */
#include "ends.h"

static struct end client, server;

static void listen_and_dial(void)
{
    struct via_listener *listener;
    struct via_greeting greeting;
    struct via_call *call;

    make_qps(&client, &server);
    check(via_qp_dial(client.qp, &(struct via_dial){.port = 7000}));
    require(via_qp_dial_wait(client.qp, PATIENCE_MS, NULL) == -ECONNREFUSED && *via_last_error());

    check(via_listener_create(server.nic, &(struct via_listener_options){.port = 7000}, &listener));
    check(via_qp_dial(client.qp, &(struct via_dial){.port = 7000, .greeting = "hello", .greeting_length = 5}));
    require(becomes_readable(via_listener_fd(listener)));
    check(via_listener_wait(listener, VIA_FOREVER, &call, &greeting));
    require(greeting.length == 5 && !memcmp(greeting.bytes, "hello", 5));
    check(via_call_accept(call, server.qp, "welcome", 7));
    check(via_qp_dial_wait(client.qp, PATIENCE_MS, &greeting));
    require(greeting.length == 7 && !memcmp(greeting.bytes, "welcome", 7));
    check(via_listener_destroy(listener));
    pass(&client, &server);
}

static void dial_peer_to_peer(void)
{
    make_qps(&client, &server);
    check(via_qp_dial(client.qp, &(struct via_dial){.own_port = 7001, .port = 7002}));
    check(via_qp_dial(server.qp, &(struct via_dial){.own_port = 7002, .port = 7001}));
    check(via_qp_dial_wait(client.qp, VIA_FOREVER, NULL));
    check(via_qp_dial_wait(server.qp, VIA_FOREVER, NULL));
    pass(&server, &client);
}

static struct via_call *await_news(struct via_inbox *inbox, enum via_news_kind kind)
{
    struct via_news news;

    check(via_inbox_wait(inbox, PATIENCE_MS, &news));
    require(news.kind == kind);
    return news.call;
}

static uint32_t number_of(struct end *end)
{
    struct via_qp_info info;

    check(via_qp_query(end->qp, &info));
    return info.number;
}

static void connect_as_introduced(struct end *end, struct via_call *call)
{
    struct via_call_info info;

    check(via_call_query(call, &info));
    struct via_qp_attr attr = {.state = VIA_QP_RECEIVING,
                               .remote_address = info.remote.endpoint.address,
                               .remote_number = info.remote.qp_number,
                               .receive_sequence = info.remote.sequence,
                               .send_sequence = info.local.sequence};
    check(via_qp_modify(end->qp, &attr, VIA_QP_STATE | VIA_QP_REMOTE));
    attr.state = VIA_QP_READY;
    check(via_qp_modify(end->qp, &attr, VIA_QP_STATE | VIA_QP_SEND_SEQUENCE));
}

static void introduce_by_name(void)
{
    struct via_inbox *at_client, *at_server;
    struct via_listener *listener;
    struct via_call *outgoing;

    make_qps(&client, &server);
    check(via_inbox_create(client.nic, &at_client));
    check(via_inbox_create(server.nic, &at_server));
    check(via_listener_create(server.nic, &(struct via_listener_options){.name = {"mail", 4}, .inbox = at_server},
                              &listener));
    check(via_call_create(at_client, NULL, &outgoing));
    check(via_call_dial(outgoing, number_of(&client), &(struct via_dial){.name = {"mail", 4}}));
    struct via_call *incoming = await_news(at_server, VIA_NEWS_CALL);
    check(via_call_answer(incoming, number_of(&server), NULL, 0));
    connect_as_introduced(&server, incoming);
    connect_as_introduced(&client, await_news(at_client, VIA_NEWS_ANSWERED));
    check(via_call_confirm(outgoing));
    await_news(at_server, VIA_NEWS_CONFIRMED);
    pass(&client, &server);
    check(via_call_hang_up(outgoing, NULL, 0));
    await_news(at_server, VIA_NEWS_ENDED);
}

static void access_remote_memory(void)
{
    struct via_remote_region remote;
    struct via_blob blob;

    make_qps(&client, &server);
    swap_blobs(&client, &server);
    check(via_region_export(server.region, &blob));
    check(via_region_import(&blob, &remote));
    struct via_request request = {.id = 1, .remote_address = remote.address, .remote_key = remote.key};

    static const struct {
        enum via_op op;
        uint64_t operand, local, remote;
    } steps[] = {
        {VIA_OP_WRITE, 0, 5, 5}, {VIA_OP_FETCH_ADD, 2, 5, 7}, {VIA_OP_COMPARE_SWAP, 9, 7, 9}, {VIA_OP_READ, 0, 9, 9}};
    *client.memory = 5;
    request.compare = 7;
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++) {
        request.op = steps[i].op;
        request.operand = steps[i].operand;
        post(&client, request);
        struct via_completion done = complete(&client, VIA_STATUS_SUCCESS);
        require(done.id == 1 && done.op == request.op && done.length == 8 && done.qp == client.qp);
        require(*client.memory == steps[i].local && *server.memory == steps[i].remote);
    }
}

static void lend_a_window(void)
{
    struct via_window *window;

    check(via_window_create(server.domain, VIA_WINDOW_DOMAIN, &window));
    struct via_binding binding = {.type = VIA_WINDOW_DOMAIN,
                                  .key = via_window_key(window) ^ 1,
                                  .region_key = server.piece.key,
                                  .address = (uintptr_t)&server.memory[1],
                                  .length = 8,
                                  .base = 64,
                                  .access = VIA_ACCESS_REMOTE_WRITE};
    check(via_qp_post(server.qp, &(struct via_request){.op = VIA_OP_BIND, .binding = &binding}, 1));
    complete(&server, VIA_STATUS_SUCCESS);
    post(&client, (struct via_request){.op = VIA_OP_WRITE, .remote_address = 64, .remote_key = binding.key});
    complete(&client, VIA_STATUS_SUCCESS);
    require(server.memory[1] == *client.memory);
    post(&client, (struct via_request){.op = VIA_OP_WRITE, .remote_address = 72, .remote_key = binding.key});
    complete(&client, VIA_STATUS_REMOTE_ACCESS);
}

static void share_receives_in_an_event_loop(void)
{
    struct via_completion done;
    struct via_srq *srq;
    struct via_cq *cq;

    check(via_srq_create(server.domain, NULL, &srq));
    make_qp(&client, (struct via_qp_options){0});
    make_qp(&server, (struct via_qp_options){.srq = srq, .context = &server});
    swap_blobs(&client, &server);
    check(via_srq_receive(srq, &(struct via_receive){.id = 3, .pieces = &server.piece, .piece_count = 1}, 1));
    check(via_cq_arm(server.cq, VIA_ARM_ANY));
    post(&client, (struct via_request){.op = VIA_OP_SEND, .flags = VIA_IMMEDIATE | VIA_INLINE, .immediate = 42});
    complete(&client, VIA_STATUS_SUCCESS);
    require(becomes_readable(via_notifier_fd(server.notifier)));
    check(via_notifier_wait(server.notifier, 0, &cq));
    require(check(via_cq_poll(cq, &done, 1)) == 1);
    require(done.id == 3 && done.flags & VIA_IMMEDIATE && done.immediate == 42 && via_qp_context(done.qp) == &server);

    check(via_qp_modify(client.qp, &(struct via_qp_attr){.rnr_retry_count = 2}, VIA_QP_RNR_RETRY_COUNT));
    post(&client, (struct via_request){.op = VIA_OP_SEND});
    complete(&client, VIA_STATUS_RNR_RETRY_EXCEEDED);
}

static void make_datagram_qp(struct end *end)
{
    make_qp(end, (struct via_qp_options){.type = VIA_QP_DATAGRAM});
    check(via_qp_modify(end->qp, &(struct via_qp_attr){.qkey = 11}, VIA_QP_QKEY));
    check(via_qp_modify(end->qp, &(struct via_qp_attr){.state = VIA_QP_RECEIVING}, VIA_QP_STATE));
    check(via_qp_modify(end->qp, &(struct via_qp_attr){.state = VIA_QP_READY}, VIA_QP_STATE));
}

static void pass_datagram(const struct via_address *to, uint32_t number)
{
    struct via_address destination;

    post_receive(&server);
    post(&client,
         (struct via_request){.op = VIA_OP_SEND, .destination = to, .remote_number = number, .remote_key = 11});
    complete(&client, VIA_STATUS_SUCCESS);
    struct via_completion done = complete(&server, VIA_STATUS_SUCCESS);
    require(done.length == VIA_DATAGRAM_HEADER + 8 && done.flags & VIA_HEADER);
    require(done.source_number == number_of(&client));
    check(via_datagram_addresses(server.memory, NULL, &destination));
    require(!memcmp(&destination, to, sizeof *to));
}

static void send_datagrams(void)
{
    struct via_address group;
    struct via_nic_info info;

    make_datagram_qp(&client);
    make_datagram_qp(&server);
    server.piece.length += VIA_DATAGRAM_HEADER;
    check(via_nic_query(server.nic, &info));
    require(info.address_count >= 2 && !memcmp(&info.addresses[1].address, &info.address, sizeof info.address));
    check(via_nic_reaches(client.nic, &info.address));
    pass_datagram(&info.address, number_of(&server));
    check(via_address_parse("239.1.2.3", &group));
    check(via_qp_join(server.qp, &group));
    pass_datagram(&group, VIA_GROUP_NUMBER);
    require(via_qp_destroy(server.qp) == -EBUSY);
    check(via_qp_leave(server.qp, &group));
}

int main(void)
{
    struct via_peer_info peer;

    open_end(&client);
    open_end(&server);
    listen_and_dial();
    require(via_nic_peers(client.nic, &peer, 1) == 1 && !strcmp(peer.link, "shm") && peer.counters.packets_sent);
    dial_peer_to_peer();
    introduce_by_name();
    access_remote_memory();
    lend_a_window();
    share_receives_in_an_event_loop();
    send_datagrams();
    check(via_nic_close(client.nic));
    check(via_nic_close(server.nic));
    return 0;
}
