/* Resize and Upsample: what their inputs and attributes mean, in every version. */
#include "ops/network/expect.h"
#include "ops/network/idioms.h"
#include "ops/network/resample.h"

#include <math.h>

enum { IN_X, IN_ROI, IN_SCALES, IN_SIZES };
enum { STRETCH, NOT_LARGER, NOT_SMALLER };

#define LARGEST_SIZE 0x1p48

/* The axes that roi, scales and sizes describe. */
typedef struct listed_axes {
    int count, axes[TN_MAX_RANK];
} listed_axes;

static tn_status read_modes(tn_call *c, tn_resizing *r)
{
    int mode, coordinates, rounding;
    TN_TRY(tn_expect_choice(c, "mode", "nearest, linear, cubic", &mode));
    TN_TRY(tn_expect_choice(c, "coordinate_transformation_mode",
                            "half_pixel, half_pixel_symmetric, pytorch_half_pixel, align_corners, "
                            "asymmetric, tf_half_pixel_for_nn, tf_crop_and_resize",
                            &coordinates));
    TN_TRY(tn_expect_choice(c, "nearest_mode", "round_prefer_floor, round_prefer_ceil, floor, ceil",
                            &rounding));
    *r = (tn_resizing){
        .mode = (tn_resize_mode)mode,
        .coordinates = (tn_resize_coordinates)coordinates,
        .rounding = (tn_resize_rounding)rounding,
        .antialias = tn_attr_int(c->node, "antialias") != 0,
        .exclude_outside = tn_attr_int(c->node, "exclude_outside") != 0,
        .cubic_a = tn_attr_float(c->node, "cubic_coeff_a"),
        .extrapolation = tn_attr_float(c->node, "extrapolation_value"),
    };
    return TN_OK;
}

static tn_status read_axes(tn_call *c, int rank, listed_axes *out)
{
    size_t count;
    const int64_t *axes = tn_attr_ints(c->node, "axes", &count);
    bool seen[TN_MAX_RANK] = {false};
    out->count = 0;
    for (size_t i = 0; i < (count ? count : (size_t)rank); i++) {
        int axis;
        TN_TRY(tn_check_axis(c, count ? axes[i] : (int64_t)i, rank, &axis));
        if (seen[axis])
            return tn_bad_node(c, "axes lists axis %d twice", axis);
        seen[axis] = true;
        out->axes[out->count++] = axis;
    }
    return TN_OK;
}

/* Opset 11 has no optional inputs, so an empty one counts as omitted. */
static bool is_given(const tn_tensor *tensor)
{
    return tensor && tn_size_at(tensor, 0) != 0;
}

static tn_status scale_axis(tn_call *c, tn_resize_axis *a, double scale)
{
    if (!(scale > 0) || scale * fmax((double)a->input, 1) > LARGEST_SIZE)
        return tn_bad_node(c, "scales holds %g, but must be above 0 and give a size that fits",
                           scale);
    a->scale = scale;
    if (a->input >= 0) {
        a->length = tn_resize_round(a, scale * (double)a->input);
        a->output = (tn_dim)a->length;
        return TN_OK;
    }
    /* A symbolic size stays exact for the scales that real networks use. */
    a->output = TN_DIM_UNKNOWN;
    for (int64_t divisor = 64; divisor >= 1; divisor /= 2) {
        double factor = scale * (double)divisor;
        if (factor == floor(factor))
            a->output = tn_dim_div(c->dims, tn_dim_mul(c->dims, a->input, (tn_dim)factor), divisor);
    }
    return TN_OK;
}

static tn_status apply_scales(tn_call *c, const listed_axes *listed, tn_resizing *r)
{
    const tn_tensor *scales = c->in[IN_SCALES];
    TN_TRY(tn_expect_shape(c, IN_SCALES, TN_INTS(listed->count)));
    for (int i = 0; i < listed->count && scales->data; i++)
        TN_TRY(scale_axis(c, &r->axes[listed->axes[i]], tn_get_double(scales, (size_t)i)));
    return TN_OK;
}

static tn_status keep_aspect_ratio(tn_call *c, const listed_axes *listed, int policy,
                                   tn_resizing *r)
{
    double scale = policy == NOT_LARGER ? INFINITY : 0;
    bool known = true;
    for (int i = 0; i < listed->count; i++) {
        const tn_resize_axis *a = &r->axes[listed->axes[i]];
        known = known && a->input >= 0 && a->output >= 0;
        scale = policy == NOT_LARGER ? fmin(scale, a->scale) : fmax(scale, a->scale);
    }
    for (int i = 0; i < listed->count; i++) {
        tn_resize_axis *a = &r->axes[listed->axes[i]];
        double length = known ? round(tn_resize_round(a, scale * (double)a->input)) : 0;
        if (length > LARGEST_SIZE)
            return tn_bad_node(c, "keeping the aspect ratio makes the output too large");
        a->scale = scale;
        a->length = length;
        a->output = known ? (tn_dim)length : TN_DIM_UNKNOWN;
    }
    return TN_OK;
}

static tn_status apply_sizes(tn_call *c, const listed_axes *listed, tn_resizing *r)
{
    tn_dim sizes[TN_MAX_RANK];
    int policy;
    TN_TRY(tn_expect_choice(c, "keep_aspect_ratio_policy", "stretch, not_larger, not_smaller",
                            &policy));
    TN_TRY(tn_expect_shape(c, IN_SIZES, TN_INTS(listed->count)));
    if (tn_read_dims(c->in[IN_SIZES], sizes, TN_MAX_RANK) != listed->count)
        return TN_OK;

    for (int i = 0; i < listed->count; i++) {
        tn_resize_axis *a = &r->axes[listed->axes[i]];
        if (tn_dim_is_number(sizes[i]) && (sizes[i] < 0 || (sizes[i] > 0 && a->input == 0)))
            return tn_bad_node(c, "cannot resize axis %d of %s to %" PRId64, listed->axes[i],
                               tn_tensor_label(c->dims, c->in[IN_X]).text, sizes[i]);
        a->output = sizes[i];
        a->length = (double)sizes[i];
        if (a->input > 0 && a->output >= 0)
            a->scale = tn_resize_round(a, a->length / (double)a->input);
    }
    return policy == STRETCH ? TN_OK : keep_aspect_ratio(c, listed, policy, r);
}

static tn_status apply_roi(tn_call *c, const listed_axes *listed, tn_resizing *r)
{
    const tn_tensor *roi = tn_in(c, IN_ROI);
    if (r->coordinates != TN_CROP_AND_RESIZE || !is_given(roi))
        return TN_OK;
    TN_TRY(tn_expect_shape(c, IN_ROI, TN_INTS(2 * (tn_dim)listed->count)));
    for (size_t i = 0, count = (size_t)listed->count; i < count && roi->data; i++) {
        r->axes[listed->axes[i]].roi_start = tn_get_double(roi, i);
        r->axes[listed->axes[i]].roi_end = tn_get_double(roi, count + i);
    }
    return TN_OK;
}

tn_status tn_read_resizing(tn_call *c, tn_resizing *r)
{
    const tn_tensor *x = c->in[IN_X], *scales = tn_in(c, IN_SCALES), *sizes = tn_in(c, IN_SIZES);
    listed_axes listed;
    TN_TRY(read_modes(c, r));
    if (x->rank == TN_UNKNOWN_RANK)
        return TN_OK;
    TN_TRY(tn_expect_rank(c, IN_X, 1, TN_MAX_RANK));
    TN_TRY(read_axes(c, x->rank, &listed));
    for (int i = 0; i < x->rank; i++)
        r->axes[i] = (tn_resize_axis){x->dims[i], x->dims[i], .scale = 1, .roi_end = 1};
    for (int i = 0; i < listed.count; i++)
        r->axes[listed.axes[i]].output = TN_DIM_UNKNOWN;
    TN_TRY(apply_roi(c, &listed, r));

    if (is_given(scales) != is_given(sizes))
        return is_given(scales) ? apply_scales(c, &listed, r) : apply_sizes(c, &listed, r);
    if (is_given(scales) && !(tn_shape_is_known(scales) && tn_shape_is_known(sizes)))
        return TN_OK;
    return tn_bad_node(c, "exactly one of the inputs 'scales' and 'sizes' must be given");
}

static tn_status infer_resize(tn_call *c)
{
    tn_resizing r;
    TN_TRY(tn_read_resizing(c, &r));
    c->out[0]->rank = c->in[IN_X]->rank;
    for (int i = 0; i < c->out[0]->rank; i++)
        c->out[0]->dims[i] = r.axes[i].output;
    return TN_OK;
}

static tn_status run_resize(tn_call *c)
{
    tn_resizing r;
    TN_TRY(tn_read_resizing(c, &r));
    return tn_resample(c, &r);
}

static bool has_coordinates(const tn_node *node, const char *name)
{
    return tn_attr_is(node, "coordinate_transformation_mode", name);
}

static bool can_resize(const tn_node *node)
{
    bool only_copies =
        tn_attr_is(node, "mode", "nearest") && !has_coordinates(node, "tf_crop_and_resize");
    return only_copies ||
           !tn_dtype_in(tn_input(node, IN_X)->tensor.dtype, TN_TYPES_COMPLEX | TN_TYPE(TN_STRING));
}

static int resize_first_opset(const tn_node *node)
{
    return has_coordinates(node, "half_pixel_symmetric") ? 19 : 0;
}

/* A list with an entry for every axis: that of `listed` where it has one, else that of `rest`. */
static tn_value *list_every_axis(tn_builder *b, const tn_node *node, tn_value *listed,
                                 tn_value *rest)
{
    size_t count;
    const int64_t *axes = tn_attr_ints(node, "axes", &count);
    int64_t picks[TN_MAX_RANK];
    int rank = tn_rank(b, tn_input(node, IN_X));
    for (int axis = 0; axis < rank; axis++)
        picks[axis] = axis;
    for (size_t i = 0; i < count; i++)
        picks[tn_axis(b, tn_input(node, IN_X), axes[i])] = rank + (int64_t)i;
    tn_value *both = tn_concat(b, TN_IN(rest, listed), 0);
    return tn_gather(b, both, tn_int_list(b, picks, rank), 0);
}

/* `axes` came with opset 18. */
static void spell_out_axes(tn_builder *b, const tn_node *node)
{
    if (!tn_attr_given(node, "axes") || !tn_attr_is(node, "keep_aspect_ratio_policy", "stretch") ||
        has_coordinates(node, "tf_crop_and_resize"))
        return;
    tn_value *x = tn_input(node, IN_X);
    tn_value *scales = tn_input(node, IN_SCALES), *sizes = tn_input(node, IN_SIZES);
    if (scales && is_given(&scales->tensor)) {
        tn_value *rank = tn_int_list(b, TN_INTS(tn_rank(b, x)));
        tn_value *ones = tn_binary(b, "Expand", tn_scalar_like(b, scales, 1), rank);
        scales = list_every_axis(b, node, scales, ones);
    }
    if (sizes && is_given(&sizes->tensor))
        sizes = list_every_axis(b, node, sizes, tn_shape_of(b, x));
    tn_emit_instead(b, node, "Resize", TN_IN(x, NULL, scales, sizes),
                    tn_attrs_except(b, node, "axes", TN_SKIPPED_ATTR));
}

/* ---- Sizes on which tools disagree ---- */

/* The output's size where `sizes` would give that axis the same scale; else -1. */
static int64_t size_in_place_of(double scale, tn_dim input)
{
    if (input <= 0 || !(scale > 0) || scale * (double)input > LARGEST_SIZE)
        return -1;
    double size = floor(tn_resize_round(&(tn_resize_axis){.input = input}, scale * (double)input));
    return (float)(size / (double)input) == scale ? (int64_t)size : -1;
}

/* The axis that item `index` of a valid node's scales describes. */
static int scaled_axis(const tn_node *node, size_t index)
{
    size_t count;
    const int64_t *axes = tn_attr_ints(node, "axes", &count);
    int64_t axis = count ? axes[index] : (int64_t)index;
    return (int)(axis < 0 ? axis + node->inputs[IN_X]->tensor.rank : axis);
}

bool tn_resizes_to_disputed_size(const tn_node *node)
{
    const tn_value *scales = tn_is(node, "Resize") ? tn_input(node, IN_SCALES) : NULL;
    if (!scales || !scales->tensor.data || node->inputs[IN_X]->tensor.rank < 0 ||
        has_coordinates(node, "tf_crop_and_resize"))
        return false;
    for (size_t i = 0; i < tn_count(&scales->tensor); i++) {
        double scale = tn_get_double(&scales->tensor, i);
        tn_dim input = node->inputs[IN_X]->tensor.dims[scaled_axis(node, i)];
        if (input > 0 && (double)size_in_place_of(scale, input) > scale * (double)input)
            return true;
    }
    return false;
}

/* Axes that `sizes` cannot describe keep their scales, in a second node. */
static void state_disputed_sizes(tn_builder *b, const tn_node *node)
{
    if (!tn_resizes_to_disputed_size(node))
        return;
    tn_value *x = tn_input(node, IN_X), *sizes[TN_MAX_RANK];
    const tn_tensor *scales = &node->inputs[IN_SCALES]->tensor;
    int64_t count = (int64_t)tn_count(scales);
    float rest[TN_MAX_RANK];
    bool has_rest = false;
    for (int i = 0; i < count; i++) {
        int axis = scaled_axis(node, (size_t)i);
        double scale = tn_get_double(scales, (size_t)i);
        int64_t size = size_in_place_of(scale, x->tensor.dims[axis]);
        sizes[i] = size > 0 ? tn_int_list(b, &size, 1) : tn_size_list(b, x, axis, axis + 1);
        rest[i] = size > 0 ? 1 : (float)scale;
        has_rest |= rest[i] != 1;
    }
    tn_attrs attrs = tn_attrs_except(b, node, "keep_aspect_ratio_policy", TN_SKIPPED_ATTR);
    tn_value *all_sizes = tn_concat(b, (tn_inputs){sizes, (int)count}, 0);
    tn_value *y = tn_emit(b, "Resize", TN_IN(x, NULL, NULL, all_sizes), attrs);
    if (has_rest)
        y = tn_emit(b, "Resize", TN_IN(y, NULL, tn_constant(b, TN_FLOAT32, 1, &count, rest)),
                    attrs);
    tn_set_output(b, 0, y);
}

/* ---- Earlier versions ---- */

static tn_value *resize_asymmetric(tn_builder *b, const tn_node *node, tn_value *x,
                                   tn_value *scales, const char *rounding)
{
    const char *mode = tn_attr_string(node, "mode");
    return tn_emit(b, "Resize", TN_IN(x, NULL, scales),
                   TN_ATTRS(tn_str("mode", tn_attr_is(node, "mode", "bilinear") ? "linear" : mode),
                            tn_str("coordinate_transformation_mode", "asymmetric"),
                            tn_str("nearest_mode", rounding)));
}

static bool may_shrink(const tn_tensor *scales)
{
    for (size_t i = 0; scales->data && i < tn_count(scales); i++)
        if (tn_get_double(scales, i) < 1)
            return true;
    return !scales->data;
}

/* Opset 10 leaves the rounding open. Its tests round up on axes that shrink, and down on others. */
static void upgrade_resize(tn_builder *b, const tn_node *node)
{
    tn_value *x = tn_input(node, 0), *scales = tn_input(node, 1);
    if (tn_attr_is(node, "mode", "nearest") && may_shrink(&scales->tensor)) {
        x = resize_asymmetric(b, node, x, tn_with_number(b, "Min", scales, 1), "ceil");
        scales = tn_with_number(b, "Max", scales, 1);
    }
    tn_set_output(b, 0, resize_asymmetric(b, node, x, scales, "floor"));
}

static tn_value *upsample_scales(tn_builder *b, const tn_node *node)
{
    if (tn_input(node, 1))
        return tn_input(node, 1);
    size_t count;
    const float *listed = tn_attr_floats(node, "scales", &count);
    if (count > 0)
        return tn_constant(b, TN_FLOAT32, 1, &(int64_t){(int64_t)count}, listed);
    float planar[] = {1, 1, (float)tn_attr_float(node, "height_scale"),
                      (float)tn_attr_float(node, "width_scale")};
    return tn_constant(b, TN_FLOAT32, 1, &(int64_t){4}, planar);
}

static void upgrade_upsample(tn_builder *b, const tn_node *node)
{
    tn_value *scales = upsample_scales(b, node);
    tn_set_output(b, 0, resize_asymmetric(b, node, tn_input(node, 0), scales, "floor"));
}

static const tn_op ops[] = {
    {.name = "Upsample", .since = 1, .rules = {TN_RULE(upgrade_upsample)}},
    {.name = "Upsample", .since = 7, .rules = {TN_RULE(upgrade_upsample)}},
    {.name = "Upsample", .since = 9, .rules = {TN_RULE(upgrade_upsample)}},
    {.name = "Resize", .since = 10, .rules = {TN_RULE(upgrade_resize)}},
    {.name = "Resize",
     .since = 11,
     .traits = TN_PER_AXIS,
     .flags = TN_OP_ANY_TYPE,
     .infer = infer_resize,
     .run = run_resize,
     .can_run = can_resize,
     .first_opset = resize_first_opset,
     .rules = {TN_RULE(state_disputed_sizes), TN_RULE(spell_out_axes)}},
};

TN_OP_FAMILY(tn_resize_ops, ops);
