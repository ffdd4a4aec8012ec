/* Writing a model as ONNX, fitted to a target or an opset. */
#include <string.h>
#include <strings.h>

#include "fit/lower_mlx.h"
#include "fit/opset.h"
#include "mlx/reader.h"
#include "mlx/stub.h"
#include "onnx/writer.h"
#include "ops/constant.h"
#include "ops/table.h"
#include "package/package.h"
#include "passes/canonical.h"
#include "report/target_table.h"
#include "session/graph_names.h"
#include "tools/compare.h"
#include "tools/compilation.h"

#define CONVERT_OPTIONS                                                                            \
    TN_COMPILE_OPTIONS                                                                             \
    "verify external-data external-data-file external-data-threshold model-name output-format"

/* The oldest opset at which a package's primitives are written, unless one is asked for. */
#define PACKAGE_OPSET 18

typedef struct conversion {
    tn_compilation base; /* with no path to write to, the report holds the model */
    tn_onnx_options onnx;
    bool writes_stub, verifies;
    tn_verification verified;
} conversion;

static tn_status read_options(conversion *c, tn_error *err)
{
    const tn_options *options = c->base.job.options;
    const char *extension = c->base.job.name ? strrchr(tn_path_name(c->base.job.name), '.') : NULL;
    int writes_stub = extension && !strcasecmp(extension, ".json");
    int64_t threshold = -1;
    TN_TRY(tn_option_choice(options, "output-format", "onnx json", &writes_stub, err));
    TN_TRY(tn_option_bool(options, "external-data", &c->onnx.external_data, err));
    TN_TRY(tn_option_int(options, "external-data-threshold", 0, INT64_MAX, &threshold, err));
    TN_TRY(tn_option_bool(options, "verify", &c->verifies, err));
    c->writes_stub = writes_stub;
    c->onnx.external_name = tn_option_text(options, "external-data-file", NULL);
    c->onnx.external_threshold = threshold < 0 ? 0 : (size_t)TN_MAX(threshold, 1);
    c->onnx.external_data |= c->onnx.external_name || threshold >= 0;
    if (c->onnx.external_data && (c->writes_stub || !c->base.job.name))
        return tn_fail(err, TN_INVALID_ARGUMENT, "external data needs an ONNX file to lie beside");
    return TN_OK;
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
    TN_TRY(tn_compile_aim(&c->base, err));
    if (c->base.source.format == TN_FORMAT_PACKAGE &&
        !tn_module_set_opset(module, "", oldest_opset_for(graph)))
        return tn_out_of_memory(err);
    if (tn_option_text(c->base.job.options, "target", NULL)) {
        TN_TRY(tn_compile_fit(&c->base, (tn_gates){0}, err));
        c->onnx.opset = c->base.fitted.plan->opset;
    } else {
        TN_TRY(tn_mlx_lower(graph, err));
        TN_TRY(tn_canonicalize(graph, err));
        c->onnx.opset = c->base.request.opset ? c->base.request.opset : tn_natural_opset(module);
    }
    return TN_OK;
}

/* A chip that quantizes by itself is only simulated by QDQ nodes. Any other has to run them. */
static tn_status check_quantized_fit(conversion *c, tn_graph *graph, tn_error *err)
{
    tn_plan_request request = {c->base.request.target, .as_written = true};
    tn_graph *copy = tn_graph_clone(graph);
    graph->module->ir_version = 0; /* the source's no longer counts */
    if (!copy || !tn_module_set_opset(graph->module, "", c->onnx.opset))
        return tn_out_of_memory(err);
    tn_plan *plan;
    TN_TRY(tn_plan_create(copy, &request, &plan, err));
    tn_status status = tn_plan_require_fit(plan, NULL, err);
    if (status != TN_OK)
        return tn_wrap(err, status, "with --calibrate");
    return tn_summarize_plan(c->base.source.label, plan, (tn_gates){0}, &c->base.fitted, err);
}

static tn_status quantize(conversion *c, tn_graph *graph, tn_error *err)
{
    const tn_target *target = c->base.request.target;
    TN_TRY(tn_compile_quantize(&c->base, (tn_calibration){.graph = graph}, err));
    TN_TRY(tn_compile_record_figures(&c->base, err));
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
    if (status == TN_UNSUPPORTED && c->base.request.target->fallback == TN_FALLBACK_SPLIT)
        return tn_wrap(err, status, "use `tenon split`, whose host parts keep their own opset");
    TN_TRY(status);
    if (tn_module_opset(graph->module, TN_MLX_DOMAIN) && !c->base.fitted.plan &&
        !c->base.calibrates && !c->writes_stub)
        tn_keep_weights_compact(graph);
    TN_TRY(tn_fold_constants(graph, err));
    if (c->base.calibrates)
        TN_TRY(quantize(c, graph, err));
    graph->name = tn_option_text(c->base.job.options, "model-name", graph->name);
    return TN_OK;
}

/* ---- Verifying and writing ---- */

static bool changes_answers(const conversion *c)
{
    return c->base.calibrates || c->base.fitted.groups[TN_TOPIC_APPROXIMATION].count > 0;
}

static bool is_refused(const conversion *c)
{
    return c->verifies && !c->verified.agrees && !changes_answers(c);
}

static void print_verification(const conversion *c, tn_text *text)
{
    if (c->verifies && c->base.calibrates)
        tn_text_add(
            text, "On the calibration samples, which flatter it (`tenon compare` takes others):\n");
    tn_print_verification(text, &c->verified);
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
        status =
            tn_outfiles_add(files, c->base.job.name, &(tn_string){stub.bytes, stub.length}, 1, err);
    tn_text_free(&stub);
    return status;
}

static tn_status write_model(const conversion *c, tn_graph *graph, tn_error *err)
{
    tn_outfiles *files;
    TN_TRY(tn_outfiles_begin_after(&graph->module->arena, c->base.job.options, &files, err));
    tn_status status = c->writes_stub
                           ? add_stub(c, graph, files, err)
                           : tn_onnx_write(graph, &c->onnx, c->base.job.name, files, err);
    return tn_outfiles_finish(files, status, err);
}

static void as_json(const void *state, tn_text *text)
{
    const conversion *c = state;
    tn_json json = {.text = text};
    tn_json_object(&json, NULL);
    tn_json_string(&json, "format", "tenon_convert_v1");
    tn_json_string(&json, "path", is_refused(c) ? NULL : c->base.job.name);
    if (c->base.fitted.plan)
        tn_write_target_used(&json, c->base.request.target);
    else
        tn_json_string(&json, "target", NULL);
    tn_json_int(&json, "opset", c->onnx.opset);
    tn_json_uint(&json, "nodes", c->base.graph->node_count);
    tn_json_bool(&json, "quantized", c->base.calibrates);
    if (c->base.calibrates)
        tn_write_int8(&json, &c->base.int8);
    tn_json_bool(&json, "approximate", changes_answers(c));
    if (c->base.fitted.plan)
        tn_json_number(&json, "accelerated_compute", c->base.fitted.accelerated_share);
    if (c->verifies) {
        tn_json_bool(&json, "agrees", c->verified.agrees);
        tn_json_bool(&json, "verified_on_calibration_data", c->base.calibrates);
        tn_comparison_outputs_json(&c->verified.comparison, &json);
    }
    tn_json_end_object(&json);
    tn_text_add(text, "\n");
}

static void as_text(const void *state, tn_text *text)
{
    const conversion *c = state;
    const tn_graph *graph = c->base.graph;
    tn_text_name(text, c->base.job.name ? c->base.job.name : c->base.source.label);
    tn_text_format(text, ": opset %d, %zu node%s%s", c->onnx.opset, graph->node_count,
                   graph->node_count == 1 ? "" : "s", c->base.calibrates ? ", int8" : "");
    if (c->base.fitted.plan) {
        tn_text_add(text, "; on ");
        tn_text_name(text, c->base.request.target->label);
        tn_text_add(text, " it ");
        tn_print_answer(text, &c->base.fitted);
    }
    tn_text_add(text, "\n");
    if (c->base.fitted.plan)
        tn_write_basis(text, &c->base.fitted);
    if (c->base.calibrates)
        tn_print_int8(text, &c->base.int8);
    print_verification(c, text);
    if (is_refused(c))
        tn_text_add(text, "The results differ by more than rounding, so nothing was written.\n");
}

static void note_lost_pipe(const conversion *c)
{
    const tn_package_file *package = c->base.source.package;
    if (package && tn_package_has_graph(package, TN_GRAPH_CORE_INT8) && !c->base.calibrates)
        tn_note(c->base.job.options,
                "this is the package's float pipe; for int8, add --target and --calibrate");
}

static void note_verification(const conversion *c)
{
    tn_text text = {0};
    print_verification(c, &text);
    for (const char *line = tn_text_string(&text), *end; (end = strchr(line, '\n')); line = end + 1)
        tn_note(c->base.job.options, "%.*s", (int)(end - line), line);
    tn_text_free(&text);
}

static tn_status convert(void *state, tn_error *err)
{
    conversion *c = state;
    TN_TRY(read_options(c, err));
    TN_TRY(tn_compile_load(&c->base, err));
    tn_graph *graph = c->base.graph, *source = c->verifies ? tn_graph_clone(graph) : graph;
    if (!source)
        return tn_out_of_memory(err);
    TN_TRY(tn_compile_blame(&c->base, prepare(c, graph, err), err));
    if (c->verifies)
        TN_TRY(tn_compile_blame(
            &c->base, tn_verify_outputs(source, &(tn_side){graph, {graph}}, &c->verified, err),
            err));
    note_lost_pipe(c);
    if ((c->base.job.failed = is_refused(c)))
        return TN_OK;
    if (c->base.job.name)
        return write_model(c, graph, err);
    note_verification(c);
    return encode(c, graph, &c->base.job.product, err);
}

const tn_tool tn_convert_tool = {
    CONVERT_OPTIONS, sizeof(conversion), convert, {{"text", as_text}, {"json", as_json}}};
