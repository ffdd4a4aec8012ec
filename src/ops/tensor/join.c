/* Concat and Split. */
#include "ops/tensor/join.h"

#include "ops/tensor/common.h"
#include "ops/tensor/symbols.h"
#include "ops/tensor/view.h"

static tn_status join_shape(tn_call *c, tn_tensor *out, const tn_tensor *part, int joined_axis)
{
    bool matches = part->rank == out->rank;
    for (int axis = 0; axis < out->rank && matches; axis++)
        matches = axis == joined_axis || !tn_dim_differs(out->dims[axis], part->dims[axis]);
    if (!matches)
        return tn_bad_node(c, "cannot join %s to %s: they may differ only on axis %d",
                           tn_shape_label(c->dims, part->rank, part->dims).text,
                           tn_shape_label(c->dims, out->rank, out->dims).text, joined_axis);
    for (int axis = 0; axis < out->rank; axis++)
        out->dims[axis] = axis == joined_axis
                              ? tn_dim_add(c->dims, out->dims[axis], part->dims[axis])
                              : tn_dim_merge(out->dims[axis], part->dims[axis]);
    return TN_OK;
}

tn_status tn_infer_joined(tn_call *c, const tn_tensor *const *parts, size_t count, int64_t axis,
                          tn_tensor *out)
{
    int joined_axis = -1;
    bool has_unknown_part = false;
    for (size_t i = 0; i < count; i++) {
        if (parts[i]->rank == TN_UNKNOWN_RANK) {
            has_unknown_part = true;
        } else if (joined_axis < 0) {
            TN_TRY(tn_check_axis(c, axis, parts[i]->rank, &joined_axis));
            tn_set_shape(out, parts[i]->rank, parts[i]->dims);
        } else {
            TN_TRY(join_shape(c, out, parts[i], joined_axis));
        }
    }
    if (has_unknown_part && joined_axis >= 0)
        out->dims[joined_axis] = TN_DIM_UNKNOWN;
    return TN_OK;
}

static size_t row_bytes(const tn_tensor *tensor, int axis)
{
    return tn_count_between(tensor, axis, tensor->rank) * tn_element_size(tensor);
}

void tn_join_parts(tn_pool *pool, const tn_tensor *const *parts, size_t count, int axis,
                   const tn_tensor *whole)
{
    size_t rows = tn_count_between(whole, 0, axis), stride = row_bytes(whole, axis);
    char *next = whole->data;
    for (size_t i = 0; i < count && rows > 0; i++) {
        size_t size = row_bytes(parts[i], axis);
        tn_copy_rows(pool, next, stride, parts[i]->data, size, rows, size);
        next += size;
    }
}

void tn_cut_parts(tn_pool *pool, const tn_tensor *whole, int axis, const tn_tensor *const *parts,
                  size_t count)
{
    size_t rows = tn_count_between(whole, 0, axis), stride = row_bytes(whole, axis);
    const char *next = whole->data;
    for (size_t i = 0; i < count && rows > 0; i++) {
        size_t size = row_bytes(parts[i], axis);
        tn_copy_rows(pool, parts[i]->data, size, next, stride, rows, size);
        next += size;
    }
}

static tn_status run_concat(tn_call *c)
{
    int axis = tn_checked_axis(c, c->out[0]->rank);
    tn_join_parts(c->pool, c->in, (size_t)c->in_count, axis, c->out[0]);
    return TN_OK;
}

static tn_status infer_concat(tn_call *c)
{
    TN_TRY(tn_infer_joined(c, c->in, (size_t)c->in_count, tn_attr_int(c->node, "axis"), c->out[0]));
    return tn_move_symbols(c, run_concat, c->in_count);
}

static tn_status run_split(tn_call *c)
{
    int axis = tn_checked_axis(c, c->in[0]->rank);
    tn_cut_parts(c->pool, c->in[0], axis, (const tn_tensor *const *)c->out, (size_t)c->out_count);
    return TN_OK;
}

static tn_status split_as_listed(tn_call *c, int axis)
{
    const tn_tensor *sizes = c->in[1];
    if (tn_shape_is_known(sizes) && tn_count(sizes) != (size_t)c->out_count)
        return tn_bad_node(c, "'split' has %zu sizes, but there are %d outputs", tn_count(sizes),
                           c->out_count);
    tn_dim total = 0, whole = c->in[0]->dims[axis];
    for (int i = 0; i < c->out_count; i++) {
        tn_dim size = sizes->symbolic ? sizes->symbolic[i] : TN_DIM_UNKNOWN;
        if (sizes->data)
            size = tn_dim_from_int(tn_get_int(sizes, (size_t)i));
        if (tn_dim_is_number(size) && size < 0)
            return tn_bad_node(c, "'split' holds %" PRId64 ", but no size may be negative", size);
        c->out[i]->dims[axis] = size;
        total = tn_dim_add(c->dims, total, size);
    }
    if (total == TN_DIM_INVALID || tn_dim_differs(total, whole))
        return tn_bad_node(c, "the sizes in 'split' do not add up to axis %d of %s", axis,
                           tn_tensor_label(c->dims, c->in[0]).text);
    return TN_OK;
}

/* The last part is the smaller one, if the size does not divide. */
static tn_status split_evenly(tn_call *c, int axis)
{
    int parts = c->out_count;
    if (tn_attr_int(c->node, "num_outputs") != parts)
        return tn_bad_node(c, "without 'split', 'num_outputs' must be the number of outputs, %d",
                           parts);
    tn_dim whole = c->in[0]->dims[axis], size = tn_dim_ceil_div(c->dims, whole, parts);
    tn_dim rest = tn_dim_sub(c->dims, whole, tn_dim_mul(c->dims, size, parts - 1));
    if (tn_dim_is_number(rest) && rest < 0)
        return tn_bad_node(c, "axis %d, of size %" PRId64 ", cannot be split into %d parts", axis,
                           whole, parts);
    for (int i = 0; i < parts; i++)
        c->out[i]->dims[axis] = i + 1 < parts ? size : rest;
    return TN_OK;
}

static tn_status infer_split(tn_call *c)
{
    const tn_tensor *in = c->in[0];
    if (in->rank == TN_UNKNOWN_RANK)
        return TN_OK;
    int axis;
    TN_TRY(tn_check_axis(c, tn_attr_int(c->node, "axis"), in->rank, &axis));
    for (int i = 0; i < c->out_count; i++)
        tn_set_shape(c->out[i], in->rank, in->dims);
    TN_TRY(tn_in(c, 1) ? split_as_listed(c, axis) : split_evenly(c, axis));
    return tn_move_symbols(c, run_split, 1);
}

/* Before opset 18 the parts are equal, unless an attribute (before 13) or an input has sizes. */
static void split_with_part_count(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0);
    tn_value *sizes = tn_input(node, 1) ? tn_input(node, 1) : tn_attr_as_input(b, node, "split");
    tn_attr axis = tn_attr_of(node, "axis");
    if (sizes) {
        tn_emit_instead(b, node, "Split", TN_IN(x, sizes), TN_ATTRS(axis));
        return;
    }
    tn_dim whole = x->tensor.rank > 0 ? x->tensor.dims[tn_axis(b, x, axis.i)] : TN_DIM_UNKNOWN;
    if (whole >= 0 && whole % node->output_count != 0)
        tn_builder_fail(b, TN_INVALID_MODEL,
                        "a size of %" PRId64 " cannot be split into %d equal parts", whole,
                        node->output_count);
    tn_emit_instead(b, node, "Split", TN_IN(x),
                    TN_ATTRS(axis, tn_int("num_outputs", node->output_count)));
}

static tn_value *part_sizes(tn_builder *b, const tn_node *node)
{
    if (tn_input(node, 1))
        return tn_input(node, 1);
    int parts = node->output_count;
    tn_value *whole =
        tn_append_axes(b, tn_size_of(b, tn_input(node, 0), tn_attr_int(node, "axis")), 1);
    tn_value *size = tn_with_number(b, "Div", tn_with_number(b, "Add", whole, parts - 1), parts);
    tn_value *rest = tn_sub(b, whole, tn_with_number(b, "Mul", size, parts - 1));
    tn_value *full = tn_binary(b, "Expand", size, tn_int_list(b, TN_INTS(parts - 1)));
    return tn_concat(b, TN_IN(full, rest), 0);
}

static void split_with_sizes(tn_builder *b, const tn_node *node)
{
    tn_value *sizes = part_sizes(b, node);
    tn_emit_instead(b, node, "Split@13", TN_IN(tn_input(node, 0), sizes),
                    TN_ATTRS(tn_attr_of(node, "axis")));
}

static const tn_op ops[] = {
    {.name = "Concat",
     .since = 4,
     .traits = TN_ALONG_AXIS | TN_JOINS,
     .flags = TN_OP_ANY_TYPE,
     .infer = infer_concat,
     .run = run_concat},
    {.name = "Split",
     .since = 2,
     .traits = TN_ALONG_AXIS | TN_SELECTS,
     .rules = {TN_RULE(split_with_part_count)}},
    {.name = "Split",
     .since = 13,
     .traits = TN_ALONG_AXIS | TN_SELECTS,
     .rules = {TN_RULE(split_with_part_count)}},
    {.name = "Split",
     .since = 18,
     .traits = TN_ALONG_AXIS | TN_SELECTS,
     .flags = TN_OP_ANY_TYPE,
     .infer = infer_split,
     .run = run_split,
     .rules = {TN_RULE(split_with_sizes)}},
};

TN_OP_FAMILY(tn_join_ops, ops);
