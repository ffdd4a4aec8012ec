/* Complex numbers inside a model, as their real and imaginary parts.
 *
 * ONNX Runtime has no complex type. A rule here leaves its complex result as a Complex node on the
 * two parts, and the next rule looks behind that node, so that in the end none is left. */
#include "mlx/emit.h"

typedef struct parts {
    tn_value *real, *imaginary;
} parts;

static bool is_complex(const tn_value *value)
{
    return value->tensor.dtype == TN_COMPLEX64;
}

static tn_value *part_of_constant(tn_builder *b, const tn_tensor *whole, size_t which)
{
    tn_value *part = tn_constant(b, TN_FLOAT32, whole->rank, whole->dims, NULL);
    for (size_t i = 0; b->status == TN_OK && i < tn_count(whole); i++)
        ((float *)part->tensor.data)[i] = ((const float *)whole->data)[2 * i + which];
    return part;
}

static parts parts_of(tn_builder *b, tn_value *x)
{
    parts z;
    if (!is_complex(x)) {
        z.real = tn_cast(b, x, TN_FLOAT32);
        z.imaginary = tn_binary(b, "Expand", tn_scalar(b, TN_FLOAT32, 0), tn_shape_of(b, x));
    } else if (tn_mlx_made_by(x, "Complex")) {
        z = (parts){x->producer->inputs[0], x->producer->inputs[1]};
    } else if (x->tensor.data) {
        z.real = part_of_constant(b, &x->tensor, 0);
        z.imaginary = part_of_constant(b, &x->tensor, 1);
    } else { /* not lowered yet: the rule is only being tried */
        z.real = tn_unary(b, TN_MLX_DOMAIN ":Real", x);
        z.imaginary = tn_unary(b, TN_MLX_DOMAIN ":Imag", x);
    }
    return z;
}

static void set_complex(tn_builder *b, int index, parts z)
{
    tn_set_output(b, index, tn_binary(b, TN_MLX_DOMAIN ":Complex", z.real, z.imaginary));
}

tn_status tn_mlx_infer_part(tn_call *c)
{
    TN_TRY(tn_infer_broadcast(c));
    c->out[0]->dtype = tn_mlx_is(c->node, "Complex") ? TN_COMPLEX64 : TN_FLOAT32;
    return TN_OK;
}

/* ---- Primitives that treat both parts alike -------------------------------------------------- */

static bool is_linear(const tn_node *node)
{
    static const char *const names[] = {
        "Add",          "AsStrided", "Broadcast", "BroadcastAxes", "Concatenate", "Copy",
        "ExpandDims",   "Flatten",   "Full",      "Gather",        "GatherAxis",  "Negative",
        "Pad",          "Reshape",   "Select",    "Slice",         "Split",       "Squeeze",
        "StopGradient", "Subtract",  "Transpose", "Unflatten"};
    for (size_t i = 0; i < TN_COUNT(names); i++)
        if (tn_mlx_is(node, names[i]))
            return true;
    int64_t mode = tn_attr_int(node, "mode");
    if (tn_mlx_is(node, "SliceUpdate") || tn_mlx_is(node, "Scatter"))
        return mode == TN_MLX_ADD || mode == TN_MLX_REPLACE;
    return tn_mlx_is(node, "Reduce") && tn_attr_int(node, "code") == TN_MLX_SUM;
}

/* Runs the primitive's own rule on each part in turn. */
static void lower_linear(tn_builder *b, const tn_node *node)
{
    size_t inputs = (size_t)node->input_count;
    tn_value **operands = tn_builder_allocate(b, 2 * inputs, sizeof(tn_value *));
    tn_value **reals = tn_builder_allocate(b, (size_t)node->output_count, sizeof(tn_value *));
    for (size_t i = 0; i < inputs && b->status == TN_OK; i++) {
        tn_value *x = node->inputs[i];
        parts z = is_complex(x) ? parts_of(b, x) : (parts){x, x};
        operands[i] = z.real;
        operands[inputs + i] = z.imaginary;
    }
    tn_node half = *node;
    for (size_t which = 0; which < 2 && b->status == TN_OK; which++) {
        half.inputs = operands + which * inputs;
        tn_mlx_primitive_of(node)->rule(b, &half);
        for (int i = 0; i < node->output_count && b->status == TN_OK; i++)
            if (which == 0)
                reals[i] = b->results->inputs[i];
            else
                set_complex(b, i, (parts){reals[i], b->results->inputs[i]});
    }
}

/* ---- Arithmetic ------------------------------------------------------------------------------ */

/* `op` is Mul or MatMul. */
static parts product(tn_builder *b, const char *op, parts x, parts y)
{
    parts z;
    z.real = tn_binary(b, op, x.real, y.real);
    z.real = tn_sub(b, z.real, tn_binary(b, op, x.imaginary, y.imaginary));
    z.imaginary = tn_binary(b, op, x.real, y.imaginary);
    z.imaginary = tn_add(b, z.imaginary, tn_binary(b, op, x.imaginary, y.real));
    return z;
}

static tn_value *squared_magnitude(tn_builder *b, parts z)
{
    tn_value *real = tn_mul(b, z.real, z.real);
    return tn_add(b, real, tn_mul(b, z.imaginary, z.imaginary));
}

static parts quotient(tn_builder *b, parts x, parts y)
{
    tn_value *size = squared_magnitude(b, y);
    parts z = product(b, "Mul", x, (parts){y.real, tn_unary(b, "Neg", y.imaginary)});
    z.real = tn_div(b, z.real, size);
    z.imaginary = tn_div(b, z.imaginary, size);
    return z;
}

static parts exponential(tn_builder *b, parts x)
{
    tn_value *size = tn_unary(b, "Exp", x.real);
    parts z;
    z.real = tn_mul(b, size, tn_unary(b, "Cos", x.imaginary));
    z.imaginary = tn_mul(b, size, tn_unary(b, "Sin", x.imaginary));
    return z;
}

/* ---- FFT ------------------------------------------------------------------------------------- */

/* Of the signal that an inverse real transform gives; 0 if nothing tells it. */
static int64_t signal_length(const tn_node *node, tn_dim spectrum)
{
    bool is_told = tn_attr_given(node, "odd") && spectrum > 0;
    return is_told ? 2 * (spectrum - 1) + tn_attr_int(node, "odd") : tn_attr_int(node, "length");
}

tn_status tn_mlx_infer_fft(tn_call *c)
{
    size_t count;
    const int64_t *axes = tn_attr_ints(c->node, "axes", &count);
    bool is_real = tn_attr_int(c->node, "real"), is_inverse = tn_attr_int(c->node, "inverse");
    tn_tensor *out = c->out[0];
    tn_set_like(out, c->in[0]);
    out->dtype = is_real && is_inverse ? TN_FLOAT32 : TN_COMPLEX64;
    if (!is_real || count == 0 || out->rank < 0)
        return TN_OK;
    int axis;
    TN_TRY(tn_check_axis(c, axes[count - 1], out->rank, &axis));
    int64_t length = signal_length(c->node, out->dims[axis]);
    if (!is_inverse)
        out->dims[axis] = tn_dim_add(c->dims, tn_dim_div(c->dims, out->dims[axis], 2), 1);
    else if (length > 0 && tn_dim_differs(out->dims[axis], length / 2 + 1))
        return tn_bad_node(c, "its spectrum does not suit a length of %" PRId64, length);
    else
        out->dims[axis] = length > 0 ? length : TN_DIM_UNKNOWN;
    return TN_OK;
}

/* DFT wants a batch axis first, and the parts last. ONNX Runtime's loses digits in float32 unless
 * the length is a power of two. */
static parts transform(tn_builder *b, parts x, int axis, bool is_inverse)
{
    tn_dim length = x.real->tensor.dims[axis];
    tn_value *real = tn_unsqueeze(b, x.real, TN_INTS(0, -1));
    tn_value *both = tn_concat(b, TN_IN(real, tn_unsqueeze(b, x.imaginary, TN_INTS(0, -1))), -1);
    both = tn_cast(b, both, length > 0 && (length & (length - 1)) == 0 ? TN_FLOAT32 : TN_FLOAT64);
    both = tn_emit(b, "DFT@17", TN_IN(both),
                   TN_ATTRS(tn_int("axis", axis + 1), tn_int("inverse", is_inverse)));
    both = tn_squeeze(b, tn_cast(b, both, TN_FLOAT32), TN_INTS(0));
    x.real = tn_gather(b, both, tn_int_scalar(b, TN_INT64, 0), -1);
    x.imaginary = tn_gather(b, both, tn_int_scalar(b, TN_INT64, 1), -1);
    return x;
}

/* The upper half of a real signal's spectrum is the lower half, mirrored and conjugated. */
static parts whole_spectrum(tn_builder *b, parts x, int axis, int64_t length)
{
    if (length <= 0)
        tn_builder_fail(b, TN_UNSUPPORTED,
                        "the file does not say whether its result has an even or odd length; "
                        "export with tenon.mlx, or make the result an output too");
    tn_value *real = tn_mlx_slice_axis(b, x.real, axis, (length - 1) / 2, 0, -1);
    tn_value *imaginary = tn_mlx_slice_axis(b, x.imaginary, axis, (length - 1) / 2, 0, -1);
    x.real = tn_concat(b, TN_IN(x.real, real), axis);
    x.imaginary = tn_concat(b, TN_IN(x.imaginary, tn_unary(b, "Neg", imaginary)), axis);
    return x;
}

static parts fft(tn_builder *b, const tn_node *node, parts x)
{
    tn_mlx_list axes = tn_mlx_axes_of(b, node, "axes", node->inputs[0]);
    bool is_real = tn_attr_int(node, "real"), is_inverse = tn_attr_int(node, "inverse");
    for (int i = 0; i < axes.count && b->status == TN_OK; i++) {
        int axis = (int)axes.at[i];
        bool is_halved = is_real && i == axes.count - 1;
        if (is_halved && is_inverse)
            x = whole_spectrum(b, x, axis, signal_length(node, x.real->tensor.dims[axis]));
        x = transform(b, x, axis, is_inverse);
        if (is_halved && !is_inverse) {
            tn_dim kept = node->outputs[0]->tensor.dims[axis];
            x.real = tn_mlx_slice_axis(b, x.real, axis, 0, kept, 1);
            x.imaginary = tn_mlx_slice_axis(b, x.imaginary, axis, 0, kept, 1);
        }
    }
    return x;
}

/* ---- The rule -------------------------------------------------------------------------------- */

static parts compute(tn_builder *b, const tn_node *node)
{
    parts x = parts_of(b, node->inputs[0]);
    parts y = node->input_count > 1 ? parts_of(b, node->inputs[1]) : x;
    if (tn_mlx_is(node, "FFT"))
        return fft(b, node, x);
    if (tn_mlx_is(node, "Multiply") || tn_mlx_is(node, "Square") || tn_mlx_is(node, "Matmul"))
        return product(b, tn_mlx_is(node, "Matmul") ? "MatMul" : "Mul", x, y);
    if (tn_mlx_is(node, "Divide"))
        return quotient(b, x, y);
    if (tn_mlx_is(node, "Exp"))
        return exponential(b, x);
    if (tn_mlx_is(node, "Abs"))
        return parts_of(b, tn_unary(b, "Sqrt", squared_magnitude(b, x)));
    if (tn_mlx_is(node, "Conjugate"))
        return (parts){x.real, tn_unary(b, "Neg", x.imaginary)};
    if (tn_mlx_is(node, "Imag"))
        return (parts){x.imaginary, x.real};
    if (!tn_mlx_is(node, "Real") &&
        !(tn_mlx_is(node, "AsType") && tn_mlx_dtype(b, node) != TN_BOOL))
        tn_builder_fail(b, TN_UNSUPPORTED, "tenon cannot do this to complex numbers");
    return x;
}

static bool touches_complex_port(const tn_node *node)
{
    bool touches = false;
    for (int i = 0; i < node->input_count; i++)
        touches |= node->inputs[i]->is_input && is_complex(node->inputs[i]);
    for (int i = 0; i < node->output_count; i++)
        touches |= tn_is_graph_output(node->outputs[i]) && is_complex(node->outputs[i]);
    return touches;
}

void tn_mlx_complex(tn_builder *b, const tn_node *node)
{
    /* During inference the results are still wanted, for the shapes of later nodes. */
    if (!b->module->trial && touches_complex_port(node)) {
        tn_builder_fail(b, TN_UNSUPPORTED,
                        "ONNX Runtime has no complex inputs or outputs; pass the real and "
                        "imaginary parts apart");
    } else if (is_linear(node)) {
        lower_linear(b, node);
    } else if (node->input_count == 0) {
        tn_builder_fail(b, TN_UNSUPPORTED, "tenon cannot do this to complex numbers");
    } else {
        parts z = compute(b, node);
        tn_dtype dtype = node->outputs[0]->tensor.dtype;
        if (dtype == TN_COMPLEX64 || dtype == TN_UNDEFINED)
            set_complex(b, 0, z);
        else
            tn_set_output(b, 0, tn_cast(b, z.real, dtype));
    }
}
