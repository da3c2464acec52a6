/* Registration fails where a card's driver would, and otherwise changes nothing for the program. */
#include "topics.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/syscall.h>

static int try_file(struct side *side, int fd, int flags, size_t length, unsigned access)
{
    void *memory = mmap(NULL, 4 * MIB, PROT_READ | PROT_WRITE, flags, fd, 0);

    assert_ptr_not_equal(memory, MAP_FAILED);
    return via_region_register(side->domain, memory, length, access, &(struct via_region *){0});
}

static void the_end_of_a_file_is_the_limit(struct side *side)
{
    int fd = memfd_create("short", MFD_CLOEXEC);

    assert_ok(ftruncate(fd, MIB));
    for (int i = 0; i < 4; i++) {
        int flags = i % 2 ? MAP_SHARED : MAP_PRIVATE;
        unsigned access = i / 2 ? VIA_ACCESS_ALL : 0;

        assert_ok(try_file(side, fd, flags, MIB, access));
        assert_fails(try_file(side, fd, flags, MIB + 1, access), -EFAULT);
        assert_contains(via_last_error(), "past the end of its file");
    }
    close(fd);
}

static void register_on_small_tmpfs(struct side *side)
{
    char uid_map[32], gid_map[32];
    const char *writes[][2] = {
        {"/proc/self/uid_map", uid_map}, {"/proc/self/setgroups", "deny"}, {"/proc/self/gid_map", gid_map}};

    snprintf(uid_map, sizeof uid_map, "0 %u 1", geteuid());
    snprintf(gid_map, sizeof gid_map, "0 %u 1", getegid());
    assert_ok(unshare(CLONE_NEWUSER | CLONE_NEWNS));
    for (size_t i = 0; i < COUNT(writes); i++) {
        int fd = open(writes[i][0], O_WRONLY | O_CLOEXEC);
        assert_true(write(fd, writes[i][1], strlen(writes[i][1])) > 0);
        close(fd);
    }
    assert_ok(mount("small", "/tmp", "tmpfs", 0, "size=1m"));

    int fd = open("/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    assert_ok(ftruncate(fd, 4 * MIB));
    side_open_nic(side);
    assert_ok(try_file(side, fd, MAP_SHARED, MIB / 2, VIA_ACCESS_ALL));
    assert_fails(try_file(side, fd, MAP_SHARED, 4 * MIB, VIA_ACCESS_ALL), -EFAULT);
    assert_contains(via_last_error(), "no room");
}

static void a_file_system_must_have_room(struct side *side)
{
    in_child(side, register_on_small_tmpfs, 0);
}

/* Each mapping of a long range is judged, wherever it lies. */
static void one_bad_page_in_many_is_found(struct side *side)
{
    const size_t page = (size_t)getpagesize(), pages = 200;
    uint8_t *memory = untouched_memory((pages + 1) * page);

    assert_ok(munmap(memory + pages * page, page));
    for (size_t bad = 0; bad < pages; bad++) {
        struct via_region *region;

        note("page %zu", bad);
        assert_ok(mprotect(memory + bad * page, page, PROT_READ));
        assert_fails(via_region_register(side->domain, memory, pages * page, VIA_ACCESS_ALL, &region), -EFAULT);
        assert_contains(via_last_error(), "read-only");
        assert_ok(via_region_register(side->domain, memory, pages * page, VIA_ACCESS_REMOTE_READ, &region));
        assert_ok(mprotect(memory + bad * page, page, PROT_NONE));
        assert_fails(via_region_register(side->domain, memory, pages * page, 0, &region), -EFAULT);
        assert_ok(mprotect(memory + bad * page, page, PROT_READ | PROT_WRITE));
    }
}

static void a_mapping_stays_in_one_piece(struct side *side)
{
    uint8_t *memory = untouched_memory(64 * MIB);
    int before = count_mappings("");

    for (size_t at = MIB; at < 64 * MIB; at += MIB)
        register_buffer(side->domain, memory + at, 100, VIA_ACCESS_ALL);
    assert_in_range(count_mappings(""), 1, before + 20); /* the allocator may need some, but not one for each */
    assert_true(unheard_call(SYS_mremap, (long)memory, 64 * MIB, 128 * MIB, MREMAP_MAYMOVE, 0) > 0);
}

static void the_programs_userfaultfd_comes_first(struct side *side)
{
    struct uffdio_register wanted = {{(uintptr_t)untouched_memory(MIB), MIB}, UFFDIO_REGISTER_MODE_MISSING, 0};
    int fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);

    assert_int_equal(fd >= 0, has_userfaultfd());
    register_buffer(side->domain, (void *)(uintptr_t)wanted.range.start, MIB, 0);
    if (fd >= 0 && is_hooked()) {
        assert_ok(ioctl(fd, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}));
        assert_ok(ioctl(fd, UFFDIO_REGISTER, &wanted));
    }
    close(fd);
}

static void assert_heap_is_left_alone(struct side *side)
{
    /* Naming it would give this program a copy of its own. */
    const _Atomic uintptr_t *low_water = dlsym(RTLD_DEFAULT, "viaduct_private_heap_low_water");

    (void)side;
    assert_non_null(low_water);
    assert_int_equal(*low_water, 0);
}

/* With no NIC, nothing would lower the mark. Once the heap had shrunk below it, every free() would take the slow path.
 */
static void the_heap_is_followed_only_while_there_is_a_nic(struct side *side)
{
    side_open_nic(side);

    void *block = malloc(100);
    register_buffer(side->domain, block, 100, 0);
    in_child(side, assert_heap_is_left_alone, 0);
    side_close(side);
    assert_heap_is_left_alone(side);
    free(block);
}

const struct test registration_tests[] = {
    TEST(the_end_of_a_file_is_the_limit, ALONE),
    TEST(a_file_system_must_have_room, ALONE | BARE | NOT_UNDER_TSAN),
    TEST(one_bad_page_in_many_is_found, ALONE),
    TEST(a_mapping_stays_in_one_piece, ALONE | NOT_UNDER_TSAN),
    TEST(the_programs_userfaultfd_comes_first, ALONE),
    TEST(the_heap_is_followed_only_while_there_is_a_nic, ALONE | BARE | NOT_UNDER_TSAN),
    {0},
};
