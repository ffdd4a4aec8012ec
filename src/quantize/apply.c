/* Putting QuantizeLinear and DequantizeLinear around the chosen nodes. */
#include <float.h>
#include <math.h>

#include "ops/formula.h"
#include "quantize/quantize.h"
#include "quantize/ranges.h"
#include "quantize/roles.h"

#define PER_TENSOR (-1)
/* Leaves the other half of int32 to the products that are added to a bias. */
#define LARGEST_BIAS 0x1p30

typedef struct applier {
    const tn_quantize_plan *plan;
    tn_value **rounded; /* by tensor: what int8 nodes read in its place; NULL if it is spared */
    tn_error *err;
} applier;

static tn_value *dequantize(tn_builder *b, tn_value *codes, tn_value *scales, tn_value *zeros,
                            int axis)
{
    tn_attr along = axis == PER_TENSOR ? (tn_attr){.name = "axis"} : tn_int("axis", axis);
    return tn_emit(b, "DequantizeLinear", TN_IN(codes, scales, zeros), TN_ATTRS(along));
}

static tn_value *round_trip(tn_builder *b, tn_value *x, tn_scale scale)
{
    tn_value *step = tn_scalar(b, TN_FLOAT32, scale.scale);
    tn_value *zero = tn_int_scalar(b, TN_INT8, scale.zero_point);
    tn_value *codes = tn_emit(b, "QuantizeLinear", TN_IN(x, step, zero), TN_NO_ATTRS);
    return dequantize(b, codes, step, zero, PER_TENSOR);
}

static tn_value *round_trip_by_channel(tn_builder *b, tn_value *x, const tn_scale *scales)
{
    int64_t count = tn_attr_int(x->uses->node, "group");
    tn_value *steps = tn_constant(b, TN_FLOAT32, 1, &count, NULL);
    tn_value *zeros = tn_constant(b, TN_INT8, 1, &count, NULL);
    for (size_t c = 0; c < (size_t)count && b->status == TN_OK; c++) {
        tn_set_double(&steps->tensor, c, scales[c].scale);
        tn_set_int(&zeros->tensor, c, scales[c].zero_point);
    }
    tn_value *codes =
        tn_emit(b, "QuantizeLinear", TN_IN(x, steps, zeros), TN_ATTRS(tn_int("axis", 1)));
    return dequantize(b, codes, steps, zeros, 1);
}

/* ---- Weights ---- */

/* Element i belongs to channel i / run % count. */
typedef struct channels {
    int axis;
    size_t count, run;
} channels;

static channels channels_of(const tn_node *node, bool per_channel)
{
    const tn_tensor *weights = &node->inputs[1]->tensor;
    int axis = tn_is(node, "Conv")            ? 0
               : tn_is(node, "ConvTranspose") ? (tn_attr_int(node, "group") == 1 ? 1 : PER_TENSOR)
               : tn_is(node, "Gemm")          ? !tn_attr_int(node, "transB")
                                              : (weights->rank == 2 ? 1 : PER_TENSOR);
    if (!per_channel || axis == PER_TENSOR)
        return (channels){PER_TENSOR, 1, tn_count(weights)};
    return (channels){axis, (size_t)weights->dims[axis],
                      tn_count_between(weights, axis + 1, weights->rank)};
}

static tn_value *per_channel(tn_builder *b, tn_dtype dtype, channels by)
{
    return tn_constant(b, dtype, by.axis != PER_TENSOR, &(int64_t){(int64_t)by.count}, NULL);
}

/* Symmetric scales that cover each channel. */
static tn_value *weight_scales(tn_builder *b, tn_value *weights, channels by)
{
    const float *values = tn_constant_data(b, weights);
    tn_value *result = per_channel(b, TN_FLOAT32, by);
    float *scales = result->tensor.data;
    for (size_t at = 0, channel = 0; scales && at < tn_count(&weights->tensor);
         channel = (channel + 1) % by.count)
        for (size_t end = at + by.run; at < end; at++) {
            if (!(fabsf(values[at]) <= FLT_MAX))
                tn_builder_fail(b, TN_UNSUPPORTED, "a weight is not finite; use --keep-float");
            scales[channel] = fmaxf(scales[channel], fabsf(values[at]) / 127);
        }
    for (size_t i = 0; scales && i < by.count; i++)
        scales[i] = fmaxf(scales[i], 0x1p-60F);
    return result;
}

static tn_value *encode(tn_builder *b, tn_value *source, tn_dtype dtype, tn_value *scales,
                        channels by)
{
    const float *values = tn_constant_data(b, source), *steps = scales->tensor.data;
    tn_value *codes = tn_constant(b, dtype, source->tensor.rank, source->tensor.dims, NULL);
    if (b->status != TN_OK)
        return codes;
    for (size_t at = 0, channel = 0; at < tn_count(&source->tensor);
         channel = (channel + 1) % by.count)
        for (size_t end = at + by.run; at < end; at++)
            tn_set_double(&codes->tensor, at, nearbyint((double)values[at] / steps[channel]));
    if (source->name)
        codes->name = tn_arena_format(&b->module->arena, "%s_quantized", source->name);
    return codes;
}

/* The bias as a vector with an element for each output channel, or NULL if it stays float. */
static tn_value *integer_bias(tn_builder *b, const tn_node *node, channels by)
{
    tn_value *bias = tn_input(node, 2);
    if (!bias || !bias->is_constant || bias->tensor.rank != 1 ||
        (by.axis != PER_TENSOR && tn_count(&bias->tensor) != by.count) ||
        (tn_is(node, "Gemm") &&
         (tn_attr_float(node, "alpha") != 1 || tn_attr_float(node, "beta") != 1)))
        return NULL;
    const float *values = tn_constant_data(b, bias);
    for (size_t i = 0; values && i < tn_count(&bias->tensor); i++)
        if (!(fabsf(values[i]) <= FLT_MAX))
            return NULL;
    return values ? bias : NULL;
}

/* A bias is counted in units of the two scales multiplied, so tiny weights need a coarser scale. */
static void make_room_for_bias(const tn_value *bias, float input_scale, tn_value *scales)
{
    float *steps = scales->tensor.data;
    size_t run = tn_count(&bias->tensor) / tn_count(&scales->tensor);
    for (size_t i = 0; i < tn_count(&bias->tensor); i++) {
        double needed =
            fmax(fabs(tn_get_double(&bias->tensor, i)) / LARGEST_BIAS, FLT_MIN) / input_scale;
        steps[i / run] = fmaxf(steps[i / run], (float)needed);
    }
}

static tn_value *quantize_bias(tn_builder *b, tn_value *bias, float input_scale,
                               const tn_value *scales, channels by)
{
    channels vector = {by.axis == PER_TENSOR ? PER_TENSOR : 0, by.count,
                       tn_count(&bias->tensor) / by.count};
    tn_value *units = per_channel(b, TN_FLOAT32, vector);
    for (size_t i = 0; i < by.count && b->status == TN_OK; i++)
        tn_set_double(&units->tensor, i, input_scale * ((const float *)scales->tensor.data)[i]);
    tn_value *codes = encode(b, bias, TN_INT32, units, vector);
    return dequantize(b, codes, units, per_channel(b, TN_INT32, vector), vector.axis);
}

/* Rounds the codes again, knowing what they multiply, and gives the bias that goes with them. */
static tn_value *refine(tn_builder *b, const tn_moments *moments, const tn_value *scales,
                        tn_value *codes, tn_value *bias)
{
    size_t outputs = moments->layer.groups * moments->layer.outputs;
    const float *weights = tn_constant_data(b, moments->node->inputs[1]);
    bool corrects = bias && tn_count(&bias->tensor) == outputs;
    if (corrects) {
        const char *name = bias->name;
        bias = tn_constant(b, TN_FLOAT32, 1, bias->tensor.dims, bias->tensor.data);
        bias->name = name;
    }
    if (b->status == TN_OK &&
        !tn_round_weights(moments, weights, scales->tensor.data, scales->tensor.rank,
                          codes->tensor.data, corrects ? bias->tensor.data : NULL))
        b->status = tn_out_of_memory(b->err);
    return bias;
}

static void quantize_weights(tn_builder *b, const applier *a, int index)
{
    tn_node *node = a->plan->nodes[index];
    const tn_moments *moments = a->plan->moments[index];
    const tn_quantized_tensor *x = &a->plan->tensors[tn_tensor_index(a->plan, node->inputs[0])];
    bool has_one_scale = !x->is_spared && !x->channel_scales;
    channels by = channels_of(node, a->plan->request.weights_per_channel);
    tn_value *scales = weight_scales(b, node->inputs[1], by);
    tn_value *bias = integer_bias(b, node, by);
    if (bias && has_one_scale && b->status == TN_OK)
        make_room_for_bias(bias, x->scale.scale, scales);
    tn_value *codes = encode(b, node->inputs[1], TN_INT8, scales, by);
    if (moments && moments->patches > 0)
        bias = refine(b, moments, scales, codes, bias);
    if (bias && has_one_scale)
        bias = quantize_bias(b, bias, x->scale.scale, scales, by);
    tn_value *weights = dequantize(b, codes, scales, per_channel(b, TN_INT8, by), by.axis);
    if (b->status != TN_OK)
        return;
    tn_node_set_input(node, 1, weights);
    if (bias)
        tn_node_set_input(node, 2, bias);
}

/* Each row has its own scale, which is looked up with it. */
static void quantize_embedding(tn_builder *b, const tn_node *node)
{
    tn_value *table = node->inputs[0];
    channels rows = {0, (size_t)table->tensor.dims[0], (size_t)table->tensor.dims[1]};
    tn_value *scales = weight_scales(b, table, rows);
    tn_value *codes = tn_gather(b, encode(b, table, TN_INT8, scales, rows), node->inputs[1], 0);
    tn_value *floats = tn_cast(b, codes, TN_FLOAT32);
    tn_value *steps = tn_gather(b, tn_reshape(b, scales, TN_INTS(-1, 1)), node->inputs[1], 0);
    tn_set_output(b, 0, tn_mul(b, floats, steps));
}

static void quantize_operand(tn_builder *b, tn_node *node, int index)
{
    tn_value *operand = node->inputs[index];
    tn_extremes extremes = {0};
    const float *values = tn_constant_data(b, operand);
    if (!values || !tn_widen(&extremes, values, tn_count(&operand->tensor)))
        return;
    tn_value *rounded = round_trip(b, operand, tn_scale_between(extremes));
    if (b->status == TN_OK)
        tn_node_set_input(node, index, rounded);
}

/* ---- The graph ---- */

static tn_status rewrite_node(const applier *a, int index)
{
    tn_node *node = a->plan->nodes[index];
    tn_builder b;
    tn_builder_begin(&b, node, a->err);
    int data_count = tn_is_embedding(node) ? 0 : tn_data_input_count(node);
    if (tn_is_weighted(node))
        quantize_weights(&b, a, index);
    for (int i = 0; i < data_count; i++) {
        tn_value *input = node->inputs[i];
        int tensor = tn_tensor_index(a->plan, input);
        if (tensor >= 0)
            tn_node_set_input(node, i, a->rounded[tensor] ? a->rounded[tensor] : input);
        else if (tn_is_activation(input))
            input->name = NULL; /* before a fused activation, it is never stored */
        else if (input && input->is_constant && input->tensor.dtype == TN_FLOAT32)
            quantize_operand(&b, node, i);
    }
    return b.status == TN_OK ? TN_OK : tn_wrap(a->err, b.status, "%s", tn_node_label(node).text);
}

static tn_status add_round_trip(applier *a, int index, tn_scales *scales)
{
    tn_quantized_tensor *tensor = &a->plan->tensors[index];
    tn_value *value = tensor->value;
    if (tensor->is_spared)
        return TN_OK;
    tn_builder b;
    tn_build_after(&b, a->plan->graph, value, a->err);
    a->rounded[index] = tensor->channel_scales
                            ? round_trip_by_channel(&b, value, tensor->channel_scales)
                            : round_trip(&b, value, tensor->scale);
    if (b.status == TN_OK && value->is_input &&
        !tn_map_put(&scales->by_name, value->name, &tensor->scale))
        return tn_out_of_memory(a->err);
    return b.status;
}

/* The rounded value takes over the name and every reader, the graph's outputs included. */
static tn_status store_as_int8(const applier *a, int index, tn_scales *scales)
{
    tn_quantized_tensor *tensor = &a->plan->tensors[index];
    tn_graph *graph = a->plan->graph;
    tn_value *value = tensor->value, *rounded = a->rounded[index];
    for (int i = 0; i < tn_output_count(graph); i++)
        if (tn_output(graph, i) == value &&
            !tn_map_put(&scales->by_name, graph->output_names[i], &tensor->scale))
            return tn_out_of_memory(a->err);
    tn_node *quantizer = rounded->producer->inputs[0]->producer;
    tn_replace_uses(value, rounded);
    tn_node_set_input(quantizer, 0, value);
    value->name = NULL;
    return TN_OK;
}

static tn_status list_layers(const tn_quantize_plan *plan, tn_scales *scales, tn_error *err)
{
    for (int i = 0; i < plan->node_count; i++) {
        tn_value *result = plan->nodes[i]->outputs[0];
        if (result->name && !tn_map_put(&scales->layers, result->name, result))
            return tn_out_of_memory(err);
    }
    return TN_OK;
}

static tn_status rewrite_embedding(tn_node *node, tn_error *err)
{
    tn_builder b;
    tn_builder_begin(&b, node, err);
    quantize_embedding(&b, node);
    return tn_builder_commit(&b);
}

tn_status tn_quantize_apply(tn_quantize_plan *plan, tn_scales *scales, tn_error *err)
{
    tn_arena *arena = &plan->graph->module->arena;
    applier a = {plan, TN_NEW(arena, tn_value *, plan->tensor_count), err};
    *scales = (tn_scales){.by_name.arena = arena, .layers.arena = arena};
    if (!a.rounded)
        return tn_out_of_memory(err);
    TN_TRY(list_layers(plan, scales, err));
    for (int i = 0; i < plan->tensor_count; i++)
        TN_TRY(add_round_trip(&a, i, scales));
    for (int i = 0; i < plan->node_count; i++)
        TN_TRY(rewrite_node(&a, i));
    for (int i = 0; i < plan->tensor_count; i++)
        if (plan->tensors[i].is_stored && a.rounded[i])
            TN_TRY(store_as_int8(&a, i, scales));
    for (int i = 0; i < plan->node_count; i++)
        if (tn_is_embedding(plan->nodes[i]))
            TN_TRY(rewrite_embedding(plan->nodes[i], err));
    tn_remove_dead_nodes(plan->graph);
    return TN_OK;
}
