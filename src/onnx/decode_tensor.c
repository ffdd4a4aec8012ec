/* Decoding a tensor in each of ONNX's encodings. */
#include <string.h>

#include "graph/stored.h"
#include "onnx/decode.h"
#include "onnx/outline.h"
#include "ops/constant.h"
#include "ops/infer.h"

/* Integer tensors up to this size are unpacked at once, because inference may read them. */
#define SMALL_INTEGER_BYTES 16384

static tn_status read_shape(const tn_module *module, const tn_message *message, int field,
                            tn_tensor *tensor, tn_error *err)
{
    tn_items dims = tn_items_of(message, field);
    TN_TRY(tn_limit_check(dims.left, module->limits.max_rank, "axes", "max-rank", err));
    tensor->rank = (int)dims.left;
    for (int i = 0; i < tensor->rank; i++)
        tensor->dims[i] = tn_dim_from_int((int64_t)tn_next_number(&dims));
    return tn_shape_check(tensor, err);
}

static tn_status wrong_amount(const tn_tensor *tensor, size_t found, size_t needed,
                              const char *unit, tn_error *err)
{
    return tn_fail(err, TN_INVALID_MODEL, "it holds %zu %s, but %s needs %zu", found, unit,
                   tn_tensor_label(NULL, tensor).text, needed);
}

static tn_status read_strings(tn_module *module, const tn_message *message, tn_tensor *tensor,
                              tn_error *err)
{
    tn_items items = tn_items_of(message, TENSOR_STRINGS);
    if (items.left != tn_count(tensor))
        return wrong_amount(tensor, items.left, tn_count(tensor), "strings", err);
    TN_TRY(tn_module_allocate(module, tn_byte_size(tensor), &tensor->data, err));
    for (tn_string *string = tensor->data; tn_next_bytes(&items, string);)
        string++;
    return TN_OK;
}

/* The list that holds elements of a type, and the raw bytes that each of its items stands for. */
static int list_field(tn_dtype dtype, size_t *width)
{
    *width = tn_dtype_size(dtype) / (tn_dtype_in(dtype, TN_TYPES_COMPLEX) ? 2 : 1);
    switch (dtype) {
    case TN_FLOAT32:
    case TN_COMPLEX64:
        return TENSOR_FLOATS;
    case TN_FLOAT64:
    case TN_COMPLEX128:
        return TENSOR_DOUBLES;
    case TN_INT64:
        return TENSOR_INT64S;
    case TN_UINT32:
    case TN_UINT64:
        return TENSOR_UINT64S;
    default:
        return TENSOR_INT32S; /* narrow floats as their bits; packed types a byte at a time */
    }
}

/* A list has one 6-bit element in each number, where raw data packs them. */
static tn_status read_6_bit_list(tn_module *module, tn_items items, tn_value *value, tn_error *err)
{
    size_t count = tn_count(&value->tensor);
    if (items.left != count)
        return wrong_amount(&value->tensor, items.left, count, "values", err);
    size_t size = tn_raw_size(&value->tensor);
    void *raw;
    TN_TRY(tn_module_allocate(module, size, &raw, err));
    uint8_t *next = raw;
    unsigned pending = 0, filled = 0;
    for (size_t i = 0; i < count; i++) {
        pending |= (unsigned)(tn_next_number(&items) & 0x3f) << filled;
        for (filled += 6; filled >= 8; filled -= 8, pending >>= 8)
            *next++ = (uint8_t)pending;
    }
    if (filled > 0)
        *next = (uint8_t)pending;
    value->stored = (tn_stored){.bytes = raw, .size = size};
    return TN_OK;
}

/* Raw data or packed floats, which tn_fetch_outline() may have left in the file. */
static tn_stored find_elements(const tn_decoder *decoder, tn_string bytes)
{
    const tn_file *file = decoder->file;
    if (!file || bytes.length < TN_LEAST_LEFT_IN_FILE)
        return (tn_stored){.bytes = bytes.bytes, .size = bytes.length};
    return tn_stored_in(file, (size_t)(bytes.bytes - (const char *)file->bytes), bytes.length);
}

static tn_status fetch_list(const tn_decoder *decoder, tn_items items, tn_error *err)
{
    const tn_file *file = decoder->file;
    if (!file || items.rest.length < TN_LEAST_LEFT_IN_FILE)
        return TN_OK;
    size_t offset = (size_t)(items.rest.bytes - (const char *)file->bytes);
    return tn_file_fetch(file, offset, items.rest.length, err);
}

static tn_status read_list(const tn_decoder *decoder, const tn_message *message, tn_value *value,
                           tn_error *err)
{
    tn_module *module = decoder->module;
    size_t width, size = tn_raw_size(&value->tensor);
    int field = list_field(value->tensor.dtype, &width);
    tn_items items = tn_items_of(message, field);
    if (tn_dtype_bits(value->tensor.dtype) == 6)
        return read_6_bit_list(module, items, value, err);
    if (items.left != size / width)
        return wrong_amount(&value->tensor, items.left, size / width, "values", err);

    tn_string packed = message->fields[field].bytes;
    if (items.kind != TN_FIELD_VARINT && size > 0 && packed.length == size) {
        value->stored = find_elements(decoder, packed);
        return TN_OK;
    }
    if (field == TENSOR_FLOATS)
        TN_TRY(fetch_list(decoder, items, err));
    void *raw;
    TN_TRY(tn_module_allocate(module, size, &raw, err));
    for (size_t at = 0; at < size; at += width) {
        uint64_t number = tn_next_number(&items);
        if (value->tensor.dtype == TN_BOOL)
            number = number != 0;
        memcpy((char *)raw + at, &number, width);
    }
    value->stored = (tn_stored){.bytes = raw, .size = size};
    return TN_OK;
}

/* Kernels rely on a bool being 0 or 1; a file may hold any byte. */
static tn_status normalize_bools(tn_module *module, tn_stored *stored, tn_error *err)
{
    const void *held;
    TN_TRY(tn_borrow_stored(stored, &module->arena, &held, err));
    *stored = (tn_stored){.bytes = held, .size = stored->size};
    const uint8_t *bytes = held;
    uint8_t bits = 0;
    for (size_t i = 0; i < stored->size; i++)
        bits |= bytes[i];
    if (bits <= 1)
        return TN_OK;
    void *copy;
    TN_TRY(tn_module_allocate(module, stored->size, &copy, err));
    for (size_t i = 0; i < stored->size; i++)
        ((uint8_t *)copy)[i] = bytes[i] != 0;
    stored->bytes = copy;
    return TN_OK;
}

static bool is_small(const tn_tensor *tensor)
{
    return tn_count(tensor) <= TN_SMALL_CONSTANT || (tn_dtype_in(tensor->dtype, TN_TYPES_INTEGER) &&
                                                     tn_byte_size(tensor) <= SMALL_INTEGER_BYTES);
}

/* Checks the stored bytes, and makes them the tensor's data where that is free or cheap. */
static tn_status adopt_stored(tn_module *module, tn_value *value, tn_error *err)
{
    tn_tensor *tensor = &value->tensor;
    tn_stored *stored = &value->stored;
    if (stored->layout.id == 0) {
        if (stored->size != tn_raw_size(tensor))
            return wrong_amount(tensor, stored->size, tn_raw_size(tensor), "bytes", err);
        if (tensor->dtype == TN_BOOL)
            TN_TRY(normalize_bools(module, stored, err));
        if (tn_dtype_bits(tensor->dtype) >= 8 &&
            (uintptr_t)stored->bytes % tn_dtype_size(tensor->dtype) == 0)
            tensor->data = (void *)stored->bytes;
    }
    return !tensor->data && is_small(tensor) ? tn_materialize(module, value, err) : TN_OK;
}

static tn_status read_tensor(tn_decoder *decoder, const tn_message *message, tn_value *value,
                             tn_error *err)
{
    tn_module *module = decoder->module;
    int64_t dtype = (int64_t)message->fields[TENSOR_DTYPE].number;
    if (!tn_dtype_is_valid(dtype))
        return tn_fail(err, TN_INVALID_MODEL,
                       "its element type is %" PRId64 ", but ONNX's types are 1 to %d", dtype,
                       TN_DTYPE_COUNT - 1);
    value->tensor.dtype = (tn_dtype)dtype;
    TN_TRY(read_shape(module, message, TENSOR_DIMS, &value->tensor, err));
    if (message->fields[TENSOR_SEGMENT].count > 0)
        return tn_fail(err, TN_UNSUPPORTED, "it is stored in segments; save it as a whole");
    if (dtype == TN_STRING)
        return read_strings(module, message, &value->tensor, err);

    tn_string raw = message->fields[TENSOR_RAW].bytes;
    if (message->fields[TENSOR_LOCATION].number == LOCATION_EXTERNAL)
        TN_TRY(tn_find_external(decoder, message, value, err));
    else if (raw.length > 0)
        value->stored = find_elements(decoder, raw);
    else
        TN_TRY(read_list(decoder, message, value, err));
    return adopt_stored(module, value, err);
}

static tn_status name_the_tensor(const tn_value *value, tn_status status, tn_error *err)
{
    if (status == TN_OK || !value->name)
        return status;
    return tn_wrap(err, status, "tensor '%s'", value->name);
}

tn_status tn_decode_tensor(tn_decoder *decoder, tn_string bytes, tn_value **out, tn_error *err)
{
    tn_message message;
    const char *name;
    TN_TRY(tn_message_parse(bytes, &tn_tensor_schema, &message, err));
    TN_TRY(tn_copy_name(&decoder->module->arena, message.fields[TENSOR_NAME].bytes, &name, err));
    tn_value *value = *out = tn_value_create(decoder->module, name[0] ? name : NULL);
    if (!value)
        return tn_out_of_memory(err);
    value->is_constant = true;
    return name_the_tensor(value, read_tensor(decoder, &message, value, err), err);
}

/* ---- Sparse tensors ---- */

/* Where item number `item` goes; negative if that is outside the tensor. */
static int64_t dense_position(const tn_tensor *dense, const tn_tensor *indices, size_t item)
{
    if (indices->rank == 1) {
        int64_t position = tn_get_int(indices, item);
        return position < (int64_t)tn_count(dense) ? position : -1;
    }
    int64_t position = 0;
    for (int axis = 0; axis < dense->rank; axis++) {
        int64_t index = tn_get_int(indices, item * (size_t)dense->rank + (size_t)axis);
        if (index < 0 || index >= dense->dims[axis])
            return -1;
        position = position * dense->dims[axis] + index;
    }
    return position;
}

static bool indices_suit(const tn_tensor *indices, size_t count, int rank)
{
    return tn_dtype_in(indices->dtype, TN_TYPES_SIGNED) &&
           (indices->rank == 1 || (indices->rank == 2 && indices->dims[1] == rank)) &&
           indices->dims[0] == (int64_t)count;
}

static tn_status allocate_zeros(tn_decoder *decoder, tn_tensor *dense, tn_error *err)
{
    size_t size = tn_byte_size(dense);
    decoder->densified += size;
    TN_TRY(tn_limit_check(decoder->densified, decoder->module->limits.max_fold_growth,
                          "bytes for sparse tensors", "max-fold-growth", err));
    TN_TRY(tn_module_allocate(decoder->module, size, &dense->data, err));
    memset(dense->data, 0, size);
    for (size_t i = 0; dense->dtype == TN_STRING && i < tn_count(dense); i++)
        ((tn_string *)dense->data)[i].bytes = "";
    return TN_OK;
}

static tn_status densify(tn_decoder *decoder, const tn_message *message, tn_value *values,
                         tn_tensor *dense, tn_error *err)
{
    dense->dtype = values->tensor.dtype;
    TN_TRY(read_shape(decoder->module, message, SPARSE_DIMS, dense, err));
    TN_TRY(allocate_zeros(decoder, dense, err));
    size_t count = tn_count(&values->tensor), size = tn_element_size(dense);
    if (count == 0)
        return TN_OK;

    tn_value *indices;
    TN_TRY(tn_decode_tensor(decoder, message->fields[SPARSE_INDICES].bytes, &indices, err));
    if (!indices_suit(&indices->tensor, count, dense->rank))
        return tn_fail(err, TN_INVALID_MODEL,
                       "its indices are %s, but %zu values need int64[%zu] or int64[%zu,%d]",
                       tn_tensor_label(NULL, &indices->tensor).text, count, count, count,
                       dense->rank);
    TN_TRY(tn_materialize(decoder->module, values, err));
    TN_TRY(tn_materialize(decoder->module, indices, err));
    for (size_t i = 0; i < count; i++) {
        int64_t position = dense_position(dense, &indices->tensor, i);
        if (position < 0)
            return tn_fail(err, TN_INVALID_MODEL, "the index of value %zu lies outside %s", i,
                           tn_tensor_label(NULL, dense).text);
        memcpy((char *)dense->data + (size_t)position * size,
               (const char *)values->tensor.data + i * size, size);
    }
    return TN_OK;
}

tn_status tn_decode_sparse(tn_decoder *decoder, tn_string bytes, tn_value **out, tn_error *err)
{
    tn_message message;
    tn_value *values;
    TN_TRY(tn_message_parse(bytes, &tn_sparse_schema, &message, err));
    TN_TRY(tn_decode_tensor(decoder, message.fields[SPARSE_VALUES].bytes, &values, err));
    tn_value *dense = *out = tn_value_create(decoder->module, values->name);
    if (!dense)
        return tn_out_of_memory(err);
    dense->is_constant = true;
    return name_the_tensor(dense, densify(decoder, &message, values, &dense->tensor, err), err);
}
