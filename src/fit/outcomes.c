/* Following each node of the source through the rewrites, to say what became of it. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "fit/planning.h"
#include "fit/rewrites/rewrites.h"
#include "ops/constant.h"

#define LONGEST_LIST 400

tn_outcome *tn_outcome_of(const tn_plan *plan, const tn_node *node)
{
    tn_outcome *outcome = node && node->origin ? node->origin->note : NULL;
    return outcome && outcome->history->sources == plan->outcomes ? outcome : NULL;
}

const char *tn_with_item(tn_module *module, const char *earlier, const char *more)
{
    if (!earlier)
        return more;
    size_t length = strlen(more);
    for (const char *at = earlier; (at = strstr(at, more)); at++)
        if ((at == earlier || at[-1] == ' ') && (!at[length] || at[length] == ','))
            return earlier;
    const char *longer = NULL;
    if (strlen(earlier) < LONGEST_LIST)
        longer = tn_arena_format(&module->arena, "%s, %s", earlier, more);
    return longer ? longer : earlier;
}

/* ---- Before the rewrites ---- */

static bool append(tn_arena *arena, tn_outcome ***list, size_t *count, tn_outcome *outcome)
{
    tn_outcome **items = tn_arena_grow(arena, (void *)*list, *count, sizeof(tn_outcome *));
    if (!items)
        return false;
    items[(*count)++] = outcome;
    *list = items;
    return true;
}

static bool link_sources(const tn_plan *plan, tn_outcome *outcome, const tn_node *node)
{
    int count = node->input_count + node->capture_count;
    outcome->sources = TN_NEW(&plan->graph->module->arena, tn_outcome *, count);
    for (int i = 0; i < count && outcome->sources; i++) {
        tn_outcome *source =
            node->inputs[i] ? tn_outcome_of(plan, node->inputs[i]->producer) : NULL;
        if (source && source != outcome)
            outcome->sources[outcome->source_count++] = source;
    }
    return outcome->sources != NULL;
}

/* Exporters name a node "/blocks.0/norm/LayerNormalization", or else its weight
 * "blocks.0.norm.bias". */
static const char *module_of(tn_arena *arena, const tn_node *node, const char *name)
{
    const char *end = strrchr(name, '/');
    for (int i = 0; i < node->input_count && !end; i++)
        if (node->inputs[i] && !node->inputs[i]->producer && node->inputs[i]->is_constant &&
            (name = node->inputs[i]->name))
            end = strrchr(name, '.');
    name += end && name[0] == '/';
    return end && end > name ? tn_arena_string(arena, name, (size_t)(end - name)) : NULL;
}

static tn_outcome *create_outcome(tn_plan *plan, tn_node *node, size_t position)
{
    tn_arena *arena = &plan->graph->module->arena;
    if (!node->origin && (node->origin = TN_NEW(arena, tn_origin, 1)))
        *node->origin = (tn_origin){node->name, node->domain, node->type, .index = position};
    tn_outcome *outcome = TN_NEW(arena, tn_outcome, 1);
    tn_history *history = TN_NEW(arena, tn_history, 1);
    if (!node->origin || !outcome || !history)
        return NULL;
    history->sources = plan->outcomes;
    tn_origin *origin = node->origin;
    *outcome = (tn_outcome){
        .name = origin->name ? origin->name : "",
        .op = origin->type ? origin->type : node->type,
        .module = module_of(arena, node, origin->name ? origin->name : ""),
        .index = origin->index,
        .result = node->output_count > 0 ? &node->outputs[0]->tensor : NULL,
        .is_constant = tn_is_constant_node(node),
        .history = history,
    };
    origin->note = outcome;
    bool is_whole = link_sources(plan, outcome, node) &&
                    append(arena, &plan->all_outcomes, &plan->all_outcome_count, outcome);
    return is_whole ? outcome : NULL;
}

static int by_index(const void *a, const void *b)
{
    size_t left = (*(tn_outcome *const *)a)->index, right = (*(tn_outcome *const *)b)->index;
    return (left > right) - (left < right);
}

static bool record_graph(tn_plan *plan, const tn_graph *graph, tn_outcome *owner)
{
    size_t first = owner ? owner->inner_count : 0, count = 0;
    for (tn_node *node = graph->first; node; node = node->next) {
        if (tn_outcome_of(plan, node))
            continue; /* a package's nodes may share a source */
        tn_outcome *outcome = create_outcome(plan, node, count++);
        if (!outcome)
            return false;
        outcome->owner = owner;
        if (!owner)
            plan->outcomes[plan->outcome_count++] = outcome;
        else if (!append(&graph->module->arena, &owner->inner, &owner->inner_count, outcome))
            return false;
        for (int i = 0; i < node->attr_count; i++)
            if (node->attrs[i].kind == TN_ATTR_GRAPH &&
                !record_graph(plan, node->attrs[i].graph, outcome))
                return false;
    }
    if (count > 0)
        qsort((void *)((owner ? owner->inner : plan->outcomes) + first), count,
              sizeof(tn_outcome *), by_index);
    return true;
}

tn_status tn_record_sources(tn_plan *plan, tn_error *err)
{
    plan->outcomes = TN_NEW(&plan->graph->module->arena, tn_outcome *, plan->graph->node_count);
    return plan->outcomes && record_graph(plan, plan->graph, NULL) ? TN_OK : tn_out_of_memory(err);
}

static void record_work(const tn_plan *plan, const tn_graph *graph)
{
    for (const tn_node *node = graph->first; node; node = node->next) {
        const tn_outcome *outcome = tn_outcome_of(plan, node);
        if (outcome && !tn_is_constant_node(node))
            outcome->history->work += tn_work_of(node);
        for (int i = 0; i < node->attr_count; i++)
            if (node->attrs[i].kind == TN_ATTR_GRAPH)
                record_work(plan, node->attrs[i].graph);
    }
}

void tn_record_work(const tn_plan *plan)
{
    for (size_t i = 0; i < plan->all_outcome_count; i++)
        plan->all_outcomes[i]->history->work = 0;
    record_work(plan, plan->graph);
}

/* ---- After them ---- */

/* Any piece that cannot run speaks for its node. Otherwise the one with the
 * most work does, and a view only when there is nothing else. */
static int weight_of(const tn_piece *piece)
{
    bool is_refused = !tn_is_taken(&piece->finding);
    if (is_refused && piece->placement == TN_NOWHERE)
        return 3;
    return tn_has_trait(piece->node, TN_RESHAPES) || piece->node->only_reshapes ? is_refused : 2;
}

void tn_choose_main_pieces(const tn_plan *plan)
{
    for (size_t i = 0; i < plan->all_outcome_count; i++)
        plan->all_outcomes[i]->history->main_piece = NULL;
    for (const tn_piece *piece = plan->pieces; piece < plan->pieces + plan->piece_count; piece++) {
        if (!piece->outcome)
            continue;
        const tn_piece **chosen = &piece->outcome->history->main_piece;
        int advantage = *chosen ? weight_of(piece) - weight_of(*chosen) : 1;
        if (advantage == 0 && piece->cost == (*chosen)->cost)
            advantage = tn_is_taken(&(*chosen)->finding) - tn_is_taken(&piece->finding);
        if (advantage > 0 || (advantage == 0 && piece->cost > (*chosen)->cost))
            *chosen = piece;
    }
}

static void gather_piece(const tn_plan *plan, const tn_piece *piece)
{
    tn_module *module = plan->graph->module;
    tn_outcome *outcome = piece->outcome;
    tn_history *history = outcome->history;
    const tn_node *node = piece->node;
    outcome->cost += piece->cost;
    outcome->is_data_dependent |= node->op && node->op->flags & TN_OP_DATA_DEPENDENT;
    history->piece_ops = tn_with_item(module, history->piece_ops, node->type);
    if (piece->placement == TN_ON_HOST && history->main_piece->placement == TN_ON_ACCELERATOR)
        history->host_ops = tn_with_item(module, history->host_ops, node->type);

    if (!tn_is_taken(&piece->finding)) {
        outcome->misfit = outcome->misfit ? outcome->misfit : &piece->finding;
        outcome->misfit_cost += piece->cost;
    }
    tn_finding *finding = &outcome->finding;
    finding->is_uncertain |= piece->finding.is_uncertain;
    finding->doubt = finding->doubt ? finding->doubt : piece->finding.doubt;
    finding->warning = finding->warning ? finding->warning : piece->finding.warning;
}

static void describe_rewrite(tn_text *text, const tn_outcome *outcome)
{
    const tn_history *history = outcome->history;
    bool is_same_op = !strcmp(history->piece_ops, outcome->op);
    if (is_same_op && !history->steps)
        tn_text_format(text, "restated as another form of %s", outcome->op);
    else if (is_same_op)
        tn_text_format(text, "stays %s: %s", outcome->op, history->steps);
    else
        tn_text_format(text, "becomes %s%s%s", history->piece_ops, history->steps ? ": " : "",
                       history->steps ? history->steps : "");
    if (history->host_ops)
        tn_text_format(text, "; the host does its %s", history->host_ops);
}

static void describe_misfit(tn_text *text, const tn_outcome *outcome, const char *detail)
{
    const tn_history *history = outcome->history;
    tn_text_add(text, detail ? detail : "");
    const char *separator = detail ? "; " : "";
    if (history->would_fit)
        tn_text_format(text, "%sa rewrite would fit it, but gains nothing on the host", separator);
    else if (history->obstacle)
        tn_text_format(text, "%sno rewrite applies: %s", separator, history->obstacle);
    else if (strcmp(history->piece_ops, outcome->op) != 0)
        tn_text_format(text, "%sit becomes %s", separator, history->piece_ops);
}

/* No rewrite can succeed on sizes that the target does not take, so they come first. */
static const char *best_fix(const tn_plan *plan, const tn_history *history)
{
    const tn_piece *piece = history->main_piece;
    const tn_node *node = piece->node;
    if (history->approximation_offer)
        return history->approximation_offer;
    bool was_out_of_reach =
        piece->finding.verdict == TN_VERDICT_CUSTOM && node->op && node->output_count > 0 &&
        !plan->request.as_written && plan->request.target->needs_fixed_shapes &&
        !tn_shape_is_known(&node->outputs[0]->tensor) && tn_has_open_inputs(plan->graph);
    return was_out_of_reach
               ? "give the sizes with --dim or --shape first; a rewrite may then fit it"
               : piece->finding.fix;
}

static bool conclude_running(const tn_plan *plan, tn_outcome *outcome)
{
    tn_module *module = plan->graph->module;
    const tn_history *history = outcome->history;
    const tn_piece *piece = history->main_piece;
    tn_finding *finding = &outcome->finding;
    outcome->placement = piece->placement;
    outcome->part = piece->part;
    if (plan->request.target->fallback == TN_FALLBACK_NODE && piece->stage % 2)
        outcome->partition = (piece->stage + 1) / 2;
    finding->evidence = piece->finding.evidence;
    outcome->blocked_by = piece->blocked_by ? piece->blocked_by->outcome : NULL;
    outcome->blocked_by = outcome->blocked_by == outcome ? NULL : outcome->blocked_by;
    finding->verdict = piece->finding.verdict;
    finding->cause = piece->finding.cause;
    finding->condition = piece->finding.condition;
    outcome->added_cost = fmax(history->piece_work - history->work, 0);
    finding->fix = best_fix(plan, history);

    tn_text text = {0};
    const char **place = &finding->detail;
    if (!tn_is_taken(finding)) {
        outcome->misfit = finding;
        describe_misfit(&text, outcome, piece->finding.detail);
    } else if (history->was_rewritten || strcmp(history->piece_ops, outcome->op) != 0) {
        finding->verdict = TN_VERDICT_REWRITTEN;
        place = &finding->cause;
        describe_rewrite(&text, outcome);
    }
    bool is_whole = !text.failed;
    if (text.length > 0)
        is_whole = (*place = tn_arena_string(&module->arena, text.bytes, text.length));
    tn_text_free(&text);
    return is_whole;
}

static void conclude_folded(const tn_plan *plan, tn_outcome *outcome)
{
    const tn_target *target = plan->request.target;
    outcome->is_folded = true;
    bool has_core = target->fallback != TN_FALLBACK_SPLIT || plan->accelerated_cost > 0;
    outcome->placement = target->is_accelerator && has_core ? TN_ON_ACCELERATOR : TN_ON_HOST;
    outcome->part = has_core ? TN_CORE : TN_POSTAMBLE;
    if (plan->request.as_written)
        return;
    outcome->finding.verdict = TN_VERDICT_REWRITTEN;
    outcome->finding.cause = outcome->is_constant
                                 ? "folded into a constant"
                                 : "folded away: it is merged into a neighbour or has no effect";
}

static void sit_beside(tn_outcome *folded, const tn_outcome *neighbour)
{
    if (folded->history->is_placed || !neighbour->history->is_placed)
        return;
    folded->history->is_placed = true;
    if (neighbour->placement == TN_NOWHERE)
        return;
    folded->placement = neighbour->placement;
    folded->part = neighbour->part;
    folded->partition = neighbour->partition;
}

/* A folded node is shown with a neighbour: one on the accelerator that it may have merged into,
 * else one that uses its result, else any. */
static void place_folded(const tn_plan *plan)
{
    tn_outcome *const *all = plan->all_outcomes;
    for (size_t i = 0; i < plan->all_outcome_count; i++)
        for (size_t k = 0; k < all[i]->source_count && !all[i]->is_constant; k++)
            if (all[i]->sources[k]->placement == TN_ON_ACCELERATOR)
                sit_beside(all[i], all[i]->sources[k]);
    for (size_t i = plan->all_outcome_count; i-- > 0;)
        for (size_t k = 0; k < all[i]->source_count; k++)
            sit_beside(all[i]->sources[k], all[i]);
    for (size_t i = 0; i < plan->all_outcome_count; i++) {
        for (size_t k = 0; k < all[i]->source_count; k++)
            sit_beside(all[i], all[i]->sources[k]);
        if (all[i]->owner)
            sit_beside(all[i], all[i]->owner);
    }
}

tn_status tn_conclude(tn_plan *plan, tn_error *err)
{
    tn_choose_main_pieces(plan);
    for (const tn_piece *piece = plan->pieces; piece < plan->pieces + plan->piece_count; piece++)
        if (piece->outcome)
            gather_piece(plan, piece);
    for (size_t i = 0; i < plan->all_outcome_count; i++) {
        tn_outcome *outcome = plan->all_outcomes[i];
        outcome->history->is_placed = outcome->history->main_piece != NULL;
        if (!outcome->history->is_placed)
            conclude_folded(plan, outcome);
        else if (!conclude_running(plan, outcome))
            return tn_out_of_memory(err);
    }
    place_folded(plan);
    return TN_OK;
}
