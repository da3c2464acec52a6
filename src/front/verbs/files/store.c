/* The *store*: the private directory that holds a user's trees and counter files. */
#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "files.h"

enum { NAMES_TRIED = 16, KEPT_SECONDS = 24 * 60 * 60, OPEN_DIRECTORIES = 8 };

/* In a user namespace, all unmapped users have the same number. But only the owner gets through mode 700. */
static bool is_private(const char *path)
{
    struct stat status;
    return !lstat(path, &status) && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           !(status.st_mode & (S_IRWXG | S_IRWXO)) && !faccessat(AT_FDCWD, path, R_OK | W_OK | X_OK, AT_EACCESS);
}

/* Whether no other user could swap something in at `path` or above it. Root goes by the number that owns "/". */
static bool is_safe_parent(const char *path)
{
    char above[PATH_MAX];
    struct stat top, status;
    if (stat("/", &top))
        return false;
    snprintf(above, sizeof above, "%s", path);
    for (char *slash; (slash = strrchr(above, '/')); *slash = '\0')
        if (lstat(above, &status) || (status.st_uid != geteuid() && status.st_uid != top.st_uid) ||
            (status.st_mode & (S_IWGRP | S_IWOTH) && !(status.st_mode & S_ISVTX)))
            return false;
    return true;
}

/* Another user may have taken a name: by malice, or by also being root in a namespace of their own. */
static bool find_in(const char *parent, char store[FILES_PATH_MAX])
{
    char resolved[PATH_MAX];
    if (!parent || *parent != '/' || !realpath(parent, resolved) || !is_safe_parent(resolved))
        return false;
    for (int i = 0; i < NAMES_TRIED; i++) {
        if (snprintf(store, FILES_PATH_MAX, "%s/" STORE_PREFIX "%u-%d", resolved, geteuid(), i) >= FILES_PATH_MAX / 2)
            return false;
        if (!mkdir(store, S_IRWXU))
            chmod(store, S_IRWXU); /* whatever the umask */
        if (is_private(store))
            return true;
    }
    return false;
}

bool store_find(char store[FILES_PATH_MAX])
{
    return find_in(secure_getenv("XDG_RUNTIME_DIR"), store) || find_in(secure_getenv("TMPDIR"), store) ||
           find_in("/tmp", store) || find_in("/dev/shm", store);
}

bool store_find_common(char store[FILES_PATH_MAX])
{
    return find_in("/dev/shm", store) || find_in("/tmp", store) || store_find(store);
}

const char *store_find_tail(const char *path)
{
    for (; (path = strstr(path, "/" STORE_PREFIX)); path++) {
        int length = 0;
        (void)sscanf(path, "/" STORE_PREFIX "%*[0-9]-%*[0-9]/" TREE_PREFIX "%*[0-9a-f]%n", &length);
        if (length)
            return path + length;
    }
    return NULL;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *position)
{
    (void)status, (void)kind, (void)position;
    remove(path);
    return 0;
}

void store_remove(const char *tree)
{
    char renamed[PATH_MAX + sizeof "~"];
    snprintf(renamed, sizeof renamed, "%s~", tree); /* so that nobody finds half a tree */
    nftw(rename(tree, renamed) ? tree : renamed, remove_entry, OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

/* The top keeps its time, which is the tree's age. */
static int stamp_entry(const char *path, const struct stat *status, int kind, struct FTW *position)
{
    static const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = STAMP_TIME}};
    (void)status, (void)kind;
    return position->level && utimensat(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW);
}

bool store_stamp(const char *tree)
{
    return !nftw(tree, stamp_entry, OPEN_DIRECTORIES, FTW_PHYS);
}

static int is_changed(const char *path, const struct stat *status, int kind, struct FTW *position)
{
    (void)path;
    return kind == FTW_NS || (position->level && status->st_mtime != STAMP_TIME);
}

void store_check(const char *tree)
{
    if (nftw(tree, is_changed, OPEN_DIRECTORIES, FTW_PHYS) > 0)
        store_remove(tree);
}

void store_prune(const char *store)
{
    DIR *trees = opendir(store);
    if (!trees)
        return;
    for (struct dirent *entry; (entry = readdir(trees));) {
        char tree[PATH_MAX];
        struct stat status;
        snprintf(tree, sizeof tree, "%s/%s", store, entry->d_name);
        if ((!fnmatch(TREE_PREFIX "*", entry->d_name, 0) || !fnmatch(COUNTERS_PREFIX "*", entry->d_name, 0)) &&
            !lstat(tree, &status) && status.st_mtime < time(NULL) - KEPT_SECONDS)
            store_remove(tree);
    }
    closedir(trees);
}
