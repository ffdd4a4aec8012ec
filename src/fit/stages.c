/* Targets that fall back node by node: the turns that host and accelerator take. */
#include <stdlib.h>

#include "fit/planning.h"
#include "target/units.h"

#define MOST_ROUNDS 8

/* ---- Quantized units ---- */

static void follow_to_host(tn_piece *piece, const tn_piece *leader)
{
    if (piece->placement != TN_ON_ACCELERATOR || leader->placement == TN_ON_ACCELERATOR)
        return;
    piece->placement = TN_ON_HOST;
    piece->blocked_by = leader->blocked_by ? leader->blocked_by : leader;
}

/* The unit's piece that the piece comes after, unless that is a DequantizeLinear. */
static tn_piece *unit_predecessor(const tn_plan *plan, const tn_piece *piece)
{
    tn_piece *before =
        tn_is_within_unit(piece->node, 0) ? tn_producer_of(plan, piece->node, 0) : NULL;
    return before && !tn_is_dequantizer(before->node) ? before : NULL;
}

/* Of the pieces that read a unit's DequantizeLinear: the earliest on the accelerator, or else any.
 */
static const tn_piece *main_reader(const tn_plan *plan, const tn_piece *piece)
{
    const tn_piece *best = NULL;
    if (!tn_is_dequantizer(piece->node) || !tn_borders_unit(piece->node))
        return NULL;
    for (const tn_use *use = piece->node->outputs[0]->uses; use; use = use->next) {
        const tn_piece *reader = tn_piece_of(plan, use->node);
        bool is_better = reader && (!best || (reader->placement == best->placement
                                                  ? reader->stage < best->stage
                                                  : reader->placement == TN_ON_ACCELERATOR));
        best = is_better ? reader : best;
    }
    return best;
}

static void keep_units_together(const tn_plan *plan)
{
    for (size_t i = plan->piece_count; i-- > 0;) {
        tn_piece *before = unit_predecessor(plan, &plan->pieces[i]);
        if (before)
            follow_to_host(before, &plan->pieces[i]);
    }
    for (tn_piece *piece = plan->pieces; piece < plan->pieces + plan->piece_count; piece++) {
        const tn_piece *leader = unit_predecessor(plan, piece);
        leader = leader ? leader : main_reader(plan, piece);
        if (leader)
            follow_to_host(piece, leader);
    }
}

/* ---- Stages ---- */

/* A partition holds a node only with all the nodes of its subgraphs. */
static void find_candidates(const tn_plan *plan)
{
    for (tn_piece *piece = plan->pieces; piece < plan->pieces + plan->piece_count; piece++)
        piece->is_candidate = piece->placement == TN_ON_ACCELERATOR;
    for (size_t i = plan->piece_count; i-- > plan->main_piece_count;)
        plan->pieces[i].owner->is_candidate &= plan->pieces[i].is_candidate;
}

/* Each piece runs as early as it can, which gives the fewest turns. */
static void schedule(const tn_plan *plan)
{
    for (tn_piece *piece = plan->pieces; piece < plan->pieces + plan->main_piece_count; piece++) {
        const tn_node *node = piece->node;
        for (int i = 0; i < node->input_count + node->capture_count; i++) {
            const tn_piece *producer = tn_producer_of(plan, node, i);
            piece->stage = TN_MAX(piece->stage, producer ? producer->stage : 0);
        }
        piece->stage += piece->stage % 2 != piece->is_candidate;
    }
}

/* Gives whether a piece of a pattern had to wait for another. */
static bool align_patterns(const tn_plan *plan)
{
    bool has_moved = false;
    for (int sweep = 0; sweep < 2; sweep++)
        for (size_t i = 0; i < plan->main_piece_count; i++) {
            tn_piece *piece = &plan->pieces[i];
            tn_piece *leader = piece->leader ? tn_piece_of(plan, piece->leader->node) : piece;
            if (leader->is_candidate != piece->is_candidate || leader->stage == piece->stage)
                continue;
            leader->stage = piece->stage = TN_MAX(leader->stage, piece->stage);
            has_moved = true;
        }
    return has_moved;
}

/* Renumbers the stages so that no partition is empty. Gives the number of partitions, or -1 when
 * out of memory. */
static int close_gaps(const tn_plan *plan)
{
    int last = 0, next = 0;
    for (size_t i = 0; i < plan->main_piece_count; i++)
        last = TN_MAX(last, plan->pieces[i].stage);
    int *numbers = TN_NEW(&plan->graph->module->arena, int, (size_t)last + 1);
    if (!numbers)
        return -1;
    for (size_t i = 0; i < plan->main_piece_count; i++)
        numbers[plan->pieces[i].stage] = 1;
    for (int stage = 0; stage <= last; stage++) {
        next += numbers[stage] && next % 2 != stage % 2;
        numbers[stage] = next;
    }
    for (tn_piece *piece = plan->pieces; piece < plan->pieces + plan->piece_count; piece++)
        piece->stage = piece->owner ? piece->owner->stage : numbers[piece->stage];
    return (next + 1) / 2;
}

/* ---- The limit on partitions ---- */

typedef struct partition {
    int stage;
    double cost;
    bool is_dropped;
} partition;

static int by_cost(const void *a, const void *b)
{
    const partition *left = *(partition *const *)a, *right = *(partition *const *)b;
    return left->cost != right->cost ? (left->cost < right->cost ? 1 : -1)
                                     : left->stage - right->stage;
}

static tn_status drop_least(tn_plan *plan, int count, tn_error *err)
{
    tn_arena *arena = &plan->graph->module->arena;
    int most = plan->request.target->most_partitions;
    partition *all = TN_NEW(arena, partition, count), **ranked = TN_NEW(arena, partition *, count);
    const char *cause = tn_arena_format(
        arena, "the target runs at most %d partition%s, and those with more compute go first", most,
        most == 1 ? "" : "s");
    const char *detail = tn_arena_format(arena, "the model would need %d", count);
    if (!all || !ranked || !cause || !detail)
        return tn_out_of_memory(err);
    for (int i = 0; i < count; i++) {
        all[i].stage = 2 * i + 1;
        ranked[i] = &all[i];
    }
    for (const tn_piece *piece = plan->pieces; piece < plan->pieces + plan->piece_count; piece++)
        if (piece->stage % 2)
            all[piece->stage / 2].cost += piece->cost;
    qsort((void *)ranked, (size_t)count, sizeof(partition *), by_cost);
    for (int i = most; i < count; i++)
        ranked[i]->is_dropped = true;

    for (tn_piece *piece = plan->pieces; piece < plan->pieces + plan->piece_count; piece++) {
        if (piece->stage % 2 == 0 || !all[piece->stage / 2].is_dropped)
            continue;
        piece->stage++;
        if (piece->placement != TN_ON_ACCELERATOR)
            continue;
        piece->placement = TN_ON_HOST;
        piece->finding =
            (tn_finding){.verdict = TN_VERDICT_UNSUPPORTED,
                         .evidence = plan->request.target->evidence,
                         .cause = cause,
                         .detail = detail,
                         .fix = "fit the nodes between the partitions to the accelerator"};
    }
    return close_gaps(plan) < 0 ? tn_out_of_memory(err) : TN_OK;
}

tn_status tn_form_stages(tn_plan *plan, tn_error *err)
{
    const tn_target *target = plan->request.target;
    if (target->units.are_used)
        keep_units_together(plan);
    find_candidates(plan);
    int rounds = 0;
    do
        schedule(plan);
    while (++rounds < MOST_ROUNDS && align_patterns(plan));
    for (size_t i = 0; target->units.are_used && i < plan->main_piece_count; i++) {
        const tn_piece *reader = main_reader(plan, &plan->pieces[i]);
        if (reader && reader->is_candidate == plan->pieces[i].is_candidate)
            plan->pieces[i].stage = reader->stage;
    }
    int count = close_gaps(plan);
    if (count < 0)
        return tn_out_of_memory(err);
    return target->most_partitions > 0 && count > target->most_partitions
               ? drop_least(plan, count, err)
               : TN_OK;
}
