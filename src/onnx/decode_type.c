/* Decoding the types that a model declares. */
#include "onnx/decode.h"

/* Exporters write these for a size that has no name. */
static bool is_placeholder(tn_string name)
{
    return name.length == 0 || tn_bytes_are(name, "?") || tn_bytes_are(name, "None") ||
           tn_bytes_are(name, "-1");
}

static tn_status read_dim(tn_decoder *decoder, tn_string bytes, tn_dim *out, tn_error *err)
{
    tn_message dim;
    TN_TRY(tn_message_parse(bytes, &tn_dim_schema, &dim, err));
    *out = (int64_t)dim.fields[DIM_VALUE].number;
    if (dim.fields[DIM_VALUE].count > 0 && *out >= 0)
        return TN_OK;

    tn_dims *dims = &decoder->module->dims;
    const char *name;
    TN_TRY(tn_copy_name(&decoder->scratch, dim.fields[DIM_PARAM].bytes, &name, err));
    /* Exporters give one name to sizes that differ. Only a package can say that they are equal. */
    bool is_tied =
        decoder->weights && !tn_bytes_are(dim.fields[DIM_DENOTATION].bytes, TN_OWN_SIZE_MARK);
    *out = is_placeholder(dim.fields[DIM_PARAM].bytes) ? tn_dim_fresh(dims)
           : is_tied                                   ? tn_dim_named(dims, name)
                     : tn_dim_namesake(dims, tn_dim_named(dims, name));
    return *out == TN_DIM_UNKNOWN ? tn_out_of_memory(err) : TN_OK;
}

static tn_status read_tensor_type(tn_decoder *decoder, tn_string bytes, tn_tensor *out,
                                  tn_error *err)
{
    tn_message type, shape;
    TN_TRY(tn_message_parse(bytes, &tn_tensor_type_schema, &type, err));
    int64_t dtype = (int64_t)type.fields[TENSOR_TYPE_ELEMENT].number;
    out->dtype = tn_dtype_is_valid(dtype) ? (tn_dtype)dtype : TN_UNDEFINED;
    if (out->is_sequence) {
        tn_dim length = tn_dim_fresh(&decoder->module->dims);
        tn_set_shape(out, 1, &length);
        return TN_OK;
    }
    if (type.fields[TENSOR_TYPE_SHAPE].count == 0)
        return TN_OK;

    TN_TRY(tn_message_parse(type.fields[TENSOR_TYPE_SHAPE].bytes, &tn_wrapper_schema, &shape, err));
    TN_TRY(tn_limit_check(shape.fields[WRAPPER_ITEM].count, decoder->module->limits.max_rank,
                          "axes", "max-rank", err));
    out->rank = 0;
    tn_string dim;
    TN_EACH_ITEM (dim, &shape, WRAPPER_ITEM)
        TN_TRY(read_dim(decoder, dim, &out->dims[out->rank++], err));
    return tn_shape_check(out, err);
}

/* If `type` is a sequence or optional, as `field` says, moves on to the type inside it. */
static tn_status unwrap(tn_message *type, int field, bool *was_wrapped, tn_error *err)
{
    *was_wrapped = type->fields[field].count > 0;
    if (!*was_wrapped)
        return TN_OK;
    tn_message wrapper;
    TN_TRY(tn_message_parse(type->fields[field].bytes, &tn_wrapper_schema, &wrapper, err));
    return tn_message_parse(wrapper.fields[WRAPPER_ITEM].bytes, &tn_type_schema, type, err);
}

/* Only maps of single elements are known; any other keeps no dtype. */
static tn_status read_map_type(tn_decoder *decoder, tn_string bytes, tn_tensor *out, tn_error *err)
{
    tn_message map, values;
    TN_TRY(tn_message_parse(bytes, &tn_map_type_schema, &map, err));
    TN_TRY(tn_message_parse(map.fields[MAP_VALUE].bytes, &tn_type_schema, &values, err));
    uint64_t key = map.fields[MAP_KEY].number;
    if ((key != TN_STRING && key != TN_INT64) || out->is_optional)
        return TN_OK;
    out->is_sequence = !out->is_sequence;
    TN_TRY(read_tensor_type(decoder, values.fields[TYPE_TENSOR].bytes, out, err));
    out->key_dtype = out->dtype ? (tn_dtype)key : TN_UNDEFINED;
    out->rank = out->is_sequence ? 1 : TN_UNKNOWN_RANK;
    return TN_OK;
}

tn_status tn_decode_type(tn_decoder *decoder, tn_string bytes, tn_tensor *out, tn_error *err)
{
    *out = (tn_tensor){.rank = TN_UNKNOWN_RANK};
    tn_message type;
    TN_TRY(tn_message_parse(bytes, &tn_type_schema, &type, err));
    TN_TRY(unwrap(&type, TYPE_OPTIONAL, &out->is_optional, err));
    TN_TRY(unwrap(&type, TYPE_SEQUENCE, &out->is_sequence, err));
    if (type.fields[TYPE_MAP].count > 0)
        return read_map_type(decoder, type.fields[TYPE_MAP].bytes, out, err);
    int field = type.fields[TYPE_SPARSE].count > 0 ? TYPE_SPARSE : TYPE_TENSOR;
    return read_tensor_type(decoder, type.fields[field].bytes, out, err);
}
