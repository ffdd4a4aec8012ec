/* Giving a graph the names that ONNX asks for.
 *
 * A first walk lets the source's names claim their places, so that the second, which makes up the
 * rest, cannot take one of them. Names are unique across all subgraphs. */
#include <string.h>

#include "onnx/encode.h"

typedef struct constant_list {
    tn_value **values;
    size_t count;
} constant_list;

typedef struct namer {
    tn_named_graph *named;
    tn_module *module;
    int opset;
    tn_map values, nodes; /* the owner of each name */
    tn_map weights;       /* the listed constant, by weight and graph */
    size_t serial;
    const char *stranded; /* an output that needs an Identity which the opset lacks */
} namer;

static bool owns(const tn_map *names, const char *name, const void *owner)
{
    return name && tn_map_get(names, name) == owner;
}

/* Takes the name if it is free. False only when out of memory. */
static bool claim(tn_map *names, const char *name, void *owner)
{
    return !name || !name[0] || tn_map_get(names, name) || tn_map_put(names, name, owner);
}

/* Keeps `*name` if `owner` has claimed it; otherwise makes one up from it or from `stem`. */
static bool settle(namer *n, tn_map *names, const char **name, const char *stem, void *owner)
{
    if (owns(names, *name, owner))
        return true;
    tn_arena *arena = &n->module->arena;
    stem = *name && **name ? *name : stem;
    do
        *name = n->named->is_for_package
                    ? tn_arena_format(arena, "%c%zu", TN_UNNAMED_MARK, ++n->serial)
                    : tn_arena_format(arena, "%s_%zu", stem, ++n->serial);
    while (*name && tn_map_get(names, *name));
    return *name && tn_map_put(names, *name, owner);
}

static bool settle_value(namer *n, tn_value *value, const char *stem)
{
    return settle(n, &n->values, &value->name, stem, value);
}

/* ---- Outputs ---- */

static tn_value *pass_through_identity(namer *n, tn_graph *graph, int index)
{
    tn_value *value = tn_output(graph, index);
    tn_node *identity = tn_node_create(n->module, "", "Identity", 1, 1);
    if (!identity)
        return NULL;
    identity->opset = n->opset;
    tn_set_like(&identity->outputs[0]->tensor, &value->tensor);
    tn_node_set_input(identity, 0, value);
    tn_node_insert(graph, identity, NULL);
    tn_node_set_input(graph->result, index, identity->outputs[0]);
    return identity->outputs[0];
}

static bool identity_takes(const namer *n, const tn_tensor *type)
{
    return n->opset >= (type->is_optional ? 16 : type->is_sequence ? 14 : 1);
}

static bool claim_output(namer *n, tn_graph *graph, int index)
{
    tn_value *value = tn_output(graph, index);
    const char *name = graph->output_names[index];
    bool is_main = graph == n->named->graph;
    if (is_main && owns(&n->values, name, value))
        return true; /* an input under its own name, or one output listed twice */
    if (!value->producer || owns(&n->values, value->name, value)) {
        if (!identity_takes(n, &value->tensor)) {
            n->stranded = is_main ? name : n->stranded;
            return true;
        }
        if (!(value = pass_through_identity(n, graph, index)))
            return false;
    }
    value->name = name;
    return claim(&n->values, name, value) && settle_value(n, value, "output");
}

/* ---- The first walk ---- */

static bool is_plain_constant(const tn_value *value)
{
    return value && !value->producer && !value->is_input;
}

static bool claim_constants(namer *n, const tn_node *node)
{
    for (int i = 0; i < node->input_count + node->capture_count; i++)
        if (is_plain_constant(node->inputs[i]) &&
            !claim(&n->values, node->inputs[i]->name, node->inputs[i]))
            return false;
    return true;
}

static bool claim_node(namer *n, tn_node *node)
{
    if (node->origin && node->origin->name && (n->named->is_for_package || !node->name[0]))
        node->name = node->origin->name;
    for (int i = 0; i < node->output_count; i++)
        if (!claim(&n->values, node->outputs[i]->name, node->outputs[i]))
            return false;
    return claim_constants(n, node) &&
           (n->named->is_for_package || claim(&n->nodes, node->name, node));
}

static bool claim_graph(namer *n, tn_graph *graph)
{
    for (int i = 0; i < graph->input_count; i++)
        if (!claim(&n->values, graph->inputs[i]->name, graph->inputs[i]))
            return false;
    for (int i = 0; i < tn_output_count(graph); i++)
        if (!claim_output(n, graph, i))
            return false;
    for (tn_node *node = graph->first; node; node = node->next)
        if (!claim_node(n, node))
            return false;
    for (tn_node *node = graph->first; node; node = node->next)
        for (int i = 0; i < node->attr_count; i++)
            if (node->attrs[i].kind == TN_ATTR_GRAPH && !claim_graph(n, node->attrs[i].graph))
                return false;
    return true;
}

/* ---- The second walk ---- */

static bool list_constant(namer *n, const tn_graph *graph, tn_value *value)
{
    tn_arena *arena = &n->module->arena;
    uintptr_t key = (uintptr_t)graph;
    constant_list *list = tn_map_find(&n->named->initializers, &key, sizeof key);
    if (!list && (!(list = TN_NEW(arena, constant_list, 1)) ||
                  !tn_map_store(&n->named->initializers, &key, sizeof key, list)))
        return false;
    if (!(list->values = tn_arena_grow(arena, list->values, list->count, sizeof(tn_value *))))
        return false;
    list->values[list->count++] = value;
    return true;
}

/* A large weight goes to the main graph, where every subgraph sees it. A small one stays beside its
 * reader, since other tools infer shapes only from the constants of the same graph. */
static bool settle_constant(namer *n, const tn_graph *graph, tn_value *value)
{
    struct {
        tn_weight_key weight;
        const tn_graph *home;
    } key;
    memset(&key, 0, sizeof key);
    if (n->named->is_for_package)
        key.weight.holder = value; /* the package's own table does the sharing */
    else
        key.weight = tn_weight_key_of(value);
    key.home = key.weight.size > TN_EXTERNAL_THRESHOLD ? n->named->graph : graph;

    const tn_value *listed = tn_map_find(&n->weights, &key, sizeof key);
    if (listed) {
        value->name = listed->name;
        return true;
    }
    return settle_value(n, value, "constant") && list_constant(n, key.home, value) &&
           tn_map_store(&n->weights, &key, sizeof key, value);
}

static bool settle_constants(namer *n, const tn_graph *graph, const tn_node *node)
{
    for (int i = 0; i < node->input_count + node->capture_count; i++)
        if (is_plain_constant(node->inputs[i]) && !settle_constant(n, graph, node->inputs[i]))
            return false;
    return true;
}

/* With no signature to go by, as for an unknown operator, it is as the source left it. */
static bool may_be_omitted(const tn_node *node, int index)
{
    if (!node->signature)
        return !node->op;
    for (int i = 0; node->signature->outputs[i].name; i++)
        if (i == index)
            return node->signature->outputs[i].arity == TN_OPTIONAL;
    return false;
}

static bool is_omitted(const tn_node *node, int index)
{
    const tn_value *output = node->outputs[index];
    return !output->name && !output->uses && may_be_omitted(node, index);
}

int tn_onnx_output_count(const tn_node *node)
{
    int count = node->output_count;
    while (count > 1 && !node->outputs[count - 1]->name)
        count--;
    return count;
}

static bool settle_graph(namer *n, tn_graph *graph, const tn_node *owner);

static bool settle_node(namer *n, tn_node *node)
{
    if (!settle_constants(n, node->graph, node) ||
        (!n->named->is_for_package && !settle(n, &n->nodes, &node->name, node->type, node)))
        return false;
    for (int i = 0; i < node->output_count; i++)
        if (!is_omitted(node, i) && !settle_value(n, node->outputs[i], node->type))
            return false;
    for (int i = 0; i < node->attr_count; i++)
        if (node->attrs[i].kind == TN_ATTR_GRAPH && !settle_graph(n, node->attrs[i].graph, node))
            return false;
    return true;
}

static bool settle_graph(namer *n, tn_graph *graph, const tn_node *owner)
{
    if (!graph->name[0])
        graph->name = owner ? "body" : "main";
    for (int i = 0; i < graph->input_count; i++)
        if (!settle_value(n, graph->inputs[i], "input"))
            return false;
    for (int i = 0; owner && i < graph->capture_count; i++) {
        const tn_value *outer = owner->inputs[owner->input_count + i];
        graph->inputs[graph->input_count + i]->name = outer ? outer->name : NULL;
    }
    for (tn_node *node = graph->first; node; node = node->next)
        if (!settle_node(n, node))
            return false;
    if (!settle_constants(n, graph, graph->result))
        return false;
    for (int i = 0; i < tn_output_count(graph); i++)
        graph->output_names[i] = tn_output(graph, i)->name;
    return true;
}

static tn_status name_graph(tn_graph *graph, int opset, bool for_package, tn_named_graph *out,
                            tn_error *err)
{
    tn_module *module = graph->module;
    uint64_t nodes_made = module->nodes_made; /* a copy for writing is no growth of the model */
    *out = (tn_named_graph){.graph = tn_graph_clone(graph),
                            .is_for_package = for_package,
                            .initializers.arena = &module->arena};
    tn_arena scratch = {0};
    namer n = {.named = out, .module = module, .opset = opset};
    n.values.arena = n.nodes.arena = n.weights.arena = &scratch;
    bool is_named = out->graph && claim_graph(&n, out->graph) &&
                    settle_graph(&n, out->graph, NULL) && tn_choose_versions(out, opset);
    tn_arena_free(&scratch);
    module->nodes_made = nodes_made;
    if (n.stranded)
        return tn_fail(err, TN_UNSUPPORTED,
                       "output '%s' only renames a sequence or an optional, which opset %d cannot "
                       "do; use --opset 16 or later",
                       n.stranded, opset);
    return is_named ? TN_OK : tn_out_of_memory(err);
}

tn_status tn_onnx_name_graph(tn_graph *graph, int opset, tn_named_graph *out, tn_error *err)
{
    return name_graph(graph, opset, false, out, err);
}

tn_status tn_name_for_package(tn_graph *graph, int opset, tn_named_graph *out, tn_error *err)
{
    return name_graph(graph, opset, true, out, err);
}

tn_value *const *tn_onnx_initializers(const tn_named_graph *named, const tn_graph *graph,
                                      size_t *count)
{
    uintptr_t key = (uintptr_t)graph;
    const constant_list *list = tn_map_find(&named->initializers, &key, sizeof key);
    *count = list ? list->count : 0;
    return list ? list->values : NULL;
}
