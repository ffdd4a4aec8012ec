/* Rewriting a graph until a target takes as much of it as it can. */
#include <string.h>

#include "fit/for_cpu.h"
#include "fit/opset.h"
#include "fit/planning.h"
#include "fit/rewrites/rewrites.h"
#include "ops/table.h"
#include "ops/widen.h"
#include "passes/canonical.h"
#include "passes/raise.h"
#include "passes/verify.h"
#include "target/match.h"
#include "target/units.h"

typedef struct legalizer {
    const tn_plan *plan;
    tn_judge judge;
    bool avoids, met_avoided, has_rewritten;
    /* The views and casts that a rewrite puts around a node may cancel, or run on the host. */
    bool tolerates_views, tolerates_casts;
} legalizer;

static tn_history *history_of(const legalizer *l, const tn_node *node)
{
    const tn_outcome *outcome = tn_outcome_of(l->plan, node);
    return outcome ? outcome->history : NULL;
}

/* A pattern is remembered by origin, because a change of opset may replace its nodes. */
static void remember_pattern(void *context, const tn_pattern *pattern, tn_node *const *nodes)
{
    for (int i = 0; i < pattern->step_count; i++) {
        tn_history *history = history_of(context, nodes[i]);
        if (history) {
            history->pattern = pattern;
            history->op_in_pattern = nodes[i]->type;
        }
    }
}

static bool is_tolerated(const legalizer *l, const tn_node *node)
{
    return (l->tolerates_views && node->only_reshapes) ||
           (l->tolerates_casts && node->only_retypes);
}

static tn_finding judge_at(legalizer *l, const tn_node *node, const tn_position *position)
{
    const tn_history *history = history_of(l, node);
    bool is_in_pattern = history && history->pattern && !strcmp(history->op_in_pattern, node->type);
    return tn_judge_node(&l->judge, node, position, is_in_pattern ? history->pattern : NULL, false);
}

static bool may_join_core(void *context, const tn_node *node)
{
    tn_position position = tn_position_of(node, NULL, NULL);
    tn_finding finding = judge_at(context, node, &position);
    return tn_is_taken(&finding) || is_tolerated(context, node);
}

/* The node's producers have had their turn, while its consumers may yet be rewritten. */
static tn_position likely_position(legalizer *l, const tn_node *node)
{
    tn_position position = tn_position_of(node, NULL, NULL);
    if (l->judge.target->fallback == TN_FALLBACK_SPLIT)
        tn_find_producers(node, may_join_core, l, &position);
    return position;
}

static bool accepts(void *context, const tn_node *node)
{
    legalizer *l = context;
    bool tool_sees_host_nodes = l->judge.target->fallback == TN_FALLBACK_NODE;
    if (is_tolerated(l, node) && !tool_sees_host_nodes)
        return true;
    tn_position position = {0};
    if (tn_judge_reads_position(&l->judge, node))
        position = likely_position(l, node);
    tn_finding finding = judge_at(l, node, &position);
    if (is_tolerated(l, node))
        return !finding.is_fatal;
    l->met_avoided |= finding.is_avoided && tn_is_taken(&finding);
    return tn_is_taken(&finding) && !(finding.is_avoided && l->avoids);
}

/* A piece of a node that stays on the host must fit the host, whatever the accelerator takes. */
static bool runs_somewhere(void *context, const tn_node *node)
{
    legalizer *l = context;
    const tn_history *history = history_of(l, node);
    tn_position position = likely_position(l, node);
    tn_finding finding = judge_at(l, node, &position);
    if (tn_is_taken(&finding) && !(history && history->is_left_alone))
        return true;
    if (l->judge.target->fallback == TN_FALLBACK_NODE &&
        (finding.is_fatal || !tn_fits_opset(l->judge.module, node, l->judge.opset)))
        return false;
    if (!l->judge.target->host)
        return true;
    finding = tn_judge_on_host(&l->judge, node, false);
    return tn_is_taken(&finding);
}

static bool leaves(void *context, const tn_node *node)
{
    const legalizer *l = context;
    const tn_history *history = history_of(l, node);
    /* Taking it apart for another reader would break the unit. */
    if (l->judge.target->units.are_used && tn_is_dequantizer(node))
        for (const tn_use *use = node->outputs[0]->uses; use; use = use->next)
            if (tn_is_within_unit(use->node, use->index))
                return true;
    return history && history->is_left_alone;
}

static const char *describe_approximation(tn_module *module, const tn_rewrite *step)
{
    if (step->summary)
        return step->summary;
    const char *text =
        tn_arena_format(&module->arena, "it is approximated by the rule %s", step->rule.name);
    return text ? text : step->rule.name;
}

static void record_step(void *context, const tn_node *node, const tn_rewrite *step)
{
    legalizer *l = context;
    tn_module *module = l->plan->graph->module;
    tn_outcome *outcome = tn_outcome_of(l->plan, node);
    l->has_rewritten = true;
    if (!outcome)
        return;
    tn_history *history = outcome->history;
    history->was_rewritten = true;
    if (step->summary)
        history->steps = tn_with_item(module, history->steps, step->summary);
    if (step->rule.approximate)
        outcome->approximation = describe_approximation(module, step);
}

static void record_misfit(void *context, const tn_node *node, const char *why)
{
    legalizer *l = context;
    tn_history *history = history_of(l, node);
    if (history && why[0] && !history->obstacle)
        history->obstacle = tn_arena_string(&l->plan->graph->module->arena, why, strlen(why));
}

static void record_offer(void *context, const tn_node *node, const tn_rewrite *step)
{
    legalizer *l = context;
    tn_history *history = history_of(l, node);
    if (history && !history->approximation_offer)
        history->approximation_offer =
            tn_arena_format(&l->plan->graph->module->arena, "--allow-approximate fits it: %s",
                            describe_approximation(l->plan->graph->module, step));
}

static tn_status write_implied_attrs(tn_graph *graph, void *names, tn_error *err)
{
    const tn_words *wanted = names;
    for (tn_node *node = graph->first; node; node = node->next) {
        for (size_t i = 0; i < wanted->count; i++) {
            int64_t ints[2 * TN_MAX_RANK];
            const char *name = wanted->items[i];
            bool excludes_pads = !strcmp(name, "pads") && !tn_attr_is(node, "auto_pad", "NOTSET");
            if (tn_attr_given(node, name) || excludes_pads)
                continue;
            int count = tn_implied_ints(node, name, ints);
            tn_attr attr = count < 0 ? tn_attr_of(node, name) : tn_ints(name, ints, (size_t)count);
            if (!tn_node_set_attr(graph->module, node, attr))
                return tn_out_of_memory(err);
        }
        TN_TRY(tn_each_subgraph(node, write_implied_attrs, names, err));
    }
    return TN_OK;
}

/* A formula becomes its operator where the target lacks a part of it, unless that would only be
 * taken apart again with nothing gained. */
static bool wants_whole(void *context, tn_node *whole, const tn_parts *parts)
{
    static const tn_rewrite raise = {.summary = "it stands for the whole formula that it ends"};
    const tn_goal *goal = context;
    bool lacks_part = false, is_stuck = false;
    for (int i = 0; i < parts->count; i++) {
        if (leaves(goal->context, parts->nodes[i]))
            return false;
        lacks_part |= !accepts(goal->context, parts->nodes[i]);
    }
    if (!lacks_part)
        return false;
    bool is_taken = accepts(goal->context, whole);
    for (int i = 0; i < parts->count && !is_taken; i++)
        is_stuck = is_stuck || !tn_could_fit(parts->nodes[i], goal);
    if (!is_taken && !(is_stuck && tn_could_fit(whole, goal)))
        return false;
    record_step(goal->context, whole, &raise);
    return true;
}

static tn_status raise_within(tn_graph *graph, void *goal, tn_error *err)
{
    for (const tn_node *node = graph->first; node; node = node->next)
        TN_TRY(tn_each_subgraph(node, raise_within, goal, err));
    return tn_raise_formulas(graph, wants_whole, goal, err);
}

static tn_status fit_to_rows(legalizer *l, tn_goal *goal, tn_error *err)
{
    const tn_target *target = l->judge.target;
    tn_graph *graph = l->plan->graph;
    goal->rewrite_lists = tn_target_rewrites(target->quantization.is_used);
    l->tolerates_views = target->fallback == TN_FALLBACK_SPLIT;
    l->tolerates_casts = target->fallback != TN_FALLBACK_NONE;
    goal->follower = l->tolerates_views ? &tn_follow_views : NULL;
    /* With their views tolerated these fit almost anything, and their views never cancel. */
    goal->skipped_list = l->tolerates_views ? tn_fewer_axes_rewrites : NULL;

    TN_TRY(write_implied_attrs(graph, (void *)&target->always_write, err));
    tn_match_patterns(&l->judge, graph, remember_pattern, l);
    TN_RUN_PASS(raise_within, graph, goal, err);
    TN_TRY(tn_fit_groups(graph, goal, tn_target_merges(), err));
    /* A merge may have put a block into the form of a pattern. */
    if (l->has_rewritten)
        tn_match_patterns(&l->judge, graph, remember_pattern, l);
    TN_TRY(tn_fit(graph, goal, err));
    if (target->fallback == TN_FALLBACK_NODE) {
        tn_status status = tn_convert_opset(graph, l->plan->opset, err);
        if (status != TN_OK && status != TN_UNSUPPORTED)
            return status;
        l->has_rewritten |= l->plan->opset != l->plan->source_opset;
    }
    if (!l->has_rewritten)
        return TN_OK;

    /* Tidying may undo a little, and the views that remain must now fit too. */
    TN_TRY(tn_canonicalize(graph, err));
    TN_TRY(write_implied_attrs(graph, (void *)&target->always_write, err));
    l->tolerates_views = l->tolerates_casts = false;
    goal->follower = goal->skipped_list = NULL;
    TN_TRY(tn_fit_groups(graph, goal, tn_target_merges(), err));
    TN_TRY(tn_fit(graph, goal, err));
    return write_implied_attrs(graph, (void *)&target->always_write, err);
}

/* What can run nowhere may still be taken apart between the accelerator and the host. */
static tn_status fit_to_either(legalizer *l, tn_goal *goal, tn_error *err)
{
    goal->accepts = runs_somewhere;
    goal->leaves = NULL;
    goal->follower = goal->skipped_list = NULL;
    goal->rewrite_lists = tn_target_rewrites(false);
    TN_TRY(tn_fit(l->plan->graph, goal, err));
    return write_implied_attrs(l->plan->graph, (void *)&l->judge.target->always_write, err);
}

static bool read_own_copy(tn_node *reader, int input)
{
    const tn_node *shared = reader->inputs[input]->producer;
    tn_module *module = reader->graph->module;
    tn_node *copy = tn_node_create(module, shared->domain, shared->type, shared->input_count, 1);
    if (!copy)
        return false;
    copy->opset = shared->opset;
    copy->op = shared->op;
    copy->signature = shared->signature;
    copy->newest_signature = shared->newest_signature;
    copy->origin = shared->origin;
    copy->outputs[0]->tensor = shared->outputs[0]->tensor;
    for (int i = 0; i < shared->input_count; i++)
        tn_node_set_input(copy, i, shared->inputs[i]);
    for (int i = 0; i < shared->attr_count; i++)
        if (!tn_node_set_attr(module, copy, shared->attrs[i]))
            return false;
    tn_node_insert(reader->graph, copy, reader);
    tn_node_set_input(reader, input, copy->outputs[0]);
    return true;
}

/* Units that shared a DequantizeLinear could not go to different places. */
static tn_status separate_units(tn_graph *graph, tn_error *err)
{
    for (tn_node *node = graph->first; node; node = node->next)
        for (int i = 0; i < node->input_count; i++) {
            const tn_value *input = node->inputs[i];
            if (input && tn_is_dequantizer(input->producer) && input->uses->next &&
                tn_is_within_unit(node, i) && !read_own_copy(node, i))
                return tn_out_of_memory(err);
        }
    return TN_OK;
}

static tn_status fit_to_target(legalizer *l, tn_goal *goal, tn_error *err)
{
    const tn_target *target = l->judge.target;
    TN_TRY(fit_to_rows(l, goal, err));
    if (target->host || target->fallback == TN_FALLBACK_NODE)
        TN_TRY(fit_to_either(l, goal, err));
    return target->units.are_used ? separate_units(l->plan->graph, err) : TN_OK;
}

static const tn_rewrite *widener_for(const tn_target *target)
{
    static const tn_rewrite widen = {
        .rule = {"hold_in_float32", tn_hold_in_float32, false},
        .summary = "it works in float32, and is no longer rounded to 16 bits"};
    return target->types && !tn_dtype_in(TN_FLOAT16, target->types) ? &widen : NULL;
}

tn_status tn_legalize(const tn_plan *plan, bool avoids, bool *met_avoided, tn_error *err)
{
    const tn_target *target = plan->request.target;
    legalizer l = {.plan = plan, .judge = tn_judge_for(plan), .avoids = avoids};
    tn_goal cpu = tn_cpu_goal();
    tn_goal goal = {.accepts = target->is_runtime ? cpu.accepts : accepts,
                    .leaves = leaves,
                    .on_step = record_step,
                    .on_misfit = record_misfit,
                    .on_offer = record_offer,
                    .context = &l,
                    .opset = plan->opset,
                    .allow_approximate = plan->request.allow_approximate,
                    .widener = target->is_runtime ? cpu.widener : widener_for(target)};
    tn_status status =
        target->is_runtime ? tn_fit(plan->graph, &goal, err) : fit_to_target(&l, &goal, err);
    *met_avoided = l.met_avoided;
    return tn_judge_finish(&l.judge, status, err);
}
