/* Shapes, sizes and labels of tensors. */
#include "graph/tensor.h"

#include <stdio.h>
#include <string.h>

#include "graph/elements.h"

/* Leaves room to multiply by an element size and to add such products. */
#define MOST_ELEMENTS ((int64_t)TN_MIN(UINT64_C(1) << 56, SIZE_MAX / 32))

bool tn_shape_is_known(const tn_tensor *tensor)
{
    for (int i = 0; i < tensor->rank; i++)
        if (tensor->dims[i] < 0)
            return false;
    return tensor->rank >= 0;
}

bool tn_shape_same(const tn_tensor *a, const tn_tensor *b)
{
    if (a->rank != b->rank)
        return false;
    for (int i = 0; i < a->rank; i++)
        if (!tn_dim_same(a->dims[i], b->dims[i]))
            return false;
    return a->rank >= 0;
}

void tn_set_shape(tn_tensor *tensor, int rank, const tn_dim *dims)
{
    tensor->rank = rank;
    if (rank > 0)
        memmove(tensor->dims, dims, (size_t)rank * sizeof *dims);
}

void tn_set_rank(tn_tensor *tensor, int rank)
{
    tensor->rank = rank;
    for (int i = 0; i < rank; i++)
        tensor->dims[i] = TN_DIM_UNKNOWN;
}

void tn_set_like(tn_tensor *tensor, const tn_tensor *from)
{
    tensor->dtype = from->dtype;
    tensor->is_sequence = from->is_sequence;
    tensor->is_optional = from->is_optional;
    tensor->is_absent = from->is_absent;
    tensor->key_dtype = from->key_dtype;
    tn_set_shape(tensor, from->rank, from->dims);
}

size_t tn_count_between(const tn_tensor *tensor, int first_axis, int end_axis)
{
    size_t count = 1;
    for (int i = first_axis; i < end_axis; i++)
        count *= (size_t)tensor->dims[i];
    return count;
}

size_t tn_count(const tn_tensor *tensor)
{
    return tn_count_between(tensor, 0, tensor->rank);
}

size_t tn_element_size(const tn_tensor *tensor)
{
    return tensor->is_sequence ? sizeof(const tn_tensor *) : tn_dtype_size(tensor->dtype);
}

size_t tn_byte_size(const tn_tensor *tensor)
{
    return tn_count(tensor) * tn_element_size(tensor);
}

void tn_strides(const tn_tensor *tensor, int64_t *strides)
{
    int64_t stride = 1;
    for (int i = tensor->rank - 1; i >= 0; i--) {
        strides[i] = stride;
        stride *= tensor->dims[i];
    }
}

tn_status tn_shape_check(const tn_tensor *tensor, tn_error *err)
{
    int64_t count = 1;
    for (int i = 0; i < tensor->rank; i++) {
        tn_dim dim = tensor->dims[i];
        if (tn_dim_is_number(dim) && dim < 0)
            return tn_fail(err, TN_INVALID_MODEL, "the shape %s has a negative size",
                           tn_shape_label(NULL, tensor->rank, tensor->dims).text);
        if (dim == TN_DIM_INVALID ||
            (dim > 0 && (__builtin_mul_overflow(count, dim, &count) || count > MOST_ELEMENTS)))
            return tn_fail(err, TN_INVALID_MODEL,
                           "the shape %s overflows: it has more elements than can be addressed",
                           tn_shape_label(NULL, tensor->rank, tensor->dims).text);
    }
    return TN_OK;
}

/* The element count of a small integer tensor, or -1. */
static int listed_count(const tn_tensor *tensor, int capacity)
{
    if (!tensor || tensor->is_sequence || !tn_shape_is_known(tensor) ||
        tn_count(tensor) > (size_t)capacity)
        return -1;
    return (int)tn_count(tensor);
}

int tn_read_dims(const tn_tensor *tensor, tn_dim *out, int capacity)
{
    int count = listed_count(tensor, capacity);
    for (int i = 0; i < count; i++)
        out[i] = tensor->data       ? tn_dim_from_int(tn_get_int(tensor, (size_t)i))
                 : tensor->symbolic ? tensor->symbolic[i]
                                    : TN_DIM_UNKNOWN;
    return count;
}

int tn_read_ints(const tn_tensor *tensor, int64_t *out, int capacity)
{
    int count = tn_read_dims(tensor, out, capacity);
    for (int i = 0; i < count; i++)
        if (!tn_dim_is_number(out[i]))
            return -1;
    return count;
}

static void print_shape(tn_text *text, const tn_dims *dims, int rank, const tn_dim *shape)
{
    tn_text_add(text, rank < 0 ? "[..." : "[");
    for (int i = 0; i < rank; i++) {
        tn_text_add(text, i > 0 ? "," : "");
        tn_dim_print(text, dims, shape[i]);
    }
    tn_text_add(text, "]");
}

static tn_label into_label(tn_text *text)
{
    tn_label label;
    snprintf(label.text, sizeof label.text, "%s", tn_text_string(text));
    tn_text_free(text);
    return label;
}

tn_label tn_shape_label(const tn_dims *dims, int rank, const tn_dim *shape)
{
    tn_text text = {0};
    print_shape(&text, dims, rank, shape);
    return into_label(&text);
}

tn_label tn_tensor_label(const tn_dims *dims, const tn_tensor *tensor)
{
    tn_text text = {0};
    tn_text_add(&text, tensor->is_absent ? "empty " : "");
    tn_text_add(&text, tensor->is_optional ? "optional " : "");
    tn_text_add(&text, tensor->is_sequence ? "sequence of " : "");
    tn_text_add(&text, tn_dtype_name(tensor->dtype));
    if (!tensor->is_sequence && !tensor->is_absent)
        print_shape(&text, dims, tensor->rank, tensor->dims);
    return into_label(&text);
}
