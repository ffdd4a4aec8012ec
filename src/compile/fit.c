/* Fitting a graph to a goal: a depth-first search over rewrite rules. */
#include "compile/fit.h"

#include <stdio.h>
#include <string.h>

#include "ops/constant.h"
#include "ops/widen.h"

#define MOST_DEPTH 16
/* Rewrites tried and dropped for one node, before it is given up. */
#define MOST_DEAD_ENDS 256

/* A rule is used once on a path, so opset rules cannot cycle. */
typedef struct path {
    const tn_op *op;
    tn_rule_fn rule;
    const struct path *outer;
    int depth;
} path;

typedef struct search {
    const tn_goal *goal;
    tn_error *err;
    int dead_ends;
    char why[512]; /* the first reason that a rule gave */
} search;

static tn_status fit_node(search *s, tn_node *node, const path *outer, bool *fitted);

static bool is_on_path(const path *at, const tn_op *op, tn_rule_fn rule)
{
    for (; at; at = at->outer)
        if (at->op == op && at->rule == rule)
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

static tn_status fit_built(search *s, tn_builder *b, const path *here, bool *fitted)
{
    for (tn_node *made = b->before->previous; made != b->after; made = made->previous)
        if (!is_used(made))
            tn_node_remove(made);
    *fitted = true;
    for (tn_node *made = tn_builder_first(b), *next; made != b->before && *fitted; made = next) {
        next = made->next;
        TN_TRY(fit_node(s, made, here, fitted));
    }
    return TN_OK;
}

static tn_status try_rule(search *s, tn_node *node, const tn_rule *rule, const path *outer,
                          bool *fitted)
{
    path here = {node->op, rule->apply, outer, outer ? outer->depth + 1 : 1};
    if (*fitted || !rule->apply || (rule->approximate && !s->goal->allow_approximate) ||
        here.depth > MOST_DEPTH || s->dead_ends > MOST_DEAD_ENDS ||
        is_on_path(outer, node->op, rule->apply))
        return TN_OK;

    tn_builder b;
    tn_builder_begin(&b, node, s->err);
    uint64_t nodes_made = b.module->nodes_made;
    rule->apply(&b, node);
    tn_status status = b.status;
    if (tn_builder_is_complete(&b)) {
        status = fit_built(s, &b, &here, fitted);
        s->dead_ends += !*fitted;
    }
    if (status == TN_OK && *fitted) {
        if (!outer && s->goal->on_rewrite)
            s->goal->on_rewrite(s->goal->context, node, rule, &b);
        return tn_builder_commit(&b);
    }
    *fitted = false;
    tn_builder_discard(&b);
    b.module->nodes_made = nodes_made;
    if (status == TN_NO_MEMORY || status == TN_LIMIT)
        return status;
    if (status != TN_OK && !s->why[0])
        snprintf(s->why, sizeof s->why, "%.500s", s->err->message);
    return TN_OK;
}

static tn_status fit_graph(tn_graph *graph, void *goal, tn_error *err);

static tn_status fit_node(search *s, tn_node *node, const path *outer, bool *fitted)
{
    static const tn_rule widen = {"compute_in_float32", tn_compute_in_float32, false};
    const tn_goal *goal = s->goal;
    *fitted = tn_is_constant_node(node) || goal->accepts(goal->context, node);
    if (*fitted)
        return tn_is_constant_node(node) ? TN_OK
                                         : tn_each_subgraph(node, fit_graph, (void *)goal, s->err);
    if (!node->op)
        return TN_OK;
    if (goal->widens_halves)
        TN_TRY(try_rule(s, node, &widen, outer, fitted));
    for (int i = 0; i < TN_MAX_RULES; i++)
        TN_TRY(try_rule(s, node, &node->op->rules[i], outer, fitted));
    for (size_t i = 0; i < goal->rewrite_count && !*fitted; i++)
        if (!goal->rewrites[i].op || tn_is(node, goal->rewrites[i].op))
            TN_TRY(try_rule(s, node, &goal->rewrites[i].rule, outer, fitted));
    return TN_OK;
}

static tn_status fit_graph(tn_graph *graph, void *context, tn_error *err)
{
    const tn_goal *goal = context;
    for (tn_node *node = graph->first, *next; node; node = next) {
        next = node->next;
        search s;
        s.goal = goal, s.err = err, s.dead_ends = 0, s.why[0] = '\0';
        bool fitted = false;
        tn_status status = fit_node(&s, node, NULL, &fitted);
        if (status != TN_OK)
            return tn_wrap(err, status, "%s", tn_node_label(node).text);
        if (fitted)
            continue;
        if (goal->on_misfit)
            goal->on_misfit(goal->context, node, s.why);
        TN_TRY(tn_each_subgraph(node, fit_graph, context, err));
    }
    return TN_OK;
}

tn_status tn_fit(tn_graph *graph, const tn_goal *goal, tn_error *err)
{
    tn_error unread;
    TN_TRY(fit_graph(graph, (void *)goal, err ? err : &unread));
    tn_remove_dead_nodes(graph);
    return TN_OK;
}
