/* AES-256-GCM. On datagrams intel-ipsec-mb is several times as fast as libcrypto, but it exists only for x86-64. */
#include <dlfcn.h>
#include <endian.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "link/crypto/crypto.h"
#include "link/crypto/libcrypto.h"

#ifdef HAVE_IPSEC_MB
#include <intel-ipsec-mb.h>
#endif

enum { NONCE_BYTES = 12 };

struct cipher {
    EVP_CIPHER_CTX *evp; /* NULL if intel-ipsec-mb does the work */
    struct nonce {
        uint64_t number;
        uint8_t bytes[NONCE_BYTES];
    } nonces[2]; /* by the number's lowest bit */
#ifdef HAVE_IPSEC_MB
    alignas(64) struct gcm_key_data expanded;
    struct gcm_context_data scratch;
#endif
};

/* One datagram's worth of work. */
struct job {
    bool encrypting;
    const uint8_t *nonce;
    const void *header, *in;
    void *out;
    size_t header_length, length;
};

#ifdef HAVE_IPSEC_MB

static struct {
    aes_gcm_pre_t expand;
    aes_gcm_enc_dec_t encrypt, decrypt;
} ipsec_mb;

void cipher_load(void)
{
    char name[32];
    snprintf(name, sizeof name, "libIPSec_MB.so.%d", IMB_VERSION_NUM >> 16);
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return;
    __typeof__(imb_get_version) *version = dlsym(library, "imb_get_version");
    __typeof__(alloc_mb_mgr) *allocate = dlsym(library, "alloc_mb_mgr");
    __typeof__(init_mb_mgr_auto) *choose = dlsym(library, "init_mb_mgr_auto");
    __typeof__(free_mb_mgr) *release = dlsym(library, "free_mb_mgr");
    /* We hold its structs by value, and only a patch release is sure to keep their layout. */
    if (!version || !allocate || !choose || !release || version() >> 8 != IMB_VERSION_NUM >> 8)
        return;

    IMB_MGR *manager = allocate(0);
    if (!manager)
        return;
    IMB_ARCH architecture = IMB_ARCH_NONE;
    choose(manager, &architecture);
    if (architecture >= IMB_ARCH_SSE && !manager->imb_errno) { /* which tells of a failed self-test */
        ipsec_mb.expand = manager->gcm256_pre;
        ipsec_mb.encrypt = manager->gcm256_enc;
        ipsec_mb.decrypt = manager->gcm256_dec;
    }
    release(manager);
}

static bool ipsec_mb_run(struct cipher *cipher, const struct job *job)
{
    if (job->encrypting) {
        ipsec_mb.encrypt(&cipher->expanded, &cipher->scratch, job->out, job->in, job->length, job->nonce, job->header,
                         job->header_length, (uint8_t *)job->out + job->length, CRYPTO_TAG_BYTES);
        return true;
    }
    uint64_t claimed[2], computed[2];
    memcpy(claimed, (const uint8_t *)job->in + job->length, sizeof claimed);
    ipsec_mb.decrypt(&cipher->expanded, &cipher->scratch, job->out, job->in, job->length, job->nonce, job->header,
                     job->header_length, (uint8_t *)computed, sizeof computed);
    /* Volatile, so that the compiler cannot branch on one half and let the time tell a forger that it was right. */
    volatile uint64_t difference = (claimed[0] ^ computed[0]) | (claimed[1] ^ computed[1]);
    return difference == 0;
}

#else

void cipher_load(void)
{
}

#endif

static bool evp_set_key(struct cipher *cipher, const uint8_t key[CRYPTO_KEY_BYTES])
{
    if (!libcrypto_enter())
        return false;
    cipher->evp = libcrypto.EVP_CIPHER_CTX_new();
    bool done = cipher->evp && libcrypto.EVP_CipherInit_ex2(cipher->evp, libcrypto.aes_gcm, key, NULL, 1, NULL);
    libcrypto_leave();
    return done;
}

static bool evp_run(struct cipher *cipher, const struct job *job)
{
    if (!libcrypto_enter())
        return false;
    EVP_CIPHER_CTX *evp = cipher->evp;
    uint8_t *tag = (job->encrypting ? (uint8_t *)job->out : (uint8_t *)job->in) + job->length, nothing;
    int written;
    bool done =
        libcrypto.EVP_CipherInit_ex2(evp, NULL, NULL, job->nonce, job->encrypting, NULL) &&
        libcrypto.EVP_CipherUpdate(evp, NULL, &written, job->header, (int)job->header_length) &&
        libcrypto.EVP_CipherUpdate(evp, job->out, &written, job->in, (int)job->length) &&
        (job->encrypting || libcrypto.EVP_CIPHER_CTX_ctrl(evp, EVP_CTRL_AEAD_SET_TAG, CRYPTO_TAG_BYTES, tag) > 0) &&
        libcrypto.EVP_CipherFinal_ex(evp, &nothing, &written) &&
        (!job->encrypting || libcrypto.EVP_CIPHER_CTX_ctrl(evp, EVP_CTRL_AEAD_GET_TAG, CRYPTO_TAG_BYTES, tag) > 0);
    libcrypto_leave();
    return done;
}

bool cipher_needs_libcrypto(void)
{
#ifdef HAVE_IPSEC_MB
    return !ipsec_mb.expand;
#else
    return true;
#endif
}

const char *cipher_library(void)
{
    return cipher_needs_libcrypto() ? "libcrypto" : "intel-ipsec-mb";
}

struct cipher *cipher_create(enum cipher_engine engine, const uint8_t key[CRYPTO_KEY_BYTES])
{
    struct cipher *cipher = aligned_alloc(alignof(struct cipher), sizeof *cipher);
    if (!cipher)
        return NULL;
    cipher->evp = NULL;
    memset(cipher->nonces, 0, sizeof cipher->nonces);
#ifdef HAVE_IPSEC_MB
    if (engine == CIPHER_FASTEST && ipsec_mb.expand) {
        ipsec_mb.expand(key, &cipher->expanded);
        return cipher;
    }
#else
    (void)engine;
#endif
    if (evp_set_key(cipher, key))
        return cipher;
    cipher_destroy(cipher);
    return NULL;
}

void cipher_destroy(struct cipher *cipher)
{
    if (!cipher)
        return;
    if (cipher->evp && libcrypto_enter()) {
        libcrypto.EVP_CIPHER_CTX_free(cipher->evp);
        libcrypto_leave();
    }
    explicit_bzero(cipher, sizeof *cipher);
    free(cipher);
}

static inline const uint8_t *nonce_of(struct cipher *cipher, uint64_t number)
{
    struct nonce *nonce = &cipher->nonces[number % 2];
    if (nonce->number != number) {
        uint64_t big_endian = htobe64(number);
        memcpy(nonce->bytes + NONCE_BYTES - sizeof big_endian, &big_endian, sizeof big_endian);
        nonce->number = number;
    }
    return nonce->bytes;
}

/* The next nonce is written a datagram early. A wide load of what has only just been stored waits for all earlier
 * instructions, and that costs a tenth of a datagram's time. */
static inline bool run(struct cipher *cipher, uint64_t number, struct job *job)
{
    job->nonce = nonce_of(cipher, number);
    nonce_of(cipher, number + 1);
#ifdef HAVE_IPSEC_MB
    if (!cipher->evp)
        return ipsec_mb_run(cipher, job);
#endif
    return evp_run(cipher, job);
}

bool cipher_encrypt(struct cipher *cipher, uint64_t number, const void *header, size_t header_length, const void *in,
                    size_t length, void *out)
{
    struct job job = {
        .encrypting = true, .header = header, .header_length = header_length, .in = in, .length = length, .out = out};
    return run(cipher, number, &job);
}

bool cipher_may_be_abandoned(const struct cipher *cipher)
{
    return !cipher->evp;
}

bool cipher_decrypt(struct cipher *cipher, uint64_t number, const void *header, size_t header_length, const void *in,
                    size_t length, void *out)
{
    struct job job = {.header = header, .header_length = header_length, .in = in, .length = length, .out = out};
    return run(cipher, number, &job);
}
