/* Reading a package's manifest and graphs. Anyone can compute a seal, so nothing here trusts it. */
#include <string.h>

#include "graph/stored.h"
#include "onnx/decode.h"
#include "package/compress.h"

typedef struct listing {
    const char *name;
    uint64_t blob;
    tn_string bytes;
} listing;

struct tn_package_file {
    tn_arena *arena;
    tn_file file; /* the sealed body */
    tn_package_info info;
    tn_manifest manifest;
    tn_stop *stop;
    uint64_t manifest_offset, max_decompressed;
    listing *graphs;
    size_t graph_count;
    tn_blob *blobs;
    size_t blob_count;
    tn_stored *contents; /* of each blob; NULL until a graph is read */
};

static const tn_schema manifest_schema = {
    "the package's manifest",
    {[MANIFEST_SOURCE] = TN_FIELD_BYTES,
     [MANIFEST_VERSION] = TN_FIELD_BYTES,
     [MANIFEST_TARGET] = TN_FIELD_BYTES,
     [MANIFEST_OPTION] = TN_FIELD_BYTES,
     [MANIFEST_ENTRY] = TN_FIELD_BYTES,
     [MANIFEST_GRAPH] = TN_FIELD_BYTES,
     [MANIFEST_BLOB] = TN_FIELD_BYTES},
};
static const tn_schema listing_schema = {
    "the manifest's entry for a graph",
    {[LISTING_NAME] = TN_FIELD_BYTES,
     [LISTING_BLOB] = TN_FIELD_VARINT,
     [LISTING_BOUND] = TN_FIELD_BYTES},
};
static const tn_schema bound_schema = {
    "the manifest's entry for a dimension",
    {[BOUND_NAME] = TN_FIELD_BYTES,
     [BOUND_LEAST] = TN_FIELD_VARINT,
     [BOUND_MOST] = TN_FIELD_VARINT},
};
static const tn_schema blob_schema = {
    "the manifest's entry for a blob",
    {[BLOB_OFFSET] = TN_FIELD_VARINT,
     [BLOB_STORED_SIZE] = TN_FIELD_VARINT,
     [BLOB_SIZE] = TN_FIELD_VARINT,
     [BLOB_LAYOUT] = TN_FIELD_VARINT,
     [BLOB_GROUPS] = TN_FIELD_VARINT,
     [BLOB_PLANES] = TN_FIELD_VARINT},
};

#define malformed(err, ...)                                                                        \
    tn_fail((err), TN_INVALID_MODEL, "the package is malformed: " __VA_ARGS__)

/* ---- The manifest ---- */

static tn_status read_entries(tn_arena *arena, const tn_message *manifest, int field,
                              const tn_metadata **out, size_t *count, tn_error *err)
{
    tn_metadata *entries = TN_NEW(arena, tn_metadata, manifest->fields[field].count);
    if (!(*out = entries))
        return tn_out_of_memory(err);
    tn_string bytes;
    TN_EACH_ITEM (bytes, manifest, field) {
        tn_message entry;
        tn_metadata *next = &entries[(*count)++];
        TN_TRY(tn_message_parse(bytes, &tn_entry_schema, &entry, err));
        TN_TRY(tn_copy_name(arena, entry.fields[ENTRY_KEY].bytes, &next->key, err));
        TN_TRY(tn_copy_name(arena, entry.fields[ENTRY_VALUE].bytes, &next->value, err));
    }
    return TN_OK;
}

static tn_status read_provenance(tn_arena *arena, const tn_message *message, tn_manifest *out,
                                 tn_error *err)
{
    TN_TRY(tn_copy_name(arena, message->fields[MANIFEST_SOURCE].bytes, &out->source_sha256, err));
    TN_TRY(tn_copy_name(arena, message->fields[MANIFEST_VERSION].bytes, &out->version, err));
    TN_TRY(tn_copy_name(arena, message->fields[MANIFEST_TARGET].bytes, &out->target, err));
    TN_TRY(read_entries(arena, message, MANIFEST_OPTION, &out->options, &out->option_count, err));
    return read_entries(arena, message, MANIFEST_ENTRY, &out->entries, &out->entry_count, err);
}

static bool lies_within(uint64_t offset, uint64_t size, uint64_t start, uint64_t end)
{
    return offset >= start && offset <= end && size <= end - offset;
}

static tn_status read_blob(tn_string bytes, tn_blob *out, tn_error *err)
{
    tn_message message;
    TN_TRY(tn_message_parse(bytes, &blob_schema, &message, err));
    const tn_field *fields = message.fields;
    *out = (tn_blob){
        .offset = fields[BLOB_OFFSET].number,
        .stored_size = fields[BLOB_STORED_SIZE].number,
        .size = fields[BLOB_SIZE].number,
        .layout = {(uint32_t)TN_MIN(fields[BLOB_LAYOUT].number, UINT32_MAX),
                   (uint32_t)TN_MIN(fields[BLOB_GROUPS].number, UINT32_MAX)},
        .planes = fields[BLOB_PLANES].number,
    };
    return TN_OK;
}

static uint64_t saturating_add(uint64_t a, uint64_t b)
{
    return b > UINT64_MAX - a ? UINT64_MAX : a + b;
}

static uint64_t total_size(const tn_package_file *package)
{
    uint64_t total = 0;
    for (size_t i = 0; i < package->blob_count; i++)
        total = saturating_add(total, package->blobs[i].size);
    return total;
}

/* Blobs lie in order between the header and `end`, so none can overlap another. */
static tn_status read_blobs(tn_package_file *package, const tn_message *manifest, uint64_t end,
                            tn_error *err)
{
    package->blobs = TN_NEW(package->arena, tn_blob, manifest->fields[MANIFEST_BLOB].count);
    if (!package->blobs)
        return tn_out_of_memory(err);
    uint64_t start = sizeof(tn_header);
    tn_string bytes;
    TN_EACH_ITEM (bytes, manifest, MANIFEST_BLOB) {
        tn_blob *blob = &package->blobs[package->blob_count];
        TN_TRY(read_blob(bytes, blob, err));
        if (!lies_within(blob->offset, blob->stored_size, start, end) ||
            (!package->info.is_compressed &&
             (blob->size != blob->stored_size || blob->offset % TN_ALIGNMENT != 0)))
            return malformed(err, "blob %zu is misplaced", package->blob_count);
        start = blob->offset + blob->stored_size;
        package->blob_count++;
    }
    package->info.weight_bytes = total_size(package);
    return TN_OK;
}

static tn_status read_listings(tn_package_file *package, const tn_message *manifest, tn_error *err)
{
    package->graphs = TN_NEW(package->arena, listing, manifest->fields[MANIFEST_GRAPH].count);
    if (!package->graphs)
        return tn_out_of_memory(err);
    tn_string bytes;
    TN_EACH_ITEM (bytes, manifest, MANIFEST_GRAPH) {
        tn_message message;
        TN_TRY(tn_message_parse(bytes, &listing_schema, &message, err));
        listing *graph = &package->graphs[package->graph_count++];
        *graph = (listing){.blob = message.fields[LISTING_BLOB].number, .bytes = bytes};
        TN_TRY(tn_copy_name(package->arena, message.fields[LISTING_NAME].bytes, &graph->name, err));
        if (graph->blob >= package->blob_count)
            return malformed(err, "graph '%s' has no blob", graph->name);
        uint64_t *weight_bytes = &package->info.weight_bytes;
        *weight_bytes -= TN_MIN(*weight_bytes, package->blobs[graph->blob].size);
    }
    return TN_OK;
}

tn_status tn_package_open(tn_arena *arena, const tn_file *file, const tn_package_request *request,
                          tn_package_file **out, tn_error *err)
{
    *out = NULL;
    tn_header header;
    tn_file body;
    TN_TRY(tn_authenticate(arena, file, request, &header, &body, err));
    tn_package_file *package = TN_NEW(arena, tn_package_file, 1);
    if (!package)
        return tn_out_of_memory(err);
    *package = (tn_package_file){.arena = arena,
                                 .file = body,
                                 .info = tn_header_info(&header),
                                 .manifest_offset = header.manifest_offset,
                                 .stop = request->limits->stop,
                                 .max_decompressed = request->limits->max_decompressed};
    if (!lies_within(header.manifest_offset, header.manifest_size, sizeof header, file->size))
        return malformed(err, "its manifest lies outside it");

    tn_message manifest;
    TN_TRY(tn_file_fetch(&body, header.manifest_offset, header.manifest_size, err));
    tn_string bytes = {(const char *)body.bytes + header.manifest_offset, header.manifest_size};
    TN_TRY(tn_message_parse(bytes, &manifest_schema, &manifest, err));
    TN_TRY(read_provenance(arena, &manifest, &package->manifest, err));
    TN_TRY(read_blobs(package, &manifest, header.manifest_offset, err));
    TN_TRY(read_listings(package, &manifest, err));
    *out = package;
    return TN_OK;
}

const tn_manifest *tn_package_manifest(const tn_package_file *package)
{
    return &package->manifest;
}

const tn_package_info *tn_package_describe(const tn_package_file *package)
{
    return &package->info;
}

const char *tn_manifest_entry(const tn_manifest *manifest, const char *key)
{
    for (size_t i = 0; i < manifest->entry_count; i++)
        if (!strcmp(manifest->entries[i].key, key))
            return manifest->entries[i].value;
    return NULL;
}

/* ---- Graphs ---- */

const char *tn_package_graph_name(const tn_package_file *package, size_t index)
{
    return index < package->graph_count ? package->graphs[index].name : NULL;
}

static const listing *find_graph(const tn_package_file *package, const char *name)
{
    for (size_t i = 0; i < package->graph_count; i++)
        if (!strcmp(package->graphs[i].name, name))
            return &package->graphs[i];
    return NULL;
}

bool tn_package_has_graph(const tn_package_file *package, const char *name)
{
    return find_graph(package, name) != NULL;
}

/* Kernels need aligned weights, so a package in the caller's unaligned memory is copied. */
static tn_status locate_blobs(tn_package_file *package, tn_stored *contents, tn_error *err)
{
    tn_file file = package->file;
    if ((uintptr_t)file.bytes % TN_ALIGNMENT != 0) {
        void *copy = tn_arena_buffer(package->arena, file.size);
        if (!copy)
            return tn_out_of_memory(err);
        file.bytes = memcpy(copy, file.bytes, file.size);
    }
    for (size_t i = 0; i < package->blob_count; i++)
        contents[i] = tn_stored_in(&file, package->blobs[i].offset, package->blobs[i].size);
    return TN_OK;
}

static tn_status load_blobs(tn_package_file *package, tn_error *err)
{
    tn_stored *contents = TN_NEW(package->arena, tn_stored, package->blob_count);
    if (!contents)
        return tn_out_of_memory(err);
    if (package->info.is_compressed) {
        TN_TRY(tn_limit_check(total_size(package), package->max_decompressed,
                              "bytes once decompressed", "max-decompressed", err));
        TN_TRY(tn_decompress(package->arena, &package->file, package->blobs, package->blob_count,
                             package->stop, contents, err));
        tn_file_release(&package->file, 0, package->manifest_offset);
    } else {
        TN_TRY(locate_blobs(package, contents, err));
    }
    package->contents = contents;
    return TN_OK;
}

tn_status tn_package_blob(tn_package_file *package, size_t index, tn_blob *blob, tn_stored *content,
                          tn_error *err)
{
    *content = (tn_stored){0};
    if (index >= package->blob_count)
        return TN_OK;
    if (!package->contents)
        TN_TRY(load_blobs(package, err));
    *blob = package->blobs[index];
    if (!tn_has_whole_planes(blob))
        return malformed(err, "blob %zu has an impossible element size", index);
    *content = package->contents[index];
    return TN_OK;
}

tn_string tn_package_listing(const tn_package_file *package, size_t index, uint64_t *blob)
{
    if (index >= package->graph_count)
        return (tn_string){0};
    *blob = package->graphs[index].blob;
    return package->graphs[index].bytes;
}

static tn_status find_weight(void *context, uint64_t number, tn_value *value, tn_error *err)
{
    const tn_package_file *package = context;
    if (number >= package->blob_count)
        return malformed(err, "the weight is missing");
    const tn_blob *blob = &package->blobs[number];
    size_t size;
    if (!tn_stored_size(&value->tensor, blob->layout, &size))
        return tn_fail(err, TN_UNSUPPORTED,
                       "its layout %" PRIu32
                       " does not suit %s, or is newer than tenon " TN_VERSION,
                       blob->layout.id, tn_tensor_label(NULL, &value->tensor).text);
    if (size != blob->size)
        return malformed(err, "the weight has %" PRIu64 " bytes, but %s needs %zu", blob->size,
                         tn_tensor_label(NULL, &value->tensor).text, size);
    value->stored = package->contents[number];
    value->stored.layout = blob->layout;
    return TN_OK;
}

static tn_status apply_bound(tn_module *module, tn_string bytes, tn_error *err)
{
    tn_message bound;
    const char *name;
    TN_TRY(tn_message_parse(bytes, &bound_schema, &bound, err));
    TN_TRY(tn_copy_name(&module->arena, bound.fields[BOUND_NAME].bytes, &name, err));
    uint64_t least = bound.fields[BOUND_LEAST].number, most = bound.fields[BOUND_MOST].number;
    if (!name[0] || least > most || most > INT64_MAX)
        return malformed(err, "dimension '%s' has impossible bounds", name);
    tn_dim_info *info = tn_dim_lookup(&module->dims, tn_dim_named(&module->dims, name));
    if (!info)
        return tn_out_of_memory(err);
    info->least = TN_MAX(info->least, (int64_t)least);
    info->most = TN_MIN(info->most, (int64_t)most);
    return TN_OK;
}

tn_status tn_package_read_graph(tn_package_file *package, const char *name, tn_module *module,
                                tn_graph **out, tn_error *err)
{
    *out = NULL;
    const listing *graph = find_graph(package, name);
    if (!graph)
        return tn_fail(err, TN_INVALID_MODEL, "the package has no graph '%s'", name);
    if (!package->contents)
        TN_TRY(load_blobs(package, err));

    tn_message message;
    tn_string bound;
    TN_TRY(tn_message_parse(graph->bytes, &listing_schema, &message, err));
    TN_EACH_ITEM (bound, &message, LISTING_BOUND)
        TN_TRY(apply_bound(module, bound, err));
    const void *bytes;
    TN_TRY(tn_borrow_stored(&package->contents[graph->blob], package->arena, &bytes, err));
    tn_string model = {bytes, package->blobs[graph->blob].size};
    return tn_onnx_read_packaged(module, model, &(tn_weight_table){find_weight, package}, out, err);
}
