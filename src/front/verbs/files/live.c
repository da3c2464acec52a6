/* A port's files show its current state. The tree is shared and never changes, so the descriptor that a program has
 * just got is swapped for one of a memory file. Going by the descriptor covers every way to the file: links, and
 * relative paths.
 */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../front.h"
#include "files.h"

enum { LINE_MAX_BYTES = 128 };

struct finder {
    struct visitor visitor;
    const char *path;
    bool is_unreadable;
    char line[LINE_MAX_BYTES];
};

static void find(struct visitor *visitor, enum entry_kind kind, const char *path, const char *text)
{
    struct finder *finder = CONTAINER_OF(visitor, struct finder, visitor);
    if (strcmp(path, finder->path))
        return;
    finder->is_unreadable = kind == ENTRY_UNREADABLE;
    snprintf(finder->line, sizeof finder->line, "%s\n", text);
}

static bool holds(int fd, const char *line)
{
    char found[LINE_MAX_BYTES] = "";
    return pread(fd, found, sizeof found - 1, 0) > 0 && !strcmp(found, line);
}

static int open_line(const char *line)
{
    int fd = memfd_create("viaduct-port", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || (pwrite(fd, line, strlen(line), 0) > 0 && !fchmod(fd, 0444) &&
                   !fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK)))
        return fd;
    fd_close(fd);
    return -1;
}

/* A namespace is a regular file to fstat(), and reading one gives EINVAL. */
static int open_unreadable(void)
{
    return open("/proc/self/ns/uts", O_RDONLY | O_CLOEXEC);
}

/* Not inline: its buffers must stay off the stack of all other calls. */
static __attribute__((noinline)) void refresh(int fd)
{
    char path[FILES_PATH_MAX];
    struct finder finder = {.visitor.visit = find,
                            .path = path_of_fd(fd, path, sizeof path) ? store_find_tail(path) : NULL};
    struct device_description description;
    struct via_port_counters counters = {0};
    int device = finder.path ? contents_find_port(finder.path) : -1;
    if (device < 0 || fcntl(fd, F_GETFL) & O_PATH || devices_describe((unsigned)device, &description))
        return;
    if (strstr(finder.path, "counters/"))
        port_counters_read(description.host_id, (unsigned)device, &counters);
    contents_list_port(&finder.visitor, (unsigned)device, &description, &counters);

    /* cp refuses a file that is not the one that it has looked at, so none is swapped in vain. */
    if (!*finder.line || (!finder.is_unreadable && holds(fd, finder.line)))
        return;
    int fresh = finder.is_unreadable ? open_unreadable() : open_line(finder.line);
    if (fresh >= 0)
        dup3(fresh, fd, fcntl(fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0);
    fd_close(fresh);
}

void live_refresh(int fd)
{
    struct stat status;
    int error = errno, cancel_state;
    if (!fstat(fd, &status) && S_ISREG(status.st_mode) && status.st_mtime == STAMP_TIME) {
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
        refresh(fd);
        pthread_setcancelstate(cancel_state, NULL);
    }
    errno = error;
}
