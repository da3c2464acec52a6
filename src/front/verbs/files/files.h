/* The files that programs look for: /sys/class/infiniband, its siblings, the devices' PCI bus, and /dev/infiniband.
 *
 * Only a real directory can be listed, entered and opened in every way that programs do. So tree.c writes one, with
 * what contents.c says, in a private place that store.c finds. libc.c wraps the functions that take a path, which
 * path.c then points at it. A port's files change, so live.c replaces each as it is opened.
 *
 * What passes no wrapper sees the machine's own files: raw system calls, fts_open(), calls that change a directory, and
 * listings of the parents, such as /sys/class. getcwd() names the real directory, and a relative path cannot leave it.
 */
#pragma once

#include <stdbool.h>
#include <viaduct/status.h>

#include "../devices.h"

enum { FILES_PATH_MAX = 512 }; /* every wrapper has this much on its stack, which may be a signal handler's */

/* Device N has bus 0xa0 + N to itself, since NCCL takes those on one bus for ports of one card. No real device is
 * there: firmware counts domains from 0, Intel's VMD from 0x10000, and Hyper-V, which draws them at random, uses bus 0.
 */
#define PCI_BUSES "7669:a"
#define PCI_DRIVERS "pci/drivers/"

/* ---- path.c ---- */

struct redirection {
    bool is_read_only;   /* all of the tree is, but for the nodes in /dev */
    bool may_be_in_tree; /* also by a path that needs no redirecting */
    char path[FILES_PATH_MAX];
};

/* A quick look, which is all that other paths cost: no system call, and safe in a signal handler. */
bool path_may_be_ours(const char *path);
/* The path to use in place of `path`, as seen from `directory`: nearly always itself, else redirection->path.
 * Keeps errno. */
const char *path_redirect(int directory, const char *path, struct redirection *redirection);
/* Turns a resolved path within the tree back into the one that programs know, in place. */
void path_restore(char *resolved, const struct redirection *redirection);
/* The path of an open file. Returns its length, or 0. */
size_t path_of_fd(int fd, char *path, size_t room);

/* ---- contents.c ---- */

enum entry_kind {
    ENTRY_TEXT,       /* without its last newline */
    ENTRY_LINK,       /* to the text */
    ENTRY_UNREADABLE, /* it can be opened, but reading gives EINVAL */
};

struct visitor {
    void (*visit)(struct visitor *visitor, enum entry_kind kind, const char *path, const char *text);
    char directory[FILES_PATH_MAX / 2]; /* contents.c keeps it */
};

/* Shows it the whole tree, with counters of 0. There is a description for each device. */
void contents_list(struct visitor *visitor, const struct device_description *descriptions);
void contents_list_port(struct visitor *visitor, unsigned device, const struct device_description *description,
                        const struct via_port_counters *counters);
/* The device among whose port's files the path is, or -1. */
int contents_find_port(const char *path);

/* ---- live.c ---- */

/* If a file that was just opened is one of a port's, makes `fd` read as that does now. Keeps errno. */
void live_refresh(int fd);

/* ---- tree.c ---- */

/* The directory that stands for /, written now if need be. False if there is no device, or no place for it. */
bool tree_find(char root[FILES_PATH_MAX]);

/* ---- store.c ---- */

#define STORE_PREFIX "viaduct-"
#define TREE_PREFIX "tree-"
#define COUNTERS_PREFIX "counters-"

enum { STAMP_TIME = 1 };

/* The directory that holds this user's trees and counter files, made now if need be, with no link in its path. */
bool store_find(char store[FILES_PATH_MAX]);
/* The same, for processes that must find the same one whatever their environments. */
bool store_find_common(char store[FILES_PATH_MAX]);
/* What follows the root in a path within any tree, or NULL. It goes by the names alone. */
const char *store_find_tail(const char *path);
/* Removes what is a day old, before a cleaner of /tmp takes parts of it. A tree in use is written again. */
void store_prune(const char *store);
void store_remove(const char *tree);
/* The first sets the time of everything in a tree to STAMP_TIME, so that store_check() can remove a tree that somebody
 * has changed. */
bool store_stamp(const char *tree);
void store_check(const char *tree);
