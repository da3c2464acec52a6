/* fabric PROVIDER send|write|read|pingpong BYTES SECONDS CPU CPU
 * Measures a libfabric provider between two processes, since libfabric itself comes with no test of bandwidth.
 * Under scripts/two-hosts, there is one on each host.
 * One source and one target buffer; injection where the size allows; a target that never stops polling. */
#include "common.h"

#include <err.h>
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

enum work { SEND, WRITE, READ, PINGPONG, WORKS };
enum { WINDOW = 64, RECEIVES = 512, INJECT_BYTES = 128, NAME_BYTES = 256 };
enum { STEPS_PER_CLOCK_READ = 256 };

static struct {
    struct {
        char name[NAME_BYTES];
        uint64_t address, key;
        atomic_bool ready;
    } ends[2];
    _Alignas(128) atomic_bool done;
    /* Flow control, free of charge: sends that overtake their receives are many times slower. */
    _Alignas(128) atomic_size_t credits;
} * shared;

static const char *provider;
static enum work work;
static size_t size;
static int child_cpu;

static struct fid_ep *endpoint;
static struct fid_cq *queue;
static fi_addr_t peer;
static uint64_t remote_address, remote_key;
static char *source, *target;
static bool inject;
static size_t sent, credits, outstanding, received, receives_posted;

static long check(long result, const char *what)
{
    if (result < 0)
        errx(EXIT_FAILURE, "%s: %s", what, fi_strerror((int)-result));
    return result;
}

static struct fi_info *find_provider(const char *address)
{
    struct fi_info *hints = fi_allocinfo();
    struct fi_info *info;
    if (!hints)
        errx(EXIT_FAILURE, "out of memory");
    hints->caps = work == WRITE || work == READ ? FI_MSG | FI_RMA : FI_MSG;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN; /* no locks */
    hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    hints->fabric_attr->prov_name = strdup(provider);
    check(fi_getinfo(FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION), address, NULL, address ? FI_SOURCE : 0, hints,
                     &info),
          "fi_getinfo");
    fi_freeinfo(hints);
    return info;
}

static void open_end(int end)
{
    struct fi_info *info = find_provider(host_address(end));
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *addresses;
    struct fid_mr *region;
    source = allocate_touched(size);
    target = allocate_touched(size);
    inject = work != READ && size <= INJECT_BYTES && size <= info->tx_attr->inject_size;
    check(fi_fabric(info->fabric_attr, &fabric, NULL), "fi_fabric");
    check(fi_domain(fabric, info, &domain, NULL), "fi_domain");
    check(fi_av_open(domain, &(struct fi_av_attr){.type = FI_AV_TABLE}, &addresses, NULL), "fi_av_open");
    check(fi_cq_open(domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_MSG}, &queue, NULL), "fi_cq_open");
    check(fi_endpoint(domain, info, &endpoint, NULL), "fi_endpoint");
    check(fi_ep_bind(endpoint, &addresses->fid, 0), "fi_ep_bind");
    check(fi_ep_bind(endpoint, &queue->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
    check(fi_enable(endpoint), "fi_enable");
    check(fi_mr_reg(domain, target, size, FI_REMOTE_READ | FI_REMOTE_WRITE, 0, 1, 0, &region, NULL), "fi_mr_reg");

    check(fi_getname(&endpoint->fid, shared->ends[end].name, &(size_t){NAME_BYTES}), "fi_getname");
    shared->ends[end].address = info->domain_attr->mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)target : 0;
    shared->ends[end].key = fi_mr_key(region);
    shared->ends[end].ready = true;
    while (!shared->ends[!end].ready)
        continue;
    check(fi_av_insert(addresses, shared->ends[!end].name, 1, &peer, 0, NULL), "fi_av_insert");
    remote_address = shared->ends[!end].address;
    remote_key = shared->ends[!end].key;
    fi_freeinfo(info);
}

static void progress(void)
{
    struct fi_cq_msg_entry completions[WINDOW];
    long count = fi_cq_read(queue, completions, WINDOW);
    if (count == -FI_EAGAIN)
        return;
    check(count, "fi_cq_read");
    for (long i = 0; i < count; i++)
        if (completions[i].flags & FI_RECV)
            received++;
        else
            outstanding--;
}

static void post_receives(void)
{
    for (; receives_posted < received + RECEIVES; receives_posted++)
        check(fi_recv(endpoint, target, size, NULL, FI_ADDR_UNSPEC, NULL), "fi_recv");
}

static long try_post(void)
{
    if (work == READ)
        return fi_read(endpoint, target, size, NULL, peer, remote_address, remote_key, NULL);
    if (work == WRITE)
        return inject ? fi_inject_write(endpoint, source, size, peer, remote_address, remote_key)
                      : fi_write(endpoint, source, size, NULL, peer, remote_address, remote_key, NULL);
    return inject ? fi_inject(endpoint, source, size, peer) : fi_send(endpoint, source, size, NULL, peer, NULL);
}

static void post(void)
{
    long result;
    while ((result = try_post()) == -FI_EAGAIN)
        progress();
    check(result, "post");
    outstanding += !inject;
}

static void serve(void)
{
    pin(child_cpu);
    move_to_host_b();
    open_end(1);
    for (size_t answered = 0; !shared->done;) {
        post_receives();
        if (receives_posted >= credits + WINDOW) {
            credits = receives_posted;
            atomic_store_explicit(&shared->credits, credits, memory_order_release);
        }
        progress();
        for (; work == PINGPONG && answered < received; answered++)
            post();
    }
    fi_close(&endpoint->fid); /* removes its file from /dev/shm */
}

static void step(void)
{
    size_t before = received;
    for (; work == SEND && sent == credits; progress())
        credits = atomic_load_explicit(&shared->credits, memory_order_acquire);
    post();
    sent++;
    if (work == PINGPONG)
        post_receives();
    while ((work == PINGPONG && received == before) || outstanding >= (size > MIB ? 2 : WINDOW))
        progress();
}

static double steps_per_second(double seconds)
{
    size_t batch = size < MIB / STEPS_PER_CLOCK_READ ? STEPS_PER_CLOCK_READ : 1;
    size_t steps = 0;
    double begin = now_seconds();
    for (; now_seconds() - begin <= seconds; steps += batch)
        for (size_t i = 0; i < batch; i++)
            step();
    while (outstanding > 0)
        progress();
    return (double)steps / (now_seconds() - begin);
}

int main(int argc, char **argv)
{
    static const char *const names[WORKS] = {"send", "write", "read", "pingpong"};
    if (argc == 2 && strcmp(argv[1], "--version") == 0) {
        printf("%u.%u\n", FI_MAJOR(fi_version()), FI_MINOR(fi_version()));
        return EXIT_SUCCESS;
    }
    while (argc == 7 && work < WORKS && strcmp(argv[2], names[work]) != 0)
        work++;
    if (argc != 7 || work == WORKS)
        errx(EXIT_FAILURE, "usage: fabric PROVIDER send|write|read|pingpong BYTES SECONDS CPU CPU");
    provider = argv[1];
    size = (size_t)parse_number(argv[3]);
    double seconds = parse_number(argv[4]);
    child_cpu = (int)parse_number(argv[6]);
    shared = allocate_shared(sizeof *shared);
    pid_t child = child_start(serve);
    pin((int)parse_number(argv[5]));
    open_end(0);

    steps_per_second(seconds / 10);
    double rate = steps_per_second(seconds);
    shared->done = true;
    waitpid(child, NULL, 0);
    fi_close(&endpoint->fid);
    if (work == PINGPONG)
        printf("mean_us %g\n", 1e6 / rate / 2);
    else
        print_throughput(rate, size);
    return EXIT_SUCCESS;
}
