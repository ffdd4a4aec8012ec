/* Finding quantized convolutions and matrix products, in each of the forms that files have. */
#include <math.h>

#include "cpu/fuse/channels_last.h"
#include "cpu/fuse/epilogue.h"
#include "cpu/fuse/int8.h"
#include "cpu/step.h"
#include "cpu/steps/int8_conversions.h"
#include "cpu/steps/int8_layer.h"

typedef struct pattern {
    tn_int8_match match;
    size_t outputs;
    int rank;         /* of the result */
    tn_value *result; /* the last value matched */
    bool x_is_last;   /* a convolution's codes are channels-last already */
} pattern;

/* Whether a constant has one element, or one for each output channel, as it meets the result. */
static bool is_per_output(const pattern *p, const tn_value *value)
{
    const tn_tensor *t = &value->tensor;
    int channel_from_end = p->match.is_conv ? p->rank - 1 : 1;
    if (!tn_shape_is_known(t) || t->rank > p->rank)
        return false;
    return tn_count(t) == 1 || (t->rank >= channel_from_end && tn_count(t) == p->outputs &&
                                (size_t)t->dims[t->rank - channel_from_end] == p->outputs);
}

/* Whether int32 codes count in the very units of the sums, so that they can be added to them. */
static bool is_in_sum_units(tn_builder *b, const pattern *p, tn_quantized bias)
{
    const tn_int8_match *m = &p->match;
    if (bias.codes->tensor.dtype != TN_INT32 || !m->x.scale || !m->x.scale->is_constant ||
        m->sum_bias)
        return false;
    double most_sum = 255.0 * 255 * (double)(tn_count(&m->w.codes->tensor) / p->outputs);
    for (size_t n = 0; n < p->outputs; n++) {
        double unit = tn_entry_for(b, m->x.scale, 0, 1) * tn_entry_for(b, m->w.scale, n, 1);
        if (!(fabs(tn_entry_for(b, bias.scale, n, unit) - unit) <= 2e-7 * fabs(unit)) ||
            tn_entry_for(b, bias.zero, n, 0) != 0 ||
            fabs(tn_entry_for(b, bias.codes, n, 0)) + most_sum > INT32_MAX)
            return false;
    }
    return true;
}

static void add_sum_bias(tn_builder *b, pattern *p, tn_value *codes)
{
    int32_t *list = tn_builder_allocate(b, p->outputs, sizeof *list);
    for (size_t n = 0; list && n < p->outputs; n++)
        list[n] = (int32_t)tn_entry_for(b, codes, n, 0);
    p->match.sum_bias = list;
}

/* Takes a finite constant, plain or dequantized, that has one element or one for each output. */
static bool add_bias(tn_builder *b, pattern *p, tn_value *value)
{
    tn_quantized q = {.codes = value};
    int axis;
    if (!value->is_constant && !tn_read_dequantized(value, &q, &axis))
        return false;
    if (!q.codes->is_constant || (q.scale && !q.scale->is_constant) ||
        (q.zero && !q.zero->is_constant) ||
        (tn_count(&value->tensor) != 1 && tn_count(&value->tensor) != p->outputs))
        return false;
    if (is_in_sum_units(b, p, q)) {
        add_sum_bias(b, p, q.codes);
        return true;
    }
    float *list = tn_builder_allocate(b, p->outputs, sizeof *list);
    for (size_t n = 0; list && n < p->outputs; n++) {
        float steps = (float)(tn_entry_for(b, q.codes, n, 0) - tn_entry_for(b, q.zero, n, 0));
        list[n] =
            steps * (float)tn_entry_for(b, q.scale, n, 1) + (p->match.bias ? p->match.bias[n] : 0);
        if (!(fabsf(list[n]) <= 0x1p60F))
            return false;
    }
    p->match.bias = list;
    return true;
}

/* With these, no sum can become NaN on its way to a code. */
static bool has_tame_scales(tn_builder *b, const pattern *p)
{
    tn_coding coding;
    for (size_t n = 0; n < p->outputs; n++)
        if (!(fabs(tn_entry_for(b, p->match.w.scale, n, 1)) <= 0x1p30))
            return false;
    return tn_read_coding(TN_UINT8, p->match.x.scale, NULL, &coding);
}

/* What may follow a result in float32: a bias, and then codes or else a float epilogue. */
static void match_tail(tn_builder *b, pattern *p)
{
    tn_int8_match *m = &p->match;
    tn_node *sum = tn_only_consumer(p->result);
    tn_value *other = tn_is(sum, "Add") ? tn_other_operand(sum, p->result) : NULL;
    if (other && is_per_output(p, other) && add_bias(b, p, other))
        p->result = sum->outputs[0];

    tn_value *codes =
        has_tame_scales(b, p) ? tn_match_quantizing(p->result, &m->activation, &m->coding) : NULL;
    m->result = codes ? TN_GIVE_CODES : TN_GIVE_FLOATS;
    if (codes) {
        p->result = codes;
    } else if (m->is_conv) {
        p->result = tn_match_activation(p->result, &m->activation);
    } else {
        tn_epilogue_match tail = tn_match_epilogue(p->result);
        p->result = tail.result;
        m->activation = tail.activation;
        m->residual = tail.residual;
        m->residual_last = tail.residual_last;
    }
}

static bool accept_operands(pattern *p)
{
    p->result = p->match.node->outputs[0];
    p->rank = p->result->tensor.rank;
    p->outputs = p->rank > 0 && !p->result->is_constant ? tn_int8_outputs(&p->match) : 0;
    return p->outputs > 0;
}

/* Conv, MatMul or Gemm between DequantizeLinear nodes. */
static bool match_qdq(tn_builder *b, pattern *p)
{
    tn_int8_match *m = &p->match;
    const tn_node *node = m->node;
    const tn_value *x = node->inputs[0], *w = node->inputs[1];
    if (tn_is(node, "Gemm") && (tn_attr_int(node, "transA") || tn_attr_float(node, "alpha") != 1 ||
                                tn_attr_float(node, "beta") != 1))
        return false;
    m->w_is_transposed = tn_attr_int(node, "transB") != 0;
    int64_t perm[TN_MAX_RANK];
    int x_axis, w_axis;
    if (!m->is_conv && tn_made_by(w, "Transpose") && w->tensor.rank == 2) {
        tn_read_perm(w->producer, perm);
        m->w_is_transposed ^= perm[0] == 1;
        w = w->producer->inputs[0];
    }
    p->x_is_last = m->is_conv && tn_moved_from_last(x);
    if (!tn_read_dequantized(p->x_is_last ? tn_moved_from_last(x) : x, &m->x, &x_axis) ||
        x_axis >= 0 || !tn_read_dequantized(w, &m->w, &w_axis) ||
        (w_axis >= 0 && w_axis != (m->is_conv || m->w_is_transposed ? 0 : 1)) ||
        !accept_operands(p))
        return false;
    tn_value *bias = tn_input(node, 2);
    if (bias && ((!m->is_conv && !is_per_output(p, bias)) || !add_bias(b, p, bias)))
        return false;
    match_tail(b, p);
    return true;
}

static bool match_qlinear(tn_builder *b, pattern *p)
{
    tn_int8_match *m = &p->match;
    tn_value *const *in = m->node->inputs, *bias = tn_input(m->node, 8);
    m->x = (tn_quantized){in[0], in[1], in[2]};
    m->w = (tn_quantized){in[3], in[4], in[5]};
    m->result = TN_GIVE_CODES;
    if (!accept_operands(p) || !tn_is_bytes(p->result) || !has_tame_scales(b, p) ||
        !tn_read_coding(p->result->tensor.dtype, in[6], in[7], &m->coding) ||
        (bias && !bias->is_constant))
        return false;
    if (bias && !is_in_sum_units(b, p, (tn_quantized){.codes = bias}))
        return false;
    if (bias)
        add_sum_bias(b, p, bias);
    return true;
}

/* Splits a factor into the input's scale, which may be computed, and the weights' constant ones. */
static bool read_scales(pattern *p, tn_value *factor)
{
    tn_int8_match *m = &p->match;
    const tn_node *product = tn_made_by(factor, "Mul");
    tn_value *own = factor, *shared = NULL;
    if (!factor->is_constant && product) {
        own = product->inputs[product->inputs[1]->is_constant];
        shared = tn_other_operand(product, own);
    }
    if (!own->is_constant || !is_per_output(p, own) || !tn_is_single(shared) ||
        (shared && !is_per_output(p, shared)))
        return false;
    m->x.scale = shared;
    m->w.scale = own;
    return true;
}

/* MatMulInteger or ConvInteger, with the Cast and Mul that dynamic quantization puts after it. */
static bool match_integer(tn_builder *b, pattern *p)
{
    tn_int8_match *m = &p->match;
    m->x = (tn_quantized){.codes = m->node->inputs[0], .zero = tn_input(m->node, 2)};
    m->w = (tn_quantized){.codes = m->node->inputs[1], .zero = tn_input(m->node, 3)};
    if (!accept_operands(p))
        return false;
    const tn_node *cast = tn_only_consumer(p->result);
    tn_value *floats =
        tn_is(cast, "Cast") && tn_is_float32(cast->outputs[0], 0) ? cast->outputs[0] : NULL;
    const tn_node *scaling = floats ? tn_only_consumer(floats) : NULL;
    if (tn_is(scaling, "Mul") && read_scales(p, tn_other_operand(scaling, floats))) {
        p->result = scaling->outputs[0];
        match_tail(b, p);
    }
    return true;
}

static bool match_layer(tn_builder *b, const tn_node *node, bool is_conv, pattern *p)
{
    *p = (pattern){.match = {.node = node, .is_conv = is_conv}};
    if (is_conv ? tn_is(node, "Conv") : tn_is(node, "MatMul") || tn_is(node, "Gemm"))
        return match_qdq(b, p);
    if (tn_is(node, is_conv ? "QLinearConv" : "QLinearMatMul"))
        return match_qlinear(b, p);
    return tn_is(node, is_conv ? "ConvInteger" : "MatMulInteger") && match_integer(b, p);
}

bool tn_make_int8_conv_step(tn_builder *b, tn_node *node)
{
    pattern p;
    if (!match_layer(b, node, true, &p))
        return false;
    tn_build_at(b, p.result);
    if (!p.x_is_last)
        p.match.x.codes = tn_channels_last(b, p.match.x.codes, p.rank);
    tn_substitute_last(b, p.result, tn_emit_int8_layer(b, &p.match));
    return true;
}

static void fuse_product(tn_builder *b, tn_node *node)
{
    pattern p;
    if (!match_layer(b, node, false, &p))
        return;
    tn_build_at(b, p.result);
    tn_substitute(b, p.result, tn_emit_int8_layer(b, &p.match));
}

tn_status tn_fuse_int8(tn_graph *graph, tn_error *err)
{
    TN_TRY(tn_fuse_each(graph, fuse_product, err));
    TN_TRY(tn_fuse_each(graph, tn_fuse_int8_sum, err));
    return tn_fuse_each(graph, tn_tune_conversion, err);
}
