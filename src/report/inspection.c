/* What `inspect` says of a model. */
#include "report/inspection.h"

#include <stdlib.h>
#include <string.h>

#include "base/json_writer.h"
#include "graph/description.h"
#include "ops/constant.h"
#include "ops/infer.h"
#include "package/package.h"

typedef struct tally {
    const char *name;
    size_t count;
    double operations;
    bool is_known;
} tally;

typedef struct tn_census {
    tn_graph *graph;
    const char *format;
    const tn_package_file *package; /* may be NULL */
    tn_arena *arena;
    tn_map by_name, weights_seen;
    tally **operators;
    size_t operator_count, node_count;
    double parameters, weight_bytes, operations, activation_bytes;
    bool has_free_sizes;
} census;

/* A size that is not fixed counts as 1. */
static double element_count(const tn_tensor *tensor)
{
    double count = 1;
    for (int i = 0; i < tensor->rank; i++)
        count *= tensor->dims[i] >= 0 ? (double)tensor->dims[i] : 1;
    return count;
}

static tn_status count_weight(tn_value *value, void *context, tn_error *err)
{
    census *c = context;
    uintptr_t key = (uintptr_t)value;
    if (tn_map_find(&c->weights_seen, &key, sizeof key))
        return TN_OK;
    c->parameters += element_count(&value->tensor);
    c->weight_bytes += element_count(&value->tensor) * tn_dtype_bits(value->tensor.dtype) / 8;
    return tn_map_store(&c->weights_seen, &key, sizeof key, value) ? TN_OK : tn_out_of_memory(err);
}

static tn_status count_node(census *c, const tn_node *node, tn_error *err)
{
    const char *name =
        tn_arena_format(c->arena, "%s%s%s", node->domain, node->domain[0] ? ":" : "", node->type);
    tally *entry = name ? tn_map_get(&c->by_name, name) : NULL;
    if (!entry) {
        entry = TN_NEW(c->arena, tally, 1);
        c->operators = tn_arena_grow(c->arena, c->operators, c->operator_count, sizeof(tally *));
        if (!name || !entry || !c->operators || !tn_map_put(&c->by_name, name, entry))
            return tn_out_of_memory(err);
        *entry = (tally){.name = name, .is_known = node->op != NULL};
        c->operators[c->operator_count++] = entry;
    }
    double operations = tn_is_constant_node(node) ? 0 : tn_node_cost(node);
    entry->count++;
    entry->operations += operations;
    c->node_count++;
    c->operations += operations;
    return tn_is(node, "Constant") ? count_weight(node->outputs[0], c, err) : TN_OK;
}

static tn_status count_graph(tn_graph *graph, void *context, tn_error *err)
{
    for (const tn_node *node = graph->first; node; node = node->next) {
        TN_TRY(count_node(context, node, err));
        TN_TRY(tn_each_subgraph(node, count_graph, context, err));
    }
    return tn_each_constant(graph, count_weight, context, err);
}

/* The most bytes alive at once, with every node run by itself. */
static tn_status count_activations(census *c, tn_error *err)
{
    tn_graph_number(c->graph);
    double *freed = TN_NEW(c->arena, double, c->graph->node_count + 1), alive = 0;
    if (!freed)
        return tn_out_of_memory(err);
    for (const tn_node *node = c->graph->first; node; node = node->next) {
        for (int i = 0; i < node->output_count; i++) {
            const tn_value *value = node->outputs[i];
            int last = node->id;
            for (const tn_use *use = value->uses; use; use = use->next)
                last = TN_MAX(last, use->node->id);
            double bytes = element_count(&value->tensor) * (double)tn_element_size(&value->tensor);
            alive += value->is_constant ? 0 : bytes;
            freed[last] += value->is_constant ? 0 : bytes;
            c->has_free_sizes |= !tn_shape_is_known(&value->tensor);
        }
        c->activation_bytes = TN_MAX(c->activation_bytes, alive);
        alive -= freed[node->id];
    }
    return TN_OK;
}

static int by_work(const void *left, const void *right)
{
    const tally *a = *(const tally *const *)left, *b = *(const tally *const *)right;
    if (a->operations != b->operations)
        return a->operations > b->operations ? -1 : 1;
    return strcmp(a->name, b->name);
}

/* ---- Text ---- */

static void print_bounds(tn_text *out, const tn_dims *dims, const tn_tensor *tensor)
{
    for (int i = 0; i < tensor->rank; i++) {
        const tn_dim_info *info = tn_dim_lookup(dims, tensor->dims[i]);
        if (info && info->name && info->most < INT64_MAX) {
            tn_text_add(out, ", ");
            tn_text_name(out, info->name);
            tn_text_format(out, "=%" PRId64 "..%" PRId64, info->least, info->most);
        }
    }
}

static void print_port(tn_text *out, const tn_dims *dims, const char *name, const tn_tensor *tensor)
{
    tn_text_add(out, "  ");
    tn_text_name(out, name);
    tn_label label = tn_tensor_label(dims, tensor);
    tn_text_format(out, ": %s", label.text);
    out->failed |= !label.text[0];
    print_bounds(out, dims, tensor);
    tn_text_add(out, "\n");
}

static void print_field(tn_text *out, const char *label, const char *value)
{
    tn_text_format(out, "  %-15s", label);
    tn_text_name(out, value);
    tn_text_add(out, "\n");
}

static void print_package(tn_text *out, const tn_package_file *package)
{
    const tn_manifest *manifest = tn_package_manifest(package);
    const tn_package_info *info = tn_package_describe(package);
    tn_text_format(out, "\nPackage\n  %-15s%d, ", "format", info->format_version);
    tn_text_quantity(out, (double)info->size, "B");
    tn_text_add(out, info->is_compressed ? ", compressed\n" : "\n");
    print_field(out, "target", manifest->target);
    print_field(out, "tenon version", manifest->version);
    print_field(out, "source SHA-256", manifest->source_sha256);
    print_field(out, "seal", info->seal.text);
    print_field(out, "signer", info->is_signed ? info->signer.text : "none");
    tn_text_format(out, "  %-15s", "graphs");
    for (size_t i = 0; tn_package_graph_name(package, i); i++) {
        tn_text_add(out, i > 0 ? ", " : "");
        tn_text_name(out, tn_package_graph_name(package, i));
    }
    tn_text_format(out, "\n  %-15s%s", "options", manifest->option_count ? "" : "none");
    for (size_t i = 0; i < manifest->option_count; i++) {
        tn_text_add(out, i > 0 ? " --" : "--");
        tn_text_name(out, manifest->options[i].key);
        if (strcmp(manifest->options[i].value, "true") != 0) {
            tn_text_add(out, " ");
            tn_text_name(out, manifest->options[i].value);
        }
    }
    tn_text_add(out, "\n");
}

static void print_quantity(tn_text *out, const char *label, double amount, const char *unit)
{
    tn_text_format(out, "  %-15s", label);
    tn_text_quantity(out, amount, unit);
    tn_text_add(out, "\n");
}

static void print_data_files(tn_text *out, const tn_module *module)
{
    if (module->data_file_count > 0)
        tn_text_add(out, "\nExternal data\n");
    for (size_t i = 0; i < module->data_file_count; i++) {
        tn_text_add(out, "  ");
        tn_text_name(out, module->data_files[i].location);
        tn_text_add(out, ": ");
        tn_text_quantity(out, (double)module->data_files[i].file.size, "B");
        tn_text_add(out, "\n");
    }
}

static void print_text(tn_text *out, const census *c, const char *format)
{
    const tn_graph *graph = c->graph;
    const tn_module *module = graph->module;
    bool is_onnx = !strcmp(format, "onnx");
    tn_text_add(out, is_onnx                  ? "ONNX model"
                     : !strcmp(format, "mlx") ? "MLX Graph IR"
                                              : "tenon package");
    if (is_onnx)
        tn_text_format(out, ", opset %d", tn_module_opset(module, ""));
    if (is_onnx && module->producer && module->producer[0]) {
        tn_text_add(out, ", from ");
        tn_text_name(out, module->producer);
    }
    tn_text_add(out, "\n\nInputs\n");
    for (int i = 0; i < graph->input_count; i++)
        print_port(out, &module->dims, graph->inputs[i]->name, &graph->inputs[i]->tensor);
    tn_text_add(out, "Outputs\n");
    for (int i = 0; i < tn_output_count(graph); i++)
        print_port(out, &module->dims, graph->output_names[i], &tn_output(graph, i)->tensor);

    tn_text_format(out, "\nOperators (%zu nodes)\n", c->node_count);
    for (size_t i = 0; i < c->operator_count; i++) {
        const tally *entry = c->operators[i];
        tn_text_format(out, "  %6zu  %5.1f%%  ", entry->count,
                       c->operations > 0 ? 100 * entry->operations / c->operations : 0);
        tn_text_name(out, entry->name);
        tn_text_add(out, entry->is_known ? "\n" : "  (unknown to tenon)\n");
    }
    tn_text_add(out,
                c->has_free_sizes
                    ? "\nSize, counting each free dimension as 1 (fix them with --dim or --shape)\n"
                    : "\nSize\n");
    print_quantity(out, "parameters", c->parameters, "");
    print_quantity(out, "compute", c->operations, "FLOP");
    print_quantity(out, "weights", c->weight_bytes, "B");
    print_quantity(out, "activations", c->activation_bytes, "B");
    print_data_files(out, module);
}

/* ---- JSON ---- */

static void write_port(tn_json *json, const tn_dims *dims, const char *name,
                       const tn_tensor *tensor)
{
    tn_json_object(json, NULL);
    tn_json_string(json, "name", name);
    tn_json_string(json, "dtype", tn_dtype_name(tensor->dtype));
    tn_json_bool(json, "sequence", tensor->is_sequence);
    tn_json_bool(json, "optional", tensor->is_optional);
    if (tensor->rank < 0 || tensor->is_sequence) {
        tn_json_string(json, "shape", NULL);
    } else {
        tn_json_array(json, "shape");
        for (int i = 0; i < tensor->rank; i++) {
            const tn_dim_info *info = tn_dim_lookup(dims, tensor->dims[i]);
            if (tensor->dims[i] >= 0)
                tn_json_int(json, NULL, tensor->dims[i]);
            else
                tn_json_string(json, NULL, info ? info->name : NULL);
        }
        tn_json_end_array(json);
    }
    tn_json_end_object(json);
}

static void write_package(tn_json *json, const tn_package_file *package)
{
    const tn_manifest *manifest = tn_package_manifest(package);
    const tn_package_info *info = tn_package_describe(package);
    tn_json_object(json, "package");
    tn_json_int(json, "format_version", info->format_version);
    tn_json_uint(json, "bytes", info->size);
    tn_json_string(json, "target", manifest->target);
    tn_json_string(json, "tenon_version", manifest->version);
    tn_json_string(json, "source_sha256", manifest->source_sha256);
    tn_json_string(json, "sha256", info->seal.text);
    tn_json_bool(json, "compressed", info->is_compressed);
    tn_json_string(json, "signer", info->is_signed ? info->signer.text : NULL);
    tn_json_array(json, "graphs");
    for (size_t i = 0; tn_package_graph_name(package, i); i++)
        tn_json_string(json, NULL, tn_package_graph_name(package, i));
    tn_json_end_array(json);
    tn_json_array(json, "options");
    for (size_t i = 0; i < manifest->option_count; i++) {
        tn_json_object(json, NULL);
        tn_json_string(json, "name", manifest->options[i].key);
        tn_json_string(json, "value", manifest->options[i].value);
        tn_json_end_object(json);
    }
    tn_json_end_array(json);
    tn_json_end_object(json);
}

static void write_census(tn_json *json, const census *c, const char *format)
{
    const tn_graph *graph = c->graph;
    const tn_dims *dims = &graph->module->dims;
    tn_json_string(json, "format", "tenon_inspect_v1");
    tn_json_string(json, "kind", format);
    if (!strcmp(format, "onnx"))
        tn_json_int(json, "opset", tn_module_opset(graph->module, ""));
    tn_write_description(json, graph);
    tn_json_array(json, "inputs");
    for (int i = 0; i < graph->input_count; i++)
        write_port(json, dims, graph->inputs[i]->name, &graph->inputs[i]->tensor);
    tn_json_end_array(json);
    tn_json_array(json, "outputs");
    for (int i = 0; i < tn_output_count(graph); i++)
        write_port(json, dims, graph->output_names[i], &tn_output(graph, i)->tensor);
    tn_json_end_array(json);
    tn_json_uint(json, "total_nodes", c->node_count);
    tn_json_object(json, "operators");
    for (size_t i = 0; i < c->operator_count; i++)
        tn_json_uint(json, c->operators[i]->name, c->operators[i]->count);
    tn_json_end_object(json);
    tn_json_number(json, "parameters", c->parameters);
    tn_json_number(json, "operations", c->operations);
    tn_json_number(json, "weight_bytes", c->weight_bytes);
    tn_json_number(json, "activation_bytes", c->activation_bytes);
    tn_json_bool(json, "has_free_dimensions", c->has_free_sizes);
    tn_json_array(json, "data_files");
    for (size_t i = 0; i < graph->module->data_file_count; i++) {
        tn_json_object(json, NULL);
        tn_json_string(json, "location", graph->module->data_files[i].location);
        tn_json_uint(json, "bytes", graph->module->data_files[i].file.size);
        tn_json_end_object(json);
    }
    tn_json_end_array(json);
}

tn_status tn_take_census(const tn_loaded *loaded, const tn_census **out, tn_error *err)
{
    tn_arena *arena = &loaded->module->arena;
    census *c = TN_NEW(arena, census, 1);
    if (!(*out = c))
        return tn_out_of_memory(err);
    *c = (census){loaded->module->graph,  tn_format_name(loaded->format), loaded->package, arena,
                  .by_name.arena = arena, .weights_seen.arena = arena};
    TN_TRY(count_graph(c->graph, c, err));
    if (c->operator_count > 0)
        qsort((void *)c->operators, c->operator_count, sizeof(tally *), by_work);
    return count_activations(c, err);
}

void tn_write_census_text(tn_text *out, const tn_census *c)
{
    print_text(out, c, c->format);
    if (c->package)
        print_package(out, c->package);
}

void tn_write_census_json(tn_text *out, const tn_census *c)
{
    tn_json json = {.text = out};
    tn_json_object(&json, NULL);
    write_census(&json, c, c->format);
    if (c->package)
        write_package(&json, c->package);
    tn_json_end_object(&json);
    tn_text_add(out, "\n");
}
