/* Checking a package's seal and signature. */
#include "base/json_writer.h"
#include "package/package.h"
#include "tools/job.h"

typedef struct verifier {
    tn_job job;
    tn_limits limits;
    const char *key_path;
    tn_package_file *package;
} verifier;

static void as_json(const void *state, tn_text *text)
{
    const verifier *v = state;
    const tn_package_info *info = tn_package_describe(v->package);
    const tn_manifest *manifest = tn_package_manifest(v->package);
    tn_json json = {.text = text};
    tn_json_object(&json, NULL);
    tn_json_string(&json, "format", "tenon_verify_v1");
    tn_json_string(&json, "sha256", info->seal.text);
    tn_json_uint(&json, "bytes", info->size);
    tn_json_int(&json, "format_version", info->format_version);
    tn_json_bool(&json, "compressed", info->is_compressed);
    tn_json_string(&json, "signer", info->is_signed ? info->signer.text : NULL);
    tn_json_bool(&json, "signature_checked", v->key_path != NULL);
    tn_json_string(&json, "source_sha256", manifest->source_sha256);
    tn_json_string(&json, "tenon_version", manifest->version);
    tn_json_string(&json, "target", manifest->target);
    tn_json_end_object(&json);
    tn_text_add(text, "\n");
}

static void as_text(const void *state, tn_text *text)
{
    const verifier *v = state;
    const tn_package_info *info = tn_package_describe(v->package);
    tn_text_format(text, "Seal       intact, %s\nSignature  ", info->seal.text);
    if (v->key_path)
        tn_text_format(text, "valid, by the given key (%.16s...)\n", info->signer.text);
    else if (info->is_signed)
        tn_text_add(text, "present but not checked; give --key PUBLIC.pem to check it\n");
    else
        tn_text_add(text, "none\n");
}

static tn_status open_package(verifier *v, const tn_source *source, tn_error *err)
{
    tn_file file = {.bytes = source->bytes, .size = source->size};
    if (!source->bytes)
        TN_TRY(tn_file_open(&v->job.arena, source->path, &file, err));
    tn_package_request request = {v->key_path, &v->limits, TN_USE_MANIFEST};
    return tn_package_open(&v->job.arena, &file, &request, &v->package, err);
}

static tn_status verify(void *state, tn_error *err)
{
    verifier *v = state;
    const tn_source *source = v->job.sources;
    if (!source || (!source->path && !source->bytes))
        return tn_fail(err, TN_INVALID_ARGUMENT, "no package was given");
    v->limits = tn_default_limits();
    v->key_path = tn_option_text(v->job.options, "key", NULL);
    TN_TRY(tn_limits_read(v->job.options, &v->limits, err));
    tn_status status = open_package(v, source, err);
    return status == TN_OK ? TN_OK
                           : tn_wrap(err, status, "%s", source->path ? source->path : "package");
}

const tn_tool tn_verify_tool = {
    TN_LOAD_OPTIONS, sizeof(verifier), verify, {{"text", as_text}, {"json", as_json}}};
