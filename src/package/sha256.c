/* SHA-256, through libcrypto's direct functions. OpenSSL 3 deprecates them for EVP, whose first use
 * takes as long as hashing 5 MB. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "package/sha256.h"

#include <openssl/sha.h>
#include <stdlib.h>

#define WINDOW_SIZE ((size_t)512 << 10)

_Static_assert(sizeof(SHA256_CTX) <= sizeof(tn_hasher), "tn_hasher holds libcrypto's state");

void tn_hasher_start(tn_hasher *hasher)
{
    SHA256_Init((SHA256_CTX *)hasher);
}

void tn_hasher_add(tn_hasher *hasher, const void *bytes, size_t size)
{
    SHA256_Update((SHA256_CTX *)hasher, bytes, size);
}

tn_digest tn_hasher_finish(tn_hasher *hasher)
{
    tn_digest digest;
    SHA256_Final(digest.bytes, (SHA256_CTX *)hasher);
    return digest;
}

tn_status tn_hasher_add_file(tn_hasher *hasher, const tn_file *file, tn_error *err)
{
    char *window = file->store ? malloc(WINDOW_SIZE) : NULL;
    tn_status status = file->store && !window ? tn_out_of_memory(err) : TN_OK;
    for (size_t at = 0; at < file->size && status == TN_OK; at += WINDOW_SIZE) {
        size_t size = TN_MIN(file->size - at, WINDOW_SIZE);
        if (!window) {
            tn_hasher_add(hasher, (const char *)file->bytes + at, size);
            tn_file_release(file, at, size);
        } else if ((status = file->store->read(file->store, at, size, window, err)) == TN_OK) {
            tn_hasher_add(hasher, window, size);
        }
    }
    free(window);
    return status;
}

tn_digest tn_sha256(const void *bytes, size_t size)
{
    tn_hasher hasher;
    tn_hasher_start(&hasher);
    tn_hasher_add(&hasher, bytes, size);
    return tn_hasher_finish(&hasher);
}

tn_digest_text tn_digest_hex(tn_digest digest)
{
    static const char digits[] = "0123456789abcdef";
    tn_digest_text hex = {0};
    for (size_t i = 0; i < sizeof digest.bytes; i++) {
        hex.text[2 * i] = digits[digest.bytes[i] >> 4];
        hex.text[2 * i + 1] = digits[digest.bytes[i] & 15];
    }
    return hex;
}
