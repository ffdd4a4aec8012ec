/* Normalization by batch, instance, group, layer, root mean square, norm and neighbourhood. */
#include "ops/network/expect.h"
#include "ops/network/idioms.h"
#include "ops/network/lanes.h"

#include <math.h>

/* ---- Kernels --------------------------------------------------------------------------------- */

/* The input as rows that are each standardized, then scaled and shifted. */
typedef struct rows {
    const tn_call *c;
    size_t length;
    double epsilon;
    bool centred;
    tn_tensor scale, bias; /* shaped to broadcast to the input; an absent bias has no data */
} rows;

static void normalize_row(const void *context, size_t index, double *lanes)
{
    const rows *r = context;
    const tn_call *c = r->c;
    size_t length = r->length, first = index * length;
    double *row = lanes, *scale = row + length, *result = scale + length;
    tn_load_line(c->in[0], first, 1, length, row);

    double mean = 0;
    for (size_t i = 0; r->centred && i < length; i++)
        mean += row[i];
    mean /= (double)length;
    for (size_t i = 0; i < length; i++)
        row[i] -= mean;
    double inverse = 1 / sqrt(tn_dot_lanes(row, row, length) / (double)length + r->epsilon);

    tn_load_broadcast(&r->scale, c->in[0], first, length, scale);
    if (r->bias.data)
        tn_load_broadcast(&r->bias, c->in[0], first, length, result);
    else
        tn_fill_lanes(result, length, 0);
    for (size_t i = 0; i < length; i++)
        result[i] += row[i] * inverse * scale[i];
    tn_store_line(c->out[0], first, 1, length, result);

    if (c->out_count > 1)
        tn_set_double(c->out[1], index, mean);
    if (c->out_count > 2)
        tn_set_double(c->out[2], index, inverse);
}

static tn_status normalize_rows(tn_call *c, size_t count, rows r)
{
    r.c = c;
    r.length = tn_count(c->in[0]) / count;
    r.epsilon = tn_attr_float(c->node, "epsilon");
    return tn_run_lane_tasks(
        c, (tn_lane_tasks){count, 8.0 * (double)r.length, 3 * r.length, normalize_row, &r});
}

static tn_status run_layer_norm(tn_call *c)
{
    int axis;
    TN_TRY(tn_check_axis(c, tn_attr_int(c->node, "axis"), c->in[0]->rank, &axis));
    rows r = {.centred = tn_is(c->node, "LayerNormalization"), .scale = *c->in[1]};
    if (tn_in(c, 2))
        r.bias = *c->in[2];
    return normalize_rows(c, tn_count_between(c->in[0], 0, axis), r);
}

static tn_tensor per_channel(const tn_tensor *vector, const tn_tensor *x)
{
    tn_tensor shaped = *vector;
    while (shaped.rank < x->rank - 1)
        shaped.dims[shaped.rank++] = 1;
    return shaped;
}

/* InstanceNormalization has a group for each channel. */
static tn_status run_group_norm(tn_call *c)
{
    const tn_tensor *x = c->in[0];
    int64_t groups = tn_attr_int(c->node, "num_groups");
    rows r = {.centred = true, .scale = per_channel(c->in[1], x), .bias = per_channel(c->in[2], x)};
    return normalize_rows(c, (size_t)(x->dims[0] * (groups ? groups : x->dims[1])), r);
}

static size_t plane_size(const tn_tensor *x)
{
    return x->rank > 2 ? tn_count_between(x, 2, x->rank) : 1;
}

static void normalize_plane(const void *context, size_t index, double *plane)
{
    const tn_call *c = context;
    size_t size = plane_size(c->in[0]), channel = index % tn_count(c->in[1]);
    double variance = tn_get_double(c->in[4], channel) + tn_attr_float(c->node, "epsilon");
    double factor = tn_get_double(c->in[1], channel) / sqrt(variance);
    double bias = tn_get_double(c->in[2], channel), mean = tn_get_double(c->in[3], channel);

    tn_load_line(c->in[0], index * size, 1, size, plane);
    for (size_t i = 0; i < size; i++)
        plane[i] = (plane[i] - mean) * factor + bias;
    tn_store_line(c->out[0], index * size, 1, size, plane);
}

static tn_status run_batch_norm(tn_call *c)
{
    size_t size = plane_size(c->in[0]);
    return tn_run_lane_tasks(c, (tn_lane_tasks){tn_count(c->in[0]) / size, 3.0 * (double)size + 50,
                                                size, normalize_plane, c});
}

/* ---- Inference ------------------------------------------------------------------------------- */

static tn_status infer_layer_norm(tn_call *c)
{
    const tn_tensor *x = c->in[0];
    int axis = 0;
    if (x->rank != TN_UNKNOWN_RANK)
        TN_TRY(tn_check_axis(c, tn_attr_int(c->node, "axis"), x->rank, &axis));
    TN_TRY(tn_expect_broadcasts_to(c, 1, x));
    TN_TRY(tn_expect_broadcasts_to(c, 2, x));
    TN_TRY(tn_expect_float_type(c, "stash_type"));
    tn_shape_output(c, 0, x->dims, x->rank);

    int64_t stash = tn_attr_int(c->node, "stash_type");
    for (int i = 1; i < c->out_count; i++) {
        if (stash != TN_FLOAT32 && stash != TN_BFLOAT16)
            return tn_bad_node(c, "stash_type is %" PRId64 ", but must be 1 or 16", stash);
        tn_set_like(c->out[i], x);
        c->out[i]->dtype = (tn_dtype)stash;
        for (int reduced = axis; reduced < x->rank; reduced++)
            c->out[i]->dims[reduced] = 1;
    }
    return TN_OK;
}

static tn_status infer_per_channel(tn_call *c)
{
    tn_dim channels = c->in[0]->rank == 1 ? 1 : tn_size_at(c->in[0], 1);
    for (int i = 1; i < c->in_count; i++)
        TN_TRY(tn_expect_shape(c, i, &channels, 1));
    for (int i = 1; i < c->out_count; i++)
        tn_shape_output(c, i, &channels, 1);
    return tn_infer_like_input(c);
}

static tn_status infer_instance_norm(tn_call *c)
{
    TN_TRY(tn_expect_rank(c, 0, 3, TN_MAX_RANK));
    return infer_per_channel(c);
}

static tn_status infer_group_norm(tn_call *c)
{
    int64_t groups;
    TN_TRY(tn_expect_rank(c, 0, 2, TN_MAX_RANK));
    TN_TRY(tn_expect_setting(c, "num_groups", 1, &groups));
    TN_TRY(tn_expect_float_type(c, "stash_type"));
    tn_dim channels = tn_size_at(c->in[0], 1);
    if (channels >= 0 && channels % groups != 0)
        return tn_bad_shape(c, 0, "its channels must divide into %" PRId64 " groups", groups);
    return infer_per_channel(c);
}

static tn_status infer_batch_norm(tn_call *c)
{
    TN_TRY(tn_expect_rank(c, 0, 1, TN_MAX_RANK));
    return infer_per_channel(c);
}

static tn_status infer_old_batch_norm(tn_call *c)
{
    if (tn_attr_given(c->node, "is_test") && !tn_attr_int(c->node, "is_test") && c->out_count == 1)
        return tn_bad_node(c, "is_test is 0, but the outputs of training are missing; export the "
                              "model for inference");
    return tn_infer_like_input(c);
}

static bool stashes_doubles(const tn_node *node)
{
    return tn_attr_int(node, "stash_type") == TN_FLOAT64;
}

/* The fused steps take their statistics in float32. */
static bool has_usual_stash(const tn_node *node)
{
    return !stashes_doubles(node) || tn_input(node, 0)->tensor.dtype != TN_FLOAT32;
}

/* In opsets 7 to 13, naming the statistics is what selects training. */
static bool is_training(const tn_node *node)
{
    if (node->opset >= 14)
        return tn_attr_int(node, "training_mode");
    return node->output_count > 1 && node->outputs[1]->name && !tn_attr_int(node, "is_test");
}

static bool is_inference(const tn_node *node)
{
    return node->output_count == 1 && !tn_attr_int(node, "training_mode");
}

static int batch_norm_first_opset(const tn_node *node)
{
    return node->output_count > 1 && !tn_attr_int(node, "training_mode") ? INT32_MAX : 0;
}

/* ---- Rules ----------------------------------------------------------------------------------- */

typedef struct moments {
    tn_value *mean, *centred, *variance;
} moments;

/* The variance comes from centred values: E[x²] - E[x]² cancels, and can turn negative. */
static moments moments_of(tn_builder *b, tn_value *x, const int64_t *axes, int count)
{
    moments m = {.mean = tn_reduce(b, "ReduceMean", x, axes, count, TN_KEEP_DIMS)};
    m.centred = tn_sub(b, x, m.mean);
    tn_value *squares = tn_mul(b, m.centred, m.centred);
    m.variance = tn_reduce(b, "ReduceMean", squares, axes, count, TN_KEEP_DIMS);
    return m;
}

static tn_value *deviation(tn_builder *b, const tn_node *node, tn_value *variance)
{
    return tn_unary(b, "Sqrt", tn_with_number(b, "Add", variance, tn_attr_float(node, "epsilon")));
}

static tn_value *input_like(tn_builder *b, const tn_node *node, int index, const tn_value *like)
{
    return tn_input(node, index) ? tn_cast(b, tn_input(node, index), like->tensor.dtype) : NULL;
}

static tn_value *channel_input(tn_builder *b, const tn_node *node, int index, const tn_value *x)
{
    tn_value *values = input_like(b, node, index, x);
    return x->tensor.rank == 1 || values->tensor.rank > 1 ? values : tn_along_axis(b, values, x, 1);
}

static tn_value *scale_channels(tn_builder *b, const tn_node *node, tn_value *x)
{
    tn_value *scaled = tn_mul(b, x, channel_input(b, node, 1, x));
    return tn_add(b, scaled, channel_input(b, node, 2, x));
}

static tn_value *stashed_input(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0);
    return stashes_doubles(node) ? tn_cast(b, x, TN_FLOAT64) : tn_at_least_float32(b, x);
}

static void decompose_layer_norm(tn_builder *b, const tn_node *node)
{
    tn_value *x = stashed_input(b, node);
    int64_t axes[TN_MAX_RANK];
    int count = tn_axes_from(b, x, tn_attr_int(node, "axis"), axes);

    moments m = moments_of(b, x, axes, count);
    tn_value *spread = deviation(b, node, m.variance);
    tn_value *standard = tn_div(b, m.centred, spread);
    tn_value *scaled = tn_mul(b, standard, input_like(b, node, 1, x));
    tn_set_result(b, node, 0, tn_add_optional(b, scaled, input_like(b, node, 2, x)));
    if (tn_output_is_used(node, 1))
        tn_set_result(b, node, 1, m.mean);
    if (tn_output_is_used(node, 2))
        tn_set_result(b, node, 2, tn_unary(b, "Reciprocal", spread));
}

static void decompose_rms_norm(tn_builder *b, const tn_node *node)
{
    tn_value *x = stashed_input(b, node);
    int64_t axes[TN_MAX_RANK];
    int count = tn_axes_from(b, x, tn_attr_int(node, "axis"), axes);

    tn_value *mean_square = tn_reduce(b, "ReduceMean", tn_mul(b, x, x), axes, count, TN_KEEP_DIMS);
    tn_value *standard = tn_div(b, x, deviation(b, node, mean_square));
    tn_set_result(b, node, 0, tn_mul(b, standard, input_like(b, node, 1, x)));
}

static void decompose_instance_norm(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_at_least_float32(b, tn_input(node, 0));
    int64_t axes[TN_MAX_RANK];
    int count = tn_axes_from(b, x, 2, axes);

    moments m = moments_of(b, x, axes, count);
    tn_value *standard = tn_div(b, m.centred, deviation(b, node, m.variance));
    tn_set_result(b, node, 0, scale_channels(b, node, standard));
}

static void upgrade_instance_norm(tn_builder *b, const tn_node *node)
{
    tn_emit_instead(b, node, "InstanceNormalization", tn_inputs_of(node),
                    TN_ATTRS(tn_attr_of(node, "epsilon")));
}

static void decompose_group_norm(tn_builder *b, const tn_node *node)
{
    tn_value *x = stashed_input(b, node);
    tn_value *rows = tn_emit(b, "Flatten", TN_IN(x), TN_NO_ATTRS);
    tn_value *groups = tn_split_last_axis(b, rows, tn_attr_int(node, "num_groups"));

    moments m = moments_of(b, groups, TN_INTS(2));
    tn_value *standard = tn_div(b, m.centred, deviation(b, node, m.variance));
    tn_value *restored = tn_reshape_to(b, standard, tn_shape_of(b, x));
    tn_set_result(b, node, 0, scale_channels(b, node, restored));
}

static tn_value *repeat_for_channels(tn_builder *b, tn_value *values, tn_value *x)
{
    tn_value *channels = tn_size_list(b, x, 1, 2);
    tn_value *repeats = tn_div(b, channels, tn_shape_of(b, values));
    tn_value *table = tn_binary(b, "Expand", tn_unsqueeze(b, values, TN_INTS(1)), repeats);
    return tn_reshape_to(b, table, channels);
}

/* In opset 18 there is a scale and a bias for each group. */
static void upgrade_group_norm(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0);
    tn_value *scale = repeat_for_channels(b, tn_input(node, 1), x);
    tn_value *bias = repeat_for_channels(b, tn_input(node, 2), x);
    tn_emit_instead(b, node, "GroupNormalization", TN_IN(x, scale, bias), tn_attrs_of(node));
}

static void set_running_average(tn_builder *b, const tn_node *node, int output, tn_value *current)
{
    double momentum = tn_attr_float(node, "momentum");
    tn_value *kept = tn_scaled_by(b, input_like(b, node, output + 2, current), momentum);
    tn_value *added = tn_scaled_by(b, tn_reshape(b, current, TN_INTS(-1)), 1 - momentum);
    tn_set_result(b, node, output, tn_add(b, kept, added));
}

static void decompose_training(tn_builder *b, const tn_node *node, tn_value *x)
{
    int64_t axes[TN_MAX_RANK] = {0};
    int count = 1;
    for (int axis = 2, rank = tn_rank(b, x); axis < rank; axis++)
        axes[count++] = axis;

    moments m = moments_of(b, x, axes, count);
    tn_value *standard = tn_div(b, m.centred, deviation(b, node, m.variance));
    tn_set_result(b, node, 0, scale_channels(b, node, standard));
    set_running_average(b, node, 1, m.mean);
    set_running_average(b, node, 2, m.variance);
}

static void decompose_batch_norm(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_at_least_float32(b, tn_input(node, 0));
    for (int i = 3; i < node->output_count; i++)
        if (tn_output_is_used(node, i))
            tn_builder_fail(b, TN_UNSUPPORTED,
                            "its saved mean and variance are not defined; export the model for "
                            "inference");
    if (is_training(node)) {
        if (tn_attr_find(node, "spatial") && !tn_attr_int(node, "spatial"))
            tn_builder_fail(b, TN_UNSUPPORTED,
                            "it trains with spatial 0; export the model for inference");
        decompose_training(b, node, x);
        return;
    }
    for (int i = 1; i < node->output_count; i++)
        if (tn_output_is_used(node, i))
            tn_builder_fail(b, TN_INVALID_MODEL, "its statistics are given only in training");

    tn_value *spread = deviation(b, node, channel_input(b, node, 4, x));
    tn_value *factor = tn_div(b, channel_input(b, node, 1, x), spread);
    tn_value *scaled = tn_mul(b, tn_sub(b, x, channel_input(b, node, 3, x)), factor);
    tn_set_result(b, node, 0, tn_add(b, scaled, channel_input(b, node, 2, x)));
}

/* Without `spatial`, the parameters have a number for every element of a sample. */
static void upgrade_batch_norm(tn_builder *b, const tn_node *node)
{
    if (tn_attr_int(node, "spatial") && node->output_count == 1)
        tn_emit_instead(b, node, "BatchNormalization", tn_inputs_of(node),
                        TN_ATTRS(tn_attr_of(node, "epsilon")));
    else
        decompose_batch_norm(b, node);
}

static void decompose_lp_norm(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_at_least_float32(b, tn_input(node, 0));
    int64_t axis = tn_attr_int(node, "axis"), p = tn_attr_int(node, "p");

    /* The floor on the norm is below any that is not zero, and makes zeros give zeros. */
    tn_value *relative = tn_div(b, x, tn_peak_magnitude(b, x, &axis, 1));
    tn_value *norm =
        tn_reduce(b, p == 1 ? "ReduceL1" : "ReduceL2", relative, &axis, 1, TN_KEEP_DIMS);
    tn_set_result(b, node, 0, tn_div(b, relative, tn_with_number(b, "Max", norm, 1e-30)));
}

static void decompose_mean_variance_norm(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_at_least_float32(b, tn_input(node, 0));
    size_t listed;
    const int64_t *axes = tn_attr_ints(node, "axes", &listed);
    int count = (int)TN_MIN(listed, TN_MAX_RANK + 1);

    tn_value *centred = tn_sub(b, x, tn_reduce(b, "ReduceMean", x, axes, count, TN_KEEP_DIMS));
    tn_value *peak = tn_peak_magnitude(b, centred, axes, count);
    tn_value *relative = tn_div(b, centred, peak);
    tn_value *squares = tn_mul(b, relative, relative);
    tn_value *variance = tn_reduce(b, "ReduceMean", squares, axes, count, TN_KEEP_DIMS);
    tn_value *spread = tn_mul(b, peak, tn_unary(b, "Sqrt", variance));
    spread = tn_with_number(b, "Add", spread, tn_attr_float(node, "epsilon"));
    tn_set_result(b, node, 0, tn_div(b, centred, spread));
}

static tn_status infer_lrn(tn_call *c)
{
    int64_t size;
    TN_TRY(tn_expect_rank(c, 0, 3, TN_MAX_RANK - 1));
    TN_TRY(tn_expect_setting(c, "size", 1, &size));
    return tn_infer_like_input(c);
}

/* Pooling along the channels, as if they were a spatial axis, gives the mean of the squares. */
static void decompose_lrn(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_at_least_float32(b, tn_input(node, 0));
    size_t rank = (size_t)TN_MAX(tn_rank(b, x) - 1, 0);
    int64_t size = tn_attr_int(node, "size"), kernel[TN_MAX_RANK];
    for (size_t i = 0; i < rank; i++)
        kernel[i] = i == 0 ? size : 1;

    tn_value *squares = tn_unsqueeze(b, tn_mul(b, x, x), TN_INTS(1));
    tn_value *means =
        tn_emit(b, "AveragePool", TN_IN(squares),
                TN_ATTRS(tn_ints("kernel_shape", kernel, rank), tn_str("auto_pad", "SAME_UPPER"),
                         tn_int("count_include_pad", 1)));
    tn_value *energy =
        tn_scaled_by(b, tn_squeeze(b, means, TN_INTS(1)), tn_attr_float(node, "alpha"));
    tn_value *base = tn_with_number(b, "Add", energy, tn_attr_float(node, "bias"));
    tn_value *divisor = tn_with_number(b, "Pow", base, tn_attr_float(node, "beta"));
    tn_set_result(b, node, 0, tn_div(b, x, divisor));
}

static const tn_op ops[] = {
    {.name = "BatchNormalization",
     .since = 1,
     .infer = infer_old_batch_norm,
     .rules = {TN_RULE(upgrade_batch_norm)}},
    {.name = "BatchNormalization",
     .since = 9,
     .traits = TN_PLANEWISE,
     .infer = infer_batch_norm,
     .run = run_batch_norm,
     .can_run = is_inference,
     .first_opset = batch_norm_first_opset,
     .rules = {TN_RULE(decompose_batch_norm)}},
    {.name = "InstanceNormalization",
     .since = 1,
     .traits = TN_PLANEWISE,
     .rules = {TN_RULE(upgrade_instance_norm)}},
    {.name = "InstanceNormalization",
     .since = 6,
     .traits = TN_PLANEWISE,
     .infer = infer_instance_norm,
     .run = run_group_norm,
     .rules = {TN_RULE(decompose_instance_norm)}},
    {.name = "GroupNormalization",
     .since = 18,
     .traits = TN_PLANEWISE,
     .infer = tn_infer_like_input,
     .rules = {TN_RULE(upgrade_group_norm)}},
    {.name = "GroupNormalization",
     .since = 21,
     .traits = TN_PLANEWISE,
     .infer = infer_group_norm,
     .run = run_group_norm,
     .can_run = has_usual_stash,
     .rules = {TN_RULE(decompose_group_norm)}},
    {.name = "LayerNormalization",
     .since = 17,
     .traits = TN_NAMES_AXIS,
     .infer = infer_layer_norm,
     .run = run_layer_norm,
     .can_run = has_usual_stash,
     .rules = {TN_RULE(decompose_layer_norm)},
     TN_SPELLINGS("LayerNormalization(x, scale, bias, epsilon=epsilon) = (x - ReduceMean(x)) / "
                  "Sqrt(ReduceMean((x - ReduceMean(x))**2) + epsilon) * scale + bias")},
    {.name = "RMSNormalization",
     .since = 23,
     .traits = TN_NAMES_AXIS,
     .infer = infer_layer_norm,
     .run = run_layer_norm,
     .can_run = has_usual_stash,
     .rules = {TN_RULE(decompose_rms_norm)},
     TN_SPELLINGS("RMSNormalization(x, scale, epsilon=epsilon) = "
                  "x / Sqrt(ReduceMean(x**2) + epsilon) * scale")},
    {.name = "LpNormalization",
     .since = 1,
     .traits = TN_ALONG_AXIS,
     .rules = {TN_RULE(decompose_lp_norm)}},
    {.name = "MeanVarianceNormalization",
     .since = 9,
     .rules = {TN_RULE(decompose_mean_variance_norm)}},
    /* Older ones take E[x²] - E[x]² for the variance. */
    {.name = "MeanVarianceNormalization",
     .since = 29,
     .rules = {TN_RULE(decompose_mean_variance_norm)}},
    {.name = "LRN", .since = 1, .infer = infer_lrn, .rules = {TN_RULE(decompose_lrn)}},
};

TN_OP_FAMILY(tn_normalization_ops, ops);
