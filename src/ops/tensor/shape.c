/* Operators that read a shape, or change it and leave the elements as they lie. */
#include "ops/tensor/common.h"

#define VIEW (TN_OP_VIEW | TN_OP_ANY_TYPE)

/* The output has the elements of input 0, so it has their symbols too. */
static tn_status keep_symbols(tn_call *c)
{
    const tn_tensor *in = c->in[0];
    tn_tensor *out = c->out[0];
    if (!in->symbolic || !tn_shape_is_known(out) || tn_count(out) != tn_count(in))
        return TN_OK;
    return tn_set_symbolic(c, out, in->symbolic);
}

static tn_status infer_identity(tn_call *c)
{
    tn_set_like(c->out[0], c->in[0]);
    return keep_symbols(c);
}

static int clamped_axis(int64_t axis, int rank)
{
    return (int)(axis < 0 ? TN_MAX(axis + rank, 0) : TN_MIN(axis, rank));
}

static int64_t shape_end(const tn_node *node)
{
    return tn_attr_given(node, "end") ? tn_attr_int(node, "end") : INT64_MAX;
}

static tn_status infer_shape(tn_call *c)
{
    const tn_tensor *in = c->in[0];
    tn_set_rank(c->out[0], 1);
    if (in->rank == TN_UNKNOWN_RANK)
        return TN_OK;
    int start = clamped_axis(tn_attr_int(c->node, "start"), in->rank);
    c->out[0]->dims[0] = TN_MAX(clamped_axis(shape_end(c->node), in->rank) - start, 0);
    return tn_set_symbolic(c, c->out[0], in->dims + start);
}

static tn_status run_shape(tn_call *c)
{
    int start = clamped_axis(tn_attr_int(c->node, "start"), c->in[0]->rank);
    tn_store_ints(TN_INT64, c->out[0]->data, 0, tn_count(c->out[0]), c->in[0]->dims + start);
    return TN_OK;
}

static void shape_part_as_slice(tn_builder *b, const tn_node *node)
{
    if (node->attr_count == 0)
        return;
    tn_value *whole = tn_unary(b, "Shape", tn_input(node, 0));
    tn_set_output(b, 0, tn_slice(b, whole, 0, tn_attr_int(node, "start"), shape_end(node)));
}

static void size_as_product(tn_builder *b, const tn_node *node)
{
    tn_value *shape = tn_shape_of(b, tn_input(node, 0));
    tn_set_output(b, 0, tn_reduce(b, "ReduceProd", shape, NULL, 0, TN_DROP_DIMS));
}

static tn_dim element_count(tn_dims *dims, const tn_tensor *x)
{
    return x->rank == TN_UNKNOWN_RANK ? TN_DIM_UNKNOWN : tn_dim_product(dims, x->dims, x->rank);
}

/* A computed size may turn out to be -1, or a 0 that copies the input's size. The second is no
 * matter if the size is a factor of the input's, for then there are no elements either way. */
static tn_dim computed_size(tn_call *c, tn_dim size, int axis, bool zero_copies)
{
    const tn_tensor *in = c->in[0];
    int64_t least = tn_dim_least(c->dims, size);
    if (least < 0)
        return TN_DIM_UNKNOWN;
    if (least > 0 || !zero_copies || (in->rank >= 0 && axis >= in->rank) ||
        (axis < in->rank && tn_dim_same(size, in->dims[axis])))
        return size;
    for (int i = 0; i < in->rank; i++)
        if (in->dims[i] < 0 &&
            tn_dim_same(tn_dim_broadcast(c->dims, size, in->dims[i]), in->dims[i]))
            return size; /* a 0 stays 0 when it is broadcast */
    tn_dim total = element_count(c->dims, in);
    tn_dim restored = tn_dim_mul(c->dims, tn_dim_div(c->dims, total, size), size);
    return tn_dim_same(restored, total) ? size : TN_DIM_UNKNOWN;
}

static tn_status cannot_reshape(tn_call *c, const tn_dim *shape, int rank, const char *why)
{
    return tn_bad_node(c, "cannot reshape %s to %s: %s", tn_tensor_label(c->dims, c->in[0]).text,
                       tn_shape_label(c->dims, rank, shape).text, why);
}

/* Sets every size of the output, with 1 for the axis whose size is to be worked out. */
static tn_status place_sizes(tn_call *c, const tn_dim *shape, int rank, int *free_axis)
{
    const tn_tensor *in = c->in[0];
    tn_dim *sizes = c->out[0]->dims;
    bool zero_copies = !tn_attr_int(c->node, "allowzero");
    for (int axis = 0; axis < rank; axis++) {
        tn_dim size = shape[axis];
        if (!tn_dim_is_number(size)) {
            size = computed_size(c, size, axis, zero_copies);
        } else if (size == -1 && *free_axis < 0) {
            *free_axis = axis;
            size = 1;
        } else if (size < 0) {
            return cannot_reshape(c, shape, rank, "only one size may be negative, and only -1");
        } else if (size == 0 && zero_copies) {
            if (in->rank >= 0 && axis >= in->rank)
                return cannot_reshape(c, shape, rank, "a 0 copies an axis that the input lacks");
            size = in->rank >= 0 ? in->dims[axis] : TN_DIM_UNKNOWN;
        }
        sizes[axis] = size;
    }
    return TN_OK;
}

static tn_status infer_reshape(tn_call *c)
{
    tn_tensor *out = c->out[0];
    tn_dim shape[TN_MAX_RANK];
    int rank, free_axis = -1;
    TN_TRY(tn_read_list(c, 1, "shape", shape, TN_MAX_RANK, &rank));
    if (rank < 0)
        return TN_OK;
    tn_set_rank(out, rank);
    TN_TRY(place_sizes(c, shape, rank, &free_axis));

    tn_dim total = element_count(c->dims, c->in[0]), placed = element_count(c->dims, out);
    if (free_axis >= 0) {
        if (placed == 0)
            return cannot_reshape(c, shape, rank, "beside a size of 0, -1 could be any size");
        out->dims[free_axis] = tn_dim_div(c->dims, total, placed);
        placed = element_count(c->dims, out);
    }
    if (placed == TN_DIM_INVALID || tn_dim_differs(total, placed))
        return cannot_reshape(c, shape, rank, "the numbers of elements differ");
    return keep_symbols(c);
}

/* Whether a 0 in the shape means the same with and without `allowzero`. */
static bool zeros_are_harmless(tn_builder *b, const tn_tensor *in, const tn_dim *shape, int rank)
{
    bool harmless = true;
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] == -1)
            return true; /* a 0 beside it would be an error */
        harmless &= tn_dim_least(&b->module->dims, shape[axis]) > 0 ||
                    (axis < in->rank && tn_dim_same(shape[axis], in->dims[axis]));
    }
    return harmless;
}

/* Before opset 14, a 0 copies a size of the input. So an empty input first gets 0 on every axis. */
static void reshape_without_allowzero(tn_builder *b, const tn_node *node)
{
    if (!tn_attr_int(node, "allowzero"))
        return;
    tn_value *x = tn_input(node, 0), *shape = tn_input(node, 1);
    tn_dim sizes[TN_MAX_RANK];
    int rank = tn_read_dims(&shape->tensor, sizes, TN_MAX_RANK);
    if (rank < 0 || !zeros_are_harmless(b, &x->tensor, sizes, rank)) {
        tn_value *one_or_zero = tn_with_number(b, "Min", tn_unary(b, "Size", x), 1);
        tn_value *axes = rank < 0 ? tn_shape_of(b, shape) : tn_int_list(b, TN_INTS(rank));
        tn_value *leading = tn_binary(b, "Expand", one_or_zero, axes);
        tn_value *flat = tn_binary(b, "Reshape", x, tn_int_list(b, TN_INTS(-1)));
        x = tn_binary(b, "Expand", flat, leading);
    }
    tn_set_output(b, 0, tn_binary(b, "Reshape", x, shape));
}

/* Reshapes to the inferred shape of the node's output, if that needs no arithmetic at run time. */
static tn_value *reshape_as_inferred(tn_builder *b, const tn_node *node)
{
    const tn_tensor *in = &tn_input(node, 0)->tensor, *out = &node->outputs[0]->tensor;
    int64_t shape[TN_MAX_RANK];
    int free_sizes = 0, copied_sizes = 0;
    for (int axis = 0; axis < out->rank; axis++) {
        tn_dim size = out->dims[axis];
        bool is_copy = axis < in->rank && tn_dim_same(size, in->dims[axis]);
        shape[axis] = size > 0 ? size : is_copy ? 0 : -1;
        free_sizes += shape[axis] == -1;
        copied_sizes += shape[axis] == 0;
    }
    /* Beside a copied size that is 0, -1 would have no value. */
    if (out->rank < 0 || free_sizes > (copied_sizes > 0 ? 0 : 1))
        return NULL;
    return tn_binary(b, "Reshape", tn_input(node, 0), tn_int_list(b, shape, out->rank));
}

static void axes_change_as_reshape(tn_builder *b, const tn_node *node)
{
    tn_value *reshaped = reshape_as_inferred(b, node);
    if (reshaped)
        tn_set_output(b, 0, reshaped);
}

static tn_status infer_flatten(tn_call *c)
{
    const tn_tensor *in = c->in[0];
    tn_set_rank(c->out[0], 2);
    if (in->rank == TN_UNKNOWN_RANK)
        return TN_OK;
    int axis = in->rank;
    if (tn_attr_int(c->node, "axis") != in->rank)
        TN_TRY(tn_check_axis(c, tn_attr_int(c->node, "axis"), in->rank, &axis));
    c->out[0]->dims[0] = tn_dim_product(c->dims, in->dims, axis);
    c->out[0]->dims[1] = tn_dim_product(c->dims, in->dims + axis, in->rank - axis);
    return keep_symbols(c);
}

static void flatten_as_reshape(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0), *flat = reshape_as_inferred(b, node);
    if (!flat) {
        int64_t axis = tn_attr_int(node, "axis");
        tn_value *shape = tn_shape_of(b, x);
        tn_value *rows =
            tn_reduce(b, "ReduceProd", tn_slice(b, shape, 0, 0, axis), NULL, 0, TN_KEEP_DIMS);
        tn_value *columns = tn_reduce(b, "ReduceProd", tn_slice(b, shape, 0, axis, INT64_MAX), NULL,
                                      0, TN_KEEP_DIMS);
        flat = tn_reshape_to(b, x, tn_concat(b, TN_IN(rows, columns), 0));
    }
    tn_set_output(b, 0, flat);
}

/* Without a list, every axis of size 1 goes. `*known` is false if the sizes do not tell. */
static tn_axis_set axes_of_size_one(tn_call *c, bool *known)
{
    const tn_tensor *in = c->in[0];
    tn_axis_set set = 0;
    for (int axis = 0; axis < in->rank; axis++) {
        set |= (tn_axis_set)(in->dims[axis] == 1) << axis;
        *known &= in->dims[axis] >= 0 || tn_dim_least(c->dims, in->dims[axis]) > 1;
    }
    return set;
}

static tn_status infer_squeeze(tn_call *c)
{
    const tn_tensor *in = c->in[0];
    tn_tensor *out = c->out[0];
    int64_t axes[TN_MAX_RANK];
    int count;
    TN_TRY(tn_read_list(c, 1, "axes", axes, TN_MAX_RANK, &count));
    if (in->rank == TN_UNKNOWN_RANK || (tn_in(c, 1) && count < 0))
        return TN_OK;
    if (count > in->rank)
        return tn_bad_node(c, "'axes' has %d items, but the input has %d axes", count, in->rank);

    tn_axis_set removed;
    bool known = count <= 0 || tn_all_numbers(axes, count);
    if (count <= 0)
        removed = axes_of_size_one(c, &known);
    else if (known)
        TN_TRY(tn_check_axes(c, axes, count, in->rank, &removed));
    else
        tn_set_rank(out, in->rank - count);
    if (!known)
        return TN_OK;

    out->rank = 0;
    for (int axis = 0; axis < in->rank; axis++) {
        if (!tn_has_axis(removed, axis))
            out->dims[out->rank++] = in->dims[axis];
        else if (tn_dim_differs(in->dims[axis], 1))
            return tn_bad_node(c, "axis %d of %s cannot be squeezed, because its size is not 1",
                               axis, tn_tensor_label(c->dims, in).text);
    }
    return keep_symbols(c);
}

static tn_status infer_unsqueeze(tn_call *c)
{
    const tn_tensor *in = c->in[0];
    tn_tensor *out = c->out[0];
    int64_t axes[TN_MAX_RANK];
    int count;
    TN_TRY(tn_read_list(c, 1, "axes", axes, TN_MAX_RANK, &count));
    if (in->rank == TN_UNKNOWN_RANK || count < 0)
        return TN_OK;
    TN_TRY(tn_check_rank(c, in->rank + count));
    tn_set_rank(out, in->rank + count);
    if (!tn_all_numbers(axes, count))
        return TN_OK;

    tn_axis_set added;
    TN_TRY(tn_check_axes(c, axes, count, out->rank, &added));
    for (int axis = 0, next = 0; axis < out->rank; axis++)
        out->dims[axis] = tn_has_axis(added, axis) ? 1 : in->dims[next++];
    return keep_symbols(c);
}

static void axes_as_input(tn_builder *b, const tn_node *node)
{
    tn_value *axes = tn_attr_as_input(b, node, "axes");
    tn_inputs inputs = TN_IN(tn_input(node, 0), axes);
    tn_emit_instead(b, node, node->type, axes ? inputs : tn_inputs_of(node), TN_NO_ATTRS);
}

static const tn_op ops[] = {
    {.name = "Identity",
     .since = 1,
     .traits = TN_ELEMENTWISE | TN_SELECTS,
     .flags = VIEW,
     .infer = infer_identity,
     .run = tn_run_copy},
    {.name = "Shape",
     .since = 1,
     .flags = TN_OP_SHAPE_ONLY | TN_OP_ANY_TYPE,
     .infer = infer_shape,
     .run = run_shape,
     .rules = {TN_RULE(shape_part_as_slice)}},
    {.name = "Size", .since = 1, .flags = TN_OP_SHAPE_ONLY, .rules = {TN_RULE(size_as_product)}},
    {.name = "Reshape",
     .since = 5,
     .traits = TN_RESHAPES | TN_SELECTS,
     .flags = VIEW,
     .infer = infer_reshape,
     .run = tn_run_copy,
     .rules = {TN_RULE(reshape_without_allowzero)}},
    {.name = "Flatten",
     .since = 1,
     .traits = TN_RESHAPES | TN_SELECTS | TN_NAMES_AXIS,
     .infer = infer_flatten,
     .rules = {TN_RULE(flatten_as_reshape)}},
    {.name = "Squeeze",
     .since = 1,
     .traits = TN_RESHAPES | TN_SELECTS,
     .rules = {TN_RULE(axes_as_input)}},
    {.name = "Squeeze",
     .since = 13,
     .traits = TN_RESHAPES | TN_SELECTS,
     .flags = VIEW,
     .infer = infer_squeeze,
     .run = tn_run_copy,
     .rules = {TN_RULE(axes_change_as_reshape)}},
    {.name = "Unsqueeze",
     .since = 1,
     .traits = TN_RESHAPES | TN_SELECTS,
     .rules = {TN_RULE(axes_as_input)}},
    {.name = "Unsqueeze",
     .since = 13,
     .traits = TN_RESHAPES | TN_SELECTS,
     .flags = VIEW,
     .infer = infer_unsqueeze,
     .run = tn_run_copy,
     .rules = {TN_RULE(axes_change_as_reshape)}},
};

TN_OP_FAMILY(tn_shape_ops, ops);
