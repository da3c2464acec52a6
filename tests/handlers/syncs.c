/* Sync events within one process. */
#include "topics.h"

#include <stdio.h>

static void get_set_and_add(struct side *side)
{
    struct via_sync *sync = new_sync(side);
    uint64_t before = 1;
    assert_int_equal(value_of(sync), 0);
    assert_ok(via_sync_set(sync, UINT64_MAX - 1));
    assert_ok(via_sync_add(sync, 5, &before));
    assert_int_equal(before, UINT64_MAX - 1);
    assert_int_equal(value_of(sync), 3);
}

static void thresholds_are_inclusive_unsigned_and_masked(struct side *side)
{
    struct via_sync *sync = new_sync(side);
    assert_ok(via_sync_wait(sync, 0, VIA_ALL_BITS, 0));
    assert_ok(via_sync_set(sync, UINT64_C(1) << 63 | 0x107));
    assert_ok(via_sync_wait(sync, 0x108, VIA_ALL_BITS, 0));
    assert_ok(via_sync_wait(sync, 7, 0xff, VIA_FOREVER));
    assert_fails(via_sync_wait(sync, 8, 0xff, 0), -ETIMEDOUT);
    assert_fails(via_sync_wait(sync, 8, 0xff, MOMENT_MS), -ETIMEDOUT);
    assert_fails(via_sync_wait(sync, 0x100, 0xff, VIA_FOREVER), -EINVAL);
    assert_fails(via_sync_fd(sync, 1, 0), -EINVAL);
    assert_ok(via_sync_destroy(sync));
}

static void descriptor_follows_the_value_and_the_threshold(struct side *side)
{
    struct via_sync *sync = new_sync(side);
    int fd = via_sync_fd(sync, 2, 0xf);
    assert_ok(via_sync_set(sync, 0x11));
    assert_false(is_readable(fd, 0));
    assert_ok(via_sync_add(sync, 1, NULL));
    assert_true(is_readable(fd, 0));
    assert_returns(via_sync_fd(sync, 3, 0xf), fd);
    assert_false(is_readable(fd, 0));
    assert_returns(via_sync_fd(sync, 3, VIA_ALL_BITS), fd);
    assert_true(is_readable(fd, 0));
    assert_ok(via_sync_set(sync, 0));
    assert_false(is_readable(fd, 0));
}

struct waiter {
    pthread_t thread;
    struct via_sync *sync;
    uint64_t threshold;
    atomic_int id;
    atomic_bool has_returned;
};

static void *wait_for_threshold(void *argument)
{
    struct waiter *waiter = argument;
    waiter->id = gettid();
    /* TSan no longer sees the locks of a thread that was cancelled in sem_wait(). It leaves a timed wait alone. */
    assert_ok(via_sync_wait(waiter->sync, waiter->threshold, VIA_ALL_BITS, UNDER_TSAN ? PATIENCE_MS : VIA_FOREVER));
    waiter->has_returned = true;
    return NULL;
}

/* A sleep on a semaphore is a futex wait with a bit set, which one for a mutex is not. */
static bool sleeps_in_wait(int id)
{
    char path[64], line[256] = "";
    snprintf(path, sizeof path, "/proc/self/task/%d/syscall", id);
    FILE *file = fopen(path, "re");
    assert_non_null(file);
    assert_non_null(fgets(line, sizeof line, file));
    fclose(file);
    return strstr(line, " 0x189 ") || strstr(line, " 0x89 ");
}

static void start_waiter(struct waiter *waiter)
{
    assert_ok(pthread_create(&waiter->thread, NULL, wait_for_threshold, waiter));
    assert_soon(waiter->id && sleeps_in_wait(waiter->id));
}

static void each_waiter_has_its_threshold_and_sees_a_brief_value(struct side *side)
{
    struct via_sync *sync = new_sync(side);
    struct waiter low = {.sync = sync, .threshold = 5}, high = {.sync = sync, .threshold = 6};
    start_waiter(&low);
    start_waiter(&high);
    assert_ok(via_sync_set(sync, 5));
    assert_ok(via_sync_set(sync, 0));
    assert_ok(pthread_join(low.thread, NULL));
    assert_false(high.has_returned);
    assert_fails(via_sync_destroy(sync), -EBUSY);
    assert_ok(via_sync_add(sync, 6, NULL));
    assert_ok(via_sync_destroy(sync));
    assert_ok(pthread_join(high.thread, NULL));
}

#ifndef UNDER_ASAN /* which trips over its own marks in the frames that a cancellation leaves */
static void cancelled_waiter_leaves_nothing_behind(struct side *side)
{
    struct waiter waiter = {.sync = new_sync(side), .threshold = 1};
    start_waiter(&waiter);
    assert_ok(pthread_cancel(waiter.thread));
    assert_ok(pthread_join(waiter.thread, NULL));
    assert_false(waiter.has_returned);
    assert_ok(via_sync_destroy(waiter.sync));
}
#endif

static void it_keeps_its_domain(struct side *side)
{
    struct via_domain *domain = NULL;
    struct via_sync *sync = NULL;
    assert_ok(via_domain_create(side->nic, &domain));
    assert_ok(via_sync_create(domain, &sync));
    assert_fails(via_domain_destroy(domain), -EBUSY);
    assert_ok(via_sync_destroy(sync));
    assert_ok(via_domain_destroy(domain));
}

static void blobs_are_checked(struct side *side)
{
    struct via_sync *sync = new_sync(side);
    struct via_remote_sync remote;
    struct via_blob blob;
    assert_fails(via_sync_export(sync, 0, &blob), -EINVAL);
    assert_fails(via_sync_export(sync, VIA_ACCESS_ALL, &blob), -EINVAL);
    assert_ok(via_qp_export(new_qp(side, (struct via_qp_options){0}), &blob));
    assert_fails(via_sync_import(&blob, &remote), -EBADMSG);
    assert_contains(via_last_error(), "sync event");
    assert_ok(via_sync_export(sync, VIA_ACCESS_REMOTE_READ, &blob));
    assert_fails(via_region_import(&blob, &(struct via_remote_region){0}), -EBADMSG);
    blob.bytes[12] ^= VIA_ACCESS_REMOTE_WRITE;
    assert_fails(via_sync_import(&blob, &remote), -EBADMSG);
}

static void bad_requests_are_refused(struct side *side)
{
    struct buffer buffer = new_buffer(side, 16);
    struct via_piece word = piece_of(&buffer, 0, 8), half = piece_of(&buffer, 0, 4);
    struct via_remote_sync all = {1, REMOTE_RIGHTS}, readable = {1, VIA_ACCESS_REMOTE_READ};
    const struct via_sync_request requests[] = {
        {.op = VIA_SYNC_GET, .remote = all},
        {.op = VIA_SYNC_GET, .remote = all, .result = &half},
        {.op = VIA_SYNC_SET, .remote = all, .result = &word},
        {.op = VIA_SYNC_SET, .remote = all, .flags = VIA_IMMEDIATE},
        {.op = VIA_SYNC_ADD + 1, .remote = all},
    };
    for (size_t i = 0; i < COUNT(requests); i++)
        assert_fails(via_sync_post(side->qp, &requests[i]), -EINVAL);
    assert_fails(via_sync_post(side->qp, &(struct via_sync_request){.op = VIA_SYNC_SET, .remote = readable}), -EACCES);
    assert_fails(via_sync_post(side->qp, &(struct via_sync_request){.op = VIA_SYNC_ADD, .remote = readable}), -EACCES);
    assert_works(side, side->qp);
}

const struct test sync_tests[] = {
    TEST(get_set_and_add, ALONE),
    TEST(thresholds_are_inclusive_unsigned_and_masked, ALONE),
    TEST(descriptor_follows_the_value_and_the_threshold, ALONE),
    TEST(each_waiter_has_its_threshold_and_sees_a_brief_value, ALONE),
#ifndef UNDER_ASAN
    TEST(cancelled_waiter_leaves_nothing_behind, ALONE),
#endif
    TEST(it_keeps_its_domain, ALONE),
    TEST(blobs_are_checked, ALONE),
    TEST(bad_requests_are_refused, ALONE),
    {0},
};
