/* Judging each node of a fitted graph, and deciding where it runs. */
#include <math.h>

#include "fit/planning.h"
#include "ops/constant.h"
#include "ops/infer.h"
#include "ops/table.h"
#include "target/match.h"

/* ---- Pieces ---- */

static size_t count_nodes(const tn_graph *graph)
{
    size_t count = graph->node_count;
    for (const tn_node *node = graph->first; node; node = node->next)
        for (int i = 0; i < node->attr_count; i++)
            if (node->attrs[i].kind == TN_ATTR_GRAPH)
                count += count_nodes(node->attrs[i].graph);
    return count;
}

/* As written only the target folds, but a Constant is a weight unless it has a word on that. */
static bool is_weight(const tn_plan *plan, const tn_node *node)
{
    if (!plan->request.as_written || plan->request.target->folds_constants)
        return tn_is_constant_node(node);
    return tn_is(node, "Constant") && !tn_target_row(plan->request.target, "Constant", plan->opset);
}

static void add_pieces(tn_plan *plan, const tn_graph *graph, tn_piece *owner)
{
    for (tn_node *node = graph->first; node; node = node->next) {
        node->id = is_weight(plan, node) ? -1 : (int)plan->piece_count++;
        if (node->id < 0)
            continue;
        tn_outcome *outcome = tn_outcome_of(plan, node);
        plan->pieces[node->id] = (tn_piece){
            .node = node,
            .outcome = outcome || !owner ? outcome : owner->outcome,
            .owner = owner,
            .cost = tn_work_of(node),
        };
    }
}

double tn_work_of(const tn_node *node)
{
    return fmin(fmax(tn_node_cost(node), 1), 1e200);
}

/* A source node's pieces share its work, so that a roundabout rewrite does not count as more. */
static void share_work(const tn_plan *plan)
{
    for (size_t i = 0; i < plan->all_outcome_count; i++)
        plan->all_outcomes[i]->history->piece_work = 0;
    for (const tn_piece *piece = plan->pieces; piece < plan->pieces + plan->piece_count; piece++)
        if (piece->outcome)
            piece->outcome->history->piece_work += piece->cost;
    for (tn_piece *piece = plan->pieces; piece < plan->pieces + plan->piece_count; piece++) {
        const tn_history *history = piece->outcome ? piece->outcome->history : NULL;
        if (history && history->work > 0)
            piece->cost *= history->work / history->piece_work;
    }
}

static tn_status list_pieces(tn_plan *plan, tn_error *err)
{
    plan->pieces = TN_NEW(&plan->graph->module->arena, tn_piece, count_nodes(plan->graph));
    if (!plan->pieces)
        return tn_out_of_memory(err);
    plan->piece_count = 0;
    add_pieces(plan, plan->graph, NULL);
    plan->main_piece_count = plan->piece_count;
    for (size_t i = 0; i < plan->piece_count; i++) {
        const tn_node *node = plan->pieces[i].node;
        for (int k = 0; k < node->attr_count; k++)
            if (node->attrs[k].kind == TN_ATTR_GRAPH)
                add_pieces(plan, node->attrs[k].graph, &plan->pieces[i]);
    }
    share_work(plan);
    return TN_OK;
}

static void mark_pattern(void *plan, const tn_pattern *pattern, tn_node *const *nodes)
{
    for (int i = 0; i < pattern->step_count; i++) {
        const tn_piece *piece = tn_piece_of(plan, nodes[i]);
        if (!piece || piece->pattern)
            return;
    }
    for (int i = 0; i < pattern->step_count; i++) {
        tn_piece_of(plan, nodes[i])->pattern = pattern;
        tn_piece_of(plan, nodes[i])->leader = tn_piece_of(plan, nodes[0]);
    }
}

/* ---- Targets that take each node or leave it ---- */

static void judge_piece(const tn_plan *plan, tn_judge *judge, tn_piece *piece,
                        tn_neighbour_fn counts, bool explain)
{
    tn_position position = {0};
    if (tn_judge_reads_position(judge, piece->node))
        position = tn_position_of(piece->node, counts, (void *)plan);
    piece->finding = tn_judge_node(judge, piece->node, &position, piece->pattern, explain);
}

static void place_one_by_one(tn_plan *plan, tn_judge *judge, bool explain)
{
    const tn_target *target = plan->request.target;
    for (tn_piece *piece = plan->pieces; piece < plan->pieces + plan->piece_count; piece++) {
        judge_piece(plan, judge, piece, NULL, explain);
        if (tn_is_taken(&piece->finding))
            piece->placement = target->is_accelerator ? TN_ON_ACCELERATOR : TN_ON_HOST;
        else
            piece->placement = target->fallback == TN_FALLBACK_NONE ? TN_NOWHERE : TN_ON_HOST;
        piece->stage =
            target->fallback == TN_FALLBACK_NONE && piece->placement == TN_ON_ACCELERATOR;
    }
}

/* ---- Nodes that cannot fall back ---- */

static tn_status strand(tn_plan *plan, tn_piece *piece, const char *cause, tn_error *err)
{
    tn_finding *finding = &piece->finding;
    tn_arena *arena = &plan->graph->module->arena;
    if (tn_is_taken(finding))
        *finding = (tn_finding){.verdict = TN_VERDICT_UNSUPPORTED,
                                .evidence = finding->evidence,
                                .cause = "it must run on the host, beside other nodes",
                                .fix = "fit the nodes around it to the accelerator"};
    finding->cause = cause ? tn_arena_format(arena, "%s; %s", finding->cause, cause) : NULL;
    piece->placement = TN_NOWHERE;
    piece->blocked_by = NULL;
    return finding->cause ? TN_OK : tn_out_of_memory(err);
}

static tn_status check_on_host(tn_plan *plan, tn_judge *judge, tn_piece *piece, tn_error *err)
{
    const tn_target *target = plan->request.target;
    tn_arena *arena = &plan->graph->module->arena;
    /* A node that `split` gives to the host never reaches the vendor's tool. */
    if (piece->finding.is_fatal &&
        (target->fallback == TN_FALLBACK_NODE || plan->request.as_written))
        return strand(plan, piece, "the target does not leave such a node to the host", err);
    if (target->fallback == TN_FALLBACK_NODE && !plan->request.as_written &&
        !tn_fits_opset(judge->module, piece->node, plan->opset))
        return strand(plan, piece, "the host's nodes must have the target's opset too", err);
    if (!target->host)
        return TN_OK;
    tn_finding finding = tn_judge_on_host(judge, piece->node, true);
    if (tn_is_taken(&finding))
        return TN_OK;
    return strand(
        plan, piece,
        finding.verdict == TN_VERDICT_CUSTOM
            ? tn_arena_format(arena, "the host has no %s", piece->node->type)
            : tn_arena_format(arena, "on the host, %s", finding.cause ? finding.cause : ""),
        err);
}

static tn_status check_fallbacks(tn_plan *plan, tn_judge *judge, tn_error *err)
{
    for (tn_piece *piece = plan->pieces; piece < plan->pieces + plan->piece_count; piece++)
        if (piece->placement == TN_ON_HOST && plan->request.target->is_accelerator)
            TN_TRY(check_on_host(plan, judge, piece, err));
    return TN_OK;
}

static tn_status place_nowhere(tn_plan *plan, tn_error *err)
{
    const tn_target *target = plan->request.target;
    tn_arena *arena = &plan->graph->module->arena;
    const char *range =
        target->first_opset == target->last_opset
            ? tn_arena_format(arena, "opset %d", target->first_opset)
            : tn_arena_format(arena, "opsets %d to %d", target->first_opset, target->last_opset);
    tn_finding finding = {
        .verdict = TN_VERDICT_UNSUPPORTED,
        .cause = range ? tn_arena_format(arena, "the target takes %s", range) : NULL,
        .detail = tn_arena_format(arena, "the model has opset %d", plan->opset),
        .fix = "`tenon convert --target` changes the opset; check without --as-written to see how",
    };
    for (tn_piece *piece = plan->pieces; piece < plan->pieces + plan->piece_count; piece++) {
        piece->finding = finding;
        piece->placement = TN_NOWHERE;
    }
    plan->fits = false;
    return finding.cause && finding.detail ? TN_OK : tn_out_of_memory(err);
}

/* ---- Targets with one core ---- */

static void find_candidates(tn_plan *plan, tn_judge *judge)
{
    for (tn_piece *piece = plan->pieces; piece < plan->pieces + plan->piece_count; piece++) {
        piece->is_candidate = !piece->owner && tn_judge_reads_position(judge, piece->node);
        if (!piece->is_candidate) {
            judge_piece(plan, judge, piece, NULL, false);
            piece->is_candidate = tn_is_taken(&piece->finding);
        }
    }
    for (size_t i = plan->piece_count; i-- > plan->main_piece_count;) {
        const tn_piece *inner = &plan->pieces[i];
        if (!inner->is_candidate) {
            inner->owner->is_candidate = false;
            inner->owner->blocked_by = inner->blocked_by ? inner->blocked_by : inner;
        }
    }
}

/* Whether the piece is on the host on its own account, and not just left as it was. */
static bool is_obstacle(const tn_piece *piece)
{
    const tn_history *history = piece->outcome ? piece->outcome->history : NULL;
    return !tn_is_taken(&piece->finding) && !(history && history->would_fit);
}

/* With `is_strict`, only a neighbour in the same part passes on the blame. */
static void take_blame(tn_piece *piece, const tn_piece *neighbour, bool is_strict)
{
    if (!neighbour || piece->blocked_by || piece->part == TN_CORE || is_obstacle(piece) ||
        (is_strict && neighbour->part != piece->part))
        return;
    bool is_cause =
        neighbour->part == TN_CORE ? piece->part == TN_POSTAMBLE : is_obstacle(neighbour);
    piece->blocked_by = is_cause ? neighbour : neighbour->blocked_by;
}

static void blame_downstream(tn_plan *plan, bool is_strict)
{
    for (size_t i = plan->main_piece_count; i-- > 0;) {
        tn_piece *piece = &plan->pieces[i];
        for (int k = 0; k < piece->node->output_count; k++)
            for (const tn_use *use = piece->node->outputs[k]->uses; use; use = use->next)
                if (!is_strict || piece->part == TN_PREAMBLE)
                    take_blame(piece, tn_piece_of(plan, use->node), is_strict);
    }
}

static void blame_upstream(tn_plan *plan, bool is_strict)
{
    for (tn_piece *piece = plan->pieces; piece < plan->pieces + plan->main_piece_count; piece++) {
        const tn_node *node = piece->node;
        for (int k = 0; k < node->input_count + node->capture_count; k++)
            if (node->inputs[k] && (!is_strict || piece->part == TN_POSTAMBLE))
                take_blame(piece, tn_piece_of(plan, node->inputs[k]->producer), is_strict);
    }
}

/* A legal piece is in the preamble because of an obstacle behind it, or in the postamble because of
 * one before it. Only conditions on position and patterns need the second, looser sweep. */
static void assign_blame(tn_plan *plan)
{
    for (int sweep = 0; sweep < 2; sweep++) {
        blame_upstream(plan, sweep == 0);
        blame_downstream(plan, sweep == 0);
    }
    for (size_t i = plan->main_piece_count; i < plan->piece_count; i++) {
        tn_piece *inner = &plan->pieces[i];
        if (inner->part != TN_CORE && !is_obstacle(inner))
            inner->blocked_by = is_obstacle(inner->owner) ? inner->owner : inner->owner->blocked_by;
    }
    for (tn_piece *piece = plan->pieces; piece < plan->pieces + plan->piece_count; piece++)
        piece->blocked_by = is_obstacle(piece) ? NULL : piece->blocked_by;
}

static tn_status place_in_parts(tn_plan *plan, tn_judge *judge, bool explain, tn_error *err)
{
    find_candidates(plan, judge);
    TN_TRY(tn_partition(plan, judge, err));
    for (tn_piece *piece = plan->pieces; piece < plan->pieces + plan->piece_count; piece++) {
        piece->part = piece->owner ? piece->owner->part : piece->part;
        piece->placement = piece->part == TN_CORE ? TN_ON_ACCELERATOR : TN_ON_HOST;
        piece->stage = (int)piece->part;
    }
    for (tn_piece *piece = plan->pieces; piece < plan->pieces + plan->piece_count; piece++)
        if (explain || tn_judge_reads_position(judge, piece->node))
            judge_piece(plan, judge, piece,
                        piece->part == TN_CORE ? tn_is_in_core : tn_is_candidate, explain);
    if (explain)
        assign_blame(plan);
    return TN_OK;
}

static void add_up(tn_plan *plan)
{
    plan->fallback_count = 0;
    plan->partition_count = 0;
    plan->cost = plan->accelerated_cost = 0;
    for (int part = 0; part < TN_PART_COUNT; part++)
        plan->part_costs[part] = 0;
    const tn_target *target = plan->request.target;
    for (const tn_piece *piece = plan->pieces; piece < plan->pieces + plan->piece_count; piece++) {
        plan->fits &= piece->placement != TN_NOWHERE;
        plan->fallback_count += piece->placement == TN_ON_HOST && target->is_accelerator;
        plan->partition_count =
            TN_MAX(plan->partition_count, piece->stage % 2 ? piece->stage / 2 + 1 : 0);
        plan->cost += piece->cost;
        plan->accelerated_cost += piece->placement == TN_ON_ACCELERATOR ? piece->cost : 0;
        plan->part_costs[piece->part] += target->fallback == TN_FALLBACK_SPLIT ? piece->cost : 0;
    }
    plan->accelerates_nothing =
        plan->fits && plan->fallback_count > 0 && plan->accelerated_cost == 0;
    plan->fits &= !plan->accelerates_nothing;
}

static tn_status place_pieces(tn_plan *plan, tn_judge *judge, bool explain, tn_error *err)
{
    const tn_target *target = plan->request.target;
    if (explain)
        TN_TRY(tn_find_breaches(plan, judge, err));
    plan->fits = plan->breach_count == 0;
    if (plan->opset < target->first_opset || plan->opset > target->last_opset)
        return place_nowhere(plan, err);
    if (target->fallback == TN_FALLBACK_SPLIT)
        TN_TRY(place_in_parts(plan, judge, explain, err));
    else
        place_one_by_one(plan, judge, explain);
    if (target->fallback == TN_FALLBACK_NODE)
        TN_TRY(tn_form_stages(plan, err));
    return explain ? check_fallbacks(plan, judge, err) : TN_OK;
}

tn_judge tn_judge_for(const tn_plan *plan)
{
    return (tn_judge){.target = plan->request.target,
                      .module = plan->graph->module,
                      .graph = plan->graph,
                      .opset = plan->opset,
                      .will_quantize = plan->request.will_quantize};
}

tn_status tn_place(tn_plan *plan, bool explain, tn_error *err)
{
    TN_TRY(list_pieces(plan, err));
    tn_judge judge = tn_judge_for(plan);
    tn_match_patterns(&judge, plan->graph, mark_pattern, plan);
    tn_status status = place_pieces(plan, &judge, explain, err);
    add_up(plan);
    return tn_judge_finish(&judge, status, err);
}
