/* [viaduct run] memory WORK SETTING SECONDS CPU
 * What it costs to follow a program's memory. It runs without Viaduct too, for as long as it registers nothing.
 *
 *   churn|tree REGIONS        allocates, beside that many blocks of the same heap that are registered
 *   register|on-demand MAPS   registers a block, or writes to an on-demand region, beside that many more mappings */
#include "common.h"
#include "connect_verbs.h"

#include <search.h>
#include <stdio.h>
#include <sys/mman.h>

enum { SLOTS = 4096, STEPS_PER_CLOCK = 256, BLOCK_BYTES = 4096, LONGEST = 1024 };
enum { RIGHTS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE };

static struct ibv_pd *pd;
static struct ibv_qp *qp;
static struct ibv_mr *on_demand;
static char *block;

static unsigned draw(void)
{
    static uint64_t state;

    state = state * UINT64_C(6364136223846793005) + 1;
    return (unsigned)(state >> 33);
}

/* Nothing but the allocator's fastest path. */
static void churn(void)
{
    static char *slots[SLOTS];
    char **slot = &slots[draw() % SLOTS];

    free(*slot);
    *slot = made(malloc(1 + draw() % LONGEST), "malloc");
    **slot = 0;
}

static int compare_words(const void *one, const void *other)
{
    return strcmp(one, other);
}

/* Replaces one word of a dictionary, with two allocations and two releases. */
static void tree(void)
{
    static char *words[SLOTS];
    static void *root;
    unsigned slot = draw() % SLOTS;

    if (words[slot])
        tdelete(words[slot], &root, compare_words);
    free(words[slot]);
    must(asprintf(&words[slot], "%u %*s", slot, (int)(draw() % LONGEST / 4), ""), "asprintf");
    made(tsearch(words[slot], &root, compare_words), "tsearch");
}

static struct ibv_mr *register_block(void *bytes, unsigned access)
{
    if (!pd)
        pd = made(ibv_alloc_pd(open_first_device()), "ibv_alloc_pd");
    return made(ibv_reg_mr(pd, bytes, BLOCK_BYTES, RIGHTS | access), "ibv_reg_mr");
}

static void register_once(void)
{
    check(ibv_dereg_mr(register_block(block, 0)), "ibv_dereg_mr");
}

static void connect_to_self(void)
{
    on_demand = register_block(block, IBV_ACCESS_ON_DEMAND);

    struct ibv_cq *cq = made(ibv_create_cq(pd->context, 1, NULL, NULL, 0), "ibv_create_cq");
    struct ibv_qp_init_attr attr = {.send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};
    qp = made(ibv_create_qp(pd, &attr), "ibv_create_qp");
    connect_qp(qp, gid_of(pd->context), qp->qp_num, RIGHTS);
}

static void write_on_demand(void)
{
    if (!qp)
        connect_to_self();

    struct ibv_sge source = {(uintptr_t)block, 8, on_demand->lkey};
    struct ibv_send_wr *bad, write = {.sg_list = &source,
                                      .num_sge = 1,
                                      .opcode = IBV_WR_RDMA_WRITE,
                                      .send_flags = IBV_SEND_SIGNALED,
                                      .wr.rdma = {(uintptr_t)block + BLOCK_BYTES / 2, on_demand->rkey}};
    struct ibv_wc completion;
    check(ibv_post_send(qp, &write, &bad), "ibv_post_send");
    while (!must(ibv_poll_cq(qp->send_cq, 1, &completion), "ibv_poll_cq"))
        continue;
    check_completion(&completion);
}

static void add_region(unsigned index)
{
    (void)index;
    register_block(made(calloc(1, BLOCK_BYTES), "calloc"), 0);
}

/* They come before the block's in the kernel's list. Neighbours differ, or they would merge. */
static void add_mapping(unsigned index)
{
    must((long)mmap(NULL, 1, index % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), "mmap");
}

static double step_seconds(void (*step)(void), double seconds)
{
    double begin = now_seconds(), spent;
    uint64_t steps = 0;

    do {
        for (int i = 0; i < STEPS_PER_CLOCK; i++)
            step();
        steps += STEPS_PER_CLOCK;
    } while ((spent = now_seconds() - begin) < seconds);
    return spent / (double)steps;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*step)(void);
        void (*add)(unsigned index);
    } works[] = {{"churn", churn, add_region},
                 {"tree", tree, add_region},
                 {"register", register_once, add_mapping},
                 {"on-demand", write_on_demand, add_mapping}};

    for (size_t i = 0; argc == 5 && i < sizeof works / sizeof *works; i++) {
        if (strcmp(argv[1], works[i].name) != 0)
            continue;
        pin((int)parse_number(argv[4]));
        block = allocate_touched(BLOCK_BYTES);
        for (unsigned index = 0; index < (unsigned)parse_number(argv[2]); index++)
            works[i].add(index);
        step_seconds(works[i].step, parse_number(argv[3]) / 10);
        printf("ns %g\n", 1e9 * step_seconds(works[i].step, parse_number(argv[3])));
        return EXIT_SUCCESS;
    }
    errx(EXIT_FAILURE, "usage: memory churn|tree|register|on-demand COUNT SECONDS CPU");
}
