#include "tally.h"

#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "environment.h"
#include "settings.h"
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
    void *mapping = lseek(fd, 0, SEEK_END) >= (off_t)sizeof *tally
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
            file.st_uid != geteuid() || file.st_size < (off_t)sizeof *tally)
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

/* The file has a name, since launchers such as mpirun do not pass descriptors on. */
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

static void print_faults(void)
{
    struct via_fault_info rules[VIA_FAULT_RULES_MAX];
    const char *text = getenv("VIADUCT_FAULTS");
    int count = !text || via_fault_set(text, 0) ? 0 : via_fault_query(rules, VIA_FAULT_RULES_MAX);

    for (int i = 0; i < count; i++) {
        uint64_t fired = tally->fired[i];

        if (outer && !setting_is_given(SETTING_FAULT))
            __atomic_fetch_add(&outer->fired[i], fired, __ATOMIC_RELAXED);
        else if (fired)
            warnx("fault %s fired %" PRIu64 " time%s", printable(rules[i].rule), fired, fired > 1 ? "s" : "");
        else
            warnx("fault %s never fired", printable(rules[i].rule));
    }
}

static void copy_part(FILE *from, uint32_t length, FILE *to)
{
    for (int byte; length-- && (byte = getc(from)) != EOF;)
        if (to)
            putc(byte == '\n' || (byte >= ' ' && byte <= '~') ? byte : '?', to);
}

/* Those of processes that were killed, or left by _exit(). Returns how many. */
static uint64_t print_pending_errors(void)
{
    const char *report_path = getenv("VIADUCT_REPORT");
    FILE *file = fopen(path, "re"), *report = report_path && *report_path ? fopen(report_path, "ae") : NULL;
    struct via_pending_error error;
    uint64_t count = 0;

    for (bool is_read = file && !fseek(file, sizeof *tally, SEEK_SET);
         is_read && fread(&error, sizeof error, 1, file);) {
        count += !!error.stands;
        copy_part(file, error.text_bytes, error.stands ? stderr : NULL);
        copy_part(file, error.json_bytes, error.stands ? report : NULL);
    }
    if (file)
        fclose(file);
    if (report)
        fclose(report);
    return count;
}

/* A shell passes a signal on as 128 and its number. */
static bool was_ended_from_outside(int status)
{
    int number = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status) - 128;

    return number == SIGKILL || number == SIGTERM || number == SIGINT || number == SIGHUP || number == SIGQUIT ||
           number == SIGPIPE;
}

static int earlier_clue_first(const void *left, const void *right)
{
    const struct via_clue *one = left, *other = right;

    return (one->order > other->order) - (one->order < other->order);
}

static void print_clues(void)
{
    struct via_clue clues[VIA_TALLY_CLUES];

    memcpy(clues, tally->clues, sizeof clues);
    qsort(clues, VIA_TALLY_CLUES, sizeof *clues, earlier_clue_first);
    for (struct via_clue *clue = clues; clue < clues + VIA_TALLY_CLUES; clue++) {
        clue->text[sizeof clue->text - 1] = '\0';
        if (clue->order)
            warnx("clue from %s", printable(clue->text));
    }
}

/* A liberty may be why the program failed, and the program's own message will not say so. */
static void print_last_liberty(int status)
{
    const struct via_liberty_info *last = via_liberty_describe((enum via_liberty)(tally->last_liberty - 1)), *each;
    char others[256] = "", *end = others;

    /* A failure that was explained has its cause, though the program may then have read the undefined fields. */
    bool may_have_misread =
        tally->last_liberty - 1 == VIA_LIBERTY_UNDEFINED_FIELDS && (WIFSIGNALED(status) || !getenv("VIADUCT_FAULTS"));
    if (!last || was_ended_from_outside(status) || (tally->explanations && !may_have_misread))
        return;
    for (unsigned i = 0; (each = via_liberty_describe(i)); i++)
        if (each != last && tally->liberties >> i & 1)
            end = stpcpy(stpcpy(end, end == others ? "; if that does not help, try " : ", "), each->name);
    if (end != others)
        stpcpy(end, " or all");
    warnx(
        "if the program fails only under --check, it relies on what no card promises. The last liberty taken was that "
        "%s, which '--no-liberty %s' turns off%s",
        last->effect, last->name, others);
}

static void pass_to_outer(uint64_t errors)
{
    __atomic_fetch_add(&outer->findings, errors, __ATOMIC_RELAXED);
    __atomic_fetch_add(&outer->warnings, tally->warnings, __ATOMIC_RELAXED);
    if (!tally->awaits_traffic)
        __atomic_store_n(&outer->awaits_traffic, 0, __ATOMIC_RELAXED);
}

int tally_close(int status)
{
    uint64_t errors = tally->findings + print_pending_errors();
    uint64_t warnings = environment_is_strict() ? tally->warnings : 0;
    bool lacks_traffic = needs_traffic && tally->awaits_traffic;

    unlink(path);
    print_faults();
    if (outer)
        pass_to_outer(errors);
    if (errors)
        warnx("the checker found %" PRIu64 " error%s", errors, errors > 1 ? "s" : "");
    if (warnings)
        warnx("the checker gave %" PRIu64 " warning%s, which --strict does not allow", warnings,
              warnings > 1 ? "s" : "");
    if (!errors && status && tally->unfinished && !environment_is_quiet()) {
        print_clues();
        print_last_liberty(status);
    }
    if (lacks_traffic)
        warnx("no RDMA request completed successfully, though --require-traffic was given%s",
              status ? "" : ": did the tests skip?");
    return errors || warnings ? EXIT_FINDINGS : lacks_traffic ? EXIT_NO_TRAFFIC : 0;
}
