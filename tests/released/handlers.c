/* From docs/handlers.md of release 0.1.0. */
#include <viaduct/handler.h>

#include "ends.h"

static struct end client, server;
static struct via_sync *total;

static enum via_next count(struct via_handler *self, void *argument)
{
    struct via_completion done[16];
    int taken = via_cq_poll(server.cq, done, 16);

    (void)self, (void)argument;
    if (taken < 0)
        return VIA_NEXT_FINISH;
    via_sync_add(total, taken, NULL);
    return VIA_NEXT_WAIT;
}

static enum via_next add_1000(struct via_handler *self, void *argument)
{
    (void)self;
    check(via_sync_add(argument, 1000, NULL));
    return VIA_NEXT_FINISH;
}

static uint64_t get(void *sync)
{
    uint64_t value;

    check(via_sync_get(sync, &value));
    return value;
}

int main(void)
{
    struct via_handler *counter, *follower;
    struct via_remote_sync arrived;
    struct via_runner *runner;
    struct via_blob blob;
    uint64_t result;

    open_end(&client);
    open_end(&server);
    make_qps(&client, &server);
    swap_blobs(&client, &server);
    check(via_sync_create(server.domain, &total));
    check(via_runner_create(server.nic, &(struct via_runner_options){.limit_ms = VIA_FOREVER}, &runner));
    check(via_handler_create(runner, count, NULL, &counter));
    check(via_handler_attach(counter, server.cq));
    for (int i = 0; i < 100; i++) {
        post_receive(&server);
        post(&client, (struct via_request){.op = VIA_OP_SEND, .flags = VIA_UNSIGNALLED});
    }
    check(via_sync_wait(total, 100, VIA_ALL_BITS, PATIENCE_MS));

    check(via_handler_create(runner, add_1000, total, &follower));
    check(via_handler_await(follower, total, 101, VIA_ALL_BITS));
    check(via_sync_export(total, VIA_ACCESS_REMOTE_ATOMIC, &blob));
    check(via_sync_import(&blob, &arrived));
    require(via_sync_post(client.qp, &(struct via_sync_request){.op = VIA_SYNC_SET, .remote = arrived}) == -EACCES);
    check(via_sync_post(client.qp, &(struct via_sync_request){.op = VIA_SYNC_ADD, .remote = arrived, .value = 1}));
    require(complete(&client, VIA_STATUS_SUCCESS).op == VIA_OP_FETCH_ADD);
    require(becomes_readable(via_sync_fd(total, 1101, VIA_ALL_BITS)));
    check(via_runner_call(runner, get, total, PATIENCE_MS, &result));
    require(result == 1101);

    require(via_runner_destroy(runner) == -EBUSY);
    check(via_handler_destroy(counter));
    check(via_handler_destroy(follower));
    check(via_runner_destroy(runner));
    check(via_sync_destroy(total));
    check(via_nic_close(client.nic));
    check(via_nic_close(server.nic));
    return 0;
}
