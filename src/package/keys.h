/* Ed25519 keys in PEM files, and the signatures of packages. */
#pragma once

#include "package/format.h"

typedef struct tn_key tn_key;

/* The key lasts as long as the arena. Errors name the file. */
tn_status tn_read_private_key(tn_arena *arena, const char *path, tn_key **out, tn_error *err);
tn_status tn_read_public_key(tn_arena *arena, const char *path, tn_key **out, tn_error *err);

tn_status tn_sign_content(tn_key *key, tn_digest content, tn_signing *out, tn_error *err);
/* TN_UNTRUSTED unless `key` made the signature. */
tn_status tn_check_signature(tn_key *key, tn_digest content, const tn_signing *signing,
                             tn_error *err);

tn_status tn_write_key_pair(const char *private_path, const char *public_path, tn_error *err);
