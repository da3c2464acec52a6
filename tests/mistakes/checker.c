/* The checker through the native API, with no `viaduct run` and nothing preloaded. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include <cmocka.h>
#include <viaduct/check.h>

enum { BYTES = 1 << 16, WAIT_MS = 60000 };

static char report[8192];
static _Atomic int report_count;

static struct via_nic *nic;
static struct via_domain *domain;
static struct via_cq *cq;
static struct via_qp *qp; /* connected to itself */
static uint8_t *memory;

static void take_report(const char *text, int is_warning)
{
    snprintf(report, sizeof report, "%s", text);
    report_count += !is_warning;
}

static void connect_qp(void)
{
    struct via_blob blob;

    assert_int_equal(via_qp_create(domain, &(struct via_qp_options){.send_cq = cq, .access = VIA_ACCESS_ALL}, &qp), 0);
    assert_int_equal(via_qp_export(qp, &blob), 0);
    assert_int_equal(via_qp_import(qp, &blob), 0);
}

static int set_up(void **state)
{
    (void)state;
    report_count = 0;
    via_check_enable(take_report);
    memory = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED || via_nic_open(NULL, &nic) || via_domain_create(nic, &domain) ||
        via_cq_create(nic, NULL, &cq))
        return -1;
    connect_qp();
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    return via_nic_close(nic) || munmap(memory, BYTES);
}

static struct via_piece piece_at(size_t offset, uint32_t length, struct via_region **region)
{
    struct via_region *made;

    assert_int_equal(via_region_register(domain, memory + offset, length, VIA_ACCESS_ALL, &made), 0);
    if (region)
        *region = made;
    return (struct via_piece){memory + offset, length, via_region_key(made)};
}

static void post_write(struct via_piece from, struct via_piece to)
{
    struct via_request request = {.op = VIA_OP_WRITE,
                                  .pieces = &from,
                                  .piece_count = 1,
                                  .remote_address = (uintptr_t)to.address,
                                  .remote_key = to.key};

    assert_int_equal(via_qp_post(qp, &request, 1), 1);
}

static enum via_status complete(void)
{
    struct via_completion completion;

    assert_int_equal(via_cq_wait(cq, &completion, 1, WAIT_MS), 1);
    return completion.status;
}

static void unmapped_memory_fails_the_request(void **state)
{
    (void)state;
    struct via_piece from = piece_at(0, 64, NULL);

    munmap(memory, BYTES);
    post_write(from, from);
    assert_int_equal(complete(), VIA_STATUS_LOCAL_PROTECTION);
    assert_int_equal(report_count, 1);
    assert_non_null(strstr(report, "memory-gone"));
    assert_non_null(strstr(report, "piece_at at "));
    memory = mmap(NULL, BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void the_nics_own_writes_are_no_change(void **state)
{
    (void)state;
    struct via_piece first = piece_at(0, 64, NULL), second = piece_at(64, 64, NULL);
    struct via_request requests[] = {
        {.op = VIA_OP_READ,
         .pieces = &first,
         .piece_count = 1,
         .remote_address = (uintptr_t)second.address,
         .remote_key = second.key},
        {.op = VIA_OP_SEND, .flags = VIA_FENCE, .pieces = &first, .piece_count = 1},
    };

    memory[64] = 1;
    assert_int_equal(
        via_qp_receive(
            qp, &(struct via_receive){.pieces = (struct via_piece[]){piece_at(128, 64, NULL)}, .piece_count = 1}, 1),
        1);
    assert_int_equal(via_qp_post(qp, requests, 2), 2);
    for (int i = 0; i < 3; i++)
        assert_int_equal(complete(), VIA_STATUS_SUCCESS);
    assert_int_equal(memory[128], 1);
    assert_int_equal(report_count, 0);
}

static uint64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* A lower bound, which no load can break. */
static void the_first_completions_are_late(void **state)
{
    (void)state;
    struct via_piece from = piece_at(0, 8, NULL), to = piece_at(8, 8, NULL);

    for (int i = 0; i < 16; i++) {
        uint64_t posted_ns = now_ns();
        post_write(from, to);
        assert_int_equal(complete(), VIA_STATUS_SUCCESS);
        assert_true(now_ns() - posted_ns >= 200000);
    }
}

/* Regions come and go at random. Exactly those that a freed block overlaps must fail, until it is allocated again. */
static void the_ledger_follows_many_regions(void **state)
{
    enum { REGIONS = 200, ROUNDS = 600, SPAN = BYTES / 2 };
    struct via_region *regions[REGIONS];
    struct via_piece pieces[REGIONS], target = piece_at(SPAN, SPAN, NULL);
    unsigned seed = 1, failures = 0;

    (void)state;
    for (int round = 0; round < REGIONS + ROUNDS; round++) {
        int replaced = round < REGIONS ? round : rand_r(&seed) % REGIONS;
        if (round >= REGIONS)
            assert_int_equal(via_region_deregister(regions[replaced]), 0);
        pieces[replaced] =
            piece_at((size_t)rand_r(&seed) % (SPAN / 2), 1 + (uint32_t)rand_r(&seed) % 4096, &regions[replaced]);
        if (round < REGIONS)
            continue;

        struct via_piece used = pieces[rand_r(&seed) % REGIONS];
        uint8_t *block = memory + rand_r(&seed) % (SPAN / 2), *start = used.address;
        bool overlaps = block < start + used.length && start < block + 4096;

        via_check_memory(VIA_MEMORY_FREED, block, 4096);
        post_write(used, target);
        assert_int_equal(complete(), overlaps ? VIA_STATUS_LOCAL_PROTECTION : VIA_STATUS_SUCCESS);
        via_check_memory(VIA_MEMORY_ALLOCATED, block, 4096);
        failures += overlaps;
        if (overlaps)
            connect_qp();
    }
    assert_in_range(failures, ROUNDS / 10, ROUNDS * 9 / 10);
    assert_int_equal(report_count, 1); /* they all have one stack */
}

static void each_rule_is_reported_once_of_a_stack(void **state)
{
    static const char *const rules[] = {"first", "second", "first", "third", "second"};

    (void)state;
    for (volatile size_t i = 0; i < sizeof rules / sizeof *rules; i++) /* not unrolled, so that there is one stack */
        via_check_report(VIA_CHECK_ERROR, rules[i], "a layer's rule");
    assert_int_equal(report_count, 3);
    assert_non_null(strstr(report, "third"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(unmapped_memory_fails_the_request, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_nics_own_writes_are_no_change, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_first_completions_are_late, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_ledger_follows_many_regions, set_up, tear_down),
        cmocka_unit_test_setup_teardown(each_rule_is_reported_once_of_a_stack, set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
