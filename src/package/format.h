/* The bytes of a package, as docs/package-format.md describes them. */
#pragma once

#include "onnx/wire.h"
#include "package/package.h"

#define TN_PACKAGE_MAGIC "\x89TENON\r\n"

enum { TN_PACKAGE_COMPRESSED = 1 << 0, TN_PACKAGE_SIGNED = 1 << 1 };

typedef struct tn_signing {
    uint8_t signature[64];
    tn_digest public_key;
} tn_signing;

/* Little-endian, with no padding. */
typedef struct tn_header {
    char magic[8];
    uint32_t version, flags;
    uint64_t file_size;
    uint64_t manifest_offset, manifest_size;
    uint8_t reserved[24];
    tn_signing signing; /* zeros unless signed */
    tn_digest seal;
} tn_header;

_Static_assert(sizeof(tn_header) == 3 * TN_ALIGNMENT, "the header has no padding");

/* A weight or a graph. */
typedef struct tn_blob {
    uint64_t offset, stored_size; /* in the file */
    uint64_t size;                /* before compression */
    tn_weight_layout layout;
    uint64_t planes; /* the element size that compression shuffled by */
} tn_blob;

/* The manifest is a Protocol Buffers message. */
enum {
    MANIFEST_SOURCE = 1,
    MANIFEST_VERSION = 2,
    MANIFEST_TARGET = 3,
    MANIFEST_OPTION = 4,
    MANIFEST_ENTRY = 5,
    MANIFEST_GRAPH = 6,
    MANIFEST_BLOB = 7
};
enum { LISTING_NAME = 1, LISTING_BLOB = 2, LISTING_BOUND = 3 };
enum { BOUND_NAME = 1, BOUND_LEAST = 2, BOUND_MOST = 3 };
enum {
    BLOB_OFFSET = 1,
    BLOB_STORED_SIZE = 2,
    BLOB_SIZE = 3,
    BLOB_LAYOUT = 4,
    BLOB_GROUPS = 5,
    BLOB_PLANES = 6
};

/* For copying an open package into another. Past the last, `*content` is zeroed and `*blob` is left
 * alone. A listing is the manifest's entry for a graph, whose blob's number goes to `*blob`. */
tn_status tn_package_blob(tn_package_file *package, size_t index, tn_blob *blob, tn_stored *content,
                          tn_error *err);
tn_string tn_package_listing(const tn_package_file *package, size_t index, uint64_t *blob);

/* All but `weight_bytes`, which the header does not give. */
tn_package_info tn_header_info(const tn_header *header);

/* Checks everything that comes before parsing: the header, the seal and, with a key, the signature.
 * Only `body` may be parsed after it. */
tn_status tn_authenticate(tn_arena *arena, const tn_file *file, const tn_package_request *request,
                          tn_header *header, tn_file *body, tn_error *err);
