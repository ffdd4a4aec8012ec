/* Finding a target's patterns in a graph: each step is sought among the readers of a tensor that an
 * earlier step has bound. */
#include "target/match.h"

#include <string.h>

#define MOST_TRIES 1000 /* for one first node, so that wide graphs stay quick */

typedef struct binding {
    const tn_value *tensors[TN_PATTERN_TENSORS];
} binding;

typedef struct search {
    tn_judge *judge;
    const tn_pattern *pattern;
    tn_node *nodes[TN_PATTERN_STEPS];
    int tries;
} search;

static bool match_from(search *s, int index, const binding *bound);

static bool bind_tensor(binding *bound, int tensor, const tn_value *value)
{
    if (tensor == TN_ANY_TENSOR)
        return true;
    if (!bound->tensors[tensor])
        bound->tensors[tensor] = value;
    return value && bound->tensors[tensor] == value;
}

static bool bind_ports(binding *bound, const tn_pattern_step *step, const tn_node *node, int swap)
{
    bool agrees = node->output_count >= step->output_count;
    for (int i = 0; i < step->input_count && agrees; i++)
        agrees = bind_tensor(bound, step->inputs[i], tn_input(node, i ^ swap));
    for (int i = 0; i < step->output_count && agrees; i++)
        agrees = bind_tensor(bound, step->outputs[i], node->outputs[i]);
    return agrees;
}

static bool suits(search *s, const tn_pattern_step *step, const tn_node *node)
{
    tn_label key;
    if (strcmp(step->op, tn_operator_key(node->domain, node->type, &key)) != 0)
        return false;
    tn_judge *judge = s->judge;
    tn_arena_reset(&judge->scratch);
    tn_subject subject = {judge->module,
                          node,
                          judge->opset,
                          .scratch = &judge->scratch,
                          .target = judge->target,
                          .graph_ops = &judge->graph_ops};
    bool holds = tn_condition_test(step->condition, &subject) == TN_TRUE;
    judge->ran_out_of_memory |= subject.ran_out_of_memory;
    return holds;
}

static bool try_node(search *s, int index, const binding *bound, tn_node *node)
{
    const tn_pattern_step *step = &s->pattern->steps[index];
    for (int i = 0; i < index; i++)
        if (s->nodes[i] == node)
            return false;
    if (!suits(s, step, node))
        return false;
    s->nodes[index] = node;
    bool commutes = tn_is(node, "Add") || tn_is(node, "Mul");
    for (int swap = 0; swap <= commutes; swap++) {
        binding extended = *bound;
        if (bind_ports(&extended, step, node, swap) && match_from(s, index + 1, &extended))
            return true;
    }
    return false;
}

static bool match_from(search *s, int index, const binding *bound)
{
    if (index == s->pattern->step_count)
        return true;
    const tn_pattern_step *step = &s->pattern->steps[index];
    const tn_value *known = NULL;
    for (int i = 0; i < step->input_count && !known; i++)
        known = step->inputs[i] == TN_ANY_TENSOR ? NULL : bound->tensors[step->inputs[i]];
    for (const tn_use *use = known ? known->uses : NULL; use && s->tries++ < MOST_TRIES;
         use = use->next)
        if (use->node->graph == s->nodes[0]->graph && try_node(s, index, bound, use->node))
            return true;
    return false;
}

void tn_match_patterns(tn_judge *judge, const tn_graph *graph, tn_match_fn on_match, void *context)
{
    static const binding nothing;
    for (size_t i = 0; i < judge->target->pattern_count; i++) {
        search s = {.judge = judge, .pattern = &judge->target->patterns[i]};
        for (tn_node *node = graph->first; node && s.pattern->step_count > 0; node = node->next) {
            s.tries = 0;
            if (try_node(&s, 0, &nothing, node))
                on_match(context, s.pattern, s.nodes);
        }
    }
}
