/* Two ends of a connection, each with a context of its own. */
#pragma once

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>
#include <infiniband/verbs.h>

enum {
    BUFFER_BYTES = 1 << 18,
    DEPTH = 100, /* more than the front end converts at once */
    PIECES = 3,
    PATIENCE_MS = 30000,
    REMOTE_RIGHTS = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
    ALL_RIGHTS = IBV_ACCESS_LOCAL_WRITE | REMOTE_RIGHTS,
    INIT_MASK = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
    RTR_MASK = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
               IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
    RTS_MASK =
        IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC,
};

struct end {
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ibv_comp_channel *channel;
    struct ibv_cq *cq; /* its cq_context is the end */
    struct ibv_qp *qp;
    struct ibv_mr *mr;
    uint8_t *buffer; /* starts as pattern() of its seed */
    struct ibv_sge piece;
};

extern struct end a, b;
extern int chosen_device; /* the one that open_context() opens */

/* cmocka set-ups and the teardown for `a` and `b`. Closing a context destroys whatever is left in it. */
int open_ends(void **state);
int connect_ends(void **state);
int close_ends(void **state);
#define UNCONNECTED(test) cmocka_unit_test_setup_teardown(test, open_ends, close_ends)
#define CONNECTED(test) cmocka_unit_test_setup_teardown(test, connect_ends, close_ends)

enum { SEED_A = 1, SEED_B = 2 };

struct ibv_context *open_context(void);
void open_end_without_qp(struct end *end, unsigned seed, unsigned rights);
void open_end(struct end *end, unsigned seed);
void close_end(struct end *end);
struct ibv_qp_init_attr qp_init_attr(const struct end *end);
/* Destroys the end's queue pair, and makes another. */
void replace_qp(struct end *end, struct ibv_qp_init_attr init);
/* The same, for these IBV_QP_EX_WITH_ operations. */
void make_extended(struct end *end, struct ibv_pd *pd, uint64_t operations);

/* Good values for all three moves, towards a queue pair on this host. */
struct ibv_qp_attr attr_towards(const struct end *end, uint32_t qp_number);
int move(struct end *end, struct ibv_qp_attr attr, enum ibv_qp_state state, int mask);
void bring_up(struct end *end, struct ibv_qp_attr attr);
void connect_both(void);
enum ibv_qp_state state_of(const struct end *end);

struct ibv_sge piece_of(const struct end *end, size_t offset, uint32_t length);
/* A signalled request for the first bytes of both buffers. It uses from->piece. */
struct ibv_send_wr request(struct end *from, enum ibv_wr_opcode opcode, uint32_t length, const struct end *to);
void post(struct end *end, struct ibv_send_wr wr);
int try_post(struct end *end, struct ibv_send_wr wr);
void post_shared_receive(struct end *end, struct ibv_srq *srq, uint64_t id);
void post_receive(struct end *end, uint64_t id, size_t offset, uint32_t length);
/* Waits for the next completion, which must have this status. */
struct ibv_wc complete(struct end *end, enum ibv_wc_status status);
void assert_no_completion(struct end *end);
/* The bytes at `offset` must be those that a buffer of this seed started with at `origin`. */
void assert_pattern(const struct end *end, size_t offset, size_t length, unsigned seed, size_t origin);
bool is_readable(int fd, int timeout_ms);
/* Waits for the next asynchronous event. The second also acknowledges it. */
struct ibv_async_event expect_event(struct end *end, enum ibv_event_type type);
void expect_event_on(struct end *end, enum ibv_event_type type, const void *element);

enum { QKEY = 0x1234, GRH_BYTES = sizeof(struct ibv_grh), GROUP_NUMBER = 0xffffff };

/* Replaces the end's queue pair with one of that type. The second also makes a UD one ready. */
void become(struct end *end, enum ibv_qp_type type);
void start_datagrams(struct end *end);
/* Of the buffer's first bytes. Waits for its completion. */
void send_datagram(struct end *from, struct ibv_ah *ah, uint32_t number, uint32_t qkey, uint32_t length);

struct ibv_xrcd *open_domain(const struct end *end, int fd, int flags);
struct ibv_qp *create_target(struct ibv_xrcd *xrcd);
struct ibv_qp *open_target(struct ibv_xrcd *xrcd, uint32_t number);
struct ibv_srq *create_xrc_srq(struct end *end, struct ibv_xrcd *xrcd, uint32_t *number);

#define assert_fails(failed, error)                                                                                    \
    do {                                                                                                               \
        errno = 0;                                                                                                     \
        assert_true(failed);                                                                                           \
        assert_int_equal(errno, error);                                                                                \
    } while (0)

int test_device(void);
int test_transfer(void);
int test_failures(void);
int test_states(void);
int test_events(void);
int test_loading(void);
int test_unreliable(void);
int test_queues(void);
int test_extended(void);
int test_memory(void);
int test_xrc(void);
int test_handles(void);
int test_event_loop(void);
int test_newer(void);
