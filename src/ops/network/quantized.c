/* Matrix products and convolutions of quantized tensors. */
#include "ops/network/convolve.h"
#include "ops/network/expect.h"
#include "ops/network/lanes.h"
#include "ops/network/product.h"

#include <math.h>

/* The inputs of the QLinear operators, and those of the Integer ones. */
enum { Q_X, Q_X_SCALE, Q_X_ZERO, Q_W, Q_W_SCALE, Q_W_ZERO, Q_Y_SCALE, Q_Y_ZERO, Q_BIAS };
enum { I_X, I_W, I_X_ZERO, I_W_ZERO, I_NO_BIAS };

/* In float32, which decides ties as other runtimes do. Storing saturates the 8-bit floats. */
static double requantize(tn_dtype dtype, double sum, float multiplier, double zero)
{
    float scaled = (float)sum * multiplier;
    if (tn_dtype_is_float(dtype))
        return scaled + zero;
    double lowest = dtype == TN_INT8 ? INT8_MIN : 0;
    return fmin(fmax(nearbyintf(scaled) + zero, lowest), lowest + UINT8_MAX);
}

/* ---- Matrix products ------------------------------------------------------------------------- */

/* A list that belongs to the left factor has a number for each row. */
static tn_tensor parameter(const tn_call *c, int input, bool of_left)
{
    tn_tensor shaped = *c->in[input];
    if (tn_total_size(c, &shaped) == 1)
        shaped.rank = 0;
    else if (of_left && shaped.rank == 1)
        shaped.dims[shaped.rank++] = 1;
    return shaped;
}

/* One number, or one for each row of the left factor or each column of the right one. */
static tn_status expect_parameter(tn_call *c, int input, int factor)
{
    bool of_left = factor == 0;
    const tn_tensor *matrix = c->in[factor];
    if (!tn_in(c, input) || !tn_shape_is_known(c->in[input]) || c->out[0]->rank == TN_UNKNOWN_RANK)
        return TN_OK;
    tn_tensor shaped = parameter(c, input, of_left);
    bool fits = shaped.rank == 0 || (shaped.rank <= matrix->rank && matrix->rank > 1 &&
                                     !tn_dim_differs(tn_size_at(&shaped, of_left ? -1 : -2), 1));
    for (int back = 1; fits && back <= shaped.rank; back++)
        fits = tn_size_at(&shaped, -back) == 1 ||
               !tn_dim_differs(tn_size_at(&shaped, -back), tn_size_at(matrix, -back));
    if (!fits)
        return tn_bad_shape(c, input, "must hold one number, or one for each %s of %s",
                            of_left ? "row" : "column", tn_tensor_label(c->dims, matrix).text);
    return TN_OK;
}

static void load_from_zero(const tn_call *c, int factor, int zero, size_t first, size_t count,
                           double *out)
{
    tn_load_line(c->in[factor], first, 1, count, out);
    if (!tn_in(c, zero))
        return;
    double zeros[TN_PRODUCT_TILE];
    tn_tensor shaped = parameter(c, zero, factor == 0);
    tn_load_broadcast(&shaped, c->in[factor], first, count, zeros);
    tn_add_scaled(out, -1, zeros, count);
}

static bool is_integer_form(const tn_call *c)
{
    return c->in_count <= I_NO_BIAS;
}

static void load_left(const tn_call *c, size_t first, size_t count, double *out)
{
    load_from_zero(c, 0, is_integer_form(c) ? I_X_ZERO : Q_X_ZERO, first, count, out);
}

static void load_right(const tn_call *c, size_t first, size_t count, double *out)
{
    if (is_integer_form(c))
        load_from_zero(c, I_W, I_W_ZERO, first, count, out);
    else
        load_from_zero(c, Q_W, Q_W_ZERO, first, count, out);
}

static tn_status infer_matmul_integer(tn_call *c)
{
    c->out[0]->dtype = TN_INT32;
    TN_TRY(tn_infer_product(c, c->in[I_X], c->in[I_W]));
    TN_TRY(expect_parameter(c, I_X_ZERO, I_X));
    return expect_parameter(c, I_W_ZERO, I_W);
}

static tn_status run_matmul_integer(tn_call *c)
{
    return tn_run_product(c, &(tn_product){.left = {c->in[I_X], .load = load_left},
                                           .right = {c->in[I_W], .load = load_right}});
}

static tn_status infer_qlinear_matmul(tn_call *c)
{
    TN_TRY(tn_infer_product(c, c->in[Q_X], c->in[Q_W]));
    for (int offset = 1; offset <= 2; offset++) {
        TN_TRY(expect_parameter(c, Q_X + offset, Q_X));
        TN_TRY(expect_parameter(c, Q_W + offset, Q_W));
    }
    TN_TRY(tn_expect_single(c, Q_Y_SCALE));
    return tn_expect_single(c, Q_Y_ZERO);
}

/* The output, with the axis that a vector factor lacks put back. */
static tn_tensor as_matrices(const tn_call *c)
{
    tn_tensor y = *c->out[0];
    if (c->in[Q_W]->rank == 1)
        y.dims[y.rank++] = 1;
    if (c->in[Q_X]->rank == 1) {
        y.dims[y.rank] = y.dims[y.rank - 1];
        y.dims[y.rank++ - 1] = 1;
    }
    return y;
}

static void requantize_product(const tn_call *c, size_t first, size_t count, double *sums)
{
    double left[TN_PRODUCT_TILE], right[TN_PRODUCT_TILE];
    tn_tensor y = as_matrices(c);
    tn_tensor left_scale = parameter(c, Q_X_SCALE, true);
    tn_tensor right_scale = parameter(c, Q_W_SCALE, false);
    tn_load_broadcast(&left_scale, &y, first, count, left);
    tn_load_broadcast(&right_scale, &y, first, count, right);
    float scale = (float)tn_get_double(c->in[Q_Y_SCALE], 0);
    double zero = tn_get_double(c->in[Q_Y_ZERO], 0);
    for (size_t i = 0; i < count; i++)
        sums[i] = requantize(y.dtype, sums[i], (float)(left[i] * right[i]) / scale, zero);
}

static tn_status run_qlinear_matmul(tn_call *c)
{
    return tn_run_product(c, &(tn_product){.left = {c->in[Q_X], .load = load_left},
                                           .right = {c->in[Q_W], .load = load_right},
                                           .finish = requantize_product});
}

/* ---- Convolutions ---------------------------------------------------------------------------- */

static tn_status infer_conv_integer(tn_call *c)
{
    c->out[0]->dtype = TN_INT32;
    TN_TRY(tn_infer_convolution(c, I_W, I_NO_BIAS, false));
    TN_TRY(tn_expect_single(c, I_X_ZERO));
    return tn_expect_single_or_list(c, I_W_ZERO, tn_size_at(c->in[I_W], 0));
}

static tn_status run_conv_integer(tn_call *c)
{
    return tn_run_convolution(c, &(tn_convolution){c->in[I_W], .image_zero = tn_in(c, I_X_ZERO),
                                                   .weight_zero = tn_in(c, I_W_ZERO)});
}

static tn_status infer_qlinear_conv(tn_call *c)
{
    TN_TRY(tn_infer_convolution(c, Q_W, Q_BIAS, false));
    for (int offset = 0; offset < 2; offset++) {
        TN_TRY(tn_expect_single(c, Q_X_SCALE + offset));
        TN_TRY(tn_expect_single_or_list(c, Q_W_SCALE + offset, tn_size_at(c->in[Q_W], 0)));
        TN_TRY(tn_expect_single(c, Q_Y_SCALE + offset));
    }
    return TN_OK;
}

static void requantize_channel(const tn_call *c, size_t channel, size_t count, double *sums)
{
    const float *x_scale = c->in[Q_X_SCALE]->data, *y_scale = c->in[Q_Y_SCALE]->data;
    const float *w_scales = c->in[Q_W_SCALE]->data;
    float multiplier = *x_scale * w_scales[channel % tn_count(c->in[Q_W_SCALE])] / *y_scale;
    double zero = tn_get_double(c->in[Q_Y_ZERO], 0);
    for (size_t i = 0; i < count; i++)
        sums[i] = requantize(c->out[0]->dtype, sums[i], multiplier, zero);
}

static tn_status run_qlinear_conv(tn_call *c)
{
    return tn_run_convolution(c, &(tn_convolution){c->in[Q_W], tn_in(c, Q_BIAS), c->in[Q_X_ZERO],
                                                   c->in[Q_W_ZERO], .finish = requantize_channel});
}

static double conv_cost(const tn_call *c)
{
    return tn_convolution_cost(c->out[0], c->in[is_integer_form(c) ? I_W : Q_W]);
}

static const tn_op ops[] = {
    {.name = "MatMulInteger",
     .since = 10,
     .infer = infer_matmul_integer,
     .run = run_matmul_integer,
     .cost = tn_product_cost},
    {.name = "QLinearMatMul",
     .since = 10,
     .infer = infer_qlinear_matmul,
     .run = run_qlinear_matmul,
     .cost = tn_product_cost},
    {.name = "ConvInteger",
     .since = 10,
     .traits = TN_WINDOWED,
     .infer = infer_conv_integer,
     .run = run_conv_integer,
     .cost = conv_cost},
    {.name = "QLinearConv",
     .since = 10,
     .traits = TN_WINDOWED,
     .infer = infer_qlinear_conv,
     .run = run_qlinear_conv,
     .cost = conv_cost},
};

TN_OP_FAMILY(tn_quantized_ops, ops);
