/* Taking out of a Loop what is the same in every turn. */
#include <string.h>

#include "ops/formula.h"
#include "ops/infer.h"
#include "passes/canonical.h"
#include "passes/driver.h"

enum { FIRST_CARRIED_INPUT = 2, FIRST_CARRIED_OUTPUT = 1 };

static bool never_changes(const tn_graph *body, int carried)
{
    const tn_value *input = body->inputs[FIRST_CARRIED_INPUT + carried];
    return tn_output(body, FIRST_CARRIED_OUTPUT + carried) == input && !input->tensor.is_optional;
}

static void drop_output(tn_builder *b, tn_graph *body, int dropped)
{
    tn_graph old = *body;
    int count = tn_output_count(body);
    tn_value **values = tn_builder_allocate(b, (size_t)count, sizeof(tn_value *));
    const char **names = tn_builder_allocate(b, (size_t)count, sizeof *names);
    if (b->status != TN_OK)
        return;
    memcpy(values, body->result->inputs, (size_t)count * sizeof(tn_value *));
    memcpy(names, old.output_names, (size_t)count * sizeof *names);
    tn_graph_clear_outputs(body);
    for (int i = 0; i < count; i++)
        if (i != dropped && !tn_graph_add_output(body, values[i], names[i], NULL))
            b->status = tn_out_of_memory(b->err);
}

static void move_to_end(tn_value **list, int count, int index)
{
    tn_value *moved = list[index];
    memmove(list + index, list + index + 1, (size_t)(count - index - 1) * sizeof(tn_value *));
    list[count - 1] = moved;
}

/* A value that is carried unchanged becomes a capture, so that weights are constants inside. */
static void capture_unchanging(tn_builder *b, const tn_node *loop)
{
    tn_graph *body = tn_is(loop, "Loop") ? tn_attr_graph(loop, "body") : NULL;
    int carried = body && loop->output_count > 1 ? loop->input_count - FIRST_CARRIED_INPUT : 0;
    int found = 0, count = loop->input_count + loop->capture_count, kept = loop->input_count - 1;
    while (found < carried && !never_changes(body, found))
        found++;
    if (found >= carried)
        return;
    tn_value **inputs = tn_builder_allocate(b, (size_t)count, sizeof(tn_value *));
    tn_value **outputs = tn_builder_allocate(b, (size_t)loop->output_count, sizeof(tn_value *));
    b->has_edited = true;
    drop_output(b, body, FIRST_CARRIED_OUTPUT + found);
    if (b->status != TN_OK)
        return;
    memcpy(inputs, loop->inputs, (size_t)count * sizeof(tn_value *));
    move_to_end(inputs, count, FIRST_CARRIED_INPUT + found);
    move_to_end(body->inputs, count, FIRST_CARRIED_INPUT + found);
    body->inputs[count - 1]->declared = NULL;
    body->input_count--;
    body->capture_count++;
    body->retries = 0;
    body->weakened = NULL;
    tn_emit_control(b, "Loop", (tn_inputs){inputs, kept}, (tn_inputs){inputs + kept, count - kept},
                    tn_attrs_of(loop), outputs, loop->output_count - 1);
    for (int i = 0; i < loop->output_count; i++)
        tn_set_output(b, i, i == found ? inputs[count - 1] : outputs[i - (i > found)]);
}

/* What a value of the body is outside the loop; NULL if it is made inside. */
static tn_value *outside(const tn_node *loop, const tn_graph *body, tn_value *value)
{
    for (int i = 0; i < body->capture_count; i++)
        if (body->inputs[body->input_count + i] == value)
            return loop->inputs[loop->input_count + i];
    return NULL;
}

/* Each turn's slice of a sequence, times weights, is a slice of one product for all turns. */
static tn_status hoist_product(tn_node *loop, tn_graph *body, tn_node *product, tn_error *err)
{
    tn_node *gather = tn_is(product, "MatMul") ? tn_made_by(product->inputs[0], "Gather") : NULL;
    if (!gather || tn_attr_int(gather, "axis") != 0 || !gather->inputs[1]->is_input)
        return TN_OK;
    tn_value *sequence = outside(loop, body, gather->inputs[0]);
    tn_value *weights = outside(loop, body, product->inputs[1]);
    if (!sequence || sequence->is_constant || sequence->tensor.rank < 2 || !weights ||
        !weights->is_constant || weights->tensor.rank != 2)
        return TN_OK;

    tn_builder b;
    tn_builder_begin(&b, loop, err);
    b.origin = product->origin;
    tn_value *all = tn_binary(&b, "MatMul", sequence, weights);
    TN_TRY(b.status);
    tn_value *captured = tn_value_create(b.module, NULL);
    if (!captured || !tn_node_add_capture(b.module, loop, all) ||
        !tn_graph_add_capture(body, captured))
        return tn_out_of_memory(err);
    tn_share_captures(loop, body);
    tn_builder_begin(&b, product, err);
    tn_set_output(&b, 0, tn_gather(&b, captured, gather->inputs[1], 0));
    return tn_builder_commit(&b);
}

static tn_status hoist_in(tn_graph *graph, void *context, tn_error *err)
{
    TN_TRY(tn_run_sweep(graph, TN_RULES(capture_unchanging), err));
    for (tn_node *loop = graph->first; loop; loop = loop->next) {
        tn_graph *body = tn_is(loop, "Loop") ? tn_attr_graph(loop, "body") : NULL;
        for (tn_node *node = body ? body->first : NULL, *next; node; node = next) {
            next = node->next;
            TN_TRY(hoist_product(loop, body, node, err));
        }
        TN_TRY(tn_each_subgraph(loop, hoist_in, context, err));
    }
    return TN_OK;
}

tn_status tn_hoist_from_loops(tn_graph *graph, tn_error *err)
{
    return hoist_in(graph, NULL, err);
}
