/* This program links libcrypto itself, as some that Viaduct is preloaded into do. */
#include "link/crypto/crypto.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "link/crypto/libcrypto.h"
#include "unit.h"

static const uint8_t key[CRYPTO_KEY_BYTES] = {7}, zeroes[CRYPTO_KEY_BYTES];

static void the_engines_agree(void **state)
{
    (void)state;
#ifdef __x86_64__
    assert_string_equal(cipher_library(), "intel-ipsec-mb");
#endif
    struct cipher *ciphers[] = {cipher_create(CIPHER_FASTEST, key), cipher_create(CIPHER_LIBCRYPTO, key)};
    uint64_t seed = 1;
    for (size_t length = 0; length < 9000; length += length < 1600 ? 1 : 211) {
        static uint8_t header[200], plain[9000], apart[9100], in_place[9100];
        size_t header_length = next_random(&seed) % sizeof header, skew = next_random(&seed) % 64;
        uint64_t number = next_random(&seed);
        struct cipher *one = ciphers[number & 1], *other = ciphers[~number & 1];
        uint8_t *skewed = in_place + skew;
        fill_randomly(&seed, header, header_length);
        fill_randomly(&seed, plain, length);
        memset(in_place, 0, sizeof in_place);
        memcpy(skewed, plain, length);

        assert_true(cipher_encrypt(one, number, header, header_length, plain, length, apart));
        assert_true(cipher_encrypt(other, number, header, header_length, skewed, length, skewed));
        assert_memory_equal(apart, skewed, length + CRYPTO_TAG_BYTES);
        assert_int_equal(skewed[length + CRYPTO_TAG_BYTES], 0);

        assert_true(cipher_decrypt(one, number, header, header_length, skewed, length, skewed));
        assert_memory_equal(skewed, plain, length);
        apart[length + skew % CRYPTO_TAG_BYTES] ^= 1;
        assert_false(cipher_decrypt(other, number, header, header_length, apart, length, skewed));
    }
    cipher_destroy(ciphers[0]);
    cipher_destroy(ciphers[1]);
}

static bool agrees_with(const uint8_t *public)
{
    struct crypto_pair pair;
    uint8_t shared[CRYPTO_KEY_BYTES];
    return crypto_pair_make(&pair, key) && crypto_agree(&pair, public, shared);
}

static void our_failures_stay_out_of_the_programs_error_queue(void **state)
{
    (void)state;
    assert_false(agrees_with(zeroes)); /* a point of small order */
    assert_int_equal(ERR_peek_error(), 0);

    ERR_raise(ERR_LIB_USER, 42);
    assert_false(agrees_with(zeroes));
    assert_int_equal(ERR_get_error(), ERR_PACK(ERR_LIB_USER, 0, 42));
    assert_int_equal(ERR_get_error(), 0);
}

static void the_programs_properties_are_not_ours(void **state)
{
    (void)state;
    assert_true(EVP_set_default_properties(NULL, "provider=absent"));
    assert_null(EVP_MD_fetch(NULL, "SHA256", NULL));
    assert_true(agrees_with(key));
    assert_true(EVP_set_default_properties(NULL, ""));
    ERR_clear_error();
}

static void assert_succeeds(pid_t child)
{
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

/* Returns whether all is well. It is set only in a child. */
static bool (*check_after_clean_up)(void);

/* It is registered before crypto_load(), and so runs after any exit handler of Viaduct's. */
static void end_child(void)
{
    if (check_after_clean_up)
        _exit(!check_after_clean_up());
}

/* OpenSSL 3 cleans up within OPENSSL_cleanup(). OpenSSL 4 only notes the wish there, and cleans up at exit. */
static _Noreturn void clean_up_and_exit(bool (*check)(void))
{
    check_after_clean_up = check;
    alarm(60);
    OPENSSL_cleanup();
    exit(1);
}

static sem_t started, cleaned_up;
static pthread_t agreeing_thread;
static struct cipher *old_cipher;

/* Like a NIC's thread, it does not end while the process is exiting. */
static void *agree_until_refused(void *success)
{
    bool agreed = agrees_with(key);
    sem_post(&started);
    while (agrees_with(key))
        continue;
    sem_wait(&cleaned_up);
    return agreed ? success : NULL;
}

static bool everything_is_refused(void)
{
    uint8_t tag[CRYPTO_TAG_BYTES];
    void *agreed = NULL;
    sem_post(&cleaned_up);
    pthread_join(agreeing_thread, &agreed);
    bool encrypted = cipher_encrypt(old_cipher, 0, "", 0, "", 0, tag);
    cipher_destroy(old_cipher);
    return agreed && !encrypted;
}

static void a_thread_survives_the_clean_up_at_exit(void **state)
{
    (void)state;
    for (int round = 0; round < 10; round++) {
        pid_t child = fork();
        if (!child) {
            old_cipher = cipher_create(CIPHER_LIBCRYPTO, key);
            sem_init(&started, 0, 0);
            sem_init(&cleaned_up, 0, 0);
            pthread_create(&agreeing_thread, NULL, agree_until_refused, &started);
            sem_wait(&started);
            clean_up_and_exit(everything_is_refused);
        }
        assert_succeeds(child);
    }
}

static bool is_shut_down(void)
{
    return !libcrypto_enter();
}

static void a_signal_handler_may_exit_in_the_middle_of_a_call(void **state)
{
    (void)state;
    pid_t child = fork();
    if (!child && libcrypto_enter())
        clean_up_and_exit(is_shut_down);
    if (!child)
        _exit(1);
    assert_succeeds(child);
}

int main(void)
{
    const char *reason;
    if (atexit(end_child))
        errx(1, "atexit");
    if (crypto_load(&reason))
        errx(1, "%s", reason);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_engines_agree),
        cmocka_unit_test(our_failures_stay_out_of_the_programs_error_queue),
        cmocka_unit_test(the_programs_properties_are_not_ours),
        cmocka_unit_test(a_thread_survives_the_clean_up_at_exit),
        cmocka_unit_test(a_signal_handler_may_exit_in_the_middle_of_a_call),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
