/* Viaduct in a process that does what daemons do. */
#include "topics.h"

#include <execinfo.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/syscall.h>

#include "base/fd.h"

enum {
    FIRST_CLOSED = 32, /* the harness's own are below */
    TAKEN_END = 700,   /* and Viaduct's below this */
    ANOTHER_UID = 54321,
};

static void assert_works_anew(struct side *side)
{
    assert_works(side, side->qp);
    assert_works(side, connect_qp(side, new_qp(side, (struct via_qp_options){0})));
}

static void closing_all_descriptors_spares_ours(struct side *side)
{
    /* TSan sees close() before our hook does, and so takes our thread's use of a spared descriptor for a race. */
    for (int way = 0; way < (UNDER_TSAN ? 3 : 4) && is_hooked(); way++) {
        int own[] = {dup2(side->socket, FIRST_CLOSED), dup2(side->socket, FD_SETSIZE - 1)};

        if (way == 0)
            closefrom(FIRST_CLOSED);
        if (way == 1)
            assert_ok(close_range(FIRST_CLOSED, ~0U, 0));
        if (way == 2)
            assert_ok(syscall(SYS_close_range, FIRST_CLOSED, ~0U, 0));
        for (int fd = FIRST_CLOSED; way == 3 && fd < FD_SETSIZE; fd++)
            close(fd);
        for (size_t i = 0; i < COUNT(own); i++)
            assert_returns(fcntl(own[i], F_GETFD), -1);
        assert_works_anew(side);
    }
    assert_works_anew(side);
}

static void assert_files_untouched(struct side *side)
{
    (void)side;
    for (int fd = FIRST_CLOSED; fd < TAKEN_END; fd++)
        assert_ok(lseek(fd, 0, SEEK_END));
}

static void take_all_numbers(struct side *side)
{
    side_open(side);
    assert_works(side, side->qp);
    meet(side);
    assert_ok(unheard_call(SYS_close_range, FIRST_CLOSED, ~0U, 0, 0, 0));
    assert_int_equal(next_event(side).kind, VIA_EVENT_NIC_FAILED);
    assert_fails(via_cq_poll(side->cq, &(struct via_completion){0}, 1), -ENODEV);
    assert_contains(via_last_error(), "descriptors");
    assert_soon(count_threads() == 1);

    int file = memfd_create("own", 0);
    for (int fd = FIRST_CLOSED; fd < TAKEN_END; fd++)
        assert_returns(dup2(file, fd), fd);
    meet(side);
    meet(side);

    /* Another NIC works, and neither touches the program's files, even at a fork. */
    struct side alone = {.requester = true, .target = true};
    side_open(&alone);
    assert_works(&alone, alone.qp);
    side_close(&alone);
    in_child(side, assert_files_untouched, 0);
    via_nic_close(side->nic);
    assert_files_untouched(side);
}

static void descriptors_that_are_closed_unheard_are_never_touched(struct side *side)
{
    if (side->target) {
        in_child(side, take_all_numbers, 0);
        return;
    }
    side_open(side);
    assert_works(side, side->qp);
    meet(side);
    meet(side);

    struct buffer buffer = new_buffer(side, 8);
    post(side->qp, &buffer, .length = 8);
    expect(side, .status = VIA_STATUS_RETRY_EXCEEDED);
    meet(side);
    side_close(side);
}

static void none_of_ours_is_a_standard_descriptor(struct side *side)
{
    int error_fd = dup(STDERR_FILENO), taken = 0;
    struct via_notifier *notifier;
    struct via_nic *nic;

    side_open_nic(side);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        close(fd);
    assert_ok(via_nic_open(NULL, &nic));
    assert_ok(via_notifier_create(nic, &notifier));
    assert_in_range(via_notifier_fd(notifier), 0, FD_SETSIZE - 1);
    new_listener(side, (struct via_listener_options){0});
    assert_works(side, connect_qp(side, new_qp(side, (struct via_qp_options){0})));
    meet(side);
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        taken += fcntl(fd, F_GETFD) >= 0;
        dup2(error_fd, fd);
    }
    assert_int_equal(taken, 0);
    meet(side);
    close(error_fd);
    assert_ok(via_nic_close(nic));
    side_close(side);
}

static atomic_bool is_over;

static void *close_and_log(void *unused)
{
    while (!is_over) {
        if (is_hooked())
            closefrom(FIRST_CLOSED);
        assert_returns(write(STDOUT_FILENO, "log\n", 4), -1);
        assert_int_equal(errno, EBADF);
    }
    return unused;
}

static void meet_again_and_again(struct side *side)
{
    for (int round = 0; round < 10; round++) {
        if (side->requester)
            side_open_nic(side);
        assert_works(side, connect_qp(side, new_qp(side, (struct via_qp_options){0})));
        meet(side);
        if (side->requester)
            side_close(side);
    }
}

/* A descriptor is born at the lowest free number, and is ours from that moment. */
static void descriptors_are_safe_while_they_are_made(struct side *side)
{
    int fillers[FIRST_CLOSED], count = 0;
    pthread_t other;

    if (side->requester) {
        meet_again_and_again(side);
        return;
    }
    side_open_nic(side);
    do
        fillers[count] = dup(STDOUT_FILENO);
    while (fillers[count++] < FIRST_CLOSED - 1);
    close(STDOUT_FILENO);
    assert_ok(pthread_create(&other, NULL, close_and_log, NULL));
    meet_again_and_again(side);
    is_over = true;
    assert_ok(pthread_join(other, NULL));
    dup2(fillers[0], STDOUT_FILENO);
    while (count)
        close(fillers[--count]);
    side_close(side);
}

struct closing {
    long call;
    int fd;
    atomic_bool has_returned;
};

static void *close_through_syscall(void *argument)
{
    struct closing *closing = argument;

    assert_true(syscall(closing->call, closing->call == SYS_dup3 ? STDERR_FILENO : closing->fd, closing->fd, 0) >= 0);
    closing->has_returned = true;
    return NULL;
}

/* As the hooks of close() and dup3() do. They give up after 100 ms or more, which a loaded machine may let pass. */
static void syscall_waits_while_a_descriptor_is_made(struct side *side)
{
    static const long calls[] = {SYS_close, SYS_dup3, SYS_close_range};

    (void)side;
    for (size_t i = 0; i < COUNT(calls) && is_hooked(); i++) {
        struct closing closing = {.call = calls[i], .fd = dup(STDERR_FILENO)};
        uint64_t start_ns = now_ns();
        pthread_t other;

        assert_true(fd_hold());
        assert_ok(pthread_create(&other, NULL, close_through_syscall, &closing));
        usleep(MOMENT_MS * 1000);
        assert_true(!closing.has_returned || now_ns() - start_ns >= 100 * NS_PER_MS);
        fd_release(true);
        assert_ok(pthread_join(other, NULL));
        if (calls[i] == SYS_dup3)
            close(closing.fd);
    }
}

static void *close_a_table_of_its_own(void *unused)
{
    assert_ok(close_range(0, ~0U, CLOSE_RANGE_UNSHARE));
    return unused;
}

static void a_thread_may_close_its_own_copies(struct side *side)
{
    pthread_t other;

    assert_ok(pthread_create(&other, NULL, close_a_table_of_its_own, NULL));
    assert_ok(pthread_join(other, NULL));
    assert_works_anew(side);
}

static int farewell_fd;

static void say_farewell(void)
{
    assert_returns(write(farewell_fd, "", 1), 1);
    _exit(0); /* LeakSanitizer would look for /proc */
}

static void *outlive_main(void *side)
{
    usleep(50000);
    if (!((struct side *)side)->nic)
        side_open(side);
    assert_works(side, ((struct side *)side)->qp);
    return NULL;
}

static bool opens_late;

static void leave_by_pthread_exit(struct side *side)
{
    static struct side kept;
    pthread_t worker;

    kept = *side;
    if (!opens_late)
        side_open(&kept);
    backtrace(&(void *){NULL}, 1); /* loads what pthread_exit() needs */
    /* Only a privileged run can leave /proc behind. */
    if (!opens_late && chroot("/proc/self/fdinfo"))
        assert_int_equal(errno, EPERM);
    assert_ok(atexit(say_farewell));
    assert_ok(pthread_create(&worker, NULL, outlive_main, &kept));
    pthread_exit(NULL);
}

static void the_process_ends_with_its_last_thread(struct side *side)
{
    int ends[2];

    assert_ok(pipe2(ends, O_CLOEXEC | O_NONBLOCK));
    farewell_fd = ends[1];
    for (int late = 0; late < 2; late++) {
        opens_late = late;
        in_child(side, leave_by_pthread_exit, 0);
        assert_returns(read(ends[0], &(char){0}, 1), 1);
    }
    close(ends[0]);
    close(ends[1]);
}

/* Polls with its cancellation pending, so that the first cancellation point that a poll passes ends it. */
static void *poll_while_cancelled(void *cq)
{
    pthread_cancel(pthread_self());
    while (!is_over)
        via_cq_poll(cq, &(struct via_completion){0}, 1);
    return NULL;
}

/* A peer comes, sends, and goes. The NIC's thread stays out of the way of a program that polls. */
static void no_poll_is_a_cancellation_point(struct side *side)
{
    for (int round = 0; round < 5; round++) {
        pthread_t poller = {0};
        void *result;

        is_over = false;
        side_open_nic(side);
        side->qp = new_datagram_qp(side, (struct via_qp_options){0});
        if (side->target)
            assert_ok(pthread_create(&poller, NULL, poll_while_cancelled, side->cq));

        struct destination to = destination_of(side, side->qp);
        swap(side, &to, sizeof to);
        if (side->target) {
            await_drops(side->qp, 1);
            meet(side);
            assert_soon(via_nic_peers(side->nic, NULL, 0) == 0);
            is_over = true;
            assert_ok(pthread_join(poller, &result));
            assert_null(result);
        } else {
            struct buffer buffer = new_buffer(side, 8);
            post_to(side->qp, to, &buffer, .length = 8);
            meet(side);
        }
        side_close(side);
        meet(side);
    }
}

static void *work_alongside(void *cq)
{
    for (int i = 0; i < 1000; i++)
        assert_no_completion((struct via_cq *)cq);
    return NULL;
}

static void a_sandbox_may_forbid_membarrier_later(struct side *side)
{
    struct buffer buffer = register_buffer(side->domain, untouched_memory(MIB), MIB, 0);
    pthread_t other;

    work_alongside(side->idle_cq);
    forbid(SYS_membarrier);
    assert_ok(pthread_create(&other, NULL, work_alongside, side->idle_cq));
    work_alongside(side->idle_cq);
    assert_ok(pthread_join(other, NULL));
    for (size_t at = 0; at < MIB; at += MIB / 4) {
        assert_ok(munmap(buffer.bytes + at, MIB / 4));
        assert_works(side, side->qp);
    }
}

/* Only a privileged run has a second user. Any other gets the rest of what a change brings: nobody may look into us. */
static void drop_privileges(void)
{
    if (setresuid(ANOTHER_UID, ANOTHER_UID, ANOTHER_UID))
        assert_true(errno == EPERM || errno == EINVAL);
    assert_ok(prctl(PR_SET_DUMPABLE, 0));
}

static void assert_moves_much(struct side *side)
{
    struct buffer buffer = shared_buffer(side, MIB);

    fill(buffer.bytes, side->target ? MIB : 0, 1);
    meet(side);
    if (side->requester)
        perform(side, &buffer, .op = VIA_OP_READ, .length = MIB);
    assert_filled(buffer.bytes, MIB, 1);
    meet(side);
}

/* The NICs first meet afterwards. */
static void connect_after_dropping(struct side *side, bool drops)
{
    side_open_nic(side);
    if (drops)
        drop_privileges();
    meet(side);
    side->qp = connect_qp(side, new_qp(side, (struct via_qp_options){0}));
    assert_works(side, side->qp);
    assert_moves_much(side);
    side_close(side);
    assert_ok(prctl(PR_SET_DUMPABLE, 1)); /* for LeakSanitizer */
}

static void a_requester_may_drop_its_privileges(struct side *side)
{
    connect_after_dropping(side, side->requester);
}

static void a_target_may_drop_its_privileges(struct side *side)
{
    connect_after_dropping(side, side->target);
}

static void both_may_drop_their_privileges(struct side *side)
{
    connect_after_dropping(side, true);
}

static void a_connection_outlasts_the_privileges(struct side *side)
{
    assert_moves_much(side);
    if (side->target)
        drop_privileges();
    assert_moves_much(side);
    assert_works_anew(side);
    assert_ok(prctl(PR_SET_DUMPABLE, 1));
}

static sem_t parked;
static atomic_bool is_collecting;

static void park(int number)
{
    (void)number;
    sem_post(&parked);
    while (is_collecting)
        poll(NULL, 0, 1);
    sem_post(&parked);
}

static void map_and_unmap(void)
{
    assert_ok(munmap(untouched_memory(4096), 4096));
}

static void *mutate(void *unused)
{
    while (!is_over)
        map_and_unmap();
    return unused;
}

/* As garbage collectors do. The thread may be stopped anywhere in a hook. */
static void a_program_may_stop_its_threads_and_map_memory(struct side *side)
{
    pthread_t mutator;

    (void)side;
    assert_ok(sem_init(&parked, 0, 0));
    signal(SIGUSR1, park);
    assert_ok(pthread_create(&mutator, NULL, mutate, NULL));
    for (int round = 0; round < 500; round++) {
        is_collecting = true;
        assert_ok(pthread_kill(mutator, SIGUSR1));
        assert_ok(sem_wait(&parked));
        map_and_unmap();
        is_collecting = false;
        assert_ok(sem_wait(&parked));
        usleep(10);
    }
    is_over = true;
    assert_ok(pthread_join(mutator, NULL));
}

const struct test guest_tests[] = {
    TEST(closing_all_descriptors_spares_ours, PROCESSES),
    TEST(descriptors_that_are_closed_unheard_are_never_touched, BARE | PROCESSES | NOT_UNDER_TSAN),
    TEST(none_of_ours_is_a_standard_descriptor, BARE | PROCESSES),
    TEST(descriptors_are_safe_while_they_are_made, BARE | PROCESSES | NOT_UNDER_TSAN),
    TEST(syscall_waits_while_a_descriptor_is_made, ALONE | BARE | NOT_UNDER_TSAN),
    TEST(a_thread_may_close_its_own_copies, PROCESSES | NOT_UNDER_TSAN),
    TEST(the_process_ends_with_its_last_thread, ALONE | BARE | NOT_UNDER_TSAN),
    TEST(no_poll_is_a_cancellation_point, BARE | PROCESSES | NOT_UNDER_TSAN),
    TEST(a_sandbox_may_forbid_membarrier_later, ALONE),
    TEST(a_program_may_stop_its_threads_and_map_memory, ALONE | NOT_UNDER_TSAN),
    TEST(a_requester_may_drop_its_privileges, BARE | PROCESSES | NOT_UNDER_TSAN),
    TEST(a_target_may_drop_its_privileges, BARE | PROCESSES | NOT_UNDER_TSAN),
    TEST(both_may_drop_their_privileges, BARE | PROCESSES | NOT_UNDER_TSAN),
    TEST(a_connection_outlasts_the_privileges, PROCESSES | NOT_UNDER_TSAN),
    {0},
};
