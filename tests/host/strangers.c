/* Another user's process gets no shared memory, and is told why. The target is the stranger. */
#include "topics.h"

#include <sched.h>
#include <sys/prctl.h>

enum { ANOTHER_UID = 54321 };

static void assert_kept_apart(struct side *side, bool can_tell)
{
    side_open_nic(side);
    struct buffer buffer = shared_buffer(side, 8);
    struct via_listener *listener = new_listener(side, (struct via_listener_options){0});
    struct via_dial dial = {.port = (uint16_t)swap_value(side, via_listener_port(listener))};
    for (int turn = 0; turn < 2; turn++) {
        struct via_qp *qp = new_qp(side, (struct via_qp_options){0});
        struct via_blob blob;
        bool asking = side->target == turn;
        note("the %s asks", turn ? "stranger" : "requester");
        assert_ok(via_qp_export(qp, &blob));
        swap(side, &blob, sizeof blob);
        if (asking) {
            set_retries(qp, 7, VIA_RETRY_FOREVER);
            assert_ok(via_qp_import(qp, &blob));
            post(qp, &buffer, .op = VIA_OP_WRITE, .length = 8);
            expect(side, .status = VIA_STATUS_RETRY_EXCEEDED);
        }
        if (can_tell)
            assert_contains(asking ? query(qp).reason : next_event(side).reason, "user");
        assert_soon(count_mappings(CHANNEL_FILE) == 0 && count_mappings("memfd:viaduct-arena") == 1); /* our own */
        assert_ok(via_qp_destroy(qp));
        meet(side);
        while (has_event(side, 0))
            next_event(side);
    }

    int error = via_qp_dial_wait(dial_new_qp(side, dial), PATIENCE_MS, NULL);
    assert_true(error < 0 && error != -ETIMEDOUT);
    if (can_tell) {
        assert_returns(error, -EACCES);
        assert_contains(via_last_error(), "user");
    }
    meet(side);
    assert_false(is_readable(via_listener_fd(listener), 0));
    side_close(side);
}

/* There every user looks the same, so the stranger cannot trust us, though we can see that it is our own. */
static void user_namespace_that_maps_nobody(struct side *side)
{
    if (side->target)
        assert_ok(unshare(CLONE_NEWUSER));
    assert_kept_apart(side, side->target);
}

/* Only a privileged run has a second uid. Any other makes do with a user namespace. */
static void another_uid(struct side *side)
{
    bool changed = side->target && setresuid(ANOTHER_UID, ANOTHER_UID, ANOTHER_UID) == 0;
    if (changed)
        assert_ok(prctl(PR_SET_DUMPABLE, 1)); /* or /proc/self would be closed to us */
    if (swap_value(side, changed) || changed)
        assert_kept_apart(side, true);
    else
        user_namespace_that_maps_nobody(side);
}

/* ThreadSanitizer has a thread of its own, and unshare() allows none. */
const struct test stranger_tests[] = {
    TEST(another_uid, BARE | NOT_UNDER_TSAN),
    TEST(user_namespace_that_maps_nobody, BARE | NOT_UNDER_TSAN),
    {0},
};
