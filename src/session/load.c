/* From a file of any kind to an inferred graph. */
#include "session/load.h"

#include <string.h>

#include "graph/stored.h"
#include "onnx/reader.h"
#include "ops/infer.h"
#include "ops/table.h"
#include "package/package.h"
#include "session/custom.h"
#include "session/defaults.h"
#include "session/graph_names.h"
#include "session/interface.h"

#ifndef TN_RUNTIME_ONLY
#include "mlx/reader.h"
#endif

const char *tn_format_name(tn_format format)
{
    return format == TN_FORMAT_ONNX ? "onnx" : format == TN_FORMAT_MLX ? "mlx" : "package";
}

static tn_status read_package(tn_loaded *loaded, tn_package_use use, tn_error *err)
{
    tn_module *module = loaded->module;
    tn_graph *graph;
    loaded->format = TN_FORMAT_PACKAGE;
    tn_package_request request = {tn_option_text(module->options, "key", NULL), &module->limits,
                                  use};
    TN_TRY(tn_package_open(&module->arena, &loaded->file, &request, &loaded->package, err));
    TN_TRY(tn_module_add_operators(module, NULL, err));
    return tn_package_read_graph(loaded->package, TN_GRAPH_MODEL, module, &graph, err);
}

static tn_status read_model(tn_loaded *loaded, const char *path, tn_package_use use, tn_error *err)
{
    tn_module *module = loaded->module;
    const tn_file *file = &loaded->file;
    if (tn_is_package(file->bytes, file->size))
        return read_package(loaded, use, err);
    TN_TRY(tn_explain_foreign_file(file->bytes, file->size, err));
    if (tn_option_text(module->options, "key", NULL))
        return tn_fail(err, TN_UNTRUSTED,
                       "a key was given, but this is no package, so it has no signature");
#ifdef TN_RUNTIME_ONLY
    (void)path;
    return tn_fail(
        err, TN_UNSUPPORTED,
        "this is no package, and this library has no compiler; run `tenon package` on it");
#else
    if (tn_mlx_recognize(file->bytes, file->size)) {
        loaded->format = TN_FORMAT_MLX;
        TN_TRY(tn_module_add_operators(module, tn_mlx_families, err));
        return tn_mlx_read(module, file, err);
    }
    if (tn_option_text(module->options, "second-trace", NULL))
        return tn_fail(err, TN_INVALID_ARGUMENT,
                       "--second-trace is for MLX Graph IR, not for ONNX");
    TN_TRY(tn_module_add_operators(module, NULL, err));
    return tn_onnx_read(module, file, path, err);
#endif
}

static tn_status check_inputs(const tn_graph *graph, tn_error *err)
{
    for (int i = 0; i < graph->input_count; i++) {
        const tn_value *input = graph->inputs[i];
        tn_status status = tn_limit_check((uint64_t)TN_MAX(input->tensor.rank, 0),
                                          graph->module->limits.max_rank, "axes", "max-rank", err);
        if (status == TN_OK)
            status = tn_shape_check(&input->tensor, err);
        if (status != TN_OK)
            return tn_wrap(err, status, "input '%s'", input->name);
    }
    return TN_OK;
}

static tn_status load(tn_loaded *loaded, const tn_source *source, tn_package_use use, tn_error *err)
{
    tn_module *module = loaded->module;
    loaded->file = (tn_file){.bytes = source->bytes, .size = source->size};
    if (!source->bytes)
        TN_TRY(tn_open_model_file(module, source->path, &loaded->file, err));
    TN_TRY(read_model(loaded, source->path, use, err));
    if (module->dims.failed)
        return tn_out_of_memory(err);
    TN_TRY(check_inputs(module->graph, err));
    TN_TRY(tn_add_custom_shapes(module->graph, err));
    TN_TRY(tn_settle_defaults(module->graph, module->options, loaded->package != NULL, err));
    TN_TRY(tn_infer_with_options(module->graph, module->options, err));
    return module->dims.failed ? tn_out_of_memory(err) : check_inputs(module->graph, err);
}

static tn_status load_for(tn_package_use use, const tn_source *source, const tn_options *options,
                          tn_loaded *out, tn_error *err)
{
    tn_error unread;
    err = err ? err : &unread;
    *out = (tn_loaded){0};
    if (!source || (!source->path && !source->bytes))
        return tn_fail(err, TN_INVALID_ARGUMENT, "no model was given: it needs a path or bytes");
    TN_TRY(tn_module_create(options, &out->module, err));
    const char *label = source->path ? source->path : "model";
    out->label = tn_arena_string(&out->module->arena, label, strlen(label));
    tn_status status = out->label ? load(out, source, use, err) : tn_out_of_memory(err);
    if (status == TN_OK)
        return TN_OK;
    tn_module_free(out->module);
    *out = (tn_loaded){0};
    return tn_wrap(err, status, "%s", label);
}

tn_status tn_load(const tn_source *source, const tn_options *options, tn_loaded *out, tn_error *err)
{
    return load_for(TN_USE_GRAPHS, source, options, out, err);
}

tn_status tn_load_to_run(const tn_source *source, const tn_options *options, tn_loaded *out,
                         tn_error *err)
{
    return load_for(TN_USE_ALL, source, options, out, err);
}

tn_status tn_load_graph(const tn_loaded *loaded, const char *name, tn_graph **out, tn_error *err)
{
    tn_status status = tn_package_read_graph(loaded->package, name, loaded->module, out, err);
    if (status == TN_OK)
        status = tn_add_custom_shapes(*out, err);
    if (status == TN_OK)
        status = tn_infer_graph(*out, err);
    return status == TN_OK ? TN_OK : tn_wrap(err, status, "%s", name);
}
