/* Opening a model to run it. */
#include "session/model.h"

#include <string.h>

#include "cpu/back_end.h"
#include "graph/description.h"
#include "kernels/isa.h"
#include "ops/constant.h"
#include "package/package.h"
#include "runtime/taps.h"
#include "session/custom.h"
#include "session/graph_names.h"

#ifndef TN_RUNTIME_ONLY
#include "fit/for_cpu.h"
#include "fit/lower_mlx.h"
#endif

static tn_status compile(tn_graph *graph, tn_error *err)
{
#ifdef TN_RUNTIME_ONLY
    return tn_fold_constants(graph, err);
#else
    TN_TRY(tn_mlx_lower(graph, err));
    return tn_compile_for_cpu(graph, err);
#endif
}

/* Before compiling, so that no rewrite takes a named tensor away. */
static tn_status keep_tensors(tn_graph *graph, bool with_inputs, tn_error *err)
{
    bool wanted = false;
    TN_TRY(tn_option_bool(graph->module->options, "keep-tensors", &wanted, err));
    return wanted ? tn_add_taps(graph, NULL, with_inputs, err) : TN_OK;
}

static void free_text(void *text)
{
    tn_text_free(text);
}

static tn_status create(tn_graph *whole, tn_model **out, tn_error *err)
{
    tn_model *model = *out = TN_NEW(&whole->module->arena, tn_model, 1);
    if (!model)
        return tn_out_of_memory(err);
    *model = (tn_model){
        .module = whole->module,
        .results = TN_NEW(&whole->module->arena, tn_feed, tn_output_count(whole)),
        .target = "cpu",
        .pipe = "float",
    };
    bool is_whole =
        model->results && tn_arena_defer(&whole->module->arena, free_text, &model->custom_nodes);
    return is_whole ? tn_describe_ports(model, whole, err) : tn_out_of_memory(err);
}

static tn_status add_stage(tn_model *model, tn_graph *graph, const char *part, tn_error *err)
{
    bool optimize = true;
    tn_program *program;
    tn_stage *stage = &model->stages[model->stage_count++];
    TN_TRY(tn_fold_constants(graph, err));
    TN_TRY(tn_add_custom_kernels(graph, &model->custom_nodes, err));
    TN_TRY(tn_option_bool(model->module->options, "optimize", &optimize, err));
    TN_TRY(tn_program_create(graph, optimize ? tn_fuse : NULL, &program, err));
    *stage = (tn_stage){part, program, TN_NEW(&model->module->arena, tn_feed, graph->input_count)};
    return stage->feeds ? TN_OK : tn_out_of_memory(err);
}

static tn_status run_as_whole(tn_model *model, tn_graph *graph, tn_error *err)
{
    TN_TRY(add_stage(model, graph, NULL, err));
    for (int i = 0; i < graph->input_count; i++)
        model->stages[0].feeds[i] = (tn_feed){TN_MODEL_INPUT, i};
    for (int i = 0; i < tn_output_count(graph); i++)
        model->results[i] = (tn_feed){0, i};
    return TN_OK;
}

/* ---- Parts, joined by tensor name ---- */

static tn_status offer(tn_map *feeds, const char *name, tn_feed feed, tn_error *err)
{
    tn_feed *kept = tn_arena_copy(feeds->arena, &feed, sizeof feed);
    return kept && tn_map_put(feeds, name, kept) ? TN_OK : tn_out_of_memory(err);
}

static tn_status find_feed(const tn_map *feeds, const char *name, tn_feed *out, tn_error *err)
{
    const tn_feed *feed = tn_map_get(feeds, name);
    if (!feed)
        return tn_fail(err, TN_INVALID_MODEL, "no part of the package computes '%s'", name);
    *out = *feed;
    return TN_OK;
}

static tn_status load_part(const tn_loaded *loaded, const tn_model *model, const char *part,
                           tn_graph **out, tn_error *err)
{
    const tn_options *options = loaded->module->options;
    if (strcmp(part, "core") != 0)
        return tn_load_graph(loaded, part, out, err);
    if (!options || !options->core_executor)
        return tn_load_graph(loaded, strcmp(model->pipe, "int8") ? part : TN_GRAPH_CORE_INT8, out,
                             err);
    TN_TRY(tn_load_graph(loaded, TN_GRAPH_CORE_FITTED, out, err));
    TN_TRY(tn_fold_constants(*out, err));
    int opset = TN_NEWEST_OPSET;
    for (const tn_node *node = (*out)->first; node; node = node->next)
        opset = node->domain[0] ? opset : node->opset;
    return tn_hand_over_core(*out, opset, err);
}

/* Gives each stage its feeds, and the model its results as far as the stages compute them. */
static tn_status join_stages(tn_model *model, bool needs_results, tn_error *err)
{
    tn_map feeds = {.arena = &model->module->arena};
    for (size_t i = 0; i < model->input_count + model->default_count; i++)
        TN_TRY(offer(&feeds, model->inputs[i].name, (tn_feed){TN_MODEL_INPUT, (int)i}, err));
    for (int stage = 0; stage < model->stage_count; stage++) {
        const tn_graph *graph = model->stages[stage].program->graph;
        for (int i = 0; i < graph->input_count; i++)
            TN_TRY(find_feed(&feeds, graph->inputs[i]->name, &model->stages[stage].feeds[i], err));
        for (int i = 0; i < tn_output_count(graph); i++)
            TN_TRY(offer(&feeds, graph->output_names[i], (tn_feed){stage, i}, err));
    }
    for (size_t i = 0; i < model->output_count; i++) {
        if (!needs_results && !tn_map_get(&feeds, model->outputs[i].name))
            model->output_count = 0;
        else
            TN_TRY(find_feed(&feeds, model->outputs[i].name, &model->results[i], err));
    }
    return TN_OK;
}

tn_status tn_model_of_parts(tn_graph *whole, tn_graph *const *parts, size_t count, tn_model **out,
                            tn_error *err)
{
    TN_TRY(create(whole, out, err));
    for (size_t i = 0; i < count; i++)
        if (parts[i]) {
            TN_TRY(compile(parts[i], err));
            TN_TRY(add_stage(*out, parts[i], NULL, err));
        }
    return join_stages(*out, false, err);
}

static tn_status run_in_parts(tn_model *model, const tn_loaded *loaded, tn_error *err)
{
    static const char *const parts[] = TN_PART_GRAPHS;
    for (size_t i = 0; i < TN_COUNT(parts); i++) {
        if (!tn_package_has_graph(loaded->package, parts[i]))
            continue;
        tn_graph *graph;
        TN_TRY(load_part(loaded, model, parts[i], &graph, err));
        TN_TRY(keep_tensors(graph, model->stage_count == 0, err));
        TN_TRY(add_stage(model, graph, parts[i], err));
    }
    return join_stages(model, true, err);
}

/* ---- Opening ---- */

static tn_status choose_pipe(tn_model *model, const tn_package_file *package, tn_error *err)
{
    bool only_int8 = package && tn_manifest_entry(tn_package_manifest(package), TN_ENTRY_QUANTIZED);
    bool has_int8 = only_int8 || (package && tn_package_has_graph(package, TN_GRAPH_CORE_INT8));
    int wants_int8 = has_int8;
    TN_TRY(tn_option_choice(model->module->options, "pipe", "float int8", &wants_int8, err));
    if (wants_int8 && !has_int8)
        return tn_fail(err, TN_INVALID_ARGUMENT,
                       "there is no int8 pipe, because the model was not calibrated; make one with "
                       "`tenon package --calibrate DATA`");
    if (!wants_int8 && only_int8)
        return tn_fail(err, TN_INVALID_ARGUMENT,
                       "there is no float pipe, because the package holds only int8 weights; run "
                       "the source model");
    model->pipe = wants_int8 ? "int8" : "float";
    return TN_OK;
}

static tn_status keep_description(tn_model *model, const tn_graph *graph, tn_error *err)
{
    tn_json json = {.text = &model->description};
    tn_json_object(&json, NULL);
    tn_write_description(&json, graph);
    tn_json_end_object(&json);
    if (!tn_arena_defer(&model->module->arena, free_text, &model->description))
        return tn_out_of_memory(err);
    return model->description.failed ? tn_out_of_memory(err) : TN_OK;
}

static tn_status prepare(const tn_loaded *loaded, tn_model **out, tn_error *err)
{
    tn_graph *graph = loaded->module->graph;
    const tn_options *options = loaded->module->options;
    const tn_package_file *package = loaded->package;
    bool has_core = package && tn_package_has_graph(package, "core");
    if (options && options->core_executor && !has_core)
        return tn_fail(err, TN_INVALID_ARGUMENT,
                       "a core executor was given, but the model has no core; package it with the "
                       "accelerator as --target");
    TN_TRY(keep_tensors(graph, true, err));
    if (!package)
        TN_TRY(compile(graph, err));
    TN_TRY(create(graph, out, err));
    tn_model *model = *out;
    model->format = tn_format_name(loaded->format);
    TN_TRY(keep_description(model, graph, err));
    TN_TRY(choose_pipe(model, package, err));
    if (package) {
        model->sha256 = tn_package_describe(package)->seal.text;
        model->target = tn_package_manifest(package)->target;
    }
    if (!has_core)
        return run_as_whole(model, graph, err);
    if (!tn_option_text(options, "inputs", NULL) && !tn_option_text(options, "outputs", NULL))
        return run_in_parts(model, loaded, err);
    if (options->core_executor || !strcmp(model->pipe, "int8"))
        return tn_fail(err, TN_INVALID_ARGUMENT,
                       "a partitioned package can be cut only on the host's float pipe; cut the "
                       "source model when packaging it");
    return run_as_whole(model, graph, err);
}

static tn_status open_model(const tn_source *source, const tn_options *options, tn_model **out,
                            tn_error *err)
{
    tn_error unread;
    err = err ? err : &unread;
    if (!out)
        return tn_fail(err, TN_INVALID_ARGUMENT, "there is nowhere to put the model");
    *out = NULL;
    tn_loaded loaded;
    TN_TRY(tn_options_allow(options, TN_MODEL_OPTIONS, err));
    TN_TRY(tn_check_isa_setting(err));
    TN_TRY(tn_load_to_run(source, options, &loaded, err));
    tn_status status = prepare(&loaded, out, err);
    tn_file_close(&loaded.file);
    loaded.module->options = NULL;
    if (status != TN_OK) {
        tn_error_prefix(err, "%s", loaded.label);
        tn_module_free(loaded.module);
        *out = NULL;
    }
    return status;
}

tn_status tn_model_open(const char *path, const tn_options *options, tn_model **out, tn_error *err)
{
    return open_model(&(tn_source){.path = path}, options, out, err);
}

tn_status tn_model_open_memory(const void *bytes, size_t size, const tn_options *options,
                               tn_model **out, tn_error *err)
{
    return open_model(&(tn_source){.bytes = bytes, .size = size}, options, out, err);
}

void tn_model_free(tn_model *model)
{
    if (model)
        tn_module_free(model->module);
}

const char *tn_model_property(const tn_model *model, const char *name)
{
    if (!model || !name)
        return NULL;
    const tn_metadata properties[] = {
        {"format", model->format},
        {"sha256", model->sha256},
        {"target", model->target},
        {"pipe", model->pipe},
        {"custom-nodes", model->custom_nodes.bytes},
        {"description", model->description.bytes},
        {"isa", tn_isa_name(tn_choose_isa())},
    };
    for (size_t i = 0; i < TN_COUNT(properties); i++)
        if (!strcmp(properties[i].key, name))
            return properties[i].value;
    return NULL;
}
