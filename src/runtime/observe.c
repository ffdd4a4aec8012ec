/* Telling an observer of each step. */
#include "base/clock.h"
#include "ops/infer.h"
#include "runtime/state.h"
#include "runtime/taps.h"

static tn_status describe_outputs(const tn_call *c, tn_arena *arena, tn_step *step, tn_error *err)
{
    const char *tapped = tn_tapped_name(c->node);
    step->output_count = tapped ? 1 : (size_t)c->out_count;
    tn_array *arrays = TN_NEW(arena, tn_array, step->output_count);
    const char **names = TN_NEW(arena, const char *, step->output_count);
    if (!arrays || !names)
        return tn_out_of_memory(err);
    for (size_t i = 0; i < step->output_count; i++) {
        names[i] = tapped ? tapped : c->node->outputs[i]->name;
        TN_TRY(tn_tensor_to_array(tapped ? c->in[0] : c->out[i], arena, &arrays[i], err));
    }
    step->outputs = arrays;
    step->output_names = names;
    return TN_OK;
}

tn_status tn_report_step(tn_executor *e, double start_ms, tn_error *err)
{
    const tn_call *c = &e->steps[e->current].call;
    const tn_node *node = c->node;
    if (e->run->reports_taps_only && !tn_tapped_name(node))
        return TN_OK;
    const tn_origin *origin = node->origin;
    tn_step step = {
        .name = origin && origin->name && origin->name[0] ? origin->name : node->name,
        .op = tn_tapped_name(node) && origin ? origin->type : node->type,
        .part = e->run->part,
        .start_ms = start_ms - e->run->start_ms,
        .time_ms = tn_now_ms() - start_ms,
        .operations = tn_call_cost(c),
    };
    tn_arena arena = {0};
    tn_status status = describe_outputs(c, &arena, &step, err);
    if (status == TN_OK && !e->run->on_step(e->run->step_context, &step))
        status = tn_fail(err, TN_CANCELLED, "the observer cancelled the run");
    tn_arena_free(&arena);
    return status;
}
