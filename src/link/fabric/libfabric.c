/* Loads libfabric into a namespace of its own. There it finds the machine's verbs devices and not a preloaded
 * Viaduct's, and shares nothing with a program that uses libfabric itself. */
#include "libfabric.h"
#include "base/clock.h"
#include "base/fd.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <rdma/fi_errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { DESCRIPTORS_NEEDED = 48, END_NAPS = 1000, END_NAP_NS = NS_PER_MS };

struct guard *libfabric;

static void *verbs; /* Viaduct's own, if the provider runs on that */
static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
/* No fork() finds a user: each holds `loading` or an engine's lock, and fork() waits for those. */
static atomic_uint users;
static atomic_bool ended;
static void (*_Atomic on_end)(void);

bool libfabric_enter(int *cancel_state)
{
    users++;
    if (ended) {
        users--;
        return false;
    }
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, cancel_state);
    libfabric->adopt_thread();
    return true;
}

void libfabric_leave(int cancel_state)
{
    users--;
    pthread_setcancelstate(cancel_state, NULL);
}

void fabric_on_end(void (*callback)(void))
{
    on_end = callback;
}

static void before_end(void)
{
    void (*callback)(void) = on_end;

    if (callback)
        callback();
    ended = true;
    /* Not for ever: a signal handler that calls exit() may have interrupted a user on this very thread. */
    for (int naps = 0; users && naps < END_NAPS; naps++)
        nap_ns(END_NAP_NS);
}

int libfabric_fail(struct fabric_reason *reason, const char *provider, const char *step, int error)
{
    snprintf(reason->text, sizeof reason->text, "the fabric provider \"%s\" cannot %s: %s", provider, step,
             libfabric->strerror(-error));
    return error > -FI_ERRNO_OFFSET ? error : -EIO;
}

static int ask(const char *provider, uint64_t mode, struct fi_info **list)
{
    struct fi_info *hints = libfabric->dupinfo(NULL);

    if (!hints)
        return -FI_ENOMEM;
    hints->caps = FI_MSG;
    hints->mode = mode;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_ALLOCATED | FI_MR_VIRT_ADDR | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
    hints->fabric_attr->prov_name = (char *)provider;
    int error = libfabric->getinfo(FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION), NULL, NULL, 0, hints, list);
    hints->fabric_attr->prov_name = NULL;
    libfabric->freeinfo(hints);
    return error;
}

int libfabric_find(const char *provider, struct fi_info **list, struct fabric_reason *reason)
{
    int error = ask(provider, FI_CONTEXT | FI_CONTEXT2, list);

    /* Only if it must be: EFA takes a prefix whenever one is offered, and gains nothing at our message size. */
    if (error == -FI_ENODATA)
        error = ask(provider, FI_CONTEXT | FI_CONTEXT2 | FI_MSG_PREFIX, list);
    if (error != -FI_ENODATA)
        return error ? libfabric_fail(reason, provider, "be looked up", error) : 0;
    snprintf(reason->text, sizeof reason->text,
             "libfabric has no provider \"%s\" with a usable device on this host; `fi_info -t FI_EP_RDM` lists those "
             "that it has",
             provider);
    return -ENODEV;
}

/* Providers that run out half-way give any error at all, and some are then missing for the life of the process. */
static int check_descriptors(struct fabric_reason *reason)
{
    int fds[DESCRIPTORS_NEEDED], count = 0;

    while (count < DESCRIPTORS_NEEDED && (fds[count] = eventfd(0, EFD_CLOEXEC)) >= 0)
        count++;
    int error = count < DESCRIPTORS_NEEDED ? -errno : 0;
    while (count)
        close(fds[--count]);
    if (error)
        snprintf(reason->text, sizeof reason->text, "a fabric needs %d free file descriptors; see `ulimit -n`",
                 DESCRIPTORS_NEEDED);
    return error;
}

static void *find_in_verbs(const char *name)
{
    return dlsym(verbs, name);
}

/* The libraries lie beside the one that holds this code. */
static int load(bool is_emulated, struct fabric_reason *reason)
{
    void *library = NULL;

    if (!is_emulated)
        library = dlmopen(LM_ID_NEWLM, "$ORIGIN/" GUARD_LIBRARY, RTLD_NOW);
    else if ((verbs = dlopen("$ORIGIN/libviaduct-verbs.so", RTLD_NOW)))
        library = dlmopen(LM_ID_NEWLM, "$ORIGIN/" GUARD_LIBRARY_FOR_EMULATION, RTLD_NOW);
    libfabric = library ? dlsym(library, GUARD_SYMBOL) : NULL;
    if (!libfabric) {
        snprintf(reason->text, sizeof reason->text, "a fabric is set, but libfabric cannot be loaded: %s", dlerror());
        return -ELIBACC;
    }
    libfabric->before_end = before_end;
    libfabric->keep_fd = fd_adopt;
    libfabric->close_fd = fd_close;
    libfabric->find_outside = find_in_verbs;
    libfabric->errno_outside = __errno_location;
    return 0;
}

static void before_fork(void)
{
    pthread_mutex_lock(&loading);
}

static void after_fork_in_parent(void)
{
    pthread_mutex_unlock(&loading);
}

/* The copy holds the parent's devices, and perhaps locks of threads that are gone. A child loads one of its own. */
static void after_fork_in_child(void)
{
    if (libfabric) {
        libfabric->before_end = NULL;
        libfabric->abandon();
    }
    libfabric = NULL;
    pthread_mutex_unlock(&loading);
}

static void prepare_for_fork(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

int fabric_load(const char *provider, bool is_emulated, struct fabric_reason *reason)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct fi_info *list;
    int cancel_state;

    pthread_once(&once, prepare_for_fork);
    pthread_mutex_lock(&loading);
    int error = check_descriptors(reason);
    if (!error && !libfabric)
        error = load(is_emulated, reason);
    /* The first look-up loads more libraries. Better now than under an engine's lock. */
    if (!error && libfabric_enter(&cancel_state)) {
        error = libfabric_find(provider, &list, reason);
        if (!error)
            libfabric->freeinfo(list);
        libfabric_leave(cancel_state);
    }
    pthread_mutex_unlock(&loading);
    return error;
}
