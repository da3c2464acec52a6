/* A handler answers every look-up, while the program only lets clients in and out.
 * Start `key_value serve KEY=VALUE...`, which prints a port and runs until it is killed, then `key_value PORT KEY...`.
 */
#include "handlers.h"

#include <search.h>

/* A request is a key. Its answer is the value, with an immediate if there is one. */
enum { BUFFERS = 64, TEXT_MAX = 1024 };

/* A buffer's index is the id of its receive, and then of the send that answers it. */
static char buffers[BUFFERS][TEXT_MAX + 1];
static uint32_t buffers_key;
static struct via_nic *nic;
static struct via_domain *domain;
static struct via_srq *srq;
static struct via_cq *cq;

static struct via_piece buffer_piece(uint64_t id, size_t length)
{
    return (struct via_piece){buffers[id], (uint32_t)length, buffers_key};
}

static void offer_buffer(uint64_t id)
{
    struct via_piece piece = buffer_piece(id, TEXT_MAX);
    check(via_srq_receive(srq, &(struct via_receive){.id = id, .pieces = &piece, .piece_count = 1}, 1));
}

static void answer(const struct via_completion *request)
{
    char *text = buffers[request->id];
    text[request->length] = '\0';
    const ENTRY *entry = hsearch((ENTRY){.key = text}, FIND);
    struct via_piece piece = buffer_piece(request->id, entry ? strlen(entry->data) : 0);
    if (entry)
        memcpy(text, entry->data, piece.length);

    struct via_request send = {
        .id = request->id, .flags = entry ? VIA_IMMEDIATE : 0, .pieces = &piece, .piece_count = 1};
    check(via_qp_post(request->qp, &send, 1));
}

/* Returns whether there was a completion. */
static bool take_one(void)
{
    struct via_completion done;
    if (!check(via_cq_poll(cq, &done, 1)))
        return false;
    if (done.op == VIA_OP_RECEIVE && done.status == VIA_STATUS_SUCCESS)
        answer(&done);
    else
        offer_buffer(done.id);
    return true;
}

static enum via_next look_up(struct via_handler *self, void *argument)
{
    (void)self, (void)argument;
    take_one();
    return VIA_NEXT_WAIT;
}

/* On the runner, so that the handler is not in the middle of answering this client. */
static uint64_t see_off(void *qp)
{
    while (take_one()) /* completions hold our buffers, and would vanish with the queue pair */
        continue;
    return (uint64_t)check(via_qp_destroy(qp));
}

static void fill_table(char **pairs, int count)
{
    if (!hcreate(2 * (size_t)count))
        err(1, "hcreate");
    for (int i = 0; i < count; i++) {
        char *value = pairs[i], *key = strsep(&value, "=");
        if (!value || strlen(key) > TEXT_MAX || strlen(value) > TEXT_MAX)
            errx(2, "give each entry as KEY=VALUE, with at most %d bytes in either", TEXT_MAX);
        hsearch((ENTRY){.key = key}, ENTER)->data = value;
    }
}

static _Noreturn void serve(void)
{
    struct via_runner *runner;
    struct via_handler *handler;
    check(via_srq_create(domain, &(struct via_srq_options){.depth = BUFFERS}, &srq));
    for (uint64_t id = 0; id < BUFFERS; id++)
        offer_buffer(id);
    check(via_runner_create(nic, NULL, &runner));
    check(via_handler_create(runner, look_up, NULL, &handler));
    check(via_handler_attach(handler, cq));

    struct via_inbox *inbox;
    struct via_listener *listener;
    check(via_inbox_create(nic, &inbox));
    check(via_listener_create(nic, &(struct via_listener_options){.inbox = inbox}, &listener));
    printf("listening on port %u\n", via_listener_port(listener));
    fflush(stdout);
    for (;;) {
        struct via_news news;
        check(via_inbox_wait(inbox, VIA_FOREVER, &news));
        if (news.kind == VIA_NEWS_CALL)
            check(via_qp_create(domain, &(struct via_qp_options){.send_cq = cq, .srq = srq}, &news.qp));
        if (news.kind != VIA_NEWS_CALL || via_call_accept(news.call, news.qp, NULL, 0))
            check(via_runner_call(runner, see_off, news.qp, VIA_FOREVER, NULL));
    }
}

/* Returns whether all the keys were there. */
static bool ask(uint16_t port, char **keys, int count)
{
    struct via_cq *sends;
    struct via_qp *qp;
    bool found_all = true;
    check(via_cq_create(nic, NULL, &sends));
    check(via_qp_create(domain, &(struct via_qp_options){.send_cq = sends, .receive_cq = cq, .inline_bytes = TEXT_MAX},
                        &qp));
    check(via_qp_dial(qp, &(struct via_dial){.port = port}));
    check(via_qp_dial_wait(qp, VIA_FOREVER, NULL));
    for (int i = 0; i < count; i++) {
        struct via_piece key = {keys[i], (uint32_t)strlen(keys[i]), 0}, value = buffer_piece(0, TEXT_MAX);
        check(via_qp_receive(qp, &(struct via_receive){.pieces = &value, .piece_count = 1}, 1));
        check(via_qp_post(qp, &(struct via_request){.flags = VIA_INLINE, .pieces = &key, .piece_count = 1}, 1));
        complete(sends);
        struct via_completion done = complete(cq);
        if (done.flags & VIA_IMMEDIATE)
            print_text(buffers[0], done.length);
        else
            puts("(no such key)");
        found_all &= done.flags & VIA_IMMEDIATE;
    }
    return found_all;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        errx(2, "usage: key_value serve KEY=VALUE..., or key_value PORT KEY...");
    check(via_nic_open(NULL, &nic));
    check(via_domain_create(nic, &domain));
    check(via_cq_create(nic, NULL, &cq));
    buffers_key = register_piece(domain, buffers, sizeof buffers, VIA_ACCESS_LOCAL_WRITE).key;
    if (!strcmp(argv[1], "serve")) {
        fill_table(argv + 2, argc - 2);
        serve();
    }

    bool found_all = ask(parse_port(argv[1]), argv + 2, argc - 2);
    check(via_nic_close(nic));
    return !found_all;
}
