/* Which paths are ours, and where they lead. */
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "../front.h"
#include "files.h"

#define NODES "/dev/infiniband"
#define ABSENT "/proc/self/absent" /* nobody can create that */

/* Whether a relative path may start in a tree: we have led the program into one, or it was started there. */
static _Atomic bool may_be_inside;

static __attribute__((constructor)) void check_start_directory(void)
{
    char start[FILES_PATH_MAX];
    if (RAW_SYSCALL(getcwd, start, sizeof start) > 0 && store_find_tail(start))
        may_be_inside = true;
}

static bool starts_with(const char *text, const char *start)
{
    return !strncmp(text, start, strlen(start));
}

static bool is_within(const char *path, const char *directory)
{
    return starts_with(path, directory) && (!path[strlen(directory)] || path[strlen(directory)] == '/');
}

#define DRIVERS "/sys/bus/" PCI_DRIVERS

/* The class's siblings too, such as infiniband_mad, so that nothing of a real device shows. */
static bool is_ours(const char *path)
{
    return starts_with(path, "/sys/class/infiniband") || starts_with(path, "/sys/devices/pci" PCI_BUSES) ||
           starts_with(path, "/sys/bus/pci/devices/" PCI_BUSES) || starts_with(path, "/sys/class/pci_bus/" PCI_BUSES) ||
           (starts_with(path, DRIVERS) && is_within(path + strlen(DRIVERS), the_card()->driver)) ||
           is_within(path, NODES);
}

size_t path_of_fd(int fd, char *path, size_t room)
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, path, room);
    if (length <= 0 || (size_t)length == room)
        return 0;
    path[length] = '\0';
    return (size_t)length;
}

static void cut_root(char *resolved, const char *root)
{
    if (is_within(resolved, root))
        memmove(resolved, resolved + strlen(root), strlen(resolved + strlen(root)) + 1);
}

/* Where a relative path starts, with no slash at its end: so the root is "". */
static bool find_start(int directory, char start[PATH_MAX])
{
    if (directory == AT_FDCWD ? !getcwd(start, PATH_MAX) : !path_of_fd(directory, start, PATH_MAX))
        return false;
    if (!strcmp(start, "/"))
        *start = '\0';
    return true;
}

/* Follows the links of one of our directories, in place. False if there is no such directory. */
static bool resolve(char place[PATH_MAX])
{
    char root[FILES_PATH_MAX], inside[FILES_PATH_MAX];
    if (!tree_find(root) || snprintf(inside, sizeof inside, "%s%s/", root, place) >= (int)sizeof inside ||
        !realpath(inside, place))
        return false;
    cut_root(place, root);
    return true;
}

/* Moves `place` along `path`, and returns whether that ever led through one of our directories. Their parents are no
 * links, so there ".." can be taken literally. */
static bool walk(char place[PATH_MAX], const char *path)
{
    bool entered = false;
    for (size_t length; *path; path += length) {
        path += strspn(path, "/");
        length = strcspn(path, "/");
        bool goes_up = length == 2 && !strncmp(path, "..", 2), stays = !strncmp(path, ".", length);
        if (goes_up && is_ours(place) && !resolve(place)) {
            snprintf(place, PATH_MAX, ABSENT);
            return true;
        }
        if (strlen(place) + strlen(path) + 2 > PATH_MAX)
            return false;
        char *last = strrchr(place, '/');
        if (goes_up)
            *(last ? last : place) = '\0';
        else if (!stays || !path[length]) /* a last "/" or "/." asks for a directory */
            sprintf(place + strlen(place), "/%.*s", (int)length, path);
        entered |= is_ours(place);
    }
    return entered;
}

/* Not inline: its buffers must stay off the stack of all other calls. */
static __attribute__((noinline)) const char *redirect(int directory, const char *path, struct redirection *redirection)
{
    char place[PATH_MAX] = "", root[FILES_PATH_MAX] = "";
    if ((*path != '/' && !find_start(directory, place)) || !walk(place, path))
        return path;
    if ((is_ours(place) && !tree_find(root)) || snprintf(redirection->path, sizeof redirection->path, "%s%s", root,
                                                         *place ? place : "/") >= (int)sizeof redirection->path)
        return ABSENT;
    redirection->is_read_only = *root && (!is_within(place, NODES) || access(redirection->path, F_OK));
    may_be_inside = true;
    return redirection->path;
}

bool path_may_be_ours(const char *path)
{
    return path && (strstr(path, "infiniband") || strstr(path, PCI_BUSES) || strstr(path, PCI_DRIVERS));
}

const char *path_redirect(int directory, const char *path, struct redirection *redirection)
{
    redirection->is_read_only = false;
    redirection->path[0] = '\0';
    bool may_be_ours = path_may_be_ours(path);
    redirection->may_be_in_tree = may_be_ours || (may_be_inside && path && *path != '/');
    if (!may_be_ours)
        return path;
    int error = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    path = redirect(directory, path, redirection);
    pthread_setcancelstate(cancel_state, NULL);
    errno = error;
    return path;
}

void path_restore(char *resolved, const struct redirection *redirection)
{
    char root[FILES_PATH_MAX];
    if (resolved && *redirection->path && tree_find(root))
        cut_root(resolved, root);
}
