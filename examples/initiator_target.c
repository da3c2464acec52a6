/* An initiator sends the values 1 to 4 over two connections in turn. At the target both feed one receive queue, whose
 * handler notes which connection each value came by. It then wakes a second handler, which tells the program. */
#include "handlers.h"

enum { CONNECTIONS = 2, VALUES = 4 };

static const char *names[CONNECTIONS] = {"first", "second"};
static struct via_cq *receives;
static struct via_sync *total;
static struct via_handler *reporter;
static uint64_t buffers[VALUES];
/* Only the runner touches these, so they need no lock. */
static const char *ways[VALUES + 1];
static uint64_t arrived, sum;

static enum via_next collect(struct via_handler *self, void *argument)
{
    (void)self, (void)argument;
    struct via_completion done = complete(receives);
    uint64_t value = buffers[done.id];
    if (value < 1 || value > VALUES)
        errx(1, "nobody sent %" PRIu64, value);
    ways[value] = *(const char **)via_qp_context(done.qp);
    sum += value;
    if (++arrived < VALUES)
        return VIA_NEXT_WAIT;
    check(via_handler_wake(reporter));
    return VIA_NEXT_FINISH;
}

static enum via_next report(struct via_handler *self, void *argument)
{
    (void)self, (void)argument;
    for (int value = 1; value <= VALUES; value++)
        printf("%d came by the %s connection\n", value, ways[value]);
    check(via_sync_set(total, sum));
    return VIA_NEXT_FINISH;
}

static struct via_nic *open_target(struct via_qp *qps[CONNECTIONS])
{
    struct via_nic *nic;
    struct via_domain *domain;
    struct via_srq *srq;
    check(via_nic_open(NULL, &nic));
    check(via_domain_create(nic, &domain));
    check(via_cq_create(nic, NULL, &receives));
    check(via_srq_create(domain, NULL, &srq));
    for (uint64_t id = 0; id < VALUES; id++) {
        struct via_piece piece = register_piece(domain, &buffers[id], sizeof *buffers, VIA_ACCESS_LOCAL_WRITE);
        check(via_srq_receive(srq, &(struct via_receive){.id = id, .pieces = &piece, .piece_count = 1}, 1));
    }
    for (int i = 0; i < CONNECTIONS; i++)
        check(via_qp_create(domain, &(struct via_qp_options){.send_cq = receives, .srq = srq, .context = &names[i]},
                            &qps[i]));

    struct via_runner *runner;
    struct via_handler *collector;
    check(via_sync_create(domain, &total));
    check(via_runner_create(nic, NULL, &runner));
    check(via_handler_create(runner, report, NULL, &reporter));
    check(via_handler_create(runner, collect, NULL, &collector));
    check(via_handler_attach(collector, receives));
    return nic;
}

int main(void)
{
    struct via_qp *targets[CONNECTIONS], *qps[CONNECTIONS];
    struct via_nic *target = open_target(targets), *initiator;
    struct via_domain *domain;
    struct via_cq *sends;
    check(via_nic_open(NULL, &initiator));
    check(via_domain_create(initiator, &domain));
    check(via_cq_create(initiator, NULL, &sends));
    for (int i = 0; i < CONNECTIONS; i++) {
        check(via_qp_create(domain, &(struct via_qp_options){.send_cq = sends}, &qps[i]));
        connect_both(qps[i], targets[i]);
    }

    for (uint64_t value = 1; value <= VALUES; value++)
        send_value(qps[(value - 1) % CONNECTIONS], value);

    uint64_t result;
    check(via_sync_wait(total, 1, VIA_ALL_BITS, VIA_FOREVER));
    check(via_sync_get(total, &result));
    printf("they add up to %" PRIu64 "\n", result);
    check(via_nic_close(initiator));
    return check(via_nic_close(target));
}
