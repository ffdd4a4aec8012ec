/* Moving one node into another layout, by its traits. */
#include "passes/any_layout.h"

#include <string.h>

#include "ops/formula.h"
#include "ops/match.h"

/* The nodes to look through for a move that was already made. */
#define MOST_NODES_BACK 64

static bool is_single(const tn_value *x)
{
    return tn_shape_is_known(&x->tensor) && tn_count(&x->tensor) == 1;
}

static int64_t axis_of(const tn_node *node, int rank)
{
    return (tn_attr_int(node, "axis") + rank) % rank;
}

bool tn_keeps_layout(const tn_node *node, int rank)
{
    return node->outputs[0]->tensor.rank == rank;
}

/* Once the `dropped` axes are gone, no layout is left if the others are in their order. */
static bool leaves_no_layout(unsigned dropped, const int64_t *places, int rank)
{
    int64_t last = -1;
    for (int i = 0; i < rank; i++) {
        if (dropped >> i & 1)
            continue;
        if (places[i] < last)
            return false;
        last = places[i];
    }
    return true;
}

/* Slice implies its axes from the length of its lists; the others' lists cover every axis. */
static bool has_movable_lists(const tn_node *node)
{
    int64_t axes[TN_MAX_RANK];
    int count = tn_read_axes(node, axes);
    for (int i = 1; i < node->input_count && count == 0; i++)
        if (node->inputs[i] && !tn_shape_is_known(&node->inputs[i]->tensor))
            return false;
    return count > 0 || (count == 0 && node->input_count > 1);
}

bool tn_works_in_layout(const tn_node *node, const int64_t *places, int rank)
{
    if (!node || !node->op || node->output_count == 0 || node->outputs[0]->is_constant ||
        node->outputs[0]->tensor.is_sequence || node->outputs[0]->tensor.is_optional)
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->tensor.rank < 0)
            return false;
    if (tn_has_trait(node, TN_ELEMENTWISE))
        return tn_keeps_layout(node, rank);
    if (!tn_input(node, 0) || node->inputs[0]->tensor.rank != rank ||
        node->outputs[0]->tensor.rank < 0)
        return false;
    if (tn_has_trait(node, TN_QUANTIZES))
        return is_single(node->inputs[1]) && tn_attr_int(node, "block_size") == 0;
    if (tn_has_trait(node, TN_PER_AXIS))
        return has_movable_lists(node);
    unsigned axes =
        tn_has_trait(node, TN_ALONG_AXIS) ? 1U << axis_of(node, rank) : tn_reduced_axes(node);
    return axes && (tn_keeps_layout(node, rank) || leaves_no_layout(axes, places, rank));
}

bool tn_has_layout(const tn_node *node, int input)
{
    const tn_value *x = node->inputs[input];
    if (x && tn_has_trait(node, TN_ELEMENTWISE))
        return !is_single(x) || (x->tensor.rank > 0 && tn_made_by(x, "Transpose"));
    return x && (input == 0 || tn_has_trait(node, TN_JOINS));
}

tn_value *tn_held_in_layout(const tn_value *value, const int64_t *places, int rank)
{
    int64_t perm[TN_MAX_RANK];
    const tn_node *node = tn_made_by(value, "Transpose");
    if (!node || node->inputs[0]->tensor.rank != rank)
        return NULL;
    tn_read_perm(node, perm);
    return memcmp(perm, places, (size_t)rank * sizeof *perm) ? NULL : node->inputs[0];
}

tn_value *tn_to_layout(tn_builder *b, tn_value *x, const int64_t *places, int rank)
{
    int64_t leading[TN_MAX_RANK], perm[TN_MAX_RANK];
    for (int i = 0; i < rank; i++)
        leading[i] = perm[places[i]] = i;
    if (tn_held_in_layout(x, places, rank))
        return x->producer->inputs[0];
    if (x->tensor.rank >= 0 && x->tensor.rank < rank)
        x = tn_unsqueeze(b, x, leading, rank - x->tensor.rank);
    const tn_node *earlier = b->before->previous;
    for (int left = MOST_NODES_BACK; earlier && left > 0; earlier = earlier->previous, left--)
        if (earlier->output_count == 1 && tn_held_in_layout(earlier->outputs[0], perm, rank) == x)
            return earlier->outputs[0];
    return tn_transpose(b, x, perm, rank);
}

/* A list with an item for each axis, or several such runs. */
static tn_value *moved_list(tn_builder *b, tn_value *list, const int64_t *places, int rank)
{
    int64_t order[2 * TN_MAX_RANK], length = list ? (int64_t)tn_count(&list->tensor) : 0;
    if (length != rank && length != 2 * (int64_t)rank)
        return list;
    for (int i = 0; i < length; i++)
        order[i - i % rank + places[i % rank]] = i;
    return tn_gather(b, list, tn_int_list(b, order, (int)length), 0);
}

/* Changes `copy`, whose lists have room for one more input and attribute. */
static void move_axes(tn_builder *b, tn_node *copy, const int64_t *places, int rank, int64_t *axes)
{
    int count = tn_read_axes(copy, axes), input = tn_input_called(copy, "axes");
    bool implies_axes = count == 0 && tn_is(copy, "Slice");
    for (int i = 1; i < copy->input_count && count == 0 && !implies_axes; i++)
        copy->inputs[i] = moved_list(b, copy->inputs[i], places, rank);
    if (implies_axes)
        count = (int)TN_MIN(tn_count(&copy->inputs[1]->tensor), (size_t)rank);
    for (int i = 0; i < count; i++)
        axes[i] = places[implies_axes ? i : axes[i]];
    if (count > 0 && input < 0) {
        copy->attrs[copy->attr_count++] = tn_ints("axes", axes, (size_t)count);
    } else if (count > 0) {
        tn_dtype dtype = tn_is(copy, "Slice") ? copy->inputs[1]->tensor.dtype : TN_INT64;
        copy->inputs[input] = tn_cast(b, tn_int_list(b, axes, count), dtype);
        copy->input_count = TN_MAX(copy->input_count, input + 1);
    }
}

tn_value **tn_emit_in_layout(tn_builder *b, const tn_node *node, const int64_t *places, int rank)
{
    tn_node copy = *node; /* a later attribute replaces an earlier one of its name */
    copy.inputs = tn_builder_allocate(b, (size_t)node->input_count + 1, sizeof(tn_value *));
    copy.attrs = tn_builder_allocate(b, (size_t)node->attr_count + 1, sizeof(tn_attr));
    tn_value **outputs = tn_builder_allocate(b, (size_t)node->output_count, sizeof(tn_value *));
    if (b->status != TN_OK)
        return NULL;
    for (int i = 0; i < node->input_count; i++)
        copy.inputs[i] = tn_has_layout(node, i) ? tn_to_layout(b, node->inputs[i], places, rank)
                                                : node->inputs[i];
    for (int i = 0; i < node->attr_count; i++)
        copy.attrs[i] = node->attrs[i];
    int64_t axes[TN_MAX_RANK];
    if (tn_has_trait(node, TN_ALONG_AXIS))
        copy.attrs[copy.attr_count++] = tn_int("axis", places[axis_of(node, rank)]);
    else if (tn_has_trait(node, TN_REDUCES | TN_PER_AXIS) && b->status == TN_OK)
        move_axes(b, &copy, places, rank, axes);
    tn_node *made = tn_emit_like(b, &copy, tn_inputs_of(&copy), outputs);
    if (!made)
        return NULL;
    made->name = node->name;
    return outputs;
}
