#include "tally.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

static struct via_tally *tally; /* a forked child keeps the mapping */
static char *tally_path;
static _Atomic(const char *) problem; /* why the file cannot be used, until that has been explained */

static void map_tally(void)
{
    const char *path = secure_getenv("VIADUCT_TALLY");
    struct stat file;
    int cancellable;

    if (!path || !*path || !(tally_path = strdup(path)))
        return;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable); /* our caller holds a NIC's lock */

    int fd = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY);
    bool fits = fd >= 0 && !fstat(fd, &file) && file.st_size >= (off_t)sizeof *tally;
    void *mapping = fits ? mmap(NULL, sizeof *tally, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) : MAP_FAILED;

    if (mapping == MAP_FAILED)
        problem = fd >= 0 && !fits ? "it is not a tally" : strerror(errno);
    else
        tally = mapping;
    if (fd >= 0)
        close(fd);
    pthread_setcancelstate(cancellable, NULL);
}

/* The explanation comes after pthread_once(), since it is counted in the tally, and so calls this again. */
static bool has_tally(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, map_tally);

    const char *reason = !tally && problem ? atomic_exchange(&problem, NULL) : NULL;
    if (reason)
        via_explain("what process %d finds and sends will not count, since it cannot use %s: %s", getpid(), tally_path,
                    reason);
    return tally;
}

bool tally_awaits_traffic(void)
{
    return has_tally() && __atomic_load_n(&tally->awaits_traffic, __ATOMIC_RELAXED);
}

void tally_count_finding(bool is_warning)
{
    if (has_tally())
        __atomic_fetch_add(is_warning ? &tally->warnings : &tally->findings, 1, __ATOMIC_RELAXED);
}

/* Writes only a change, so that the cache line stays shared. */
static void store(uint64_t *place, uint64_t value)
{
    if (__atomic_load_n(place, __ATOMIC_RELAXED) != value)
        __atomic_store_n(place, value, __ATOMIC_RELAXED);
}

void tally_note_liberty(enum via_liberty liberty)
{
    if (!has_tally())
        return;
    if (liberty != VIA_LIBERTY_UNDEFINED_FIELDS) /* which follows a failure */
        store(&tally->explanations, 0);
    if (__atomic_load_n(&tally->last_liberty, __ATOMIC_RELAXED) == liberty + 1U)
        return;
    __atomic_store_n(&tally->last_liberty, liberty + 1U, __ATOMIC_RELAXED);
    __atomic_fetch_or(&tally->liberties, 1U << liberty, __ATOMIC_RELAXED);
    if (liberty == VIA_LIBERTY_POISON)
        store(&tally->has_poisoned, 1);
}

void tally_count_unfinished(int change)
{
    if (has_tally())
        __atomic_fetch_add(&tally->unfinished, (uint64_t)change, __ATOMIC_RELAXED);
}

void tally_count_explanation(void)
{
    if (has_tally())
        __atomic_fetch_add(&tally->explanations, 1, __ATOMIC_RELAXED);
}

/* Takes the entry with this key, or else the oldest. Processes that race for one only garble a clue. */
__attribute__((no_sanitize("thread"))) void tally_set_clue(uint64_t key, const char *text)
{
    if (!has_tally())
        return;

    struct via_clue *place = tally->clues;
    uint64_t latest = 0;
    for (struct via_clue *clue = tally->clues; clue < tally->clues + VIA_TALLY_CLUES; clue++) {
        latest = clue->order > latest ? clue->order : latest;
        if (place->key != key && (clue->key == key || clue->order < place->order))
            place = clue;
    }
    if (!text && place->key != key)
        return;
    place->key = key;
    place->order = text ? latest + 1 : 0;
    for (size_t i = 0; text && i < sizeof place->text - 1 && (place->text[i] = text[i]); i++)
        continue;
}

off_t tally_add_pending_error(const char *text, const char *json)
{
    struct via_pending_error error = {1, (uint32_t)strlen(text), (uint32_t)strlen(json)};
    const struct iovec parts[] = {
        {&error, sizeof error}, {(void *)text, error.text_bytes}, {(void *)json, error.json_bytes}};
    int fd = has_tally() ? open(tally_path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;

    if (fd < 0)
        return 0;

    ssize_t length = writev(fd, parts, 3);
    off_t place = length > 0 ? lseek(fd, 0, SEEK_CUR) - length : 0;
    close(fd);
    return place;
}

void tally_set_pending(off_t place, bool stands)
{
    int fd = place ? open(tally_path, O_WRONLY | O_CLOEXEC) : -1;

    if (fd < 0)
        return;
    (void)!pwrite(fd, &(uint32_t){stands}, sizeof(uint32_t), place);
    close(fd);
}

void tally_note_traffic(void)
{
    if (has_tally())
        store(&tally->awaits_traffic, 0);
}

void tally_count_firing(size_t rule)
{
    if (has_tally() && rule < VIA_TALLY_RULES)
        __atomic_fetch_add(&tally->fired[rule], 1, __ATOMIC_RELAXED);
}
