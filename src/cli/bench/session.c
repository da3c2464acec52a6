#include "bench.h"
#include "clock.h"
#include "text.h"

#include <errno.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Changes whenever struct note, or what either end does, changes. */
static const char greeting[] = "viaduct bench 1";

enum { OUTGOING, INCOMING };
enum { DIAL_TIMEOUT_MS = 10000, LISTENER_PATIENCE_S = 1, REDIAL_US = 5000 };

void fail(const char *format, ...)
{
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    report_erase_progress();
    fflush(stdout);
    fprintf(stderr, "viaduct bench: %s\n", printable(message));
    _exit(EXIT_FAILURE); /* the NIC's thread still runs */
}

void session_fail(const struct session *session, enum via_status status)
{
    if (status != VIA_STATUS_FLUSHED && status != VIA_STATUS_RETRY_EXCEEDED)
        fail("a request failed: %s", via_status_text(status));
    const char *reason = atomic_load(&session->failure);
    fail("lost the other end: %s", reason ? reason : "it has exited, or cannot be reached");
}

static void note_failure(const struct via_event *event, void *context)
{
    struct session *session = context;
    if (event->kind != VIA_EVENT_LINK_FAULT) /* which may be a stranger's; ours ends in a disconnect */
        atomic_store(&session->failure, event->reason);
}

static void pin(int cpu)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET((size_t)cpu, &set);
    if (sched_setaffinity(0, sizeof set, &set) != 0)
        fail("cannot run on CPU %d: %s", cpu, errno == EINVAL ? "it is absent or not allowed" : strerror(errno));
}

static struct via_piece note_piece(struct session *session, int which)
{
    return (struct via_piece){&session->notes[which], sizeof(struct note), via_region_key(session->region)};
}

static void expect_note(struct session *session)
{
    struct via_piece piece = note_piece(session, INCOMING);
    must(via_qp_receive(session->qp, &(struct via_receive){.pieces = &piece, .piece_count = 1}, 1), "post a receive");
}

void session_open(struct session *session, enum role role, int cpu)
{
    *session = (struct session){.role = role};
    if (cpu != NO_CPU)
        pin(cpu);
    must(via_nic_open(NULL, &session->nic), "open a NIC");
    must(via_nic_watch_peers(session->nic), "open a NIC");
    must(via_nic_on_event(session->nic, note_failure, session), "watch for events");
    must(via_domain_create(session->nic, &session->domain), "create a domain");
    must(via_cq_create(session->nic, NULL, &session->send_cq), "create a completion queue");
    must(via_cq_create(session->nic, NULL, &session->receive_cq), "create a completion queue");
    struct via_qp_options options = {.send_cq = session->send_cq, .receive_cq = session->receive_cq};
    must(via_qp_create(session->domain, &options, &session->qp), "create a queue pair");
    must(via_region_register(session->domain, session->notes, sizeof session->notes, VIA_ACCESS_LOCAL_WRITE,
                             &session->region),
         "register memory");
    expect_note(session);
}

void session_close(struct session *session)
{
    must(via_nic_close(session->nic), "close the NIC");
}

static bool is_our_greeting(const struct via_greeting *theirs)
{
    return theirs->length == sizeof greeting && memcmp(theirs->bytes, greeting, sizeof greeting) == 0;
}

void session_dial(struct session *session, const char *host, uint16_t port)
{
    struct via_dial dial = {.host = host, .port = port, .greeting = greeting, .greeting_length = sizeof greeting};
    struct via_greeting answer = {0};
    /* A script starts the two ends together, so the listener may be a moment late. */
    uint64_t deadline_ns = clock_ns() + seconds_to_ns(LISTENER_PATIENCE_S);
    int error;
    do {
        error = via_qp_dial(session->qp, &dial);
        if (!error)
            error = via_qp_dial_wait(session->qp, DIAL_TIMEOUT_MS, &answer);
    } while (error == -ECONNREFUSED && clock_ns() < deadline_ns && usleep(REDIAL_US) == 0);

    if (error == -ECONNABORTED || (!error && !is_our_greeting(&answer)))
        fail("what listens on port %u of %s is not this version of viaduct bench", port, host);
    if (error)
        fail("cannot reach `viaduct bench --listen` on port %u of %s: %s", port, host, via_last_error());
}

void session_accept(struct session *session, struct via_listener *listener)
{
    for (;;) {
        struct via_call *call;
        struct via_greeting theirs;
        int error = via_listener_wait(listener, VIA_FOREVER, &call, &theirs);
        if (error == -EINTR)
            continue;
        must(error, "wait for a caller");
        if (!is_our_greeting(&theirs)) {
            fputs("viaduct bench: rejected a caller that is not this version of viaduct bench\n", stderr);
            via_call_reject(call, NULL, 0);
            continue;
        }
        error = via_call_accept(call, session->qp, greeting, sizeof greeting);
        if (error != -ECONNRESET) {
            must(error, "accept a caller");
            break;
        }
    }
    must(via_listener_destroy(listener), "stop listening");
}

struct via_peer_info session_peer(const struct session *session)
{
    struct via_peer_info peers[4];
    int count = must(via_nic_peers(session->nic, peers, 4), "list peers");
    for (int i = 0; i < count && i < 4; i++)
        if (peers[i].qps > 0)
            return peers[i];
    session_fail(session, VIA_STATUS_FLUSHED);
}

/* Returns the completion's length. */
static uint32_t sleep_for_completion(const struct session *session, struct via_cq *cq)
{
    struct via_completion completion;
    int count;
    while ((count = via_cq_wait(cq, &completion, 1, VIA_FOREVER)) == -EINTR)
        continue;
    must(count, "wait for the other end");
    if (completion.status != VIA_STATUS_SUCCESS)
        session_fail(session, completion.status);
    return completion.length;
}

void session_tell(struct session *session, const struct note *note)
{
    session->notes[OUTGOING] = *note;
    struct via_piece piece = note_piece(session, OUTGOING);
    struct via_request request = {.op = VIA_OP_SEND, .pieces = &piece, .piece_count = 1};
    must(via_qp_post(session->qp, &request, 1), "post a request");
    sleep_for_completion(session, session->send_cq);
}

bool session_hear(struct session *session, enum note_kind kind, struct note *note)
{
    uint32_t length = sleep_for_completion(session, session->receive_cq);
    *note = session->notes[INCOMING];
    bool goodbye = kind == NOTE_BEGIN && note->kind == NOTE_GOODBYE;
    if (length != sizeof *note || (note->kind != kind && !goodbye))
        fail("the other end sent a message that makes no sense");
    expect_note(session);
    return !goodbye;
}
