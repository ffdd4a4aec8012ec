/* Reading patterns out of a graph. */
#include "ops/match.h"

#include <math.h>

#include "ops/constant.h"

/* Every reader of a value may ask about the others, which must not take quadratic time. */
#define MOST_USES_SEEN 64

bool tn_is_float32(const tn_value *value, int rank)
{
    return value && value->tensor.dtype == TN_FLOAT32 && value->tensor.rank >= rank &&
           !value->tensor.is_sequence && !value->tensor.is_optional;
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
    bool commutes = tn_is(node, "Add") || tn_is(node, "Mul");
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
    const tn_node *node = value ? value->producer : NULL;
    bool reshapes = tn_is(node, "Reshape") || tn_is(node, "Squeeze") || tn_is(node, "Unsqueeze");
    return reshapes ? node->inputs[0] : NULL;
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

void tn_read_perm(const tn_node *node, int *perm)
{
    size_t count;
    const int64_t *given = tn_attr_ints(node, "perm", &count);
    int rank = TN_MAX(node->inputs[0]->tensor.rank, node->outputs[0]->tensor.rank);
    for (int i = 0; i < rank; i++)
        perm[i] = (size_t)i < count ? (int)(given[i] + rank) % rank : rank - 1 - i;
}
