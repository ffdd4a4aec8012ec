/* Turning a graph into steps and slots. */
#include "runtime/program.h"

#include "ops/constant.h"
#include "runtime/sizes.h"

/* A subgraph reads the constants that it captures directly, so that fusion can pack them, once. */
static void share_constants(const tn_node *node, tn_graph *subgraph)
{
    for (int i = 0; i < subgraph->capture_count; i++) {
        tn_value *outer = node->inputs[node->input_count + i];
        if (outer->is_constant)
            tn_replace_uses(subgraph->inputs[subgraph->input_count + i], outer);
    }
}

static bool is_unused_capture(const tn_node *node, int capture)
{
    for (int i = 0; i < node->attr_count; i++) {
        const tn_graph *subgraph =
            node->attrs[i].kind == TN_ATTR_GRAPH ? node->attrs[i].graph : NULL;
        if (subgraph && subgraph->inputs[subgraph->input_count + capture]->uses)
            return false;
    }
    return true;
}

static tn_status build(tn_graph *graph, tn_back_end fuse, tn_program **out, tn_error *err);

static tn_status build_subprograms(tn_program *program, tn_node *node, tn_back_end fuse,
                                   tn_error *err)
{
    tn_arena *arena = &program->graph->module->arena;
    for (int i = 0; i < node->attr_count; i++) {
        if (node->attrs[i].kind != TN_ATTR_GRAPH)
            continue;
        tn_program **list = tn_arena_grow(arena, program->subprograms,
                                          (size_t)program->subprogram_count, sizeof(tn_program *));
        if (!list)
            return tn_out_of_memory(err);
        program->subprograms = list;
        share_constants(node, node->attrs[i].graph);
        TN_TRY(build(node->attrs[i].graph, fuse, &list[program->subprogram_count++], err));
    }
    for (int i = 0; i < node->capture_count; i++)
        if (is_unused_capture(node, i))
            tn_node_set_input(node, node->input_count + i, NULL);
    return TN_OK;
}

static const int *list_slots(tn_program *program, tn_value *const *values, int count)
{
    int *slots = TN_NEW(&program->graph->module->arena, int, count);
    for (int i = 0; slots && i < count; i++) {
        slots[i] = values[i] ? values[i]->id : TN_NO_SLOT;
        if (values[i] && !program->slots[slots[i]].value)
            program->slots[slots[i]] = (tn_slot){values[i], slots[i], TN_NO_SLOT, TN_NO_SLOT};
    }
    return slots;
}

static void note_uses(tn_program *program, const int *slots, int count, int step)
{
    for (int i = 0; i < count; i++)
        if (slots[i] != TN_NO_SLOT)
            program->slots[program->slots[slots[i]].root].last_step = step;
}

static tn_status add_step(tn_program *program, int index, tn_error *err)
{
    TN_TRY(tn_stop_check(program->graph->module->limits.stop, err));
    tn_program_step *step = &program->steps[index];
    const tn_node *node = step->node;
    if (!node->op || !node->op->run)
        return tn_fail(err, TN_UNSUPPORTED, "%s has no kernel", tn_node_label(node).text);
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i]->tensor.dtype == TN_UNDEFINED)
            return tn_fail(err, TN_UNSUPPORTED,
                           "%s: the type of output %d is unknown; declare it in the model, or give "
                           "the custom operator a shape function",
                           tn_node_label(node).text, i);
    step->input_count = node->input_count + node->capture_count;
    step->inputs = list_slots(program, node->inputs, step->input_count);
    step->outputs = list_slots(program, node->outputs, node->output_count);
    step->first_freed = TN_NO_SLOT;
    if (!step->inputs || !step->outputs)
        return tn_out_of_memory(err);
    if (node->op->flags & TN_OP_VIEW)
        program->slots[step->outputs[0]].root = program->slots[step->inputs[0]].root;
    note_uses(program, step->inputs, step->input_count, index);
    note_uses(program, step->outputs, node->output_count, index);
    return TN_OK;
}

static tn_status materialize(tn_value *value, void *module, tn_error *err)
{
    return tn_materialize(module, value, err);
}

static tn_status lay_out(tn_program *program, tn_graph *graph, tn_error *err)
{
    TN_TRY(tn_each_constant(graph, materialize, graph->module, err));
    program->slot_count = (int)tn_graph_number(graph);
    program->slots = TN_NEW(&graph->module->arena, tn_slot, program->slot_count);
    if (!program->slots || !list_slots(program, graph->inputs, program->input_count))
        return tn_out_of_memory(err);
    for (int i = 0; i < program->step_count; i++)
        TN_TRY(add_step(program, i, err));
    program->outputs = list_slots(program, graph->result->inputs, tn_output_count(graph));
    if (!program->outputs)
        return tn_out_of_memory(err);
    note_uses(program, program->outputs, tn_output_count(graph), program->step_count);

    for (int i = 0; i < program->slot_count; i++) {
        tn_slot *slot = &program->slots[i];
        if (slot->root == i && slot->value->producer && slot->last_step < program->step_count) {
            slot->next_freed = program->steps[slot->last_step].first_freed;
            program->steps[slot->last_step].first_freed = i;
        }
    }
    return TN_OK;
}

static tn_status build(tn_graph *graph, tn_back_end fuse, tn_program **out, tn_error *err)
{
    if (fuse)
        TN_TRY(fuse(graph, err));
    TN_TRY(tn_fold_constants(graph, err));
    tn_program *program = TN_NEW(&graph->module->arena, tn_program, 1);
    tn_program_step *steps = TN_NEW(&graph->module->arena, tn_program_step, graph->node_count);
    if (!program || !steps)
        return tn_out_of_memory(err);
    *program = (tn_program){
        .graph = graph, .steps = steps, .input_count = graph->input_count + graph->capture_count};
    for (tn_node *node = graph->first; node; node = node->next) {
        steps[program->step_count++] =
            (tn_program_step){.node = node, .first_subprogram = program->subprogram_count};
        TN_TRY(build_subprograms(program, node, fuse, err));
        tn_status status =
            node->op && node->op->prepare ? node->op->prepare(node, &node->state, err) : TN_OK;
        if (status != TN_OK)
            return tn_wrap(err, status, "%s", tn_node_label(node).text);
    }
    *out = program;
    return lay_out(program, graph, err);
}

tn_status tn_program_create(tn_graph *graph, tn_back_end fuse, tn_program **out, tn_error *err)
{
    if (fuse)
        TN_TRY(tn_compute_sizes_directly(graph, err));
    return build(graph, fuse, out, err);
}
