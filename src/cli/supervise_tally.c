/* The file in which a program's processes count their findings, their traffic and their faults. */
#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "environment.h"
#include "settings.h"
#include "supervise.h"
#include "text.h"
#include "viaduct/check.h"
#include "viaduct/fault.h"

enum { EXIT_FINDINGS = 66, EXIT_NO_TRAFFIC = 67 };

_Static_assert((int)VIA_FAULT_RULES_MAX <= VIA_TALLY_RULES, "every rule has a count");

static char *path;
static struct via_tally *tally, *outer; /* ours, and that of a `run` around us */
static bool needs_traffic;

/* Closes `fd`. NULL on failure. */
static struct via_tally *map_tally(int fd)
{
    void *mapping = lseek(fd, 0, SEEK_END) == sizeof *tally
                        ? mmap(NULL, sizeof *tally, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                        : MAP_FAILED;

    if (fd >= 0)
        close(fd);
    return mapping == MAP_FAILED ? NULL : mapping;
}

/* A `run` that is killed cannot remove its file, so the next one does. A maker locks its file before filling it, and
 * its mapping keeps the lock. */
static void remove_abandoned(const char *folder)
{
    DIR *listing = opendir(folder);

    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        struct stat file;

        if (fnmatch("viaduct-tally-??????", entry->d_name, 0) ||
            fstatat(dirfd(listing), entry->d_name, &file, AT_SYMLINK_NOFOLLOW) || !S_ISREG(file.st_mode) ||
            file.st_uid != geteuid() || file.st_size != sizeof *tally)
            continue;

        int fd = openat(dirfd(listing), entry->d_name, O_RDWR | O_NOFOLLOW | O_NONBLOCK);
        if (fd < 0)
            continue;
        if (!flock(fd, LOCK_EX | LOCK_NB))
            unlinkat(dirfd(listing), entry->d_name, 0);
        close(fd);
    }
    if (listing)
        closedir(listing);
}

/* A name, since descriptors do not get through launchers. */
void tally_open(bool requires_traffic)
{
    const char *wanted = getenv("TMPDIR"), *outer_path = getenv("VIADUCT_TALLY");
    const char *folder = wanted && *wanted == '/' ? wanted : P_tmpdir;

    outer = outer_path ? map_tally(open(outer_path, O_RDWR | O_NOCTTY)) : NULL;
    needs_traffic = requires_traffic;
    remove_abandoned(folder);

    struct via_tally first = {.awaits_traffic = requires_traffic || (outer && outer->awaits_traffic)};
    int fd = asprintf(&path, "%s/viaduct-tally-XXXXXX", folder) < 0 ? -1 : mkstemp(path);
    if (fd >= 0)
        flock(fd, LOCK_EX); /* where that fails, so does the attempt to remove it */
    if (fd < 0 || write(fd, &first, sizeof first) != sizeof first || !(tally = map_tally(fd))) {
        warn("cannot make a file in %s; set TMPDIR to another folder", printable(folder));
        if (fd >= 0)
            unlink(path);
        exit(EXIT_OWN_FAILURE);
    }
    set_variable("VIADUCT_TALLY", path);
}

bool tally_is_undecided(void)
{
    return !__atomic_load_n(&tally->findings, __ATOMIC_RELAXED) &&
           (environment_is_checking() || __atomic_load_n(&tally->awaits_traffic, __ATOMIC_RELAXED));
}

static void tell_of_faults(void)
{
    struct via_fault_info rules[VIA_FAULT_RULES_MAX];
    const char *text = getenv("VIADUCT_FAULTS");
    int count = !text || via_fault_set(text, 0) ? 0 : via_fault_query(rules, VIA_FAULT_RULES_MAX);

    for (int i = 0; i < count; i++) {
        uint64_t fired = tally->fired[i];

        if (outer && !setting_is_given("fault"))
            __atomic_fetch_add(&outer->fired[i], fired, __ATOMIC_RELAXED);
        else if (fired)
            warnx("fault %s fired %" PRIu64 " time%s", printable(rules[i].rule), fired, fired > 1 ? "s" : "");
        else
            warnx("fault %s never fired", printable(rules[i].rule));
    }
}

int tally_close(bool has_failed)
{
    uint64_t findings = tally->findings;
    bool lacks_traffic = needs_traffic && tally->awaits_traffic;

    unlink(path);
    tell_of_faults();
    if (outer)
        __atomic_fetch_add(&outer->findings, findings, __ATOMIC_RELAXED);
    if (outer && !tally->awaits_traffic)
        __atomic_store_n(&outer->awaits_traffic, 0, __ATOMIC_RELAXED);
    if (findings)
        warnx("the checker found %" PRIu64 " error%s", findings, findings > 1 ? "s" : "");
    /* We do not see a program read the poison, and what it then says rarely points here. */
    if (has_failed && !findings && tally->has_poisoned && !environment_is_quiet())
        warnx("if the program fails only under --check, it may read a receive buffer that is posted, and so is "
              "filled with 0xdb; --no-poison will tell");
    if (lacks_traffic)
        warnx("no RDMA request completed, though --require-traffic was given: did the tests skip?");
    return findings ? EXIT_FINDINGS : lacks_traffic ? EXIT_NO_TRAFFIC : 0;
}
