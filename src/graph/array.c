/* The public view of a tensor, and conversions between the two. */
#include <math.h>

#include "graph/elements.h"

size_t tn_array_count(const tn_array *array)
{
    if (!array || array->kind == TN_ARRAY_NONE)
        return 0;
    size_t count = 1;
    for (int i = 0; i < array->rank; i++)
        count *= (size_t)array->shape[i];
    return count;
}

static tn_status read_shape(const tn_array *array, tn_tensor *out, tn_error *err)
{
    if (array->rank < 0 || array->rank > TN_MAX_RANK || (array->rank > 0 && !array->shape))
        return tn_fail(err, TN_INVALID_INPUT,
                       "the array has rank %d; expected 0 to %d, with a shape", array->rank,
                       TN_MAX_RANK);
    out->rank = array->rank;
    for (int i = 0; i < array->rank; i++)
        out->dims[i] = tn_dim_from_int(array->shape[i]);
    if (tn_shape_check(out, err) != TN_OK)
        return tn_fail(err, TN_INVALID_INPUT, "%s", err ? err->message : "");
    if (!array->data && tn_count(out) > 0)
        return tn_fail(err, TN_INVALID_INPUT, "the array has %zu elements but no data",
                       tn_count(out));
    return TN_OK;
}

static tn_status read_items(const tn_array *array, tn_arena *arena, tn_tensor *out, tn_error *err)
{
    if (array->rank != 1)
        return tn_fail(err, TN_INVALID_INPUT, "a sequence has rank 1, not %d", array->rank);
    const tn_array *arrays = array->data;
    size_t count = tn_count(out);
    tn_tensor *items = TN_NEW(arena, tn_tensor, count);
    const tn_tensor **pointers = TN_NEW(arena, const tn_tensor *, count);
    if (!items || !pointers)
        return tn_out_of_memory(err);
    bool is_map = array->kind == TN_ARRAY_MAP;
    for (size_t i = 0; i < count; i++) {
        if (arrays[i].kind != TN_ARRAY_TENSOR || (!is_map && arrays[i].dtype != arrays[0].dtype))
            return tn_fail(err, TN_INVALID_INPUT, "item %zu of the sequence is no %s tensor", i,
                           tn_dtype_name(arrays[0].dtype));
        TN_TRY(tn_tensor_from_array(&arrays[i], arena, &items[i], err));
        pointers[i] = &items[i];
        out->dtype = items[i].dtype;
    }
    if (is_map && (count != 2 || tn_count(&items[0]) != tn_count(&items[1])))
        return tn_fail(err, TN_INVALID_INPUT, "a map is its keys and as many values");
    out->key_dtype = is_map ? items[0].dtype : TN_UNDEFINED;
    out->is_sequence = true;
    out->data = (void *)pointers;
    return TN_OK;
}

tn_status tn_tensor_from_array(const tn_array *array, tn_arena *arena, tn_tensor *out,
                               tn_error *err)
{
    static const max_align_t nothing;
    *out = (tn_tensor){.dtype = array->dtype, .rank = 1, .data = (void *)&nothing};
    if (!tn_dtype_is_valid(array->dtype))
        out->dtype = TN_UNDEFINED;
    if (array->kind == TN_ARRAY_NONE) {
        out->is_optional = out->is_absent = true;
        return TN_OK;
    }
    TN_TRY(read_shape(array, out, err));
    if (array->kind == TN_ARRAY_SEQUENCE || array->kind == TN_ARRAY_MAP)
        return read_items(array, arena, out, err);
    if (array->kind != TN_ARRAY_TENSOR || out->dtype == TN_UNDEFINED)
        return tn_fail(err, TN_INVALID_INPUT, "the array has the unknown type %d or kind %d",
                       (int)array->dtype, (int)array->kind);
    if ((uintptr_t)array->data % TN_MIN(tn_dtype_size(array->dtype), sizeof(void *)) != 0)
        return tn_fail(err, TN_INVALID_INPUT, "the data is not aligned for %s",
                       tn_dtype_name(array->dtype));
    if (array->data)
        out->data = array->data;
    return TN_OK;
}

tn_status tn_tensor_to_array(const tn_tensor *tensor, tn_arena *arena, tn_array *out, tn_error *err)
{
    *out = (tn_array){tensor->dtype, tensor->rank, tensor->dims, tensor->data, TN_ARRAY_TENSOR};
    if (tensor->is_absent) {
        out->kind = TN_ARRAY_NONE;
    } else if (tensor->is_sequence) {
        out->kind = TN_ARRAY_SEQUENCE;
        if (!tensor->data)
            return TN_OK;
        const tn_tensor *const *items = tensor->data;
        tn_array *arrays = TN_NEW(arena, tn_array, tn_count(tensor));
        if (!arrays)
            return tn_out_of_memory(err);
        for (size_t i = 0; i < tn_count(tensor); i++)
            TN_TRY(tn_tensor_to_array(items[i], arena, &arrays[i], err));
        out->data = arrays;
    }
    return TN_OK;
}

static bool holds_exactly(const tn_tensor *from, const tn_tensor *to, size_t index)
{
    double wanted = tn_get_double(from, index);
    if (wanted != tn_get_double(to, index))
        return false;
    /* Doubles alone cannot tell large integers apart. */
    return tn_dtype_is_float(from->dtype) ? wanted < (to->dtype == TN_INT64 ? 0x1p63 : 0x1p64)
                                          : tn_get_int(from, index) == tn_get_int(to, index);
}

tn_status tn_array_convert(const tn_array *from, const tn_array *to, tn_error *err)
{
    const tn_types no_numbers = TN_TYPE(TN_STRING) | TN_TYPES_COMPLEX;
    if (!from || !to || from->kind != TN_ARRAY_TENSOR || to->kind != TN_ARRAY_TENSOR)
        return tn_fail(err, TN_INVALID_ARGUMENT, "only tensors can be converted");
    tn_tensor in, out;
    TN_TRY(tn_tensor_from_array(from, NULL, &in, err));
    TN_TRY(tn_tensor_from_array(to, NULL, &out, err));
    size_t count = tn_count(&in);
    if (count != tn_count(&out))
        return tn_fail(err, TN_INVALID_ARGUMENT, "cannot convert %zu elements into %zu", count,
                       tn_count(&out));
    if (in.dtype != out.dtype && ((TN_TYPE(in.dtype) | TN_TYPE(out.dtype)) & no_numbers))
        return tn_fail(err, TN_INVALID_INPUT, "cannot convert %s to %s", tn_dtype_name(in.dtype),
                       tn_dtype_name(out.dtype));

    tn_convert_elements(in.dtype, in.data, out.dtype, out.data, count);
    if (in.dtype == out.dtype || tn_dtype_is_float(out.dtype))
        return TN_OK;
    for (size_t i = 0; i < count; i++)
        if (!holds_exactly(&in, &out, i))
            return tn_fail(err, TN_INVALID_INPUT, "element %zu is %.17g, which %s cannot hold", i,
                           tn_get_double(&in, i), tn_dtype_name(out.dtype));
    return TN_OK;
}
