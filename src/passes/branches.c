/* An If that has only one way to go. */
#include "ops/formula.h"
#include "passes/canonical.h"
#include "passes/driver.h"
#include "passes/rules.h"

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

/* Other runtimes refuse to load a branch that is invalid, so it goes too; a run that would take it
 * fails at a Gather. */
void tn_inline_branch(tn_builder *b, const tn_node *node)
{
    if (!is_decided(node))
        return;
    int64_t condition;
    bool is_constant = tn_read_ints(&node->inputs[0]->tensor, &condition, 1) == 1;
    bool taken = is_constant ? condition != 0 : !branch_of(node, true)->fault;
    tn_graph *branch = branch_of(node, taken);
    move_before(b->before, branch);

    tn_value *index = is_constant ? NULL : count_wrong_turns(b, node, taken);
    for (int i = 0; i < node->output_count; i++) {
        tn_value *result = tn_output(branch, i);
        if (index && !result->tensor.is_sequence && !result->tensor.is_optional)
            result = tn_gather(b, tn_unsqueeze(b, result, TN_INTS(0)), index, 0);
        tn_set_output(b, i, result);
    }
    tn_graph_clear_outputs(branch);
    b->has_edited = true;
}

static tn_status inline_within(tn_node *node, void *context, tn_error *err);

static tn_status inline_in(tn_graph *graph, void *context, tn_error *err)
{
    (void)context;
    static const tn_rule_fn rule = tn_inline_branch;
    return tn_run_sweep(graph, &(tn_sweep){&rule, 1, .after = inline_within}, err);
}

static tn_status inline_within(tn_node *node, void *context, tn_error *err)
{
    return tn_each_subgraph(node, inline_in, context, err);
}

tn_status tn_inline_branches(tn_graph *graph, tn_error *err)
{
    return inline_in(graph, NULL, err);
}
