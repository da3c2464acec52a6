/* libibverbs' helpers for reading files under /sys. It exports them, but no installed header declares them. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "front.h"

const char *ibv_get_sysfs_path(void);
int ibv_read_sysfs_file(const char *directory, const char *file, char *text, size_t size);

EXPORT const char *ibv_get_sysfs_path(void)
{
    return "/sys";
}

/* Returns the length of the text without its last newline, or -1. */
EXPORT int ibv_read_sysfs_file(const char *directory, const char *file, char *text, size_t size)
{
    char *path;
    if (asprintf(&path, "%s/%s", directory, file) < 0)
        return -1;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    free(path);
    if (fd < 0)
        return -1;
    ssize_t length = read(fd, text, size);
    close(fd);
    if (length < 0)
        return -1;
    if (length && text[length - 1] == '\n')
        length--;
    if ((size_t)length == size)
        return verbs_minus_one(via_fail(-EOVERFLOW, "the file does not fit %zu bytes", size));
    text[length] = '\0';
    return (int)length;
}
