/* Keeping the steps that would make a file larger if they were folded into its weights. */
#include "ops/constant.h"
#include "ops/infer.h"
#include "ops/match.h"
#include "passes/canonical.h"

static bool is_large_weight(const tn_value *value)
{
    return value && value->is_constant && !value->producer && tn_shape_is_known(&value->tensor) &&
           tn_count(&value->tensor) > TN_SMALL_CONSTANT;
}

static bool would_grow(const tn_node *node)
{
    const tn_value *weights = tn_input(node, 0);
    if (!is_large_weight(weights))
        return false;
    if (tn_is(node, "Cast"))
        return tn_element_size(&node->outputs[0]->tensor) > tn_element_size(&weights->tensor);
    return tn_is(node, "Transpose") && weights->uses->next;
}

/* Other steps on such a weight may be needed as constants, or shrink it. */
static bool only_moves(const tn_node *node)
{
    return tn_is(node, "Transpose") || tn_has_trait(node, TN_RESHAPES);
}

static bool can_stay(const tn_value *value)
{
    for (const tn_use *use = value->uses; use; use = use->next)
        if (use->node->op && tn_is_constant_node(use->node) &&
            !(only_moves(use->node) && use->index == 0 && can_stay(use->node->outputs[0])))
            return false;
    return true;
}

static void keep(tn_value *value)
{
    for (const tn_use *use = value->uses; use; use = use->next)
        if (use->node->op && tn_is_constant_node(use->node))
            keep(use->node->outputs[0]);
    value->is_constant = false;
}

void tn_keep_weights_compact(tn_graph *graph)
{
    for (const tn_node *node = graph->first; node; node = node->next)
        if (would_grow(node) && can_stay(node->outputs[0]))
            keep(node->outputs[0]);
}
