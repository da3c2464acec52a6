/* `viaduct bench`. An initiator leads a responder through passes, each of which has its own queue pair and buffers.
 * Any failure ends the process with a message, so little here returns an error. */
#pragma once

#include <viaduct.h>

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SIZE_LIMIT (UINT32_C(1) << 31)
#define NO_WRONG_BYTE UINT64_MAX

enum {
    OPS = VIA_OP_COMPARE_SWAP + 1,
    ATOMIC_BYTES = 8,
    SIZES_LIMIT = 1024,
    DEPTH_LIMIT = 4096,
    SLOT_BYTES_LIMIT = 8 << 20, /* of a buffer that has several slots */
    SIZE_TEXT_MAX = 16,
    NO_CPU = -1,
};

enum measure { LATENCY, THROUGHPUT, MEASURES };
enum memory { MEMORY_MALLOC, MEMORY_VIA_ALLOC, MEMORIES };
enum role { INITIATOR, RESPONDER, ROLES };

static inline bool is_atomic(uint32_t op)
{
    return op == VIA_OP_FETCH_ADD || op == VIA_OP_COMPARE_SWAP;
}

/* Whether the responder is the one that gets the bytes. */
static inline bool is_push(uint32_t op)
{
    return op == VIA_OP_SEND || op == VIA_OP_WRITE;
}

static inline uint32_t smaller(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

static inline uint32_t larger(uint32_t a, uint32_t b)
{
    return a > b ? a : b;
}

/* ---- options.c ---- */

struct options {
    unsigned ops, measures; /* a bit for each */
    uint32_t sizes[SIZES_LIMIT];
    uint32_t size_count;
    double seconds;
    uint32_t batch, depth;
    enum memory memory;
    int cpus[ROLES];
    const char *host;
    uint16_t port;
    bool listen, json;
};

extern const char *const op_names[OPS], *const measure_names[MEASURES], *const memory_names[MEMORIES];

void options_parse(int argc, char **argv, struct options *options);

/* ---- sizes.c ---- */

/* Appends the sizes of one item, such as "64KiB" or "8-1M". Returns NULL, or what is wrong with it. */
const char *sizes_append(struct options *options, const char *item);
const char *size_format(uint32_t size, char text[SIZE_TEXT_MAX]);

/* ---- session.c: the connection over which the two ends agree on passes ---- */

struct plan {
    uint64_t seed;                /* of the bytes */
    uint32_t op, measure, memory; /* their enums */
    uint32_t size, batch, depth;
    uint32_t slots; /* places for a message in each buffer: one when timing, else one for every message */
};

enum note_kind { NOTE_BEGIN = 1, NOTE_READY, NOTE_END, NOTE_VERDICT, NOTE_GOODBYE };

/* Every control message. Both supported architectures lay it out alike. */
struct note {
    uint64_t kind;
    struct plan plan;           /* BEGIN */
    struct via_blob qp, region; /* BEGIN and READY */
    uint64_t messages;          /* END: how many were posted. VERDICT: how many the responder saw. */
    uint64_t wrong_byte;        /* VERDICT: an offset, or NO_WRONG_BYTE */
};

struct session {
    enum role role;
    struct via_nic *nic;
    struct via_domain *domain;
    struct via_cq *send_cq, *receive_cq;
    struct via_qp *qp;
    struct via_region *region;
    struct note notes[2];        /* outgoing, incoming */
    const char *_Atomic failure; /* set by the NIC's thread, so that loops that spin can stop */
};

_Noreturn __attribute__((format(printf, 1, 2))) void fail(const char *format, ...);
/* Passes on the result of a call to the library, unless it is an error. */
static inline int must(int result, const char *what)
{
    if (result < 0)
        fail("cannot %s: %s", what, via_last_error());
    return result;
}

void session_open(struct session *session, enum role role, int cpu);
void session_close(struct session *session);
void session_dial(struct session *session, const char *host, uint16_t port);
void session_accept(struct session *session, struct via_listener *listener);
/* What the NIC knows of the other end. */
struct via_peer_info session_peer(const struct session *session);
void session_tell(struct session *session, const struct note *note);
/* Sleeps until the next note, which must be of this kind. False if the initiator said goodbye instead of BEGIN. */
bool session_hear(struct session *session, enum note_kind kind, struct note *note);
_Noreturn void session_fail(const struct session *session, enum via_status status);

/* ---- pass.c ---- */

struct buffer {
    uint8_t *bytes;
    struct via_region *region;
};

struct pass {
    struct session *session;
    struct plan plan;
    struct via_cq *send_cq, *receive_cq;
    struct via_qp *qp;
    struct buffer source, target;
    struct via_remote_region remote;
    /* Made once, so that the loops only post them. */
    struct via_piece *source_pieces, *target_pieces; /* one for each slot */
    struct via_request *requests;
    struct via_receive *receives;
    struct via_completion *completions;
    uint32_t receive_depth;
    uint64_t messages; /* the initiator's requests so far, as this end has counted them */
};

/* Makes this end, and describes it in `ours`. */
void pass_open(struct pass *pass, struct session *session, const struct plan *plan, struct note *ours);
void pass_connect(struct pass *pass, const struct note *theirs);
void pass_close(struct pass *pass);
/* Sends the message that ends the responder's loop of receives. */
void pass_end_sends(struct pass *pass);

static inline void pass_check_alive(const struct pass *pass)
{
    if (atomic_load_explicit(&pass->session->failure, memory_order_relaxed))
        session_fail(pass->session, VIA_STATUS_FLUSHED);
}

/* Spins until there are completions, all successful, and returns how many are in pass->completions. */
static inline uint32_t pass_await(const struct pass *pass, struct via_cq *cq, uint32_t most)
{
    int count;
    while ((count = via_cq_poll(cq, pass->completions, (int)most)) == 0)
        pass_check_alive(pass);
    must(count, "poll");
    for (int i = 0; i < count; i++)
        if (pass->completions[i].status != VIA_STATUS_SUCCESS)
            session_fail(pass->session, pass->completions[i].status);
    return (uint32_t)count;
}

static inline void pass_post(const struct pass *pass, const struct via_request *requests, uint32_t count)
{
    if (via_qp_post(pass->qp, requests, (int)count) != (int)count)
        fail("cannot post a request: %s", via_last_error());
}

static inline void pass_post_receives(const struct pass *pass, uint32_t count)
{
    if (via_qp_receive(pass->qp, pass->receives, (int)count) != (int)count)
        fail("cannot post a receive: %s", via_last_error());
}

/* Readies a compare-swap that succeeds, and counts like a fetch-add, only if it is the pass's nth. */
static inline void pass_number_swap(const struct pass *pass, struct via_request *request, uint64_t n)
{
    request->compare = pass->plan.seed + n;
    request->operand = request->compare + 1;
}

/* ---- verify.c ---- */

/* Gives this end's source the bytes of `seed`, and its target different ones. */
void verify_prepare(const struct pass *pass, uint64_t seed);
/* The offset of the first wrong byte in this end's target after so many messages, or NO_WRONG_BYTE. */
uint64_t verify_target(const struct pass *pass, uint64_t messages);

/* ---- latency.c and throughput.c: the loops. Each leaves nothing outstanding at the initiator. ---- */

struct latency {
    uint64_t samples;
    double mean_us, p50_us, p99_us, p999_us, max_us;
};

struct throughput {
    uint64_t messages;
    double seconds;
    uint32_t batch, depth;
    uint64_t datagrams, resends; /* that this end sent */
};

/* Half a round trip for sends and writes, a whole one for the rest. */
void latency_measure(struct pass *pass, double seconds, struct latency *result);
void latency_finish(struct pass *pass);
void latency_respond(struct pass *pass);
void throughput_measure(struct pass *pass, double seconds, struct throughput *result);
/* Posts one request for each slot. */
void throughput_fill_slots(struct pass *pass);
void throughput_finish(struct pass *pass);
void throughput_respond(struct pass *pass);

/* ---- initiator.c, responder.c ---- */

void initiator_run(struct session *session, const struct options *options);
void responder_run(struct session *session);

/* ---- report.c ---- */

struct point {
    enum via_op op;
    uint32_t size;
    struct latency latency;
    struct throughput throughput;
};

struct report {
    const struct options *options;
    struct json_t *json;
    uint32_t done, total;
};

static inline bool measures(const struct report *report, enum measure measure)
{
    return report->options->measures & 1U << measure;
}

static inline double messages_per_second(const struct point *point)
{
    return (double)point->throughput.messages / point->throughput.seconds;
}

void report_begin(struct report *report, const struct options *options, const struct session *session, uint32_t points);
void report_progress(const struct report *report, const struct point *point);
void report_point(struct report *report, const struct point *point);
void report_end(struct report *report);
void report_erase_progress(void);
