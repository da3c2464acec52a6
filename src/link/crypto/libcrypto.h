/* The two libraries behind crypto.h. Viaduct is preloaded into other people's programs, so it links neither. */
#pragma once

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <stdbool.h>

// clang-format off
#define LIBCRYPTO_FUNCTIONS(X) \
    X(ERR_pop_to_mark) X(ERR_set_mark) X(EVP_CIPHER_CTX_ctrl) X(EVP_CIPHER_CTX_free) X(EVP_CIPHER_CTX_new) \
    X(EVP_CIPHER_fetch) X(EVP_CipherFinal_ex) X(EVP_CipherInit_ex2) X(EVP_CipherUpdate) X(EVP_DigestFinal_ex) \
    X(EVP_DigestInit_ex2) X(EVP_DigestUpdate) X(EVP_KDF_CTX_free) X(EVP_KDF_CTX_new) X(EVP_KDF_derive) \
    X(EVP_KDF_fetch) X(EVP_MD_CTX_free) X(EVP_MD_CTX_new) X(EVP_MD_fetch) X(EVP_PKEY_CTX_free) \
    X(EVP_PKEY_CTX_new_from_name) X(EVP_PKEY_CTX_new_from_pkey) X(EVP_PKEY_derive) X(EVP_PKEY_derive_init) \
    X(EVP_PKEY_derive_set_peer_ex) X(EVP_PKEY_free) X(EVP_PKEY_fromdata) X(EVP_PKEY_fromdata_init) \
    X(EVP_PKEY_get_raw_public_key) X(OPENSSL_init_crypto) X(OSSL_LIB_CTX_new)
// clang-format on

struct libcrypto {
#define MEMBER(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses): a declarator */
    LIBCRYPTO_FUNCTIONS(MEMBER)
#undef MEMBER
    OSSL_LIB_CTX *context; /* our own, so that the program's providers and properties are not ours, nor ours its */
    EVP_MD *sha256;
    EVP_KDF *hkdf;
    EVP_CIPHER *aes_gcm;
};

/* Constant once crypto_load() has succeeded. */
extern struct libcrypto libcrypto;

/* These bracket every use of it. The pair keeps our errors out of the thread's OpenSSL error queue, and holds off the
 * clean-up that libcrypto does at exit, while our threads still run. After that clean-up, entering fails. */
bool libcrypto_enter(void);
void libcrypto_leave(void);

/* Whether even CIPHER_FASTEST needs libcrypto. */
bool cipher_needs_libcrypto(void);
/* Looks for intel-ipsec-mb; called once, by crypto_load(). */
void cipher_load(void);
