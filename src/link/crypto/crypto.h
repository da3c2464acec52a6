/* The primitives under the handshake and the AEAD, from libraries that are loaded only once a key is set. A function
 * that returns bool also fails for want of memory, and once an exiting program has shut libcrypto down. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CRYPTO_KEY_BYTES = 32, CRYPTO_HASH_BYTES = 32, CRYPTO_TAG_BYTES = 16 };

/* Comes before everything else here; any thread may call it again. It opens files, so hold no lock.
 * Returns 0, or -ELIBACC and a `reason` that lasts until the thread's next call, which tries anew. */
int crypto_load(const char **reason);
/* libcrypto outlasts exit(), unless the program had it before we did, or shuts it down. If that is about to end
 * encryption, `callback` runs first. */
void crypto_on_end(void (*callback)(void));

/* SHA-256 of `first` followed by `second`. `hash` may be either. */
bool crypto_hash(const void *first, size_t first_length, const void *second, size_t second_length,
                 uint8_t hash[CRYPTO_HASH_BYTES]);
/* HKDF-SHA256 (RFC 5869) with no info. */
bool crypto_derive(const uint8_t salt[CRYPTO_HASH_BYTES], const void *secret, size_t secret_length, void *out,
                   size_t out_length);

/* X25519. */
struct crypto_pair {
    uint8_t secret[CRYPTO_KEY_BYTES], public[CRYPTO_KEY_BYTES];
};

bool crypto_pair_make(struct crypto_pair *pair, const uint8_t random[CRYPTO_KEY_BYTES]);
/* Fails for a `peer_public` of small order. */
bool crypto_agree(const struct crypto_pair *pair, const uint8_t peer_public[CRYPTO_KEY_BYTES],
                  uint8_t shared[CRYPTO_KEY_BYTES]);

/* AES-256-GCM under one key, for one thread at a time. The nonce is Noise's: 32 zero bits, then `number`, big-endian.
 * Ciphertext is `length` bytes followed by the tag. `out` is `in` or apart from it. */
struct cipher;

enum cipher_engine {
    CIPHER_FASTEST, /* intel-ipsec-mb where it is installed and the processor suits it, else libcrypto */
    CIPHER_LIBCRYPTO,
};

/* NULL on failure. */
struct cipher *cipher_create(enum cipher_engine engine, const uint8_t key[CRYPTO_KEY_BYTES]);
/* Wipes and frees. Takes NULL too. */
void cipher_destroy(struct cipher *cipher);
bool cipher_encrypt(struct cipher *cipher, uint64_t number, const void *header, size_t header_length, const void *in,
                    size_t length, void *out);
/* Whether that holds no lock and allocates nothing, and so could be cut short by a fault. */
bool cipher_may_be_abandoned(const struct cipher *cipher);
/* Writes to `out` even if the tag is wrong. */
bool cipher_decrypt(struct cipher *cipher, uint64_t number, const void *header, size_t header_length, const void *in,
                    size_t length, void *out);
/* The library behind CIPHER_FASTEST: "intel-ipsec-mb" or "libcrypto". */
const char *cipher_library(void);
