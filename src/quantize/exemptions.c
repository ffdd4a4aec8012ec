/* What stays in float because the user said so, or because it runs on the host. */
#include "quantize/exemptions.h"

#include <string.h>

#include "base/options.h"
#include "quantize/balance.h"
#include "quantize/roles.h"

static size_t plain_length(const char *name, size_t length)
{
    size_t suffix = strlen(TN_BALANCED_SUFFIX);
    bool has_suffix =
        length > suffix && !memcmp(name + length - suffix, TN_BALANCED_SUFFIX, suffix);
    return has_suffix ? length - suffix : length;
}

static bool is_same(const char *own, tn_string name)
{
    size_t length = plain_length(name.bytes, name.length);
    return own && length > 0 && plain_length(own, strlen(own)) == length &&
           !memcmp(own, name.bytes, length);
}

/* A layer goes by its own name, by its result's, and by that of its activation's result. */
static bool is_named(const tn_node *node, tn_string name)
{
    const tn_value *result = node->output_count > 0 ? node->outputs[0] : NULL;
    const tn_node *next = result ? tn_only_consumer(result) : NULL;
    return is_same(node->name, name) || (node->origin && is_same(node->origin->name, name)) ||
           (result && is_same(result->name, name)) ||
           (tn_is_fused_activation(next) && is_same(next->outputs[0]->name, name));
}

static bool has_name(const tn_graph *graph, tn_string name)
{
    for (int i = 0; i < graph->input_count; i++)
        if (is_same(graph->inputs[i]->name, name))
            return true;
    for (const tn_node *node = graph->first; node; node = node->next)
        if (is_named(node, name))
            return true;
    return false;
}

/* Each value of the option is one name or, failing that, several with commas between. */
static tn_status read_names(const tn_graph *graph, tn_exemptions *exempt, tn_error *err)
{
    size_t cursor = 0;
    for (const char *text; (text = tn_option_next(graph->module->options, "keep-float", &cursor));)
        for (size_t length; *text; text += length + (text[length] != '\0')) {
            length = strlen(text);
            length = has_name(graph, (tn_string){text, length}) ? length : strcspn(text, ",");
            if (!has_name(graph, (tn_string){text, length}))
                return tn_fail(err, TN_INVALID_ARGUMENT,
                               "--keep-float: no node to be quantized is named '%.*s'; `tenon "
                               "compare` lists the layers",
                               (int)length, text);
            exempt->names = tn_arena_grow(&graph->module->arena, exempt->names, exempt->name_count,
                                          sizeof(tn_string));
            if (!exempt->names)
                return tn_out_of_memory(err);
            exempt->names[exempt->name_count++] = (tn_string){text, length};
        }
    return TN_OK;
}

static bool has_address(const tn_map *set, const void *address)
{
    uintptr_t key = (uintptr_t)address;
    return tn_map_find(set, &key, sizeof key) != NULL;
}

tn_status tn_read_exemptions(const tn_graph *graph, const tn_plan *plan, tn_exemptions *out,
                             tn_error *err)
{
    tn_arena *arena = &graph->module->arena;
    *out = (tn_exemptions){.host_origins.arena = arena, .accelerated_nodes.arena = arena};
    for (size_t i = 0; plan && i < plan->main_piece_count; i++) {
        tn_node *node = plan->pieces[i].node;
        bool is_on_host = plan->pieces[i].placement != TN_ON_ACCELERATOR;
        uintptr_t key = is_on_host ? (uintptr_t)node->origin : (uintptr_t)node;
        if (!tn_map_store(is_on_host ? &out->host_origins : &out->accelerated_nodes, &key,
                          sizeof key, node))
            return tn_out_of_memory(err);
    }
    return read_names(graph, out, err);
}

bool tn_keeps_float(void *exemptions, const tn_node *node)
{
    const tn_exemptions *exempt = exemptions;
    for (size_t i = 0; i < exempt->name_count; i++)
        if (is_named(node, exempt->names[i]))
            return true;
    return has_address(&exempt->host_origins, node->origin) &&
           !has_address(&exempt->accelerated_nodes, node);
}

/* Every other result has been given a name. */
const tn_value *tn_known_as(const tn_value *value)
{
    return !value->name && tn_made_by(value, "Mul") ? value->producer->inputs[0] : value;
}

bool tn_is_named_to_keep(void *exemptions, const tn_value *value)
{
    const tn_exemptions *exempt = exemptions;
    value = tn_known_as(value);
    const tn_node *node = value->producer;
    const tn_node *layer = tn_is_fused_activation(node) ? node->inputs[0]->producer : NULL;
    for (size_t i = 0; i < exempt->name_count; i++)
        if (is_same(value->name, exempt->names[i]) || (node && is_named(node, exempt->names[i])) ||
            (layer && is_named(layer, exempt->names[i])))
            return true;
    return false;
}
