#include "xrc_table.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "front.h"

#define PREFIX "xrc-"

/* The bytes that are locked: by whoever changes the table, by each that has it open, and by each holder of a place. */
enum { MUTEX_BYTE, USERS_BYTE, FIRST_PLACE_BYTE };
enum { TABLE_BYTES = VIA_SHARED_QPS * sizeof(struct via_shared_qp) };

static int set_lock(int fd, int command, short type, off_t byte)
{
    struct flock lock = {type, SEEK_SET, byte, 1, 0};
    long result;
    do
        result = RAW_SYSCALL(fcntl, fd_if_ours(fd), command, &lock);
    while (result == -EINTR);
    return (int)result;
}

/* Also if the kernel will not say. */
static bool is_locked_by_others(int fd, off_t byte)
{
    struct flock lock = {F_WRLCK, SEEK_SET, byte, 1, 0};
    return fcntl(fd_if_ours(fd), F_OFD_GETLK, &lock) || lock.l_type != F_UNLCK;
}

static bool has_name(int fd)
{
    struct stat status;
    return !fstat(fd, &status) && status.st_nlink;
}

/* With its blocks allocated, a full disk cannot make an access to the table fault. */
static int make_room(int fd, uint32_t places)
{
    struct rlimit limit;
    size_t bytes = least(places, VIA_SHARED_QPS) * sizeof(struct via_shared_qp);
    /* Beyond its limit on file sizes, the program would get SIGXFSZ. */
    return !getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < bytes
               ? -EFBIG
               : -posix_fallocate(fd_if_ours(fd), 0, (off_t)bytes);
}

/* Removes the tables that processes have left behind. */
static void prune(const char *store)
{
    DIR *directory = WITH_FDS_HELD(opendir(store));
    for (struct dirent *entry; directory && (entry = readdir(directory));) {
        int fd = strncmp(entry->d_name, PREFIX, strlen(PREFIX)) != 0
                     ? -1
                     : fd_keep(openat(dirfd(directory), entry->d_name, O_RDWR | O_NOFOLLOW | O_CLOEXEC));
        if (fd >= 0 && !set_lock(fd, F_OFD_SETLK, F_WRLCK, MUTEX_BYTE) && has_name(fd) &&
            !is_locked_by_others(fd, USERS_BYTE))
            unlinkat(dirfd(directory), entry->d_name, 0);
        fd_close(fd);
    }
    if (directory)
        closedir(directory);
}

/* Returns with MUTEX_BYTE locked. Its previous holder may have removed the file. */
static int open_named(struct xrc_table *table, uint64_t device_id, const struct stat *file)
{
    char store[FILES_PATH_MAX];
    if (!store_find_common(store))
        return -EACCES;
    prune(store);
    snprintf(table->path, sizeof table->path, "%.*s/" PREFIX "%016" PRIx64 "-%jx-%jx", FILES_PATH_MAX / 2, store,
             device_id, (uintmax_t)file->st_dev, (uintmax_t)file->st_ino);
    for (;;) {
        table->fd = fd_keep(open(table->path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
        int error =
            table->fd < 0 || fchmod(table->fd, 0600) ? -errno : set_lock(table->fd, F_OFD_SETLKW, F_WRLCK, MUTEX_BYTE);
        if (error || has_name(table->fd))
            return error;
        fd_close(table->fd);
    }
}

static int map(struct xrc_table *table, bool is_new)
{
    int error = is_new && ftruncate(table->fd, 0) ? -errno : make_room(table->fd, 1);
    if (error || (error = set_lock(table->fd, F_OFD_SETLK, F_RDLCK, USERS_BYTE)))
        return error;
    void *places = mmap(NULL, TABLE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, table->fd, 0);
    if (places == MAP_FAILED)
        return -errno;
    table->places = places;
    /* A child's mapping would keep our locks. */
    return madvise(places, TABLE_BYTES, MADV_DONTFORK) ? -errno : 0;
}

static int open_table(struct xrc_table *table, uint64_t device_id, const struct stat *file, int flags)
{
    int error = file ? open_named(table, device_id, file)
                : (table->fd = fd_keep(memfd_create("viaduct-xrc", MFD_CLOEXEC))) < 0 ? -errno
                                                                                      : 0;
    bool exists = !error && is_locked_by_others(table->fd, USERS_BYTE);
    if (exists && flags & O_EXCL)
        return via_fail(-EINVAL, "the file has a domain already, and O_EXCL was given");
    if (!error && !exists && file && !(flags & O_CREAT))
        return -EAGAIN; /* the kernel's choices, both */
    if (error || (error = map(table, !exists)))
        return via_fail(error, "cannot make the XRC domain's table in /dev/shm or /tmp: %s", strerror(-error));
    return set_lock(table->fd, F_OFD_SETLK, F_UNLCK, MUTEX_BYTE);
}

int xrc_table_open(struct xrc_table *table, uint64_t device_id, const struct stat *file, int flags)
{
    int cancel_state;
    *table = (struct xrc_table){.fd = -1, .mutex = PTHREAD_MUTEX_INITIALIZER};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    int error = open_table(table, device_id, file, flags);
    pthread_setcancelstate(cancel_state, NULL);
    if (error)
        xrc_table_close(table);
    return error;
}

void xrc_table_close(struct xrc_table *table)
{
    if (table->places)
        munmap(table->places, TABLE_BYTES);
    if (*table->path && !set_lock(table->fd, F_OFD_SETLKW, F_WRLCK, MUTEX_BYTE) && has_name(table->fd) &&
        !is_locked_by_others(table->fd, USERS_BYTE))
        unlink(table->path);
    /* All at once, and though a child that is yet to exec has the descriptor too. */
    RAW_SYSCALL(fcntl, fd_if_ours(table->fd), F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
    fd_close(table->fd);
}

int xrc_table_lock(struct xrc_table *table)
{
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&table->mutex);
    set_lock(table->fd, F_OFD_SETLKW, F_WRLCK, MUTEX_BYTE);
    return cancel_state;
}

void xrc_table_unlock(struct xrc_table *table, int cancel_state)
{
    set_lock(table->fd, F_OFD_SETLK, F_UNLCK, MUTEX_BYTE);
    pthread_mutex_unlock(&table->mutex);
    pthread_setcancelstate(cancel_state, NULL);
}

int xrc_table_hold(struct xrc_table *table, uint32_t place)
{
    int error = make_room(table->fd, place + 2);
    if (error || (error = set_lock(table->fd, F_OFD_SETLK, F_RDLCK, FIRST_PLACE_BYTE + place)))
        return via_fail(-ENOMEM, "cannot enter a queue pair in the XRC domain's table: %s", strerror(-error));
    return 0;
}

void xrc_table_release(struct xrc_table *table, uint32_t place)
{
    set_lock(table->fd, F_OFD_SETLK, F_UNLCK, FIRST_PLACE_BYTE + place);
}

bool xrc_table_is_held_by_others(const struct xrc_table *table, uint32_t place)
{
    return is_locked_by_others(table->fd, FIRST_PLACE_BYTE + place);
}
