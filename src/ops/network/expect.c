/* Checks of shapes and attributes, with messages that name the input. */
#include "ops/network/expect.h"

#include <stdio.h>
#include <string.h>

tn_dim tn_size_at(const tn_tensor *tensor, int axis)
{
    if (!tensor || tensor->rank <= 0 || axis >= tensor->rank || axis < -tensor->rank)
        return TN_DIM_UNKNOWN;
    return tensor->dims[axis < 0 ? axis + tensor->rank : axis];
}

tn_dim tn_total_size(const tn_call *c, const tn_tensor *tensor)
{
    if (!tensor || tensor->rank == TN_UNKNOWN_RANK)
        return TN_DIM_UNKNOWN;
    return tn_dim_product(c->dims, tensor->dims, tensor->rank);
}

void tn_shape_output(tn_call *c, int index, const tn_dim *dims, int rank)
{
    if (index < c->out_count)
        tn_set_shape(c->out[index], rank, dims);
}

static const char *input_name(const tn_call *c, int input)
{
    const tn_signature *signature = c->node->signature;
    for (int i = 0; signature && signature->inputs[i].name; i++)
        if (i == input)
            return signature->inputs[i].name;
    return "?";
}

tn_status tn_bad_shape(tn_call *c, int input, const char *format, ...)
{
    char expectation[400];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(expectation, sizeof expectation, format, args);
    va_end(args);
    return tn_bad_node(c, "input '%s' is %s, but %s", input_name(c, input),
                       tn_tensor_label(c->dims, c->in[input]).text, expectation);
}

static const tn_tensor *ranked_input(const tn_call *c, int input)
{
    const tn_tensor *tensor = tn_in(c, input);
    return tensor && tensor->rank != TN_UNKNOWN_RANK ? tensor : NULL;
}

tn_status tn_expect_rank(tn_call *c, int input, int least, int most)
{
    const tn_tensor *tensor = ranked_input(c, input);
    if (!tensor || (tensor->rank >= least && tensor->rank <= most))
        return TN_OK;
    if (least == most)
        return tn_bad_shape(c, input, "must have rank %d", least);
    if (tensor->rank < least)
        return tn_bad_shape(c, input, "must have a rank of at least %d", least);
    return tn_bad_shape(c, input, "must have a rank of at most %d", most);
}

tn_status tn_expect_shape(tn_call *c, int input, const tn_dim *dims, int rank)
{
    const tn_tensor *tensor = ranked_input(c, input);
    bool differs = tensor && tensor->rank != rank;
    for (int i = 0; tensor && !differs && i < rank; i++)
        differs = dims[i] == TN_DIM_INVALID || tn_dim_differs(tensor->dims[i], dims[i]);
    if (differs)
        return tn_bad_shape(c, input, "must have the shape %s",
                            tn_shape_label(c->dims, rank, dims).text);
    return TN_OK;
}

tn_status tn_expect_single(tn_call *c, int input)
{
    if (tn_dim_differs(tn_total_size(c, tn_in(c, input)), 1))
        return tn_bad_shape(c, input, "must hold one number");
    return TN_OK;
}

tn_status tn_expect_single_or_list(tn_call *c, int input, tn_dim count)
{
    if (!tn_dim_differs(tn_total_size(c, tn_in(c, input)), 1))
        return TN_OK;
    return tn_expect_shape(c, input, &count, 1);
}

tn_status tn_expect_broadcasts_to(tn_call *c, int input, const tn_tensor *to)
{
    const tn_tensor *tensor = ranked_input(c, input);
    if (!tensor || to->rank == TN_UNKNOWN_RANK)
        return TN_OK;
    bool fits = tensor->rank <= to->rank;
    for (int back = 1; fits && back <= tensor->rank; back++) {
        tn_dim size = tn_size_at(tensor, -back);
        fits = size == 1 || !tn_dim_differs(size, tn_size_at(to, -back));
    }
    if (!fits)
        return tn_bad_shape(c, input, "must broadcast to %s",
                            tn_shape_label(c->dims, to->rank, to->dims).text);
    return TN_OK;
}

tn_status tn_expect_count(tn_call *c, int input, int64_t least, tn_dim *out)
{
    if (!tn_in(c, input))
        return TN_OK;
    TN_TRY(tn_expect_single(c, input));
    if (tn_read_dims(c->in[input], out, 1) != 1)
        *out = TN_DIM_UNKNOWN;
    if (tn_dim_is_number(*out) && *out < least)
        return tn_bad_node(c, "input '%s' is %" PRId64 ", but must be at least %" PRId64,
                           input_name(c, input), *out, least);
    return TN_OK;
}

tn_status tn_expect_setting(tn_call *c, const char *name, int64_t least, int64_t *out)
{
    *out = tn_attr_int(c->node, name);
    if (*out < least || *out > INT32_MAX)
        return tn_bad_node(c, "%s is %" PRId64 ", but must be from %" PRId64 " to %d", name, *out,
                           least, INT32_MAX);
    return TN_OK;
}

tn_status tn_expect_float_type(tn_call *c, const char *name)
{
    int64_t dtype = tn_attr_int(c->node, name);
    if (tn_attr_given(c->node, name) &&
        !(tn_dtype_is_valid(dtype) && tn_dtype_in((tn_dtype)dtype, TN_TYPES_FLOAT)))
        return tn_bad_node(c,
                           "%s is %" PRId64 ", but must be 1 (float32), 10 (float16), "
                           "11 (float64) or 16 (bfloat16)",
                           name, dtype);
    return TN_OK;
}

tn_status tn_expect_choice(tn_call *c, const char *name, const char *choices, int *out)
{
    const char *value = tn_attr_string(c->node, name);
    *out = 0;
    for (const char *choice = choices; *choice; ++*out) {
        size_t length = strcspn(choice, ",");
        if (length == strlen(value) && memcmp(choice, value, length) == 0)
            return TN_OK;
        choice += length + strspn(choice + length, ", ");
    }
    return tn_bad_node(c, "%s is '%s', but must be one of %s", name, value, choices);
}
