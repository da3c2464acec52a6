#include "waitable.h"

#include <sys/eventfd.h>

#include "base/error.h"
#include "base/fd.h"

static void wake(struct waitable *waitable, uint32_t posts, bool raises)
{
    if (raises)
        eventfd_raise(waitable->fd);
    while (posts--)
        sem_post(&waitable->wake);
}

static void wake_late(struct wakeup *wakeup)
{
    struct waitable *waitable = CONTAINER_OF(wakeup, struct waitable, wakeup);

    wake(waitable, waitable->posts_due, waitable->is_raise_due);
}

void waitable_init(struct waitable *waitable)
{
    *waitable = (struct waitable){.fd = -1, .wakeup.wake = wake_late};
    sem_init(&waitable->wake, 0, 0);
}

void waitable_fini(struct waitable *waitable)
{
    wakeup_await(&waitable->wakeup);
    sem_destroy(&waitable->wake);
    fd_close(waitable->fd);
}

/* The raise may still be on its way. Then a descriptor that blocks waits for it, and one that does not fails. */
static void lower(struct waitable *waitable)
{
    bool was_pending = wakeup_is_pending(&waitable->wakeup);

    if (was_pending)
        wakeups_run();
    if (eventfd_lower(waitable->fd) || !was_pending)
        return;
    wakeup_await(&waitable->wakeup);
    eventfd_lower(waitable->fd);
}

void waitable_set(struct engine *engine, struct waitable *waitable, bool ready)
{
    /* A waiter that is making this pass itself takes the event before anyone could look at the descriptor. */
    bool changes_fd = waitable->fd >= 0 && waitable->fd_is_readable != ready && waitable != engine->spinning_on;
    uint32_t posts = ready ? waitable->sleepers : 0;

    waitable->ready = ready;
    engine->has_woken |= ready && (posts || waitable->fd >= 0);
    if (!changes_fd && !posts)
        return;
    waitable->sleepers -= posts;
    waitable->fd_is_readable ^= changes_fd;
    if (!ready) {
        lower(waitable);
    } else if (!waitable->wakes_late || engine->lock.holder || wakeup_is_pending(&waitable->wakeup)) {
        wake(waitable, posts, changes_fd);
    } else {
        waitable->waker = __builtin_thread_pointer();
        waitable->posts_due = posts;
        waitable->is_raise_due = changes_fd;
        wakeup_defer(&waitable->wakeup);
    }
}

/* A raise that this thread has yet to make will do. Another's must land first, as lower() expects only one. */
static void raise_again(struct waitable *waitable)
{
    if (wakeup_is_pending(&waitable->wakeup) && waitable->is_raise_due) {
        if (waitable->waker == __builtin_thread_pointer())
            return;
        wakeup_await(&waitable->wakeup);
    }
    eventfd_raise(waitable->fd);
}

void waitable_add(struct engine *engine, struct waitable *waitable)
{
    if (waitable->fd_is_readable)
        raise_again(waitable);
    waitable_set(engine, waitable, true);
}

int waitable_fd(struct waitable *waitable)
{
    if (waitable->fd >= 0)
        return waitable->fd;
    /* Left blocking, because verbs programs choose how to wait through that flag. We read it only when it is set. */
    waitable->fd = fd_keep(eventfd(waitable->ready, EFD_CLOEXEC));
    if (waitable->fd < 0)
        return fail_to(-errno, "create a descriptor");
    waitable->fd_is_readable = waitable->ready;
    return waitable->fd;
}
