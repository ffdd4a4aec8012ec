/* Deciding from its header, seal and signature whether a package may be parsed. */
#include <string.h>

#include "onnx/reader.h"
#include "package/body.h"
#include "package/keys.h"
#include "package/seal.h"

#define MAGIC_SIZE (sizeof TN_PACKAGE_MAGIC - 1)
#define AGAIN "; copy or download it again"

bool tn_is_package(const void *bytes, size_t size)
{
    size_t matching = 0;
    for (size_t i = 0; i < TN_MIN(size, MAGIC_SIZE); i++)
        matching += ((const char *)bytes)[i] == TN_PACKAGE_MAGIC[i];
    return matching >= MAGIC_SIZE - 2;
}

tn_package_info tn_header_info(const tn_header *header)
{
    tn_package_info info = {
        .format_version = (int)header->version,
        .size = header->file_size,
        .is_compressed = header->flags & TN_PACKAGE_COMPRESSED,
        .is_signed = header->flags & TN_PACKAGE_SIGNED,
        .seal = tn_digest_hex(header->seal),
    };
    if (info.is_signed)
        info.signer = tn_digest_hex(header->signing.public_key);
    return info;
}

static tn_status read_header(const tn_file *file, tn_header *header, tn_error *err)
{
    if (!tn_is_package(file->bytes, file->size)) {
        TN_TRY(tn_explain_foreign_file(file->bytes, file->size, err));
        return tn_fail(err, TN_INVALID_MODEL,
                       "the file is not a package; 'tenon package' makes one from a model");
    }
    if (file->size < sizeof *header)
        return tn_fail(err, TN_CORRUPT, "the package is truncated at %zu bytes" AGAIN, file->size);
    memcpy(header, file->bytes, sizeof *header);
    if (memcmp(header->magic, TN_PACKAGE_MAGIC, MAGIC_SIZE) != 0 || header->version == 0)
        return tn_fail(err, TN_CORRUPT, "the package's header is damaged" AGAIN ", as binary");
    if (header->version > TN_PACKAGE_VERSION)
        return tn_fail(err, TN_UNSUPPORTED,
                       "the package has format version %" PRIu32
                       ", which is newer than the version "
                       "%d that tenon " TN_VERSION " reads; upgrade tenon",
                       header->version, TN_PACKAGE_VERSION);
    if (header->file_size != file->size)
        return tn_fail(err, TN_CORRUPT,
                       "the package %s: it has %zu bytes, but its header says %" PRIu64 AGAIN,
                       file->size < header->file_size ? "is truncated" : "has bytes added",
                       file->size, header->file_size);
    return TN_OK;
}

static tn_status check_origin(tn_key *key, tn_digest content, const tn_header *header,
                              tn_error *err)
{
    if (!(header->flags & TN_PACKAGE_SIGNED))
        return tn_fail(err, TN_UNTRUSTED,
                       "the package is not signed, but a key was given; package it with --sign");
    return tn_check_signature(key, content, &header->signing, err);
}

/* A copy that cannot fit would have the system end the process. A lower limit is for what the model
 * computes, and not for the file that the user chose. */
static tn_status check_room(const tn_file *file, const tn_limits *limits, tn_error *err)
{
    if (file->size <= limits->max_memory)
        return TN_OK;
    uint64_t room = TN_MAX(limits->max_memory, tn_default_limits().max_memory);
    if (file->size <= room)
        return TN_OK;
    return tn_fail(err, TN_LIMIT,
                   "the package has %zu bytes, but there is memory for %" PRIu64
                   "; use its weights from the file with --map-weights, or raise --max-memory",
                   file->size, room);
}

tn_status tn_authenticate(tn_arena *arena, const tn_file *file, const tn_package_request *request,
                          tn_header *header, tn_file *body, tn_error *err)
{
    tn_key *key = NULL;
    if (request->key_path)
        TN_TRY(tn_read_public_key(arena, request->key_path, &key, err));
    TN_TRY(read_header(file, header, err));
    bool keeps = request->use == TN_USE_ALL ||
                 (request->use == TN_USE_GRAPHS && header->flags & TN_PACKAGE_COMPRESSED);
    if (keeps && file->store)
        TN_TRY(check_room(file, request->limits, err));
    tn_digest content;
    TN_TRY(tn_read_body(arena, file, header, keeps, body, &content, err));
    tn_digest seal = tn_seal_of(content, header);
    if (memcmp(&seal, &header->seal, sizeof seal) != 0)
        return tn_fail(err, TN_CORRUPT,
                       "the seal does not match: the package was damaged or changed" AGAIN);
    if (key)
        TN_TRY(check_origin(key, content, header, err));
    if (header->flags & ~(uint32_t)(TN_PACKAGE_COMPRESSED | TN_PACKAGE_SIGNED))
        return tn_fail(err, TN_UNSUPPORTED,
                       "the package uses features that are newer than tenon " TN_VERSION
                       "; upgrade tenon");
    return TN_OK;
}
