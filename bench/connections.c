/* How fast rdma_cm connects on one host, and what that leaves behind. Run it under `viaduct run`.
 * usage: connections COUNT CPU CPU
 * One cycle after another resolves, makes a queue pair at each end, connects, disconnects, and destroys everything. */
#include <dirent.h>
#include <err.h>
#include <rdma/rdma_cma.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common.h"

enum { WARM_UP_CYCLES = 2000 };

static struct rdma_event_channel *channel;
static struct {
    _Atomic uint16_t port;
    atomic_long cycles;
} * server;
static int server_cpu;

static struct rdma_cm_id *expect(enum rdma_cm_event_type type)
{
    struct rdma_cm_event *event;

    must(rdma_get_cm_event(channel, &event), "rdma_get_cm_event");
    if (event->event != type)
        errx(1, "got %s instead of %s", rdma_event_str(event->event), rdma_event_str(type));

    struct rdma_cm_id *id = event->id;
    rdma_ack_cm_event(event);
    return id;
}

static struct rdma_cm_id *new_id(void)
{
    struct rdma_cm_id *id;

    if (!channel && !(channel = rdma_create_event_channel()))
        err(1, "rdma_create_event_channel");
    must(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP), "rdma_create_id");
    return id;
}

static void add_qp(struct rdma_cm_id *id)
{
    static struct ibv_cq *cq;

    if (!cq && !(cq = ibv_create_cq(id->verbs, 64, NULL, NULL, 0)))
        err(1, "ibv_create_cq");

    struct ibv_qp_init_attr attr = {.send_cq = cq, .recv_cq = cq, .cap = {16, 16, 1, 1, 0}, .qp_type = IBV_QPT_RC};
    must(rdma_create_qp(id, NULL, &attr), "rdma_create_qp");
}

static struct sockaddr_in loopback(void)
{
    return (struct sockaddr_in){.sin_family = AF_INET, .sin_port = server->port, .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

static void serve(void)
{
    struct sockaddr_in address = loopback();

    pin(server_cpu);

    struct rdma_cm_id *listener = new_id();
    must(rdma_bind_addr(listener, (struct sockaddr *)&address) || rdma_listen(listener, 1) ? -1 : 0, "listen");
    for (server->port = rdma_get_src_port(listener);; server->cycles++) {
        struct rdma_cm_id *id = expect(RDMA_CM_EVENT_CONNECT_REQUEST);

        add_qp(id);
        must(rdma_accept(id, NULL), "rdma_accept");
        expect(RDMA_CM_EVENT_ESTABLISHED);
        expect(RDMA_CM_EVENT_DISCONNECTED);
        rdma_destroy_ep(id);
    }
}

/* Returns once the server is through with them too. */
static void cycle(long count)
{
    struct sockaddr_in address = loopback();
    long goal = server->cycles + count;

    while (count--) {
        struct rdma_cm_id *id = new_id();

        must(rdma_resolve_addr(id, NULL, (struct sockaddr *)&address, 1000), "rdma_resolve_addr");
        expect(RDMA_CM_EVENT_ADDR_RESOLVED);
        must(rdma_resolve_route(id, 1000), "rdma_resolve_route");
        expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
        add_qp(id);
        must(rdma_connect(id, NULL), "rdma_connect");
        expect(RDMA_CM_EVENT_ESTABLISHED);
        must(rdma_disconnect(id), "rdma_disconnect");
        expect(RDMA_CM_EVENT_DISCONNECTED);
        rdma_destroy_ep(id);
    }
    while (server->cycles < goal)
        usleep(100);
}

struct usage {
    long kib, descriptors;
};

/* Adds a process's resident memory and descriptors, or with a `sign` of -1 takes them away. */
static void tally(struct usage *usage, pid_t pid, long sign)
{
    char text[64], *resident;

    (void)snprintf(text, sizeof text, "/proc/%d/fd", pid);
    DIR *folder = opendir(text);
    (void)snprintf(text, sizeof text, "/proc/%d/statm", pid);
    while (folder && readdir(folder))
        usage->descriptors += sign;

    FILE *file = fopen(text, "re");
    if (!folder || !file || !fgets(text, sizeof text, file) || !strtol(text, &resident, 10))
        err(1, "cannot look at process %d", pid);
    usage->kib += sign * strtol(resident, NULL, 10) * (getpagesize() / 1024);
    closedir(folder);
    (void)fclose(file);
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: connections COUNT CPU CPU");

    long count = (long)parse_number(argv[1]);
    struct usage growth = {0};
    server = allocate_shared(sizeof *server);
    server_cpu = (int)parse_number(argv[3]);

    pid_t child = child_start(serve);
    pin((int)parse_number(argv[2]));
    while (!server->port)
        usleep(1000);
    cycle(WARM_UP_CYCLES);
    tally(&(struct usage){0}, child, 0); /* so that the looking itself is warm */
    tally(&growth, getpid(), -1);
    tally(&growth, child, -1);

    double start = now_seconds();
    cycle(count);
    double seconds = now_seconds() - start;
    tally(&growth, getpid(), 1);
    tally(&growth, child, 1);
    child_stop(child);
    printf("k/s %.1f\nKiB %ld\ndescriptors %ld\n", (double)count / seconds / 1000, growth.kib, growth.descriptors);
    return 0;
}
