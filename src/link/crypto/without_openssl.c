/* A build without OpenSSL. Since crypto_load() fails, nothing else here is called. */
#include <errno.h>

#include "link/crypto/crypto.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

int crypto_load(const char **reason)
{
    *reason = "a key is set, but this Viaduct was built without OpenSSL: install OpenSSL 3 or 4 (libssl-dev or "
              "openssl-devel), and build it again";
    return -ELIBACC;
}

void crypto_on_end(void (*callback)(void))
{
}

bool crypto_hash(const void *first, size_t first_length, const void *second, size_t second_length,
                 uint8_t hash[CRYPTO_HASH_BYTES])
{
    return false;
}

bool crypto_derive(const uint8_t salt[CRYPTO_HASH_BYTES], const void *secret, size_t secret_length, void *out,
                   size_t out_length)
{
    return false;
}

bool crypto_pair_make(struct crypto_pair *pair, const uint8_t random[CRYPTO_KEY_BYTES])
{
    return false;
}

bool crypto_agree(const struct crypto_pair *pair, const uint8_t peer_public[CRYPTO_KEY_BYTES],
                  uint8_t shared[CRYPTO_KEY_BYTES])
{
    return false;
}

struct cipher *cipher_create(enum cipher_engine engine, const uint8_t key[CRYPTO_KEY_BYTES])
{
    return NULL;
}

void cipher_destroy(struct cipher *cipher)
{
}

bool cipher_encrypt(struct cipher *cipher, uint64_t number, const void *header, size_t header_length, const void *in,
                    size_t length, void *out)
{
    return false;
}

bool cipher_may_be_abandoned(const struct cipher *cipher)
{
    return false;
}

bool cipher_decrypt(struct cipher *cipher, uint64_t number, const void *header, size_t header_length, const void *in,
                    size_t length, void *out)
{
    return false;
}

const char *cipher_library(void)
{
    return NULL;
}

/* NOLINTEND(misc-unused-parameters) */
