/* Streams a Graph IR file: the values of constants go straight into their tensors. */
#include "mlx/document.h"

#include <string.h>

#include "graph/elements.h"
#include "graph/stored.h"
#include "ops/infer.h"

/* The depths of a constant in the document, and of its fields. */
enum { CONSTANT_DEPTH = 2, FIELD_DEPTH = 3 };

#define LEAST_LEFT_IN_FILE ((size_t)64 << 10)

typedef struct parser {
    tn_module *module;
    tn_mlx_document *document;
    size_t file_size;
    tn_json_tree tree;
    bool is_second_pass; /* which only fills the deferred constants */

    bool in_constants, in_values;
    size_t seen;               /* constants begun in this pass */
    const tn_json_value *open; /* the last of them in the tree */
    size_t room;               /* how many of its values to store, and not only count */
    int parts_left;            /* of an open {"__mlx_complex__": [re, im]}; -1 outside one */
} parser;

static tn_status name_constant(const parser *p, size_t index, tn_status status, tn_error *err)
{
    const tn_json_value *name = tn_json_member(p->open, "name");
    if (name && name->kind == TN_JSON_STRING)
        return tn_wrap(err, status, "constant '%s'", name->text);
    return tn_wrap(err, status, "constant %zu", index);
}

static bool is_key(const tn_json_event *event, int depth, const char *key)
{
    return event->kind == TN_JSON_KEY && event->depth == depth && event->length == strlen(key) &&
           memcmp(event->text, key, event->length) == 0;
}

static tn_status read_type(const parser *p, tn_tensor *tensor, tn_error *err)
{
    TN_TRY(tn_mlx_read_type(p->open, tensor, err));
    tensor->dtype = tn_mlx_widen(tensor->dtype);
    return TN_OK;
}

/* ---- Values in JSON -------------------------------------------------------------------------- */

static tn_status begin_values(parser *p, tn_mlx_constant *constant, tn_error *err)
{
    p->in_values = true;
    p->room = 0;
    p->parts_left = -1;
    constant->value_count = 0;
    if (!p->is_second_pass)
        constant->is_deferred =
            !tn_json_member(p->open, "shape") || !tn_json_member(p->open, "dtype");
    if (constant->is_deferred != p->is_second_pass)
        return TN_OK;
    tn_tensor *tensor = &constant->tensor;
    TN_TRY(read_type(p, tensor, err));
    /* A shape that the file cannot fill gets no memory; its count is refused afterward. */
    if (tn_count(tensor) > p->file_size / 2)
        return TN_OK;
    p->room = tn_count(tensor);
    return tn_module_allocate(p->module, tn_byte_size(tensor), &tensor->data, err);
}

static tn_status mark_null(parser *p, tn_mlx_constant *constant, size_t index, tn_error *err)
{
    if (!constant->nulls)
        constant->nulls = TN_NEW(p->tree.arena, uint8_t, tn_count(&constant->tensor) / 8 + 1);
    if (!constant->nulls)
        return tn_out_of_memory(err);
    constant->nulls[index / 8] |= 1U << (index % 8);
    constant->null_count++;
    return TN_OK;
}

static tn_status add_value(parser *p, tn_mlx_constant *constant, const tn_json_event *event,
                           tn_error *err)
{
    const tn_tensor *tensor = &constant->tensor;
    bool is_part = p->parts_left > 0;
    size_t index = is_part ? constant->value_count : constant->value_count++;
    p->parts_left -= is_part;
    if (index >= p->room)
        return TN_OK;
    if (is_part) {
        tn_tensor parts = {.dtype = TN_FLOAT32, .data = tensor->data};
        return tn_mlx_store_value(&parts, 2 * index + 1 - (size_t)p->parts_left, event, err);
    }
    if (event->kind == TN_JSON_NULL && tn_dtype_is_float(tensor->dtype))
        return mark_null(p, constant, index, err);
    return tn_mlx_store_value(tensor, index, event, err);
}

static tn_status on_complex(parser *p, tn_mlx_constant *constant, const tn_json_event *event,
                            tn_error *err)
{
    if (event->kind == TN_JSON_END) {
        p->parts_left = -1;
        constant->value_count++;
        return TN_OK;
    }
    if (p->parts_left >= 0 || !is_key(event, event->depth, "__mlx_complex__") ||
        (p->room > 0 && constant->tensor.dtype != TN_COMPLEX64))
        return tn_mlx_malformed(err, "a value is an object, but must be a number");
    p->parts_left = 2;
    return TN_OK;
}

static tn_status check_count(const tn_mlx_constant *constant, tn_error *err)
{
    const tn_tensor *tensor = &constant->tensor;
    if (tensor->dtype == TN_UNDEFINED || constant->value_count == tn_count(tensor))
        return TN_OK;
    return tn_mlx_malformed(
        err, "has %zu values, but its shape %s needs %zu", constant->value_count,
        tn_shape_label(NULL, tensor->rank, tensor->dims).text, tn_count(tensor));
}

static tn_status on_values(parser *p, tn_mlx_constant *constant, const tn_json_event *event,
                           tn_error *err)
{
    if (event->kind == TN_JSON_ARRAY || event->kind == TN_JSON_OBJECT)
        return TN_OK;
    if (event->kind == TN_JSON_KEY || (event->kind == TN_JSON_END && p->parts_left == 0))
        TN_TRY(on_complex(p, constant, event, err));
    else if (p->parts_left == 0 || (event->kind == TN_JSON_END && p->parts_left > 0))
        return tn_mlx_malformed(err, "a complex value must have two parts");
    else if (event->kind != TN_JSON_END)
        TN_TRY(add_value(p, constant, event, err));
    p->in_values = event->depth > FIELD_DEPTH;
    return p->in_values ? TN_OK : check_count(constant, err);
}

/* ---- The stream ------------------------------------------------------------------------------ */

static tn_status begin_constant(parser *p, tn_error *err)
{
    tn_mlx_document *document = p->document;
    p->seen++;
    if (p->is_second_pass) {
        p->open = p->open ? p->open->next : tn_json_member(document->root, "constants")->first;
        return TN_OK;
    }
    p->open = p->tree.last[CONSTANT_DEPTH - 1];
    document->constants = tn_arena_grow(p->tree.arena, document->constants,
                                        document->constant_count, sizeof(tn_mlx_constant));
    if (!document->constants)
        return tn_out_of_memory(err);
    document->constants[document->constant_count++] = (tn_mlx_constant){0};
    return TN_OK;
}

static tn_status on_structure(parser *p, const tn_json_event *event, tn_error *err)
{
    if (!p->is_second_pass)
        TN_TRY(tn_json_tree_add(&p->tree, event, err));
    if (event->depth == 1 && event->kind != TN_JSON_ARRAY)
        p->in_constants = is_key(event, 1, "constants") && p->seen == 0;
    if (p->in_constants && event->depth == CONSTANT_DEPTH && event->kind != TN_JSON_END)
        return begin_constant(p, err);
    return TN_OK;
}

static tn_status on_event(void *context, const tn_json_event *event, tn_error *err)
{
    parser *p = context;
    if (!p->in_values) {
        TN_TRY(on_structure(p, event, err));
        if (!p->in_constants || !is_key(event, FIELD_DEPTH, "values"))
            return TN_OK;
        /* The tree gets null in their place. */
        TN_TRY(on_structure(p, &(tn_json_event){TN_JSON_NULL, "", 0, FIELD_DEPTH}, err));
    }
    tn_mlx_constant *constant = &p->document->constants[p->seen - 1];
    tn_status status =
        p->in_values ? on_values(p, constant, event, err) : begin_values(p, constant, err);
    return status == TN_OK ? TN_OK : name_constant(p, p->seen - 1, status, err);
}

static tn_status stream(parser *p, const tn_json_input *input, tn_error *err)
{
    TN_TRY(tn_json_stream(input, on_event, p, err));
    p->document->root = p->tree.root;
    for (size_t i = 0; i < p->document->constant_count; i++)
        p->is_second_pass |= p->document->constants[i].is_deferred;
    p->seen = 0;
    p->open = NULL;
    return p->is_second_pass ? tn_json_stream(input, on_event, p, err) : TN_OK;
}

/* ---- The binary form ------------------------------------------------------------------------- */

static tn_status read_weight(tn_module *module, const tn_stored *stored, tn_dtype stored_type,
                             tn_tensor *tensor, tn_error *err)
{
    TN_TRY(tn_module_allocate(module, tn_byte_size(tensor), &tensor->data, err));
    TN_TRY(tn_read_stored(stored, 0, stored->size, tensor->data, err));
    uint8_t *bytes = tensor->data;
    if (stored_type == TN_BFLOAT16)
        for (size_t i = tn_count(tensor); i-- > 0;)
            ((uint32_t *)tensor->data)[i] = (bytes[2 * i] | (uint32_t)bytes[2 * i + 1] << 8) << 16;
    else if (stored_type == TN_BOOL)
        for (size_t i = 0; i < stored->size; i++)
            bytes[i] = bytes[i] != 0;
    return TN_OK;
}

static tn_status locate_weight(parser *p, tn_mlx_constant *constant, const tn_file *file,
                               size_t start, tn_error *err)
{
    tn_tensor *tensor = &constant->tensor;
    size_t size = file->size - start;
    const tn_json_value *field;
    tn_tensor stored;
    uint64_t offset;
    TN_TRY(tn_mlx_read_type(p->open, &stored, err));
    TN_TRY(read_type(p, tensor, err));
    TN_TRY(tn_mlx_field(p->open, "offset", TN_JSON_NUMBER, &field, err));
    if (!tn_json_to_uint(field->text, field->length, &offset) || offset % TN_ALIGNMENT != 0)
        return tn_mlx_malformed(err, "the offset must be a multiple of %d", TN_ALIGNMENT);
    if (offset > size || tn_byte_size(&stored) > size - offset)
        return tn_mlx_malformed(err, "its bytes lie past the end; the file may be truncated");

    tn_stored place = tn_stored_in(file, start + offset, tn_byte_size(&stored));
    bool is_ready = stored.dtype == tensor->dtype && stored.dtype != TN_BOOL;
    constant->is_bfloat16 = stored.dtype == TN_BFLOAT16 && tn_count(&stored) > TN_SMALL_CONSTANT;
    if (constant->is_bfloat16)
        constant->stored = place;
    else if (is_ready && place.bytes && (uintptr_t)place.bytes % tn_element_size(tensor) == 0)
        tensor->data = (void *)place.bytes;
    else if (is_ready && place.size >= LEAST_LEFT_IN_FILE && stored.dtype != TN_COMPLEX64)
        constant->stored = place;
    else
        return read_weight(p->module, &place, stored.dtype, tensor, err);
    return TN_OK;
}

static tn_status parse_binary(parser *p, const tn_file *file, const tn_mlx_document *first,
                              tn_error *err)
{
    const uint8_t *bytes = file->bytes;
    const size_t head = TN_MLX_MAGIC_SIZE + sizeof(uint64_t);
    uint64_t length = 0;
    if (file->size >= head)
        memcpy(&length, bytes + TN_MLX_MAGIC_SIZE, sizeof length);
    if (file->size < head || length > file->size - head)
        return tn_mlx_malformed(err, "the file is truncated inside its description");
    TN_TRY(stream(p, &(tn_json_input){bytes + head, length, TN_INVALID_MODEL, file}, err));

    size_t start = (head + length + TN_ALIGNMENT - 1) / TN_ALIGNMENT * TN_ALIGNMENT;
    start = TN_MIN(start, file->size);
    const tn_json_value *shares = tn_json_member(p->document->root, "shares_weights");
    if (shares && shares->kind == TN_JSON_TRUE) {
        if (!first || !first->weights)
            return tn_mlx_malformed(err,
                                    "its weights are in a first trace of the binary form; give "
                                    "it as --second-trace");
        file = first->weights;
        start = first->weights_start;
    }
    p->document->weights = file;
    p->document->weights_start = start;
    for (size_t i = 0; i < p->document->constant_count; i++) {
        p->open = i ? p->open->next : tn_json_member(p->document->root, "constants")->first;
        tn_status status = locate_weight(p, &p->document->constants[i], file, start, err);
        if (status != TN_OK)
            return name_constant(p, i, status, err);
    }
    return TN_OK;
}

tn_status tn_mlx_parse(tn_module *module, tn_arena *scratch, const tn_file *file,
                       const tn_mlx_document *first, tn_mlx_document *out, tn_error *err)
{
    *out = (tn_mlx_document){.is_binary = file->size >= TN_MLX_MAGIC_SIZE &&
                                          !memcmp(file->bytes, TN_MLX_MAGIC, TN_MLX_MAGIC_SIZE)};
    parser p = {module, out, file->size, .tree = {.arena = scratch, .fault = TN_INVALID_MODEL}};
    if (out->is_binary)
        return parse_binary(&p, file, first, err);
    return stream(&p, &(tn_json_input){file->bytes, file->size, TN_INVALID_MODEL, file}, err);
}
