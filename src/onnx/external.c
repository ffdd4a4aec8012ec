/* Finding weights that lie outside the model's own bytes. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/number.h"
#include "base/options.h"
#include "graph/stored.h"
#include "onnx/data_policy.h"
#include "onnx/decode.h"

typedef struct reference {
    tn_string location;
    int64_t offset, length; /* a length of 0 is not given */
    int64_t weight;         /* negative if not given */
} reference;

static tn_status read_reference(const tn_message *tensor, reference *out, tn_error *err)
{
    *out = (reference){.weight = -1};
    tn_string bytes;
    TN_EACH_ITEM (bytes, tensor, TENSOR_EXTERNAL) {
        tn_message entry;
        TN_TRY(tn_message_parse(bytes, &tn_entry_schema, &entry, err));
        tn_string key = entry.fields[ENTRY_KEY].bytes, value = entry.fields[ENTRY_VALUE].bytes;
        int64_t *number = tn_bytes_are(key, "offset")        ? &out->offset
                          : tn_bytes_are(key, "length")      ? &out->length
                          : tn_bytes_are(key, TN_WEIGHT_KEY) ? &out->weight
                                                             : NULL;
        if (tn_bytes_are(key, "location"))
            out->location = value;
        if (number && value.length > 0 &&
            (!tn_parse_int(value.bytes, value.length, number) || *number < 0))
            return tn_fail(err, TN_INVALID_MODEL,
                           "the %.*s of its external data is '%.*s', but must be a count of bytes",
                           TN_SHOWN(key), TN_SHOWN(value));
    }
    return TN_OK;
}

/* Judged by spelling alone, so that a model cannot learn which files exist elsewhere. */
static bool leaves_folder(const char *location)
{
    int depth = 0;
    for (const char *part = location; *part && depth >= 0; part += strspn(part, "/")) {
        tn_string name = {part, strcspn(part, "/")};
        depth += tn_bytes_are(name, "..") ? -1 : !tn_bytes_are(name, ".");
        part += name.length;
    }
    return depth < 0 || location[0] == '/';
}

static size_t folder_length(const char *path)
{
    return (size_t)(tn_path_name(path) - path);
}

static bool is_inside(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return !strncmp(path, folder, length) && (path[length] == '/' || length == 1);
}

/* A cache such as Hugging Face's keeps the model and its data as links into one other folder. */
static bool is_beside(const char *path, const char *other)
{
    size_t length = folder_length(other);
    return folder_length(path) == length && !strncmp(path, other, length);
}

static tn_status refuse_outside(const char *location, tn_error *err)
{
    return tn_fail(err, TN_INVALID_MODEL,
                   "the external data file '%s' lies outside the model's folder, and only files "
                   "inside it are read; save the model with its data beside it",
                   location);
}

static const char *beside_model(tn_decoder *decoder, const char *name)
{
    return tn_arena_format(&decoder->scratch, "%.*s%s", (int)folder_length(decoder->path),
                           decoder->path, name);
}

/* Follows the claim's location into `real`, which its target then points into. */
static tn_status resolve(tn_decoder *decoder, tn_data_claim *claim, char real[PATH_MAX],
                         tn_error *err)
{
    const char *location = claim->location;
    if (leaves_folder(location))
        return refuse_outside(location, err);
    const char *folder = beside_model(decoder, "."), *path = beside_model(decoder, location);
    if (!folder || !path)
        return tn_out_of_memory(err);
    if (!realpath(path, real))
        return tn_fail(err, TN_IO,
                       "the external data file '%s' cannot be found (%s); it must be kept in the "
                       "model's folder",
                       location, strerror(errno));
    char home[PATH_MAX], model[PATH_MAX];
    bool has_home = realpath(folder, home);
    claim->is_in_cache = has_home && realpath(decoder->path, model) && is_beside(real, model) &&
                         !(is_inside(model, home) && folder_length(model) <= strlen(home) + 1);
    if (!claim->is_in_cache && !(has_home && is_inside(real, home)))
        return refuse_outside(location, err);
    claim->target = claim->is_in_cache ? tn_path_name(real) : real + strlen(home);
    struct stat info;
    if (stat(real, &info) != 0 || !S_ISREG(info.st_mode))
        return tn_fail(err, TN_IO, "the external data '%s' is not a plain file", location);
    return TN_OK;
}

static bool leads_to(const char *path, const char *real)
{
    char resolved[PATH_MAX];
    return path && realpath(path, resolved) && !strcmp(resolved, real);
}

/* The user may spell the file as the model does, or by any path to it. */
static bool is_allowed(tn_decoder *decoder, const char *real)
{
    size_t cursor = 0;
    for (const char *name;
         (name = tn_option_next(decoder->module->options, "allow-data", &cursor));)
        if (leads_to(beside_model(decoder, name), real) || leads_to(name, real))
            return true;
    return false;
}

static tn_status check_purpose(tn_decoder *decoder, const tn_data_claim *claim, const char *real,
                               tn_error *err)
{
    static const char lfs[] = "version https://git-lfs";
    if (claim->file->size >= sizeof lfs && !memcmp(claim->file->bytes, lfs, sizeof lfs - 1))
        return tn_fail(err, TN_INVALID_MODEL,
                       "the external data file '%s' is a Git LFS pointer, so run 'git lfs pull'",
                       claim->location);
    const char *purpose = tn_other_purpose(claim);
    if (!purpose || is_allowed(decoder, real))
        return TN_OK;
    return tn_fail(
        err, TN_INVALID_MODEL,
        "the external data file '%s' is %s, so it may be private, and what a model reads "
        "ends up in its outputs; if it does hold weights, name it with --allow-data",
        claim->location, purpose);
}

static tn_status remember_file(tn_module *module, const char *location, const tn_file *file,
                               tn_error *err)
{
    tn_data_file *files =
        tn_arena_grow(&module->arena, module->data_files, module->data_file_count, sizeof *files);
    const char *kept = tn_arena_string(&module->arena, location, strlen(location));
    if (!files || !kept)
        return tn_out_of_memory(err);
    files[module->data_file_count++] = (tn_data_file){kept, *file};
    module->data_files = files;
    return TN_OK;
}

static tn_status open_file(tn_decoder *decoder, const char *location, const tn_value *value,
                           tn_file **out, tn_error *err)
{
    decoder->files.arena = &decoder->scratch;
    if (location[0] != '/' && (*out = tn_map_get(&decoder->files, location)))
        return TN_OK;
    char real[PATH_MAX];
    tn_data_claim claim = {tn_path_name(decoder->path), location, .value = value};
    TN_TRY(resolve(decoder, &claim, real, err));
    if (!(*out = tn_map_get(&decoder->files, real))) {
        claim.file = *out = TN_NEW(&decoder->scratch, tn_file, 1);
        if (!*out || !tn_map_put(&decoder->files, real, *out))
            return tn_out_of_memory(err);
        tn_status status = tn_open_model_file(decoder->module, real, *out, err);
        if (status != TN_OK)
            return tn_wrap(err, status, "the external data file '%s'", location);
        tn_file_close(*out); /* a model may have more files than a process may hold open */
        TN_TRY(check_purpose(decoder, &claim, real, err));
        TN_TRY(remember_file(decoder->module, location, *out, err));
    }
    return tn_map_put(&decoder->files, location, *out) ? TN_OK : tn_out_of_memory(err);
}

static tn_status find_in_file(tn_decoder *decoder, const reference *where, tn_value *value,
                              tn_error *err)
{
    const char *location;
    TN_TRY(tn_copy_name(&decoder->scratch, where->location, &location, err));
    if (!location[0])
        return tn_fail(err, TN_INVALID_MODEL, "its data is external, but it names no file");
    if (!decoder->path)
        return tn_fail(err, TN_IO,
                       "its data is in the external file '%s', which cannot be found from bytes in "
                       "memory; give the model's path",
                       location);
    tn_file *file;
    TN_TRY(open_file(decoder, location, value, &file, err));
    uint64_t length = where->length ? (uint64_t)where->length : tn_raw_size(&value->tensor);
    uint64_t end = (uint64_t)where->offset + length;
    if (end > file->size)
        return tn_fail(err, TN_INVALID_MODEL,
                       "the external data file '%s' is too short: it has %zu bytes, but the tensor "
                       "ends at byte %" PRIu64 "; copy or download it again",
                       location, file->size, end);
    value->stored = tn_stored_in(file, (uint64_t)where->offset, length);
    return TN_OK;
}

tn_status tn_find_external(tn_decoder *decoder, const tn_message *tensor, tn_value *value,
                           tn_error *err)
{
    reference where;
    TN_TRY(read_reference(tensor, &where, err));
    if (decoder->weights)
        return decoder->weights->find(decoder->weights->context, (uint64_t)where.weight, value,
                                      err);
    return find_in_file(decoder, &where, value, err);
}

tn_status tn_check_data_files(const tn_module *module, const tn_file *model, tn_error *err)
{
    for (size_t i = 0; i < module->data_file_count; i++)
        TN_TRY(tn_file_check_path(&module->data_files[i].file, err));
    return module->data_file_count > 0 ? tn_file_check_path(model, err) : TN_OK;
}
