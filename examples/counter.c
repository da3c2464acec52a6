/* Worker processes add to a counter in their parent's memory. They connect by swapping blobs over pipes. The counter
 * comes from via_alloc(), so the workers map it, and the parent sleeps while they count. */
#include "example.h"

#include <inttypes.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WORKERS = 4, ADDS = 10000 };

/* One process's ends of the two pipes that join a worker to its parent. */
struct pipes {
    int in, out;
};

static struct via_nic *nic;
static struct via_domain *domain;
static struct via_cq *cq;

static void open_nic(void)
{
    check(via_nic_open(NULL, &nic));
    check(via_domain_create(nic, &domain));
    check(via_cq_create(nic, NULL, &cq));
}

static void put_blob(struct pipes pipes, const struct via_blob *blob)
{
    if (write(pipes.out, blob, sizeof *blob) != sizeof *blob)
        err(1, "write");
}

static void get_blob(struct pipes pipes, struct via_blob *blob)
{
    if (read(pipes.in, blob, sizeof *blob) != sizeof *blob)
        errx(1, "the other process has gone");
}

/* Both sides run this. */
static struct via_qp *connect_qp(struct pipes pipes, unsigned access)
{
    struct via_qp *qp;
    struct via_blob blob;
    check(via_qp_create(domain, &(struct via_qp_options){.send_cq = cq, .access = access}, &qp));
    check(via_qp_export(qp, &blob));
    put_blob(pipes, &blob);
    get_blob(pipes, &blob);
    check(via_qp_import(qp, &blob));
    return qp;
}

static int work(struct pipes parent)
{
    open_nic();
    struct via_qp *qp = connect_qp(parent, 0);
    struct via_blob blob;
    struct via_remote_region counter;
    get_blob(parent, &blob);
    check(via_region_import(&blob, &counter));

    static uint64_t before; /* each add fetches the counter's old value */
    struct via_piece piece = register_piece(domain, &before, sizeof before, VIA_ACCESS_LOCAL_WRITE);
    struct via_request add = {
        .op = VIA_OP_FETCH_ADD,
        .pieces = &piece,
        .piece_count = 1,
        .remote_address = counter.address,
        .remote_key = counter.key,
        .operand = 1,
    };
    for (int i = 0; i < ADDS; i++) {
        check(via_qp_post(qp, &add, 1));
        complete(cq);
    }
    return check(via_nic_close(nic));
}

static struct pipes start_worker(void)
{
    int down[2], up[2];
    pid_t pid = pipe(down) || pipe(up) ? -1 : fork();
    if (pid < 0)
        err(1, "cannot start a worker");
    close(pid ? down[0] : down[1]);
    close(pid ? up[1] : up[0]);
    if (!pid)
        exit(work((struct pipes){.in = down[0], .out = up[1]}));
    return (struct pipes){.in = up[0], .out = down[1]};
}

int main(void)
{
    struct pipes workers[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        workers[i] = start_worker();

    void *counter;
    struct via_region *region;
    struct via_blob blob;
    open_nic();
    check(via_alloc(nic, sizeof(uint64_t), &counter));
    check(via_region_register(domain, counter, sizeof(uint64_t), VIA_ACCESS_REMOTE_ATOMIC, &region));
    check(via_region_export(region, &blob));
    for (int i = 0; i < WORKERS; i++) {
        connect_qp(workers[i], VIA_ACCESS_REMOTE_ATOMIC);
        put_blob(workers[i], &blob);
    }

    for (int status; wait(&status) > 0;)
        if (status)
            errx(1, "a worker failed");
    /* The NIC's thread may have done some of the adds, so read as any other thread would. */
    uint64_t total = __atomic_load_n((uint64_t *)counter, __ATOMIC_ACQUIRE);
    printf("%d workers added 1, %d times each: the counter is %" PRIu64 "\n", WORKERS, ADDS, total);
    return check(via_nic_close(nic));
}
