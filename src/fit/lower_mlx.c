/* From MLX's primitives to ONNX, and the compatibility report that mlx-onnx defines. */
#include "fit/lower_mlx.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/json_writer.h"
#include "base/options.h"
#include "fit/opset.h"
#include "fit/search.h"
#include "mlx/layers.h"
#include "mlx/primitives.h"
#include "ops/constant.h"
#include "ops/formula.h"
#include "passes/canonical.h"
#include "passes/driver.h"
#include "passes/verify.h"

static void note_narrowing(const tn_graph *graph)
{
    for (const tn_node *node = graph->first; node; node = node->next) {
        const tn_node *cast = tn_made_by(tn_input(node, 0), "Cast");
        if (cast && cast->origin == node->origin && !tn_made_by(cast->inputs[0], "DFT") &&
            cast->inputs[0]->tensor.dtype == TN_FLOAT64 &&
            cast->outputs[0]->tensor.dtype == TN_FLOAT32) {
            tn_note(graph->module->options,
                    "%s computes in float32, because ONNX Runtime has no %s for float64; later "
                    "nodes may too",
                    tn_node_label(node).text, node->type);
            return;
        }
    }
}

static bool is_pooled(const tn_value *value)
{
    const tn_node *reader = tn_only_consumer(value);
    if (tn_is(reader, "Cast"))
        reader = tn_only_consumer(reader->outputs[0]);
    return tn_is(reader, "MaxPool") || tn_is(reader, "AveragePool");
}

/* ONNX Runtime moves a Pad of zeros into the pooling after it. A MaxPool then ignores the zeros,
 * and pads as wide as the window do not load. It leaves a Pad of -0 alone. */
static void shield_zero_padding(tn_builder *b, const tn_node *node)
{
    if (!tn_is(node, "Pad") || tn_input(node, 3) || !is_pooled(node->outputs[0]) ||
        !tn_dtype_is_float(node->inputs[0]->tensor.dtype))
        return;
    double fill = 0;
    if ((tn_input(node, 2) && !tn_scalar_value(node->inputs[2], &fill)) || fill != 0 ||
        signbit(fill))
        return;
    tn_value *zero = tn_scalar_like(b, node->inputs[0], -0.0);
    tn_emit_instead(b, node, "Pad", TN_IN(node->inputs[0], node->inputs[1], zero),
                    tn_attrs_of(node));
}

/* Not tn_fit(), which would leave the nodes on constants for later; the tidying reads those too. */
tn_status tn_mlx_lower(tn_graph *graph, tn_error *err)
{
    if (!tn_module_opset(graph->module, TN_MLX_DOMAIN))
        return TN_OK;
    tn_remove_dead_nodes(graph);
    TN_RUN_PASS(tn_mlx_find_layers, graph, err);
    /* A rule may leave a primitive that reads what could not be lowered. */
    static const tn_rule_fn lower = tn_mlx_lower_node;
    static const tn_sweep lowering = {&lower, 1, .offers_once = true};
    TN_RUN_PASS(tn_run_sweep, graph, &lowering, err);
    note_narrowing(graph);
    TN_TRY(tn_canonicalize_trace(graph, tn_natural_opset(graph->module), err));
    return tn_run_sweep(graph, TN_RULES(shield_zero_padding), err);
}

static bool is_standard(void *context, const tn_node *node)
{
    (void)context;
    return !node->domain[0];
}

tn_status tn_fit_for_stub(tn_graph *graph, tn_error *err)
{
    return tn_fit(graph, &(tn_goal){.accepts = is_standard}, err);
}

/* ---- webgpu_compat_report_v1 ----------------------------------------------------------------- */

typedef struct verdict {
    const char *op, *onnx_op;
    size_t index;
    bool is_supported;
} verdict;

static tn_status judge(tn_node *node, verdict *out, tn_error *err)
{
    const tn_mlx_primitive *primitive = tn_mlx_primitive_of(node);
    *out = (verdict){node->origin->type, primitive ? primitive->listed : NULL, node->origin->index,
                     strcmp(node->domain, TN_MLX_DOMAIN) != 0};
    if (!primitive) {
        out->onnx_op = out->is_supported ? node->type : NULL;
        return TN_OK;
    }
    tn_error why;
    tn_builder b;
    tn_builder_begin(&b, node, &why);
    tn_mlx_lower_node(&b, node);
    const tn_node *first = tn_builder_first(&b);
    while (first != node && tn_mlx_primitive_of(first))
        first = first->next;
    if (b.status == TN_OK && first != node)
        out->onnx_op = first->type;
    /* A node is not blamed for what an earlier one leaves unknown. */
    bool is_refused = primitive->rule == tn_mlx_refuse || tn_attr_given(node, TN_MLX_REFUSAL);
    out->is_supported = b.status == TN_OK || (!is_refused && tn_mlx_follows_unknown(node));
    tn_builder_discard(&b);
    if (tn_is_fatal(b.status))
        return tn_fail(err, b.status, "%s: %s", tn_node_label(node).text, why.message);
    return TN_OK;
}

static int by_index(const void *a, const void *b)
{
    size_t left = ((const verdict *)a)->index, right = ((const verdict *)b)->index;
    return (left > right) - (left < right);
}

static int by_op(const void *a, const void *b)
{
    return strcmp(((const verdict *)a)->op, ((const verdict *)b)->op);
}

static void write_verdicts(tn_json *json, const verdict *verdicts, size_t count)
{
    tn_json_array(json, "nodes");
    for (const verdict *v = verdicts; v < verdicts + count; v++) {
        tn_json_object(json, NULL);
        tn_json_uint(json, "index", v->index);
        tn_json_string(json, "op", v->op);
        tn_json_bool(json, "supported", v->is_supported);
        tn_json_string(json, "onnx_op_type", v->onnx_op);
        tn_json_end_object(json);
    }
    tn_json_end_array(json);
}

static bool write_report(tn_text *out, verdict *verdicts, size_t count)
{
    size_t unsupported = 0;
    for (size_t i = 0; i < count; i++)
        unsupported += !verdicts[i].is_supported;
    tn_json json = {.text = out};
    tn_json_object(&json, NULL);
    tn_json_string(&json, "format", "webgpu_compat_report_v1");
    tn_json_int(&json, "ir_version", 1);
    tn_json_uint(&json, "total_nodes", count);
    tn_json_uint(&json, "supported_nodes", count - unsupported);
    tn_json_uint(&json, "unsupported_nodes", unsupported);

    qsort(verdicts, count, sizeof *verdicts, by_op);
    const char *last = "";
    tn_json_array(&json, "unsupported_ops");
    for (size_t i = 0; i < count; i++)
        if (!verdicts[i].is_supported && strcmp(verdicts[i].op, last) != 0)
            tn_json_string(&json, NULL, last = verdicts[i].op);
    tn_json_end_array(&json);

    tn_json_bool(&json, "ready_for_stub_conversion", unsupported == 0);
    qsort(verdicts, count, sizeof *verdicts, by_index);
    write_verdicts(&json, verdicts, count);
    tn_json_end_object(&json);
    tn_text_add(out, "\n");
    return unsupported == 0;
}

tn_status tn_mlx_compat_report(tn_graph *graph, tn_text *out, bool *ready, tn_error *err)
{
    verdict *verdicts = TN_NEW(&graph->module->arena, verdict, graph->node_count);
    if (!verdicts)
        return tn_out_of_memory(err);
    size_t count = 0;
    for (tn_node *node = graph->first; node; node = node->next)
        TN_TRY(judge(node, &verdicts[count++], err));
    *ready = write_report(out, verdicts, count);
    return out->failed ? tn_out_of_memory(err) : TN_OK;
}
