/* Writing a package: each weight as a graph first needs it, each graph, and then the manifest. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "graph/stored.h"
#include "onnx/encode.h"
#include "package/compress.h"
#include "package/keys.h"
#include "package/seal.h"

/* A weight of up to this many bytes takes less room inside its graph. */
#define INLINE_BYTES 256
/* Weights that agree in this many bytes at each end are compared in full. */
#define SAMPLE_BYTES 4096
#define COMPARED_BYTES ((size_t)1 << 20)

typedef struct packer {
    tn_arena arena;
    tn_outfiles *files;
    tn_outfile *file;
    tn_sealer sealer;
    tn_compressor *compressor; /* NULL unless compressing */
    tn_encoder manifest, model;
    tn_map by_address, by_sample; /* written_weight */
    uint64_t blob_count, weight_bytes;
} packer;

typedef struct written_weight {
    tn_stored source;
    uint64_t blob;
} written_weight;

static tn_status write_body(void *context, const void *bytes, size_t size, tn_error *err)
{
    packer *p = context;
    tn_sealer_add(&p->sealer, bytes, size);
    return tn_outfile_write(p->file, bytes, size, err);
}

/* ---- Blobs ---- */

static tn_status begin_blob(packer *p, tn_blob *blob, tn_sink *sink, tn_error *err)
{
    static const char zeros[TN_ALIGNMENT];
    *sink = (tn_sink){write_body, p};
    if (p->compressor)
        *sink = tn_compressor_begin(p->compressor, blob->planes);
    else
        TN_TRY(write_body(p, zeros, -tn_outfile_size(p->file) % TN_ALIGNMENT, err));
    blob->offset = tn_outfile_size(p->file);
    return TN_OK;
}

static tn_status end_blob(packer *p, const tn_blob *blob, uint64_t *number, tn_error *err)
{
    if (p->compressor)
        TN_TRY(tn_compressor_end(p->compressor, err));
    tn_encoder *e = &p->manifest;
    tn_nesting message = tn_begin_message(e, MANIFEST_BLOB);
    tn_put_int(e, BLOB_OFFSET, (int64_t)blob->offset);
    tn_put_int(e, BLOB_STORED_SIZE, (int64_t)(tn_outfile_size(p->file) - blob->offset));
    tn_put_int(e, BLOB_SIZE, (int64_t)blob->size);
    tn_put_int(e, BLOB_LAYOUT, blob->layout.id);
    tn_put_int(e, BLOB_GROUPS, blob->layout.groups);
    tn_put_int(e, BLOB_PLANES, (int64_t)blob->planes);
    tn_end_message(e, message);
    *number = p->blob_count++;
    return TN_OK;
}

/* ---- Weights ---- */

typedef struct weight_key {
    tn_weight_key source;
    tn_weight_layout layout;
    uint64_t sample;
} weight_key;

/* Turns the key of a weight's place into that of its two ends. */
static tn_status take_sample(const tn_stored *source, weight_key *key, tn_error *err)
{
    char ends[2 * SAMPLE_BYTES];
    size_t size = TN_MIN(source->size, SAMPLE_BYTES);
    TN_TRY(tn_read_stored(source, 0, size, ends, err));
    TN_TRY(tn_read_stored(source, source->size - size, size, ends + size, err));
    key->sample = tn_hash(ends, 2 * size, 0);
    key->source.holder = NULL;
    key->source.offset = 0;
    return TN_OK;
}

static tn_status compare(const tn_stored *a, const tn_stored *b, bool *is_same, tn_error *err)
{
    char *left = malloc(2 * COMPARED_BYTES), *right = left ? left + COMPARED_BYTES : NULL;
    tn_status status = left ? TN_OK : tn_out_of_memory(err);
    *is_same = left;
    for (size_t at = 0; at < a->size && *is_same; at += COMPARED_BYTES) {
        size_t size = TN_MIN(a->size - at, COMPARED_BYTES);
        *is_same = (status = tn_read_stored(a, at, size, left, err)) == TN_OK &&
                   (status = tn_read_stored(b, at, size, right, err)) == TN_OK &&
                   !memcmp(left, right, size);
    }
    free(left);
    return status;
}

static tn_status write_weight(packer *p, const tn_value *value, tn_blob blob, uint64_t *number,
                              tn_error *err)
{
    tn_sink sink;
    TN_TRY(tn_stop_check(p->model.stop, err));
    blob.planes = tn_dtype_size(value->tensor.dtype);
    TN_TRY(begin_blob(p, &blob, &sink, err));
    TN_TRY(tn_send_weight(value, blob.layout, sink, err));
    p->weight_bytes += blob.size;
    return end_blob(p, &blob, number, err);
}

static tn_status find_or_write(packer *p, const tn_value *value, tn_blob blob, written_weight **out,
                               tn_error *err)
{
    weight_key address = {tn_weight_key_of(value), blob.layout, 0};
    if ((*out = tn_map_find(&p->by_address, &address, sizeof address)))
        return TN_OK;
    const tn_stored source = tn_weight_source(value);
    weight_key sample = address;
    bool is_written = false;
    TN_TRY(take_sample(&source, &sample, err));
    if ((*out = tn_map_find(&p->by_sample, &sample, sizeof sample)))
        TN_TRY(compare(&(*out)->source, &source, &is_written, err));
    if (!is_written) {
        if (!(*out = TN_NEW(&p->arena, written_weight, 1)))
            return tn_out_of_memory(err);
        (*out)->source = source;
        TN_TRY(write_weight(p, value, blob, &(*out)->blob, err));
    }
    if (!tn_map_store(&p->by_address, &address, sizeof address, *out) ||
        !tn_map_store(&p->by_sample, &sample, sizeof sample, *out))
        return tn_out_of_memory(err);
    return TN_OK;
}

static tn_status place_weight(void *context, const tn_value *value, tn_encoder *e, bool *placed,
                              tn_error *err)
{
    size_t size;
    tn_weight_layout layout = value->preferred_layout;
    if (layout.id == 0 || !tn_stored_size(&value->tensor, layout, &size)) {
        layout = (tn_weight_layout){0};
        size = tn_raw_size(&value->tensor);
    }
    *placed = layout.id != 0 || size > INLINE_BYTES;
    if (!*placed)
        return TN_OK;
    written_weight *weight;
    TN_TRY(find_or_write(context, value, (tn_blob){.size = size, .layout = layout}, &weight, err));
    char number[24];
    snprintf(number, sizeof number, "%" PRIu64, weight->blob);
    tn_put_entry(e, TENSOR_EXTERNAL, TN_WEIGHT_KEY, number);
    return TN_OK;
}

/* ---- Graphs ---- */

static void put_bounds(tn_encoder *e, const tn_dims *dims, const tn_tensor *input)
{
    for (int axis = 0; axis < input->rank; axis++) {
        const tn_dim_info *info = tn_dim_lookup(dims, input->dims[axis]);
        if (!info || !info->name || (info->least == 0 && info->most == INT64_MAX))
            continue;
        tn_nesting bound = tn_begin_message(e, LISTING_BOUND);
        tn_put_string(e, BOUND_NAME, info->name);
        tn_put_int(e, BOUND_LEAST, info->least);
        tn_put_int(e, BOUND_MOST, info->most);
        tn_end_message(e, bound);
    }
}

static tn_status write_graph(packer *p, const tn_package_graph *entry, tn_error *err)
{
    tn_named_graph named;
    TN_TRY(tn_name_for_package(entry->graph, entry->opset, &named, err));
    tn_encoder_free(&p->model);
    p->model.stop = entry->graph->module->limits.stop;
    TN_TRY(tn_encode_model(&p->model, &named, &(tn_placer){place_weight, p}, err));

    tn_blob blob = {.size = tn_encoded_size(&p->model), .planes = 1};
    tn_sink sink;
    uint64_t number;
    TN_TRY(begin_blob(p, &blob, &sink, err));
    TN_TRY(tn_encoder_send(&p->model, sink, err));
    TN_TRY(end_blob(p, &blob, &number, err));

    tn_nesting listing = tn_begin_message(&p->manifest, MANIFEST_GRAPH);
    tn_put_string(&p->manifest, LISTING_NAME, entry->name);
    tn_put_int(&p->manifest, LISTING_BLOB, (int64_t)number);
    for (int i = 0; i < entry->graph->input_count; i++)
        put_bounds(&p->manifest, &entry->graph->module->dims, &entry->graph->inputs[i]->tensor);
    tn_end_message(&p->manifest, listing);
    return TN_OK;
}

/* Lists the graphs, from number `*next` on, as far as their blobs have been written. */
static void copy_listings(packer *p, const tn_package_file *source, size_t *next)
{
    for (;; ++*next) {
        uint64_t blob = UINT64_MAX;
        tn_string listing = tn_package_listing(source, *next, &blob);
        if (blob >= p->blob_count)
            return;
        tn_put_bytes(&p->manifest, MANIFEST_GRAPH, listing.bytes, listing.length);
    }
}

/* Blobs keep their numbers, so the graphs that refer to them need no change. */
static tn_status copy_blobs(packer *p, tn_package_file *source, tn_error *err)
{
    p->weight_bytes = tn_package_describe(source)->weight_bytes;
    for (size_t listed = 0;; copy_listings(p, source, &listed)) {
        tn_blob blob;
        tn_stored content;
        TN_TRY(tn_package_blob(source, p->blob_count, &blob, &content, err));
        if (!tn_is_stored(&content))
            return TN_OK;
        tn_sink sink;
        uint64_t number;
        TN_TRY(begin_blob(p, &blob, &sink, err));
        TN_TRY(tn_send_stored(&content, sink, err));
        TN_TRY(end_blob(p, &blob, &number, err));
    }
}

/* ---- The whole ---- */

static void put_provenance(tn_encoder *e, const tn_manifest *manifest)
{
    tn_put_string(e, MANIFEST_SOURCE, manifest->source_sha256);
    tn_put_string(e, MANIFEST_VERSION, manifest->version);
    tn_put_string(e, MANIFEST_TARGET, manifest->target);
    for (size_t i = 0; i < manifest->option_count; i++)
        tn_put_entry(e, MANIFEST_OPTION, manifest->options[i].key, manifest->options[i].value);
    for (size_t i = 0; i < manifest->entry_count; i++)
        tn_put_entry(e, MANIFEST_ENTRY, manifest->entries[i].key, manifest->entries[i].value);
}

static tn_status write_package(packer *p, const tn_package_spec *spec, const char *path,
                               tn_header *header, tn_error *err)
{
    tn_sink body = {write_body, p};
    tn_key *key = NULL;
    if (spec->key_path)
        TN_TRY(tn_read_private_key(&p->arena, spec->key_path, &key, err));
    if (spec->compress && !(p->compressor = tn_compressor_create(&p->arena, body)))
        return tn_out_of_memory(err);
    TN_TRY(tn_outfile_create(p->files, path, 0, &p->file, err));
    TN_TRY(tn_outfile_write(p->file, header, sizeof *header, err));
    tn_sealer_start(&p->sealer);

    put_provenance(&p->manifest, &spec->manifest);
    if (spec->copied)
        TN_TRY(copy_blobs(p, spec->copied, err));
    for (size_t i = 0; i < spec->graph_count; i++)
        TN_TRY(write_graph(p, &spec->graphs[i], err));
    header->manifest_offset = tn_outfile_size(p->file);
    header->manifest_size = tn_encoded_size(&p->manifest);
    TN_TRY(tn_encoder_send(&p->manifest, body, err));
    header->file_size = tn_outfile_size(p->file);

    tn_digest content = tn_sealer_finish(&p->sealer, header);
    if (key)
        TN_TRY(tn_sign_content(key, content, &header->signing, err));
    header->seal = tn_seal_of(content, header);
    return tn_outfile_patch(p->file, 0, header, sizeof *header, err);
}

tn_status tn_package_write(const tn_package_spec *spec, const char *path, tn_outfiles *files,
                           tn_package_info *info, tn_error *err)
{
    tn_header header = {
        .version = TN_PACKAGE_VERSION,
        .flags =
            (spec->compress ? TN_PACKAGE_COMPRESSED : 0) | (spec->key_path ? TN_PACKAGE_SIGNED : 0),
    };
    memcpy(header.magic, TN_PACKAGE_MAGIC, sizeof header.magic);
    packer p = {.files = files};
    p.by_address.arena = p.by_sample.arena = &p.arena;
    tn_status status = write_package(&p, spec, path, &header, err);
    if (info) {
        *info = tn_header_info(&header);
        info->weight_bytes = p.weight_bytes;
    }
    tn_encoder_free(&p.manifest);
    tn_encoder_free(&p.model);
    tn_arena_free(&p.arena);
    return status;
}
