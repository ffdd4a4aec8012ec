/* tn_verify() and tn_keygen(). */
#include <string.h>

#include "base/json_writer.h"
#include "base/options.h"
#include "package/keys.h"
#include "session/load.h"
#include "tools/report.h"

static void print_json(tn_text *text, const tn_package_file *package, bool is_trusted)
{
    const tn_package_info *info = tn_package_describe(package);
    const tn_manifest *manifest = tn_package_manifest(package);
    tn_json json = {.text = text};
    tn_json_object(&json, NULL);
    tn_json_string(&json, "format", "tenon_verify_v1");
    tn_json_string(&json, "sha256", info->seal.text);
    tn_json_uint(&json, "bytes", info->size);
    tn_json_int(&json, "format_version", info->format_version);
    tn_json_bool(&json, "compressed", info->is_compressed);
    tn_json_string(&json, "signer", info->is_signed ? info->signer.text : NULL);
    tn_json_bool(&json, "signature_checked", is_trusted);
    tn_json_string(&json, "source_sha256", manifest->source_sha256);
    tn_json_string(&json, "tenon_version", manifest->version);
    tn_json_string(&json, "target", manifest->target);
    tn_json_end_object(&json);
    tn_text_add(text, "\n");
}

static void print_text(tn_text *text, const tn_package_file *package, bool is_trusted)
{
    const tn_package_info *info = tn_package_describe(package);
    tn_text_format(text, "Seal       intact, %s\nSignature  ", info->seal.text);
    if (is_trusted)
        tn_text_format(text, "valid, by the given key (%.16s...)\n", info->signer.text);
    else if (info->is_signed)
        tn_text_add(text, "present but not checked; give --key PUBLIC.pem to check it\n");
    else
        tn_text_add(text, "none\n");
}

static tn_status verify(tn_arena *arena, const tn_source *source, const char *key_path,
                        const tn_limits *limits, tn_package_file **out, tn_error *err)
{
    tn_file file = {.bytes = source->bytes, .size = source->size};
    if (!source->bytes)
        TN_TRY(tn_file_open(arena, source->path, &file, err));
    return tn_package_open(arena, &file, &(tn_package_request){key_path, limits, TN_USE_MANIFEST},
                           out, err);
}

tn_status tn_verify(const tn_source *package, const tn_options *options, tn_report **out,
                    tn_error *err)
{
    if (out)
        *out = NULL;
    if (!package || (!package->path && !package->bytes))
        return tn_fail(err, TN_INVALID_ARGUMENT, "no package was given");
    bool as_json = false;
    tn_limits limits = tn_default_limits();
    TN_TRY(tn_options_allow(options, "format color" TN_LOAD_OPTIONS, err));
    TN_TRY(tn_wants_json(options, &as_json, err));
    TN_TRY(tn_limits_read(options, &limits, err));
    const char *key_path = tn_option_text(options, "key", NULL);

    tn_arena arena = {0};
    tn_text text = {0};
    tn_package_file *opened;
    tn_status status = verify(&arena, package, key_path, &limits, &opened, err);
    if (status == TN_OK)
        (as_json ? print_json : print_text)(&text, opened, key_path != NULL);
    tn_arena_free(&arena);
    if (status != TN_OK)
        return tn_wrap(err, status, "%s", package->path ? package->path : "package");
    return tn_report_create(&text, true, out, err);
}

tn_status tn_keygen(const char *private_path, const char *public_path, tn_error *err)
{
    if (!private_path || !public_path || !strcmp(private_path, public_path))
        return tn_fail(err, TN_INVALID_ARGUMENT, "the two keys need two different paths");
    return tn_write_key_pair(private_path, public_path, err);
}
