/* Convolution, which in MLX is channels-last and covers the transposed kind too. */
#include "mlx/emit.h"

enum { MOST_SPATIAL = 3 };

typedef struct geometry {
    int count; /* of spatial axes */
    tn_mlx_list strides, low, high, dilations, input_dilations;
    int64_t kernel[MOST_SPATIAL], groups;
    bool dilates_input;
} geometry;

static geometry geometry_of(tn_builder *b, const tn_node *node)
{
    const tn_value *weights = node->inputs[1];
    geometry g = {.count = tn_rank(b, node->inputs[0]) - 2, .groups = tn_attr_int(node, "groups")};
    tn_mlx_expect(b, tn_rank(b, weights) == g.count + 2 && g.count >= 1 && g.count <= MOST_SPATIAL,
                  "the input and the weights must both have 3, 4 or 5 axes");
    g.strides = tn_mlx_list_of(b, node, "strides", g.count);
    g.low = tn_mlx_list_of(b, node, "low", g.count);
    g.high = tn_mlx_list_of(b, node, "high", g.count);
    g.dilations = tn_mlx_list_of(b, node, "dilations", g.count);
    g.input_dilations = tn_mlx_list_of(b, node, "input_dilations", g.count);
    for (int i = 0; i < g.count && b->status == TN_OK; i++) {
        g.kernel[i] = tn_fixed_size(b, weights, i + 1);
        g.dilates_input |= g.input_dilations.at[i] > 1;
        tn_mlx_expect(b,
                      g.strides.at[i] > 0 && g.dilations.at[i] > 0 && g.input_dilations.at[i] > 0 &&
                          g.kernel[i] > 0 && g.dilations.at[i] <= INT32_MAX / g.kernel[i],
                      "a stride, dilation or kernel size is out of range");
    }
    tn_mlx_expect(b, g.groups > 0 && tn_fixed_size(b, weights, 0) % g.groups == 0,
                  "%" PRId64 " groups do not divide the output channels", g.groups);
    return g;
}

static tn_value *reverse_kernel(tn_builder *b, tn_value *weights, const geometry *g)
{
    for (int i = 0; i < g->count && b->status == TN_OK; i++)
        weights = tn_mlx_slice_axis(b, weights, i + 1, -1, -g->kernel[i] - 1, -1);
    return weights;
}

static tn_value *convolve(tn_builder *b, tn_value *x, tn_value *weights, const geometry *g)
{
    size_t count = (size_t)g->count;
    int64_t pads[2 * MOST_SPATIAL];
    for (int i = 0; i < g->count && b->status == TN_OK; i++) {
        int64_t low = g->low.at[i], high = g->high.at[i];
        pads[i] = TN_MAX(low, 0);
        pads[i + g->count] = TN_MAX(high, 0);
        x = tn_mlx_slice_axis(b, x, i + 2, TN_MAX(-low, 0), high < 0 ? high : INT64_MAX, 1);
    }
    return tn_mlx_emit(b, "Conv", TN_IN(x, tn_mlx_channels_first(b, weights)),
                       TN_ATTRS(tn_ints("kernel_shape", g->kernel, count),
                                tn_ints("strides", g->strides.at, count),
                                tn_ints("dilations", g->dilations.at, count),
                                tn_ints("pads", pads, 2 * count), tn_int("group", g->groups)));
}

/* From [O, kernel, C / groups] to [C, O / groups, kernel]. */
static tn_value *transposed_weights(tn_builder *b, tn_value *weights, const geometry *g)
{
    int64_t outputs = tn_fixed_size(b, weights, 0) / g->groups,
            inputs = tn_fixed_size(b, weights, -1);
    int64_t shape[2 + MOST_SPATIAL] = {inputs * g->groups, outputs}, taps = 1;
    for (int i = 0; i < g->count; i++)
        taps *= shape[2 + i] = g->kernel[i];
    weights = tn_reshape(b, weights, TN_INTS(g->groups, outputs, taps, inputs));
    return tn_reshape(b, tn_transpose(b, weights, TN_INTS(0, 3, 1, 2)), shape, g->count + 2);
}

/* ConvTranspose pads by the kernel's reach, less its `pads`. Any more is zeros in the result. */
static tn_value *convolve_dilated(tn_builder *b, tn_value *x, tn_value *weights, const geometry *g)
{
    size_t count = (size_t)g->count;
    int64_t pads[2 * MOST_SPATIAL], extra[MOST_SPATIAL], zeros[2 * (MOST_SPATIAL + 2)] = {0};
    for (int i = 0; i < g->count; i++) {
        int64_t reach = g->dilations.at[i] * (g->kernel[i] - 1);
        int64_t low = g->low.at[i] - reach, high = g->high.at[i] - reach;
        pads[i] = TN_MAX(-low, 0);
        pads[i + g->count] = TN_MAX(-high, 0);
        extra[i] = high > 0 && high < g->input_dilations.at[i] ? high : 0;
        zeros[2 + i] = TN_MAX(low, 0);
        zeros[4 + g->count + i] = TN_MAX(high, 0) - extra[i];
    }
    x = tn_mlx_emit(b, "ConvTranspose", TN_IN(x, transposed_weights(b, weights, g)),
                    TN_ATTRS(tn_ints("kernel_shape", g->kernel, count),
                             tn_ints("strides", g->input_dilations.at, count),
                             tn_ints("dilations", g->dilations.at, count),
                             tn_ints("pads", pads, 2 * count),
                             tn_ints("output_padding", extra, count), tn_int("group", g->groups)));
    x = tn_mlx_pad_with(b, x, zeros, NULL);
    for (int i = 0; i < g->count && b->status == TN_OK; i++)
        x = tn_mlx_slice_axis(b, x, i + 2, 0, INT64_MAX, g->strides.at[i]);
    return x;
}

void tn_mlx_convolution(tn_builder *b, const tn_node *node)
{
    geometry g = geometry_of(b, node);
    bool flip = tn_attr_int(node, "flip");
    if (!flip && tn_mlx_is(node, "ConvolutionTranspose"))
        tn_builder_fail(b, TN_UNSUPPORTED, "MLX gives it no meaning without the argument 'flip'");
    tn_value *x = tn_mlx_channels_first(b, node->inputs[0]), *weights = node->inputs[1];
    if (flip != g.dilates_input)
        weights = reverse_kernel(b, weights, &g);
    if (b->status != TN_OK)
        return;
    x = g.dilates_input ? convolve_dilated(b, x, weights, &g) : convolve(b, x, weights, &g);
    tn_set_output(b, 0, tn_mlx_channels_last(b, x));
}
