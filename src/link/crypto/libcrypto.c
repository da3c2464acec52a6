/* Loads libcrypto, without disturbing a program that uses OpenSSL itself. */
#include "link/crypto/libcrypto.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "link/crypto/crypto.h"

struct libcrypto libcrypto;

static _Thread_local char failure[256];

static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;

/* Users read-lock it. fork() never finds it held, since it waits for `loading` and the NICs' locks, and every user
 * holds one of those. */
static pthread_rwlock_t in_use = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static atomic_bool shut_down;
static void (*_Atomic on_end)(void);

bool libcrypto_enter(void)
{
    pthread_rwlock_rdlock(&in_use);
    if (shut_down) {
        pthread_rwlock_unlock(&in_use);
        return false;
    }
    libcrypto.ERR_set_mark();
    return true;
}

void libcrypto_leave(void)
{
    libcrypto.ERR_pop_to_mark();
    pthread_rwlock_unlock(&in_use);
}

void crypto_on_end(void (*callback)(void))
{
    on_end = callback;
}

/* Lets the NICs close their channels while they can still encrypt, and then waits for libcrypto's users to leave. */
static void before_clean_up(void)
{
    void (*callback)(void) = on_end;
    if (callback && cipher_needs_libcrypto())
        callback();

    /* Not for ever: a signal handler that calls exit() may have interrupted a user on this very thread. */
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    shut_down = true;
    if (!pthread_rwlock_timedwrlock(&in_use, &deadline))
        pthread_rwlock_unlock(&in_use);
}

/* OpenSSL 3 and 4 are alike in all that we use, so either serves any build. The release of our headers is tried
 * first, and again last, so that dlerror() names that one. */
static void *open_library(int flags)
{
    static const char *const names[] = {"libcrypto.so.3", "libcrypto.so.4"};
    void *library = NULL;

    for (int tries = 0; tries < 3 && !library; tries++)
        library = dlopen(names[(tries + (OPENSSL_VERSION_MAJOR > 3)) % 2], RTLD_NOW | RTLD_LOCAL | flags);
    return library;
}

static bool find_functions(void *library)
{
    static const struct {
        const char *name;
        void *pointer;
    } functions[] = {
#define ENTRY(name) {#name, &libcrypto.name},
        LIBCRYPTO_FUNCTIONS(ENTRY)
#undef ENTRY
    };

    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        void *function = dlsym(library, functions[i].name);
        if (!function)
            return false;
        memcpy(functions[i].pointer, &function, sizeof function);
    }
    return true;
}

static bool fetch_algorithms(void)
{
    if (!libcrypto.context && !(libcrypto.context = libcrypto.OSSL_LIB_CTX_new()))
        return false;
    if (!libcrypto.sha256)
        libcrypto.sha256 = libcrypto.EVP_MD_fetch(libcrypto.context, "SHA256", NULL);
    if (!libcrypto.hkdf)
        libcrypto.hkdf = libcrypto.EVP_KDF_fetch(libcrypto.context, "HKDF", NULL);
    if (!libcrypto.aes_gcm)
        libcrypto.aes_gcm = libcrypto.EVP_CIPHER_fetch(libcrypto.context, "AES-256-GCM", NULL);
    return libcrypto.sha256 && libcrypto.hkdf && libcrypto.aes_gcm;
}

/* libcrypto reads its configuration file and builds its tables at first use. Better now than under a NIC's lock. */
static bool warm_up(void)
{
    static const uint8_t random[CRYPTO_KEY_BYTES];
    struct crypto_pair pair;
    uint8_t shared[CRYPTO_KEY_BYTES], derived[CRYPTO_KEY_BYTES];
    return crypto_pair_make(&pair, random) && crypto_agree(&pair, pair.public, shared) &&
           crypto_derive(random, shared, sizeof shared, derived, sizeof derived);
}

/* Has before_clean_up() run before libcrypto frees its state. OpenSSL 3 has a hook for that, and 4 does not. There,
 * OPENSSL_cleanup() only sets a flag, and the library's destructor, which may come before ours, does the work. So if
 * the program had the library first, and may have set that flag, an exit handler stands in for the hook. */
static bool listen_for_clean_up(void *library, bool is_programs)
{
    int (*on_clean_up)(void (*)(void)) = dlsym(library, "OPENSSL_atexit");

    if (on_clean_up)
        return on_clean_up(before_clean_up);
    dlerror();
    return !is_programs || !atexit(before_clean_up);
}

/* A failure may pass, as a want of descriptors does, and so the next call carries on from where this one stopped. */
static bool load(void)
{
    static void *library;
    static bool is_programs, hears_of_clean_up;

    if (!library) {
        library = open_library(RTLD_NOLOAD);
        is_programs = library;
    }
    if (!library)
        library = open_library(0);
    if (!library || !find_functions(library)) {
        snprintf(failure, sizeof failure, "a key is set, but the libcrypto of OpenSSL 3 or 4 cannot be loaded: %s",
                 dlerror());
        return false;
    }
    /* Exit handlers and destructors still send. This has no effect if the program has started libcrypto already. */
    libcrypto.OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
    libcrypto.ERR_set_mark();
    hears_of_clean_up = hears_of_clean_up || listen_for_clean_up(library, is_programs);
    bool fetched = hears_of_clean_up && fetch_algorithms();
    libcrypto.ERR_pop_to_mark();
    if (!fetched || !warm_up()) {
        snprintf(failure, sizeof failure, "libcrypto does not offer X25519, AES-256-GCM, HKDF and SHA-256");
        return false;
    }
    cipher_load();
    return true;
}

static void lock_loading(void)
{
    pthread_mutex_lock(&loading);
}

static void unlock_loading(void)
{
    pthread_mutex_unlock(&loading);
}

static void prepare_for_fork(void)
{
    pthread_atfork(lock_loading, unlock_loading, unlock_loading);
}

int crypto_load(const char **reason)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static bool loaded;

    pthread_once(&once, prepare_for_fork);
    lock_loading();
    loaded = loaded || load();
    int error = loaded ? 0 : -ELIBACC;
    unlock_loading();
    *reason = error ? failure : "";
    return error;
}
