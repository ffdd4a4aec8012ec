/* Writing a model as the parts that the host and the accelerator run in turn. */
#include "base/shell.h"
#include "onnx/writer.h"
#include "quantize/calibrate.h"
#include "report/check.h"
#include "report/prose.h"
#include "report/target_table.h"
#include "session/defaults.h"
#include "session/load.h"
#include "target/layout.h"
#include "tools/report.h"
#include "tools/split_folder.h"

#define SPLIT_OPTIONS TN_LOAD_OPTIONS TN_PLAN_OPTIONS TN_QUANTIZE_OPTIONS "format color"
#define INT8_CORE_FILE "core.int8.onnx"

typedef struct splitter {
    const char *folder;
    const tn_options *options;
    bool calibrates, reports_json;
    tn_loaded loaded;
    tn_check_result result;
    tn_cut_part *parts; /* the odd ones are the accelerator's */
    int part_count;
    tn_graph *int8_core; /* NULL without calibration */
    tn_scales scales;
    tn_text manifest;
} splitter;

static const char *file_of(const splitter *s, const char *part)
{
    return tn_arena_format(&s->loaded.module->arena, "%s.onnx", part);
}

/* ---- The manifest ---- */

static void write_size(const splitter *s, tn_json *json, tn_dim size)
{
    const tn_dim_info *symbol = tn_dim_lookup(&s->loaded.module->dims, size);
    if (size >= 0)
        tn_json_int(json, NULL, size);
    else
        tn_json_string(json, NULL, symbol ? symbol->name : NULL);
}

static void write_device_shape(const splitter *s, tn_json *json, const tn_value *value)
{
    const tn_target *target = s->result.plan->request.target;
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
    const tn_scale *scale = is_of_core && s->int8_core ? tn_scale_of(&s->scales, name) : NULL;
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
static tn_json begin_manifest(splitter *s)
{
    const tn_plan *plan = s->result.plan;
    tn_json json = {.text = &s->manifest};
    tn_json_object(&json, NULL);
    tn_json_string(&json, "format", TN_SPLIT_FORMAT);
    tn_write_target_used(&json, plan->request.target);
    tn_json_number(&json, "accelerated_compute", s->result.accelerated_share);
    write_interface(s, &json, plan->graph, false);
    tn_json_array(&json, "parts");
    for (int i = 0; i < s->part_count; i++)
        if (s->parts[i].graph)
            write_part(s, &json, &s->parts[i], i % 2);
    tn_json_end_array(&json);
    tn_json_words(&json, "notes", &plan->request.target->notes);
    return json;
}

/* ---- Files ---- */

static const char *path_of(const splitter *s, const char *file)
{
    return tn_arena_format(&s->loaded.module->arena, "%s/%s", s->folder, file);
}

/* `graph` is NULL for a part that this split lacks. One that an earlier split left would be chained
 * with the new ones, so it has to go. */
static tn_status add_model(const splitter *s, tn_graph *graph, int opset, const char *name,
                           tn_outfiles *files, tn_json *listing, tn_error *err)
{
    if (!name)
        return tn_out_of_memory(err);
    const char *path = path_of(s, name);
    const char *data_name = tn_arena_format(&s->loaded.module->arena, "%s.data", name);
    if (!path || !data_name)
        return tn_out_of_memory(err);
    if (graph)
        TN_TRY(tn_onnx_write(graph, &(tn_onnx_options){.opset = opset}, path, files, err));
    TN_TRY(tn_split_claim(files, s->folder, name, listing, err));
    return tn_split_claim(files, s->folder, data_name, listing, err);
}

static tn_status add_parts(const splitter *s, int first, tn_outfiles *files, tn_json *listing,
                           tn_error *err)
{
    for (int i = first; i < s->part_count; i += 2) {
        const tn_cut_part *part = &s->parts[i];
        if (part->graph || s->result.plan->request.target->fallback == TN_FALLBACK_SPLIT)
            TN_TRY(add_model(s, part->graph, part->opset, file_of(s, part->name), files, listing,
                             err));
    }
    return TN_OK;
}

/* The cores are named first, so they are there only when the host's parts are. The manifest is
 * named last, so it can vouch for whatever a kill leaves. */
static tn_status add_files(splitter *s, tn_outfiles *files, tn_error *err)
{
    bool is_numbered = s->result.plan->request.target->fallback == TN_FALLBACK_NODE;
    tn_json json = begin_manifest(s);
    tn_json_array(&json, "files");
    TN_TRY(add_parts(s, TN_CORE, files, &json, err));
    TN_TRY(add_model(s, s->int8_core, s->parts[TN_CORE].opset, INT8_CORE_FILE, files, &json, err));
    TN_TRY(add_parts(s, TN_PREAMBLE, files, &json, err));
    for (tn_part part = TN_PREAMBLE; is_numbered && part < TN_PART_COUNT; part++)
        TN_TRY(add_model(s, NULL, 0, file_of(s, tn_part_name(part)), files, &json, err));
    TN_TRY(tn_split_remove_numbered(files, s->folder, err));
    tn_json_end_array(&json);
    tn_json_end_object(&json);
    tn_text_add(&s->manifest, "\n");
    const char *path = path_of(s, TN_SPLIT_MANIFEST);
    if (!path || s->manifest.failed)
        return tn_out_of_memory(err);
    return tn_outfiles_add(files, path, &(tn_string){s->manifest.bytes, s->manifest.length}, 1,
                           err);
}

static tn_status write_files(splitter *s, tn_error *err)
{
    TN_TRY(tn_split_check_manifest(s->folder, err));
    TN_TRY(tn_make_folders(s->folder, err));
    tn_outfiles *files;
    TN_TRY(tn_outfiles_begin_after(&s->loaded.module->arena, s->options, &files, err));
    return tn_outfiles_finish(files, add_files(s, files, err), err);
}

/* ---- The whole job ---- */

static tn_status quantize_core(splitter *s, const tn_plan *plan, tn_error *err)
{
    const tn_target *target = plan->request.target;
    if (!s->parts[TN_CORE].graph)
        return tn_fail(err, TN_UNSUPPORTED,
                       "no node runs on the accelerator, so there is no core to quantize; "
                       "`tenon check --target %s` says why",
                       tn_shell_word(target->name).text);
    if (!(s->int8_core = tn_graph_clone(s->parts[TN_CORE].graph)))
        return tn_out_of_memory(err);
    tn_calibration job = {plan->graph, s->parts[TN_PREAMBLE].graph, s->int8_core, .target = target};
    return tn_calibrate_and_quantize(&job, &s->scales, err);
}

static tn_status cut(splitter *s, const tn_plan_request *request, tn_error *err)
{
    tn_plan *plan;
    TN_TRY(tn_plan_create(s->loaded.module->graph, request, &plan, err));
    TN_TRY(tn_plan_require_fit(plan, s->options, err));
    TN_TRY(tn_summarize_plan(s->loaded.label, plan, (tn_gates){0}, &s->result, err));
    TN_TRY(tn_plan_cut_stages(plan, &s->parts, &s->part_count, err));
    return s->calibrates ? quantize_core(s, plan, err) : TN_OK;
}

static void describe(const splitter *s, tn_text *text)
{
    const tn_plan *plan = s->result.plan;
    for (int i = 0; i < s->part_count; i++) {
        const tn_cut_part *part = &s->parts[i];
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
    if (plan->partition_count == 0)
        tn_text_format(&prose.line,
                       "No node runs on the accelerator of %s; `tenon check` says why. ",
                       plan->request.target->label);
    else
        tn_text_format(
            &prose.line, "To run on %s itself, %s must still be compiled by the vendor's tool. ",
            plan->request.target->label,
            plan->request.target->fallback == TN_FALLBACK_SPLIT ? "core.onnx" : "each core");
    tn_print_basis(&prose.line, &s->result);
    tn_prose_end(&prose, 0, 0);
    tn_prose_finish(&prose);
}

static tn_status split(splitter *s, tn_text *text, tn_error *err)
{
    tn_plan_request request;
    TN_TRY(tn_plan_request_read(&s->loaded.module->arena, s->options, &request, err));
    if (request.target->fallback == TN_FALLBACK_NONE)
        return tn_fail(err, TN_INVALID_ARGUMENT,
                       "%s takes a model whole, so there is nothing to split; use `tenon convert`, "
                       "or a target with a fallback",
                       request.target->name);
    if (s->calibrates && request.target->fallback == TN_FALLBACK_NODE)
        return tn_fail(err, TN_INVALID_ARGUMENT,
                       "%s may have several partitions; quantize the whole model with `tenon "
                       "convert --calibrate`, and split the result",
                       request.target->name);
    tn_status status = cut(s, &request, err);
    if (status != TN_OK)
        return tn_wrap(err, status, "%s", s->loaded.label);
    TN_TRY(write_files(s, err));
    if (s->reports_json)
        tn_text_add(text, tn_text_string(&s->manifest));
    else
        describe(s, text);
    return TN_OK;
}

tn_status tn_split(const tn_source *model, const char *folder, const tn_options *options,
                   tn_report **out, tn_error *err)
{
    tn_error unread;
    err = err ? err : &unread;
    if (out)
        *out = NULL;
    if (!folder || !folder[0])
        return tn_fail(err, TN_INVALID_ARGUMENT, "the parts need a folder to be written to");
    splitter s = {.folder = folder, .options = options};
    TN_TRY(tn_options_allow(options, SPLIT_OPTIONS, err));
    TN_TRY(tn_wants_json(options, &s.reports_json, err));
    TN_TRY(tn_wants_calibration(options, &s.calibrates, err));
    TN_TRY(tn_load(model, options, &s.loaded, err));
    tn_note_frozen_inputs(s.loaded.module->graph, options);
    tn_text text = {0};
    tn_status status = split(&s, &text, err);
    if (status == TN_OK)
        status = tn_report_create(&text, true, out, err);
    tn_text_free(&text);
    tn_text_free(&s.manifest);
    tn_module_free(s.loaded.module);
    return status;
}
