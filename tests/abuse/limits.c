/* Each limit of docs/limits.md: the last value that is allowed works, and the next is refused with its number. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "stock.h"

#define assert_refused(call, error, limit) (assert_fails(call, error), assert_names(limit))

static void assert_names(uint32_t limit)
{
    char number[16];

    snprintf(number, sizeof number, "%u", limit);
    assert_contains(via_last_error(), number);
}

static struct via_limits limits_of(struct side *side)
{
    struct via_nic_info info;

    assert_ok(via_nic_query(side->nic, &info));
    return info.limits;
}

static void values_are_as_documented(struct side *side)
{
    const struct via_limits documented = {.qps = 16384,
                                          .cqs = 1048576,
                                          .srqs = 1048576,
                                          .domains = 1048576,
                                          .regions = 1048576,
                                          .windows = 1048576,
                                          .queue_depth = 65536,
                                          .cq_depth = 4194304,
                                          .pieces = 32,
                                          .inline_bytes = 1024,
                                          .message_bytes = 2147483648,
                                          .datagram_bytes = 4096,
                                          .nics_per_host = 1022};
    struct via_limits limits = limits_of(side);

    assert_memory_equal(&limits, &documented, sizeof limits);
}

/* `others` is how many the side has of its own. A place that is given back can be taken again. */
static void fill_up(struct side *side, const struct stock *stock, uint32_t limit, uint32_t others)
{
    void **objects = calloc(limit, sizeof *objects), *extra = NULL;

    note("%s", stock->name);
    assert_non_null(objects);
    for (uint32_t i = others; i < limit; i++)
        assert_ok(stock->make(side, &objects[i]));
    assert_refused(stock->make(side, &extra), -ENOMEM, limit);
    assert_ok(stock->destroy(side, objects[limit / 2]));
    assert_ok(stock->make(side, &objects[limit / 2]));
    for (uint32_t i = others; i < limit; i++)
        assert_ok(stock->destroy(side, objects[i]));
    free(objects);
}

static void counts_of_objects(struct side *side)
{
    struct via_limits limits = limits_of(side);

    fill_up(side, &stock_of_qps, limits.qps, 1);
    fill_up(side, &stock_of_cqs, limits.cqs, 2);
    fill_up(side, &stock_of_srqs, limits.srqs, 0);
    fill_up(side, &stock_of_domains, limits.domains, 1);
    fill_up(side, &stock_of_regions, limits.regions, 0);
    fill_up(side, &stock_of_windows, limits.windows, 0);
}

static void shapes_of_queues(struct side *side)
{
    struct via_limits limits = limits_of(side);
    struct via_qp_options options = {.send_cq = side->cq};
    struct via_srq_options shared = {0};
    struct via_qp *qp;
    struct via_srq *srq;
    const struct {
        uint32_t *member, limit;
    } members[] = {{&options.send_depth, limits.queue_depth},
                   {&options.receive_depth, limits.queue_depth},
                   {&options.send_pieces, limits.pieces},
                   {&options.receive_pieces, limits.pieces},
                   {&options.inline_bytes, limits.inline_bytes},
                   {&shared.depth, limits.queue_depth},
                   {&shared.pieces, limits.pieces}};

    for (size_t i = 0; i < COUNT(members); i++) {
        const uint32_t values[] = {UINT32_MAX, members[i].limit + 1, members[i].limit};
        bool is_shared = members[i].member == &shared.depth || members[i].member == &shared.pieces;

        for (size_t j = 0; j < COUNT(values); j++) {
            note("member %zu at %u", i, *members[i].member = values[j]);
            spoil_last_error();

            int error =
                is_shared ? via_srq_create(side->domain, &shared, &srq) : via_qp_create(side->domain, &options, &qp);
            assert_returns(error, values[j] == members[i].limit ? 0 : -EINVAL);
            if (error)
                assert_names(members[i].limit);
        }
    }
    assert_refused(via_srq_resize(srq, limits.queue_depth + 1), -EINVAL, limits.queue_depth);

    struct via_cq *cq = new_cq(side, (struct via_cq_options){.depth = limits.cq_depth});
    assert_refused(via_cq_resize(cq, limits.cq_depth + 1), -EINVAL, limits.cq_depth);
    assert_refused(via_cq_create(side->nic, &(struct via_cq_options){.depth = UINT32_MAX}, &cq), -EINVAL,
                   limits.cq_depth);
}

/* The conformance suite moves the longest of each. */
static void sizes_of_messages(struct side *side)
{
    struct via_limits limits = limits_of(side);
    size_t length = (size_t)limits.message_bytes + 1;
    struct buffer buffer = share(side, register_buffer(side->domain, untouched_memory(length), length, VIA_ACCESS_ALL));
    struct via_qp *qp = new_qp(side, (struct via_qp_options){.inline_bytes = limits.inline_bytes});

    assert_refused(
        via_qp_dial(qp,
                    &(struct via_dial){.port = 1, .greeting = buffer.bytes, .greeting_length = VIA_GREETING_MAX + 1}),
        -EINVAL, VIA_GREETING_MAX);
    assert_refused(try_post(connect_qp(side, qp), &buffer, .flags = VIA_INLINE, .length = limits.inline_bytes + 1),
                   -EINVAL, limits.inline_bytes);
    post(side->qp, &buffer, .op = VIA_OP_WRITE, .length = length);
    expect(side, .status = VIA_STATUS_LOCAL_LENGTH);
    qp = new_datagram_qp(side, (struct via_qp_options){0});
    post_to(qp, destination_of(side, qp), &buffer, .length = limits.datagram_bytes + 1);
    expect(side, .status = VIA_STATUS_LOCAL_LENGTH);
}

/* Each of these holds some NICs, and connects one queue pair of each to the hub. Each has a socket of its own, since
 * the one before may not have read its last word yet. */
static pid_t start_spokes(struct side *hub, uint32_t count)
{
    int ends[2];

    assert_ok(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends));

    pid_t child = fork_child();
    if (child) {
        assert_int_equal(dup3(ends[0], hub->socket, O_CLOEXEC), hub->socket);
        close(ends[0]);
        close(ends[1]);
        return child;
    }
    for (uint32_t i = 0; i < count; i++) {
        struct side spoke = {.target = true, .socket = ends[1]};

        side_open_nic(&spoke);
        assert_works(&spoke, connect_qp(&spoke, new_qp(&spoke, (struct via_qp_options){0})));
    }
    for (;;)
        pause();
}

/* Needs a network namespace of its own, or no other program could open a NIC meanwhile. */
static void nics_of_a_host_and_peers_of_a_nic(struct side *side)
{
    enum { NICS_PER_PROCESS = 32, HUB_DESCRIPTORS = 4096 };
    struct rlimit descriptors;
    struct via_nic *extra;
    pid_t child = 0;

    assert_ok(getrlimit(RLIMIT_NOFILE, &descriptors));
    assert_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){HUB_DESCRIPTORS, descriptors.rlim_max}));

    struct side hub = {.requester = true, .socket = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)};
    side_open_nic(&hub);

    uint32_t limit = limits_of(&hub).nics_per_host;
    for (uint32_t i = 0; i < limit - 1; i++) {
        if (i % NICS_PER_PROCESS == 0)
            child = start_spokes(&hub, limit - 1 - i < NICS_PER_PROCESS ? limit - 1 - i : NICS_PER_PROCESS);
        assert_works(&hub, connect_qp(&hub, new_qp(&hub, (struct via_qp_options){0})));
    }
    assert_returns(via_nic_peers(hub.nic, NULL, 0), limit - 1);
    assert_refused(via_nic_open(NULL, &extra), -EUSERS, limit);
    assert_ok(kill(child, SIGKILL));
    reap(child, SIGKILL);
    assert_ok(via_nic_open(NULL, &extra));
    assert_ok(via_nic_close(extra));
    side_close(&hub);
    close(hub.socket);
    (void)side;
}

/* Needs a user namespace, since root is exempt. */
static void descriptors_on_their_way(struct side *side)
{
    enum { LIMIT = 64 };
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE((LIMIT + 1) * sizeof(int))];
    } zeroes = {.header = {CMSG_LEN((LIMIT + 1) * sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    struct msghdr message = {
        .msg_iov = &(struct iovec){"", 1}, .msg_iovlen = 1, .msg_control = &zeroes, .msg_controllen = sizeof zeroes};
    struct side other = *side;
    int ends[2];

    assert_ok(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends));
    side_open_nic(&other);

    struct via_listener *listener = new_listener(&other, (struct via_listener_options){0});
    uint16_t port = via_listener_port(listener);
    assert_returns(sendmsg(ends[0], &message, 0), 1);
    assert_ok(setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}));
    assert_fails(via_qp_dial_wait(dial_new_qp(side, (struct via_dial){.port = port}), PATIENCE_MS, NULL),
                 -ETOOMANYREFS);
    assert_contains(via_last_error(), "ulimit -n");

    struct via_qp *waiting = dial_new_qp(side, (struct via_dial){.port = port});
    assert_fails(via_qp_dial_wait(waiting, MOMENT_MS, NULL), -ETIMEDOUT);
    assert_returns(recv(ends[1], &(char){0}, 1, 0), 1); /* which discards the descriptors */
    assert_ok(via_call_accept(next_call(listener), new_qp(&other, (struct via_qp_options){0}), NULL, 0));
    assert_ok(via_qp_dial_wait(waiting, PATIENCE_MS, NULL));
    side_close(&other);
    close(ends[0]);
    close(ends[1]);
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        TEST(values_are_as_documented, ALONE),
        TEST(counts_of_objects, ALONE),
        TEST(shapes_of_queues, ALONE),
        TEST(sizes_of_messages, ALONE),
        TEST(nics_of_a_host_and_peers_of_a_nic, ALONE | BARE),
        TEST(descriptors_on_their_way, ALONE),
        {0},
    };

    return run_suite((const struct test *const[]){tests}, 1, argc, argv);
}
