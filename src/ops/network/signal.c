/* DFT, STFT, their windows and MelWeightMatrix. */
#include "ops/network/expect.h"
#include "ops/network/fft.h"
#include "ops/network/idioms.h"
#include "ops/network/lanes.h"

#include <math.h>
#include <string.h>

enum { IN_SIGNAL, IN_LENGTH, IN_AXIS };

#define LONGEST_TRANSFORM (INT64_C(1) << 40)
#define LARGEST_BASIS (INT64_C(1) << 23) /* elements of the matrix that may replace a DFT */

/* ---- DFT ------------------------------------------------------------------------------------- */

typedef struct transform {
    const tn_tensor *x, *y;
    int axis; /* -1 while unknown */
    tn_dim length;
    bool inverse, onesided;
    tn_fft fft;
} transform;

static bool gives_reals(const transform *t)
{
    return t->inverse && t->onesided;
}

static tn_status read_transform(tn_call *c, transform *t)
{
    const tn_tensor *x = c->in[IN_SIGNAL];
    *t = (transform){x, c->out[0], .axis = -1, .inverse = tn_attr_int(c->node, "inverse") != 0,
                     .onesided = tn_attr_int(c->node, "onesided") != 0};
    tn_dim axis = -2, parts = tn_size_at(x, -1);
    TN_TRY(tn_expect_rank(c, IN_SIGNAL, 2, TN_MAX_RANK));
    if (tn_dim_differs(parts, 1) && tn_dim_differs(parts, 2))
        return tn_bad_shape(c, IN_SIGNAL, "its last size must be 1 for real or 2 for complex data");
    TN_TRY(tn_expect_count(c, IN_AXIS, -TN_MAX_RANK, &axis));
    if (x->rank == TN_UNKNOWN_RANK || !tn_dim_is_number(axis))
        return TN_OK;
    TN_TRY(tn_check_axis(c, axis, x->rank, &t->axis));
    if (t->axis == x->rank - 1)
        return tn_bad_node(c, "axis %" PRId64 " holds the real and imaginary parts", axis);

    t->length = x->dims[t->axis];
    if (gives_reals(t))
        t->length = tn_dim_mul(c->dims, 2, tn_dim_sub(c->dims, t->length, 1));
    TN_TRY(tn_expect_count(c, IN_LENGTH, 1, &t->length));
    if (tn_dim_is_number(t->length) && (t->length < 1 || t->length > LONGEST_TRANSFORM))
        return tn_bad_node(c, "cannot transform %" PRId64 " points", t->length);
    return TN_OK;
}

static tn_status infer_dft(tn_call *c)
{
    transform t;
    TN_TRY(read_transform(c, &t));
    tn_tensor *y = c->out[0];
    tn_set_rank(y, t.x->rank);
    if (t.axis >= 0) {
        tn_set_shape(y, t.x->rank, t.x->dims);
        y->dims[t.axis] = t.onesided && !t.inverse
                              ? tn_dim_add(c->dims, tn_dim_div(c->dims, t.length, 2), 1)
                              : t.length;
    }
    if (y->rank != TN_UNKNOWN_RANK)
        y->dims[y->rank - 1] = gives_reals(&t) ? 1 : 2;
    return TN_OK;
}

static double dft_cost(const tn_call *c)
{
    double length = (double)TN_MAX(tn_size_at(c->out[0], -2), 2);
    return 2.5 * (double)tn_count(c->out[0]) * log2(length);
}

/* Where one line of numbers starts in a tensor, and how far apart they are. */
typedef struct line {
    size_t first, stride, parts;
} line;

static line line_of(const tn_tensor *tensor, int axis, size_t index)
{
    size_t parts = (size_t)tensor->dims[tensor->rank - 1];
    size_t inner = tn_count_between(tensor, axis + 1, tensor->rank - 1);
    size_t first = index / inner * (size_t)tensor->dims[axis] * inner + index % inner;
    return (line){first * parts, inner * parts, parts};
}

static void load_signal(const transform *t, size_t index, tn_complex *data)
{
    size_t n = (size_t)t->length, used = gives_reals(t) ? n / 2 + 1 : n;
    size_t count = TN_MIN(used, (size_t)t->x->dims[t->axis]);
    line l = line_of(t->x, t->axis, index);
    double *numbers = (double *)(data + n);
    if (l.stride == l.parts)
        tn_load_line(t->x, l.first, 1, count * l.parts, numbers);
    else
        for (size_t i = 0; i < count; i++)
            tn_load_line(t->x, l.first + i * l.stride, 1, l.parts, numbers + i * l.parts);

    memset(data + count, 0, (n - count) * sizeof *data);
    for (size_t i = 0; i < count; i++)
        data[i] = (tn_complex){numbers[i * l.parts], l.parts == 2 ? numbers[2 * i + 1] : 0};
    for (size_t i = used; i < n; i++)
        data[i] = (tn_complex){data[n - i].re, -data[n - i].im};
}

static void store_signal(const transform *t, size_t index, double *numbers)
{
    size_t count = (size_t)t->y->dims[t->axis];
    line l = line_of(t->y, t->axis, index);
    for (size_t i = 0; l.parts == 1 && i < count; i++)
        numbers[i] = numbers[2 * i];
    if (l.stride == l.parts)
        tn_store_line(t->y, l.first, 1, count * l.parts, numbers);
    else
        for (size_t i = 0; i < count; i++)
            tn_store_line(t->y, l.first + i * l.stride, 1, l.parts, numbers + i * l.parts);
}

static void conjugate_and_scale(tn_complex *data, size_t count, double factor)
{
    for (size_t i = 0; i < count; i++)
        data[i] = (tn_complex){data[i].re * factor, -data[i].im * factor};
}

static void transform_line(const void *context, size_t index, double *lanes)
{
    const transform *t = context;
    tn_complex *data = (tn_complex *)lanes;
    load_signal(t, index, data);
    if (t->inverse)
        conjugate_and_scale(data, t->fft.length, 1);
    data = tn_fft_forward(&t->fft, data);
    if (t->inverse)
        conjugate_and_scale(data, t->fft.length, 1 / (double)t->length);
    store_signal(t, index, (double *)data);
}

static tn_status run_dft(tn_call *c)
{
    transform t;
    TN_TRY(read_transform(c, &t));
    TN_TRY(tn_fft_plan(c, (size_t)t.length, &t.fft));
    size_t lines = tn_count_between(t.y, 0, t.y->rank - 1) / (size_t)t.y->dims[t.axis];
    double work = 5 * (double)t.fft.padded * log2((double)t.fft.padded + 1);
    return tn_run_lane_tasks(c, (tn_lane_tasks){lines, work, 4 * t.fft.padded, transform_line, &t});
}

static void upgrade_dft(tn_builder *b, const tn_node *node)
{
    tn_value *axis = tn_int_scalar(b, TN_INT64, tn_attr_int(node, "axis"));
    tn_emit_instead(b, node, "DFT",
                    TN_IN(tn_input(node, IN_SIGNAL), tn_input(node, IN_LENGTH), axis),
                    tn_attrs_except(b, node, "axis", TN_SKIPPED_ATTR));
}

static int64_t constant_input(tn_builder *b, const tn_node *node, int input, int64_t fallback)
{
    if (tn_input(node, input) && tn_read_ints(&tn_input(node, input)->tensor, &fallback, 1) != 1)
        tn_builder_fail(b, TN_UNSUPPORTED, "its %s is not constant",
                        input == IN_AXIS ? "axis" : "length");
    return fallback;
}

static void downgrade_dft(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, IN_SIGNAL);
    int axis = tn_axis(b, x, constant_input(b, node, IN_AXIS, -2));
    tn_emit_instead(b, node, "DFT@17", TN_IN(x, tn_input(node, IN_LENGTH)),
                    tn_attrs_except(b, node, "axis", tn_int("axis", axis)));
}

/* What part `from` of input j adds to part `to` of output k; 0 is real and 1 imaginary. */
static double basis_entry(const transform *t, int64_t j, int64_t from, int64_t k, int64_t to)
{
    double weight = t->inverse ? 1 / (double)t->length : 1;
    if (j >= (gives_reals(t) ? t->length / 2 + 1 : t->length))
        return 0;
    if (gives_reals(t) && j > 0 && 2 * j < t->length)
        weight *= 2; /* for its mirror image */
    double angle = (t->inverse ? 2 : -2) * M_PI * (double)(j * k % t->length) / (double)t->length;
    return weight * (from == to ? cos(angle) : (double)(to - from) * sin(angle));
}

/* For targets with no DFT: a product with the matrix of sines and cosines. */
static void dft_as_product(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_at_least_float32(b, tn_input(node, IN_SIGNAL));
    transform t = {.axis = tn_axis(b, x, constant_input(b, node, IN_AXIS, -2)),
                   .inverse = tn_attr_int(node, "inverse") != 0,
                   .onesided = tn_attr_int(node, "onesided") != 0};
    int64_t inputs = tn_fixed_size(b, x, t.axis), parts = tn_fixed_size(b, x, -1);
    int64_t outputs = tn_fixed_size(b, node->outputs[0], t.axis),
            out_parts = gives_reals(&t) ? 1 : 2;
    t.length = constant_input(b, node, IN_LENGTH, gives_reals(&t) ? outputs : inputs);
    int64_t dims[] = {inputs * parts, outputs * out_parts};
    if ((double)dims[0] * (double)dims[1] > LARGEST_BASIS)
        tn_builder_fail(b, TN_UNSUPPORTED, "it is too long to be written as a matrix");
    tn_value *basis = tn_constant(b, x->tensor.dtype, 2, dims, NULL);
    if (b->status != TN_OK)
        return;
    for (int64_t row = 0; row < dims[0]; row++)
        for (int64_t column = 0; column < dims[1]; column++)
            tn_set_double(
                &basis->tensor, (size_t)(row * dims[1] + column),
                basis_entry(&t, row / parts, row % parts, column / out_parts, column % out_parts));

    int rank = x->tensor.rank;
    int64_t swap[TN_MAX_RANK];
    for (int i = 0; i < rank; i++)
        swap[i] = i;
    swap[t.axis] = rank - 2;
    swap[rank - 2] = t.axis;
    tn_value *lines = tn_join_last_axes(b, tn_transpose(b, x, swap, rank));
    tn_value *y = tn_split_last_axis(b, tn_matmul(b, lines, basis), outputs);
    tn_set_result(b, node, 0, tn_transpose(b, y, swap, rank));
}

/* ---- STFT and windows ------------------------------------------------------------------------ */

static tn_value *count_input(tn_builder *b, tn_value *value)
{
    return tn_reshape(b, tn_cast(b, value, TN_INT64), NULL, 0);
}

/* Gathers the frames, weighs them by the window and transforms each. */
static void decompose_stft(tn_builder *b, const tn_node *node)
{
    tn_value *signal = tn_at_least_float32(b, tn_input(node, 0));
    tn_value *window = tn_at_least_float32(b, tn_input(node, 2));
    if (signal->tensor.rank == 2)
        signal = tn_unsqueeze(b, signal, TN_INTS(2));
    tn_value *step = count_input(b, tn_input(node, 1)), *samples = tn_size_of(b, signal, 1);
    int64_t hop;
    if (tn_read_ints(&step->tensor, &hop, 1) == 1 && hop < 1)
        tn_builder_fail(b, TN_INVALID_MODEL, "frame_step is %" PRId64 ", but must be at least 1",
                        hop);
    tn_value *length = window ? tn_size_of(b, window, 0) : samples;
    if (tn_input(node, 3))
        length = count_input(b, tn_input(node, 3));

    tn_value *count = tn_div(b, tn_add(b, tn_sub(b, samples, length), step), step);
    tn_value *starts = tn_unsqueeze(b, tn_mul(b, tn_iota(b, count), step), TN_INTS(1));
    tn_value *frames = tn_gather(b, signal, tn_add(b, starts, tn_iota(b, length)), 1);
    if (window)
        frames = tn_mul(b, frames, tn_unsqueeze(b, window, TN_INTS(1)));
    tn_set_result(b, node, 0,
                  tn_emit(b, "DFT", TN_IN(frames), TN_ATTRS(tn_attr_of(node, "onesided"))));
}

static tn_status read_output_type(tn_call *c)
{
    int64_t dtype = tn_attr_int(c->node, "output_datatype");
    if (!tn_dtype_is_valid(dtype) || tn_dtype_bits((tn_dtype)dtype) < 8 ||
        !tn_dtype_in((tn_dtype)dtype, TN_TYPES_FLOAT | TN_TYPES_INTEGER))
        return tn_bad_node(c, "output_datatype is %" PRId64 ", which is no numeric type", dtype);
    c->out[0]->dtype = (tn_dtype)dtype;
    return TN_OK;
}

static tn_status infer_window(tn_call *c)
{
    tn_dim size;
    TN_TRY(tn_expect_count(c, 0, 0, &size));
    tn_shape_output(c, 0, &size, 1);
    return read_output_type(c);
}

/* a0 - a1 cos(θ) + a2 cos(2θ), with θ going once round over the window. */
static void cosine_window(tn_builder *b, const tn_node *node, double a0, double a1, double a2)
{
    tn_dtype dtype = node->outputs[0]->tensor.dtype == TN_FLOAT64 ? TN_FLOAT64 : TN_FLOAT32;
    tn_value *size = count_input(b, tn_input(node, 0)), *period = tn_cast(b, size, dtype);
    if (!tn_attr_int(node, "periodic"))
        period = tn_with_number(b, "Sub", period, 1);
    tn_value *turns = tn_div(b, tn_cast(b, tn_iota(b, size), dtype), period);

    tn_value *first = tn_unary(b, "Cos", tn_scaled_by(b, turns, 2 * M_PI));
    tn_value *y = tn_with_number(b, "Add", tn_scaled_by(b, first, -a1), a0);
    if (a2 != 0)
        y = tn_add(b, y, tn_scaled_by(b, tn_unary(b, "Cos", tn_scaled_by(b, turns, 4 * M_PI)), a2));
    tn_set_result(b, node, 0, y);
}

static void decompose_hann_window(tn_builder *b, const tn_node *node)
{
    cosine_window(b, node, 0.5, 0.5, 0);
}

static void decompose_hamming_window(tn_builder *b, const tn_node *node)
{
    cosine_window(b, node, 25.0 / 46, 21.0 / 46, 0);
}

static void decompose_general_hamming_window(tn_builder *b, const tn_node *node)
{
    cosine_window(b, node, tn_attr_float(node, "alpha"), tn_attr_float(node, "beta"), 0);
}

static void decompose_blackman_window(tn_builder *b, const tn_node *node)
{
    cosine_window(b, node, 0.42, 0.5, 0.08);
}

/* ---- MelWeightMatrix ------------------------------------------------------------------------- */

enum { IN_BANDS, IN_DFT_LENGTH, IN_SAMPLE_RATE, IN_LOWEST, IN_HIGHEST };

static tn_status infer_mel_weights(tn_call *c)
{
    tn_dim bands, length, rate;
    TN_TRY(tn_expect_count(c, IN_BANDS, 0, &bands));
    TN_TRY(tn_expect_count(c, IN_DFT_LENGTH, 1, &length));
    TN_TRY(tn_expect_count(c, IN_SAMPLE_RATE, 1, &rate));
    TN_TRY(tn_expect_single(c, IN_LOWEST));
    TN_TRY(tn_expect_single(c, IN_HIGHEST));
    tn_shape_output(c, 0, TN_INTS(tn_dim_add(c->dims, tn_dim_div(c->dims, length, 2), 1), bands));
    return read_output_type(c);
}

/* The bin of one of the bands' corners, which are evenly spaced in mels. */
static double corner_bin(const tn_call *c, size_t corner)
{
    double lowest = log1p(tn_get_double(c->in[IN_LOWEST], 0) / 700);
    double highest = log1p(tn_get_double(c->in[IN_HIGHEST], 0) / 700);
    double step = (highest - lowest) / ((double)c->out[0]->dims[1] + 2);
    double hertz = 700 * expm1(lowest + (double)corner * step);
    return floor((tn_get_double(c->in[IN_DFT_LENGTH], 0) + 1) * hertz /
                 tn_get_double(c->in[IN_SAMPLE_RATE], 0));
}

static tn_status run_mel_weights(tn_call *c)
{
    const tn_tensor *y = c->out[0];
    size_t bins = (size_t)y->dims[0], bands = (size_t)y->dims[1];
    double first = corner_bin(c, 0), last = corner_bin(c, bands + 1);
    if (!(first >= 0 && first <= last && last <= (double)bins))
        return tn_bad_data(c,
                           "the edges are %g and %g Hz, but must rise from 0 to half the "
                           "sample rate at most",
                           tn_get_double(c->in[IN_LOWEST], 0), tn_get_double(c->in[IN_HIGHEST], 0));

    for (size_t band = 0; band < bands; band++) {
        double low = corner_bin(c, band), peak = corner_bin(c, band + 1);
        double high = corner_bin(c, band + 2);
        for (size_t i = 0; i < bins; i++) {
            double bin = (double)i;
            double slope = bin < peak ? (bin - low) / (peak - low) : (high - bin) / (high - peak);
            tn_set_double(y, i * bands + band, bin == peak ? 1 : fmax(slope, 0));
        }
    }
    return TN_OK;
}

static const tn_op ops[] = {
    {.name = "DFT", .since = 17, .rules = {TN_RULE(upgrade_dft)}, .cost = dft_cost},
    {.name = "DFT",
     .since = 20,
     .infer = infer_dft,
     .run = run_dft,
     .rules = {TN_RULE(downgrade_dft), TN_RULE(dft_as_product)},
     .cost = dft_cost},
    {.name = "STFT", .since = 17, .rules = {TN_RULE(decompose_stft)}, .cost = dft_cost},
    {.name = "HannWindow",
     .since = 17,
     .infer = infer_window,
     .rules = {TN_RULE(decompose_hann_window)}},
    {.name = "HammingWindow",
     .since = 17,
     .infer = infer_window,
     .rules = {TN_RULE(decompose_hamming_window)}},
    {.name = "HammingWindow",
     .since = 29,
     .infer = infer_window,
     .rules = {TN_RULE(decompose_general_hamming_window)}},
    {.name = "BlackmanWindow",
     .since = 17,
     .infer = infer_window,
     .rules = {TN_RULE(decompose_blackman_window)}},
    {.name = "MelWeightMatrix", .since = 17, .infer = infer_mel_weights, .run = run_mel_weights},
};

TN_OP_FAMILY(tn_signal_ops, ops);
