/* Choosing the core: the one with the most compute, and then the least data across the two cuts.
 *
 * Each piece has two variables: whether it lies behind the first cut, and behind the second. Both
 * pass from a producer to its consumers, and the core is what lies between the cuts. */
#include <math.h>

#include "fit/best_subset.h"
#include "fit/planning.h"
#include "target/units.h"

#define MOST_WORTH 0x1p58
#define MOST_ROUNDS 8

enum { FIRST_CUT, SECOND_CUT };

typedef struct partitioner {
    tn_plan *plan;
    tn_judge *judge;
    tn_closure problem;
    double work_scale, byte_scale;
} partitioner;

static int behind(const tn_piece *piece, int cut)
{
    return 2 * piece->node->id + cut;
}

static int edge_count(const tn_node *node)
{
    return node->input_count + node->capture_count;
}

/* `later` is in no earlier part than `earlier`. */
static void order(partitioner *p, const tn_piece *earlier, const tn_piece *later)
{
    tn_closure_imply(&p->problem, behind(earlier, FIRST_CUT), behind(later, FIRST_CUT));
    tn_closure_imply(&p->problem, behind(earlier, SECOND_CUT), behind(later, SECOND_CUT));
}

/* The two are not both in the core. A piece kept apart from itself stays on the host. */
static void keep_apart(partitioner *p, const tn_piece *earlier, const tn_piece *later)
{
    tn_closure_imply(&p->problem, behind(earlier, FIRST_CUT), behind(later, SECOND_CUT));
}

/* ---- Conditions on a node's position, found by asking the judge about each neighbour ---- */

static bool is_taken_with(partitioner *p, const tn_piece *piece, tn_position position,
                          const char *consumer)
{
    position.consumers[0] = consumer;
    position.consumer_count = consumer != NULL;
    tn_finding finding = tn_judge_node(p->judge, piece->node, &position, piece->pattern, false);
    return tn_is_taken(&finding);
}

static bool is_taken_somehow(partitioner *p, const tn_piece *piece, const tn_position *position)
{
    bool is_taken = is_taken_with(p, piece, *position, NULL);
    for (int i = 0; i < position->consumer_count && !is_taken; i++)
        is_taken = is_taken_with(p, piece, *position, position->consumers[i]);
    return is_taken;
}

static void constrain_producers(partitioner *p, const tn_piece *piece, bool may_follow,
                                bool may_lead)
{
    for (int i = 0; i < edge_count(piece->node); i++) {
        const tn_piece *producer = tn_producer_of(p->plan, piece->node, i);
        if (producer && !may_follow) {
            keep_apart(p, producer, piece);
        } else if (producer && !may_lead && producer->is_candidate) {
            tn_closure_imply(&p->problem, behind(piece, FIRST_CUT), behind(producer, FIRST_CUT));
            return;
        }
    }
}

static void constrain_consumers(partitioner *p, const tn_piece *piece, const tn_position *position)
{
    bool needs_one = !is_taken_with(p, piece, *position, NULL);
    for (int i = 0; i < piece->node->output_count; i++)
        for (const tn_use *use = piece->node->outputs[i]->uses; use; use = use->next) {
            const tn_piece *consumer = tn_piece_of(p->plan, use->node);
            if (!consumer || !consumer->is_candidate)
                continue;
            if (!is_taken_with(p, piece, *position, consumer->node->type)) {
                keep_apart(p, piece, consumer);
            } else if (needs_one) {
                tn_closure_imply(&p->problem, behind(consumer, SECOND_CUT),
                                 behind(piece, SECOND_CUT));
                needs_one = false;
            }
        }
}

bool tn_is_candidate(void *plan, const tn_node *node)
{
    const tn_piece *piece = tn_piece_of(plan, node);
    return piece && piece->is_candidate;
}

static void constrain_position(partitioner *p, tn_piece *piece)
{
    tn_position following = tn_position_of(piece->node, tn_is_candidate, p->plan),
                leading = following;
    leading.producer_count = 0;
    bool may_follow = is_taken_somehow(p, piece, &following);
    bool may_lead = is_taken_somehow(p, piece, &leading);
    piece->is_candidate = may_follow || may_lead;
    if (!piece->is_candidate)
        return;
    constrain_producers(p, piece, may_follow, may_lead);
    constrain_consumers(p, piece, may_follow ? &following : &leading);
}

/* ---- Data across the cuts ---- */

/* A size that is not fixed counts as 1. */
static double bytes_of(const tn_value *value)
{
    double bytes = (double)TN_MAX(tn_dtype_size(value->tensor.dtype), 1);
    for (int i = 0; i < value->tensor.rank; i++)
        bytes *= value->tensor.dims[i] >= 0 ? (double)value->tensor.dims[i] : 1;
    return bytes;
}

static void count_crossing(const tn_plan *plan, const tn_value *value, int stage, double *entering,
                           double *leaving)
{
    bool enters = false, leaves = false;
    for (const tn_use *use = value->uses; use; use = use->next) {
        const tn_piece *reader = tn_piece_of(plan, use->node);
        enters |= reader && reader->stage % 2 && reader->stage != stage;
        leaves |= stage % 2 && (reader ? reader->stage != stage : use->node == plan->graph->result);
    }
    *entering += enters ? bytes_of(value) : 0;
    *leaving += leaves ? bytes_of(value) : 0;
}

void tn_count_crossings(const tn_plan *plan, double *entering, double *leaving)
{
    *entering = *leaving = 0;
    for (int i = 0; i < plan->graph->input_count; i++)
        count_crossing(plan, plan->graph->inputs[i], 0, entering, leaving);
    for (const tn_piece *piece = plan->pieces; piece < plan->pieces + plan->main_piece_count;
         piece++)
        for (int i = 0; i < piece->node->output_count; i++)
            count_crossing(plan, piece->node->outputs[i], piece->stage, entering, leaving);
}

/* A variable that holds if any reader of the value lies behind the cut; -1 if there is no reader.
 */
static int read_behind(partitioner *p, const tn_value *value, int cut)
{
    const tn_piece *only = tn_piece_of(p->plan, tn_only_consumer(value));
    if (only || !value->uses)
        return only ? behind(only, cut) : -1;
    int any = tn_closure_add(&p->problem, 1);
    for (const tn_use *use = value->uses; use; use = use->next) {
        const tn_piece *reader = tn_piece_of(p->plan, use->node);
        if (reader)
            tn_closure_imply(&p->problem, behind(reader, cut), any);
    }
    return any;
}

/* The model's inputs lie before both cuts, and its outputs behind them. */
static void charge_crossings(partitioner *p, const tn_value *value, const tn_piece *producer)
{
    int64_t bytes = (int64_t)ceil(bytes_of(value) * p->byte_scale);
    for (int cut = FIRST_CUT; cut <= SECOND_CUT; cut++) {
        if (tn_is_graph_output(value)) {
            if (producer)
                tn_closure_gain(&p->problem, behind(producer, cut), (tn_worth){0, bytes});
            continue;
        }
        int is_read = read_behind(p, value, cut);
        if (is_read >= 0 && producer)
            tn_closure_penalize(&p->problem, is_read, behind(producer, cut), (tn_worth){0, bytes});
        else if (is_read >= 0)
            tn_closure_gain(&p->problem, is_read, (tn_worth){0, -bytes});
    }
}

static void choose_scales(partitioner *p)
{
    const tn_graph *graph = p->plan->graph;
    double work = 1, bytes = 1;
    for (int i = 0; i < graph->input_count; i++)
        bytes += bytes_of(graph->inputs[i]);
    for (size_t i = 0; i < p->plan->main_piece_count; i++) {
        const tn_piece *piece = &p->plan->pieces[i];
        work += piece->cost;
        for (int k = 0; k < piece->node->output_count; k++)
            bytes += bytes_of(piece->node->outputs[k]);
    }
    p->work_scale = fmin(1, MOST_WORTH / work);
    p->byte_scale = fmin(1, MOST_WORTH / bytes);
}

/* ---- The whole problem ---- */

bool tn_can_cross(const tn_value *value)
{
    const tn_tensor *tensor = &value->tensor;
    return tensor->dtype != TN_UNDEFINED && tensor->rank >= 0 && !tensor->is_sequence &&
           !tensor->is_optional;
}

static void state_piece(partitioner *p, tn_piece *piece)
{
    const tn_node *node = piece->node;
    tn_closure_imply(&p->problem, behind(piece, SECOND_CUT), behind(piece, FIRST_CUT));
    for (int i = 0; i < edge_count(node); i++) {
        const tn_piece *producer = tn_producer_of(p->plan, node, i);
        if (producer)
            order(p, producer, piece);
        bool is_tied = p->judge->target->units.are_used && tn_is_within_unit(node, i);
        if (producer && (is_tied || !tn_can_cross(node->inputs[i])))
            order(p, piece, producer);
    }
    for (int i = 0; i < node->output_count; i++)
        charge_crossings(p, node->outputs[i], piece);
    if (piece->leader && piece->leader != piece) {
        order(p, piece->leader, piece);
        order(p, piece, piece->leader);
    }

    if (piece->is_candidate && !piece->is_granted && tn_judge_reads_position(p->judge, node))
        constrain_position(p, piece);
    if (!piece->is_candidate) {
        keep_apart(p, piece, piece);
        return;
    }
    int64_t work = (int64_t)fmax(1, round(piece->cost * p->work_scale));
    tn_closure_gain(&p->problem, behind(piece, FIRST_CUT), (tn_worth){work, 0});
    tn_closure_gain(&p->problem, behind(piece, SECOND_CUT), (tn_worth){-work, 0});
}

static tn_status solve(partitioner *p, tn_error *err)
{
    tn_plan *plan = p->plan;
    tn_closure_add(&p->problem, 2 * plan->main_piece_count);
    for (int i = 0; i < plan->graph->input_count; i++)
        charge_crossings(p, plan->graph->inputs[i], NULL);
    for (size_t i = 0; i < plan->main_piece_count; i++)
        state_piece(p, &plan->pieces[i]);
    tn_status status = tn_closure_solve(&p->problem, err);
    for (size_t i = 0; i < plan->main_piece_count && status == TN_OK; i++) {
        tn_piece *piece = &plan->pieces[i];
        piece->part = (tn_part)(tn_closure_is_chosen(&p->problem, behind(piece, FIRST_CUT)) +
                                tn_closure_is_chosen(&p->problem, behind(piece, SECOND_CUT)));
    }
    tn_closure_free(&p->problem);
    return status;
}

bool tn_is_in_core(void *plan, const tn_node *node)
{
    const tn_piece *piece = tn_piece_of(plan, node);
    return piece && piece->part == TN_CORE;
}

/* A condition may mix neighbours in ways that the constraints miss, so the core is judged again.
 * In the last round, all pieces with such conditions give way. Gives whether any did. */
static bool expel_misplaced(partitioner *p, bool is_last_round)
{
    bool found = false;
    for (size_t i = 0; i < p->plan->main_piece_count; i++) {
        tn_piece *piece = &p->plan->pieces[i];
        if (!piece->is_candidate || piece->is_granted ||
            !tn_judge_reads_position(p->judge, piece->node))
            continue;
        tn_position position = tn_position_of(piece->node, tn_is_in_core, p->plan);
        tn_finding finding = tn_judge_node(p->judge, piece->node, &position, piece->pattern, false);
        if (is_last_round || (piece->part == TN_CORE && !tn_is_taken(&finding))) {
            piece->is_candidate = false;
            found = true;
        }
    }
    return found;
}

static bool is_needed_early(const tn_plan *plan, const tn_node *node)
{
    for (int i = 0; i < node->output_count; i++)
        for (const tn_use *use = node->outputs[i]->uses; use; use = use->next) {
            const tn_piece *reader = tn_piece_of(plan, use->node);
            if (reader && reader->part != TN_POSTAMBLE)
                return true;
        }
    return false;
}

/* The preamble keeps only what the core needs, so that most models have none. It stays as it is if
 * it holds a value that might then have to cross a cut and cannot. */
static void trim_preamble(tn_plan *plan)
{
    bool has_core = false, is_rigid = false;
    for (size_t i = 0; i < plan->main_piece_count; i++) {
        const tn_piece *piece = &plan->pieces[i];
        has_core |= piece->part == TN_CORE;
        for (int k = 0; k < piece->node->output_count && piece->part == TN_PREAMBLE; k++)
            is_rigid |= piece->node->outputs[k]->uses && !tn_can_cross(piece->node->outputs[k]);
    }
    for (size_t i = plan->main_piece_count; i-- > 0 && !(has_core && is_rigid);) {
        tn_piece *piece = &plan->pieces[i];
        if (piece->part == TN_PREAMBLE && !is_needed_early(plan, piece->node))
            piece->part = TN_POSTAMBLE;
    }
}

tn_status tn_partition(tn_plan *plan, tn_judge *judge, tn_error *err)
{
    partitioner p = {.plan = plan, .judge = judge};
    choose_scales(&p);
    int rounds = 0;
    do
        TN_TRY(solve(&p, err));
    while (expel_misplaced(&p, ++rounds > MOST_ROUNDS));
    trim_preamble(plan);
    return TN_OK;
}
