/* Writing a model as a preamble, a core and a postamble. */
#include "base/shell.h"
#include "onnx/writer.h"
#include "quantize/calibrate.h"
#include "report/check.h"
#include "session/defaults.h"
#include "session/load.h"
#include "tools/report.h"
#include "tools/split_folder.h"

#define SPLIT_OPTIONS TN_LOAD_OPTIONS TN_PLAN_OPTIONS TN_QUANTIZE_OPTIONS "format color"
#define INT8_CORE_FILE "core.int8.onnx"

static const char *const part_files[] = {"preamble.onnx", "core.onnx", "postamble.onnx"};

typedef struct splitter {
    const char *folder;
    const tn_options *options;
    bool calibrates, reports_json;
    tn_loaded loaded;
    tn_check_result result;
    tn_parts parts;
    tn_graph *int8_core; /* NULL without calibration */
    tn_scales scales;
    tn_text manifest;
} splitter;

/* ---- The manifest ---- */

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
    for (int i = 0; i < tensor->rank; i++) {
        const tn_dim_info *symbol = tn_dim_lookup(&s->loaded.module->dims, tensor->dims[i]);
        if (tensor->dims[i] >= 0)
            tn_json_int(json, NULL, tensor->dims[i]);
        else
            tn_json_string(json, NULL, symbol ? symbol->name : NULL);
    }
    if (tensor->rank >= 0)
        tn_json_end_array(json);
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

static void write_part(const splitter *s, tn_json *json, tn_part part)
{
    const tn_graph *graph = s->parts.graphs[part];
    tn_json_object(json, NULL);
    tn_json_string(json, "name", tn_part_name(part));
    tn_json_string(json, "file", part_files[part]);
    if (part == TN_CORE && s->int8_core)
        tn_json_string(json, "int8_file", INT8_CORE_FILE);
    tn_json_string(json, "placement", part == TN_CORE ? "accelerator" : "host");
    tn_json_int(json, "opset", s->parts.opsets[part]);
    tn_json_uint(json, "nodes", graph->node_count);
    tn_json_number(json, "compute", s->result.plan->part_costs[part]);
    write_interface(s, json, graph, part == TN_CORE);
    tn_json_end_object(json);
}

/* Leaves the object open, for the list of files. */
static tn_json begin_manifest(splitter *s)
{
    const tn_plan *plan = s->result.plan;
    tn_json json = {.text = &s->manifest};
    tn_json_object(&json, NULL);
    tn_json_string(&json, "format", TN_SPLIT_FORMAT);
    tn_json_string(&json, "target", plan->request.target->name);
    tn_json_number(&json, "accelerated_compute", s->result.accelerated_share);
    write_interface(s, &json, plan->graph, false);
    tn_json_array(&json, "parts");
    for (tn_part part = TN_PREAMBLE; part < TN_PART_COUNT; part++)
        if (s->parts.graphs[part])
            write_part(s, &json, part);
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
    const char *path = path_of(s, name);
    const char *data_name = tn_arena_format(&s->loaded.module->arena, "%s.data", name);
    if (!path || !data_name)
        return tn_out_of_memory(err);
    if (graph)
        TN_TRY(tn_onnx_write(graph, &(tn_onnx_options){.opset = opset}, path, files, err));
    TN_TRY(tn_split_claim(files, s->folder, name, listing, err));
    return tn_split_claim(files, s->folder, data_name, listing, err);
}

/* The cores are named first, so they are there only when the host's parts are. The manifest is
 * named last, so it can vouch for whatever a kill leaves. */
static tn_status add_files(splitter *s, tn_outfiles *files, tn_error *err)
{
    const tn_parts *parts = &s->parts;
    const struct {
        tn_graph *graph;
        tn_part part;
        const char *name;
    } models[] = {{parts->graphs[TN_CORE], TN_CORE, part_files[TN_CORE]},
                  {s->int8_core, TN_CORE, INT8_CORE_FILE},
                  {parts->graphs[TN_PREAMBLE], TN_PREAMBLE, part_files[TN_PREAMBLE]},
                  {parts->graphs[TN_POSTAMBLE], TN_POSTAMBLE, part_files[TN_POSTAMBLE]}};
    tn_json json = begin_manifest(s);
    tn_json_array(&json, "files");
    for (size_t i = 0; i < TN_COUNT(models); i++)
        TN_TRY(add_model(s, models[i].graph, parts->opsets[models[i].part], models[i].name, files,
                         &json, err));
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
    if (!s->parts.graphs[TN_CORE])
        return tn_fail(err, TN_UNSUPPORTED,
                       "no node runs on the accelerator, so there is no core to quantize; "
                       "`tenon check --target %s` says why",
                       tn_shell_word(tn_option_text(s->options, "target", "cpu")).text);
    if (!(s->int8_core = tn_graph_clone(s->parts.graphs[TN_CORE])))
        return tn_out_of_memory(err);
    tn_calibration job = {plan->graph, s->parts.graphs[TN_PREAMBLE], s->int8_core,
                          .target = target};
    return tn_calibrate_and_quantize(&job, &s->scales, err);
}

static tn_status cut(splitter *s, const tn_plan_request *request, tn_error *err)
{
    tn_plan *plan;
    TN_TRY(tn_plan_create(s->loaded.module->graph, request, &plan, err));
    TN_TRY(tn_plan_require_fit(plan, s->options, err));
    TN_TRY(tn_summarize_plan(s->loaded.label, plan, (tn_gates){0}, &s->result, err));
    TN_TRY(tn_plan_cut(plan, &s->parts, err));
    return s->calibrates ? quantize_core(s, plan, err) : TN_OK;
}

static void describe(const splitter *s, tn_text *text)
{
    const tn_plan *plan = s->result.plan;
    for (tn_part part = TN_PREAMBLE; part < TN_PART_COUNT; part++) {
        const tn_graph *graph = s->parts.graphs[part];
        if (!graph)
            continue;
        tn_text_format(text, "%-15s %-12s %5zu node%s, ", part_files[part],
                       part == TN_CORE ? "accelerator" : "host", graph->node_count,
                       graph->node_count == 1 ? "" : "s");
        tn_print_share(text, plan->cost > 0 ? plan->part_costs[part] / plan->cost : 0);
        tn_text_add(text, " of the compute\n");
    }
    if (s->int8_core)
        tn_text_format(text, "%-15s the core as int8; manifest.json has its scales\n",
                       INT8_CORE_FILE);
    if (!s->parts.graphs[TN_CORE])
        tn_text_add(text, "No node runs on the accelerator; `tenon check` says why.\n");
    else
        tn_text_add(text,
                    "To run on the accelerator itself, core.onnx must still be compiled by the "
                    "vendor's tool.\n");
}

static tn_status split(splitter *s, tn_text *text, tn_error *err)
{
    tn_plan_request request;
    TN_TRY(tn_plan_request_read(&s->loaded.module->arena, s->options, &request, err));
    if (request.target->fallback != TN_FALLBACK_SPLIT)
        return tn_fail(err, TN_INVALID_ARGUMENT,
                       "%s takes a model whole, so there is nothing to split; use `tenon convert`, "
                       "or a target with 'fallback: split'",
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
