/* Follows an operand back through the nodes that only rearrange it. */
#include "cpu/fuse/operand.h"

#include <math.h>

#include "cpu/step.h"

#define MOST_STEPS 16
#define MOST_REPEATS 65536

/* For each axis of a node's output, the axis of its input, or TN_UNIT_AXIS. */
typedef int64_t axis_map[TN_MAX_RANK];

typedef struct trail {
    tn_value *source;
    tn_operand operand;
    double scale;
} trail;

tn_operand tn_whole_operand(int rank)
{
    tn_operand operand = {.rank = TN_MAX(rank, 2)};
    for (int i = 0; i < operand.rank; i++) {
        operand.axes[i] = TN_MAX(i - (operand.rank - rank), TN_UNIT_AXIS);
        operand.repeats[i] = 1;
    }
    return operand;
}

static bool move_to(trail *t, tn_value *source, const axis_map map)
{
    for (int i = 0; i < t->operand.rank; i++) {
        int *axis = &t->operand.axes[i];
        *axis = *axis == TN_UNIT_AXIS ? TN_UNIT_AXIS : map[*axis];
        if (*axis == TN_UNIT_AXIS && t->operand.repeats[i] != 1)
            return false;
    }
    t->source = source;
    return source->tensor.rank >= 0;
}

static bool through_scaling(trail *t)
{
    double factor;
    tn_value *x = tn_match_scaling(t->source, &factor);
    if (!x || !isnormal((float)(t->scale * factor)))
        return false;
    t->scale *= factor;
    t->source = x;
    return true;
}

static bool through_transpose(trail *t)
{
    const tn_node *node = tn_made_by(t->source, "Transpose");
    if (!node)
        return false;
    axis_map map;
    tn_read_perm(node, map);
    return move_to(t, node->inputs[0], map);
}

/* A reshape that only adds and removes axes of size 1. */
static bool through_unit_axes(trail *t)
{
    tn_value *x = tn_reshaped_from(t->source);
    if (!x)
        return false;
    const tn_tensor *in = &x->tensor, *out = &t->source->tensor;
    axis_map map;
    int next = 0;
    for (int i = 0;; i++) {
        while (next < in->rank && in->dims[next] == 1)
            next++;
        if (i == out->rank)
            return next == in->rank && move_to(t, x, map);
        map[i] = out->dims[i] == 1 ? TN_UNIT_AXIS : next++;
        if (map[i] != TN_UNIT_AXIS &&
            (next > in->rank || !tn_dim_same(in->dims[map[i]], out->dims[i])))
            return false;
    }
}

static bool broadcasts_anyway(const trail *t, const tn_trace *trace, int axis)
{
    for (int i = 0, after = t->operand.rank - 1; after >= 0; i++, after--)
        if (t->operand.axes[i] == axis)
            return trace->frame && after >= trace->exact_axes && after < trace->frame->rank &&
                   t->operand.repeats[i] == 1 &&
                   tn_dim_same(trace->frame->dims[trace->frame->rank - 1 - after],
                               t->source->tensor.dims[axis]);
    return false;
}

static bool through_expand(trail *t, const tn_trace *trace)
{
    const tn_node *node = tn_made_by(t->source, "Expand");
    if (!node || node->inputs[0]->tensor.rank < 0)
        return false;
    const tn_tensor *in = &node->inputs[0]->tensor, *out = &t->source->tensor;
    axis_map map;
    for (int i = 0; i < out->rank; i++) {
        map[i] = TN_MAX(i - (out->rank - in->rank), TN_UNIT_AXIS);
        tn_dim size = map[i] == TN_UNIT_AXIS ? 1 : in->dims[map[i]];
        if (!tn_dim_same(size, out->dims[i]) && !broadcasts_anyway(t, trace, i))
            return false;
    }
    return move_to(t, node->inputs[0], map);
}

static bool same_sizes(const tn_dim *a, const tn_dim *b, int count)
{
    for (int i = 0; i < count; i++)
        if (!tn_dim_same(a[i], b[i]))
            return false;
    return true;
}

/* Grouped heads: [..., heads, 1, length, size] expands to n along its unit axis, which then merges
 * with the heads. */
static bool through_repeat(trail *t)
{
    const tn_node *expand = tn_made_by(tn_reshaped_from(t->source), "Expand");
    if (!expand)
        return false;
    const tn_tensor *in = &expand->inputs[0]->tensor, *wide = &expand->outputs[0]->tensor;
    const tn_tensor *out = &t->source->tensor;
    int heads = out->rank - 3, at = 0;
    if (heads < 0 || in->rank != out->rank + 1 || wide->rank != in->rank ||
        in->dims[heads + 1] != 1 || wide->dims[heads + 1] < 1 ||
        wide->dims[heads + 1] > MOST_REPEATS || !same_sizes(in->dims, wide->dims, heads + 1) ||
        !same_sizes(in->dims + heads + 2, wide->dims + heads + 2, 2) ||
        !same_sizes(in->dims, out->dims, heads) ||
        !same_sizes(in->dims + heads + 2, out->dims + heads + 1, 2))
        return false;
    while (at < t->operand.rank && t->operand.axes[at] != heads)
        at++;
    if (at >= t->operand.rank - 2 || t->operand.repeats[at] != 1)
        return false;

    t->operand.repeats[at] = wide->dims[heads + 1];
    axis_map map;
    for (int i = 0; i < out->rank; i++)
        map[i] = i + (i > heads);
    return move_to(t, expand->inputs[0], map);
}

/* PyTorch's newer exporter swaps the last two axes at rank 3, between two reshapes. */
static bool through_flat_transpose(trail *t)
{
    const tn_node *node = tn_made_by(tn_reshaped_from(t->source), "Transpose");
    tn_value *x = node ? tn_reshaped_from(node->inputs[0]) : NULL;
    const tn_tensor *out = &t->source->tensor;
    int rank = out->rank;
    if (!x || x->tensor.rank != rank || rank < 3 || node->outputs[0]->tensor.rank != 3)
        return false;
    axis_map map;
    tn_read_perm(node, map);
    if (map[1] != 2 || map[2] != 1 || !same_sizes(x->tensor.dims, out->dims, rank - 2) ||
        !same_sizes(x->tensor.dims + rank - 2, node->inputs[0]->tensor.dims + 1, 2) ||
        !same_sizes(out->dims + rank - 2, node->outputs[0]->tensor.dims + 1, 2))
        return false;
    for (int i = 0; i < rank; i++)
        map[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
    return move_to(t, x, map);
}

static bool step_back(trail *t, const tn_trace *trace)
{
    static bool (*const ways[])(trail *) = {through_transpose, through_flat_transpose,
                                            through_repeat, through_unit_axes};
    const trail start = *t;
    for (size_t i = 0; i < TN_COUNT(ways); i++, *t = start)
        if (ways[i](t))
            return true;
    return (trace->scale && through_scaling(t)) || through_expand(t, trace);
}

static bool is_dense_along(const trail *t, int axis)
{
    int inner = t->operand.axes[axis];
    for (int i = inner + 1; inner != TN_UNIT_AXIS && i < t->source->tensor.rank; i++)
        if (t->source->tensor.dims[i] != 1)
            return false;
    return true;
}

tn_value *tn_trace_operand(tn_value *value, tn_trace trace, tn_operand *operand)
{
    trail t = {value, tn_whole_operand(value->tensor.rank), trace.scale ? *trace.scale : 1};
    trail best = t;
    int last = t.operand.rank - 1;
    for (int i = 0; i < MOST_STEPS && step_back(&t, &trace); i++)
        if ((trace.dense & TN_DENSE_ROWS && is_dense_along(&t, last)) ||
            (trace.dense & TN_DENSE_COLUMNS && is_dense_along(&t, last - 1)))
            best = t;
    if (trace.scale)
        *trace.scale = best.scale;
    *operand = best.operand;
    return best.source;
}

tn_tensor tn_operand_shape(tn_dims *dims, const tn_operand *operand, const tn_tensor *source)
{
    tn_tensor shape = {.dtype = source->dtype, .rank = operand->rank, .data = source->data};
    for (int i = 0; i < operand->rank; i++) {
        int axis = operand->axes[i];
        tn_dim size = axis == TN_UNIT_AXIS ? 1 : source->dims[axis];
        shape.dims[i] =
            operand->repeats[i] == 1 ? size : tn_dim_mul(dims, size, operand->repeats[i]);
    }
    return shape;
}

tn_stack tn_stack_of(const tn_operand *operand, const tn_tensor *source)
{
    tn_stack stack = {.tensor = tn_operand_shape(NULL, operand, source)};
    int64_t strides[TN_MAX_RANK];
    tn_strides(source, strides);
    for (int i = 0; i < operand->rank; i++) {
        stack.strides[i] = stack.tensor.dims[i] == 1 ? 0 : (size_t)strides[operand->axes[i]];
        stack.repeats[i] = (size_t)operand->repeats[i];
    }
    int last = operand->rank - 1;
    stack.rows = (size_t)stack.tensor.dims[last - 1];
    stack.columns = (size_t)stack.tensor.dims[last];
    stack.row_stride = stack.strides[last - 1];
    stack.column_stride = stack.strides[last];
    return stack;
}

tn_stack tn_rows_of(const tn_tensor *tensor)
{
    tn_tensor matrix = *tensor;
    tn_dim rows = (tn_dim)tn_count_between(tensor, 0, tensor->rank - 1);
    tn_set_shape(&matrix, 2, (tn_dim[]){rows, tensor->dims[tensor->rank - 1]});
    tn_operand whole = tn_whole_operand(2);
    return tn_stack_of(&whole, &matrix);
}

size_t tn_stack_size(const tn_stack *stack)
{
    return tn_count_between(&stack->tensor, 0, stack->tensor.rank - 2);
}

void *tn_stack_matrix(const tn_stack *stack, const tn_stack *frame, size_t index)
{
    size_t offset = 0;
    for (int own = stack->tensor.rank - 3, i = frame->tensor.rank - 3; own >= 0; own--, i--) {
        size_t size = (size_t)frame->tensor.dims[i];
        offset += index % size / stack->repeats[own] * stack->strides[own];
        index /= size;
    }
    return (char *)stack->tensor.data + offset * tn_element_size(&stack->tensor);
}
