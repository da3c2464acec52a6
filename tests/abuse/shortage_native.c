/* Scenes for the native API, and for handlers. */
#include <viaduct/handler.h>

#include "shortage.h"

enum { LENGTH = 100 * 1024, SLOTS = 4 };

static struct via_nic *nic;
static struct via_domain *domain;
static struct via_notifier *notifier;
static struct via_cq *cq;
static struct via_qp *qp;
static struct buffer buffer;
static atomic_bool has_disconnected;

static void note_event(const struct via_event *event, void *context)
{
    (void)context;
    if (event->kind == VIA_EVENT_DISCONNECTED)
        has_disconnected = true;
}

static void open_objects(void)
{
    static _Alignas(uint64_t) uint8_t own[SLOTS * LENGTH];
    void *bytes = memset(own, 0, sizeof own);
    struct via_srq *srq = NULL;
    struct via_blob blob;

    has_disconnected = false;
    must(via_nic_open(NULL, &nic));
    must(via_nic_on_event(nic, note_event, NULL));
    must(via_domain_create(nic, &domain));
    must(via_notifier_create(nic, &notifier));
    must(via_notifier_fd(notifier));
    must(via_cq_create(nic, &(struct via_cq_options){.depth = 1, .notifier = notifier}, &cq));
    must(via_cq_resize(cq, 16));
    if (is_server) {
        must(via_alloc(nic, sizeof own, &bytes));
        must(via_srq_create(domain, NULL, &srq));
        must(via_srq_resize(srq, 512));
    }
    must(via_region_register(domain, bytes, sizeof own, VIA_ACCESS_ALL, &buffer.region));
    buffer.bytes = bytes;
    buffer.key = via_region_key(buffer.region);
    must(via_qp_create(domain, &(struct via_qp_options){.send_cq = cq, .srq = srq, .access = REMOTE_RIGHTS}, &qp));

    struct via_piece piece = piece_of(&buffer, 0, LENGTH);
    struct via_receive receive = {0, &piece, 1};
    must(srq ? via_srq_receive(srq, &receive, 1) : via_qp_receive(qp, &receive, 1));
    must(via_region_export(buffer.region, &blob));
    trade(&blob, sizeof blob);
    assert_ok(via_region_import(&blob, &buffer.remote));
}

static void connect_by_dial(void)
{
    struct via_listener *listener = NULL;
    struct via_call *call = NULL;

    if (is_server)
        must(via_listener_create(nic, NULL, &listener));

    uint16_t port = is_server ? via_listener_port(listener) : 0;
    trade(&port, sizeof port);
    if (is_server) {
        await(via_listener_wait(listener, GLANCE_MS, &call, NULL));
        must(via_call_accept(call, qp, NULL, 0));
    } else {
        must(via_qp_dial(qp, &(struct via_dial){.host = server_host, .port = port}));
        await(via_qp_dial_wait(qp, GLANCE_MS, NULL));
    }
}

static void await_success(void)
{
    struct via_completion completion;

    await(via_cq_wait(cq, &completion, 1, GLANCE_MS));
    if (completion.status != VIA_STATUS_SUCCESS)
        give_up("a request", query(completion.qp).reason);
}

static void carry_out(struct work work)
{
    must(post_work(qp, &buffer, work));
    await_success();
}

/* To the second slot, and back into the third. */
static void write_and_read(void)
{
    size_t counter = 3 * (size_t)LENGTH;

    fill(buffer.bytes + LENGTH, LENGTH, is_server);
    carry_out((struct work){.op = VIA_OP_WRITE, .at = LENGTH, .remote_at = 2 * (size_t)LENGTH, .length = LENGTH});
    memset(buffer.bytes + LENGTH, 0, LENGTH);
    carry_out((struct work){.op = VIA_OP_READ, .at = LENGTH, .remote_at = 2 * (size_t)LENGTH, .length = LENGTH});
    assert_filled(buffer.bytes + LENGTH, LENGTH, is_server);
    for (uint64_t i = 0; i < 2; i++) {
        carry_out((struct work){.op = VIA_OP_FETCH_ADD, .at = counter + 8, .remote_at = counter, .operand = 1});
        assert_int_equal(*word_at(&buffer, counter + 8), i);
    }
}

static void play_native(void)
{
    struct via_window *window;

    open_objects();
    must(via_window_create(domain, VIA_WINDOW_DOMAIN, &window));
    connect_by_dial();
    write_and_read();
    rendezvous();
    if (is_server) {
        await_success();
        assert_filled(buffer.bytes, LENGTH, false);
        for (; !has_disconnected; keep_waiting())
            usleep(100);
    } else {
        carry_out((struct work){.op = VIA_OP_SEND, .at = LENGTH, .length = LENGTH});
        must(via_qp_disconnect(qp));
    }
    rendezvous();
    assert_ok(via_qp_destroy(qp));
    assert_ok(via_region_deregister(buffer.region));
}

static void close_nic(void)
{
    if (nic)
        assert_ok(via_nic_close(nic));
    nic = NULL;
}

const struct scene native_scene = {.name = "native", .play = play_native, .clear = close_nic};

static enum via_next count_run(struct via_handler *self, void *runs)
{
    (void)self;
    via_sync_add(runs, 1, NULL);
    return VIA_NEXT_FINISH;
}

static uint64_t echo(void *argument)
{
    return (uintptr_t)argument;
}

/* Each side signals the other's sync event, which wakes a handler there. */
static void play_handlers(void)
{
    struct via_sync *signal, *runs;
    struct via_runner *runner;
    struct via_handler *handler;
    struct via_sync_request request = {.op = VIA_SYNC_ADD, .value = 1};
    struct via_blob blobs[2];
    uint64_t result = 0;

    open_objects();
    must(via_sync_create(domain, &signal));
    must(via_sync_create(domain, &runs));
    must(via_sync_fd(runs, 1, VIA_ALL_BITS));
    must(via_runner_create(nic, &(struct via_runner_options){.limit_ms = VIA_FOREVER}, &runner));
    must(via_handler_create(runner, count_run, runs, &handler));
    must(via_handler_await(handler, signal, 1, VIA_ALL_BITS));
    must(via_runner_call(runner, echo, runner, VIA_FOREVER, &result));
    assert_int_equal(result, (uintptr_t)runner);
    must(via_sync_export(signal, VIA_ACCESS_REMOTE_ATOMIC, &blobs[0]));
    must(via_qp_export(qp, &blobs[1]));
    trade(blobs, sizeof blobs);
    assert_ok(via_sync_import(&blobs[0], &request.remote));
    must(via_qp_import(qp, &blobs[1]));
    set_retries(qp, 0, 10000);
    rendezvous();
    must(via_sync_post(qp, &request));
    await_success();
    await(via_sync_wait(runs, 1, VIA_ALL_BITS, GLANCE_MS));
    rendezvous();
}

const struct scene handlers_scene = {.name = "handlers", .play = play_handlers, .clear = close_nic};
