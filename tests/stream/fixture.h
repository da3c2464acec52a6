/* Both ends live in this process. Callbacks only take notes, since an assertion may fail on the main thread alone.
 *
 *   test_stream [PATTERN]   by default, all but the tests whose names start with apart_
 *   $VIADUCT_TEST_NETNS     a network namespace for the receivers, whose address is $HOST_B */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>
#include <viaduct/stream.h>

#define KIB ((size_t)1024)
#define MIB (KIB * KIB)
enum { PATIENCE_MS = 30000, MOMENT_MS = 10, RESULTS_MAX = 4096 };

/* What one end's callbacks have said. A frame's context is its index among the results. */
struct notes {
    atomic_uint connections, disconnections, closings, callbacks;
    atomic_int error; /* of the latest disconnection */
    atomic_uint calls[RESULTS_MAX];
    struct via_frame_result results[RESULTS_MAX];
    void (*after_frame)(struct notes *notes, const struct via_frame_result *result);
    void (*after_state)(struct notes *notes, const struct via_stream_change *change);
    void *own;
};

struct pair {
    struct via_sender *sender;
    struct via_receiver *receiver;
    struct notes sent, received;
};

/* Each test's state is a zeroed pair. What it leaves open is closed, and no descriptor may leak. */
int pair_setup(void **state);
int pair_teardown(void **state);
#define PAIR_TEST(test) cmocka_unit_test_setup_teardown(test, pair_setup, pair_teardown)

/* These fill in the callbacks and, unless `ports` is NULL, the destinations. */
struct via_receiver *open_receiver(struct via_receiver_options options, struct notes *notes);
struct via_sender *open_sender(struct via_sender_options options, const uint16_t *ports, struct notes *notes);
struct via_destination destination_at(uint16_t port);
/* Opens the pair's sender, and waits until it is connected to the pair's receiver. */
void connect_sender(struct pair *pair, uint32_t depth);
struct pair *connect_pair(void **state, struct via_receiver_options options, uint32_t depth);
void close_sender(struct pair *pair);
void close_receiver(struct pair *pair);

uint64_t now_ns(void);
void await_count(const atomic_uint *count, unsigned least);
void await_error(const struct notes *notes, int error);
const struct via_frame_result *await_result(struct notes *notes, size_t index);
uint32_t draw(uint64_t *seed, uint32_t below);
/* Bytes that differ for each index, and stay valid. */
const uint8_t *pattern(size_t index);
enum { PATTERN_BYTES = 8 << 20 };
/* Submits `length` bytes of pattern(index), with the index as its user data. */
int submit(struct via_sender *sender, uint16_t stream, size_t index, size_t length);
const struct via_received_frame *next_frame(struct via_receiver *receiver);
/* The next frame must be that of submit(). */
const struct via_received_frame *expect_frame(struct via_receiver *receiver, size_t index, size_t length);
void expect_wait(struct via_receiver *receiver, int error);
/* The next wait must report the end of that source's connection, and that must be `ending`. */
void expect_end(struct via_receiver *receiver, uint32_t source, int ending);
void release(struct via_receiver *receiver, const struct via_received_frame *frame);

int test_buffers(void);
int test_delivery(void);
int test_life(void);
int test_media(void);
int test_peers(void);
int test_playout(void);
int test_room(void);
int test_rogues(void);
int test_space(void);
