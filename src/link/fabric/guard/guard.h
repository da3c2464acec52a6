/* libviaduct-fabric.so: the first library of a private namespace, which also holds libfabric, the machine's real verbs
 * libraries and a second libc. Being first, it can stand between those and that libc. */
#pragma once

#include <rdma/fabric.h>

#define GUARD_LIBRARY "libviaduct-fabric.so"
#define GUARD_LIBRARY_FOR_EMULATION "libviaduct-fabric-efa.so" /* the same, with emulated.c */
#define GUARD_SYMBOL "viaduct_guard"

struct guard {
    /* All else in libfabric is reached through the objects that these return. */
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_fabric) *fabric;
    __typeof__(fi_strerror) *strerror;

    /* Before the calling thread runs anything in the namespace. */
    void (*adopt_thread)(void);
    /* After an endpoint is closed: closes the connections that were accepted at its address, and forgotten. The tcp
     * provider forgets those whose first message had yet to come. */
    void (*close_accepted)(const void *address, size_t length);
    /* In a forked child: the namespace is of no more use. */
    void (*abandon)(void);
    /* The loader's to set. It is called as the process ends, before libfabric's destructor. */
    void (*before_end)(void);
    /* The loader's to set too: fd_keep() and fd_close(). */
    int (*keep_fd)(int fd);
    void (*close_fd)(int fd);
    /* The same, for emulated.c: a function of libviaduct-verbs.so, and the loader's own errno. */
    void *(*find_outside)(const char *name);
    int *(*errno_outside)(void);
};
