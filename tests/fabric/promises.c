/* What the fabric carrier promises beyond conformance. `check` runs these between two hosts, with a provider set. */
#include "harness.h"

#include <dlfcn.h>
#include <glob.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

/* Both write at once, and then check what came. */
static void exchange(struct side *side, uint64_t rounds)
{
    struct buffer buffer = shared_buffer(side, 2 * MIB);
    for (uint64_t round = 0; round < rounds; round++) {
        fill(buffer.bytes, MIB, round);
        perform(side, &buffer, .op = VIA_OP_WRITE, .remote_at = MIB, .length = MIB);
        meet(side);
        assert_filled(buffer.bytes + MIB, MIB, round);
        meet(side);
    }
}

static void peers_on_other_hosts_use_it(struct side *side)
{
    struct via_nic_info info;
    assert_works(side, side->qp);
    assert_ok(via_nic_query(side->nic, &info));
    assert_contains(info.network.fabric, getenv("VIADUCT_FABRIC"));
    assert_string_equal(only_peer(side).link, "fabric");
    assert_true(only_peer(side).path.datagram_bytes > 8000);
}

static void peers_on_this_host_do_not(struct side *side)
{
    struct side other = *side;
    side_open_nic(&other);
    struct via_listener *listener = new_listener(side, (struct via_listener_options){0});
    dial_new_qp(&other, (struct via_dial){.port = via_listener_port(listener)});
    next_call(listener);
    assert_string_equal(only_peer(&other).link, "shm");
    side_close(&other);
}

static bool repeats_after_a_pause(struct side *side, struct buffer *buffer)
{
    struct via_path_info before = only_peer(side).path;

    meet(side);
    if (side->requester) {
        stop_process(side->peer_pid);
        post(side->qp, buffer, .op = VIA_OP_WRITE, .length = MIB);
        assert_fails(via_cq_wait(side->cq, &(struct via_completion){0}, 1, 100), -ETIMEDOUT);
        assert_ok(kill(side->peer_pid, SIGCONT));
        expect(side, .op = VIA_OP_WRITE);
    }
    meet(side);

    struct via_path_info after = only_peer(side).path;
    bool has_repeated = after.resends != before.resends || after.duplicates != before.duplicates;
    return swap_value(side, has_repeated) || has_repeated;
}

/* UDP would send a probe of data in every pause. A fabric's data goes again only after a long silence, which a busy
 * machine can bring about now and then. */
static void nothing_is_sent_twice(struct side *side)
{
    exchange(side, 4);
    struct buffer buffer = shared_buffer(side, MIB);
    for (int tries = 1; repeats_after_a_pause(side, &buffer); tries++)
        assert_true(tries < 10);
}

/* Whether no other thread runs while this one sleeps. One that spun would be charged for it, or be preempted. */
static bool is_dormant(void)
{
    struct rusage before, after;
    assert_ok(getrusage(RUSAGE_SELF, &before));
    usleep(200000);
    assert_ok(getrusage(RUSAGE_SELF, &after));
    long spent_us = 0;
    for (int system = 0; system <= 1; system++) {
        const struct timeval *from = system ? &before.ru_stime : &before.ru_utime,
                             *to = system ? &after.ru_stime : &after.ru_utime;
        spent_us += (to->tv_sec - from->tv_sec) * 1000000 + to->tv_usec - from->tv_usec;
    }
    return after.ru_nvcsw + after.ru_nivcsw - before.ru_nvcsw - before.ru_nivcsw <= 1 && spent_us < 10000;
}

static void idle_nic_sleeps(struct side *side)
{
    exchange(side, 1);
    assert_soon(is_dormant());
    meet(side);
    assert_works(side, side->qp);
}

static void assert_others_block_signals(void)
{
    glob_t threads;
    assert_ok(glob("/proc/self/task/*/status", 0, NULL, &threads));
    size_t open_to_signals = 0;
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        char line[256];
        FILE *file = fopen(threads.gl_pathv[i], "re");
        assert_non_null(file);
        while (fgets(line, sizeof line, file))
            open_to_signals += !strncmp(line, "SigBlk:", 7) && !(strtoull(line + 7, NULL, 16) >> (SIGINT - 1) & 1);
        fclose(file);
    }
    globfree(&threads);
    assert_int_equal(open_to_signals, 1);
}

static void the_program_is_left_alone(struct side *side)
{
    struct sigaction before[NSIG] = {0}, after;
    for (int number = 1; number < SIGSYS; number++)
        sigaction(number, NULL, &before[number]);
    assert_ok(setenv("FI_PROVIDER", "the program's", 1));
    side_open(side);
    assert_works(side, side->qp);
    for (int number = 1; number < SIGSYS; number++)
        assert_true(!sigaction(number, NULL, &after) && after.sa_handler == before[number].sa_handler);
    assert_others_block_signals();
    assert_string_equal(getenv("FI_PROVIDER"), "the program's");
    assert_null(getenv("FI_MR_CACHE_MAX_COUNT"));
    assert_null(dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD));
    meet(side);
    side_close(side);
}

/* For the strict provider. */
static void a_child_has_no_device_files(struct side *side)
{
    (void)side;
    assert_int_equal(count_descriptors("/dev/full"), 1);
    pid_t child = fork_child();
    if (!child)
        _exit(count_descriptors("/dev/full"));
    reap(child, 0);
}

static void nothing_is_loaded_unasked(struct side *side)
{
    assert_ok(unsetenv("VIADUCT_FABRIC"));
    side_open(side);
    assert_works(side, side->qp);
    assert_string_equal(only_peer(side).link, "udp");
    assert_int_equal(count_mappings("fabric.so"), 0);
    meet(side);
    side_close(side);
}

static bool can_listen(struct side *side, uint16_t port)
{
    struct via_listener *listener;
    return !via_listener_create(side->nic, &(struct via_listener_options){.port = port}, &listener) &&
           !via_listener_destroy(listener);
}

/* The control channel moves to the NIC's own port. */
static void a_closed_listener_frees_its_port(struct side *side)
{
    enum { PORT = 7100 };
    struct side other = *side;
    side_open_nic(side);
    struct via_listener *listener =
        side->target ? new_listener(side, (struct via_listener_options){.port = PORT}) : NULL;
    meet(side);
    if (side->target) {
        assert_ok(via_call_reject(next_call(listener), NULL, 0));
        meet(side);
        assert_ok(via_listener_destroy(listener));
        side_open_nic(&other);
        assert_soon(can_listen(&other, PORT));
        side_close(&other);
    } else {
        struct via_qp *qp = dial_new_qp(side, (struct via_dial){.host = getenv("HOST_B"), .port = PORT});
        assert_fails(via_qp_dial_wait(qp, PATIENCE_MS, NULL), -ECONNABORTED);
        meet(side);
    }
    meet(side);
    side_close(side);
}

static int listening_socket(void)
{
    for (int fd = 0; fd < 1024; fd++) {
        int listening = 0, domain = 0;
        getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){sizeof listening});
        getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){sizeof domain});
        if (listening && domain == AF_INET)
            return fd;
    }
    return -1;
}

/* For a provider over TCP. The harness then looks for leaks. */
static void half_made_connections_are_closed(struct side *side)
{
    struct sockaddr_in address;
    side_open_nic(side);
    assert_ok(getsockname(listening_socket(), (struct sockaddr *)&address, &(socklen_t){sizeof address}));
    int before = count_descriptors("socket:"), caller = socket(AF_INET, SOCK_STREAM, 0);
    assert_ok(connect(caller, (struct sockaddr *)&address, sizeof address));
    assert_soon(count_descriptors("socket:") == before + 2);
    side_close(side);
    close(caller);
}

/* For a provider that is made to fail. */
static void a_fault_loses_nothing(struct side *side)
{
    exchange(side, 2);
    assert_true(swap_value(side, only_peer(side).path.resends) + only_peer(side).path.resends > 0);
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        TEST(peers_on_other_hosts_use_it, PROCESSES),
        TEST(peers_on_this_host_do_not, ALONE),
        TEST(nothing_is_sent_twice, PROCESSES),
        TEST(idle_nic_sleeps, PROCESSES | NOT_UNDER_TSAN), /* its own thread wakes */
        TEST(the_program_is_left_alone, BARE | PROCESSES),
        TEST(a_child_has_no_device_files, ALONE | HEAVY),
        TEST(nothing_is_loaded_unasked, BARE | PROCESSES),
        TEST(a_closed_listener_frees_its_port, BARE | PROCESSES),
        TEST(half_made_connections_are_closed, ALONE | BARE | HEAVY),
        TEST(a_fault_loses_nothing, PROCESSES | HEAVY),
        {0},
    };
    return run_suite((const struct test *const[]){tests}, 1, argc, argv);
}
