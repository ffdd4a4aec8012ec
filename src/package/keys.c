/* Ed25519 keys in PEM files, and the signatures of packages. */
#include "package/keys.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <string.h>

#include "base/outfile.h"

#define LARGEST_KEY_FILE 65536

struct tn_key {
    EVP_PKEY *pair;
    tn_digest public_key;
    const char *path;
};

/* The label keeps a signature that the key made for another purpose from passing as a package's. */
typedef struct signed_message {
    char label[16];
    tn_digest content;
} signed_message;

static signed_message message_for(tn_digest content)
{
    return (signed_message){"tenon package 1", content};
}

/* Without this, libcrypto would ask for a passphrase on the terminal. */
static int refuse_passphrase(char *buffer, int size, int writing, void *context)
{
    (void)size, (void)writing, (void)context;
    buffer[0] = '\0';
    return -1;
}

static EVP_PKEY *parse_key(const tn_file *file, bool is_private)
{
    ERR_set_mark();
    BIO *text =
        file->size <= LARGEST_KEY_FILE ? BIO_new_mem_buf(file->bytes, (int)file->size) : NULL;
    EVP_PKEY *pair = !text        ? NULL
                     : is_private ? PEM_read_bio_PrivateKey(text, NULL, refuse_passphrase, NULL)
                                  : PEM_read_bio_PUBKEY(text, NULL, refuse_passphrase, NULL);
    BIO_free(text);
    ERR_pop_to_mark();
    return pair;
}

static bool mentions(const tn_file *file, const char *text)
{
    return memmem(file->bytes, TN_MIN(file->size, LARGEST_KEY_FILE), text, strlen(text)) != NULL;
}

static const char *why_unusable(const tn_file *file, bool is_private)
{
    if (mentions(file, "OPENSSH") || mentions(file, "ssh-ed25519 "))
        return "is an SSH key, not PEM as OpenSSL writes it; make a pair with 'tenon keygen'";
    if (!is_private && mentions(file, "PRIVATE KEY"))
        return "is a private key; checking a signature needs the public one";
    if (is_private && mentions(file, "ENCRYPTED"))
        return "is protected by a passphrase; decrypt it with 'openssl pkey', into a pipe if you "
               "like";
    if (is_private && mentions(file, "PUBLIC KEY"))
        return "is a public key; signing needs the private one";
    return "is not an Ed25519 key in PEM form; make a pair with 'tenon keygen'";
}

static void free_pair(void *pair)
{
    EVP_PKEY_free(pair);
}

static tn_status read_key(tn_arena *arena, const char *path, bool is_private, tn_key **out,
                          tn_error *err)
{
    tn_file file;
    tn_status status = tn_file_read(arena, path, LARGEST_KEY_FILE, &file, err);
    if (status != TN_OK)
        return tn_wrap(err, status, "the key %s", path);
    tn_key *key = *out = TN_NEW(arena, tn_key, 1);
    if (!key)
        return tn_out_of_memory(err);
    *key = (tn_key){.pair = parse_key(&file, is_private), .path = path};
    if (!tn_arena_defer(arena, free_pair, key->pair))
        return tn_out_of_memory(err);
    size_t size = sizeof key->public_key;
    if (!key->pair || EVP_PKEY_id(key->pair) != EVP_PKEY_ED25519 ||
        EVP_PKEY_get_raw_public_key(key->pair, key->public_key.bytes, &size) != 1)
        return tn_fail(err, TN_INVALID_ARGUMENT, "the key %s %s", path,
                       why_unusable(&file, is_private));
    return TN_OK;
}

tn_status tn_read_private_key(tn_arena *arena, const char *path, tn_key **out, tn_error *err)
{
    return read_key(arena, path, true, out, err);
}

tn_status tn_read_public_key(tn_arena *arena, const char *path, tn_key **out, tn_error *err)
{
    return read_key(arena, path, false, out, err);
}

tn_status tn_sign_content(tn_key *key, tn_digest content, tn_signing *out, tn_error *err)
{
    signed_message message = message_for(content);
    size_t size = sizeof out->signature;
    out->public_key = key->public_key;
    ERR_set_mark();
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool is_signed = context && EVP_DigestSignInit(context, NULL, NULL, NULL, key->pair) == 1 &&
                     EVP_DigestSign(context, out->signature, &size, (const uint8_t *)&message,
                                    sizeof message) == 1;
    EVP_MD_CTX_free(context);
    ERR_pop_to_mark();
    return is_signed ? TN_OK : tn_fail(err, TN_IO, "libcrypto could not sign with %s", key->path);
}

tn_status tn_check_signature(tn_key *key, tn_digest content, const tn_signing *signing,
                             tn_error *err)
{
    if (memcmp(&signing->public_key, &key->public_key, sizeof key->public_key) != 0)
        return tn_fail(err, TN_UNTRUSTED,
                       "the package is signed by another key (%.16s...), not by %s (%.16s...)",
                       tn_digest_hex(signing->public_key).text, key->path,
                       tn_digest_hex(key->public_key).text);
    signed_message message = message_for(content);
    ERR_set_mark();
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool matches = context && EVP_DigestVerifyInit(context, NULL, NULL, NULL, key->pair) == 1 &&
                   EVP_DigestVerify(context, signing->signature, sizeof signing->signature,
                                    (const uint8_t *)&message, sizeof message) == 1;
    EVP_MD_CTX_free(context);
    ERR_pop_to_mark();
    if (!matches)
        return tn_fail(err, TN_UNTRUSTED,
                       "the signature does not match %s: the package was changed after signing",
                       key->path);
    return TN_OK;
}

static tn_status write_key(tn_outfiles *files, const char *path, EVP_PKEY *pair, bool is_private,
                           tn_error *err)
{
    tn_outfile *file;
    TN_TRY(tn_outfile_create(files, path, TN_FILE_NEW | (is_private ? TN_FILE_PRIVATE : 0), &file,
                             err));
    BIO *text = BIO_new(BIO_s_secmem());
    bool is_encoded =
        text && (is_private ? PEM_write_bio_PrivateKey(text, pair, NULL, NULL, 0, NULL, NULL)
                            : PEM_write_bio_PUBKEY(text, pair)) == 1;
    char *bytes = NULL;
    long size = is_encoded ? BIO_get_mem_data(text, &bytes) : 0;
    tn_status status =
        size > 0 ? tn_outfile_write(file, bytes, (size_t)size, err) : tn_out_of_memory(err);
    BIO_free(text);
    return status;
}

tn_status tn_write_key_pair(const char *private_path, const char *public_path, tn_error *err)
{
    tn_outfiles *files;
    TN_TRY(tn_outfiles_begin(NULL, &files, err));
    ERR_set_mark();
    EVP_PKEY *pair = NULL;
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_id(EVP_PKEY_ED25519, NULL);
    tn_status status =
        context && EVP_PKEY_keygen_init(context) == 1 && EVP_PKEY_keygen(context, &pair) == 1
            ? write_key(files, private_path, pair, true, err)
            : tn_fail(err, TN_IO, "libcrypto could not make an Ed25519 key");
    if (status == TN_OK)
        status = write_key(files, public_path, pair, false, err);
    EVP_PKEY_free(pair);
    EVP_PKEY_CTX_free(context);
    ERR_pop_to_mark();
    return tn_outfiles_finish(files, status, err);
}
