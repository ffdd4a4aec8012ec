/* Copying a placed graph into its preamble, core and postamble. */
#include <string.h>

#include "fit/opset.h"
#include "fit/plan.h"
#include "ops/constant.h"

typedef struct cutter {
    const tn_plan *plan;
    tn_module *module;
    tn_graph *whole; /* a copy, which is taken apart */
    tn_graph *parts[TN_PART_COUNT];
    tn_part *part_of;                    /* by node id */
    const char **handed_as;              /* by value id: its name between parts, or NULL */
    tn_value **stand_ins[TN_PART_COUNT]; /* by value id */
    tn_map names; /* of the model's inputs and outputs, and those handed on */
} cutter;

static bool reserve_name(cutter *c, const char *name)
{
    return !name || tn_map_put(&c->names, name, c);
}

static const char *fresh_name(cutter *c, const tn_value *value)
{
    const char *stem = value->name ? value->name : value->producer->type, *name = value->name;
    for (int n = value->id; !name || tn_map_get(&c->names, name); n++)
        if (!(name = tn_arena_format(&c->module->arena, "%s_%d", stem, n)))
            return NULL;
    return reserve_name(c, name) ? name : NULL;
}

/* Makes the value an output of the part that computes it. */
static const char *hand_on(cutter *c, tn_value *value)
{
    const char **name = &c->handed_as[value->id];
    if (*name)
        return *name;
    *name = fresh_name(c, value);
    tn_graph *part = c->parts[c->part_of[value->producer->id]];
    return *name && tn_graph_add_output(part, value, *name, value->declared) ? *name : NULL;
}

/* The part's own constant or input for a value from outside it. NULL when out of memory. */
static tn_value *stand_in(cutter *c, tn_part part, tn_value *value)
{
    tn_value **copy = &c->stand_ins[part][value->id];
    if (*copy)
        return *copy;
    if (!value->producer && !value->is_input)
        return *copy = tn_constant_like(c->module, value);
    const char *name = value->is_input ? value->name : hand_on(c, value);
    if (!name || !(*copy = tn_value_create(c->module, name)))
        return NULL;
    tn_set_like(&(*copy)->tensor, &value->tensor);
    (*copy)->declared = value->declared;
    (*copy)->default_value = value->default_value;
    return tn_graph_add_input(c->parts[part], *copy) ? *copy : NULL;
}

static tn_value *seen_from(cutter *c, tn_part part, tn_value *value)
{
    bool is_own = value->producer && c->part_of[value->producer->id] == part;
    return is_own ? value : stand_in(c, part, value);
}

/* A part gives each output that it computes. The postamble gives the rest: constants, inputs under
 * another name, and values that are an output for the second time. */
static bool assign_outputs(cutter *c)
{
    const tn_graph *whole = c->whole;
    for (int i = 0; i < tn_output_count(whole); i++) {
        tn_value *value = tn_output(whole, i);
        const char *name = whole->output_names[i];
        const char *earlier = value->is_input ? value->name : c->handed_as[value->id];
        if (earlier && !strcmp(earlier, name))
            continue;
        tn_part part = value->producer && !earlier ? c->part_of[value->producer->id] : TN_POSTAMBLE;
        if (value->producer && !earlier)
            c->handed_as[value->id] = name;
        tn_value *own = seen_from(c, part, value);
        if (!own || !tn_graph_add_output(c->parts[part], own, name, whole->declared_outputs[i]))
            return false;
    }
    return true;
}

static bool move_nodes(cutter *c)
{
    for (tn_node *node; (node = c->whole->first);) {
        tn_part part = c->part_of[node->id];
        tn_node_unlink(node);
        tn_node_insert(c->parts[part], node, NULL);
        for (int i = 0; i < node->input_count + node->capture_count; i++) {
            tn_value *own = node->inputs[i] ? seen_from(c, part, node->inputs[i]) : NULL;
            if (node->inputs[i] && !own)
                return false;
            tn_node_set_input(node, i, own);
        }
    }
    return true;
}

/* Folding has removed no piece, so the nodes that are left are the pieces in their order. */
static bool prepare(cutter *c)
{
    tn_arena *arena = &c->module->arena;
    const tn_plan *plan = c->plan;
    if (!(c->whole = tn_graph_clone(plan->graph)))
        return false;
    size_t value_count = tn_graph_number(c->whole);
    c->part_of = TN_NEW(arena, tn_part, c->whole->node_count);
    c->handed_as = TN_NEW(arena, const char *, value_count);
    bool is_whole = c->part_of && c->handed_as;
    for (int part = 0; part < TN_PART_COUNT && is_whole; part++) {
        c->parts[part] = tn_graph_create(c->module, tn_part_name((tn_part)part));
        c->stand_ins[part] = TN_NEW(arena, tn_value *, value_count);
        is_whole = c->parts[part] && c->stand_ins[part];
    }
    for (int i = 0; i < c->whole->input_count && is_whole; i++)
        is_whole = reserve_name(c, c->whole->inputs[i]->name);
    for (int i = 0; i < tn_output_count(c->whole) && is_whole; i++)
        is_whole = reserve_name(c, c->whole->output_names[i]);

    size_t count = 0;
    for (size_t i = 0; i < plan->main_piece_count && is_whole; i++)
        if (plan->pieces[i].node->graph)
            c->part_of[count++] = plan->pieces[i].part;
    return is_whole;
}

static tn_status finish_part(const tn_plan *plan, tn_part part, tn_graph *graph, tn_parts *out,
                             tn_error *err)
{
    if (tn_output_count(graph) == 0)
        return TN_OK;
    out->graphs[part] = graph;
    out->opsets[part] = part == TN_CORE ? plan->opset : TN_MAX(plan->opset, plan->source_opset);
    tn_status status = tn_convert_opset(graph, out->opsets[part], err);
    if (status == TN_OK)
        status = tn_fold_constants(graph, err);
    return status == TN_OK ? TN_OK : tn_wrap(err, status, "the %s", tn_part_name(part));
}

tn_status tn_plan_cut(const tn_plan *plan, tn_parts *out, tn_error *err)
{
    *out = (tn_parts){0};
    TN_TRY(tn_fold_constants(plan->graph, err));
    tn_module *module = plan->graph->module;
    cutter c = {.plan = plan, .module = module, .names = {.arena = &module->arena}};
    if (!prepare(&c) || !assign_outputs(&c))
        return tn_out_of_memory(err);
    tn_graph_clear_outputs(c.whole);
    if (!move_nodes(&c))
        return tn_out_of_memory(err);
    for (int part = 0; part < TN_PART_COUNT; part++)
        TN_TRY(finish_part(plan, (tn_part)part, c.parts[part], out, err));
    return TN_OK;
}
