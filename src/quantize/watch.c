/* Running a copy of a graph on samples, with functions that see its tensors and may change them. */
#include "quantize/watch.h"

#include "quantize/roles.h"

/* A kernel is skipped if its outputs are empty, so this one has an element. */
static tn_status infer_token(tn_call *c)
{
    *c->out[0] = (tn_tensor){.dtype = TN_BOOL};
    return TN_OK;
}

static tn_status run_watcher(tn_call *c)
{
    tn_watcher *watcher = (tn_watcher *)c->node->state;
    watcher->see(watcher, c->in[0], NULL);
    *(bool *)c->out[0]->data = false;
    return TN_OK;
}

static tn_status infer_filtered(tn_call *c)
{
    tn_set_like(c->out[0], c->in[0]);
    return TN_OK;
}

static tn_status run_filter(tn_call *c)
{
    tn_watcher *watcher = (tn_watcher *)c->node->state;
    watcher->see(watcher, c->in[0], c->out[0]->data);
    return TN_OK;
}

static const tn_op watch = {"tenon", "Watch", .flags = TN_OP_IMPURE | TN_OP_ANY_TYPE,
                            .infer = infer_token, .run = run_watcher};
static const tn_op filter = {"tenon", "Filter", .flags = TN_OP_IMPURE | TN_OP_ANY_TYPE,
                             .infer = infer_filtered, .run = run_filter};

static tn_status attach(tn_graph *graph, const tn_op *op, tn_value *x, tn_watcher *watcher,
                        tn_value **out, tn_error *err)
{
    tn_builder b;
    tn_build_after(&b, graph, x, err);
    tn_node *node = tn_emit_internal(&b, op, watcher, TN_IN(x), TN_NO_ATTRS, out, 1);
    if (node)
        node->is_watcher = true;
    return b.status;
}

tn_status tn_watch(tn_graph *graph, tn_value *x, tn_watcher *watcher, tn_error *err)
{
    tn_value *token;
    return attach(graph, &watch, x, watcher, &token, err);
}

tn_status tn_filter(tn_graph *graph, tn_value *x, tn_watcher *watcher, tn_value **out,
                    tn_error *err)
{
    return attach(graph, &filter, x, watcher, out, err);
}

void tn_remove_watchers(tn_graph *graph)
{
    for (tn_node *node = graph->first, *next; node; node = next) {
        next = node->next;
        if (node->op == &watch)
            tn_node_remove(node);
    }
}

tn_status tn_make_twin(tn_graph *graph, tn_twin *out, tn_error *err)
{
    tn_arena *arena = &graph->module->arena;
    tn_graph *copy = tn_graph_clone(graph);
    *out = (tn_twin){copy, TN_NEW(arena, tn_node *, graph->node_count),
                     TN_NEW(arena, tn_value *, tn_graph_number(graph))};
    if (!copy || !out->nodes || !out->values)
        return tn_out_of_memory(err);
    for (int i = 0; i < graph->input_count; i++)
        out->values[graph->inputs[i]->id] = copy->inputs[i];
    for (tn_node *node = graph->first, *twin = copy->first; node;
         node = node->next, twin = twin->next) {
        out->nodes[node->id] = twin;
        for (int i = 0; i < node->output_count; i++)
            out->values[node->outputs[i]->id] = twin->outputs[i];
    }
    return TN_OK;
}

tn_status tn_open_fed(const tn_feeder *feeder, tn_graph *copy, tn_sample_run *run, tn_error *err)
{
    tn_graph *parts[] = {feeder->preamble ? tn_graph_clone(feeder->preamble) : NULL, copy};
    if (!copy || (feeder->preamble && !parts[0]))
        return tn_out_of_memory(err);
    return tn_sample_run_open(run, feeder->whole, parts, TN_COUNT(parts), err);
}

tn_status tn_feed_sample(const tn_feeder *feeder, tn_sample_run *run, const tn_sample_set *set,
                         size_t i, tn_error *err)
{
    size_t place = tn_sample_place(set, i);
    TN_TRY(tn_sample_run_fetch(run, set->first + place, NULL, err));
    TN_TRY(tn_sample_run_execute(run, run, place, err));
    if (feeder->seen && !tn_remember_sample(feeder->seen, run->inputs, run->model->input_count))
        return tn_out_of_memory(err);
    return TN_OK;
}
