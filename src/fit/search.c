/* Fitting a graph to a goal: a depth-first search over rewrite rules. */
#include "fit/search.h"

#include <stdio.h>

#include "ops/constant.h"
#include "ops/table.h"
#include "passes/verify.h"

#define MOST_DEPTH 16
/* Rewrites tried and dropped for one node, before it is given up. */
#define MOST_DEAD_ENDS 256
/* Those that each of its own rules still gets, however many the earlier ones spent. */
#define SPARE_DEAD_ENDS 16
#define MOST_STEPS 24

/* A rule is used once for an operator on a path, so opset rules cannot cycle. */
typedef struct path {
    const tn_op *op;
    const tn_rewrite *step;
    const struct path *outer;
    int depth;
} path;

/* The work on one node of the graph. */
typedef struct search {
    const tn_goal *goal;
    tn_error *err;
    bool approximates, met_approximation;
    bool is_rehearsal; /* nothing is kept */
    int dead_ends;
    tn_rewrite steps[MOST_STEPS]; /* the distinct rules of the rewrite so far */
    int step_count;
    char why[512]; /* the first reason that a rule gave */
} search;

static tn_status fit_node(search *s, tn_node *node, const path *outer, bool *fitted);
static tn_status fit_graph(tn_graph *graph, void *goal, tn_error *err);

/* The buffers are left alone, because this runs for every node. */
static void begin_search(search *s, const tn_goal *goal, bool approximates, tn_error *err)
{
    s->goal = goal;
    s->err = err;
    s->approximates = approximates;
    s->met_approximation = s->is_rehearsal = false;
    s->dead_ends = s->step_count = 0;
    s->why[0] = '\0';
}

/* Beneath a restatement, no rule but the follower may touch its operator. */
static bool is_barred(const search *s, const path *at, const tn_op *op, const tn_rewrite *step)
{
    for (; at; at = at->outer)
        if (at->op == op && (at->step->rule.apply == step->rule.apply ||
                             (at->step->restates && step != s->goal->follower)))
            return true;
    return false;
}

static bool is_used(const tn_node *node)
{
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i]->uses)
            return true;
    return false;
}

/* Half of the list is kept for approximations, which must not go unreported. */
static void add_step(search *s, const tn_rewrite *step)
{
    for (int i = 0; i < s->step_count; i++)
        if (s->steps[i].rule.apply == step->rule.apply)
            return;
    if (s->step_count < MOST_STEPS / 2 || (step->rule.approximate && s->step_count < MOST_STEPS))
        s->steps[s->step_count++] = *step;
}

static tn_status fit_built(search *s, tn_builder *b, const path *here, bool *fitted)
{
    for (tn_node *made = b->before->previous; made != b->after; made = made->previous)
        if (!is_used(made))
            tn_node_remove(made);
    *fitted = true;
    for (tn_node *made = tn_builder_first(b), *next; made != b->before && *fitted; made = next) {
        next = made->next;
        int dead_ends = s->dead_ends;
        TN_TRY(fit_node(s, made, here, fitted));
        if (*fitted) /* a long rewrite may need a few tries for each of its nodes */
            s->dead_ends = dead_ends;
    }
    return TN_OK;
}

static void announce(const search *s, const tn_node *node)
{
    const tn_goal *goal = s->goal;
    for (int i = 0; i < s->step_count; i++) {
        if (!s->is_rehearsal && goal->on_step)
            goal->on_step(goal->context, node, &s->steps[i]);
        else if (s->is_rehearsal && s->steps[i].rule.approximate)
            goal->on_offer(goal->context, node, &s->steps[i]);
    }
}

static bool may_try(search *s, const tn_node *node, const tn_rewrite *step, const path *outer)
{
    if (!step->rule.apply || (step->op && !tn_is(node, step->op)) ||
        (outer && outer->depth >= MOST_DEPTH) || s->dead_ends > MOST_DEAD_ENDS ||
        is_barred(s, outer, node->op, step))
        return false;
    s->met_approximation |= step->rule.approximate;
    return !step->rule.approximate || s->approximates;
}

/* Whether a rule made the node's own operator again, in a form that needs more than another opset.
 */
static bool needs_another_step(const search *s, const tn_builder *b)
{
    for (const tn_node *made = tn_builder_first(b); made != b->before; made = made->next)
        if (made->op == b->before->op && !tn_is_constant_node(made) &&
            (!s->goal->opset || tn_fits_opset(b->module, made, s->goal->opset)) &&
            !s->goal->accepts(s->goal->context, made))
            return true;
    return false;
}

/* With `put_off`, a rule that needs another step is dropped, and `*put_off` says so. */
static tn_status attempt(search *s, tn_node *node, const tn_rewrite *step, const path *outer,
                         bool *put_off, bool *fitted)
{
    if (!outer)
        s->dead_ends = TN_MIN(s->dead_ends, MOST_DEAD_ENDS - SPARE_DEAD_ENDS);
    if (*fitted || !may_try(s, node, step, outer))
        return TN_OK;
    tn_builder b;
    tn_builder_begin(&b, node, s->err);
    uint64_t nodes_made = b.module->nodes_made;
    int step_count = s->step_count;
    step->rule.apply(&b, node);
    tn_status status = b.status;
    if (tn_builder_is_complete(&b) && !(put_off && (*put_off = needs_another_step(s, &b)))) {
        path here = {node->op, step, outer, outer ? outer->depth + 1 : 1};
        add_step(s, step);
        status = fit_built(s, &b, &here, fitted);
        s->dead_ends += !*fitted;
    }
    *fitted &= status == TN_OK;
    if (*fitted && !outer)
        announce(s, node);
    if (*fitted && (outer || !s->is_rehearsal))
        return tn_builder_commit(&b);

    tn_builder_discard(&b);
    b.module->nodes_made = nodes_made;
    s->step_count = step_count;
    if (tn_is_fatal(status))
        return status;
    if (status != TN_OK && !s->why[0])
        snprintf(s->why, sizeof s->why, "%.500s", s->err->message);
    return TN_OK;
}

static tn_status try_rule(search *s, tn_node *node, const tn_rewrite *step, const path *outer,
                          bool *fitted)
{
    return attempt(s, node, step, outer, NULL, fitted);
}

static bool has_newest_meaning(const tn_node *node)
{
    return node->op && tn_op_until(node->graph->module->ops, node->op) >= TN_NEWEST_OPSET;
}

/* Rules that fit the node in one step go first, so that a chain has no step that does not help. */
static tn_status try_lists(search *s, tn_node *node, tn_rewrite_lists lists, bool restating,
                           const path *outer, bool *fitted)
{
    if (*fitted || !lists || !has_newest_meaning(node))
        return TN_OK;
    const tn_rewrite *later[MOST_STEPS];
    int later_count = 0;
    for (; *lists; lists++)
        for (const tn_rewrite *step = *lists;
             *lists != s->goal->skipped_list && step->rule.apply && !*fitted; step++) {
            bool put_off = false, may_wait = !restating && later_count < MOST_STEPS;
            if (step->restates == restating)
                TN_TRY(attempt(s, node, step, outer, may_wait ? &put_off : NULL, fitted));
            if (put_off)
                later[later_count++] = step;
        }
    for (int i = 0; i < later_count; i++)
        TN_TRY(try_rule(s, node, later[i], outer, fitted));
    return TN_OK;
}

static tn_status fit_node(search *s, tn_node *node, const path *outer, bool *fitted)
{
    const tn_goal *goal = s->goal;
    *fitted = tn_is_constant_node(node);
    if (goal->follower && has_newest_meaning(node))
        TN_TRY(try_rule(s, node, goal->follower, outer, fitted));
    if (*fitted)
        return TN_OK;
    *fitted = goal->accepts(goal->context, node);
    if (*fitted)
        return tn_each_subgraph(node, fit_graph, (void *)goal, s->err);
    if (!node->op)
        return TN_OK;
    if (goal->widener)
        TN_TRY(try_rule(s, node, goal->widener, outer, fitted));
    TN_TRY(try_lists(s, node, goal->rewrite_lists, true, outer, fitted));
    for (int i = 0; i < TN_MAX_RULES; i++)
        TN_TRY(try_rule(s, node, &(tn_rewrite){.rule = node->op->rules[i]}, outer, fitted));
    return try_lists(s, node, goal->rewrite_lists, false, outer, fitted);
}

/* The latest nodes whose search was long and vain. Networks repeat their layers, and a node like
 * one of these gets only the spare tries. */
typedef struct hard_cases {
    const tn_node *nodes[32];
    size_t count;
} hard_cases;

static bool are_alike(const tn_value *a, const tn_value *b)
{
    if (!a || !b)
        return a == b;
    return a->is_constant == b->is_constant && a->tensor.dtype == b->tensor.dtype &&
           tn_shape_same(&a->tensor, &b->tensor);
}

static bool resembles(const hard_cases *hard, const tn_node *node)
{
    for (size_t k = 0; k < TN_MIN(hard->count, TN_COUNT(hard->nodes)); k++) {
        const tn_node *other = hard->nodes[k];
        bool is_alike = other->op == node->op && other->input_count == node->input_count &&
                        are_alike(other->outputs[0], node->outputs[0]);
        for (int i = 0; i < node->input_count && is_alike; i++)
            is_alike = are_alike(other->inputs[i], node->inputs[i]);
        if (is_alike)
            return true;
    }
    return false;
}

static tn_status fit_graph_node(const tn_goal *goal, tn_node *node, hard_cases *hard, tn_error *err)
{
    search exact, rough;
    bool fitted = false, is_hard = node->output_count > 0 && resembles(hard, node);
    begin_search(&exact, goal, false, err);
    exact.dead_ends = is_hard ? MOST_DEAD_ENDS : 0;
    tn_status status = fit_node(&exact, node, NULL, &fitted);
    if (status == TN_OK && !fitted && exact.met_approximation &&
        (goal->allow_approximate || goal->on_offer)) {
        begin_search(&rough, goal, true, err);
        rough.is_rehearsal = !goal->allow_approximate;
        rough.dead_ends = is_hard && rough.is_rehearsal ? MOST_DEAD_ENDS : 0;
        status = fit_node(&rough, node, NULL, &fitted);
        fitted &= !rough.is_rehearsal;
    }
    if (status != TN_OK)
        return tn_wrap(err, status, "%s", tn_node_label(node).text);
    if (fitted)
        return TN_OK;
    if (!is_hard && node->output_count > 0 && exact.dead_ends >= MOST_DEAD_ENDS - SPARE_DEAD_ENDS)
        hard->nodes[hard->count++ % TN_COUNT(hard->nodes)] = node;
    if (goal->on_misfit)
        goal->on_misfit(goal->context, node, exact.why);
    return tn_each_subgraph(node, fit_graph, (void *)goal, err);
}

static bool is_left_alone(const tn_goal *goal, const tn_node *node)
{
    return goal->leaves && goal->leaves(goal->context, node);
}

static tn_status fit_graph(tn_graph *graph, void *goal, tn_error *err)
{
    hard_cases hard = {0};
    for (tn_node *node = graph->first, *next; node; node = next) {
        next = node->next;
        if (!is_left_alone(goal, node))
            TN_TRY(fit_graph_node(goal, node, &hard, err));
        TN_TRY(tn_stop_check(graph->module->limits.stop, err));
    }
    return TN_OK;
}

tn_status tn_fit(tn_graph *graph, const tn_goal *goal, tn_error *err)
{
    tn_error unread;
    TN_RUN_PASS(fit_graph, graph, (void *)goal, err ? err : &unread);
    tn_remove_dead_nodes(graph);
    return TN_OK;
}

bool tn_could_fit(tn_node *node, const tn_goal *goal)
{
    search s;
    tn_error unread;
    bool fitted = false;
    begin_search(&s, goal, false, &unread);
    s.is_rehearsal = true;
    return fit_node(&s, node, NULL, &fitted) == TN_OK && fitted;
}

/* ---- Groups ---- */

typedef struct group_search {
    const tn_goal *goal;
    tn_rewrite_lists merges;
} group_search;

static bool has_merge(tn_rewrite_lists lists, const tn_node *node)
{
    for (; *lists; lists++)
        for (const tn_rewrite *step = *lists; step->rule.apply; step++)
            if (tn_is(node, step->op))
                return true;
    return false;
}

static bool is_misfit(const tn_goal *goal, const tn_node *node)
{
    return node && !tn_is_constant_node(node) && !goal->accepts(goal->context, node);
}

static bool borders_misfit(const tn_goal *goal, const tn_node *node)
{
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && is_misfit(goal, node->inputs[i]->producer))
            return true;
    return is_misfit(goal, node);
}

static tn_status fit_groups_in(tn_graph *graph, void *context, tn_error *err)
{
    const group_search *g = context;
    for (tn_node *node = graph->first, *next; node; node = next) {
        next = node->next;
        if (is_left_alone(g->goal, node))
            continue;
        TN_TRY(tn_each_subgraph(node, fit_groups_in, context, err));
        if (!has_merge(g->merges, node) || !borders_misfit(g->goal, node))
            continue;
        search s;
        bool fitted = false;
        begin_search(&s, g->goal, false, err);
        tn_status status = try_lists(&s, node, g->merges, false, NULL, &fitted);
        if (status != TN_OK)
            return tn_wrap(err, status, "%s", tn_node_label(node).text);
    }
    return TN_OK;
}

tn_status tn_fit_groups(tn_graph *graph, const tn_goal *goal, tn_rewrite_lists merges,
                        tn_error *err)
{
    tn_error unread;
    group_search groups = {goal, merges};
    TN_RUN_PASS(fit_groups_in, graph, &groups, err ? err : &unread);
    tn_remove_dead_nodes(graph);
    return TN_OK;
}
