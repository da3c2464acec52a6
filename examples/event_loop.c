/* An echo server that sleeps in poll(2), and serves all its clients from one shared receive queue.
 * Start `event_loop`, which prints a port and runs until it is killed, then `echo_client PORT TEXT...`. */
#include "example.h"

#include <poll.h>

enum { BUFFERS = 64, BUFFER_BYTES = 4096 };

/* A buffer's index is the id of its receive, and then of the send that echoes it. */
static char buffers[BUFFERS][BUFFER_BYTES];
static uint32_t key;
static struct via_domain *domain;
static struct via_srq *srq;
static struct via_cq *cq;

static void offer_buffer(uint64_t id)
{
    struct via_piece piece = {buffers[id], BUFFER_BYTES, key};
    check(via_srq_receive(srq, &(struct via_receive){.id = id, .pieces = &piece, .piece_count = 1}, 1));
}

static void drain_completions(void)
{
    struct via_completion done;
    while (check(via_cq_poll(cq, &done, 1))) {
        if (done.op == VIA_OP_RECEIVE && done.status == VIA_STATUS_SUCCESS) {
            struct via_piece piece = {buffers[done.id], done.length, key};
            struct via_request echo = {.id = done.id, .op = VIA_OP_SEND, .pieces = &piece, .piece_count = 1};
            check(via_qp_post(done.qp, &echo, 1));
        } else {
            offer_buffer(done.id);
        }
    }
}

static void on_notification(struct via_notifier *notifier)
{
    struct via_cq *notified;
    if (via_notifier_wait(notifier, 0, &notified))
        return;
    /* Arm first: a completion that came between the last poll and the arming would wake nobody. */
    check(via_cq_arm(notified, VIA_ARM_ANY));
    drain_completions();
}

static void on_call(struct via_call *call)
{
    struct via_qp *qp;
    check(via_qp_create(domain, &(struct via_qp_options){.send_cq = cq, .srq = srq}, &qp));
    if (via_call_accept(call, qp, NULL, 0))
        check(via_qp_destroy(qp)); /* the caller has left */
    else
        puts("a client came");
}

static void on_departure(struct via_qp *qp)
{
    drain_completions(); /* they hold our buffers, and would vanish with the queue pair */
    check(via_qp_destroy(qp));
    puts("a client left");
}

static void on_news(struct via_inbox *inbox)
{
    struct via_news news;
    if (via_inbox_wait(inbox, 0, &news))
        return;
    if (news.kind == VIA_NEWS_CALL)
        on_call(news.call);
    else
        on_departure(news.qp);
}

int main(void)
{
    struct via_nic *nic;
    struct via_notifier *notifier;
    struct via_listener *listener;
    struct via_inbox *inbox;
    check(via_nic_open(NULL, &nic));
    check(via_inbox_create(nic, &inbox));
    check(via_domain_create(nic, &domain));
    check(via_notifier_create(nic, &notifier));
    check(via_cq_create(nic, &(struct via_cq_options){.notifier = notifier}, &cq));
    check(via_cq_arm(cq, VIA_ARM_ANY));
    check(via_srq_create(domain, &(struct via_srq_options){.depth = BUFFERS}, &srq));
    key = register_piece(domain, buffers, sizeof buffers, VIA_ACCESS_LOCAL_WRITE).key;
    for (uint64_t id = 0; id < BUFFERS; id++)
        offer_buffer(id);
    check(via_listener_create(nic, &(struct via_listener_options){.inbox = inbox}, &listener));
    setlinebuf(stdout);
    printf("listening on port %u\n", via_listener_port(listener));

    struct pollfd fds[] = {
        {.fd = check(via_inbox_fd(inbox)), .events = POLLIN},
        {.fd = check(via_notifier_fd(notifier)), .events = POLLIN},
    };
    while (poll(fds, 2, -1) > 0) {
        if (fds[0].revents)
            on_news(inbox);
        if (fds[1].revents)
            on_notification(notifier);
    }
    err(1, "poll");
}
