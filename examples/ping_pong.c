/* Handlers on two NICs trade the values 0 to 99, and check each. At the end each sets the other NIC's sync event,
 * which is all that the program waits for. */
#include "handlers.h"

enum { VALUES = 100 };

struct player {
    bool serves;
    struct via_nic *nic;
    struct via_cq *cq;
    struct via_qp *qp;
    struct via_sync *end;
    struct via_remote_sync other_end;
    struct via_piece piece;
    uint64_t incoming, checked;
};

static void post_receive(struct player *player)
{
    check(via_qp_receive(player->qp, &(struct via_receive){.pieces = &player->piece, .piece_count = 1}, 1));
}

static enum via_next play(struct via_handler *self, void *argument)
{
    struct player *player = argument;
    (void)self;

    complete(player->cq); /* it is there already: that is why we run */
    if (player->incoming != player->checked)
        errx(1, "got %" PRIu64 " instead of %" PRIu64, player->incoming, player->checked);
    player->checked++;
    post_receive(player);
    if (!player->serves)
        send_value(player->qp, player->checked - 1);
    else if (player->checked < VALUES)
        send_value(player->qp, player->checked);
    if (player->checked < VALUES)
        return VIA_NEXT_WAIT;

    struct via_sync_request set = {.op = VIA_SYNC_SET, .remote = player->other_end, .value = player->checked};
    check(via_sync_post(player->qp, &set));
    return VIA_NEXT_FINISH;
}

static void set_up(struct player *player, struct player *other)
{
    struct via_domain *domain;
    struct via_blob blob;
    check(via_nic_open(NULL, &player->nic));
    check(via_domain_create(player->nic, &domain));
    check(via_cq_create(player->nic, NULL, &player->cq));
    check(via_qp_create(domain, &(struct via_qp_options){.send_cq = player->cq, .access = VIA_ACCESS_REMOTE_WRITE},
                        &player->qp));
    player->piece = register_piece(domain, &player->incoming, sizeof player->incoming, VIA_ACCESS_LOCAL_WRITE);
    post_receive(player);

    check(via_sync_create(domain, &player->end));
    check(via_sync_export(player->end, VIA_ACCESS_REMOTE_WRITE, &blob));
    check(via_sync_import(&blob, &other->other_end));
}

static void start(struct player *player)
{
    struct via_runner *runner;
    struct via_handler *handler;
    check(via_runner_create(player->nic, NULL, &runner));
    check(via_handler_create(runner, play, player, &handler));
    check(via_handler_attach(handler, player->cq));
}

static uint64_t await_end(struct player *player)
{
    uint64_t value;
    check(via_sync_wait(player->end, 1, VIA_ALL_BITS, VIA_FOREVER));
    check(via_sync_get(player->end, &value));
    return value;
}

int main(void)
{
    static struct player ping = {.serves = true}, pong;
    set_up(&ping, &pong);
    set_up(&pong, &ping);
    connect_both(ping.qp, pong.qp);
    start(&ping);
    start(&pong);

    send_value(ping.qp, 0);
    printf("ping checked %" PRIu64 " values\n", await_end(&pong));
    printf("pong checked %" PRIu64 " values\n", await_end(&ping));
    check(via_nic_close(ping.nic));
    return check(via_nic_close(pong.nic));
}
