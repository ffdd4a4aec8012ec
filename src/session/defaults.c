/* Inputs that have a default: which stay inputs, and which become constants. */
#include "session/defaults.h"

#include <string.h>

#include "base/options.h"
#include "ops/table.h"

/* Nodes between a weight and its layer: a Cast and a Transpose, say. */
#define MOST_STEPS_TO_LAYER 2

/* ---- Telling a list of the weights from inputs that are meant to be given ---- */

static bool is_initializer(const tn_value *value)
{
    return value && (value->default_value || (value->is_constant && !value->producer));
}

/* The operators that count their own arithmetic are the layers. */
static bool is_layer(const tn_node *node)
{
    const tn_op *op = tn_find_op(node->graph->module->ops, node->domain, node->type, node->opset);
    return op && op->cost;
}

/* The matrix or kernel that a layer's operand is, or is made from; else NULL. */
static const tn_value *weight_behind(const tn_value *value)
{
    for (int step = 0; step < MOST_STEPS_TO_LAYER && value && value->producer; step++)
        value = tn_input(value->producer, 0);
    return is_initializer(value) && value->tensor.rank >= 2 ? value : NULL;
}

static tn_status count_constant(tn_value *value, void *count, tn_error *err)
{
    (void)value, (void)err;
    ++*(size_t *)count;
    return TN_OK;
}

/* Exporters do so when told to keep initializers as inputs, and later tools may add a few more. */
static bool lists_its_weights(tn_graph *graph)
{
    size_t listed = 0, unlisted = 0, constants = 0;
    for (const tn_node *node = graph->first; node; node = node->next)
        for (int i = 1; i < node->input_count; i++) {
            const tn_value *weight = weight_behind(node->inputs[i]);
            if (weight && is_layer(node))
                ++*(weight->default_value ? &listed : &unlisted);
        }
    tn_each_constant(graph, count_constant, &constants, NULL);
    int defaults = graph->input_count - tn_required_input_count(graph);
    return listed > unlisted && (defaults > 1 || constants == 0);
}

/* ---- The options ---- */

typedef struct choices {
    tn_arena arena;
    tn_map wishes; /* for each default, by name: the option that names it, or "" */
    const char *for_the_rest;
} choices;

static tn_status refuse_name(const tn_graph *graph, const char *option, const char *name,
                             size_t length, tn_error *err)
{
    for (size_t i = 0; i < graph->frozen_count; i++) {
        const char *frozen = graph->frozen_inputs[i].name;
        if (strlen(frozen) != length || memcmp(frozen, name, length) != 0)
            continue;
        if (!strcmp(option, "freeze"))
            return TN_OK;
        return tn_fail(err, TN_INVALID_ARGUMENT,
                       "--overridable: '%s' is a constant; a package must be made again with this "
                       "option, and an ONNX model needs IR version 4 or later",
                       frozen);
    }
    return tn_fail(err, TN_INVALID_ARGUMENT, "--%s: no input named '%.*s' has a default", option,
                   (int)length, name);
}

/* Each value of the option is one name or, failing that, several with commas between. */
static tn_status read_wishes(const tn_graph *graph, const tn_options *options, const char *option,
                             choices *c, tn_error *err)
{
    size_t cursor = 0;
    for (const char *text; (text = tn_option_next(options, option, &cursor));)
        for (size_t length; *text; text += length + (text[length] != '\0')) {
            length = tn_map_get(&c->wishes, text) ? strlen(text) : strcspn(text, ",");
            const char **wish = tn_map_find(&c->wishes, text, length);
            if (wish)
                *wish = option;
            else if (!strcmp(text, "*"))
                c->for_the_rest = option;
            else
                TN_TRY(refuse_name(graph, option, text, length, err));
        }
    return TN_OK;
}

static bool should_freeze(const choices *c, const tn_value *input, bool is_wholesale)
{
    const char *wish = *(const char **)tn_map_get(&c->wishes, input->name);
    wish = wish ? wish : c->for_the_rest;
    if (wish)
        return !strcmp(wish, "freeze");
    /* A size that is left free says that other values are expected. */
    return is_wholesale && (input->tensor.rank < 0 || tn_shape_is_known(&input->tensor));
}

static tn_status settle(tn_graph *graph, const tn_options *options, bool is_wholesale, choices *c,
                        tn_error *err)
{
    const char **wishes = TN_NEW(&c->arena, const char *, graph->input_count);
    for (int i = 0; i < graph->input_count; i++)
        if (!wishes || (graph->inputs[i]->default_value &&
                        !tn_map_put(&c->wishes, graph->inputs[i]->name, (void *)&wishes[i])))
            return tn_out_of_memory(err);
    TN_TRY(read_wishes(graph, options, "freeze", c, err));
    TN_TRY(read_wishes(graph, options, "overridable", c, err));

    int kept = 0;
    for (int i = 0; i < graph->input_count; i++) {
        tn_value *input = graph->inputs[i];
        if (!input->default_value || !should_freeze(c, input, is_wholesale)) {
            graph->inputs[kept++] = input;
            continue;
        }
        tn_replace_uses(input, input->default_value);
        if (!tn_graph_add_frozen(graph, (tn_frozen_input){input->name, &input->tensor, true}))
            return tn_out_of_memory(err);
    }
    graph->input_count = kept;
    return TN_OK;
}

tn_status tn_settle_defaults(tn_graph *graph, const tn_options *options, bool is_compiled,
                             tn_error *err)
{
    if (is_compiled && tn_option_text(options, "freeze", NULL))
        return tn_fail(err, TN_INVALID_ARGUMENT,
                       "--freeze applies to the source model; this package is compiled already");
    bool has_defaults = tn_required_input_count(graph) < graph->input_count;
    bool is_wholesale = has_defaults && !is_compiled && lists_its_weights(graph);
    choices c = {.wishes.arena = &c.arena};
    tn_status status = settle(graph, options, is_wholesale, &c, err);
    tn_arena_free(&c.arena);
    return status == TN_OK ? tn_put_defaults_last(graph, err) : status;
}

tn_status tn_put_defaults_last(tn_graph *graph, tn_error *err)
{
    tn_value **old = tn_arena_copy(&graph->module->arena, (const void *)graph->inputs,
                                   graph->input_count * sizeof *old);
    if (!old)
        return tn_out_of_memory(err);
    int required = 0, others = tn_required_input_count(graph);
    for (int i = 0; i < graph->input_count; i++)
        graph->inputs[old[i]->default_value ? others++ : required++] = old[i];
    return TN_OK;
}

void tn_note_frozen_inputs(const tn_graph *graph, const tn_options *options)
{
    size_t count = graph->frozen_count;
    if (count > 0 && graph->frozen_inputs[count - 1].may_thaw &&
        !tn_option_text(options, "freeze", NULL))
        tn_note(options,
                "the model lists its weights as inputs; they become constants, such as '%s', "
                "unless --overridable names them",
                graph->frozen_inputs[count - 1].name);
}
