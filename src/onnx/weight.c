/* A constant's elements as a file holds them. */
#include "onnx/weight.h"

#include <stdlib.h>
#include <string.h>

#include "graph/stored.h"
#include "kernels/layout.h"

#define PIECE_SIZE ((size_t)TN_LAYOUT_PIECE_UNIT * 2048)

static tn_status write_to_file(void *file, const void *bytes, size_t size, tn_error *err)
{
    return tn_outfile_write(file, bytes, size, err);
}

tn_sink tn_file_sink(tn_outfile *file)
{
    return (tn_sink){write_to_file, file};
}

static tn_status write_to_text(void *context, const void *bytes, size_t size, tn_error *err)
{
    tn_text *text = context;
    tn_text_append(text, bytes, size);
    return text->failed ? tn_out_of_memory(err) : TN_OK;
}

tn_sink tn_text_sink(tn_text *text)
{
    return (tn_sink){write_to_text, text};
}

size_t tn_raw_size(const tn_tensor *tensor)
{
    size_t bits = (size_t)tn_dtype_bits(tensor->dtype);
    return bits < 8 ? (tn_count(tensor) * bits + 7) / 8 : tn_byte_size(tensor);
}

bool tn_stored_size(const tn_tensor *tensor, tn_weight_layout layout, size_t *size)
{
    if (layout.id == TN_LAYOUT_RAW) {
        *size = tn_raw_size(tensor);
        return true;
    }
    const tn_types never_packed = TN_TYPE(TN_STRING) | TN_TYPE(TN_BOOL) | TN_TYPES_COMPLEX;
    return tn_dtype_bits(tensor->dtype) >= 8 && !tn_dtype_in(tensor->dtype, never_packed) &&
           tn_layout_size(layout.id, layout.groups, tn_element_size(tensor), tensor->rank,
                          tensor->dims, size);
}

tn_stored tn_weight_source(const tn_value *value)
{
    if (tn_is_stored(&value->stored))
        return value->stored;
    return (tn_stored){.bytes = value->tensor.data, .size = tn_byte_size(&value->tensor)};
}

tn_weight_key tn_weight_key_of(const tn_value *value)
{
    const tn_tensor *tensor = &value->tensor;
    tn_weight_key key;
    memset(&key, 0, sizeof key);
    tn_stored source = tn_weight_source(value);
    key.holder = source.store ? source.store : source.bytes;
    key.offset = source.offset;
    key.size = source.size;
    key.layout = source.layout;
    key.dtype = tensor->dtype;
    key.rank = tensor->rank;
    memcpy(key.dims, tensor->dims, (size_t)tensor->rank * sizeof *key.dims);
    return key;
}

/* Packs elements of fewer than 8 bits, the first in the lowest bits. */
static void pack_bits(const tn_tensor *tensor, const uint8_t *elements, size_t offset, size_t size,
                      uint8_t *piece)
{
    size_t bits = (size_t)tn_dtype_bits(tensor->dtype), count = tn_count(tensor);
    for (size_t at = 0; at < size; at++) {
        size_t first_bit = (offset + at) * 8;
        unsigned gathered = 0;
        for (size_t i = first_bit / bits, filled = 0; i < count && i * bits < first_bit + 8;
             i++, filled += bits)
            gathered |= (elements[i] & ((1U << bits) - 1)) << filled;
        piece[at] = (uint8_t)(gathered >> first_bit % bits);
    }
}

static tn_status send_plain(const tn_tensor *tensor, const void *plain, tn_weight_layout layout,
                            tn_sink sink, tn_error *err)
{
    size_t total = 0;
    tn_stored_size(tensor, layout, &total);
    if (total == 0 || (layout.id == TN_LAYOUT_RAW && tn_dtype_bits(tensor->dtype) >= 8))
        return sink.write(sink.context, plain, total, err);

    uint8_t *piece = malloc(TN_MIN(total, PIECE_SIZE));
    tn_status status = piece ? TN_OK : tn_out_of_memory(err);
    for (size_t offset = 0; offset < total && status == TN_OK; offset += PIECE_SIZE) {
        size_t size = TN_MIN(total - offset, PIECE_SIZE);
        if (layout.id == TN_LAYOUT_RAW)
            pack_bits(tensor, plain, offset, size, piece);
        else
            tn_layout_pack(layout.id, layout.groups, tn_element_size(tensor), tensor->rank,
                           tensor->dims, plain, offset, size, piece);
        status = sink.write(sink.context, piece, size, err);
    }
    free(piece);
    return status;
}

static bool same_layout(tn_weight_layout a, tn_weight_layout b)
{
    return a.id == b.id && (a.id == TN_LAYOUT_RAW || a.groups == b.groups);
}

tn_status tn_send_stored(const tn_stored *stored, tn_sink sink, tn_error *err)
{
    if (!stored->store || stored->size == 0)
        return sink.write(sink.context, stored->store ? "" : stored->bytes, stored->size, err);
    void *piece = malloc(TN_MIN(stored->size, PIECE_SIZE));
    tn_status status = piece ? TN_OK : tn_out_of_memory(err);
    for (size_t offset = 0; offset < stored->size && status == TN_OK; offset += PIECE_SIZE) {
        size_t size = TN_MIN(stored->size - offset, PIECE_SIZE);
        if ((status = tn_read_stored(stored, offset, size, piece, err)) == TN_OK)
            status = sink.write(sink.context, piece, size, err);
    }
    free(piece);
    return status;
}

/* Not tn_materialize(), which would keep every weight of the model until the end. */
static tn_status send_converted(const tn_value *value, tn_weight_layout layout, tn_sink sink,
                                tn_arena *scratch, tn_error *err)
{
    const tn_tensor *tensor = &value->tensor;
    tn_weight_layout from = value->stored.layout;
    const void *bytes;
    TN_TRY(tn_borrow_stored(&value->stored, scratch, &bytes, err));
    if (from.id == TN_LAYOUT_RAW)
        return send_plain(tensor, bytes, layout, sink, err);
    void *plain = tn_arena_buffer(scratch, tn_byte_size(tensor));
    if (!plain)
        return tn_out_of_memory(err);
    tn_layout_unpack(from.id, from.groups, tn_element_size(tensor), tensor->rank, tensor->dims,
                     bytes, plain);
    return send_plain(tensor, plain, layout, sink, err);
}

tn_status tn_send_weight(const tn_value *value, tn_weight_layout layout, tn_sink sink,
                         tn_error *err)
{
    if (tn_is_stored(&value->stored) && same_layout(value->stored.layout, layout))
        return tn_send_stored(&value->stored, sink, err);
    if (value->tensor.data)
        return send_plain(&value->tensor, value->tensor.data, layout, sink, err);
    tn_arena scratch = {0};
    tn_status status = send_converted(value, layout, sink, &scratch, err);
    tn_arena_free(&scratch);
    return status;
}
