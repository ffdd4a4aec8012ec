/* Conv, ConvTranspose, Col2Im and CausalConvWithState. */
#include "ops/network/convolve.h"
#include "ops/network/expect.h"
#include "ops/network/idioms.h"
#include "ops/network/lanes.h"

static tn_status infer_conv(tn_call *c)
{
    return tn_infer_convolution(c, 1, 2, false);
}

static tn_status run_conv(tn_call *c)
{
    return tn_run_convolution(c, &(tn_convolution){.weights = c->in[1], .bias = tn_in(c, 2)});
}

static double conv_cost(const tn_call *c)
{
    return tn_convolution_cost(c->out[0], c->in[1]);
}

static tn_status infer_conv_transpose(tn_call *c)
{
    return tn_infer_convolution(c, 1, 2, true);
}

static tn_status run_conv_transpose(tn_call *c)
{
    tn_convolution convolution = {.weights = c->in[1], .bias = tn_in(c, 2), .transposed = true};
    return tn_run_convolution(c, &convolution);
}

static double conv_transpose_cost(const tn_call *c)
{
    return tn_convolution_cost(c->in[0], c->in[1]);
}

/* Col2Im undoes the gathering of a convolution's windows. This is that convolution's window. */
static tn_status read_gathering(tn_call *c, tn_window *window)
{
    tn_tensor image = {.rank = TN_UNKNOWN_RANK}, block = image;
    window->rank = TN_UNKNOWN_RANK;
    TN_TRY(tn_expect_rank(c, 1, 1, 1));
    tn_dim rank = tn_size_at(c->in[1], 0);
    TN_TRY(tn_expect_shape(c, 2, &rank, 1));
    if (rank == 0 || rank > TN_MAX_SPATIAL)
        return tn_bad_shape(c, 1, "must list from 1 to %d sizes", TN_MAX_SPATIAL);
    if (rank < 0 || tn_read_dims(c->in[1], image.dims + 2, TN_MAX_SPATIAL) != rank ||
        tn_read_dims(c->in[2], block.dims + 2, TN_MAX_SPATIAL) != rank)
        return TN_OK;

    image.rank = block.rank = 2 + (int)rank;
    TN_TRY(tn_shape_check(&image, c->err));
    TN_TRY(tn_shape_check(&block, c->err));
    return tn_window_read(c->node, c->dims, &image, &block, window, c->err);
}

static tn_status infer_col2im(tn_call *c)
{
    tn_window window;
    TN_TRY(tn_expect_rank(c, 0, 3, 3));
    TN_TRY(read_gathering(c, &window));
    if (window.rank == TN_UNKNOWN_RANK)
        return TN_OK;

    tn_tensor *y = c->out[0];
    tn_dim taps = 1, blocks = 1, rows = tn_size_at(c->in[0], 1);
    for (int i = 0; i < window.rank; i++) {
        taps = tn_dim_mul(c->dims, taps, window.axes[i].kernel);
        blocks = tn_dim_mul(c->dims, blocks, window.axes[i].output);
        y->dims[2 + i] = window.axes[i].input;
    }
    if (taps == TN_DIM_INVALID || blocks == TN_DIM_INVALID)
        return tn_bad_node(c, "the image has too many blocks to count");
    if (rows >= 0 && taps > 0 && rows % taps != 0)
        return tn_bad_shape(c, 0, "its second size must be a multiple of %" PRId64, taps);
    y->rank = 2 + window.rank;
    y->dims[0] = tn_size_at(c->in[0], 0);
    y->dims[1] = tn_dim_div(c->dims, rows, taps);
    return tn_expect_shape(c, 0, TN_INTS(TN_DIM_UNKNOWN, TN_DIM_UNKNOWN, blocks));
}

typedef struct scattering {
    const tn_tensor *columns, *image;
    tn_window window;
    size_t taps, blocks, plane;
} scattering;

static void scatter_plane(const void *context, size_t plane, double *lanes)
{
    const scattering *s = context;
    double *sums = lanes, *row = lanes + s->plane;
    tn_fill_lanes(sums, s->plane, 0);
    for (size_t k = 0; k < s->taps && s->blocks > 0; k++) {
        tn_tap tap;
        tn_load_line(s->columns, (plane * s->taps + k) * s->blocks, 1, s->blocks, row);
        if (tn_find_tap(&s->window, true, k, &tap))
            tn_apply_tap(&tap, 1, row, sums);
    }
    tn_store_line(s->image, plane * s->plane, 1, s->plane, sums);
}

static tn_status run_col2im(tn_call *c)
{
    const tn_tensor *x = c->in[0], *y = c->out[0];
    scattering s = {x, y, .taps = (size_t)(x->dims[1] / y->dims[1]), .blocks = (size_t)x->dims[2],
                    .plane = tn_count_between(y, 2, y->rank)};
    TN_TRY(read_gathering(c, &s.window));
    for (int i = 0; i < s.window.rank; i++) {
        s.window.axes[i].input = s.window.axes[i].output;
        s.window.axes[i].output = y->dims[2 + i];
    }
    return tn_run_lane_tasks(c,
                             (tn_lane_tasks){tn_count_between(y, 0, 2), (double)(s.taps * s.blocks),
                                             s.plane + s.blocks, scatter_plane, &s});
}

static bool sums_fit_doubles(const tn_node *node)
{
    tn_dtype dtype = tn_input(node, 0)->tensor.dtype;
    return !tn_dtype_in(dtype, TN_TYPES_COMPLEX | TN_TYPE(TN_STRING) | TN_TYPE(TN_INT64) |
                                   TN_TYPE(TN_UINT64));
}

static void decompose_causal_conv(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_at_least_float32(b, tn_input(node, 0));
    tn_value *weights = tn_at_least_float32(b, tn_input(node, 1));
    tn_value *bias = tn_at_least_float32(b, tn_input(node, 2));
    tn_value *past = tn_at_least_float32(b, tn_input(node, 3));
    int64_t channels = tn_fixed_size(b, weights, 0), taps = tn_fixed_size(b, weights, 2);
    int64_t dilation =
        taps == 1 ? TN_MIN(tn_attr_int(node, "dilation"), 1) : tn_attr_int(node, "dilation");
    if (taps < 1 || dilation < 1 || dilation > INT32_MAX / taps) {
        tn_builder_fail(b, TN_INVALID_MODEL,
                        "the kernel has %" PRId64 " taps and the dilation is %" PRId64
                        ", but both must be positive, with a product below 2^31",
                        taps, dilation);
        return;
    }
    int64_t carried = (taps - 1) * dilation;
    if (past && tn_dim_differs(tn_size_at(&past->tensor, 2), carried))
        tn_builder_fail(b, TN_INVALID_MODEL, "past_state must hold %" PRId64 " positions", carried);

    tn_value *history =
        past ? tn_concat(b, TN_IN(past, x), 2)
             : tn_binary(b, "Pad", x, tn_int_list(b, TN_INTS(0, 0, carried, 0, 0, 0)));
    tn_attr spacing = dilation > 1 ? tn_ints("dilations", &dilation, 1) : TN_SKIPPED_ATTR;
    /* A convolution needs one whole window, which an empty input would not give it. */
    bool may_be_empty = tn_size_at(&x->tensor, 2) <= 0;
    tn_attr spare = may_be_empty ? tn_ints("pads", (const int64_t[]){0, 1}, 2) : TN_SKIPPED_ATTR;
    tn_value *y = tn_emit(b, "Conv", TN_IN(history, weights, bias),
                          TN_ATTRS(tn_int("group", channels), spacing, spare));
    if (may_be_empty)
        y = tn_slice(b, y, 2, 0, -1);
    if (tn_attr_is(node, "activation", "silu") || tn_attr_is(node, "activation", "swish"))
        y = tn_mul(b, y, tn_unary(b, "Sigmoid", y));
    tn_set_result(b, node, 0, y);
    tn_set_result(b, node, 1, tn_slice(b, history, 2, -carried, carried > 0 ? INT64_MAX : 0));
}

static const tn_op ops[] = {
    {.name = "Conv",
     .since = 1,
     .traits = TN_WINDOWED,
     .infer = infer_conv,
     .run = run_conv,
     .cost = conv_cost},
    {.name = "ConvTranspose",
     .since = 1,
     .traits = TN_WINDOWED,
     .infer = infer_conv_transpose,
     .run = run_conv_transpose,
     .cost = conv_transpose_cost},
    {.name = "Col2Im",
     .since = 18,
     .infer = infer_col2im,
     .run = run_col2im,
     .can_run = sums_fit_doubles},
    {.name = "CausalConvWithState",
     .since = 27,
     .rules = {TN_RULE(decompose_causal_conv)},
     .cost = conv_cost},
};

TN_OP_FAMILY(tn_conv_ops, ops);
