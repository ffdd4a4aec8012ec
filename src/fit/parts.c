/* Copying a placed graph into the parts that run in turn. */
#include <string.h>

#include "fit/opset.h"
#include "fit/planning.h"
#include "ops/constant.h"

typedef struct cutter {
    const tn_plan *plan;
    tn_module *module;
    tn_graph *whole; /* a copy, which is taken apart */
    tn_cut_part *parts;
    int part_count;
    int *part_of;           /* by node id */
    const char **handed_as; /* by value id: its name between parts, or NULL */
    tn_map stand_ins;       /* by part and value id */
    tn_map names;           /* of the model's inputs and outputs, and those handed on */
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
    tn_graph *part = c->parts[c->part_of[value->producer->id]].graph;
    return *name && tn_graph_add_output(part, value, *name, value->declared) ? *name : NULL;
}

static tn_value *add_input_for(cutter *c, int part, tn_value *value)
{
    const char *name = value->is_input ? value->name : hand_on(c, value);
    tn_value *input = name ? tn_value_create(c->module, name) : NULL;
    if (!input)
        return NULL;
    tn_set_like(&input->tensor, &value->tensor);
    input->declared = value->declared;
    input->default_value = value->default_value;
    return tn_graph_add_input(c->parts[part].graph, input) ? input : NULL;
}

/* The part's own constant or input for a value from outside it. NULL when out of memory. */
static tn_value *stand_in(cutter *c, int part, tn_value *value)
{
    int key[] = {part, value->id};
    tn_value *copy = tn_map_find(&c->stand_ins, key, sizeof key);
    if (copy)
        return copy;
    copy = value->producer || value->is_input ? add_input_for(c, part, value)
                                              : tn_constant_like(c->module, value);
    return copy && tn_map_store(&c->stand_ins, key, sizeof key, copy) ? copy : NULL;
}

static tn_value *seen_from(cutter *c, int part, tn_value *value)
{
    bool is_own = value->producer && c->part_of[value->producer->id] == part;
    return is_own ? value : stand_in(c, part, value);
}

/* A part gives each output that it computes. The last part gives the rest: constants, inputs under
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
        int part =
            value->producer && !earlier ? c->part_of[value->producer->id] : c->part_count - 1;
        if (value->producer && !earlier)
            c->handed_as[value->id] = name;
        tn_value *own = seen_from(c, part, value);
        if (!own ||
            !tn_graph_add_output(c->parts[part].graph, own, name, whole->declared_outputs[i]))
            return false;
    }
    return true;
}

static bool move_nodes(cutter *c)
{
    for (tn_node *node; (node = c->whole->first);) {
        int part = c->part_of[node->id];
        tn_node_unlink(node);
        tn_node_insert(c->parts[part].graph, node, NULL);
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
    c->part_of = TN_NEW(arena, int, c->whole->node_count);
    c->handed_as = TN_NEW(arena, const char *, value_count);
    c->parts = TN_NEW(arena, tn_cut_part, c->part_count);
    bool is_whole = c->part_of && c->handed_as && c->parts;
    for (int i = 0; i < c->part_count && is_whole; i++) {
        tn_cut_part *part = &c->parts[i];
        part->name = plan->request.target->fallback == TN_FALLBACK_SPLIT
                         ? tn_part_name((tn_part)i)
                         : tn_arena_format(arena, "%s_%d", i % 2 ? "core" : "host", i / 2 + 1);
        is_whole = part->name && (part->graph = tn_graph_create(c->module, part->name));
    }
    for (size_t i = 0; i < plan->piece_count && is_whole; i++)
        c->parts[plan->pieces[i].stage].cost += plan->pieces[i].cost;
    for (int i = 0; i < c->whole->input_count && is_whole; i++)
        is_whole = reserve_name(c, c->whole->inputs[i]->name);
    for (int i = 0; i < tn_output_count(c->whole) && is_whole; i++)
        is_whole = reserve_name(c, c->whole->output_names[i]);

    size_t count = 0;
    for (size_t i = 0; i < plan->main_piece_count && is_whole; i++)
        if (plan->pieces[i].node->graph)
            c->part_of[count++] = plan->pieces[i].stage;
    return is_whole;
}

static tn_status finish_part(const tn_plan *plan, tn_cut_part *part, bool is_core, tn_error *err)
{
    if (tn_output_count(part->graph) == 0) {
        part->graph = NULL;
        return TN_OK;
    }
    bool keeps_opset = !is_core && plan->request.target->fallback == TN_FALLBACK_SPLIT &&
                       !plan->request.target->host;
    part->opset = keeps_opset ? TN_MAX(plan->opset, plan->source_opset) : plan->opset;
    tn_status status = tn_convert_opset(part->graph, part->opset, err);
    if (status == TN_OK)
        status = tn_fold_constants(part->graph, err);
    return status == TN_OK ? TN_OK : tn_wrap(err, status, "the %s", part->name);
}

static tn_status check_crossings(const tn_plan *plan, tn_error *err)
{
    for (size_t i = 0; i < plan->main_piece_count; i++) {
        const tn_node *node = plan->pieces[i].node;
        for (int k = 0; k < node->input_count + node->capture_count; k++) {
            const tn_piece *producer = tn_producer_of(plan, node, k);
            if (producer && producer->stage != plan->pieces[i].stage &&
                !tn_can_cross(node->inputs[k]))
                return tn_fail(err, TN_UNSUPPORTED,
                               "%s reads from another part what is no tensor of a known type and "
                               "rank; use `tenon convert`, which keeps the model in one file",
                               tn_node_label(node).text);
        }
    }
    return TN_OK;
}

tn_status tn_plan_cut(const tn_plan *plan, tn_cut_part **out, int *count, tn_error *err)
{
    TN_TRY(check_crossings(plan, err));
    TN_TRY(tn_fold_constants(plan->graph, err));
    tn_module *module = plan->graph->module;
    cutter c = {.plan = plan,
                .module = module,
                .part_count = 2 * TN_MAX(plan->partition_count, 1) + 1,
                .stand_ins = {.arena = &module->arena},
                .names = {.arena = &module->arena}};
    if (!prepare(&c) || !assign_outputs(&c))
        return tn_out_of_memory(err);
    tn_graph_clear_outputs(c.whole);
    if (!move_nodes(&c))
        return tn_out_of_memory(err);
    for (int i = 0; i < c.part_count; i++)
        TN_TRY(finish_part(plan, &c.parts[i], i % 2, err));
    *out = c.parts;
    *count = c.part_count;
    return TN_OK;
}
