/* Arrays as ONNX's TensorProto, SequenceProto and OptionalProto. */
#include "onnx/decode.h"
#include "onnx/encode.h"
#include "ops/constant.h"
#include "tools/arrays.h"

/* ---- Decoding ---- */

static tn_status decode_tensor(tn_decoder *decoder, tn_string bytes, const char **name,
                               tn_array *out, tn_error *err)
{
    tn_value *value;
    TN_TRY(tn_decode_tensor(decoder, bytes, &value, err));
    TN_TRY(tn_materialize(decoder->module, value, err));
    *name = value->name;
    return tn_tensor_to_array(&value->tensor, NULL, out, err);
}

static tn_status parse_holder(tn_decoder *decoder, tn_string bytes, const char **name,
                              tn_message *holder, tn_error *err)
{
    TN_TRY(tn_message_parse(bytes, &tn_holder_schema, holder, err));
    uint64_t kind = holder->fields[HOLDER_KIND].number;
    if (kind != 0 && kind != HOLDS_TENSOR && kind != HOLDS_SEQUENCE)
        return tn_fail(err, TN_INVALID_INPUT, "it holds neither tensors nor a sequence of them");
    return tn_copy_name(&decoder->scratch, holder->fields[HOLDER_NAME].bytes, name, err);
}

static tn_status decode_sequence(tn_decoder *decoder, tn_string bytes, const char **name,
                                 tn_array *out, tn_error *err)
{
    tn_message sequence;
    TN_TRY(parse_holder(decoder, bytes, name, &sequence, err));
    if (sequence.fields[HOLDER_SEQUENCE].count > 0)
        return tn_fail(err, TN_INVALID_INPUT, "it is a sequence of sequences, not of tensors");
    int64_t *count = TN_NEW(&decoder->scratch, int64_t, 1);
    tn_array *items = TN_NEW(&decoder->scratch, tn_array, sequence.fields[HOLDER_TENSOR].count);
    if (!count || !items)
        return tn_out_of_memory(err);
    tn_string item;
    const char *item_name;
    TN_EACH_ITEM (item, &sequence, HOLDER_TENSOR)
        TN_TRY(decode_tensor(decoder, item, &item_name, &items[(*count)++], err));
    *out = (tn_array){*count ? items[0].dtype : out->dtype, 1, count, items, TN_ARRAY_SEQUENCE};
    return TN_OK;
}

static tn_status decode_optional(tn_decoder *decoder, tn_string bytes, const char **name,
                                 tn_array *out, tn_error *err)
{
    tn_message optional;
    const char *inner_name;
    TN_TRY(parse_holder(decoder, bytes, name, &optional, err));
    const tn_field *fields = optional.fields;
    if (fields[HOLDER_SEQUENCE].count > 0)
        return decode_sequence(decoder, fields[HOLDER_SEQUENCE].bytes, &inner_name, out, err);
    if (fields[HOLDER_TENSOR].count > 0)
        return decode_tensor(decoder, fields[HOLDER_TENSOR].bytes, &inner_name, out, err);
    out->kind = TN_ARRAY_NONE;
    return TN_OK;
}

static tn_status decode(tn_decoder *decoder, const tn_array_request *request, tn_error *err)
{
    const tn_port *port = request->port_count > 0 ? request->ports[0] : &(tn_port){0};
    const char *name = NULL;
    tn_array array = {.dtype = port->dtype};
    tn_status status =
        port->is_optional   ? decode_optional(decoder, request->bytes, &name, &array, err)
        : port->is_sequence ? decode_sequence(decoder, request->bytes, &name, &array, err)
                            : decode_tensor(decoder, request->bytes, &name, &array, err);
    if (status == TN_INVALID_MODEL || status == TN_INVALID_INPUT) {
        status = err->status = TN_INVALID_INPUT;
        return tn_wrap(err, status, "not a valid ONNX %s",
                       port->is_optional   ? "optional"
                       : port->is_sequence ? "sequence"
                                           : "tensor");
    }
    TN_TRY(status);
    return request->on_array(request->context, name && name[0] ? name : NULL, &array, err);
}

tn_status tn_decode_pb(const tn_array_request *request, tn_error *err)
{
    tn_decoder decoder = {0};
    TN_TRY(tn_module_create(NULL, &decoder.module, err));
    tn_status status = decode(&decoder, request, err);
    tn_arena_free(&decoder.scratch);
    tn_module_free(decoder.module);
    return status;
}

/* ---- Encoding ---- */

static tn_status put_array(tn_encoder *e, tn_arena *arena, const tn_array *array, const char *name,
                           tn_error *err);

static tn_status put_inside(tn_encoder *e, tn_arena *arena, const tn_array *array, tn_error *err)
{
    tn_nesting item =
        tn_begin_message(e, array->kind == TN_ARRAY_SEQUENCE ? HOLDER_SEQUENCE : HOLDER_TENSOR);
    TN_TRY(put_array(e, arena, array, NULL, err));
    tn_end_message(e, item);
    return TN_OK;
}

static tn_status put_array(tn_encoder *e, tn_arena *arena, const tn_array *array, const char *name,
                           tn_error *err)
{
    if (array->kind == TN_ARRAY_SEQUENCE) {
        tn_put_string(e, HOLDER_NAME, name);
        tn_put_int(e, HOLDER_KIND, HOLDS_TENSOR);
        for (size_t i = 0; i < tn_array_count(array); i++)
            TN_TRY(put_inside(e, arena, (const tn_array *)array->data + i, err));
        return TN_OK;
    }
    tn_value *value = TN_NEW(arena, tn_value, 1);
    if (!value)
        return tn_out_of_memory(err);
    TN_TRY(tn_tensor_from_array(array, arena, &value->tensor, err));
    return tn_encode_tensor(e, value, name, NULL, err);
}

static tn_status put_optional(tn_encoder *e, tn_arena *arena, const tn_array *array,
                              const char *name, tn_error *err)
{
    tn_put_string(e, HOLDER_NAME, name);
    if (array->kind == TN_ARRAY_NONE)
        return TN_OK;
    tn_put_int(e, HOLDER_KIND, array->kind == TN_ARRAY_SEQUENCE ? HOLDS_SEQUENCE : HOLDS_TENSOR);
    return put_inside(e, arena, array, err);
}

tn_status tn_encode_pb(const tn_port *port, const tn_array *array, tn_text *out, tn_error *err)
{
    tn_arena arena = {0};
    tn_encoder e = {0};
    tn_status status = port->is_optional || array->kind == TN_ARRAY_NONE
                           ? put_optional(&e, &arena, array, port->name, err)
                           : put_array(&e, &arena, array, port->name, err);
    if (status == TN_OK)
        status = tn_encoder_send(&e, tn_text_sink(out), err);
    tn_encoder_free(&e);
    tn_arena_free(&arena);
    return status;
}
