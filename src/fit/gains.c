/* Ranking a plan's blockers by the compute that fixing each would move onto the accelerator. */
#include <string.h>

#include "fit/planning.h"
#include "fit/problems.h"

/* Each guess solves the partition again. */
#define MOST_RANKED 6
#define MOST_PIECES 20000

static bool is_fixed_by(const tn_piece *piece, tn_group *const *fixed, size_t count)
{
    const tn_outcome *outcome = piece->outcome;
    const char *cause = outcome && outcome->misfit ? outcome->misfit->cause : NULL;
    for (size_t i = 0; i < count && cause; i++)
        if (!strcmp(cause, fixed[i]->text))
            return true;
    return outcome && outcome->history->would_fit;
}

/* The core's compute if the target took those groups. `guess` has pieces of its own. */
static tn_status suppose(const tn_plan *plan, tn_plan *guess, tn_group *const *fixed, size_t count,
                         double *cost, tn_error *err)
{
    for (size_t i = 0; i < plan->piece_count; i++) {
        tn_piece *piece = &guess->pieces[i];
        *piece = plan->pieces[i];
        piece->is_granted = !piece->is_candidate && is_fixed_by(piece, fixed, count);
        piece->is_candidate |= piece->is_granted;
    }
    tn_judge judge = tn_judge_for(guess);
    TN_TRY(tn_judge_finish(&judge, tn_partition(guess, &judge, err), err));
    *cost = 0;
    for (size_t i = 0; i < plan->main_piece_count; i++)
        *cost += guess->pieces[i].part == TN_CORE ? guess->pieces[i].cost : 0;
    return TN_OK;
}

static void move_to(tn_group **items, size_t from, size_t to)
{
    tn_group *moved = items[from];
    for (; from > to; from--)
        items[from] = items[from - 1];
    for (; from < to; from++)
        items[from] = items[from + 1];
    items[to] = moved;
}

/* With one core, a fix may gain nothing until others are made, so each is weighed after the better
 * ones. */
tn_status tn_rank_blockers(const tn_plan *plan, tn_groups *misfits, tn_error *err)
{
    tn_group **items = misfits->items;
    const tn_target *target = plan->request.target;
    if (target->fallback == TN_FALLBACK_NONE || !(plan->fits || plan->accelerates_nothing))
        return TN_OK;
    bool splits = target->fallback == TN_FALLBACK_SPLIT;
    size_t count = !splits                           ? misfits->count
                   : plan->piece_count > MOST_PIECES ? 0
                                                     : TN_MIN(misfits->count, MOST_RANKED);
    tn_plan guess = *plan;
    if (splits &&
        !(guess.pieces = TN_NEW(&plan->graph->module->arena, tn_piece, plan->piece_count)))
        return tn_out_of_memory(err);
    double reached = plan->accelerated_cost;
    for (size_t place = 0; place < count; place++) {
        double most = splits ? -1 : reached + items[place]->cost;
        size_t best = place;
        for (size_t i = place; i < count && splits; i++) {
            double cost;
            move_to(items, i, place);
            TN_TRY(suppose(plan, &guess, items, place + 1, &cost, err));
            move_to(items, place, i);
            /* A trifle should not outrank what has more at stake. */
            if (most < 0 || cost > most + plan->cost / 1000) {
                most = cost;
                best = i;
            }
        }
        move_to(items, best, place);
        items[place]->gain = TN_MAX(most - reached, 0);
        items[place]->reached = reached = TN_MAX(most, reached);
        items[place]->is_ranked = true;
    }
    return TN_OK;
}
