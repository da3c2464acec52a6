/* The harness of the conformance and host suites.
 *
 * A test is one function that two sides run at once, the requester and the target, each in a new process with a NIC of
 * its own. They talk over a socket pair, so no test knows which link joins them. A failed assertion, a crash, a hang or
 * a leaked descriptor on either side fails the test. Under ThreadSanitizer the sides are threads of one process.
 *
 *   test_conformance [PATTERN]   runs the tests whose names match, such as 'faults*asleep'
 *   $VIADUCT_TEST_SEED           seeds whatever is random (default 1)
 *   $VIADUCT_TEST_NETNS          the file of a network namespace for the target to enter */
#pragma once

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>
#include <unistd.h>

#include <cmocka.h>
#include <viaduct.h>

#ifdef __has_feature
#if __has_feature(thread_sanitizer)
#define UNDER_TSAN 1
#endif
#endif
#ifdef __SANITIZE_THREAD__
#define UNDER_TSAN 1
#endif
#ifndef UNDER_TSAN
#define UNDER_TSAN 0
#endif

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1024)
#define MIB (KIB * KIB)

#define CHANNEL_FILE "memfd:viaduct-channel"
#define TILE_BYTES (61 * (64 * KIB))   /* whole pages, but no power of two */
#define FOREIGN_ADDRESS "203.0.113.99" /* reserved for documentation, so not this host's */

enum {
    PATIENCE_MS = 20000,           /* for what must happen */
    MOMENT_MS = 10,                /* for what must not */
    PEER_LOSS_DELAY_NS = 50000000, /* until a request to a peer that is gone fails */
    REMOTE_RIGHTS = VIA_ACCESS_REMOTE_WRITE | VIA_ACCESS_REMOTE_READ | VIA_ACCESS_REMOTE_ATOMIC,
};

/* ---- Sides ---- */

enum memory { MEMORY_HEAP, MEMORY_ALLOC };
/* How the target passes the time. A link may take a different path for each. */
enum manner { MANNER_ASLEEP, MANNER_POLLING, MANNER_SPINNING };

struct side {
    bool requester, target; /* both, in a test that runs ALONE */
    enum memory memory;
    enum manner manner;
    int socket;
    uint64_t random; /* starts equal on both sides */

    struct via_nic *nic;
    struct via_domain *domain;
    struct via_cq *cq;
    struct via_qp *qp; /* connected to the other side's, or to itself; allows everything */
    char peer_host[VIA_ADDRESS_TEXT_MAX];
    pid_t peer_pid;

    struct via_cq *idle_cq;
    int events[2];
    struct allocation *allocations;
};

/* The harness calls these around a test, unless it is BARE. Opening takes both sides. */
void side_open(struct side *side);
void side_close(struct side *side);
/* The half of side_open() that needs no peer: everything but `qp`, `peer_host` and `peer_pid`. */
void side_open_nic(struct side *side);

void tell(struct side *side, const void *bytes, size_t length);
/* Waits in the side's manner. */
void hear(struct side *side, void *bytes, size_t length);
bool has_word(struct side *side);
/* Each gets the other's bytes, or value. */
void swap(struct side *side, void *bytes, size_t length);
uint64_t swap_value(struct side *side, uint64_t value);
/* Returns once both sides have called it. */
void meet(struct side *side);

/* An idle queue pair. Options left at zero mean side->cq and REMOTE_RIGHTS. */
struct via_qp *new_qp(struct side *side, struct via_qp_options options);
struct via_cq *new_cq(struct side *side, struct via_cq_options options);
/* Both sides call these. */
struct via_qp *connect_qp(struct side *side, struct via_qp *qp);
void replace_qp(struct side *side, struct via_qp_options options);
struct via_qp_info query(struct via_qp *qp);
void move_to(struct via_qp *qp, enum via_qp_state state);
void set_retries(struct via_qp *qp, uint32_t count, uint32_t timeout_us);
/* Takes an idle queue pair to READY as verbs does, with the remote members and send sequence of `attr`. */
void ready_by_hand(struct via_qp *qp, struct via_qp_attr attr);

struct via_listener *new_listener(struct side *side, struct via_listener_options options);
struct via_qp *dial_new_qp(struct side *side, struct via_dial dial);
struct via_call *next_call(struct via_listener *listener);
/* The only peer of the side's NIC. */
struct via_peer_info only_peer(struct side *side);

struct via_event next_event(struct side *side);
bool has_event(struct side *side, int timeout_ms);
/* Also checks that `qp` is in error, with a reason. */
void expect_event(struct side *side, enum via_event_kind kind, struct via_qp *qp);

/* ---- Buffers ---- */

struct buffer {
    uint8_t *bytes;
    size_t length;
    struct via_region *region;
    uint32_t key;
    struct via_remote_region remote; /* the other side's buffer, once shared */
};

/* Zeroed memory of the side's kind, which lasts until side_close(). */
uint8_t *new_memory(struct side *side, size_t length);
void free_memory(struct side *side);
/* Fresh pages, which cost nothing until they are used. */
uint8_t *untouched_memory(size_t length);
/* The same TILE_BYTES over and over, so that any length is cheap. */
uint8_t *tiled_memory(size_t length);
struct buffer register_buffer(struct via_domain *domain, void *bytes, size_t length, unsigned access);
/* Zeroed, with every right. */
struct buffer new_buffer(struct side *side, size_t length);
/* Both sides call these. */
struct buffer share(struct side *side, struct buffer buffer);
struct buffer shared_buffer(struct side *side, size_t length);
struct via_piece piece_of(const struct buffer *buffer, size_t at, size_t length);
uint64_t *word_at(const struct buffer *buffer, size_t at);

/* Writes a pattern that depends on the seed and the distance from `bytes`, and holds no zero byte. */
void fill(void *bytes, size_t length, uint64_t seed);
uint64_t random_below(uint64_t *state, uint64_t limit);

/* ---- Work ---- */

/* A request with one piece, from a shared buffer to its twin. */
struct work {
    uint64_t id;
    enum via_op op;
    unsigned flags;
    size_t at, remote_at;
    size_t length; /* an atomic's is 8 */
    uint32_t immediate;
    uint64_t operand, compare;
    uint32_t remote_number;
};

bool is_atomic(enum via_op op);
/* The request refers to `piece`, which this fills in. */
struct via_request request_for(const struct buffer *buffer, struct work work, struct via_piece *piece);
int post_work(struct via_qp *qp, const struct buffer *buffer, struct work work);
int try_receive(struct via_qp *qp, const struct buffer *buffer, uint64_t id, size_t at, size_t length);
/* Waits in the side's manner. */
struct via_completion next_completion(struct side *side, struct via_cq *cq);

#define try_post(qp, buffer, ...) post_work(qp, buffer, (struct work){__VA_ARGS__})
#define post(...) assert_returns(try_post(__VA_ARGS__), 1)
#define post_receive(...) assert_returns(try_receive(__VA_ARGS__), 1)
/* Posts to side->qp, and expects success. */
#define perform(side, buffer, ...) perform_work(side, buffer, (struct work){__VA_ARGS__}, HERE)
/* Compares the id, the status, and `qp` if given; after a success the op too, and all that a receive reports. */
#define assert_completion(got, ...) check_completion(got, (struct via_completion){__VA_ARGS__}, HERE)
#define expect_on(side, cq, ...) assert_completion(next_completion(side, cq), __VA_ARGS__)
#define expect(side, ...) expect_on(side, (side)->cq, __VA_ARGS__)
#define assert_no_completion(cq) assert_returns(via_cq_poll(cq, &(struct via_completion){0}, 1), 0)
#define expect_nothing(cq) assert_fails(via_cq_wait(cq, &(struct via_completion){0}, 1, MOMENT_MS), -ETIMEDOUT)
/* Both sides call it: proves that a send gets through `qp`, each way. Its completions go to side->cq. */
void assert_works(struct side *side, struct via_qp *qp);
/* Writes a pattern over all of the twin, again and again. After the first time, tells the other side one byte. */
enum via_status write_until_failure(struct side *side, const struct buffer *buffer);

/* ---- Datagrams ---- */

enum { QKEY = 0x51c, DATAGRAM_BYTES = 4096, DATAGRAM_SLOT = VIA_DATAGRAM_HEADER + DATAGRAM_BYTES };

struct destination {
    struct via_address address;
    uint32_t number, qkey;
};

/* Ready, and with QKEY. */
struct via_qp *new_datagram_qp(struct side *side, struct via_qp_options options);
struct destination destination_of(struct side *side, struct via_qp *qp);
/* Both sides call it, and get the other's. */
struct destination swap_destination(struct side *side, struct via_qp *qp);
/* A connected queue pair ignores `to`. */
int post_work_to(struct via_qp *qp, struct destination to, const struct buffer *buffer, struct work work);
/* The next completion must be of a datagram that filled the receive `id`, at `at`, from `seed`. */
struct via_completion expect_datagram(struct side *side, const struct buffer *buffer, uint64_t id, size_t at,
                                      size_t length, uint64_t seed);

#define try_post_to(qp, to, buffer, ...) post_work_to(qp, to, buffer, (struct work){__VA_ARGS__})
#define post_to(...) assert_returns(try_post_to(__VA_ARGS__), 1)
#define await_drops(qp, count) assert_soon(query(qp).counters.drops == (count))

/* ---- Assertions; cmocka's work too, in any process and thread of a test ---- */

struct place {
    const char *file;
    int line;
};
#define HERE ((struct place){__FILE__, __LINE__})

#define assert_returns(call, expected) check_result(call, expected, #call, HERE)
#define assert_ok(call) assert_returns(call, 0)
/* Also demands a fresh reason of one line. */
#define assert_fails(call, error) (spoil_last_error(), check_failure(call, error, #call, HERE))
#define assert_filled(bytes, length, seed) check_filled(bytes, length, seed, HERE)
#define assert_blank(bytes, length) check_blank(bytes, length, HERE)
#define assert_contains(text, part) check_contains(text, part, HERE)
/* Waits until the condition holds. */
#define assert_soon(condition)                                                                                         \
    for (uint64_t since_ns = now_ns(); !(condition);)                                                                  \
    be_patient(since_ns, #condition, HERE)

/* Says what this thread is doing, for the message of a failure. */
__attribute__((format(printf, 1, 2))) void note(const char *format, ...);
__attribute__((format(printf, 2, 3))) _Noreturn void fail_at(struct place place, const char *format, ...);

void check_result(long result, long expected, const char *call, struct place place);
void spoil_last_error(void);
void check_failure(long result, long expected, const char *call, struct place place);
void check_filled(const void *bytes, size_t length, uint64_t seed, struct place place);
void check_blank(const void *bytes, size_t length, struct place place);
void check_contains(const char *text, const char *part, struct place place);
void check_completion(struct via_completion got, struct via_completion expected, struct place place);
void perform_work(struct side *side, const struct buffer *buffer, struct work work, struct place place);
void be_patient(uint64_t since_ns, const char *condition, struct place place);
/* Makes assertions end this process with a message, instead of returning to cmocka. */
void fail_by_exiting(void);
void name_thread(const char *name);

/* ---- The process ---- */

uint64_t now_ns(void);
bool is_over_roce(void);
bool is_readable(int fd, int timeout_ms);
/* How many descriptors, or mappings, name something that contains `part`. */
int count_descriptors(const char *part);
int count_mappings(const char *part);
int count_threads(void);

struct mapping {
    uint8_t *start;
    size_t length;
};

/* The shared memory of a channel, other than the one at `known`. */
struct mapping find_channel(const uint8_t *known);

/* fork(), but the child does not outlive us. */
pid_t fork_child(void);
/* Waits for the child to end by that signal or, given 0, with success. */
void reap(pid_t child, int signal);
/* Whether all of its threads have stopped, which stop_process() waits for. */
bool is_stopped(pid_t pid);
void stop_process(pid_t pid);
/* Makes a system call fail with EPERM in all of this process's threads. */
void forbid(int call);

/* ---- Suites ---- */

enum trait {
    ALONE = 1 << 0,       /* one side only */
    BARE = 1 << 1,        /* the test opens its own NICs */
    PROCESSES = 1 << 2,   /* the sides cannot be threads */
    EACH_MEMORY = 1 << 3, /* runs once for each kind of memory */
    EACH_MANNER = 1 << 4,
    EACH_PATH = EACH_MEMORY | EACH_MANNER,
    HEAVY = 1 << 5, /* is costly, and runs only under the pattern 'heavy*' */
    NOT_UNDER_TSAN = 1 << 6,
    NOT_OVER_ROCE = 1 << 7, /* it tests what that protocol lacks; docs/roce.md has the list */
};

/* A topic is an array of these that ends with {0}. */
struct test {
    const char *file, *name;
    void (*run)(struct side *side);
    unsigned traits;
};
// clang-format off
#define TEST(function, traits) {__FILE__, #function, function, traits}
// clang-format on

int run_suite(const struct test *const *topics, size_t count, int argc, char **argv);
