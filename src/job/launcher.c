/* Finding the launcher. src/cli/ranks.c is the other end of the socket. */
#include "launcher.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

/* -1 unless the variable holds a whole number. */
static long long number_in(const char *variable)
{
    const char *text = secure_getenv(variable);
    char *end = NULL;
    long long number = text ? strtoll(text, &end, 10) : -1;

    return text && end != text && !*end ? number : -1;
}

static int swap_alone(const struct launcher *launcher, const struct contact *ours, struct contact *all)
{
    (void)launcher;
    *all = *ours;
    return 0;
}

static bool transfer(int socket, void *bytes, size_t length, bool sending)
{
    for (size_t done = 0; done < length;) {
        ssize_t moved = sending ? send(socket, (char *)bytes + done, length - done, MSG_NOSIGNAL)
                                : recv(socket, (char *)bytes + done, length - done, 0);
        if (moved > 0)
            done += (size_t)moved;
        else if (!moved || errno != EINTR)
            return false;
    }
    return true;
}

static int swap_by_socket(const struct launcher *launcher, const struct contact *ours, struct contact *all)
{
    uint32_t length = sizeof *ours;

    if (transfer(launcher->socket, &length, sizeof length, true) &&
        transfer(launcher->socket, (void *)ours, length, true) &&
        transfer(launcher->socket, all, (size_t)launcher->size * length, false))
        return 0;
    return via_fail(-EOWNERDEAD, "rank %d cannot join the job: another rank ended before it had joined",
                    launcher->rank);
}

/* It waits to be killed, so that no other rank takes its end for a death. */
static void abort_by_socket(const struct launcher *launcher, int status)
{
    uint32_t request[] = {0, (uint32_t)status};

    if (transfer(launcher->socket, request, sizeof request, true))
        while (poll(&(struct pollfd){.fd = launcher->socket}, 1, -1) < 0 && errno == EINTR)
            continue;
}

static int open_socket(struct launcher *launcher)
{
    long long rank = number_in("VIADUCT_RANK"), size = number_in("VIADUCT_RANKS");
    long long socket = number_in("VIADUCT_LAUNCHER_FD");
    struct stat status;

    if (rank < 0 || rank >= size || size > INT_MAX)
        return via_fail(-EINVAL, "$VIADUCT_RANK and $VIADUCT_RANKS are not as `viaduct run` set them");
    if (socket > INT_MAX || fstat((int)socket, &status) || !S_ISSOCK(status.st_mode) ||
        (long long)status.st_ino != number_in("VIADUCT_LAUNCHER_INODE"))
        return via_fail(-EBADF,
                        "descriptor %lld, which leads to `viaduct run`, was closed before this program began; "
                        "unset $VIADUCT_LAUNCHER_FD for a job of its own",
                        socket);
    fcntl((int)socket, F_SETFD, FD_CLOEXEC);
    *launcher = (struct launcher){
        .rank = (int)rank, .size = (int)size, .socket = (int)socket, .swap = swap_by_socket, .abort = abort_by_socket};
    return 0;
}

int launcher_open(struct launcher *launcher)
{
    if (secure_getenv("VIADUCT_LAUNCHER_FD"))
        return open_socket(launcher);
    if (secure_getenv("PMIX_NAMESPACE"))
        return launcher_open_pmix(launcher);
    /* Each would otherwise do the whole work alone, as rank 0. */
    if (number_in("SLURM_STEP_NUM_TASKS") > 1 || number_in("PMI_SIZE") > 1)
        return via_fail(-ENOTSUP, "the launcher started several ranks without PMIx; with srun, add --mpi=pmix");
    *launcher = (struct launcher){.size = 1, .swap = swap_alone};
    return 0;
}
