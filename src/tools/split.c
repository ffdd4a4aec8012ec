/* Writing a model as the parts that the host and the accelerator run in turn. */
#include "onnx/writer.h"
#include "report/baseline.h"
#include "report/prose.h"
#include "report/target_table.h"
#include "target/layout.h"
#include "tools/compare.h"
#include "tools/compilation.h"
#include "tools/split_folder.h"

#define INT8_CORE_FILE "core.int8.onnx"

typedef struct splitter {
    tn_compilation base;
    tn_graph *int8_core; /* NULL without calibration */
    const char *manifest;
    bool verifies;
    tn_verification verified;
} splitter;

static const char *file_of(const splitter *s, const char *part)
{
    return tn_arena_format(&s->base.source.module->arena, "%s.onnx", part);
}

/* ---- The manifest ---- */

static void write_size(const splitter *s, tn_json *json, tn_dim size)
{
    const tn_dim_info *symbol = tn_dim_lookup(&s->base.source.module->dims, size);
    if (size >= 0)
        tn_json_int(json, NULL, size);
    else
        tn_json_string(json, NULL, symbol ? symbol->name : NULL);
}

static void write_device_shape(const splitter *s, tn_json *json, const tn_value *value)
{
    const tn_target *target = s->base.fitted.plan->request.target;
    if (value->tensor.rank < 0 || (target->has_batch_axis && !target->is_channels_last))
        return;
    bool is_input = value->is_input;
    const tn_node *edge = !is_input ? value->producer : value->uses ? value->uses->node : NULL;
    if (edge && tn_is_free_transpose(target, edge)) /* the value has the device's order already */
        value = is_input ? edge->outputs[0] : edge->inputs[0];
    int axes[TN_MAX_RANK], count = tn_device_axes(target, &value->tensor, axes);
    tn_json_array(json, "device_shape");
    for (int i = 0; i < count; i++)
        write_size(s, json, value->tensor.dims[axes[i]]);
    tn_json_end_array(json);
}

static void write_tensor(const splitter *s, tn_json *json, const char *name, const tn_value *value,
                         bool is_of_core)
{
    const tn_tensor *tensor = &value->tensor;
    tn_json_object(json, NULL);
    tn_json_string(json, "name", name);
    tn_json_string(json, "dtype", tn_dtype_name(tensor->dtype));
    if (value->default_value)
        tn_json_bool(json, "has_default", true);
    if (tensor->rank < 0)
        tn_json_raw(json, "shape", "null");
    else
        tn_json_array(json, "shape");
    for (int i = 0; i < tensor->rank; i++)
        write_size(s, json, tensor->dims[i]);
    if (tensor->rank >= 0)
        tn_json_end_array(json);
    if (is_of_core)
        write_device_shape(s, json, value);
    const tn_scale *scale = is_of_core && s->int8_core ? tn_scale_of(&s->base.scales, name) : NULL;
    if (scale) {
        tn_json_number(json, "scale", scale->scale);
        tn_json_int(json, "zero_point", scale->zero_point);
    }
    tn_json_end_object(json);
}

static void write_interface(const splitter *s, tn_json *json, const tn_graph *graph, bool is_core)
{
    tn_json_array(json, "inputs");
    for (int i = 0; i < graph->input_count; i++)
        write_tensor(s, json, graph->inputs[i]->name, graph->inputs[i], is_core);
    tn_json_end_array(json);
    tn_json_array(json, "outputs");
    for (int i = 0; i < tn_output_count(graph); i++)
        write_tensor(s, json, graph->output_names[i], tn_output(graph, i), is_core);
    tn_json_end_array(json);
}

static void write_part(const splitter *s, tn_json *json, const tn_cut_part *part, bool is_core)
{
    const char *file = file_of(s, part->name);
    json->text->failed |= !file;
    tn_json_object(json, NULL);
    tn_json_string(json, "name", part->name);
    tn_json_string(json, "file", file);
    if (is_core && s->int8_core)
        tn_json_string(json, "int8_file", INT8_CORE_FILE);
    tn_json_string(json, "placement", is_core ? "accelerator" : "host");
    tn_json_int(json, "opset", part->opset);
    tn_json_uint(json, "nodes", part->graph->node_count);
    tn_json_number(json, "compute", part->cost);
    write_interface(s, json, part->graph, is_core);
    tn_json_end_object(json);
}

/* Leaves the object open, for the list of files. */
static tn_json begin_manifest(const splitter *s, tn_text *manifest)
{
    const tn_plan *plan = s->base.fitted.plan;
    tn_json json = {.text = manifest};
    tn_json_object(&json, NULL);
    tn_json_string(&json, "format", TN_SPLIT_FORMAT);
    tn_write_target_used(&json, plan->request.target);
    tn_json_number(&json, "accelerated_compute", s->base.fitted.accelerated_share);
    write_interface(s, &json, plan->graph, false);
    if (s->int8_core)
        tn_write_int8(&json, &s->base.int8);
    tn_json_array(&json, "parts");
    for (int i = 0; i < s->base.part_count; i++)
        if (s->base.parts[i].graph)
            write_part(s, &json, &s->base.parts[i], i % 2);
    tn_json_end_array(&json);
    tn_json_words(&json, "notes", &plan->request.target->notes);
    return json;
}

/* ---- Files ---- */

static const char *path_of(const splitter *s, const char *file)
{
    return tn_arena_format(&s->base.source.module->arena, "%s/%s", s->base.job.name, file);
}

/* `graph` is NULL for a part that this split lacks. One that an earlier split left would be chained
 * with the new ones, so it has to go. */
static tn_status add_model(const splitter *s, tn_graph *graph, int opset, const char *name,
                           tn_outfiles *files, tn_json *listing, tn_error *err)
{
    if (!name)
        return tn_out_of_memory(err);
    const char *path = path_of(s, name);
    const char *data_name = tn_arena_format(&s->base.source.module->arena, "%s.data", name);
    if (!path || !data_name)
        return tn_out_of_memory(err);
    if (graph)
        TN_TRY(tn_onnx_write(graph, &(tn_onnx_options){.opset = opset}, path, files, err));
    TN_TRY(tn_split_claim(files, s->base.job.name, name, listing, err));
    return tn_split_claim(files, s->base.job.name, data_name, listing, err);
}

static tn_status add_parts(const splitter *s, int first, tn_outfiles *files, tn_json *listing,
                           tn_error *err)
{
    for (int i = first; i < s->base.part_count; i += 2) {
        const tn_cut_part *part = &s->base.parts[i];
        if (part->graph || s->base.fitted.plan->request.target->fallback == TN_FALLBACK_SPLIT)
            TN_TRY(add_model(s, part->graph, part->opset, file_of(s, part->name), files, listing,
                             err));
    }
    return TN_OK;
}

/* The cores are named first, so they are there only when the host's parts are. The manifest is
 * named last, so it can vouch for whatever a kill leaves. */
static tn_status add_files(splitter *s, tn_text *manifest, tn_outfiles *files, tn_error *err)
{
    bool is_numbered = s->base.fitted.plan->request.target->fallback == TN_FALLBACK_NODE;
    tn_json json = begin_manifest(s, manifest);
    tn_json_array(&json, "files");
    TN_TRY(add_parts(s, TN_CORE, files, &json, err));
    TN_TRY(add_model(s, s->int8_core, s->base.parts[TN_CORE].opset, INT8_CORE_FILE, files, &json,
                     err));
    TN_TRY(add_parts(s, TN_PREAMBLE, files, &json, err));
    for (tn_part part = TN_PREAMBLE; is_numbered && part < TN_PART_COUNT; part++)
        TN_TRY(add_model(s, NULL, 0, file_of(s, tn_part_name(part)), files, &json, err));
    TN_TRY(tn_split_remove_numbered(files, s->base.job.name, err));
    tn_json_end_array(&json);
    tn_json_end_object(&json);
    tn_text_add(manifest, "\n");
    const char *path = path_of(s, TN_SPLIT_MANIFEST);
    s->manifest = tn_arena_format(&s->base.job.arena, "%s", tn_text_string(manifest));
    if (!path || manifest->failed || !s->manifest)
        return tn_out_of_memory(err);
    return tn_outfiles_add(files, path, &(tn_string){s->manifest, manifest->length}, 1, err);
}

static tn_status write_files(splitter *s, tn_error *err)
{
    TN_TRY(tn_split_check_manifest(s->base.job.name, err));
    TN_TRY(tn_make_folders(s->base.job.name, err));
    tn_outfiles *files;
    TN_TRY(
        tn_outfiles_begin_after(&s->base.source.module->arena, s->base.job.options, &files, err));
    tn_text manifest = {0};
    tn_status status = add_files(s, &manifest, files, err);
    tn_text_free(&manifest);
    return tn_outfiles_finish(files, status, err);
}

/* ---- The whole job ---- */

static tn_status fit_within_gates(tn_compilation *c, tn_error *err)
{
    tn_gates gates = {0};
    tn_baseline baseline = {0};
    TN_TRY(tn_read_gates(c->job.options, c->request.target, &gates, err));
    TN_TRY(tn_read_baseline(&c->source.module->arena, c->job.options, &baseline, err));
    TN_TRY(tn_compile_fit(c, gates, err));
    TN_TRY(tn_apply_baseline(&baseline, true, &c->fitted, err));
    if (c->fitted.passed)
        return TN_OK;
    tn_text misses = {0};
    tn_print_missed_gates(&misses, &c->fitted);
    tn_error_set(err, TN_UNSUPPORTED, "%s Nothing was written.", tn_text_string(&misses));
    tn_text_free(&misses);
    return TN_UNSUPPORTED;
}

/* More than three parts are run as the one graph that they were copied from. */
static tn_status verify(splitter *s, tn_graph *source, tn_error *err)
{
    tn_side made = {s->base.graph, {s->base.graph}};
    for (int i = 0; i < s->base.part_count && s->base.part_count <= TN_MOST_STAGES; i++)
        made.parts[i] = s->base.parts[i].graph;
    TN_TRY(tn_verify_outputs(source, &made, &s->verified, err));
    if (s->verified.agrees || s->base.fitted.groups[TN_TOPIC_APPROXIMATION].count > 0)
        return TN_OK;
    tn_text outputs = {0};
    tn_print_verification(&outputs, &s->verified);
    tn_error_set(err, TN_UNSUPPORTED,
                 "the parts differ by more than rounding; nothing was written:");
    tn_error_append(err, "\n");
    tn_error_append(err, tn_text_string(&outputs));
    tn_text_free(&outputs);
    return TN_UNSUPPORTED;
}

static tn_status compile(splitter *s, tn_error *err)
{
    TN_TRY(tn_option_bool(s->base.job.options, "verify", &s->verifies, err));
    tn_graph *source = s->verifies ? tn_graph_clone(s->base.graph) : s->base.graph;
    if (!source)
        return tn_out_of_memory(err);
    TN_TRY(fit_within_gates(&s->base, err));
    TN_TRY(tn_compile_cut(&s->base, err));
    if (s->verifies)
        TN_TRY(verify(s, source, err));
    return s->base.calibrates ? tn_compile_quantize_core(&s->base, &s->int8_core, err) : TN_OK;
}

static void as_json(const void *state, tn_text *text)
{
    tn_text_add(text, ((const splitter *)state)->manifest);
}

static void as_text(const void *state, tn_text *text)
{
    const splitter *s = state;
    const tn_plan *plan = s->base.fitted.plan;
    for (int i = 0; i < s->base.part_count; i++) {
        const tn_cut_part *part = &s->base.parts[i];
        if (!part->graph)
            continue;
        tn_text_format(text, "%s%-*s %-12s %5zu node%s, ", part->name, 15 - (int)strlen(part->name),
                       ".onnx", i % 2 ? "accelerator" : "host", part->graph->node_count,
                       tn_plural(part->graph->node_count));
        tn_print_share(text, plan->cost > 0 ? part->cost / plan->cost : 0);
        tn_text_add(text, " of the compute\n");
    }
    if (s->int8_core)
        tn_text_format(text, "%-15s the core as int8; manifest.json has its scales\n",
                       INT8_CORE_FILE);
    tn_prose prose = {.out = text};
    tn_text_format(&prose.line,
                   "To run on %s itself, %s must still be compiled by the vendor's tool. ",
                   plan->request.target->label,
                   plan->request.target->fallback == TN_FALLBACK_SPLIT ? "core.onnx" : "each core");
    tn_print_basis(&prose.line, &s->base.fitted);
    tn_prose_end(&prose, 0, 0);
    tn_prose_finish(&prose);
    if (s->int8_core)
        tn_print_int8(text, &s->base.int8);
    tn_print_verification(text, &s->verified);
}

static tn_status split(void *state, tn_error *err)
{
    splitter *s = state;
    if (!s->base.job.name || !s->base.job.name[0])
        return tn_fail(err, TN_INVALID_ARGUMENT, "the parts need a folder to be written to");
    TN_TRY(tn_compile_load(&s->base, err));
    TN_TRY(tn_compile_aim(&s->base, err));
    const tn_target *target = s->base.request.target;
    if (target->fallback == TN_FALLBACK_NONE)
        return tn_fail(err, TN_INVALID_ARGUMENT,
                       "%s takes a model whole, so there is nothing to split; use `tenon convert`, "
                       "or a target with a fallback",
                       target->name);
    if (s->base.calibrates && target->fallback == TN_FALLBACK_NODE)
        return tn_fail(err, TN_INVALID_ARGUMENT,
                       "%s may have several partitions; quantize the whole model with `tenon "
                       "convert --calibrate`, and split the result",
                       target->name);
    TN_TRY(tn_compile_blame(&s->base, compile(s, err), err));
    return write_files(s, err);
}

const tn_tool tn_split_tool = {TN_COMPILE_OPTIONS TN_GATE_OPTIONS "verify",
                               sizeof(splitter),
                               split,
                               {{"text", as_text}, {"json", as_json}}};
