/* A forked child neither shares nor disturbs its parent's NIC, and a program that it runs inherits nothing. */
#include "topics.h"

#include <fcntl.h>
#include <sys/mman.h>

/* One of everything, in use. */
struct estate {
    int descriptors_before;
    struct buffer buffer;
    void *block;
    struct via_notifier *notifier;
    struct via_listener *listener;
    struct via_srq *srq;
};

static struct estate acquire(struct side *side)
{
    struct estate estate = {.descriptors_before = count_descriptors("")};
    side_open(side);
    estate.buffer = shared_buffer(side, 100000);
    assert_ok(via_alloc(side->nic, 1, &estate.block));
    assert_ok(via_notifier_create(side->nic, &estate.notifier));
    assert_ok(via_listener_create(side->nic, NULL, &estate.listener));
    assert_ok(via_srq_create(side->domain, NULL, &estate.srq));
    struct via_qp *dialling = new_qp(side, (struct via_qp_options){0});
    assert_ok(via_qp_dial(dialling, &(struct via_dial){.port = via_listener_port(estate.listener)}));
    assert_true(via_qp_dial_fd(dialling) >= 0 && via_notifier_fd(estate.notifier) >= 0);
    assert_true(is_readable(via_listener_fd(estate.listener), PATIENCE_MS));
    assert_works(side, side->qp);
    return estate;
}

static void assert_disinherited(struct side *side, const struct estate *estate)
{
    close(side->events[0]);
    close(side->events[1]);
    assert_int_equal(count_descriptors(""), estate->descriptors_before);
    assert_int_equal(count_mappings("memfd:viaduct"), 0);
    assert_returns(msync(estate->block, 1, MS_ASYNC), -1);

    assert_fails(try_post(side->qp, &estate->buffer, .op = VIA_OP_WRITE, .length = 8), -ENODEV);
    assert_fails(try_receive(side->qp, &estate->buffer, 0, 0, 8), -ENODEV);
    assert_fails(via_srq_receive(estate->srq, &(struct via_receive){0}, 1), -ENODEV);
    assert_fails(via_cq_poll(side->cq, &(struct via_completion){0}, 1), -ENODEV);
    assert_fails(via_cq_wait(side->cq, &(struct via_completion){0}, 1, VIA_FOREVER), -ENODEV);
    assert_fails(via_notifier_wait(estate->notifier, VIA_FOREVER, &(struct via_cq *){0}), -ENODEV);
    assert_fails(via_notifier_fd(estate->notifier), -ENODEV);
    assert_fails(via_listener_wait(estate->listener, VIA_FOREVER, &(struct via_call *){0}, NULL), -ENODEV);
    assert_fails(via_listener_fd(estate->listener), -ENODEV);
    assert_fails(via_listener_destroy(estate->listener), -ENODEV);
    assert_fails(via_domain_create(side->nic, &(struct via_domain *){0}), -ENODEV);
    assert_fails(via_region_deregister(estate->buffer.region), -ENODEV);
    assert_fails(via_free(side->nic, estate->block), -ENODEV);
    assert_fails(via_qp_disconnect(side->qp), -ENODEV);
    assert_fails(via_qp_destroy(side->qp), -ENODEV);
    assert_fails(via_nic_close(side->nic), -ENODEV);
}

/* Both sides fork while messages are under way. */
static void child_gets_nothing_and_parent_loses_nothing(struct side *side)
{
    struct estate estate = acquire(side);
    struct buffer *buffer = &estate.buffer;
    for (uint64_t round = 0; round < 3; round++) {
        if (side->requester)
            fill(buffer->bytes, buffer->length, round);
        for (int i = 0; side->requester && i < 20; i++)
            post(side->qp, buffer, .op = VIA_OP_WRITE, .flags = VIA_UNSIGNALLED, .length = buffer->length);
        pid_t child = fork_child();
        if (!child) {
            memset(buffer->bytes, 0, buffer->length); /* its own copy */
            assert_disinherited(side, &estate);
            _exit(0);
        }
        reap(child, 0);
        assert_works(side, side->qp);
        assert_filled(buffer->bytes, buffer->length, round);
        meet(side);
    }
    assert_true(is_readable(via_listener_fd(estate.listener), 0));
    assert_false(has_event(side, 0));
    side_close(side);
}

static void child_opens_its_own_nic(struct side *side)
{
    pid_t child = side->target ? fork_child() : 0;
    if (!child) {
        struct side own = *side;
        side_open(&own);
        assert_works(&own, own.qp);
        side_close(&own);
        if (side->target)
            _exit(0);
    } else {
        reap(child, 0);
    }
    assert_works(side, side->qp);
}

static int count_inheritable_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < 1024; fd++)
        count += fcntl(fd, F_GETFD) == 0;
    return count;
}

/* posix_spawn() and vfork() run no fork handlers, so this flag alone keeps descriptors from the new program. */
static void every_descriptor_closes_on_exec(struct side *side)
{
    int before = count_inheritable_descriptors();
    acquire(side);
    assert_int_equal(count_inheritable_descriptors(), before);
    meet(side);
    side_close(side);
}

const struct test child_tests[] = {
    TEST(child_gets_nothing_and_parent_loses_nothing, BARE | PROCESSES),
    TEST(child_opens_its_own_nic, NOT_UNDER_TSAN), /* which allows no new thread after such a fork */
    TEST(every_descriptor_closes_on_exec, BARE | PROCESSES),
    {0},
};
