/* The library refuses options whose `reserved` is not zero, and zeroes it in what it returns. Otherwise a later release
 * could not give those words a meaning. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <viaduct.h>
#include <viaduct/handler.h>
#include <viaduct/job.h>
#include <viaduct/media.h>
#include <viaduct/stream.h>

#include <cmocka.h>

enum { TIMEOUT_MS = 60000 };

#define OK(call) assert_int_equal(call, 0)
#define WORDS(of) (sizeof(of).reserved / sizeof(uint64_t))

/* Refused for each word by itself, and for no other reason. */
#define ASSERT_NEEDS_ZERO(options, call)                                                                               \
    do {                                                                                                               \
        for (size_t word = 0; word < WORDS(options); word++) {                                                         \
            (options).reserved[word] = UINT64_C(1) << 63;                                                              \
            assert_int_equal(call, -EINVAL);                                                                           \
            (options).reserved[word] = 0;                                                                              \
        }                                                                                                              \
        OK(call);                                                                                                      \
    } while (0)

#define DIRTY(info) memset(&(info), 0xff, sizeof(info))
#define ASSERT_ZEROED(info)                                                                                            \
    assert_memory_equal((info).reserved, (uint8_t[sizeof(info).reserved]){0}, sizeof(info).reserved)

static struct via_nic *nic;
static struct via_domain *domain;
static struct via_cq *cq;
static struct via_qp *qp;
static struct via_inbox *inbox;
static struct via_listener *listener;

static int set_up(void **state)
{
    (void)state;
    return via_nic_open(&(struct via_nic_options){.host_only = 1}, &nic) || via_domain_create(nic, &domain) ||
           via_cq_create(nic, NULL, &cq) || via_qp_create(domain, &(struct via_qp_options){.send_cq = cq}, &qp) ||
           via_inbox_create(nic, &inbox) ||
           via_listener_create(nic, &(struct via_listener_options){.inbox = inbox}, &listener);
}

static int tear_down(void **state)
{
    (void)state;
    return via_nic_close(nic);
}

static void nic_options(void **state)
{
    struct via_nic_options options = {.host_only = 1};
    struct via_nic *other;

    (void)state;
    ASSERT_NEEDS_ZERO(options, via_nic_open(&options, &other));
    OK(via_nic_close(other));
}

static void region_options(void **state)
{
    static char bytes[8];
    struct via_region_options options = {.domain = domain, .address = bytes, .length = sizeof bytes};
    struct via_region *region;

    (void)state;
    ASSERT_NEEDS_ZERO(options, via_region_create(&options, &region));
    ASSERT_NEEDS_ZERO(options, via_region_change(region, &options));
}

static void queue_options(void **state)
{
    struct via_cq_options for_cq = {0};
    struct via_srq_options for_srq = {0};
    struct via_qp_options for_qp = {.send_cq = cq};
    struct via_srq *srq;

    (void)state;
    ASSERT_NEEDS_ZERO(for_cq, via_cq_create(nic, &for_cq, &cq));
    ASSERT_NEEDS_ZERO(for_srq, via_srq_create(domain, &for_srq, &srq));
    for_qp.features = UINT64_C(1) << 63;
    assert_int_equal(via_qp_create(domain, &for_qp, &qp), -EINVAL);
    for_qp.features = 0;
    ASSERT_NEEDS_ZERO(for_qp, via_qp_create(domain, &for_qp, &qp));
}

static void connection_options(void **state)
{
    struct via_listener_options options = {0};
    struct via_dial dial = {.port = via_listener_port(listener)};
    struct via_call *call;

    (void)state;
    ASSERT_NEEDS_ZERO(options, via_listener_create(nic, &options, &listener));
    ASSERT_NEEDS_ZERO(dial, via_qp_dial(qp, &dial));
    OK(via_call_create(inbox, NULL, &call));
    ASSERT_NEEDS_ZERO(dial, via_call_dial(call, 1, &dial));
}

static void runner_options(void **state)
{
    struct via_runner_options options = {0};
    struct via_runner *runner;

    (void)state;
    ASSERT_NEEDS_ZERO(options, via_runner_create(nic, &options, &runner));
}

static void ignore_message(struct via_job *job, const struct via_job_message *message, void *context)
{
    (void)job, (void)message, (void)context;
}

static void ignore_put(struct via_job_channel *channel, int error, void *context)
{
    (void)channel, (void)error, (void)context;
}

static void jobs(void **state)
{
    static char bytes[8];
    struct via_job_options options = {.receive = ignore_message};
    struct via_job_channel_options end = {.buffer = bytes, .length = sizeof bytes, .done = ignore_put};
    struct via_job_statistics statistics;
    const struct via_job_node *nodes;
    struct via_job_channel *channel;
    struct via_job *job;

    (void)state;
    ASSERT_NEEDS_ZERO(options, via_job_join(&options, &job));
    ASSERT_NEEDS_ZERO(end, via_job_channel_open(job, &end, &channel));
    DIRTY(statistics);
    OK(via_job_query(job, 0, &statistics));
    ASSERT_ZEROED(statistics);
    assert_int_equal(via_job_nodes(job, &nodes), 1);
    ASSERT_ZEROED(nodes[0]);
    OK(via_job_leave(job));
}

static void ignore_frame(const struct via_frame_result *result, void *context)
{
    (void)result, (void)context;
}

static void streams(void **state)
{
    struct via_receiver_options receiving = {.nic.host_only = 1};
    struct via_destination to = {0};
    struct via_sender_options sending = {.destinations = &to, .on_frame = ignore_frame, .nic.host_only = 1};
    struct via_media media = {.kind = VIA_MEDIA_ANCILLARY};
    struct via_stream_statistics statistics;
    struct via_receiver *receiver;
    struct via_sender *sender;

    (void)state;
    ASSERT_NEEDS_ZERO(receiving.nic, via_receiver_open(&receiving, &receiver));
    OK(via_receiver_close(receiver));
    ASSERT_NEEDS_ZERO(receiving, via_receiver_open(&receiving, &receiver));
    to.port = via_receiver_port(receiver);
    ASSERT_NEEDS_ZERO(sending.nic, via_sender_open(&sending, &sender));
    OK(via_sender_close(sender));
    ASSERT_NEEDS_ZERO(sending, via_sender_open(&sending, &sender));
    DIRTY(statistics);
    OK(via_sender_statistics(sender, 0, &statistics));
    ASSERT_ZEROED(statistics);
    ASSERT_ZEROED(statistics.interval);
    ASSERT_ZEROED(statistics.total);
    ASSERT_NEEDS_ZERO(media, via_sender_set_media(sender, 0, &media));
    DIRTY(media);
    OK(via_media_parse("video/smpte291", strlen("video/smpte291"), &media));
    ASSERT_ZEROED(media);
    OK(via_sender_close(sender));
    OK(via_receiver_close(receiver));
}

static void modify_reads_only_named_fields(void **state)
{
    struct via_qp_attr attr;
    struct via_qp_info info;

    (void)state;
    DIRTY(attr);
    OK(via_qp_modify(qp, &attr, VIA_QP_QKEY));
    assert_int_equal(via_qp_modify(qp, &attr, 1U << 31), -EINVAL);
    OK(via_qp_query(qp, &info));
    ASSERT_ZEROED(info.attr);
}

static void queries(void **state)
{
    struct via_nic_info of_nic;
    struct via_qp_info of_qp;
    struct via_srq_info of_srq;
    struct via_srq *srq;

    (void)state;
    DIRTY(of_nic);
    OK(via_nic_query(nic, &of_nic));
    ASSERT_ZEROED(of_nic);
    ASSERT_ZEROED(of_nic.limits);
    ASSERT_ZEROED(of_nic.network);
    ASSERT_ZEROED(of_nic.departed);
    DIRTY(of_qp);
    OK(via_qp_query(qp, &of_qp));
    ASSERT_ZEROED(of_qp);
    ASSERT_ZEROED(of_qp.counters);
    DIRTY(of_srq);
    OK(via_srq_create(domain, NULL, &srq));
    OK(via_srq_query(srq, &of_srq));
    ASSERT_ZEROED(of_srq);
    ASSERT_ZEROED(of_srq.options);
}

static void calls_and_peers(void **state)
{
    struct via_news news;
    struct via_call_info call;
    struct via_peer_info peer;

    (void)state;
    DIRTY(news);
    DIRTY(call);
    DIRTY(peer);
    OK(via_qp_dial(qp, &(struct via_dial){.port = via_listener_port(listener)}));
    OK(via_inbox_wait(inbox, TIMEOUT_MS, &news));
    ASSERT_ZEROED(news);
    OK(via_call_query(news.call, &call));
    ASSERT_ZEROED(call);
    assert_true(via_nic_peers(nic, &peer, 1) > 0);
    ASSERT_ZEROED(peer);
    ASSERT_ZEROED(peer.counters);
    ASSERT_ZEROED(peer.path);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(nic_options),    TEST(region_options),
        TEST(queue_options),  TEST(connection_options),
        TEST(runner_options), TEST(jobs),
        TEST(streams),        TEST(modify_reads_only_named_fields),
        TEST(queries),        TEST(calls_and_peers),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
