/* Each failure is explained in one line, with its numbers, and routine ones are not. */
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>

#include "topics.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static char heard[1 << 14];

static void keep(const char *line)
{
    pthread_mutex_lock(&mutex);
    snprintf(heard + strlen(heard), sizeof heard - strlen(heard), "%s\n", line);
    pthread_mutex_unlock(&mutex);
}

/* What has been said since the last call. */
static const char *said(void)
{
    static char copy[sizeof heard];

    pthread_mutex_lock(&mutex);
    memcpy(copy, heard, sizeof copy);
    heard[0] = '\0';
    pthread_mutex_unlock(&mutex);
    return copy;
}

static size_t count_lines(const char *text)
{
    size_t count = 0;

    while ((text = strchr(text, '\n')) && text++)
        count++;
    return count;
}

static __attribute__((format(printf, 1, 2))) const char *assert_said(const char *format, ...)
{
    char part[256];
    va_list arguments;
    const char *text = said();

    va_start(arguments, format);
    vsnprintf(part, sizeof part, format, arguments);
    va_end(arguments);
    assert_contains(text, part);
    assert_int_equal(count_lines(text), 1);
    return text;
}

/* RoCE's NAK has no room for the cause, so only the target can name it. */
static bool knows_the_cause(const struct side *side)
{
    if (side->requester && is_over_roce())
        assert_said("queue pair 0x%06x at %s", query(side->qp).attr.remote_number, side->peer_host);
    return side->target || !is_over_roce();
}

static struct buffer start(struct side *side)
{
    via_on_explanation(keep);
    return shared_buffer(side, 64);
}

/* Both sides call it. */
static void fail_work(struct side *side, const struct buffer *buffer, struct work work, enum via_status status)
{
    meet(side);
    if (side->requester) {
        assert_returns(post_work(side->qp, buffer, work), 1);
        expect(side, .id = work.id, .status = status);
    }
    meet(side);
}

static void write_past_the_end(struct side *side)
{
    struct buffer buffer = start(side);

    fail_work(side, &buffer, (struct work){.id = 7, .op = VIA_OP_WRITE, .remote_at = 56, .length = 16},
              VIA_STATUS_REMOTE_ACCESS);
    if (side->target)
        assert_said("it ends 8 bytes past region %p (64 bytes, key 0x%08x)", (void *)buffer.bytes, buffer.key);
    else if (!strcmp(only_peer(side).link, "shm"))
        assert_said("request 7, a write of 16 bytes at 0x%" PRIx64 ": it ends 8 bytes past",
                    buffer.remote.address + 56);
    else if (knows_the_cause(side))
        assert_null(strstr(assert_said("it reaches outside the region of key 0x%08x", buffer.remote.key), "past"));
}

static void deregistered_key(struct side *side)
{
    struct buffer buffer = start(side);

    if (side->target)
        assert_ok(via_region_deregister(buffer.region));
    fail_work(side, &buffer, (struct work){.op = VIA_OP_READ, .length = 8}, VIA_STATUS_REMOTE_ACCESS);
    if (knows_the_cause(side))
        assert_said("key 0x%08x was deregistered", side->target ? buffer.key : buffer.remote.key);
}

static void missing_right(struct side *side)
{
    via_on_explanation(keep);

    struct buffer buffer = share(side, register_buffer(side->domain, new_memory(side, 64), 64, VIA_ACCESS_REMOTE_READ));
    fail_work(side, &buffer, (struct work){.op = VIA_OP_WRITE, .length = 8}, VIA_STATUS_REMOTE_ACCESS);
    if (knows_the_cause(side))
        assert_said("lacks remote write");
}

static void no_receive(struct side *side)
{
    struct buffer buffer = start(side);

    assert_ok(via_qp_modify(side->qp, &(struct via_qp_attr){.rnr_retry_count = 2}, VIA_QP_RNR_RETRY_COUNT));
    fail_work(side, &buffer, (struct work){.length = 8}, VIA_STATUS_RNR_RETRY_EXCEEDED);
    if (side->target)
        assert_string_equal(said(), "");
    else if (!strcmp(only_peer(side).link, "shm"))
        assert_said("no receive was posted on queue pair 0x%06x of process %d", query(side->qp).attr.remote_number,
                    side->peer_pid);
    else
        assert_said("no receive was posted on queue pair 0x%06x at ", query(side->qp).attr.remote_number);
}

static void short_receive(struct side *side)
{
    struct buffer buffer = start(side);

    if (side->target)
        post_receive(side->qp, &buffer, 5, 0, 10);
    fail_work(side, &buffer, (struct work){.length = 11}, VIA_STATUS_REMOTE_INVALID_REQUEST);
    if (side->target)
        assert_said("receive 5: it holds 10 bytes, and the message has 11");
    else if (knows_the_cause(side))
        assert_said("it is longer than the receive of 10 bytes");
}

static void local_piece(struct side *side)
{
    struct buffer buffer = start(side);

    post(side->qp, &buffer, .id = 1, .op = VIA_OP_WRITE, .at = 60, .length = 8);
    post(side->qp, &buffer, .id = 2, .op = VIA_OP_WRITE, .length = 8);
    expect(side, .id = 1, .status = VIA_STATUS_LOCAL_PROTECTION);
    expect(side, .id = 2, .status = VIA_STATUS_FLUSHED);
    assert_said("its buffer of 8 bytes at %p: it ends 4 bytes past region", (void *)(buffer.bytes + 60));
}

static void departures_can_be_expected(struct side *side)
{
    struct buffer buffer = start(side);
    struct via_qp *qps[] = {side->qp, connect_qp(side, new_qp(side, (struct via_qp_options){0}))};

    for (size_t i = 0; i < COUNT(qps) && side->target; i++)
        assert_ok(via_qp_destroy(qps[i]));
    meet(side);
    for (size_t i = 0; i < COUNT(qps) && side->requester; i++) {
        post(qps[i], &buffer, .op = VIA_OP_WRITE, .length = 8);
        expect(side, .status = VIA_STATUS_RETRY_EXCEEDED);
        assert_int_equal(count_lines(said()), !i);
        assert_ok(via_nic_expect_departures(side->nic));
    }
    meet(side);
}

static void refused_calls_are_rationed(struct side *side)
{
    struct via_cq *cq;

    via_on_explanation(keep);
    assert_returns(via_cq_wait(side->cq, &(struct via_completion){0}, 1, 0), -ETIMEDOUT);
    via_fail(-ENOBUFS, "a stream's queue is full");
    assert_string_equal(said(), "");

    uint64_t start_ns = now_ns();
    for (int i = 0; i < 1000; i++)
        assert_returns(via_cq_create(side->nic, &(struct via_cq_options){.depth = UINT32_MAX}, &cq), -EINVAL);

    const char *text = said();
    assert_contains(text, "not 4294967295");
    assert_in_range(count_lines(text), 10, 11 + (now_ns() - start_ns) / 1000000000);
}

static void text_stays_text(struct side *side)
{
    (void)side;
    via_on_explanation(keep);
    via_explain("%s", "a\033[2J\nb");
    assert_string_equal(said(), "a?[2J?b\n");
}

const struct test explanation_tests[] = {
    TEST(write_past_the_end, PROCESSES | EACH_MEMORY),
    TEST(deregistered_key, PROCESSES),
    TEST(missing_right, PROCESSES),
    TEST(no_receive, PROCESSES),
    TEST(short_receive, PROCESSES),
    TEST(local_piece, PROCESSES | ALONE),
    TEST(departures_can_be_expected, PROCESSES),
    TEST(refused_calls_are_rationed, PROCESSES | ALONE),
    TEST(text_stays_text, PROCESSES | ALONE),
    {0},
};
