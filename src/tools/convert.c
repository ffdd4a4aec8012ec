/* Writing a model as ONNX, fitted to a target or an opset. */
#include <string.h>
#include <strings.h>

#include "fit/for_cpu.h"
#include "fit/lower_mlx.h"
#include "fit/opset.h"
#include "mlx/stub.h"
#include "onnx/writer.h"
#include "ops/constant.h"
#include "ops/table.h"
#include "package/package.h"
#include "quantize/calibrate.h"
#include "report/check.h"
#include "report/prose.h"
#include "report/target_table.h"
#include "session/defaults.h"
#include "session/graph_names.h"
#include "session/load.h"
#include "tools/compare.h"
#include "tools/report.h"

#define CONVERT_OPTIONS                                                                            \
    TN_LOAD_OPTIONS TN_PLAN_OPTIONS TN_QUANTIZE_OPTIONS                                            \
        "verify external-data external-data-file external-data-threshold model-name "              \
        "output-format format color"

/* The oldest opset at which a package's primitives are written, unless one is asked for. */
#define PACKAGE_OPSET 18

typedef struct conversion {
    const char *path; /* NULL: the report holds the model */
    const tn_options *options;
    tn_onnx_options onnx;
    bool writes_stub, verifies, calibrates, reports_json;

    tn_loaded loaded;
    tn_plan_request request;
    tn_check_result fitted; /* its plan is NULL when no target is named */
    tn_verification verified;
} conversion;

static tn_status read_output_options(conversion *c, tn_error *err)
{
    const tn_options *options = c->options;
    const char *extension = c->path ? strrchr(tn_path_name(c->path), '.') : NULL;
    int writes_stub = extension && !strcasecmp(extension, ".json");
    int64_t threshold = -1;
    TN_TRY(tn_option_choice(options, "output-format", "onnx json", &writes_stub, err));
    TN_TRY(tn_option_bool(options, "external-data", &c->onnx.external_data, err));
    TN_TRY(tn_option_int(options, "external-data-threshold", 0, INT64_MAX, &threshold, err));
    c->writes_stub = writes_stub;
    c->onnx.external_name = tn_option_text(options, "external-data-file", NULL);
    c->onnx.external_threshold = threshold < 0 ? 0 : (size_t)TN_MAX(threshold, 1);
    c->onnx.external_data |= c->onnx.external_name || threshold >= 0;
    if (c->onnx.external_data && (c->writes_stub || !c->path))
        return tn_fail(err, TN_INVALID_ARGUMENT, "external data needs an ONNX file to lie beside");
    return TN_OK;
}

static tn_status read_options(conversion *c, tn_error *err)
{
    TN_TRY(tn_options_allow(c->options, CONVERT_OPTIONS, err));
    TN_TRY(tn_wants_json(c->options, &c->reports_json, err));
    TN_TRY(tn_option_bool(c->options, "verify", &c->verifies, err));
    TN_TRY(tn_wants_calibration(c->options, &c->calibrates, err));
    return read_output_options(c, err);
}

/* ---- Fitting ---- */

static int oldest_opset_for(const tn_graph *graph)
{
    int opset = PACKAGE_OPSET;
    for (const tn_node *node = graph->first; node; node = node->next)
        while (opset < TN_NEWEST_OPSET && !tn_fits_opset(graph->module, node, opset))
            opset++;
    return opset;
}

static tn_status fit(conversion *c, tn_graph *graph, tn_error *err)
{
    tn_module *module = graph->module;
    TN_TRY(tn_plan_request_read(&module->arena, c->options, &c->request, err));
    if (c->loaded.format == TN_FORMAT_PACKAGE &&
        !tn_module_set_opset(module, "", oldest_opset_for(graph)))
        return tn_out_of_memory(err);
    if (tn_option_text(c->options, "target", NULL)) {
        tn_plan *plan;
        TN_TRY(tn_plan_create(graph, &c->request, &plan, err));
        TN_TRY(tn_plan_require_fit(plan, c->options, err));
        TN_TRY(tn_summarize_plan(c->loaded.label, plan, (tn_gates){0}, &c->fitted, err));
        c->onnx.opset = plan->opset;
    } else {
        TN_TRY(tn_mlx_lower(graph, err));
        TN_TRY(tn_simplify(graph, err));
        c->onnx.opset = c->request.opset ? c->request.opset : tn_natural_opset(module);
    }
    return TN_OK;
}

/* A chip that quantizes by itself is only simulated by QDQ nodes. Any other has to run them. */
static tn_status check_quantized_fit(conversion *c, tn_graph *graph, tn_error *err)
{
    tn_plan_request request = {c->request.target, .as_written = true};
    tn_graph *copy = tn_graph_clone(graph);
    graph->module->ir_version = 0; /* the source's no longer counts */
    if (!copy || !tn_module_set_opset(graph->module, "", c->onnx.opset))
        return tn_out_of_memory(err);
    tn_plan *plan;
    TN_TRY(tn_plan_create(copy, &request, &plan, err));
    tn_status status = tn_plan_require_fit(plan, NULL, err);
    if (status != TN_OK)
        return tn_wrap(err, status, "with --calibrate");
    return tn_summarize_plan(c->loaded.label, plan, (tn_gates){0}, &c->fitted, err);
}

static tn_status quantize(conversion *c, tn_graph *graph, tn_error *err)
{
    const tn_target *target = c->request.target;
    tn_calibration job = {.whole = graph, .graph = graph, .target = target, .plan = c->fitted.plan};
    TN_TRY(tn_calibrate_and_quantize(&job, NULL, err));
    TN_TRY(tn_convert_opset(graph, c->onnx.opset, err));
    TN_TRY(tn_fold_constants(graph, err));
    bool only_simulates = target->quantization.is_used && !target->units.are_used;
    return target->is_runtime || only_simulates ? TN_OK : check_quantized_fit(c, graph, err);
}

static tn_status prepare(conversion *c, tn_graph *graph, tn_error *err)
{
    TN_TRY(fit(c, graph, err));
    if (c->writes_stub)
        TN_TRY(tn_fit_for_stub(graph, err));
    tn_status status = tn_convert_opset(graph, c->onnx.opset, err);
    if (status == TN_UNSUPPORTED && c->request.target->fallback == TN_FALLBACK_SPLIT)
        return tn_wrap(err, status, "use `tenon split`, whose host parts keep their own opset");
    TN_TRY(status);
    TN_TRY(tn_fold_constants(graph, err));
    if (c->calibrates)
        TN_TRY(quantize(c, graph, err));
    graph->name = tn_option_text(c->options, "model-name", graph->name);
    return TN_OK;
}

/* ---- Verifying and writing ---- */

static bool changes_answers(const conversion *c)
{
    return c->calibrates || c->fitted.groups[TN_TOPIC_APPROXIMATION].count > 0;
}

static tn_status verify(conversion *c, tn_graph *source, tn_graph *graph, tn_error *err)
{
    TN_TRY(tn_mlx_lower(source, err));
    if (c->calibrates)
        tn_text_add(
            &c->verified.text,
            "On the calibration samples, which flatter it (`tenon compare` takes others):\n");
    tn_status status = tn_compare_outputs(source, graph, &c->verified, err);
    return status == TN_OK ? TN_OK : tn_wrap(err, status, "cannot verify");
}

static tn_status encode(const conversion *c, tn_graph *graph, tn_text *bytes, tn_error *err)
{
    TN_TRY(c->writes_stub ? tn_onnx_encode_stub(graph, c->onnx.opset, bytes, err)
                          : tn_onnx_encode(graph, c->onnx.opset, bytes, err));
    return bytes->failed ? tn_out_of_memory(err) : TN_OK;
}

static tn_status add_stub(const conversion *c, tn_graph *graph, tn_outfiles *files, tn_error *err)
{
    tn_text stub = {0};
    tn_status status = encode(c, graph, &stub, err);
    if (status == TN_OK)
        status = tn_outfiles_add(files, c->path, &(tn_string){stub.bytes, stub.length}, 1, err);
    tn_text_free(&stub);
    return status;
}

static tn_status write_model(const conversion *c, tn_graph *graph, tn_error *err)
{
    tn_outfiles *files;
    TN_TRY(tn_outfiles_begin_after(&graph->module->arena, c->options, &files, err));
    tn_status status = c->writes_stub ? add_stub(c, graph, files, err)
                                      : tn_onnx_write(graph, &c->onnx, c->path, files, err);
    return tn_outfiles_finish(files, status, err);
}

static void describe_as_json(const conversion *c, const tn_graph *graph, bool is_written,
                             tn_text *text)
{
    tn_json json = {.text = text};
    tn_json_object(&json, NULL);
    tn_json_string(&json, "format", "tenon_convert_v1");
    tn_json_string(&json, "path", is_written ? c->path : NULL);
    if (c->fitted.plan)
        tn_write_target_used(&json, c->request.target);
    else
        tn_json_string(&json, "target", NULL);
    tn_json_int(&json, "opset", c->onnx.opset);
    tn_json_uint(&json, "nodes", graph->node_count);
    tn_json_bool(&json, "quantized", c->calibrates);
    tn_json_bool(&json, "approximate", changes_answers(c));
    if (c->fitted.plan)
        tn_json_number(&json, "accelerated_compute", c->fitted.accelerated_share);
    if (c->verifies) {
        tn_json_bool(&json, "agrees", c->verified.agrees);
        tn_json_bool(&json, "verified_on_calibration_data", c->calibrates);
        tn_comparison_outputs_json(&c->verified.comparison, &json);
    }
    tn_json_end_object(&json);
    tn_text_add(text, "\n");
}

static void describe(const conversion *c, const tn_graph *graph, bool is_written, tn_text *text)
{
    tn_text_name(text, c->path ? c->path : c->loaded.label);
    tn_text_format(text, ": opset %d, %zu node%s%s", c->onnx.opset, graph->node_count,
                   graph->node_count == 1 ? "" : "s", c->calibrates ? ", int8" : "");
    if (c->fitted.plan) {
        tn_text_add(text, "; on ");
        tn_text_name(text, c->request.target->label);
        tn_text_add(text, " it ");
        tn_print_answer(text, &c->fitted);
        tn_text basis = {0};
        tn_print_basis(&basis, &c->fitted);
        tn_text_add(text, "\n");
        tn_text_name(text, tn_text_string(&basis));
        tn_text_absorb(text, &basis);
    }
    tn_text_add(text, "\n");
    tn_text_add(text, tn_text_string(&c->verified.text));
    if (!is_written)
        tn_text_add(text, "The results differ by more than rounding, so nothing was written.\n");
}

static void note_lost_pipe(const conversion *c)
{
    const tn_package_file *package = c->loaded.package;
    if (package && tn_package_has_graph(package, TN_GRAPH_CORE_INT8) && !c->calibrates)
        tn_note(c->options,
                "this is the package's float pipe; for int8, add --target and --calibrate");
}

static void note_lines(const tn_options *options, const char *lines)
{
    for (const char *end; (end = strchr(lines, '\n')); lines = end + 1)
        tn_note(options, "%.*s", (int)(end - lines), lines);
}

static tn_status convert(conversion *c, tn_text *text, bool *passed, tn_error *err)
{
    tn_graph *graph = c->loaded.module->graph;
    tn_graph *source = c->verifies ? tn_graph_clone(graph) : graph;
    if (!source)
        return tn_out_of_memory(err);
    tn_status status = prepare(c, graph, err);
    if (status == TN_OK && c->verifies)
        status = verify(c, source, graph, err);
    if (status != TN_OK)
        return tn_wrap(err, status, "%s", c->loaded.label);

    *passed = !c->verifies || c->verified.agrees || changes_answers(c);
    if (*passed)
        TN_TRY(c->path ? write_model(c, graph, err) : encode(c, graph, text, err));
    note_lost_pipe(c);
    if (*passed && !c->path && c->verifies)
        note_lines(c->options, tn_text_string(&c->verified.text));
    if (!*passed || c->path)
        (c->reports_json ? describe_as_json : describe)(c, graph, *passed, text);
    return TN_OK;
}

tn_status tn_convert(const tn_source *model, const char *path, const tn_options *options,
                     tn_report **out, tn_error *err)
{
    tn_error unread;
    err = err ? err : &unread;
    if (out)
        *out = NULL;
    conversion c = {.path = path, .options = options};
    TN_TRY(read_options(&c, err));
    TN_TRY(tn_load(model, options, &c.loaded, err));
    tn_note_frozen_inputs(c.loaded.module->graph, options);
    tn_text text = {0};
    bool passed = false;
    c.loaded.module->output_path = path;
    tn_status status = convert(&c, &text, &passed, err);
    text.failed |= c.verified.text.failed;
    if (status == TN_OK)
        status = tn_report_create(&text, passed, out, err);
    tn_text_free(&text);
    tn_text_free(&c.verified.text);
    tn_module_free(c.loaded.module);
    return status;
}
