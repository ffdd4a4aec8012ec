/* Reading patterns out of a graph. */
#include "ops/match.h"

#include <math.h>
#include <string.h>

#include "ops/constant.h"

/* Every reader of a value may ask about the others, which must not take quadratic time. */
#define MOST_USES_SEEN 64

bool tn_is_float32(const tn_value *value, int rank)
{
    return value && value->tensor.dtype == TN_FLOAT32 && value->tensor.rank >= rank &&
           !value->tensor.is_sequence && !value->tensor.is_optional;
}

bool tn_is_usual_float(const tn_value *value)
{
    return value->tensor.dtype == TN_FLOAT32 || value->tensor.dtype == TN_FLOAT16;
}

tn_dim tn_row_length(const tn_value *x)
{
    return x->tensor.rank > 0 ? x->tensor.dims[x->tensor.rank - 1] : TN_DIM_UNKNOWN;
}

tn_value *tn_unexpanded(const tn_value *value, const tn_value *like)
{
    const tn_node *expand = tn_made_by(value, "Expand");
    return expand && tn_shape_same(&value->tensor, &like->tensor) ? expand->inputs[0]
                                                                  : (tn_value *)value;
}

bool tn_is_number_for(const tn_value *value, const tn_value *x, double *number)
{
    value = tn_unexpanded(value, x);
    return tn_scalar_value(value, number) && value->tensor.rank <= TN_MAX(x->tensor.rank, 0);
}

tn_value *tn_match_number(const tn_value *value, const char *op, double *number)
{
    const tn_node *node = tn_made_by(value, op);
    if (!node)
        return NULL;
    if (tn_is_number_for(node->inputs[1], node->inputs[0], number))
        return node->inputs[0];
    bool commutes = tn_has_trait(node, TN_COMMUTATIVE);
    return commutes && tn_is_number_for(node->inputs[0], node->inputs[1], number) ? node->inputs[1]
                                                                                  : NULL;
}

tn_value *tn_match_scaling(const tn_value *value, double *factor)
{
    tn_value *x = tn_match_number(value, "Mul", factor);
    if (!x && (x = tn_match_number(value, "Div", factor)))
        *factor = 1 / *factor;
    return x && isnormal((float)*factor) ? x : NULL;
}

tn_value *tn_reshaped_from(const tn_value *value)
{
    return value && tn_has_trait(value->producer, TN_RESHAPES) ? value->producer->inputs[0] : NULL;
}

bool tn_is_gathered(const tn_value *value)
{
    const tn_use *use = value->uses;
    for (int seen = 0; use && seen < MOST_USES_SEEN; seen++, use = use->next)
        if (tn_is(use->node, "Gather"))
            return true;
    return false;
}

bool tn_is_on_last_axis(const tn_node *node)
{
    int64_t axis = tn_attr_int(node, "axis");
    return axis == -1 || (axis >= 0 && axis == node->inputs[0]->tensor.rank - 1);
}

void tn_read_perm(const tn_node *node, int64_t *perm)
{
    size_t count;
    const int64_t *given = tn_attr_ints(node, "perm", &count);
    int rank = TN_MAX(node->inputs[0]->tensor.rank, node->outputs[0]->tensor.rank);
    for (int i = 0; i < rank; i++)
        perm[i] = (size_t)i < count ? (given[i] + rank) % rank : rank - 1 - i;
}

bool tn_moves_only_units(const tn_tensor *x, const int64_t *perm)
{
    int64_t last = -1;
    for (int i = 0; i < x->rank; i++) {
        if (x->dims[perm[i]] == 1)
            continue;
        if (perm[i] < last)
            return false;
        last = perm[i];
    }
    return x->rank >= 0;
}

bool tn_keeps_order(const tn_node *node)
{
    int64_t perm[TN_MAX_RANK];
    if (!tn_is(node, "Transpose"))
        return tn_has_trait(node, TN_RESHAPES);
    tn_read_perm(node, perm);
    return tn_moves_only_units(&node->inputs[0]->tensor, perm);
}

int tn_input_called(const tn_node *node, const char *name)
{
    for (int i = 0; node->signature && node->signature->inputs[i].name; i++)
        if (!strcmp(node->signature->inputs[i].name, name))
            return i;
    return -1;
}

int tn_read_axes(const tn_node *node, int64_t *axes)
{
    size_t listed;
    const int64_t *given = tn_attr_ints(node, "axes", &listed);
    int input = tn_input_called(node, "axes"), rank = node->inputs[0]->tensor.rank;
    int count = listed <= TN_MAX_RANK ? (int)listed : -1;
    if (input >= 0 && tn_input(node, input))
        count = tn_read_ints(&node->inputs[input]->tensor, axes, TN_MAX_RANK);
    for (int i = 0; i < count; i++) {
        int64_t axis = listed ? given[i] : axes[i];
        if (axis < -rank || axis >= rank)
            return -1;
        axes[i] = axis < 0 ? axis + rank : axis;
    }
    return count;
}

unsigned tn_reduced_axes(const tn_node *node)
{
    int64_t axes[TN_MAX_RANK];
    unsigned bits = 0;
    for (int i = tn_has_trait(node, TN_REDUCES) ? tn_read_axes(node, axes) : 0; i > 0; i--)
        bits |= 1U << axes[i - 1];
    return bits;
}

static int read_single_axis(const tn_node *node, int rank, int64_t *axes)
{
    int input = tn_input_called(node, "axis");
    axes[0] = tn_attr_int(node, "axis");
    if (input >= 0 && tn_input(node, input) &&
        tn_read_ints(&node->inputs[input]->tensor, axes, 1) != 1)
        return -1;
    axes[0] += axes[0] < 0 ? rank : 0;
    return axes[0] >= 0 && axes[0] <= rank ? 1 : -1;
}

static int read_padded_axes(const tn_node *node, int rank, int64_t *axes)
{
    int64_t pads[2 * TN_MAX_RANK];
    if (!tn_input(node, 1) || tn_read_ints(&node->inputs[1]->tensor, pads, 2 * rank) != 2 * rank)
        return -1;
    int count = 0;
    for (int i = 0; i < rank; i++)
        if (pads[i] != 0 || pads[rank + i] != 0)
            axes[count++] = i;
    return count;
}

bool tn_worked_axes(const tn_node *node, unsigned *bits)
{
    int64_t axes[TN_MAX_RANK];
    *bits = 0;
    if (!tn_input(node, 0) || node->inputs[0]->tensor.rank < 0)
        return false;
    int rank = node->inputs[0]->tensor.rank;
    bool has_one = tn_attr_find(node, "axis") || tn_input_called(node, "axis") >= 0;
    int count = has_one ? read_single_axis(node, rank, axes) : tn_read_axes(node, axes);
    if (count == 0 && tn_is(node, "Pad"))
        count = read_padded_axes(node, rank, axes);
    else if (count == 0 && tn_has_trait(node, TN_REDUCES))
        *bits = tn_attr_int(node, "noop_with_empty_axes") ? 0 : (1U << rank) - 1;
    else if (count == 0 && tn_is(node, "Slice") && tn_input(node, 1))
        *bits = (1U << TN_MIN(TN_MAX(tn_row_length(node->inputs[1]), 0), rank)) - 1;
    for (int i = 0; i < count; i++)
        *bits |= 1U << axes[i];
    return count >= 0;
}
