/* Since Linux 6.11, an ioctl describes one mapping. Before that there is only the text of /proc/self/maps, which takes
 * the kernel milliseconds to write in a large process. So there we probe with madvise(), msync() and mremap(). */
#include "mapping.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/fd.h"

struct mapping {
    struct range range;
    bool is_accessible, is_writable, is_shared;
    bool may_be_private; /* although it seems to be shared */
    bool has_end;        /* it is of a file, which may be shorter than it */
    bool may_lack_space; /* and whose file system may be full */
};

/* Linux's struct procmap_query, which older headers lack. */
struct procmap_query {
    uint64_t size, flags, address;
    uint64_t start, end, rights, page_size, offset, inode;
    uint32_t device_major, device_minor;
    uint64_t names[3];
};

enum { QUERY_READABLE = 1, QUERY_WRITABLE = 2, QUERY_SHARED = 8, PAGEMAP_FILE_BIT = 61 };
#define PROCMAP_QUERY_REQUEST _IOWR('f', 17, struct procmap_query)

static const char maps_path[] = "/proc/thread-self/maps";
static int proc_fd = -1; /* that file if it takes queries, or else pagemap */
static bool takes_queries, can_populate;
static dev_t unlimited_device; /* of memory files and of shared anonymous memory */

static uint64_t page_bytes(void)
{
    return (uint64_t)getpagesize();
}

/* ---- Since Linux 6.11 ---- */

static struct mapping query(uint64_t address)
{
    struct procmap_query answer = {.size = sizeof answer, .address = address};

    if (RAW_SYSCALL(ioctl, fd_if_ours(proc_fd), PROCMAP_QUERY_REQUEST, &answer))
        return (struct mapping){0};
    return (struct mapping){.range = {answer.start, answer.end},
                            .is_accessible = answer.rights & (QUERY_READABLE | QUERY_WRITABLE),
                            .is_writable = answer.rights & QUERY_WRITABLE,
                            .is_shared = answer.rights & QUERY_SHARED,
                            .has_end = answer.inode,
                            .may_lack_space = answer.rights & QUERY_SHARED &&
                                              makedev(answer.device_major, answer.device_minor) != unlimited_device};
}

/* ---- Since Linux 5.14 ---- */

static long populate(uint64_t start, uint64_t end, int advice)
{
    return RAW_SYSCALL(madvise, start, end - start, advice);
}

static bool is_mapped(uint64_t page)
{
    return !RAW_SYSCALL(msync, page, page_bytes(), MS_ASYNC);
}

/* Asks mremap() to grow the range in place. That fails with EFAULT if it spans mappings, and otherwise for want of
 * room, since we ask only where the next page is mapped. So a last page that has a gap after it is not checked. Huge
 * pages and devices never grow, and look like a mapping for each page. */
static bool is_one_mapping(uint64_t start, uint64_t end)
{
    if (!is_mapped(end) && !is_mapped(end -= page_bytes()))
        return false;

    long result = start == end ? -ENOMEM : RAW_SYSCALL(mremap, start, end - start, end - start + page_bytes(), 0);
    return result == -ENOMEM || result == -EAGAIN;
}

/* Moves one end of a range of whole pages outwards, by up to `most` bytes, for as long as it stays one mapping. */
static struct range widen(struct range range, bool upwards, uint64_t most)
{
    bool is_growing = true;

    for (uint64_t step = page_bytes(); step >= page_bytes(); step = is_growing ? 2 * step : step / 2) {
        struct range wider = {range.start - (upwards ? 0 : step), range.end + (upwards ? step : 0)};

        if (step <= most && is_one_mapping(wider.start, wider.end)) {
            range = wider;
            most -= step;
        } else {
            is_growing = false;
        }
    }
    return range;
}

static bool is_file_page(uint64_t page)
{
    uint64_t entry = 0;

    RAW_SYSCALL(pread64, fd_if_ours(proc_fd), &entry, sizeof entry, page / page_bytes() * sizeof entry);
    return entry >> PAGEMAP_FILE_BIT & 1;
}

/* Describes the start of a range of whole pages, by faulting in the first and the last page of that mapping. */
static struct mapping probe(struct range range, bool writable)
{
    struct mapping mapping = {.range = range};
    uint64_t page = page_bytes();

    if (range.end - range.start > page && !is_one_mapping(range.start, range.end))
        mapping.range = widen((struct range){range.start, range.start + page}, true, range.end - range.start - page);
    /* Huge pages or a device, most likely: asking for all at once is then both exact and quick. */
    bool is_fixed = mapping.range.end - range.start == page && !is_one_mapping(range.start, range.start + page);
    if (is_fixed)
        mapping.range = range;

    int advice = writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
    uint64_t last = mapping.range.end - page;
    long error = populate(range.start, is_fixed ? range.end : range.start + page, advice);
    if (!error && last != range.start)
        error = populate(last, last + page, advice);
    mapping.is_writable = !error || error == -EFAULT; /* which the check of its backing finds again */
    mapping.is_accessible =
        mapping.is_writable || (writable && !populate(range.start, range.start + page, MADV_POPULATE_READ));
    mapping.may_lack_space = mapping.is_shared = error == -EFAULT || is_file_page(range.start);
    mapping.may_be_private = !writable; /* only writing gives a private mapping of a file pages of its own */
    return mapping;
}

/* ---- Before that ---- */

static struct mapping scan(uint64_t address)
{
    FILE *maps = fopen(maps_path, "rce"); /* "c": no cancellation point */
    struct mapping mapping = {0};
    char *line = NULL, *cursor;
    size_t capacity = 0;

    while (maps && mapping.range.end <= address && getline(&line, &capacity, maps) > 0) {
        mapping.range.start = strtoull(line, &cursor, 16);
        mapping.range.end = strtoull(cursor + 1, &cursor, 16);
        mapping.is_writable = cursor[2] == 'w';
        mapping.is_accessible = mapping.is_writable || cursor[1] == 'r';
        mapping.is_shared = cursor[4] == 's';
    }
    free(line);
    if (maps)
        (void)fclose(maps);
    mapping.is_accessible &= mapping.range.start <= address && address < mapping.range.end;
    return mapping;
}

/* ---- Any kernel ---- */

static dev_t find_unlimited_device(void)
{
    int fd = memfd_create("viaduct", MFD_CLOEXEC);
    struct stat file = {0};

    fstat(fd, &file);
    fd_close(fd);
    return file.st_dev;
}

int mappings_open(void)
{
    if (fd_if_ours(proc_fd) >= 0)
        return 0;
    if ((proc_fd = fd_keep(open(maps_path, O_RDONLY | O_CLOEXEC))) < 0)
        return -errno;
    can_populate = !populate(page_down((uintptr_t)&proc_fd), page_down((uintptr_t)&proc_fd), MADV_POPULATE_READ);
    takes_queries = query((uintptr_t)&proc_fd).is_accessible;
    if (takes_queries) {
        unlimited_device = find_unlimited_device();
        return 0;
    }
    /* A process that has changed its user may not open this. All its memory then counts as private. */
    fd_close(proc_fd);
    proc_fd = fd_keep(open("/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC));
    return 0;
}

void mappings_close(void)
{
    fd_close(proc_fd);
    proc_fd = -1;
}

static bool is_backed(const struct mapping *mapping, struct range pages)
{
    uint64_t start = mapping->may_lack_space ? pages.start : pages.end - page_bytes();

    return !(mapping->has_end || mapping->may_lack_space) || populate(start, pages.end, MADV_POPULATE_READ) != -EFAULT;
}

struct mapping_verdict mappings_check(struct range range, bool writable)
{
    struct mapping_verdict verdict = {.address = range.start};
    struct range pages = {page_down(range.start), page_up(range.end)};

    if (range.start == range.end)
        return verdict;
    if (pages.end <= pages.start)
        verdict.fault = MAPPING_MISSING;
    while (pages.start < pages.end && !verdict.fault) {
        struct mapping mapping = takes_queries  ? query(pages.start)
                                 : can_populate ? probe(pages, writable)
                                                : scan(pages.start);

        verdict.address = greatest(range.start, pages.start);
        verdict.sharing |= mapping.is_shared ? HAS_SHARED_PAGES : HAS_PRIVATE_PAGES;
        verdict.sharing |= mapping.may_be_private ? HAS_PRIVATE_PAGES : 0;
        if (!mapping.is_accessible)
            verdict.fault = MAPPING_MISSING;
        else if (writable && !mapping.is_writable)
            verdict.fault = MAPPING_READ_ONLY;
        else if (!is_backed(&mapping, range_common(pages, mapping.range)))
            verdict.fault = MAPPING_UNBACKED;
        pages.start = mapping.range.end;
    }
    return verdict;
}

struct range mappings_around(struct range range)
{
    struct range first = {page_down(range.start), page_down(range.start) + page_bytes()};
    struct range last = {page_up(range.end) - page_bytes(), page_up(range.end)};

    if (!takes_queries)
        return (struct range){widen(first, false, first.start).start, widen(last, true, -last.end).end};

    struct mapping lowest = query(first.start), highest = lowest.range.end >= last.end ? lowest : query(last.start);
    return (struct range){lowest.range.end ? lowest.range.start : first.start, greatest(highest.range.end, last.end)};
}
