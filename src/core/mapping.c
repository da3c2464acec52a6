/* Whether a range of our memory is mapped, found without touching its pages. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "nic.h"

/* The start of Linux 6.11's struct procmap_query, which older headers lack. The kernel accepts any prefix. */
struct mapping_query {
    uint64_t size, flags, address;
    uint64_t start, end, rights;
};

enum { MAPPING_READABLE = 1, MAPPING_WRITABLE = 2, FULL_QUERY_BYTES = 104 };
#define PROCMAP_QUERY_REQUEST _IOC(_IOC_READ | _IOC_WRITE, 'f', 17, FULL_QUERY_BYTES)

static const char maps_path[] = "/proc/thread-self/maps";

int mapping_open(void)
{
    int fd = open(maps_path, O_RDONLY | O_CLOEXEC);

    return fd < 0 ? fail_to(-errno, "open /proc/self/maps") : fd;
}

/* Reads on to the mapping that holds query->address. */
static bool scan(FILE *maps, struct mapping_query *query)
{
    char *line = NULL;
    size_t capacity = 0;

    query->end = 0;
    while (query->end <= query->address && getline(&line, &capacity, maps) > 0) {
        char *cursor;
        query->start = strtoull(line, &cursor, 16);
        query->end = strtoull(cursor + 1, &cursor, 16);
        query->rights = (cursor[1] == 'r' ? MAPPING_READABLE : 0) | (cursor[2] == 'w' ? MAPPING_WRITABLE : 0);
    }
    free(line);
    return query->start <= query->address && query->address < query->end;
}

int mapping_find_gap(int maps_fd, uint64_t address, uint64_t length, bool writable, uint64_t *gap)
{
    union {
        struct mapping_query query;
        char as_the_request_says[FULL_QUERY_BYTES];
    } buffer = {0};
    struct mapping_query *query = &buffer.query;
    FILE *maps = NULL;
    int error = address + length < address ? -EFAULT : 0;

    for (uint64_t at = address; at < address + length && !error; at = query->end) {
        *query = (struct mapping_query){.size = sizeof *query, .address = at};
        bool mapped = !maps && !ioctl(maps_fd, PROCMAP_QUERY_REQUEST, &buffer);

        /* With "c", reading is no cancellation point: this runs in a program's poll too. */
        if (!mapped && !maps && errno != ENOENT && !(maps = fopen(maps_path, "rce")))
            return -errno;
        if (maps)
            mapped = scan(maps, query);
        if (maps && !mapped && !feof(maps) && query->end <= at)
            error = -errno;
        else if (!mapped || !(query->rights & (MAPPING_READABLE | MAPPING_WRITABLE)))
            error = -EFAULT;
        else if (writable && !(query->rights & MAPPING_WRITABLE))
            error = -EROFS;
        if (gap)
            *gap = at;
    }
    if (maps)
        (void)fclose(maps);
    return error;
}
