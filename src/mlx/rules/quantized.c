/* Quantized weights, which stay packed in the model. */
#include <math.h>

#include "mlx/emit.h"

enum { AFFINE, MXFP4, MXFP8, NVFP4 };

/* The blocks that ONNX Runtime's MatMulNBits takes. */
enum { LEAST_BLOCK = 16, MOST_BLOCK = 256 };

typedef struct scheme {
    int64_t group, mode;
    int bits;
} scheme;

typedef struct packed_weights {
    tn_value *words, *scales, *biases; /* only the affine mode has biases */
} packed_weights;

static bool is_valid(int64_t group, int64_t bits)
{
    return bits >= 2 && bits <= 8 && bits != 7 && group > 0 && group <= INT32_MAX &&
           group * bits % 32 == 0;
}

static scheme scheme_of(tn_builder *b, const tn_node *node)
{
    int64_t group = tn_attr_int(node, "group"), bits = tn_attr_int(node, "bits");
    int64_t mode = tn_mlx_code(b, node, "mode", NVFP4);
    if (!is_valid(group, bits) || (mode != AFFINE && bits != (mode == MXFP8 ? 8 : 4)))
        tn_builder_fail(b, TN_UNSUPPORTED,
                        "mode %" PRId64 " with groups of %" PRId64 " and %" PRId64
                        " bits is not known",
                        mode, group, bits);
    return b->status == TN_OK ? (scheme){group, mode, (int)bits} : (scheme){32, AFFINE, 4};
}

/* `first` is the packed input, and `others` counts the inputs that are no part of the weights. */
static packed_weights weights_of(tn_builder *b, const tn_node *node, scheme s, int first,
                                 int others)
{
    int count = s.mode == AFFINE ? 3 : 2;
    if (!tn_mlx_expect(b, node->input_count == others + count,
                       "has %d inputs, but its mode needs %d", node->input_count, others + count))
        return (packed_weights){&b->placeholder, &b->placeholder, &b->placeholder};
    packed_weights w = {node->inputs[first], node->inputs[first + 1],
                        s.mode == AFFINE ? node->inputs[first + 2] : NULL};
    tn_mlx_expect(b, w.words->tensor.dtype == TN_UINT32, "the packed weights must be uint32");
    tn_mlx_expect(b,
                  w.biases ? tn_dtype_is_float(w.scales->tensor.dtype)
                           : w.scales->tensor.dtype == TN_UINT8,
                  "the scales must be %s", w.biases ? "floats" : "uint8");
    tn_tensor wanted = w.words->tensor;
    int last = tn_axis(b, w.words, -1);
    int64_t words_in_group = s.group * s.bits / 32, words = tn_fixed_size(b, w.words, -1);
    tn_mlx_expect(b, words % words_in_group == 0, "the packed weights do not fill whole groups");
    wanted.dims[last] = words / words_in_group;
    tn_mlx_expect_shape(b, w.scales, wanted.rank, wanted.dims, "the input of scales");
    if (w.biases)
        tn_mlx_expect_shape(b, w.biases, wanted.rank, wanted.dims, "the input of biases");
    return w;
}

static tn_value *in_groups(tn_builder *b, tn_value *x, int64_t group)
{
    int last = tn_axis(b, x, -1);
    tn_dim dims[TN_MAX_RANK + 1];
    for (int i = 0; i <= last; i++)
        dims[i] =
            i < last ? x->tensor.dims[i] : tn_dim_div(tn_mlx_dims(b), x->tensor.dims[i], group);
    dims[last + 1] = group;
    return tn_reshape_sizes(b, x, dims, last + 2);
}

static tn_value *without_groups(tn_builder *b, tn_value *x)
{
    tn_tensor joined = x->tensor;
    int axis = tn_axis(b, x, -2);
    joined.dims[axis] = tn_dim_product(tn_mlx_dims(b), joined.dims + axis, 2);
    return tn_reshape_sizes(b, x, joined.dims, axis + 1);
}

/* ---- Streams of codes in memory -------------------------------------------------------------- */

static unsigned code_at(const uint8_t *stream, size_t index, size_t bits)
{
    size_t start = index * bits, end = start + bits - 1;
    return (stream[start / 8] | (unsigned)stream[end / 8] << 8) >> start % 8 & ((1U << bits) - 1);
}

/* The stream must start as zeros. */
static void repack(const uint8_t *from, size_t from_bits, uint8_t *to, size_t to_bits, size_t count)
{
    for (size_t i = 0, start = 0; i < count; i++, start += to_bits) {
        unsigned placed = code_at(from, i, from_bits) << start % 8;
        to[start / 8] |= placed & 0xFF;
        to[(start + to_bits - 1) / 8] |= placed >> 8;
    }
}

/* Folding would refuse the large steps in between that some widths need in operators. */
static tn_value *pack(tn_builder *b, tn_value *codes, int bits)
{
    if (!codes->is_constant || b->module->trial)
        return tn_mlx_regroup_bits(b, codes, bits, 32);
    const uint8_t *bytes = tn_constant_data(b, tn_cast(b, codes, TN_UINT8));
    tn_tensor shape = codes->tensor;
    shape.dims[shape.rank - 1] = shape.dims[shape.rank - 1] * bits / 32;
    tn_value *words = tn_constant(b, TN_UINT32, shape.rank, shape.dims, NULL);
    if (b->status == TN_OK && bytes)
        repack(bytes, 8, words->tensor.data, (size_t)bits, tn_count(&codes->tensor));
    return words;
}

/* ---- Unpacking in operators ------------------------------------------------------------------ */

static tn_value *decode(tn_builder *b, tn_value *codes, tn_dtype format)
{
    int64_t count = format == TN_FLOAT4_E2M1 ? 16 : 256;
    tn_value *table = tn_constant(b, TN_FLOAT32, 1, &count, NULL);
    for (uint16_t code = 0; code < count && b->status == TN_OK; code++)
        tn_set_double(&table->tensor, code, tn_narrow_float_value(format, code));
    return tn_gather(b, table, tn_mlx_indices(b, codes), 0);
}

static tn_value *dequantize(tn_builder *b, packed_weights w, scheme s, tn_dtype dtype)
{
    tn_value *codes = in_groups(b, tn_mlx_regroup_bits(b, w.words, 32, s.bits), s.group);
    tn_value *scales = tn_unsqueeze(b, w.scales, TN_INTS(-1)), *values;
    if (w.biases) {
        codes = tn_cast(b, codes, dtype);
        values = tn_mul(b, codes, tn_cast(b, scales, dtype));
        values = tn_add(b, values, tn_cast(b, tn_unsqueeze(b, w.biases, TN_INTS(-1)), dtype));
    } else {
        values = decode(b, codes, s.mode == MXFP8 ? TN_FLOAT8_E4M3FN : TN_FLOAT4_E2M1);
        scales = decode(b, scales, s.mode == NVFP4 ? TN_FLOAT8_E4M3FN : TN_FLOAT8_E8M0);
        values = tn_cast(b, tn_mul(b, values, scales), dtype);
    }
    return without_groups(b, values);
}

static tn_value *swap_last_axes(tn_builder *b, tn_value *x)
{
    int64_t perm[TN_MAX_RANK];
    int rank = tn_rank(b, x);
    for (int i = 0; i < rank; i++)
        perm[i] = i < rank - 2 ? i : 2 * rank - 3 - i;
    return tn_transpose(b, x, perm, rank);
}

static tn_value *multiply(tn_builder *b, const tn_node *node, tn_value *x, packed_weights w,
                          scheme s)
{
    tn_value *matrix = dequantize(b, w, s, x->tensor.dtype);
    return tn_matmul(b, x, tn_attr_int(node, "transpose") ? swap_last_axes(b, matrix) : matrix);
}

/* ---- MatMulNBits ----------------------------------------------------------------------------- */

static bool suits_nbits(const tn_node *node, packed_weights w, scheme s)
{
    return w.biases && tn_attr_int(node, "transpose") && w.words->tensor.rank == 2 &&
           w.words->is_constant && w.scales->is_constant && w.biases->is_constant &&
           tn_count(&w.words->tensor) > 0 && node->inputs[0]->tensor.dtype != TN_FLOAT64 &&
           s.group >= LEAST_BLOCK && s.group <= MOST_BLOCK && (s.group & (s.group - 1)) == 0;
}

/* The codes as bytes, `bits` to each. Where that is their own width, the layouts agree. */
static tn_value *packed_bytes(tn_builder *b, packed_weights w, scheme s, int bits)
{
    const uint8_t *old = tn_constant_data(b, w.words);
    int64_t shape[] = {w.scales->tensor.dims[0], w.scales->tensor.dims[1], s.group * bits / 8};
    tn_value *bytes = tn_constant(b, TN_UINT8, bits == s.bits ? 0 : 3, shape, NULL);
    if (b->status != TN_OK)
        return bytes;
    if (bits == s.bits) {
        tn_set_shape(&bytes->tensor, 3, shape);
        bytes->tensor.data = (void *)old;
        return bytes;
    }
    repack(old, (size_t)s.bits, bytes->tensor.data, (size_t)bits,
           tn_count(&w.scales->tensor) * (size_t)s.group);
    return bytes;
}

/* MatMulNBits subtracts the middle code and has no bias. What that leaves out is the same for a
 * whole group, so it is a small product with the groups' sums. */
static tn_value *multiply_nbits(tn_builder *b, tn_value *x, packed_weights w, scheme s)
{
    int bits = s.bits <= 4 ? 4 : 8;
    tn_value *scales = tn_cast(b, w.scales, x->tensor.dtype);
    tn_value *centred =
        tn_emit(b, "com.microsoft:MatMulNBits", TN_IN(x, packed_bytes(b, w, s, bits), scales),
                TN_ATTRS(tn_int("K", w.scales->tensor.dims[1] * s.group),
                         tn_int("N", w.scales->tensor.dims[0]), tn_int("bits", bits),
                         tn_int("block_size", s.group)));
    tn_value *middle = tn_with_number(b, "Mul", scales, ldexp(1, bits - 1));
    middle = swap_last_axes(b, tn_add(b, middle, tn_cast(b, w.biases, x->tensor.dtype)));
    tn_value *sums = tn_reduce(b, "ReduceSum", in_groups(b, x, s.group), TN_INTS(-1), TN_DROP_DIMS);
    return tn_add(b, centred, tn_matmul(b, sums, middle));
}

/* ---- The primitives -------------------------------------------------------------------------- */

void tn_mlx_quantized_matmul(tn_builder *b, const tn_node *node)
{
    scheme s = scheme_of(b, node);
    packed_weights w = weights_of(b, node, s, 1, 1);
    tn_value *x = node->inputs[0];
    /* Inference needs only the shape, which is not worth repacking the weights for. */
    if (b->status == TN_OK && !b->module->trial && suits_nbits(node, w, s))
        tn_set_output(b, 0, multiply_nbits(b, x, w, s));
    else
        tn_set_output(b, 0, multiply(b, node, x, w, s));
}

void tn_mlx_gather_qmm(tn_builder *b, const tn_node *node)
{
    scheme s = scheme_of(b, node);
    packed_weights w = weights_of(b, node, s, 1, 3);
    tn_value *experts = node->inputs[node->input_count - 1];
    tn_value *x = tn_mlx_pick_matrices(b, node->inputs[0], node->inputs[node->input_count - 2]);
    w.words = tn_mlx_pick_matrices(b, w.words, experts);
    w.scales = tn_mlx_pick_matrices(b, w.scales, experts);
    w.biases = w.biases ? tn_mlx_pick_matrices(b, w.biases, experts) : NULL;
    tn_set_output(b, 0, multiply(b, node, x, w, s));
}

/* The scale is adjusted so that the end of the range that is further from zero is exact. */
static void quantize(tn_builder *b, tn_value *weights, scheme s)
{
    double top = ldexp(1, s.bits) - 1;
    tn_value *w = in_groups(b, tn_mlx_precise(b, weights), s.group);
    tn_value *low = tn_reduce(b, "ReduceMin", w, TN_INTS(-1), TN_KEEP_DIMS);
    tn_value *high = tn_reduce(b, "ReduceMax", w, TN_INTS(-1), TN_KEEP_DIMS);
    tn_value *scale = tn_with_number(b, "Div", tn_sub(b, high, low), top);
    scale = tn_with_number(b, "Max", scale, 1e-7);
    tn_value *depth = tn_unary(b, "Abs", low);
    tn_value *low_is_further = tn_binary(b, "Greater", depth, tn_unary(b, "Abs", high));
    tn_value *edge = tn_where(b, low_is_further, low, high);
    scale = tn_where(b, low_is_further, scale, tn_unary(b, "Neg", scale));

    tn_value *steps = tn_unary(b, "Round", tn_div(b, edge, scale));
    tn_value *is_flat = tn_with_number(b, "Equal", steps, 0);
    scale = tn_where(b, is_flat, scale, tn_div(b, edge, steps));
    tn_value *bias = tn_where(b, is_flat, tn_scalar_like(b, edge, 0), edge);
    tn_value *codes = tn_unary(b, "Round", tn_div(b, tn_sub(b, w, bias), scale));
    codes = tn_with_number(b, "Min", tn_with_number(b, "Max", codes, 0), top);

    tn_set_output(b, 0, pack(b, without_groups(b, codes), s.bits));
    tn_set_output(b, 1, tn_cast(b, without_groups(b, scale), weights->tensor.dtype));
    tn_set_output(b, 2, tn_cast(b, without_groups(b, bias), weights->tensor.dtype));
}

void tn_mlx_quantize(tn_builder *b, const tn_node *node)
{
    scheme s = scheme_of(b, node);
    const tn_tensor *declared = node->outputs[0]->declared;
    if (tn_attr_int(node, "dequantize")) {
        packed_weights w = weights_of(b, node, s, 0, 0);
        tn_dtype dtype = declared   ? declared->dtype
                         : w.biases ? w.scales->tensor.dtype
                                    : TN_FLOAT32;
        tn_mlx_expect(b, node->output_count == 1, "has more than one output");
        tn_set_output(b, 0, dequantize(b, w, s, dtype));
    } else if (s.mode != AFFINE) {
        tn_builder_fail(b, TN_UNSUPPORTED,
                        "only the affine mode can be quantized inside a model; "
                        "call mx.eval() on the weights before the export");
    } else if (tn_mlx_expect(b,
                             node->input_count == 1 && node->output_count == 3 &&
                                 tn_dtype_is_float(node->inputs[0]->tensor.dtype),
                             "needs one input of floats, and three outputs")) {
        quantize(b, node->inputs[0], s);
    }
}
