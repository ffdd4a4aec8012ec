/* Rewrites that help every target, in one sweep from the inputs to the outputs. */
#include "ops/constant.h"
#include "ops/formula.h"
#include "ops/infer.h"
#include "ops/match.h"
#include "passes/canonical.h"
#include "passes/driver.h"
#include "passes/repeated_nodes.h"
#include "passes/rules.h"

static bool all_equal(const tn_value *list, int64_t wanted)
{
    int64_t values[2 * TN_MAX_RANK];
    int count = list ? tn_read_ints(&list->tensor, values, 2 * TN_MAX_RANK) : -1;
    for (int i = 0; i < count; i++)
        if (values[i] != wanted)
            return false;
    return count >= 0;
}

static bool is_one(const tn_value *value)
{
    double number;
    return tn_scalar_value(value, &number) && number == 1;
}

static bool keeps_order(const tn_node *transpose)
{
    int64_t perm[TN_MAX_RANK];
    tn_read_perm(transpose, perm);
    for (int i = 0; i < transpose->inputs[0]->tensor.rank; i++)
        if (perm[i] != i)
            return false;
    return true;
}

static bool is_interchangeable(const tn_tensor *a, const tn_tensor *b)
{
    return a->dtype == b->dtype && a->dtype != TN_UNDEFINED && a->is_sequence == b->is_sequence &&
           a->is_optional == b->is_optional;
}

/* The input that the node gives back unchanged, or NULL. */
static tn_value *unchanged_input(const tn_node *node)
{
    int index = tn_is(node, "Mul") && is_one(node->inputs[0]);
    tn_value *x = tn_input(node, index);
    if (!x || node->output_count != 1 || !is_interchangeable(&x->tensor, &node->outputs[0]->tensor))
        return NULL;
    /* A cast to the same 8-bit float may still saturate an infinity. */
    if (tn_is(node, "Identity") || (tn_is(node, "Concat") && node->input_count == 1) ||
        (tn_is(node, "Cast") && !tn_dtype_in(x->tensor.dtype, TN_TYPES_TINY_FLOAT)))
        return x;
    if (!tn_shape_same(&x->tensor, &node->outputs[0]->tensor))
        return NULL;
    bool does_nothing =
        node->op->flags & TN_OP_VIEW || tn_is(node, "Expand") || tn_is(node, "Tile") ||
        (tn_is(node, "Transpose") && keeps_order(node)) ||
        (tn_is(node, "Slice") && (!tn_input(node, 4) || all_equal(node->inputs[4], 1))) ||
        (tn_is(node, "Pad") && all_equal(tn_input(node, 1), 0)) ||
        ((tn_is(node, "Mul") || tn_is(node, "Div")) && is_one(node->inputs[!index]));
    return does_nothing ? x : NULL;
}

static void drop_no_op(tn_builder *b, const tn_node *node)
{
    tn_value *x = unchanged_input(node);
    if (x)
        tn_set_output(b, 0, x);
}

static void merge_transposes(tn_builder *b, const tn_node *node)
{
    const tn_node *inner =
        tn_is(node, "Transpose") ? tn_made_by(node->inputs[0], "Transpose") : NULL;
    if (!inner || inner->inputs[0]->tensor.rank < 0)
        return;
    int rank = inner->inputs[0]->tensor.rank;
    int64_t first[TN_MAX_RANK], second[TN_MAX_RANK], perm[TN_MAX_RANK];
    tn_read_perm(inner, first);
    tn_read_perm(node, second);
    for (int i = 0; i < rank; i++)
        perm[i] = first[second[i]];
    tn_set_output(b, 0, tn_transpose(b, inner->inputs[0], perm, rank));
}

static void merge_reshapes(tn_builder *b, const tn_node *node)
{
    if (!tn_has_trait(node, TN_RESHAPES) || !tn_has_trait(node->inputs[0]->producer, TN_RESHAPES))
        return;
    tn_value *x = node->inputs[0]->producer->inputs[0];
    const tn_tensor *out = &node->outputs[0]->tensor;
    if (tn_shape_same(&x->tensor, out))
        tn_set_output(b, 0, x);
    else if (tn_is(node, "Reshape") && tn_shape_is_known(out) && tn_count(out) > 0 &&
             tn_shape_is_known(&x->tensor))
        tn_set_output(b, 0, tn_reshape(b, x, out->dims, out->rank));
}

/* Earlier rewrites may have made more known. */
static tn_status fold_known_outputs(tn_node *node, void *merger, tn_error *err)
{
    (void)merger;
    TN_TRY(tn_infer_node(node, err));
    for (int i = 0; i < node->output_count; i++) {
        tn_value *output = node->outputs[i];
        if (output->is_constant && output->uses && tn_has_elements(output))
            TN_TRY(tn_detach_constant(node->graph->module, output, err));
    }
    if (node->op && tn_is_constant_node(node) && tn_has_elements(node->outputs[0]))
        tn_node_remove(node);
    return TN_OK;
}

static tn_status simplify_graph(tn_graph *graph, void *context, tn_error *err);

static tn_status settle(tn_node *node, void *merger, tn_error *err)
{
    TN_TRY(tn_each_subgraph(node, simplify_graph, NULL, err));
    return tn_merge_duplicate(merger, node, err);
}

static tn_status simplify_graph(tn_graph *graph, void *context, tn_error *err)
{
    (void)context;
    static const tn_rule_fn rules[] = {tn_inline_branch, drop_no_op, merge_transposes,
                                       merge_reshapes, tn_fold_scale};
    tn_arena arena = {0};
    tn_merger merger = {.nodes.arena = &arena, .constants.arena = &arena};
    tn_sweep sweep = {rules, TN_COUNT(rules), .context = &merger, .before = fold_known_outputs,
                      .after = settle};
    tn_status status = tn_run_sweep(graph, &sweep, err);
    tn_arena_free(&arena);
    return status;
}

tn_status tn_simplify(tn_graph *graph, tn_error *err)
{
    tn_remove_dead_nodes(graph);
    return simplify_graph(graph, NULL, err);
}
