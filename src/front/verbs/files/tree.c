/* Writing the tree. It is named after its contents and never changes, so processes share it without a lock. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../front.h"
#include "base/hash.h"
#include "files.h"

struct writer {
    struct visitor visitor;
    const char *root; /* NULL: only take the fingerprint */
    uint64_t fingerprint;
    bool failed;
};

static void digest(uint64_t *fingerprint, const char *text)
{
    *fingerprint = hash_more(*fingerprint, text, strlen(text) + 1);
}

/* Modes are set outright, whatever the program's umask. */
static void make_parents(char *path, size_t from)
{
    for (char *slash = path + from; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (!mkdir(path, 0755))
            chmod(path, 0755);
    }
}

static bool write_line(const char *path, const char *text) /* or nothing, for NULL */
{
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return false;
    bool written = (!text || dprintf(fd, "%s\n", text) > 0) && !fchmod(fd, 0444);
    return !close(fd) && written;
}

static void write_entry(struct visitor *visitor, enum entry_kind kind, const char *name, const char *text)
{
    struct writer *writer = CONTAINER_OF(visitor, struct writer, visitor);
    char path[FILES_PATH_MAX];
    digest(&writer->fingerprint, name);
    digest(&writer->fingerprint, text);
    if (!writer->root)
        return;
    snprintf(path, sizeof path, "%s%s", writer->root, name);
    make_parents(path, strlen(writer->root));
    writer->failed |=
        kind == ENTRY_LINK ? symlink(text, path) != 0 : !write_line(path, kind == ENTRY_TEXT ? text : NULL);
}

/* Returns the fingerprint, or 0 on failure. */
static uint64_t write_tree(const char *root, const struct device_description *info)
{
    struct writer writer = {.visitor.visit = write_entry, .root = root, .fingerprint = HASH_START};
    contents_list(&writer.visitor, info);
    return writer.failed ? 0 : writer.fingerprint;
}

static bool is_present(const char *store, uint64_t fingerprint, char root[FILES_PATH_MAX])
{
    snprintf(root, FILES_PATH_MAX, "%.*s/" TREE_PREFIX "%016" PRIx64, FILES_PATH_MAX / 2, store, fingerprint);
    return !faccessat(AT_FDCWD, root, F_OK, AT_EACCESS);
}

/* The tree appears whole or not at all. If another process was quicker, its tree is as good. */
static void publish(const char *store, const char *root, const struct device_description *info)
{
    char temporary[FILES_PATH_MAX + sizeof "/" TREE_PREFIX "XXXXXX"];
    snprintf(temporary, sizeof temporary, "%s/" TREE_PREFIX "XXXXXX", store);
    if (mkdtemp(temporary) && (chmod(temporary, S_IRWXU) || !write_tree(temporary, info) || !store_stamp(temporary) ||
                               rename(temporary, root)))
        store_remove(temporary);
}

bool tree_find(char root[FILES_PATH_MAX])
{
    static _Atomic uint64_t known; /* describing the devices may open a NIC, so do that only once */
    char store[FILES_PATH_MAX];
    struct device_description info[DEVICES_MAX];
    if (!devices_list()->count)
        return false;
    if (store_find(store)) {
        if (known && is_present(store, known, root))
            return true;
        struct nic *nic;
        if (nic_acquire(&nic)) /* or each description would open one */
            return false;
        int error = 0;
        for (unsigned i = 0; i < devices_list()->count && !error; i++)
            error = devices_describe(i, &info[i]);
        nic_release(nic);
        if (error)
            return false;
        store_prune(store);
        uint64_t fingerprint = write_tree(NULL, info);
        known = fingerprint;
        if (is_present(store, fingerprint, root))
            store_check(root);
        if (!is_present(store, fingerprint, root))
            publish(store, root, info);
        if (is_present(store, fingerprint, root))
            return true;
    }
    via_explain("/sys/class/infiniband is absent: set TMPDIR to a directory that can be written");
    return false;
}
