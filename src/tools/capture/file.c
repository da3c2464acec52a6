/* The pcapng file. Writers take no lock, since one that is stopped would hold up the rest: each appends whole blocks
 * with one call. That can still be cut short, by a kill or a full disk, and then the next writer mends the file. */
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "capture.h"

enum {
    BLOCK_SECTION = 0x0a0d0d0a,
    BLOCK_INTERFACE = 1,
    BLOCK_PACKET = 6,
    BYTE_ORDER_MARK = 0x1a2b3c4d,
    LINK_TYPE_ETHERNET = 1,
    OPTION_COMMENT = 1,
    OPTION_RESOLUTION = 9,
    COMMENT_MAX = 128,
    SECTOR_BYTES = 512, /* the kernel cuts a write short only at a multiple of this */
    OPEN_FLAGS = O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC,
    PRIVATE = S_IRUSR | S_IWUSR,
};
#define BLOCK_FILLER UINT32_C(0x80000000) /* for local use, so readers skip it */

/* Every block starts so, and ends with its length again. */
struct block_head {
    uint32_t type, length;
};

struct packet_head {
    struct block_head block;
    uint32_t interface, time_high, time_low, captured_length, length;
};

// clang-format off
static const uint32_t preamble[] = {
    BLOCK_SECTION, 28, BYTE_ORDER_MARK, 1 /* version */, UINT32_MAX, UINT32_MAX /* length unknown */, 28,
    BLOCK_INTERFACE, 32, LINK_TYPE_ETHERNET, 0, OPTION_RESOLUTION | 1 << 16, 9 /* digits */, 0, 32,
};
// clang-format on

static int refuse(int error, const char *path, const char *reason)
{
    return via_fail(error, "cannot capture to %s: %s", path, reason ? reason : strerror(-error));
}

/* Returns a descriptor, or -errno unless it is a plain file of this user with one name. */
static int open_own(const char *path, struct stat *status)
{
    int fd = fd_keep(open(path, OPEN_FLAGS, PRIVATE));

    if (fd < 0)
        return refuse(-errno, path, errno == ELOOP ? "it is a symbolic link" : NULL);

    const char *reason = fstat(fd, status) || !S_ISREG(status->st_mode) ? "it is not a plain file"
                         : status->st_uid != geteuid()                  ? "it is another user's"
                         : status->st_nlink > 1                         ? "it has another name too"
                                                                        : NULL;
    if (!reason)
        return fd;
    fd_close(fd);
    return refuse(-EPERM, path, reason);
}

/* As in `viaduct run --capture ./server 7000`, where FILE was forgotten. */
static bool is_program(int fd, const struct stat *status)
{
    uint32_t type;

    return status->st_mode & S_IXUSR && pread(fd, &type, sizeof type, 0) == sizeof type && type != BLOCK_SECTION;
}

int capture_file_start(const char *path)
{
    struct stat status = {0};
    int fd = open_own(path, &status), error = 0;

    if (fd < 0)
        return fd;
    if (is_program(fd, &status)) {
        error = refuse(-EEXIST, path, "it is a program");
    } else if (!fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK, .l_start = CAPTURE_LOCK_USERS, .l_len = 1})) {
        /* Whoever could read it may still have it open. */
        if (status.st_mode & (S_IRWXG | S_IRWXO) && !unlink(path)) {
            fd_close(fd);
            fd = open_own(path, &status);
        }
        if (fd < 0)
            return fd;
        error = fchmod(fd, PRIVATE) || ftruncate(fd, 0) ? refuse(-errno, path, NULL) : 0;
    }
    fd_close(fd);
    return error;
}

/* As pwritev2(), but a limit on the size of files gives only an error, and no signal. */
static ssize_t write_without_signal(int fd, const void *bytes, size_t length, off_t offset, int flags)
{
    struct iovec piece = {(void *)bytes, length};
    struct rlimit limit;
    sigset_t too_big, before;

    if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur == RLIM_INFINITY)
        return pwritev2(fd, &piece, 1, offset, flags);
    sigemptyset(&too_big);
    sigaddset(&too_big, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &too_big, &before);

    ssize_t written = pwritev2(fd, &piece, 1, offset, flags);
    int error = errno;
    if (written < 0 && error == EFBIG)
        sigtimedwait(&too_big, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = error;
    return written;
}

static void give_up(struct capture_file *file, const char *reason)
{
    file->has_failed = true;
    via_explain("the capture ends here, because its file cannot be written: %s", reason);
}

int capture_file_open(struct capture_file *file, const char *path)
{
    struct stat status;
    uint8_t found[sizeof preamble];
    int fd = open_own(path, &status);

    if (fd < 0)
        return fd;
    fcntl(fd, F_OFD_SETLKW, &(struct flock){.l_type = F_RDLCK, .l_start = CAPTURE_LOCK_USERS, .l_len = 1});

    ssize_t length = pread(fd, found, sizeof found, 0);
    int error = 0;
    if (length > 0 && memcmp(found, preamble, (size_t)length) != 0)
        error = refuse(-EEXIST, path, "it holds something other than a capture of Viaduct's");
    else if (length < 0 || fchmod(fd, PRIVATE))
        error = refuse(-errno, path, NULL);
    if (error) {
        fd_close(fd);
        return error;
    }
    file->fd = fd;
    file->whole_until = sizeof preamble;
    /* NICs that start together all write the same bytes. */
    if (length != sizeof preamble && write_without_signal(fd, preamble, sizeof preamble, 0, 0) != sizeof preamble)
        give_up(file, "there is no room for it");
    return 0;
}

/* Where a block starts that was cut off at `offset`; or else `offset`. */
static off_t find_torn_block(const struct capture_file *file, off_t offset)
{
    struct block_head head;

    if (offset % SECTOR_BYTES)
        return offset;
    for (off_t at = file->whole_until; at < offset; at += head.length) {
        if (pread(file->fd, &head, sizeof head, at) != sizeof head || head.length < sizeof head)
            break;
        if (at + head.length > offset || at + (off_t)sizeof head > offset)
            return at;
    }
    return offset;
}

/* Returns false if it must be tried again. */
static bool append(struct capture_file *file)
{
    ssize_t written = write_without_signal(file->fd, file->batch, file->used, -1, RWF_APPEND);
    int error = written < 0 ? errno : ENOSPC;
    off_t end = lseek(file->fd, 0, SEEK_CUR), start = end - written;
    off_t torn = written > 0 ? find_torn_block(file, start) : start;

    if (written != (ssize_t)file->used) {
        if (written > 0 && lseek(file->fd, 0, SEEK_END) == end && ftruncate(file->fd, torn))
            error = errno;
        give_up(file, error == ENOSPC ? "there is no more room for it" : strerror(error));
        return true;
    }
    file->whole_until = end;
    if (torn == start)
        return true;

    /* Our blocks would be read as the rest of the torn one. So they all become one block that is skipped. */
    struct block_head filler = {BLOCK_FILLER, (uint32_t)(end - torn)};
    write_without_signal(file->fd, &filler.length, sizeof filler.length, end - (off_t)sizeof filler.length, 0);
    write_without_signal(file->fd, &filler, sizeof filler, torn, 0);
    return false;
}

void capture_file_flush(struct capture_file *file)
{
    while (file->used && !file->has_failed && !append(file))
        continue;
    file->used = 0;
}

uint8_t *capture_file_reserve(struct capture_file *file)
{
    if (file->used + sizeof(struct packet_head) + ROCE_PACKET_MAX + 2 * (size_t)COMMENT_MAX > sizeof file->batch)
        capture_file_flush(file);
    return file->batch + file->used + sizeof(struct packet_head);
}

static uint8_t *put_word(uint8_t *at, uint32_t word)
{
    return mempcpy(at, &word, sizeof word);
}

static uint8_t *pad(uint8_t *start, size_t length)
{
    put_word(start + length, 0);
    return start + (length + 3) / 4 * 4;
}

void capture_file_add(struct capture_file *file, size_t length, const char *comment)
{
    uint8_t *start = file->batch + file->used, *at = pad(start + sizeof(struct packet_head), length);
    uint64_t now_ns = read_clock_ns(CLOCK_REALTIME);

    if (comment) {
        size_t comment_length = strnlen(comment, COMMENT_MAX);

        at = put_word(at, OPTION_COMMENT | (uint32_t)comment_length << 16);
        at = put_word(pad(memcpy(at, comment, comment_length), comment_length), 0);
    }

    struct packet_head head = {.block = {BLOCK_PACKET, (uint32_t)((size_t)(at - start) + sizeof head.block.length)},
                               .time_high = (uint32_t)(now_ns >> 32),
                               .time_low = (uint32_t)now_ns,
                               .captured_length = (uint32_t)length,
                               .length = (uint32_t)length};
    memcpy(start, &head, sizeof head);
    put_word(at, head.block.length);
    file->used += head.block.length;
}
