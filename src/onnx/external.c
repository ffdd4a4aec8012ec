/* Finding weights that lie outside the model's own bytes. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/number.h"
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

static tn_status resolve(tn_decoder *decoder, const char *location, char real[PATH_MAX],
                         tn_error *err)
{
    if (leaves_folder(location))
        return refuse_outside(location, err);
    int length = (int)folder_length(decoder->path);
    const char *folder = tn_arena_format(&decoder->scratch, "%.*s.", length, decoder->path);
    const char *path =
        tn_arena_format(&decoder->scratch, "%.*s%s", length, decoder->path, location);
    if (!folder || !path)
        return tn_out_of_memory(err);
    if (!realpath(path, real))
        return tn_fail(err, TN_IO,
                       "the external data file '%s' cannot be found (%s); it must be kept in the "
                       "model's folder",
                       location, strerror(errno));
    char anchor[PATH_MAX];
    if (!(realpath(folder, anchor) && is_inside(real, anchor)) &&
        !(realpath(decoder->path, anchor) && is_beside(real, anchor)))
        return refuse_outside(location, err);
    struct stat info;
    if (stat(real, &info) != 0 || !S_ISREG(info.st_mode))
        return tn_fail(err, TN_IO, "the external data '%s' is not a plain file", location);
    return TN_OK;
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

static tn_status open_file(tn_decoder *decoder, const char *location, tn_file **out, tn_error *err)
{
    decoder->files.arena = &decoder->scratch;
    if (location[0] != '/' && (*out = tn_map_get(&decoder->files, location)))
        return TN_OK;
    char real[PATH_MAX];
    TN_TRY(resolve(decoder, location, real, err));
    if (!(*out = tn_map_get(&decoder->files, real))) {
        *out = TN_NEW(&decoder->scratch, tn_file, 1);
        if (!*out || !tn_map_put(&decoder->files, real, *out))
            return tn_out_of_memory(err);
        tn_status status = tn_file_map(&decoder->module->arena, real, *out, err);
        if (status != TN_OK)
            return tn_wrap(err, status, "the external data file '%s'", location);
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
    TN_TRY(open_file(decoder, location, &file, err));
    uint64_t length = where->length ? (uint64_t)where->length : tn_raw_size(&value->tensor);
    uint64_t end = (uint64_t)where->offset + length;
    if (end > file->size) {
        static const char lfs[] = "version https://git-lfs";
        bool is_pointer = file->size >= sizeof lfs && !memcmp(file->bytes, lfs, sizeof lfs - 1);
        return tn_fail(err, TN_INVALID_MODEL,
                       "the external data file '%s' is too short: it has %zu bytes, but the tensor "
                       "ends at byte %" PRIu64 "; %s",
                       location, file->size, end,
                       is_pointer ? "it is a Git LFS pointer, so run 'git lfs pull'"
                                  : "copy or download it again");
    }
    value->stored = (tn_stored){.bytes = (const char *)file->bytes + where->offset, .size = length};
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
