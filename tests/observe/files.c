/* The capture's file: who can read it, what it refuses to be, and what it survives. */
#include "topics.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>

static void make_file(const char *name, const char *text)
{
    int fd = open(name, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    assert_returns(write(fd, text, strlen(text)), (long)strlen(text));
    assert_ok(fchmod(fd, 0666));
    close(fd);
}

static off_t size_of(const char *name)
{
    struct stat status;
    assert_ok(stat(name, &status));
    return status.st_size;
}

/* Each is two packets, with its acknowledgement. */
static void write_some(struct side *side, int count)
{
    struct buffer buffer = shared_buffer(side, 2 * KIB);
    while (count--)
        perform(side, &buffer, .op = VIA_OP_WRITE, .length = KIB, .remote_at = KIB);
}

static void capture_some(struct side *side, int count)
{
    side_open(side);
    write_some(side, count);
    side_close(side);
}

static void old_file_becomes_private_and_its_readers_see_nothing(struct side *side)
{
    struct stat old;
    enter_scratch(side);
    make_file(CAPTURE, "old");

    int reader = open(CAPTURE, O_RDONLY);
    assert_ok(via_capture_start(CAPTURE));
    capture_some(side, 1);
    assert_int_equal(read_capture(NULL, NULL), 2);
    assert_ok(fstat(reader, &old));
    assert_int_equal(old.st_size, 3);
    close(reader);
    leave_scratch(side);
}

static void starts_afresh_unless_in_use(struct side *side)
{
    enter_scratch(side);
    assert_ok(via_capture_start(CAPTURE));
    side_open(side);
    write_some(side, 2);
    assert_ok(via_capture_start(CAPTURE));
    side_close(side);
    assert_int_equal(read_capture(NULL, NULL), 4);
    assert_ok(via_capture_start(CAPTURE));
    capture_some(side, 1);
    assert_ok(via_capture_start(NULL));
    capture_some(side, 1);
    assert_int_equal(read_capture(NULL, NULL), 2);
    leave_scratch(side);
}

static void variable_adds_to_a_capture_and_spoils_no_other_file(struct side *side)
{
    enter_scratch(side);
    assert_ok(setenv("VIADUCT_CAPTURE", CAPTURE, 1));
    make_file(CAPTURE, "precious");
    assert_fails(via_nic_open(NULL, &side->nic), -EEXIST);
    assert_int_equal(size_of(CAPTURE), 8);
    make_file(CAPTURE, "");
    capture_some(side, 1);
    capture_some(side, 1);
    assert_int_equal(read_capture(NULL, NULL), 4);
    leave_scratch(side);
}

static void assert_refused(int error)
{
    struct via_nic *nic;
    assert_fails(via_capture_start(CAPTURE), error);
    assert_fails(via_nic_open(NULL, &nic), error);
    assert_contains(via_last_error(), CAPTURE);
    assert_ok(remove(CAPTURE));
}

static void refuses_links_and_what_is_no_file(struct side *side)
{
    enter_scratch(side);
    assert_ok(setenv("VIADUCT_CAPTURE", CAPTURE, 1));
    assert_ok(symlink("other", CAPTURE));
    assert_refused(-ELOOP);
    assert_int_equal(access("other", F_OK), -1);
    make_file("other", "precious");
    assert_ok(link("other", CAPTURE));
    assert_refused(-EPERM);
    assert_int_equal(size_of("other"), 8);
    assert_ok(unlink("other"));
    assert_ok(mkfifo(CAPTURE, 0600));
    assert_refused(-EPERM);
    assert_ok(mkdir(CAPTURE, 0700));
    assert_refused(-EISDIR);
    make_file(CAPTURE, "");
    if (!chown(CAPTURE, geteuid() + 1, (gid_t)-1)) /* only root can make another user's file */
        assert_refused(-EPERM);
    leave_scratch(side);
}

static void program_outlives_the_room_for_its_capture(struct side *side)
{
    enter_scratch(side);
    assert_ok(via_capture_start(CAPTURE));
    for (rlim_t room = 0; room < 2000; room += 997) {
        struct rlimit usual;
        side_open(side);
        write_some(side, 1);
        size_t before = read_capture(NULL, NULL);
        assert_ok(getrlimit(RLIMIT_FSIZE, &usual));
        assert_ok(setrlimit(RLIMIT_FSIZE, &(struct rlimit){(rlim_t)size_of(CAPTURE) + room, usual.rlim_max}));
        write_some(side, 5);
        assert_ok(setrlimit(RLIMIT_FSIZE, &usual));
        side_close(side);
        assert_int_equal(read_capture(NULL, NULL), before + (room > 1500 ? 2 : 0));
    }
    leave_scratch(side);
}

/* As the kernel leaves it when it kills a writer: a block that stops at the end of a page. */
static void next_writer_mends_a_torn_packet(struct side *side)
{
    enter_scratch(side);
    assert_ok(via_capture_start(CAPTURE));
    side_open(side);
    write_some(side, 1);

    const uint32_t head[] = {6, 4200};
    int fd = open(CAPTURE, O_WRONLY | O_APPEND);
    assert_returns(write(fd, head, sizeof head), sizeof head);
    assert_ok(ftruncate(fd, 4096));
    close(fd);
    write_some(side, 2);
    side_close(side);
    assert_int_equal(read_capture(NULL, NULL), 6);
    leave_scratch(side);
}

static void processes_write_at_once(struct side *side)
{
    enum { WRITERS = 4, WRITES = 300 };
    pid_t writers[WRITERS];
    enter_scratch(side);
    assert_ok(setenv("VIADUCT_CAPTURE", CAPTURE, 1));
    for (int i = 0; i < WRITERS; i++) {
        if ((writers[i] = fork_child()))
            continue;
        capture_some(side, WRITES);
        _exit(0);
    }
    for (int i = 0; i < WRITERS; i++)
        reap(writers[i], 0);
    assert_int_equal(read_capture(NULL, NULL), 2 * WRITERS * WRITES);
    leave_scratch(side);
}

const struct test file_tests[] = {
    TEST(old_file_becomes_private_and_its_readers_see_nothing, ALONE | BARE),
    TEST(starts_afresh_unless_in_use, ALONE | BARE),
    TEST(variable_adds_to_a_capture_and_spoils_no_other_file, ALONE | BARE),
    TEST(refuses_links_and_what_is_no_file, ALONE | BARE),
    TEST(program_outlives_the_room_for_its_capture, ALONE | BARE),
    TEST(next_writer_mends_a_torn_packet, ALONE | BARE),
    TEST(processes_write_at_once, ALONE | BARE),
    {0},
};
