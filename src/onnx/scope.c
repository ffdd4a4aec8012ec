/* Looking up names while reading, and capturing the outer values that subgraphs use. */
#include "onnx/scope.h"

tn_status tn_reader_spend(tn_reader *r, uint64_t amount)
{
    const tn_limits *limits = &r->module->limits;
    r->work_done += amount;
    TN_TRY(tn_stop_check(limits->stop, r->err));
    TN_TRY(tn_limit_check(r->work_done, limits->max_nodes, "nodes", "max-nodes", r->err));
    /* Only inlining can make a graph much larger than its file. */
    size_t held = r->depth > 0 ? r->module->arena.held + r->scratch->held : 0;
    return tn_limit_check(held, limits->max_memory, "bytes of memory for the graph", "max-memory",
                          r->err);
}

tn_status tn_reader_descend(tn_reader *r)
{
    TN_TRY(tn_limit_check(r->depth + 1, r->module->limits.max_depth,
                          "levels of nested subgraphs and functions", "max-depth", r->err));
    r->depth++;
    return TN_OK;
}

tn_binding *tn_scope_own(const tn_scope *scope, tn_string name)
{
    return name.length > 0 ? tn_map_find(&scope->names, name.bytes, name.length) : NULL;
}

tn_binding *tn_scope_find(const tn_scope *scope, tn_string name)
{
    tn_binding *binding = NULL;
    for (; scope && !binding; scope = scope->outer)
        binding = tn_scope_own(scope, name);
    return binding;
}

tn_status tn_scope_define(tn_reader *r, tn_scope *scope, tn_string name, tn_binding binding)
{
    if (name.length == 0)
        return tn_fail(r->err, TN_INVALID_MODEL, "an input or an initializer has no name");
    if (tn_scope_own(scope, name))
        return tn_fail(r->err, TN_INVALID_MODEL,
                       "'%.*s' is defined twice, but each tensor needs a name of its own",
                       TN_SHOWN(name));
    tn_binding *kept = tn_arena_copy(r->scratch, &binding, sizeof binding);
    if (!kept || !tn_map_store(&scope->names, name.bytes, name.length, kept))
        return tn_out_of_memory(r->err);
    return TN_OK;
}

tn_status tn_match_captures(tn_reader *r, tn_graph *graph, const tn_node *owner)
{
    while (graph->capture_count < owner->capture_count) {
        TN_TRY(tn_reader_spend(r, 1));
        const tn_value *outer = owner->inputs[owner->input_count + graph->capture_count];
        tn_value *inner = tn_value_create(r->module, outer->name);
        if (!inner || !tn_graph_add_capture(graph, inner))
            return tn_out_of_memory(r->err);
        inner->declared = outer->declared;
    }
    return TN_OK;
}

static tn_status capture(tn_reader *r, tn_frame *frame, tn_value *outer, tn_value **out)
{
    uintptr_t key = (uintptr_t)outer;
    int *position = tn_map_find(frame->captured, &key, sizeof key);
    if (!position) {
        position = tn_arena_copy(r->scratch, &frame->owner->capture_count, sizeof *position);
        if (!position || !tn_map_store(frame->captured, &key, sizeof key, position) ||
            !tn_node_add_capture(r->module, frame->owner, outer))
            return tn_out_of_memory(r->err);
    }
    TN_TRY(tn_match_captures(r, frame->graph, frame->owner));
    *out = frame->graph->inputs[frame->graph->input_count + *position];
    return TN_OK;
}

tn_status tn_frame_read(tn_reader *r, tn_frame *frame, const tn_binding *binding, tn_value **out)
{
    *out = binding->value;
    if (!binding->value || frame == binding->frame)
        return TN_OK;
    tn_value *outer;
    TN_TRY(tn_frame_read(r, frame->outer, binding, &outer));
    return capture(r, frame, outer, out);
}

tn_status tn_scope_read(tn_reader *r, const tn_scope *scope, tn_string name, tn_value **out)
{
    *out = NULL;
    if (name.length == 0)
        return TN_OK;
    const tn_binding *binding = tn_scope_find(scope, name);
    if (!binding)
        return tn_fail(r->err, TN_INVALID_MODEL,
                       "'%.*s' is not defined: no node, input or initializer has that name",
                       TN_SHOWN(name));
    return tn_frame_read(r, scope->frame, binding, out);
}
