/* Writes ONNX models to files, with their external data, and to memory. */
#include "onnx/writer.h"

#include <stdio.h>
#include <string.h>

#include "onnx/encode.h"

/* Runtimes can map a large weight that starts on a page. */
#define PAGE_SIZE 4096
#define PAGED_WEIGHT ((size_t)1 << 20)

/* A node of another domain needs no particular opset of ONNX's own; this one is widely read. */
#define COMMON_OPSET 17

typedef struct external_file {
    tn_outfiles *files;
    const char *path;
    size_t threshold;
    tn_outfile *file; /* NULL until the first weight */
} external_file;

static void put_number_entry(tn_encoder *e, const char *key, uint64_t number)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, number);
    tn_put_entry(e, TENSOR_EXTERNAL, key, text);
}

/* Shape inference in other tools reads axes, sizes and scales only from the model itself. */
static bool may_decide_shapes(const tn_tensor *tensor)
{
    return tensor->rank <= 1 && tn_count(tensor) <= TN_MAX_SYMBOLIC;
}

static tn_status place_externally(void *context, const tn_value *value, tn_encoder *e, bool *placed,
                                  tn_error *err)
{
    static const char zeros[PAGE_SIZE];
    external_file *data = context;
    size_t size = tn_raw_size(&value->tensor);
    *placed = size >= data->threshold && !may_decide_shapes(&value->tensor);
    if (!*placed)
        return TN_OK;
    TN_TRY(tn_stop_check(e->stop, err));
    if (!data->file)
        TN_TRY(tn_outfile_create(data->files, data->path, 0, &data->file, err));
    size_t alignment = size >= PAGED_WEIGHT ? PAGE_SIZE : TN_ALIGNMENT;
    TN_TRY(tn_outfile_write(data->file, zeros, -tn_outfile_size(data->file) % alignment, err));
    tn_put_entry(e, TENSOR_EXTERNAL, "location", tn_path_name(data->path));
    put_number_entry(e, "offset", tn_outfile_size(data->file));
    put_number_entry(e, "length", size);
    return tn_send_weight(value, (tn_weight_layout){0}, tn_file_sink(data->file), err);
}

static tn_status choose_data_path(tn_arena *arena, const char *path, const char *name,
                                  const char **out, tn_error *err)
{
    const char *own_name = tn_path_name(path);
    if (name && (!name[0] || strchr(name, '/') || !strcmp(name, own_name)))
        return tn_fail(err, TN_INVALID_ARGUMENT,
                       "the external data is to be named '%s', but needs a plain file name that "
                       "differs from the model's",
                       name);
    *out = name ? tn_arena_format(arena, "%.*s%s", (int)(own_name - path), path, name)
                : tn_arena_format(arena, "%s.data", path);
    return *out ? TN_OK : tn_out_of_memory(err);
}

static tn_status check_size(const tn_encoder *e, const char *advice, tn_error *err)
{
    if (tn_encoded_size(e) <= TN_LARGEST_MESSAGE)
        return TN_OK;
    return tn_fail(err, TN_LIMIT, "the model takes %" PRIu64 " bytes, but ONNX's limit is 2 GB; %s",
                   tn_encoded_size(e), advice);
}

static tn_status write_model(tn_encoder *e, const tn_named_graph *named,
                             const tn_onnx_options *options, const char *path, tn_outfiles *files,
                             tn_error *err)
{
    tn_outfile *file; /* named before its data, so that it is never there without them */
    TN_TRY(tn_outfile_create(files, path, 0, &file, err));
    if (!options->external_data)
        TN_TRY(tn_encode_model(e, named, NULL, err));
    if (options->external_data || tn_encoded_size(e) > TN_LARGEST_MESSAGE) {
        external_file data = {.files = files, .threshold = options->external_threshold};
        data.threshold = data.threshold ? data.threshold : TN_EXTERNAL_THRESHOLD;
        TN_TRY(choose_data_path(&named->graph->module->arena, path, options->external_name,
                                &data.path, err));
        tn_encoder_free(e);
        TN_TRY(tn_encode_model(e, named, &(tn_placer){place_externally, &data}, err));
        TN_TRY(check_size(e, "lower the threshold for external data", err));
    }
    return tn_encoder_send(e, tn_file_sink(file), err);
}

tn_status tn_onnx_write(tn_graph *graph, const tn_onnx_options *options, const char *path,
                        tn_outfiles *files, tn_error *err)
{
    tn_named_graph named;
    TN_TRY(tn_onnx_name_graph(graph, options->opset, &named, err));
    tn_encoder e = {.stop = graph->module->limits.stop};
    tn_status status = write_model(&e, &named, options, path, files, err);
    tn_encoder_free(&e);
    return status;
}

tn_status tn_onnx_encode(tn_graph *graph, int opset, tn_text *out, tn_error *err)
{
    tn_named_graph named;
    TN_TRY(tn_onnx_name_graph(graph, opset, &named, err));
    tn_encoder e = {.stop = graph->module->limits.stop};
    tn_status status = tn_encode_model(&e, &named, NULL, err);
    if (status == TN_OK)
        status = check_size(&e, "write it to a file, which gets external data", err);
    if (status == TN_OK)
        status = tn_encoder_send(&e, tn_text_sink(out), err);
    tn_encoder_free(&e);
    return status;
}

/* ---- One node as a model ---- */

static bool add_inputs(tn_graph *graph, tn_node *copy, const tn_node *node)
{
    tn_module *module = graph->module;
    for (int i = 0; i < node->input_count + node->capture_count; i++) {
        if (!node->inputs[i])
            continue;
        tn_value *input = tn_value_create(module, tn_arena_format(&module->arena, "input_%d", i));
        if (!input || !input->name || !tn_graph_add_input(graph, input))
            return false;
        tn_set_like(&input->tensor, &node->inputs[i]->tensor);
        tn_node_set_input(copy, i, input);
    }
    return true;
}

static bool add_outputs(tn_graph *graph, tn_node *copy, const tn_node *node)
{
    for (int i = 0; i < node->output_count; i++) {
        const char *name = tn_arena_format(&graph->module->arena, "output_%d", i);
        tn_set_like(&copy->outputs[i]->tensor, &node->outputs[i]->tensor);
        if (!name ||
            !tn_graph_add_output(graph, copy->outputs[i], name, node->outputs[i]->declared))
            return false;
    }
    return true;
}

static tn_graph *graph_of_one(const tn_node *node)
{
    tn_module *module = node->graph->module;
    tn_graph *graph = tn_graph_create(module, node->type);
    tn_node *copy = tn_node_create(module, node->domain, node->type,
                                   node->input_count + node->capture_count, node->output_count);
    if (!graph || !copy || !add_inputs(graph, copy, node) || !add_outputs(graph, copy, node))
        return NULL;
    copy->name = node->name;
    copy->opset = node->opset;
    copy->input_count = node->input_count;
    copy->capture_count = node->capture_count;
    copy->attrs = node->attrs;
    copy->attr_count = node->attr_count;
    tn_node_insert(graph, copy, NULL);
    return graph;
}

tn_status tn_onnx_encode_node(const tn_node *node, tn_text *out, tn_error *err)
{
    tn_graph *graph = graph_of_one(node);
    if (!graph)
        return tn_out_of_memory(err);
    int opset = node->opset;
    if (node->domain[0])
        opset = tn_has_subgraphs(node) ? tn_module_opset(graph->module, "") : COMMON_OPSET;
    return tn_onnx_encode(graph, opset, out, err);
}
