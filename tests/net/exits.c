/* A program that exits with its NIC open. `check` also runs these with libcrypto as the only cipher. */
#include "topics.h"

#include <dlfcn.h>

static struct side *exiting;
static struct buffer last_words;

static void send_last_words(void)
{
    perform(exiting, &last_words, .op = VIA_OP_WRITE, .length = 8);
}

static void assert_sends_close(struct side *side, bool has_last_words)
{
    if (side->target) {
        pid_t child = fork_child();
        if (child) {
            reap(child, 0);
            return;
        }
        exiting = side;
        if (has_last_words)
            assert_ok(atexit(send_last_words));
    }
    assert_ok(setenv("VIADUCT_PEER_TIMEOUT", "never", 1)); /* so that only the CLOSE frame can tell the peer */
    side_open(side);
    last_words = shared_buffer(side, 8);
    assert_works(side, side->qp);
    meet(side);
    if (side->target) {
        *word_at(&last_words, 0) = 7;
        exit(0);
    }
    assert_soon(only_peer(side).error);
    assert_int_equal(*word_at(&last_words, 0), has_last_words ? 7 : 0);
    post(side->qp, &last_words, .op = VIA_OP_WRITE, .length = 8);
    expect(side, .status = VIA_STATUS_RETRY_EXCEEDED);
    assert_contains(query(side->qp).reason, "closed its NIC");
    side_close(side);
}

static void an_early_exit_handler_still_sends(struct side *side)
{
    assert_sends_close(side, true);
}

/* Then libcrypto cleans up at exit. */
static void a_program_that_started_libcrypto_sends_close(struct side *side)
{
    void *library = dlopen("libcrypto.so.3", RTLD_NOW);
    if (!library)
        library = dlopen("libcrypto.so.4", RTLD_NOW);
    int (*start)(uint64_t, const void *) = library ? dlsym(library, "OPENSSL_init_crypto") : NULL;
    assert_true(start && start(1, NULL));
    assert_sends_close(side, false);
}

const struct test exit_tests[] = {
    TEST(an_early_exit_handler_still_sends, BARE | PROCESSES | NOT_UNDER_TSAN),
    TEST(a_program_that_started_libcrypto_sends_close, BARE | PROCESSES | NOT_UNDER_TSAN),
    {0},
};
