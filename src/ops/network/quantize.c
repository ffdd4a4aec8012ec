/* QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear. */
#include "ops/network/expect.h"
#include "ops/network/idioms.h"
#include "ops/network/lanes.h"

#include <math.h>
#include <string.h>

enum { IN_X, IN_SCALE, IN_ZERO };

#define QUANTIZED_TYPES                                                                            \
    ((TN_TYPES_INTEGER | TN_TYPES_TINY_FLOAT) &                                                    \
     ~(TN_TYPES_INDEX | TN_TYPE(TN_UINT32) | TN_TYPE(TN_UINT64) | TN_TYPE(TN_FLOAT8_E8M0)))

/* ---- Inference ------------------------------------------------------------------------------- */

static tn_status expect_blocked_scale(tn_call *c, int axis, int64_t block)
{
    tn_tensor expected = *c->in[IN_X];
    expected.dims[axis] = tn_dim_ceil_div(c->dims, expected.dims[axis], block);
    return tn_expect_shape(c, IN_SCALE, expected.dims, expected.rank);
}

static tn_status check_parameters(tn_call *c)
{
    const tn_tensor *x = c->in[IN_X], *scale = c->in[IN_SCALE];
    int64_t block;
    TN_TRY(tn_expect_setting(c, "block_size", 0, &block));
    tn_dim count = tn_total_size(c, scale);
    if (count == 1)
        return tn_expect_single(c, IN_ZERO);
    if (count < 0 || x->rank == TN_UNKNOWN_RANK)
        return TN_OK;

    int axis;
    TN_TRY(tn_check_axis(c, tn_attr_int(c->node, "axis"), x->rank, &axis));
    TN_TRY(block > 0 ? expect_blocked_scale(c, axis, block)
                     : tn_expect_shape(c, IN_SCALE, &x->dims[axis], 1));
    return tn_expect_shape(c, IN_ZERO, scale->dims, scale->rank);
}

static tn_status infer_with_type(tn_call *c, tn_dtype fallback, tn_types allowed)
{
    int64_t chosen = tn_attr_int(c->node, "output_dtype");
    if (chosen != 0 && !(tn_dtype_is_valid(chosen) && tn_dtype_in((tn_dtype)chosen, allowed)))
        return tn_bad_node(c, "output_dtype is %" PRId64 ", which is no type that it gives",
                           chosen);
    c->out[0]->dtype = chosen ? (tn_dtype)chosen : fallback;
    tn_shape_output(c, 0, c->in[IN_X]->dims, c->in[IN_X]->rank);
    return check_parameters(c);
}

static tn_status infer_quantize(tn_call *c)
{
    const tn_tensor *zero = tn_in(c, IN_ZERO);
    if (tn_attr_int(c->node, "precision") != 0)
        TN_TRY(tn_expect_float_type(c, "precision"));
    TN_TRY(infer_with_type(c, zero ? zero->dtype : TN_UINT8, QUANTIZED_TYPES));
    if (zero && zero->dtype != TN_UNDEFINED && zero->dtype != c->out[0]->dtype)
        return tn_bad_shape(c, IN_ZERO, "output_dtype is %s", tn_dtype_name(c->out[0]->dtype));
    return TN_OK;
}

static tn_status infer_dequantize(tn_call *c)
{
    tn_dtype scale = c->in[IN_SCALE]->dtype;
    return infer_with_type(c, scale == TN_FLOAT8_E8M0 ? TN_FLOAT32 : scale,
                           TN_TYPES_HALF | TN_TYPE(TN_FLOAT32));
}

static tn_status infer_dynamic_quantize(tn_call *c)
{
    for (int i = 0; i < c->out_count; i++) {
        c->out[i]->dtype = i == IN_SCALE ? TN_FLOAT32 : TN_UINT8;
        tn_shape_output(c, i, c->in[IN_X]->dims, i == 0 ? c->in[IN_X]->rank : 0);
    }
    return TN_OK;
}

/* ---- Kernels --------------------------------------------------------------------------------- */

/* The arithmetic is float32, which decides ties as other runtimes do. It always covers a whole
 * chunk, since loops of a fixed length become vector code. */
#define CHUNK 256
#define CHUNKS_PER_TASK 32

typedef struct chunk {
    float values[CHUNK], scales[CHUNK], zeros[CHUNK];
    size_t first, count;
} chunk;

typedef struct conversion conversion;
struct conversion {
    const tn_tensor *x, *y;
    const float *scales, *zeros; /* the latter may be NULL */
    bool per_tensor, saturates;
    size_t length, inner, block; /* around the axis; `block` is 0 if it is not blocked */
    tn_dtype precision;
    void (*convert)(const conversion *v, chunk *k);
};

static void fill_floats(float *out, size_t count, float value)
{
    for (size_t i = 0; i < count; i++)
        out[i] = value;
}

/* Gives the elements from `element` on their parameters, as far as those follow one pattern. */
static size_t load_parameter_run(const conversion *v, size_t element, size_t most, float *scales,
                                 float *zeros)
{
    size_t within = element % v->inner, along = element / v->inner % v->length;
    size_t index = along, run = v->inner > 1 ? v->inner - within : v->length - along;
    bool repeats = v->inner > 1;
    if (v->block > 0) {
        size_t blocks = (v->length - 1) / v->block + 1, outer = element / v->inner / v->length;
        index = (outer * blocks + along / v->block) * v->inner + within;
        repeats = !repeats;
        if (repeats)
            run = TN_MIN(run, v->block - along % v->block);
    }
    run = TN_MIN(run, most);
    if (repeats) {
        fill_floats(scales, run, v->scales[index]);
        fill_floats(zeros, run, v->zeros ? v->zeros[index] : 0);
    } else {
        memcpy(scales, v->scales + index, run * sizeof *scales);
        if (v->zeros)
            memcpy(zeros, v->zeros + index, run * sizeof *zeros);
    }
    return run;
}

static void load_values(const tn_tensor *x, chunk *k)
{
    const void *from = (const char *)x->data + k->first * tn_element_size(x);
    if (x->dtype == TN_FLOAT32) {
        memcpy(k->values, from, k->count * sizeof(float));
    } else if (tn_dtype_in(x->dtype, TN_TYPES_INTEGER) && tn_element_size(x) == 1) {
        /* Flipping the top bit of a signed byte gives its value plus 128. */
        uint8_t bytes[CHUNK] = {0}, flip = tn_dtype_in(x->dtype, TN_TYPES_SIGNED) ? 0x80 : 0;
        memcpy(bytes, from, k->count);
        for (size_t i = 0; i < CHUNK; i++)
            k->values[i] = (float)((bytes[i] ^ flip) - flip);
    } else {
        tn_convert_elements(x->dtype, from, TN_FLOAT32, k->values, k->count);
    }
}

static void convert_chunks(const void *context, size_t task, double *lanes)
{
    (void)lanes;
    const conversion *v = context;
    size_t first = task * CHUNKS_PER_TASK * CHUNK;
    size_t end = TN_MIN(first + (size_t)CHUNKS_PER_TASK * CHUNK, tn_count(v->x));
    chunk k = {0};
    fill_floats(k.scales, CHUNK, v->scales[0]);
    fill_floats(k.zeros, CHUNK, v->zeros ? v->zeros[0] : 0);
    for (k.first = first; k.first < end; k.first += CHUNK) {
        k.count = TN_MIN(CHUNK, end - k.first);
        load_values(v->x, &k);
        for (size_t i = 0; !v->per_tensor && i < k.count;)
            i += load_parameter_run(v, k.first + i, k.count - i, k.scales + i, k.zeros + i);
        v->convert(v, &k);
    }
}

static void *output_of(const conversion *v, const chunk *k)
{
    return (char *)v->y->data + k->first * tn_element_size(v->y);
}

static void dequantize_chunk(const conversion *v, chunk *k)
{
    for (size_t i = 0; i < CHUNK; i++)
        k->values[i] = (k->values[i] - k->zeros[i]) * k->scales[i];
    if (v->y->dtype == TN_FLOAT32)
        memcpy(output_of(v, k), k->values, k->count * sizeof(float));
    else
        tn_convert_elements(TN_FLOAT32, k->values, v->y->dtype, output_of(v, k), k->count);
}

static float narrowed(tn_dtype dtype, float value)
{
    return (float)tn_narrow_float_value(dtype, tn_narrow_float_bits(dtype, value, false));
}

static void divide_by_scales(const conversion *v, chunk *k)
{
    tn_dtype precision = v->precision;
    if (precision == TN_UNDEFINED)
        for (size_t i = 0; i < CHUNK; i++)
            k->values[i] /= k->scales[i];
    else if (precision == TN_FLOAT64) /* rounding to float32 first could make a tie */
        for (size_t i = 0; i < k->count; i++)
            k->values[i] = (float)nearbyint((double)k->values[i] / k->scales[i]);
    else
        for (size_t i = 0; i < k->count; i++)
            k->values[i] = narrowed(precision, narrowed(precision, k->values[i]) /
                                                   narrowed(precision, k->scales[i]));
}

/* Adding this leaves no bits for a fraction, so it rounds to the nearest, with ties to even. */
#define ROUNDER 0x1.8p23f

static void quantize_to_integers(const conversion *v, chunk *k)
{
    float lowest = (float)tn_dtype_lowest(v->y->dtype);
    float highest = (float)tn_dtype_highest(v->y->dtype);
    divide_by_scales(v, k);
    for (size_t i = 0; i < CHUNK; i++) {
        float level = k->values[i] + ROUNDER - ROUNDER + k->zeros[i];
        level = level > lowest ? level : lowest;
        k->values[i] = level < highest ? level : highest;
    }
    if (tn_element_size(v->y) > 1) {
        tn_convert_elements(TN_FLOAT32, k->values, v->y->dtype, output_of(v, k), k->count);
        return;
    }
    uint8_t bytes[CHUNK];
    for (size_t i = 0; i < CHUNK; i++)
        bytes[i] = (uint8_t)(int32_t)k->values[i];
    memcpy(output_of(v, k), bytes, k->count);
}

static void quantize_to_floats(const conversion *v, chunk *k)
{
    uint8_t *out = output_of(v, k);
    divide_by_scales(v, k);
    for (size_t i = 0; i < k->count; i++)
        out[i] =
            (uint8_t)tn_narrow_float_bits(v->y->dtype, k->values[i] + k->zeros[i], v->saturates);
}

static tn_status run_conversion(tn_call *c, const conversion *v)
{
    size_t per_task = (size_t)CHUNKS_PER_TASK * CHUNK;
    return tn_run_lane_tasks(c, (tn_lane_tasks){(tn_count(v->x) + per_task - 1) / per_task,
                                                (double)per_task, 0, convert_chunks, v});
}

static tn_status as_floats(tn_call *c, const tn_tensor *tensor, const float **out)
{
    *out = tensor ? tensor->data : NULL;
    if (!tensor || tensor->dtype == TN_FLOAT32)
        return TN_OK;
    float *converted = tn_scratch(c, tn_count(tensor), sizeof *converted);
    if (!converted)
        return c->err->status;
    tn_convert_elements(tensor->dtype, tensor->data, TN_FLOAT32, converted, tn_count(tensor));
    *out = converted;
    return TN_OK;
}

static tn_status convert_with_inputs(tn_call *c, conversion v)
{
    v.x = c->in[IN_X];
    v.y = c->out[0];
    v.per_tensor = tn_count(c->in[IN_SCALE]) == 1;
    TN_TRY(as_floats(c, c->in[IN_SCALE], &v.scales));
    TN_TRY(as_floats(c, tn_in(c, IN_ZERO), &v.zeros));
    if (!v.per_tensor) {
        int axis;
        TN_TRY(tn_check_axis(c, tn_attr_int(c->node, "axis"), v.x->rank, &axis));
        v.length = (size_t)v.x->dims[axis];
        v.inner = tn_count_between(v.x, axis + 1, v.x->rank);
        v.block = (size_t)tn_attr_int(c->node, "block_size");
    }
    return run_conversion(c, &v);
}

static tn_status run_quantize(tn_call *c)
{
    tn_dtype dtype = c->out[0]->dtype;
    int64_t precision = tn_attr_int(c->node, "precision");
    conversion v = {
        .convert = tn_dtype_is_float(dtype) ? quantize_to_floats : quantize_to_integers,
        .saturates = tn_attr_int(c->node, "saturate"),
    };
    if (precision == TN_FLOAT16 || precision == TN_BFLOAT16 ||
        (precision == TN_FLOAT64 && !tn_dtype_is_float(dtype)))
        v.precision = (tn_dtype)precision;
    return convert_with_inputs(c, v);
}

static tn_status run_dequantize(tn_call *c)
{
    return convert_with_inputs(c, (conversion){.convert = dequantize_chunk});
}

/* The range always holds 0. */
static void find_range(const tn_tensor *x, float *lowest, float *highest)
{
    enum { WAYS = 16 };
    const float *values = x->data;
    float lows[WAYS] = {0}, highs[WAYS] = {0};
    size_t i = 0, count = tn_count(x);
    for (; i + WAYS <= count; i += WAYS)
        for (size_t way = 0; way < WAYS; way++) {
            lows[way] = TN_MIN(values[i + way], lows[way]);
            highs[way] = TN_MAX(values[i + way], highs[way]);
        }
    *lowest = *highest = 0;
    for (size_t way = 0; way < WAYS; way++) {
        float left_over = i + way < count ? values[i + way] : 0;
        *lowest = fminf(*lowest, fminf(lows[way], left_over));
        *highest = fmaxf(*highest, fmaxf(highs[way], left_over));
    }
}

static tn_status run_dynamic_quantize(tn_call *c)
{
    float lowest, highest;
    find_range(c->in[IN_X], &lowest, &highest);
    float scale = highest == lowest ? 1 : (highest - lowest) / UINT8_MAX;
    float zero = nearbyintf(fminf(fmaxf(-lowest / scale, 0), UINT8_MAX));
    tn_set_double(c->out[IN_SCALE], 0, scale);
    tn_set_double(c->out[IN_ZERO], 0, zero);
    return run_conversion(c, &(conversion){c->in[IN_X], c->out[0], &scale, &zero,
                                           .per_tensor = true, .convert = quantize_to_integers});
}

/* ---- Rules ----------------------------------------------------------------------------------- */

/* A scale or a zero point as float32, shaped to broadcast to the data. */
static tn_value *spread_parameter(tn_builder *b, const tn_node *node, int input)
{
    tn_value *x = tn_input(node, IN_X), *values = tn_cast(b, tn_input(node, input), TN_FLOAT32);
    int64_t axis = tn_attr_int(node, "axis"), block = tn_attr_int(node, "block_size");
    if (tn_rank(b, values) == 0)
        return values;
    if (tn_shape_is_known(&values->tensor) && tn_count(&values->tensor) == 1)
        return tn_squeeze(b, values, TN_INTS(0));
    if (block == 0)
        return tn_along_axis(b, values, x, axis);
    tn_value *positions = tn_iota(b, tn_size_of(b, x, axis));
    return tn_gather(b, values, tn_with_number(b, "Div", positions, (double)block), axis);
}

static void decompose_dequantize(tn_builder *b, const tn_node *node)
{
    tn_value *levels = tn_cast(b, tn_input(node, IN_X), TN_FLOAT32);
    if (tn_input(node, IN_ZERO))
        levels = tn_sub(b, levels, spread_parameter(b, node, IN_ZERO));
    tn_set_result(b, node, 0, tn_mul(b, levels, spread_parameter(b, node, IN_SCALE)));
}

static void decompose_quantize(tn_builder *b, const tn_node *node)
{
    tn_dtype dtype = node->outputs[0]->tensor.dtype;
    if (!tn_dtype_in(dtype, TN_TYPES_INTEGER) || tn_attr_int(node, "precision") > TN_FLOAT32)
        return;
    tn_value *x = tn_cast(b, tn_input(node, IN_X), TN_FLOAT32);
    tn_value *levels = tn_unary(b, "Round", tn_div(b, x, spread_parameter(b, node, IN_SCALE)));
    if (tn_input(node, IN_ZERO))
        levels = tn_add(b, levels, spread_parameter(b, node, IN_ZERO));
    tn_value *lowest = tn_scalar_like(b, x, tn_dtype_lowest(dtype));
    tn_value *highest = tn_scalar_like(b, x, tn_dtype_highest(dtype));
    tn_set_result(b, node, 0, tn_emit(b, "Clip", TN_IN(levels, lowest, highest), TN_NO_ATTRS));
}

/* Before opset 21, only the zero point can give the output its type. */
static void type_by_zero_point(tn_builder *b, const tn_node *node)
{
    if (!tn_attr_int(node, "output_dtype"))
        return;
    tn_value *scale = tn_input(node, IN_SCALE), *zero = tn_input(node, IN_ZERO);
    if (!zero)
        zero = tn_cast(b, tn_zeros_shaped(b, TN_FLOAT32, tn_shape_of(b, scale)),
                       node->outputs[0]->tensor.dtype);
    tn_emit_instead(b, node, "QuantizeLinear", TN_IN(tn_input(node, IN_X), scale, zero),
                    tn_attrs_except(b, node, "output_dtype", TN_SKIPPED_ATTR));
}

static const tn_op ops[] = {
    {.name = "QuantizeLinear",
     .since = 10,
     .traits = TN_QUANTIZES,
     .flags = TN_OP_ANY_TYPE,
     .infer = infer_quantize,
     .run = run_quantize,
     .rules = {TN_RULE(type_by_zero_point), TN_RULE(decompose_quantize)}},
    {.name = "DequantizeLinear",
     .since = 10,
     .traits = TN_QUANTIZES,
     .flags = TN_OP_ANY_TYPE | TN_OP_KEEPS_WEIGHTS,
     .infer = infer_dequantize,
     .run = run_dequantize,
     .rules = {TN_RULE(decompose_dequantize)}},
    {.name = "DynamicQuantizeLinear",
     .since = 11,
     .infer = infer_dynamic_quantize,
     .run = run_dynamic_quantize},
};

TN_OP_FAMILY(tn_quantize_ops, ops);
