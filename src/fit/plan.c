/* Fitting a model to a target and placing its nodes. */
#include "fit/plan.h"

#include <string.h>

#include "fit/lower_mlx.h"
#include "fit/opset.h"
#include "fit/planning.h"
#include "passes/canonical.h"
#include "passes/verify.h"

#define NEGLIGIBLE_SHARE 0.02

const char *tn_part_name(tn_part part)
{
    static const char *const names[] = {"preamble", "core", "postamble"};
    return names[part];
}

tn_status tn_plan_request_for(const tn_target *target, const tn_options *options,
                              tn_plan_request *out, tn_error *err)
{
    *out = (tn_plan_request){.target = target};
    int64_t opset = 0;
    TN_TRY(tn_option_int(options, "opset", TN_OLDEST_WRITTEN_OPSET, TN_NEWEST_OPSET, &opset, err));
    TN_TRY(tn_option_bool(options, "allow-approximate", &out->allow_approximate, err));
    TN_TRY(tn_option_bool(options, "calibrate", &out->will_quantize, err));
    out->opset = (int)opset;
    return opset ? tn_target_check_opset(out->target, out->opset, err) : TN_OK;
}

bool tn_has_open_inputs(const tn_graph *graph)
{
    for (int i = 0; i < graph->input_count; i++)
        if (!tn_shape_is_known(&graph->inputs[i]->tensor))
            return true;
    return false;
}

static bool needs_lowering(const tn_graph *graph)
{
    for (const tn_node *node = graph->first; node; node = node->next)
        if (!strcmp(node->domain, "mlx"))
            return true;
    return false;
}

static int fitting_opset(const tn_plan *plan)
{
    const tn_target *target = plan->request.target;
    if (plan->request.opset)
        return plan->request.opset;
    int nearest = TN_MIN(TN_MAX(plan->source_opset, target->first_opset), target->last_opset);
    return tn_opset_within_ir(plan, target->default_opset ? target->default_opset : nearest);
}

/* Graph IR has no opset of its own, so "as written" means as `convert` would write it. */
static tn_status take_as_written(tn_plan *plan, tn_error *err)
{
    int written = tn_module_opset(plan->graph->module, "");
    if (needs_lowering(plan->graph)) {
        TN_TRY(tn_mlx_lower(plan->graph, err));
        tn_status status = tn_convert_opset(plan->graph, plan->opset, err);
        if (status != TN_OK && status != TN_UNSUPPORTED)
            return status;
    } else if (plan->request.opset && plan->request.opset != written) {
        return tn_fail(
            err, TN_INVALID_ARGUMENT,
            "as written the model has opset %d; leave out either --opset or --as-written", written);
    } else if (written > 0) {
        plan->opset = written;
    }
    tn_record_work(plan);
    return TN_OK;
}

/* ---- Targets with one core: a trial on a copy finds the nodes that are worth rewriting ---- */

static void forget_rewrites(tn_outcome *outcome)
{
    outcome->history->was_rewritten = false;
    outcome->history->steps = outcome->approximation = NULL;
}

static tn_status run_trial(const tn_plan *plan, bool avoids, tn_plan *trial, bool *met_avoided,
                           tn_error *err)
{
    for (size_t i = 0; i < plan->all_outcome_count; i++)
        forget_rewrites(plan->all_outcomes[i]);
    *trial = *plan;
    trial->graph = tn_graph_clone(plan->graph);
    if (!trial->graph)
        return tn_out_of_memory(err);
    TN_TRY(tn_legalize(trial, avoids, met_avoided, err));
    return tn_place(trial, false, err);
}

static bool follows_host_node(const tn_outcome *outcome)
{
    for (size_t i = 0; i < outcome->source_count; i++)
        if (outcome->sources[i]->history->would_fit)
            return true;
    return false;
}

/* A node with no piece of its own may have merged into the one before it. */
static void leave_host_nodes_alone(const tn_plan *trial)
{
    tn_choose_main_pieces(trial);
    for (size_t i = 0; i < trial->all_outcome_count; i++) {
        tn_outcome *outcome = trial->all_outcomes[i];
        tn_history *history = outcome->history;
        const tn_piece *piece = history->main_piece;
        history->is_left_alone = piece ? piece->part != TN_CORE : follows_host_node(outcome);
        history->would_fit = history->is_left_alone && (!piece || tn_is_taken(&piece->finding));
        forget_rewrites(outcome);
    }
}

/* Escaping a doubt adds views, which may cut the core short; then the doubt is the lesser evil. */
static tn_status choose_rewrites(const tn_plan *plan, bool *avoids, tn_error *err)
{
    tn_module *module = plan->graph->module;
    uint64_t nodes_made = module->nodes_made;
    tn_plan careful, plain;
    bool met_avoided;
    TN_TRY(run_trial(plan, true, &careful, &met_avoided, err));
    module->nodes_made = nodes_made;
    if (met_avoided && careful.accelerated_cost < careful.cost * (1 - NEGLIGIBLE_SHARE)) {
        TN_TRY(run_trial(plan, false, &plain, &met_avoided, err));
        module->nodes_made = nodes_made;
        *avoids = careful.accelerated_cost >= plain.accelerated_cost * (1 - NEGLIGIBLE_SHARE);
    }
    leave_host_nodes_alone(*avoids ? &careful : &plain);
    return TN_OK;
}

static tn_status share_in_trial(const tn_plan *plan, double *share, tn_error *err)
{
    tn_plan trial;
    bool met_avoided;
    tn_record_work(plan);
    TN_TRY(run_trial(plan, false, &trial, &met_avoided, err));
    *share = trial.cost > 0 ? trial.accelerated_cost / trial.cost : 1;
    return TN_OK;
}

/* Sinking transposes can take a block out of reach of the target's patterns. */
static tn_status weigh_sinking(const tn_plan *plan, bool *sinks, tn_error *err)
{
    tn_module *module = plan->graph->module;
    uint64_t before = module->nodes_made;
    tn_plan sunk = *plan;
    if (!(sunk.graph = tn_graph_clone(plan->graph)))
        return tn_out_of_memory(err);
    uint64_t cloned = module->nodes_made;
    double with = 1, without = 0;
    TN_RUN_PASS(tn_sink_transposes, sunk.graph, err);
    if (module->nodes_made != cloned)
        TN_TRY(share_in_trial(&sunk, &with, err));
    if (with < 1 - NEGLIGIBLE_SHARE)
        TN_TRY(share_in_trial(plan, &without, err));
    module->nodes_made = before;
    *sinks = with + NEGLIGIBLE_SHARE >= without;
    return TN_OK;
}

static tn_status rewrite(tn_plan *plan, tn_error *err)
{
    const tn_target *target = plan->request.target;
    bool sinks = true;
    TN_TRY(tn_mlx_lower(plan->graph, err));
    TN_RUN_PASS(tn_simplify, plan->graph, err);
    if (target->fallback == TN_FALLBACK_SPLIT && target->pattern_count)
        TN_TRY(weigh_sinking(plan, &sinks, err));
    if (sinks)
        TN_RUN_PASS(tn_sink_transposes, plan->graph, err);
    tn_record_work(plan);
    bool avoids = true, met_avoided;
    if (target->fallback == TN_FALLBACK_SPLIT)
        TN_TRY(choose_rewrites(plan, &avoids, err));
    return tn_legalize(plan, avoids, &met_avoided, err);
}

tn_status tn_plan_create(tn_graph *graph, const tn_plan_request *request, tn_plan **out,
                         tn_error *err)
{
    *out = NULL;
    tn_plan *plan = TN_NEW(&graph->module->arena, tn_plan, 1);
    if (!plan)
        return tn_out_of_memory(err);
    *plan = (tn_plan){
        .request = *request, .graph = graph, .source_opset = tn_natural_opset(graph->module)};
    plan->opset = fitting_opset(plan);
    TN_TRY(tn_record_sources(plan, err));
    TN_TRY(request->as_written ? take_as_written(plan, err) : rewrite(plan, err));
    TN_TRY(tn_place(plan, true, err));
    TN_TRY(tn_conclude(plan, err));
    /* A stop inside a target's condition only makes its answer unknown. */
    TN_TRY(tn_stop_check(graph->module->limits.stop, err));
    *out = plan;
    return TN_OK;
}
