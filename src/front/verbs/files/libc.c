/* libc's functions that look a path up. Each redirects it, and goes on to the next definition of its own name, so that
 * sanitizers and other preloaded libraries still see the call. libc's calls to itself do not come through here. */
#include "hooks/hooks.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "../front.h"
#include "files.h"

#define REDIRECT_AT(directory, path) path_redirect(directory, path, &(struct redirection){0})
#define REDIRECT(path) REDIRECT_AT(AT_FDCWD, path)

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved ones */

/* ---- Opening ---- */

/* Root could otherwise change a tree that other processes share. */
static bool refuses(const struct redirection *redirection, bool writes)
{
    if (redirection->is_read_only && writes)
        errno = EACCES;
    return redirection->is_read_only && writes;
}

static int opened(const struct redirection *redirection, int fd)
{
    if (redirection->may_be_in_tree && fd >= 0)
        live_refresh(fd);
    return fd;
}

static FILE *opened_stream(const struct redirection *redirection, FILE *stream)
{
    if (redirection->may_be_in_tree && stream)
        live_refresh(fileno(stream));
    return stream;
}

static bool flags_write(int flags)
{
    return flags & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC);
}

static bool mode_writes(const char *mode)
{
    return *mode != 'r' || strchr(mode, '+');
}

static bool needs_mode(int flags)
{
    return flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
}

EXPORT int open(const char *path, int flags, ...)
{
    struct redirection redirection;
    va_list rest;
    va_start(rest, flags);
    mode_t mode = needs_mode(flags) ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    path = path_redirect(AT_FDCWD, path, &redirection);
    return refuses(&redirection, flags_write(flags)) ? -1 : opened(&redirection, NEXT(open)(path, flags, mode));
}
ALIAS(open64, open);

EXPORT int openat(int directory, const char *path, int flags, ...)
{
    struct redirection redirection;
    va_list rest;
    va_start(rest, flags);
    mode_t mode = needs_mode(flags) ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    path = path_redirect(directory, path, &redirection);
    return refuses(&redirection, flags_write(flags)) ? -1
                                                     : opened(&redirection, NEXT(openat)(directory, path, flags, mode));
}
ALIAS(openat64, openat);

EXPORT FILE *fopen(const char *path, const char *mode)
{
    struct redirection redirection;
    path = path_redirect(AT_FDCWD, path, &redirection);
    return refuses(&redirection, mode_writes(mode)) ? NULL : opened_stream(&redirection, NEXT(fopen)(path, mode));
}
ALIAS(fopen64, fopen);

EXPORT FILE *freopen(const char *path, const char *mode, FILE *stream)
{
    struct redirection redirection;
    path = path_redirect(AT_FDCWD, path, &redirection);
    return refuses(&redirection, mode_writes(mode)) ? NULL
                                                    : opened_stream(&redirection, NEXT(freopen)(path, mode, stream));
}
ALIAS(freopen64, freopen);

/* ---- Asking ---- */

/* Before 2.33, glibc has only these. Our systems have one layout of struct stat. */
int __xstat(int layout, const char *path, struct stat *status);
int __lxstat(int layout, const char *path, struct stat *status);
int __fxstatat(int layout, int directory, const char *path, struct stat *status, int flags);

static int older_stat(const char *path, struct stat *status)
{
    return NEXT(__xstat)(0, path, status);
}

static int older_lstat(const char *path, struct stat *status)
{
    return NEXT(__lxstat)(0, path, status);
}

static int older_fstatat(int directory, const char *path, struct stat *status, int flags)
{
    return NEXT(__fxstatat)(0, directory, path, status, flags);
}

EXPORT int stat(const char *path, struct stat *status)
{
    return NEXT_SINCE("2.33", stat, older_stat)(REDIRECT(path), status);
}
ALIAS(stat64, stat);

EXPORT int lstat(const char *path, struct stat *status)
{
    return NEXT_SINCE("2.33", lstat, older_lstat)(REDIRECT(path), status);
}
ALIAS(lstat64, lstat);

EXPORT int fstatat(int directory, const char *path, struct stat *status, int flags)
{
    return NEXT_SINCE("2.33", fstatat, older_fstatat)(directory, REDIRECT_AT(directory, path), status, flags);
}
ALIAS(fstatat64, fstatat);

EXPORT int statx(int directory, const char *path, int flags, unsigned mask, struct statx *status)
{
    return NEXT(statx)(directory, REDIRECT_AT(directory, path), flags, mask, status);
}

EXPORT int statfs(const char *path, struct statfs *status)
{
    return NEXT(statfs)(REDIRECT(path), status);
}
ALIAS(statfs64, statfs);

EXPORT int statvfs(const char *path, struct statvfs *status)
{
    return NEXT(statvfs)(REDIRECT(path), status);
}
ALIAS(statvfs64, statvfs);

EXPORT int access(const char *path, int mode)
{
    return NEXT(access)(REDIRECT(path), mode);
}

EXPORT int euidaccess(const char *path, int mode)
{
    return NEXT(euidaccess)(REDIRECT(path), mode);
}
ALIAS(eaccess, euidaccess);

EXPORT int faccessat(int directory, const char *path, int mode, int flags)
{
    return NEXT(faccessat)(directory, REDIRECT_AT(directory, path), mode, flags);
}

EXPORT ssize_t getxattr(const char *path, const char *name, void *value, size_t size)
{
    return NEXT(getxattr)(REDIRECT(path), name, value, size);
}

EXPORT ssize_t listxattr(const char *path, char *names, size_t size)
{
    return NEXT(listxattr)(REDIRECT(path), names, size);
}

EXPORT ssize_t lgetxattr(const char *path, const char *name, void *value, size_t size)
{
    return NEXT(lgetxattr)(REDIRECT(path), name, value, size);
}

EXPORT ssize_t llistxattr(const char *path, char *names, size_t size)
{
    return NEXT(llistxattr)(REDIRECT(path), names, size);
}

/* ---- Resolving ---- */

EXPORT ssize_t readlink(const char *path, char *target, size_t size)
{
    return NEXT(readlink)(REDIRECT(path), target, size);
}

EXPORT ssize_t readlinkat(int directory, const char *path, char *target, size_t size)
{
    return NEXT(readlinkat)(directory, REDIRECT_AT(directory, path), target, size);
}

/* Before glibc 2.36, dlsym() finds an old realpath() that cannot allocate. */
EXPORT char *realpath(const char *path, char *resolved)
{
    struct redirection redirection;
    path = path_redirect(AT_FDCWD, path, &redirection);
    resolved = resolved ? NEXT(realpath)(path, resolved) : NEXT(canonicalize_file_name)(path);
    path_restore(resolved, &redirection);
    return resolved;
}

EXPORT char *canonicalize_file_name(const char *path)
{
    return realpath(path, NULL);
}

/* ---- Listing ---- */

EXPORT int chdir(const char *path)
{
    return NEXT(chdir)(REDIRECT(path));
}

EXPORT DIR *opendir(const char *path)
{
    return NEXT(opendir)(REDIRECT(path));
}

typedef int entry_filter(const struct dirent *);
typedef int entry_order(const struct dirent **, const struct dirent **);

EXPORT int scandir(const char *path, struct dirent ***entries, entry_filter *filter, entry_order *order)
{
    return NEXT(scandir)(REDIRECT(path), entries, filter, order);
}
ALIAS(scandir64, scandir);

EXPORT int scandirat(int directory, const char *path, struct dirent ***entries, entry_filter *filter,
                     entry_order *order)
{
    return NEXT(scandirat)(directory, REDIRECT_AT(directory, path), entries, filter, order);
}
ALIAS(scandirat64, scandirat);

/* The visitors of these two are given the real directory's paths. */
EXPORT int ftw(const char *path, __ftw_func_t visit, int descriptors)
{
    return NEXT(ftw)(REDIRECT(path), visit, descriptors);
}
ALIAS(ftw64, ftw);

EXPORT int nftw(const char *path, __nftw_func_t visit, int descriptors, int flags)
{
    return NEXT(nftw)(REDIRECT(path), visit, descriptors, flags);
}
ALIAS(nftw64, nftw);

static void *open_directory(const char *path)
{
    return opendir(path);
}

static struct dirent *read_directory(void *directory)
{
    return readdir(directory);
}

static void close_directory(void *directory)
{
    closedir(directory);
}

/* exports.map gives this a version, because the glob() of programs built before glibc 2.27 is a different function. */
EXPORT int glob(const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *found)
{
    if (found && path_may_be_ours(pattern) && !(flags & GLOB_ALTDIRFUNC)) {
        flags |= GLOB_ALTDIRFUNC;
        found->gl_opendir = open_directory;
        found->gl_readdir = read_directory;
        found->gl_closedir = close_directory;
        found->gl_stat = stat;
        found->gl_lstat = lstat;
    }
    return NEXT(glob)(pattern, flags, on_error, found);
}
ALIAS(glob64, glob);

/* ---- What programs built with _FORTIFY_SOURCE call. The real ones make their checks. ---- */

int __open_2(const char *path, int flags);
int __openat_2(int directory, const char *path, int flags);
ssize_t __readlink_chk(const char *path, char *target, size_t size, size_t room);
ssize_t __readlinkat_chk(int directory, const char *path, char *target, size_t size, size_t room);
char *__realpath_chk(const char *path, char *resolved, size_t room);

EXPORT int __open_2(const char *path, int flags)
{
    return needs_mode(flags) ? NEXT(__open_2)(path, flags) : open(path, flags, 0);
}
ALIAS(__open64_2, __open_2);

EXPORT int __openat_2(int directory, const char *path, int flags)
{
    return needs_mode(flags) ? NEXT(__openat_2)(directory, path, flags) : openat(directory, path, flags, 0);
}
ALIAS(__openat64_2, __openat_2);

EXPORT ssize_t __readlink_chk(const char *path, char *target, size_t size, size_t room)
{
    return NEXT(__readlink_chk)(REDIRECT(path), target, size, room);
}

EXPORT ssize_t __readlinkat_chk(int directory, const char *path, char *target, size_t size, size_t room)
{
    return NEXT(__readlinkat_chk)(directory, REDIRECT_AT(directory, path), target, size, room);
}

EXPORT char *__realpath_chk(const char *path, char *resolved, size_t room)
{
    return room < PATH_MAX ? NEXT(__realpath_chk)(path, resolved, room) : realpath(path, resolved);
}

/* ---- What programs built before glibc 2.33 call, such as conda's ---- */

EXPORT int __xstat(int layout, const char *path, struct stat *status)
{
    (void)layout;
    return stat(path, status);
}
ALIAS(__xstat64, __xstat);

EXPORT int __lxstat(int layout, const char *path, struct stat *status)
{
    (void)layout;
    return lstat(path, status);
}
ALIAS(__lxstat64, __lxstat);

EXPORT int __fxstatat(int layout, int directory, const char *path, struct stat *status, int flags)
{
    (void)layout;
    return fstatat(directory, path, status, flags);
}
ALIAS(__fxstatat64, __fxstatat);

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
