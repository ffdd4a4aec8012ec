/* Operators that choose by position: Trilu, EyeLike and OneHot. */
#include <string.h>

#include "ops/tensor/common.h"
#include "ops/tensor/view.h"

static tn_status infer_trilu(tn_call *c)
{
    if (c->in[0]->rank != TN_UNKNOWN_RANK && c->in[0]->rank < 2)
        return tn_bad_node(c, "the input has %d axes, but a matrix has 2", c->in[0]->rank);
    TN_TRY(tn_check_single(c, 1, "k"));
    return tn_infer_like_input(c);
}

static void keep_triangle(void *context, size_t row, size_t end)
{
    const tn_call *c = context;
    const tn_tensor *x = c->in[0];
    int64_t height = x->dims[x->rank - 2], width = x->dims[x->rank - 1];
    int64_t k = tn_in(c, 1) ? tn_get_int(c->in[1], 0) : 0;
    k = TN_MIN(TN_MAX(k, -height), width);
    bool is_upper = tn_attr_int(c->node, "upper");
    size_t size = tn_element_size(x), length = (size_t)width * size;
    for (; row < end; row++) {
        int64_t edge = (int64_t)row % height + k + !is_upper;
        size_t left = (size_t)TN_MIN(TN_MAX(edge, 0), width) * size;
        size_t kept = is_upper ? length - left : left, from = is_upper ? left : 0;
        char *y = (char *)c->out[0]->data + row * length;
        memcpy(y + from, (const char *)x->data + row * length + from, kept);
        memset(y + (is_upper ? 0 : left), 0, length - kept);
    }
}

static tn_status run_trilu(tn_call *c)
{
    const tn_tensor *x = c->in[0];
    size_t rows = tn_count_between(x, 0, x->rank - 1);
    tn_for_ranges(c->pool, rows, tn_byte_size(x) / rows, keep_triangle, c);
    return TN_OK;
}

/* The empty string is not made of zero bytes. */
static bool holds_numbers(const tn_node *node)
{
    return tn_input(node, 0)->tensor.dtype != TN_STRING;
}

/* Column minus row, for each place in the matrices of x: 0 on the diagonal, positive above it. */
static tn_value *diagonal_numbers(tn_builder *b, tn_value *x)
{
    if (x->tensor.rank != TN_UNKNOWN_RANK && x->tensor.rank < 2)
        tn_builder_fail(b, TN_INVALID_MODEL, "the input has %d axes, but a matrix has 2",
                        x->tensor.rank);
    tn_value *rows = tn_append_axes(b, tn_iota(b, tn_size_of(b, x, -2)), 1);
    return tn_sub(b, tn_iota(b, tn_size_of(b, x, -1)), rows);
}

static void trilu_as_where(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0);
    tn_value *k =
        tn_input(node, 1) ? tn_as_scalar(b, tn_input(node, 1)) : tn_int_scalar(b, TN_INT64, 0);
    const char *beyond = tn_attr_int(node, "upper") ? "Less" : "Greater";
    tn_value *is_cleared = tn_binary(b, beyond, diagonal_numbers(b, x), k);
    tn_set_output(b, 0, tn_where(b, is_cleared, tn_zero_like(b, x), x));
}

static void eye_like_as_comparison(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0);
    if (x->tensor.rank > 2)
        tn_builder_fail(b, TN_INVALID_MODEL, "the input has %d axes, but needs 2", x->tensor.rank);
    tn_value *k = tn_int_scalar(b, TN_INT64, tn_attr_int(node, "k"));
    tn_value *eye = tn_binary(b, "Equal", diagonal_numbers(b, x), k);
    tn_set_output(b, 0, tn_cast(b, eye, tn_dtype_or_input(b, node)));
}

static tn_value *one_hot(tn_builder *b, const tn_node *node, bool counts_from_end)
{
    tn_value *values = tn_input(node, 2);
    if (tn_shape_is_known(&values->tensor) &&
        (values->tensor.rank != 1 || tn_count(&values->tensor) != 2))
        tn_builder_fail(b, TN_INVALID_MODEL, "'values' must be a list of two: off and on");
    tn_value *depth = tn_cast(b, tn_as_scalar(b, tn_input(node, 1)), TN_INT64);
    tn_value *indices = tn_cast(b, tn_input(node, 0), TN_INT64);
    if (counts_from_end) {
        tn_value *is_negative = tn_with_number(b, "Less", indices, 0);
        indices = tn_where(b, is_negative, tn_add(b, indices, depth), indices);
    }
    int64_t axis = tn_attr_int(node, "axis");
    indices = tn_unsqueeze(b, indices, &axis, 1);
    int64_t axes_after = axis < 0 ? -(axis + 1) : tn_rank(b, indices) - 1 - axis;
    tn_value *is_hot =
        tn_binary(b, "Equal", indices, tn_append_axes(b, tn_iota(b, depth), axes_after));
    tn_value *off = tn_gather(b, values, tn_int_scalar(b, TN_INT64, 0), 0);
    return tn_where(b, is_hot, tn_gather(b, values, tn_int_scalar(b, TN_INT64, 1), 0), off);
}

static void one_hot_as_where(tn_builder *b, const tn_node *node)
{
    tn_set_output(b, 0, one_hot(b, node, true));
}

/* Before opset 11, a negative index is out of range like any other. */
static void one_hot_without_negatives(tn_builder *b, const tn_node *node)
{
    tn_set_output(b, 0, one_hot(b, node, false));
}

static const tn_op ops[] = {
    {.name = "Trilu",
     .since = 14,
     .flags = TN_OP_ANY_TYPE,
     .infer = infer_trilu,
     .run = run_trilu,
     .can_run = holds_numbers,
     .rules = {TN_RULE(trilu_as_where)}},
    {.name = "EyeLike", .since = 9, .rules = {TN_RULE(eye_like_as_comparison)}},
    {.name = "OneHot", .since = 9, .rules = {TN_RULE(one_hot_without_negatives)}},
    {.name = "OneHot", .since = 11, .rules = {TN_RULE(one_hot_as_where)}},
};

TN_OP_FAMILY(tn_mask_ops, ops);
