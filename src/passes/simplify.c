/* Rewrites that help every target, in one sweep from the inputs to the outputs. */
#include <string.h>

#include "fit/for_cpu.h"
#include "ops/constant.h"
#include "ops/formula.h"
#include "ops/infer.h"
#include "ops/match.h"
#include "passes/fold_scale.h"
#include "passes/repeated_nodes.h"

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
    int perm[TN_MAX_RANK];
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
    int first[TN_MAX_RANK], second[TN_MAX_RANK];
    int64_t perm[TN_MAX_RANK];
    tn_read_perm(inner, first);
    tn_read_perm(node, second);
    for (int i = 0; i < rank; i++)
        perm[i] = first[second[i]];
    tn_set_output(b, 0, tn_transpose(b, inner->inputs[0], perm, rank));
}

static bool only_reshapes(const tn_node *node)
{
    return tn_is(node, "Reshape") || tn_is(node, "Flatten") || tn_is(node, "Squeeze") ||
           tn_is(node, "Unsqueeze");
}

static void merge_reshapes(tn_builder *b, const tn_node *node)
{
    if (!only_reshapes(node) || !only_reshapes(node->inputs[0]->producer))
        return;
    tn_value *x = node->inputs[0]->producer->inputs[0];
    const tn_tensor *out = &node->outputs[0]->tensor;
    if (tn_shape_same(&x->tensor, out))
        tn_set_output(b, 0, x);
    else if (tn_is(node, "Reshape") && tn_shape_is_known(out) && tn_count(out) > 0 &&
             tn_shape_is_known(&x->tensor))
        tn_set_output(b, 0, tn_reshape(b, x, out->dims, out->rank));
}

/* ---- An If that has only one way to go ---- */

static tn_graph *branch_of(const tn_node *node, bool condition)
{
    return tn_attr_graph(node, condition ? "then_branch" : "else_branch");
}

static bool is_decided(const tn_node *node)
{
    int64_t condition;
    return tn_is(node, "If") && (tn_read_ints(&node->inputs[0]->tensor, &condition, 1) == 1 ||
                                 branch_of(node, true)->fault || branch_of(node, false)->fault);
}

static void move_before(tn_node *node, tn_graph *branch)
{
    for (int i = 0; i < branch->capture_count; i++)
        tn_replace_uses(branch->inputs[i], node->inputs[node->input_count + i]);
    while (branch->first) {
        tn_node *moved = branch->first;
        tn_node_unlink(moved);
        tn_node_insert(node->graph, moved, node);
        /* A branch's names may be those of other tensors out here. */
        for (int i = 0; i < moved->output_count; i++)
            moved->outputs[i]->name = NULL;
    }
}

/* 0 if the condition is as wanted, else 1. Nodes made from here on carry the other branch's fault
 * as their name, for whichever runtime has to report it. */
static tn_value *count_wrong_turns(tn_builder *b, const tn_node *node, bool wanted)
{
    tn_origin *origin = tn_builder_allocate(b, 1, sizeof *origin);
    if (origin && node->origin) {
        *origin = *node->origin;
        origin->name = branch_of(node, !wanted)->fault;
        b->origin = origin;
    }
    tn_value *condition = tn_reshape(b, node->inputs[0], NULL, 0);
    return tn_cast(b, wanted ? tn_unary(b, "Not", condition) : condition, TN_INT64);
}

/* Replaces the If by its branch, and sets `*next` to the first of that. Other runtimes refuse to
 * load a branch that is invalid, so it goes too; a run that would take it fails at a Gather. */
static tn_status inline_branch(tn_node *node, tn_node **next, tn_error *err)
{
    int64_t condition;
    bool is_constant = tn_read_ints(&node->inputs[0]->tensor, &condition, 1) == 1;
    bool taken = is_constant ? condition != 0 : !branch_of(node, true)->fault;
    tn_graph *branch = branch_of(node, taken);
    *next = branch->first ? branch->first : node->next;
    move_before(node, branch);

    tn_builder b;
    tn_builder_begin(&b, node, err);
    tn_value *index = is_constant ? NULL : count_wrong_turns(&b, node, taken);
    for (int i = 0; i < node->output_count; i++) {
        tn_value *result = tn_output(branch, i);
        if (index && !result->tensor.is_sequence && !result->tensor.is_optional)
            result = tn_gather(&b, tn_unsqueeze(&b, result, TN_INTS(0)), index, 0);
        tn_set_output(&b, i, result);
    }
    tn_graph_clear_outputs(branch);
    return tn_builder_commit(&b);
}

/* Applies the first rewrite that fits, and sets `*next` to the node that the sweep goes on with. */
static tn_status rewrite(tn_node *node, tn_node **next, tn_error *err)
{
    static const tn_rule_fn rules[] = {drop_no_op, merge_transposes, merge_reshapes, tn_fold_scale};
    if (is_decided(node))
        return inline_branch(node, next, err);
    for (size_t i = 0; i < TN_COUNT(rules); i++) {
        tn_builder b;
        tn_builder_begin(&b, node, err);
        rules[i](&b, node);
        if (!tn_builder_is_complete(&b)) {
            tn_builder_discard(&b);
            if (tn_is_fatal(b.status))
                return b.status;
            continue;
        }
        tn_value *inputs[] = {tn_input(node, 0), tn_input(node, 1)};
        *next = tn_builder_first(&b) == node ? node->next : tn_builder_first(&b);
        TN_TRY(tn_builder_commit(&b));
        tn_remove_if_dead(inputs[0]);
        tn_remove_if_dead(inputs[1]);
        break;
    }
    return TN_OK;
}

static tn_status simplify_graph(tn_graph *graph, void *context, tn_error *err);

static tn_status simplify_node(tn_merger *merger, tn_node *node, tn_node **next, tn_error *err)
{
    /* Earlier rewrites may have made more known. */
    TN_TRY(tn_infer_node(node, err));
    for (int i = 0; i < node->output_count; i++) {
        tn_value *output = node->outputs[i];
        if (output->is_constant && output->uses && tn_has_elements(output))
            TN_TRY(tn_detach_constant(node->graph->module, output, err));
    }
    if (!node->op || (tn_is_constant_node(node) && tn_has_elements(node->outputs[0])))
        return TN_OK;
    TN_TRY(rewrite(node, next, err));
    if (!node->graph)
        return TN_OK;
    TN_TRY(tn_each_subgraph(node, simplify_graph, NULL, err));
    return tn_merge_duplicate(merger, node, err);
}

static tn_status simplify_graph(tn_graph *graph, void *context, tn_error *err)
{
    (void)context;
    tn_arena arena = {0};
    tn_merger merger = {.nodes.arena = &arena, .constants.arena = &arena};
    tn_status status = TN_OK;
    for (tn_node *node = graph->first, *next; node && status == TN_OK; node = next) {
        next = node->next;
        status = simplify_node(&merger, node, &next, err);
        if (status != TN_OK)
            tn_error_prefix(err, "%s", tn_node_label(node).text);
    }
    tn_arena_free(&arena);
    return status;
}

tn_status tn_simplify(tn_graph *graph, tn_error *err)
{
    tn_error unread;
    tn_remove_dead_nodes(graph);
    TN_TRY(simplify_graph(graph, NULL, err ? err : &unread));
    tn_remove_dead_nodes(graph);
    return TN_OK;
}

static tn_status inline_in_graph(tn_graph *graph, void *context, tn_error *err)
{
    for (tn_node *node = graph->first; node;) {
        if (is_decided(node)) {
            TN_TRY(inline_branch(node, &node, err));
        } else {
            TN_TRY(tn_each_subgraph(node, inline_in_graph, context, err));
            node = node->next;
        }
    }
    return TN_OK;
}

tn_status tn_inline_branches(tn_graph *graph, tn_error *err)
{
    TN_TRY(inline_in_graph(graph, NULL, err));
    tn_remove_dead_nodes(graph);
    return TN_OK;
}
